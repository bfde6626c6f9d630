package metrics

import (
	"testing"
	"testing/synctest"
	"time"
)

func expectAfter(t *testing.T, task *Task, wait time.Duration, state State, latency float64) {
	t.Helper()
	time.Sleep(wait)
	if got := task.Status(); got.State != state || got.LatencySeconds != latency {
		t.Errorf("%s and %g s behind, want %s and %g s", got.State, got.LatencySeconds, state, latency)
	}
}

func TestAStuckReaderIsBehind(t *testing.T) {
	for name, c := range map[string]struct {
		read func(*Task)
		age  float64
	}{
		"at the end of the log": {func(task *Task) { task.Listening(); task.Heard(true) }, 0},
		"inside a transaction":  {func(task *Task) { task.Listening(); task.Heard(true); task.Reached(time.Now()) }, 0},
		"in a stored backlog":   {func(task *Task) { task.Reached(time.Now().Add(-time.Minute)) }, 60},
		"before its first read": {func(task *Task) { task.SetPhase(Importing); task.SetPhase(Streaming) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				task := streamingTask()
				c.read(task)
				expectAfter(t, task, 3*time.Second, Streaming, c.age+3)
				expectAfter(t, task, 13*time.Second, Stalled, c.age+16)
				if got := task.Status().Tables[0].LatencySeconds; got != c.age+16 {
					t.Errorf("a table is %g s behind", got)
				}
				task.Reached(time.Time{})
				task.Listening()
				expectAfter(t, task, 0, Idle, 0)
			})
		})
	}
}

func TestABacklogIsTrueOrUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := streamingTask()
		task.SetLogProbe(LogProbe{RoundTrip: 0.001})
		if got := task.Status(); got.BacklogBytes == nil || *got.BacklogBytes != 0 {
			t.Errorf("caught up: %+v", got)
		}
		task.Reached(time.Now().Add(-time.Minute))
		if got := task.Status(); got.BacklogBytes != nil {
			t.Errorf("a minute behind, with a backlog of %d", *got.BacklogBytes)
		}
		task.SetLogProbe(LogProbe{})
		task.SetRetrying("sink db2:5432: connection refused")
		time.Sleep(time.Minute)
		if got := task.Status(); got.BacklogBytes != nil || got.Latency != (Latency{Total: 120, Sink: 120}) {
			t.Errorf("with the sink down: %+v", got)
		}
		task.SetRetrying("source db1:3306: connection refused")
		if got := task.Status().Latency; got != (Latency{Total: 120, Source: 120}) {
			t.Errorf("with the source down: %+v", got)
		}
	})
}

func TestAnImportThatResumesLeavesTheOutageBehind(t *testing.T) {
	var task Task
	task.SetRetrying("sink db2: cannot connect")
	task.SetPhase(Importing)
	if status := task.Status(); status.LatencySeconds != 0 {
		t.Errorf("the latency is %+v", status.Latency)
	}
}
