package client

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// MaxField is the largest size of a value in bytes, unless the project's limit has been raised.
const MaxField = 8 << 20

// The record stream borrows protobuf's tags, though it is not protobuf.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5

	fieldRecordEnd = 33553408
	fieldCount     = 33554430
	fieldStreamSum = 33554431

	chunkSize = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Compression is a Content-Encoding.
type Compression string

// The ways to compress a record stream.
const (
	Uncompressed Compression = ""
	Deflate      Compression = "deflate"
	Zstd         Compression = "zstd"
)

// Value is one field of a record. The zero Value is NULL.
type Value struct {
	Valid bool
	// Int is an integer, a boolean, a DATE's days, a DATETIME's milliseconds or a timestamp's seconds.
	Int   int64
	Nanos int32
	Float float64
	// Text is a string, bytes or a decimal.
	Text string
}

// Encoder writes one record stream.
type Encoder struct {
	columns    []Column
	out        io.Writer
	compressor io.WriteCloser
	pending    []byte
	// summed is what the checksum of the present record covers.
	summed       []byte
	sum          uint32
	count, bytes int64
}

// NewEncoder begins a stream of records that have the columns.
func NewEncoder(out io.Writer, columns []Column, compression Compression) (*Encoder, error) {
	e := &Encoder{columns: columns, out: out}
	if compression == Uncompressed {
		return e, nil
	}
	compressor, err := compression.newWriter(out)
	e.out, e.compressor = compressor, compressor
	return e, err
}

func (c Compression) newWriter(out io.Writer) (io.WriteCloser, error) {
	if c == Deflate {
		return zlib.NewWriterLevel(out, zlib.BestSpeed)
	}
	return zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10))
}

// write compresses a whole record stream.
func (c Compression) write(out io.Writer, stream []byte) error {
	if c == Uncompressed {
		_, err := out.Write(stream)
		return err
	}
	compressor, err := c.newWriter(out)
	if err != nil {
		return err
	} else if _, err := compressor.Write(stream); err != nil {
		return err
	}
	return compressor.Close()
}

// Size returns the bytes so far, before compression.
func (e *Encoder) Size() int64 { return e.bytes + int64(len(e.pending)) }

// Write adds a record, which has a value for each column.
func (e *Encoder) Write(values []Value) error {
	little := binary.LittleEndian
	out, summed := e.pending, e.summed[:0]
	for i := range values {
		value, field := &values[i], i+1
		if !value.Valid {
			continue
		}
		summed = little.AppendUint32(summed, uint32(field))
		switch e.columns[i].Type.Kind {
		case TinyInt, SmallInt, Int, BigInt, Date, DateTime:
			out = binary.AppendVarint(appendTag(out, field, wireVarint), value.Int)
			summed = little.AppendUint64(summed, uint64(value.Int))
		case Boolean:
			out, summed = append(appendTag(out, field, wireVarint), byte(value.Int)), append(summed, byte(value.Int))
		case Float:
			bits := math.Float32bits(float32(value.Float))
			out, summed = little.AppendUint32(appendTag(out, field, wireFixed32), bits), little.AppendUint32(summed, bits)
		case Double:
			bits := math.Float64bits(value.Float)
			out, summed = little.AppendUint64(appendTag(out, field, wireFixed64), bits), little.AppendUint64(summed, bits)
		case Timestamp, TimestampNTZ: // with no length, whatever the wire type says
			out = binary.AppendVarint(binary.AppendVarint(appendTag(out, field, wireBytes), value.Int), int64(value.Nanos))
			summed = little.AppendUint32(little.AppendUint64(summed, uint64(value.Int)), uint32(value.Nanos))
		default:
			out = append(binary.AppendUvarint(appendTag(out, field, wireBytes), uint64(len(value.Text))), value.Text...)
			summed = append(summed, value.Text...)
		}
	}
	sum := crc32.Checksum(summed, castagnoli)
	e.pending = binary.AppendUvarint(appendTag(out, fieldRecordEnd, wireVarint), uint64(sum))
	e.summed = little.AppendUint32(summed[:0], sum)
	e.sum = crc32.Update(e.sum, castagnoli, e.summed)
	e.count++
	if len(e.pending) < chunkSize {
		return nil
	}
	return e.flush()
}

func appendTag(out []byte, field, wire int) []byte {
	return binary.AppendUvarint(out, uint64(field<<3|wire))
}

func (e *Encoder) flush() error {
	_, err := e.out.Write(e.pending)
	e.bytes, e.pending = e.Size(), e.pending[:0]
	return err
}

// Close ends the stream with its count and its checksum.
func (e *Encoder) Close() error {
	e.pending = binary.AppendVarint(appendTag(e.pending, fieldCount, wireVarint), e.count)
	e.pending = binary.AppendUvarint(appendTag(e.pending, fieldStreamSum, wireVarint), uint64(e.sum))
	if err := e.flush(); err != nil || e.compressor == nil {
		return err
	}
	return e.compressor.Close()
}

// carryRecords makes a record stream the request's body.
func (c *Client) carryRecords(r *request, body func(io.Writer) error) {
	r.body, r.header["Content-Type"] = body, "application/octet-stream"
	if c.Compression != Uncompressed {
		r.header["Content-Encoding"] = string(c.Compression)
	}
}
