package maxcompute

import (
	"fmt"
	"slices"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const maxColumns, maxKeys = 1200, 6

// shape is the table that would be created for a layout.
type shape struct {
	name          string
	layout        *warehousesink.Layout
	columns, keys []client.Column
	// sources has, for each entry of columns, its index in the layout. Partition keys are not included.
	sources []int
	// primary has the places in columns of a Delta table's primary key.
	primary []int
}

func newShape(name string, layout *warehousesink.Layout) *shape {
	s := &shape{name: name, layout: layout}
	for _, field := range layout.Partition {
		s.keys = append(s.keys, client.Column{Name: columnName(field.Name), Type: client.Type{Kind: client.String}})
	}
	for i := range layout.Columns {
		if !slices.ContainsFunc(layout.Partition, func(field warehousesink.Field) bool { return field.Column == i }) {
			column := &layout.Columns[i]
			s.columns, s.sources = append(s.columns, client.Column{Name: columnName(column.Name), Type: typeOf(column)}), append(s.sources, i)
		}
	}
	if layout.CurrentRows {
		s.addPrimaryKey()
	}
	return s
}

func find(columns []client.Column, name string) int {
	return slices.IndexFunc(columns, func(c client.Column) bool { return c.Name == name })
}

func (s *shape) missing(held *client.Table) []client.Column {
	return slices.DeleteFunc(slices.Clone(s.columns), func(c client.Column) bool { return find(held.Columns, c.Name) >= 0 })
}

// report gathers the problems with one table.
type report struct {
	where, table string
	problems     []*fault.Problem
}

func (r *report) refuse(fix, format string, args ...any) {
	r.problems = append(r.problems, fault.New(r.where, "table %s: %s", r.table, fmt.Sprintf(format, args...)).WithFix("%s", fix))
}

func (r *report) warn(fix, format string, args ...any) {
	r.refuse(fix, format, args...)
	r.problems[len(r.problems)-1].Warning = true
}

// check reports why the service, or the existing table held if it is not nil, cannot store the layout.
func (s *shape) check(where string, held *client.Table) []*fault.Problem {
	r := &report{where: where, table: s.name}
	s.checkLimits(r, held)
	if s.layout.CurrentRows {
		s.checkDelta(r, held)
	}
	switch {
	case held == nil:
	case held.Unwritable != "":
		r.refuse("rename it, so that the task creates an ordinary table", "it is %s, to which the tunnels cannot append", held.Unwritable)
	case held.PrimaryKey != nil && !s.layout.CurrentRows:
		r.refuse("remove sink.changeLog from the task, or rename the table so that the task creates an ordinary one",
			"it is a Delta table with a primary key, which holds current rows and no change log")
	default:
		s.checkKeys(r, held)
		s.checkColumns(r, held)
	}
	return r.problems
}

func (s *shape) checkLimits(r *report, held *client.Table) {
	count := len(s.columns)
	if held != nil {
		count = len(held.Columns) + len(s.missing(held))
	}
	if len(s.name) > maxName {
		r.refuse("rename it with a transform", "its name is longer than MaxCompute's %d bytes", maxName)
	}
	if count > maxColumns {
		r.refuse("drop some with a transform", "it would have %d columns, and MaxCompute allows %d", count, maxColumns)
	} else if count == 0 {
		r.refuse("take one out of sink.partitionBy", "each of its columns would be a partition key")
	}
	if len(s.keys) > maxKeys {
		r.refuse("shorten sink.partitionBy", "it would have %d levels of partitions, and MaxCompute allows %d", len(s.keys), maxKeys)
	}
	taken := map[string]bool{}
	for _, column := range slices.Concat(s.columns, s.keys) {
		if taken[column.Name] {
			r.refuse("rename one with a transform, or in sink.partitionBy", "two of its columns or partition keys would be named %s", column.Name)
		} else if column.Name == "" || len(column.Name) > maxName {
			r.refuse("rename it with a transform", "the name of column %q does not have 1 to %d bytes", column.Name, maxName)
		}
		taken[column.Name] = true
	}
}

func (s *shape) checkKeys(r *report, held *client.Table) {
	names := func(keys []client.Column) (names []string) {
		for _, key := range keys {
			names = append(names, key.Name)
		}
		return names
	}
	if have, want := names(held.Keys), names(s.keys); !slices.Equal(have, want) {
		r.refuse("make sink.partitionBy name the table's keys in their order, or rename the table so that the task creates another",
			"its partition keys are %v, and sink.partitionBy gives %v", have, want)
	}
	for _, key := range held.Keys {
		_, integer := integerRanges[key.Type.Kind]
		if !integer && key.Type.Kind != client.String && (key.Type.Kind != client.Varchar || key.Type.Length < len(nullMarker)) {
			r.refuse(fmt.Sprintf("create the table with a STRING, an integer or a VARCHAR of at least %d characters as that key", len(nullMarker)),
				"its partition key %s is %s", key.Name, key.Type)
		}
	}
}

func (s *shape) checkColumns(r *report, held *client.Table) {
	for _, column := range held.Columns {
		i := find(s.columns, column.Name)
		if i < 0 {
			if column.NotNull {
				r.refuse(allowNull(s.name, column.Name), "column %s is NOT NULL, and the source has no such column", column.Name)
			}
			continue
		}
		switch source := &s.layout.Columns[s.sources[i]]; fitOf(source, column.Type) {
		case fitsNone:
			r.refuse(retype(s.name, column.Name, source), "column %s is %s, which cannot hold the source's %s", column.Name, column.Type, source.Type)
		case fitsSome:
			r.warn(retype(s.name, column.Name, source),
				"column %s is %s, which is narrower than the source's %s; a value that does not fit makes a bad row", column.Name, column.Type, source.Type)
		case fitsAll:
		}
	}
}

func allowNull(table, column string) string {
	return fmt.Sprintf("ALTER TABLE %s CHANGE COLUMN %s NULL;", client.Quote(table), client.Quote(column))
}

// retype returns the advice to rename a column. Changing its type would need a project setting, and would make the streaming
// tunnel unusable.
func retype(table, column string, source *record.Column) string {
	return fmt.Sprintf("ALTER TABLE %s CHANGE COLUMN %s RENAME TO %s; at its next start the task adds the column anew, as %s",
		client.Quote(table), client.Quote(column), client.Quote(column+"_old"), typeOf(source))
}
