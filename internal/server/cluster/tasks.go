package cluster

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/server/api"
	"millrace/internal/server/supervisor"
	"millrace/internal/settings"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

const (
	// settlePatience is long enough for a task to drain, or for a dead owner's lease to expire.
	settlePatience = 30 * time.Second
	settleEvery    = 20 * time.Millisecond
)

var _ control.Tasks = (*Node)(nil)

// store changes a definition in etcd.
func (n *Node) store(ctx context.Context, name string, change func(*supervisor.Definition) error) error {
	if !taskfile.ValidName(name) {
		return supervisor.NoTask(name)
	}
	err := update(ctx, n.etcd, taskKeys+name, func(old []byte) (_ []byte, err error) {
		d := supervisor.Definition{Name: name}
		if old != nil {
			if d, err = supervisor.Decode(n.etcd.Where+", task "+name, old); err != nil {
				return nil, err
			}
		}
		if d.RuntimeOverrides.Set == nil {
			d.RuntimeOverrides.Set = map[string]settings.Assignment{}
		}
		if err := change(&d); err != nil || d.Text == "" {
			return nil, err
		}
		written, _ := taskfile.ReadWritten(n.Input(d.Text)) // an invalid task file is reported when the task runs
		d.RuntimeOverrides.Yield(written.Pins, written.Text)
		if distributed := d.RuntimeOverrides.Over(written.Pins)[settings.KeyDistributed] != 0; distributed != d.Distributed {
			d.Distributed, d.Starts = distributed, d.Starts+1
		}
		return d.Encode(), nil
	})
	if err == nil {
		_, err = n.refresh(ctx)
	}
	return err
}

// change stores a change as store does, and then waits until the nodes have applied it.
func (n *Node) change(ctx context.Context, name string, change func(*supervisor.Definition) error) error {
	if err := n.store(ctx, name, change); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	for !n.view.Load().settled(name) {
		if limit.Sleep(ctx, settleEvery) != nil {
			return fault.New("task "+name, "the change is stored, but no node has carried it out yet").WithFix("see the nodes' logs")
		}
	}
	return nil
}

func (v *view) settled(name string) bool {
	d, known := v.tasks[name]
	ownerships := slices.Collect(maps.Values(v.owners[name]))
	if !known || d.Stopped {
		return len(ownerships) == 0
	}
	return len(ownerships) > 0 && !slices.ContainsFunc(ownerships, func(p ownership) bool { return p.Starts != d.Starts })
}

// mirror copies the task's runtime overrides from etcd to its local state folder, where a running task reads them.
func (n *Node) mirror(ctx context.Context, name string) {
	n.mirroring.Lock()
	defer n.mirroring.Unlock()
	d, known := n.view.Load().tasks[name]
	folder, err := statedir.Open(n.TaskFactory.StateDir, name)
	if err != nil || !known {
		return
	}
	want := settings.RuntimeOverrides{Paused: d.RuntimeOverrides.Paused, Set: map[string]settings.Assignment{}}
	maps.Copy(want.Set, d.RuntimeOverrides.Set)
	if has, _ := folder.RuntimeOverrides(); reflect.DeepEqual(has.RuntimeOverrides, want) {
		return
	}
	if _, err := folder.Override(ctx, func(overrides *settings.RuntimeOverrides) error {
		*overrides = want
		return nil
	}); err != nil && ctx.Err() == nil {
		n.Log.Warn("cannot copy the settings from `millrace set` to this node's state folder", "task", name, "error", err.Error())
	}
}

// List implements control.Tasks. While etcd is unreachable, it lists the tasks that the node last saw.
func (n *Node) List(ctx context.Context) ([]control.Summary, error) {
	v := n.view.Load()
	var definitions []supervisor.Definition
	for _, name := range slices.Sorted(slices.Values(append(sortedKeys(v.tasks), sortedKeys(v.unreadable)...))) {
		definitions = append(definitions, supervisor.Definition{Name: name})
	}
	return supervisor.Summaries(ctx, definitions, func(d supervisor.Definition) (control.Controls, error) { return n.Task(ctx, d.Name) }), nil
}

// Task implements control.Tasks. For a call forwarded by another node, it returns only this node's part of the task.
func (n *Node) Task(ctx context.Context, name string) (control.Controls, error) {
	v := n.view.Load()
	if _, known := v.tasks[name]; !known && n.trouble.Load() == nil {
		v, _ = n.refresh(ctx) // it may have just been submitted elsewhere
	}
	d, known := v.tasks[name]
	if err := v.unreadable[name]; err != nil {
		return nil, err
	} else if !known {
		return nil, supervisor.NoTask(name)
	}
	n.mirror(ctx, name) // a resync or a verify of a stopped task must use the tables that `set` has selected
	local, err := n.Controls(d)
	if err != nil {
		return nil, err
	}
	here := part{local, n, name}
	if api.Forwarded(ctx) {
		return here, nil
	}
	return newClusterTask(n, v, d, here)
}

func (n *Node) failing(ctx context.Context, name string) bool {
	task, err := n.Task(ctx, name)
	if err != nil {
		return false
	}
	status, _ := task.Status(ctx)
	return status.State == metrics.Failed
}

// Submit implements control.Roster.
func (n *Node) Submit(ctx context.Context, text string, options control.SubmitOptions) (control.Submitted, error) {
	return n.Admit(ctx, text, options, n.Editor(ctx).Catalog)
}

// Editor returns the editor of the cluster's task files.
func (n *Node) Editor(ctx context.Context) supervisor.Editor {
	return supervisor.Editor{Host: n.Host, Catalog: supervisor.Catalog{
		Change:  n.change,
		Failing: func(name string) bool { return n.failing(ctx, name) },
		Reset: func(ctx context.Context, d supervisor.Definition) error {
			if err := n.Reset(ctx, d); err != nil {
				return err
			}
			return n.finishReset(ctx, d.Name)
		},
	}}
}

// finishReset clears the rest of a task's state in etcd: its runtime overrides, and the record of its file sink's
// marker file.
func (n *Node) finishReset(ctx context.Context, name string) error {
	return errors.Join(
		n.store(ctx, name, func(d *supervisor.Definition) error {
			d.RuntimeOverrides = settings.RuntimeOverrides{}
			return nil
		}),
		n.changePlacement(ctx, name, func(tr *placementHistory) error {
			tr.Marker, tr.Mark = "", ""
			return nil
		}))
}

// Start implements control.Roster.
func (n *Node) Start(ctx context.Context, name string) (control.Started, error) {
	return supervisor.StartAndWatch(ctx, n, name, supervisor.Catalog{Change: n.change, Failing: func(name string) bool { return n.failing(ctx, name) }})
}

// Stop implements control.Roster.
func (n *Node) Stop(ctx context.Context, name string) error {
	return n.change(ctx, name, (*supervisor.Definition).Stop)
}

// Remove implements control.Roster.
func (n *Node) Remove(ctx context.Context, name string) error {
	if err := n.change(ctx, name, (*supervisor.Definition).Remove); err != nil {
		return err
	}
	return update(ctx, n.etcd, placementKeys+name, func([]byte) ([]byte, error) { return nil, nil })
}

// Folders returns the state folders of the tasks that this node owns, or ran last if they have no owner. That keeps a
// second node from exporting stale metrics for a task.
func (n *Node) Folders() (folders []*statedir.Folder) {
	v := n.view.Load()
	for _, name := range sortedKeys(v.tasks) {
		_, owns := v.owners[name][n.Address]
		if owns || len(v.owners[name]) == 0 && v.placements[name].Last == n.Address {
			if folder, err := statedir.Open(n.TaskFactory.StateDir, name); err == nil {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// part is the controls of a task on this node only.
type part struct {
	control.Controls
	node *Node
	name string
}

// catchUp applies the runtime overrides just stored in etcd, and waits until the running task has applied them.
func (p part) catchUp(ctx context.Context) error {
	if p.node.trouble.Load() == nil {
		if _, err := p.node.refresh(ctx); err != nil {
			return err
		}
	}
	p.node.mirror(ctx, p.name)
	folder, err := statedir.Open(p.node.TaskFactory.StateDir, p.name)
	if err != nil {
		return err
	}
	overrides, _ := folder.RuntimeOverrides() // mirror has already logged any failure to write it
	return control.AwaitOverrides(ctx, folder, overrides.Revision)
}

func (p part) Set(ctx context.Context, _ map[string]string) (control.Settings, error) {
	if err := p.catchUp(ctx); err != nil {
		return control.Settings{}, err
	}
	return p.Controls.Set(ctx, nil)
}

func (p part) SetPaused(ctx context.Context, paused bool) (control.Paused, error) {
	if err := p.catchUp(ctx); err != nil {
		return control.Paused{}, err
	}
	return p.Controls.SetPaused(ctx, paused)
}
