package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"millrace/internal/record"
)

// Parse checks a message's key or value against the limits, and returns the JSON object that it is.
// The result shares the text's memory. Read a number from its Raw, which keeps every digit.
func Parse(text []byte) (gjson.Result, error) {
	if len(text) > MaxMessageBytes {
		return gjson.Result{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxMessageBytes)
	}
	document := record.Borrow(text).Text()
	if err := checkJSON(document, MaxNesting); err != nil {
		return gjson.Result{}, err
	}
	object := gjson.Parse(document)
	if !object.IsObject() {
		return gjson.Result{}, fmt.Errorf("it is %s, and must be a JSON object", describe(object.Raw))
	}
	return object, nil
}

func checkJSON(text string, nesting int) error {
	switch {
	case !utf8.ValidString(text):
		return errors.New("it is not UTF-8 text")
	case nestsDeeper(text, nesting): // first, because the validator recurses
		return fmt.Errorf("it is nested more than %d deep", nesting)
	case gjson.Valid(text):
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return fmt.Errorf("it is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return errors.New("it is not JSON")
}

func nestsDeeper(text string, limit int) bool {
	if len(text) <= limit || strings.Count(text, "{")+strings.Count(text, "[") <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}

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
func Wrong(name string, value gjson.Result, want string) error {
	return fmt.Errorf("%q is %s, and must be %s", name, describe(value.Raw), want)
}

// Members iterates over an object's names and values. Any other value has none.
func Members(object gjson.Result) func(yield func(name string, value gjson.Result) bool) {
	return func(yield func(string, gjson.Result) bool) {
		if object.IsObject() {
			object.ForEach(func(name, value gjson.Result) bool { return yield(name.Str, value) })
		}
	}
}

// Fields returns the members of a row image, which has the given name in its message.
// It returns nil for one that is null or missing.
func Fields(name string, object gjson.Result) ([]Field, error) {
	if object.Type == gjson.Null {
		return nil, nil
	}
	if !object.IsObject() {
		return nil, Wrong(name, object, "an object")
	}
	var scratch [32]Field
	fields := scratch[:0]
	object.ForEach(func(name, value gjson.Result) bool {
		fields = append(fields, Field{Name: name.Str, JSON: value.Raw})
		return len(fields) <= MaxColumns
	})
	if len(fields) > MaxColumns {
		return nil, fmt.Errorf("%q has more than %d columns", name, MaxColumns)
	}
	if i := repeated(fields); i >= 0 {
		return nil, fmt.Errorf("%q has the column %.64q twice", name, strings.Clone(fields[i].Name))
	}
	return append(make([]Field, 0, len(fields)), fields...), nil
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
func Names(name string, list gjson.Result) (names []string, err error) {
	if list.Type == gjson.Null {
		return nil, nil
	}
	ok := list.IsArray()
	list.ForEach(func(_, item gjson.Result) bool {
		names = append(names, item.Str)
		ok = ok && item.Type == gjson.String && len(names) <= MaxColumns
		return ok
	})
	if !ok {
		return nil, fmt.Errorf("%q must be an array of at most %d names", name, MaxColumns)
	}
	return names, nil
}

// KeyFields returns the members of a message's key, or nil if that is not a JSON object with any.
func KeyFields(key []byte) []Field {
	if !strings.HasPrefix(strings.TrimSpace(record.Borrow(key).Text()), "{") {
		return nil
	}
	object, err := Parse(key)
	if err != nil {
		return nil
	}
	if fields, _ := Fields("key", object); len(fields) > 0 {
		return fields
	}
	return nil
}

// FieldNames returns the name of each field, or nil for none.
func FieldNames(fields []Field) []string {
	if len(fields) == 0 {
		return nil
	}
	names := make([]string, len(fields))
	for i := range fields {
		names[i] = fields[i].Name
	}
	return names
}

// IsNull reports whether the message spells the field as null.
func (f *Field) IsNull() bool { return f.JSON == "null" }

// IsString reports whether the message spells the field as a string.
func (f *Field) IsString() bool { return len(f.JSON) > 1 && f.JSON[0] == '"' }

// Text returns a string's content, and any other value as the message spells it.
func (f *Field) Text() (string, error) {
	switch {
	case !f.IsString():
		return f.JSON, nil
	case strings.IndexByte(f.JSON, '\\') < 0:
		return f.JSON[1 : len(f.JSON)-1], nil
	}
	text := gjson.Parse(f.JSON).Str
	if strings.Contains(text, "\uFFFD") && hasLoneSurrogate(f.JSON) {
		return "", errors.New("the string has half of a UTF-16 surrogate pair, which is no character")
	}
	return text, nil
}

func hasLoneSurrogate(quoted string) bool {
	unit := func(at int) rune {
		if at+6 > len(quoted) || quoted[at:at+2] != `\u` {
			return 0
		}
		n, _ := strconv.ParseUint(quoted[at+2:at+6], 16, 16)
		return rune(n)
	}
	for i := 0; i < len(quoted); i++ {
		if quoted[i] != '\\' {
			continue
		}
		if first := unit(i); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, unit(i+6)) == utf8.RuneError {
				return true
			}
			i += 6
		}
		i++
	}
	return false
}

// AddEvent appends a row's event, unless it lacks the image that its operation needs.
// The images have the given names in the message.
func AddEvent(events []Event, event Event, before, after string) ([]Event, error) {
	switch {
	case event.Op == record.Delete && len(event.Before) == 0:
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
