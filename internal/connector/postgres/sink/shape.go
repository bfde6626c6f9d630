package sink

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/record"
)

// Shapes implements connector.Shaper.
func (s *Sink) Shapes(ctx context.Context) (shapes []*record.Table, err error) {
	rows, err := s.pool.Read(ctx, "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "+
		"WHERE n.nspname = $1 AND c.relkind IN ('r', 'p') AND NOT c.relispartition ORDER BY 1", s.dialect.schema)
	if errors.Is(err, sqlsink.ErrNoTable) {
		return nil, nil
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		var shape *record.Table
		if shape, err = s.Shape(ctx, record.TableName{Name: rows[i][0]}); shape != nil {
			shapes = append(shapes, shape)
		}
	}
	return shapes, err
}

// Shape implements connector.Shaper.
func (s *Sink) Shape(ctx context.Context, name record.TableName) (*record.Table, error) {
	theirs, err := s.inspect(ctx, name)
	if theirs == nil {
		return nil, err
	}
	described, err := catalog.Describe(ctx, s.server, s.dialect.name(name).DB, name.Name)
	if described == nil {
		return nil, err
	}
	shape := &record.Table{TableName: name, Columns: slices.Clone(described.Columns), Indexes: theirs.uniqueIndexes()}
	for i := range shape.Columns {
		column := &shape.Columns[i]
		if held := theirs.column(column.Name); held != nil && column.Default == nil && held.fallback != "" {
			column.Default = &record.Default{Text: held.fallback, Expression: true}
		}
		unmap(column)
	}
	return shape, nil
}

// respeltTypes matches the types that a message may spell in a way of its own, such as a point as an object.
var respeltTypes = regexp.MustCompile(`^(.*\.)?(point|hstore|bit|bit varying|geometry|geography)(\(.*\))?$`)

// unmap describes a column for values that come from messages. It keeps Foreign only where the logical type alone does not
// say how a value is read or written.
func unmap(column *record.Column) {
	foreign, scale := column.Foreign, 0
	column.Foreign, column.Domain = "", ""
	_, err := fmt.Sscanf(foreign, "interval(%d)", &scale)
	switch {
	case err == nil && scale < maxScale: // the sink creates this type for a duration
		column.Type, column.Native, column.Scale = record.TypeTime, "time", scale
	case column.Type == record.TypeOpaque:
		*column = column.Basic()
		if respeltTypes.MatchString(foreign) {
			column.Foreign = foreign
		}
	case column.Type == record.TypeArray, column.Type == record.TypeInterval,
		column.Type == record.TypeDecimal && (foreign == "money" || column.Length == 0):
		column.Foreign = foreign
	}
}

// Reshape implements connector.Shaper.
func (s *Sink) Reshape(ctx context.Context, shape *record.Table, retype []string) error {
	s.ForgetLayouts()
	theirs, err := s.inspect(ctx, shape.TableName)
	if err != nil {
		return err
	}
	if theirs == nil {
		return s.Create(ctx, shape, nil, false)
	}
	if err := s.prepareFor(ctx, shape); err != nil {
		return err
	}
	var clauses []string
	for _, column := range shape.Columns {
		c := slices.IndexFunc(theirs.columns, func(held heldColumn) bool { return strings.EqualFold(held.name, column.Name) })
		if c < 0 {
			_, known := defaultValue(&column)
			column.Nullable = column.Nullable || !known // the rows that are there need a value
			clauses = append(clauses, "ADD COLUMN "+s.dialect.columnDefinition(shape, &column))
		} else if slices.Contains(retype, column.Name) {
			clauses = append(clauses, s.dialect.widen(shape, &column, theirs.columns[c])...)
		}
	}
	if clauses == nil {
		return nil
	}
	return s.define(ctx, "ALTER TABLE "+s.dialect.Table(shape.TableName)+" "+strings.Join(clauses, ", "))
}

// widen returns the clauses that give a column the shape's type and nullability, and cut no value.
func (d dialect) widen(shape *record.Table, column *record.Column, held heldColumn) (clauses []string) {
	name, wanted := conn.Quote(held.name), d.columnType(shape, column)
	if held.notNull && !notNull(shape, column) {
		clauses = append(clauses, "ALTER "+name+" DROP NOT NULL")
	}
	if wanted == held.declared || held.declared == "text" && isTextType(wanted) {
		return clauses
	}
	value := name
	switch {
	case column.Type == record.TypeArray:
		value += "::text::" + wanted
	case held.declared == "boolean":
		value += "::integer"
	case held.base == `"bit"` && column.Type == record.TypeBit:
		value = fmt.Sprintf("lpad(%s::text, %d, '0')::%s", name, column.Length, wanted)
	case held.base == `"bit"`:
		value = fmt.Sprintf("(%s::bigint + CASE WHEN %[1]s::bigint < 0 THEN 2::numeric ^ 64 ELSE 0 END)::numeric(20,0)", name)
	case held.declared == "real" && column.Type == record.TypeDouble: // the server's own cast widens exactly, as new values are widened
	case wanted == "bytea":
		value = "convert_to(" + name + "::text, 'UTF8')"
	case isTextType(wanted): // an explicit cast to a length would truncate, whereas the assignment fails
		value += "::text"
	default:
		value += "::text::" + wanted
	}
	clauses = append(clauses, "ALTER "+name+" DROP DEFAULT", "ALTER "+name+" TYPE "+wanted+" USING "+value)
	if literal, _ := defaultValue(column); literal != "" {
		clauses = append(clauses, "ALTER "+name+" SET DEFAULT "+literal)
	} else if column.Default != nil && column.Default.Text == held.fallback {
		clauses = append(clauses, "ALTER "+name+" SET DEFAULT "+held.fallback)
	}
	return clauses
}
