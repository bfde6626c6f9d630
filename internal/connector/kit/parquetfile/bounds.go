package parquetfile

import (
	"bytes"
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
)

// BoundBytes is about the longest minimum or maximum in a file's statistics.
const BoundBytes = 512

// shortBounds wraps a variable-length type so that its statistics are truncated. The library keeps each row group's whole
// minimum and maximum in memory until it writes the footer, which for large values is twice the data.
type shortBounds struct {
	pq.Type
}

func (t shortBounds) NewColumnBuffer(column, values int) pq.ColumnBuffer {
	return shortBoundsBuffer{t.Type.NewColumnBuffer(column, values), t.LogicalType() != nil}
}

type shortBoundsBuffer struct {
	pq.ColumnBuffer
	isText bool
}

func (b shortBoundsBuffer) Page() pq.Page { return shortBoundsPage{b.ColumnBuffer.Page(), b.isText} }

type shortBoundsPage struct {
	pq.Page
	isText bool
}

func (p shortBoundsPage) Bounds() (least, greatest pq.Value, ok bool) {
	if least, greatest, ok = p.Page.Bounds(); len(least.ByteArray()) > BoundBytes {
		least = pq.ByteArrayValue(p.prefix(least.ByteArray()))
	}
	if len(greatest.ByteArray()) > BoundBytes {
		greatest = pq.ByteArrayValue(p.above(greatest.ByteArray()))
	}
	return least, greatest, ok
}

func (p shortBoundsPage) prefix(value []byte) []byte {
	end := BoundBytes
	for p.isText && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

// above returns a short value that is greater than value, or value itself if there is none.
func (p shortBoundsPage) above(value []byte) []byte {
	for rest := bytes.Clone(p.prefix(value)); len(rest) > 0; {
		last, size := rune(rest[len(rest)-1]), 1
		if p.isText {
			last, size = utf8.DecodeLastRune(rest)
		}
		switch rest = rest[:len(rest)-size]; {
		case p.isText && utf8.ValidRune(last+1):
			return utf8.AppendRune(rest, last+1)
		case !p.isText && last < 0xFF:
			return append(rest, byte(last+1))
		}
	}
	return value
}
