package history

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

const (
	firstSampleAfter = 500 * time.Millisecond
	sampleEvery      = time.Second
)

// Recorder writes the history of one run.
type Recorder struct {
	store Store
	log   *slog.Logger
	next  func() metrics.Sample
	stop  chan struct{}
	done  sync.WaitGroup

	mu      sync.Mutex
	run     Run
	failing bool
}

// Record records how the last run ended, and then stores a sample from next every second until Finish. Unless
// SharedProcess is set, it also captures the process's crash output. Only the task's owner may call it.
func (s Store) Record(next func() metrics.Sample, log *slog.Logger) *Recorder {
	now := time.Now()
	r := &Recorder{
		store: s, log: log, next: next, stop: make(chan struct{}),
		run: Run{PID: os.Getpid(), Started: now, Alive: now, Cgroup: ownCgroup()},
	}
	last, _ := s.LastRun()
	r.run.Failovers = map[metrics.FailoverCause]int64{}
	maps.Copy(r.run.Failovers, last.Failovers)
	r.logFailure(errors.Join(os.MkdirAll(s.Dir, 0o755), r.recordLastDeath(), s.catchCrash(), r.writeRun()))
	r.done.Go(r.follow)
	return r
}

// Failover records a restart within the process.
func (r *Recorder) Failover(failover metrics.Failover) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.Failovers[failover.Cause]++
	r.logFailure(r.store.addFailover(failover))
}

// ErrNotStarted is the cause to give Finish if preflight has failed. The run then counts as failed, but not as a failover.
var ErrNotStarted = errors.New("the run did not start")

// Finish stores the last sample, and records that the run ended: with a failure, unless cause is nil. Do not defer it,
// or a panic would be recorded as a clean end.
func (r *Recorder) Finish(cause error) {
	close(r.stop)
	r.done.Wait()
	r.run.Ended = true
	last := r.next()
	last.State = metrics.Stopped
	if cause != nil {
		last.State = metrics.Failed
	}
	if cause != nil && !errors.Is(cause, ErrNotStarted) {
		r.run.Error = units.Clip(Redact(cause.Error()), maxMessage)
	}
	r.add(last)
	if run, _ := r.store.LastRun(); !run.Ended {
		os.Remove(r.store.path(runFile)) // the disk is full, and the stale file would look like a kill
	}
	if !r.store.SharedProcess {
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{}) // cannot fail with a nil file
	}
	os.Remove(r.store.path(crashFile))
}

func (r *Recorder) recordLastDeath() error {
	death, died := r.store.lastDeath()
	if !died {
		return nil
	}
	death.RestartedAt = r.run.Started
	r.run.Failovers[death.Cause]++
	r.log.Warn("the last run did not end cleanly", "cause", death.Cause, "at", death.Time, "detail", death.Message)
	// Remove the run file even if the failover cannot be stored; it is in the log. The old file must not be mistaken
	// for the end of this run.
	defer os.Remove(r.store.path(runFile))
	if recorded, _ := r.store.recordedFailovers(); containsFailover(recorded, death) {
		return nil
	}
	return r.store.addFailover(death)
}

func (s Store) catchCrash() error {
	if s.SharedProcess {
		return unlessMissing(os.Remove(s.path(crashFile)))
	}
	return CatchCrash(s.path(crashFile))
}

// NoteCrash stores the crash output of a shared process in the task's history.
func (s Store) NoteCrash(output []byte) error {
	return unlessMissing(os.WriteFile(s.path(crashFile), output, 0o600))
}

// CatchCrash empties a file, and makes it the process's crash output.
func CatchCrash(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}

func (r *Recorder) follow() {
	ticker := time.NewTicker(firstSampleAfter)
	defer ticker.Stop()
	for first := true; ; first = false {
		select {
		case <-r.stop:
			return
		case <-ticker.C:
		}
		if first {
			ticker.Reset(sampleEvery)
		}
		r.add(r.next())
	}
}

func (r *Recorder) add(sample metrics.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.Alive, r.run.ResidentBytes = sample.Time, sample.Process.ResidentBytes
	r.run.Totals.Add(&sample)
	r.run.Queues = queueLevels(&sample)
	r.logFailure(errors.Join(r.store.Append(sample), r.writeRun()))
}

func (r *Recorder) writeRun() error {
	r.run.Cgroup.Kills = r.run.Cgroup.countKills()
	return r.store.writeRun(r.run)
}

// logFailure logs only the first of consecutive failures.
func (r *Recorder) logFailure(err error) {
	if err != nil && !r.failing {
		r.log.Warn("cannot write the metrics history; the task goes on", "error", err)
	}
	r.failing = err != nil
}
