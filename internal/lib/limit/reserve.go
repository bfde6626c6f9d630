package limit

import (
	"context"
	"runtime/debug"
)

const (
	// A row counts as large from a sixteenth of a gate's limit, and as huge from a quarter.
	largeShare, hugeShare = 16, 4
	// leastHuge is the smallest size that counts as huge. No batch of ordinary rows reaches it.
	leastHuge = 8 << 20
)

// Stopwatch times a wait.
type Stopwatch interface {
	Start()
	Stop()
}

// Reserve lets one reader wait for room in a gate before it reads a large row, whose size it need not know yet.
// Otherwise each reader would hold such a row, and its driver's copies of it, while it waits for the gate.
//
// A reservation takes three quarters of the gate. So only one large row is read at a time, and never while a huge row
// is in memory.
type Reserve struct {
	Gate *Gate
	// Waiting runs while the reader waits for the gate.
	Waiting Stopwatch
	held    int64
}

type reserveKey struct{}

// WithReserve returns a context that brings the reserve to a connector's reader.
func WithReserve(ctx context.Context, r *Reserve) context.Context {
	return context.WithValue(ctx, reserveKey{}, r)
}

// ReserveOf returns the context's reserve, or nil.
func ReserveOf(ctx context.Context) *Reserve {
	r, _ := ctx.Value(reserveKey{}).(*Reserve)
	return r
}

// LargeRow returns the size in bytes past which a row needs Take.
func (r *Reserve) LargeRow() int { return int(r.Gate.limit() / largeShare) }

// Take waits until there is room for a large row, and reserves it. It does nothing if room is already reserved.
func (r *Reserve) Take(ctx context.Context) error {
	if r.held > 0 {
		return nil
	}
	r.Waiting.Start()
	defer r.Waiting.Stop()
	limit := r.Gate.limit()
	amount := max(1, limit-limit/hugeShare)
	if err := r.Gate.Acquire(ctx, amount); err != nil {
		return err
	}
	r.held = amount
	if r.Gate.littered.Swap(false) {
		GiveBackMemory()
	}
	return nil
}

// Acquire takes amount from the gate for rows that have been read. If Take has reserved room, that room covers any
// amount.
func (r *Reserve) Acquire(ctx context.Context, amount int64) error {
	if r.held == 0 {
		r.Waiting.Start()
		defer r.Waiting.Stop()
		return r.Gate.Acquire(ctx, amount)
	}
	r.Gate.Release(r.held - amount)
	r.held = 0
	return nil
}

// Close gives back room that was not used.
func (r *Reserve) Close() {
	r.Gate.Release(r.held)
	r.held = 0
}

// isHuge reports whether rows of this size justify a garbage collection, and waiting for their write before reading
// more.
func (g *Gate) isHuge(bytes int) bool { return bytes > leastHuge && int64(bytes) > g.limit()/hugeShare }

// Sweep returns to the system the memory left over from reading huge rows, before a sink makes its own copies. The next
// Take does the same for the sink's copies. The Go runtime would act too late, and cannot see what SQLite allocates.
func (g *Gate) Sweep(bytes int) {
	if g.isHuge(bytes) {
		GiveBackMemory()
		g.littered.Store(true)
	}
}

// AwaitHuge waits, after huge rows have entered the gate, until the gate is mostly free again. A reader that cannot
// tell the size of its next row calls it, so as not to read another huge row while the first is being written.
func (g *Gate) AwaitHuge(ctx context.Context, bytes int, waiting Stopwatch) error {
	if !g.isHuge(bytes) {
		return nil
	}
	r := Reserve{Gate: g, Waiting: waiting}
	defer r.Close()
	return r.Take(ctx)
}

// GiveBackMemory returns garbage and unused code to the system. It takes milliseconds, so it is only worth it for a huge row.
func GiveBackMemory() {
	debug.FreeOSMemory()
	ReleaseCode()
}
