package warehousesink

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// logColumns lead each row of a change log, under the names that DataWorks gives them.
var logColumns = []record.Column{
	{Name: "_sequence_id_", Type: record.TypeInt, Native: "bigint", Nullable: true},
	letterColumn("_operation_type_"),
	{Name: connector.EventTime, Type: record.TypeInt, Native: "bigint", Nullable: true},
	letterColumn("_before_image_"),
	letterColumn("_after_image_"),
}

func letterColumn(name string) record.Column {
	return record.Column{Name: name, Type: record.TypeText, Native: "varchar", Length: 1, Charset: "utf8mb4", Nullable: true}
}

// keptVersions is how many versions of one table stay open.
const keptVersions = 16

// route maps one version of a source table to its warehouse table and partitions.
type route struct {
	source *record.Table
	key    []int
	layout *Layout
	levels []level
	table  Table
	// locating caches locators.
	locating []int
}

func newRoute(source *record.Table, options connector.WarehouseOptions, inexactOldRows bool) (*route, *fault.Problem) {
	r := &route{source: source, key: source.Key(), layout: &Layout{
		Source: source.TableName, ChangeLog: !options.PlainRows && !options.CurrentRows, CurrentRows: options.CurrentRows,
	}}
	problem := func(format string, args ...any) *fault.Problem {
		return fault.New("table "+source.String(), format, args...)
	}
	if r.layout.ChangeLog {
		for _, own := range logColumns {
			if source.ColumnIndex(own.Name) >= 0 {
				return nil, problem("it has a column %s, and the change log needs that name", own.Name).WithFix("rename the column with a transform")
			}
		}
		r.layout.Columns = slices.Clone(logColumns)
	}
	lead := len(r.layout.Columns)
	for _, column := range source.Columns {
		column.Nullable = true
		r.layout.Columns = append(r.layout.Columns, column)
	}
	if r.layout.ChangeLog || r.layout.CurrentRows {
		for _, column := range r.key {
			r.layout.Key = append(r.layout.Key, lead+column)
		}
	}
	for _, by := range options.PartitionBy {
		l, field := level{PartitionField: by, at: source.ColumnIndex(by.Column)}, Field{Name: by.Name, Column: -1}
		if l.at >= 0 {
			l.column = &source.Columns[l.at]
		}
		switch {
		case l.at >= 0 && by.Unit == "":
			field.Column = lead + l.at // the name stays the task's, since the column may come late and in another case
		case by.Unit != "" && source.ColumnIndex(by.Name) >= 0:
			return nil, problem("it has a column %s, and sink.partitionBy gives a partition that name", by.Name).
				WithFix("rename the column with a transform or, before the first run, the partition, as in %s_part=%s(%s)", by.Name, by.Unit, by.Column)
		case l.at >= 0 && !holdsTimes(l.column):
			return nil, problem("sink.partitionBy takes the %s of column %s, which is of type %s", by.Unit, by.Column, l.column.Type).
				WithFix("name a column that holds dates or times, or use %s(%s)", by.Unit, connector.EventTime)
		}
		r.levels, r.layout.Partition = append(r.levels, l), append(r.layout.Partition, field)
	}
	r.locating = r.locators()
	return r, r.checkCurrentRows(inexactOldRows)
}

// LayoutOf returns the layout in which a Target gets a table's rows.
func LayoutOf(source *record.Table, options connector.WarehouseOptions) (*Layout, error) {
	r, problem := newRoute(source, options, false)
	if problem != nil {
		return nil, problem
	}
	return r.layout, nil
}

// missingColumns only warns once the task has run: a table that came without the column has all of its rows in one partition.
func (r *route) missingColumns(firstRun bool) (problems []*fault.Problem) {
	for _, l := range r.levels {
		if l.column != nil || l.Column == connector.EventTime {
			continue
		}
		problem := fault.New("table "+r.source.String(), "it has no column %s, which sink.partitionBy names", l.Column).
			WithFix("name a column that every table has, or day(%s); or give this table a task of its own", connector.EventTime)
		if !firstRun {
			problem = problem.AsWarning()
		}
		problems = append(problems, problem)
	}
	return problems
}

func (r *route) partitionNames() string {
	names := make([]string, len(r.levels))
	for i, l := range r.levels {
		names[i] = l.Name
	}
	return strings.Join(names, ", ")
}

// route opens the table in the warehouse, the first time that it is asked for.
func (s *Sink) route(ctx context.Context, source *record.Table) (*route, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.past.Dropped) > 0 {
		delete(s.past.Dropped, s.target.Name(source.TableName))
	}
	if r := s.routes[source]; r != nil {
		return r, nil
	}
	// The import and the stream each have their own copy of a schema, and merged shards have one each.
	versions := s.versions[source.TableName]
	if i := slices.IndexFunc(versions, func(r *route) bool { return sameShape(r.source, source) }); i >= 0 {
		s.routes[source] = versions[i]
		return versions[i], nil
	}
	options, err := s.optionsFor(ctx, source.TableName)
	if err != nil {
		return nil, err
	}
	r, problem := newRoute(source, options, s.config.InexactOldRows)
	if problem != nil {
		return nil, problem
	}
	r.table, err = s.target.Open(ctx, r.layout)
	if err != nil {
		return nil, err
	}
	if missing := r.missingColumns(false); missing != nil && source.Columns != nil {
		s.config.Log.Warn("rows go to the partition of NULL", "reason", missing[0].Error())
	}
	if len(versions) == keptVersions {
		maps.DeleteFunc(s.routes, func(_ *record.Table, old *route) bool { return old == versions[0] })
		versions = slices.Delete(versions, 0, 1)
	}
	s.routes[source], s.versions[source.TableName] = r, append(versions, r)
	return r, nil
}

func sameShape(a, b *record.Table) bool {
	return reflect.DeepEqual(a.Columns, b.Columns) && slices.Equal(a.Key(), b.Key())
}
