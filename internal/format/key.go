package format

import (
	"encoding/binary"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/internal/format/jsonscan"
)

// BareKey returns the value of a message's key that names no column, or nil if the key is no such value. The key may be a JSON
// string or number, plain text, or the bytes of Kafka's IntegerSerializer or LongSerializer.
func BareKey(key []byte) *Field {
	text := TextOf(key)
	isText := utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
	switch {
	case !isText && len(key) == 4:
		return &Field{JSON: strconv.Itoa(int(int32(binary.BigEndian.Uint32(key))))}
	case !isText && len(key) == 8:
		return &Field{JSON: strconv.FormatInt(int64(binary.BigEndian.Uint64(key)), 10), Long: true}
	case !isText, text == "", text[0] == '{':
		return nil
	case text[0] == '"' && text[len(text)-1] == '"' && jsonscan.Check(text, 1) == nil:
		return &Field{JSON: text}
	default:
		return &Field{JSON: jsonOfText(text)}
	}
}

// jsonOfText returns a number as it is, and quotes anything else. 007 and 1e5 count as text.
func jsonOfText(text string) string {
	if strings.Trim(text, "-.0123456789") == "" && jsonscan.Check(text, 1) == nil {
		return text
	}
	return Quote(text)
}

var structMember = regexp.MustCompile(`(?:^|,)([\pL_][\pL\pN_$]*)=`)

// StructKeyFields returns the fields of a key such as Struct{id=1,name=a}, which Kafka Connect's StringConverter writes, or nil
// for any other key. That spelling escapes nothing, so a field ends only where the next name begins.
func StructKeyFields(key []byte) (fields []Field) {
	list, opens := strings.CutPrefix(TextOf(key), "Struct{")
	list, closes := strings.CutSuffix(list, "}")
	if !opens || !closes || !utf8.ValidString(list) {
		return nil
	}
	members := structMember.FindAllStringSubmatchIndex(list, MaxColumns)
	for i, at := range members {
		end := len(list)
		if i+1 < len(members) {
			end = members[i+1][0]
		}
		fields = append(fields, Field{Name: list[at[2]:at[3]], JSON: jsonOfText(list[at[1]:end])})
	}
	if len(members) == 0 || members[0][0] != 0 || repeated(fields) >= 0 {
		return nil
	}
	return fields
}

// WithKeyFields appends the fields of a message's key that its row lacks, as Auxiliary ones.
func WithKeyFields(row, key []Field) []Field {
next:
	for _, field := range key {
		for i := range row {
			if strings.EqualFold(row[i].Name, field.Name) {
				continue next
			}
		}
		field.Auxiliary = true
		row = append(row, field)
	}
	return row
}
