package task

import (
	"context"
	"maps"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// A table that leaves the selection stays in the sink, and the stored checkpoint keeps its last state in
// TableState.Removed. If the table is selected again, the task thus knows that the sink's table is its own, and what shape
// it has.

// withoutRemoved is a store that hides the entries of removed tables, so that no restart or failover imports them.
type withoutRemoved struct{ connector.Store }

// Load implements connector.Store.
func (s withoutRemoved) Load(ctx context.Context) (*connector.Checkpoint, error) {
	stored, err := s.Store.Load(ctx)
	if stored == nil {
		return nil, err
	}
	checkpoint := *stored
	checkpoint.Tables = maps.Clone(stored.Tables)
	maps.DeleteFunc(checkpoint.Tables, func(_ record.TableName, state *connector.TableState) bool { return state.Removed != nil })
	return &checkpoint, err
}

// reloadable reports whether a reload of the table would delete only rows that the source has deleted too.
func (o *openTask) reloadable(state *connector.TableState) bool {
	return state.SinkID != connector.Replaced && o.mirrorsSource(state)
}

// mirrorsSource reports whether the sink's table is meant to have the source's rows and no others.
func (o *openTask) mirrorsSource(state *connector.TableState) bool {
	own := state.Ownership == connector.Owned || state.Ownership == connector.Adopted
	retention := o.transforms.Retention(state.Name)
	return own && state.Table != nil && !retention.Deleted && !retention.Dropped
}

// selectedAgain gives the last states of the removed tables that a new selection includes.
func (o *openTask) selectedAgain(ctx context.Context, checkpoint *connector.Checkpoint) (states []*connector.TableState, err error) {
	selection := o.source.Selection()
	if checkpoint == nil || selection.Equal(checkpoint.Selection) {
		return nil, nil
	}
	stored, err := o.withRemoved.Load(ctx)
	if stored == nil {
		return nil, err
	}
	for _, entry := range stored.States() {
		if entry.Removed != nil && selection.Has(entry.Name) {
			states = append(states, entry.Removed)
		}
	}
	return states, nil
}

// checkReturns refuses the tables of selectedAgain that have rows in the sink and cannot be reloaded, unless sink.onNotEmpty
// says what to do with those rows. It also returns the tables that preflight need not check as new ones.
func (o *openTask) checkReturns(ctx context.Context, checkpoint *connector.Checkpoint) (judged map[record.TableName]bool, problems []*fault.Problem, err error) {
	removed, err := o.selectedAgain(ctx, checkpoint)
	if len(removed) == 0 {
		return nil, nil, err
	}
	returning, err := o.returning(ctx, removed, checkpoint)
	if err != nil {
		return nil, nil, err
	}
	problems = o.transforms.Changed(o.sink, &connector.Checkpoint{Tables: returning}, o.source.Selection())
	judged = map[record.TableName]bool{}
	for _, last := range removed {
		judged[last.Name] = returning[last.Name] != nil
		if judged[last.Name] || o.Spec.Sink.OnNotEmpty != taskfile.Fail {
			continue
		}
		content, err := o.sink.Content(ctx, last.Name)
		if err != nil {
			return nil, nil, err
		}
		if content == connector.HasRows {
			judged[last.Name], problems = true, append(problems, o.cannotReturn(last.Name))
		}
	}
	return judged, problems, nil
}

func (o *openTask) cannotReturn(name record.TableName) *fault.Problem {
	if o.partitioned() {
		return fault.New("table "+name.String(), "it was removed from the task, so the sink lacks its messages since then").
			WithFix("to read the topic again, %s; or, to go on without those messages, set sink.onNotEmpty: keep", connector.StartOver)
	}
	return fault.New("sink table "+name.Name, "it is not empty, and has been altered or replaced since it was removed from the task, "+
		"so its rows may be someone else's").
		WithFix("set sink.onNotEmpty to truncate (reload it in place, and delete the rows that the source lacks) or keep (write over its rows by key)")
}

// returning gives those of the removed tables that are reloaded in place. It leaves out a table whose sink table has since been
// dropped or replaced, which is then treated like any new table.
func (o *openTask) returning(ctx context.Context, removed []*connector.TableState, checkpoint *connector.Checkpoint) (map[record.TableName]*connector.TableState, error) {
	states := map[record.TableName]*connector.TableState{}
	for _, last := range removed {
		if !o.reloadable(last) {
			continue
		}
		same, err := o.sameSinkTable(ctx, last, checkpoint)
		if err != nil {
			return nil, err
		}
		if same {
			states[last.Name] = last
		}
	}
	return states, nil
}

// sameSinkTable reports whether the sink still has the table that the task last wrote in that state. With sink.onNotEmpty:
// truncate any table of that name will do, since its rows may be removed.
func (o *openTask) sameSinkTable(ctx context.Context, last *connector.TableState, checkpoint *connector.Checkpoint) (bool, error) {
	if o.sink.Queue != nil && !o.sink.IsWarehouse() {
		return true, nil // a topic's consumers still have the table's old rows
	}
	content, err := o.sink.Content(ctx, last.Name)
	if err != nil || content == connector.NoTable {
		return false, err
	}
	if o.sink.Identifier == nil || last.SinkID == "" || o.Spec.Sink.OnNotEmpty == taskfile.Truncate {
		return true, nil
	}
	target := o.transforms.Target(last.Name)
	ids, err := o.sink.Identifier.TableIDs(ctx, []record.TableName{target})
	if err != nil {
		return false, err
	}
	// Another source table that goes to the same sink table may have altered it, and so changed its id.
	for _, peer := range checkpoint.Tables {
		if peer.SinkID == ids[0] && o.transforms.Target(peer.Name) == target {
			return true, nil
		}
	}
	return ids[0] == last.SinkID, nil
}
