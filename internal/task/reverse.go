package task

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/planner"
)

// Reverse returns the draft of a task that copies the sink's changes back into the source's tables.
func (t *Task) Reverse(ctx context.Context) (*planner.Draft, error) {
	if len(t.Spec.Transforms) > 0 {
		return nil, fault.New("task "+t.Spec.Name, "its transforms cannot be undone, so it has no way back").WithFix("cut over without a way back").AsRefusal()
	}
	o, err := t.inspect(ctx)
	defer o.close()
	if err != nil {
		return nil, err
	}
	checkpoint, err := o.loadImported(ctx)
	if err != nil {
		return nil, err
	}
	// The checkpoint has the tables as they were at the cut-over, even if the way back has altered them since.
	survey := planner.Survey{Spec: t.Spec, Source: t.sourceDriver(), Sink: t.sinkDriver(), Selection: checkpoint.Selection}
	for _, table := range slices.DeleteFunc(checkpoint.Schemas(), func(table *record.Table) bool { return !checkpoint.Selection.Has(table.TableName) }) {
		surveyed, err := o.surveySink(ctx, table)
		if err != nil {
			return nil, err
		}
		survey.Tables = append(survey.Tables, surveyed)
	}
	return survey.Reverse(o.types), nil
}

// BeginVerified fixes the start of a task that has never run, and whose sink is known to have exactly the source's rows. The tables then
// count as its own copies, which it may reload.
func (t *Task) BeginVerified(ctx context.Context) error {
	o, sourceErr, sinkErr := t.connect(ctx)
	defer o.close()
	if err := o.preflight(ctx, sourceErr, sinkErr); err != nil {
		return err
	}
	if _, err := o.sink.Acquire(ctx, 0); err != nil {
		return err
	}
	checkpoint, err := o.resume(ctx)
	if err != nil {
		return err
	}
	head := checkpoint.Head
	head.WayBack = true
	update := connector.Update{Head: &head}
	for _, state := range checkpoint.States() {
		next := *state
		next.Ownership, next.Unimported = connector.Adopted, false
		update.Put = append(update.Put, &next)
	}
	return o.commit(ctx, checkpoint, update)
}

// HasRun reports whether the sink has a checkpoint of the task.
func (t *Task) HasRun(ctx context.Context) (bool, error) {
	sink, err := t.openSink(ctx)
	if err != nil {
		return false, err
	}
	defer sink.Close()
	checkpoint, err := sink.Load(ctx)
	return checkpoint != nil, err
}
