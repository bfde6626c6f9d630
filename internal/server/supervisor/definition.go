package supervisor

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/task/taskfile"
)

// definitionVersion is the version of a stored Definition.
const definitionVersion = 1

// Definition is a task as it was submitted.
type Definition struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Text is the task file. It may hold passwords.
	Text string `json:"text"`
	// Revision is a random text that changes whenever Text does. It is empty in a definition that an older release stored.
	Revision string `json:"revision,omitempty"`
	// Submission is a random id that changes when the task is created, or keeps its checkpoint at another address. It is empty in a
	// definition that an older release stored.
	Submission string `json:"submission,omitempty"`
	// Created is when the task was submitted under a name that no task had. It is zero in a definition that an older release stored.
	Created time.Time `json:"created,omitzero"`
	// Stopped is set by stop, or when the task finishes, and cleared by start.
	Stopped bool `json:"stopped,omitempty"`
	// Starts counts how often the task has been submitted or started. A running task is restarted when the count
	// changes.
	Starts int64 `json:"starts"`
	// RuntimeOverrides is the task's runtime overrides. They are stored here in a cluster, and otherwise in the state folder.
	// Distributed is the value of coordinator.distributed that results from them and Text.
	RuntimeOverrides settings.RuntimeOverrides `json:"steering,omitzero"`
	Distributed      bool                      `json:"distributed,omitempty"`
}

// Encode returns the stored form.
func (d Definition) Encode() []byte {
	d.Version = definitionVersion
	text, _ := json.Marshal(d) // cannot fail: the value has only strings, numbers and a time
	return text
}

// Decode parses the stored form. where names its location in error messages.
func Decode(where string, text []byte) (d Definition, err error) {
	switch err = json.Unmarshal(text, &d); {
	case d.Version > definitionVersion:
		return d, fault.New(where, "the task is stored in format version %d, and this millrace reads up to %d", d.Version, definitionVersion).
			WithFix("upgrade millrace")
	case err != nil || d.Version == 0 || !taskfile.ValidName(d.Name):
		return d, fault.New(where, "the stored task is damaged").WithFix("remove it, and submit the task again; its checkpoint is kept elsewhere")
	}
	return d, nil
}

// folderCatalog stores each definition in a file. The caller must serialise changes.
type folderCatalog string

const definitionExtension = ".json"

func (c folderCatalog) list() (definitions []Definition, err error) {
	entries, err := os.ReadDir(string(c))
	for _, entry := range entries {
		if name, is := strings.CutSuffix(entry.Name(), definitionExtension); is {
			d, unread := c.read(name)
			if err = errors.Join(err, unread); unread == nil && d.Text != "" {
				definitions = append(definitions, d)
			}
		}
	}
	slices.SortFunc(definitions, func(a, b Definition) int { return strings.Compare(a.Name, b.Name) })
	return definitions, err
}

func (c folderCatalog) path(name string) string {
	return filepath.Join(string(c), name+definitionExtension)
}

// read returns a definition with no Text if the task does not exist.
func (c folderCatalog) read(name string) (Definition, error) {
	text, err := os.ReadFile(c.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Definition{Name: name}, nil
	} else if err != nil {
		return Definition{}, err
	}
	d, err := Decode(c.path(name), text)
	if err == nil && d.Name != name {
		err = fault.New(c.path(name), "the file defines task %s", d.Name).WithFix("give it that name, or remove it")
	}
	return d, err
}

// store writes a definition, or deletes it if it has no Text.
func (c folderCatalog) store(d Definition) (err error) {
	if d.Text == "" {
		err = os.Remove(c.path(d.Name))
	} else {
		err = renameio.WriteFile(c.path(d.Name), d.Encode(), 0o600)
	}
	if err != nil {
		return fault.New("state folder", "cannot store task %s, so nothing has changed: %v", d.Name, err).WithFix("make room on its disk, and try again")
	}
	return nil
}
