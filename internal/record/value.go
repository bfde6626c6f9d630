// Package record holds what flows through a task: values, rows, schemas, changes and positions.
// It imports nothing else of millrace.
package record

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unsafe"
)

// Kind says which payload a Value carries. The column's Type says what that payload means.
type Kind uint8

// The kinds of value.
const (
	// KindAbsent marks a column that a partial row image leaves out. It is not NULL.
	KindAbsent Kind = iota
	KindNull
	KindInt
	KindUint
	KindFloat
	KindBytes
	// KindPatch holds edits to a JSON document whose old text the log does not carry.
	KindPatch
	// KindMasked holds the text that a column's masks have already made of a value. The transforms pass it on as KindBytes.
	KindMasked
)

// Value is one immutable cell. The zero Value is absent, and == compares exact bits.
type Value struct {
	text string
	bits uint64
	kind Kind
}

// Null returns SQL NULL.
func Null() Value { return Value{kind: KindNull} }

// Int returns a signed integer value.
func Int(n int64) Value { return Value{kind: KindInt, bits: uint64(n)} }

// Uint returns an unsigned integer value.
func Uint(n uint64) Value { return Value{kind: KindUint, bits: n} }

// Float returns a floating-point value. A 32-bit float widens to it without loss.
func Float(f float64) Value { return Value{kind: KindFloat, bits: math.Float64bits(f)} }

// String returns a value holding the bytes of s, which need not be UTF-8.
func String(s string) Value { return Value{kind: KindBytes, text: s} }

// Borrow returns a value that shares b's memory. The caller must never change b again.
func Borrow(b []byte) Value { return String(unsafe.String(unsafe.SliceData(b), len(b))) }

// Patch returns encoded JSON edits; package mysqljson reads them.
func Patch(edits string) Value { return Value{kind: KindPatch, text: edits} }

// Masked returns a value of which only the masked text is left.
func Masked(text string) Value { return Value{kind: KindMasked, text: text} }

// Kind reports which accessor applies.
func (v Value) Kind() Kind { return v.kind }

// Int returns the payload of a KindInt value.
func (v Value) Int() int64 { return int64(v.bits) }

// Uint returns the payload of a KindUint value.
func (v Value) Uint() uint64 { return v.bits }

// Float returns the payload of a KindFloat value.
func (v Value) Float() float64 { return math.Float64frombits(v.bits) }

// Text returns the payload of a KindBytes, KindPatch or KindMasked value.
func (v Value) Text() string { return v.text }

// Known reports whether the value is complete: neither absent nor a patch.
func (v Value) Known() bool { return v.kind != KindAbsent && v.kind != KindPatch }

// AppendKey appends bytes that are equal only for identical values. Within one column they sort
// integers by value and text by its bytes, which is close enough to index order to help a sink.
func (v Value) AppendKey(key []byte) []byte {
	key = append(key, byte(v.kind))
	switch v.kind {
	case KindInt:
		return binary.BigEndian.AppendUint64(key, v.bits^1<<63)
	case KindUint, KindFloat:
		return binary.BigEndian.AppendUint64(key, v.bits)
	case KindBytes, KindPatch, KindMasked:
		return append(append(key, strings.ReplaceAll(v.text, "\x00", "\x00\xff")...), 0, 0)
	default:
		return key
	}
}

// Row holds one value for each column of its table, in the table's order.
type Row []Value

// Complete reports whether every value is known.
func (r Row) Complete() bool {
	for i := range r {
		if !r[i].Known() {
			return false
		}
	}
	return true
}

// AppendKey appends the exact key bytes of the given columns.
func (r Row) AppendKey(key []byte, columns []int) []byte {
	for _, c := range columns {
		key = r[c].AppendKey(key)
	}
	return key
}

// Size estimates the memory that the row holds, in bytes.
func (r Row) Size() int {
	size := len(r) * int(unsafe.Sizeof(Value{}))
	for i := range r {
		size += len(r[i].text)
	}
	return size
}

// Payload counts the row's data in bytes, with eight for a number.
func (r Row) Payload() int {
	size := 0
	for i := range r {
		switch r[i].kind {
		case KindInt, KindUint, KindFloat:
			size += 8
		default:
			size += len(r[i].text)
		}
	}
	return size
}

// String shows the value in a message, cut short if it is long.
func (v Value) String() string {
	switch v.kind {
	case KindNull:
		return "NULL"
	case KindInt:
		return strconv.FormatInt(v.Int(), 10)
	case KindUint:
		return strconv.FormatUint(v.Uint(), 10)
	case KindFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case KindBytes:
		return fmt.Sprintf("%.64q", v.text)
	default:
		return "?"
	}
}
