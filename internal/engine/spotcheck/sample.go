package spotcheck

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/record"
)

const (
	// A table keeps its newest samples, and older ones that lie at least spacing apart, up to mostSamples.
	newest, mostSamples = 8, 48
	spacing             = time.Second
	// searchedColumns is how many columns stand in for the key of a table that has none.
	searchedColumns = 2
)

// sample is what the sink must have under one key.
type sample struct {
	Key []byte `json:"key"`
	// Gone is set if the sink must have no row. Otherwise it has one with Digest, which leaves out the columns in Unknown.
	Gone    bool   `json:"gone,omitempty"`
	Digest  uint32 `json:"digest,omitempty"`
	Unknown []int  `json:"unknown,omitempty"`

	takenAt time.Time
}

// tableSamples is the samples of one sink table, oldest first.
type tableSamples struct {
	shape     uint32
	samples   []*sample
	byKey     map[string]*sample
	stale     bool
	writtenAt time.Time
	// nextScan is when a table with no key may be searched again.
	nextScan time.Time
}

func (t *tableSamples) clear() { t.samples, t.byKey = nil, nil }

func (t *tableSamples) remove(key []byte) {
	if old := t.byKey[string(key)]; old != nil {
		delete(t.byKey, string(key))
		t.samples = slices.DeleteFunc(t.samples, func(s *sample) bool { return s == old })
	}
}

func (t *tableSamples) append(s *sample) {
	t.remove(s.Key)
	if t.byKey == nil {
		t.byKey = map[string]*sample{}
	}
	t.samples, t.byKey[string(s.Key)] = append(t.samples, s), s
}

// add appends a new sample, and thins out the older ones. Those must outlast the writes that follow a restore.
func (t *tableSamples) add(s *sample) {
	t.append(s)
	if i := len(t.samples) - newest - 1; i > 0 && !t.samples[i].takenAt.IsZero() && t.samples[i].takenAt.Sub(t.samples[i-1].takenAt) < spacing {
		t.remove(t.samples[i].Key)
	}
	if len(t.samples) > mostSamples {
		t.remove(t.samples[0].Key)
	}
}

// view is one version of a table, as samples see it.
type view struct {
	// searched is the table, with a key that is made up if it has none.
	searched *record.Table
	key      []int
	keyless  bool
	// shape differs between versions whose samples cannot be compared.
	shape uint32
}

func newView(table *record.Table) *view {
	v := &view{searched: table, key: table.Key()}
	if v.keyless = v.key == nil; v.keyless {
		index := record.Index{Primary: true, Unique: true}
		for c := range table.Columns {
			if column := &table.Columns[c]; len(v.key) < searchedColumns && isSearchable(column) {
				v.key, index.Parts = append(v.key, c), append(index.Parts, record.IndexPart{Column: column.Name})
			}
		}
		v.searched = new(*table)
		v.searched.Indexes = []record.Index{index}
	}
	var text []byte
	for c, column := range table.Columns {
		text = append(append(append(append(text, column.Name...), column.Type...), column.Charset...), byte(slices.Index(v.key, c)))
	}
	v.shape = crc32.ChecksumIEEE(text)
	return v
}

func isSearchable(column *record.Column) bool {
	types := []record.Type{record.TypeInt, record.TypeDecimal, record.TypeText, record.TypeUUID, record.TypeDate, record.TypeDateTime, record.TypeTimestamp}
	return slices.Contains(types, column.Type) && column.Generated == "" && !column.HasSynonyms()
}

// auditedView adds the sink's table to a view.
type auditedView struct {
	*view
	// inSink is nil if the sink's table cannot be read.
	inSink connector.Copy
}

func (s *Stage) audit(ctx context.Context, v *view) auditedView {
	if v.key == nil || v.searched.Versioned { // a versioned table also gets rows of its history
		return auditedView{view: v}
	}
	inSink, lacks, err := s.auditor.Audit(ctx, v.searched)
	if err != nil || len(lacks) > 0 {
		return auditedView{view: v}
	}
	return auditedView{v, inSink}
}

// asStored returns the row as the sink gives it back. Unknown values stay so.
func (v auditedView) asStored(row record.Row) record.Row {
	stored := make(record.Row, len(row))
	for c, value := range row {
		if value.Known() {
			stored[c] = v.inSink.AsStored(c, value)
		}
	}
	return stored
}

func digestOf(stored record.Row, unknown []int) uint32 {
	var text []byte
	for c, value := range stored {
		if !slices.Contains(unknown, c) {
			text = value.AppendKey(text)
		}
	}
	return crc32.ChecksumIEEE(text)
}
