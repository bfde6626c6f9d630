package task

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/spotcheck"
	"millrace/internal/record"
)

// A restore of rows alone leaves a table's id as it is. Package spotcheck notices it by the rows that the task wrote last.

// checkSamples looks up the samples of the wanted source tables, and returns the sink tables that fail.
func (o *openTask) checkSamples(ctx context.Context, effort spotcheck.Effort, wanted func(record.TableName) bool) spotcheck.Result {
	if o.samples == nil {
		return nil
	}
	return o.samples.Check(ctx, effort, func(state *connector.TableState) *record.Table {
		if !wanted(state.Name) {
			return nil
		}
		// The stream reports a rule that does not suit its table.
		mapping, err := o.transforms.Mapping(state.Table)
		if err != nil {
			return nil
		}
		converted, err := o.types.Table(mapping.Table)
		if err != nil {
			return nil
		}
		return converted.Table
	})
}

func anyTable(record.TableName) bool { return true }

// beforeDDL checks the samples of tables that a DDL is about to change, and then drops them.
func (o *openTask) beforeDDL(ctx context.Context, names []record.TableName) {
	if o.samples == nil {
		return
	}
	o.samples.MarkStale(o.checkSamples(ctx, spotcheck.RareScans, func(name record.TableName) bool { return slices.Contains(names, name) }))
	targets := make([]record.TableName, len(names))
	for i, name := range names {
		targets[i] = o.transforms.Target(name)
	}
	o.samples.Outdate(targets)
}

// recordRestored checks the samples, and saves connector.Replaced for each table that has failed this check or an earlier one.
// No stream may be running.
func (o *openTask) recordRestored(ctx context.Context, checkpoint *connector.Checkpoint, effort spotcheck.Effort) (found bool, _ error) {
	if o.ids == nil || o.samples == nil {
		return false, nil
	}
	o.samples.MarkStale(o.checkSamples(ctx, effort, func(name record.TableName) bool { return checkpoint.Lanes.Of(name) == 0 }))
	stale := o.samples.Stale()
	update := connector.Update{Head: new(checkpoint.Head)}
	for _, state := range checkpoint.States() {
		if state.Table != nil && state.Stage == connector.Ready && slices.Contains(stale, o.transforms.Target(state.Name)) {
			marked := *state
			marked.SinkID = connector.Replaced
			update.Put = append(update.Put, &marked)
		}
	}
	if update.Put == nil {
		return false, nil
	}
	o.Env.Log.Warn("rows that the task wrote have changed in the sink", "tables", labels(stale))
	return true, o.commit(ctx, checkpoint, update)
}
