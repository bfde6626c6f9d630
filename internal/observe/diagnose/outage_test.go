package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/metrics"
)

func cutOff(side metrics.Side) func(*sample) {
	return func(x *sample) {
		x.State, x.Down, x.Latency = metrics.Disconnected, side, metrics.Latency{Total: x.Latency.Total + 1}
		x.Source, x.Sink = metrics.SourceSample{}, metrics.SinkSample{}
	}
}

func withError(window metrics.Window, second int, message string) metrics.Window {
	at := began.Add(time.Duration(second) * time.Second)
	window.Errors = append(window.Errors, metrics.LogEntry{Time: at, Fields: map[string]any{"error": message}})
	return window
}

func TestTheErrorThatEndedATaskComesFirst(t *testing.T) {
	failed := func(x *sample) { x.State = metrics.Failed }
	window := withError(windowOf(during(9, lockedUp), during(9), during(1, failed)), 19, "table shop.orders, row id=7: sink db2: refused")
	expect(t, window, "errors", "Look at the sink: the first cause is errors", "1 from the sink", "sink-lock-wait")
}

func TestErrorsThatAreOverAreInThePast(t *testing.T) {
	const message = "sink db2: cannot connect"
	expect(t, withError(windowOf(during(9, cutOff(metrics.SideSink))), 2, message), "errors", "the first cause is errors")
	expect(t, withError(windowOf(during(9, cutOff(metrics.SideSink)), during(9)), 2, message), "errors", "the first cause was errors")
	expect(t, withError(windowOf(during(9), during(9, starvedCopy)), 2, message), "source-slow")
}

func TestALockIsNotOverBecauseTheSinkCutTheTaskOff(t *testing.T) {
	window := withError(windowOf(during(5, lockedUp), during(12, cutOff(metrics.SideSink))), 6, "sink shop.db: database is locked")
	expect(t, window, "errors", "see whether that holder still has the lock")
}

func TestASilentServerIsCalledSo(t *testing.T) {
	unanswered := func(x *sample) { x.Source.Log.RoundTrip, x.Source.Bytes = 0, 0 }
	expect(t, windowOf(during(7, sourceBound), during(3, sourceBound, unanswered)), "source-slow", "the source does not answer")
	if got := expect(t, windowOf(during(9, cutOff(metrics.SideSource), fullMachine)), "errors"); len(got.Findings) != 1 {
		t.Errorf("got %+v", got.Findings)
	}
	hangs := func(x *sample) {
		total := x.Latency.Total + 1
		x.State, x.Latency = metrics.Stalled, metrics.Latency{Total: total, Sink: total}
		x.Sink = metrics.SinkSample{Busy: 1, Active: 1, Oldest: metrics.Route{Table: "shop.orders", Seconds: total}}
	}
	expect(t, windowOf(during(9), during(9, hangs)), "sink-slow", "9.0 s, and the sink does not answer", "sink block: true", "[source:0%,sink:100%]")
}

// After a backlog, most of the latency is still the source's, and the reader is not held back until the queues are full.
func TestQueuesThatFillDoNotBlameTheSource(t *testing.T) {
	filling := func(x *sample) {
		sinkBound(x)
		queued := x.Time.Sub(began).Seconds()
		x.Latency = metrics.Latency{Total: 600 + queued, Source: 600, Queue: queued}
		x.Source.Wait, x.Source.QueueWait, x.Dispatcher = 1, 0, metrics.DispatchSample{Held: 100}
	}
	got := expect(t, windowOf(during(9, with(4, 8), filling)), "small-batches", "sink block: true")
	if strings.Contains(got.Text(""), "source-slow") {
		t.Error(got.Text(""))
	}
}

func TestTheBacklogOfAStoppedTaskIsCalledSo(t *testing.T) {
	window := windowOf(during(5), during(60, sourceBound), during(6, sinkBound), during(3))
	if verdict := Diagnose(window).Verdict; strings.Contains(verdict, "not running") {
		t.Error(verdict)
	}
	window.Samples = slices.Delete(window.Samples, 5, 65)
	if verdict := Diagnose(window).Verdict; !strings.Contains(verdict, "not running, from "+clock(began.Add(5*time.Second))) {
		t.Error(verdict)
	}
}

func TestAnImportWhoseSourceFreezesHasStalled(t *testing.T) {
	trickle := copies(metrics.ImportWork{Rows: 900, Reading: 4})
	unanswered := func(x *sample) { x.Source.Log.RoundTrip = 0 }
	expect(t, windowOf(during(20, trickle), during(10, starvedCopy, unanswered)), "source-slow", "no row in 10 s", "the source does not answer")
	expect(t, windowOf(during(9, starvedCopy, besideStream)), "table-reloading", "remove what slows the copy at the source")
}

func TestACuredDelayKeepsItsCause(t *testing.T) {
	draining := func(x *sample) {
		left := x.Latency.Total - 2
		keepingUp(x)
		x.Latency, x.Dispatcher.Held = metrics.Latency{Total: left, Sink: left}, 5000
	}
	cured := with(24, 2048)
	window := windowOf(during(12, with(1, 1024), sinkBound, fullMachine), during(5, cured, draining, fullMachine), during(5, cured))
	expect(t, window, "sink-workers-saturated", "all workers (1) were busy", "and "+clock(began.Add(17*time.Second)))
}
