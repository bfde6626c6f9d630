// Package importer copies tables in full, so that the stream can take over.
//
// A table with a key is copied in chunks, each read at a different time and with no lock. The stream then replays every
// change since the copy began, which brings all chunks to the same point. Any other table needs one consistent snapshot,
// since replaying an insert into a table with no key would double the row.
package importer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// Importer copies the tables that a checkpoint has not finished, into a sink that the caller has acquired.
type Importer struct {
	connector.Env
	Source connector.Source
	Sink   connector.Sink
	// Claim decides the ownership of a sink table that the task has not written yet. It fails if the task may not use
	// the table.
	Claim func(ctx context.Context, name record.TableName) (connector.Ownership, error)
	// Accommodate, if it is set, readies the sink's existing tables, and returns those that are Serial.
	Accommodate func(ctx context.Context, tables []*record.Table) ([]record.TableName, error)
	// Permits, if it is set, fails if the task must not follow a DDL by way of an import.
	Permits func(*record.Recopy) error

	mu         sync.Mutex // guards checkpoint while units run
	checkpoint *connector.Checkpoint
	budget     *limit.Gate
	readers    *limit.Gate
	writers    *limit.Gate
	throttle   *limit.Throttle
}

// Unfinished reports whether the checkpoint has tables to import.
func Unfinished(checkpoint *connector.Checkpoint) bool {
	for _, state := range checkpoint.Tables {
		if state.Stage != connector.Ready {
			return true
		}
	}
	return false
}

// Run returns nil once every table is Ready. It keeps the checkpoint up to date.
func (im *Importer) Run(ctx context.Context, checkpoint *connector.Checkpoint) error {
	for Unfinished(checkpoint) {
		round, err := im.Prepare(ctx, checkpoint)
		if err == nil {
			err = round(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Prepare decides which tables start over, and returns a function that copies them. The function touches no table that
// is Ready now. It may leave some tables unfinished, and Prepare must then be called again.
func (im *Importer) Prepare(ctx context.Context, checkpoint *connector.Checkpoint) (round func(context.Context) error, err error) {
	get := im.Settings.Get
	im.checkpoint = checkpoint
	im.budget = limit.NewGate(connector.Budget(im.Sink, im.Settings))
	im.readers = limit.NewGate(func() int64 { return int64(get().SourceWorkers) })
	im.writers = limit.NewGate(func() int64 { return int64(get().SinkWorkers) })
	im.throttle = &limit.Throttle{Settings: im.Settings, Waiting: &im.Metrics.ThrottleWait}
	if err := limit.AwaitResume(ctx, im.Settings); err != nil {
		return nil, err
	}
	units, err := im.plan(ctx)
	return func(ctx context.Context) error { return im.copyAll(ctx, units) }, err
}

func (im *Importer) copyAll(ctx context.Context, units []unit) error {
	group, groupCtx := errgroup.WithContext(ctx)
	open := limit.NewGate(func() int64 { return int64(im.Settings.Get().SourceWorkers) })
	for _, u := range units {
		if open.Acquire(groupCtx, 1) != nil {
			break
		}
		group.Go(fault.Guard(func() error {
			for _, t := range u.tables {
				t.meter = im.Metrics.BeginImport(t.state.Name.String())
				defer t.meter.End()
			}
			err := im.copyUnit(groupCtx, u)
			open.Release(1)
			if err != nil {
				return im.restartIfMoved(groupCtx, u, err)
			}
			return im.finish(groupCtx, u)
		}))
	}
	return errors.Join(group.Wait(), context.Cause(ctx))
}

// restartIfMoved handles a failed copy. If a DDL at the source explains the failure, the unit's tables start over at
// the next Prepare.
func (im *Importer) restartIfMoved(ctx context.Context, u unit, failure error) error {
	moved := errors.Is(failure, connector.ErrSchemaMoved)
	for i := 0; i < len(u.tables) && !moved; i++ {
		live, err := im.Source.Describe(ctx, u.tables[i].state.Name)
		if err != nil {
			return failure
		}
		moved = !sameDefinition(live, cmp.Or(u.tables[i].live, u.tables[i].state.Table))
	}
	if !moved {
		return failure
	}
	var names []record.TableName
	for _, t := range u.tables {
		if t.live == nil { // a partial import goes on if the next Prepare finds its columns unchanged
			names = append(names, t.state.Name)
		}
	}
	return im.startOver(ctx, "its schema changed during the import", names...)
}

// startOver makes the next Prepare import the tables from their first rows.
func (im *Importer) startOver(ctx context.Context, reason string, names ...record.TableName) error {
	var states []*connector.TableState
	for _, name := range names {
		im.mu.Lock()
		state := im.checkpoint.Restart(name)
		im.mu.Unlock()
		if state.Ownership == connector.Shared {
			return connector.CannotRecopy(name, reason)
		}
		im.Log.Warn("importing a table again", "table", name.String(), "reason", reason)
		states = append(states, state)
	}
	return im.save(ctx, states...)
}

// finish builds the indexes that were left for later.
func (im *Importer) finish(ctx context.Context, u unit) error {
	if err := im.acquireWriter(ctx); err != nil {
		return err
	}
	defer im.writers.Release(1)
	for _, copied := range u.tables {
		if copied.state.Stage != connector.Indexing {
			continue // it starts over
		}
		build := im.Metrics.BeginWrite([]metrics.Route{{Table: copied.state.Name.String()}}, 0)
		copied.meter.Finishing.Start()
		complete, err := im.endReload(ctx, copied)
		var states []*connector.TableState
		for _, t := range complete {
			// A warehouse has no indexes to keep from the user's own table, and may be waiting for the end of a reload.
			if (t.state.Ownership == connector.Owned || t.state.Ownership == connector.Adopted && im.Sink.IsWarehouse()) && t.live == nil && err == nil {
				err = im.Sink.Finish(ctx, t.state.Table)
			}
			ready := t.snapshotState()
			ready.Stage, ready.Reload, ready.Partial = connector.Ready, nil, nil
			states = append(states, ready)
		}
		copied.meter.Finishing.Stop()
		if build.End(err); err != nil {
			return err
		}
		if err := im.save(ctx, states...); err != nil {
			return err
		}
		for _, t := range complete {
			t.state.Stage = connector.Ready
			im.report(t)
		}
	}
	return nil
}

// acquireWriter waits until the task is not paused, and acquires a writer slot.
func (im *Importer) acquireWriter(ctx context.Context) error {
	if err := im.writers.Acquire(ctx, 1); err != nil {
		return err
	}
	err := limit.AwaitResume(ctx, im.Settings)
	if err != nil {
		im.writers.Release(1)
	}
	return err
}

func (im *Importer) save(ctx context.Context, states ...*connector.TableState) error {
	if len(states) == 0 {
		return nil
	}
	return im.commit(ctx, connector.Update{Put: states})
}

// saveProgress saves a table's state, together with the rows that wait in its buffer.
func (im *Importer) saveProgress(ctx context.Context, t *tableCopy) error {
	return im.commit(ctx, connector.Update{Put: []*connector.TableState{t.snapshotState()}, Buffer: t.buffer})
}

func (im *Importer) commit(ctx context.Context, update connector.Update) error {
	if err := im.Sink.Save(ctx, update); err != nil {
		return err
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	im.checkpoint.Commit(update)
	return nil
}

func sameDefinition(a, b *record.Table) bool {
	// A Zoned column gets another type in the sink, and a stored schema may predate the Zoned field.
	return a != nil && b != nil && a.Definition != "" && a.Definition == b.Definition &&
		slices.EqualFunc(a.Columns, b.Columns, func(x, y record.Column) bool { return x.Zoned == y.Zoned })
}
