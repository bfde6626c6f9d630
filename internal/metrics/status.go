package metrics

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// State is what a task is doing.
type State string

// The states of a task.
const (
	Importing    State = "importing"
	Streaming    State = "streaming"
	Idle         State = "idle"
	Stalled      State = "stalled"
	Disconnected State = "disconnected"
	Paused       State = "paused"
	Stopped      State = "stopped"
	Failed       State = "failed"
)

const (
	idleAfter    = 2 * time.Second
	stalledAfter = 5 * time.Second
	// catchUpProbes is how many backlog readings the estimate of the time to catch up spans.
	catchUpProbes = 15
)

// Side is an end of a task.
type Side string

// The two ends.
const (
	SideSource Side = "source"
	SideSink   Side = "sink"
)

// SideOf returns the end that an error message came from, or "" if it came from neither.
func SideOf(message string) Side {
	for _, side := range []Side{SideSource, SideSink} {
		if strings.HasPrefix(message, string(side)) {
			return side
		}
	}
	return ""
}

// TableProgress is how far one table's import has come.
type TableProgress struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Estimate is the source's estimate of the table's row count. Rows may exceed it.
	Estimate int64 `json:"estimate"`
	Done     bool  `json:"done"`
}

// Status is a task at one moment.
type Status struct {
	State          State   `json:"state"`
	LatencySeconds float64 `json:"latencySeconds"`
	Latency        Latency `json:"latency"`
	RowsApplied    int64   `json:"rowsApplied"`
	LossyValues    int64   `json:"lossyValues,omitempty"`
	RowsRead       int64   `json:"rowsRead"`
	Position       string  `json:"position,omitempty"`
	// Retrying is the error after which a disconnected task is trying again.
	Retrying string `json:"retrying,omitempty"`
	// BacklogBytes is the source's log after Position. It is nil while that is unknown, as when the task is disconnected.
	BacklogBytes *int64 `json:"backlogBytes"`
	// RetainedBytes is the log that the source keeps for this task alone, and RetentionBytes its limit, or 0 for none.
	RetainedBytes  int64 `json:"retainedBytes,omitempty"`
	RetentionBytes int64 `json:"retentionBytes,omitempty"`
	// CatchUpSeconds is nil while the task is not gaining on the source.
	CatchUpSeconds *float64 `json:"catchUpSeconds"`
	// RetentionSeconds is how long the source keeps its log, or 0 for ever. RetentionLeftSeconds is the time until the
	// oldest change that the task still needs from the source expires. With NoRetention, the first is 0 and the second
	// is never positive.
	RetentionSeconds     float64         `json:"retentionSeconds"`
	RetentionLeftSeconds *float64        `json:"retentionLeftSeconds"`
	NoRetention          bool            `json:"noRetention,omitempty"`
	Import               []TableProgress `json:"import,omitempty"`
	// Tables is in the order of the names. A list of tasks leaves it out.
	Tables []TableStatus `json:"tables,omitzero"`
	// Store is nil if the task has no Store.
	Store *StoreSample `json:"store,omitempty"`
	// TransactionsInParts is set while a reader of the sink may see a part of a source transaction.
	TransactionsInParts PartsReason `json:"transactionsInParts,omitempty"`
	// Partitions lists the partitions that a distributed task reads on this node.
	Partitions []string `json:"partitions,omitempty"`
	// Flushes is set for a warehouse, and counts from the start of the process.
	Flushes *Flushes `json:"flushes,omitempty"`
	// StageSeconds is the busy and waiting time of each stage since the process started.
	StageSeconds map[string]float64 `json:"stageSeconds"`
}

type backlogAt struct {
	time  time.Time
	bytes int64
}

// SetPhase records that the task is importing, streaming or disconnected.
func (t *Task) SetPhase(phase State) {
	t.locked(func() {
		now := time.Now()
		if phase == Streaming && t.phase != Streaming && t.lag.lost.IsZero() {
			t.lag.lost = now // the task is not known to be caught up until its reader says so
		}
		t.phase, t.lag.lastMove = phase, now
		switch phase {
		case Disconnected:
			t.lag.restart(now)
		case Streaming:
			t.lag.lastChange, t.lag.down = now, ""
		case Importing:
			t.lag.down, t.lag.lost = "", time.Time{} // an import has no latency, so that of an outage ends with the outage
		}
	})
}

// SetRetrying records that the task is disconnected, and why. The cause must hold no secret.
func (t *Task) SetRetrying(cause string) {
	t.SetPhase(Disconnected)
	t.locked(func() { t.retrying, t.lag.down = cause, SideOf(cause) })
}

// SetImport records one table's progress.
func (t *Task) SetImport(progress TableProgress) {
	t.locked(func() {
		if t.imports == nil {
			t.imports = map[string]TableProgress{}
		}
		t.imports[progress.Table] = progress
	})
}

// SetLogProbe records the state of the source's log. A zero probe means that the source did not answer.
func (t *Task) SetLogProbe(probe LogProbe) {
	t.locked(func() {
		if probe == (LogProbe{}) {
			// The log goes on expiring while the source is out of reach.
			t.log = LogProbe{Retention: t.log.Retention, NoRetention: t.log.NoRetention, RetentionControl: t.log.RetentionControl}
			t.backlogs = nil
			return
		}
		t.log = probe
		// The backlog has more than doubled. Readings from before the burst would distort the rate at which it shrinks.
		if n := len(t.backlogs); n > 0 && probe.BacklogBytes > 2*t.backlogs[0].bytes {
			t.backlogs = nil
		}
		t.backlogs = append(t.backlogs[max(0, len(t.backlogs)+1-catchUpProbes):], backlogAt{time.Now(), probe.BacklogBytes})
	})
}

func (t *Task) ownStatus() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	stream := t.lag.latency(now)
	tables := t.tableStatuses(now, stream.Total)
	latency := t.includeTables(now, stream)
	status := Status{
		State: t.state(stream), Tables: tables, LatencySeconds: latency.Total, Latency: latency, Position: t.lag.position.Label,
		RowsApplied: t.RowsApplied.Load(), RowsRead: t.RowsRead.Load(), LossyValues: t.LossyValues.Load(),
		BacklogBytes: t.backlog(stream), CatchUpSeconds: t.catchUp(latency), RetentionSeconds: t.log.Retention,
		RetainedBytes: t.log.RetainedBytes, RetentionBytes: t.log.RetentionBytes, NoRetention: t.log.NoRetention,
		StageSeconds: map[string]float64{}, Flushes: t.flushTotals(), TransactionsInParts: t.InParts.Get(),
		Import: slices.SortedFunc(maps.Values(t.imports), func(a, b TableProgress) int {
			return strings.Compare(a.Table, b.Table)
		}),
	}
	if t.phase == Disconnected {
		status.Retrying = t.retrying
	}
	if t.log.Retention > 0 || t.log.NoRetention {
		status.RetentionLeftSeconds = new(t.log.Retention - latency.Total)
	}
	for name, timer := range map[string]*Timer{
		"sourceWait": &t.SourceWait, "sourceBusy": &t.SourceBusy, "budgetWait": &t.BudgetWait,
		"queueWait": &t.QueueWait, "throttleWait": &t.ThrottleWait, "dispatchBusy": &t.DispatchBusy,
		"dispatchWait": &t.DispatchWait, "execute": &t.Execute, "commit": &t.Commit,
	} {
		status.StageSeconds[name] = timer.Total().Seconds()
	}
	return status
}

// backlog returns nil if the source has not answered. It also distrusts an empty backlog while the stream is behind: a queue's
// is estimated from the messages that have been read, and there may be none yet.
func (t *Task) backlog(stream Latency) *int64 {
	if len(t.backlogs) == 0 || t.log.BacklogBytes == 0 && t.phase == Streaming && stream.Total > silentAfter.Seconds() {
		return nil
	}
	return new(t.log.BacklogBytes)
}

func (t *Task) catchUp(latency Latency) *float64 {
	if t.phase != Streaming || t.tables.copying > 0 && t.tables.caughtUpAt == nil {
		return nil
	}
	if latency.Total < 1 {
		return &latency.Total
	}
	if len(t.backlogs) < 2 {
		return nil
	}
	first, last := t.backlogs[0], t.backlogs[len(t.backlogs)-1]
	if last.bytes >= first.bytes {
		return nil
	}
	return new(float64(last.bytes) / float64(first.bytes-last.bytes) * last.time.Sub(first.time).Seconds())
}

// changingSink reports whether a write, a DDL or the commit of a warehouse's flush is in flight.
func (t *Task) changingSink() bool {
	return len(t.writes) > 0 || t.Barrier.Active() || t.buffered && t.Commit.Active()
}

func (t *Task) state(latency Latency) State {
	l := &t.lag
	if live := t.settings.Load(); live != nil && live.Get().Paused && !t.changingSink() {
		return Paused
	}
	switch {
	case t.phase == "":
		return Disconnected
	case t.phase != Streaming:
		return t.phase
	case l.stalled(time.Now()):
		return Stalled
	case latency.Total < 1 && time.Since(l.lastChange) > idleAfter && t.allTablesStream() && !t.Comparing.Load():
		return Idle
	default:
		return Streaming
	}
}
