package warehousesink

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// The values of _operation_type_, and of the two image columns.
var (
	inserted, updated, deleted, truncated = record.String("I"), record.String("U"), record.String("D"), record.String("T")
	yes, no                               = record.String("Y"), record.String("N")
)

// parcel is the rows of one write, validated and packed first, so that a bad row keeps all of them out of the write
// buffer.
type parcel struct {
	// data has each entry's partition key, then its row.
	data    []byte
	entries []entry

	row       record.Row
	partition []Value
}

type entry struct {
	route       *route
	keyEnd, end int
}

var parcels = sync.Pool{New: func() any { return &parcel{} }}

// keptParcel is the size above which a parcel's memory is not worth keeping.
const keptParcel = 1 << 20

func (p *parcel) free() {
	if cap(p.data) <= keptParcel {
		clear(p.entries)
		clear(p.row[:cap(p.row)])
		p.data, p.entries = p.data[:0], p.entries[:0]
		parcels.Put(p)
	}
}

// event is what the log columns say of a row.
type event struct {
	sequence  int64
	operation record.Value
	time      time.Time
}

func timeOf(origin *record.Origin) time.Time {
	if origin == nil || origin.Time.IsZero() {
		return time.Now()
	}
	return origin.Time
}

func (p *parcel) add(r *route, e event, row record.Row, before, after record.Value) error {
	p.row = p.row[:0]
	if r.layout.ChangeLog {
		p.row = append(p.row, record.Int(e.sequence), e.operation, record.Int(e.time.UnixMilli()), before, after)
	}
	for _, value := range row {
		if !value.Known() {
			value = record.Null()
		}
		p.row = append(p.row, value)
	}
	if r.layout.CurrentRows {
		p.row = append(p.row, after)
	}
	p.partition = append(p.partition[:0], make([]Value, len(r.levels))...)
	if err := r.partitionOf(p.partition, row, e.time); err != nil {
		return err
	}
	if err := r.table.Vet(p.row, p.partition); err != nil {
		return err
	}
	p.data = appendKey(p.data, p.partition)
	keyEnd := len(p.data)
	p.data = pack(p.data, p.row)
	p.entries = append(p.entries, entry{r, keyEnd, len(p.data)})
	return nil
}

func (p *parcel) addChange(r *route, change *record.Change, sequence int64) error {
	whole := change.Complete()
	if !whole && (r.key == nil || !change.Mergeable(r.key)) {
		return connector.Recopy("the log holds a partial row image, and a warehouse must get the whole row", r.source.TableName)
	}
	e := event{sequence, inserted, timeOf(change.Origin)}
	switch {
	case r.layout.CurrentRows:
		return p.addCurrent(r, e, change)
	case change.Op == record.Delete && !r.layout.ChangeLog:
		return fault.BadRow(fault.New("table "+r.source.String(), "a message deletes a row, and plain rows can only be appended").
			WithFix("write to a new table, with sink.changeLog: true"))
	case change.Op == record.Delete:
		e.operation = deleted
		return p.addOld(r, e, change.Before)
	case change.Op == record.Update:
		e.operation = updated
		if whole && hasOldRow(change) && r.layout.ChangeLog {
			if err := p.addOld(r, e, change.Before); err != nil {
				return err
			}
		}
	}
	return p.add(r, e, change.After, no, yes)
}

// addOld falls back on the row's key, so that a bad row can be corrected or deleted at the source.
func (p *parcel) addOld(r *route, e event, row record.Row) error {
	err := p.add(r, e, row, yes, no)
	if r.key == nil || !fault.IsBadRow(err) {
		return err
	}
	bare := slices.Repeat(record.Row{record.Null()}, len(row))
	for _, column := range r.key {
		bare[column] = row[column]
	}
	return p.add(r, e, bare, yes, no)
}

// hasOldRow is false for a message with no before image, whose new row stands in for it.
func hasOldRow(change *record.Change) bool {
	return len(change.Before) > 0 && &change.Before[0] != &change.After[0]
}

// reserve returns the first of n new sequence numbers.
func (s *Sink) reserve(n int) int64 { return s.sequence.Add(int64(n)) - int64(n) + 1 }

// Write implements connector.Writer.
func (s *Sink) Write(ctx context.Context, write *connector.Write) (err error) {
	if err := write.Turn.Wait(ctx); err != nil {
		return err
	}
	p := parcels.Get().(*parcel)
	defer p.free()
	var r *route
	first := s.reserve(len(write.Changes))
	for i := range write.Changes {
		change := &write.Changes[i]
		if i == 0 || change.Table != write.Changes[i-1].Table {
			if r, err = s.route(ctx, change.Table); err != nil {
				return err
			}
		}
		if err := p.addChange(r, change, first+int64(i)); err != nil {
			return err
		}
	}
	return s.deliver(ctx, p, write.Buffer)
}

// Import implements connector.Writer.
func (s *Sink) Import(ctx context.Context, rows connector.Rows) error {
	r, err := s.route(ctx, rows.Table)
	if err != nil {
		return err
	}
	p := parcels.Get().(*parcel)
	defer p.free()
	e := event{s.reserve(len(rows.Rows)), inserted, timeOf(rows.Copied)}
	for _, row := range rows.Rows {
		if err := p.add(r, e, row, no, yes); err != nil {
			return err
		}
		e.sequence++
	}
	if err := s.deliver(ctx, p, rows.Buffer); err != nil {
		return err
	}
	// An exact copy has no checkpoint until its end, and may be larger than the disk.
	if wb, buffered := rows.Buffer.(*writeBuffer); buffered && wb.Full() {
		return wb.stageIfFull(ctx)
	}
	return nil
}

func (s *Sink) deliver(ctx context.Context, p *parcel, buffer connector.WriteBuffer) error {
	if wb, buffered := buffer.(*writeBuffer); buffered {
		return wb.add(p)
	}
	wb := s.newWriteBuffer()
	defer wb.Release()
	if err := wb.add(p); err != nil {
		return err
	}
	return s.Save(ctx, connector.Update{Buffer: wb})
}
