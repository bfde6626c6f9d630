package queuesource

import (
	"context"
	"time"
	"unsafe"

	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

const (
	batchRows  = 1024
	batchBytes = 1 << 20
	// partShift puts a message's Part into its changes' row numbers, so that marks tell apart the messages of one offset.
	partShift = 32
	// originBytes is the memory of a message's origin.
	originBytes = int(unsafe.Sizeof(record.Origin{}))
)

// batcher is the batch that a stream is filling.
type batcher struct {
	emit  func(*record.Batch) error
	batch record.Batch
	// next is the number of the next message. sent is the value that next had at the end of the last batch.
	next, sent uint64
	// moved is set while the last batch's position is out of date.
	moved bool
}

func (st *stream) takeChunk(ctx context.Context, c *chunk) error {
	p, now, bytes, offsets := c.shard, time.Now(), 0, 0
	values := st.env.Settings.Get()
	rows, room := min(batchRows, values.ReadQueueSize), int(min(batchBytes, values.MemoryBound/8))
	// A full chunk is probably followed by more, so allocate for a full batch.
	expected := len(c.items)
	if expected == chunkMessages {
		expected = rows
	}
	for i := range c.items {
		if st.batch.Changes == nil {
			st.batch.Changes = make([]record.Change, 0, expected)
		}
		it := &c.items[i]
		bytes += it.Size()
		if !it.More {
			offsets++
		}
		p.latest = p.date(it.Time, now)
		if err := st.take(ctx, p, it); err != nil {
			return err
		}
		if len(st.batch.Changes) >= rows || st.batch.Bytes >= room {
			if err := st.flush(); err != nil {
				return err
			}
		}
	}
	if p.cursor != c.next {
		p.cursor, st.moved = c.next, true
	}
	p.sight(c.seen)
	st.env.Metrics.AddRead(p.name, int64(bytes))
	st.env.Metrics.Transactions.Add(int64(len(c.items)))
	st.gauge.weigh(p.ID, offsets, len(c.items), bytes)
	return nil
}

// take adds a message's changes to the batch, less those that an earlier run has applied.
func (st *stream) take(ctx context.Context, p *progress, it *item) error {
	// A truncate changes the intake's state. Flush first, so that the new state is not saved with a position before the
	// truncate.
	if it.Header(message.HeaderTruncate) != nil {
		if err := st.flush(); err != nil {
			return err
		}
	}
	if it.Strand != "" {
		defer st.enterStrand(it)()
	}
	known := len(st.batch.Changes)
	changes, declare, err := st.intake.Take(ctx, &it.parsed, st.batch.Changes)
	for ; err == nil && declare != nil; known = 0 {
		if err := st.flush(); err != nil {
			return err
		}
		if declare.Empty {
			return st.empty(ctx, p, it, declare)
		}
		st.batch, st.moved = record.Batch{Declare: declare, Committed: p.latest}, true
		if err := st.flush(); err != nil {
			return err
		}
		changes, declare, err = st.intake.Take(ctx, &it.parsed, nil)
	}
	if err != nil {
		return err
	}
	if it.parsed.Waits() {
		st.moved = true // the position before the message must hold the step
		if err := st.emitDDL(ctx); err != nil {
			return err
		}
		return st.take(ctx, p, it)
	}
	if err := st.refuseMovedKeys(changes[known:]); err != nil {
		st.moved = false // the intake has taken the message, so no position before it may be saved now
		return err
	}

	id := it.origin.ID
	p.skips = p.skips.from(id)
	kept := changes[:known]
	for i := known; i < len(changes); i++ {
		changes[i].At = record.Offset{Txn: st.next, Row: uint64(it.Part)<<partShift + uint64(i-known+1)}
		if !p.skips.has(id, changes[i].At.Row) {
			st.batch.Bytes += changes[i].Size()
			kept = append(kept, changes[i])
		}
	}
	st.batch.Changes = kept
	// Rows point into fetched memory, and so keep their neighbours alive too.
	st.batch.Bytes += it.Size() + it.parsed.Expanded() + originBytes
	st.pass(p, it)
	return st.emitDDL(ctx)
}

func (st *stream) pass(p *progress, it *item) {
	if st.batch.Committed.IsZero() || p.latest.Before(st.batch.Committed) {
		st.batch.Committed = p.latest
	}
	p.cursor, st.moved = it.After(), true
	st.next++
}

// empty emits a truncate, with a position after its message. From a position before the message, a restart would empty the
// table again, and then skip the rows that had been applied since.
func (st *stream) empty(ctx context.Context, p *progress, it *item, declare *record.Declare) error {
	changes, another, err := st.intake.Take(ctx, &it.parsed, nil)
	if err != nil {
		return err
	}
	if another != nil || len(changes) > 0 {
		return fault.New(it.origin.String(), "the message empties %s, and holds more", declare.Table)
	}
	st.pass(p, it)
	st.batch.Declare = declare
	return st.flush()
}

// flush emits the batch. Its Next is higher than the last one's, even if no message has been taken.
func (st *stream) flush() error {
	if !st.moved {
		return nil
	}
	t := st.token(st.birth)
	resume, err := t.encode()
	if err != nil {
		return err
	}
	batch := st.batch
	if len(batch.Changes) == 0 {
		batch.Changes, batch.Bytes = nil, 0
	}
	st.next = max(st.next, st.sent+1)
	batch.End = record.Position{Origin: st.origin, Next: record.Offset{Txn: st.next}, Resume: resume, Label: t.label(st.topic)}
	st.batch, st.sent, st.moved = record.Batch{}, st.next, false
	st.gauge.place(st.shards, st.next)
	st.env.Metrics.SourceBusy.Stop()
	defer st.env.Metrics.SourceBusy.Start()
	return st.emit(&batch)
}
