package importer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

const (
	saveCursorEvery = 250 * time.Millisecond
	// commitEvery is the flush interval of a Transactional sink.
	commitEvery = time.Second
)

// tableCopy is the progress of one table's import.
type tableCopy struct {
	estimate int64
	rows     atomic.Int64
	meter    *metrics.ImportMeter
	// reload is nil unless the sink's table has been imported before.
	reload *reload
	// live is set for a partial import. It is the source's present table, in which places has the place of each column. exact
	// is set if the table's changes cannot be replayed over newer rows.
	live   *record.Table
	places []int
	exact  bool
	// buffer is set for a Buffered sink, and buffered counts the rows that wait in it.
	buffer   connector.WriteBuffer
	buffered atomic.Int64
	// needsRows is set once some of the table's rows could not be passed on encoded.
	needsRows atomic.Bool

	mu      sync.Mutex // guards the rest while chunks run
	state   connector.TableState
	chunks  []*chunk // in key order, starting at the first unfinished chunk
	savedAt time.Time
}

type chunk struct {
	after, upTo string
	rows        atomic.Int64
	done        bool
}

func (t *tableCopy) snapshotState() *connector.TableState {
	state := t.state
	return &state
}

func (im *Importer) report(t *tableCopy) {
	im.Metrics.SetImport(metrics.TableProgress{
		Table: t.state.Name.String(), Rows: t.rows.Load(), Estimate: t.estimate, Done: t.state.Stage == connector.Ready,
	})
}

// copyUnit copies the unit's tables until they reach the stage Indexing. A unit that needs an exact snapshot stays
// Pending until then, so that it starts over after a crash.
func (im *Importer) copyUnit(ctx context.Context, u unit) error {
	first := u.tables[0]
	if first.state.Stage == connector.Indexing {
		return nil
	}
	if first.live != nil {
		return im.copyPartial(ctx, first)
	}
	fresh := first.state.Stage == connector.Pending
	exact := u.exact && fresh
	var schemas []*record.Table
	for _, t := range u.tables {
		schemas = append(schemas, t.state.Table)
	}
	first.meter.Reading.Start()
	snapshot, err := im.Source.Snapshot(ctx, schemas, exact)
	first.meter.Reading.Stop()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	var buffer connector.WriteBuffer
	if im.Sink.Buffered != nil {
		buffer = im.Sink.Buffered.NewBuffer()
		defer buffer.Release()
	}
	for _, t := range u.tables {
		t.buffer = buffer
		if fresh {
			t.state.Table = snapshot.Table(t.state.Table)
		}
	}

	if exact {
		err = im.copyExactly(ctx, snapshot, u.tables)
	} else {
		err = im.copyInChunks(ctx, snapshot, first)
	}
	if err != nil {
		return err
	}
	settled, err := im.Source.Now(ctx)
	if err != nil {
		return err
	}
	if snapshot.Consistent() && fresh {
		settled = snapshot.From() // nothing in the copy is newer
	}
	for _, t := range u.tables {
		t.state.Stage, t.state.Settled, t.state.Cursor, t.state.Copied = connector.Indexing, settled, "", t.rows.Load()
	}
	return im.flush(ctx, metrics.FinalFlush, u.tables...)
}

// flush saves the tables' states together with the rows in the write buffer. No chunk may be running.
func (im *Importer) flush(ctx context.Context, reason metrics.FlushReason, tables ...*tableCopy) error {
	var states []*connector.TableState
	var buffered int64
	for _, t := range tables {
		states, buffered = append(states, t.snapshotState()), buffered+t.buffered.Swap(0)
	}
	if buffered > 0 {
		im.Metrics.AddFlush(reason)
		tables[0].meter.Writing.Start()
		defer tables[0].meter.Writing.Stop()
	}
	if err := im.commit(ctx, connector.Update{Put: states, Buffer: tables[0].buffer}); err != nil {
		return err
	}
	im.Metrics.RowsApplied.Add(buffered)
	return nil
}

// flushIfDue flushes the write buffer if a flush is due. It waits for the running chunks first, so that the buffer has
// exactly the rows up to the cursor.
func (im *Importer) flushIfDue(ctx context.Context, t *tableCopy, running *sync.WaitGroup) error {
	if im.Sink.Buffered == nil || t.state.Stage == connector.Pending || !im.flushDue(t) {
		return nil
	}
	if running.Wait(); len(t.chunks) > 0 {
		return nil // a chunk has failed, and its error will end the copy
	}
	err := im.flush(ctx, metrics.TimedFlush, t)
	t.savedAt = time.Now()
	return err
}

func (im *Importer) flushDue(t *tableCopy) bool {
	if im.Sink.IsTransactional() {
		return t.buffer.Full() || time.Since(t.savedAt) >= commitEvery
	}
	return time.Since(t.savedAt) >= im.Settings.Get().WarehouseInterval
}

func (im *Importer) copyExactly(ctx context.Context, snapshot connector.Snapshot, tables []*tableCopy) error {
	for _, t := range tables {
		t.state.From, t.state.Ordered = snapshot.From(), true
		var err error
		if snapshot.Consistent() {
			err = im.copyChunks(ctx, snapshot, t)
		} else if err = im.readers.Acquire(ctx, 1); err == nil {
			t.meter.SetUnsplit(whyUnsplit(t.state.Table))
			err = im.copyChunk(ctx, snapshot, t, &chunk{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func whyUnsplit(table *record.Table) metrics.Unsplit {
	if table.Key() == nil {
		return metrics.UnsplitNoKey
	}
	return metrics.UnsplitSnapshot
}

func (im *Importer) copyInChunks(ctx context.Context, snapshot connector.Snapshot, t *tableCopy) error {
	if t.state.Stage == connector.Pending {
		t.state.Stage, t.state.From = connector.Copying, snapshot.From()
		if err := im.saveProgress(ctx, t); err != nil {
			return err
		}
	}
	return im.copyChunks(ctx, snapshot, t)
}

func (im *Importer) copyChunks(ctx context.Context, snapshot connector.Snapshot, t *tableCopy) error {
	t.savedAt = time.Now()
	group, ctx := errgroup.WithContext(ctx)
	table, after := t.state.Table, t.state.Cursor
	group.Go(fault.Guard(func() error {
		var running sync.WaitGroup
		for {
			if err := im.flushIfDue(ctx, t, &running); err != nil {
				return err
			}
			if err := im.readers.Acquire(ctx, 1); err != nil {
				return err
			}
			t.meter.Reading.Start()
			upTo, err := snapshot.Split(ctx, table, after, im.chunkRows(t))
			t.meter.Reading.Stop()
			if err != nil {
				im.readers.Release(1)
				return err
			}
			if after == "" && upTo == "" && table.Key() == nil {
				t.meter.SetUnsplit(metrics.UnsplitNoKey)
			}
			c := &chunk{after: after, upTo: upTo}
			t.mu.Lock()
			t.chunks = append(t.chunks, c)
			t.mu.Unlock()
			running.Add(1)
			group.Go(func() error {
				defer running.Done()
				if err := im.copyChunk(ctx, snapshot, t, c); err != nil {
					return err
				}
				return im.finishChunk(ctx, t, c)
			})
			if after = upTo; after == "" {
				return nil
			}
		}
	}))
	return group.Wait()
}

// chunkRows returns the size of a table's next chunk. A table that is Pending is never flushed, so small chunks would not help it.
func (im *Importer) chunkRows(t *tableCopy) int {
	rows := im.Settings.Get().SliceBatchSize
	if sizer, sized := t.buffer.(connector.ChunkSizer); sized && t.state.Stage != connector.Pending {
		return sizer.ChunkRows(rows)
	}
	return rows
}

// finishChunk marks a chunk as done, and advances the table's cursor up to the first unfinished chunk.
func (im *Importer) finishChunk(ctx context.Context, t *tableCopy, c *chunk) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.done = true
	moved := false
	for len(t.chunks) > 0 && t.chunks[0].done && t.chunks[0].upTo != "" {
		t.state.Cursor, t.state.Copied = t.chunks[0].upTo, t.state.Copied+t.chunks[0].rows.Load()
		t.chunks, moved = t.chunks[1:], true
	}
	if !moved || im.Sink.Buffered != nil || t.state.Stage == connector.Pending || time.Since(t.savedAt) < saveCursorEvery {
		return nil
	}
	t.savedAt = time.Now()
	return im.saveProgress(ctx, t)
}
