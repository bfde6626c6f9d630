package control

import (
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/taskfile"
)

// CheckSettings returns an error if the task could not start with one of the values of a Set. It judges only those values, so
// that a task with two wrong settings can have them corrected one at a time.
func (w *TaskFactory) CheckSettings(spec *taskfile.Spec, values map[string]string) error {
	changed := *spec
	changed.Settings, _ = settings.RuntimeOverrides{}.With(values, nil).Over(nil).Resolve() // Assign reports conflicts
	if problems := w.NewTask(&changed, "", w.Log).CheckSettings(); len(problems) > 0 {
		return &task.PreflightError{Problems: problems}
	}
	return nil
}

// checkSettings also works in a shell that lacks the task's passwords, where the task file cannot be loaded. The last run's
// status then says what kinds of source and sink the task has.
func (l *Local) checkSettings(values map[string]string) error {
	spec, _, loadErr := l.w.Load(l.target)
	if loadErr == nil {
		return l.w.CheckSettings(spec, values)
	}
	if link := l.folder.Status().Link; link.Source != "" {
		spec = &taskfile.Spec{Mode: link.Mode, Source: taskfile.Source{URL: link.Source}, Sink: taskfile.Sink{URL: link.Sink}}
		if err := l.w.CheckSettings(spec, values); err != nil {
			return err
		}
	}
	if values[settings.KeyDistributed] == "true" { // it depends on more of the task file
		return loadErr
	}
	return nil
}
