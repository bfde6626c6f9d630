package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// defaultPlaceholder is what Debezium sends for a value that the log left out: an unchanged TOAST value of PostgreSQL, LOB of
// Oracle, or varchar(max) of SQL Server.
const defaultPlaceholder = "__debezium_unavailable_value"

// placeholder is one value of unavailable.value.placeholder.
type placeholder struct {
	bytes, text string
	// spellings has the strings that stand for it: as text, as bytes in each binary.handling.mode, as a UUID and as an hstore.
	spellings []string
}

func newPlaceholder(bytes string) placeholder {
	text := string([]rune(bytes))           // Java, too, puts U+FFFD for a byte that is not UTF-8
	id := uuid.UUID(md5.Sum([]byte(bytes))) // a UUID of version 3, with no name space
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return placeholder{bytes, text, []string{
		text, base64.StdEncoding.EncodeToString([]byte(bytes)), base64.URLEncoding.EncodeToString([]byte(bytes)),
		base64.RawURLEncoding.EncodeToString([]byte(bytes)), hex.EncodeToString([]byte(bytes)), id.String(),
		"{" + format.Quote(text) + ":" + format.Quote(text) + "}",
	}}
}

// placeholdersFor returns the placeholders of a connector with the setting. The default stays, for its older messages.
func placeholdersFor(setting string) []placeholder {
	list := []placeholder{newPlaceholder(defaultPlaceholder)}
	if setting != "" {
		list = append(list, newPlaceholder(setting))
	}
	// The PostgreSQL and MySQL connectors decode this form. Those for Oracle and SQL Server send it as it is.
	if digits, isHex := strings.CutPrefix(setting, "hex:"); isHex {
		bytes, _ := hex.DecodeString(digits) // the task file's loader refuses other digits
		list = append(list, newPlaceholder(string(bytes)))
	}
	return list
}

// These bound the JSON for each byte of a placeholder: in an array of decimals, and in a string, where an hstore has it twice and
// may escape it.
const (
	bytesPerElement   = 150
	bytesPerCharacter = 20
)

func (p *placeholder) matches(field *format.Field) bool {
	switch json := field.JSON; {
	case len(json) <= len(p.bytes) || len(json) > bytesPerElement*(len(p.bytes)+1):
		return false
	case json[0] == '"':
		return len(json) <= bytesPerCharacter*(len(p.bytes)+1) && slices.Contains(p.spellings, jsonscan.Of(json).Str())
	case json[0] == '{':
		object := jsonscan.Of(json)
		return object.Get(p.text).IsString() && object.Get(p.text).Str() == p.text && object.Len() == 1
	default:
		return json[0] == '[' && p.matchesArray(field)
	}
}

// matchesArray knows an array with the placeholder as its only element, and one with a number for each of its bytes.
func (p *placeholder) matchesArray(field *format.Field) bool {
	array, matched := jsonscan.Of(field.JSON), 0
	for item := range array.Elements() {
		if matched == 0 && item.IsString() && slices.Contains(p.spellings, item.Str()) {
			return array.Len() == 1
		}
		if matched == len(p.bytes) || numberIn(item, field.Declared) != strconv.Itoa(int(int8(p.bytes[matched]))) {
			return false
		}
		matched++
	}
	return matched == len(p.bytes) && matched > 0
}

// numberIn returns the digits of an array's element, with no zeros after a point.
func numberIn(item jsonscan.Value, array *record.Column) string {
	text := item.Text()
	if item.IsObject() {
		value, _ := readVariableScale(item.Raw, longColumn)
		return value.String()
	} else if item.IsString() && array != nil && array.Element != nil && array.Element.Type == record.TypeDecimal {
		value, _ := readUnscaled(text, array.Element.Scale, longColumn)
		return value.String()
	}
	if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" {
		return whole
	}
	return text
}

// markFields sets Unavailable in the fields that hold a placeholder.
func (d *debezium) markFields(fields []format.Field) {
	for p := range d.placeholders {
		for i := range fields {
			fields[i].Unavailable = fields[i].Unavailable || d.placeholders[p].matches(&fields[i])
		}
	}
}

// markUnavailable marks the placeholders in an event. A table with no key logs whole old rows, so there the old value takes the
// place of an unchanged one. In another table the old row may hold fillers.
func (d *debezium) markUnavailable(event *format.Event, hasKey bool) {
	d.markFields(event.Before)
	d.markFields(event.After)
	if hasKey {
		return
	}
	for i := range event.After {
		if field := &event.After[i]; field.Unavailable {
			if old := format.Find(event.Before, field.Name); old != nil && !old.IsNull() {
				*field = *old
			}
		}
	}
}
