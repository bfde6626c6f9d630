package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/server/supervisor"
	"millrace/internal/task"
	"millrace/internal/task/runner"
)

const (
	// pollEvery is how often a node reads etcd when its watch reports no change.
	pollEvery = time.Second
	// orphanAfter is how long a task waits for its assigned node, which may have just died, before any node may claim
	// it.
	orphanAfter = 2 * time.Second
	// retakeAfter is the pause before the node restarts a task from which another process has fenced it out.
	retakeAfter = time.Second
)

// leaseSession is a node's work under one lease. Only the goroutine of run touches its maps.
type leaseSession struct {
	*Node
	lease       *lease
	assignments map[string]*assignment
	// unowned records since when each task has had no owner.
	unowned map[string]time.Time
	changed chan struct{}
	working sync.WaitGroup
}

// assignment is one task on this node, from its claim to its release.
type assignment struct {
	starts int64
	stop   context.CancelFunc
	done   chan struct{}
}

func newLeaseSession(n *Node, held *lease) *leaseSession {
	return &leaseSession{Node: n, lease: held, assignments: map[string]*assignment{}, changed: make(chan struct{}, 1)}
}

func (t *leaseSession) poke() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// run returns once ctx has ended or the lease has lapsed, and all tasks have stopped.
func (t *leaseSession) run(ctx context.Context) {
	// The lease must stay valid until the tasks have drained.
	leased, lapse := context.WithCancel(context.WithoutCancel(ctx))
	serving, stop := context.WithCancel(leased)
	var background sync.WaitGroup
	defer background.Wait()
	defer lapse()
	background.Go(func() {
		defer lapse()
		if err := t.lease.keep(leased); err != nil {
			t.complain(err)
		}
	})
	background.Go(func() {
		for ; serving.Err() == nil; _ = limit.Sleep(serving, retryEvery) {
			for range t.etcd.Watch(clientv3.WithRequireLeader(serving), watchedKeys, clientv3.WithPrefix()) {
				t.poke()
			}
		}
	})
	for ctx.Err() == nil && leased.Err() == nil {
		if v, err := t.refresh(serving); err == nil {
			t.reconcile(serving, v)
		}
		select {
		case <-t.changed:
		case <-time.After(pollEvery):
		case <-ctx.Done():
		case <-leased.Done():
		}
	}
	leaving := t.self
	leaving.Leaving = true
	call, cancel := context.WithTimeout(leased, pollEvery)
	_, _ = t.etcd.Put(call, nodeKeys+t.Address, encode(leaving), clientv3.WithLease(t.lease.id)) // if this fails, the other nodes only take over a little later
	cancel()
	stop()
	t.working.Wait()
}

func (t *leaseSession) reconcile(ctx context.Context, v *view) {
	t.TaskFactory.ForgetVerifications(func(name string) bool { return v.tasks[name].Text == "" })
	for name, held := range t.assignments {
		select {
		case <-held.done:
			delete(t.assignments, name)
		default:
			if d, known := v.tasks[name]; !known || d.Stopped || d.Starts != held.starts {
				held.stop()
			} else {
				t.mirror(ctx, name)
			}
		}
	}
	placed, unowned := v.placement(), map[string]time.Time{}
	for name := range placed {
		unowned[name] = t.unowned[name]
		if unowned[name].IsZero() {
			unowned[name] = time.Now()
		}
	}
	t.unowned = unowned
	for _, name := range sortedKeys(v.tasks) {
		d, owners := v.tasks[name], v.owners[name]
		_, owns := owners[t.Address] // possible after a claim whose reply was lost, or when the task is restarted
		switch {
		case t.assignments[name] != nil:
		case owns && !owners[t.Address].Shared && !d.Distributed && !d.Stopped:
			t.begin(ctx, d)
		case owns:
			t.release(name)
		case d.Stopped:
		case d.Distributed:
			if !slices.ContainsFunc(slices.Collect(maps.Values(owners)), func(p ownership) bool { return !p.Shared }) && t.claim(ctx, d) {
				t.begin(ctx, d)
			}
		case placed[name] == t.Address, placed[name] != "" && time.Since(unowned[name]) > orphanAfter:
			if t.claim(ctx, d) {
				t.begin(ctx, d)
			}
		}
	}
	for name, owners := range v.owners {
		_, owns := owners[t.Address]
		if _, known := v.tasks[name]; owns && !known && t.assignments[name] == nil {
			t.release(name)
		}
	}
}

func (t *leaseSession) ownerKey(name string) string { return ownerKeys + name + "/" + t.Address }

func (t *leaseSession) claim(ctx context.Context, d supervisor.Definition) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var vacant []clientv3.Cmp
	if !d.Distributed {
		vacant = append(vacant, clientv3.Compare(clientv3.CreateRevision(ownerKeys+d.Name+"/"), "=", 0).WithPrefix())
	}
	got, err := t.etcd.Txn(ctx).If(vacant...).
		Then(clientv3.OpPut(t.ownerKey(d.Name), encode(ownership{Shared: d.Distributed}), clientv3.WithLease(t.lease.id))).Commit()
	return err == nil && got.Succeeded
}

func (t *leaseSession) release(name string) {
	t.lease.insist(func(ctx context.Context) error {
		_, err := t.etcd.Delete(ctx, t.ownerKey(name))
		return err
	})
}

func (t *leaseSession) begin(serving context.Context, d supervisor.Definition) {
	ctx, stop := context.WithCancel(serving)
	held := &assignment{d.Starts, stop, make(chan struct{})}
	t.assignments[d.Name] = held
	t.working.Go(func() {
		defer t.poke()
		defer close(held.done)
		defer stop()
		t.serve(ctx, d)
		if t.lease.permit() == nil {
			t.recordDeparture(d.Name)
		}
		if serving.Err() != nil {
			t.release(d.Name)
		}
	})
}

// serve runs the task until ctx is cancelled or the task ends.
func (t *leaseSession) serve(ctx context.Context, d supervisor.Definition) {
	t.mirror(ctx, d.Name)
	lent := &task.Cluster{Permit: t.lease.permit}
	var crash *metrics.Failover
	if d.Distributed {
		lent.Lock = func(ctx context.Context) (func(), error) { return t.lease.lock(ctx, d.Name) }
		lent.OnPartitions = func(partitions []string) { t.recordPartitions(ctx, d.Name, partitions) }
	} else {
		crash = t.recordArrival(ctx, d.Name)
	}
	ended := make(chan bool, 1)
	t.Host.Start(d, supervisor.Hooks{
		Prepare: func(run *runner.Run) error {
			run.Job.Cluster = lent
			run.Job.Env.Metrics.Clustered.Store(true)
			return t.expectSharedFolder(ctx, run.Spec)
		},
		Started: func(run *runner.Run) {
			if crash != nil {
				run.Job.OnFailover(*crash)
				crash = nil
			}
		},
		Ended: func(fenced bool) { ended <- fenced },
	})
	defer t.Host.Stop(d.Name)
	t.lease.insist(func(ctx context.Context) error {
		_, err := t.etcd.Put(ctx, t.ownerKey(d.Name), encode(ownership{d.Distributed, d.Starts}), clientv3.WithLease(t.lease.id))
		return err
	})
	select {
	case <-ctx.Done():
	case fenced := <-ended:
		if fenced {
			t.Log.Warn("another process has taken over the task's sink; this node still has the lease, and takes the task back", "task", d.Name)
			_ = limit.Sleep(ctx, retakeAfter)
		} else if err := t.store(ctx, d.Name, d.Finish); err != nil {
			t.Log.Warn("cannot record that the task has ended", "task", d.Name, "error", err.Error())
		}
	}
}
