package format

import (
	"cmp"
	"unicode/utf8"

	"millrace/internal/record"
)

// Loss is a value that a message's body replaces with another value, or with null. Only a reader of message.HeaderExact gets
// the true value.
type Loss struct {
	Image  Image
	Column *record.Column
	Value  record.Value
	// Null is set if the body has null in its place.
	Null bool
	// Why names the kind of value, unless the column's type says it.
	Why string
}

// IsNonFinite reports whether a value is PostgreSQL's text for NaN or an infinity. No format has a number for those.
func IsNonFinite(column *record.Column, value record.Value) bool {
	switch column.Type {
	case record.TypeDecimal, record.TypeFloat, record.TypeDouble:
		text := value.Text()
		return text != "" && text[len(text)-1] > '9'
	default:
		return false
	}
}

// isRespelt reports whether the body, although it needs message.HeaderExact, still shows the true value to readers that ignore
// the header.
func isRespelt(column *record.Column, value record.Value, body string) bool {
	switch column.Type {
	case record.TypeJSON:
		// Only the white space differs, or the document is whole in a string, or it is the document null.
		return utf8.ValidString(value.Text())
	case record.TypeDecimal:
		// The number is right, though it has more digits than a reader takes.
		return !IsNonFinite(column, value)
	case record.TypeEnum:
		// The label is right, though it does not tell its index.
		return body != "null" && value.Uint() <= uint64(len(column.Labels))
	case record.TypeSet:
		return value.Uint()>>len(column.Labels) == 0
	case record.TypeDateTime:
		// The count of microseconds is right, though with no schema it could pass for one of milliseconds.
		counted, err := FromEpoch(body, Microseconds, column)
		return err == nil && counted == value
	default:
		return false
	}
}

// What says what is lost. It does not quote the value, which may be private.
func (l Loss) What() string {
	what := "a value"
	switch l.Column.Type {
	case record.TypeDecimal, record.TypeFloat, record.TypeDouble:
		what = "NaN or an infinity"
	case record.TypeInt:
		what = "an unsigned number of 2^63 or more"
	case record.TypeYear:
		what = "the year 0000"
	case record.TypeDate, record.TypeDateTime, record.TypeTimestamp, record.TypeTime, record.TypeTimeOfDay:
		what = "a zero, impossible or infinite date, a year before 100 or after 9999, or a finer fraction of a second than the format has"
	case record.TypeText, record.TypeJSON:
		what = "bytes with no exact reading in Unicode"
	case record.TypeInterval:
		what = "an interval that is infinite, or has months or years"
	case record.TypeArray:
		what = "an array with several dimensions, with subscripts that do not start at 1, or with an element that the format lacks"
	case record.TypeGeometry:
		what = "a geometry with an SRID or with no shape"
	case record.TypeEnum, record.TypeSet:
		what = "a value with no label"
	default:
	}
	what = cmp.Or(l.Why, what)
	if l.Null {
		return what + ", which becomes null"
	}
	return what + ", which becomes another value"
}
