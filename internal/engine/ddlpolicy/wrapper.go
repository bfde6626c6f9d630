package ddlpolicy

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// wrapper adapts rows to the sink tables that differ from the source's because of an ignored DDL. The table names that
// it receives are the sink's, except in the checkpoint, which has the source's names.
type wrapper struct {
	connector.Sink
	env    connector.Env
	target func(record.TableName) record.TableName
	// drifting is nil while no table has drifted.
	drifting atomic.Pointer[view]

	mu     sync.Mutex
	drifts map[record.TableName]connector.Drift // by the source's name
}

// Wrap must be the innermost wrapper of the real sink. Target gives the sink's name for a name in the checkpoint. Wrap
// is needed under every policy, since an earlier run may have ignored a DDL.
func Wrap(sink connector.Sink, env connector.Env, target func(record.TableName) record.TableName) connector.Sink {
	w := &wrapper{Sink: sink, env: env, target: target, drifts: map[record.TableName]connector.Drift{}}
	return connector.Sink{
		Store: w, Writer: w, Schemas: w, Inspector: w, Closer: sink.Closer,
		Queue: sink.Queue, Buffered: sink.Buffered, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: sink.Namer, Shaper: sink.Shaper, Eraser: sink.Eraser, Reloader: sink.Reloader, ColumnChecker: sink.ColumnChecker,
		Identifier: sink.Identifier, Prober: sink.Prober, Auditor: sink.Auditor, CutoverSink: sink.CutoverSink, Accommodator: sink.Accommodator,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: sink.Encoding,
	}
}

// Load implements connector.Store.
func (w *wrapper) Load(ctx context.Context) (*connector.Checkpoint, error) {
	checkpoint, err := w.Sink.Load(ctx)
	if checkpoint != nil && err == nil {
		w.note(connector.Update{Put: checkpoint.States()})
	}
	return checkpoint, err
}

// Save implements connector.Store.
func (w *wrapper) Save(ctx context.Context, update connector.Update) error {
	err := w.Sink.Save(ctx, update)
	if err == nil && len(update.Put)+len(update.Remove) > 0 {
		w.note(update)
	}
	return err
}

func (w *wrapper) note(update connector.Update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	was := maps.Clone(w.drifts)
	for _, name := range update.Remove {
		delete(w.drifts, name)
	}
	for _, state := range update.Put {
		w.drifts[state.Name] = state.Drift
		if state.Drift == "" {
			delete(w.drifts, state.Name)
		}
	}
	if !maps.Equal(was, w.drifts) {
		w.refresh()
	}
}

// refresh forgets what is known of the sink's tables. The caller holds the lock.
func (w *wrapper) refresh() {
	if len(w.drifts) == 0 {
		w.drifting.Store(nil)
		return
	}
	v := &view{sink: w.Sink, log: w.env.Log, drifts: map[record.TableName]connector.Drift{}, fits: map[*record.Table]*fit{}}
	for name, drift := range w.drifts {
		if target := w.target(name); v.drifts[target] != connector.Stayed {
			v.drifts[target] = drift
		}
	}
	w.drifting.Store(v)
}

// Apply implements connector.Schemas.
func (w *wrapper) Apply(ctx context.Context, ddl *record.DDL) error {
	w.mu.Lock()
	w.refresh()
	w.mu.Unlock()
	if ddl.Ignored {
		return nil
	}
	if ddl.Partitions != nil && w.Queue == nil {
		return w.repartition(ctx, ddl)
	}
	return w.Sink.Apply(ctx, ddl)
}

// Create creates a table. If an ignored DDL left a table of that name in the sink, Create adds the missing columns to
// it.
func (w *wrapper) Create(ctx context.Context, table *record.Table, defaults map[string]string, later bool) error {
	shaper := w.Shaper
	if v := w.drifting.Load(); v != nil && shaper != nil && v.drifts[table.TableName] == connector.Stayed {
		return shaper.Reshape(ctx, table, nil)
	}
	return w.Sink.Create(ctx, table, defaults, later)
}

// Check checks only the tables and columns that the task will write.
func (w *wrapper) Check(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	v := w.drifting.Load()
	if v == nil {
		return w.Sink.Check(ctx, plan)
	}
	tables := plan.Tables
	plan.Tables = nil
	for _, table := range tables {
		f, err := v.measure(ctx, table)
		if err != nil {
			problems = append(problems, fault.From("sink", err))
			continue
		}
		if f.warning != nil {
			problems = append(problems, f.warning)
		}
		if f.table != nil {
			plan.Tables = append(plan.Tables, f.table)
		}
	}
	return append(problems, w.Sink.Check(ctx, plan)...)
}

// Write implements connector.Writer. A write with no rows left is still passed on, so that its mark is stored.
func (w *wrapper) Write(ctx context.Context, write *connector.Write) (err error) {
	v := w.drifting.Load()
	if v == nil {
		return w.Sink.Write(ctx, write)
	}
	out := *write
	out.Deletes, err = v.fitRows(ctx, write.Deletes)
	if err != nil {
		return err
	}
	out.Upserts, err = v.fitRows(ctx, write.Upserts)
	if err != nil {
		return err
	}
	out.Cascades, err = v.fitCascades(ctx, write.Cascades)
	if err != nil {
		return err
	}
	if err := v.fitChanges(ctx, &out); err != nil {
		return err
	}
	return w.Sink.Write(ctx, &out)
}

// Import implements connector.Writer. A table may share its sink table with one that has drifted.
func (w *wrapper) Import(ctx context.Context, rows connector.Rows) error {
	if v := w.drifting.Load(); v != nil {
		if rows.Encoded.Rows > 0 {
			return connector.ErrNeedsRows
		}
		fitted, err := v.fitRows(ctx, []connector.Rows{rows})
		if err != nil || len(fitted) == 0 {
			return err
		}
		rows = fitted[0]
	}
	return w.Sink.Import(ctx, rows)
}

func (v *view) fitRows(ctx context.Context, parts []connector.Rows) (fitted []connector.Rows, err error) {
	for _, part := range parts {
		f, err := v.fit(ctx, part.Table)
		if err != nil {
			return nil, err
		}
		if f.columns != nil {
			part.Rows, part.Hints = slices.Clone(part.Rows), nil // the columns have other places now
			for i, row := range part.Rows {
				part.Rows[i] = f.row(row)
			}
		}
		part.Table = f.table
		if f.table != nil {
			fitted = append(fitted, part)
		}
	}
	return fitted, nil
}

// fitChanges fits ordered changes to the sink's tables. It also lets an insert replace a row with the same key that an
// ignored DDL left in the sink.
func (v *view) fitChanges(ctx context.Context, write *connector.Write) (err error) {
	changes, lenient := write.Changes, map[record.TableName]bool{}
	maps.Copy(lenient, write.Lenient)
	write.Changes, write.Lenient = make([]record.Change, 0, len(changes)), lenient
	var f *fit
	for i, change := range changes {
		if i == 0 || change.Table != changes[i-1].Table {
			if f, err = v.fit(ctx, change.Table); err != nil {
				return err
			}
		}
		if f.table == nil {
			continue
		}
		change.Table, change.Before, change.After = f.table, f.row(change.Before), f.row(change.After)
		if f.stayed {
			lenient[f.table.TableName] = true
			if change.Op == record.Insert && !change.After.Complete() && change.Table.Key() != nil { // it cannot be an upsert
				write.Changes = append(write.Changes, record.Change{
					Table: f.table, Op: record.Delete, Before: change.After, At: change.At, Origin: change.Origin, Tentative: true, ChecksOff: true,
				})
			}
		}
		write.Changes = append(write.Changes, change)
	}
	return nil
}
