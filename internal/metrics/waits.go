package metrics

// longWait is the seconds that a change must have spent past the reader for the sink to count as its obstacle.
const longWait = 1

// Waits returns how long the task waited for its source and for its sink. Together they are at most the sample's Seconds.
//
// The raw timers cannot be compared: they add up over an import's readers, and a log's reader goes on waiting for the source
// until a slow sink has filled every queue. A pause or a rate cap counts for neither side.
func (x *Sample) Waits() (source, sink float64) {
	other := x.Source.ThrottleWait
	switch work := x.Import; {
	case x.State == Paused:
		return 0, 0
	case x.Down == SideSource:
		return x.Seconds, 0
	case x.Down == SideSink:
		return 0, x.Seconds
	case work != nil && (x.State == Importing || x.Latency.Total < longWait):
		source, sink = work.Reading, max(0, work.Held-other)+work.Writing+work.Finishing
	default:
		source, sink = x.Source.Wait, x.Source.BudgetWait+x.Source.QueueWait
		if work != nil { // a reload's readers share these timers with the log's reader
			source, sink = max(0, source-work.Reading), max(0, sink-work.Held)
		}
		if x.WaitsForSink() {
			source, sink = 0, source+sink
		}
		source, sink = max(0, source-other), max(0, sink-other)
	}
	if total := source + sink + other; total > x.Seconds {
		source, sink = source*x.Seconds/total, sink*x.Seconds/total
	}
	return source, sink
}

// WaitsForSink reports whether changes that were read long ago still wait for a sink that is at work. A faster source would
// then only fill the queues sooner.
func (x *Sample) WaitsForSink() bool {
	waited := x.Latency.Queue + max(0, x.Latency.Sink-x.Sink.Partitioning.Interval)
	return waited >= longWait && x.Sink.Busy+x.Dispatcher.Barrier >= x.Seconds/2
}
