package shareplex

import (
	"errors"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

func (sharePlex) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	return format.DecodeObject(events, m, read)
}

func (sharePlex) Tombstone(m *message.Message) format.Event { return format.ReadTableKey(m.Key) }

func (sharePlex) Statement(m *message.Message) (format.Event, string) {
	body, _ := format.Parse(nil, m.Value)
	return identify(body.Get("meta"), m.Key), body.Get("sql").Get("ddl").Str()
}

func (sharePlex) Value(field *format.Field, column *record.Column) (record.Value, error) {
	return format.ReadLoosely(field, column, oms.ReadValue)
}

func read(events []format.Event, m *message.Message, body jsonscan.Value) ([]format.Event, error) {
	meta := body.Get("meta")
	op, event := meta.Get("op"), identify(meta, m.Key)
	beforeRoom, afterRoom, _ := format.Spare(events)
	var err error
	switch op.Str() {
	case "ins":
		event.Op = record.Insert
		event.After, err = format.Fields(afterRoom, "data", body.Get("data"))
	case "del":
		event.Op = record.Delete
		event.Before, err = format.Fields(beforeRoom, "data", body.Get("data"))
	case "upd":
		// millrace and OMS put the whole old row in "key", but SharePlex itself may put only the key's columns there.
		event.Op, event.Partial = record.Update, m.Header(message.HeaderRun) == nil
		event.Before, event.After, err = readUpdate(beforeRoom, body)
	case "ddl":
		if oms.Truncates.MatchString(body.Get("sql").Get("ddl").Str()) {
			return format.AddTruncate(events, event.Table, "")
		}
		return events, nil
	case "":
		err = format.NotOf("shareplex", "meta.op")
	default:
		err = format.UnknownType(op.Str())
	}
	if err != nil {
		return events, err
	}
	return format.AddExact(events, event, m, "data", "data")
}

func readUpdate(room []format.Field, body jsonscan.Value) (before, after []format.Field, err error) {
	before, err = format.Fields(room, "key", body.Get("key"))
	if err != nil {
		return nil, nil, err
	}
	data := body.Get("data")
	if len(before) == 0 || data.IsNull() {
		return nil, nil, errors.New(`an update needs its old row in "key", and its changes in "data"`)
	}
	changed, err := format.Fields(nil, "data", data)
	return before, format.Overlay(before, changed), err
}

// identify returns an event with the table and the names of its key. The body names no key, and joins the database and the
// table with a dot that either may contain, so a key that millrace wrote says more.
func identify(meta jsonscan.Value, key []byte) (event format.Event) {
	name, keyed := meta.Get("table").Text(), format.ReadTableKey(key)
	if keyed.Table.Name != "" && keyed.Table.DB+"."+keyed.Table.Name == name {
		event.Table, event.Key = keyed.Table, format.FieldNames(nil, keyed.Before)
	} else if parts := strings.SplitN(name, ".", 2); len(parts) == 2 {
		event.Table = record.TableName{DB: parts[0], Name: parts[1]}
	} else {
		event.Table.Name = name
	}
	return event
}
