package parquetfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	pqzstd "github.com/parquet-go/parquet-go/compress/zstd"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

const (
	pageBytes = 64 << 10
	// A batch is the rows that go to the column writers at once.
	batchRows  = 64
	batchBytes = 32 << 10

	minGroupBytes = 128 << 10
	maxGroupBytes = 128 << 20
	maxGroupRows  = 1 << 20

	// MaxPooledPart keeps an encoder whose buffers may have grown large out of the pool.
	MaxPooledPart = 4 << 20
)

// Codecs has the values of a URL's compression.
var Codecs = map[string]compress.Codec{"zstd": new(smallZstd), "snappy": &pq.Snappy, "gzip": &pq.Gzip, "none": &pq.Uncompressed}

// pageBuffers has small chunks, since every column of every open file holds one.
var pageBuffers = pq.NewChunkBufferPool(8 << 10)

// smallZstd has a window that suits a page. The library's own takes megabytes for each file being written.
type smallZstd struct{ pqzstd.Codec }

var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(2*pageBytes),
		zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
})

func (*smallZstd) Encode(dst, src []byte) ([]byte, error) {
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(src, dst[:0]), nil
}

// orderedGroup keeps its fields in the table's order, where a pq.Group sorts them by name.
type orderedGroup struct {
	pq.Group
	fields []pq.Field
}

func (g *orderedGroup) Fields() []pq.Field { return g.fields }

// ErrMisfit is the error for a value whose converter reports a Misfit.
var ErrMisfit = errors.New(Misfit)

// ReadError is an error in reading a part's rows, as opposed to an error of the sink's disk.
type ReadError struct{ Err error }

func (e ReadError) Error() string { return e.Err.Error() }
func (e ReadError) Unwrap() error { return e.Err }

// Encoder writes one file after another. After an error it is of no more use.
type Encoder struct {
	columns []Column
	writer  *pq.GenericWriter[any]
	// batch buffers values by column. Their bytes are copied to arena, since a part reuses the memory of its rows.
	batch [][]pq.Value
	arena []byte
}

// NewEncoder returns an encoder of files with these columns, all optional.
func NewEncoder(columns []Column, codec compress.Codec) *Encoder {
	group := &orderedGroup{Group: pq.Group{}}
	// Every reader knows plain values in pages of version 1.
	options := []pq.WriterOption{
		pq.Compression(codec), pq.DataPageVersion(1), pq.DataPageStatistics(false), pq.PageBufferSize(pageBytes), pq.ColumnPageBuffers(pageBuffers),
	}
	for _, c := range columns {
		node := c.Node
		if pq.EqualTypes(node.Type(), pq.UUID().Type()) {
			// Iceberg's Java reader orders UUIDs as signed numbers, so true bounds would make it skip rows that match.
			options = append(options, pq.SkipPageBounds(c.Name))
		}
		if node.Type().Kind() == pq.ByteArray {
			node = pq.Leaf(shortBounds{node.Type()})
		}
		node = pq.Optional(pq.Encoded(node, &pq.Plain))
		if c.FieldID != 0 {
			node = pq.FieldID(node, c.FieldID)
		}
		group.Group[c.Name] = node
		group.fields = append(group.fields, pq.Group{c.Name: node}.Fields()...)
	}
	writer := pq.NewGenericWriter[any](nil, append(options, pq.NewSchema("row", group))...)
	return &Encoder{columns: columns, writer: writer, batch: make([][]pq.Value, len(columns))}
}

// Encode writes the part as one file.
func (e *Encoder) Encode(ctx context.Context, out io.Writer, part *warehousesink.Part) error {
	e.writer.Reset(out)
	// A row group gets half of the part's memory. The other half covers the unused capacity of growing buffers.
	groupBytes := min(max(part.Memory/2, minGroupBytes), maxGroupBytes)
	var rows, groupStart int64
	for row, err := range part.Rows {
		if err != nil {
			return ReadError{err}
		}
		if err := e.add(row); err != nil {
			return err
		}
		if rows++; rows%batchRows != 0 && len(e.arena) < batchBytes {
			continue
		}
		if err := e.writeBatch(ctx); err != nil {
			return err
		}
		if e.writer.Size()-groupStart >= groupBytes || rows >= maxGroupRows {
			if err := e.writer.Flush(); err != nil {
				return err
			}
			rows, groupStart = 0, e.writer.Size()
		}
	}
	if err := e.writeBatch(ctx); err != nil {
		return err
	}
	return e.writer.Close()
}

func (e *Encoder) add(row record.Row) error {
	if len(row) != len(e.columns) {
		return fmt.Errorf("a row has %d values for %d columns", len(row), len(e.columns))
	}
	for i, value := range row {
		held := null
		if value.Kind() != record.KindNull {
			var loss string
			if held, loss = e.columns[i].Convert(value); loss == Misfit || !value.Known() {
				return fmt.Errorf("column %s has %w", e.columns[i].Name, ErrMisfit)
			}
		}
		defined := 1
		switch {
		case held.IsNull():
			defined = 0
		case held.Kind() == pq.ByteArray:
			start := len(e.arena)
			e.arena = append(e.arena, held.ByteArray()...)
			held = pq.ByteArrayValue(e.arena[start:])
		}
		e.batch[i] = append(e.batch[i], held.Level(0, defined, i))
	}
	return nil
}

func (e *Encoder) writeBatch(ctx context.Context) error {
	for i, writer := range e.writer.ColumnWriters() {
		if _, err := writer.WriteRowValues(e.batch[i]); err != nil {
			return err
		}
		e.batch[i] = e.batch[i][:0]
	}
	e.arena = e.arena[:0]
	return ctx.Err()
}
