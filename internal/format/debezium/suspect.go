package debezium

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// Neither a schema nor a header tells a connector's unavailable.value.placeholder. Only its values can give it away.

// The lengths between which a value is examined.
const (
	shortestSuspect = 4
	longestSuspect  = 256
)

// marker matches a word such as __toasted__ or <unchanged>: it opens with punctuation, and says that a value is missing.
var marker = regexp.MustCompile(`(?i)^[_<\[(#$@*~!%-][[:graph:]]*(unavailable|unchanged|toast|placeholder|debezium)[[:graph:]]*$`)

// suspect returns an error if a row shows signs of a placeholder, and the task has not been told the connector's.
func (d *debezium) suspect(row []format.Field) error {
	if d.options.Placeholder != "" {
		return nil
	}
	for i := range row {
		field := &row[i]
		if field.Unavailable || field.Auxiliary || len(field.JSON) > longestSuspect {
			continue
		}
		if text, why := signOfPlaceholder(field, row); why != "" {
			return fault.New("", "column %.64s has %q, which may be the connector's placeholder for a large value that did not change: %s", field.Name, text, why).
				WithFix("set source.placeholder to the connector's unavailable.value.placeholder, or to %s if it has none", defaultPlaceholder)
		}
	}
	return nil
}

// signOfPlaceholder returns the text that a field may stand for, and why that looks like a placeholder. why is empty if it does not.
func signOfPlaceholder(field *format.Field, row []format.Field) (text, why string) {
	var declared record.Type
	if field.Declared != nil {
		declared = field.Declared.Type
	}
	text, isBytes := spelledText(field.JSON, declared)
	switch {
	case declared == record.TypeJSON && field.IsString() && text != "" && jsonscan.Check(text, longestSuspect) != nil:
		return text, "the column holds JSON, and that is none"
	case len(text) < shortestSuspect:
		return "", ""
	case !isAlphanumeric(text[0]) && marker.MatchString(text):
		return text, "it reads like one"
	case isBytes && slices.ContainsFunc(row, func(f format.Field) bool { return f.IsString() && jsonscan.Of(f.JSON).Str() == text }):
		return text, "a text column has the same bytes"
	default:
		return "", ""
	}
}

func isAlphanumeric(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' }

// spelledText undoes the spellings of a placeholder. isBytes is set if the value is bytes, or an array with a number for each.
func spelledText(json string, declared record.Type) (text string, isBytes bool) {
	switch json[0] {
	case '"':
		text = jsonscan.Of(json).Str()
		if declared == record.TypeBinary {
			if bytes, err := base64.StdEncoding.DecodeString(text); err == nil {
				return string(bytes), true
			}
		}
		return text, false
	case '[':
		var bytes []byte
		array := jsonscan.Of(json)
		for item := range array.Elements() {
			if item.IsString() && array.Len() == 1 {
				return item.Str(), false
			}
			b, err := strconv.ParseInt(item.Raw, 10, 8)
			if err != nil {
				return "", false
			}
			bytes = append(bytes, byte(b))
		}
		return string(bytes), true
	default:
		return "", false
	}
}
