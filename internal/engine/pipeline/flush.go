package pipeline

import (
	"context"
	"errors"
	"time"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// Writes to a Buffered sink only go into a write buffer. Their batches are acknowledged, which frees the byte budget,
// but they are durable only after a flush. A flush is a barrier at which the buffer has exactly the changes up to one
// position, followed by a Save of the buffer and that position. The next buffer fills during the Save.

// trackedBuffer is a write buffer with the age and number of its rows.
type trackedBuffer struct {
	connector.WriteBuffer
	// since is when the first write returned, or zero.
	since time.Time
	rows  int64
}

func (b *trackedBuffer) filled() bool { return b != nil && !b.since.IsZero() }

func (b *trackedBuffer) add(rows int) {
	b.rows += int64(rows)
	if b.since.IsZero() {
		b.since = time.Now()
	}
}

// buffer returns nil for a nil receiver, which means that the sink is not Buffered.
func (b *trackedBuffer) buffer() connector.WriteBuffer {
	if b == nil {
		return nil
	}
	return b.WriteBuffer
}

func (c *coordinator) newWriteBuffer() {
	if sink := c.Sink.Buffered; sink != nil {
		c.writeBuffer = &trackedBuffer{WriteBuffer: sink.NewBuffer()}
	}
}

// unflushed reports whether acknowledged changes are not durable yet.
func (c *coordinator) unflushed() bool { return c.writeBuffer.filled() || c.flushing != nil }

// covered reports whether the position c.admitted is past every change that the dispatcher has been given. It is false
// while a rate cap has split a batch from a source that can resume only at the end of a batch.
func (c *coordinator) covered() bool {
	return c.newest == (record.Offset{}) || c.newest.Before(c.admitted.Next)
}

// flushIfDue returns a barrier that flushes the write buffer, or nil if no flush is due. It prefers to flush at the end
// of a transaction.
func (c *coordinator) flushIfDue(values *settings.Values) func(context.Context) error {
	if !c.writeBuffer.filled() || !c.covered() {
		return nil
	}
	reason := metrics.FullFlush
	if !c.writeBuffer.Full() {
		if reason = metrics.TimedFlush; c.saving || !c.admitted.Next.IsBoundary() || time.Since(c.writeBuffer.since) < c.flushInterval(values) {
			return nil
		}
	}
	return func(ctx context.Context) error {
		c.startFlush(ctx, reason)
		return nil
	}
}

// flushInterval returns how long rows wait in the write buffer. Those for a Transactional sink wait only in a backlog, or if it
// is set to linger. Otherwise each commit takes the rows that came during the one before.
func (c *coordinator) flushInterval(values *settings.Values) time.Duration {
	switch {
	case !c.Sink.IsTransactional():
		return values.WarehouseInterval
	case time.Since(c.backlogAt) < tick:
		return max(values.Linger, checkpointEvery)
	default:
		return values.Linger
	}
}

func (c *coordinator) startFlush(ctx context.Context, reason metrics.FlushReason) {
	c.Metrics.AddFlush(reason)
	c.flushing = c.writeBuffer
	c.newWriteBuffer()
	c.startSave(ctx, c.flushing.buffer())
}

// flush makes every acknowledged change durable. No write may be in flight. If the write buffer also has
// unacknowledged rows, as after a failed write, the final flush stores nothing and falls back to the last checkpoint.
func (c *coordinator) flush(ctx context.Context, reason metrics.FlushReason) error {
	switch {
	case !c.writeBuffer.filled():
		return nil
	case len(c.unacked) == 0 && c.covered():
	case reason == metrics.FinalFlush:
		c.durable = c.checkpoint.Position
		return nil
	default:
		return errors.New("a schema change arrived in the middle of a batch")
	}
	c.startFlush(ctx, reason)
	return c.settle(<-c.results)
}

// flushed records the outcome of a flush. If the flush succeeded, the checkpoint is now at the given position.
func (c *coordinator) flushed(position record.Position, err error) {
	done := c.flushing
	done.Release()
	c.flushing = nil
	if err != nil {
		return
	}
	c.Metrics.RowsApplied.Add(done.rows)
	if !c.writeBuffer.filled() {
		position = c.durable
	}
	c.Metrics.Durable(position, true)
}
