// Package runner runs one task in this process, and looks after its state folder: the lock, the log, the status, the
// history, live settings, requests and alerts.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/observe/alert"
	"millrace/internal/observe/history"
	"millrace/internal/observe/tune"
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// Config describes a run.
type Config struct {
	TaskFactory *control.TaskFactory
	Spec        *taskfile.Spec
	// Input is the task file and flags that describe the task. It is saved in the state folder.
	Input taskfile.Input
	// Screen receives the log, in addition to the log file.
	Screen        slog.Handler
	UntilCaughtUp bool
	// Shared is set when the process runs other tasks too.
	Shared bool
	// OnSettings is called before the task starts, and after each change that an operator makes.
	OnSettings func(*settings.Control)
}

// Run is a task whose folder this process has locked.
type Run struct {
	Config
	Folder *statedir.Folder
	Job    *task.Task
	Log    *slog.Logger

	owner   *statedir.Owner
	fileLog slog.Handler
}

// How long a run waits for a command that has locked its task: in silence, and then in a process of its own. A server does not
// wait that long, since it tries the task again anyway.
const quietPatience, lockPatience = 2 * time.Second, time.Minute

// Take locks the task's folder. Close must follow.
func Take(ctx context.Context, config Config) (*Run, error) {
	folder, err := statedir.Open(config.TaskFactory.StateDir, config.Spec.Name)
	if err != nil {
		return nil, err
	}
	owner, err := folder.AwaitLock(ctx, quietPatience)
	if busy, is := errors.AsType[statedir.BusyError](err); is && !config.Shared {
		slog.New(config.Screen).Info("waiting for the task's lock", "reason", busy.What)
		owner, err = folder.AwaitLock(ctx, lockPatience)
	}
	if err != nil {
		return nil, err
	}
	r := &Run{Config: config, Folder: folder, owner: owner, fileLog: slog.NewJSONHandler(owner.Log(), nil)}
	r.Log = slog.New(slog.NewMultiHandler(config.Screen, r.fileLog))
	r.Job = config.TaskFactory.NewTask(config.Spec, folder.SpoolDir(), r.Log)
	return r, nil
}

// Close unlocks the task's folder.
func (r *Run) Close() { r.owner.Close() }

// Do runs the task until it ends or ctx does, and returns its last status. It calls started once commands can see the task.
func (r *Run) Do(ctx context.Context, started func()) (statedir.Status, error) {
	spec, job, log := r.Spec, r.Job, r.Log
	restoreStatus := r.owner.RememberStatus()
	if err := r.owner.Start(r.Input); err != nil {
		log.Warn("cannot write to the state folder; the task goes on", "error", err)
	}
	drivers := r.Job.Connectors.Drivers
	link := statedir.Link{Source: drivers.Redact(spec.Source.URL), Sink: drivers.Redact(spec.Sink.URL), Mode: spec.Mode}
	log.Info("task started", "task", spec.Name, "source", link.Source, "sink", link.Sink, "mode", spec.Mode)
	control := settings.NewControl(spec.Pinned)
	control.RaiseBatchSize(drivers.ByURL(spec.Sink.URL).BatchSize)
	control.SetCapacity(drivers.ByURL(spec.Sink.URL).Capacity)
	job.Env.Settings = control.Live()
	written := taskfile.Written{Pins: spec.Pinned, Text: spec.PinnedAs}
	selector := newSelector(job)
	overrides := r.owner.OpenOverrides(control, written, log, func(overrides settings.RuntimeOverrides) {
		r.OnSettings(control)
		selector.follow(overrides)
	})

	store := r.Folder.History()
	store.SharedProcess = r.Shared
	deadLetters, badRows := job.Connectors.DeadLetterStore(job.Env.Task, job.Dir), new(atomic.Int64)
	alerts := alert.Start(alert.Config{Rules: spec.Alerts, Task: spec.Name, Dir: job.Dir, History: store, Log: log, BadRows: func() int {
		if count, err := deadLetters.Count(); err == nil { // an unreachable store must not resolve an alert
			badRows.Store(int64(count))
		}
		return int(badRows.Load())
	}})
	sampler, tuner := metrics.NewSampler(job.Env.Metrics, control.Live()), tune.New(control, log)
	recorder := store.Record(func() metrics.Sample {
		sample := sampler.Sample()
		tuner.Observe(sample)
		// The tuner and the diagnosis judge the stream, but an alert must also see a table that the stream leaves out.
		alerted := sample
		alerted.Latency = job.Env.Metrics.IncludeTables(sample.Latency)
		alerts.Observe(alerted)
		return sample
	}, log)
	job.OnFailover = func(failover metrics.Failover) {
		recorder.Failover(failover)
		alerts.Failover(failover)
	}
	publisher := r.owner.Publish(link, job.Env.Metrics, log)
	selector.publisher.Store(publisher)
	job.OnWaiting = publisher.SetWaiting
	stopServing := r.serveRequests(publisher)
	started()

	err := fault.Guard(func() error { return r.TaskFactory.EngineOf(job).Run(ctx, r.UntilCaughtUp) })()
	recorded, refused := err, false
	if preflight, ok := errors.AsType[*task.PreflightError](err); ok {
		err = fmt.Errorf("preflight failed\n%s", fault.List(preflight.Problems))
		// A task that was cut over has finished. On a server, only the status can tell the operator why it does not start.
		recorded, refused = history.ErrNotStarted, preflight.CutOver && !r.Shared
	}
	if refused {
		recorded = nil
	}

	selector.stop()
	stopServing()
	recorder.Finish(recorded)
	overrides.Release()
	status := publisher.Finish(err)
	if refused {
		if err := restoreStatus(); err != nil {
			log.Warn("cannot restore the last run's status", "error", err)
		}
		slog.New(r.fileLog).Warn("run refused", "error", err)
		alerts.Finish(nil)
		return status, err
	}
	if err != nil {
		slog.New(r.fileLog).Error("task failed", "error", err) // the caller puts it on the screen
	} else {
		log.Info("task stopped", "rowsApplied", status.RowsApplied, "position", status.Position)
	}
	alerts.Finish(err)
	return status, err
}

// Refuse writes to a task's status why the task could not be started.
func Refuse(stateDir, name string, cause error) error {
	folder, err := statedir.Open(stateDir, name)
	if err != nil {
		return err
	}
	owner, err := folder.Lock()
	if err != nil {
		return err
	}
	defer owner.Close()
	log := slog.New(slog.NewJSONHandler(owner.Log(), nil))
	log.Error("task failed", "error", cause)
	owner.Publish(statedir.Link{}, new(metrics.Task), log).Finish(cause)
	return nil
}
