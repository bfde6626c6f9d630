package iceberg

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	ice "github.com/apache/iceberg-go"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

// tableWriter takes the rows of one shape. It implements warehousesink.Table.
type tableWriter struct {
	table  *lakeTable
	shape  *shape
	vetter *parquetfile.Vetter
	bound  atomic.Pointer[binding]
}

func newTableWriter(t *lakeTable, s *shape) *tableWriter {
	columns := make([]parquetfile.Column, len(s.layout.Columns))
	for i := range columns {
		columns[i].Name = s.layout.Columns[i].Name
		_, columns[i].Convert = typeOf(&s.layout.Columns[i])
	}
	return &tableWriter{table: t, shape: s, vetter: parquetfile.NewVetter(t.lake.Env, t.lake.catalog.where, s.layout, columns)}
}

// Vet implements warehousesink.Table. Partitions are not in paths, so any value will do for one.
func (w *tableWriter) Vet(row record.Row, _ []warehousesink.Value) error { return w.vetter.Vet(row) }

// binding ties a shape's columns to the fields of one schema and one partition spec.
type binding struct {
	*shape
	table          [16]byte
	schemaID, spec int
	// fields has a Parquet column for each of the shape's, and decimal says which of them hold decimals.
	fields  []parquetfile.Column
	decimal []bool
	// key is the shape's, in the order of the field ids in keyFields.
	key, keyFields []int
	// sources has the place of the column that each of the spec's fields reads, or -1 if the shape lacks it.
	sources  []int
	encoders sync.Pool
}

// bind fits the table to the shape if it must. With create set, it also makes a table that is missing.
func (w *tableWriter) bind(ctx context.Context, create bool) (v *version, b *binding, err error) {
	v, b = w.table.current.Load(), w.bound.Load()
	switch {
	case create:
		v, err = w.table.create(ctx, w.shape)
	case v != nil && v.state() == "" && b != nil && b.table == v.meta.TableUUID() && b.schemaID == v.schema.ID && b.spec == v.spec.ID():
		return v, b, nil
	default:
		v, err = w.table.fit(ctx, w.shape)
	}
	if err != nil {
		return nil, nil, err
	}
	b = newBinding(w.shape, v)
	b.encoders.New = func() any { return parquetfile.NewEncoder(b.fields, w.table.lake.codec) }
	w.bound.Store(b)
	return v, b, nil
}

func newBinding(s *shape, v *version) *binding {
	b := &binding{shape: s, table: v.meta.TableUUID(), schemaID: v.schema.ID, spec: v.spec.ID(), key: slices.Clone(s.key)}
	fields := v.schema.Fields()
	for _, column := range s.columns {
		field := fields[fieldPlace(fields, column.name)]
		if !promotes(column.typ, field.Type) {
			column = column.convertedTo(field.Type)
		}
		b.fields = append(b.fields, parquetfile.Column{Name: field.Name, Node: nodeOf(column.typ), Convert: column.convert, FieldID: field.ID})
		b.decimal = append(b.decimal, isDecimal(column.typ))
	}
	slices.SortFunc(b.key, func(x, y int) int { return cmp.Compare(b.fields[x].FieldID, b.fields[y].FieldID) })
	for _, column := range b.key {
		b.keyFields = append(b.keyFields, b.fields[column].FieldID)
	}
	for _, field := range v.spec.Fields() {
		b.sources = append(b.sources, slices.IndexFunc(b.fields, func(c parquetfile.Column) bool { return c.FieldID == field.SourceID() }))
	}
	return b
}

// convertedTo returns the column with its values converted to a type for which converts holds.
func (c shapeColumn) convertedTo(typ ice.Type) shapeColumn {
	recast := recaster(c.typ, typ)
	return shapeColumn{c.name, typ, func(v record.Value) (pq.Value, string) {
		held, loss := c.convert(v)
		if held.IsNull() {
			return held, loss
		}
		return recast(storedValue(held, isDecimal(c.typ)))
	}}
}

// stored returns the stored form of a value of one of the shape's columns.
func (b *binding) stored(column int, value record.Value) record.Value {
	if value.Kind() == record.KindNull {
		return value
	}
	held, _ := b.fields[column].Convert(value)
	return storedValue(held, b.decimal[column])
}

// keyOf returns the key of a row of the change log.
func (b *binding) keyOf(keys *keyBuilder, row record.Row) key {
	for i, column := range b.key {
		keys.add(b.keyFields[i], b.stored(column, row[logColumns+column]))
	}
	return keys.finish()
}
