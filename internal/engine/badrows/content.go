package badrows

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"millrace/internal/connector"
	"millrace/internal/format/message"
	"millrace/internal/lib/charset"
	"millrace/internal/lib/mysqljson"
	"millrace/internal/record"
)

// content is the part of a kept row that is not held in memory: either the change that would bring the sink up to date,
// or a message.
type content struct {
	Table   *record.Table    `json:"table,omitempty"`
	Op      record.Op        `json:"op,omitempty"`
	Before  image            `json:"before,omitempty"`
	After   image            `json:"after,omitempty"`
	Message *message.Message `json:"message,omitempty"`
}

// whole reports whether the decoded content is valid: a message, or a change with the row images that its kind needs.
func (c *content) whole() bool {
	if c.Message != nil || c.Table == nil {
		return c.Message != nil
	}
	fits := func(row image) bool { return row == nil || len(row) == len(c.Table.Columns) }
	return connector.WholeKey(c.Table) && fits(c.Before) && fits(c.After) &&
		(c.Op == record.Delete && c.Before != nil || (c.Op == record.Insert || c.Op == record.Update) && c.After != nil)
}

// image is a row whose JSON encoding is lossless.
type image record.Row

type cell struct {
	Kind  record.Kind `json:"k"`
	Bits  uint64      `json:"n,omitempty"`
	Bytes []byte      `json:"b,omitempty"`
}

func (i image) MarshalJSON() ([]byte, error) {
	cells := make([]cell, len(i))
	for c, value := range i {
		cells[c] = cell{Kind: value.Kind(), Bits: value.Uint(), Bytes: []byte(value.Text())}
	}
	return json.Marshal(cells)
}

func (i *image) UnmarshalJSON(text []byte) error {
	var cells []cell
	err := json.Unmarshal(text, &cells)
	*i = make(image, len(cells))
	for c, cell := range cells {
		(*i)[c] = cell.value()
	}
	return err
}

func (c cell) value() record.Value {
	switch c.Kind {
	case record.KindNull:
		return record.Null()
	case record.KindInt:
		return record.Int(int64(c.Bits))
	case record.KindUint:
		return record.Uint(c.Bits)
	case record.KindFloat:
		return record.Float(math.Float64frombits(c.Bits))
	case record.KindBytes:
		return record.Borrow(c.Bytes)
	case record.KindPatch:
		return record.Patch(string(c.Bytes))
	case record.KindMasked:
		return record.Masked(string(c.Bytes))
	default:
		return record.Value{}
	}
}

func contentOf(change *record.Change) *content {
	table := *change.Table
	table.Definition = ""
	c := &content{Table: &table, Op: change.Op}
	if change.Op != record.Insert {
		c.Before = image(change.Before)
	}
	if change.Op != record.Delete {
		c.After = image(change.After)
	}
	return c
}

// changeIn converts the stored change to another version of its table. fits is false if that version would interpret
// the values differently.
func (c *content) changeIn(table *record.Table) (change record.Change, fits bool) {
	old := c.Table
	if table == nil || old.TableName != table.TableName || len(table.Columns) < len(old.Columns) || !slices.Equal(old.Key(), table.Key()) ||
		!slices.EqualFunc(old.Columns, table.Columns[:len(old.Columns)], holdsAlike) {
		return change, false
	}
	added := table.Columns[len(old.Columns):]
	if slices.ContainsFunc(added, func(c record.Column) bool { return !c.Nullable || c.Default != nil || c.Generated != "" }) {
		return change, false
	}
	pad := func(row image) record.Row {
		if row == nil {
			return nil
		}
		return slices.Concat(record.Row(row), slices.Repeat(record.Row{record.Null()}, len(added)))
	}
	return record.Change{Table: table, Op: c.Op, Before: pad(c.Before), After: pad(c.After)}, true
}

// holdsAlike reports whether every value is preserved when a column's definition changes from the first argument to the
// second.
func holdsAlike(was, is record.Column) bool {
	sameType := was.Native == is.Native && (was.Native != "" || was.Foreign == is.Foreign) &&
		(was.Length == is.Length || was.Length < is.Length && was.Native != "binary") ||
		was.Type == record.TypeInt && intRank(was.Native) <= intRank(is.Native) ||
		was.Native == "varchar" && (is.Native == "mediumtext" || is.Native == "longtext" || is.Native == "text")
	return sameType && was.Name == is.Name && was.Type == is.Type && was.Charset == is.Charset && was.Scale == is.Scale &&
		was.Unsigned == is.Unsigned && was.Generated == is.Generated && (is.Nullable || !was.Nullable) &&
		len(was.Labels) <= len(is.Labels) && slices.Equal(was.Labels, is.Labels[:len(was.Labels)])
}

func intRank(native string) int {
	return slices.Index([]string{"tinyint", "smallint", "mediumint", "int", "bigint"}, native)
}

// overlay completes a partial row image with values from base. It fails if the image has a partial JSON update and base
// lacks the document.
func overlay(base, partial record.Row) (row record.Row, ok bool) {
	row = slices.Clone(partial)
	for c := 0; c < len(row) && base != nil; c++ {
		switch {
		case row[c].Kind() == record.KindAbsent:
			row[c] = base[c]
		case row[c].Kind() == record.KindPatch && base[c].Kind() != record.KindAbsent:
			document, err := mysqljson.Apply(base[c].Text(), row[c].Text())
			if err != nil || !base[c].Known() {
				return nil, false
			}
			row[c] = record.String(document)
		}
	}
	return row, true
}

// Values shows what was kept: a change, or a message. Bytes that are not text are in hexadecimal.
type Values struct {
	Op     string         `json:"op,omitempty"`
	Before map[string]any `json:"before,omitempty"`
	After  map[string]any `json:"after,omitempty"`
	Key    string         `json:"key,omitempty"`
	Value  string         `json:"value,omitempty"`
}

func (c *content) values() *Values {
	if c.Message != nil {
		return &Values{Key: showBytes(string(c.Message.Key)), Value: showBytes(string(c.Message.Value))}
	}
	op := map[record.Op]string{record.Insert: "insert", record.Update: "update", record.Delete: "delete"}[c.Op]
	return &Values{Op: op, Before: c.show(c.Before), After: c.show(c.After)}
}

func (c *content) show(row image) map[string]any {
	shown := map[string]any{}
	for i, value := range row {
		if value.Known() {
			shown[c.Table.Columns[i].Name] = showValue(&c.Table.Columns[i], value)
		}
	}
	return shown
}

func showValue(column *record.Column, value record.Value) any {
	switch kind := value.Kind(); {
	case kind == record.KindNull:
		return nil
	case kind == record.KindMasked:
		return value.Text()
	case kind == record.KindFloat && (math.IsNaN(value.Float()) || math.IsInf(value.Float(), 0)):
		return value.String()
	case column.Type == record.TypeEnum && value.Uint() > 0 && value.Uint() <= uint64(len(column.Labels)):
		return column.Labels[value.Uint()-1]
	case kind != record.KindBytes:
		return json.Number(value.String())
	case column.Type == record.TypeBinary || column.Type == record.TypeGeometry:
		return fmt.Sprintf("0x%x", value.Text())
	case column.Type == record.TypeText:
		if text, ok := charset.ToUTF8(column.Charset, value.Text()); ok {
			return text
		}
	}
	return showBytes(value.Text())
}

func showBytes(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return fmt.Sprintf("0x%x", text)
}
