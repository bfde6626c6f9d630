package oms

import (
	"regexp"
	"slices"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Truncates matches a TRUNCATE statement, for the formats whose messages do not say which kind of DDL they hold.
var Truncates = regexp.MustCompile(`(?i)^(\s|/\*([^*]|\*+[^*/])*\*+/)*truncate\s`)

func (o *oms) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	return format.DecodeObject(events, m, o.read)
}

func (*oms) Tombstone(m *message.Message) format.Event { return format.ReadTableKey(m.Key) }

func (*oms) Statement(m *message.Message) (format.Event, string) {
	body, _ := format.Parse(nil, m.Value)
	return readMetadata(body.Get("allMetaData")), body.Get("postStruct").Get("ddl").Str()
}

func (o *oms) read(events []format.Event, m *message.Message, body jsonscan.Value) ([]format.Event, error) {
	var kind, metadata, before, after jsonscan.Value
	for name, value := range body.Members() {
		switch name {
		case "recordType":
			kind = value
		case "allMetaData":
			metadata = value
		case "prevStruct":
			before = value
		case "postStruct":
			after = value
		}
	}
	if !kind.IsString() {
		return events, format.NotOf("oms", "recordType")
	}
	op, rows, err := format.ParseType(kind.Str())
	if !rows && (kind.Str() != "DDL" || !Truncates.MatchString(after.Get("ddl").Str())) {
		return events, err
	}
	event := readMetadata(metadata)
	event.Op = op
	if op == 0 {
		return format.AddTruncate(events, event.Table, event.Schema)
	}
	beforeRoom, afterRoom, _ := format.Spare(events)
	event.Before, err = o.image(beforeRoom, "prevStruct", before)
	if err != nil {
		return events, err
	}
	event.After, err = o.image(afterRoom, "postStruct", after)
	if err != nil {
		return events, err
	}
	return format.AddExact(events, event, m, "prevStruct", "postStruct")
}

func readMetadata(metadata jsonscan.Value) (event format.Event) {
	hasTenant := false
	for name, value := range metadata.Members() {
		switch name {
		case "db":
			event.Table.DB = value.Text()
		case "table_name":
			event.Table.Name = value.Text()
		case "dbType":
			hasTenant = strings.HasPrefix(value.Str(), "OB") || strings.HasPrefix(value.Str(), "OCEANBASE")
		case "record_primary_key":
			if value.Str() != "" {
				event.Key = strings.SplitN(value.Str(), keySeparator, format.MaxColumns)
			}
		}
	}
	if tenant, database, found := strings.Cut(event.Table.DB, "."); found && hasTenant {
		event.Schema, event.Table.DB = tenant, database
	}
	return event
}

// image reads a row, and takes out the types that the variant DefaultExtendColumnType puts among its columns.
func (o *oms) image(room []format.Field, name string, object jsonscan.Value) ([]format.Field, error) {
	fields, err := format.Fields(room, name, object)
	at := slices.IndexFunc(fields, func(f format.Field) bool { return f.Name == typesMember && f.JSON[0] == '{' })
	if at < 0 {
		return fields, err
	}
	declared, err := o.types.Get(fields[at].JSON, func(text string) (format.Declared, error) {
		return format.Declare(jsonscan.Of(text).Members(), func(column string, entry jsonscan.Value) *record.Column {
			return Column(column, entry.Get("schemaType").Str())
		})
	})
	fields = slices.Delete(fields, at, at+1)
	declared.Apply(fields, 0)
	return fields, err
}

func (*oms) Value(field *format.Field, column *record.Column) (record.Value, error) {
	return format.ReadLoosely(field, column, ReadValue)
}
