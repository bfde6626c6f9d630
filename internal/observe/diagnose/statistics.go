package diagnose

import "math"

// Statistic summarises one metric over a window.
type Statistic struct {
	Last float64 `json:"last"`
	Avg  float64 `json:"avg"`
	P99  float64 `json:"p99"`
}

// figure is one line of the report's "[Metrics]" section.
type figure struct {
	key, label string
	show       func(float64) string
	// of returns a numerator and a denominator, so that the average weights each sample by its seconds or writes.
	of func(*sample) (amount, per float64)
}

func perSecond(of func(*sample) int64) func(*sample) (float64, float64) {
	return func(x *sample) (float64, float64) { return float64(of(x)), x.Seconds }
}

func level[N int64 | float64](of func(*sample) N) func(*sample) (float64, float64) {
	return func(x *sample) (float64, float64) { return float64(of(x)), 1 }
}

var figures = []figure{
	{"tps", "TPS", whole[float64], perSecond(func(x *sample) int64 { return x.Sink.Writes })},
	{"rps", "RPS", whole[float64], perSecond(func(x *sample) int64 { return x.Sink.Applied })},
	{"iops", "IOPS", size[float64], perSecond(func(x *sample) int64 { return x.Sink.Bytes })},
	{"executeSeconds", "EXECUTE_TIME", span, func(x *sample) (float64, float64) { return x.Sink.Execute, float64(x.Sink.Writes) }},
	{"commitSeconds", "COMMIT_TIME", span, func(x *sample) (float64, float64) { return x.Sink.Commit, float64(x.Sink.Writes) }},
	{"sinkDelaySeconds", "SINK_DELAY", span, level(func(x *sample) float64 { return x.Latency.Total })},
	{"sourceDelaySeconds", "SOURCE_DELAY", span, level(func(x *sample) float64 { return x.Source.Delay })},
	{"readQBatches", "QUEUE_BATCH_ACCUMULATE readQ", whole[float64], level(func(x *sample) int64 { return x.ReadQ.Batches })},
	{"bridgeBatches", "QUEUE_BATCH_ACCUMULATE bridge", whole[float64], level(func(x *sample) int64 { return x.Bridge.Batches })},
	{"dispatcherRecords", "DISPATCHER", whole[float64], level(func(x *sample) int64 { return x.Dispatcher.Held })},
	{"heapBytes", "MEM", size[float64], level(func(x *sample) int64 { return x.Process.HeapBytes })},
	{"goroutines", "THREAD", whole[float64], level(func(x *sample) int64 { return x.Process.Goroutines })},
	{"busyWorkers", "SINK_THREAD", tenths, func(x *sample) (float64, float64) { return x.Sink.Busy, x.Seconds }},
	{"cpu", "CPU", percent, func(x *sample) (float64, float64) { return x.Process.CPU, x.Seconds * float64(x.Process.Cores) }},
	{"systemCpu", "SYS_CPU", percent, level(func(x *sample) float64 { return x.Process.SystemCPU })},
}

func statistics(samples []sample) map[string]Statistic {
	result := map[string]Statistic{}
	if len(samples) == 0 {
		return result
	}
	// Samples are large, so each is visited once.
	tallies := make([]struct {
		values      []float64
		amount, per float64
	}, len(figures))
	for f := range tallies {
		tallies[f].values = make([]float64, 0, len(samples))
	}
	for i := range samples {
		for f := range figures {
			t := &tallies[f]
			amount, per := figures[f].of(&samples[i])
			t.amount, t.per = t.amount+amount, t.per+per
			if per > 0 {
				t.values = append(t.values, amount/per)
			}
		}
	}
	for f, t := range tallies {
		result[figures[f].key] = Statistic{
			Last: rounded(ratio(figures[f].of(&samples[len(samples)-1]))),
			Avg:  rounded(ratio(t.amount, t.per)),
			P99:  rounded(quantile(t.values, 0.99)),
		}
	}
	return result
}

// quantile selects by nearest rank, in linear time on average. It reorders values.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	k := max(0, int(math.Ceil(q*float64(len(values))))-1)
	// Pseudo-random pivots avoid the worst case on values that rise and then fall, as latency usually does.
	scatter := uint64(1)
	for low, high := 0, len(values)-1; low < high; {
		scatter = scatter*6364136223846793005 + 1442695040888963407
		pivot, i, j := values[low+int(scatter>>33)%(high-low+1)], low, high
		for i <= j {
			for values[i] < pivot {
				i++
			}
			for values[j] > pivot {
				j--
			}
			if i <= j {
				values[i], values[j] = values[j], values[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case k <= j:
			high = j
		case k >= i:
			low = i
		default:
			return values[k]
		}
	}
	return values[k]
}

// Pref marks the stages that delayed the task, and gives the wait times that locate the bottleneck.
type Pref struct {
	SourceBlock     bool `json:"sourceBlock"`
	DispatcherBlock bool `json:"dispatcherBlock"`
	SinkBlock       bool `json:"sinkBlock"`
	GC              bool `json:"gc"`
	CPUFull         bool `json:"cpuFull"`
	// SourceWait is the share of the time that the task waited for the source, and SinkWait for the sink.
	SourceWait float64 `json:"sourceWait"`
	SinkWait   float64 `json:"sinkWait"`
}

func prefOf(side string) Pref {
	return Pref{SourceBlock: side == sideSource, DispatcherBlock: side == sideDispatcher, SinkBlock: side == sideSink}
}

func (s *stretch) pref() Pref {
	p := prefOf(s.side())
	p.GC, p.CPUFull = gcPressure(s) != nil, s.machineFull()
	var source, sink float64
	for _, x := range s.series {
		forSource, forSink := x.Waits()
		source, sink = source+forSource, sink+forSink
	}
	p.SourceWait, p.SinkWait = rounded(ratio(source, s.seconds)), rounded(ratio(sink, s.seconds))
	return p
}
