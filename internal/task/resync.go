package task

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Resync is the kind of request that imports tables again. Its body is a list of table patterns, and its result lists
// the tables that matched.
const Resync = "resync"

func (o *openTask) resync(ctx context.Context, checkpoint *connector.Checkpoint, body json.RawMessage) (any, error) {
	var patterns []string
	if err := json.Unmarshal(body, &patterns); err != nil {
		return nil, err
	}
	if o.partitioned() {
		return nil, fault.New("task "+o.Spec.Name, "its source is a queue, which has no tables to import").
			WithFix("to read the messages again, run `millrace reset`").AsRefusal()
	}
	present, err := o.source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	present = slices.DeleteFunc(present, func(name record.TableName) bool { return o.source.LeavesOut(checkpoint, name) })
	chosen := map[record.TableName]bool{}
	for _, pattern := range patterns {
		matches, err := checkpoint.Selection.Pick(pattern, present)
		if err != nil {
			return nil, err
		}
		if len(matches) == 0 {
			return nil, fault.New("task "+o.Spec.Name, "none of its tables at the source is named %.100q", pattern).
				WithFix("to add a table, run `millrace set TASK source.tables=...`").AsWrongCall()
		}
		for _, name := range matches {
			chosen[name] = true
		}
	}
	names := slices.SortedFunc(maps.Keys(chosen), record.TableName.Compare)
	return names, o.restart(ctx, checkpoint, "a resync was requested", names)
}

// restart marks tables in the checkpoint to be imported again.
func (o *openTask) restart(ctx context.Context, checkpoint *connector.Checkpoint, reason string, names []record.TableName) error {
	var update connector.Update
	for _, name := range names {
		state := checkpoint.Restart(name)
		if state.Ownership == connector.Shared {
			return connector.CannotRecopy(name, reason)
		}
		update.Put = append(update.Put, state)
	}
	if err := o.commit(ctx, checkpoint, update); err != nil {
		return err
	}
	for _, name := range names {
		o.Env.Log.Warn("importing a table again", "table", name.String(), "reason", reason)
	}
	return nil
}
