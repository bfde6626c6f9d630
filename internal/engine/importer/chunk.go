package importer

import (
	"context"
	"errors"
	"math"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// copyChunk copies one chunk. The caller has acquired a reader slot, which copyChunk releases as soon as it has handed
// the last rows to a writer.
func (im *Importer) copyChunk(ctx context.Context, snapshot connector.Snapshot, t *tableCopy, c *chunk) error {
	table := t.state.Table
	if im.passesEncoded(t) {
		err := im.transfer(ctx, t, c, func(ctx context.Context, send sender) error {
			return im.Source.EncodedReader.ReadEncoded(ctx, snapshot, table, c.after, c.upTo, func(piece connector.Encoded) error {
				im.Metrics.RowsRead.Add(int64(piece.Rows))
				return send(connector.Rows{Table: table, Encoded: piece, Copied: snapshot.Origin()}, cap(piece.Data))
			})
		})
		if !errors.Is(err, connector.ErrNeedsRows) {
			return err
		}
		t.needsRows.Store(true)
		t.rows.Add(-c.rows.Swap(0))
		if err := im.readers.Acquire(ctx, 1); err != nil {
			return err
		}
	}
	return im.transfer(ctx, t, c, func(ctx context.Context, send sender) error {
		return snapshot.Read(connector.WithPieceRows(ctx, im.mostRows()), table, c.after, c.upTo, func(rows []record.Row, bytes int) error {
			im.Metrics.RowsRead.Add(int64(len(rows)))
			for len(rows) > 0 {
				n := min(im.throttle.Step(len(rows), bytes), im.mostRows())
				share := bytes / len(rows) * n
				if err := send(connector.Rows{Table: table, Rows: rows[:n], Copied: snapshot.Origin()}, share); err != nil {
					return err
				}
				rows, bytes = rows[n:], bytes-share
			}
			return nil
		})
	})
}

// passesEncoded reports whether the table's next chunk can go from the source to the sink without being decoded. Under a rate
// cap it cannot, since its pieces would have to be divided.
func (im *Importer) passesEncoded(t *tableCopy) bool {
	reader, values := im.Source.EncodedReader, im.Settings.Get()
	return reader != nil && reader.Encoding() == im.Sink.Encoding && !t.needsRows.Load() &&
		t.state.Table.Key() != nil && t.reload == nil && t.live == nil && values.RecordsPerSecond == 0 && values.BytesPerSecond == 0
}

// sender hands rows that hold so many bytes to a writer.
type sender func(rows connector.Rows, bytes int) error

// transfer calls read, releases the reader slot, and waits for the writes that read has started.
func (im *Importer) transfer(ctx context.Context, t *tableCopy, c *chunk, read func(context.Context, sender) error) error {
	// One write's failure does not cancel the others, which could then commit after the chunk has been written again.
	writes, reading := errgroup.WithContext(ctx)
	writes.Go(fault.Guard(func() error {
		defer im.readers.Release(1)
		reserve := &limit.Reserve{Gate: im.budget, Waiting: &im.Metrics.BudgetWait}
		defer reserve.Close()
		t.meter.Reading.Start()
		defer t.meter.Reading.Stop()
		return read(limit.WithReserve(reading, reserve), func(rows connector.Rows, bytes int) error {
			defer t.meter.Hold()()
			write, err := im.admit(reading, reserve, rows, bytes)
			if err == nil {
				writes.Go(func() error { return im.write(ctx, t, c, write, rows, bytes) })
			}
			return err
		})
	}))
	return writes.Wait()
}

// mostRows returns the most rows in one write. The limit is for a queue, where a message may be ten times the size of
// its row.
func (im *Importer) mostRows() int {
	if im.Sink.Queue != nil && !im.Sink.IsWarehouse() {
		return im.Settings.Get().MaxBatchSize
	}
	return math.MaxInt
}

// admit waits for the rate caps, the byte budget and a writer slot. If it succeeds, the caller must call write, which
// releases them.
func (im *Importer) admit(ctx context.Context, reserve *limit.Reserve, rows connector.Rows, bytes int) (*metrics.Write, error) {
	routes, payload := (&connector.Write{Upserts: []connector.Rows{rows}}).Routes()
	im.Metrics.AddRead(rows.Table.String(), int64(payload))
	if err := im.throttle.Pass(ctx, rows.Count(), payload); err != nil {
		return nil, err
	}
	if err := reserve.Acquire(ctx, int64(bytes)); err != nil {
		return nil, err
	}
	im.Metrics.QueueWait.Start()
	defer im.Metrics.QueueWait.Stop()
	if err := im.acquireWriter(ctx); err != nil {
		im.budget.Release(int64(bytes))
		return nil, err
	}
	im.Metrics.Buffered.Add(int64(bytes))
	return im.Metrics.BeginWrite(routes, payload), nil
}

func (im *Importer) write(ctx context.Context, t *tableCopy, c *chunk, write *metrics.Write, rows connector.Rows, bytes int) error {
	im.budget.Sweep(bytes)
	rows.Buffer, rows.Refused = t.buffer, new(int64)
	t.meter.Writing.Start()
	err := fault.Guard(func() error { return im.Sink.Import(ctx, rows) })()
	t.meter.Writing.Stop()
	write.End(err)
	im.Metrics.Buffered.Add(-int64(bytes))
	im.writers.Release(1)
	im.budget.Release(int64(bytes))
	if err != nil {
		return err
	}
	count := int64(rows.Count())
	if im.Sink.Buffered != nil {
		t.buffered.Add(count - *rows.Refused)
	} else {
		im.Metrics.RowsApplied.Add(count - *rows.Refused)
	}
	t.meter.Wrote(count, write)
	t.rows.Add(count)
	c.rows.Add(count)
	im.report(t)
	return nil
}
