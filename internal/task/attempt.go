package task

import (
	"context"
	"errors"

	"millrace/internal/connector"
	"millrace/internal/engine/badrows"
	"millrace/internal/engine/cascade"
	"millrace/internal/engine/importer"
	"millrace/internal/engine/pipeline"
	"millrace/internal/engine/retype"
	"millrace/internal/engine/spotcheck"
	"millrace/internal/engine/transform"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// openTask is a task with its source and sink open.
type openTask struct {
	*Task
	source     connector.Source
	sink       connector.Sink
	badRows    *badrows.Manager
	transforms *transform.Set
	types      *retype.Rules
	// assignment holds the ID of the partition assignment that this worker has joined, and the last revision that the
	// worker has seen.
	assignment connector.PartitionAssignment
	// cascades is nil unless the sink needs cascades as ordinary changes.
	cascades *cascade.Index
	// sampling is set only in `millrace check`.
	sampling *connector.Sampling
	// ids is nil if the task cannot notice that a sink table has been replaced.
	ids *tableIDs
	// samples is nil if the sink's rows cannot be checked.
	samples *spotcheck.Stage
	// reporter is set once the checkpoint has been loaded.
	reporter *tableReporter
	// withRemoved is the sink's store, without the stage that hides removed tables.
	withRemoved connector.Store
	// selectionOnly is set while preflight checks a new selection for a task that may be running.
	selectionOnly bool
	// foundCutOver is set if preflight has found that the task was cut over.
	foundCutOver bool
	// resumed is set if an earlier attempt of this run loaded or created a checkpoint.
	resumed bool
	mainDDL runningDDL
}

// attempt connects, acquires the sink, and runs the task until it ends or fails.
func (t *Task) attempt(ctx context.Context, run *progress) (err error) {
	o, sourceErr, sinkErr := t.connect(ctx)
	defer o.close()
	if !run.checked {
		if err := o.preflight(ctx, sourceErr, sinkErr); err != nil {
			return err
		}
		run.checked = true
	} else if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}

	run.connected = true
	if t.Env.Partition == "" {
		if t.Cluster != nil && t.Cluster.Lock != nil {
			t.adoptedSelection()
			return o.distribute(ctx, run)
		}
		t.Env.Metrics.Divisible.Store(len(o.indivisible()) == 0)
	}
	defer func() { err = o.restartIfStale(ctx, err) }()
	epoch, err := o.sink.Acquire(ctx, run.epoch)
	if epoch != 0 {
		run.epoch = epoch
	}
	if fault.IsTransient(err) {
		run.connected = false
		return unwritable{err}
	} else if err != nil {
		return err
	}
	o.resumed = run.resumed
	checkpoint, err := o.resume(ctx)
	if err != nil {
		return err
	}
	run.saved, run.resumed = markOf(checkpoint), true
	o.Env.Metrics.Durable(checkpoint.Position, false)
	if o.source.Confirmer != nil {
		o.source.Confirmer.Checkpointed(checkpoint.Needed())
	}
	o.reportTables(checkpoint)
	t.adoptedSelection()
	defer o.startProbes(ctx)()
	if run.origin != checkpoint.Position.Origin {
		run.goal, err = o.source.Now(ctx)
		if err != nil {
			return err
		}
		run.origin = checkpoint.Position.Origin
	}
	if err := o.answer(ctx, checkpoint, run); err != nil || !checkpoint.CutOver.IsZero() {
		return err
	}
	for {
		err := o.untilAsked(ctx, run, func(ctx context.Context) error {
			return o.servingBadRows(ctx, func(ctx context.Context) error { return o.importAndStream(ctx, checkpoint, run) })
		})
		run.saved = markOf(checkpoint)
		if !errors.Is(err, pipeline.ErrRecopy) {
			return err
		}
		// Reload, because only the sink has the marks of the writes made after the checkpoint.
		if checkpoint, err = o.sink.Load(ctx); err != nil {
			return err
		}
	}
}

func (t *Task) connect(ctx context.Context) (o *openTask, sourceErr, sinkErr error) {
	o = &openTask{Task: t}
	sinkErr = o.connectSink(ctx)
	o.source, sourceErr = t.openSource(ctx, o.sink, o.badRows)
	if sourceErr == nil {
		o.matchNamesAs(o.source.Selection())
	}
	o.chooseCascades()
	return o, sourceErr, sinkErr
}

func (o *openTask) close() {
	if o.source.Closer != nil {
		o.source.Close()
	}
	if o.sink.Closer != nil {
		o.sink.Close()
	}
	if o.cascades != nil {
		o.cascades.Close()
	}
	if o.badRows != nil {
		o.badRows.Close()
	}
}

func (o *openTask) importAndStream(ctx context.Context, checkpoint *connector.Checkpoint, run *progress) error {
	ends := run.untilCaughtUp || o.Spec.Mode == taskfile.Full
	if o.cascades != nil {
		if err := o.cascades.Rewind(checkpoint); err != nil {
			return err
		}
	}
	o.ids = o.newTableIDs()
	if _, err := o.recordRestored(ctx, checkpoint, spotcheck.NoScans); err != nil {
		return err
	}
	if err := o.recordIDs(ctx, checkpoint); err != nil {
		return err
	}
	if err := o.changeLanes(ctx, checkpoint, run); err != nil {
		return err
	}
	if importer.Unfinished(checkpoint) {
		if !ends && checkpoint.Imported {
			return o.streamApart(ctx, checkpoint, run)
		}
		o.Env.Metrics.SetPhase(metrics.Importing)
		if err := o.importer().Run(ctx, checkpoint); err != nil {
			return err
		}
		o.Env.Log.Info("import finished")
		if err := o.recordIDs(ctx, checkpoint); err != nil {
			return err
		}
	}
	if reloader := o.sink.Reloader; reloader != nil && o.source.Partitioned == nil {
		// A table may have been dropped or excluded in the middle of its reload.
		if err := reloader.DropStaging(ctx); err != nil {
			return err
		}
	}
	if !checkpoint.Imported {
		head := checkpoint.Head
		head.Imported = true
		if err := o.commit(ctx, checkpoint, connector.Update{Head: &head}); err != nil {
			return err
		}
	}
	if len(checkpoint.Lanes) > 0 {
		if ends || !o.canStreamBeside() {
			return o.rejoin(ctx, checkpoint, checkpoint.Lanes[0])
		}
		return o.streamApart(ctx, checkpoint, run)
	}

	var until *record.Offset
	if ends {
		// An imported table is consistent only once the stream has passed the point where its import ended.
		until = new(record.Offset)
		if o.Spec.Mode != taskfile.Full {
			*until = run.goal
		}
		for _, state := range checkpoint.Tables {
			*until = until.Max(state.Settled)
		}
		for _, mark := range checkpoint.Marks {
			*until = until.Max(mark.End)
		}
	}
	if ends {
		return o.streamWatched(ctx, checkpoint, until)
	}
	return o.streamUntilBlocked(ctx, checkpoint, run)
}

func (o *openTask) importer() *importer.Importer {
	source := o.source
	if o.cascades != nil {
		source.Snapshotter = o.cascades.Snapshotter(source.Snapshotter)
	}
	return &importer.Importer{Env: o.Env, Source: source, Sink: o.engineSink(), Claim: o.claim, Accommodate: o.accommodate, Permits: o.Spec.DDL.Permits}
}

func (o *openTask) stream(ctx context.Context, checkpoint *connector.Checkpoint, until *record.Offset) error {
	return o.runStream(ctx, o.pipeline(), checkpoint, until)
}

func (o *openTask) runStream(ctx context.Context, stream pipeline.Pipeline, checkpoint *connector.Checkpoint, until *record.Offset) error {
	o.Env.Metrics.SetPhase(metrics.Streaming)
	o.Env.Log.Info("streaming", "from", checkpoint.Position.Label)
	return stream.Run(ctx, checkpoint, until)
}

// pipeline returns the main lane's pipeline.
func (o *openTask) pipeline() pipeline.Pipeline {
	stream := pipeline.Pipeline{
		Env: o.Env, Source: o.reporter, Sink: o.engineSink(), Confirmer: o.source.Confirmer, Claim: o.claim, Skips: o.transforms.Skips, DDL: o.Spec.DDL,
		OnDDL: o.mainDDL.set,
	}
	if o.ids != nil {
		stream.SinkIDs = o.ids
	}
	if o.Env.Partition != "" {
		stream.Share = o.shareTable
	}
	return stream
}

// claim decides the ownership of a sink table that the task has not written yet, and applies sink.onNotEmpty.
func (o *openTask) claim(ctx context.Context, name record.TableName) (connector.Ownership, error) {
	content, err := o.sink.Content(ctx, name)
	switch {
	case err != nil:
		return "", err
	case content == connector.NoTable:
		return connector.Owned, nil
	case content == connector.NoRows:
		return connector.Adopted, nil
	case o.onNotEmpty() == taskfile.Keep:
		return connector.Shared, nil
	case o.onNotEmpty() == taskfile.Truncate:
		o.Env.Log.Warn("emptying a sink table, as sink.onNotEmpty says", "table", name.String())
		return connector.Adopted, o.sink.Empty(ctx, name)
	default:
		return "", notEmpty(name)
	}
}

// onNotEmpty returns the effective sink.onNotEmpty. A task with no import may stream into tables that someone else has
// filled, so for such a task fail becomes keep.
func (o *openTask) onNotEmpty() taskfile.NotEmpty {
	if (o.Spec.Mode == taskfile.Incremental || o.partitioned()) && o.Spec.Sink.OnNotEmpty == taskfile.Fail {
		return taskfile.Keep
	}
	return o.Spec.Sink.OnNotEmpty
}

func (o *openTask) partitioned() bool { return o.source.Partitioned != nil }
