package verify

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/engine/retype"
	"millrace/internal/engine/transform"
	"millrace/internal/format"
	"millrace/internal/lib/charset"
	"millrace/internal/record"
)

// member is one source table of a group, with the mapping of its rows to the sink.
type member struct {
	// Mapping has the sink's table, with the types that converted gives it. transformed has it without those.
	*transform.Mapping
	transformed *transform.Mapping
	converted   *retype.Table
	from        *record.Table
	key         []int // the indexes of the key's columns in from
	held        connector.Copy
	// state is what the checkpoint has of the table.
	state *connector.TableState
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
	m := &member{from: table, key: table.Key()}
	return m, m.setMapping(mapping, v.Types)
}

func (m *member) setMapping(transformed *transform.Mapping, types *retype.Rules) (err error) {
	m.transformed, m.Mapping = transformed, new(*transformed)
	if m.converted, err = types.Table(transformed.Table); err == nil {
		m.Table = m.converted.Table
	}
	return err
}

// Apply returns a source row as the sink takes it, and whether it passes the filters.
func (m *member) Apply(row record.Row) (out record.Row, passes bool, err error) {
	if out, passes, err = m.transformed.Apply(row); passes {
		out, err = m.converted.Row(out)
	}
	return out, passes && err == nil, err
}

// Locate is Apply for a row of which only the key is known.
func (m *member) Locate(row record.Row) (record.Row, error) {
	out, err := m.transformed.Locate(row)
	if err != nil {
		return nil, err
	}
	return m.converted.Locate(out)
}

// SameRows reports whether two versions of a table have the same columns, key and storage.
func SameRows(a, b *record.Table) bool {
	if a == nil || b == nil || a.Storage != b.Storage || !slices.Equal(a.Key(), b.Key()) {
		return false
	}
	return slices.EqualFunc(a.Columns, b.Columns, func(a, b record.Column) bool {
		a.Default, b.Default, a.Flag = nil, nil, b.Flag
		return reflect.DeepEqual(a, b)
	})
}

// expect computes the row that the sink should have for a source row, and stores it in into. It reports false if a
// filter keeps the row out of the sink.
func (m *member) expect(row, into record.Row) (bool, error) {
	out, passes, err := m.Apply(row)
	for c := range out {
		into[c] = m.held.AsStored(c, out[c])
	}
	return passes, err
}

// owns reports whether a sink row came from this member's table, judging by its tag columns.
func (m *member) owns(held record.Row) bool {
	for c, tag := range m.Tags {
		if held[c] != m.held.AsStored(c, tag) {
			return false
		}
	}
	return true
}

// isNeighbours reports whether a sink row has the tags of a source table that is compared with another group.
func (c *comparison) isNeighbours(held record.Row) bool {
	return slices.ContainsFunc(c.neighbours, func(other *member) bool {
		for theirs, tag := range other.Tags {
			if ours := c.table.ColumnIndex(other.Table.Columns[theirs].Name); ours < 0 || held[ours] != c.members[0].held.AsStored(ours, tag) {
				return false
			}
		}
		return true
	})
}

// traceBack returns the source's key for a row of the sink. It returns nil if the key cannot be recovered, for example
// because it is masked.
func (m *member) traceBack(held record.Row) []byte {
	row := make(record.Row, len(m.from.Columns))
	for _, c := range m.key {
		shown := m.Showing(c)
		column := &m.from.Columns[c]
		if m.Table.Columns[shown].ConvertedFrom != "" {
			column = &m.Table.Columns[shown]
		}
		guesses := readings(held[shown], column)
		i := slices.IndexFunc(guesses, func(guess record.Value) bool { return m.held.AsStored(shown, guess) == held[shown] })
		if i < 0 {
			return nil
		}
		row[c], _ = m.converted.SourceValue(shown, guesses[i]) // a wrong value fails the test below
	}
	out, err := m.Locate(row)
	if err != nil || slices.ContainsFunc(m.Table.Key(), func(c int) bool { return m.held.AsStored(c, out[c]) != held[c] }) {
		return nil
	}
	return AppendKey(nil, row, m.key)
}

// readings returns the source values that the sink might have stored as the given value.
func readings(held record.Value, column *record.Column) (values []record.Value) {
	text := held.String()
	if held.Kind() == record.KindBytes {
		text = held.Text()
	}
	if held.Kind() == record.KindUint && (column.Type == record.TypeEnum || column.Type == record.TypeSet) {
		return []record.Value{held}
	}
	if value, err := format.FromText(text, column); err == nil {
		values = append(values, value)
	}
	if column.Type == record.TypeText && !strings.HasPrefix(column.Charset, "utf") {
		values = append(values, record.String(singleBytes(text, column.Charset)))
	}
	return values
}

// singleBytes converts UTF-8 text to a character set, and omits the characters that have no one-byte code in that set.
func singleBytes(text, set string) string {
	var spelled []byte
	for _, r := range text {
		for b := range 256 {
			if read, ok := charset.ToUTF8(set, string([]byte{byte(b)})); ok && read == string(r) {
				spelled = append(spelled, byte(b))
			}
		}
	}
	return string(spelled)
}
