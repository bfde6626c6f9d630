package iceberg

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"path"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/klauspost/compress/s2"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

const (
	// mergeBytes is about the memory that each key takes while a part's changes are merged.
	mergeBytes = 64
	// A key file is a stream of encoded entries, compressed with S2 in blocks of keyBlockBytes.
	keyBlockBytes = 64 << 10
)

type rowSeq = iter.Seq2[record.Row, error]

// Stage implements warehousesink.Table.
func (w *tableWriter) Stage(ctx context.Context, part *warehousesink.Part) (string, error) {
	v, b, err := w.bind(ctx, part.Count == 0)
	if err != nil || part.Count == 0 {
		return "", err
	}
	s := &stager{binding: b, draft: &draft{table: w.table}, version: v, part: part}
	staged := ticket{Table: w.table.source, Spec: b.spec, Key: b.keyFields, Multiset: b.merges && b.layout.Key == nil}
	for _, rows := range s.partitions() {
		f, err := s.stage(ctx, rows)
		if err != nil {
			s.draft.release()
			return "", w.table.explain("write a file of", err)
		}
		staged.Files = append(staged.Files, f)
	}
	text, err := json.Marshal(staged)
	return string(text), err
}

// stager writes the files of one part. They stay held until they are published.
type stager struct {
	*binding
	draft   *draft
	version *version
	part    *warehousesink.Part
}

// partitions divides the part's rows by their partitions in Iceberg. Those differ if some times are stored as NULL, as 2026-02-30
// is, although it shares its month with other dates.
func (s *stager) partitions() []rowSeq {
	var times []int
	for _, l := range s.levels {
		if s.hasTimeLevel(l.column) {
			times = append(times, l.column)
		}
	}
	if times == nil {
		return []rowSeq{s.part.Rows}
	}
	nullsOf := func(row record.Row) (nulls uint64) {
		for i, column := range times {
			if s.stored(column, row[s.skipped()+column]).Kind() == record.KindNull {
				nulls |= 1 << i
			}
		}
		return nulls
	}
	var patterns []uint64
	for row, err := range s.part.Rows {
		if err != nil {
			return []rowSeq{func(yield func(record.Row, error) bool) { yield(nil, err) }}
		}
		if nulls := nullsOf(row); !slices.Contains(patterns, nulls) {
			patterns = append(patterns, nulls)
		}
	}
	if len(patterns) == 1 {
		return []rowSeq{s.part.Rows}
	}
	var partitions []rowSeq
	for _, nulls := range patterns {
		partitions = append(partitions, func(yield func(record.Row, error) bool) {
			for row, err := range s.part.Rows {
				if (err != nil || nullsOf(row) == nulls) && !yield(row, err) {
					return
				}
			}
		})
	}
	return partitions
}

func addsRow(change record.Row) bool { return change[afterImageColumn].Text() == "Y" }

// stage writes the rows of one partition. If they are changes, it writes the rows that they add, and a key file with all of them.
func (s *stager) stage(ctx context.Context, rows rowSeq) (staged stagedFile, err error) {
	if !s.merges {
		return staged, s.writeRows(ctx, &staged, rows)
	}
	void, addsAny, err := s.voidChanges(rows)
	if err != nil {
		return staged, err
	}
	keyFile, err := s.draft.write(s.version, keysName, func(file io.Writer) error {
		out := s2.NewWriter(file, s2.WriterConcurrency(1), s2.WriterBlockSize(keyBlockBytes))
		added := s.listKeys(out, &staged, rows, void)
		if addsAny {
			if err := s.writeRows(ctx, &staged, added); err != nil {
				return err
			}
			return out.Close()
		}
		for _, err := range added {
			if err != nil {
				return err
			}
		}
		return out.Close()
	})
	if err == nil {
		staged.Keys = path.Base(keyFile.path)
	}
	return staged, err
}

// voidChanges returns the places of the changes that later ones make void, and whether any other change adds a row. It may miss some
// once its memory is used up. That only costs a position delete, since Publish settles each key in any case.
func (s *stager) voidChanges(changes rowSeq) (void *roaring.Bitmap, addsAny bool, err error) {
	void = roaring.New()
	onlyInserts := true
	for change, err := range changes {
		if onlyInserts = err == nil && change[operationColumn].Text() == "I"; !onlyInserts {
			break
		}
	}
	if onlyInserts {
		return void, true, nil
	}
	type lastChange struct {
		place uint32
		adds  bool
	}
	var keys keyBuilder
	var place uint32
	last, adds := map[key]lastChange{}, 0
	for change, err := range changes {
		if err != nil {
			return nil, false, err
		}
		k, current := s.keyOf(&keys, change), lastChange{place, addsRow(change)}
		earlier, seen := last[k]
		last[k] = current
		switch {
		case seen && s.layout.Key != nil:
			if void.Add(earlier.place); earlier.adds {
				adds--
			}
		case seen && earlier.adds && !current.adds: // in a table with no key, a row that comes and goes cancels out
			void.AddMany([]uint32{earlier.place, place})
			delete(last, k)
			adds--
		}
		if place++; current.adds {
			adds++
		}
		if int64(len(last)) >= s.part.Memory/mergeBytes {
			clear(last)
		}
	}
	return void, adds > 0, nil
}

// listKeys returns the rows that the changes add. While they are read, it writes an entry for each change that is not void.
func (s *stager) listKeys(out io.Writer, staged *stagedFile, changes rowSeq, void *roaring.Bitmap) rowSeq {
	return func(yield func(record.Row, error) bool) {
		var keys keyBuilder
		var place, added uint32
		var encoded []byte
		for change, err := range changes {
			if err != nil {
				yield(nil, err)
				return
			}
			if place++; void.Contains(place - 1) {
				continue
			}
			// An update's two rows share a sequence number, and the old one comes first.
			e := entry{key: s.keyOf(&keys, change), row: noRow, order: 2 * change[sequenceColumn].Uint()}
			if addsRow(change) {
				e.row, e.order, added = added, e.order+1, added+1
			}
			staged.Changes++
			encoded = e.appendTo(encoded[:0], changeWidth)
			if _, err := out.Write(encoded); (err != nil || e.row != noRow) && !yield(change[logColumns:], err) {
				return
			}
		}
	}
}

// writeRows writes a data file. The rows have the shape's columns, apart from the labels of their partition.
func (s *stager) writeRows(ctx context.Context, staged *stagedFile, rows rowSeq) error {
	whole := slices.Repeat(record.Row{record.Null()}, len(s.columns))
	for i, level := range s.labelled {
		if label := s.part.Partition[level]; !label.Null {
			whole[len(whole)-len(s.labelled)+i] = record.String(label.Text)
		}
	}
	part := &warehousesink.Part{Memory: s.part.Memory, Rows: func(yield func(record.Row, error) bool) {
		for row, err := range rows {
			if copy(whole, row); staged.Rows == 0 && err == nil {
				staged.Partition = s.partitionSources(whole)
			}
			if staged.Rows++; !yield(whole, err) {
				return
			}
		}
	}}
	encoder := s.encoders.Get().(*parquetfile.Encoder)
	f, err := s.draft.write(s.version, dataName, func(out io.Writer) error { return encoder.Encode(ctx, out, part) })
	if err != nil {
		return err
	}
	if s.part.Bytes <= parquetfile.MaxPooledPart {
		s.encoders.Put(encoder)
	}
	staged.Data, staged.Bytes = path.Base(f.path), f.bytes
	return nil
}

func (s *stager) partitionSources(row record.Row) []ticketValue {
	values := make([]ticketValue, len(s.sources))
	for i, column := range s.sources {
		if column >= 0 {
			values[i] = ticketValueOf(s.stored(column, row[column]))
		}
	}
	return values
}
