package dataworks

import (
	"cmp"

	"github.com/tidwall/gjson"

	"millrace/internal/format"
	"millrace/internal/format/oms"
	"millrace/internal/message"
	"millrace/internal/record"
)

// schema is what a message's schema part says, in either layout.
type schema struct {
	table    record.TableName
	declared format.Declared
	key      []string
}

func parseSchema(text string) (s schema, err error) {
	part := gjson.Parse(text)
	source := part.Get("source")
	s.table.DB = cmp.Or(source.Get("dbName").Str, source.Get("schema").Str, source.Get("schemaName").Str)
	s.table.Name = cmp.Or(source.Get("table").Str, source.Get("tableName").Str)
	for name, value := range format.Members(part) {
		switch name {
		case "pk", "primaryKey":
			s.key, err = format.Names(name, value)
		case "column", "dataColumn":
			s.declared, err = parseColumns(name, value)
		}
		if err != nil {
			break
		}
	}
	return s, err
}

func parseColumns(member string, list gjson.Result) (format.Declared, error) {
	if list.Type == gjson.Null {
		return nil, nil
	}
	if !list.IsArray() {
		return nil, format.Wrong(member, list, "an array")
	}
	entries := func(yield func(string, gjson.Result) bool) {
		list.ForEach(func(_, entry gjson.Result) bool { return yield(entry.Get("name").Str, entry.Get("type")) })
	}
	return format.Declare(entries, func(name string, kind gjson.Result) *record.Column {
		if member == "dataColumn" && kind.Str == "DATE" {
			// DataWorks has this one type for every date and time.
			return oms.Column(name, "DATETIME")
		}
		return oms.Column(name, kind.Str)
	})
}

func (s *schema) image(name string, image gjson.Result) ([]format.Field, error) {
	if image.Type != gjson.Null && !image.IsObject() {
		return nil, format.Wrong(name, image, "an object")
	}
	for member, row := range format.Members(image) {
		if member == "data" || member == "dataColumn" {
			fields, err := format.Fields(name, row)
			s.declared.Apply(fields, 0)
			return fields, err
		}
	}
	return nil, nil
}

// parseOp also knows the two messages into which DataWorks may divide an update. The first has the old row
// and no sign of whether the key changes, so it is a delete.
func parseOp(name string, hasBefore bool) (op record.Op, rows bool, err error) {
	switch {
	case name == "UPDATE_BEFOR" || name == "UPDATE_BEFORE":
		return record.Delete, true, nil
	case name == "UPDATE_AFTER" && hasBefore:
		return record.Update, true, nil
	case name == "UPDATE_AFTER":
		return record.Insert, true, nil
	default:
		return format.ParseType(name)
	}
}

func (d *dataworks) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	if m.Value == nil {
		return events, nil
	}
	body, err := format.Parse(m.Value)
	if err != nil {
		return events, err
	}
	var schemaPart, payload, kind, before, after gjson.Result
	for name, value := range format.Members(body) {
		switch name {
		case "schema":
			schemaPart = value
		case "payload":
			payload = value
		}
	}
	for name, value := range format.Members(payload) {
		switch name {
		case "op":
			kind = value
		case "before":
			before = value
		case "after":
			after = value
		}
	}
	if kind.Type != gjson.String {
		return events, format.NotOf("dataworks", "payload.op")
	}
	op, rows, err := parseOp(kind.Str, before.IsObject())
	if !rows {
		return events, err
	}
	s, err := d.schemas.Get(schemaPart.Raw, parseSchema)
	if err != nil {
		return events, err
	}
	if op == 0 {
		return append(events, format.Event{Table: s.table}), nil
	}
	event := format.Event{Table: s.table, Op: op, Key: s.key}
	if event.Before, err = s.image("before", before); err != nil {
		return events, err
	}
	if event.After, err = s.image("after", after); err != nil {
		return events, err
	}
	return format.AddExact(events, event, m, "before", "after")
}

func (*dataworks) Value(field *format.Field, column *record.Column) (record.Value, error) {
	return format.ReadLoosely(field, column, oms.ReadValue)
}
