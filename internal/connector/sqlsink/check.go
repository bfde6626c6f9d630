package sqlsink

import (
	"strings"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// Collisions reports source tables that would share one sink table. sinkName folds a name as the sink does.
func Collisions(where string, tables []*record.Table, sinkName func(record.TableName) string) []*fault.Problem {
	var problems []*fault.Problem
	taken := map[string]record.TableName{}
	for _, table := range tables {
		name := sinkName(table.TableName)
		if other, collides := taken[name]; collides {
			problems = append(problems, fault.New(where, "%s and %s would both be written to %s", other, table, name).
				WithFix("exclude one of them, or give each its own task and database"))
		}
		taken[name] = table.TableName
	}
	return problems
}

// Mismatches reports what keeps a table that the user made from holding the source's rows.
// distinguishes says whether a sink column keeps apart all values that the source column does.
func Mismatches(where string, source, sink *record.Table, distinguishes func(source, sink *record.Column) bool) []*fault.Problem {
	var problems []*fault.Problem
	for _, column := range source.Columns {
		if sink.ColumnIndex(column.Name) < 0 {
			problems = append(problems, fault.New(where, "table %s lacks the source's column %s", sink.Name, column.Name).
				WithFix("add the column, or drop the table so that millrace creates it"))
		}
	}
	// An index implies another if any two rows that it keeps apart, the other keeps apart too.
	implies := func(ours, theirs record.Index) bool {
		for _, part := range ours.Parts {
			if !hasPart(theirs, part, func() bool {
				c, d := source.ColumnIndex(part.Column), sink.ColumnIndex(part.Column)
				return part.Column == "" && ours.Name == theirs.Name || c >= 0 && d >= 0 && distinguishes(&source.Columns[c], &sink.Columns[d])
			}) {
				return false
			}
		}
		return true
	}
	key := source.KeyIndex()
	hasKey := key == nil
	for _, theirs := range sink.UniqueIndexes() {
		implied := false
		for _, ours := range source.UniqueIndexes() {
			implied = implied || implies(ours, theirs)
		}
		if !implied {
			problems = append(problems, fault.New(where, "table %s has the unique key %s, which is stricter than any key of the source, "+
				"so that one row would replace another", sink.Name, theirs.Name).
				WithFix("make that key a plain index, or give its columns the source's definitions"))
		}
		hasKey = hasKey || len(theirs.Parts) == len(key.Parts) && (!implied || implies(*key, theirs))
	}
	if !hasKey {
		problems = append(problems, fault.New(where, "table %s lacks the source's key %s, so that rows would be doubled", sink.Name, key.Name).
			WithFix("add that key, or drop the table so that millrace creates it"))
	}
	return problems
}

func hasPart(index record.Index, want record.IndexPart, alike func() bool) bool {
	for _, part := range index.Parts {
		if strings.EqualFold(part.Column, want.Column) && (part.Prefix == 0 || want.Prefix > 0 && part.Prefix >= want.Prefix) {
			return alike()
		}
	}
	return false
}
