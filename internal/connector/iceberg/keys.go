package iceberg

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"

	"millrace/internal/record"
)

// key identifies a row by the stored values of its key's fields. A short key is those values themselves, which keeps the order of
// integers and so the locality of their lookups. A longer one is 120 bits of their SHA-256.
type key struct{ high, low uint64 }

func (k key) compare(other key) int {
	if k.high != other.high {
		return cmp.Compare(k.high, other.high)
	}
	return cmp.Compare(k.low, other.low)
}

// keyBuilder makes one key after another. Each key's values must be added in the order of their field ids.
type keyBuilder struct{ bytes []byte }

// add leaves out NULL, so that a column which has been added changes no key.
func (b *keyBuilder) add(field int, value record.Value) {
	if value.Kind() == record.KindNull {
		return
	}
	b.bytes = append(binary.AppendUvarint(b.bytes, uint64(field)), byte(value.Kind()))
	if value.Kind() == record.KindBytes {
		b.bytes = append(binary.AppendUvarint(b.bytes, uint64(len(value.Text()))), value.Text()...)
	} else {
		b.bytes = binary.BigEndian.AppendUint64(b.bytes, value.Uint())
	}
}

func (b *keyBuilder) finish() key {
	var sum [sha256.Size]byte
	if len(b.bytes) < 16 {
		sum[15] = byte(copy(sum[:], b.bytes))
	} else {
		sum = sha256.Sum256(b.bytes)
		sum[15] = 0xFF
	}
	b.bytes = b.bytes[:0]
	return keyAt(sum[:])
}

func keyAt(bytes []byte) key {
	return key{binary.BigEndian.Uint64(bytes), binary.BigEndian.Uint64(bytes[8:])}
}

func (k key) appendTo(bytes []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(bytes, k.high), k.low)
}

// entry says where a key's row is, or that a change has removed it.
type entry struct {
	key key
	// file is a place in a list of files that the entry's holder has. row is noRow for a removal.
	file, row uint32
	// order sorts the changes of one key. The index has no use for it.
	order uint64
}

const (
	noRow = math.MaxUint32

	// The bytes of an encoded entry, without and with its order.
	indexWidth  = 24
	changeWidth = 32
)

func (e entry) compare(other entry) int {
	if e.key != other.key {
		return e.key.compare(other.key)
	}
	return cmp.Compare(e.order, other.order)
}

func (e entry) appendTo(bytes []byte, width int) []byte {
	bytes = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(e.key.appendTo(bytes), e.file), e.row)
	if width == changeWidth {
		bytes = binary.BigEndian.AppendUint64(bytes, e.order)
	}
	return bytes
}

func entryAt(bytes []byte, width int) entry {
	e := entry{key: keyAt(bytes), file: binary.BigEndian.Uint32(bytes[16:]), row: binary.BigEndian.Uint32(bytes[20:])}
	if width == changeWidth {
		e.order = binary.BigEndian.Uint64(bytes[24:])
	}
	return e
}
