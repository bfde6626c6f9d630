package control

import (
	"context"
	"errors"
	"log/slog"

	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
)

// WasReset is the result of a reset.
type WasReset struct {
	Name  string `json:"name"`
	Reset bool   `json:"reset"`
	// DroppedSlot is the name of the source's replication slot, if the reset dropped one.
	DroppedSlot string `json:"droppedSlot,omitempty"`
}

// Reset implements Upkeep.
func (l *Local) Reset(ctx context.Context) (WasReset, error) {
	owner, err := l.lock(ctx)
	if running, ok := errors.AsType[*statedir.RunningError](err); ok {
		return WasReset{}, Tagged(ErrRefused, fault.New("", "%v", running).WithFix("stop it, then reset it"))
	}
	if err != nil {
		return WasReset{}, err
	}
	defer owner.Close()
	log := l.w.Log
	job, err := l.newTask(l.target, log)
	var droppedSlot string
	if err == nil {
		droppedSlot, err = l.w.EngineOf(job).Reset(ctx)
	}
	if err != nil {
		return WasReset{}, err
	}
	l.w.ForgetVerifications(func(name string) bool { return name == l.folder.Name() })
	slog.New(slog.NewJSONHandler(owner.Log(), nil)).Info("task reset")
	if err := owner.ForgetStatus(); err != nil {
		log.Warn("cannot remove the last run's status", "error", err)
	}
	if _, err := l.folder.Override(ctx, func(overrides *settings.RuntimeOverrides) error {
		*overrides = settings.RuntimeOverrides{}
		return nil
	}); err != nil {
		log.Warn("cannot clear the pause and the settings made with `millrace set`", "error", err)
	}
	return WasReset{l.folder.Name(), true, droppedSlot}, nil
}

// Resynced names the tables that will be imported again: now if the task is running, and otherwise at its next run.
type Resynced struct {
	Running bool     `json:"running"`
	Tables  []string `json:"tables"`
	// Paused is set if the import must also wait for a resume.
	Paused bool `json:"paused,omitempty"`
}

// Resync implements Upkeep.
func (l *Local) Resync(ctx context.Context, patterns []string) (result Resynced, err error) {
	var names []record.TableName
	result.Running, err = l.request(ctx, l.target, task.Resync, patterns, &names)
	result.Paused = l.folder.Status().Paused
	for _, name := range names {
		result.Tables = append(result.Tables, name.String())
	}
	return result, declined(err)
}

// Refill has each table imported again that the checkpoint counts as copied, but that is empty in the sink alone.
func (l *Local) Refill(ctx context.Context) (names []record.TableName, err error) {
	job, err := l.newTask(l.target, l.w.Log)
	if err == nil {
		names, err = job.EmptiedTables(ctx)
	}
	if len(names) > 0 {
		_, err = l.request(ctx, l.target, task.Refill, names, &names)
	}
	return names, declined(err)
}
