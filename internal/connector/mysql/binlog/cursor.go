// Package binlog decodes the bodies of MySQL 8 and MariaDB binlog events. A body is an event
// without its 19-byte header and its checksum.
//
// The package does no I/O. Bad bytes give an error, never a panic, and no error quotes row data.
// A value comes out as the server would print it with time_zone '+00:00' and no conversion of
// character sets, so a row is the same whether it was imported or streamed.
//
// go-mysql's decoder is used only as the oracle of a test, because it allocates for each value and loses JSON and binary padding.
package binlog

import (
	"encoding/binary"
	"errors"
)

var errTruncated = errors.New("the event is truncated")

// cursor reads fields in order. A read past the end returns nothing and sets failed, so that a
// caller checks once after a run of reads.
type cursor struct {
	data   []byte
	at     int
	failed bool
}

func (c *cursor) left() int { return len(c.data) - c.at }

func (c *cursor) take(n int) []byte {
	if uint(n) > uint(c.left()) {
		c.at, c.failed = len(c.data), true
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at]
}

func (c *cursor) rest() []byte { return c.take(c.left()) }

// little reads a little-endian number of up to eight bytes.
func (c *cursor) little(size int) uint64 {
	if c.left() >= 8 {
		n := binary.LittleEndian.Uint64(c.data[c.at:])
		c.at += size
		return n & (1<<uint(8*size) - 1)
	}
	var n uint64
	for i, b := range c.take(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// big reads a big-endian number of up to eight bytes.
func (c *cursor) big(size int) uint64 {
	var n uint64
	for _, b := range c.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

// varint reads a length-encoded integer.
func (c *cursor) varint() uint64 {
	switch first := c.little(1); first {
	case 0xfc:
		return c.little(2)
	case 0xfd:
		return c.little(3)
	case 0xfe:
		return c.little(8)
	default:
		return first
	}
}

// prefixed reads bytes that follow their length, which itself takes size bytes.
func (c *cursor) prefixed(size int) []byte { return c.take(int(c.little(size))) }

// counted reads bytes that follow a length-encoded count.
func (c *cursor) counted() []byte { return c.take(int(c.varint())) }

// bitmap holds one flag for each column, lowest bit first.
type bitmap []byte

func (c *cursor) bitmap(bits int) bitmap { return c.take((bits + 7) / 8) }

func (b bitmap) has(i int) bool { return b[i>>3]&(1<<(i&7)) != 0 }

func (b bitmap) count(bits int) int {
	n := 0
	for i := range bits {
		n += int(b[i>>3] >> (i & 7) & 1)
	}
	return n
}
