package control

import (
	"time"

	"github.com/dustin/go-humanize"

	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/observe/diagnose"
	"millrace/internal/settings"
	"millrace/internal/task/taskfile"
)

// storedSettings returns the settings with which the task would start.
func (l *Local) storedSettings(written taskfile.Written) (*settings.Control, settings.RuntimeOverrides) {
	overrides, _ := l.folder.RuntimeOverrides() // a run ignores a damaged file too
	overrides.Yield(written.Pins, written.Text)
	control := settings.NewControl(written.Pins)
	_ = control.Override(overrides.RuntimeOverrides) // fails only if the task file's own values conflict; those are then listed
	return control, overrides.RuntimeOverrides
}

// diagnose judges a window, and fits the advice to the settings that the task has now. refusal is nil for a report that
// must quote no row.
func (l *Local) diagnose(window metrics.Window, refusal func(table string) string) diagnose.Report {
	values := l.folder.Applied().Values
	if !l.folder.Running() || values == (settings.Values{}) {
		control, _ := l.storedSettings(l.writtenNow())
		if values.ServerMemory > 0 {
			control.Share(settings.Share{Usual: values.MemoryLimit, Most: values.MostMemory, Server: values.ServerMemory})
		}
		values = *control.Get()
	}
	badRows, _ := l.deadLetters().Count() // the BadRows method reports a store that cannot be read
	return diagnose.InHindsight(window, diagnose.Present{Time: time.Now(), Settings: values, BadRows: badRows, Refusal: refusal})
}

// checkMemory refuses to raise a task's pinned memory above what its server has room for.
func (l *Local) checkMemory(before, after int64) error {
	values := l.folder.Applied().Values
	if values.ServerMemory == 0 || after <= max(before, values.MostMemory) || !l.folder.Running() {
		return nil
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	return UsageError{fault.New("set", "that takes %s of memory, and the server has room for %s: its tasks share %s",
		size(after), size(values.MostMemory), size(values.ServerMemory)).
		WithFix("set at most %dMiB as coordinator.memoryLimit, or restart the server with a higher --memory-limit", values.MostMemory>>20)}
}
