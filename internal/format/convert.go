package format

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// ReadFunc reads a field that is not null by one format's rules, as a value of the column.
type ReadFunc func(field *Field, column *record.Column) (record.Value, error)

// Read implements Format.Value for a ReadFunc. It uses the field's Exact if there is one. Otherwise it reads the field as its
// Declared column, or as the wanted column if none is declared, and recasts the result.
func Read(field *Field, column *record.Column, read ReadFunc) (record.Value, error) {
	if field.hasExact() {
		if value, found, err := field.exactIn(column); found {
			return value, err
		}
	}
	if field.IsNull() {
		return record.Null(), nil
	}
	from := field.Declared
	if from == nil {
		return read(field, column)
	}
	value, err := read(field, from)
	if err != nil || from == column {
		return value, err
	}
	return Recast(value, from, column)
}

// ReadLoosely is Read for a format whose declared types may be inexact, and which writes a number or a date the same way
// whatever its declared size. It reads such values directly as the wanted column, so that no digit is lost.
func ReadLoosely(field *Field, column *record.Column, read ReadFunc) (record.Value, error) {
	from := field.Declared
	if from == nil || from.Type == column.Type && from.Labels == nil && from.Native != "binary" ||
		isNumeric(from) && (column.Type == record.TypeDecimal || column.Type == record.TypeInt || column.Type == record.TypeText) {
		if field.hasExact() {
			if value, found, err := field.exactIn(column); found {
				return value, err
			}
		}
		if field.IsNull() {
			return record.Null(), nil
		}
		return read(field, column)
	}
	return Read(field, column, read)
}

func isNumeric(column *record.Column) bool {
	return column.Type == record.TypeInt || column.Type == record.TypeDecimal || column.Type == record.TypeFloat || column.Type == record.TypeDouble
}

// IsTemporal reports whether the column holds dates, times or intervals.
func IsTemporal(column *record.Column) bool {
	switch column.Type {
	case record.TypeDate, record.TypeTimeOfDay, record.TypeTime, record.TypeInterval, record.TypeDateTime, record.TypeTimestamp:
		return true
	default:
		return false
	}
}

// Convert is the default conversion of a field to a value of the column. It is lenient about spelling,
// and fails where anything would be rounded or cut, except into FLOAT and DOUBLE. It honors Exact, and
// ignores Declared. Bytes are in base64, and any JSON value is a JSON column's document as it stands.
func Convert(field *Field, column *record.Column) (record.Value, error) {
	if field.hasExact() {
		if value, found, err := field.exactIn(column); found {
			return value, err
		}
	}
	switch {
	case field.JSON == "":
		return record.Value{}, errors.New("the field has no value")
	case field.IsNull():
		return record.Null(), nil
	case column.Type == record.TypeJSON:
		return record.String(field.JSON), nil
	}
	text, err := field.Text()
	switch first := field.JSON[0]; {
	case err != nil:
		return record.Value{}, err
	case first == '"' && holdsBytes(column):
		bytes, err := DecodeBase64(text)
		if err != nil {
			return record.Value{}, err
		}
		return fitBytes(bytes, column)
	case first == '"' || column.Type == record.TypeText || column.Type == record.TypeOpaque || column.Type == record.TypeArray:
		return FromText(text, column)
	case first == '[' && column.Type == record.TypeSet:
		return setOfArray(text, column)
	case first == '[' || first == '{' || holdsBytes(column):
		return record.Value{}, fmt.Errorf("%s is no value of %s", describe(text), typeName(column))
	case (column.Type == record.TypeEnum || column.Type == record.TypeSet) && first != 't' && first != 'f':
		return FromOrdinal(text, column)
	case IsTemporal(column):
		return record.Value{}, fmt.Errorf("%.40s is no value of %s: the message does not give its unit", text, typeName(column))
	default:
		return FromText(text, column)
	}
}

// DecodeBase64 reads standard or URL-safe base64, with or without padding.
func DecodeBase64(text string) (string, error) {
	encoding, bare := base64.RawStdEncoding, strings.TrimRight(text, "=")
	bytes, err := encoding.DecodeString(bare)
	if err != nil {
		if bytes, err = base64.RawURLEncoding.DecodeString(bare); err != nil {
			return "", fmt.Errorf("%.40q is not base64", text)
		}
	}
	return record.Borrow(bytes).Text(), nil
}

// FromText converts a value as MySQL prints it, or in another usual spelling, to one of the column.
// Text is taken as a JSON column's document, and as a binary column's bytes.
func FromText(text string, column *record.Column) (record.Value, error) {
	switch column.Type {
	case record.TypeBoolean:
		return toBoolean(text, column)
	case record.TypeInterval:
		return toInterval(text, column)
	case record.TypeArray:
		return toArray(text, column)
	case record.TypeOpaque:
		return record.String(text), nil
	case record.TypeInt, record.TypeBit, record.TypeYear:
		return toInteger(text, column)
	case record.TypeFloat, record.TypeDouble:
		return toFloat(text, column)
	case record.TypeDecimal:
		return toDecimal(text, column)
	case record.TypeDate, record.TypeDateTime, record.TypeTimestamp:
		return toDate(text, column)
	case record.TypeTime, record.TypeTimeOfDay:
		return toTime(text, column)
	case record.TypeText:
		return fitText(text, column)
	case record.TypeBinary, record.TypeGeometry:
		return fitBytes(text, column)
	case record.TypeEnum:
		if i := slices.Index(column.Labels, text); i >= 0 || text == "" {
			return record.Uint(uint64(i + 1)), nil
		}
	case record.TypeSet:
		return setOfText(text, column)
	case record.TypeJSON:
		if err := jsonscan.Check(text, MaxNesting); err != nil {
			return record.Value{}, fmt.Errorf("%.40q is no value of json: %w", text, err)
		}
		return record.String(text), nil
	case record.TypeUUID:
		if id, err := uuid.Parse(text); err == nil {
			return record.String(id.String()), nil
		}
	case record.TypeInet:
		if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" && (column.Native != "inet4" || address.Is4()) {
			return record.String(text), nil
		}
	}
	return notA(text, column)
}

// FromTextOrNonFinite is FromText for text that is known to come from a number, and so may be NaN or an infinity.
func FromTextOrNonFinite(text string, column *record.Column) (record.Value, error) {
	if isNonFiniteText(text) && isNumeric(column) && column.Type != record.TypeInt {
		return record.String(text), nil
	}
	return FromText(text, column)
}

func notA(text string, column *record.Column) (record.Value, error) {
	return record.Value{}, fmt.Errorf("%.40q is no value of %s", text, typeName(column))
}

func notSpeltAs(example, text string, column *record.Column) (record.Value, error) {
	_, err := notA(text, column)
	return record.Value{}, fmt.Errorf("%w, which is written as in %s", err, example)
}

func misfit(text string, column *record.Column, why string) (record.Value, error) {
	return record.Value{}, fmt.Errorf("%.40q does not fit %s: %s", text, typeName(column), why)
}

func typeName(column *record.Column) string { return fmt.Sprintf("%.60s", ColumnType(column)) }

func holdsBytes(column *record.Column) bool {
	return column.Type == record.TypeBinary || column.Type == record.TypeGeometry
}

// capacity returns how many bytes a TEXT or BLOB type can store, or 0 if any value in a message would fit.
func capacity(native string) int {
	switch native {
	case "tinytext", "tinyblob":
		return 1<<8 - 1
	case "text", "blob":
		return 1<<16 - 1
	case "mediumtext", "mediumblob":
		return 1<<24 - 1
	default:
		return 0
	}
}

func fitText(text string, column *record.Column) (record.Value, error) {
	if column.Native == "char" {
		text = strings.TrimRight(text, " ")
	}
	// Only the sink knows how many bytes a character takes, so assume the minimum of one.
	limit := capacity(column.Native)
	if column.Native == "char" || column.Native == "varchar" {
		limit = column.Length
	} else if column.Charset == "" {
		limit = 0 // the TEXT of another database
	}
	if limit > 0 && len(text) > limit && utf8.RuneCountInString(text) > limit {
		return misfit(text, column, fmt.Sprintf("it has %d characters", utf8.RuneCountInString(text)))
	}
	return record.String(text), nil
}

func fitBytes(bytes string, column *record.Column) (record.Value, error) {
	const leastGeometry = 4 + 1 + 4 + 4 // an SRID and an empty collection
	limit := column.Length
	if limit == 0 && column.Native != "blob" { // other databases' BLOB holds more
		limit = capacity(column.Native)
	}
	switch {
	case column.Type == record.TypeGeometry && bytes != "" && (len(bytes) < leastGeometry || bytes[4] > 1):
		return notA(bytes, column)
	case limit > 0 && len(bytes) > limit:
		return misfit(bytes, column, fmt.Sprintf("it has %d bytes", len(bytes)))
	case column.Native == "binary" && len(bytes) < limit:
		bytes += strings.Repeat("\x00", limit-len(bytes))
	}
	return record.String(bytes), nil
}

func setOfText(text string, column *record.Column) (record.Value, error) {
	var mask uint64
	if text == "" {
		return record.Uint(0), nil
	}
	for label := range strings.SplitSeq(text, ",") {
		bit := slices.Index(column.Labels, label)
		if bit < 0 {
			return notA(label, column)
		}
		mask |= 1 << bit
	}
	return record.Uint(mask), nil
}

func setOfArray(array string, column *record.Column) (record.Value, error) {
	labels, err := Names("the set", jsonscan.Of(array))
	if err != nil {
		return notA(array, column)
	}
	return setOfText(strings.Join(labels, ","), column)
}

// FromOrdinal converts an ENUM's index or a SET's bits, in decimal. A column whose labels are unknown takes any.
func FromOrdinal(text string, column *record.Column) (record.Value, error) {
	value, err := toInteger(text, &record.Column{Type: record.TypeInt, Unsigned: true})
	n, labels := value.Uint(), len(column.Labels)
	if err != nil || labels > 0 && (column.Type == record.TypeEnum && n > uint64(labels) || column.Type == record.TypeSet && n>>labels != 0) {
		return notA(text, column)
	}
	return value, nil
}
