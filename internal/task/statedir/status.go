package statedir

import (
	"log/slog"
	"os"
	"reflect"
	"sync"
	"time"

	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/task/taskfile"
)

const (
	publishEvery = 200 * time.Millisecond
	// refreshEvery is how often the status is rewritten when only the stage timers have changed.
	refreshEvery = time.Second
	// publishPerTable spaces the writes of a status with thousands of tables, up to refreshEvery.
	publishPerTable = 200 * time.Microsecond
	// silentAfter is the age at which a running task's status is stale. It also applies to a status dated in the
	// future, which has not been written since the clock was set back.
	silentAfter = 5 * time.Second
)

// Link is a task's source, sink and mode.
type Link struct {
	// Source and Sink are URLs without their passwords.
	Source string        `json:"source,omitempty"`
	Sink   string        `json:"sink,omitempty"`
	Mode   taskfile.Mode `json:"mode,omitempty"`
}

// Status is the status that a task last published.
type Status struct {
	Name string `json:"name"`
	metrics.Status
	PID int `json:"pid,omitempty"` // while it runs
	Link
	// BadRows counts the rows that were set aside and need an operator. The status command fills it in.
	BadRows int `json:"badRows,omitempty"`
	// Paused is set from pause to resume, even while the task is stopped or its last writes are in flight.
	Paused    bool      `json:"paused,omitempty"`
	Error     string    `json:"error,omitempty"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// SilentSeconds is set when the process lives but has stopped reporting: it is frozen, or its disk is full.
	SilentSeconds float64 `json:"silentSeconds,omitempty"`
	// Waiting says why each new table that the source cannot follow yet is not being copied.
	Waiting []*fault.Problem `json:"notCopied,omitempty"`
}

// Status returns the task's status. If the process is gone, the task is stopped, unless it recorded a failure. If the
// status file is missing or torn, the counters are zero.
func (f *Folder) Status() Status {
	running := f.Running()
	var status Status
	err := f.readJSON(statusFile, &status)
	if err != nil || status.State == "" {
		status = Status{Status: metrics.Status{State: metrics.Disconnected}, PID: f.readNumber(pidFile)}
	}
	if status.Tables == nil {
		status.Tables = []metrics.TableStatus{}
	}
	overrides, _ := f.RuntimeOverrides() // a damaged file counts as no overrides
	status.Name, status.Paused = f.name, overrides.Paused
	if !running {
		status.PID, status.Retrying, status.BacklogBytes = 0, "", nil
		if status.State != metrics.Failed {
			status.State = metrics.Stopped
		}
	} else if age := time.Since(status.UpdatedAt).Abs(); !status.UpdatedAt.IsZero() && age > silentAfter {
		status.countSilence(age.Seconds())
	}
	return status
}

// countSilence adds a time without status updates to the latency. It assumes the worst: that nothing was read or
// written.
func (s *Status) countSilence(seconds float64) {
	s.SilentSeconds, s.CatchUpSeconds, s.BacklogBytes = seconds, nil, nil
	if s.State != metrics.Paused {
		s.State = metrics.Stalled
	}
	s.Latency.Source += seconds
	s.Latency.Total += seconds
	s.LatencySeconds = s.Latency.Total
	for i := range s.Tables {
		s.Tables[i].LatencySeconds += seconds
	}
	if s.Store != nil {
		s.Store.LatencySeconds += seconds
	}
	if s.RetentionLeftSeconds != nil {
		*s.RetentionLeftSeconds -= seconds
	}
}

// AmendTables replaces the tables in a stopped task's status, and keeps their rows. The caller must have locked the folder.
func (f *Folder) AmendTables(tables []metrics.TableStatus) error {
	var status Status
	if err := f.readJSON(statusFile, &status); err != nil {
		return err
	}
	metrics.AddTableRows(tables, status.Tables)
	status.Tables = tables
	return f.writeJSON(statusFile, status)
}

// Publisher updates a running task's status file, and recreates its folder if that is deleted.
type Publisher struct {
	owner   *Owner
	figures *metrics.Task
	log     *slog.Logger
	stop    chan struct{}
	done    sync.WaitGroup

	mu      sync.Mutex // guards the rest until Finish
	last    Status
	failing bool
}

// Publish writes the task's metrics to the status file until Finish. A failed write is logged once, and retried.
func (o *Owner) Publish(link Link, figures *metrics.Task, log *slog.Logger) *Publisher {
	p := &Publisher{
		owner: o, figures: figures, log: log, stop: make(chan struct{}),
		last: Status{Name: o.folder.name, PID: os.Getpid(), Link: link, StartedAt: time.Now()},
	}
	p.write(figures.Status())
	p.done.Go(p.follow)
	return p
}

// Finish writes and returns the last status: failed with cause, or stopped if that is nil.
func (p *Publisher) Finish(cause error) Status {
	close(p.stop)
	p.done.Wait()
	figures := p.figures.Status()
	figures.State, p.last.PID = metrics.Stopped, 0
	if cause != nil {
		figures.State, p.last.Error = metrics.Failed, cause.Error()
	}
	p.write(figures)
	return p.last
}

func (p *Publisher) follow() {
	ticker := time.NewTicker(publishEvery)
	defer ticker.Stop()
	for {
		select {
		case <-p.stop:
			return
		case <-ticker.C:
			restored := p.owner.restore()
			if restored {
				p.log.Warn("the state folder was gone, and has been created again; its earlier log and history are lost")
			}
			p.refresh(restored)
		}
	}
}

// SetWaiting replaces the problems of the new tables that are not being copied. The next write of the status has them.
func (p *Publisher) SetWaiting(problems []*fault.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last.Waiting = problems
}

// Flush writes the status now, so that the command whose request has changed it sees the change. It must not follow Finish.
func (p *Publisher) Flush() { p.refresh(true) }

func (p *Publisher) refresh(always bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := always || stale(p.last.UpdatedAt)
	if !due && time.Since(p.last.UpdatedAt) < time.Duration(len(p.last.Tables))*publishPerTable {
		return
	}
	if figures := p.figures.Status(); due || !alike(figures, p.last.Status) {
		p.write(figures)
	}
}

func (p *Publisher) write(figures metrics.Status) {
	p.last.Status, p.last.UpdatedAt = figures, time.Now()
	err := p.owner.folder.writeJSON(statusFile, p.last)
	if err != nil && !p.failing {
		p.log.Warn("cannot write the status file; the task goes on", "error", err)
	}
	p.failing = err != nil
}

// stale reports whether the status file is due for a rewrite. It uses the wall clock, as readers do, so that a clock
// jump misleads them for one tick at most.
func stale(written time.Time) bool { return time.Since(written.Round(0)).Abs() >= refreshEvery }

func alike(a, b metrics.Status) bool {
	a.StageSeconds, b.StageSeconds = nil, nil
	return reflect.DeepEqual(a, b)
}
