package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format/registry"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// soundAfter is how long an attempt with nothing to write must last to count as progress.
	soundAfter = time.Minute
	// giveUpAfter is how long a run with --until caught-up or mode: full waits for an unreachable server before it
	// fails.
	giveUpAfter = 2 * time.Minute
)

// takenOver is connector.ErrFenced with a message and a fix for the operator.
type takenOver struct{ *fault.Problem }

func (e takenOver) Unwrap() []error { return []error{e.Problem, connector.ErrFenced} }

// unwritable is the error of a sink that is reachable but cannot be acquired for now, for example because it is
// read-only. The task waits for it as it does for a sink that is down.
type unwritable struct{ error }

func (e unwritable) Unwrap() error { return e.error }

// progress is what one run carries from one attempt to the next.
type progress struct {
	untilCaughtUp bool
	checked       bool
	// connected is set once the current attempt has reached the source and the sink, unless the sink turns out to be
	// unwritable.
	connected bool
	// resumed is set once an attempt has loaded or created a checkpoint.
	resumed bool
	epoch   int64
	// goal is the end of the source's log when the run began, and origin identifies the server whose log that is.
	goal   record.Offset
	origin string
	// saved is the progress in the checkpoint when an attempt last loaded or saved it.
	saved checkpointMark
	// request is an operator's request that has been received and not yet answered.
	request *Request
	// rejoin and blocked are the change of lanes for which the last attempt ended: the id of a lane that has caught up, or the
	// tables that need one.
	rejoin  int
	blocked []record.TableName
}

// checkpointMark summarizes a checkpoint's progress, and changes whenever the checkpoint advances. Writing the same
// rows again after each restart does not change it.
type checkpointMark struct {
	next     record.Offset
	imported int64
}

func markOf(checkpoint *connector.Checkpoint) checkpointMark {
	mark := checkpointMark{next: checkpoint.Position.Next}
	for _, state := range checkpoint.Tables {
		mark.imported += state.Copied
		if state.Stage == connector.Ready {
			mark.imported++
		}
	}
	for _, written := range checkpoint.Marks {
		mark.imported += int64(len(written.Applied))
	}
	return mark
}

// Run runs the task until ctx ends, then drains, checkpoints and returns nil. With untilCaughtUp, it returns once every
// change that the source had when the run began is durable in the sink.
func (t *Task) Run(ctx context.Context, untilCaughtUp bool) error {
	// The Store outlasts each attempt, so that it reads on while the sink is down.
	if t.Stores != nil && !t.Spec.Store.Off {
		member := t.Stores.Member(t.StoreDir, t.Env, t.Spec.Store.Limits)
		defer member.Close()
		t.logStore = member
		t.Env.Metrics.WatchStore(member.Sample)
	}
	run := &progress{untilCaughtUp: untilCaughtUp}
	err := t.keepTrying(ctx, run, func() error { return t.attemptUntilReselected(ctx, run) })
	if run.request != nil {
		run.request.Reply(nil, cmp.Or(err, errors.New("the task stopped before it could carry out the request")))
	}
	return err
}

// keepTrying restarts the attempt after transient faults. It gives up after too many restarts in a row with no
// progress.
func (t *Task) keepTrying(ctx context.Context, run *progress, attempt func() error) error {
	backoff, fruitless, lastConnected := limit.NewBackoff(firstBackoff, maxBackoff), 0, time.Now()
	for {
		began, before := time.Now(), run.saved
		run.connected = false
		err := fault.Guard(attempt)()
		switch {
		case errors.Is(err, errAgain) && ctx.Err() == nil:
			continue
		case err == nil, ctx.Err() != nil && (errors.Is(err, errAgain) || errors.Is(err, context.Canceled) || fault.IsTransient(err)):
			return nil
		case errors.Is(err, connector.ErrFenced):
			return takenOver{fault.New("task "+t.Spec.Name, "%v", connector.ErrFenced).
				WithFix("run each task in one place, or give the two tasks different names")}
		case !run.checked || !fault.IsTransient(err):
			return err
		}

		if run.connected && (run.saved != before || time.Since(began) > soundAfter) {
			backoff.Reset()
			fruitless = 0
		}
		pause := backoff.NextBackOff().Round(time.Millisecond)
		if run.connected {
			lastConnected = time.Now()
			// A task that is not meant to end waits for a schema registry as long as for any other server.
			if !errors.Is(err, registry.ErrAwaited) || run.untilCaughtUp || t.Spec.Mode == taskfile.Full {
				fruitless++
			}
			if fruitless > t.Env.Settings.Get().RestartLimit {
				return fault.New("", "%v\n  the task gave up after %d restarts in a row with no progress", err, fruitless-1).
					WithFix("remove that cause and run again; `millrace failovers` lists the restarts")
			}
			t.reportFailover(err)
			t.Env.Log.Error("restarting from the checkpoint", "error", err.Error(), "after", pause.String())
		} else {
			waiting, lack := "cannot connect; trying again", "no connection"
			if _, ok := errors.AsType[unwritable](err); ok {
				waiting, lack = "the sink takes no writes; trying again", "a sink that takes no writes"
			}
			if (run.untilCaughtUp || t.Spec.Mode == taskfile.Full) && time.Since(lastConnected) > giveUpAfter {
				return fault.New("", "%v\n  the task gave up after %v with %s", err, giveUpAfter, lack)
			}
			t.Env.Log.Error(waiting, "error", err.Error(), "after", pause.String())
		}
		t.Env.Metrics.SetRetrying(history.Redact(err.Error()))
		if limit.Sleep(ctx, pause) != nil {
			return nil //nolint:nilerr // a stop was asked for
		}
	}
}

func (t *Task) reportFailover(err error) {
	failover := metrics.Failover{Time: time.Now(), Cause: metrics.CauseError, Message: err.Error()}
	if caught, ok := errors.AsType[*fault.Panic](err); ok {
		failover.Cause, failover.Stack = metrics.CausePanic, caught.Stack
	}
	if t.OnFailover != nil {
		t.OnFailover(failover)
	}
}
