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

// placeholder is what Debezium sends for a value that the log left out: an unchanged TOAST value of PostgreSQL, LOB of Oracle,
// or varchar(max) of SQL Server.
const placeholder = "__debezium_unavailable_value"

// placeholders has the placeholder's JSON form for text, for bytes in each binary.handling.mode, for a UUID and for an hstore.
var placeholders = func() []string {
	text := format.Quote(placeholder)
	id := uuid.UUID(md5.Sum([]byte(placeholder))) // a UUID of version 3, with no name space
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	hstore := "{" + text + ":" + text + "}"
	return []string{
		text, string(format.AppendBase64(nil, placeholder)), format.Quote(base64.RawURLEncoding.EncodeToString([]byte(placeholder))),
		format.Quote(hex.EncodeToString([]byte(placeholder))), format.Quote(id.String()), hstore, format.Quote(hstore),
	}
}()

// longestPlaceholder bounds the JSON of an array that has a decimal for each byte of the placeholder.
const longestPlaceholder = 4096

func isUnavailable(field *format.Field) bool {
	switch json := field.JSON; {
	case len(json) <= len(placeholder) || len(json) > longestPlaceholder:
		return false
	case json[0] == '"':
		return slices.Contains(placeholders, json)
	case json[0] == '{':
		return jsonscan.Of(json).Get(placeholder).Str() == placeholder
	default:
		return isUnavailableArray(field)
	}
}

// isUnavailableArray knows an array with the placeholder as its only element, and one with a number for each of its bytes.
func isUnavailableArray(field *format.Field) bool {
	array, matched := jsonscan.Of(field.JSON), 0
	for item := range array.Elements() {
		if matched == 0 && slices.Contains(placeholders, item.Raw) {
			return array.Len() == 1
		}
		if matched == len(placeholder) || numberIn(item, field.Declared) != strconv.Itoa(int(placeholder[matched])) {
			return false
		}
		matched++
	}
	return matched == len(placeholder)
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

// MarkUnavailable sets Unavailable in the fields that hold Debezium's placeholder.
func MarkUnavailable(fields []format.Field) {
	for i := range fields {
		if len(fields[i].JSON) > len(placeholder) {
			fields[i].Unavailable = isUnavailable(&fields[i])
		}
	}
}

// markUnavailable marks the placeholders in an event. A table with no key logs whole old rows, so there the old value takes the
// place of an unchanged one. In another table the old row may hold fillers.
func markUnavailable(event *format.Event, hasKey bool) {
	MarkUnavailable(event.Before)
	MarkUnavailable(event.After)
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
