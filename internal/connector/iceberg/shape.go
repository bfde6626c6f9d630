package iceberg

import (
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// The places of the change log's own columns in the rows that warehousesink gives.
const (
	sequenceColumn   = 0
	operationColumn  = 1
	afterImageColumn = 4
	logColumns       = 5
)

// shape is the columns and partitions that one version of a source's table needs.
type shape struct {
	layout *warehousesink.Layout
	// merges is set if the rows are changes, and the table holds their outcome. The log's own columns are then not stored.
	merges bool
	// columns has the layout's stored columns, and then one for each level in labelled.
	columns []shapeColumn
	levels  []level
	// labelled has the places in sink.partitionBy of the levels that no transform of Iceberg computes, such as a part of the
	// event's time. Each gets a text column, and the table is partitioned by that.
	labelled []int
	// key has the places in columns that identify a row. In a table with no key, all of the source's columns do.
	key []int
}

type shapeColumn struct {
	name    string
	typ     ice.Type
	convert parquetfile.Converter
}

// level is one field of a partition spec.
type level struct {
	name      string
	column    int
	transform ice.Transform
}

var timeTransforms = map[string]ice.Transform{
	"year": ice.YearTransform{}, "month": ice.MonthTransform{}, "day": ice.DayTransform{}, "hour": ice.HourTransform{},
}

func (l *lake) shapeOf(layout *warehousesink.Layout) (*shape, error) {
	s := &shape{layout: layout, merges: layout.ChangeLog && !l.keepsLog()}
	for i := s.skipped(); i < len(layout.Columns); i++ {
		s.add(&layout.Columns[i])
		if s.merges && (layout.Key == nil || slices.Contains(layout.Key, i)) {
			s.key = append(s.key, i-s.skipped())
		}
	}
	for i, by := range l.Warehouse.PartitionBy {
		column := s.place(by.Column)
		switch transform := timeTransforms[by.Unit]; {
		case column < 0 && by.Column != connector.EventTime:
		case by.Unit == "" && s.canPartitionBy(column):
			s.levels = append(s.levels, level{s.columns[column].name, column, ice.IdentityTransform{}})
		case by.Unit == "":
			s.label(i, s.columns[column].name+"_partition")
		case column >= 0 && transform.CanTransform(s.columns[column].typ) && !s.hasTimeLevel(column):
			s.levels = append(s.levels, level{by.Name, column, transform})
		default:
			s.label(i, by.Name)
		}
	}
	for i, column := range s.columns {
		if first := s.place(column.name); first != i {
			return nil, fault.New(l.catalog.where, "table %s has the columns %q and %q, which readers of Iceberg take for one",
				layout.Source, s.columns[first].name, column.name).WithFix("rename or drop one of them with a transform")
		}
	}
	return s, nil
}

func (l *lake) shapeOfTable(source *record.Table) (*shape, error) {
	layout, err := warehousesink.LayoutOf(source, l.Warehouse)
	if err != nil {
		return nil, err
	}
	return l.shapeOf(layout)
}

// skipped returns how many of a row's first values are not stored.
func (s *shape) skipped() int {
	if s.merges {
		return logColumns
	}
	return 0
}

func (s *shape) add(column *record.Column) {
	typ, convert := typeOf(column)
	s.columns = append(s.columns, shapeColumn{column.Name, typ, convert})
}

// label gives an entry of sink.partitionBy a text column, and partitions the table by that.
func (s *shape) label(entry int, name string) {
	s.levels, s.labelled = append(s.levels, level{name, len(s.columns), ice.IdentityTransform{}}), append(s.labelled, entry)
	s.add(new(record.Column{Name: name}.AsText("longtext", 0)))
}

// canPartitionBy reports whether a manifest may hold the column's own values. A query that filters on a UUID partition finds no
// rows, in PyIceberg and in Java. And iceberg-go cannot write a manifest with two kinds of decimal.
func (s *shape) canPartitionBy(column int) bool {
	typ := s.columns[column].typ
	return !typ.Equals(types.UUID) && !slices.ContainsFunc(s.levels, func(l level) bool {
		other := s.columns[l.column].typ
		return isDecimal(typ) && isDecimal(other) && !typ.Equals(other)
	})
}

// avroName spells a partition's name as a manifest needs it, in the way that Iceberg's Java library does.
func avroName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch digit := '0' <= r && r <= '9'; {
		case digit && i == 0:
			out.WriteString("_" + string(r))
		case digit || r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z':
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}

// place returns the place of the named column, ignoring case, or -1.
func (s *shape) place(name string) int {
	return slices.IndexFunc(s.columns, func(c shapeColumn) bool { return strings.EqualFold(c.name, name) })
}

// hasTimeLevel reports whether a time transform reads the column. Iceberg allows only one for each column.
func (s *shape) hasTimeLevel(column int) bool {
	return slices.ContainsFunc(s.levels, func(l level) bool { return l.column == column && !l.transform.Equals(ice.IdentityTransform{}) })
}

// fieldPlace returns the place of the named field, ignoring case, or -1.
func fieldPlace(fields []ice.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f ice.NestedField) bool { return strings.EqualFold(f.Name, name) })
}

// heldBy reports whether the field can take the column's values as it is.
func (c shapeColumn) heldBy(field ice.NestedField) bool {
	return promotes(c.typ, field.Type) || converts(c.typ, field.Type)
}

// fits reports whether a table can take the shape's rows as it is.
func (s *shape) fits(schema *ice.Schema, spec ice.PartitionSpec) bool {
	fields := schema.Fields()
	for _, column := range s.columns {
		if i := fieldPlace(fields, column.name); i < 0 || !column.heldBy(fields[i]) {
			return false
		}
	}
	return s.fitsSpec(fields, spec)
}

// fitsSpec reports whether the spec has the shape's levels, and otherwise only levels that are NULL in all of the shape's rows.
func (s *shape) fitsSpec(fields []ice.NestedField, spec ice.PartitionSpec) bool {
	found := 0
	for _, field := range spec.Fields() {
		source := slices.IndexFunc(fields, func(f ice.NestedField) bool { return f.ID == field.SourceID() })
		if source < 0 {
			return false
		}
		column := s.place(fields[source].Name)
		if slices.ContainsFunc(s.levels, func(l level) bool { return l.column == column && l.transform.Equals(field.Transform) }) {
			found++
		} else if column >= 0 {
			return false
		}
	}
	return found == len(s.levels)
}

// spec returns the shape's partition spec over the fields. It reuses one of the table's earlier specs if it can, and their field ids.
func (s *shape) spec(fields []ice.NestedField, earlier []ice.PartitionSpec, lastFieldID int) ice.PartitionSpec {
	var parts []ice.PartitionField
	for _, l := range s.levels {
		source := fields[fieldPlace(fields, s.columns[l.column].name)]
		part := ice.PartitionField{SourceIDs: []int{source.ID}, Name: avroName(l.name), Transform: l.transform}
		for _, old := range earlier {
			for _, same := range old.FieldsBySourceID(source.ID) {
				if same.Transform.Equals(l.transform) {
					part.FieldID = same.FieldID
				}
			}
		}
		if part.FieldID == 0 {
			lastFieldID++
			part.FieldID = lastFieldID
		}
		parts = append(parts, part)
	}
	id, wanted := 0, ice.NewPartitionSpec(parts...)
	for _, old := range earlier {
		if old.CompatibleWith(&wanted) {
			return old
		}
		id = max(id, old.ID()+1)
	}
	return ice.NewPartitionSpecID(id, parts...)
}
