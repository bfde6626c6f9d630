package verify

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"

	"millrace/internal/record"
)

// identity is a hash of a row's key, or of the whole row if the table has no key.
type identity [2]uint64

// The seeds are random in each process, so a hash collision does not repeat in the next run.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func identify(encoded []byte) identity {
	return identity{maphash.Bytes(seeds[0], encoded), maphash.Bytes(seeds[1], encoded)}
}

func digest(encoded []byte) uint64 { return maphash.Bytes(seeds[0], encoded) }

// AppendKey appends the given columns in a form that is equal only for identical values.
func AppendKey(dst []byte, row record.Row, columns []int) []byte {
	for _, c := range columns {
		switch value := row[c]; value.Kind() {
		case record.KindBytes:
			dst = append(binary.AppendUvarint(append(dst, byte(record.KindBytes)), uint64(len(value.Text()))), value.Text()...)
		default:
			dst = binary.AppendUvarint(append(dst, byte(value.Kind())), value.Uint())
		}
	}
	return dst
}

var errBadKey = errors.New("a row's key does not match the table's key columns")

// decode returns a row of the given width, in which only the encoded columns are known.
func decode(encoded []byte, width int, columns []int) (record.Row, error) {
	row := make(record.Row, width)
	for _, c := range columns {
		if len(encoded) == 0 {
			return nil, errBadKey
		}
		kind := record.Kind(encoded[0])
		n, size := binary.Uvarint(encoded[1:])
		if size <= 0 || kind == record.KindBytes && n > uint64(len(encoded)-1-size) {
			return nil, errBadKey
		}
		switch encoded = encoded[1+size:]; kind {
		case record.KindInt:
			row[c] = record.Int(int64(n))
		case record.KindUint:
			row[c] = record.Uint(n)
		case record.KindFloat:
			row[c] = record.Float(math.Float64frombits(n))
		case record.KindBytes:
			row[c], encoded = record.String(string(encoded[:n])), encoded[n:]
		default:
			row[c] = record.Null()
		}
	}
	if len(encoded) > 0 {
		return nil, errBadKey
	}
	return row, nil
}

// Row returns a row of the source's table in which only the key is known.
func (l Locator) Row(table *record.Table) (record.Row, error) {
	return decode(l.Key, len(table.Columns), table.Key())
}
