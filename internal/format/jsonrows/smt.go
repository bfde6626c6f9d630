package jsonrows

// OMS's DebeziumSmt is the row in the spelling of its Debezium formats, with a member that says whether the row was deleted.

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

const deletedMember = "__deleted"

type smt struct{ *debezium.ConnectRows }

// NewSMT returns the format DebeziumSmt.
func NewSMT(options format.Options) format.Format { return smt{debezium.NewConnectRows(options)} }

type smtEncoder struct {
	encoder
	table *record.Table
	// namesake is the position of a column named deletedMember, or -1.
	namesake int
}

func (smt) Encoder(table *record.Table) format.Encoder {
	namesake := slices.IndexFunc(table.Columns, func(c record.Column) bool { return c.Name == deletedMember })
	return smtEncoder{encoder{format.NewRowWriter(table, debezium.AppendAsOMS)}, table, namesake}
}

func (e smtEncoder) Change(out *format.Buffer, change *record.Change) {
	exact := out.Exact()
	var key []byte
	var headers []message.Header
	row, image, end := change.Row(), format.After, `,"`+deletedMember+`":"false"}`
	if change.Op == record.Delete {
		image, end = format.Before, `,"`+deletedMember+`":"true"}`
	}
	if e.rows.Key != nil {
		key = out.Keep(e.rows.AppendKey(out.Room(), row, nil))
	} else if change.Op == record.Update {
		headers = []message.Header{{Key: HeaderBefore, Value: out.Keep(e.rows.AppendRow(out.Room(), change.Before, format.Before, &exact))}}
	}
	if e.namesake >= 0 {
		out.Losses = append(out.Losses, format.Loss{Image: image, Column: &e.table.Columns[e.namesake], Null: true, Why: "any value under that name"})
		row = slices.Clone(row)
		row[e.namesake] = record.Value{}
	}
	body := e.rows.AppendRow(out.Room(), row, image, &exact)
	out.Add(key, out.Keep(append(body[:len(body)-1], end...)), append(headers, exact.Headers()...)...)
}

func (e smtEncoder) Imported(out *format.Buffer, row record.Row, _ *record.Origin) {
	e.Change(out, &record.Change{Op: record.Insert, After: row})
}

func (smt) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	if m.Value == nil {
		return events, nil
	}
	index := jsonscan.NewIndex()
	defer index.Release()
	beforeRoom, afterRoom, lastKey := format.Spare(events)
	before, err := parseRow(index, beforeRoom, m.Header(HeaderBefore))
	if err != nil {
		return events, fmt.Errorf("the header %s: %w", HeaderBefore, err)
	}
	row, err := parseRow(index, afterRoom, m.Value)
	if err != nil {
		return events, err
	}
	if format.Find(row, deletedMember) == nil {
		return events, errors.New(`it has no "` + deletedMember + `", so it is not in the format debezium-smt; plain rows take the format json`)
	}
	deleted := debezium.IsDeleted(row)
	row = slices.DeleteFunc(row, func(f format.Field) bool { return f.Name == deletedMember })
	debezium.MarkAsOMS(before)
	debezium.MarkAsOMS(row)
	event := format.Event{Op: record.Insert, Before: before, After: row}
	event.Key = format.FieldNames(lastKey, format.KeyFields(index, new(format.KeyRoom), m.Key))
	if slices.ContainsFunc(event.Key, func(name string) bool { return format.Find(row, name) == nil }) {
		event.Key = nil // the key is something else than columns of the row
	}
	if deleted {
		event.Op, event.Before = record.Delete, slices.Clone(row)
	} else if before != nil {
		event.Op = record.Update
	}
	return format.AddExact(events, event, m, "value", "value")
}

// Tombstone implements format.TombstoneReader. OMS sends none, but an operator may, to clear a key of a compacted topic.
func (smt) Tombstone(m *message.Message) format.Event {
	key := slices.Clone(format.KeyFields(nil, new(format.KeyRoom), m.Key))
	debezium.MarkAsOMS(key)
	return format.Event{Op: record.Delete, Before: key}
}
