package transform

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

// Shards on several servers are merged by one task for each, and a constant tag tells them apart. A task knows nothing of the
// others, and cannot infer them from the sink's rows: another shard may be empty, or about to write its first row. So a table with
// such a tag only ever gains columns and wider types, and is never truncated or dropped.

// sharedWithTasks reports whether other tasks may write to the table's sink table.
func (w *wrapper) sharedWithTasks(c *chain) bool {
	return w.Eraser != nil && slices.ContainsFunc(c.tags, func(t tag) bool { return t.constant })
}

// define runs a change of the sink's table, which must do only what is left to do. It fails if another task makes the same
// change at the same moment, as when all shards are altered at once, and then has a second try.
func (w *wrapper) define(c *chain, change func() error) error {
	err := change()
	if err != nil && w.sharedWithTasks(c) {
		return change()
	}
	return err
}

// respells reports whether a DDL gives some values another spelling, as 1.50 becomes 1.5000. A sink that stores spellings would
// convert the other tasks' rows too, and those tasks would no longer recognize them.
func (t transition) respells() bool {
	return slices.ContainsFunc(t.before.out.Columns, func(old record.Column) bool {
		c := t.after.out.ColumnIndex(old.Name)
		return c >= 0 && !samePayloads(&old, &t.after.out.Columns[c])
	})
}

// valueFinder is an Eraser that can search a portion for the rows that lack a value.
type valueFinder interface {
	HoldsOther(ctx context.Context, portion connector.Portion, column *record.Column, value record.Value) (bool, error)
}

// checkFilled asks for a reload unless the shard's rows have, in an added column, the value that the source gave them. Another
// task may have added the column first, with the same default or with another.
func (w *wrapper) checkFilled(ctx context.Context, ddl *record.DDL, p *plan, theirs *record.Table, added *record.Column) error {
	portion, err := p.portion()
	if err != nil {
		return err
	}
	finder, searchable := w.Eraser.(valueFinder)
	value, known := evolution.Fill(ddl, added)
	c := theirs.ColumnIndex(added.Name)
	// A column of another type might compare as equal to a value that it does not have.
	if searchable && known && c >= 0 && (value == record.Null() || theirs.Columns[c].Type == added.Type) {
		if other, err := finder.HoldsOther(ctx, portion, added, value); err != nil || !other {
			return err
		}
	}
	return w.recopy("a DDL added a column in which the sink's table may have other values", ddl.Names()...)
}
