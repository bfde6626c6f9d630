package queuesink

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

const (
	// stampBytes is the room that a message must leave for the headers that every one gets.
	stampBytes = 512
	// guessedMessageBytes stands for the size of a table's messages until one has been encoded.
	guessedMessageBytes = 4 << 10
)

// importBytes bounds the messages that imports have encoded and not yet had acknowledged. The task's byte budget counts only
// rows, and a message with a schema may be twenty times the size of its row. Few cores cannot keep more than this moving.
func importBytes() int64 { return int64(min(max(runtime.GOMAXPROCS(0), 2), 4)) * 4 << 20 }

var noCascadeHeader = message.Header{Key: message.HeaderNoCascade, Value: []byte("true")}

// parcel is the messages of one write, on their way.
type parcel struct {
	*Sink
	buffer    format.Buffer
	envelopes []Envelope
	sources   []source // of each envelope
	headers   []message.Header
	// into is the write buffer that takes the messages, if any.
	into connector.WriteBuffer
	// imported is set for the rows of an import, and delivered once nothing else refers to the messages.
	imported, delivered bool
	// losses says what each column has lost, and lost counts those values.
	losses map[lossyColumn]string
	lost   int64
}

// source is what a message was made from. Its change is nil if the message does not come from the source's log.
type source struct {
	route  *route
	change *record.Change
	// trailer is set on a change's further messages, such as a tombstone.
	trailer bool
}

// parcels keeps the slices of delivered parcels, which take more memory than most rows do.
var parcels = sync.Pool{New: func() any { return new(parcel) }}

func (s *Sink) newParcel(rows int) *parcel {
	p := parcels.Get().(*parcel)
	p.Sink, p.envelopes, p.sources = s, slices.Grow(p.envelopes, rows), slices.Grow(p.sources, rows)
	p.buffer.Messages = slices.Grow(p.buffer.Messages, rows)
	return p
}

// recycle lets later writes use the parcel's memory, unless a write buffer or the queue's client may still read it.
func (p *parcel) recycle() {
	if !p.delivered {
		return
	}
	messages := emptied(p.buffer.Messages)
	p.buffer.Recycle()
	*p = parcel{buffer: format.Buffer{Messages: messages}, envelopes: emptied(p.envelopes), sources: emptied(p.sources), headers: emptied(p.headers)}
	parcels.Put(p)
}

func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}

// Write implements connector.Writer.
func (s *Sink) Write(ctx context.Context, write *connector.Write) (err error) {
	p := s.newParcel(len(write.Changes))
	defer p.recycle()
	p.into = write.Buffer
	var r *route
	for i := range write.Changes {
		change := &write.Changes[i]
		if r == nil || r.table != change.Table {
			if r, err = s.route(ctx, change.Table); err != nil {
				return err
			}
		}
		switch {
		case change.Complete():
		case r.key == nil || !change.Mergeable(r.key):
			return connector.Recopy("the log holds a partial row image, and a message must hold the whole row", r.table.TableName)
		case change.Op == record.Update:
			// Readers take an old image that lacks a column to say that it did not change.
			bare := *change
			bare.Before, change = nil, &bare
		}
		if r.key == nil && s.plainRows() && (change.Op == record.Update || change.Op == record.Delete && s.config.Queue.Format == "json") {
			if err := p.vetKeyless(r); err != nil {
				return err
			}
		}
		if err := p.encode(r, func(e format.Encoder) { e.Change(&p.buffer, change) }); err != nil {
			return err
		}
		if err := p.address(ctx, source{route: r, change: change}, change.Row()); err != nil {
			return err
		}
	}
	return p.send(ctx, write.Turn)
}

// Import implements connector.Writer.
func (s *Sink) Import(ctx context.Context, rows connector.Rows) error {
	r, err := s.route(ctx, rows.Table)
	if err != nil {
		return err
	}
	expected := int64(len(rows.Rows)) * cmp.Or(r.messageBytes.Load(), guessedMessageBytes)
	if err := s.importing.Acquire(ctx, expected); err != nil {
		return err
	}
	defer s.importing.Release(expected)
	p := s.newParcel(len(rows.Rows))
	defer p.recycle()
	p.into, p.imported = rows.Buffer, true
	for _, row := range rows.Rows {
		if err := p.encode(r, func(e format.Encoder) { e.Imported(&p.buffer, row, rows.Copied) }); err != nil {
			return err
		}
		if err := p.address(ctx, source{route: r}, row); err != nil {
			return err
		}
	}
	if n := len(p.envelopes); n > 0 {
		r.messageBytes.Store(int64(p.envelopes[n-1].Size()))
	}
	return p.send(ctx, nil)
}

// address puts the messages that were just encoded into envelopes.
func (p *parcel) address(ctx context.Context, from source, row record.Row) error {
	r := from.route
	if err := p.toAvro(ctx, r); err != nil {
		return err
	}
	for _, m := range p.buffer.Messages[len(p.envelopes):] {
		if size := m.Size() + stampBytes + len(r.shard); size > r.topic.MaxBytes {
			return p.tooLarge(r, row, size)
		}
		partition := r.partition
		if partition < 0 {
			partition = p.transport.Partition(r.topic, m.Key)
		}
		p.envelopes, p.sources = append(p.envelopes, Envelope{m, r.topic, partition}), append(p.sources, from)
		from.trailer = true
	}
	return nil
}

func (p *parcel) tooLarge(r *route, row record.Row, size int) error {
	what := "a row"
	if r.key != nil {
		what = "the row " + r.table.DescribeKey(row, r.key)
	}
	fix := "exclude the large column with a transform"
	if r.topic.Limit != "" {
		fix = "raise " + r.topic.Limit + ", or " + fix
	}
	return fault.BadRow(fault.New(p.where, "the message for %s of %s is too large: %d bytes (%s), and topic %s takes %d",
		what, r.table, size, humanize.IBytes(uint64(size)), r.topic.Name, r.topic.MaxBytes).
		WithFix("%s", fix))
}

// send waits for the write's turn before it adds the headers, since a header may name the previous message.
func (p *parcel) send(ctx context.Context, turn *connector.Turn) error {
	if err := turn.Wait(ctx); err != nil || len(p.envelopes) == 0 {
		return err
	}
	p.mu.Lock()
	run := p.run.Header()
	p.mu.Unlock()
	headers := 2 * len(p.envelopes) // the run and the position
	for i := range p.envelopes {
		headers += len(p.envelopes[i].Headers)
	}
	p.headers = slices.Grow(p.headers, headers)
	for i := range p.envelopes {
		p.stamp(&p.envelopes[i], p.sources[i], run)
	}
	described := p.describe()
	if err := p.deliver(ctx, turn); err != nil {
		return err
	}
	p.reportLosses()
	// Only now is the schema known to be in these partitions. Until the send was done, another write could have got there
	// first.
	for way, at := range described {
		if !at.IsZero() {
			way.route.mu.Lock()
			way.route.described[way.partition] = at
			way.route.mu.Unlock()
		}
	}
	return nil
}

func (p *parcel) stamp(e *Envelope, from source, run message.Header) {
	start := len(p.headers)
	p.headers = append(append(p.headers, e.Headers...), run)
	if r := from.route; r != nil && len(r.shard) > 0 {
		p.headers = append(p.headers, message.Header{Key: message.HeaderShard, Value: r.shard})
	}
	if change := from.change; change != nil && change.At != (record.Offset{}) && change.Origin != nil {
		position := func(key string, at record.Offset) {
			value := p.buffer.Keep(message.AppendPosition(p.buffer.Room(), change.Origin.Server, at))
			p.headers = append(p.headers, message.Header{Key: key, Value: value})
		}
		at := positionOf(change)
		position(message.HeaderPosition, at)
		if change.ChecksOff && change.Op != record.Insert {
			p.headers = append(p.headers, noCascadeHeader)
		}
		// Only a source with one log has positions that grow from each message to the next.
		if r := from.route; !from.trailer && change.Origin.ID == 0 && r.chained() {
			r.mu.Lock()
			position(message.HeaderFollows, r.last)
			r.last = at
			r.mu.Unlock()
		}
	}
	e.Headers = slices.Clip(p.headers[start:])
}

// positionOf doubles a change's row number. That leaves a position before each change for the delete half of a key change.
func positionOf(change *record.Change) record.Offset {
	at := change.Applied()
	at.Row *= 2
	if change.Rekeyed && change.Op == record.Delete {
		at.Row--
	}
	return at
}

type way struct {
	route     *route
	partition int
}

// describe adds a table's schema to its first message in each partition that is due, and returns when it did. In a compacted
// topic every message has the schema, since any of them may be the first that a reader finds.
func (p *parcel) describe() map[way]time.Time {
	described, now := map[way]time.Time{}, time.Now()
	var last way
	for i := range p.envelopes {
		e, r := &p.envelopes[i], p.sources[i].route
		next := way{r, e.Partition}
		if r != nil && r.topic.Compacted {
			r.addSchema(e)
			continue
		}
		if next == last || r == nil {
			continue
		}
		last = next
		if _, seen := described[next]; seen {
			continue
		}
		r.mu.Lock()
		due := now.Sub(r.described[e.Partition]) >= describeEvery
		r.mu.Unlock()
		described[next] = time.Time{}
		if due && r.addSchema(e) {
			described[next] = now
		}
	}
	return described
}

// addSchema adds the table's schema to a message, and reports whether there was room for it.
func (r *route) addSchema(e *Envelope) bool {
	fits := e.Size()+len(r.schema.Key)+len(r.schema.Value) <= r.topic.MaxBytes
	if fits {
		e.Headers = append(e.Headers, r.schema)
	}
	return fits
}
