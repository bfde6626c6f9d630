package task

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// Refill is the kind of request that imports emptied tables again. Its body is the result of EmptiedTables.
const Refill = "refill"

var errHasRow = errors.New("the table has a row")

// EmptiedTables returns the tables that the checkpoint counts as imported, but that have rows only in the source. Only a
// database sink is judged, since consumers and retention empty the others. It changes nothing.
func (t *Task) EmptiedTables(ctx context.Context) (emptied []record.TableName, err error) {
	if t.sinkDriver().Kind != connector.KindDatabase || t.Spec.Mode == taskfile.Incremental {
		return nil, nil
	}
	if ran, _ := t.HasRun(ctx); !ran { // preflight reports a sink that cannot be read
		return nil, nil
	}
	o, sourceErr, sinkErr := t.connect(ctx)
	defer o.close()
	if err := errors.Join(sourceErr, sinkErr); err != nil || o.source.Browser == nil {
		return nil, err
	}
	checkpoint, err := o.sink.Load(ctx)
	if checkpoint == nil {
		return nil, err
	}
	for _, state := range checkpoint.States() {
		if state.Stage != connector.Ready || state.Table == nil || state.Unimported || !o.source.Selection().Has(state.Name) {
			continue
		}
		if is, err := o.isEmptied(ctx, state.Name); err != nil {
			return nil, err
		} else if is {
			emptied = append(emptied, state.Name)
		}
	}
	return emptied, nil
}

func (o *openTask) isEmptied(ctx context.Context, name record.TableName) (bool, error) {
	if content, err := o.sink.Content(ctx, name); err != nil || content == connector.HasRows {
		return false, err
	}
	table, err := o.source.Describe(ctx, name)
	if table == nil {
		return false, err
	}
	upTo, err := o.source.Browser.Split(ctx, table, "", 1)
	if err != nil {
		return false, err
	}
	err = o.source.Browser.Read(ctx, table, "", upTo, func(rows []record.Row, _ int) error {
		if len(rows) > 0 {
			return errHasRow
		}
		return nil
	})
	if errors.Is(err, errHasRow) {
		return true, nil
	}
	return false, err
}

func (o *openTask) refill(ctx context.Context, checkpoint *connector.Checkpoint, body json.RawMessage) (any, error) {
	var names []record.TableName
	if err := json.Unmarshal(body, &names); err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name record.TableName) bool { return checkpoint.Tables[name] == nil })
	return names, o.restart(ctx, checkpoint, "its sink table is empty", names)
}
