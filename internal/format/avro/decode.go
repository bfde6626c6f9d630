package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"

	"millrace/internal/format"
	"millrace/internal/record"
)

var (
	errShort    = errors.New("it ends before its schema does")
	errTooLarge = fmt.Errorf("as JSON it has more bytes than the limit of %d", format.MaxMessageBytes)
	errTooDeep  = fmt.Errorf("it is nested deeper than the limit of %d", format.MaxNesting)

	floatColumn  = &record.Column{Type: record.TypeFloat}
	doubleColumn = &record.Column{Type: record.TypeDouble}
)

// decoder turns Avro's binary encoding into JSON. After its first error it reads only zeros, and every loop ends.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}

func (d *decoder) long() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.fail(errShort)
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) take(size int64) []byte {
	if size < 0 || size > int64(len(d.rest)) {
		d.fail(errShort)
		return nil
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

// fixed is take for up to sixteen bytes, which are zeros after an error.
func (d *decoder) fixed(size int64) (bytes [16]byte) {
	copy(bytes[:], d.take(size))
	return bytes
}

// index reads which of a union's branches or an enum's symbols follows. It returns -1 after an error.
func (d *decoder) index(count int) int {
	i := d.long()
	if i < 0 || i >= int64(count) {
		d.fail(fmt.Errorf("it has the index %d in a union or an enum of %d", i, count))
	}
	if d.err != nil {
		return -1
	}
	return int(i)
}

func (d *decoder) appendString(dst []byte) []byte {
	text := d.take(d.long())
	if !utf8.Valid(text) {
		d.fail(errors.New("it has a string that is not UTF-8"))
	}
	return format.AppendString(dst, record.Borrow(text).Text())
}

func appendBytes(dst, bytes []byte) []byte {
	return format.AppendBase64(dst, record.Borrow(bytes).Text())
}

// appendFloat spells NaN and the infinities as strings, as JsonConverter does.
func appendFloat(dst []byte, column *record.Column, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	dst, _ = format.AppendFloat(dst, column, f)
	return dst
}

// append appends the next value, which lies within depth objects and arrays.
func (d *decoder) append(dst []byte, n *node, depth int) []byte {
	// Nulls and empty records take no bytes in Avro, so only this bounds what a small message expands to.
	if len(dst) > format.MaxMessageBytes {
		d.fail(errTooLarge)
	}
	if depth > format.MaxNesting {
		d.fail(errTooDeep)
	}
	if d.err != nil {
		return dst
	}
	switch n.kind {
	case kindBoolean:
		b := d.fixed(1)[0]
		if b > 1 {
			d.fail(fmt.Errorf("it has %d for a boolean", b))
		}
		return strconv.AppendBool(dst, b == 1)
	case kindInt, kindLong:
		i := d.long()
		if n.kind == kindInt && i != int64(int32(i)) {
			d.fail(fmt.Errorf("it has %d for an int of 32 bits", i))
		}
		return strconv.AppendInt(dst, i, 10)
	case kindFloat:
		b := d.fixed(4)
		return appendFloat(dst, floatColumn, float64(math.Float32frombits(binary.LittleEndian.Uint32(b[:]))))
	case kindDouble:
		b := d.fixed(8)
		return appendFloat(dst, doubleColumn, math.Float64frombits(binary.LittleEndian.Uint64(b[:])))
	case kindString:
		return d.appendString(dst)
	case kindBytes:
		return appendBytes(dst, d.take(d.long()))
	case kindFixed:
		return appendBytes(dst, d.take(int64(n.size)))
	case kindUUID:
		return format.AppendString(dst, uuid.UUID(d.fixed(16)).String())
	case kindDuration:
		b, order := d.fixed(12), binary.LittleEndian
		months, days, millis := order.Uint32(b[:]), order.Uint32(b[4:]), order.Uint32(b[8:])
		return fmt.Appendf(dst, `"P%dM%dDT%d.%03dS"`, months, days, millis/1000, millis%1000)
	case kindBigDecimal:
		inner := decoder{rest: d.take(d.long())}
		dst = appendBytes(append(dst, `{"value":`...), inner.take(inner.long()))
		dst = strconv.AppendInt(append(dst, `,"scale":`...), inner.long(), 10)
		if inner.err != nil {
			d.fail(inner.err)
		}
		return append(dst, '}')
	case kindEnum:
		if i := d.index(len(n.spelt)); i >= 0 {
			return append(dst, n.spelt[i]...)
		}
	case kindUnion:
		switch i := d.index(len(n.children)); {
		case i < 0:
		case n.spelt == nil || isNull(n.children[i]):
			return d.append(dst, n.children[i], depth)
		default:
			return append(d.append(append(dst, n.spelt[i]...), n.children[i], depth+1), '}')
		}
	case kindRecord:
		dst = append(dst, '{')
		for i := 0; i < len(n.children) && d.err == nil; i++ {
			dst = d.append(append(dst, n.spelt[i]...), n.children[i], depth+1)
		}
		return append(dst, '}')
	case kindArray:
		return append(d.appendItems(append(dst, '['), n, depth+1), ']')
	case kindMap:
		return append(d.appendItems(append(dst, '{'), n, depth+1), '}')
	default:
	}
	return append(dst, "null"...)
}

// appendItems reads the blocks of an array or a map.
func (d *decoder) appendItems(dst []byte, n *node, depth int) []byte {
	start := len(dst)
	for count := d.long(); count != 0; count = d.long() {
		if count < 0 {
			count = -count
			d.long() // the block's size in bytes
		}
		if count < 0 || count > format.MaxMessageBytes/2 {
			d.fail(errTooLarge)
		}
		for ; count > 0 && d.err == nil; count-- {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			if n.kind == kindMap {
				dst = append(d.appendString(dst), ':')
			}
			dst = d.append(dst, n.children[0], depth)
		}
	}
	return dst
}
