package metrics

import "time"

// FlushReason says why a warehouse flushed.
type FlushReason uint8

// The reasons for a flush. Partitioning describes them.
const (
	TimedFlush FlushReason = iota
	FullFlush
	BarrierFlush
	FinalFlush
)

// Flushes counts a warehouse's flushes by reason, and the parts that they wrote.
type Flushes struct {
	Timed   int64 `json:"timed"`
	Full    int64 `json:"full"`
	Barrier int64 `json:"barrier"`
	Final   int64 `json:"final"`
	Parts   int64 `json:"parts"`
	// Upkeep is nil unless the sink looks after its tables.
	Upkeep *Upkeep `json:"upkeep,omitempty"`
}

// widest is the table with the most partitions.
type widest struct {
	table, column string
	values        int
}

func (w *widest) include(other widest) {
	if other.values > w.values {
		*w = other
	}
}

// SetBuffered records that the sink buffers rows for a flush interval.
func (t *Task) SetBuffered() { t.locked(func() { t.buffered = true }) }

// SetPartitionValues records how many partitions a table has had since its last flush.
func (t *Task) SetPartitionValues(table, column string, values int) {
	t.locked(func() { t.widest.include(widest{table, column, values}) })
}

// AddFlush counts a flush that begins.
func (t *Task) AddFlush(reason FlushReason) {
	t.flushes[reason].Add(1)
	t.locked(func() {
		t.recent.widest.include(t.widest)
		t.widest, t.waiting = widest{}, false
	})
}

// SetWaiting records whether buffered rows are waiting only for the flush interval to end. Such a wait is not a stall.
func (t *Task) SetWaiting(waiting bool) {
	t.locked(func() {
		t.waiting = waiting
		if waiting {
			t.lag.lastMove = time.Now()
		}
	})
}

// Moved records that the task has made progress, although nothing has become durable yet.
func (t *Task) Moved() { t.locked(func() { t.lag.lastMove = time.Now() }) }

func (t *Task) flushTotals() *Flushes {
	if !t.buffered {
		return nil
	}
	return &Flushes{
		Timed: t.flushes[TimedFlush].Load(), Full: t.flushes[FullFlush].Load(), Barrier: t.flushes[BarrierFlush].Load(),
		Final: t.flushes[FinalFlush].Load(), Parts: t.Parts.Load(), Upkeep: t.Upkeep.totals(),
	}
}

func (s *Sampler) partitioning(recent interval) Partitioning {
	t, values := s.task, s.live.Get()
	if !t.buffered {
		return Partitioning{}
	}
	recent.widest.include(t.widest)
	return Partitioning{
		Table: recent.widest.table, Column: recent.widest.column, Values: int64(recent.widest.values), Buffers: int64(values.MaxOpenPartitions),
		TimedFlushes: s.count(&t.flushes[TimedFlush]), FullFlushes: s.count(&t.flushes[FullFlush]),
		BarrierFlushes: s.count(&t.flushes[BarrierFlush]), FinalFlushes: s.count(&t.flushes[FinalFlush]),
		Parts: s.count(&t.Parts), SpilledBytes: s.count(&t.SpilledBytes), Waiting: t.waiting, Interval: values.WarehouseInterval.Seconds(),
	}
}
