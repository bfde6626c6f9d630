package cli

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/settings"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
)

func TestLookingAtATaskThatNeverRan(t *testing.T) {
	s := newShop(t, "")
	s.expect(exitOK, "metrics shop.yaml", "no samples")
	s.expect(exitOK, "diagnose shop.yaml --json --bundle b.tgz", `"findings": []`, "no samples")
	s.expect(exitOK, "logs shop.yaml --json", "[]")
	s.expect(exitOK, "failovers shop.yaml --json", "[]")
	s.expect(exitUsage, "diagnose shop.yaml --start 1m --end 2m", "after the end")
	s.expect(exitUsage, "logs shop.yaml --level loud", "--level")
	s.expect(exitFailed, "diagnose shop.yaml --bundle missing/b.zip", "write the bundle")
	s.expect(exitFailed, "diagnose shop.yaml --bundle .", "not a plain file")
}

func TestLookingAtAFailedTask(t *testing.T) {
	s := newShop(t, "")
	s.run = func(context.Context) error {
		s.task.Env.Log.Warn("deep chain", "conflictKey", "id=7", "deepSize", 120)
		s.task.OnFailover(metrics.Failover{Time: time.Now(), Cause: metrics.CausePanic, Message: "bad " + source, Stack: "main.go:1"})
		return errors.New("sink db: the disk is full")
	}
	s.expect(exitFailed, "run shop.yaml")
	s.expect(exitOK, "failovers --stacks", "panic", "main.go:1", "error", "the disk is full")
	s.expect(exitOK, "failovers -e 1h", "no failovers")
	s.expect(exitOK, "diagnose --json", `"cause": "errors"`)
	s.expect(exitOK, "diagnose -e 1h --json", `"findings": []`, "the latest run was recorded from")
	s.expect(exitOK, "metrics", "failed; this is its last sample")
	for flags, want := range map[string]string{
		"--grep CONFLICTKEY": "WARN  deep chain conflictKey=id=7 deepSize=120",
		"--text deepSize=12": "deep chain",
		"--level ERROR":      `error="sink db: the disk is full"`,
		"--since 1m -n 1":    "task failed",
	} {
		if got := s.expect(exitOK, "logs "+flags, want); strings.Count(got, "\n") != 1 {
			t.Errorf("logs %s prints:\n%s", flags, got)
		}
	}

	s.expect(exitOK, "diagnose --bundle b.zip", "wrote b.zip")
	archive, err := zip.OpenReader("b.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for name, want := range map[string]string{
		"summary.txt": "Destination type: sqlite", "report.json": `"errors"`, "metrics.txt": "SINK_THREAD", "gc.txt": "pause",
		"samples.jsonl": `"applied":1234`, "task.log": "deep chain", "failovers.json": "main.go:1",
		"settings.json": "sink.workerNum", "version.json": "platform", "status.json": "full+incremental",
	} {
		text, err := fs.ReadFile(archive, "shop/"+name)
		if err != nil || !strings.Contains(string(text), want) || strings.Contains(string(text), "hunter2") {
			t.Errorf("%s holds %s, %v", name, text, err)
		}
	}
}

func TestWatchPrintsOneObjectALine(t *testing.T) {
	s := newShop(t, "")
	s.expect(exitOK, "run shop.yaml")
	synctest.Test(t, func(t *testing.T) {
		folder, _ := statedir.Open(defaultStateDir, "shop")
		recorder := folder.History().Record(func() metrics.Sample { return metrics.Sample{Time: time.Now()} }, s.task.Env.Log)
		defer recorder.Finish(nil)
		time.Sleep(time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		var times []string
		for line := range strings.Lines((&shell{T: t, ctx: ctx}).expect(exitOK, "metrics --watch --json")) {
			var view control.Metrics
			if err := json.Unmarshal([]byte(line), &view); err != nil {
				t.Fatal(err)
			}
			times = append(times, view.Time.Format("05.0"))
		}
		if got := strings.Join(times, " "); got != "00.5 01.5 02.5 03.5" {
			t.Errorf("printed the samples of %s", got)
		}
	})
}

func TestMetricsDerivesRatesAndWindows(t *testing.T) {
	last := metrics.Sample{
		Time: time.Date(2026, 1, 31, 14, 5, 0, 0, time.Local), Seconds: 2,
		Latency: metrics.Latency{Total: 3, Source: 1.5, Queue: 1, Sink: 0.5},
		Source: metrics.SourceSample{
			Rows: 1000, Transactions: 10, Bytes: 4 << 20, Delay: 1.5, Wait: 0.25, BudgetWait: 0.5, QueueWait: 1,
			Readers: []metrics.Count{{Name: "log", Amount: 4 << 20}}, FilteredBytes: 1 << 20,
			Filtered:    []metrics.Count{{Name: "crm.audit", Amount: 1 << 20}},
			Transaction: metrics.Transaction{Position: "log.1:4", Table: "shop.t", Rows: 9, Bytes: 2048},
		},
		ReadQ:      metrics.Fill{Batches: 1, Records: 2},
		Dispatcher: metrics.DispatchSample{Held: 30, Ready: 9, Busy: 0.1, HotKeys: []metrics.HotKey{{Table: "shop.t", Key: "id=7", Depth: 40}}},
		Sink: metrics.SinkSample{
			Applied: 800, Rows: 200, Writes: 20, Busy: 4, Execute: 3, Commit: 1, Active: 3,
			Oldest: metrics.Route{Table: "shop.u", Rows: 1, Seconds: 7}, Routes: []metrics.Route{{Table: "shop.t", Rows: 200, Seconds: 2}},
		},
		Process:  metrics.ProcessSample{HeapBytes: 10 << 20, ResidentBytes: 15 << 20, Goroutines: 18, CPU: 1, SystemCPU: 0.4},
		Settings: settings.Values{SinkWorkers: 4, MaxBatchSize: 8, MemoryLimit: 64 << 20},
	}
	old, recent := last, last
	old.Time, recent.Time = last.Time.Add(-6*time.Minute), last.Time.Add(-4*time.Minute)
	var run history.Run
	for range 3 {
		run.Totals.Add(&last)
	}
	text := control.NewMetrics(statedir.Status{}, []metrics.Sample{old, recent, last}, run).Text()
	for _, want := range []string{
		"SOURCE: [RPS:500.0, TPS:5.0, IOPS:2.00M, delay:1500ms]",
		"SINK: [RPS:400.0, TPS:10.0, IOPS:0.00M, delay:3000ms]",
		"SINK_TIME: [execute_time:15.000ms/record, commit_time:50.0ms/batch]",
		"SINK_SLOW_ROUTES: [shop.u:7000ms/1 records, shop.t:2000ms/200 records]",
		"SINK_THREAD: 3/4, busy:50%",
		"DISPATCHER: wait record:21, ready batch:2, shardTime:0.1000ms/record",
		"ReadQ batchAccumulate: 1, recordAccumulate: 2",
		"WriteConsume: 200.0ms",
		"heap:10M/64M, noHeap:5M, threadCount:18 goroutines, cpu:50.0%, sysCpu:40.0%",
		"[reader:0.0s, writer:3.5s, recorded:4s]",
		"READER_BYTES: [log(total:12 MiB, recent:8.0 MiB)]",
		"FILTERED: 25% of bytes read [crm.audit(total:3.0 MiB, recent:2.0 MiB)]",
		"TRANSACTION: [table:shop.t, rows:9, size:2.0 KiB, position:log.1:4]",
		"MERGE_RATIO: 4.00",
		"HOT_KEYS: [shop.t(id=7):40]",
		"LATENCY: [total:3000ms, source:1500ms, queue:1000ms, sink:500ms]",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestStatusSetsCatchingUpAgainstRetention(t *testing.T) {
	status := statedir.Status{PID: 1, UpdatedAt: time.Now(), Status: metrics.Status{
		LatencySeconds: 3000, Latency: metrics.Latency{Total: 3000, Source: 2990, Queue: 9, Sink: 1},
		BacklogBytes: new(int64(1 << 30)), RetentionSeconds: 3600, RetentionLeftSeconds: new(600.0),
	}}
	for needed, want := range map[*float64]string{
		nil:        "not gaining on the source; 1.0 GiB of log to go",
		new(60.0):  "expires in 10 min\n",
		new(900.0): "less than it takes to catch up",
	} {
		status.CatchUpSeconds = needed
		if text := formatStatus(control.Status{Status: status}); !strings.Contains(text, want) || !strings.Contains(text, "in queues 9.0 s") {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAWarehouseShowsItsFlushes(t *testing.T) {
	sample := metrics.Sample{Time: time.Now(), Seconds: 1, Sink: metrics.SinkSample{Partitioning: metrics.Partitioning{
		Table: "shop.t", Column: "city", Values: 40, Buffers: 32, Interval: 60,
		TimedFlushes: 4, FullFlushes: 3, BarrierFlushes: 2, FinalFlushes: 1, Parts: 600, SpilledBytes: 1 << 20,
	}}}
	var run history.Run
	run.Totals.Add(&sample)
	run.Totals.Add(&sample)
	status := func(latency float64) string {
		now := metrics.Status{LatencySeconds: latency, Flushes: &metrics.Flushes{Timed: 8, Full: 6, Barrier: 4, Final: 2, Parts: 1200}}
		return formatStatus(control.Status{Status: statedir.Status{PID: 1, UpdatedAt: sample.Time, Status: now}, FlushIntervalSeconds: run.Totals.Warehouse.Interval})
	}
	figures := control.NewMetrics(statedir.Status{}, []metrics.Sample{sample}, run).Text()
	for want, text := range map[string]string{
		"FLUSHES: [interval:8, size:6, barrier:4, final:2], parts:1200, spilled:2.0 MiB": figures,
		"PARTITIONS: [table:shop.t, column:city, values:40, buffers:32]":                 figures,
		"8 by interval, 6 by size, 4 at a barrier, 2 at the end; 1,200 parts":            status(0),
		"so a latency up to that is no delay":                                            status(59),
		"not gaining on the source":                                                      status(70),
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
