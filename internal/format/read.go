package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Parse checks a message's key or value against the limits, and returns the JSON object that it is.
// The result shares the text's memory. The index may be nil, which makes each walk read the text again.
func Parse(index *jsonscan.Index, text []byte) (jsonscan.Value, error) {
	if len(text) > MaxMessageBytes {
		return jsonscan.Value{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxMessageBytes)
	}
	object, err := index.Parse(TextOf(text), MaxNesting)
	if err == nil && !object.IsObject() {
		return jsonscan.Value{}, fmt.Errorf("it is %s, and must be a JSON object", describe(object.Raw))
	}
	return object, err
}

// DecodeObject is the Decode of a format whose value is one JSON object, and whose tombstones say nothing.
// The body is valid until read returns.
func DecodeObject(events []Event, m *message.Message, read func([]Event, *message.Message, jsonscan.Value) ([]Event, error)) ([]Event, error) {
	if m.Value == nil {
		return events, nil
	}
	index := jsonscan.NewIndex()
	defer index.Release()
	body, err := Parse(index, m.Value)
	if err != nil {
		return events, err
	}
	return read(events, m, body)
}

// TextOf returns a key or a value, in its own memory, without the byte-order mark that .NET may put before it.
func TextOf(text []byte) string { return strings.TrimPrefix(record.Borrow(text).Text(), "\ufeff") }

// describe names the kind of a JSON value.
func describe(raw string) string {
	if raw == "" {
		return "missing"
	}
	switch raw[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	default:
		return "a number"
	}
}

// Wrong returns the error for a member of a message that is not what it must be, such as "an array".
func Wrong(name string, value jsonscan.Value, want string) error {
	return fmt.Errorf("%q is %s, and must be %s", name, describe(value.Raw), want)
}

// Spare returns the slices of the event that the next append would overwrite. The images are free to write to.
func Spare(events []Event) (before, after []Field, key []string) {
	if len(events) == cap(events) {
		return nil, nil, nil
	}
	spare := &events[:len(events)+1][len(events)]
	return spare.Before, spare.After, spare.Key
}

// Fields returns the members of a row image, which has the given name in its message, in room if they fit.
// It returns nil for one that is null or missing.
func Fields(room []Field, name string, object jsonscan.Value) ([]Field, error) {
	if object.IsNull() {
		return nil, nil
	}
	if !object.IsObject() {
		return nil, Wrong(name, object, "an object")
	}
	fields := room[:0]
	if fields == nil {
		fields = make([]Field, 0, min(object.Len(), MaxColumns))
	}
	for column, value := range object.Members() {
		if len(fields) == MaxColumns {
			return nil, fmt.Errorf("%q has more than %d columns", name, MaxColumns)
		}
		fields = append(fields, Field{})
		last := &fields[len(fields)-1]
		last.Name, last.JSON = column, value.Raw
	}
	// Clear the fields left over from a wider row, which would keep that row's message in memory.
	for rest := fields[len(fields):cap(fields)]; len(rest) > 0 && rest[0].JSON != ""; rest = rest[1:] {
		rest[0] = Field{}
	}
	if i := repeated(fields); i >= 0 {
		return nil, fmt.Errorf("%q has the column %.64q twice", name, strings.Clone(fields[i].Name))
	}
	return fields, nil
}

// repeated returns the position of a field whose name an earlier one has, or -1.
func repeated(fields []Field) int {
	if len(fields) <= 48 {
		for i := range fields {
			if Find(fields[:i], fields[i].Name) != nil {
				return i
			}
		}
		return -1
	}
	seen := make(map[string]bool, len(fields))
	for i := range fields {
		if seen[fields[i].Name] {
			return i
		}
		seen[fields[i].Name] = true
	}
	return -1
}

// Find returns the field with the name, or nil.
func Find(fields []Field, name string) *Field {
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	return nil
}

// Overlay returns the image before an update, from the one after it and the old values of what changed.
func Overlay(after, old []Field) []Field {
	before := slices.Clone(after)
	for _, field := range old {
		if same := Find(before, field.Name); same != nil {
			*same = field
		} else {
			before = append(before, field)
		}
	}
	return before
}

// Names returns the strings of a list of columns, which has the given name in its message.
// It returns nil for one that is empty, null or missing.
func Names(name string, list jsonscan.Value) (names []string, err error) {
	ok := list.IsArray() || list.IsNull()
	for item := range list.Elements() {
		names = append(names, item.Str())
		if ok = item.IsString() && len(names) <= MaxColumns; !ok {
			break
		}
	}
	if !ok {
		return nil, fmt.Errorf("%q must be an array of at most %d names", name, MaxColumns)
	}
	return names, nil
}

// KeyRoom is room on the stack for the fields of most keys.
type KeyRoom [4]Field

// KeyFields returns the members of a message's key, or nil if that is not a JSON object with any.
func KeyFields(index *jsonscan.Index, room *KeyRoom, key []byte) []Field {
	if !strings.HasPrefix(strings.TrimSpace(TextOf(key)), "{") {
		return nil
	}
	object, err := Parse(index, key)
	if err != nil {
		return nil
	}
	if fields, _ := Fields(room[:], "key", object); len(fields) > 0 {
		return fields
	}
	return nil
}

// FieldNames returns the name of each field, or nil if there are none. It returns last if that has the same names. The names
// are copies, since reuse through last makes them outlive their message.
func FieldNames(last []string, fields []Field) []string {
	if len(fields) == 0 {
		return nil
	}
	same := len(last) == len(fields)
	for i := 0; same && i < len(last); i++ {
		same = last[i] == fields[i].Name
	}
	if same {
		return last
	}
	names := make([]string, len(fields))
	for i := range fields {
		names[i] = strings.Clone(fields[i].Name)
	}
	return names
}

// IsNull reports whether the message spells the field as null.
func (f *Field) IsNull() bool { return f.JSON == "null" }

// IsString reports whether the message spells the field as a string.
func (f *Field) IsString() bool { return len(f.JSON) > 1 && f.JSON[0] == '"' }

// Text returns a string's content, and any other value as the message spells it.
func (f *Field) Text() (string, error) {
	if !f.IsString() {
		return f.JSON, nil
	}
	text, exact := jsonscan.Unescape(f.JSON[1 : len(f.JSON)-1])
	if !exact {
		return "", errors.New("the string has half of a UTF-16 surrogate pair, which is no character")
	}
	return text, nil
}

// AddEvent appends a row's event, unless it lacks the image that its operation needs.
// The images have the given names in the message.
func AddEvent(events []Event, event Event, before, after string) ([]Event, error) {
	switch {
	case event.Op == record.Delete && len(event.Before) == 0 && event.BareKey == nil:
		return events, fmt.Errorf("the delete has no row in %q", before)
	case event.Op != record.Delete && len(event.After) == 0:
		return events, fmt.Errorf("the change has no row in %q", after)
	case event.Op == record.Delete:
		event.After = nil
	case event.Op == record.Insert || len(event.Before) == 0:
		event.Before = nil
	}
	return append(events, event), nil
}

// AddTruncate appends a truncate. It fails if the table has no name, since that would empty the table that receives all
// messages with no table name.
func AddTruncate(events []Event, table record.TableName, schema string) ([]Event, error) {
	if table.Name == "" {
		return events, errors.New("it is a truncate that names no table")
	}
	return append(events, Event{Table: table, Schema: schema}), nil
}
