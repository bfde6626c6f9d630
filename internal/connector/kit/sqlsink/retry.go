package sqlsink

import (
	"context"

	"millrace/internal/connector/kit/alterplan"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Progress reports whether a DDL statement has already taken effect, which on its first attempt it has not. The stored
// function returns the value that the sink's column would store for a source value.
func (w *Writer) Progress(ctx context.Context, ddl *record.DDL, sink alterplan.Sink, stored func(*record.Column, record.Value) record.Value) (alterplan.Progress, error) {
	// A drop, a truncate and a CREATE OR REPLACE can be repeated.
	repeatable := ddl.Kind == record.DropTable || ddl.Kind == record.TruncateTable || ddl.Kind == record.CreateTable && ddl.Changes[0].Before != nil
	if !ddl.Retried() || repeatable {
		return alterplan.Undone, nil
	}
	progress, err := alterplan.Judge(ddl, sink)
	if progress != alterplan.Done {
		return progress, err
	}
	// An existing table or column that made the statement fail may look like the statement's result.
	if ddl.Kind == record.CreateTable {
		name := ddl.Changes[0].After.TableName
		rows, err := w.Pool.Read(ctx, "SELECT 1 FROM "+w.Dialect.Table(name)+" LIMIT 1")
		if len(rows) > 0 {
			return alterplan.Undone, nil
		}
		return alterplan.Done, err
	}
	if plans, _ := alterplan.Plans(ddl); len(plans) == 1 && plans[0] != nil && ddl.Refused {
		for _, added := range plans[0].Added {
			if err := w.checkFilled(ctx, plans[0].After, added.Column, stored(added.Column, added.Value)); err != nil {
				return alterplan.Untold, err
			}
		}
	}
	return alterplan.Done, nil
}

// checkFilled fails unless every row has the value that the source gave to a new column.
func (w *Writer) checkFilled(ctx context.Context, table *record.Table, column *record.Column, value record.Value) error {
	var s Statement
	s.Text("SELECT 1 FROM ", w.Dialect.Table(table.TableName), " WHERE ")
	if other, err := w.findOther(ctx, &s, column, value); !other {
		return err
	}
	return fault.New(w.Where, "the source has added the column %s to %s, and the sink's column of that name holds other values than the source gave it",
		column.Name, table).WithFix("drop or rename the sink's column, and run again")
}

// Unchanged is the stored function of a sink that holds every value as it is.
func Unchanged(_ *record.Column, value record.Value) record.Value { return value }
