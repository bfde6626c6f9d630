package canal

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

// The dialects. OMS's dialect has unquoted numbers, bytes in base64, ENUM and SET labels, and its own type names.
const (
	dialectCanal = iota
	dialectOMS
	// dialectUnlabelled marks an ENUM or a SET of TiCDC, which is a number whose labels the message lacks.
	dialectUnlabelled
)

var altersTable = regexp.MustCompile(`(?i)^\s*ALTER\b`)

// flat holds the members of a message that matter to a reader.
type flat struct {
	table                       record.TableName
	kind, key, types, data, old jsonscan.Value
	sql, tidb                   jsonscan.Value
	isDDL, hasID                bool
}

func readFlat(body jsonscan.Value) (f flat) {
	for name, value := range body.Members() {
		switch name {
		case "database":
			f.table.DB = value.Text()
		case "table":
			f.table.Name = value.Text()
		case "type":
			f.kind = value
		case "pkNames":
			f.key = value
		case "mysqlType":
			f.types = value
		case "data":
			f.data = value
		case "old":
			f.old = value
		case "isDdl":
			f.isDDL = value.Raw == "true"
		case "sql":
			f.sql = value
		case "_tidb":
			f.tidb = value
		case "id":
			f.hasID = true
		}
	}
	return f
}

func (c *canal) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	return format.DecodeObject(events, m, c.read)
}

func (*canal) Tombstone(m *message.Message) format.Event { return format.ReadTableKey(m.Key) }

func (*canal) Statement(m *message.Message) (format.Event, string) {
	body, _ := format.Parse(nil, m.Value)
	return format.Event{Table: readFlat(body).table}, body.Get("sql").Str()
}

func (c *canal) read(events []format.Event, m *message.Message, body jsonscan.Value) ([]format.Event, error) {
	f := readFlat(body)
	if !f.kind.IsString() {
		return events, format.NotOf("canal", "type")
	}
	switch op, rows, err := format.ParseType(f.kind.Str()); {
	case f.kind.Str() == "TIDB_WATERMARK":
		return events, nil
	case rows && op == 0 && altersTable.MatchString(f.sql.Str()): // it truncates only a partition
		return events, nil
	case rows && op == 0:
		return format.AddTruncate(events, f.table, "")
	case rows:
		more, err := c.appendRows(events, &f, op)
		if err == nil {
			err = format.ApplyExact(more[len(events):], m)
		}
		if err != nil {
			return events, err
		}
		return more, nil
	case f.isDDL:
		return events, nil
	default:
		return events, err
	}
}

// readRows appends the rows of an array. One that is null has none. The first row goes into room.
func readRows(rows [][]format.Field, room []format.Field, name string, list jsonscan.Value) ([][]format.Field, error) {
	if list.IsNull() {
		return rows, nil
	}
	if !list.IsArray() {
		return nil, format.Wrong(name, list, "an array of rows")
	}
	for row := range list.Elements() {
		if len(rows) == format.MaxRows {
			return nil, fmt.Errorf("%q has more than %d rows", name, format.MaxRows)
		}
		fields, err := format.Fields(room, name, row)
		if err != nil {
			return nil, err
		}
		rows, room = append(rows, fields), nil
	}
	return rows, nil
}

func (c *canal) appendRows(events []format.Event, f *flat, op record.Op) ([]format.Event, error) {
	var dataRoom, oldRoom [1][]format.Field
	_, room, _ := format.Spare(events)
	data, dataErr := readRows(dataRoom[:0], room, "data", f.data)
	old, oldErr := readRows(oldRoom[:0], nil, "old", f.old)
	key, keyErr := format.Names("pkNames", f.key)
	if err := errors.Join(dataErr, oldErr, keyErr); err != nil {
		return nil, err
	}
	if err := checkWhole(f.tidb, op, key); err != nil {
		return nil, err
	}
	if op == record.Delete && len(data) == 0 {
		// Some producers put the deleted rows there.
		data = old
	}
	if len(data) == 0 {
		return nil, fmt.Errorf(`it has no row in "data": %w`, format.ErrLoggedAsStatement)
	}
	if op == record.Update && len(old) > 0 && len(old) != len(data) {
		return nil, fmt.Errorf(`"data" has %d rows, and "old" has %d`, len(data), len(old))
	}
	declared, dialect, err := c.declared(f, data[0])
	for i := 0; i < len(data) && err == nil; i++ {
		declare(data[i], declared, dialect)
		event := format.Event{Table: f.table, Op: op, Key: key, After: data[i]}
		if op == record.Delete {
			event.Before = data[i]
		} else if op == record.Update && len(old) > 0 && old[i] != nil {
			declare(old[i], declared, dialect)
			event.Before = format.Overlay(data[i], old[i])
		}
		events, err = format.AddEvent(events, event, "data", "data")
	}
	return events, err
}

// declared returns the message's declared columns and its dialect. Only Canal's dialect has an "id", and only it puts integers
// in quotes.
func (c *canal) declared(f *flat, row []format.Field) (format.Declared, uint8, error) {
	declared, err := c.types.Get(f.types.Raw, func(text string) (format.Declared, error) {
		return format.Declare(jsonscan.Of(text).Members(), mysqlColumn)
	})
	quotedInteger := func(field format.Field) bool {
		column := declared[field.Name]
		return column != nil && column.Type == record.TypeInt && field.IsString()
	}
	if err != nil || f.hasID || slices.ContainsFunc(row, quotedInteger) {
		return declared, dialectCanal, err
	}
	declared, err = c.omsTypes.Get(f.types.Raw, func(text string) (format.Declared, error) {
		return format.Declare(jsonscan.Of(text).Members(), func(name string, kind jsonscan.Value) *record.Column {
			return oms.Column(name, kind.Str())
		})
	})
	return declared, dialectOMS, err
}

func mysqlColumn(name string, kind jsonscan.Value) *record.Column {
	if kind.Str() == "enum" || kind.Str() == "set" {
		return unlabelled
	}
	column, err := format.ParseColumnType(cmp.Or(widestTypes[kind.Str()], kind.Str()))
	if err != nil {
		return nil
	}
	column.Name = name
	return &column
}
