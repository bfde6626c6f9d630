package supervisor

import (
	"cmp"
	"context"
	"time"

	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/task/control"
)

const (
	// startPatience is how long a start waits for the task to connect, and to write or turn idle.
	startPatience = 10 * time.Second
	// startWatch is how long a start then watches the task. A task that has failed usually fails again at its first write, and
	// one that has finished ends at once.
	startWatch = 1500 * time.Millisecond
	startEvery = 50 * time.Millisecond
)

// StartAndWatch starts one of the tasks, or tries a failed one at once, and returns what came of that.
func StartAndWatch(ctx context.Context, tasks control.Tasks, name string, catalog Catalog) (control.Started, error) {
	look := func() (control.Status, error) {
		task, err := tasks.Task(ctx, name) // in a cluster, the task may have reached another node since the last look
		if err != nil {
			return control.Status{}, err
		}
		return task.Status(ctx)
	}
	failing, restarted := catalog.Failing(name), false
	err := catalog.Change(ctx, name, func(d *Definition) error {
		restarted = d.Stopped || failing
		return d.Start(failing)
	})
	if err != nil {
		return control.Started{}, err
	}
	for began, connected := time.Now(), (time.Time{}); ; {
		status, err := look()
		if err != nil {
			return control.Started{}, err
		}
		result := control.Started{
			Name: name, Done: outcomeOf(status), State: status.State, RowsApplied: status.RowsApplied, Error: cmp.Or(status.Error, status.Retrying),
		}
		if result.Done == control.StartWorking && connected.IsZero() {
			connected = time.Now()
		}
		awaitsFirstWrite := status.State == metrics.Streaming && status.RowsApplied == 0
		switch {
		case !restarted && status.PID != 0:
			result.Done = control.StartUnchanged
			return result, nil
		case result.Done == control.StartWorking && time.Since(connected) < startWatch:
		case (result.Done == control.StartPending || awaitsFirstWrite) && time.Since(began) < startPatience:
		default:
			return result, nil
		}
		if err := limit.Sleep(ctx, startEvery); err != nil {
			return control.Started{}, err
		}
	}
}

func outcomeOf(status control.Status) control.StartOutcome {
	switch {
	case status.State == metrics.Failed:
		return control.StartFailed
	case status.State == metrics.Stopped && !status.WillRetry:
		return control.StartFinished
	case status.State == metrics.Stopped, status.State == metrics.Disconnected:
		return control.StartPending
	case status.State == metrics.Paused && status.Position == "" && len(status.Tables) == 0: // a pause hides that preflight still runs
		return control.StartPending
	default:
		return control.StartWorking
	}
}
