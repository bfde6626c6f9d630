package metrics_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/record"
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
		expect(1, metrics.Streaming, 1)
		task.Reached(time.Time{})
		expect(2, metrics.Idle, 0)

		at := func(txn uint64) record.Position { return record.Position{Next: record.Offset{Txn: txn}} }
		task.Read(at(1).Next, time.Now().Add(-10*time.Second))
		task.Read(at(2).Next, time.Now().Add(-4*time.Second))
		expect(1, metrics.Streaming, 11)
		task.Dispatching(at(0).Next)
		expect(5, metrics.Stalled, 16)
		if got, want := task.Status().Latency, (metrics.Latency{Total: 16, Source: 10, Queue: 1, Sink: 5}); got != want {
			t.Errorf("split %+v, want %+v", got, want)
		}
		task.Durable(at(1), true)
		expect(0, metrics.Streaming, 10)

		// The pipeline is empty, but the source has more that is as old as the last transaction read.
		task.Listening()
		task.Heard(true)
		task.Reached(time.Now().Add(-3 * time.Second))
		task.Durable(at(2), true)
		expect(0, metrics.Streaming, 3)
		task.Reached(time.Time{})
		task.Listening()
		time.Sleep(3 * time.Second)
		task.Heard(true)
		expect(0, metrics.Idle, 0)

		task.Listening()
		expect(1, metrics.Idle, 0)
		expect(5, metrics.Stalled, 6)
		task.SetPhase(metrics.Disconnected)
		expect(7, metrics.Disconnected, 13)
		task.SetPhase(metrics.Streaming)
		expect(1, metrics.Streaming, 14)
		task.Reached(time.Time{})
		expect(0, metrics.Streaming, 0)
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

func TestAChangeFromTheFutureHidesNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var task metrics.Task
		task.SetPhase(metrics.Streaming)
		task.Read(record.Offset{Txn: 1}, time.Now().Add(5*time.Hour))
		time.Sleep(time.Minute)
		if got := task.Status().LatencySeconds; got != 60 {
			t.Errorf("%g s behind after a minute", got)
		}
	})
}
