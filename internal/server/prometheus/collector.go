package prometheus

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"

	"millrace/internal/engine/badrows"
	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/task/statedir"
)

// These bound the series of a task with thousands of tables.
const (
	shownImports = 20
	shownTables  = 200
)

var (
	states = []metrics.State{
		metrics.Importing, metrics.Streaming, metrics.Idle, metrics.Stalled,
		metrics.Disconnected, metrics.Paused, metrics.Stopped, metrics.Failed,
	}
	causes = metrics.FailoverCauses
)

// collector reads the metrics of the tasks from their state folders.
type collector struct {
	folders     func() []*statedir.Folder
	deadLetters func(task, dir string) badrows.DeadLetterStore
}

// Describe sends no descriptors, which tells the registry that the set of series can change.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect reads every task's folder.
func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, folder := range c.folders() {
		task, status := series{out, validText(folder.Name())}, folder.Status()
		run, _ := folder.History().LastRun()
		task.addStanding(&status, &run)
		// If the dead-letter store cannot be read, omit the series instead of reporting 0.
		if count, err := c.deadLetters(folder.Name(), filepath.Dir(folder.SpoolDir())).Count(); err == nil {
			task.add(badRows, float64(count))
		}
		// A stopped or failed task has only stale values, so omit them.
		if status.State != metrics.Stopped && status.State != metrics.Failed {
			task.addLevels(&status, &run)
			task.addStore(status.Store)
			task.addWork(&status, &run)
			task.addTables(status.Tables)
			task.addImport(status.Import)
		}
	}
}

// series emits the metrics of one task.
type series struct {
	out  chan<- prometheus.Metric
	task string
}

func (s series) add(f family, value float64, labels ...string) {
	values := []string{s.task}
	for _, label := range labels {
		values = append(values, validText(label))
	}
	s.out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, values...)
}

// addStanding emits every state and failover cause, even at 0, so that a query sees the first change.
func (s series) addStanding(status *statedir.Status, run *history.Run) {
	for _, one := range states {
		s.add(taskState, oneIf(status.State == one), string(one))
	}
	for _, cause := range causes {
		s.add(failovers, float64(run.Failovers[cause]), string(cause))
	}
	if !status.StartedAt.IsZero() {
		s.add(startTime, float64(status.StartedAt.Unix()))
	}
}

func (s series) addLevels(status *statedir.Status, run *history.Run) {
	s.add(latency, status.LatencySeconds)
	s.add(stageLatency, status.Latency.Source, "source")
	s.add(stageLatency, status.Latency.Queue, "queue")
	s.add(stageLatency, status.Latency.Sink, "sink")
	s.add(flushInterval, run.Totals.Warehouse.Interval)
	if status.BacklogBytes != nil {
		s.add(backlog, float64(*status.BacklogBytes))
	}
	if status.CatchUpSeconds != nil {
		s.add(catchUp, *status.CatchUpSeconds)
	}
	if status.RetentionLeftSeconds != nil {
		s.add(retentionLeft, *status.RetentionLeftSeconds)
		s.add(retentionUsed, status.RetentionUsedSeconds())
	}
	if status.RetainedBytes > 0 || status.RetentionBytes > 0 {
		s.add(retained, float64(status.RetainedBytes))
	}
	if status.RetentionBytes > 0 {
		s.add(retainedLimit, float64(status.RetentionBytes))
	}
	for _, reason := range metrics.PartsReasons {
		s.add(inParts, oneIf(status.TransactionsInParts == reason), string(reason))
	}
	for name, level := range run.Queues {
		if level.Capacity > 0 {
			// One large batch may exceed a queue's capacity.
			s.add(queueFill, min(1, float64(level.Held)/float64(level.Capacity)), name)
		}
	}
}

func (s series) addStore(store *metrics.StoreSample) {
	if store == nil {
		return
	}
	s.add(storeBytes, float64(store.Bytes))
	s.add(storeLimit, float64(store.MaxBytes))
	s.add(storeLatency, store.LatencySeconds)
	s.add(storeConnected, oneIf(store.Reading))
	s.add(storeFull, oneIf(store.Full != ""))
	if !store.OldestTime.IsZero() {
		s.add(storeOldest, float64(store.OldestTime.Unix()))
	}
}

func (s series) addWork(status *statedir.Status, run *history.Run) {
	// A torn status file gives counters of 0. Prometheus would take that for a reset, and count all the work again.
	if status.UpdatedAt.IsZero() {
		return
	}
	s.add(rowsRead, float64(status.RowsRead))
	s.add(rowsApplied, float64(status.RowsApplied))
	s.add(lossyValues, float64(status.LossyValues))
	for stage, seconds := range status.StageSeconds {
		s.add(stageSeconds, seconds, stage)
	}
	if !run.Alive.IsZero() {
		var bytes int64
		for _, read := range run.Totals.Readers {
			bytes += read
		}
		s.add(bytesRead, float64(bytes))
	}
	if f := status.Flushes; f != nil {
		for reason, count := range map[string]int64{"timed": f.Timed, "full": f.Full, "barrier": f.Barrier, "final": f.Final} {
			s.add(flushes, float64(count), reason)
		}
		s.add(flushedParts, float64(f.Parts))
		if u := f.Upkeep; u != nil {
			for of, count := range map[string]int64{
				"compacted_files": u.CompactedFiles, "compacted_bytes": u.CompactedBytes, "expired_snapshots": u.ExpiredSnapshots,
				"removed_files": u.RemovedFiles, "indexed_rows": u.IndexedRows, "failures": u.Failures,
			} {
				s.add(upkeep, float64(count), of)
			}
		}
	}
}

func (s series) addTables(tables []metrics.TableStatus) {
	counts := metrics.CountByState(tables)
	for _, state := range metrics.TableStates {
		s.add(tableCount, float64(counts[state]), string(state))
	}
	slices.SortFunc(tables, metrics.ByNeed)
	shown := map[string]bool{} // two names may become equal, by invalid UTF-8 or by a dot
	for _, table := range tables[:min(len(tables), shownTables)] {
		if name := validText(table.Table); !shown[name] {
			shown[name] = true
			s.add(tableState, 1, name, string(table.State))
			s.add(tableRows, float64(table.RowsApplied), name)
			s.add(tableLatency, table.LatencySeconds, name)
		}
	}
}

func (s series) addImport(tables []metrics.TableProgress) {
	if len(tables) == 0 {
		return
	}
	var pending []metrics.TableProgress
	var whole metrics.TableProgress
	for _, table := range tables {
		if table.Done {
			table.Estimate = table.Rows
		} else {
			pending = append(pending, table)
		}
		whole.Rows, whole.Estimate = whole.Rows+table.Rows, whole.Estimate+max(table.Rows, table.Estimate)
	}
	whole.Done = len(pending) == 0
	s.add(importTables, float64(len(pending)), "pending")
	s.add(importTables, float64(len(tables)-len(pending)), "done")
	s.add(importRows, float64(whole.Rows))
	s.add(importProgress, progress(whole))

	slices.SortStableFunc(pending, func(a, b metrics.TableProgress) int { return cmp.Compare(b.Estimate, a.Estimate) })
	shown := map[string]bool{} // two names with invalid UTF-8 may become equal
	for _, table := range pending[:min(len(pending), shownImports)] {
		if name := validText(table.Table); !shown[name] {
			shown[name] = true
			s.add(tableProgress, progress(table), name)
		}
	}
}

// progress returns 1 only for a finished table, because the row estimate may be too low.
func progress(table metrics.TableProgress) float64 {
	if table.Done {
		return 1
	}
	return min(0.99, float64(table.Rows)/float64(max(1, table.Estimate)))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func validText(text string) string { return strings.ToValidUTF8(text, string(unicode.ReplacementChar)) }
