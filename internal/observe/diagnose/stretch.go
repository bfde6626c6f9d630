package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/settings"
)

type sample = metrics.Sample

// series is a list of samples, oldest first.
type series []*sample

// stretch is the part of an episode that the rules judge, with the figures that several of them need.
type stretch struct {
	series
	episode episode
	window  []sample
	present *Present
	// calm is the samples before the episode in which the task kept up.
	calm series
	// then is the settings at the end of the stretch, and now is the present settings.
	then, now *settings.Values
	// tense is past once the episode or the window has ended.
	tense

	seconds float64
	// Shares of the reader's time: waiting for the source, decoding, and held back by later stages.
	sourceWait, decoding, backPressure float64
	// active is the mean number of workers in a write, and utilisation is active as a share of the usable workers.
	active, utilisation float64
	writes, rows        float64
	applied             float64 // per second
	roundTrip           float64 // to the sink
	systemCPU           float64
}

// newStretch takes the last count samples of an episode.
func newStretch(window []sample, e episode, count int, present *Present) *stretch {
	s := &stretch{episode: e, window: window, present: present, now: &present.Settings}
	s.tense = present.tenseOf(&window[len(window)-1]) || tense(!s.ongoing())
	for i := e.end - 1; i >= e.first && len(s.series) < count; i-- {
		if behind(&window[i]) {
			s.series = append(s.series, &window[i])
		}
	}
	slices.Reverse(s.series)
	if !s.ongoing() {
		s.series = s.beforeCure()
	}
	// A warehouse may have been falling behind for a whole flush interval before the latency showed it.
	hidden := runUp + int(window[e.first].Sink.Partitioning.Interval)
	for i := e.first - hidden - 1; i >= 0 && len(s.calm) < calmSamples; i-- {
		if x := &window[i]; x.State != metrics.Idle && x.State != metrics.Streaming || lag(x) >= episodePeak {
			break
		}
		s.calm = append(s.calm, &window[i])
	}
	slices.Reverse(s.calm)

	s.then = &s.last().Settings
	s.seconds = s.sum(func(x *sample) float64 { return x.Seconds })
	readers := max(s.seconds, s.sum(func(x *sample) float64 {
		return x.Source.Wait + x.Source.Busy + x.Source.BudgetWait + x.Source.QueueWait
	}))
	s.sourceWait = ratio(s.sum(func(x *sample) float64 { return x.Source.Wait }), readers)
	s.decoding = ratio(s.sum(func(x *sample) float64 { return x.Source.Busy }), readers)
	s.backPressure = ratio(s.sum(func(x *sample) float64 { return x.Source.BudgetWait + x.Source.QueueWait }), readers)
	s.active = s.rate(func(x *sample) float64 { return x.Sink.Busy })
	s.utilisation = ratio(s.active, s.mean(func(x *sample) float64 { return float64(usableWorkers(&x.Settings)) }))
	s.writes = s.sum(func(x *sample) float64 { return float64(x.Sink.Writes) })
	s.rows = s.sum(func(x *sample) float64 { return float64(x.Sink.Rows) })
	s.applied = s.rate(func(x *sample) float64 { return float64(taken(x)) })
	s.roundTrip = s.median(func(x *sample) float64 { return x.Sink.Probe.RoundTrip })
	s.systemCPU = s.mean(func(x *sample) float64 { return x.Process.SystemCPU })
	return s
}

// beforeCure drops the samples in which the task caught up under other settings than those under which it fell behind. The
// rules would take the new settings for the old, and miss the cause.
func (xs series) beforeCure() series {
	// The latency goes on growing for a moment after a cure.
	growing := slices.Index(xs, xs.highest(lag)) - runUp
	if growing < 0 {
		return xs
	}
	cure := slices.IndexFunc(xs[growing:], func(x *sample) bool { return x.Settings != xs[growing].Settings })
	if cure < 0 {
		return xs
	}
	return xs[:growing+cure]
}

// runUp is how many samples before an episode may already contain its cause.
const runUp = 2

func usableWorkers(v *settings.Values) int {
	return max(1, min(v.SinkWorkers, v.BucketSize*v.BucketMaxInFlight))
}

func (s *stretch) ongoing() bool { return s.episode.end == len(s.window) }

// batch is the mean rows in a write.
func (s *stretch) batch() float64 { return ratio(s.rows, s.writes) }

// writeTime is the mean seconds of a write.
func (s *stretch) writeTime() float64 { return s.active * s.seconds / max(s.writes, 1) }

// fullBatches reports whether writes were about as large as the settings let them be.
func (s *stretch) fullBatches() bool {
	return s.rows >= 0.7*s.sum(func(x *sample) float64 { return float64(x.Sink.Writes) * float64(x.Settings.MaxBatchSize) })
}

func (s *stretch) workersBusy() bool { return s.utilisation >= 0.75 }

func (s *stretch) machineFull() bool { return s.systemCPU >= 0.88 }

// readerLimited reports whether the reader was the bottleneck: the later stages took all that it gave them, with time
// to spare. Waiting for the source is not enough, because a reader at the end of the log waits too, while the delay is
// in a later stage.
func (s *stretch) readerLimited() bool {
	queued := s.sum(func(x *sample) float64 { return x.Latency.Queue + x.Latency.Sink - flushWait(x) })
	return s.backPressure < 0.3 && queued <= s.sum(func(x *sample) float64 { return x.Latency.Total - flushWait(x) })/2 &&
		s.mean(func(x *sample) float64 { return float64(x.Dispatcher.Held) }) <= max(s.applied, 1) &&
		!s.mostly((*sample).WaitsForSink) && !s.mostly(blocked)
}

func writeHangs(x *sample) bool { return x.Sink.Oldest.Seconds >= lagging || blocked(x) }

// side locates the bottleneck from wait times alone.
func (s *stretch) side() string {
	switch {
	case s.mostly(sinkIsDown):
		return sideSink
	case s.readerLimited() && s.sourceWait >= s.decoding && !s.mostly(storeDiskIsSlow), s.readerStuck():
		return sideSource
	case s.readerLimited():
		return sideProcess
	case s.workersBusy() || s.mostly(writeHangs) || s.writesBlocked() || s.rate(func(x *sample) float64 { return x.Dispatcher.Barrier }) >= 0.5:
		return sideSink
	default:
		return sideDispatcher
	}
}

func (xs series) last() *sample { return xs[len(xs)-1] }

func (xs series) period() Period {
	return Period{xs[0].Time.Add(-time.Duration(xs[0].Seconds * float64(time.Second))), xs.last().Time}
}

func (xs series) sum(of func(*sample) float64) float64 {
	total := 0.0
	for _, x := range xs {
		total += of(x)
	}
	return total
}

// rate turns a count or a time into an amount per second.
func (xs series) rate(of func(*sample) float64) float64 {
	return ratio(xs.sum(of), xs.sum(func(x *sample) float64 { return x.Seconds }))
}

// mean is the time-weighted average of a gauge.
func (xs series) mean(of func(*sample) float64) float64 {
	return xs.rate(func(x *sample) float64 { return of(x) * x.Seconds })
}

func (xs series) peak(of func(*sample) float64) float64 {
	most := 0.0
	for _, x := range xs {
		most = max(most, of(x))
	}
	return most
}

// highest returns the first sample in which a gauge is at its peak.
func (xs series) highest(of func(*sample) float64) *sample {
	return slices.MaxFunc(xs, func(a, b *sample) int { return cmp.Compare(of(a), of(b)) })
}

// median ignores zeros, which mean that a probe got no answer.
func (xs series) median(of func(*sample) float64) float64 {
	var values []float64
	for _, x := range xs {
		if value := of(x); value > 0 {
			values = append(values, value)
		}
	}
	return quantile(values, 0.5)
}

func (xs series) where(keep func(*sample) bool) series {
	return slices.DeleteFunc(slices.Clone(xs), func(x *sample) bool { return !keep(x) })
}

// mostly reports whether something holds for at least half of the samples, of which there must be some.
func (xs series) mostly(holds func(*sample) bool) bool {
	return len(xs) > 0 && 2*len(xs.where(holds)) >= len(xs)
}

// slope is how much a gauge gained in each second.
func (xs series) slope(of func(*sample) float64) float64 {
	return ratio(of(xs.last())-of(xs[0]), xs.last().Time.Sub(xs[0].Time).Seconds())
}

// latestRun returns the samples at the end of the window for all of which something holds, up to recentSamples of them.
func latestRun(window []sample, holds func(*sample) bool) (run series) {
	for i := max(0, len(window)-recentSamples); i < len(window); i++ {
		if holds(&window[i]) {
			run = append(run, &window[i])
		} else {
			run = nil
		}
	}
	return run
}

// growth is how many seconds of latency were gained in each second.
func (xs series) growth() float64 {
	first, last := xs[0], xs.last()
	gained := last.Latency.Total - first.Latency.Total
	if last.Sink.Partitioning.Interval > 0 && last.Source.Rows > 0 {
		// Between a warehouse's flushes the latency always grows, so the reader's delay tells the trend.
		gained = last.Source.Delay - first.Source.Delay
	}
	return ratio(gained, last.Time.Sub(first.Time).Seconds())
}

// totals adds up named amounts, and returns the largest first.
func (xs series) totals(of func(*sample) []metrics.Count) []metrics.Count {
	amounts := map[string]int64{}
	for _, x := range xs {
		for _, count := range of(x) {
			amounts[count.Name] += count.Amount
		}
	}
	var counts []metrics.Count
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		counts = append(counts, metrics.Count{Name: name, Amount: amounts[name]})
	}
	slices.SortStableFunc(counts, func(a, b metrics.Count) int { return cmp.Compare(b.Amount, a.Amount) })
	return counts
}

// ratio returns a / b, or 0 if b is not positive, because JSON has no NaN.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}
