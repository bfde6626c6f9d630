package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/internal/fault"
	"millrace/internal/server/api"
	"millrace/internal/server/supervisor"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

// These timeouts bound a call to another node, which may be frozen.
const (
	glancePatience    = 2 * time.Second
	readPatience      = 5 * time.Second
	overridesPatience = 25 * time.Second
)

// peer is the controls of a task on one node, which may be this node.
type peer struct {
	control.Controls
	address string
}

// clusterTask is the controls of a task across all nodes. A call whose results cannot be merged goes to the first node
// in speakers.
type clusterTask struct {
	control.Controls
	node             *Node
	definition       supervisor.Definition
	placementHistory placementHistory
	// owners are the nodes that own the task now, and all is every node. speakers are the nodes to ask for its present
	// state: the owners, or else the last owner, or else this node.
	owners, speakers, all []peer
}

func newClusterTask(n *Node, v *view, d supervisor.Definition, here part) (*clusterTask, error) {
	w := &clusterTask{node: n, definition: d, placementHistory: v.placements[d.Name], speakers: []peer{{here, n.Address}}}
	for _, address := range sortedKeys(v.nodes) {
		p := peer{here, address}
		if address != n.Address {
			client, err := n.client(v.nodes[address].URL)
			if err != nil {
				return nil, err
			}
			p.Controls = client.Controls(d.Name)
		}
		w.all = append(w.all, p)
		if address == w.placementHistory.Last {
			w.speakers = []peer{p}
		}
		if _, owns := v.owners[d.Name][address]; owns {
			w.owners = append(w.owners, p)
		}
	}
	if len(w.owners) > 0 {
		w.speakers = w.owners
	}
	w.Controls = w.speakers[0].Controls
	return w, nil
}

func (n *Node) client(url string) (*api.Client, error) {
	client, known := n.clients.Load(url)
	if !known {
		made, err := api.NewClient(url, n.options)
		if err != nil {
			return nil, err
		}
		client, _ = n.clients.LoadOrStore(url, made)
	}
	return client.(*api.Client), nil
}

// answer is one node's result.
type answer[R any] struct {
	node  string
	value R
}

// ask calls the peers in parallel. It returns the unreachable nodes in silent, each with its error.
func ask[R any](ctx context.Context, peers []peer, patience time.Duration, question func(control.Controls, context.Context) (R, error),
) (answers []answer[R], silent []answer[error], err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	values, errs := make([]R, len(peers)), make([]error, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		asking.Go(func() { values[i], errs[i] = question(p.Controls, ctx) })
	}
	asking.Wait()
	for i, p := range peers {
		switch {
		case errs[i] == nil:
			answers = append(answers, answer[R]{p.address, values[i]})
		case errors.Is(errs[i], api.ErrUnreachable):
			silent = append(silent, answer[error]{p.address, errs[i]})
		default:
			err = cmp.Or(err, errs[i])
		}
	}
	return answers, silent, err
}

// askSome is like ask, but fails if no node answers.
func askSome[R any](ctx context.Context, peers []peer, patience time.Duration, question func(control.Controls, context.Context) (R, error),
) ([]answer[R], error) {
	answers, silent, err := ask(ctx, peers, patience, question)
	if err == nil && len(answers) == 0 {
		err = fault.New("", "none of the nodes that run the task answers").WithFix("try again in a few seconds, when it has moved to another node")
		if len(silent) > 0 {
			err = errors.Join(silent[0].value, err)
		}
	}
	return answers, err
}

// present returns the same task with an up-to-date list of its nodes.
func (w *clusterTask) present(ctx context.Context) (*clusterTask, error) {
	task, err := w.node.Task(ctx, w.definition.Name)
	if err != nil {
		return nil, err
	}
	return task.(*clusterTask), nil
}

func (w *clusterTask) settings(ctx context.Context) (control.Settings, error) {
	answers, err := askSome(ctx, w.speakers, overridesPatience, func(task control.Controls, ctx context.Context) (control.Settings, error) {
		return task.Set(ctx, nil)
	})
	if err != nil {
		return control.Settings{}, err
	}
	return answers[0].value, nil
}

func (w *clusterTask) Set(ctx context.Context, values map[string]string) (control.Settings, error) {
	before, err := w.settings(ctx)
	if err != nil || len(values) == 0 {
		return before, err
	}
	if err := w.check(ctx, values); err != nil {
		return before, err
	}
	if err := w.node.change(ctx, w.definition.Name, func(d *supervisor.Definition) error {
		if d.Text == "" {
			return supervisor.NoTask(d.Name)
		}
		written, _ := taskfile.ReadWritten(w.node.Input(d.Text)) // an invalid task file is reported when the task runs
		return control.Assign(&d.RuntimeOverrides, written, values)
	}); err != nil {
		return before, err
	}
	if w, err = w.present(ctx); err != nil {
		return before, err
	}
	after, err := w.settings(ctx)
	return after.Since(before, values), err
}

// check fails if the task could not go on, or start again, with the values of a Set.
func (w *clusterTask) check(ctx context.Context, values map[string]string) error {
	factory := w.node.TaskFactory
	spec, _, err := factory.Load(control.Target{Input: w.node.Input(w.definition.Text)})
	if err != nil {
		return fmt.Errorf("the values cannot be checked against the task file\n%w", err)
	}
	if err := factory.CheckSettings(spec, values); err != nil || !taskfile.ChangesSelection(values) {
		return err
	}
	return control.RefuseSelection(factory.CheckSelection(ctx, spec, w.definition.RuntimeOverrides, values))
}

func (w *clusterTask) SetPaused(ctx context.Context, paused bool) (result control.Paused, err error) {
	if err := w.node.store(ctx, w.definition.Name, func(d *supervisor.Definition) error {
		d.RuntimeOverrides.Paused = paused
		return nil
	}); err != nil {
		return result, err
	}
	answers, silent, err := ask(ctx, w.speakers, overridesPatience, func(task control.Controls, ctx context.Context) (control.Paused, error) {
		return task.SetPaused(ctx, paused)
	})
	result = control.Paused{Name: w.definition.Name, Paused: paused, InFlight: paused && len(silent) > 0}
	for _, a := range answers {
		result.State, result.InFlight = a.value.State, result.InFlight || a.value.InFlight
	}
	return result, err
}

func (w *clusterTask) Reset(ctx context.Context) (result control.WasReset, err error) {
	name := w.definition.Name
	v, err := w.node.refresh(ctx)
	if err != nil {
		return result, err
	}
	if !v.tasks[name].Stopped || len(v.owners[name]) > 0 {
		return result, control.Tagged(control.ErrRefused, fault.New("", "task %s is running", name).WithFix("stop it, then reset it"))
	}
	if result, err = w.Controls.Reset(ctx); err != nil {
		return result, err
	}
	return result, w.node.finishReset(ctx, name)
}
