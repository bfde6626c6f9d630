package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/observe/history"
	"millrace/internal/settings"
	"millrace/internal/task/control"
	"millrace/internal/task/runner"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// The server's own entries in the state folder. No task's name starts with a dot.
const (
	serverDir = ".server"
	filesDir  = ".files"
)

// A failed task is retried with a growing delay, so that it resumes by itself once the cause is gone.
const (
	firstRetry = 10 * time.Second
	lastRetry  = 5 * time.Minute
)

// Config describes a server.
type Config struct {
	TaskFactory *control.TaskFactory
	// Address is where the server listens.
	Address string
	// Limits restrict what submitted tasks may access.
	Limits      taskfile.Limits
	MemoryLimit int64
	Log         *slog.Logger
}

// Host runs tasks in this process, and tries those that fail again.
type Host struct {
	Config
	lock   *flock.Flock
	memory memory

	mu     sync.Mutex
	tasks  map[string]*hosted
	closed bool
}

type hosted struct {
	starts int64
	stop   context.CancelFunc
	// seen is closed once the task's state folder shows the new run's status, and done once the task has stopped.
	seen, done chan struct{}
}

// Hooks let a Host's owner take part in a task's runs. Each may be nil.
type Hooks struct {
	// Prepare is called before each run.
	Prepare func(*runner.Run) error
	// Started is called once a run is visible to commands such as status.
	Started func(*runner.Run)
	// Ended is called when the task has finished, or has been fenced out by another process.
	Ended func(fenced bool)
}

// NewHost locks the state folder, which only one server may use.
func NewHost(config Config) (*Host, error) {
	dir := filepath.Join(config.TaskFactory.StateDir, serverDir)
	h := &Host{
		Config: config, lock: flock.New(filepath.Join(dir, "lock")), tasks: map[string]*hosted{},
		memory: memory{
			limit: cmp.Or(config.MemoryLimit, settings.Defaults().MemoryLimit), log: config.Log, tasks: map[string]*settings.Control{},
		},
	}
	var locked bool
	err := os.MkdirAll(dir, 0o700)
	if err == nil && len(config.Limits.Folders) > 0 {
		err = os.MkdirAll(config.Limits.Folders[0], 0o755)
	}
	if err == nil {
		locked, err = h.lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, fault.New(config.TaskFactory.StateDir, "cannot use the folder: %v", err).WithFix("pass --state and --allow-dir with folders that you can write to")
	case !locked:
		return nil, fault.New(config.TaskFactory.StateDir, "another server is using this state folder").WithFix("give each server its own --state")
	}
	if err := h.catchCrash(filepath.Join(dir, "crash.txt")); err != nil {
		h.Log.Warn("cannot open the file for crash output; the server keeps running", "error", err)
	}
	return h, nil
}

// Dir returns the server's own folder.
func (h *Host) Dir() string { return filepath.Join(h.TaskFactory.StateDir, serverDir) }

// catchCrash gives the previous process's crash output to each task, and then directs this process's crash output to
// path.
func (h *Host) catchCrash(path string) (err error) {
	if output, _ := os.ReadFile(path); len(output) > 0 {
		names, _ := statedir.List(h.TaskFactory.StateDir)
		for _, name := range names {
			if folder, unopened := statedir.Open(h.TaskFactory.StateDir, name); unopened == nil {
				err = errors.Join(err, folder.History().NoteCrash(output))
			}
		}
	}
	return errors.Join(err, history.CatchCrash(path))
}

// Input returns the input from which a submitted task file is loaded.
func (h *Host) Input(text string) taskfile.Input {
	return taskfile.Input{Text: text, Limits: &h.Limits}
}

// Start runs the task, unless it already runs with the same start count. It returns once the task's status shows the
// new run.
func (h *Host) Start(d Definition, hooks Hooks) {
	h.mu.Lock()
	old := h.tasks[d.Name]
	if h.closed || old != nil && old.starts == d.Starts {
		h.mu.Unlock()
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &hosted{starts: d.Starts, stop: stop, seen: make(chan struct{}), done: make(chan struct{})}
	h.tasks[d.Name] = t
	h.mu.Unlock()
	go func() {
		seen := sync.OnceFunc(func() { close(t.seen) })
		defer close(t.done)
		defer seen()
		if old != nil {
			old.end()
		}
		h.supervise(ctx, d, hooks, seen)
	}()
	<-t.seen
}

func (t *hosted) end() {
	t.stop()
	<-t.done
}

// Stop drains the task, if it runs.
func (h *Host) Stop(name string) {
	h.mu.Lock()
	t := h.tasks[name]
	h.mu.Unlock()
	if t == nil {
		return
	}
	t.end()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tasks[name] == t {
		delete(h.tasks, name)
	}
}

// Names returns the tasks that have been started and not stopped.
func (h *Host) Names() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.tasks))
}

// Close drains all tasks in parallel.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.TaskFactory.InterruptVerifications()
	var stopping sync.WaitGroup
	for _, name := range h.Names() {
		stopping.Go(func() { h.Stop(name) })
	}
	stopping.Wait()
	h.lock.Close()
}

func (h *Host) supervise(ctx context.Context, d Definition, hooks Hooks, seen func()) {
	backoff := limit.NewBackoff(firstRetry, lastRetry)
	for ctx.Err() == nil {
		began := time.Now()
		err := fault.Guard(func() error { return h.run(ctx, d, hooks, seen) })()
		seen()
		if fenced := errors.Is(err, connector.ErrFenced); ctx.Err() != nil {
			return
		} else if err == nil || fenced {
			if hooks.Ended != nil {
				hooks.Ended(fenced)
			}
			return
		}
		if time.Since(began) > lastRetry {
			backoff.Reset()
		}
		retry := backoff.NextBackOff().Round(time.Second)
		h.Log.Error("task failed; it will be tried again", "task", d.Name, "after", retry.String(), "error", history.Redact(err.Error()))
		_ = limit.Sleep(ctx, retry)
	}
}

func (h *Host) run(ctx context.Context, d Definition, hooks Hooks, seen func()) error {
	input := h.Input(d.Text)
	spec, err := taskfile.Load(input, h.TaskFactory.Connectors.Drivers)
	if err == nil && spec.Name != d.Name {
		err = fault.New("", "its task file now names it %s", spec.Name).WithFix("submit it again")
	}
	if err != nil {
		err = fmt.Errorf("the task is no longer valid on this server\n%w", err)
		return errors.Join(err, runner.Refuse(h.TaskFactory.StateDir, d.Name, err))
	}
	run, err := runner.Take(ctx, runner.Config{
		TaskFactory: h.TaskFactory, Spec: spec, Input: input, Shared: true, Screen: named{h.Log.Handler(), d.Name},
		OnSettings: func(control *settings.Control) { h.memory.set(d.Name, control) },
	})
	if err != nil {
		return err
	}
	run.Job.Submission = d.Submission
	if hooks.Prepare != nil {
		if err := hooks.Prepare(run); err != nil {
			run.Close()
			return errors.Join(err, runner.Refuse(h.TaskFactory.StateDir, d.Name, err))
		}
	}
	defer run.Close()
	defer h.memory.set(d.Name, nil)
	_, err = run.Do(ctx, func() {
		if seen(); hooks.Started != nil {
			hooks.Started(run)
		}
	})
	return err
}

// named is a log handler that adds the task's name to each entry that lacks it.
type named struct {
	slog.Handler
	task string
}

func (n named) WithAttrs(attrs []slog.Attr) slog.Handler {
	return named{n.Handler.WithAttrs(attrs), n.task}
}

func (n named) Handle(ctx context.Context, entry slog.Record) error {
	lacks := true
	entry.Attrs(func(attr slog.Attr) bool {
		lacks = attr.Key != "task"
		return lacks
	})
	if lacks {
		entry = entry.Clone()
		entry.AddAttrs(slog.String("task", n.task))
	}
	return n.Handler.Handle(ctx, entry)
}
