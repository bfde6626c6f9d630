package control

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"millrace/internal/task/statedir"
)

// request sends a request to the running task. If the task is not running, it executes the request in this process.
func (l *Local) request(ctx context.Context, t Target, kind string, body, result any) (running bool, err error) {
	folder := l.folder
	encoded, err := json.Marshal(body)
	if err != nil {
		return false, err
	}
	if folder.Running() {
		if err := folder.Ask(ctx, kind, encoded, result); !errors.Is(err, statedir.ErrStopped) {
			return true, err
		}
	}
	err = l.inPlaceOfTask(ctx, func(log *slog.Logger) error {
		job, err := l.newTask(t, log)
		if err != nil {
			return err
		}
		done, err := job.Do(ctx, kind, encoded)
		if err == nil {
			_ = folder.AmendTables(job.Env.Metrics.Status().Tables) // the next run reports them anyway
			encoded, err = json.Marshal(done)
		}
		if err != nil {
			return err
		}
		return json.Unmarshal(encoded, result)
	})
	if _, started := errors.AsType[*statedir.RunningError](err); started {
		return l.request(ctx, t, kind, body, result)
	}
	return false, err
}

// inPlaceOfTask locks a stopped task's folder, and runs work with the task's log.
func (l *Local) inPlaceOfTask(ctx context.Context, work func(*slog.Logger) error) error {
	owner, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer owner.Close()
	return work(slog.New(slog.NewMultiHandler(l.w.Log.Handler(), slog.NewJSONHandler(owner.Log(), nil))))
}

// lockPatience is how long a command waits for another one that has locked the task.
const lockPatience = 5 * time.Second

// lock locks a stopped task's folder. The error for a task that runs is a *statedir.RunningError.
func (l *Local) lock(ctx context.Context) (*statedir.Owner, error) {
	owner, err := l.folder.AwaitLock(ctx, lockPatience)
	if _, busy := errors.AsType[statedir.BusyError](err); busy {
		return nil, Tagged(ErrRefused, err)
	}
	return owner, err
}
