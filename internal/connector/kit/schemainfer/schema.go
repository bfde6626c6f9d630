package schemainfer

import (
	"cmp"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/formats"
	"millrace/internal/record"
)

// A table's name has a database and no schema, so a table takes the rows of only one schema: the first that it meets. A table
// of that name in another schema goes to the database DB_SCHEMA, if the sink keeps that apart.

func apart(name record.TableName, schema string) record.TableName {
	return record.TableName{DB: name.DB + "_" + schema, Name: name.Name}
}

// destination returns the table for the rows of a message's table.
func (in *Intake) destination(name record.TableName, schema string) record.TableName {
	owner := func(name record.TableName) string {
		if t := in.tables[name]; t != nil {
			return t.Schema
		}
		return in.claims[name].Schema
	}
	// Only Debezium's topics are sure to have no DDL, which would name the first table.
	if schema == "" || owner(name) == schema || cmp.Or(in.config.Options.Format, formats.Default) != "debezium" {
		return name
	}
	other, namer := apart(name, schema), in.config.Namer
	if owner(other) == schema || owner(name) != "" && namer != nil && namer.SinkName(other) != namer.SinkName(name) {
		return other
	}
	return name
}

// versionOf returns the current version of an event's destination, or nil.
func (in *Intake) versionOf(e *format.Event) *version {
	v := in.versions[e.Table]
	if e.Schema != "" && (v == nil || v.schema != e.Schema) {
		if other := in.versions[apart(e.Table, e.Schema)]; other != nil && other.schema == e.Schema {
			return other
		}
	}
	return v
}

// selects reports whether a message's table belongs to the task. A pattern may name the schema in place of the database.
func (in *Intake) selects(name record.TableName, schema string) bool {
	selection := in.config.Selection
	if schema == "" {
		return selection.Has(name)
	}
	bySchema := record.TableName{DB: schema, Name: name.Name}
	allowed := connector.Selection{Exclude: selection.Exclude, Reserved: selection.Reserved}
	return (selection.Has(name) || selection.Has(bySchema)) && allowed.Has(name) && allowed.Has(bySchema)
}

// keepSchema fails if a message comes from another schema than the table's earlier rows. The error stops the task rather than
// rejecting one message, since every row of the other schema's table would be bad.
func (t *table) keepSchema(schema string) error {
	switch {
	case schema == "" || schema == t.Schema:
	case t.Schema == "":
		t.Schema = strings.Clone(schema)
	default:
		return t.problem("it has the rows of %s.%s, and those of %s.%[2]s would overwrite them", t.Schema, t.name.Name, schema).
			WithFix("add %s.%s to source.exclude, and read it with another task that has it in source.tables; "+
				"or, in the format debezium, route %s to another table with a transform; "+
				"if the schema was only renamed, run `millrace reset`", schema, t.name.Name, apart(t.name, schema))
	}
	return nil
}
