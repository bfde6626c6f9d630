package statedir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"gopkg.in/natefinch/lumberjack.v2"

	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/task/taskfile"
)

const (
	logFileMegabytes = 10
	oldLogFiles      = 3
	// probePatience is how long a starting run waits for readers to release aliveLock.
	probePatience = 2 * time.Second
	lockEvery     = 20 * time.Millisecond
)

// RunningError reports that another process runs the task.
type RunningError struct {
	Name string
	PID  int // 0 if unknown
}

func (e *RunningError) Error() string {
	if e.PID == 0 {
		return fmt.Sprintf("task %s is already running", e.Name)
	}
	return fmt.Sprintf("task %s is already running (pid %d)", e.Name, e.PID)
}

// BusyError reports that a process which does not run the task has locked it.
type BusyError struct{ *fault.Problem }

func (e BusyError) Unwrap() error { return e.Problem }

// Owner is the one process that may run or reset a task. Only the Owner writes to the folder, except for runtime
// overrides, requests and verifications.
type Owner struct {
	folder      *Folder
	lock, alive *flock.Flock
	log         *lumberjack.Logger
	// input is set once the task has been started.
	input *taskfile.Input
	// restored counts how often the folder has been recreated.
	restored atomic.Int64
}

// AwaitLock is Lock, but waits up to patience for a command that has locked the task.
func (f *Folder) AwaitLock(ctx context.Context, patience time.Duration) (*Owner, error) {
	for began := time.Now(); ; {
		owner, err := f.Lock()
		if _, busy := errors.AsType[BusyError](err); !busy || time.Since(began) >= patience {
			return owner, err
		}
		if err := limit.Sleep(ctx, lockEvery); err != nil {
			return nil, err
		}
	}
}

// Lock creates the folder and locks the task, or returns a *RunningError or a BusyError. If the disk is too full for the lock
// file, it continues without the lock, and relies on the sink's fence to keep runs apart.
func (f *Folder) Lock() (*Owner, error) {
	owner := &Owner{
		folder: f,
		lock:   flock.New(f.path(ownerLock)),
		alive:  flock.New(f.path(aliveLock), flock.SetPermissions(0o644)),
		log:    f.logger(),
	}
	switch locked, err := owner.take(); {
	case locked, errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return owner, nil
	case err != nil:
		return nil, fault.New(f.dir, "cannot use the state folder: %v", err).
			WithFix("pass --state with a folder that you can write to")
	case f.Running():
		return nil, &RunningError{Name: f.name, PID: f.readNumber(pidFile)}
	}
	holder := "another process"
	if pid := f.readNumber(ownerLock); pid != 0 {
		holder = fmt.Sprint("process ", pid)
	}
	return nil, BusyError{fault.New("task "+f.name, "it is not running, but %s has locked it for a command such as resync, reset, cutover or a repair", holder).
		WithFix("try again once that command has ended")}
}

func (o *Owner) take() (locked bool, err error) {
	if err := os.MkdirAll(o.folder.dir, 0o755); err != nil {
		return false, err
	}
	locked, err = o.lock.TryLock()
	if locked {
		// The file is written in place, since the lock belongs to it and not to its name. The pid serves only for BusyError.
		_ = os.WriteFile(o.lock.Path(), fmt.Appendln(nil, os.Getpid()), 0o600)
	}
	return locked, err
}

// restore recreates the folder if it was deleted while the task runs, and reports whether it did. Without the folder,
// commands could neither see nor control the task.
func (o *Owner) restore() bool {
	if o.input == nil || o.folder.has(ownerLock) && o.folder.has(aliveLock) {
		return false
	}
	_ = errors.Join(o.log.Close(), o.alive.Close(), o.lock.Close()) // each opens its file again by name
	if locked, _ := o.take(); !locked {
		return false // the disk is full, or another run has the lock and the sink's fence will decide
	}
	if err := o.announce(); err != nil && !o.folder.has(aliveLock) {
		return false
	}
	o.restored.Add(1)
	return true
}

// loggers caches one logger for each log file, because each logger starts a goroutine that never ends. Closing a logger
// only closes its file.
var loggers sync.Map

func (f *Folder) logger() *lumberjack.Logger {
	logger, _ := loggers.LoadOrStore(f.path(logFile), &lumberjack.Logger{Filename: f.path(logFile), MaxSize: logFileMegabytes, MaxBackups: oldLogFiles})
	return logger.(*lumberjack.Logger)
}

// Start records that this process runs the task, and how it was started. It attempts every step even if one fails, and
// an error need not stop the task.
func (o *Owner) Start(input taskfile.Input) error {
	o.input = &input
	return errors.Join(o.ForgetStatus(), os.RemoveAll(o.folder.SpoolDir()), o.announce())
}

func (o *Owner) announce() error {
	ctx, cancel := context.WithTimeout(context.Background(), probePatience)
	defer cancel()
	f := o.folder
	errs := []error{
		f.writeNumber(pidFile, os.Getpid()),
		f.writeJSON(inputFile, o.input.Storable()),
		f.writeNumber(versionFile, FormatVersion),
		os.MkdirAll(f.SpoolDir(), 0o700),
	}
	_, err := o.alive.TryLockContext(ctx, time.Millisecond)
	return errors.Join(append(errs, err)...)
}

// Log returns the task's log file, which is rotated by size.
func (o *Owner) Log() io.Writer { return o.log }

// ForgetStatus removes the last run's status file.
func (o *Owner) ForgetStatus() error {
	if err := os.Remove(o.folder.path(statusFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// RememberStatus returns a function that puts the status file back as it is now, or removes it if there is none to read.
func (o *Owner) RememberStatus() (restore func() error) {
	var stored Status
	if o.folder.readJSON(statusFile, &stored) != nil {
		return o.ForgetStatus
	}
	return func() error { return o.folder.writeJSON(statusFile, stored) }
}

// Close releases the task's locks.
func (o *Owner) Close() error {
	os.Remove(o.folder.path(pidFile))
	return errors.Join(o.log.Close(), o.alive.Close(), o.lock.Close())
}

// Running reports whether a process is running the task. It probes a lock, because pids are reused.
func (f *Folder) Running() bool {
	probe := flock.New(f.path(aliveLock), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && !free
}
