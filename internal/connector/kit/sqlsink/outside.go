package sqlsink

import (
	"context"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// HoldsOutside reports whether a table has a row that is in none of the portions, of which there must be at least one.
func (w *Writer) HoldsOutside(ctx context.Context, portions []connector.Portion) (bool, error) {
	var s Statement
	s.Text("SELECT 1 FROM ", w.rowsOf(portions[0].Table), " WHERE CASE")
	for _, portion := range portions {
		s.Text(" WHEN ")
		w.appendPortion(&s, portion)
		s.Text(" THEN 0")
	}
	rows, err := w.Pool.Read(ctx, string(s.SQL)+" ELSE 1 END = 1 LIMIT 1", s.Args...)
	return len(rows) > 0, err
}

// HoldsOther reports whether a portion has a row in which a column has another value than this one.
func (w *Writer) HoldsOther(ctx context.Context, portion connector.Portion, column *record.Column, value record.Value) (bool, error) {
	s := w.onPortion("SELECT 1", portion)
	s.Text(" AND ")
	return w.findOther(ctx, &s, column, value)
}

// findOther ends a query with the condition that a column has another value than this one, and reports whether a row meets it.
func (w *Writer) findOther(ctx context.Context, s *Statement, column *record.Column, value record.Value) (bool, error) {
	s.Text("(")
	if value.Kind() == record.KindNull {
		s.Text(w.Dialect.Quote(column.Name), " IS NULL")
	} else {
		w.Dialect.Identical(s, column, value)
	}
	rows, err := w.Pool.Read(ctx, string(s.SQL)+") IS NOT TRUE LIMIT 1", s.Args...)
	return len(rows) > 0, err
}
