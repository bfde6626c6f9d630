package control

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/store"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// storeDir is the folder of the Stores in the state folder. No task can have its name.
const storeDir = ".store"

// Engine is the operations on a whole task. *task.Task implements it.
type Engine interface {
	Check(ctx context.Context) []*fault.Problem
	Run(ctx context.Context, untilCaughtUp bool) error
	Reset(ctx context.Context) (droppedSlot string, err error)
}

// TaskFactory makes tasks from their descriptions.
type TaskFactory struct {
	StateDir   string
	Connectors task.Connectors
	// Log gets the warnings of work that is done outside a run.
	Log *slog.Logger
	// Engine, if it is set, returns a replacement for the task's own implementation.
	Engine func(*task.Task) Engine
	// Command returns how a user would type a command on a task.
	Command func(verb, task string) string

	longReads turnstile
	stores    store.Pool

	verifications verifications
}

// Target identifies a task, either by the Name of its state folder or by an Input that describes it. If both are set,
// Input's overrides apply on top of the input with which the task was last started, unless Input has a Text, which
// replaces that input.
type Target struct {
	Name  string
	Input taskfile.Input
	// Created is when the task was submitted to a server, if that is known.
	Created time.Time
}

// NewTask returns a task that has connected to nothing yet.
func (w *TaskFactory) NewTask(spec *taskfile.Spec, spoolDir string, log *slog.Logger) *task.Task {
	return &task.Task{
		Spec: spec, Connectors: w.Connectors, Dir: filepath.Join(w.StateDir, spec.Name), SpoolDir: spoolDir,
		Stores: &w.stores, StoreDir: filepath.Join(w.StateDir, storeDir),
		Env: connector.Env{
			Task: spec.Name, Settings: settings.NewLive(spec.Settings), Metrics: new(metrics.Task), Log: log,
			Getenv: spec.Limits.Getenv,
		},
	}
}

// EngineOf returns the Engine of a task.
func (w *TaskFactory) EngineOf(t *task.Task) Engine {
	if w.Engine != nil {
		return w.Engine(t)
	}
	return t
}

// NameOf returns the target's task name. It needs no password.
func (w *TaskFactory) NameOf(t Target) (string, error) {
	if t.Name != "" {
		return t.Name, nil
	}
	return taskfile.Name(t.Input, w.Connectors.Drivers)
}

// Load returns the target's task definition, and an Input that locates the same definition from any working directory.
func (w *TaskFactory) Load(t Target) (*taskfile.Spec, taskfile.Input, error) {
	input := t.Input
	if t.Name != "" && input.Text == "" {
		folder, err := statedir.Open(w.StateDir, t.Name)
		if err != nil {
			return nil, input, err
		}
		if input, err = folder.Input(); err != nil {
			return nil, input, UsageError{err}
		}
		// Keep the name, even if the task file now gives another.
		name := taskfile.Override{Flag: "--name", Key: taskfile.KeyName, Value: t.Name}
		input.Overrides = slices.Concat(input.Overrides, t.Input.Overrides, []taskfile.Override{name})
		if slices.ContainsFunc(t.Input.Overrides, func(o taskfile.Override) bool { return o.Key == taskfile.KeySinkURL }) {
			input.Dir = ""
		}
	}
	spec, err := taskfile.Load(input, w.Connectors.Drivers)
	if err != nil {
		return nil, input, err
	}
	spec = w.withStoredOverrides(spec)
	input.Dir, err = filepath.Abs(input.Dir)
	if err == nil && input.File != "" {
		input.File, err = filepath.Abs(input.File)
	}
	return spec, input, err
}

// Checked is the result of preflight.
type Checked struct {
	Name     string           `json:"name,omitempty"`
	OK       bool             `json:"ok"`
	Problems []*fault.Problem `json:"problems"`
}

// Check runs preflight, and changes nothing.
func (w *TaskFactory) Check(ctx context.Context, t Target) (Checked, error) {
	spec, _, err := w.Load(t)
	if err != nil {
		return Checked{}, err
	}
	return w.CheckSpec(ctx, spec)
}

// CheckSpec is Check for a task that has been loaded.
func (w *TaskFactory) CheckSpec(ctx context.Context, spec *taskfile.Spec) (Checked, error) {
	problems := w.EngineOf(w.NewTask(w.withStoredOverrides(spec), os.TempDir(), w.Log)).Check(ctx)
	if ctx.Err() != nil {
		return Checked{}, errors.New("the check was interrupted")
	}
	return Checked{
		Name:     spec.Name,
		OK:       !slices.ContainsFunc(problems, func(p *fault.Problem) bool { return !p.Warning }),
		Problems: append([]*fault.Problem{}, problems...),
	}, nil
}

var _ Controls = (*Local)(nil)

// Local is the Controls of a task whose folder is on this machine. The task may be running in any process, or be
// stopped.
type Local struct {
	w      *TaskFactory
	target Target
	folder *statedir.Folder
}

// Local returns the controls of the target's task. Only the target's name has to be valid.
func (w *TaskFactory) Local(t Target) (*Local, error) {
	name, err := w.NameOf(t)
	if err != nil {
		return nil, err
	}
	folder, err := statedir.Open(w.StateDir, name)
	return &Local{w, t, folder}, err
}

// Folder returns the task's folder.
func (l *Local) Folder() *statedir.Folder { return l.folder }

// Check implements Upkeep.
func (l *Local) Check(ctx context.Context) (Checked, error) { return l.w.Check(ctx, l.target) }

func (l *Local) dir() string { return filepath.Join(l.w.StateDir, l.folder.Name()) }

func (l *Local) command(verb string) string { return l.w.Command(verb, l.folder.Name()) }

func (l *Local) newTask(t Target, log *slog.Logger) (*task.Task, error) {
	spec, _, err := l.w.Load(t)
	if err != nil {
		return nil, err
	}
	return l.w.NewTask(spec, os.TempDir(), log), nil
}
