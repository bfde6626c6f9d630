package metrics

import (
	"cmp"
	"slices"
	"time"

	"millrace/internal/record"
)

// silentAfter is how long a reader may hear nothing of the source before that time counts as latency. A healthy source sends
// heartbeats much more often.
const silentAfter = 1500 * time.Millisecond

// lagTracker tracks the age of the oldest change that is not yet durable. If that change is still at the source, the
// commit time of the last transaction read is used as an estimate.
type lagTracker struct {
	batches []batchTimes
	// dispatched counts the leading batches that have reached the dispatcher.
	dispatched int
	large      []largeTransaction
	position   record.Position

	// horizon is the commit time of the last transaction read. It is zero once the reader has reached the end of the
	// log.
	horizon   time.Time
	heard     time.Time
	listening time.Time // when the reader began to wait for the source; zero if it is not waiting
	// lost is the earliest possible commit time of an unread change. It is set from a start or a disconnect until the source
	// is read.
	lost time.Time
	// down is the side whose error keeps the task disconnected.
	down Side

	lastChange, lastMove time.Time
}

type batchTimes struct {
	end                         record.Offset
	committed, read, dispatched time.Time
}

type largeTransaction struct {
	Transaction
	txn uint64
}

// sourceDelay returns the age of the oldest change that may not have been read. Only a reader that is waiting for the source
// knows that nothing has arrived. One that is busy, or held back, must assume that something has.
func (l *lagTracker) sourceDelay(now time.Time) (delay time.Duration) {
	if !l.lost.IsZero() {
		return now.Sub(l.lost)
	}
	if !l.horizon.IsZero() {
		if l.listening.IsZero() {
			return now.Sub(l.horizon)
		}
		delay = max(0, l.heard.Sub(l.horizon))
	}
	if since := cmp.Or(l.listening, l.heard); !since.IsZero() && now.Sub(since) > silentAfter {
		delay += now.Sub(since)
	}
	return delay
}

// stalled reports whether the source has long been silent, or the task has long been behind and has made no progress.
func (l *lagTracker) stalled(now time.Time) bool {
	if !l.listening.IsZero() && now.Sub(l.listening) > stalledAfter {
		return true
	}
	readerStuck := l.listening.IsZero() && now.Sub(l.heard) > stalledAfter && l.sourceDelay(now) > stalledAfter
	return (len(l.batches) > 0 || readerStuck) && now.Sub(l.lastMove) > stalledAfter
}

func (l *lagTracker) latency(now time.Time) Latency {
	unread := l.sourceDelay(now).Seconds()
	if l.down == SideSink {
		return Latency{Total: unread, Sink: unread}
	}
	if len(l.batches) == 0 || now.Sub(l.batches[0].committed).Seconds() < unread {
		return Latency{Total: unread, Source: unread}
	}
	oldest := l.batches[0]
	if l.dispatched == 0 {
		oldest.dispatched = now
	}
	split := Latency{
		Source: max(0, oldest.read.Sub(oldest.committed).Seconds()),
		Queue:  oldest.dispatched.Sub(oldest.read).Seconds(),
		Sink:   now.Sub(oldest.dispatched).Seconds(),
	}
	split.Total = split.Source + split.Queue + split.Sink
	return split
}

// unreadAge bounds the age of a change that has not been read. A reader that waits for the pipeline hears nothing of the
// source, so any change after its last batch may be waiting.
func (l *lagTracker) unreadAge(now time.Time) time.Duration {
	age := l.sourceDelay(now)
	if n := len(l.batches); n > 0 && l.listening.IsZero() {
		age = max(age, now.Sub(l.batches[n-1].committed))
	}
	return age
}

// restsAtEnd reports whether the reader is at the end of the log, and nothing has been written for a while.
func (l *lagTracker) restsAtEnd() bool {
	return !l.heard.IsZero() && l.horizon.IsZero() && l.lost.IsZero() && len(l.batches) == 0 && time.Since(l.lastChange) > idleAfter
}

func (l *lagTracker) restart(now time.Time) {
	age := time.Duration(l.latency(now).Total * float64(time.Second))
	*l = lagTracker{position: l.position, lost: now.Add(-age), lastChange: l.lastChange, lastMove: l.lastMove}
}

// anchored converts a source's commit time to the monotonic clock, and caps it at now. Otherwise a change dated in the
// future, or a clock that is set back, would hide a stall.
func anchored(committed, now time.Time) time.Time {
	if committed.IsZero() {
		return committed
	}
	return now.Add(-max(0, now.Sub(committed)))
}

// Listening records that the reader has begun to wait for the source.
func (t *Task) Listening() {
	t.SourceBusy.Stop()
	t.SourceWait.Start()
	t.locked(func() { t.lag.listening = time.Now() })
}

// Heard ends the wait that Listening began. If ok is false, the source still counts as silent.
func (t *Task) Heard(ok bool) {
	t.SourceWait.Stop()
	t.SourceBusy.Start()
	if ok {
		t.locked(func() { t.lag.listening, t.lag.heard = time.Time{}, time.Now() })
	}
}

// Reached records the commit time of the last transaction read, on this machine's clock. The zero time means that the
// reader has reached the end of the log.
func (t *Task) Reached(committed time.Time) {
	t.locked(func() { t.lag.horizon, t.lag.lost = anchored(committed, time.Now()), time.Time{} })
}

// SetTransaction records how much has been seen of the large transaction at the offset txn.
func (t *Task) SetTransaction(txn uint64, seen Transaction) {
	t.locked(func() {
		l := &t.lag
		if n := len(l.large); n == 0 || l.large[n-1].txn != txn {
			l.large = append(l.large, largeTransaction{txn: txn})
		}
		l.large[len(l.large)-1].Transaction = seen
	})
}

// Read records a batch that ends at end, and whose first change was committed at the given time.
func (t *Task) Read(end record.Offset, committed time.Time) {
	t.locked(func() {
		l, now := &t.lag, time.Now()
		if len(l.batches) == 0 {
			l.lastMove = now
		}
		l.batches = append(l.batches, batchTimes{end: end, committed: anchored(committed, now), read: now})
	})
}

// Dispatching records that the dispatcher has started on the changes that follow the offset.
func (t *Task) Dispatching(from record.Offset) {
	t.locked(func() {
		l := &t.lag
		for l.dispatched < len(l.batches) && (l.dispatched == 0 || !from.Before(l.batches[l.dispatched-1].end)) {
			l.batches[l.dispatched].dispatched = time.Now()
			l.dispatched++
		}
	})
}

// Durable records that every change before the position is in the sink, and whether rows were just written.
func (t *Task) Durable(position record.Position, wrote bool) {
	t.locked(func() {
		l := &t.lag
		l.position, l.lastMove = position, time.Now()
		if wrote {
			l.lastChange = l.lastMove
		}
		for len(l.batches) > 0 && !position.Next.Before(l.batches[0].end) {
			l.batches, l.dispatched = l.batches[1:], max(0, l.dispatched-1)
		}
		l.large = slices.DeleteFunc(l.large, func(large largeTransaction) bool { return large.txn < position.Next.Txn })
		t.settleTables()
	})
}

// DurableOffset returns the offset before which every change is in the sink.
func (t *Task) DurableOffset() (offset record.Offset) {
	t.locked(func() { offset = t.lag.position.Next })
	return offset
}
