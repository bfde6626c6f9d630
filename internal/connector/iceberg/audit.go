package iceberg

import (
	"context"
	"math"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/record"
)

// auditBytes is about the size of the pieces in which a table's rows are handed to a comparison.
const auditBytes = 1 << 20

// present returns the table as it is now, or nil if it does not exist or has been dropped.
func (t *lakeTable) present(ctx context.Context) (*version, error) {
	v, err := t.load(ctx)
	if v == nil || v.state() == stateDropped && len(v.data) == 0 {
		return nil, t.explain("look at", err)
	}
	return v, nil
}

// Audit implements connector.Auditor.
func (l *lake) Audit(ctx context.Context, source *record.Table) (_ connector.Copy, lacks []string, err error) {
	h := &heldTable{table: l.table(source.TableName), key: source.Key()}
	v, err := h.table.present(ctx)
	if v == nil {
		return nil, nil, err
	}
	fields := v.meta.CurrentSchema().Fields()
	for i, column := range source.Columns {
		place := fieldPlace(fields, column.Name)
		if place < 0 {
			lacks = append(lacks, column.Name)
			continue
		}
		wanted, convert := typeOf(&source.Columns[i])
		h.fields, h.wanted, h.converters = append(h.fields, fields[place]), append(h.wanted, wanted), append(h.converters, convert)
	}
	return h, lacks, nil
}

// Definition implements connector.Auditor. A table has no indexes and no NOT NULL.
func (l *lake) Definition(ctx context.Context, source *record.Table) (*connector.Definition, error) {
	v, err := l.table(source.TableName).present(ctx)
	if v == nil {
		return nil, err
	}
	d := new(connector.Definition)
	for _, field := range v.meta.CurrentSchema().Fields() {
		column := connector.ColumnDefinition{Name: field.Name, Type: field.Type.String(), NotNull: field.Required, Source: source.ColumnIndex(field.Name)}
		if column.Source >= 0 {
			wanted, _ := typeOf(&source.Columns[column.Source])
			column.WantedType, column.Changes = wanted.String(), !promotes(wanted, field.Type)
		}
		d.Columns = append(d.Columns, column)
	}
	return d, nil
}

// heldTable implements connector.Copy. Each read sees the newest snapshot.
type heldTable struct {
	table *lakeTable
	key   []int
	// These have an element for each of the source's columns. wanted has the types that the sink would create.
	fields     []ice.NestedField
	wanted     []ice.Type
	converters []parquetfile.Converter
}

// Unindexed implements connector.Unindexed. The key index is the running task's, and may be on another machine.
func (*heldTable) Unindexed() {}

func (h *heldTable) AsStored(column int, value record.Value) record.Value {
	if !value.Known() || value.Kind() == record.KindNull {
		return record.Null()
	}
	held, _ := h.converters[column](value)
	return comparedValue(h.wanted[column], storedValue(held, isDecimal(h.wanted[column])))
}

// comparedValue spells a stored value as a source would, in memory of its own. All NaNs become one.
func comparedValue(t ice.Type, stored record.Value) record.Value {
	switch value := logicalValue(t, stored); {
	case value.Kind() == record.KindBytes:
		return record.String(strings.Clone(value.Text()))
	case value.Kind() == record.KindFloat && math.IsNaN(value.Float()):
		return record.String("NaN")
	default:
		return value
	}
}

// Split gives no chunks, since all rows must come from one snapshot.
func (*heldTable) Split(context.Context, *record.Table, string, int) (string, error) { return "", nil }

func (h *heldTable) Read(ctx context.Context, _ *record.Table, _, _ string, emit func([]record.Row, int) error) error {
	return h.read(ctx, func(record.Row) bool { return true }, emit)
}

func (h *heldTable) Lookup(ctx context.Context, _ *record.Table, keys []record.Row, emit func([]record.Row, int) error) error {
	sought := make(map[string]bool, len(keys))
	var key []byte
	for _, row := range keys {
		key = key[:0]
		for _, column := range h.key {
			key = h.AsStored(column, row[column]).AppendKey(key)
		}
		sought[string(key)] = true
	}
	return h.read(ctx, func(stored record.Row) bool {
		key = key[:0]
		for _, column := range h.key {
			key = comparedValue(h.fields[column].Type, stored[column]).AppendKey(key)
		}
		return sought[string(key)]
	}, emit)
}

// read emits the current rows whose stored values pass a test.
func (h *heldTable) read(ctx context.Context, passes func(stored record.Row) bool, emit func([]record.Row, int) error) error {
	v, err := h.table.present(ctx)
	if v == nil {
		return err
	}
	var piece []record.Row
	bytes := 0
	for stored, err := range v.rows(ctx, h.fields) {
		if err != nil {
			return h.table.explain("read", err)
		}
		if !passes(stored) {
			continue
		}
		row := slices.Clone(stored)
		for i, field := range h.fields {
			row[i] = comparedValue(field.Type, row[i])
		}
		if piece, bytes = append(piece, row), bytes+row.Size(); bytes >= auditBytes {
			if err := emit(piece, bytes); err != nil {
				return err
			}
			piece, bytes = nil, 0
		}
	}
	return emit(piece, bytes)
}
