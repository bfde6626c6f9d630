package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"millrace/internal/format/message"
	"millrace/internal/lib/charset"
	"millrace/internal/record"
)

// Image is one of the two rows of a change.
type Image string

// The images.
const (
	Before Image = "before"
	After  Image = "after"
)

const exactVersion = 1

// exactValue is one entry of message.HeaderExact. One with no payload is NULL.
type exactValue struct {
	Image   Image       `json:"image"`
	Column  string      `json:"column"`
	Type    record.Type `json:"type"`
	Charset string      `json:"charset,omitempty"`

	Int       *int64  `json:"int,omitempty"`
	Uint      *uint64 `json:"uint,omitempty"`
	FloatBits *uint64 `json:"floatBits,omitempty"`
	Text      *string `json:"text,omitempty"`
	Bytes     []byte  `json:"bytes,omitempty"`
}

func (e *exactValue) value() record.Value {
	switch {
	case e.Int != nil:
		return record.Int(*e.Int)
	case e.Uint != nil:
		return record.Uint(*e.Uint)
	case e.FloatBits != nil:
		return record.Float(math.Float64frombits(*e.FloatBits))
	case e.Text != nil:
		return record.String(*e.Text)
	case e.Bytes != nil:
		return record.Borrow(e.Bytes)
	default:
		return record.Null()
	}
}

// Exact builds one message's HeaderExact. It costs nothing until a value is noted.
type Exact struct {
	out  *Buffer
	text []byte
}

// Exact begins the header of a message that will be added to the buffer.
func (b *Buffer) Exact() Exact { return Exact{out: b} }

// Note records the true value of a column that the message's body alters. body is the JSON that the body has in its place.
func (e *Exact) Note(image Image, column *record.Column, value record.Value, body []byte) {
	if !isRespelt(column, value, string(body)) {
		e.out.Losses = append(e.out.Losses, Loss{Image: image, Column: column, Value: value, Null: string(body) == "null"})
	}
	e.NoteSpelling(image, column, value)
}

// NoteSpelling records the source's own form of a value that the body shows in another form. Nothing counts as lost.
func (e *Exact) NoteSpelling(image Image, column *record.Column, value record.Value) {
	entry := exactValue{Image: image, Column: column.Name, Type: column.Type}
	switch value.Kind() {
	case record.KindInt:
		entry.Int = new(value.Int())
	case record.KindUint:
		entry.Uint = new(value.Uint())
	case record.KindFloat:
		entry.FloatBits = new(math.Float64bits(value.Float()))
	case record.KindBytes:
		text, readable := value.Text(), utf8.ValidString(value.Text())
		if column.Type == record.TypeText {
			if text, readable = charset.ToUTF8(column.Charset, text); !readable {
				entry.Charset = column.Charset
			}
		}
		if readable && (text == "" || !holdsBytes(column)) {
			entry.Text = &text
		} else {
			entry.Bytes = []byte(value.Text())
		}
	default:
	}
	if e.text == nil {
		e.text = fmt.Appendf(nil, `{"version":%d,"values":[`, exactVersion)
	} else {
		e.text = append(e.text, ',')
	}
	text, _ := json.Marshal(&entry) // strings, bytes and integers
	e.text = append(e.text, text...)
}

// Headers returns the header, or nil if nothing was noted. It ends the use of e.
func (e *Exact) Headers() []message.Header {
	if e.text == nil {
		return nil
	}
	return []message.Header{{Key: message.HeaderExact, Value: append(e.text, "]}"...)}}
}

var errExact = errors.New("the header " + message.HeaderExact + " is malformed")

// ApplyExact sets Field.Exact in the events of one message, from its header. It skips a column that the body lacks, since
// something between producer and reader may have removed it on purpose.
func ApplyExact(events []Event, m *message.Message) error {
	text := m.Header(message.HeaderExact)
	if text == nil || len(events) == 0 {
		return nil
	}
	var header struct {
		Version int          `json:"version"`
		Values  []exactValue `json:"values"`
	}
	if len(events) > 1 || len(text) > MaxMessageBytes || json.Unmarshal(text, &header) != nil || len(header.Values) > 2*MaxColumns {
		return errExact
	}
	if header.Version != exactVersion {
		return fmt.Errorf("the header %s has version %d, and this millrace reads version %d", message.HeaderExact, header.Version, exactVersion)
	}
	for i := range header.Values {
		entry, fields := &header.Values[i], events[0].After
		if entry.Image == Before {
			fields = events[0].Before
		} else if entry.Image != After {
			return errExact
		}
		if field := Find(fields, entry.Column); field != nil {
			field.Exact, field.exactAs = entry.value(), &record.Column{Type: entry.Type, Charset: entry.Charset}
		}
	}
	return nil
}

// AddExact is AddEvent and ApplyExact, for a message of one row.
func AddExact(events []Event, event Event, m *message.Message, before, after string) ([]Event, error) {
	more, err := AddEvent(events, event, before, after)
	if err == nil {
		err = ApplyExact(more[len(events):], m)
	}
	if err != nil {
		return events, err
	}
	return more, nil
}

func (f *Field) hasExact() bool { return f.Exact.Kind() != record.KindAbsent }

// exactIn converts the field's Exact to a value of the column. It reports false if the body's value should be used instead.
func (f *Field) exactIn(column *record.Column) (record.Value, bool, error) {
	from := f.exactAs
	if from == nil {
		from = column
	}
	switch labelled := from.Type == record.TypeEnum || from.Type == record.TypeSet; {
	case labelled && column.Type != from.Type && f.Exact.Kind() == record.KindUint:
		// The number means nothing without the labels, which the body has.
		if f.Exact.Uint() != 0 {
			return record.Value{}, false, nil
		}
	case f.exactAs != nil && from.Charset != "" && !holdsBytes(column):
		if column.Type != record.TypeText || utf8.ValidString(f.Exact.Text()) {
			return record.Value{}, true, fmt.Errorf("the text, in %.20s, has no reading in UTF-8", from.Charset)
		}
		return f.Exact, true, nil
	case from.Type == record.TypeJSON && column.Type == record.TypeJSON && f.Exact.Kind() == record.KindBytes:
		// MariaDB lets a JSON column hold what is not JSON.
		return f.Exact, true, nil
	}
	value, err := Recast(f.Exact, from, column)
	return value, true, err
}
