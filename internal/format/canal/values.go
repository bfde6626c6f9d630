package canal

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"millrace/internal/format"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

// appendValue spells every value as a string.
func appendValue(dst []byte, column *record.Column, value record.Value) ([]byte, bool) {
	switch column.Type {
	case record.TypeBoolean, record.TypeYear, record.TypeInt, record.TypeBit, record.TypeEnum, record.TypeSet:
		if column.Type == record.TypeYear && value.Uint() == 0 {
			return append(dst, `"0000"`...), true
		}
		return append(format.AppendInteger(append(dst, '"'), value), '"'), true
	case record.TypeFloat, record.TypeDouble:
		quoted, finite := format.AppendFloat(append(dst, '"'), column, value.Float())
		if !finite {
			return append(dst, "null"...), false
		}
		return append(quoted, '"'), true
	case record.TypeText:
		return format.AppendText(dst, column, value.Text())
	case record.TypeBinary, record.TypeGeometry:
		return appendLatin1(dst, value.Text()), true
	case record.TypeJSON:
		return format.AppendDocumentString(dst, value.Text())
	case record.TypeDecimal, record.TypeDate, record.TypeTimeOfDay, record.TypeTime, record.TypeInterval, record.TypeDateTime,
		record.TypeTimestamp, record.TypeUUID, record.TypeInet, record.TypeOpaque, record.TypeArray:
		return format.AppendString(dst, value.Text()), true
	}
	panic("no Canal spelling for " + column.Type)
}

// appendLatin1 appends a string with one character for each byte.
func appendLatin1(dst []byte, bytes string) []byte {
	dst = append(dst, '"')
	plain := 0
	for i := range len(bytes) {
		if bytes[i] >= utf8.RuneSelf {
			dst, plain = utf8.AppendRune(format.AppendEscaped(dst, bytes[plain:i]), rune(bytes[i])), i+1
		}
	}
	return append(format.AppendEscaped(dst, bytes[plain:]), '"')
}

func fromLatin1(text string, column *record.Column) (record.Value, error) {
	bytes := make([]byte, 0, len(text))
	for _, char := range text {
		if char > 0xff {
			return record.Value{}, errors.New("the string has a character beyond U+00FF, so it is not bytes as Canal writes them")
		}
		bytes = append(bytes, byte(char))
	}
	return format.FromText(record.Borrow(bytes).Text(), column)
}

func readValue(field *format.Field, column *record.Column) (record.Value, error) {
	if !field.IsString() {
		return format.Convert(field, column)
	}
	text, err := field.Text()
	if err != nil {
		return record.Value{}, err
	}
	switch column.Type {
	case record.TypeBinary, record.TypeGeometry:
		return fromLatin1(text, column)
	case record.TypeEnum, record.TypeSet, record.TypeBit:
		// Java has no unsigned long, so the top bit of 64 may come as a sign.
		if strings.HasPrefix(text, "-") && column.Type != record.TypeEnum {
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				text = strconv.FormatUint(uint64(n), 10)
			}
		}
		if column.Type != record.TypeBit && format.IsNumber(text) {
			return format.FromOrdinal(text, column)
		}
	default:
	}
	return format.FromText(text, column)
}

func (*canal) Value(field *format.Field, column *record.Column) (record.Value, error) {
	if field.Dialect == dialectUnlabelled && !field.IsNull() && column.Labels == nil && column.Type != record.TypeInt {
		return record.Value{}, errUnlabelled
	}
	if field.Dialect == dialectOMS {
		return format.ReadLoosely(field, column, oms.ReadValue)
	}
	return format.ReadLoosely(field, column, readValue)
}

// sqlTypes holds the numbers of java.sql.Types.
var sqlTypes = map[record.Type]int{
	record.TypeInt: -5, record.TypeFloat: 7, record.TypeDouble: 8, record.TypeDecimal: 3, record.TypeBit: -7,
	record.TypeYear: 12, record.TypeDate: 91, record.TypeTime: 92, record.TypeDateTime: 93, record.TypeTimestamp: 93,
	record.TypeText: 2005, record.TypeBinary: 2004, record.TypeEnum: 4, record.TypeSet: -7, record.TypeJSON: 12,
	record.TypeGeometry: 2004, record.TypeUUID: 12, record.TypeInet: 12,
}

var nativeSQLTypes = map[string]int{"tinyint": -6, "smallint": 5, "mediumint": 4, "int": 4, "char": 1, "varchar": 12}

func sqlType(column *record.Column) int {
	if number, known := nativeSQLTypes[column.Native]; known {
		return number
	}
	return sqlTypes[column.Type]
}

// promotions has, for each unsigned type, the first value that its signed type cannot store, and the wider sqlType used from
// that value on.
var promotions = map[string]promotion{
	"tinyint": {from: 1 << 7, sqlType: "5"}, "smallint": {from: 1 << 15, sqlType: "4"},
	"int": {from: 1 << 31, sqlType: "-5"}, "bigint": {from: 1 << 63, sqlType: "3"},
}

type promotion struct {
	from    uint64
	sqlType string
	// The column's usual sqlType number is at head[start:end].
	column, start, end int
}
