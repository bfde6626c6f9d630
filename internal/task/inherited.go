package task

import (
	"context"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// A task that is removed from a server and made again inherits its checkpoint. Rows may have been deleted from the sink in
// between, which changes no table's id. So the task compares its tables with the source once, and reloads those that only lack
// rows. The checkpoint then gets the task's Submission, so that neither a restart nor another node compares them again.

// inherits reports whether the checkpoint is that of an earlier task, and its tables have yet to be compared. A task with no
// import does not promise that the sink has every row.
func (o *openTask) inherits(checkpoint *connector.Checkpoint) bool {
	return o.Submission != "" && o.Submission != checkpoint.Submission &&
		o.Spec.Mode != taskfile.Incremental && o.sinkDriver().Kind == connector.KindDatabase && o.sink.Auditor != nil
}

func inheritedTables(checkpoint *connector.Checkpoint) map[record.TableName]*connector.TableState {
	inherited := maps.Clone(checkpoint.Tables)
	maps.DeleteFunc(inherited, func(_ record.TableName, state *connector.TableState) bool {
		return state.Table == nil || state.Drift == connector.Uncreated
	})
	return inherited
}

// onlyLacksRows reports whether a reload would mend the table, and would overwrite or delete none of its rows.
func (o *openTask) onlyLacksRows(table *verify.Table, states map[record.TableName]*connector.TableState) bool {
	return table.Missing == table.Different() && !slices.ContainsFunc(table.Damage.Tables, func(name record.TableName) bool {
		return states[name] == nil || !o.mirrorsSource(states[name])
	})
}

// adopt reloads the inherited tables that lack rows, and then makes the checkpoint this task's own. No stream may be running.
func (o *openTask) adopt(ctx context.Context, checkpoint *connector.Checkpoint, lacking []record.TableName) error {
	if slices.ContainsFunc(lacking, func(name record.TableName) bool { return checkpoint.Tables[name] == nil }) {
		return errAgain // a DDL has renamed or dropped the table since it was compared
	}
	if len(lacking) > 0 {
		if err := o.restart(ctx, checkpoint, "its sink table lacks rows", lacking); err != nil {
			return err
		}
	}
	head := checkpoint.Head
	head.Submission = o.Submission
	return o.commit(ctx, checkpoint, connector.Update{Head: &head})
}
