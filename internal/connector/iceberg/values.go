package iceberg

import (
	"encoding/binary"
	"math/big"
	"strings"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/format"
	"millrace/internal/record"
)

// A stored value is a record.Value in Iceberg's own form, which a promotion of its column does not change:
//
//	boolean, int, long, date, time, timestamp    KindInt: 0 or 1, the number, days or microseconds
//	float, double                                KindFloat
//	string, binary, uuid                         KindBytes
//	decimal                                      its unscaled digits: KindInt if they fit, or else 16 bytes, big-endian

// storedValue returns the stored form of a Parquet value. It may share the value's memory.
func storedValue(v pq.Value, isDecimal bool) record.Value {
	if v.IsNull() {
		return record.Null()
	}
	switch v.Kind() {
	case pq.Boolean:
		return record.Int(int64(v.Byte()))
	case pq.Int32:
		return record.Int(int64(v.Int32()))
	case pq.Int64:
		return record.Int(v.Int64())
	case pq.Float:
		return record.Float(float64(v.Float()))
	case pq.Double:
		return record.Float(v.Double())
	default:
	}
	if !isDecimal {
		return record.Borrow(v.ByteArray())
	}
	var high, low uint64
	for i, b := range v.ByteArray() {
		if i == 0 && b >= 0x80 {
			high, low = ^high, ^low
		}
		high, low = high<<8|low>>56, low<<8|uint64(b)
	}
	if int64(high) == int64(low)>>63 {
		return record.Int(int64(low))
	}
	return record.Borrow(bigEndian(high, low))
}

func bigEndian(high, low uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), high), low)
}

// unscaled returns a stored decimal's digits.
func unscaled(v record.Value) decimal128.Num {
	if v.Kind() == record.KindInt {
		return decimal128.FromI64(v.Int())
	}
	digits := []byte(v.Text())
	return decimal128.New(int64(binary.BigEndian.Uint64(digits)), binary.BigEndian.Uint64(digits[8:]))
}

func isDecimal(t ice.Type) bool {
	_, is := t.(ice.DecimalType)
	return is
}

// storedColumn returns the column that writes a field's stored values.
func storedColumn(field ice.NestedField) parquetfile.Column {
	node := nodeOf(field.Type)
	kind, length, decimal := node.Type().Kind(), node.Type().Length(), isDecimal(field.Type)
	return parquetfile.Column{Name: field.Name, Node: node, FieldID: field.ID, Convert: func(v record.Value) (pq.Value, string) {
		switch {
		case kind == pq.Boolean:
			return pq.BooleanValue(v.Int() != 0), ""
		case kind == pq.Int32:
			return pq.Int32Value(int32(v.Int())), ""
		case kind == pq.Int64:
			return pq.Int64Value(v.Int()), ""
		case kind == pq.Float:
			return pq.FloatValue(float32(v.Float())), ""
		case kind == pq.Double:
			return pq.DoubleValue(v.Float()), ""
		case kind == pq.ByteArray:
			return pq.ByteArrayValue(unsafe.Slice(unsafe.StringData(v.Text()), len(v.Text()))), ""
		case decimal:
			digits := unscaled(v)
			return pq.FixedLenByteArrayValue(bigEndian(uint64(digits.HighBits()), digits.LowBits())[16-length:]), ""
		default:
			return pq.FixedLenByteArrayValue([]byte(v.Text())), ""
		}
	}}
}

// literalOf returns a stored value that is not NULL as iceberg-go takes it. It shares no memory with the value.
func literalOf(t ice.Type, v record.Value) ice.Literal {
	switch t := t.(type) {
	case ice.BooleanType:
		return ice.BoolLiteral(v.Int() != 0)
	case ice.Int32Type:
		return ice.Int32Literal(v.Int())
	case ice.Int64Type:
		return ice.Int64Literal(v.Int())
	case ice.Float32Type:
		return ice.Float32Literal(v.Float())
	case ice.Float64Type:
		return ice.Float64Literal(v.Float())
	case ice.DecimalType:
		return ice.DecimalLiteral{Val: unscaled(v), Scale: t.Scale()}
	case ice.DateType:
		return ice.DateLiteral(v.Int())
	case ice.TimeType:
		return ice.TimeLiteral(v.Int())
	case ice.TimestampType, ice.TimestampTzType:
		return ice.TimestampLiteral(v.Int())
	case ice.UUIDType:
		return ice.UUIDLiteral([]byte(v.Text()))
	case ice.BinaryType:
		return ice.BinaryLiteral(v.Text())
	default:
		return ice.StringLiteral(strings.Clone(v.Text()))
	}
}

// logicalColumn returns a column that typeOf maps to the type.
func logicalColumn(t ice.Type) *record.Column {
	switch t := t.(type) {
	case ice.BooleanType:
		return &record.Column{Type: record.TypeBoolean}
	case ice.Int32Type:
		return &record.Column{Type: record.TypeInt, Native: "int"}
	case ice.Int64Type:
		return &record.Column{Type: record.TypeInt, Native: "bigint"}
	case ice.Float32Type:
		return &record.Column{Type: record.TypeFloat, Native: "float"}
	case ice.Float64Type:
		return &record.Column{Type: record.TypeDouble, Native: "double"}
	case ice.DecimalType:
		return &record.Column{Type: record.TypeDecimal, Native: "decimal", Length: t.Precision(), Scale: t.Scale()}
	case ice.DateType:
		return &record.Column{Type: record.TypeDate, Native: "date"}
	case ice.TimeType:
		return &record.Column{Type: record.TypeTimeOfDay, Scale: 6}
	case ice.TimestampType:
		return &record.Column{Type: record.TypeDateTime, Native: "datetime", Scale: 6}
	case ice.TimestampTzType:
		return &record.Column{Type: record.TypeTimestamp, Native: "datetime", Scale: 6}
	case ice.UUIDType:
		return &record.Column{Type: record.TypeUUID, Native: "uuid"}
	case ice.BinaryType:
		return &record.Column{Type: record.TypeBinary, Native: "longblob"}
	default:
		return new(record.Column{}.AsText("longtext", 0))
	}
}

// logicalValue returns a stored value as the type's logicalColumn holds it.
func logicalValue(t ice.Type, v record.Value) record.Value {
	if v.Kind() == record.KindNull {
		return v
	}
	switch t := t.(type) {
	case ice.DecimalType:
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale())), nil)
		return record.String(new(big.Rat).SetFrac(unscaled(v).BigInt(), scale).FloatString(t.Scale()))
	case ice.DateType:
		return record.String(time.UnixMicro(v.Int() * microsecondsPerDay).UTC().Format(time.DateOnly))
	case ice.TimeType:
		return record.String(time.UnixMicro(v.Int()).UTC().Format("15:04:05.000000"))
	case ice.TimestampType, ice.TimestampTzType:
		return record.String(time.UnixMicro(v.Int()).UTC().Format("2006-01-02 15:04:05.000000"))
	case ice.UUIDType:
		return record.String(uuid.UUID([]byte(v.Text())).String())
	default:
		return v
	}
}

// recaster returns a converter from the stored values of one type to the Parquet values of another. It loses nothing: a value that
// the other type cannot hold is a parquetfile.Misfit.
func recaster(from, to ice.Type) parquetfile.Converter {
	source, target := logicalColumn(from), logicalColumn(to)
	_, convert := typeOf(target)
	return func(v record.Value) (pq.Value, string) {
		if recast, err := format.Recast(logicalValue(from, v), source, target); err == nil {
			if held, loss := convert(recast); loss == "" {
				return held, ""
			}
		}
		return pq.Value{}, parquetfile.Misfit
	}
}
