package verify

import (
	"context"
	"reflect"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/record"
	"millrace/internal/transform"
)

// member is one of the source's tables, and the way of its rows into the sink.
type member struct {
	*transform.Mapping
	from *record.Table
	key  []int // of from
	held connector.Copy
}

// describe returns nil if the source has no such table.
func (v *Verifier) describe(ctx context.Context, name record.TableName) (*member, error) {
	table, err := v.Source.Describe(ctx, name)
	if table == nil {
		return nil, err
	}
	mapping, err := v.Transforms.Mapping(table)
	if err != nil {
		return nil, err
	}
	return &member{Mapping: mapping, from: table, key: table.Key()}, nil
}

// SameRows reports whether two versions of a table have the same columns and the same key.
func SameRows(a, b *record.Table) bool {
	return a != nil && b != nil && slices.Equal(a.Key(), b.Key()) && slices.EqualFunc(a.Columns, b.Columns, func(a, b record.Column) bool {
		a.Default, b.Default = nil, nil
		return reflect.DeepEqual(a, b)
	})
}

// expect fills into with what the sink should hold for a source row. It reports false if that is nothing.
func (m *member) expect(row, into record.Row) (bool, error) {
	out, passes, err := m.Apply(row)
	for c := range out {
		into[c] = m.held.Hold(c, out[c])
	}
	return passes, err
}

// owns reports whether a row of the sink has the member's tags.
func (m *member) owns(held record.Row) bool {
	for c, tag := range m.Tags {
		if held[c] != m.held.Hold(c, tag) {
			return false
		}
	}
	return true
}

// traceBack returns the source's key for a row of the sink, or nil if it cannot be told, as behind a mask.
func (m *member) traceBack(held record.Row) []byte {
	row := make(record.Row, len(m.from.Columns))
	for _, c := range m.key {
		column, value := &m.from.Columns[c], held[m.Showing(c)]
		text := value.String()
		if value.Kind() == record.KindBytes {
			text = value.Text()
		}
		guess, err := format.FromText(text, column)
		if err != nil || m.held.Hold(m.Showing(c), guess) != value {
			// An ENUM's number, or text that is in the column's character set already.
			ordinal := value.Kind() == record.KindUint && (column.Type == record.TypeEnum || column.Type == record.TypeSet)
			if guess = value; !ordinal && (value.Kind() != record.KindBytes || column.Type != record.TypeText || column.Foreign != "") {
				return nil
			}
		}
		row[c] = guess
	}
	out, err := m.Locate(row)
	if err != nil || slices.ContainsFunc(m.Table.Key(), func(c int) bool { return m.held.Hold(c, out[c]) != held[c] }) {
		return nil
	}
	return encode(nil, row, m.key)
}
