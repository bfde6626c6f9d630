package task

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// tableReporter tells the metrics about each table. It stands at both ends of the engine, where it sees every batch that is
// read, every write, and every change of a table's state in the checkpoint.
type tableReporter struct {
	connector.Log
	connector.Store
	connector.Writer
	figures *metrics.Task
	// imported is Head.Imported. It changes only while no import or stream is running.
	imported bool

	mu     sync.Mutex
	states connector.Checkpoint
}

// reportTables reports the checkpoint's tables, and then all that happens to them through the task's stream and sink.
func (o *openTask) reportTables(checkpoint *connector.Checkpoint) {
	r := &tableReporter{Log: o.changeLog(), Store: o.sink.Store, Writer: o.sink.Writer, figures: o.Env.Metrics, imported: checkpoint.Imported}
	o.reporter, o.sink.Store, r.states.Tables = r, r, maps.Clone(checkpoint.Tables)
	r.figures.KeepTables(func(name record.TableName) bool { return checkpoint.Tables[name] != nil })
	for _, state := range checkpoint.Tables {
		r.report(state)
	}
	r.reportLanes(checkpoint)
}

// reportLanes reports the tables that have fallen behind. An earlier process may have copied them, and stopped before they rejoined.
func (r *tableReporter) reportLanes(checkpoint *connector.Checkpoint) {
	lanes := checkpoint.Lanes
	r.figures.SetTablesApart(func(name record.TableName) bool { return lanes.Of(name) != 0 })
	for _, lane := range lanes {
		behind := metrics.TableReloading
		if lane.Blocked {
			behind = metrics.TableBlocked
		}
		for _, name := range lane.Tables {
			if state := checkpoint.Tables[name]; state != nil && state.Table != nil && r.figures.AddTable(name) == metrics.TableStreaming {
				r.figures.CopyTable(name, behind, true)
			}
		}
	}
}

// stored returns a copy of the tables' states as they were last saved.
func (r *tableReporter) stored() *connector.Checkpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &connector.Checkpoint{Tables: maps.Clone(r.states.Tables)}
}

// engineSink returns the sink for the import and the stream, whose writes count for their tables. A replay of bad rows does not
// use it, because it must find its own stage at the head of the write chain.
func (o *openTask) engineSink() connector.Sink {
	sink := o.sink
	sink.Writer = o.reporter
	return sink
}

func (r *tableReporter) report(state *connector.TableState) {
	switch {
	case state.Stage != connector.Ready && (state.Partial != nil || state.Reload != nil && state.Reload.Filled):
		r.figures.CopyTable(state.Name, metrics.TableReloading, r.imported)
	case state.Stage != connector.Ready:
		// A sink that cannot reload in place drops the state's Reload, but the table is still being reloaded.
		if r.figures.AddTable(state.Name) != metrics.TableReloading {
			r.figures.CopyTable(state.Name, metrics.TableImporting, r.imported)
		}
	case state.Table == nil || state.Drift == connector.Uncreated:
		r.figures.RemoveTable(state.Name)
	default:
		r.figures.AddTable(state.Name)
	}
}

// Save implements connector.Store.
func (r *tableReporter) Save(ctx context.Context, update connector.Update) error {
	if err := r.Store.Save(ctx, update); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.states.Commit(connector.Update{Put: update.Put, Remove: update.Remove})
	if head := update.Head; head != nil {
		if head.Imported && !r.imported {
			r.imported = true
		}
		var altered []record.TableName
		if head.Intent != nil {
			altered = head.Intent.Tables
		}
		r.figures.SetAltered(altered)
	}
	for _, name := range update.Remove {
		r.figures.RemoveTable(name)
	}
	for _, state := range update.Put {
		r.report(state)
	}
	return nil
}

// Stream implements connector.Log.
func (r *tableReporter) Stream(ctx context.Context, from *connector.Checkpoint, until *record.Offset, emit func(*record.Batch) error) error {
	// After a lane has rejoined, the other tables' From is the place that the stream had reached before.
	var caughtUp record.Offset
	for _, state := range from.Tables {
		if state.From != record.Never {
			caughtUp = caughtUp.Max(state.From).Max(state.Settled)
		}
	}
	if until != nil && until.Before(caughtUp) {
		caughtUp = *until
	}
	r.figures.CatchUpTables(caughtUp)
	return r.Log.Stream(ctx, from, until, func(batch *record.Batch) error {
		if len(batch.Changes) > 0 {
			r.figures.ReadTables(countByTable(batch.Changes), batch.End.Next, batch.Committed)
		}
		return emit(batch)
	})
}

// Write implements connector.Writer.
func (r *tableReporter) Write(ctx context.Context, write *connector.Write) error {
	counts := countByTable(write.Changes)
	for _, rows := range slices.Concat(write.Deletes, write.Upserts) {
		counts = append(counts, metrics.TableCount{Table: rows.Table.TableName, Changes: int64(len(rows.Rows) + rows.Folded)})
	}
	err := r.Writer.Write(ctx, write)
	if err == nil && !write.DryRun {
		r.figures.WroteTables(counts, write.Refused)
	}
	return err
}

// Import implements connector.Writer.
func (r *tableReporter) Import(ctx context.Context, rows connector.Rows) error {
	rows.Refused = cmp.Or(rows.Refused, new(int64))
	err := r.Writer.Import(ctx, rows)
	if err == nil {
		r.figures.ImportedRows(rows.Table.TableName, rows.Count()-int(*rows.Refused))
	}
	return err
}

// countByTable looks a table up only where it differs from that of the previous change.
func countByTable(changes []record.Change) (counts []metrics.TableCount) {
	index := map[*record.Table]int{}
	var table *record.Table
	var count *metrics.TableCount
	for i := range changes {
		change := &changes[i]
		if change.Table != table {
			table = change.Table
			at, known := index[table]
			if !known {
				at, index[table] = len(counts), len(counts)
				counts = append(counts, metrics.TableCount{Table: table.TableName})
			}
			count = &counts[at]
		}
		// A change of key reaches a queue as a delete and an insert, which count as one.
		if !change.Rekeyed || change.Op == record.Insert {
			count.Changes++
		}
	}
	return counts
}
