package debezium

// OMS's DebeziumFlatten is an envelope with no schema and a source block of its own. Its decimals are digits, its bytes
// hexadecimal, and every DATETIME counts milliseconds. Any reader of this package reads it.

import (
	"strconv"
	"strings"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

type flatLayout struct{ *debezium }

// NewFlatten returns the format DebeziumFlatten.
func NewFlatten(options format.Options) format.Format { return flatLayout{New(options).(*debezium)} }

type flatEncoder struct {
	rows *format.RowWriter
	// source is the constant start of the source block.
	source string
}

func (flatLayout) Encoder(table *record.Table) format.Encoder {
	return &flatEncoder{
		rows: format.NewRowWriter(table, AppendAsOMS),
		source: `,"source":{"version":"","connector":"OB_MYSQL","name":"OMS","db":` + format.Quote(table.DB) +
			`,"table":` + format.Quote(table.Name) + `,"ts_ms":`,
	}
}

func (e *flatEncoder) Change(out *format.Buffer, change *record.Change) {
	before, after := format.Images(change)
	e.add(out, " cud"[change.Op], change.Row(), before, after, format.PlaceOfChange(change))
}

func (e *flatEncoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	e.add(out, 'c', row, nil, row, format.PlaceOf(origin))
}

// Truncate uses Debezium's own operation, since OMS has none.
func (e *flatEncoder) Truncate(out *format.Buffer, origin *record.Origin) {
	e.add(out, 't', nil, nil, nil, format.PlaceOf(origin))
}

func (*flatEncoder) DDL(*format.Buffer, *record.DDL, *record.Origin) {}

// add appends a message whose key is that of row.
func (e *flatEncoder) add(out *format.Buffer, op byte, row, before, after record.Row, place format.Place) {
	var key []byte
	if row != nil && e.rows.Key != nil {
		key = out.Keep(e.rows.AppendKey(out.Room(), row, nil))
	}
	exact := out.Exact()
	body := append(append(out.Room(), `{"op":"`...), op, '"')
	body = strconv.AppendInt(append(body, e.source...), place.Time.UnixMilli(), 10)
	body = append(format.AppendEscaped(append(body, `,"pos":"`...), place.Origin.Log), '@')
	body = append(strconv.AppendUint(body, place.Origin.Pos, 10), `"}`...)
	if before != nil {
		body = e.rows.AppendRow(append(body, `,"before":`...), before, format.Before, &exact)
	}
	if after != nil {
		body = e.rows.AppendRow(append(body, `,"after":`...), after, format.After, &exact)
	}
	body = strconv.AppendInt(append(body, `,"ts_ms":`...), time.Now().UnixMilli(), 10)
	out.Add(key, out.Keep(append(body, '}')), exact.Headers()...)
}

// MarkAsOMS makes Value read the fields as AppendAsOMS spells them.
func MarkAsOMS(fields []format.Field) {
	for i := range fields {
		fields[i].Dialect = dialect(byOMS, undeclared)
	}
}

// AppendAsOMS spells a value as OMS does in its Debezium formats.
func AppendAsOMS(dst []byte, column *record.Column, value record.Value) ([]byte, bool) {
	switch column.Type {
	case record.TypeInt:
		if isUnsignedLong(column) {
			return append(format.AppendInteger(append(dst, '"'), value), '"'), true
		}
		return format.AppendInteger(dst, value), true
	case record.TypeDecimal:
		return format.AppendString(dst, value.Text()), len(value.Text()) <= maxDigits
	case record.TypeBit:
		var bytes [8]byte
		return appendHex(dst, string(format.AppendBits(bytes[:0], column, value.Uint()))), true
	case record.TypeBinary, record.TypeGeometry:
		return appendHex(dst, value.Text()), true
	case record.TypeTime, record.TypeTimeOfDay:
		return appendTime(dst, value.Text(), format.Microseconds)
	case record.TypeDate, record.TypeDateTime, record.TypeTimestamp:
		return appendDateAsOMS(dst, column, value.Text())
	case record.TypeBoolean:
		return format.AppendPlain(dst, column, value)
	case record.TypeFloat, record.TypeDouble, record.TypeYear, record.TypeInterval, record.TypeText, record.TypeEnum, record.TypeSet,
		record.TypeJSON, record.TypeArray, record.TypeUUID, record.TypeInet, record.TypeOpaque:
		return oms.AppendValue(dst, column, value)
	}
	panic("no DebeziumFlatten spelling for " + column.Type)
}

func appendDateAsOMS(dst []byte, column *record.Column, text string) ([]byte, bool) {
	seconds, fraction, exists := format.Epoch(text)
	switch {
	case !exists || strings.HasPrefix(text, "0000"):
		return append(dst, "null"...), false
	case column.Type == record.TypeDate:
		return strconv.AppendInt(dst, seconds/secondsPerDay, 10), true
	case column.Type == record.TypeDateTime:
		millis, same := count(seconds, fraction, format.Milliseconds)
		return strconv.AppendInt(dst, millis, 10), same
	case fraction != "":
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	dst = append(append(append(dst, '"'), text[:dateBytes]...), 'T')
	return append(append(dst, text[dateBytes+1:]...), `Z"`...), true
}

// appendHex uses capitals, as OMS does and encoding/hex does not.
func appendHex(dst []byte, bytes string) []byte {
	const digits = "0123456789ABCDEF"
	dst = append(dst, '"')
	for i := range len(bytes) {
		dst = append(dst, digits[bytes[i]>>4], digits[bytes[i]&15])
	}
	return append(dst, '"')
}
