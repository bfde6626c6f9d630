// Package parquetfile converts values to Parquet's types and encodes rows as Parquet files, for every sink that writes them.
package parquetfile

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/google/uuid"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

const (
	// maxDigits is the widest decimal of DuckDB and Spark.
	maxDigits = 38
	// maxFraction is microseconds. A timestamp in nanoseconds ends in the year 2262.
	maxFraction   = 6
	maxNesting    = 1000
	secondsPerDay = 24 * 60 * 60
)

// Misfit is the loss reported for a value that is not of its column's type. It is an error under every setting.
const Misfit = "a value that its type does not allow"

var null pq.Value

// Converter returns a non-NULL value as Parquet stores it. loss says what is lost, and is empty if nothing is. A result of
// variable length may share the value's memory.
type Converter func(record.Value) (held pq.Value, loss string)

// Column is one column of a file.
type Column struct {
	Name    string
	Node    pq.Node
	Convert Converter
	// FieldID is Iceberg's id of the column, or 0.
	FieldID int
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32}

// LogicalType returns a column's type. A PostgreSQL table that was stored at format 1 calls a boolean an integer, a time of
// day a duration and a document text, though its files have always had the true types.
func LogicalType(c *record.Column) record.Type {
	switch {
	case c.Type == record.TypeInt && c.Foreign == "boolean":
		return record.TypeBoolean
	case c.Type == record.TypeTime && c.Foreign != "":
		return record.TypeTimeOfDay
	case c.Type == record.TypeText && (c.Foreign == "json" || c.Foreign == "jsonb"):
		return record.TypeJSON
	default:
		return c.Type
	}
}

// ColumnOf maps a logical type to a Parquet type. It chooses a string where Parquet's own type cannot store every value.
func ColumnOf(c *record.Column) Column {
	as := func(node pq.Node, convert Converter) Column {
		return Column{Name: c.Name, Node: node, Convert: convert}
	}
	asText := as(pq.String(), text(c))
	switch LogicalType(c) {
	case record.TypeBoolean:
		return as(pq.Leaf(pq.BooleanType), boolean)
	case record.TypeInt:
		width := cmp.Or(integerBits[c.Native], 64)
		if c.Unsigned {
			return as(pq.Uint(width), unsigned(width))
		}
		return as(pq.Int(width), signed(width))
	case record.TypeBit:
		return as(pq.Uint(64), unsigned(64))
	case record.TypeYear:
		return as(pq.Uint(16), unsigned(16))
	case record.TypeFloat:
		return as(pq.Leaf(pq.FloatType), float(func(f float64) pq.Value { return pq.FloatValue(float32(f)) }))
	case record.TypeDouble:
		return as(pq.Leaf(pq.DoubleType), float(pq.DoubleValue))
	case record.TypeDecimal:
		if 0 < c.Length && c.Length <= maxDigits && c.Scale <= c.Length {
			return as(decimal(c.Length, c.Scale))
		}
		return asText
	case record.TypeDate:
		return as(pq.Date(), date)
	case record.TypeTimeOfDay:
		if c.Scale <= maxFraction {
			return as(pq.TimeAdjusted(pq.Microsecond, false), timeOfDay)
		}
		return asText
	case record.TypeInterval: // Parquet's INTERVAL has no sign, and nothing finer than milliseconds
		return as(pq.String(), interval)
	case record.TypeDateTime, record.TypeTimestamp:
		if c.Scale <= maxFraction {
			return as(pq.TimestampAdjusted(pq.Microsecond, c.Type == record.TypeTimestamp), timestamp)
		}
		return asText
	case record.TypeBinary, record.TypeGeometry:
		return as(pq.Leaf(pq.ByteArrayType), blob)
	case record.TypeEnum, record.TypeSet:
		return as(pq.String(), labels(c))
	case record.TypeJSON:
		return as(pq.JSON(), document)
	case record.TypeArray: // a LIST has a fixed number of dimensions, and any row of an array column may have another
		return as(pq.JSON(), document)
	case record.TypeUUID:
		return as(pq.UUID(), identifier)
	case record.TypeText, record.TypeTime, record.TypeInet, record.TypeOpaque:
		return asText
	}
	panic("no Parquet type for " + c.Type)
}

func boolean(v record.Value) (pq.Value, string) {
	if !isInteger(v) || v.Uint() > 1 {
		return null, Misfit
	}
	return pq.BooleanValue(v.Uint() == 1), ""
}

func isInteger(v record.Value) bool { return v.Kind() == record.KindInt || v.Kind() == record.KindUint }

func signed(width int) Converter {
	return func(v record.Value) (pq.Value, string) {
		if sign := v.Int() >> (width - 1); !isInteger(v) || sign != 0 && (sign != -1 || v.Kind() == record.KindUint) {
			return null, Misfit
		}
		return integer(v.Int(), width), ""
	}
}

func unsigned(width int) Converter {
	return func(v record.Value) (pq.Value, string) {
		if !isInteger(v) || v.Uint()>>width != 0 || v.Kind() == record.KindInt && v.Int() < 0 {
			return null, Misfit
		}
		return integer(v.Int(), width), ""
	}
}

func integer(n int64, width int) pq.Value {
	if width <= 32 {
		return pq.Int32Value(int32(n))
	}
	return pq.Int64Value(n)
}

func float(wrap func(float64) pq.Value) Converter {
	return func(v record.Value) (pq.Value, string) {
		if v.Kind() == record.KindFloat {
			return wrap(v.Float()), ""
		}
		// PostgreSQL's NaN and infinities come as text.
		f, err := strconv.ParseFloat(v.Text(), 64)
		if err != nil {
			return null, Misfit
		}
		return wrap(f), ""
	}
}

func decimal(precision, scale int) (pq.Node, Converter) {
	physical, width := pq.FixedLenByteArrayType(16), 128
	if precision <= 9 {
		physical, width = pq.Int32Type, 32
	} else if precision <= 18 {
		physical, width = pq.Int64Type, 64
	}
	return pq.Decimal(scale, precision, physical), func(v record.Value) (pq.Value, string) {
		high, low, ok := unscaled(v.Text(), precision, scale)
		switch {
		case v.Text() == "NaN":
			return null, "a decimal that is not a number, which becomes NULL"
		case !ok:
			return null, Misfit
		case width < 128:
			return integer(int64(low), width), ""
		default:
			return pq.FixedLenByteArrayValue(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), high), low)), ""
		}
	}
}

// unscaled returns a decimal's digits as a 128-bit integer in two's complement.
func unscaled(text string, precision, scale int) (high, low uint64, ok bool) {
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	if text == "" || len(whole) > precision-scale || len(fraction) > scale {
		return 0, 0, false
	}
	for i := range len(whole) + scale {
		var digit byte
		if i < len(whole) {
			digit = whole[i] - '0'
		} else if i-len(whole) < len(fraction) {
			digit = fraction[i-len(whole)] - '0'
		}
		if digit > 9 {
			return 0, 0, false
		}
		over, tenfold := bits.Mul64(low, 10)
		sum, carry := bits.Add64(tenfold, uint64(digit), 0)
		high, low = high*10+over+carry, sum
	}
	if negative {
		negated, borrow := bits.Sub64(0, low, 0)
		high, low = -high-borrow, negated
	}
	return high, low, true
}

const noDate = "a zero, impossible or infinite date, or a year that is BC or after 9999, which becomes NULL"

func date(v record.Value) (pq.Value, string) {
	seconds, _, ok := format.Epoch(v.Text())
	if !ok {
		return null, noDate
	}
	return pq.Int32Value(int32(seconds / secondsPerDay)), ""
}

func timestamp(v record.Value) (pq.Value, string) {
	seconds, fraction, ok := format.Epoch(v.Text())
	if !ok {
		return null, noDate
	}
	return microseconds(seconds, fraction)
}

func timeOfDay(v record.Value) (pq.Value, string) {
	clock, fraction, _ := strings.Cut(v.Text(), ".")
	if clock == "24:00:00" && strings.Trim(fraction, "0") == "" {
		return microseconds(secondsPerDay, "")
	}
	seconds, fraction, ok := format.Epoch("1970-01-01 " + v.Text())
	if !ok {
		return null, Misfit
	}
	return microseconds(seconds, fraction)
}

// interval leaves out plus signs, since DuckDB cannot cast a text that has one. A part with no sign is positive.
func interval(v record.Value) (pq.Value, string) {
	if v.Kind() != record.KindBytes {
		return null, Misfit
	}
	return bytesOf(strings.ReplaceAll(v.Text(), "+", "")), ""
}

func microseconds(seconds int64, fraction string) (pq.Value, string) {
	if len(strings.TrimRight(fraction, "0")) > maxFraction {
		return null, Misfit
	}
	var part int64
	for i := range maxFraction {
		if part *= 10; i < len(fraction) {
			part += int64(fraction[i] - '0')
		}
	}
	return pq.Int64Value(seconds*1e6 + part), ""
}

func bytesOf(text string) pq.Value {
	return pq.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text)))
}

func blob(v record.Value) (pq.Value, string) {
	if v.Kind() != record.KindBytes {
		return null, Misfit
	}
	return bytesOf(v.Text()), ""
}

const noText = "bytes with no exact reading in Unicode, which become the nearest text"

func text(c *record.Column) Converter {
	return func(v record.Value) (pq.Value, string) {
		if v.Kind() != record.KindBytes {
			return null, Misfit
		}
		converted, exact := format.UTF8(c, v.Text())
		if !exact {
			return bytesOf(converted), noText
		}
		return bytesOf(converted), ""
	}
}

func labels(c *record.Column) Converter {
	return func(v record.Value) (pq.Value, string) {
		var joined string
		switch n := v.Uint(); {
		case !isInteger(v), c.Type == record.TypeEnum && n > uint64(len(c.Labels)), c.Type == record.TypeSet && n>>len(c.Labels) != 0:
			return null, Misfit
		case c.Type == record.TypeSet:
			members := make([]string, 0, 8)
			for ; n != 0; n &= n - 1 {
				members = append(members, c.Labels[bits.TrailingZeros64(n)])
			}
			joined = strings.Join(members, ",")
		case n > 0:
			joined = c.Labels[n-1]
		}
		if !utf8.ValidString(joined) {
			return bytesOf(strings.ToValidUTF8(joined, "\uFFFD")), noText
		}
		return bytesOf(joined), ""
	}
}

// document converts a JSON value. It keeps malformed JSON out of the file, where it would fail every query of the column.
func document(v record.Value) (pq.Value, string) {
	if v.Kind() != record.KindBytes {
		return null, Misfit
	}
	text := v.Text()
	valid := utf8.ValidString(text) && jsonscan.Check(text, maxNesting) == nil
	if valid && (strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`)) {
		_, valid = jsonscan.Unescape(text) // finds half a surrogate pair
	}
	if !valid {
		return bytesOf(format.Quote(strings.ToValidUTF8(text, "\uFFFD"))), "JSON that is malformed or nested too deeply, which becomes a JSON string"
	}
	return bytesOf(text), ""
}

func identifier(v record.Value) (pq.Value, string) {
	id, err := uuid.Parse(v.Text())
	if err != nil {
		return null, Misfit
	}
	return pq.FixedLenByteArrayValue(id[:]), ""
}
