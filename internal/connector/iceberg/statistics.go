package iceberg

import (
	"fmt"

	ice "github.com/apache/iceberg-go"
	pq "github.com/parquet-go/parquet-go"

	"millrace/internal/record"
)

// longestBound is the longest text whose minimum and maximum go into a manifest.
const longestBound = 64

func (f *file) entryBuilder(v *version, content ice.ManifestEntryContent) (*ice.DataFileBuilder, error) {
	spec := v.meta.PartitionSpecByID(f.spec)
	if spec == nil {
		return nil, fmt.Errorf("the table lacks the partition spec %d of %s", f.spec, f.path)
	}
	return ice.NewDataFileBuilder(*spec, content, f.path, ice.ParquetFile, f.partition, nil, nil, f.rows, f.bytes)
}

// describeData returns a data file's entry for a manifest, with the statistics in its footer.
func describeData(v *version, schema *ice.Schema, f *file) (ice.DataFile, error) {
	data, closer, err := openParquet(v.files, f, leastReadBuffer)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	sizes, values, nulls, lower, upper := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	var offsets []int64
	for _, group := range data.Metadata().RowGroups {
		offsets = append(offsets, group.Columns[0].MetaData.DataPageOffset)
	}
	for _, column := range data.Root().Columns() {
		id := column.ID()
		field, inSchema := schema.FindFieldByID(id)
		if !inSchema {
			continue
		}
		for _, group := range data.Metadata().RowGroups {
			chunk := &group.Columns[column.Index()].MetaData
			sizes[id] += chunk.TotalCompressedSize
			values[id] += chunk.NumValues
		}
		for _, group := range data.RowGroups() {
			nulls[id] += group.ColumnChunks()[column.Index()].(*pq.FileColumnChunk).NullCount()
		}
		if least, greatest, known := boundsOf(data, column, isDecimal(field.Type)); known {
			if lower[id], err = literalOf(field.Type, least).MarshalBinary(); err != nil {
				return nil, err
			}
			if upper[id], err = literalOf(field.Type, greatest).MarshalBinary(); err != nil {
				return nil, err
			}
		}
	}
	entry, err := f.entryBuilder(v, ice.EntryContentData)
	if err != nil {
		return nil, err
	}
	return entry.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).
		SplitOffsets(offsets).Build(), nil
}

// boundsOf returns a column's least and greatest stored values. It has none for floats, since a footer does not count their NaNs,
// nor for a column whose footer has none.
func boundsOf(data *pq.File, column *pq.Column, decimal bool) (lower, upper record.Value, known bool) {
	typ := column.Type()
	if typ.Kind() == pq.Float || typ.Kind() == pq.Double {
		return lower, upper, false
	}
	var least, greatest pq.Value
	for _, group := range data.RowGroups() {
		chunk := group.ColumnChunks()[column.Index()].(*pq.FileColumnChunk)
		if chunk.NullCount() == chunk.NumValues() {
			continue
		}
		low, high, ok := chunk.Bounds()
		if !ok {
			return lower, upper, false
		}
		if !known || typ.Compare(low, least) < 0 {
			least = low
		}
		if !known || typ.Compare(high, greatest) > 0 {
			greatest = high
		}
		known = true
	}
	lower, upper = storedValue(least, decimal), storedValue(greatest, decimal)
	return lower, upper, known && max(len(lower.Text()), len(upper.Text())) <= longestBound
}
