package statedir

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/task/taskfile"
)

const (
	pollEvery = 100 * time.Millisecond
	// overridesPatience is how long a change of the runtime overrides waits for overridesLock.
	overridesPatience = 10 * time.Second
)

// RuntimeOverrides is the stored form of the runtime overrides. Each change has a higher Revision.
type RuntimeOverrides struct {
	Revision int64 `json:"revision"`
	settings.RuntimeOverrides
}

// Applied is the settings that the task runs with, or last ran with.
type Applied struct {
	// Revision is the revision of the last overrides that the task has read. Refused is the error, if the task could
	// not apply them.
	Revision int64  `json:"revision"`
	Refused  string `json:"refused,omitempty"`

	Written  taskfile.Written   `json:"written"`
	Settings []settings.Current `json:"settings"`
	// Values has the same settings exactly, and the room that there is for memory.
	Values settings.Values `json:"values,omitzero"`
}

// RuntimeOverrides returns the runtime overrides. They are empty if there is an error.
func (f *Folder) RuntimeOverrides() (RuntimeOverrides, error) {
	var overrides RuntimeOverrides
	err := f.readJSON(overridesFile, &overrides)
	if err != nil {
		overrides = RuntimeOverrides{}
	}
	if overrides.Set == nil {
		overrides.Set = map[string]settings.Assignment{}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return overrides, err
}

// Applied returns the settings that the task last reported. They are empty if it has never run.
func (f *Folder) Applied() Applied {
	var applied Applied
	if f.readJSON(appliedFile, &applied) != nil {
		return Applied{}
	}
	return applied
}

// Override changes the runtime overrides, unless change fails, and returns their new revision. Any process may call it; a
// file lock serialises the calls.
func (f *Folder) Override(ctx context.Context, change func(*settings.RuntimeOverrides) error) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, overridesPatience)
	defer cancel()
	lock := flock.New(f.path(overridesLock))
	defer lock.Close()
	err := os.MkdirAll(f.dir, 0o755)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 2*time.Millisecond)
	}
	if err != nil {
		return 0, fault.New(f.dir, "cannot lock the task's settings: %v", err).WithFix(makeRoom)
	}
	overrides, _ := f.RuntimeOverrides() // a damaged file is replaced
	if err := change(&overrides.RuntimeOverrides); err != nil {
		return 0, err
	}
	overrides.Revision = max(1, overrides.Revision+1, f.Applied().Revision+1)
	if err := f.writeJSON(overridesFile, overrides); err != nil {
		return 0, fault.New(f.dir, "cannot store the change, so nothing has changed: %v", err).WithFix(makeRoom)
	}
	return overrides.Revision, nil
}

// OverrideWatcher watches the stored runtime overrides, and applies them to a running task.
type OverrideWatcher struct {
	owner    *Owner
	folder   *Folder
	control  *settings.Control
	log      *slog.Logger
	onChange func(settings.RuntimeOverrides)

	// overrides are the runtime overrides that were last read. restored is the value of Owner.restored at the last
	// poll.
	overrides         RuntimeOverrides
	restored          int64
	applied, reported Applied
	unreadable        bool
	stop              chan struct{}
	done              sync.WaitGroup
}

// OpenOverrides applies the stored runtime overrides to control, and then every change to them until Release. It calls
// onChange once at the start, and after each change.
func (o *Owner) OpenOverrides(control *settings.Control, written taskfile.Written, log *slog.Logger, onChange func(settings.RuntimeOverrides)) *OverrideWatcher {
	h := &OverrideWatcher{
		owner: o, folder: o.folder, control: control, log: log, onChange: onChange,
		applied: Applied{Written: written}, stop: make(chan struct{}),
	}
	onChange(settings.RuntimeOverrides{})
	h.yieldToFile()
	h.poll()
	h.done.Go(func() {
		ticker := time.NewTicker(pollEvery)
		defer ticker.Stop()
		for {
			select {
			case <-h.stop:
				return
			case <-ticker.C:
				h.poll()
			}
		}
	})
	return h
}

// Release stops watching for changes.
func (h *OverrideWatcher) Release() {
	close(h.stop)
	h.done.Wait()
}

// yieldToFile drops the overrides of settings that have since been changed in the task file.
func (h *OverrideWatcher) yieldToFile() {
	written := h.applied.Written
	stored, _ := h.folder.RuntimeOverrides() // poll reports a damaged file
	dropped := stored.Yield(written.Pins, written.Text)
	if len(dropped) == 0 {
		return
	}
	for _, key := range dropped {
		h.log.Warn("the task file has changed this setting, and overrides the value from `millrace set`", "setting", key)
	}
	_, err := h.folder.Override(context.Background(), func(overrides *settings.RuntimeOverrides) error {
		overrides.Yield(written.Pins, written.Text)
		return nil
	})
	if err != nil {
		h.log.Warn("cannot remove the overridden settings from the state folder; the task goes on", "error", err)
		h.overrides, _ = h.folder.RuntimeOverrides() // or the first poll would bring the dropped keys back
		h.apply(stored)
	}
}

func (h *OverrideWatcher) poll() {
	if restored := h.owner.restored.Load(); restored != h.restored {
		h.restored, h.reported = restored, Applied{}
		if h.overrides.Revision > 0 && !h.folder.has(overridesFile) {
			_ = h.folder.writeJSON(overridesFile, h.overrides) // the status publisher logs a full disk
		}
	}
	overrides, err := h.folder.RuntimeOverrides()
	if err != nil && !h.unreadable {
		h.log.Warn("cannot read the settings from `millrace set`; the task keeps its current settings", "error", err)
	}
	h.unreadable = err != nil
	// Compare the contents too, because the revisions start again if their files were damaged.
	if overrides.Revision > 0 && !reflect.DeepEqual(overrides, h.overrides) {
		h.overrides = overrides
		h.apply(overrides)
	}
	// The list includes the tuner's changes. A failed write is retried at the next poll; the status publisher logs a
	// full disk.
	h.applied.Settings, h.applied.Values = h.control.List(), *h.control.Get()
	if !reflect.DeepEqual(h.applied, h.reported) && h.folder.writeJSON(appliedFile, h.applied) == nil {
		h.reported = h.applied
	}
}

func (h *OverrideWatcher) apply(overrides RuntimeOverrides) {
	wasPaused, before := h.control.Get().Paused, h.control.List()
	event := "setting changed"
	if h.applied.Settings == nil { // before the first poll
		event = "setting restored"
	}
	h.applied.Revision, h.applied.Refused = overrides.Revision, ""
	if err := h.control.Override(overrides.RuntimeOverrides); err != nil {
		h.applied.Refused = err.Error()
		h.log.Warn("cannot apply the settings from `millrace set`; the task keeps its current settings", "error", err)
		return
	}
	h.onChange(overrides.RuntimeOverrides)
	for i, now := range h.control.List() {
		if now != before[i] {
			h.log.Info(event, "setting", now.Key, "from", before[i].Value, "to", now.Value, "origin", now.Origin)
		}
	}
	switch {
	case overrides.Paused && !wasPaused:
		h.log.Warn("task paused: it starts no write until millrace resume", "task", h.folder.name)
	case wasPaused && !overrides.Paused:
		h.log.Info("task resumed", "task", h.folder.name)
	}
}
