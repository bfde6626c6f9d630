package debezium

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// column writes one column's values.
type column struct {
	*record.Column
	member string // the quoted name and a colon
	// fallback is the schema's default as JSON, or empty. It also stands for a zero date in a NOT NULL column.
	fallback string
	bare     bool // no schema goes with the values
	// element writes the elements of an array.
	element *column

	// postgres is set in the PostgreSQL connector's shape. Only that has own and filler, which is the JSON that stands for a value
	// that an old row lacks.
	postgres bool
	own      *ownType
	filler   string
}

// fidelity says how well a value's JSON shows it. All but faithful values go into message.HeaderExact too.
type fidelity uint8

const (
	faithful fidelity = iota
	respelt           // it is the value that the schema promises, but does not read back to the source's own text
	altered
)

func faithfulIf(same bool, otherwise fidelity) fidelity {
	if same {
		return faithful
	}
	return otherwise
}

var (
	singleColumn = &record.Column{Type: record.TypeFloat}
	doubleColumn = &record.Column{Type: record.TypeDouble}
)

func newColumn(c *record.Column, bare bool) column {
	return column{Column: c, member: format.Quote(c.Name) + ":", fallback: fallbackOf(*c), bare: bare, element: elementOf(c)}
}

func elementOf(c *record.Column) *column {
	if c.Element == nil {
		return nil
	}
	return &column{Column: nullable(c.Element)}
}

func nullable(c *record.Column) *record.Column {
	loose := *c
	loose.Nullable = true
	return &loose
}

func fallbackOf(c record.Column) string {
	c.Charset = "" // a default is in UTF-8
	writer := column{Column: &c, element: elementOf(&c)}
	switch {
	case c.Default == nil, c.Default.Evaluated: // Debezium evaluates no expression
		return ""
	case c.Default.Expression:
		// Debezium writes the epoch for a CURRENT_TIMESTAMP default, and in a TIMESTAMP treats the epoch as a zero date.
		clock := strings.HasPrefix(c.Default.Text, "CURRENT_TIMESTAMP")
		if clock && (c.Type == record.TypeDateTime || c.Type == record.TypeTimestamp && !c.Nullable) {
			return writer.epoch()
		}
		return ""
	}
	value, err := format.FromText(c.Default.Text, &c)
	if err != nil {
		return ""
	}
	how := streamed
	if c.Type == record.TypeYear {
		how = imported
	}
	if text, _ := writer.spell(nil, value, how); string(text) != "null" {
		return string(text)
	}
	return ""
}

// spell appends a value as JSON.
func (c *column) spell(dst []byte, value record.Value, how style) ([]byte, fidelity) {
	switch {
	case value.Kind() == record.KindNull:
		return append(dst, "null"...), faithful
	case format.IsNonFinite(c.Column, value):
		return spellNull(dst)
	case c.element != nil:
		return c.appendArray(dst, value.Text(), how)
	case c.own != nil && c.own.spell != nil:
		return c.own.spell(dst, value)
	}
	dst, same := c.append(dst, value, how)
	return dst, faithfulIf(same, altered)
}

// append appends a finite scalar as the MySQL connector does, and reports whether that reads back to the same value.
func (c *column) append(dst []byte, value record.Value, how style) ([]byte, bool) {
	switch c.Type {
	case record.TypeInt:
		return strconv.AppendInt(dst, value.Int(), 10), value.Int() >= 0 || value.Kind() == record.KindInt
	case record.TypeFloat, record.TypeDouble:
		if isSingle(c.Column) {
			return format.AppendFloat(dst, singleColumn, value.Float())
		}
		return format.AppendFloat(dst, doubleColumn, value.Float())
	case record.TypeDecimal:
		return c.appendDecimal(dst, value.Text(), how), len(value.Text()) <= maxDigits
	case record.TypeBit:
		return c.appendBits(dst, value.Uint()), true
	case record.TypeYear:
		return appendYear(dst, value.Uint(), how)
	case record.TypeDate, record.TypeDateTime, record.TypeTimestamp:
		return c.appendDate(dst, value.Text(), how)
	case record.TypeTime, record.TypeTimeOfDay:
		return appendTime(dst, value.Text(), format.Microseconds)
	case record.TypeInterval:
		return appendInterval(dst, value.Text())
	case record.TypeJSON:
		if c.Foreign != "" {
			how = imported // only MySQL's log has a document in another form than its text
		}
		return appendDocument(dst, value.Text(), how)
	case record.TypeGeometry:
		return c.appendGeometry(dst, value.Text())
	case record.TypeBinary:
		if c.Native == "vector" {
			return appendVector(dst, value.Text())
		}
		return format.AppendPlain(dst, c.Column, value)
	case record.TypeBoolean, record.TypeText, record.TypeEnum, record.TypeSet, record.TypeUUID, record.TypeInet, record.TypeOpaque:
		return format.AppendPlain(dst, c.Column, value)
	case record.TypeArray: // it is no scalar
	}
	panic("no Debezium spelling for " + c.Type)
}

func appendBytes(dst, bytes []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), bytes), '"')
}

func (c *column) appendDecimal(dst []byte, text string, how style) []byte {
	switch {
	case c.Length == 0:
		return appendVariableScale(dst, text)
	case how == inHeader:
		return append(dst, text...)
	default:
		return appendUnscaled(dst, text)
	}
}

func appendVariableScale(dst []byte, text string) []byte {
	_, fraction, _ := strings.Cut(text, ".")
	dst = strconv.AppendInt(append(dst, `{"scale":`...), int64(len(fraction)), 10)
	return append(appendUnscaled(append(dst, `,"value":`...), text), '}')
}

func (c *column) appendBits(dst []byte, bits uint64) []byte {
	if c.Length == 1 {
		return strconv.AppendBool(dst, bits != 0)
	}
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], bits)
	if c.Length == 0 {
		return appendBytes(dst, bytes[:])
	}
	return appendBytes(dst, bytes[:(c.Length+7)/8])
}

func appendVector(dst []byte, bytes string) ([]byte, bool) {
	dst, same := append(dst, '['), len(bytes)%4 == 0
	for i := 0; i+4 <= len(bytes); i += 4 {
		if i > 0 {
			dst = append(dst, ',')
		}
		finite := false
		dst, finite = format.AppendFloat(dst, singleColumn, float64(math.Float32frombits(binary.LittleEndian.Uint32([]byte(bytes[i:i+4])))))
		same = same && finite
	}
	return append(dst, ']'), same
}
