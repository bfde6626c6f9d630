package format

import "millrace/internal/record"

// AppendFunc appends a value that is not NULL as JSON, and reports whether that reads back to the same value.
type AppendFunc func(dst []byte, column *record.Column, value record.Value) ([]byte, bool)

// RowWriter writes one table's rows as JSON objects. It leaves out the columns that a row does not know.
type RowWriter struct {
	// Key holds the positions of the key's columns, and is nil in a table with no key.
	Key []int

	columns []record.Column
	all     []int
	members []string // each column's quoted name and a colon
	value   AppendFunc
}

// NewRowWriter returns a writer that spells values with the function.
func NewRowWriter(table *record.Table, value AppendFunc) *RowWriter {
	w := &RowWriter{Key: table.Key(), columns: table.Columns, value: value}
	for c := range table.Columns {
		w.all = append(w.all, c)
		w.members = append(w.members, Quote(table.Columns[c].Name)+":")
	}
	return w
}

// AppendValue appends one column of a row. If the format alters the value, it is recorded in exact, which may be nil.
func (w *RowWriter) AppendValue(dst []byte, row record.Row, c int, image Image, exact *Exact) []byte {
	if row[c].Kind() == record.KindNull {
		return append(dst, "null"...)
	}
	start, column, same := len(dst), &w.columns[c], false
	if IsNonFinite(column, row[c]) {
		dst = append(dst, "null"...)
	} else {
		dst, same = w.value(dst, column, row[c])
	}
	if !same && exact != nil {
		exact.Note(image, column, row[c], dst[start:])
	}
	return dst
}

// AppendRow appends a row as an object, or null for a nil one.
func (w *RowWriter) AppendRow(dst []byte, row record.Row, image Image, exact *Exact) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	return w.appendColumns(dst, row, w.all, image, exact)
}

// AppendKey appends a row's key as an object. Exact may be nil.
func (w *RowWriter) AppendKey(dst []byte, row record.Row, exact *Exact) []byte {
	return w.appendColumns(dst, row, w.Key, Before, exact)
}

func (w *RowWriter) appendColumns(dst []byte, row record.Row, columns []int, image Image, exact *Exact) []byte {
	start := len(dst)
	for _, c := range columns {
		if row[c].Known() {
			dst = w.AppendValue(append(append(dst, ','), w.members[c]...), row, c, image, exact)
		}
	}
	return closeObject(dst, start)
}

// AppendChanged appends, as an object, the columns of one image of an update that differ in the other image.
// The other image must have been written whole, with the same exact.
func (w *RowWriter) AppendChanged(dst []byte, row, other record.Row, image Image, exact *Exact) []byte {
	start, altered := len(dst), exact.text != nil
	for c := range row {
		switch {
		case !row[c].Known():
		case row[c] != other[c]:
			dst = w.AppendValue(append(append(dst, ','), w.members[c]...), row, c, image, exact)
		case altered:
			// The reader copies this column from the other image, and needs an exact value for both images.
			dst = w.AppendValue(dst, row, c, image, exact)[:len(dst)]
		}
	}
	return closeObject(dst, start)
}

// closeObject makes an object of the members from start on, each of which follows a comma.
func closeObject(dst []byte, start int) []byte {
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{'
	return append(dst, '}')
}

// KeyNames returns the names of the key's columns as a JSON array, or null in a table with no key.
func (w *RowWriter) KeyNames() string {
	if w.Key == nil {
		return "null"
	}
	var list []byte
	for _, c := range w.Key {
		list = append(append(list, ','), Quote(w.columns[c].Name)...)
	}
	return "[" + string(list[1:]) + "]"
}

// TableKeys writes message keys for the formats that define none. They name the table, so that compaction
// keeps apart the tables that share a topic.
type TableKeys struct {
	rows *RowWriter
	head string
}

// NewTableKeys returns the keys of the table that rows writes.
func NewTableKeys(table record.TableName, rows *RowWriter) TableKeys {
	return TableKeys{rows, `{"database":` + Quote(table.DB) + `,"table":` + Quote(table.Name) + `,"key":`}
}

// Keep returns a row's key in out's memory, or nil in a table with no key.
func (k TableKeys) Keep(out *Buffer, row record.Row) []byte {
	if k.rows.Key == nil {
		return nil
	}
	return out.Keep(append(k.rows.AppendKey(append(out.Room(), k.head...), row, nil), '}'))
}

// Images returns the images that a change's message shows. A Rekeyed change has both images, but its message shows only one.
func Images(change *record.Change) (before, after record.Row) {
	switch change.Op {
	case record.Insert:
		return nil, change.After
	case record.Delete:
		return change.Before, nil
	default:
		return change.Before, change.After
	}
}
