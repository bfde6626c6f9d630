package queuesource

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// listEvery is how soon a new shard, a new host or a new source.workerNum is noticed. An answer is also the
// sign of life that keeps an idle task's latency at zero.
const listEvery = 500 * time.Millisecond

// stream joins the readers' chunks into batches.
type stream struct {
	*topology
	batcher
	origin, birth string
	pool          *readerPool
	// holding is set while some shard waits for others.
	holding bool
	stages  []stage
	// held buffers the chunks of a stage that is ordered by time.
	held map[*progress][]chunk
}

// listed is the outcome of a List that was asked for at a time.
type listed struct {
	*Listing
	at  time.Time
	err error
}

// Stream implements connector.Log. If until is not nil, its value is ignored: the stream stops at the ends that the shards had
// when Now was first called, or at their current ends if it was not.
func (s *Source) Stream(ctx context.Context, from *connector.Checkpoint, until *record.Offset, emit func(*record.Batch) error) error {
	st, err := s.newStream(ctx, from, until != nil)
	if err != nil {
		return err
	}
	st.emit = emit
	s.env.Metrics.SourceBusy.Start()
	defer s.env.Metrics.SourceBusy.Stop()

	reading, stop := context.WithCancel(ctx)
	listings := make(chan listed)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() { s.watch(reading, listings) })
	st.pool = s.startPool(reading, st.origin, nil)
	defer func() { st.pool.stop() }()

	err = st.run(reading, listings)
	if lost, ok := errors.AsType[*LostError](err); ok {
		err = s.lost(lost)
	}
	if ctx.Err() != nil {
		return err
	}
	// What came before a fault is good, and the checkpoint should stand just before it.
	if err := st.flush(); err != nil {
		return err
	}
	return err
}

func (s *Source) newStream(ctx context.Context, from *connector.Checkpoint, bounded bool) (*stream, error) {
	start, err := decodeToken(from.Position.Resume)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	listing, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.sameTopic(listing, from.Position.Origin, start.Birth); err != nil {
		return nil, err
	}
	if err := s.intake.Resume(from.Tables, start.State); err != nil {
		return nil, err
	}
	var goal *Listing
	if bounded {
		s.mu.Lock()
		if goal = s.goal; goal == nil {
			goal = listing
		}
		s.mu.Unlock()
	}
	st := &stream{origin: listing.Origin, birth: listing.Birth, held: map[*progress][]chunk{}}
	st.next = max(1, from.Position.Next.Txn)
	st.sent = st.next
	st.topology, err = s.newTopology(start, listing, goal, asked)
	if err != nil {
		return nil, err
	}
	st.describe()
	st.report()
	s.gauge.place(st.shards, st.next)
	return st, nil
}

func (s *Source) watch(ctx context.Context, listings chan<- listed) {
	for limit.Sleep(ctx, listEvery) == nil {
		select {
		case listings <- s.listNow(ctx):
		case <-ctx.Done():
		}
	}
}

func (s *Source) listNow(ctx context.Context) (next listed) {
	next.err = fault.Guard(func() (err error) {
		next.Listing, err = persist(ctx, func() (*Listing, error) {
			next.at = time.Now()
			return s.list(ctx)
		})
		return err
	})()
	return next
}

func (st *stream) run(ctx context.Context, listings <-chan listed) error {
	if err := st.emitDDL(ctx); err != nil {
		return err
	}
	if err := st.plan(ctx); err != nil {
		return err
	}
	st.regroup(ctx)
	for !st.finished() {
		next, listing, err := st.receive(ctx, listings)
		switch {
		case err != nil:
		case listing != nil:
			err = st.follow(ctx, listing)
		case next.shard != nil:
			err = st.accept(ctx, next)
		default:
			for _, p := range next.throttled {
				if p.behind() {
					st.env.Metrics.ThrottlePartition(p.name, next.pause)
				}
			}
		}
		if err != nil {
			return err
		}
		if listing != nil || st.holding {
			st.regroup(ctx)
		}
		st.report()
	}
	return nil
}

// accept takes a chunk, holds it for its turn, or leaves it to be fetched again.
func (st *stream) accept(ctx context.Context, next chunk) error {
	if st.mayFollowArrival(&next) {
		listing, pool := st.listNow(ctx), st.pool
		if listing.err != nil {
			return listing.err
		}
		if err := st.follow(ctx, &listing); err != nil {
			return err
		}
		if st.regroup(ctx); st.pool != pool {
			return nil
		}
	}
	if len(st.stages) > 0 && st.stages[0].byTime {
		return st.takeByTime(ctx, next)
	}
	defer next.release()
	return st.takeChunk(ctx, &next)
}

// receive returns the next chunk or listing. If it has to wait, it sends the open batch on first.
func (st *stream) receive(ctx context.Context, listings <-chan listed) (next chunk, _ *listed, err error) {
	var listing listed
	figures := st.env.Metrics
	figures.Listening()
	select {
	case next = <-st.pool.chunks:
	case listing = <-listings:
	default:
		if st.moved {
			figures.Heard(true)
			if err := st.flush(); err != nil {
				return next, nil, err
			}
			figures.Listening()
		}
		select {
		case next = <-st.pool.chunks:
		case listing = <-listings:
		case <-ctx.Done():
		}
	}
	err = cmp.Or(context.Cause(ctx), next.err, listing.err)
	if figures.Heard(err == nil); listing.Listing != nil {
		return next, new(listing), err
	}
	return next, nil, err
}

func (st *stream) follow(ctx context.Context, listing *listed) error {
	if listing.at.Before(st.listedAt) {
		return nil
	}
	if err := st.sameTopic(listing.Listing, st.origin, st.birth); err != nil {
		return err
	}
	drained, used := st.drainedShards(), st.used
	if err := st.update(listing.Listing, listing.at); err != nil {
		return err
	}
	// A shard may disappear only once a position records it as drained.
	st.moved = st.moved || st.drainedShards() != drained
	st.describe()
	if st.used > used {
		if len(st.held) > 0 {
			st.replacePool(ctx, nil)
		}
		return st.plan(ctx)
	}
	return nil
}

func (st *stream) drainedShards() (count int) {
	for _, p := range st.shards {
		if p.drained() {
			count++
		}
	}
	return count
}

func (st *stream) regroup(ctx context.Context) {
	st.enterStage()
	readable := st.readable()
	st.holding = len(st.stages) > 0 || len(readable)+st.drainedShards() < len(st.shards)
	if !st.pool.fits(readable) {
		st.replacePool(ctx, readable)
	}
}

func (st *stream) replacePool(ctx context.Context, shards []*progress) {
	st.pool.stop()
	clear(st.held)
	st.pool = st.startPool(ctx, st.origin, shards)
}

// describe tells the metrics which shards can have traffic.
func (st *stream) describe() {
	var partitions []metrics.Partition
	for _, p := range st.shards {
		if !p.drained() {
			partitions = append(partitions, metrics.Partition{Name: p.name, Limit: p.Limit})
		}
	}
	st.env.Metrics.SetPartitions(partitions)
}

func (st *stream) report() {
	if horizon, known := st.horizon(); known {
		st.env.Metrics.Reached(horizon)
	}
}
