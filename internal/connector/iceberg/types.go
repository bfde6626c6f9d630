package iceberg

import (
	"encoding/binary"
	"math"

	ice "github.com/apache/iceberg-go"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/record"
)

const microsecondsPerDay = 24 * 60 * 60 * 1e6

var types = ice.PrimitiveTypes

// typeOf maps a logical type to Iceberg's. The converter gives values in the Parquet type that nodeOf has for it.
func typeOf(c *record.Column) (ice.Type, parquetfile.Converter) {
	plain := parquetfile.ColumnOf(c)
	kind := plain.Node.Type().Kind()
	switch parquetfile.LogicalType(c) {
	case record.TypeBoolean:
		return types.Bool, plain.Convert
	case record.TypeInt, record.TypeYear, record.TypeBit:
		return integerType(c, kind, plain.Convert)
	case record.TypeFloat:
		return types.Float32, plain.Convert
	case record.TypeDouble:
		return types.Float64, plain.Convert
	case record.TypeDate:
		return types.Date, plain.Convert
	case record.TypeBinary, record.TypeGeometry:
		return types.Binary, plain.Convert
	case record.TypeUUID:
		return types.UUID, plain.Convert
	case record.TypeDecimal, record.TypeTimeOfDay, record.TypeDateTime, record.TypeTimestamp:
		if kind != pq.ByteArray { // otherwise it has too many digits
			return scaledType(c, plain.Convert)
		}
		return types.String, plain.Convert
	case record.TypeText, record.TypeTime, record.TypeInterval, record.TypeEnum, record.TypeSet, record.TypeJSON, record.TypeArray,
		record.TypeInet, record.TypeOpaque:
		return types.String, plain.Convert
	}
	panic("no Iceberg type for " + c.Type)
}

// integerType returns the narrowest type that holds every value, since Iceberg has no unsigned integers.
func integerType(c *record.Column, kind pq.Kind, convert parquetfile.Converter) (ice.Type, parquetfile.Converter) {
	switch {
	case c.Unsigned && c.Native == "int":
		return types.Int64, then(convert, func(v pq.Value) pq.Value { return pq.Int64Value(int64(v.Uint32())) })
	case kind == pq.Int32:
		return types.Int32, convert
	case c.Type == record.TypeInt && !c.Unsigned, c.Type == record.TypeBit && 0 < c.Length && c.Length < 64:
		return types.Int64, convert
	default:
		return ice.DecimalTypeOf(20, 0), then(convert, func(v pq.Value) pq.Value {
			return pq.FixedLenByteArrayValue(binary.BigEndian.AppendUint64(make([]byte, 1, 9), v.Uint64()))
		})
	}
}

func scaledType(c *record.Column, convert parquetfile.Converter) (ice.Type, parquetfile.Converter) {
	switch {
	case c.Type == record.TypeDecimal && c.Length > 18:
		unused := 16 - decimalBytes(c.Length)
		return ice.DecimalTypeOf(c.Length, c.Scale), then(convert, func(v pq.Value) pq.Value { return pq.FixedLenByteArrayValue(v.ByteArray()[unused:]) })
	case c.Type == record.TypeDecimal:
		return ice.DecimalTypeOf(c.Length, c.Scale), convert
	case c.Type == record.TypeDateTime:
		return types.Timestamp, convert
	case c.Type == record.TypeTimestamp:
		return types.TimestampTz, convert
	default:
		return types.Time, func(v record.Value) (pq.Value, string) {
			held, loss := convert(v)
			if !held.IsNull() && held.Int64() == microsecondsPerDay {
				return pq.Int64Value(microsecondsPerDay - 1), "the time 24:00:00, which becomes 23:59:59.999999"
			}
			return held, loss
		}
	}
}

// then applies adjust to each result of convert that is not NULL.
func then(convert parquetfile.Converter, adjust func(pq.Value) pq.Value) parquetfile.Converter {
	return func(v record.Value) (pq.Value, string) {
		held, loss := convert(v)
		if held.IsNull() {
			return held, loss
		}
		return adjust(held), loss
	}
}

// decimalBytes returns the fewest bytes that hold a decimal of the precision, which is the length that Iceberg prescribes.
func decimalBytes(precision int) int {
	return int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

// nodeOf returns the Parquet type of an Iceberg type, or nil for a type that the sink never creates.
func nodeOf(t ice.Type) pq.Node {
	switch t := t.(type) {
	case ice.BooleanType:
		return pq.Leaf(pq.BooleanType)
	case ice.Int32Type:
		return pq.Leaf(pq.Int32Type)
	case ice.Int64Type:
		return pq.Leaf(pq.Int64Type)
	case ice.Float32Type:
		return pq.Leaf(pq.FloatType)
	case ice.Float64Type:
		return pq.Leaf(pq.DoubleType)
	case ice.DecimalType:
		physical := pq.FixedLenByteArrayType(decimalBytes(t.Precision()))
		if t.Precision() <= 9 {
			physical = pq.Int32Type
		} else if t.Precision() <= 18 {
			physical = pq.Int64Type
		}
		return pq.Decimal(t.Scale(), t.Precision(), physical)
	case ice.DateType:
		return pq.Date()
	case ice.TimeType:
		return pq.TimeAdjusted(pq.Microsecond, false)
	case ice.TimestampType:
		return pq.TimestampAdjusted(pq.Microsecond, false)
	case ice.TimestampTzType:
		return pq.TimestampAdjusted(pq.Microsecond, true)
	case ice.StringType:
		return pq.String()
	case ice.UUIDType:
		return pq.UUID()
	case ice.BinaryType:
		return pq.Leaf(pq.ByteArrayType)
	default:
		return nil
	}
}

// promotes reports whether files with a column of one type can be read as the other, with no rewrite.
func promotes(from, to ice.Type) bool {
	if narrow, is := from.(ice.DecimalType); is {
		wide, is := to.(ice.DecimalType)
		return is && narrow.Scale() == wide.Scale() && narrow.Precision() <= wide.Precision()
	}
	return from.Equals(to) || from.Equals(types.Int32) && to.Equals(types.Int64) || from.Equals(types.Float32) && to.Equals(types.Float64)
}

// converts reports whether every value of one type can be converted to the other with no loss.
func converts(from, to ice.Type) bool {
	if to.Equals(types.String) {
		return !from.Equals(types.Binary)
	}
	narrow, exact := from.(ice.DecimalType)
	if from.Equals(types.Int32) {
		narrow, exact = ice.DecimalTypeOf(10, 0), true
	} else if from.Equals(types.Int64) {
		narrow, exact = ice.DecimalTypeOf(19, 0), true
	}
	wide, is := to.(ice.DecimalType)
	return exact && is && narrow.Scale() <= wide.Scale() && narrow.Precision()-narrow.Scale() <= wide.Precision()-wide.Scale()
}
