package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

const (
	checkpointEvery = 250 * time.Millisecond
	// idleCheckpointEvery is the checkpoint interval while only tables outside the task advance the log. It is long
	// because each checkpoint advances the log again if the source and the sink are the same server.
	idleCheckpointEvery = 5 * time.Second
	// tick bounds how long a changed setting or a due checkpoint goes unnoticed.
	tick = 100 * time.Millisecond
)

// coordinator feeds the dispatcher, starts the workers, acknowledges and checkpoints.
// One goroutine owns all of its state.
type coordinator struct {
	*Pipeline
	front      *front
	checkpoint *connector.Checkpoint
	dispatcher dispatcher
	shuffler   *dispatch.Shuffler // the dispatcher, if the sink is a queue
	routes     *routes
	wholeness

	// batch is the batch that is being added to the dispatcher, and added is how many of its changes have been added.
	// While barrier is set, the batch waits until everything before it is durable.
	batch   *record.Batch
	added   int
	barrier func(context.Context) error
	ended   bool // no batch will follow

	unacked      []receipt
	unackedBytes int64
	admitted     record.Position // the end of the last batch added whole
	durable      record.Position
	newest       record.Offset // the offset of the last change admitted
	changeBytes  int           // the mean size of a change in the last batch

	// writeBuffer receives the writes to a Buffered sink. flushing is the previous write buffer, while it is being stored.
	writeBuffer, flushing *trackedBuffer

	results  chan result
	writes   int       // in flight
	writing  int       // rows in the writes in flight
	underMin time.Time // since when a batch has been waiting to fill
	saving   bool
	savedAt  time.Time
	changed  bool // rows became durable since the last checkpoint

	// backlogAt is when old changes were last admitted, and startedAt when the last write began.
	backlogAt, startedAt time.Time

	reportedAt, chainLoggedAt time.Time
}

// dispatcher is what dispatch.Dispatcher and dispatch.Shuffler have in common.
type dispatcher interface {
	Add(change *record.Change, splitAt int)
	Reached(next record.Offset)
	Cut()
	Next(size int) *dispatch.Job
	Done(job *dispatch.Job)
	contents
}

type contents interface {
	Held() int
	Ready(limit int) int
	Oldest() (record.Offset, bool)
	Hot() (conflict metrics.HotKey, merged []metrics.HotKey)
}

// receipt tracks a batch from when it enters the dispatcher until it is acknowledged.
type receipt struct {
	end      record.Position
	bytes    int64
	admitted time.Time
}

// result is the outcome of a write, or of a checkpoint when job is nil.
type result struct {
	job    *dispatch.Job
	update connector.Update
	err    error
}

func newCoordinator(p *Pipeline, front *front, checkpoint *connector.Checkpoint) *coordinator {
	c := &coordinator{
		Pipeline: p, front: front, checkpoint: checkpoint,
		admitted: checkpoint.Position, durable: checkpoint.Position,
		results: make(chan result), savedAt: time.Now(),
	}
	c.newDispatcher()
	c.newWriteBuffer()
	c.noteEarlierParts()
	return c
}

func (c *coordinator) newDispatcher() {
	c.routes = newRoutes(c.checkpoint)
	if queue := c.Sink.Queue; queue != nil {
		c.shuffler = dispatch.NewShuffler(queue.Order, c.Settings.Get().BucketSize)
		c.dispatcher = c.shuffler
	} else {
		d := dispatch.New(c.checkpoint)
		c.dispatcher = d
		if c.Sink.DryRuns {
			c.bundler = d
		}
	}
}

func (c *coordinator) run(ctx context.Context, stop <-chan struct{}) error {
	work, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() {
		if c.writeBuffer != nil {
			c.writeBuffer.Release()
		}
	}()
	err := fault.Guard(func() error { return c.loop(work, stop) })()
	for _, timer := range []*metrics.Timer{&c.Metrics.DispatchBusy, &c.Metrics.DispatchFull, &c.Metrics.Starved} {
		timer.Run(false)
	}
	for c.writes > 0 || c.saving {
		// A canceled write may still commit, unless the sink is acquired again with a new epoch. A recopy keeps the
		// current epoch, so in that case the other writes must finish without being canceled.
		if err != nil && !wantsRecopy(err) {
			cancel()
		}
		if failure := c.settle(<-c.results); err == nil || failure != nil && wantsRecopy(err) && !errors.Is(failure, connector.ErrOutOfTurn) {
			err = failure
		}
	}
	c.backlog = false
	c.reportParts()
	if err == nil || wantsRecopy(err) {
		if err := c.flush(ctx, metrics.FinalFlush); err != nil {
			return err
		}
	}
	if recopy, ok := errors.AsType[*connector.RecopyError](err); ok {
		return c.recopy(ctx, recopy.Recopy, nil)
	}
	if err == nil && c.durable != c.checkpoint.Position {
		return c.save(ctx, connector.Update{Head: c.head()})
	}
	return err
}

func wantsRecopy(err error) bool {
	_, ok := errors.AsType[*connector.RecopyError](err)
	return ok
}

func (c *coordinator) loop(ctx context.Context, stop <-chan struct{}) error {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	var deadline time.Time // set once a stop has been asked for
	for deadline.IsZero() || time.Now().Before(deadline) {
		values := c.Settings.Get()
		c.Metrics.DispatchBusy.Run(true)
		c.chooseMode(values)
		c.admit(values)
		c.reportParts()
		wait := c.launch(ctx, values)
		c.acknowledge(false)
		c.report()
		c.Metrics.DispatchFull.Run(c.batch != nil && c.barrier == nil && !values.Paused)
		c.Metrics.DispatchBusy.Run(false)

		if c.writes == 0 && !c.saving && (!values.Paused || !deadline.IsZero()) {
			if c.barrier != nil {
				if err := c.crossBarrier(ctx); err != nil {
					return err
				}
				continue
			}
			if c.ended {
				return nil
			}
		}
		c.checkpointIfDue(ctx)

		var err error
		timer.Reset(wait)
		c.Metrics.DispatchWait.Start()
		select {
		case r := <-c.results:
			err = c.settle(r)
		case <-stop:
			stop, deadline = nil, time.Now().Add(drainTime)
			c.ended, c.batch, c.barrier = true, nil, nil
		case <-c.arrivals():
		case <-c.front.budget.Blocked():
		case <-timer.C:
		}
		c.Metrics.DispatchWait.Stop()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) arrivals() <-chan struct{} {
	if c.batch != nil || c.barrier != nil || c.ended {
		return nil
	}
	return c.front.bridgeQ.Arrived()
}

// admit adds changes to the dispatcher until it is full, a barrier is due, or none are left.
func (c *coordinator) admit(values *settings.Values) {
	for c.barrier == nil && !c.ended {
		if c.batch == nil {
			c.barrier = c.flushIfDue(values)
			if c.barrier != nil {
				return
			}
			var ok bool
			c.batch, ok, c.ended = c.front.bridgeQ.Poll()
			if !ok {
				c.relieveBudget()
				return
			}
			c.added = 0
			c.Metrics.Bridge.Add(-1, -len(c.batch.Changes))
			c.Metrics.Dispatching(c.admitted.Next)
			c.chooseMode(values)
		}
		if c.dispatcher.Held() >= values.MaxRecordCapacity {
			return
		}
		if c.added == 0 {
			c.barrier = c.barrierBefore(c.batch, values)
			if c.barrier != nil {
				c.prepareBarrier(values)
				return
			}
		}
		for ; c.added < len(c.batch.Changes); c.added++ {
			// A write buffer takes whole batches, so that a stop finds it at a position that can be checkpointed.
			if c.added > 0 && c.writeBuffer == nil && c.dispatcher.Held() >= values.MaxRecordCapacity {
				return
			}
			if change := &c.batch.Changes[c.added]; c.Skips == nil || !c.Skips(change.Table, change.Op) {
				c.dispatcher.Add(change, values.SplitThreshold)
				c.newest = change.At
			}
		}
		c.finishBatch()
	}
}

func (c *coordinator) finishBatch() {
	if committed := c.batch.Committed; !committed.IsZero() && time.Since(committed) > backlogAge {
		c.backlogAt = time.Now()
	}
	if n := len(c.batch.Changes); n > 0 {
		c.changeBytes = c.batch.Bytes / n
	}
	c.dispatcher.Reached(c.batch.End.Next)
	c.unacked = append(c.unacked, receipt{end: c.batch.End, bytes: int64(c.batch.Bytes), admitted: time.Now()})
	c.unackedBytes += int64(c.batch.Bytes)
	c.admitted, c.batch = c.batch.End, nil
}

// relieveBudget splits an unfinished transaction that has used up the byte budget by itself. Otherwise the reader would
// wait for the budget for ever.
func (c *coordinator) relieveBudget() {
	if used, waiting := c.front.budget.Load(); waiting && used == c.unackedBytes && c.dispatcher.Held() == 0 {
		c.acknowledge(false)
		if used, waiting = c.front.budget.Load(); waiting && used == c.unackedBytes {
			c.dispatcher.Cut()
		}
	}
}

func (c *coordinator) settle(r result) error {
	if r.job == nil {
		c.saving = false
		if r.err == nil {
			c.commit(r.update)
		}
		if c.flushing != nil {
			c.flushed(r.update.Head.Position, r.err)
		}
		return r.err
	}
	c.writes, c.writing = c.writes-1, c.writing-r.job.Rows
	if r.err != nil {
		return r.err
	}
	c.dispatcher.Done(r.job)
	applied := r.job.Sources
	for _, refused := range r.job.Refused {
		applied -= int(refused)
	}
	if c.writeBuffer != nil {
		c.writeBuffer.add(applied)
	} else {
		c.Metrics.RowsApplied.Add(int64(applied))
		c.changed = true
	}
	c.acknowledge(true)
	return nil
}

// acknowledge retires the batches whose changes are all durable.
func (c *coordinator) acknowledge(wrote bool) {
	oldest, pending := c.dispatcher.Oldest()
	moved := wrote
	for len(c.unacked) > 0 && (!pending || !oldest.Before(c.unacked[0].end.Next)) {
		c.durable, moved = c.unacked[0].end, true
		c.noteAcknowledged()
		c.unackedBytes -= c.unacked[0].bytes
		c.front.budget.Release(c.unacked[0].bytes)
		c.Metrics.Buffered.Add(-c.unacked[0].bytes)
		c.unacked = c.unacked[1:]
	}
	switch {
	case !c.unflushed() && moved:
		c.Metrics.Durable(c.durable, wrote)
	case wrote:
		c.Metrics.Moved()
	}
}

func (c *coordinator) checkpointIfDue(ctx context.Context) {
	every := idleCheckpointEvery
	if c.changed {
		every = checkpointEvery
	}
	if !c.saving && !c.unflushed() && c.durable != c.checkpoint.Position && time.Since(c.savedAt) >= every {
		c.startSave(ctx, nil)
	}
}

func (c *coordinator) startSave(ctx context.Context, buffer connector.WriteBuffer) {
	c.saving, c.changed, c.savedAt = true, false, time.Now()
	update := connector.Update{Head: c.head(), Buffer: buffer}
	save := fault.Guard(func() error { return c.Sink.Save(ctx, update) })
	go func() { c.results <- result{update: update, err: save()} }()
}

// head returns the checkpoint's head, with its position advanced past the changes that are durable.
func (c *coordinator) head() *connector.Head {
	head := c.checkpoint.Head
	head.Position = c.durable
	if head.Intent != nil && !head.Position.Next.Before(head.Intent.At) {
		head.Intent = nil
	}
	return &head
}

func (c *coordinator) save(ctx context.Context, update connector.Update) error {
	// The import, or another lane, saves the state of a table that the stream is skipping.
	update.Put = slices.DeleteFunc(update.Put, func(state *connector.TableState) bool {
		old := c.checkpoint.Tables[state.Name]
		return old != nil && old.From == record.Never
	})
	if err := c.Sink.Save(ctx, update); err != nil {
		return err
	}
	c.commit(update)
	return nil
}

func (c *coordinator) commit(update connector.Update) {
	c.checkpoint.Commit(update)
	if c.Confirmer != nil {
		c.Confirmer.Checkpointed(c.checkpoint.Needed())
	}
}
