package metrics_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
)

func TestTimerCountsOverlappingAndUnfinishedSpells(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var timer metrics.Timer
		for i, step := range []struct {
			do   func()
			want time.Duration
		}{{timer.Start, 1}, {timer.Start, 3}, {timer.Stop, 4}, {timer.Stop, 4}} {
			step.do()
			time.Sleep(time.Second)
			if got := timer.Total(); got != step.want*time.Second {
				t.Errorf("step %d: %v, want %v", i, got, step.want*time.Second)
			}
		}
	})
}

func TestStateAndLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var task metrics.Task
		expect := func(after time.Duration, state metrics.State, latency float64) {
			t.Helper()
			time.Sleep(after * time.Second)
			if got := task.Status(); got.State != state || got.LatencySeconds != latency {
				t.Errorf("%s with latency %v, want %s with %v", got.State, got.LatencySeconds, state, latency)
			}
		}
		expect(0, metrics.Disconnected, 0)
		task.SetPhase(metrics.Importing)
		expect(60, metrics.Importing, 0)
		task.SetPhase(metrics.Streaming)
		expect(1, metrics.Streaming, 0)
		expect(2, metrics.Idle, 0)
		task.Advance("heartbeat", false, time.Time{})
		expect(0, metrics.Idle, 0)

		task.Behind(time.Now().Add(-10 * time.Second))
		task.Behind(time.Now())
		expect(1, metrics.Streaming, 11)
		expect(5, metrics.Stalled, 16)
		task.Advance("a clock that runs ahead", true, time.Now().Add(time.Minute))
		expect(0, metrics.Streaming, 0)
		task.Advance("caught up", true, time.Time{})
		expect(3, metrics.Idle, 0)
		task.SetPhase(metrics.Disconnected)
		expect(7, metrics.Disconnected, 7)
	})
}

func TestImportShowsEachTablesLatestProgressByName(t *testing.T) {
	var task metrics.Task
	want := []metrics.TableProgress{{Table: "a", Rows: 2}, {Table: "b", Rows: 3, Done: true}}
	for _, progress := range []metrics.TableProgress{{Table: "b", Rows: 1}, want[0], want[1]} {
		task.SetImport(progress)
	}
	if got := task.Status().Import; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
