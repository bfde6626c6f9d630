package maxwell

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"millrace/internal/format"
	"millrace/internal/message"
	"millrace/internal/record"
)

// dialectOMS marks the fields of a message whose "xid" is a string. Its values follow the rules of OMS.
const dialectOMS = 1

func parseType(name string) (op record.Op, rows bool, err error) {
	switch name {
	case "insert", "bootstrap-insert":
		return record.Insert, true, nil
	case "update":
		return record.Update, true, nil
	case "delete":
		return record.Delete, true, nil
	case "bootstrap-start", "bootstrap-complete", "table-create", "table-alter", "table-drop",
		"database-create", "database-alter", "database-drop":
		// A bootstrap may be of some rows only, so its start voids none.
		return 0, false, nil
	default:
		return format.ParseType(name)
	}
}

func (*maxwell) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	if m.Value == nil {
		return events, nil
	}
	body, err := format.Parse(m.Value)
	if err != nil {
		return events, err
	}
	var event format.Event
	var kind, data, old, key gjson.Result
	var dialect uint8
	for name, value := range format.Members(body) {
		switch name {
		case "database":
			event.Table.DB = value.Str
		case "table":
			event.Table.Name = value.Str
		case "type":
			kind = value
		case "data":
			data = value
		case "old":
			old = value
		case "primary_key_columns":
			key = value
		case "xid":
			if value.Type == gjson.String {
				dialect = dialectOMS
			}
		}
	}
	if kind.Type != gjson.String {
		return events, format.NotOf("maxwell", "type")
	}
	var rows bool
	if event.Op, rows, err = parseType(kind.Str); !rows {
		return events, err
	}
	if event.Op == 0 {
		return append(events, event), nil
	}
	if err := readImages(&event, data, old, dialect); err != nil {
		return events, err
	}
	if event.Key, err = format.Names("primary_key_columns", key); err != nil {
		return events, err
	}
	if event.Key == nil {
		event.Key = keyNames(m.Key, event.After)
	}
	return format.AddExact(events, event, m, "data", "data")
}

func readImages(event *format.Event, data, old gjson.Result, dialect uint8) error {
	row, err := format.Fields("data", data)
	if err != nil {
		return err
	}
	changed, err := format.Fields("old", old)
	if dialect != 0 {
		format.Declared(nil).Apply(row, dialect)
		format.Declared(nil).Apply(changed, dialect)
	}
	if event.After = row; event.Op == record.Delete {
		event.Before = row
	} else if event.Op == record.Update && changed != nil {
		event.Before = format.Overlay(row, changed)
	}
	return err
}

// keyNames reads a key in either of Maxwell's layouts. Those have names in lower case, and the row the true ones.
func keyNames(key []byte, row []format.Field) (names []string) {
	complete := true
	add := func(name string) {
		at := slices.IndexFunc(row, func(f format.Field) bool { return strings.EqualFold(f.Name, name) })
		if complete = complete && at >= 0 && len(names) < len(row); complete {
			names = append(names, row[at].Name)
		}
	}
	// These look-ups neither recurse nor need valid JSON.
	parsed := gjson.Parse(record.Borrow(key).Text())
	for name := range format.Members(parsed) {
		if column, found := strings.CutPrefix(name, keyPrefix); found && complete {
			add(column)
		}
	}
	if parsed.IsArray() {
		parsed.Get("2").ForEach(func(_, part gjson.Result) bool {
			for name := range format.Members(part) {
				add(name)
				break
			}
			return complete
		})
	}
	if !complete {
		return nil
	}
	return names
}
