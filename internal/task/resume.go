package task

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/engine/importer"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// resume returns the checkpoint to run from, and makes it on a first run.
func (o *openTask) resume(ctx context.Context) (*connector.Checkpoint, error) {
	if o.Env.Partition != "" {
		return o.resumePartition(ctx)
	}
	checkpoint, err := o.sink.Load(ctx)
	if err == nil {
		err = o.openCascades(ctx, checkpoint)
	}
	if err != nil {
		return nil, err
	}
	if checkpoint == nil {
		if checkpoint, err = o.begin(ctx); err == nil {
			o.markGTIDs(checkpoint)
		}
		return checkpoint, err
	}
	if !checkpoint.CutOver.IsZero() {
		return nil, o.wasCutOver(checkpoint)
	}
	for _, step := range []func(context.Context, *connector.Checkpoint) error{
		o.mergePartitions, o.followFailover, o.claimSource, o.followTimeline, o.absorbMarks, o.followSelection,
		o.restartLoglessImport, o.recordTypes, o.accommodateFilled,
	} {
		if err := step(ctx, checkpoint); err != nil {
			return nil, err
		}
	}
	o.markGTIDs(checkpoint)
	return checkpoint, nil
}

// absorbMarks folds the marks of a partitioned source into its position. This run may interleave the partitions
// differently, and so could pass a mark's end before it has passed the mark's changes.
func (o *openTask) absorbMarks(ctx context.Context, checkpoint *connector.Checkpoint) (err error) {
	source := o.source.Partitioned
	if source == nil || len(checkpoint.Marks) == 0 {
		return nil
	}
	head := checkpoint.Head
	head.Position, err = source.Absorb(head.Position, checkpoint.Marks)
	if err != nil {
		return err
	}
	return o.commit(ctx, checkpoint, connector.Update{Head: &head, DropMarks: true})
}

func (o *openTask) begin(ctx context.Context) (*connector.Checkpoint, error) {
	start := o.Spec.Source.Start
	if o.Spec.Mode == taskfile.Incremental && start == "" && !o.partitioned() {
		start = connector.StartNow
	}
	if o.resumed && start == connector.StartNow {
		return nil, fault.New("task "+o.Spec.Name, "its checkpoint has gone (the sink may have been restored from a backup older than the task), "+
			"and starting now would skip changes").WithFix("set source.start to the time up to which the sink has the source's changes, or import the tables again with mode: full+incremental")
	}
	checkpoint, err := o.source.Begin(ctx, start)
	if err != nil {
		return nil, err
	}
	if o.cascades != nil && start == connector.StartNow {
		if err := o.cascades.Fill(ctx, o.source, checkpoint); err != nil {
			return nil, err
		}
	}
	checkpoint.Born, checkpoint.Submission = o.creationTime(), o.Submission
	checkpoint.SchemasApart, checkpoint.Types = true, o.Spec.Types
	serial, err := o.accommodate(ctx, checkpoint.Schemas())
	if err != nil {
		return nil, err
	}
	groups := dispatch.CascadeGroups(checkpoint.Schemas())
	for _, state := range checkpoint.States() {
		if state.Stage != connector.Ready {
			continue
		}
		state.Serial = slices.Contains(serial, state.Name)
		state.Unimported, state.Ordered = true, state.Serial || !groups.CanMerge(state.Table)
		state.Ownership, err = o.claim(ctx, state.Name)
		if err != nil {
			return nil, err
		}
		if err := o.sink.Create(ctx, state.Table, checkpoint.Defaults, false); err != nil {
			return nil, err
		}
	}
	if err := o.sink.Save(ctx, connector.Update{Head: &checkpoint.Head, Put: checkpoint.States()}); err != nil {
		return nil, err
	}
	return checkpoint, o.claimSource(ctx, checkpoint)
}

// followTimeline imports again the tables whose copy may hold rows that the new server never received.
func (o *openTask) followTimeline(ctx context.Context, checkpoint *connector.Checkpoint) error {
	checker := o.source.TimelineChecker
	if checker == nil {
		return nil
	}
	position, shared, err := checker.CheckTimeline(ctx, checkpoint)
	if err != nil || position == checkpoint.Position {
		return err
	}
	head := checkpoint.Head
	head.Position, head.Lanes = position, slices.Clone(head.Lanes)
	for i, lane := range head.Lanes {
		head.Lanes[i].Position, _, err = checker.CheckTimeline(ctx, viewOf(checkpoint, lane.ID))
		if err != nil {
			return err
		}
	}
	update := connector.Update{Head: &head}
	for _, state := range checkpoint.States() {
		if state.Stage == connector.Copying || shared.Before(state.From.Max(state.Settled)) {
			if state.Ownership == connector.Shared {
				return connector.CannotRecopy(state.Name, "the source failed over to a server that lacks part of its import")
			}
			update.Put = append(update.Put, checkpoint.Restart(state.Name))
		}
	}
	o.Env.Log.Warn("another server has taken over the source", "tablesToImportAgain", len(update.Put))
	return o.commit(ctx, checkpoint, update)
}

// restartLoglessImport starts an interrupted import over if the source reads no log, so that all rows come from one snapshot.
func (o *openTask) restartLoglessImport(ctx context.Context, checkpoint *connector.Checkpoint) error {
	if !o.source.Logless || !importer.Unfinished(checkpoint) {
		return nil
	}
	var update connector.Update
	for _, state := range checkpoint.States() {
		if state.Stage == connector.Copying || state.Stage != connector.Pending && !checkpoint.Imported {
			update.Put = append(update.Put, checkpoint.Restart(state.Name))
		}
	}
	if update.Put == nil {
		return nil
	}
	o.Env.Log.Warn("the import starts over, since its snapshot has ended; mode: full+incremental would resume it")
	return o.commit(ctx, checkpoint, update)
}

// accommodate readies the sink's own versions of the tables, and returns those that are Serial.
func (o *openTask) accommodate(ctx context.Context, tables []*record.Table) ([]record.TableName, error) {
	if o.sink.Accommodator == nil || len(tables) == 0 {
		return nil, nil
	}
	return o.sink.Accommodator.Accommodate(ctx, connector.Plan{Tables: tables})
}

// accommodateFilled repeats accommodate at each start, since the user may have altered the sink's tables.
func (o *openTask) accommodateFilled(ctx context.Context, checkpoint *connector.Checkpoint) error {
	serial, err := o.accommodate(ctx, checkpoint.Schemas())
	var update connector.Update
	for _, state := range checkpoint.States() {
		if next := *state; state.Serial != slices.Contains(serial, state.Name) {
			next.Serial = !state.Serial
			update.Put = append(update.Put, &next)
		}
	}
	if err != nil || update.Put == nil {
		return err
	}
	return o.commit(ctx, checkpoint, update)
}

func (o *openTask) commit(ctx context.Context, checkpoint *connector.Checkpoint, update connector.Update) error {
	if err := o.sink.Save(ctx, update); err != nil {
		return err
	}
	checkpoint.Commit(update)
	return nil
}
