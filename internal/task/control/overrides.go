package control

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

const (
	// answerPatience is how long a command waits for a running task to do as asked.
	answerPatience = 10 * time.Second
	answerEvery    = 20 * time.Millisecond
)

// Settings are a running task's settings, or the settings with which a stopped task would start.
type Settings struct {
	Name     string             `json:"name"`
	Running  bool               `json:"running"`
	Changes  []Change           `json:"changes,omitempty"`
	Settings []settings.Current `json:"settings"`
}

// Change is what a call did to one setting.
type Change struct {
	Key    string          `json:"setting"`
	From   string          `json:"from"`
	To     string          `json:"to"`
	Origin settings.Origin `json:"origin"`
}

// Set implements Overrider.
func (l *Local) Set(ctx context.Context, values map[string]string) (Settings, error) {
	folder, written := l.folder, l.writtenNow()
	before := l.listSettings(written)
	if len(values) == 0 {
		return before, nil
	}
	if err := l.checkSettings(values); err != nil {
		return Settings{}, err
	}
	if taskfile.ChangesSelection(values) {
		if err := l.checkSelection(ctx, values); err != nil {
			return Settings{}, err
		}
	}
	err := override(ctx, folder, func(overrides *settings.RuntimeOverrides) error {
		against := written
		if folder.Running() {
			against.Pins = folder.Applied().Written.Pins
		} else {
			overrides.Yield(written.Pins, written.Text)
		}
		pinnedBefore := overrides.Over(against.Pins).Memory()
		if err := Assign(overrides, against, values); err != nil {
			return err
		}
		return l.checkMemory(pinnedBefore, overrides.Over(against.Pins).Memory())
	})
	if err != nil {
		return Settings{}, err
	}
	return l.listSettings(written).Since(before, values), nil
}

// Assign adds values to a task's runtime overrides. It returns an error if they conflict with each other or with the
// task file.
func Assign(overrides *settings.RuntimeOverrides, written taskfile.Written, values map[string]string) error {
	*overrides = overrides.With(values, written.Text)
	if _, conflicts := overrides.Over(written.Pins).Resolve(); len(conflicts) > 0 {
		return UsageError{fault.New("set", "%v", conflicts[0]).WithFix("set both in one call, or one of them to auto")}
	}
	return nil
}

// Since returns s with Changes filled in: the settings that were given in values, and those that changed as a result.
func (s Settings) Since(before Settings, values map[string]string) Settings {
	was := map[string]string{}
	for _, old := range before.Settings {
		was[old.Key] = old.Value
	}
	for _, now := range s.Settings {
		if _, given := values[now.Key]; given || (now.Value != was[now.Key] && now.Origin != settings.FromTuner) {
			s.Changes = append(s.Changes, Change{now.Key, was[now.Key], now.Value, now.Origin})
		}
	}
	return s
}

// Paused is the result of a pause or a resume.
type Paused struct {
	Name   string        `json:"name"`
	Paused bool          `json:"paused"`
	State  metrics.State `json:"state"`
	// InFlight says that writes which began before the pause have yet to end.
	InFlight bool `json:"inFlight,omitempty"`
}

// SetPaused implements Overrider.
func (l *Local) SetPaused(ctx context.Context, paused bool) (Paused, error) {
	folder := l.folder
	err := override(ctx, folder, func(overrides *settings.RuntimeOverrides) error {
		overrides.Paused = paused
		return nil
	})
	if err != nil {
		return Paused{}, err
	}
	var status statedir.Status
	settled := await(ctx, answerPatience, func() bool {
		status = folder.Status()
		return status.PID == 0 || (status.State == metrics.Paused) == status.Paused
	})
	return Paused{Name: status.Name, Paused: status.Paused, State: status.State, InFlight: status.Paused && !settled}, nil
}

// writtenNow returns the settings given in the task file and in the last run's flags. It falls back on the last run's
// values if the file is gone, or uses environment variables that are not set here.
func (l *Local) writtenNow() taskfile.Written {
	input, err := l.folder.Input()
	if err != nil || l.target.Input.Text != "" {
		input = l.target.Input
	}
	last := l.folder.Applied().Written
	written, ok := taskfile.ReadWritten(input)
	if !ok || input.IsEmpty() {
		return last
	}
	for key, text := range written.Text {
		if last.Pins.Has(key) && last.Text[key] == text {
			written.Pins[key] = last.Pins[key]
		}
	}
	return written
}

func (l *Local) listSettings(written taskfile.Written) Settings {
	folder := l.folder
	result := Settings{Name: folder.Name(), Running: folder.Running()}
	control, overrides := l.storedSettings(written)
	result.Settings = append(control.List(), taskfile.ListSelection(written, overrides)...)
	if result.Running {
		for _, live := range folder.Applied().Settings {
			if i := slices.IndexFunc(result.Settings, func(c settings.Current) bool { return c.Key == live.Key }); i >= 0 {
				result.Settings[i] = live
			}
		}
	}
	return result
}

// FormatSettings writes a table.
func FormatSettings(list []settings.Current) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, current := range list {
		fmt.Fprintf(table, "%s\t%s\t%s\n", current.Key, current.Value, current.Origin)
	}
	table.Flush()
	return text.String()
}

// override stores a change to the runtime overrides, and waits until a running task has applied it.
func override(ctx context.Context, folder *statedir.Folder, change func(*settings.RuntimeOverrides) error) error {
	revision, err := folder.Override(ctx, change)
	if err != nil {
		return err
	}
	return AwaitOverrides(ctx, folder, revision)
}

// AwaitOverrides waits until the task has applied a revision of its runtime overrides, or is not running.
func AwaitOverrides(ctx context.Context, folder *statedir.Folder, revision int64) error {
	var applied statedir.Applied
	answered := await(ctx, answerPatience, func() bool {
		applied = folder.Applied()
		return applied.Revision >= revision || !folder.Running()
	})
	switch {
	case !answered:
		return fault.New("", "the change is stored, but task %s has not answered", folder.Name()).
			WithFix("see whether its process is frozen or its disk is full; it applies the change when it can")
	case applied.Revision >= revision && applied.Refused != "":
		return fault.New("", "the change is stored, but task %s cannot apply it: %s", folder.Name(), applied.Refused).
			WithFix("set both in one call, or one of them to auto")
	default:
		return nil
	}
}

// await polls done, and reports whether it returned true before the timeout.
func await(ctx context.Context, patience time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(answerEvery):
		}
	}
	return true
}
