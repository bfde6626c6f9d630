package badrows

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// guard is a sink whose bad rows follow the manager's policy.
type guard struct {
	connector.Sink
	manager *Manager
}

// Wrap returns the sink that the task must write through. It goes outside any transforms, so that it sees source rows.
func (k *Manager) Wrap(sink connector.Sink) connector.Sink {
	k.sink = sink
	g := &guard{Sink: sink, manager: k}
	wrapped := connector.Sink{
		Store: g, Writer: g, Schemas: g, Inspector: sink.Inspector, Closer: sink.Closer,
		Queue: sink.Queue, Buffered: sink.Buffered, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: sink.Namer, Shaper: sink.Shaper, Eraser: sink.Eraser, Reloader: nil, ColumnChecker: sink.ColumnChecker,
		Identifier: sink.Identifier, Prober: sink.Prober, Auditor: sink.Auditor, CutoverSink: sink.CutoverSink, Accommodator: sink.Accommodator,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: sink.Encoding,
	}
	if sink.Reloader != nil {
		wrapped.Reloader = reloader{sink.Reloader, g}
	}
	return wrapped
}

// reloader voids the bad rows of a table whose reload starts, as Empty does.
type reloader struct {
	connector.Reloader
	guard *guard
}

func (r reloader) BeginReload(ctx context.Context, plan connector.ReloadPlan, resume bool) error {
	return r.guard.after(func() error {
		for _, name := range plan.Sources {
			if !resume && plan.Within == nil {
				r.guard.manager.void(name)
			}
		}
		return nil
	}, func() error { return r.Reloader.BeginReload(ctx, plan, resume) })
}

func (g *guard) Write(ctx context.Context, write *connector.Write) error {
	k := g.manager
	if k.policy.Keep || k.busy.Load() {
		// An earlier write of the same keys may yet set a row aside, which this one must then supersede.
		if err := write.Turn.Wait(ctx); err != nil {
			return err
		}
	}
	k.gate.RLock()
	defer k.gate.RUnlock()
	if k.busy.Load() && k.concerns(write) {
		return g.narrowing(ctx, write).apply(itemsOf(write))
	}
	if k.policy.Keep && k.everKept.Load() {
		write = withoutHints(write)
	}
	refusal := g.Sink.Write(ctx, write)
	if !fault.IsBadRow(refusal) {
		return refusal
	}
	if err := write.Turn.Wait(ctx); err != nil {
		return err
	}
	items := itemsOf(write)
	return g.narrowing(ctx, write).narrow(items, items, refusal)
}

// withoutHints makes the sink write whole rows. It may have an old version of a row whose bad change was discarded.
func withoutHints(write *connector.Write) *connector.Write {
	whole := *write
	whole.Upserts = slices.Clone(write.Upserts)
	for i := range whole.Upserts {
		whole.Upserts[i].Hints = nil
	}
	return &whole
}

func (g *guard) Import(ctx context.Context, rows connector.Rows) error {
	k, write := g.manager, &connector.Write{Upserts: []connector.Rows{rows}, Buffer: rows.Buffer}
	if rows.Refused != nil {
		write.Refused = map[record.TableName]int64{}
		defer func() { *rows.Refused = write.Refused[rows.Table.TableName] }()
	}
	k.gate.RLock()
	defer k.gate.RUnlock()
	if k.busy.Load() && k.concerns(write) {
		if rows.Encoded.Rows > 0 {
			return connector.ErrNeedsRows
		}
		return g.narrowing(ctx, write).apply(appendRows(nil, imported, rows))
	}
	refusal := g.Sink.Import(ctx, rows)
	if !fault.IsBadRow(refusal) {
		return refusal
	}
	items := appendRows(nil, imported, rows)
	return g.narrowing(ctx, write).narrow(items, items, refusal)
}

// Acquire also loads the dead-letter store, and checks that it still matches the sink. The store is claimed first, so
// that the previous owner cannot change it after it is read.
func (g *guard) Acquire(ctx context.Context, previous int64) (int64, error) {
	k := g.manager
	if err := k.load(previous != 0); err != nil {
		return 0, err
	}
	var stored bool
	err := k.transact(func() error {
		stored = k.store.used
		k.metadata.Tries++
		return nil
	})
	if err != nil {
		return 0, err
	}
	epoch, err := g.Sink.Acquire(ctx, previous)
	if err != nil {
		return epoch, err
	}
	var checkpoint *connector.Checkpoint
	if stored {
		if checkpoint, err = g.Sink.Load(ctx); err == nil && checkpoint == nil {
			err = k.clear()
		}
		if err != nil {
			return epoch, err
		}
	}
	return epoch, k.transact(func() error {
		if checkpoint != nil {
			k.settleReplays(checkpoint, g.Queue != nil)
			if epoch <= k.metadata.Epoch || epoch > k.metadata.Epoch+k.metadata.Tries {
				k.distrust()
			}
		}
		k.metadata.Epoch, k.metadata.Tries = epoch, 0
		return nil
	})
}

// distrust blocks every row, and lets the stream deliver again the rows that a restore may have undone.
func (k *Manager) distrust() {
	k.loseTrack(k.find(indexKey{kind: isOpen}), "the sink was restored, or the task has run with another state folder")
	for _, e := range k.find(indexKey{kind: isStored}) {
		if !e.open() {
			k.edit(e, func() { e.Identity, e.By = "", "" })
		}
	}
}

// Load removes from the checkpoint the marks that record replays, because they are not part of the stream. It also
// detects whether kept rows have been lost.
func (g *guard) Load(ctx context.Context) (*connector.Checkpoint, error) {
	checkpoint, err := g.Sink.Load(ctx)
	if checkpoint == nil || err != nil {
		return checkpoint, err
	}
	checkpoint.Marks = slices.DeleteFunc(checkpoint.Marks, func(mark connector.Mark) bool { return receiptIn(mark) != 0 })
	k := g.manager
	k.mu.Lock()
	defer k.mu.Unlock()
	if checkpoint.BadRows > 0 && k.store.writer != nil && !k.store.used {
		k.env.Log.Error("kept bad rows are lost", "error", fault.New("state folder",
			"%d bad rows were waiting, and their store is gone or empty; the sink still lacks them", checkpoint.BadRows).
			WithFix("run `millrace verify --repair`, or `millrace resync` for their tables").Error())
	}
	checkpoint.BadRows = 0
	k.server, k.horizon = checkpoint.Position.Origin, record.Offset{}
	for _, mark := range checkpoint.Marks {
		k.horizon = k.horizon.Max(mark.End)
	}
	return checkpoint, nil
}

func (g *guard) Save(ctx context.Context, update connector.Update) error {
	k := g.manager
	err := g.after(func() error {
		for _, name := range update.Remove {
			k.loseTrack(k.rowsOf(name), "its table is no longer part of the task")
		}
		if update.Head != nil {
			head := *update.Head
			head.BadRows, update.Head = len(k.index[indexKey{kind: isBad}]), &head
		}
		return nil
	}, func() error { return g.Sink.Save(ctx, update) })
	if err != nil || update.Head == nil {
		return err
	}
	return k.reached(update.Head.Needed())
}

func (g *guard) Forget(ctx context.Context) error {
	if err := g.Sink.Forget(ctx); err != nil {
		return err
	}
	return g.manager.forget()
}

func (g *guard) Empty(ctx context.Context, name record.TableName) error {
	return g.after(func() error { g.manager.void(name); return nil }, func() error { return g.Sink.Empty(ctx, name) })
}

func (g *guard) Drop(ctx context.Context, name record.TableName) error {
	return g.after(func() error { g.manager.void(name); return nil }, func() error { return g.Sink.Drop(ctx, name) })
}

func (g *guard) Apply(ctx context.Context, ddl *record.DDL) error {
	return g.after(func() error { return g.manager.follow(ddl) }, func() error { return g.Sink.Apply(ctx, ddl) })
}

// after calls note, which updates the dead-letter store, and then change, which updates the sink. It never runs during
// a replay.
func (g *guard) after(note, change func() error) error {
	g.manager.gate.RLock()
	defer g.manager.gate.RUnlock()
	if err := g.manager.transact(note); err != nil {
		return err
	}
	return change()
}
