package diagnose

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/fault"
	"millrace/internal/metrics"
)

func TestHealthyWindows(t *testing.T) {
	late := func(x *sample) { x.Latency.Total += 300 }
	importing := func(x *sample) { x.State, x.Latency = metrics.Importing, metrics.Latency{} }
	pausing := func(x *sample) { x.State, x.Latency.Total = metrics.Paused, x.Latency.Total+1 }
	throttled := func(x *sample) { x.Settings.RecordsPerSecond, x.Source.ThrottleWait = 1000, 1 }
	restarted := windowOf(during(20, keepingUp))
	restarted.Failovers = []metrics.Failover{{Time: began, Cause: metrics.CauseKill}}
	for words, window := range map[string]metrics.Window{
		"no samples":               {},
		"idle":                     windowOf(during(600)),
		"keeping up":               windowOf(during(60, keepingUp, fullMachine)),
		"importing":                windowOf(during(60, sinkBound, importing, fullMachine)),
		"for long enough to judge": windowOf(during(2, sinkBound, late)),
		"caught up":                windowOf(during(2, sinkBound, late), during(5)),
		"at 1,000 rows/s":          windowOf(during(9, keepingUp), during(2, sinkBound, func(x *sample) { x.Latency.Total += 0.2 }), during(5, keepingUp)),
		"paused":                   windowOf(during(60, pausing)),
		"throttleRps=1000":         windowOf(during(60, sourceBound, throttled)),
		"Nothing is wrong":         restarted,
	} {
		t.Run(words, func(t *testing.T) { expect(t, window, "", words) })
	}
}

func TestTheLatestEpisodeComesFirst(t *testing.T) {
	expect(t, windowOf(during(592, keepingUp), during(8, lockedUp)), "sink-lock-wait", "connection 812", "writing nothing", "against 2 ms")
	expect(t, windowOf(during(4, lockedUp)), "sink-lock-wait")
	expect(t, windowOf(during(300, sinkBound), during(2, lockedUp)), "sink-lock-wait")
	expect(t, windowOf(during(8, lockedUp), during(2, sinkBound), during(300)), "sink-lock-wait", "caught up", "up to 10 s behind")
	expect(t, windowOf(during(100, lockedUp), during(100), during(5, sourceBound)), "source-slow", "sink-lock-wait: earlier")
}

func TestCausesOutrankSymptoms(t *testing.T) {
	for cause, shape := range map[string]func(*sample){
		"sink-lock-wait":     lockedUp,
		"sink-missing-index": func(x *sample) { x.Sink.Probe.Scan = metrics.Scan{Table: "shop.orders", Fix: "ALTER TABLE"} },
		"sink-ddl":           func(x *sample) { x.Sink.Probe.DDL = metrics.DDL{Table: "shop.orders", Connection: "9"} },
		"large-transaction":  func(x *sample) { x.Source.Transaction = metrics.Transaction{Table: "shop.orders", Rows: 1e6} },
		"hot-key": func(x *sample) {
			x.Dispatcher.Conflict = metrics.HotKey{Table: "shop.orders", Depth: 9000, Mergeable: true}
		},
		"sink-slow": func(x *sample) {
			x.Sink.Writes, x.Sink.Rows, x.Sink.Routes = 4, 40, []metrics.Route{{Table: "shop.orders", Seconds: 4}}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			expect(t, windowOf(during(6, with(2, 8), sinkBound, shape, fullMachine)), cause, "shop.orders")
			expect(t, windowOf(during(6, sinkBound, nearSink, shape, fullMachine)), cause, "shop.orders")
		})
	}
}

func TestRowByRowWritesOutrankASurge(t *testing.T) {
	surge := func(x *sample) { x.Source.Log.BytesPerSecond = 5_000_000 }
	expect(t, windowOf(during(9, keepingUp), during(6, sinkBound, nearSink, surge)), "change-surge")
	quick := func(x *sample) { x.Sink.Writes, x.Sink.Rows, x.Sink.Applied = 4000, 4000, 4000 }
	expect(t, windowOf(during(9, keepingUp), during(6, with(4, 1), sinkBound, nearSink, quick, surge)), "small-batches", "change-surge", "at 1 row and")
}

func TestBackPressureIsNoCause(t *testing.T) {
	expect(t, windowOf(during(6, sinkBound, func(x *sample) {
		x.Source.QueueWait, x.Source.BudgetWait, x.Dispatcher.Full = 0, 1, 0
		x.Source.Bytes, x.Source.FilteredBytes = 1000, 900
		x.Dispatcher.Conflict = metrics.HotKey{Depth: 90}
	})), "sink-workers-saturated")
	expect(t, windowOf(during(6, sinkBound, nearSink, fullMachine)), "cpu-bound", "no setting will help")
}

func TestALockBehindADDLIsTheDeeperCause(t *testing.T) {
	ddlBy := func(connection string) func(*sample) {
		return func(x *sample) { x.Sink.Probe.DDL = metrics.DDL{Table: "shop.orders", Connection: connection} }
	}
	expect(t, windowOf(during(6, lockedUp, ddlBy("9"))), "sink-lock-wait", "sink-ddl")
	expect(t, windowOf(during(6, lockedUp, ddlBy("812"))), "sink-ddl")
}

func TestWorkerAdviceFollowsTheRules(t *testing.T) {
	got := expect(t, windowOf(during(6, with(2, 8), sinkBound)), "sink-workers-saturated", "millrace set shop sink.workerNum=16 ", "config[sink.workerNum]:2 to 16")
	want := []Suggestion{{keyWorkers, int64(2), int64(16)}, {keyMaxBatch, int64(8), int64(1024)}, {keyMinBatch, int64(8), int64(64)}}
	if !reflect.DeepEqual(got.Findings[0].Suggest, want) || got.Findings[1].Cause != "small-batches" || got.Bottleneck != sideSink {
		t.Errorf("got %+v", got)
	}
	expect(t, windowOf(during(6, with(18, 4096), sinkBound, func(x *sample) { x.Dispatcher.Full = 0 })),
		"sink-workers-saturated", "sink.workerNum=32", "warning: above 20")
	expect(t, windowOf(during(6, with(32, 4096), sinkBound, func(x *sample) { x.Dispatcher.Full = 0 })),
		"sink-workers-saturated", "distribute", "no setting will help")
	expect(t, windowOf(during(6, sinkBound, func(x *sample) { x.Settings.MemoryLimit, x.Settings.MemoryBound = 256*mebibyte, 64*mebibyte })),
		"sink-workers-saturated", "coordinator.memoryLimit=3328MiB")
	expect(t, windowOf(during(6, with(2, 8), sinkBound), during(5, with(16, 1024))), "sink-workers-saturated", "changed since")
}

func TestRestarts(t *testing.T) {
	after := func(cause metrics.FailoverCause, minutes ...int) metrics.Window {
		window := windowOf(during(1800))
		for _, minute := range minutes {
			window.Failovers = append(window.Failovers, metrics.Failover{Time: began.Add(time.Duration(minute) * time.Minute), Cause: cause, Message: "boom"})
		}
		return window
	}
	expect(t, after(metrics.CauseKill, 1, 12, 23), "")
	expect(t, after(metrics.CauseKill, 1, 12, 13), "frequent-failover", "2 times", "2 by kill")
	expect(t, after(metrics.CauseOutOfMemory, 1, 2), "out-of-memory", "frequent-failover")
	if got := expect(t, after(metrics.CausePanic, 1), "errors", "boom"); got.Bottleneck != sideNone {
		t.Errorf("an error made the %s a bottleneck", got.Bottleneck)
	}
}

func TestRefusedRowsAreNotASlowSink(t *testing.T) {
	refusing := func(seconds float64) func(*sample) {
		return func(x *sample) {
			x.Sink.Narrowing, x.Sink.Refused = seconds, []metrics.Count{{Name: "shop.orders", Amount: 16}}
		}
	}
	oneLongWrite := func(x *sample) { lockedUp(x); x.Sink.Probe.Lock = metrics.Lock{} }
	window := windowOf(during(10, oneLongWrite, refusing(1)))
	if got := expect(t, window, "bad-rows", "refusing rows of shop.orders", "one by one: 144 rows"); len(got.Findings) != 1 {
		t.Errorf("other findings: %+v", got.Findings)
	}
	present := Present{Time: window.End, BadRows: 200, Refusal: func(table string) string { return table + " has a CHECK" }}
	if text := InHindsight(window, present).Text("set"); !strings.Contains(text, "200 bad rows now; the latest error: shop.orders has a CHECK") {
		t.Error(text)
	}
	expect(t, windowOf(during(10, cloggedCopy, refusing(4))), "bad-rows", "shop.orders")
	expect(t, windowOf(during(30, sinkBound, refusing(0.1))), "sink-workers-saturated")
}

func TestErrorsOfTheBottleneckComeFirst(t *testing.T) {
	window := windowOf(during(300, sinkBound))
	logged := func(ago time.Duration, message string) metrics.LogEntry {
		return metrics.LogEntry{Time: window.End.Add(-ago), Fields: map[string]any{"error": message}}
	}
	window.Errors = []metrics.LogEntry{logged(3*time.Second, "sink db2: disk full"), logged(time.Second, "source db1: timeout")}
	expect(t, window, "errors", "sink db2: disk full")
	window.Errors = []metrics.LogEntry{logged(4*time.Minute, "source db1: timeout")}
	expect(t, window, "sink-workers-saturated", "errors: 1 error")
}

func TestAnErrorsFixIsTheAction(t *testing.T) {
	window := windowOf(during(5))
	message := errors.Join(fault.New("source db1", "cannot connect").WithFix("check the port"), errors.New("sink db2: gone")).Error()
	window.Errors = []metrics.LogEntry{{Time: window.End, Fields: map[string]any{"error": message}}}
	expect(t, window, "errors", ": source db1: cannot connect\n", "action: check the port; ")
}

func TestTimeWithoutSamplesIsNotHealth(t *testing.T) {
	dead := windowOf(during(60, keepingUp))
	dead.End = dead.End.Add(time.Minute)
	thawed := func(x *sample) {
		x.State, x.Seconds, x.Source.Wait, x.Latency = metrics.Stalled, 7, 7, metrics.Latency{Total: 7.3, Source: 7.3}
	}
	for words, window := range map[string]metrics.Window{
		"no samples after": dead,
		"frozen for 7.0 s": windowOf(during(9, keepingUp), during(1, thawed), during(5)),
	} {
		if verdict := expect(t, window, "", words).Verdict; strings.Contains(verdict, "Nothing is wrong") {
			t.Error(verdict)
		}
	}
	expect(t, windowOf(during(60, lockedUp), during(1, lockedUp, func(x *sample) { x.Seconds = 7 })), "sink-lock-wait", "is 61 s behind")
}

func TestLogRetentionThreatensAPausedTask(t *testing.T) {
	waiting := func(x *sample) {
		x.State, x.Latency.Total, x.Source.Log.Retention = metrics.Paused, x.Latency.Total+1, 3600
	}
	expect(t, windowOf(during(600, waiting)), "")
	expect(t, windowOf(during(2000, waiting)), "log-retention", "expires in 27 min")
}

func TestStatistics(t *testing.T) {
	got := Diagnose(windowOf(during(98, keepingUp), during(2))).Metrics
	if got["rps"] != (Statistic{Last: 0, Avg: 980, P99: 1000}) {
		t.Errorf("got %+v", got["rps"])
	}
	random := rand.New(rand.NewPCG(1, 2))
	for n := 1; n < 300; n++ {
		values := make([]float64, n)
		for i := range values {
			values[i] = float64(random.IntN(1 + n/(1+n%7)))
		}
		sorted := slices.Sorted(slices.Values(values))
		if p50, p99 := quantile(values, 0.5), quantile(values, 0.99); p50 != sorted[(n-1)/2] || p99 != sorted[(99*n-1)/100] {
			t.Fatalf("%v gives %g and %g", sorted, p50, p99)
		}
	}
}

func BenchmarkDay(b *testing.B) {
	window := windowOf(during(43_200, keepingUp), during(43_200, sinkBound))
	for b.Loop() {
		Diagnose(window)
	}
}
