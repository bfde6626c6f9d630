package task

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/spotcheck"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// Sink tables may be restored from a backup while the checkpoint is not. The checkpoint then claims changes that the
// tables lack. A restore recreates each table, so the checkpoint stores each sink table's id to detect it.

const (
	idPollEvery = 30 * time.Second
	// idGrace is how long the stream gets to record the new id of a table that its own DDL has just replaced.
	idGrace = 2 * time.Second
)

// tableIDs follows the ids of the sink's tables.
type tableIDs struct {
	sink connector.TableIdentifier
	// target returns the sink name of a source table, after transforms.
	target func(record.TableName) record.TableName
	// beforeDDL is given the tables of each DDL, before it runs.
	beforeDDL func(context.Context, []record.TableName)

	mu    sync.Mutex
	known map[record.TableName]string // by the sink's table name
}

// newTableIDs returns nil in mode full, or if the task cannot read table ids, or if it cannot compare a replaced table
// with its source.
func (o *openTask) newTableIDs() *tableIDs {
	sink := o.sink.Identifier
	if sink == nil || o.source.Browser == nil || o.Spec.Mode == taskfile.Full {
		return nil
	}
	if o.samples != nil {
		o.samples.Begin()
	}
	return &tableIDs{sink: sink, target: o.transforms.Target, beforeDDL: o.beforeDDL, known: map[record.TableName]string{}}
}

// Refresh sets each state's SinkID to its table's current id. A state marked connector.Replaced keeps that mark until the
// table has been compared.
func (t *tableIDs) Refresh(ctx context.Context, states []*connector.TableState) error {
	targets := make([]record.TableName, len(states))
	for i, state := range states {
		targets[i] = t.target(state.Name)
	}
	ids, err := t.sink.TableIDs(ctx, targets)
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, id := range ids {
		t.known[targets[i]] = id
		if states[i].SinkID != connector.Replaced {
			states[i].SinkID = id
		}
	}
	return err
}

// Check implements pipeline.SinkIDs. If an id has changed it restarts the attempt, and the next attempt marks the table
// as replaced.
func (t *tableIDs) Check(ctx context.Context, names []record.TableName) error {
	changed, err := t.anyChanged(ctx, func(target record.TableName) bool {
		return slices.ContainsFunc(names, func(name record.TableName) bool { return t.target(name) == target })
	})
	if changed {
		return errAgain
	}
	t.beforeDDL(ctx, names)
	return err
}

// anyChanged reports whether the id of any wanted table differs from the id last recorded.
func (t *tableIDs) anyChanged(ctx context.Context, wanted func(target record.TableName) bool) (bool, error) {
	t.mu.Lock()
	targets := slices.DeleteFunc(slices.Collect(maps.Keys(t.known)), func(target record.TableName) bool {
		return t.known[target] == "" || !wanted(target)
	})
	t.mu.Unlock()
	ids, err := t.sink.TableIDs(ctx, targets)
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, id := range ids {
		if id != "" && id != t.known[targets[i]] {
			return true, nil
		}
	}
	return false, err
}

// recordIDs saves the id of each imported table whose id is not stored yet. For a table whose id has changed, it saves
// connector.Replaced.
func (o *openTask) recordIDs(ctx context.Context, checkpoint *connector.Checkpoint) error {
	if o.ids == nil {
		return nil
	}
	var states []*connector.TableState
	for _, state := range checkpoint.States() {
		if state.Table != nil && state.Stage == connector.Ready && state.Drift != connector.Uncreated {
			current := *state
			states = append(states, &current)
		}
	}
	if err := o.ids.Refresh(ctx, states); err != nil {
		return err
	}
	// When several source tables share a sink table, only the source table that altered it last has its current id. So
	// one matching id is enough.
	vouched := map[record.TableName]bool{}
	for _, state := range states {
		if stored := checkpoint.Tables[state.Name].SinkID; stored == "" || stored == state.SinkID && stored != connector.Replaced {
			vouched[o.ids.target(state.Name)] = true
		}
	}
	var update connector.Update
	for _, state := range states {
		if state.SinkID == "" || state.SinkID == checkpoint.Tables[state.Name].SinkID {
			continue
		}
		if !vouched[o.ids.target(state.Name)] {
			state.SinkID = connector.Replaced
		}
		update.Put = append(update.Put, state)
	}
	if update.Put == nil {
		return nil
	}
	return o.commit(ctx, checkpoint, update)
}

// awaitChangedID returns nil once two consecutive polls have found a changed table id, or a sample that the sink does not match.
func (o *openTask) awaitChangedID(ctx context.Context) error {
	for suspicious := false; ; {
		pause := idPollEvery
		if suspicious {
			pause = idGrace
		}
		if err := limit.Sleep(ctx, pause); err != nil {
			return err
		}
		changed, err := o.ids.anyChanged(ctx, func(record.TableName) bool { return true })
		effort := spotcheck.RareScans
		if suspicious {
			effort = spotcheck.AllScans
		}
		failed := o.checkSamples(ctx, effort, anyTable)
		changed = changed || failed != nil || o.samples != nil && o.samples.Stale() != nil
		// A paused task may be waiting for a restore to end.
		changed = changed && !o.Env.Settings.Get().Paused
		if err != nil || changed && suspicious {
			if failed != nil {
				o.samples.MarkStale(failed)
			}
			return err
		}
		suspicious = changed
	}
}
