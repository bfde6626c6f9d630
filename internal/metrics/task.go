// Package metrics is where a task's stages report their work and their waiting.
package metrics

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
)

// Task collects one task's figures, across restarts of its pipeline. It is safe for concurrent use,
// and the zero Task is ready.
type Task struct {
	RowsRead    atomic.Int64
	BytesRead   atomic.Int64
	RowsApplied atomic.Int64 // source changes and imported rows made durable, counted before merging
	RowsWritten atomic.Int64 // rows sent to the sink, counted after merging
	Writes      atomic.Int64 // sink transactions

	SourceWait   Timer // a reader waits for the source
	SourceBusy   Timer // a reader decodes
	BudgetWait   Timer // a reader waits for the byte budget
	QueueWait    Timer // a reader waits for room in ReadQ
	ThrottleWait Timer // a rate cap holds records back
	DispatchBusy Timer
	DispatchWait Timer // the dispatcher waits for records or for a worker
	Execute      Timer // workers run statements
	Commit       Timer // workers commit

	mu         sync.Mutex
	phase      State
	position   string
	behind     time.Time // commit time of the oldest change that is not durable; zero when caught up
	lastChange time.Time
	lastMove   time.Time
	imports    map[string]TableProgress
}

// TableProgress is how far one table's import has come.
type TableProgress struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Estimate is the source's guess at the table's rows. Rows may pass it.
	Estimate int64 `json:"estimate"`
	Done     bool  `json:"done"`
}

// Status is a task at one moment.
type Status struct {
	State          State           `json:"state"`
	LatencySeconds float64         `json:"latencySeconds"`
	RowsApplied    int64           `json:"rowsApplied"`
	RowsRead       int64           `json:"rowsRead"`
	Position       string          `json:"position,omitempty"`
	Import         []TableProgress `json:"import,omitempty"`
	// StageSeconds is the busy and waiting time of each stage since the process started.
	StageSeconds map[string]float64 `json:"stageSeconds"`
}

// SetPhase records that the task is importing, streaming or disconnected.
func (t *Task) SetPhase(phase State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.phase, t.lastMove = phase, time.Now()
	if phase == Disconnected && t.behind.IsZero() {
		t.behind = t.lastMove
	}
	if phase == Streaming {
		t.lastChange = t.lastMove
	}
}

// Behind records that a change committed at the given time has been read and is not yet durable.
func (t *Task) Behind(committed time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.behind.IsZero() {
		t.behind, t.lastMove = committed, time.Now()
	}
}

// Advance records that all before position is durable. The oldest change that is not was committed
// at the given time, which is zero if there is none.
func (t *Task) Advance(position string, changed bool, oldest time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.position, t.behind, t.lastMove = position, oldest, time.Now()
	if changed {
		t.lastChange = t.lastMove
	}
}

// SetImport records one table's progress.
func (t *Task) SetImport(progress TableProgress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.imports == nil {
		t.imports = map[string]TableProgress{}
	}
	t.imports[progress.Table] = progress
}

// Status returns the task's present state.
func (t *Task) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := Status{
		State: t.state(), RowsApplied: t.RowsApplied.Load(), RowsRead: t.RowsRead.Load(), Position: t.position,
		StageSeconds: map[string]float64{},
		Import: slices.SortedFunc(maps.Values(t.imports), func(a, b TableProgress) int {
			return strings.Compare(a.Table, b.Table)
		}),
	}
	if !t.behind.IsZero() {
		status.LatencySeconds = max(0, time.Since(t.behind).Seconds())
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

func (t *Task) state() State {
	switch {
	case t.phase == "":
		return Disconnected
	case t.phase != Streaming:
		return t.phase
	case !t.behind.IsZero() && time.Since(t.lastMove) > stalledAfter:
		return Stalled
	case t.behind.IsZero() && time.Since(t.lastChange) > idleAfter:
		return Idle
	default:
		return Streaming
	}
}
