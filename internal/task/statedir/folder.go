// Package statedir manages a task's state folder: its lock, status, log, history, runtime overrides, last verification,
// and how it was started.
//
// None of these is needed to resume, so a task keeps running if they are damaged, deleted or cannot be written. Other
// packages keep files in the folder that are needed: the dead-letter store, and the checkpoint if the sink cannot store
// it.
package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/observe/history"
	"millrace/internal/task/taskfile"
)

// FormatVersion is the version of the folder's layout and files.
const FormatVersion = 1

const (
	versionFile = "version"
	inputFile   = "task.json"
	statusFile  = "status.json"
	pidFile     = "task.pid"
	logFile     = "task.log"
	historyDir  = "history"
	// overridesFile has the runtime overrides. The commands set, pause and resume write it under overridesLock, and the
	// task acknowledges them in appliedFile.
	overridesFile = "steering.json"
	overridesLock = "steering.lock"
	appliedFile   = "applied.json"
	spoolDir      = "spool"
	// ownerLock is taken to run or change the task, and never by a reader. It holds the pid of the process that took it last.
	ownerLock = "owner.lock"
	// aliveLock is locked by a running task. Readers probe it to find out whether the task runs.
	aliveLock = "alive.lock"
)

const makeRoom = "make room on the state folder's disk, or let this user write there, and try again"

// Folder is one task's folder, which need not exist yet.
type Folder struct {
	name string
	dir  string
}

// Open returns a task's folder under root, and creates nothing. It refuses one of a newer format.
func Open(root, name string) (*Folder, error) {
	if !taskfile.ValidName(name) {
		return nil, errors.New("not a valid task name")
	}
	folder := &Folder{name: name, dir: filepath.Join(root, name)}
	// A version that is missing or damaged is written anew by the next run.
	if version := folder.readNumber(versionFile); version > FormatVersion {
		return nil, fault.New(folder.dir, "the state folder has format %d, and this millrace reads up to %d",
			version, FormatVersion).
			WithFix("upgrade millrace")
	}
	return folder, nil
}

// List returns, sorted, the names of the tasks that have been run under root.
func List(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list tasks: %w", err)
	}
	var names []string
	for _, entry := range entries {
		_, err := os.Stat(filepath.Join(root, entry.Name(), versionFile))
		if err == nil && taskfile.ValidName(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Input returns how the task was last started, without its passwords.
func (f *Folder) Input() (taskfile.Input, error) {
	var input taskfile.Input
	if err := f.readJSON(inputFile, &input); input.Submitted {
		return taskfile.Input{}, fault.New("", "task %s was submitted to a server, which keeps its file", f.name).
			WithFix("pass --server, or the task file")
	} else if err != nil || input.IsEmpty() {
		return taskfile.Input{}, fault.New(f.path(inputFile), "cannot be read, so how task %s was started is unknown", f.name).
			WithFix("pass the task file, or the flags")
	}
	return input, nil
}

// SpoolDir returns the folder for temporary files. Each run starts with it empty.
func (f *Folder) SpoolDir() string { return f.path(spoolDir) }

// Name returns the task's name.
func (f *Folder) Name() string { return f.name }

// History returns the task's samples, failovers and log.
func (f *Folder) History() history.Store {
	return history.Store{Dir: f.path(historyDir), LogFile: f.path(logFile), Running: f.Running}
}

func (f *Folder) path(file string) string { return filepath.Join(f.dir, file) }

func (f *Folder) has(file string) bool {
	_, err := os.Stat(f.path(file))
	return !errors.Is(err, fs.ErrNotExist)
}

// readNumber returns 0 for a file that is missing or damaged.
func (f *Folder) readNumber(file string) int {
	data, _ := os.ReadFile(f.path(file))
	number, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return number
}

func (f *Folder) writeNumber(file string, number int) error {
	return history.ReplaceFile(f.path(file), fmt.Appendln(nil, number))
}

func (f *Folder) readJSON(file string, into any) error {
	data, err := os.ReadFile(f.path(file))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (f *Folder) writeJSON(file string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return history.ReplaceFile(f.path(file), append(data, '\n'))
}
