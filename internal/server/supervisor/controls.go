package supervisor

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"millrace/internal/metrics"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
)

// Controls returns the controls of a task on this server.
func (h *Host) Controls(d Definition) (control.Controls, error) {
	local, err := h.TaskFactory.Local(control.Target{Name: d.Name, Input: h.Input(d.Text), Created: d.Created})
	if err != nil {
		return nil, err
	}
	return served{local, h.Address, !d.Stopped}, nil
}

// Failing reports whether the task waits to be tried again.
func (h *Host) Failing(name string) bool {
	folder, err := statedir.Open(h.TaskFactory.StateDir, name)
	return err == nil && slices.Contains(h.Names(), name) && !folder.Running()
}

// served adds to a task's status what only its server knows.
type served struct {
	control.Controls
	address string
	// wanted is set if the server keeps the task running.
	wanted bool
}

func (s served) Status(ctx context.Context) (control.Status, error) {
	status, err := s.Controls.Status(ctx)
	s.locate(&status)
	return status, err
}

func (s served) Summary(ctx context.Context) (control.Summary, error) {
	summary, err := s.Controls.Summary(ctx)
	s.locate(&summary.Status)
	return summary, err
}

func (s served) locate(status *control.Status) {
	status.Nodes, status.WillRetry = []string{}, s.wanted && status.PID == 0
	if status.PID != 0 {
		status.Nodes = []string{s.address}
	}
}

// summariesAtOnce limits how many task histories Summaries reads in parallel.
const summariesAtOnce = 4

// Summaries returns a summary of each task. A task that cannot be read is listed as failed, and does not affect the
// others.
func Summaries(ctx context.Context, definitions []Definition, controls func(Definition) (control.Controls, error)) []control.Summary {
	summaries := make([]control.Summary, len(definitions))
	var group errgroup.Group
	group.SetLimit(summariesAtOnce)
	for i, d := range definitions {
		group.Go(func() error {
			task, err := controls(d)
			if err == nil {
				summaries[i], err = task.Summary(ctx)
			}
			summaries[i].Tables = nil // there may be thousands
			if err != nil {
				summaries[i].Name, summaries[i].State, summaries[i].Error = d.Name, metrics.Failed, err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // no goroutine fails
	return summaries
}
