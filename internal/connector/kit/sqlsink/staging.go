package sqlsink

import (
	"context"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// SweepStatement returns the DELETE of a reload's rows that match no row of its staging table.
func (w *Writer) SweepStatement(plan connector.ReloadPlan, staging *record.Table) Statement {
	s, table := w.onPortions("DELETE FROM ", plan), w.Dialect.Table(plan.Table.TableName)
	alias := w.Dialect.Quote(staging.Name) // no table of the user's has this name
	matches := make([]string, len(staging.Columns))
	for i := range staging.Columns {
		name := w.Dialect.Quote(staging.Columns[i].Name)
		matches[i] = alias + "." + name + "=" + table + "." + name
	}
	s.Text(" AND NOT EXISTS (SELECT 1 FROM ", w.Dialect.Table(staging.TableName), " ", alias, " WHERE ", strings.Join(matches, " AND "), ")")
	return s
}

// onPortions returns a statement on all the rows that a reload answers for. Its head ends with FROM, and it ends with a condition.
func (w *Writer) onPortions(head string, plan connector.ReloadPlan) Statement {
	s := Statement{Table: plan.Table.String()}
	s.Text(head, w.rowsOf(plan.Table.TableName), " WHERE (")
	for i, portion := range plan.Portions {
		if i > 0 {
			s.Text(" OR ")
		}
		w.appendPortion(&s, portion)
	}
	if plan.Portions == nil {
		s.Text("1=1")
	}
	s.Text(")")
	return s
}

// RunFenced runs statements in one fenced transaction, and returns how many rows the last one matched.
func (w *Writer) RunFenced(ctx context.Context, statements ...Statement) (matched int64, err error) {
	err = w.Fenced(ctx, func(tx Tx) error {
		counts, err := tx.Run(ctx, statements)
		if err == nil {
			matched = counts[len(counts)-1]
		}
		return err
	})
	return matched, err
}
