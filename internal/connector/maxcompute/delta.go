package maxcompute

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/record"
)

// HoldsCurrentRows implements warehousesink.Upserter.
func (t *target) HoldsCurrentRows(ctx context.Context, source record.TableName) (bool, error) {
	held, err := t.describe(ctx, t.Name(source))
	return held != nil && held.PrimaryKey != nil, err
}

// Retypes implements warehousesink.Upserter.
func (t *target) Retypes(before, after *record.Column) bool { return typeOf(before) != typeOf(after) }

// addPrimaryKey gives the shape the source's key, without the partition keys, which MaxCompute adds to it by itself.
func (s *shape) addPrimaryKey() {
	for _, source := range s.layout.Key {
		i := slices.Index(s.sources, source)
		if i < 0 {
			continue
		}
		s.primary, s.columns[i].NotNull = append(s.primary, i), true
		if !s.columns[i].Type.Hashable() {
			s.columns[i].Type = client.Type{Kind: client.String}
		}
	}
}

func (s *shape) primaryKey() (names []string) {
	for _, i := range s.primary {
		names = append(names, s.columns[i].Name)
	}
	return names
}

func (s *shape) hasKeyOf(held *client.Table) bool {
	return slices.Equal(slices.Sorted(slices.Values(s.primaryKey())), slices.Sorted(slices.Values(held.PrimaryKey)))
}

// outdates reports whether the table is a Delta table that millrace made for another key or other types. Neither can be altered,
// so once a reload has emptied the table, it is made anew.
func (s *shape) outdates(held *client.Table) bool {
	if held == nil || !held.Own || held.PrimaryKey == nil || !s.layout.CurrentRows {
		return false
	}
	return !s.hasKeyOf(held) || slices.ContainsFunc(s.columns, func(c client.Column) bool {
		i := find(held.Columns, c.Name)
		return i >= 0 && held.Columns[i].Type != c.Type
	})
}

// dropIfOutdated never removes a row.
func (t *target) dropIfOutdated(ctx context.Context, wanted *shape, held *client.Table) (dropped bool, err error) {
	if !wanted.outdates(held) {
		return false, nil
	}
	hasRows, err := t.client.HasRows(ctx, held)
	if err == nil && !hasRows {
		t.Log.Info("creating an empty Delta table anew, with the source's present key and types", "table", held.Name)
		dropped, err = true, t.client.DropTable(ctx, held.Name)
	}
	return dropped, t.client.Explain("replace table "+held.Name, err)
}

// checkDelta reports why a Delta table, or the existing table held if it is not nil, cannot hold the source's current rows.
func (s *shape) checkDelta(r *report, held *client.Table) {
	const replace = "drop or rename it, so that the task creates a Delta table; if the task has run, also `millrace resync` the table"
	for _, column := range s.columns {
		if client.IsHidden(column.Name) {
			r.refuse("rename it with a transform", "it has a column %s, and the upsert tunnel needs that name", column.Name)
		}
	}
	switch {
	case s.primary == nil:
		r.refuse("take one out of sink.partitionBy", "each column of its key would be a partition key, and a Delta table needs a primary key besides")
	case held == nil || held.Unwritable != "":
	case held.PrimaryKey == nil:
		r.refuse(replace, "it is no Delta table with a primary key, and sink.changeLog: false needs one")
	case !s.hasKeyOf(held):
		r.refuse(replace, "its primary key is (%s), and the source's rows need (%s)", strings.Join(held.PrimaryKey, ", "), strings.Join(s.primaryKey(), ", "))
	default:
		for _, i := range s.primary {
			s.checkKeyType(r, i, held, replace)
		}
	}
}

func (s *shape) checkKeyType(r *report, i int, held *client.Table, fix string) {
	at := find(held.Columns, s.columns[i].Name)
	if at < 0 {
		return
	}
	column, source := held.Columns[at], &s.layout.Columns[s.sources[i]]
	textual := slices.Contains([]client.Kind{client.String, client.Varchar, client.Char, client.Binary}, column.Type.Kind)
	about := fmt.Sprintf("column %s of its primary key is %s", column.Name, column.Type)
	if !column.Type.Hashable() {
		r.refuse(fix, "%s, which the upsert tunnel cannot hash", about)
	} else if !textual && (source.Type == record.TypeText || source.Type == record.TypeOpaque) {
		r.refuse(fix, "%s, in which different texts of the source, such as 1 and 01, would be one key", about)
	}
}
