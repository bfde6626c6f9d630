package metrics

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"millrace/internal/settings"
)

// These limit the length of each list of names in a sample.
const (
	keptReaders = 64
	keptNames   = 5
)

// Sampler turns a task's running totals into samples. One goroutine uses it.
type Sampler struct {
	task                    *Task
	live                    *settings.Live
	last                    time.Time
	timers                  map[*Timer]time.Duration
	counters                map[*atomic.Int64]int64
	process                 processMeter
	partitionWorkers, lanes map[*Task]*Sampler
}

// NewSampler ties a task to its settings, and begins the first interval.
func NewSampler(task *Task, live *settings.Live) *Sampler {
	task.settings.Store(live)
	s := newSampler(task, live)
	s.process.sample()
	return s
}

func newSampler(task *Task, live *settings.Live) *Sampler {
	return &Sampler{task: task, live: live, last: time.Now(), timers: map[*Timer]time.Duration{}, counters: map[*atomic.Int64]int64{}}
}

func (s *Sampler) seconds(timer *Timer) float64 {
	before := s.timers[timer]
	s.timers[timer] = timer.Total()
	return (s.timers[timer] - before).Seconds()
}

func (s *Sampler) count(counter *atomic.Int64) int64 {
	before := s.counters[counter]
	s.counters[counter] = counter.Load()
	return s.counters[counter] - before
}

func (s *Sampler) ownSample() Sample {
	t := s.task
	t.mu.Lock()
	defer t.mu.Unlock()
	now, recent := time.Now(), t.recent
	latency := t.lag.latency(now)
	sample := Sample{
		Time: now, Seconds: now.Sub(s.last).Seconds(), State: t.state(latency), Down: t.lag.down, Latency: latency,
		Source: s.source(now, recent), ReadQ: t.ReadQ.fill(), Bridge: t.Bridge.fill(),
		Dispatcher: s.dispatcher(recent), Sink: s.sink(recent), Settings: *s.live.Get(),
	}
	s.last, t.recent, t.lastRoutes = now, interval{}, sample.Sink.Routes
	return sample
}

func (s *Sampler) source(now time.Time, recent interval) SourceSample {
	t := s.task
	source := SourceSample{
		Rows: s.count(&t.RowsRead), Bytes: s.count(&t.BytesRead), Transactions: s.count(&t.Transactions), DDLs: s.count(&t.DDLs),
		Delay: t.lag.sourceDelay(now).Seconds(), Wait: s.seconds(&t.SourceWait), Busy: s.seconds(&t.SourceBusy),
		BudgetWait: s.seconds(&t.BudgetWait), QueueWait: s.seconds(&t.QueueWait), ThrottleWait: s.seconds(&t.ThrottleWait),
		BufferedBytes: t.Buffered.Load(), Filtered: largest(recent.filtered, keptNames), Log: t.log,
		Partitions: t.partitions.sample(now, s.live.Get().ShardReadLimit),
	}
	// Keep every partition, or an evenly loaded topic would look skewed.
	source.Readers = largest(recent.readers, max(keptReaders, len(source.Partitions)))
	for _, bytes := range recent.filtered {
		source.FilteredBytes += bytes
	}
	for _, large := range t.lag.large {
		if large.Bytes > source.Transaction.Bytes {
			source.Transaction = large.Transaction
		}
	}
	return source
}

func (s *Sampler) dispatcher(recent interval) DispatchSample {
	t, d := s.task, s.task.dispatcher
	d.Busy, d.Full = s.seconds(&t.DispatchBusy), s.seconds(&t.DispatchFull)
	d.Starved, d.Barrier = s.seconds(&t.Starved), s.seconds(&t.Barrier)
	for key, depth := range recent.hotKeys {
		key.Depth = depth
		d.HotKeys = append(d.HotKeys, key)
	}
	d.HotKeys = top(d.HotKeys, keptNames, func(a, b HotKey) int { return cmp.Or(cmp.Compare(b.Depth, a.Depth), cmp.Compare(a.Key, b.Key)) })
	return d
}

func (s *Sampler) sink(recent interval) SinkSample {
	t := s.task
	return SinkSample{
		Applied: s.count(&t.RowsApplied), Rows: recent.rows, Bytes: recent.bytes, Writes: recent.writes,
		Busy: s.seconds(&t.working), Execute: s.seconds(&t.Execute), Commit: s.seconds(&t.Commit),
		Narrowing: s.seconds(&t.Narrowing), Refused: largest(recent.refused, keptNames),
		Active: int64(len(t.writes)), Oldest: t.oldestWrite(), Probe: t.sink, Partitioning: s.partitioning(recent),
		Routes: top(slices.Collect(maps.Values(recent.routes)), keptNames, func(a, b Route) int { return cmp.Compare(b.Seconds, a.Seconds) }),
	}
}

func largest(amounts map[string]int64, n int) []Count {
	var counts []Count
	for name, amount := range amounts {
		counts = append(counts, Count{name, amount})
	}
	return top(counts, n, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(a.Name, b.Name)) })
}

func top[T any](items []T, n int, order func(a, b T) int) []T {
	slices.SortFunc(items, order)
	return items[:min(n, len(items))]
}
