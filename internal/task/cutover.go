package task

import (
	"context"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/importer"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// Cutover is the work that readies the sink for the applications that now write to the source.
type Cutover struct {
	connector.Cutover
	// Script has all of the work, for the sink's own client.
	Script string
	// Done is when the sink took the source's place, if it has.
	Done time.Time
}

// Cutover changes neither database.
func (t *Task) Cutover(ctx context.Context) (work Cutover, err error) {
	o, err := t.inspect(ctx)
	defer o.close()
	if err != nil {
		return work, err
	}
	if o.sink.CutoverSink == nil || o.source.CutoverSource == nil {
		return work, fault.New("task "+t.Spec.Name, "cutover needs MySQL, MariaDB or PostgreSQL as both the source and the sink").
			WithFix("add the sequences, foreign keys, checks and triggers by hand; the sink's page in docs/ says what it lacks").AsRefusal()
	}
	checkpoint, err := o.loadImported(ctx)
	if err == nil && checkpoint.CutOver.IsZero() {
		err = o.checkUncopied(ctx, checkpoint)
	}
	if err != nil {
		return work, err
	}
	move, reshaped, err := o.describeMove(ctx, checkpoint)
	if err != nil {
		return work, err
	}
	if move.SetAsideBy != nil && checkpoint.CutOver.IsZero() {
		return work, fault.New("task "+t.Spec.Name, "the task %s writes to its source, and has set aside constraints or triggers there, which the sink would lack", move.SetAsideBy[0]).
			WithFix("reset that task, which restores them").AsRefusal()
	}
	if work.Cutover, err = o.sink.CutoverSink.Cutover(ctx, move); err != nil {
		return work, err
	}
	work.ByHand = append(append(reshaped.ByHand, work.ByHand...), move.Unseen...)
	if move.SetAsideBy != nil { // the way back has begun, so the source is no model any more
		work.ByHand = nil
	}
	if checkpoint.WayBack && !o.sinkDriver().HasSlot { // MySQL's accounts have kept their grants, and it has no owners
		work.Grants = nil
	}
	work.Script, work.Done = o.sink.CutoverSink.Script(work.Cutover), checkpoint.CutOver
	return work, nil
}

// loadImported fails unless every table has been copied.
func (o *openTask) loadImported(ctx context.Context) (*connector.Checkpoint, error) {
	checkpoint, err := o.sink.Load(ctx)
	if err == nil && (checkpoint == nil || importer.Unfinished(checkpoint)) {
		err = fault.New("task "+o.Spec.Name, "the task has not finished copying its tables to the sink").WithFix("let it run until it has caught up").AsRefusal()
	}
	return checkpoint, err
}

// describeMove returns the task's tables as the source defines them now. Those that transforms rename or reshape are manual steps instead.
func (o *openTask) describeMove(ctx context.Context, checkpoint *connector.Checkpoint) (move connector.Move, reshaped connector.Cutover, err error) {
	move.Selection, move.CutoverOptions = checkpoint.Selection, o.Spec.Cutover
	for _, state := range checkpoint.States() {
		table, err := o.source.Describe(ctx, state.Name)
		if err != nil {
			return move, reshaped, err
		} else if table == nil || !checkpoint.Selection.Has(state.Name) {
			continue
		}
		move.OwnSchema = move.OwnSchema || state.Ownership != connector.Owned
		mapping, err := o.transforms.Mapping(table)
		if err != nil {
			return move, reshaped, err
		} else if mapping.Table != table && !leavesOutOnlyColumns(checkpoint, table, mapping.Table) {
			reshaped.Leave(state.Name, "prepare the whole table by hand, because transforms rename it or change its columns")
			continue
		}
		converted, err := o.types.Table(mapping.Table)
		if err != nil {
			return move, reshaped, err
		}
		rules, err := o.source.CutoverSource.WriterRules(ctx, state.Name)
		if err != nil {
			return move, reshaped, err
		}
		move.Tables = append(move.Tables, connector.MovingTable{Table: converted.Table, WriterRules: rules})
	}
	move.Objects, err = o.source.CutoverSource.Objects(ctx)
	return move, reshaped, err
}

// leavesOutOnlyColumns reports whether a transform is the way back's own, which leaves out the columns that the sink computes.
func leavesOutOnlyColumns(checkpoint *connector.Checkpoint, table, mapped *record.Table) bool {
	return checkpoint.WayBack && mapped.TableName == table.TableName &&
		!slices.ContainsFunc(mapped.Columns, func(column record.Column) bool { return table.ColumnIndex(column.Name) < 0 })
}

// checkUncopied fails if the source has a new table that the task cannot take, such as one with no replica identity. The task only
// waits for such a table, so the user would otherwise learn of it once the application has stopped.
func (o *openTask) checkUncopied(ctx context.Context, checkpoint *connector.Checkpoint) error {
	names, err := o.source.Tables(ctx)
	if err != nil {
		return err
	}
	plan := connector.Plan{Selection: o.source.Selection(), SourceInstance: o.source.Instance(), ImportOnly: o.Spec.Mode == taskfile.Full}
	for _, name := range names {
		if checkpoint.Tables[name] != nil {
			continue
		}
		table, err := o.source.Describe(ctx, name)
		if err != nil {
			return err
		} else if table != nil {
			plan.Tables = append(plan.Tables, table)
		}
	}
	if plan.Tables == nil {
		return nil
	}
	for _, problem := range o.source.Check(ctx, plan) {
		if !problem.Warning {
			return problem.AsRefusal()
		}
	}
	return nil
}

// Execute runs one of a Cutover's lists in the sink.
func (t *Task) Execute(ctx context.Context, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	sink, err := t.openSink(ctx)
	if err != nil {
		return err
	}
	defer sink.Close()
	return sink.CutoverSink.Execute(ctx, statements)
}

// ReleaseSource drops the replication slot of a task that has been cut over, which would otherwise keep the source's log for ever.
func (t *Task) ReleaseSource(ctx context.Context) error {
	if !t.sourceDriver().HasSlot {
		return nil
	}
	o, err := t.inspect(ctx)
	defer o.close()
	if err != nil {
		return err
	}
	checkpoint, err := o.sink.Load(ctx)
	if err != nil {
		return err
	}
	_, err = o.releaseSource(ctx, checkpoint)
	return err
}

func (t *Task) wasCutOver(checkpoint *connector.Checkpoint) *fault.Problem {
	return fault.New("task "+t.Spec.Name, "it was cut over at %s, and would now overwrite what the application writes to the sink", checkpoint.CutOver.Format(time.RFC3339)).
		WithFix("remove the task; if the application is back on the source, %s", connector.StartOver)
}
