package control

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/task/statedir"
)

// Metrics is a task's metrics for the last second.
type Metrics struct {
	Name  string        `json:"name"`
	State metrics.State `json:"state"`
	// Figures is nil for a task with no samples.
	*Figures
	// PerNode is set for a distributed task.
	PerNode []NodeMetrics `json:"perNode,omitempty"`
}

// Figures are a task's last sample, and the values derived from it and from the last five minutes.
type Figures struct {
	Time       time.Time            `json:"time"`
	Latency    metrics.Latency      `json:"latency"`
	Source     sourceFigures        `json:"source"`
	Store      *metrics.StoreSample `json:"store,omitempty"`
	Sink       sinkFigures          `json:"sink"`
	Dispatcher dispatchFigures      `json:"dispatcher"`
	Queues     []queueFigures       `json:"queues"`
	Process    processFigures       `json:"process"`
	WindowWait windowWait           `json:"windowWait"`
	Warehouse  history.Warehouse    `json:"warehouse,omitzero"`
	Sample     metrics.Sample       `json:"sample"`
}

type sourceFigures struct {
	RPS            float64             `json:"rps"`
	TPS            float64             `json:"tps"`
	BytesPerSecond float64             `json:"bytesPerSecond"`
	DelayMs        float64             `json:"delayMs"`
	Readers        []traffic           `json:"readers"`
	Filtered       []traffic           `json:"filtered"`
	FilteredShare  float64             `json:"filteredShare"`
	Transaction    metrics.Transaction `json:"transaction,omitzero"`
}

// traffic is bytes since the process started, and in the last five minutes.
type traffic struct {
	Name        string `json:"name"`
	TotalBytes  int64  `json:"totalBytes"`
	RecentBytes int64  `json:"recentBytes"`
}

type sinkFigures struct {
	RPS                float64         `json:"rps"`
	TPS                float64         `json:"tps"`
	BytesPerSecond     float64         `json:"bytesPerSecond"`
	DelayMs            float64         `json:"delayMs"`
	ExecuteMsPerRecord float64         `json:"executeMsPerRecord"`
	CommitMsPerBatch   float64         `json:"commitMsPerBatch"`
	WriteConsumeMs     float64         `json:"writeConsumeMs"`
	ActiveThreads      int64           `json:"activeThreads"`
	MaxThreads         int             `json:"maxThreads"`
	BusyShare          float64         `json:"busyShare"`
	SlowRoutes         []metrics.Route `json:"slowRoutes"`
}

type dispatchFigures struct {
	WaitRecords      int64            `json:"waitRecords"`
	ReadyBatches     int64            `json:"readyBatches"`
	ShardMsPerRecord float64          `json:"shardMsPerRecord"`
	MergeRatio       float64          `json:"mergeRatio"`
	HotKeys          []metrics.HotKey `json:"hotKeys"`
}

type queueFigures struct {
	Name             string `json:"name"`
	BatchAccumulate  int64  `json:"batchAccumulate"`
	RecordAccumulate int64  `json:"recordAccumulate"`
}

type processFigures struct {
	HeapBytes        int64   `json:"heapBytes"`
	NoHeapBytes      int64   `json:"noHeapBytes"`
	LimitBytes       int64   `json:"limitBytes"`
	Goroutines       int64   `json:"goroutines"`
	CPUPercent       float64 `json:"cpuPercent"`
	SystemCPUPercent float64 `json:"systemCpuPercent"`
	GCCount          int64   `json:"gcCount"`
	GCPauseMs        float64 `json:"gcPauseMs"`
	GCCPUPercent     float64 `json:"gcCpuPercent"`
}

// windowWait is how long the task waited for the source (ReaderSeconds) and for the sink (WriterSeconds), out of Seconds.
type windowWait struct {
	Seconds       float64 `json:"seconds"`
	ReaderSeconds float64 `json:"readerSeconds"`
	WriterSeconds float64 `json:"writerSeconds"`
}

const (
	milli   = 1000
	percent = 100
	// slowRoute is how many seconds of a sample a table's writes must take for the table to be listed as slow.
	slowRoute = 0.1
)

// per returns amount / whole, or 0 if whole is not positive.
func per[A, B int64 | float64](amount A, whole B) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(amount) / float64(whole)
}

// NewMetrics derives Metrics from the last recentSpan of samples, which must be oldest first.
func NewMetrics(status statedir.Status, samples []metrics.Sample, run history.Run) Metrics {
	view := Metrics{Name: status.Name, State: status.State}
	if len(samples) == 0 {
		return view
	}
	last := samples[len(samples)-1]
	var recent history.Totals
	var wait windowWait
	var read, applied, written int64
	for i := len(samples) - 1; i >= 0 && last.Time.Sub(samples[i].Time) < recentSpan; i-- {
		sample := &samples[i]
		if last.Time.Before(run.Started) || sample.Time.After(run.Started) {
			recent.Add(sample) // only this run's samples, to match the totals
			read += sample.Source.Bytes
		}
		wait.Seconds += sample.Seconds
		forSource, forSink := sample.Waits()
		wait.ReaderSeconds += forSource
		wait.WriterSeconds += forSink
		applied, written = applied+sample.Sink.Applied, written+sample.Sink.Rows
	}
	view.Figures = &Figures{
		Time: last.Time, Latency: last.Latency, WindowWait: wait, Warehouse: run.Totals.Warehouse, Store: last.Store, Sample: last,
		Source: sourceFigures{
			RPS: per(last.Source.Rows, last.Seconds), TPS: per(last.Source.Transactions, last.Seconds),
			BytesPerSecond: per(last.Source.Bytes, last.Seconds), DelayMs: milli * last.Source.Delay,
			Readers: joinTraffic(run.Totals.Readers, recent.Readers), Filtered: joinTraffic(run.Totals.Filtered, recent.Filtered),
			FilteredShare: min(1, per(recent.FilteredBytes, read)), Transaction: last.Source.Transaction,
		},
		Sink:       sinkFiguresOf(&last),
		Dispatcher: dispatchFiguresOf(&last, per(applied, written)),
		Queues: []queueFigures{
			{"ReadQ", last.ReadQ.Batches, last.ReadQ.Records}, {"bridge", last.Bridge.Batches, last.Bridge.Records},
		},
		Process: processFiguresOf(&last, run.Totals),
	}
	return view
}

// joinTraffic combines total and recent bytes by name, with the most recent traffic first.
func joinTraffic(total, recent map[string]int64) []traffic {
	list := []traffic{}
	for name, bytes := range total {
		list = append(list, traffic{name, max(bytes, recent[name]), recent[name]})
	}
	for name, bytes := range recent {
		if _, listed := total[name]; !listed {
			list = append(list, traffic{name, bytes, bytes})
		}
	}
	slices.SortFunc(list, func(a, b traffic) int {
		return cmp.Or(cmp.Compare(b.RecentBytes, a.RecentBytes), cmp.Compare(b.TotalBytes, a.TotalBytes), strings.Compare(a.Name, b.Name))
	})
	return list
}

func sinkFiguresOf(s *metrics.Sample) sinkFigures {
	sink := s.Sink
	routes := []metrics.Route{}
	// A hanging write is not in Routes, which lists only finished writes, but it is the slowest of all.
	if sink.Oldest.Seconds >= 1 {
		routes = append(routes, sink.Oldest)
	}
	for _, route := range sink.Routes {
		if route.Seconds >= slowRoute && (len(routes) == 0 || routes[0].Table != route.Table) {
			routes = append(routes, route)
		}
	}
	return sinkFigures{
		RPS: per(sink.Applied, s.Seconds), TPS: per(sink.Writes, s.Seconds),
		BytesPerSecond: per(sink.Bytes, s.Seconds), DelayMs: milli * s.Latency.Total,
		ExecuteMsPerRecord: milli * per(sink.Execute, sink.Rows), CommitMsPerBatch: milli * per(sink.Commit, sink.Writes),
		WriteConsumeMs: milli * per(sink.Busy, sink.Writes),
		ActiveThreads:  sink.Active, MaxThreads: s.Settings.SinkWorkers,
		BusyShare: min(1, per(sink.Busy, s.Seconds*float64(s.Settings.SinkWorkers))), SlowRoutes: routes,
	}
}

func dispatchFiguresOf(s *metrics.Sample, mergeRatio float64) dispatchFigures {
	batch := int64(max(1, s.Settings.MaxBatchSize))
	hot := append([]metrics.HotKey{}, s.Dispatcher.HotKeys...)
	if s.Dispatcher.Conflict.Depth > 0 {
		hot = slices.Insert(hot, 0, s.Dispatcher.Conflict)
	}
	return dispatchFigures{
		WaitRecords: max(0, s.Dispatcher.Held-s.Dispatcher.Ready), ReadyBatches: (s.Dispatcher.Ready + batch - 1) / batch,
		ShardMsPerRecord: milli * per(s.Dispatcher.Busy, s.Source.Rows), MergeRatio: mergeRatio, HotKeys: hot,
	}
}

func processFiguresOf(s *metrics.Sample, totals history.Totals) processFigures {
	p := s.Process
	return processFigures{
		HeapBytes: p.HeapBytes, NoHeapBytes: max(0, p.ResidentBytes-p.HeapBytes), LimitBytes: s.Settings.MemoryLimit,
		Goroutines: p.Goroutines, CPUPercent: percent * per(p.CPU, s.Seconds), SystemCPUPercent: percent * p.SystemCPU,
		GCCount: totals.GCCount, GCPauseMs: milli * totals.GCPause, GCCPUPercent: percent * per(p.GCCPU, s.Seconds),
	}
}
