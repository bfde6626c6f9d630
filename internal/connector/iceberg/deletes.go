package iceberg

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"millrace/internal/fault"
)

// filePathField is the id that Iceberg reserves for the path in a delete file.
const filePathField = 2147483546

// positionDelete is a row of a delete file.
type positionDelete struct {
	Path     string `parquet:"file_path,dict,id(2147483546)"`
	Position int64  `parquet:"pos,plain,id(2147483545)"`
}

func readDeletes(ctx context.Context, files storage, f *file) (positions, error) {
	dead := positions{}
	var target string
	for row, err := range readRows(ctx, files, f, nil, ice.PositionalDeleteSchema.Fields()) {
		if err != nil {
			return nil, err
		}
		if row.values[0].Text() != target {
			target = strings.Clone(row.values[0].Text())
		}
		dead.add(target, uint32(row.values[1].Int()))
	}
	return dead, nil
}

// deleteRows removes rows from files of the base, and from those that the change adds.
//
// A data file gets one delete file with all of its dead rows, which replaces the one before. So a reader opens at most two files
// for it, however many flushes have touched it.
func (c *change) deleteRows(ctx context.Context, doomed positions) error {
	var targets []*file
	for path := range doomed {
		targets = append(targets, cmp.Or(c.added[path], c.base.data[path]))
	}
	for path, f := range c.base.deletes {
		for target := range f.deletes {
			if len(f.deletes) == 1 && doomed[target] != nil {
				c.removed[path] = true
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	if group.SetLimit(parallelRequests); c.table.lake.copyOnWrite {
		group.SetLimit(1) // a rewrite takes all the memory that there is for it
	}
	for _, target := range targets {
		group.Go(fault.Guard(func() error {
			return c.deleteFrom(ctx, target, roaring.Or(doomed[target.path], cmp.Or(c.base.dead[target.path], roaring.New())))
		}))
	}
	return group.Wait()
}

func (c *change) deleteFrom(ctx context.Context, target *file, dead *roaring.Bitmap) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case int64(dead.GetCardinality()) == target.rows:
		c.remove(target.path)
		return nil
	case c.table.lake.copyOnWrite:
		fields := c.schema.Fields()
		written, err := c.draft.rewrite(ctx, c.base, []*file{target}, positions{target.path: dead}, fields, storedColumns(fields))
		if err != nil {
			return err
		}
		c.table.lake.Metrics.Moved()
		c.remove(target.path)
		return c.addData(written)
	default:
		return c.addDeleteFile(target, dead)
	}
}

func (c *change) addDeleteFile(target *file, dead *roaring.Bitmap) error {
	f, err := c.draft.write(c.base, deletesName, func(out io.Writer) error {
		writer := pq.NewGenericWriter[positionDelete](out, pq.Compression(c.table.lake.codec), pq.DataPageVersion(1), pq.DataPageStatistics(false),
			pq.PageBufferSize(64<<10))
		batch := make([]positionDelete, 0, valuesAtOnce)
		for rows := dead.Iterator(); rows.HasNext(); {
			if batch = append(batch, positionDelete{target.path, int64(rows.Next())}); len(batch) == cap(batch) || !rows.HasNext() {
				if _, err := writer.Write(batch); err != nil {
					return err
				}
				batch = batch[:0]
			}
		}
		return writer.Close()
	})
	if err != nil {
		return err
	}
	f.rows, f.spec, f.partition, f.deletes = int64(dead.GetCardinality()), target.spec, target.partition, positions{target.path: dead}
	entry, err := f.entryBuilder(c.base, ice.EntryContentPosDeletes)
	if err != nil {
		return err
	}
	// Readers match a delete file with its data file by either of these.
	bounds := map[int][]byte{filePathField: []byte(target.path)}
	c.add(f, entry.ReferencedDataFile(target.path).LowerBoundValues(bounds).UpperBoundValues(bounds).
		ValueCounts(map[int]int64{filePathField: f.rows}).NullValueCounts(map[int]int64{filePathField: 0}).Build())
	return nil
}
