package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/engine/importer"
	"millrace/internal/engine/pipeline"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

// lanesRun is the streams of all lanes, and the import, running side by side.
//
// To change the lanes, it ends the attempt: only a new epoch settles the outcome of a write that was given up. That would also
// end a DDL that is making progress, which may have taken hours, so a change waits for one.
type lanesRun struct {
	*openTask
	shared *sharedCheckpoint
	// goal is the end of the source's log when the lanes started.
	goal      record.Offset
	importing atomic.Bool
	// laneDDLs has the running statement of each lane but the main one.
	laneDDLs []*runningDDL
	// mainTied is set once the main lane has stopped before a statement that needs the other lanes.
	mainTied atomic.Bool
}

// laneChange is why the lanes must stop. With no field set, the next attempt just plans anew.
type laneChange struct {
	err error
	// rejoin is the id of a lane to merge into the main one, and blocked has tables that need a lane.
	rejoin  int
	blocked []record.TableName
}

// streamApart runs the main lane beside the import and the other lanes, until the lanes must change.
func (o *openTask) streamApart(ctx context.Context, checkpoint *connector.Checkpoint, run *progress) error {
	var importRound func(context.Context) error
	if importer.Unfinished(checkpoint) {
		var err error
		if importRound, err = o.importer().Prepare(ctx, checkpoint); err == nil {
			err = o.leaveImportsBehind(ctx, checkpoint)
		}
		if err != nil {
			return err
		}
		o.reporter.reportLanes(checkpoint)
		o.Env.Log.Info("importing tables while the other tables keep streaming")
	}
	goal, err := o.source.Now(ctx)
	if err != nil {
		return err
	}
	own := &connector.Checkpoint{Head: checkpoint.Head, Tables: maps.Clone(checkpoint.Tables), Marks: slices.Clone(checkpoint.Marks)}
	r := &lanesRun{openTask: o, goal: goal}
	r.shared = &sharedCheckpoint{checkpoint: own, saving: make(chan struct{}, 1), confirmer: o.source.Confirmer}

	var jobs []laneJob
	for _, lane := range checkpoint.Lanes {
		if o.canStreamBeside() && isReady(checkpoint, lane) {
			stream, err := r.openLane(ctx, lane)
			if err != nil {
				return err
			}
			defer stream.close()
			jobs = append(jobs, stream.catchUp)
		}
	}
	if importRound != nil {
		r.importing.Store(true)
		jobs = append(jobs, func(ctx context.Context) laneChange { return r.importTables(ctx, importRound) })
	}
	change := r.runUntilChange(ctx, append(jobs, r.watchMain))
	run.rejoin, run.blocked = change.rejoin, change.blocked
	checkpoint.Head = own.Head // it shows the progress
	return cmp.Or(change.err, errAgain)
}

// laneJob runs beside the main lane until ctx ends, or the lanes must change.
type laneJob func(ctx context.Context) laneChange

// runUntilChange runs the main lane and the jobs, stops them all when the first returns, and returns its change with the first
// error of any. The main lane may finish its writes, unless it is blocked.
func (r *lanesRun) runUntilChange(ctx context.Context, jobs []laneJob) laneChange {
	beside, stopBeside := context.WithCancelCause(ctx)
	main, stopMain := context.WithCancelCause(ctx)
	jobs = append(jobs, func(beside context.Context) laneChange { return r.streamMain(main, beside) })
	changes := make(chan laneChange, len(jobs))
	for _, job := range jobs {
		go func() {
			var change laneChange
			panicked := fault.Guard(func() error { change = job(beside); return nil })()
			change.err = cmp.Or(change.err, panicked)
			changes <- change
		}()
	}
	first := <-changes
	if first.blocked != nil {
		stopMain(pipeline.ErrAbort)
	}
	stopMain(nil)
	stopBeside(pipeline.ErrAbort)
	for range len(jobs) - 1 {
		first.err = cmp.Or(first.err, (<-changes).err)
	}
	return first
}

func (r *lanesRun) watchMain(ctx context.Context) laneChange {
	return laneChange{blocked: r.awaitBlocked(ctx, func() *connector.Checkpoint { return r.shared.view(0) }, r.noDDLRuns)}
}

func (o *openTask) canStreamBeside() bool {
	return o.source.StreamsBeside && o.keepsMarksByLane() && o.cascades == nil
}

func isReady(checkpoint *connector.Checkpoint, lane connector.Lane) bool {
	return !slices.ContainsFunc(lane.Tables, func(name record.TableName) bool {
		state := checkpoint.Tables[name]
		return state != nil && state.Stage != connector.Ready
	})
}

// noDDLRuns reports whether ending the attempt would waste no work on a DDL. One that waits for a lock has done none.
func (r *lanesRun) noDDLRuns() bool {
	return !slices.ContainsFunc(r.laneDDLs, func(running *runningDDL) bool {
		ddl, _ := running.get()
		return ddl != nil && !slices.ContainsFunc(ddl.Names(), r.isLocked)
	})
}

// whenQuiet returns the change once no lane is running a DDL.
func (r *lanesRun) whenQuiet(ctx context.Context, change laneChange) laneChange {
	for !r.noDDLRuns() {
		if limit.Sleep(ctx, roundPause) != nil {
			break
		}
	}
	return change
}

func (r *lanesRun) importTables(ctx context.Context, round func(context.Context) error) laneChange {
	switch err := round(ctx); {
	case ctx.Err() != nil:
		return laneChange{}
	case err != nil:
		return laneChange{err: err}
	}
	r.Env.Log.Info("import finished")
	return r.whenQuiet(ctx, laneChange{})
}

// streamMain runs the main lane under ctx. If the stream ends by itself, it waits under beside for the moment to plan anew.
func (r *lanesRun) streamMain(ctx, beside context.Context) laneChange {
	head := r.shared.head()
	stream := r.pipeline()
	stream.Sink, stream.Confirmer = r.shared.sinkOf(stream.Sink, 0), nil
	stream.Source = untiedLog{stream.Source, func(batch *record.Batch) bool {
		// The main lane waits for a blocked one, but has the tables reloaded rather than wait for an import.
		return batch.Recopy != nil && slices.ContainsFunc(batch.Recopy.Ahead, func(name record.TableName) bool {
			lane, _ := head.Lane(head.Lanes.Of(name))
			return lane.Blocked && r.canStreamBeside() && !r.importing.Load()
		})
	}}
	switch err := r.runStream(ctx, stream, r.shared.view(0), nil); {
	case errors.Is(err, errTied):
		r.Env.Log.Warn("all tables wait for those that have fallen behind, since a statement concerns both")
		r.mainTied.Store(true)
		<-beside.Done()
		return laneChange{}
	case errors.Is(err, pipeline.ErrRecopy), errors.Is(err, errAgain):
		return r.whenQuiet(beside, laneChange{})
	default:
		return laneChange{err: err}
	}
}
