package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"millrace/internal/connector"
	"millrace/internal/engine/pipeline"
	"millrace/internal/fault"
)

// errAgain restarts an attempt that has not failed. The next attempt takes a new epoch, so that no interrupted write
// can still commit.
var errAgain = errors.New("the task must reconnect to the sink")

// Request asks a running task for a resync, a repair, a cut-over, or a replay or drop of bad rows.
type Request struct {
	Kind string
	Body json.RawMessage
	// Reply is called once.
	Reply func(result any, err error)
}

// A handler runs a request while no write is in flight. It is given the checkpoint as stored in the sink, and may be
// run more than once.
type handler func(o *openTask, ctx context.Context, checkpoint *connector.Checkpoint, body json.RawMessage) (result any, err error)

var handlers = map[string]handler{
	Resync: (*openTask).resync,
	Refill: (*openTask).refill,
	Repair: (*openTask).repair,
	Switch: (*openTask).switchOver,
}

func (o *openTask) handle(ctx context.Context, checkpoint *connector.Checkpoint, kind string, body json.RawMessage) (any, error) {
	if handlers[kind] == nil {
		return nil, fmt.Errorf("this version of millrace does not support the request %.40q", kind)
	}
	return handlers[kind](o, ctx, checkpoint, body)
}

// untilAsked runs work. When a request arrives, it stops the work and ends the attempt; the next attempt answers the
// request.
func (o *openTask) untilAsked(ctx context.Context, run *progress, work func(context.Context) error) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	asked := make(chan *Request, 1)
	go func() {
		defer close(asked)
		select {
		case request := <-o.Requests:
			asked <- &request
			stop()
		case <-working.Done():
		}
	}()
	err := fault.Guard(func() error { return work(working) })()
	stop()
	run.request = <-asked
	if run.request != nil &&
		(err == nil || errors.Is(err, context.Canceled) || errors.Is(err, pipeline.ErrRecopy) || fault.IsTransient(err)) {
		return errAgain
	}
	return err
}

// answer runs the request that ended the previous attempt, replies, and returns errAgain, or nil after a cut-over.
// After a transient error it does not reply, and the next attempt retries the request.
func (o *openTask) answer(ctx context.Context, checkpoint *connector.Checkpoint, run *progress) error {
	request := run.request
	if request == nil {
		return nil
	}
	result, err := o.handle(ctx, checkpoint, request.Kind, request.Body)
	if fault.IsTransient(err) || errors.Is(err, errAgain) {
		return err
	}
	run.request = nil
	request.Reply(result, err)
	if !checkpoint.CutOver.IsZero() {
		return nil
	}
	return errAgain // after a failed handler, the checkpoint in memory may differ from the stored one
}

// Do acquires a stopped task's sink and runs a request. The caller must have locked the task's folder.
func (t *Task) Do(ctx context.Context, kind string, body json.RawMessage) (result any, err error) {
	const attempts = 3
	for failures := 0; failures < attempts; {
		if result, err = t.doOnce(ctx, kind, body); fault.IsTransient(err) {
			failures++
		} else if !errors.Is(err, errAgain) {
			break
		}
	}
	return result, err
}

func (t *Task) doOnce(ctx context.Context, kind string, body json.RawMessage) (any, error) {
	o, sourceErr, sinkErr := t.connect(ctx)
	defer o.close()
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return nil, err
	}
	if checkpoint, err := o.sink.Load(ctx); err != nil {
		return nil, err
	} else if checkpoint == nil {
		return nil, fault.New("task "+t.Spec.Name, "it has not run yet").WithFix("run it; the first run imports every table").AsRefusal()
	}
	if kind == Switch { // it streams
		if err := o.preflight(ctx, nil, nil); err != nil {
			return nil, err
		}
	}
	if _, err := o.sink.Acquire(ctx, 0); err != nil {
		return nil, err
	}
	checkpoint, err := o.resume(ctx)
	if err != nil {
		return nil, err
	}
	o.reportTables(checkpoint)
	return o.handle(ctx, checkpoint, kind, body)
}
