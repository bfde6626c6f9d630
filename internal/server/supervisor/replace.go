package supervisor

import (
	"context"
	"errors"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/observe/history"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

// errUnchanged aborts a catalog change that only reads.
var errUnchanged = errors.New("nothing is to be stored")

// stored returns the definition that the catalog has under a name. It has no Text if there is none.
func (c Catalog) stored(ctx context.Context, name string) (found Definition, err error) {
	err = c.Change(ctx, name, func(d *Definition) error {
		found = *d
		return errUnchanged
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return found, err
}

// otherEnds says in words which ends differ between two task files. It is empty if neither does.
func (h *Host) otherEnds(old, text string) string {
	drivers := h.TaskFactory.Connectors.Drivers
	return strings.Join(taskfile.ReadEnds(h.Input(old), drivers).Differences(taskfile.ReadEnds(h.Input(text), drivers)), " and ")
}

// refuseNamesake returns an error if text would change the source or the sink of the stored task.
func (h *Host) refuseNamesake(stored *Definition, text string) error {
	if stored.Text == "" || stored.Text == text {
		return nil
	}
	others := h.otherEnds(stored.Text, text)
	if others == "" {
		return nil
	}
	return control.Tagged(control.ErrRefused, fault.New("task "+stored.Name,
		"the server has a task of that name with another %s, so nothing has changed", others).
		WithFix("give this task another name, or pass --replace (in the API, ?replace=true) to reset the old task and start this one from nothing; "+
			"if only the address of the same data has changed, `millrace remove` the task and submit it again, and it goes on from its checkpoint"))
}

// retire stops and resets the task that text will replace, and returns its stopped definition. The old source or sink
// may no longer exist, so a failure to reset the old task is only a warning. The new task is reset too, and that must
// succeed: it inherits the old state folder, and its sink may be on the server that has the old checkpoint.
func retire(ctx context.Context, catalog Catalog, old Definition, text string) (stopped Definition, left []*fault.Problem, err error) {
	err = catalog.Change(ctx, old.Name, func(d *Definition) error {
		if d.Text != old.Text {
			return changedMeanwhile(old.Name)
		}
		d.Stopped = true
		stopped = *d
		return nil
	})
	if err != nil {
		return stopped, nil, err
	}
	if err := catalog.Reset(ctx, stopped); err != nil {
		left = append(left, fault.New("task "+old.Name, "the task that it replaces could not be reset: %s", history.Redact(err.Error())).
			WithFix("if the old source and sink still exist, run `millrace reset` with the old task file, or a PostgreSQL source keeps its log for ever").AsWarning())
	}
	if err := catalog.Reset(ctx, Definition{Name: old.Name, Text: text}); err != nil {
		return stopped, left, fault.New("task "+old.Name, "the old task is stopped, and the new one is not stored, since it cannot be reset: %s",
			history.Redact(err.Error())).WithFix("remove the cause, and submit it again")
	}
	return stopped, left, nil
}

// expectSame returns an error if the task has been changed or started since it was d.
func (d *Definition) expectSame(stored *Definition) error {
	if stored.Text != d.Text || stored.Starts != d.Starts {
		return changedMeanwhile(d.Name)
	}
	return nil
}

func changedMeanwhile(name string) error {
	return control.Tagged(control.ErrRefused, fault.New("task "+name, "someone has changed or started it while it was being replaced").WithFix("submit it again"))
}
