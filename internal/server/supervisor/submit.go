package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/internal/task"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

// NoTask is the error for a name that no task has.
func NoTask(name string) error { return fmt.Errorf("%w: %.80q", control.ErrNoTask, name) }

// Start marks the task as started. With anew, a task that is running or waiting for a retry is restarted.
func (d *Definition) Start(anew bool) error {
	if d.Text == "" {
		return NoTask(d.Name)
	}
	if d.Stopped || anew {
		d.Stopped, d.Starts = false, d.Starts+1
	}
	return nil
}

// Stop marks the task as stopped.
func (d *Definition) Stop() error {
	if d.Text == "" {
		return NoTask(d.Name)
	}
	d.Stopped = true
	return nil
}

// Remove marks the task for deletion from the catalog.
func (d *Definition) Remove() error {
	err := d.Stop()
	d.Text = ""
	return err
}

// Finish marks the stored definition as stopped after the run of d has ended, unless the task has been started again
// since.
func (d *Definition) Finish(stored *Definition) error {
	if stored.Starts != d.Starts {
		return nil
	}
	return stored.Stop()
}

// Check implements control.Tasks.
func (h *Host) Check(ctx context.Context, text string) (control.Checked, error) {
	return h.TaskFactory.Check(ctx, control.Target{Input: h.Input(text)})
}

// Catalog is how Admit reaches the stored tasks, of one server or of a cluster.
type Catalog struct {
	// Change returns once the change has been applied. If change returns an error, nothing is stored.
	Change func(ctx context.Context, name string, change func(*Definition) error) error
	// Failing reports whether the task waits to be tried again.
	Failing func(name string) bool
	// Reset removes the state of the stopped task of that name, from the source and the sink that d names.
	Reset func(ctx context.Context, d Definition) error
}

// Reset removes the state that a task has on this server, in its source and in its sink.
func (h *Host) Reset(ctx context.Context, d Definition) error {
	controls, err := h.Controls(d)
	if err == nil {
		_, err = controls.Reset(ctx)
	}
	return err
}

// submission is a valid task file, and what is to be done with it.
type submission struct {
	text string
	spec *taskfile.Spec
	// old is what the catalog has under the task's name. allow is asked when the file is stored, since that may have changed.
	old   Definition
	allow func(stored *Definition) error
	// startOver resets the old task, or removes the checkpoint that an earlier task of the name has left.
	startOver bool
	// moved is set if the file names another source or sink than the old task.
	moved                   bool
	skipCheck, staysStopped bool
}

// Admit checks a task file and stores it. Submitting the same text again does not restart a running task.
func (h *Host) Admit(ctx context.Context, text string, options control.SubmitOptions, catalog Catalog) (result control.Submitted, err error) {
	s := submission{text: taskfile.Decode([]byte(text)), skipCheck: options.SkipCheck} // JSON, in which it is stored, needs UTF-8
	if s.spec, err = taskfile.Load(h.Input(s.text), h.TaskFactory.Connectors.Drivers); err != nil {
		return result, err
	}
	if s.old, err = catalog.stored(ctx, s.spec.Name); err != nil {
		return result, err
	}
	s.allow = func(stored *Definition) error { return h.refuseNamesake(stored, s.text) }
	namesake := s.allow(&s.old)
	if namesake != nil && !options.Replace {
		return result, namesake
	}
	s.startOver = namesake != nil
	return h.store(ctx, s, catalog)
}

// store runs preflight, deals with the checkpoint, and stores the file.
func (h *Host) store(ctx context.Context, s submission, catalog Catalog) (result control.Submitted, err error) {
	name := s.spec.Name
	result.Name, result.Replaced = name, s.startOver && s.old.Text != ""
	if !s.skipCheck {
		if result.Problems, err = h.preflight(ctx, *s.spec, s.startOver); err != nil {
			return result, err
		}
	}
	var warnings []*fault.Problem
	switch {
	case result.Replaced:
		s.old, warnings, err = retire(ctx, catalog, s.old, s.text)
		s.allow = s.old.expectSame
	case s.startOver:
		err = catalog.Reset(ctx, Definition{Name: name, Text: s.text})
	case s.old.Text == "":
		warnings, err = h.refill(ctx, s)
	case s.moved:
		warnings, err = h.move(ctx, s, catalog)
	}
	if err != nil {
		return result, err
	}
	result.Problems = append(result.Problems, warnings...)
	failed := catalog.Failing(name)
	err = catalog.Change(ctx, name, func(d *Definition) error {
		if err := s.allow(d); err != nil {
			return err
		}
		result.Created, result.Changed = d.Text == "", d.Text != s.text
		if result.Created {
			d.Created = time.Now().UTC()
		}
		if result.Created || s.moved {
			d.Submission = rand.Text()
		}
		if result.Changed {
			d.Text, d.Revision = s.text, rand.Text()
		}
		if s.staysStopped && d.Stopped {
			return nil
		}
		return d.Start(result.Changed || failed)
	})
	return result, err
}

// move readies a task to go on from its checkpoint at another address. The old task must stop first, or it would take the
// request to refill for its own sink.
func (h *Host) move(ctx context.Context, s submission, catalog Catalog) ([]*fault.Problem, error) {
	err := catalog.Change(ctx, s.spec.Name, func(d *Definition) error { return cmp.Or(s.allow(d), d.Stop()) })
	if err != nil {
		return nil, err
	}
	warnings, err := h.refill(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("the task is stopped, and keeps its old file: %w", err)
	}
	return warnings, nil
}

// refill keeps a task that is made again from skipping the import of tables that have been emptied since it was removed.
func (h *Host) refill(ctx context.Context, s submission) ([]*fault.Problem, error) {
	local, err := h.TaskFactory.Local(control.Target{Name: s.spec.Name, Input: h.Input(s.text)})
	if err != nil {
		return nil, err
	}
	switch emptied, err := local.Refill(ctx); {
	case err != nil && s.skipCheck:
		return []*fault.Problem{fault.New("task "+s.spec.Name, "it goes on from an earlier checkpoint, and its sink could not be checked for emptied tables: %v", err).
			WithFix("verify the task once it runs").AsWarning()}, nil
	case err != nil || len(emptied) == 0:
		return nil, err
	default:
		return []*fault.Problem{fault.New("task "+s.spec.Name, "it goes on from an earlier checkpoint, and imports again the tables that are empty in the sink: %.500s",
			strings.Trim(fmt.Sprint(emptied), "[]")).AsWarning()}, nil
	}
}

// preflight returns the task's warnings. A replacement is checked under a temporary name, so that it is not checked
// against the checkpoint that is about to be removed.
func (h *Host) preflight(ctx context.Context, spec taskfile.Spec, replacement bool) ([]*fault.Problem, error) {
	if replacement {
		spec.Name = "replacement_" + strings.ToLower(rand.Text()[:8])
	}
	checked, err := h.TaskFactory.CheckSpec(ctx, &spec)
	if err == nil && !checked.OK {
		err = &task.PreflightError{Problems: checked.Problems}
	}
	return checked.Problems, err
}
