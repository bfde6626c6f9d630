package maxcomputetest

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
)

const (
	maxFieldSize = 8 << 20

	endOfRecord, totalCount, totalChecksum = 33553408, 33554430, 33554431
)

var (
	integerBits  = map[string]int{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
	plainDecimal = regexp.MustCompile(`^-?0*(\d*)(?:\.(\d+))?$`)
)

// stored is a record, together with the bytes that it came in.
type stored struct {
	values   []any
	wire     []byte
	checksum uint32
}

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

func feed(checksum hash.Hash32, fixed any) { _ = binary.Write(checksum, binary.LittleEndian, fixed) }

// Bodies returns each record stream that has been accepted, without its compression.
func (s *Server) Bodies() [][]byte {
	defer s.lock()()
	return slices.Clone(s.bodies)
}

func (s *Server) readRecords(c *call, columns []column) ([]stored, *Fault) {
	if c.Header.Get("Content-Type") != "application/octet-stream" {
		return nil, invalid("records are application/octet-stream")
	}
	return s.decodeRecords(c, columns)
}

func (s *Server) decodeRecords(c *call, columns []column) ([]stored, *Fault) {
	body, err := inflate(c.body, c.Header.Get("Content-Encoding"))
	d := decoder{rest: body, err: err}
	records := d.stream(columns)
	if d.err != nil {
		return nil, refuse(http.StatusBadRequest, "MalformedDataStream", "%v", d.err)
	}
	s.bodies = append(s.bodies, body)
	return records, nil
}

func inflate(body []byte, encoding string) ([]byte, error) {
	switch encoding {
	case "":
		return body, nil
	case "deflate":
		reader, err := zlib.NewReader(bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	case "zstd":
		return zstd.DecodeTo(nil, body)
	default:
		return nil, errors.New("unknown encoding " + encoding)
	}
}

// decoder reads a record stream. Its first error sticks.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) require(holds bool, format string, args ...any) {
	if !holds && d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) take(n uint64) (taken []byte) {
	if d.require(n <= uint64(len(d.rest)), "the stream ends early"); d.err != nil {
		return make([]byte, min(n, 8))
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}

func (d *decoder) unsigned() uint64 {
	n, width := binary.Uvarint(d.rest)
	d.require(width > 0, "a number is cut short")
	d.take(uint64(max(width, 0)))
	return n
}

// checksum also takes one whose sign has been extended to 64 bits, as pyodps's compiled writer sends it.
func (d *decoder) checksum() uint32 {
	n := d.unsigned()
	d.require(n>>32 == 0 || int64(n) == int64(int32(n)), "a checksum has more than 32 bits")
	return uint32(n)
}

func (d *decoder) signed() int64 {
	n := d.unsigned()
	return int64(n>>1) ^ -int64(n&1)
}

func (d *decoder) stream(columns []column) (records []stored) {
	total, own := newChecksum(), newChecksum()
	values, start, previous := make([]any, len(columns)), d.rest, uint64(0)
	for d.err == nil {
		switch tag := d.unsigned(); {
		case tag == totalCount<<3:
			d.require(previous == 0 && d.signed() == int64(len(records)), "the count is wrong")
			d.require(d.unsigned() == totalChecksum<<3 && d.checksum() == total.Sum32(), "the stream's checksum is wrong")
			d.require(len(d.rest) == 0, "bytes follow the end")
			return records
		case tag == endOfRecord<<3:
			d.require(d.checksum() == own.Sum32(), "the checksum of record %d is wrong", len(records))
			for i, c := range columns {
				d.require(!c.notNull || values[i] != nil, "%s may not be NULL", c.name)
			}
			records = append(records, stored{values, start[:len(start)-len(d.rest)], own.Sum32()})
			feed(total, own.Sum32())
			own.Reset()
			values, start, previous = make([]any, len(columns)), d.rest, 0
		case tag>>3 > previous && tag>>3 <= uint64(len(columns)):
			previous = tag >> 3
			feed(own, int32(previous))
			values[previous-1] = d.value(columns[previous-1], tag&7, own)
		default:
			d.require(false, "field %d is out of place", tag>>3)
		}
	}
	return nil
}

func (d *decoder) value(c column, wire uint64, checksum hash.Hash32) any {
	wants := func(expected uint64) { d.require(wire == expected, "%s has wire type %d", c.name, wire) }
	integer := func() int64 {
		n := d.signed()
		feed(checksum, n)
		return n
	}
	fixed := func(size uint64) []byte {
		taken := d.take(size)
		checksum.Write(taken)
		return taken
	}
	moment := func(t time.Time, layout string) string {
		d.require(t.UTC().Year() >= 1 && t.UTC().Year() <= 9999, "%s is out of range", c.name)
		return t.UTC().Format(layout)
	}
	const withFraction = "2006-01-02 15:04:05.999999999"
	switch c.kind {
	case "tinyint", "smallint", "int", "bigint":
		wants(0)
		n := integer()
		high := n >> (integerBits[c.kind] - 1)
		d.require((high == 0 || high == -1) && n != math.MinInt64, "%s is out of range", c.name)
		return n
	case "boolean":
		wants(0)
		b := fixed(1)[0]
		d.require(b <= 1, "%s is no boolean", c.name)
		return b == 1
	case "float":
		wants(5)
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(fixed(4))))
	case "double":
		wants(1)
		return math.Float64frombits(binary.LittleEndian.Uint64(fixed(8)))
	case "date":
		wants(0)
		return moment(time.Unix(0, 0).UTC().AddDate(0, 0, int(integer())), time.DateOnly)
	case "datetime":
		wants(0)
		return moment(time.UnixMilli(integer()), withFraction)
	case "array<bigint>":
		wants(2)
		d.require(d.unsigned() == 0, "%s asks for a partial update, which the table does not allow", c.name)
		return "[]"
	case "timestamp", "timestamp_ntz":
		wants(2)
		seconds, nanos := integer(), d.signed()
		feed(checksum, int32(nanos))
		d.require(nanos >= 0 && nanos < int64(time.Second), "%s has a bad fraction", c.name)
		return moment(time.Unix(seconds, nanos), withFraction)
	}
	wants(2)
	text := string(fixed(d.unsigned()))
	d.require(len(text) <= maxFieldSize, "%s is too large", c.name)
	d.require(c.kind == "binary" || utf8.ValidString(text), "%s is not UTF-8", c.name)
	if c.kind == "decimal" {
		parts := plainDecimal.FindStringSubmatch(text)
		d.require(text != "" && parts != nil && len(parts[1]) <= c.size-c.scale && len(parts[2]) <= c.scale, "%s is no %s", text, c.typeName())
	} else if c.size > 0 {
		d.require(utf8.RuneCountInString(text) <= c.size, "%s is too long", c.name)
	}
	return text
}

// joinRecords makes a stream of records, each in the very bytes that it was written in.
func joinRecords(records []stored) (body []byte) {
	total := newChecksum()
	for _, record := range records {
		body = append(body, record.wire...)
		feed(total, record.checksum)
	}
	for _, n := range []uint64{totalCount << 3, uint64(len(records)) << 1, totalChecksum << 3, uint64(total.Sum32())} {
		body = binary.AppendUvarint(body, n)
	}
	return body
}
