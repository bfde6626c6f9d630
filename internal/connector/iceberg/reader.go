package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/record"
)

const (
	// The columns that are being read share readBuffers bytes. An object store gets one request for each buffer that is filled.
	readBuffers     = 4 << 20
	leastReadBuffer = 32 << 10
	valuesAtOnce    = 256
)

// fileRow is a row of stored values, and its position in its file. The values are valid only until the next row.
type fileRow struct {
	position uint32
	values   record.Row
}

// rows returns the table's current rows, with a stored value for each of the fields. A row is valid only until the next one.
func (v *version) rows(ctx context.Context, fields []ice.NestedField) iter.Seq2[record.Row, error] {
	return func(yield func(record.Row, error) bool) {
		for _, path := range slices.Sorted(maps.Keys(v.data)) {
			for row, err := range readRows(ctx, v.files, v.data[path], v.dead[path], fields) {
				if !yield(row.values, err) || err != nil {
					return
				}
			}
		}
	}
}

func openParquet(files storage, f *file, buffer int) (*pq.File, io.Closer, error) {
	in, err := files.Open(f.path)
	if err != nil {
		return nil, nil, err
	}
	data, err := pq.OpenFile(in, f.bytes, pq.SkipPageIndex(true), pq.SkipBloomFilters(true), pq.SkipMagicBytes(true), pq.OptimisticRead(true),
		pq.ReadBufferSize(buffer))
	if err == nil && data.NumRows() != f.rows {
		err = fmt.Errorf("it has %d rows instead of %d", data.NumRows(), f.rows)
	}
	if err != nil {
		in.Close()
		return nil, nil, fmt.Errorf("read %s: %w", f.path, err)
	}
	return data, in, nil
}

// readRows returns a file's rows, apart from those in dead, which may be nil. It finds columns by field id, and gives NULL for a
// field that the file lacks.
func readRows(ctx context.Context, files storage, f *file, dead *roaring.Bitmap, fields []ice.NestedField) iter.Seq2[fileRow, error] {
	return func(yield func(fileRow, error) bool) {
		data, closer, err := openParquet(files, f, max(leastReadBuffer, int(min(f.bytes, readBuffers))/max(4, len(fields))))
		if err != nil {
			yield(fileRow{}, err)
			return
		}
		defer closer.Close()
		if err := scan(ctx, data, cmp.Or(dead, roaring.New()).Iterator(), fields, func(row fileRow) bool { return yield(row, nil) }); err != nil {
			yield(fileRow{}, fmt.Errorf("read %s: %w", f.path, err))
		}
	}
}

func scan(ctx context.Context, data *pq.File, dead roaring.IntPeekable, fields []ice.NestedField, visit func(fileRow) bool) error {
	row := fileRow{values: slices.Repeat(record.Row{record.Null()}, len(fields))}
	var readers []*columnReader
	defer func() {
		for _, r := range readers {
			r.close()
		}
	}()
	for _, column := range data.Root().Columns() {
		if column.ID() == 0 {
			return errors.New("its columns have no field ids")
		}
		if i := slices.IndexFunc(fields, func(f ice.NestedField) bool { return f.ID == column.ID() }); i >= 0 {
			readers = append(readers, &columnReader{
				column: column.Index(), into: &row.values[i], isDecimal: isDecimal(fields[i].Type), buffer: make([]pq.Value, valuesAtOnce),
			})
		}
	}
	for _, group := range data.RowGroups() {
		for _, r := range readers {
			r.close()
			r.pages = group.ColumnChunks()[r.column].Pages()
		}
		for range group.NumRows() {
			if row.position%valuesAtOnce == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			for _, r := range readers {
				if err := r.next(); err != nil {
					return err
				}
			}
			if dead.HasNext() && dead.PeekNext() == row.position {
				dead.Next()
			} else if !visit(row) {
				return nil
			}
			row.position++
		}
	}
	return nil
}

// columnReader reads one column of a row group, a page at a time.
type columnReader struct {
	column    int
	into      *record.Value
	isDecimal bool

	pages           pq.Pages
	page            pq.Page
	values          pq.ValueReader
	buffer, waiting []pq.Value
}

// next stores the column's next value in into.
func (r *columnReader) next() error {
	for len(r.waiting) == 0 {
		if r.values == nil {
			pq.Release(r.page)
			var err error
			if r.page, err = r.pages.ReadPage(); err != nil {
				return err
			}
			r.values = r.page.Values()
		}
		n, err := r.values.ReadValues(r.buffer)
		if errors.Is(err, io.EOF) {
			r.values = nil
		} else if err != nil {
			return err
		}
		r.waiting = r.buffer[:n]
	}
	*r.into, r.waiting = storedValue(r.waiting[0], r.isDecimal), r.waiting[1:]
	return nil
}

func (r *columnReader) close() {
	if r.pages != nil {
		pq.Release(r.page)
		r.pages.Close()
	}
	r.pages, r.page, r.values, r.waiting = nil, nil, nil, nil
}
