package debezium

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// producer identifies the software that wrote a message. It is zero if the message does not say.
type producer uint8

const (
	byMillrace producer = iota + 1
	byMySQL
	byPostgres
	byOMS
	byOtherConnector
	bySQLServer
)

// spelling is what a field's schema says beyond its Declared column.
type spelling uint8

const (
	undeclared spelling = iota
	plain
	anyLong     // signed, or a BIGINT UNSIGNED that has wrapped around
	anyString   // text, or bytes under another binary.handling.mode
	hexOrBase64 // bytes as a string
	nested      // an array, a map or a struct
	vector
	unscaled
	millis
	micros
	nanos
	duration // a length of time, in microseconds
)

func dialect(by producer, spelt spelling) uint8 { return uint8(by)<<4 | uint8(spelt) }

func dialectOf(field *format.Field) (producer, spelling) {
	return producer(field.Dialect >> 4), spelling(field.Dialect & 15)
}

const turnSchemasOn = "turn the producer's schemas on"

func (*debezium) Value(field *format.Field, column *record.Column) (record.Value, error) {
	value, err := readDeclared(field, column)
	if d := field.Declared; err != nil && d != nil && d.Scale == int(format.Microseconds) && format.IsTemporal(d) {
		// A time of SQL Server may have seven digits, and one of Oracle nine. Six are declared, since no SQL sink has more.
		finer, declared := *field, *d
		finer.Declared, declared.Scale = &declared, int(format.Nanoseconds)
		if value, err := readDeclared(&finer, column); err == nil {
			return value, nil
		}
	}
	return value, err
}

func readDeclared(field *format.Field, column *record.Column) (record.Value, error) {
	by, spelt := dialectOf(field)
	switch {
	case by == byMillrace || field.IsNull():
	case field.Unavailable:
		return record.Value{}, errors.New("the connector sent a placeholder for a large value that did not change; " +
			"have the source log whole rows (REPLICA IDENTITY FULL, or binlog_row_image=FULL)")
	case by == byPostgres && column.Type == record.TypeText && field.Declared != nil && field.Declared.Type == record.TypeEnum:
		return format.Convert(field, column) // the connector's list of labels does not escape their commas
	case by == byPostgres && column.Foreign != "" && column.Type == record.TypeText:
		if value, found := readOpaque(field, column); found {
			return value, nil
		}
	case spelt == anyLong && by == byMySQL && isUnsignedLong(column),
		spelt == anyString && by == byOMS && column.Type == record.TypeBinary:
		return read(field, column)
	case field.Declared != nil && field.Declared.Type != column.Type && field.Declared.Native == "":
		return readIntoOtherType(field, column)
	case spelt == anyString && column.Type == record.TypeBinary && field.JSON != `""`:
		return record.Value{}, errors.New("the schema says only that it is a string, which may be text, hex or base64; " + bytesMode)
	}
	return format.Read(field, column, read)
}

// readIntoOtherType reads a connector's boolean, time of day, interval or array into a column of another type. A column that
// can store the value as the message spells it gets that spelling, which is the one that its earlier rows have.
func readIntoOtherType(field *format.Field, column *record.Column) (record.Value, error) {
	_, spelt := dialectOf(field)
	switch from := field.Declared.Type; {
	case from == record.TypeArray:
		return format.Recast(record.String(field.JSON), documentColumn, column)
	case spelt == duration && (column.Type == record.TypeText || isClock(column)):
		return readMicroDuration(field.JSON, column)
	case spelt == duration, from == record.TypeInterval && column.Type == record.TypeText:
		return format.Convert(field, column)
	case from == record.TypeTimeOfDay && column.Type == record.TypeTime:
		return read(field, column)
	default:
		return format.Read(field, column, read)
	}
}

// leastDays is the smallest integer that may be a date, as days since 1970 (September 1972). Smaller values are taken as
// integers.
const leastDays = 1000

// Doubt implements format.Doubter. With no schema, a connector's date or time is a bare integer, and its decimals and bytes
// are base64.
func (*debezium) Doubt(field *format.Field) error {
	by, spelt := dialectOf(field)
	if spelt != undeclared || by == 0 || by == byMillrace {
		return nil
	}
	if n, err := strconv.ParseInt(field.JSON, 10, 64); err == nil && max(n, -n) >= leastDays {
		return fmt.Errorf("%d may be an integer, a date or a time", n)
	}
	if object := jsonscan.Of(field.JSON); object.Get("scale").Exists() && object.Get("value").IsString() && object.Len() == 2 {
		return fmt.Errorf("%.40s may be a document or a decimal", field.JSON)
	}
	// Base64 seldom has only small letters and digits, and a word of four letters is valid base64.
	if text, _ := field.Text(); field.IsString() && by != byOMS && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		if _, err := base64.StdEncoding.Strict().DecodeString(text); err == nil {
			return fmt.Errorf("%.40q may be text, or the base64 of a decimal or of bytes", text)
		}
	}
	return nil
}

func isUnsignedLong(c *record.Column) bool {
	return c.Type == record.TypeInt && c.Native == "bigint" && c.Unsigned
}

// read reads a field as a column of its declared type. With no schema, the column is the reader's.
func read(field *format.Field, column *record.Column) (record.Value, error) {
	by, spelt := dialectOf(field)
	text, err := field.Text()
	if err != nil || field.JSON == "" {
		return format.Convert(field, column)
	}
	quoted, object := field.IsString(), field.JSON[0] == '{'
	switch column.Type {
	case record.TypeArray:
		if field.JSON[0] == '[' {
			return readArray(field, column)
		}
	case record.TypeInterval:
		if !quoted && (spelt == duration || spelt == undeclared) {
			return readMicroDuration(text, column)
		}
	case record.TypeFloat, record.TypeDouble:
		if quoted {
			return format.FromTextOrNonFinite(text, column)
		}
	case record.TypeInt, record.TypeDecimal:
		switch {
		case object:
			return readVariableScale(text, column)
		case by == byMySQL && (spelt == anyLong || spelt == undeclared) && isUnsignedLong(column) && !quoted:
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				return record.Uint(uint64(n)), nil
			}
		case quoted && spelt == unscaled && by != byOMS:
			return readUnscaled(text, column.Scale, column)
		case quoted && spelt == undeclared && by != byOMS && (column.Type == record.TypeDecimal || isUnsignedLong(column)):
			return readBareDecimal(text, by, column)
		}
	case record.TypeYear:
		if by == byMySQL && text == strconv.Itoa(streamedZeroYear) {
			return record.Uint(0), nil
		}
	case record.TypeDate, record.TypeTimeOfDay, record.TypeTime, record.TypeDateTime, record.TypeTimestamp:
		switch {
		case object:
			return readStructured(text, column)
		case !quoted:
			return readTemporalNumber(text, by, spelt, column)
		case len(text) == dateBytes+1:
			return format.FromText(strings.TrimSuffix(text, "Z"), column)
		}
	case record.TypeBit, record.TypeBinary:
		if quoted {
			return readBytes(text, by, spelt, column)
		}
		if field.JSON[0] == '[' && (spelt == vector || column.Native == "vector") {
			return readVector(text, column)
		}
	case record.TypeEnum:
		// In changes from the log, Debezium sends a label escaped as in the parameter "allowed".
		if strings.Contains(text, `\`) && quoted && !slices.Contains(column.Labels, text) {
			return format.FromText(strings.Join(splitLabels(text), ","), column)
		}
	case record.TypeJSON:
		if quoted && spelt != nested {
			if by == byMySQL || by == byMillrace {
				text = respace(text)
			}
			return format.FromText(text, column)
		}
	case record.TypeGeometry:
		if object {
			return readGeometry(field, column)
		}
		if quoted && by == byOMS {
			return readBytes(text, by, spelt, column)
		}
	default:
	}
	return format.Convert(field, column)
}

func readVariableScale(object string, column *record.Column) (record.Value, error) {
	scale, err := strconv.Atoi(jsonscan.Of(object).Get("scale").Raw)
	if err != nil {
		return record.Value{}, format.Wrong("scale", jsonscan.Of(object).Get("scale"), "an integer")
	}
	return readUnscaled(jsonscan.Of(object).Get("value").Str(), scale, column)
}

// readBareDecimal reads a string that decimal.handling.mode may have made of digits or of base64.
func readBareDecimal(text string, by producer, column *record.Column) (record.Value, error) {
	digits := by != byMillrace && format.IsNumber(text)
	if digits && (len(text)%4 != 0 || strings.ContainsAny(text, ".-")) {
		return format.FromText(text, column)
	}
	switch {
	case len(text)%4 != 0:
		return record.Value{}, fmt.Errorf("%.40q is neither a number nor base64", text)
	case column.Type == record.TypeDecimal && column.Length == 0:
		return record.Value{}, fmt.Errorf("neither the message nor the column gives the scale of %.40q; %s", text, turnSchemasOn)
	}
	value, err := readUnscaled(text, column.Scale, column)
	switch {
	case !digits:
		return value, err
	case err != nil:
		return format.FromText(text, column)
	}
	if _, err := format.FromText(text, column); err == nil {
		return record.Value{}, fmt.Errorf("%.40q may be that number, or the base64 of %s; %s", text, value, turnSchemasOn)
	}
	return value, nil
}

func readTemporalNumber(number string, by producer, spelt spelling, column *record.Column) (record.Value, error) {
	n, ok := wholeNumber(number)
	switch {
	case !ok:
		return record.Value{}, fmt.Errorf("%.40s is no count of days or of fractions of a second", number)
	case infinityOf(n, column) != "":
		return format.FromText(infinityOf(n, column), column)
	case column.Type == record.TypeDate:
		return readDays(n, column)
	case spelt == millis:
		return readCount(n, number, format.Milliseconds, column)
	case spelt == micros:
		return readCount(n, number, format.Microseconds, column)
	case spelt == nanos:
		return readCount(n, number, format.Nanoseconds, column)
	}
	unit := unitOf(column)
	switch {
	case isClock(column) && by != byPostgres && by != bySQLServer:
		unit = format.Microseconds
	case isClock(column):
	case by == byOMS:
		unit = format.Milliseconds
	case unit == format.Microseconds && isUnclear(n):
		return record.Value{}, fmt.Errorf("%d may count milliseconds or microseconds; %s", n, turnSchemasOn)
	case unit == format.Milliseconds && by != byMillrace && format.MayNotBeMillis(n):
		return record.Value{}, fmt.Errorf("%d may count milliseconds, seconds or days; %s", n, turnSchemasOn)
	}
	value, err := readCount(n, number, unit, column)
	if err != nil {
		err = fmt.Errorf("%w; its unit was taken from the column, so %s", err, turnSchemasOn)
	}
	return value, err
}

const bytesMode = "set the connector's binary.handling.mode to bytes"

var blobColumn = &record.Column{Type: record.TypeBinary, Native: "longblob"}

func readBytes(text string, by producer, spelt spelling, column *record.Column) (record.Value, error) {
	bytes, err := format.DecodeBase64(text)
	if by == byOMS || spelt == hexOrBase64 {
		switch decoded, notHex := hex.DecodeString(text); {
		case notHex != nil && by == byOMS:
			return record.Value{}, fmt.Errorf("%.40q is not hexadecimal", text)
		case notHex != nil:
		case by != byOMS && text != "" && len(text)%4 == 0:
			return record.Value{}, fmt.Errorf("%.40q may be hex or base64; %s", text, bytesMode)
		default:
			return format.Recast(record.Borrow(decoded), blobColumn, column)
		}
	}
	if err != nil {
		return record.Value{}, err
	}
	if column.Type == record.TypeBit {
		bigEndian := []byte(bytes)
		slices.Reverse(bigEndian)
		bytes = record.Borrow(bigEndian).Text()
	}
	return format.Recast(record.String(bytes), blobColumn, column)
}

func readVector(array string, column *record.Column) (record.Value, error) {
	var bytes []byte
	for item := range jsonscan.Of(array).Elements() {
		f, err := strconv.ParseFloat(item.Raw, 32)
		if err != nil {
			return record.Value{}, fmt.Errorf("%.40s is no vector", array)
		}
		bytes = binary.LittleEndian.AppendUint32(bytes, math.Float32bits(float32(f)))
	}
	return format.FromText(string(bytes), column)
}
