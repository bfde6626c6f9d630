package task

import (
	"context"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/importer"
	"millrace/internal/fault"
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
		} else if mapping.Table != table {
			reshaped.Leave(state.Name, "prepare the whole table by hand, because transforms rename it or change its columns")
			continue
		}
		converted, err := o.types.Table(table)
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
	return o.releaseSource(ctx, checkpoint)
}

func (t *Task) wasCutOver(checkpoint *connector.Checkpoint) *fault.Problem {
	return fault.New("task "+t.Spec.Name, "it was cut over at %s, and would now overwrite what the application writes to the sink", checkpoint.CutOver.Format(time.RFC3339)).
		WithFix("remove the task; if the application is back on the source, %s", connector.StartOver)
}
