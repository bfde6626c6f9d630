// Package jsonrows is the format in which a message's value is a row, and a delete is a tombstone.
package jsonrows

import (
	"errors"
	"fmt"
	"slices"

	"millrace/internal/format"
	"millrace/internal/format/debezium"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// HeaderBefore holds the old row of an update or a delete in a table with no key, where nothing else could
// say which row is meant.
const HeaderBefore = "millrace-before"

var errNoColumns = errors.New("the row has no columns")

type jsonRows struct{ connect *debezium.ConnectRows }

// New returns the format.
func New(options format.Options) format.Format { return jsonRows{debezium.NewConnectRows(options)} }

type encoder struct{ rows *format.RowWriter }

func (jsonRows) Encoder(table *record.Table) format.Encoder {
	return encoder{format.NewRowWriter(table, format.AppendPlain)}
}

func (e encoder) Change(out *format.Buffer, change *record.Change) {
	exact := out.Exact()
	var key, value []byte
	var headers []message.Header
	before, after := format.Images(change)
	switch {
	case e.rows.Key != nil && after == nil:
		key = out.Keep(e.rows.AppendKey(out.Room(), before, &exact))
	case e.rows.Key != nil:
		key = out.Keep(e.rows.AppendKey(out.Room(), after, nil))
	case before != nil:
		headers = []message.Header{{Key: HeaderBefore, Value: out.Keep(e.rows.AppendRow(out.Room(), before, format.Before, &exact))}}
	}
	if after != nil {
		value = out.Keep(e.rows.AppendRow(out.Room(), after, format.After, &exact))
	}
	out.Add(key, value, append(headers, exact.Headers()...)...)
}

func (e encoder) Imported(out *format.Buffer, row record.Row, _ *record.Origin) {
	e.Change(out, &record.Change{Op: record.Insert, After: row})
}

func (encoder) Truncate(out *format.Buffer, _ *record.Origin) { out.Add(nil, nil) }

func (encoder) DDL(*format.Buffer, *record.DDL, *record.Origin) {}

func parseRow(index *jsonscan.Index, room []format.Field, text []byte) ([]format.Field, error) {
	if text == nil {
		return nil, nil
	}
	object, err := format.Parse(index, text)
	if err != nil {
		return nil, err
	}
	fields, err := format.Fields(room, "the row", object)
	if err == nil && len(fields) == 0 {
		err = errNoColumns
	}
	return fields, err
}

func (j jsonRows) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	index := jsonscan.NewIndex()
	defer index.Release()
	beforeRoom, afterRoom, lastKey := format.Spare(events)
	before, err := parseRow(index, beforeRoom, m.Header(HeaderBefore))
	if err != nil {
		return events, fmt.Errorf("the header %s: %w", HeaderBefore, err)
	}
	event := format.Event{Op: record.Delete, Before: before}
	var key []format.Field
	foreign := m.Header(message.HeaderRun) == nil
	switch {
	case foreign:
		event.After, err = j.foreignRow(index, afterRoom, m)
		event.Suspicion = j.connect.MarkUnavailable(event.After)
		key, event.BareKey = j.connect.Key(index, new(format.KeyRoom), m.Key)
	case m.Unframed:
		event.After, err = j.ownAvroRow(index, afterRoom, m)
		key, _ = j.connect.Key(index, new(format.KeyRoom), m.Key)
	default:
		event.After, err = parseRow(index, afterRoom, m.Value)
		key = format.KeyFields(index, new(format.KeyRoom), m.Key)
	}
	if err != nil {
		return events, err
	}
	event.Key = format.FieldNames(lastKey, key)
	switch row := event.After; {
	case foreign && debezium.IsDeleted(row):
		// Beside the key, such a row may hold fillers in place of the old values.
		event.Before = format.WithKeyFields(slices.Clone(row), key)
	case row != nil && before != nil:
		event.Op = record.Update
	case row != nil:
		event.Op, event.After = record.Insert, format.WithKeyFields(row, key)
	case before != nil, event.BareKey != nil:
	case key != nil:
		event.Before = slices.Clone(key)
	case len(m.Key) == 0:
		return events, nil
	default:
		return events, errors.New("it is a tombstone whose key is neither columns nor one value, so it does not say which row to delete")
	}
	return format.AddExact(events, event, m, "key", "value")
}

// ownAvroRow is parseRow for a row that a millrace task wrote as Avro. Each field is a column, whatever its name.
func (j jsonRows) ownAvroRow(index *jsonscan.Index, room []format.Field, m *message.Message) ([]format.Field, error) {
	if m.Value == nil {
		return nil, nil
	}
	fields, err := j.connect.Row(index, room, m.Value)
	for i := range fields {
		fields[i].Auxiliary = false
	}
	return fields, err
}

// foreignRow is parseRow for a message that no millrace task has written.
func (j jsonRows) foreignRow(index *jsonscan.Index, room []format.Field, m *message.Message) ([]format.Field, error) {
	if m.Value == nil {
		return nil, nil
	}
	fields, err := j.connect.Row(index, room, m.Value)
	if err == nil && fields != nil && len(fields) == 0 {
		err = errNoColumns
	}
	return fields, err
}

func (j jsonRows) Value(field *format.Field, column *record.Column) (record.Value, error) {
	if field.Dialect != 0 || field.Unavailable {
		return j.connect.Value(field, column)
	}
	return format.ReadLoosely(field, column, format.Convert)
}

// Doubt implements format.Doubter, for the rows that Debezium has unwrapped.
func (j jsonRows) Doubt(field *format.Field) error { return j.connect.Doubt(field) }
