package task

import (
	"context"
	"errors"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// checkCascadeChains checks a task that starts at the current position with no import. The sink performs a cascade
// level by level. If a cascade passes through rows that the sink never had, their children would be left behind.
func (o *openTask) checkCascadeChains(ctx context.Context, tables []*record.Table) (problems []*fault.Problem) {
	source := o.source.Browser
	if o.Spec.Mode != taskfile.Incremental || !o.startsNow() || source == nil || o.sink.Cascades != connector.PerformsCascades {
		return nil
	}
	parents := map[record.TableName]bool{}
	for _, table := range tables {
		for _, key := range table.ForeignKeys {
			parents[key.Parent] = parents[key.Parent] || key.Cascades()
		}
	}
	errHasRows := errors.New("the table has rows")
	for _, table := range tables {
		if !parents[table.TableName] || !slices.ContainsFunc(table.ForeignKeys, record.ForeignKey.Cascades) {
			continue
		}
		content, err := o.sink.Content(ctx, table.TableName)
		if err == nil && (content != connector.HasRows || o.onNotEmpty() == taskfile.Truncate) {
			err = source.Read(ctx, table, "", "", func([]record.Row, int) error { return errHasRows })
		}
		if errors.Is(err, errHasRows) {
			problems = append(problems, fault.New("table "+table.String(),
				"foreign key cascades pass through it to other rows, and with mode: incremental the sink would lack its existing rows").
				WithFix("load the table into the sink first, or use mode: full+incremental"))
		} else if err != nil {
			problems = append(problems, fault.From("table "+table.String(), err))
		}
	}
	return problems
}
