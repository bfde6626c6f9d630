package supervisor

import (
	"context"
	"fmt"

	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
)

// Single implements control.Tasks for a process that was started for one task.
type Single struct {
	name   string
	folder *statedir.Folder
	task   control.Controls
}

// NewSingle returns a Single for the task, in a process that listens at the address.
func NewSingle(task *control.Local, address string) Single {
	return Single{task.Folder().Name(), task.Folder(), served{Controls: task, address: address}}
}

var errSingle = fmt.Errorf("%w: this process was started with `millrace run`, and runs only that one task\n  fix: use `millrace serve` to add, stop and start tasks",
	control.ErrRefused)

// List implements control.Tasks.
func (s Single) List(ctx context.Context) ([]control.Summary, error) {
	summary, err := s.task.Summary(ctx)
	summary.Tables = nil
	return []control.Summary{summary}, err
}

// Task implements control.Tasks.
func (s Single) Task(_ context.Context, name string) (control.Controls, error) {
	if name != s.name {
		return nil, NoTask(name)
	}
	return s.task, nil
}

// Check is not supported, and returns an error.
func (Single) Check(context.Context, string) (control.Checked, error) {
	return control.Checked{}, errSingle
}

// Submit is not supported, and returns an error.
func (Single) Submit(context.Context, string, control.SubmitOptions) (control.Submitted, error) {
	return control.Submitted{}, errSingle
}

// Start is not supported, and returns an error.
func (Single) Start(context.Context, string) (control.Started, error) {
	return control.Started{}, errSingle
}

// Stop is not supported, and returns an error.
func (Single) Stop(context.Context, string) error { return errSingle }

// Remove is not supported, and returns an error.
func (Single) Remove(context.Context, string) error { return errSingle }

// Folders returns the one task's state folder.
func (s Single) Folders() []*statedir.Folder { return []*statedir.Folder{s.folder} }
