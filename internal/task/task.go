// Package task runs one task: preflight, the import, the stream, and restarts after transient faults.
package task

import (
	"context"
	"errors"

	"millrace/internal/connector"
	"millrace/internal/engine/badrows"
	"millrace/internal/engine/cascade"
	"millrace/internal/engine/store"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// Connectors holds the drivers of sources and sinks, and the stores for state that a sink cannot hold.
type Connectors struct {
	Drivers connector.Drivers
	// Store opens a checkpoint store in a file, for a sink that cannot store its own checkpoint.
	Store func(ctx context.Context, env connector.Env, path string) (connector.ClosableStore, error)
	// DeadLetterStores, if it is set, keeps bad rows somewhere other than in the task's folder.
	DeadLetterStores func(task string) badrows.DeadLetterStore
}

// DeadLetterStore returns where the task with that name and folder keeps its bad rows.
func (c Connectors) DeadLetterStore(task, dir string) badrows.DeadLetterStore {
	if c.DeadLetterStores == nil {
		return badrows.Folder(dir)
	}
	return c.DeadLetterStores(task)
}

// Task is a task that is ready to be checked, run or reset.
type Task struct {
	Spec       *taskfile.Spec
	Connectors Connectors
	Env        connector.Env
	// Dir is the task's folder, which need not exist before a run.
	Dir string
	// SpoolDir is a folder for temporary files.
	SpoolDir string
	// Stores, if it is set, holds the Stores of the process, in folders under StoreDir.
	Stores   *store.Pool
	StoreDir string
	// Requests, if it is set, delivers the requests for which a running task stops its stream.
	Requests <-chan Request
	// BadRowRequests, if it is set, delivers the requests of kind BadRows, which run beside the stream.
	BadRowRequests <-chan Request
	// Reselections, if it is set, delivers a Spec that selects other tables, and is otherwise the same.
	Reselections <-chan *taskfile.Spec
	// OnFailover, if it is set, is called at each restart of the pipeline.
	OnFailover func(metrics.Failover)
	// OnWaiting, if it is set, is told why each new table of the source is not being copied yet.
	OnWaiting func([]*fault.Problem)
	// Submission is set on a server. It stays the same through restarts, edits and moves between nodes, and changes when the task
	// is made again.
	Submission string
	// Cluster is nil unless the task runs in a cluster.
	Cluster *Cluster

	// logStore is set during a run, unless the Store is off.
	logStore connector.LogStore
	// gate is set only for a partition worker. It lets sink.workerNum writes run at once across all of the node's
	// workers, in order of arrival.
	gate *limit.Gate
}

// Reset removes the task's checkpoint, and then its replication slot if the source has one. It returns the name of a slot that it dropped.
func (t *Task) Reset(ctx context.Context) (droppedSlot string, err error) {
	o := &openTask{Task: t}
	defer o.close()
	if err := o.connectSink(ctx); err != nil {
		return "", err
	}
	checkpoint, _ := o.sink.Load(ctx) // a reset must work on a damaged checkpoint
	o.saveMinCreationTime(ctx)
	if err := o.forgetPartitions(ctx); err != nil {
		return "", err
	}
	if err := errors.Join(o.sink.Forget(ctx), cascade.Remove(t.Dir)); err != nil {
		return "", err
	}
	if !t.sourceDriver().HasSlot {
		return "", nil
	}
	source, err := t.openSource(ctx, o.sink, o.badRows)
	if err != nil {
		return "", fault.New("", "the checkpoint is gone, but the source still keeps its log for the task: %v", err).
			WithFix("reset the task again once the source can be reached")
	}
	o.source = source
	return o.releaseSource(ctx, checkpoint)
}

func (t *Task) openSource(ctx context.Context, sink connector.Sink, quarantine connector.Quarantine) (connector.Source, error) {
	open := t.sourceDriver().OpenSource
	if open == nil {
		return connector.Source{}, errNoConnector
	}
	return open(ctx, t.sourceConfig(sink, quarantine))
}

func (t *Task) sourceConfig(sink connector.Sink, quarantine connector.Quarantine) connector.SourceConfig {
	spec := t.Spec.Source
	target := sink.Shaper
	queue := sink.Queue != nil
	return connector.SourceConfig{
		Env: t.Env, URL: spec.URL, Include: spec.Tables, Exclude: spec.Exclude,
		Bookkeeping: t.Spec.Sink.Bookkeeping, ServerID: spec.ServerID, SpoolDir: t.SpoolDir, LogStore: t.logStore,
		Queue: spec.Queue, Target: target, Quarantine: quarantine, ImportOnly: t.Spec.Mode == taskfile.Full, WholeRows: queue || len(t.Spec.Transforms) > 0,
		NarrowDecimals: sink.NarrowDecimals, Owner: t.owner(), ToQueue: queue, Retention: t.retention(), Stored: storedSchemas(sink),
		MovesRows: !queue && len(t.Spec.Transforms) == 0 && sink.DryRuns, Namer: sink.Namer,
		JudgeDDL: t.Spec.DDL.Foresee, OnWaiting: t.OnWaiting,
	}
}

func (t *Task) openSink(ctx context.Context) (connector.Sink, error) { return t.openSinkWith(ctx, nil) }

func (t *Task) openSinkWith(ctx context.Context, sourceTables func(context.Context, record.TableName) ([]*record.Table, error)) (connector.Sink, error) {
	if t.sinkDriver().OpenSink == nil {
		return connector.Sink{}, errNoConnector
	}
	sink, err := t.openLaidOut(ctx, connector.SinkConfig{
		Env: t.Env, URL: t.Spec.Sink.URL, Bookkeeping: t.Spec.Sink.Bookkeeping, Queue: t.Spec.Sink.Queue,
		Truncate: t.Spec.Sink.OnNotEmpty == taskfile.Truncate, Keep: t.Spec.Sink.OnNotEmpty == taskfile.Keep, OpenStore: t.openStore,
		Warehouse: t.Spec.Sink.Warehouse, SpoolDir: t.SpoolDir, CacheDir: t.Dir, SourceTables: sourceTables,
		InexactOldRows: t.sourceDriver().Kind == connector.KindQueue || t.Spec.BadRows.Keep,
	})
	if err == nil && t.Cluster != nil {
		sink = t.underLease(sink)
	}
	return sink, err
}

var errNoConnector = errors.New("there is no connector for the URL's scheme")

func (t *Task) sourceDriver() connector.Driver { return t.Connectors.Drivers.ByURL(t.Spec.Source.URL) }

func (t *Task) sinkDriver() connector.Driver { return t.Connectors.Drivers.ByURL(t.Spec.Sink.URL) }
