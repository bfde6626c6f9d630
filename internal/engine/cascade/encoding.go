package cascade

import (
	"encoding/binary"
	"math"

	"millrace/internal/record"
)

func appendBytes[T string | []byte](data []byte, bytes T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(bytes))), bytes...)
}

func appendValue(data []byte, value record.Value) []byte {
	data = append(data, byte(value.Kind()))
	switch value.Kind() {
	case record.KindInt, record.KindUint, record.KindFloat:
		return binary.AppendUvarint(data, value.Uint())
	case record.KindBytes, record.KindMasked:
		return appendBytes(data, value.Text())
	default:
		return data
	}
}

// reader decodes data whose checksum has been checked.
type reader []byte

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(*r)
	*r = (*r)[size:]
	return n
}

func (r *reader) bytes() []byte {
	size := r.number()
	bytes := (*r)[:size:size]
	*r = (*r)[size:]
	return bytes
}

func (r *reader) value() record.Value {
	switch record.Kind(r.number()) {
	case record.KindNull:
		return record.Null()
	case record.KindInt:
		return record.Int(int64(r.number()))
	case record.KindUint:
		return record.Uint(r.number())
	case record.KindFloat:
		return record.Float(math.Float64frombits(r.number()))
	case record.KindBytes:
		return record.Borrow(r.bytes())
	case record.KindMasked:
		return record.Masked(string(r.bytes()))
	default:
		return record.Value{}
	}
}
