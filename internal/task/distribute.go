package task

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

const (
	shareEvery = 100 * time.Millisecond
	// retakeAfter is how long a fenced worker waits before it acquires the sink again. The wait lets the consumer group
	// tell this node that it has lost the partition, so that it does not fence the new owner.
	retakeAfter = time.Second
	leastBudget = 1 << 20
)

// Cluster is what a cluster node provides to a task that it runs.
type Cluster struct {
	// Permit returns an error once the node's lease may have expired, and so another node may own the task.
	Permit func() error
	// Lock is set only for a distributed task. It takes a lock that excludes all other partition workers, on every
	// node.
	Lock func(ctx context.Context) (unlock func(), err error)
	// OnPartitions is called with the partitions that are newly assigned to this node.
	OnPartitions func(gained []string)
}

// distribute runs a partition worker for each partition that the source's consumer group assigns to this node.
func (o *openTask) distribute(ctx context.Context, run *progress) error {
	if problems := o.indivisible(); len(problems) > 0 {
		return &PreflightError{Problems: problems}
	}
	if err := o.readEntangled(ctx, run); err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	gate := limit.NewGate(func() int64 { return int64(o.Env.Settings.Get().SinkWorkers) })
	c := &workerGroup{task: o.Task, ctx: working, fail: stop, gate: gate, workers: map[string]*partitionWorker{}}
	o.Env.Metrics.SetPhase(metrics.Streaming)
	o.Env.Metrics.Reached(time.Time{}) // a node with no partition is idle
	var sharing sync.WaitGroup
	sharing.Go(func() {
		for {
			select {
			case <-working.Done():
				return
			case request := <-o.Requests:
				request.Reply(nil, fault.New("task "+o.Spec.Name, "a topic has no tables to import again").WithFix("to read it again, stop and reset the task").AsRefusal())
			case request := <-o.BadRowRequests:
				request.Reply(nil, fault.New("task "+o.Spec.Name, "bad rows cannot be replayed or dropped while it runs distributed").WithFix("stop it first").AsRefusal())
			case <-time.After(shareEvery):
				c.shareSettings()
			}
		}
	})
	err := o.source.Divisible.Attend(working, c.assign)
	stop()
	c.assign(nil, 0)
	sharing.Wait()
	return cmp.Or(c.failure, err)
}

// readEntangled runs the task undistributed until it has passed the messages in which keys move between partitions, and then
// returns errAgain. Partition workers could not keep those in order. The other nodes wait for the lock meanwhile.
func (o *openTask) readEntangled(ctx context.Context, run *progress) error {
	unlock, err := o.Cluster.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	checkpoint, err := o.sink.Load(ctx)
	if err != nil || checkpoint != nil && checkpoint.PartitionAssignment != nil {
		return err
	}
	if _, err := o.sink.Acquire(ctx, 0); err != nil {
		return err
	}
	if checkpoint, err = o.resume(ctx); err != nil {
		return err
	}
	if entangled, err := o.source.Divisible.Entangled(ctx, checkpoint.Position); !entangled {
		return err
	}
	o.Env.Log.Info("reading the partitions together until the last of them has come into use, since keys may have moved")
	o.reportTables(checkpoint)
	err = o.stream(ctx, checkpoint, new(record.Offset))
	run.saved = markOf(checkpoint)
	return cmp.Or(err, errAgain)
}

// workerGroup is the partition workers of one task on this node.
type workerGroup struct {
	task *Task
	ctx  context.Context
	gate *limit.Gate
	// fail stops all workers, and is called when a worker fails. failure is the first worker's error.
	fail    context.CancelFunc
	failure error

	mu      sync.Mutex
	workers map[string]*partitionWorker
	total   int
}

type partitionWorker struct {
	settings *settings.Live
	stop     context.CancelFunc
	done     chan struct{}
}

// assign starts and stops workers to match the node's partitions. It returns once the stopped workers have drained.
func (c *workerGroup) assign(partitions []string, total int) {
	c.mu.Lock()
	var lost []*partitionWorker
	for name, worker := range c.workers {
		if !slices.Contains(partitions, name) {
			worker.stop()
			lost = append(lost, worker)
			delete(c.workers, name)
		}
	}
	c.total = total
	gained := slices.DeleteFunc(slices.Clone(partitions), func(name string) bool { return c.workers[name] != nil || c.ctx.Err() != nil })
	for _, name := range gained {
		ctx, stop := context.WithCancel(c.ctx)
		worker := &partitionWorker{settings.NewLive(c.share(len(partitions))), stop, make(chan struct{})}
		c.workers[name] = worker
		go func() {
			defer close(worker.done)
			if err := fault.Guard(func() error { return c.run(ctx, name, worker.settings) })(); err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.failure = cmp.Or(c.failure, err)
				c.fail()
			}
		}()
	}
	c.mu.Unlock()
	for _, worker := range lost {
		<-worker.done
	}
	if len(gained)+len(lost) > 0 {
		c.task.Env.Log.Info("partitions assigned", "partitions", strings.Join(partitions, ","))
	}
	if len(gained) > 0 {
		c.task.Cluster.OnPartitions(gained)
	}
}

func (c *workerGroup) run(ctx context.Context, name string, live *settings.Live) error {
	t := *c.task
	figures, remove := t.Env.Metrics.AddPartitionWorker(name)
	defer remove()
	t.Env.Partition, t.Env.Settings, t.Env.Metrics, t.Env.Log = name, live, figures, t.Env.Log.With("partition", name)
	t.Dir, t.SpoolDir = filepath.Join(t.SpoolDir, "lane-"+name), filepath.Join(t.SpoolDir, "lane-"+name)
	t.Requests, t.BadRowRequests, t.gate = nil, nil, c.gate
	t.Connectors.DeadLetterStores = nil // a partition worker keeps no bad rows
	if err := os.MkdirAll(t.Dir, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(t.Dir)
	for {
		run := &progress{checked: true}
		err := t.keepTrying(ctx, run, func() error { return t.attempt(ctx, run) })
		if !errors.Is(err, connector.ErrFenced) {
			return err
		}
		if limit.Sleep(ctx, retakeAfter) != nil {
			return nil //nolint:nilerr // the partition has gone to another node
		}
	}
}

func (c *workerGroup) shareSettings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, worker := range c.workers {
		if values := c.share(len(c.workers)); values != *worker.settings.Get() {
			worker.settings.Set(values)
		}
	}
	c.gate.Release(0) // admits waiting writes if sink.workerNum has been raised
}

// share returns the settings for one worker, given the number of partitions on this node. Each worker may use twice its
// even share of sink.workerNum, to allow for uneven traffic; more would only tie up connections. Rate caps apply to the
// whole task, so they are divided by the partitions of all nodes.
func (c *workerGroup) share(partitions int) settings.Values {
	v := *c.task.Env.Settings.Get()
	v.SinkWorkers = min(v.SinkWorkers, (2*v.SinkWorkers+partitions-1)/partitions)
	v.MemoryBound = max(min(v.MemoryBound, leastBudget), v.MemoryBound/int64(partitions))
	total := int64(max(1, c.total))
	v.RecordsPerSecond, v.BytesPerSecond = (v.RecordsPerSecond+total-1)/total, (v.BytesPerSecond+total-1)/total
	return v
}
