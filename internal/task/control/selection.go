package control

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// withStoredOverrides returns the task with the tables and the settings that `millrace set` has given it. Its Pinned are still
// those of the task file.
func (w *TaskFactory) withStoredOverrides(spec *taskfile.Spec) *taskfile.Spec {
	folder, err := statedir.Open(w.StateDir, spec.Name)
	if err != nil {
		return spec
	}
	overrides := overridesAtStart(folder, spec)
	spec = spec.WithOverrides(overrides)
	spec.Settings, _ = overrides.Over(spec.Pinned).Resolve() // overridesAtStart has left out those that conflict
	return spec
}

// overridesAtStart returns the overrides with which a run of the task would start.
func overridesAtStart(folder *statedir.Folder, spec *taskfile.Spec) settings.RuntimeOverrides {
	overrides, _ := folder.RuntimeOverrides() // a run ignores a damaged file too
	overrides.Yield(spec.Pinned, spec.PinnedAs)
	return overrides.RuntimeOverrides
}

// CheckSelection returns the reasons why a task with these overrides could not go on after a Set of the values.
func (w *TaskFactory) CheckSelection(ctx context.Context, spec *taskfile.Spec, overrides settings.RuntimeOverrides, values map[string]string) []*fault.Problem {
	before := spec.WithOverrides(overrides)
	after := spec.WithOverrides(overrides.With(values, spec.PinnedAs))
	if after.SameSelection(before) {
		return nil
	}
	return w.NewTask(after, os.TempDir(), w.Log).CheckSelection(ctx, before.Source.Tables)
}

// RefuseSelection returns the error of a Set whose selection has these problems, or nil if there are none.
func RefuseSelection(problems []*fault.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return &task.PreflightError{Problems: problems}
}

// checkSelection fails if the task could not go on with the tables that the values select. A running task makes the check
// itself, because only its process is sure to have the passwords.
func (l *Local) checkSelection(ctx context.Context, values map[string]string) error {
	if l.folder.Running() {
		body, err := json.Marshal(values)
		if err != nil {
			return err
		}
		var problems []*fault.Problem
		err = l.folder.Ask(ctx, task.SelectionCheck, body, &problems)
		if !errors.Is(err, statedir.ErrStopped) {
			return errors.Join(err, RefuseSelection(problems))
		}
	}
	spec, _, err := l.w.Load(l.target)
	if err != nil {
		return err
	}
	return RefuseSelection(l.w.CheckSelection(ctx, spec, overridesAtStart(l.folder, spec), values))
}
