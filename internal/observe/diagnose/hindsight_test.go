package diagnose

import (
	"strings"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/settings"
)

func TestTheVerdictCoversTheWorstSpike(t *testing.T) {
	pausing := func(x *sample) { x.State, x.Latency.Total = metrics.Paused, x.Latency.Total+1 }
	catchingUp := func(x *sample) { x.Latency.Total -= 2 }
	const worst = "The worst delay in this window was 83 s"
	expect(t, windowOf(during(83, lockedUp), during(60), during(14, sourceBound), during(9)), "source-slow",
		"up to 14 s behind", worst, "its first cause was sink-lock-wait")
	expect(t, windowOf(during(83, sinkBound), during(60), during(14, lockedUp)), "sink-lock-wait", worst, "sink-workers-saturated: earlier")
	expect(t, windowOf(during(83, sinkBound), during(69, sinkBound, catchingUp)), "sink-workers-saturated", "is 14 s behind", worst)
	if got := expect(t, windowOf(during(83, pausing), during(9)), "", worst, "while the task was paused").Verdict; strings.Contains(got, "Nothing") {
		t.Error(got)
	}
}

// anHourLater diagnoses a window after an hour in which the settings have changed.
func anHourLater(window metrics.Window, change func(*settings.Values)) Report {
	present := Present{Time: window.End.Add(time.Hour), Settings: window.Samples[len(window.Samples)-1].Settings}
	change(&present.Settings)
	return InHindsight(window, present)
}

func TestWhatIsOverIsInThePastTense(t *testing.T) {
	expect(t, windowOf(during(9, lockedUp)), "sink-lock-wait", "is 9.0 s behind", "first cause is", "have waited", "KILL 812")
	expect(t, windowOf(during(9, lockedUp), during(9)), "sink-lock-wait", "is caught up", "first cause was", "shop.orders waited", "end nothing")
	expect(t, windowOf(during(9, sinkBound), during(9)), "sink-workers-saturated", "were busy with healthy writes, and together applied")
	old := anHourLater(windowOf(during(9, lockedUp)), func(*settings.Values) {}).Text("")
	if !strings.Contains(old, "The task was 9.0 s behind") || strings.Contains(old, "KILL") {
		t.Errorf("an old window reads as if it were now:\n%s", old)
	}
}

func TestTimesHaveTheirZone(t *testing.T) {
	defer func(local *time.Location) { time.Local = local }(time.Local)
	window := windowOf(during(9, lockedUp), during(9))
	time.Local = time.FixedZone("IST", 5*3600+1800)
	expect(t, window, "sink-lock-wait", "between 19:30:02 UTC+05:30 and 19:30:09 UTC+05:30", "Window: 2026-01-31 19:30:00 UTC+05:30 to")
	time.Local = time.UTC
	expect(t, window, "sink-lock-wait", "and 14:00:09 UTC.")
}

func TestATrickleOfOtherTablesIsNoCause(t *testing.T) {
	reading := func(bytes int64) func(*sample) {
		return func(x *sample) {
			x.Source.Bytes, x.Source.FilteredBytes, x.Source.Filtered = bytes, bytes*9/10, []metrics.Count{{Name: "other.log", Amount: bytes}}
		}
	}
	if got := expect(t, windowOf(during(9, sourceBound, reading(10<<10))), "source-slow").Findings; len(got) > 1 {
		t.Errorf("got %+v", got)
	}
	expect(t, windowOf(during(9, sourceBound, reading(10<<20))), "filtered-traffic")
}

func TestOldAdviceUndoesNoChange(t *testing.T) {
	saturated := windowOf(during(9, with(2, 8), sinkBound))
	died := windowOf(during(9, keepingUp))
	died.Failovers = []metrics.Failover{{Time: died.End, Cause: metrics.CauseOutOfMemory}}
	for name, got := range map[string]Report{
		"workers raised":  anHourLater(saturated, func(v *settings.Values) { v.SinkWorkers, v.MaxBatchSize, v.MinBatchSize = 24, 2048, 64 }),
		"workers lowered": anHourLater(saturated, func(v *settings.Values) { v.SinkWorkers = 1 }),
		"memory raised":   anHourLater(died, func(v *settings.Values) { v.MemoryLimit = 8 * gibibyte }),
	} {
		first := got.Findings[0]
		for _, s := range first.Suggest {
			if s.Setting != keyCapacity {
				t.Errorf("%s: %s suggests %v", name, first.Cause, s)
			}
		}
	}
	if got := anHourLater(saturated, func(v *settings.Values) { v.SinkWorkers = 6 }).Findings[0].Suggest[0]; got != (Suggestion{keyWorkers, int64(6), int64(16)}) {
		t.Errorf("got %v", got)
	}
}

func TestMemoryAdviceFitsTheRoom(t *testing.T) {
	room := func(most, server int64) func(*sample) {
		return func(x *sample) {
			v := &x.Settings
			v.MemoryLimit, v.MemoryBound, v.MostMemory, v.ServerMemory = 256*mebibyte, 64*mebibyte, most*mebibyte, server*mebibyte
		}
	}
	throttled := func(x *sample) { x.Source.BudgetWait, x.Dispatcher.Full, x.Dispatcher.Held, x.Sink.Busy = 1, 0, 10, 1 }
	collecting := func(x *sample) { x.Process.CPU, x.Process.GCCPU, x.Process.ResidentBytes = 1, 0.6, 2000*mebibyte }
	full := func(x *sample) { x.Process.ResidentBytes = 1900 * mebibyte }
	expect(t, windowOf(during(9, room(600, 2048), sinkBound, throttled)), "memory-throttled", "memoryLimit=600MiB coordinator.throttleMemoryBound=150MiB")
	expect(t, windowOf(during(9, room(512, 0), sinkBound)), "sink-workers-saturated", "memoryLimit=512MiB")
	expect(t, windowOf(during(9, room(256, 0), sinkBound, collecting)), "gc-pressure", "more memory than its 256 MiB")
	for cause, shape := range map[string]func(*sample){"memory-throttled": throttled, "gc-pressure": collecting, "sink-workers-saturated": full} {
		text := expect(t, windowOf(during(9, room(256, 2048), sinkBound, shape)), cause, "--memory-limit").Text("")
		if strings.Contains(text, "memoryLimit=") {
			t.Errorf("memory is pinned on a full server:\n%s", text)
		}
	}
}

func TestTheSlowTableOfAWriteIsNamed(t *testing.T) {
	slow := func(x *sample) {
		x.Sink.Writes, x.Sink.Rows, x.Sink.Routes = 4, 40, []metrics.Route{{Table: "shop.orders", Seconds: 3.9}, {Table: "shop.audit", Seconds: 0.1}}
		x.Sink.Probe.Running, x.Sink.Probe.Renamed = []string{"shop.audit"}, []metrics.Rename{{Table: "shop.audit", Target: "shop.trail"}}
	}
	expect(t, windowOf(during(9, sinkBound, slow)), "sink-slow", "writes to shop.audit (shop.trail in the sink) take")
	expect(t, windowOf(during(9, lockedUp, func(x *sample) { x.Sink.Probe.Lock.Table = "" })), "sink-lock-wait", "writes to the sink have")
}
