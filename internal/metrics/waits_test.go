package metrics

import (
	"math"
	"testing"
)

func TestWaitsNameTheSlowSideAndFitTheSample(t *testing.T) {
	listening, busy := SourceSample{Wait: 1}, SinkSample{Busy: 4}
	warehouse := SinkSample{Busy: 1, Partitioning: Partitioning{Interval: 60}}
	importing := func(work ImportWork) *ImportSample { return &ImportSample{ImportWork: work} }
	for name, c := range map[string]struct {
		sample       Sample
		source, sink float64
	}{
		"an idle source":    {Sample{Source: listening}, 1, 0},
		"a slow source":     {Sample{Source: listening, Latency: Latency{Total: 60, Source: 60}, Sink: SinkSample{Busy: 0.6}}, 1, 0},
		"queues that fill":  {Sample{Source: listening, Latency: Latency{Total: 5, Sink: 5}, Sink: busy}, 0, 1},
		"after a backlog":   {Sample{Source: listening, Latency: Latency{Total: 605, Source: 600, Queue: 5}, Sink: busy}, 0, 1},
		"full queues":       {Sample{Source: SourceSample{Wait: 0.1, QueueWait: 0.8}}, 0.1, 0.8},
		"a flush interval":  {Sample{Source: listening, Latency: Latency{Total: 9, Sink: 9}, Sink: warehouse}, 1, 0},
		"a rate cap":        {Sample{Source: SourceSample{QueueWait: 1, ThrottleWait: 1}, Latency: Latency{Total: 9, Queue: 9}}, 0, 0},
		"a pause":           {Sample{State: Paused, Source: SourceSample{QueueWait: 1}}, 0, 0},
		"a sink that's off": {Sample{State: Disconnected, Down: SideSink}, 0, 1},
		"four readers":      {Sample{State: Importing, Source: SourceSample{Wait: 4}, Import: importing(ImportWork{Reading: 4, Writing: 1})}, 0.8, 0.2},
		"the last writes":   {Sample{State: Importing, Import: importing(ImportWork{Writing: 3})}, 0, 1},
		"a slow reload":     {Sample{Source: SourceSample{Wait: 1, QueueWait: 4}, Import: importing(ImportWork{Held: 4, Writing: 4})}, 0, 1},
	} {
		c.sample.Seconds = 1
		if source, sink := c.sample.Waits(); math.Abs(source-c.source)+math.Abs(sink-c.sink) > 1e-9 {
			t.Errorf("%s: got %v and %v, want %v and %v", name, source, sink, c.source, c.sink)
		}
	}
}
