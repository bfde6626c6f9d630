package avro

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/internal/format/jsonscan"
)

var errRequired = errors.New("it has no value, and its schema requires one")

func parseInstant(text string) (int64, error) {
	instant, err := time.Parse(time.RFC3339Nano, text)
	return instant.UnixMicro(), err
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

// append appends a JSON value in Avro's binary encoding.
func (n *writeNode) append(dst []byte, value jsonscan.Value) (_ []byte, err error) {
	null := value.IsNull()
	switch {
	case n.optional && null:
		return binary.AppendVarint(dst, n.nullBranch), nil
	case n.optional:
		dst = binary.AppendVarint(dst, 1-n.nullBranch)
	case null && value.Exists() && (n.kind == kindFloat || n.kind == kindDouble):
		value = jsonscan.Of("NaN") // JSON has null for the coordinates of an empty point
	case null:
		return dst, errRequired
	}
	switch n.kind {
	case kindBoolean:
		if value.Raw == "true" {
			return append(dst, 1), nil
		}
		return append(dst, 0), nil
	case kindInt:
		i, err := strconv.ParseInt(value.Raw, 10, 32)
		return binary.AppendVarint(dst, i), err
	case kindLong:
		i, err := strconv.ParseInt(value.Raw, 10, 64)
		return binary.AppendVarint(dst, i), err
	case kindInstant:
		micros, err := parseInstant(value.Str())
		return binary.AppendVarint(dst, micros), err
	case kindFloat:
		f, err := strconv.ParseFloat(value.Text(), 32)
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), err
	case kindDouble:
		f, err := strconv.ParseFloat(value.Text(), 64)
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), err
	case kindString:
		return appendText(dst, value.Text()), nil
	case kindBytes:
		encoded := strings.TrimRight(value.Str(), "=")
		dst = binary.AppendVarint(dst, int64(base64.RawStdEncoding.DecodedLen(len(encoded))))
		return base64.RawStdEncoding.AppendDecode(dst, []byte(encoded))
	case kindRecord:
		return n.appendRecord(dst, value)
	default:
		return n.appendItems(dst, value)
	}
}

// appendItems appends an array or a map as one block.
func (n *writeNode) appendItems(dst []byte, value jsonscan.Value) (_ []byte, err error) {
	if count := value.Len(); count > 0 {
		dst = binary.AppendVarint(dst, int64(count))
	}
	for item := range value.Elements() {
		if dst, err = n.children[0].append(dst, item); err != nil {
			return dst, err
		}
	}
	for key, item := range value.Members() {
		if dst, err = n.children[0].append(appendText(dst, key), item); err != nil {
			return dst, err
		}
	}
	return append(dst, 0), nil
}

// appendRecord takes an object whose members are in the schema's order. A member that is left out is null.
func (n *writeNode) appendRecord(dst []byte, object jsonscan.Value) (_ []byte, err error) {
	fields := n.children
	for name, value := range object.Members() {
		for ; err == nil && len(fields) > 0 && fields[0].name != name; fields = fields[1:] {
			dst, err = fields[0].appendField(dst, jsonscan.Value{})
		}
		if err != nil {
			return dst, err
		}
		if len(fields) == 0 {
			return dst, fmt.Errorf("its schema lacks the field %s, or has it in another place", name)
		}
		dst, err = fields[0].appendField(dst, value)
		fields = fields[1:]
	}
	for ; err == nil && len(fields) > 0; fields = fields[1:] {
		dst, err = fields[0].appendField(dst, jsonscan.Value{})
	}
	return dst, err
}

func (n *writeNode) appendField(dst []byte, value jsonscan.Value) ([]byte, error) {
	dst, err := n.append(dst, value)
	if err != nil {
		return dst, fmt.Errorf("%s: %w", n.name, err)
	}
	return dst, nil
}
