package iceberg

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

// draft writes files that no snapshot lists yet, and keeps the upkeep from taking them for orphans.
type draft struct {
	table *lakeTable
	// inDoubt is set if a commit of the files may still take effect. They are then held until the process ends.
	inDoubt bool

	mu    sync.Mutex
	paths []string
}

// pathIn returns the path of a file that is named relative to the table's location.
func pathIn(meta table.Metadata, name string) string {
	return strings.TrimSuffix(meta.Location(), "/") + "/" + name
}

func (v *version) pathIn(name string) string { return pathIn(v.meta, name) }

func (d *draft) newPath(v *version, name fileName) string {
	l := d.table.lake
	path := v.pathIn(name.generate(ownerOf(l.Key(), v.meta), l.store.owned().epoch))
	d.table.held.Store(path, true)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paths = append(d.paths, path)
	return path
}

// release leaves the files to the upkeep, which removes those that were not committed.
func (d *draft) release() {
	if !d.inDoubt {
		for _, path := range d.paths {
			d.table.held.Delete(path)
		}
	}
}

type countingWriter struct {
	io.Writer
	bytes int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.bytes += int64(n)
	return n, err
}

// write stores what fill writes in a new file of the table. The result has only its path and its size.
func (d *draft) write(v *version, name fileName, fill func(io.Writer) error) (*file, error) {
	path := d.newPath(v, name)
	out, err := v.files.Create(path)
	if err != nil {
		return nil, err
	}
	counted := &countingWriter{Writer: out}
	if err := cmp.Or(fill(counted), out.Close()); err != nil {
		_ = v.files.Remove(path) // or else the upkeep does
		return nil, err
	}
	return &file{path: path, bytes: counted.bytes}, nil
}

func storedColumns(fields []ice.NestedField) []parquetfile.Column {
	columns := make([]parquetfile.Column, len(fields))
	for i, field := range fields {
		columns[i] = storedColumn(field)
	}
	return columns
}

// rewrite copies the rows of some files of one partition to a new file, in order, and leaves out those that are dead. Each of the
// columns gets the values of the field in its place.
func (d *draft) rewrite(ctx context.Context, v *version, files []*file, dead positions, fields []ice.NestedField, columns []parquetfile.Column,
) (*file, error) {
	l := d.table.lake
	var rows int64
	part := &warehousesink.Part{Memory: l.workMemory(), Rows: func(yield func(record.Row, error) bool) {
		for _, f := range files {
			for row, err := range readRows(ctx, v.files, f, dead[f.path], fields) {
				if rows++; !yield(row.values, err) {
					return
				}
			}
		}
	}}
	written, err := d.write(v, dataName, func(out io.Writer) error { return parquetfile.NewEncoder(columns, l.codec).Encode(ctx, out, part) })
	if err != nil {
		return nil, err
	}
	written.rows, written.spec, written.partition = rows, files[0].spec, files[0].partition
	return written, nil
}
