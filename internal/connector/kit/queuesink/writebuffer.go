package queuesink

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

const (
	// fullBytes is the size of a transaction in an import or a backlog. A larger one saves no more time.
	fullBytes = 16 << 20
	// heldBytes bounds the memory of all write buffers. Only a table that must be imported from one snapshot needs more.
	heldBytes = 4 * fullBytes
	// leastShare keeps the transactions of an import worth their cost, however small the byte budget is.
	leastShare = 1 << 20
	// chunksPerBuffer is how many chunks of an import fill a write buffer.
	chunksPerBuffer = 2
	// envelopeBytes is about the memory that a message takes beyond its own bytes.
	envelopeBytes = 256
)

// writeBuffer holds messages until a Save commits them with the checkpoint. They are not sent any sooner, because tables
// and lanes reach their checkpoints at different times, and share one producer with one transaction.
type writeBuffer struct {
	sink  *Sink
	bytes atomic.Int64
	// rowBytes is the size of the last imported rows as messages, or 0 if there have been none.
	rowBytes atomic.Int64
	// planned is the expected size of the chunks since the last flush. importing is set from the first chunk on.
	planned   atomic.Int64
	importing atomic.Bool

	mu sync.Mutex
	// envelopes are the first messages. Their bytes are in encoded, and they count as inMemory against the byte budget.
	envelopes []Envelope
	encoded   []format.Buffer
	inMemory  int64
	// spool has the later messages, once the sink's buffers have used up heldBytes, or their half of the byte budget.
	spool  *spool
	routes map[*route]bool
}

// Transactional implements connector.Transactional.
func (s *Sink) Transactional() {}

// NewBuffer implements connector.Buffered.
func (s *Sink) NewBuffer() connector.WriteBuffer {
	return &writeBuffer{sink: s, routes: map[*route]bool{}}
}

// deliver passes a parcel's messages on, and takes over their memory.
func (p *parcel) deliver(ctx context.Context, turn *connector.Turn) (err error) {
	into := p.into
	if into == nil {
		into = connector.BufferOf(ctx)
	}
	switch buffer, buffered := into.(*writeBuffer); {
	case buffered:
		err = buffer.add(p)
		if err == nil {
			turn.Pass(nil)
		}
		return err
	case p.transactions != nil:
		err = p.transactions.send(ctx, p.envelopes)
	default:
		err = p.transport.Send(ctx, p.envelopes, func() { turn.Pass(nil) })
	}
	p.delivered = err == nil
	return err
}

func (b *writeBuffer) add(p *parcel) (err error) {
	var size int64
	for i := range p.envelopes {
		size += int64(p.envelopes[i].Size()) + envelopeBytes
	}
	b.bytes.Add(size)
	if p.imported {
		b.rowBytes.Store(size / int64(len(p.envelopes)))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var last *route
	for _, from := range p.sources {
		if from.route != last {
			last, b.routes[from.route] = from.route, true
		}
	}
	if b.spool == nil && b.sink.bufferedBytes.Load()+size <= min(heldBytes, b.sink.config.Settings.Get().MemoryBound/2) {
		b.sink.bufferedBytes.Add(size)
		b.envelopes, b.encoded, b.inMemory = append(b.envelopes, p.envelopes...), append(b.encoded, p.buffer), b.inMemory+size
		return nil
	}
	if b.spool == nil {
		b.spool, err = newSpool(b.sink.config.SpoolDir)
	}
	if err == nil {
		err = b.spool.write(p.envelopes)
	}
	p.buffer.Recycle()
	return b.diskError(err)
}

func (b *writeBuffer) diskError(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(b.sink.where, "cannot spool the messages of a transaction: %v", err).
		WithFix("make room on the state folder's disk, or let this user write there, and run again; nothing is lost")
}

// drain passes the messages to send in groups, in order. It returns the last group instead of passing it.
func (b *writeBuffer) drain(send func([]Envelope) error) ([]Envelope, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	group := b.envelopes
	for b.spool != nil {
		next, err := b.spool.read(b.fullSize())
		if err != nil || next == nil {
			return group, b.diskError(err)
		}
		if err := send(group); err != nil {
			return nil, err
		}
		group = next
	}
	return group, nil
}

func (b *writeBuffer) fullSize() int64 {
	return min(fullBytes, b.sink.config.Settings.Get().MemoryBound/8)
}

// Full implements connector.WriteBuffer. A chunk counts from its start, since it must end before the next flush.
func (b *writeBuffer) Full() bool {
	return b.bytes.Load() >= b.fullSize() || b.planned.Load() >= b.importShare()
}

// importShare is the size of an import's transaction. Its tables share the memory of the two buffers that a stream has.
func (b *writeBuffer) importShare() int64 {
	return max(leastShare, 2*b.fullSize()/max(2, b.sink.importBuffers.Load()))
}

// ChunkRows implements connector.ChunkSizer.
func (b *writeBuffer) ChunkRows(most int) int {
	if !b.importing.Swap(true) {
		b.sink.importBuffers.Add(1)
	}
	rowBytes := cmp.Or(b.rowBytes.Load(), guessedMessageBytes)
	rows := min(int64(most), b.importShare()/chunksPerBuffer/rowBytes+1)
	b.planned.Add(rows * rowBytes)
	return int(rows)
}

// empty frees the messages, which have been committed.
func (b *writeBuffer) empty() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.encoded {
		b.encoded[i].Recycle()
	}
	b.reset()
}

// Release implements connector.WriteBuffer. It recycles no memory, which the client of a failed transaction may still read.
func (b *writeBuffer) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.importing.Swap(false) {
		b.sink.importBuffers.Add(-1)
	}
	if len(b.routes) > 0 {
		// These routes remember messages that nobody will get: a table's schema, and the position that the next one follows.
		b.sink.mu.Lock()
		maps.DeleteFunc(b.sink.routes, func(_ *record.Table, r *route) bool { return b.routes[r] })
		b.sink.mu.Unlock()
	}
	b.reset()
}

func (b *writeBuffer) reset() {
	if b.spool != nil {
		b.spool.close()
	}
	b.sink.bufferedBytes.Add(-b.inMemory)
	b.bytes.Store(0)
	b.planned.Store(0)
	b.envelopes, b.encoded, b.inMemory, b.spool = nil, nil, 0, nil
	clear(b.routes)
}
