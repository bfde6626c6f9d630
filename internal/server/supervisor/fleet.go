// Package supervisor runs many tasks in one process, and keeps them across restarts.
//
// A catalog says what should run, and a Host runs it. Every change is stored before it is carried out, so a server
// that dies in between carries it out when it comes back.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"millrace/internal/lib/limit"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// Fleet implements control.Tasks for a server that is not in a cluster.
type Fleet struct {
	*Host
	catalog folderCatalog

	// changing serialises writes to the catalog. turns has a mutex for each task, held while a change is stored and
	// applied.
	changing sync.Mutex
	turns    sync.Map
	// known is a copy of the catalog in memory, from which a deleted folder is restored. It is guarded by changing.
	known map[string]Definition

	stopRestoring func()
}

// restoreEvery is how often the server checks that its folder still exists.
const restoreEvery = time.Second

// Open starts the tasks that the state folder holds.
func Open(ctx context.Context, config Config) (*Fleet, error) {
	if len(config.Limits.Folders) == 0 {
		config.Limits.Folders = []string{filepath.Join(config.TaskFactory.StateDir, filesDir)}
	}
	host, err := NewHost(config)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(host.Dir(), "tasks")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		host.Close()
		return nil, err
	}
	f := &Fleet{Host: host, catalog: folderCatalog(dir), known: map[string]Definition{}}
	definitions, err := f.catalog.list()
	if err != nil {
		f.Log.Error("some tasks cannot be read; the others run", "error", err.Error())
	}
	for _, d := range definitions {
		f.known[d.Name] = d
	}
	for _, d := range definitions {
		f.carryOut(d)
	}
	restoring, stop := context.WithCancel(context.WithoutCancel(ctx))
	var restorer sync.WaitGroup
	restorer.Go(func() {
		for limit.Sleep(restoring, restoreEvery) == nil {
			f.changing.Lock()
			f.restore()
			f.changing.Unlock()
		}
	})
	f.stopRestoring = func() {
		stop()
		restorer.Wait()
	}
	return f, nil
}

// Close drains all tasks in parallel.
func (f *Fleet) Close() {
	f.stopRestoring()
	f.Host.Close()
}

// restore writes the definitions again if their folder has been deleted. Otherwise the tasks could not be controlled,
// and would be lost at a restart.
func (f *Fleet) restore() {
	if _, err := os.Stat(string(f.catalog)); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	err := errors.Join(os.MkdirAll(string(f.catalog), 0o700), f.lock.Close())
	if locked, lockErr := f.lock.TryLock(); !locked {
		err = errors.Join(err, cmp.Or(lockErr, errors.New("another server has locked it")))
	}
	for _, d := range f.known {
		if err == nil {
			err = f.catalog.store(d)
		}
	}
	if err != nil {
		f.Log.Error("the server's state folder is gone, and cannot be created again; submit the tasks again", "error", err.Error())
		return
	}
	f.Log.Warn("the server's state folder was gone; its tasks are stored again")
}

// store changes a definition in the catalog, and returns the result.
func (f *Fleet) store(name string, change func(*Definition) error) (Definition, error) {
	f.changing.Lock()
	defer f.changing.Unlock()
	f.restore()
	d, err := f.catalog.read(name)
	if err == nil {
		err = change(&d)
	}
	if err == nil {
		err = f.catalog.store(d)
	}
	if err != nil {
		return d, err
	}
	f.known[name] = d
	if d.Text == "" {
		delete(f.known, name)
	}
	return d, nil
}

func (f *Fleet) carryOut(d Definition) {
	f.TaskFactory.ForgetVerifications(func(name string) bool { return name == d.Name && d.Text == "" })
	if d.Stopped || d.Text == "" {
		f.Host.Stop(d.Name)
		return
	}
	f.Host.Start(d, Hooks{Ended: func(bool) {
		if _, err := f.store(d.Name, d.Finish); err != nil {
			f.Log.Warn("cannot record that the task has ended", "task", d.Name, "error", err.Error())
		}
	}})
}

func (f *Fleet) change(_ context.Context, name string, change func(*Definition) error) error {
	if !taskfile.ValidName(name) {
		return NoTask(name)
	}
	turn, _ := f.turns.LoadOrStore(name, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	changed, err := f.store(name, change)
	if err == nil {
		f.carryOut(changed)
	}
	return err
}

// List implements control.Tasks.
func (f *Fleet) List(ctx context.Context) ([]control.Summary, error) {
	definitions, _ := f.catalog.list() // Open has already logged the unreadable definitions
	return Summaries(ctx, definitions, f.Controls), nil
}

// Task implements control.Tasks.
func (f *Fleet) Task(_ context.Context, name string) (control.Controls, error) {
	if !taskfile.ValidName(name) {
		return nil, NoTask(name)
	}
	d, err := f.catalog.read(name)
	if err == nil && d.Text == "" {
		err = NoTask(name)
	}
	if err != nil {
		return nil, err
	}
	return f.Controls(d)
}

// Submit implements control.Tasks.
func (f *Fleet) Submit(ctx context.Context, text string, options control.SubmitOptions) (control.Submitted, error) {
	return f.Admit(ctx, text, options, f.Editor(ctx).Catalog)
}

// Editor returns the editor of the server's task files.
func (f *Fleet) Editor(context.Context) Editor {
	return Editor{Host: f.Host, Catalog: Catalog{Change: f.change, Failing: f.Failing, Reset: f.Reset}}
}

// Start implements control.Tasks.
func (f *Fleet) Start(ctx context.Context, name string) (control.Started, error) {
	return StartAndWatch(ctx, f, name, Catalog{Change: f.change, Failing: f.Failing})
}

// Stop implements control.Tasks.
func (f *Fleet) Stop(ctx context.Context, name string) error {
	return f.change(ctx, name, (*Definition).Stop)
}

// Remove implements control.Tasks.
func (f *Fleet) Remove(ctx context.Context, name string) error {
	return f.change(ctx, name, (*Definition).Remove)
}

// Folders returns the folders of the server's tasks.
func (f *Fleet) Folders() (folders []*statedir.Folder) {
	definitions, _ := f.catalog.list()
	for _, d := range definitions {
		if folder, err := statedir.Open(f.TaskFactory.StateDir, d.Name); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}
