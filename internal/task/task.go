// Package task runs one task: preflight, the import, the stream, and restarts after transient faults.
package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/internal/connector"
	"millrace/internal/endpoint"
	"millrace/internal/fault"
	"millrace/internal/flow"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/taskfile"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// giveUpAfter ends a run that is meant to finish, when restarts have made no progress for so long.
	giveUpAfter = 2 * time.Minute
)

// Connectors maps URL schemes to the functions that open them.
type Connectors struct {
	Sources map[string]func(context.Context, connector.SourceConfig) (connector.Source, error)
	Sinks   map[string]func(context.Context, connector.SinkConfig) (connector.Sink, error)
}

// Task is a task that is ready to be checked, run or reset.
type Task struct {
	Spec       *taskfile.Spec
	Connectors Connectors
	Env        connector.Env
	// SpoolDir is a folder for temporary files.
	SpoolDir string
	// OnFailover, if it is set, hears of each restart of the pipeline.
	OnFailover func(metrics.Failover)
}

// progress is what one run carries from one attempt to the next.
type progress struct {
	untilCaughtUp bool
	checked       bool
	epoch         int64
	// goal is the end of the log, on origin, when the run began.
	goal   record.Offset
	origin string
}

// Run runs the task until ctx ends, then drains, checkpoints and returns nil. With untilCaughtUp it
// returns once all that the source held at the start is durable.
func (t *Task) Run(ctx context.Context, untilCaughtUp bool) error {
	run := &progress{untilCaughtUp: untilCaughtUp}
	backoff, lastProgress, applied := firstBackoff, time.Now(), int64(0)
	for {
		began := time.Now()
		err := t.attempt(ctx, run)
		switch {
		case err == nil, ctx.Err() != nil && (errors.Is(err, context.Canceled) || fault.IsTransient(err)):
			return nil
		case errors.Is(err, connector.ErrFenced):
			return fault.New("task "+t.Spec.Name, "%v", connector.ErrFenced).
				WithFix("run each task in one place, or give the two tasks different names")
		case !run.checked || !fault.IsTransient(err):
			return err
		}
		if now := t.Env.Metrics.RowsApplied.Load(); now > applied || time.Since(began) > giveUpAfter {
			backoff, lastProgress, applied = firstBackoff, time.Now(), now
		}
		if (untilCaughtUp || t.Spec.Mode == taskfile.Full) && time.Since(lastProgress) > giveUpAfter {
			return fmt.Errorf("no progress for %v: %w", giveUpAfter, err)
		}
		t.Env.Metrics.SetPhase(metrics.Disconnected)
		t.Env.Log.Warn("restarting from the checkpoint", "error", err.Error(), "after", backoff.String())
		if flow.Sleep(ctx, backoff) != nil {
			return nil //nolint:nilerr // a stop was asked for
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// Reset removes the task's checkpoint from the sink.
func (t *Task) Reset(ctx context.Context) error {
	sink, err := t.openSink(ctx)
	if err != nil {
		return err
	}
	defer sink.Close()
	return sink.Forget(ctx)
}

func (t *Task) openSource(ctx context.Context) (connector.Source, error) {
	open, err := opener(t.Connectors.Sources, t.Spec.Source.URL)
	if err != nil {
		return nil, err
	}
	spec := t.Spec.Source
	return open(ctx, connector.SourceConfig{
		Env: t.Env, URL: spec.URL, Include: spec.Tables, Exclude: spec.Exclude,
		Bookkeeping: t.Spec.Sink.Bookkeeping, ServerID: spec.ServerID, SpoolDir: t.SpoolDir,
	})
}

func (t *Task) openSink(ctx context.Context) (connector.Sink, error) {
	open, err := opener(t.Connectors.Sinks, t.Spec.Sink.URL)
	if err != nil {
		return nil, err
	}
	return open(ctx, connector.SinkConfig{Env: t.Env, URL: t.Spec.Sink.URL, Bookkeeping: t.Spec.Sink.Bookkeeping})
}

func opener[F any](byScheme map[string]F, rawURL string) (open F, err error) {
	url, err := endpoint.Parse(rawURL)
	if err != nil {
		return open, err
	}
	open, known := byScheme[url.Scheme]
	if !known {
		return open, fmt.Errorf("no connector for %s", url)
	}
	return open, nil
}
