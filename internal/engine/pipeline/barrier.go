package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// barrierBefore returns the step that must run before the batch's changes go to the dispatcher, or nil. The step is a
// barrier: it runs only when no write is in flight.
func (c *coordinator) barrierBefore(batch *record.Batch, values *settings.Values) func(context.Context) error {
	if batch.Recopy != nil {
		return func(ctx context.Context) error {
			if err := c.DDL.Permits(batch.Recopy); err != nil {
				return err
			}
			return c.recopy(ctx, *batch.Recopy, nil)
		}
	}
	if batch.DDL != nil {
		return func(ctx context.Context) error { return c.applyDDL(ctx, batch) }
	}
	if batch.Declare != nil {
		return func(ctx context.Context) error { return c.declare(ctx, batch) }
	}
	if c.shuffler != nil {
		if c.shuffler.Buckets() == values.BucketSize {
			return nil
		}
		return func(context.Context) error { return nil } // every barrier ends by creating a new dispatcher
	}
	moved := c.routes.voluntary(c.admitted.Next, values.HotKeyMerge)
	if moved == nil {
		state, ahead := c.routes.forced(batch.Changes)
		if state == nil {
			return nil
		}
		if ahead {
			request := record.Recopy{
				Tables: []record.TableName{state.Name},
				Reason: "the source logged a partial row image, and the sink may already have a newer version of that row",
			}
			return func(ctx context.Context) error {
				return c.recopy(ctx, request, func(s *connector.TableState) { s.PartialImages = true })
			}
		}
		c.Log.Info("partial row images: the table's changes now apply one by one", "table", state.Name.String())
		moved = append(moved, state)
	}
	return func(ctx context.Context) error { return c.save(ctx, connector.Update{Head: c.head(), Put: moved}) }
}

func (c *coordinator) crossBarrier(ctx context.Context) error {
	c.Metrics.Barrier.Start()
	defer c.Metrics.Barrier.Stop()
	// The dispatcher is about to be replaced, and whatever it held would be lost.
	if held := c.dispatcher.Held(); held > 0 {
		return fmt.Errorf("internal error: the dispatcher still holds %d rows at a barrier", held)
	}
	// A change of schema moves the checkpoint.
	if b := c.batch; b != nil && (b.DDL != nil || b.Declare != nil || b.Recopy != nil) {
		if err := c.flush(ctx, metrics.BarrierFlush); err != nil {
			return err
		}
	}
	if err := c.barrier(ctx); err != nil {
		return err
	}
	c.barrier = nil
	c.newDispatcher()
	return nil
}

// recopy marks tables to be imported again, and ends the stream. The stream later resumes at this position, and skips
// the changes that the new copies already contain.
func (c *coordinator) recopy(ctx context.Context, request record.Recopy, adjust func(*connector.TableState)) error {
	update := connector.Update{Head: c.head()}
	request.Tables = slices.DeleteFunc(slices.Clone(request.Tables), func(name record.TableName) bool {
		return !c.checkpoint.Selection.Has(name)
	})
	for _, name := range request.Tables {
		state := c.checkpoint.Restart(name)
		if state.Ownership == connector.Shared {
			return connector.CannotRecopy(name, request.Reason)
		}
		if adjust != nil {
			adjust(state)
		}
		update.Put = append(update.Put, state)
	}
	for _, name := range request.Tables {
		c.Log.Warn("importing a table again", "table", name.String(), "reason", request.Reason)
	}
	if err := c.save(ctx, update); err != nil {
		return err
	}
	return ErrRecopy
}

// applyDDL records the intent, runs the statement, and checkpoints the new schemas.
func (c *coordinator) applyDDL(ctx context.Context, batch *record.Batch) error {
	if c.OnDDL != nil {
		c.OnDDL(batch.DDL)
		defer c.OnDDL(nil)
	}
	if stop := c.DDL.Stops(batch.DDL); stop != nil {
		return cmp.Or(c.awaitOperator(ctx, batch.DDL), stop)
	}
	if c.SinkIDs != nil {
		if err := c.SinkIDs.Check(ctx, batch.DDL.Names()); err != nil {
			return err
		}
	}
	var messages connector.WriteBuffer
	if c.Sink.IsTransactional() {
		messages = c.Sink.Buffered.NewBuffer()
		defer messages.Release()
	}
	var update connector.Update
	var byHand bool
	verdict, err := c.DDL.Judge(ctx, c.Sink, c.checkpoint, batch.DDL)
	if err == nil {
		update, err = c.planDDL(batch.DDL, verdict.Tables, batch.End)
	}
	if err == nil {
		ctx := connector.WithBuffer(ctx, messages)
		err = verdict.Enact(ctx, c.Sink, c.Log, func(ddl *record.DDL) (err error) {
			byHand, err = c.runDDL(ctx, ddl, batch.End.Next)
			return err
		})
	}
	reads := errors.Is(err, connector.ErrRowsUnknown)
	if reads {
		err = c.planRead(&update, batch.DDL, verdict)
	}
	if recopy, ok := errors.AsType[*connector.RecopyError](err); ok {
		if batch.DDL.Structural {
			return cannotFollow(batch.DDL, recopy.Reason)
		}
		// The sink's tables may have the old schema or the new one, so they must be created again.
		return c.recopy(ctx, recopy.Recopy, func(s *connector.TableState) { allowForBothShapes(s, batch.DDL) })
	}
	if err == nil {
		err = c.recordSinkIDs(ctx, batch.DDL, update.Put, byHand)
	}
	if err != nil {
		return err
	}
	update.Buffer = messages
	if err := c.save(ctx, update); err != nil {
		return err
	}
	c.Metrics.DDLs.Add(1)
	if batch.Applied != nil {
		close(batch.Applied)
	}
	c.finishBatch()
	c.acknowledge(true)
	if verdict.Imports || reads || byHand && c.SinkIDs != nil {
		return ErrRecopy
	}
	return nil
}

// recordSinkIDs records the new ids of the tables that the statement has replaced or rebuilt. Tables that an operator
// changed by hand are marked for comparison with the source, because the right schema does not prove the right rows: a
// column may have been dropped and added again.
func (c *coordinator) recordSinkIDs(ctx context.Context, ddl *record.DDL, states []*connector.TableState, byHand bool) error {
	if c.SinkIDs == nil {
		return nil
	}
	names := ddl.Names()
	var changed []*connector.TableState
	for _, state := range states {
		if state.Table != nil && slices.Contains(names, state.Name) {
			if byHand {
				state.SinkID = connector.Replaced
			}
			changed = append(changed, state)
		}
	}
	return c.SinkIDs.Refresh(ctx, changed)
}

// allowForBothShapes notes in the state of a table that starts over that the sink may or may not have followed the statement.
func allowForBothShapes(state *connector.TableState, ddl *record.DDL) {
	if state.Table == nil {
		return
	}
	state.Table = new(*state.Table)
	state.Table.Definition = ""
	for _, step := range ddl.Changes {
		if state.Reload == nil || step.Before == nil || step.After == nil || step.After.TableName != state.Name {
			continue
		}
		state.Reload.Earlier = append(slices.Clip(state.Reload.Earlier), step.After)
		if step.Before.TableName == state.Name {
			state.Reload.Renames = step.Renames()
		}
	}
}

// planDDL returns the checkpoint update to save once the statement has run.
func (c *coordinator) planDDL(ddl *record.DDL, tables map[record.TableName]*connector.TableState, end record.Position) (connector.Update, error) {
	after := &connector.Checkpoint{Head: c.checkpoint.Head, Tables: tables}
	schemas := after.Schemas()
	if problems := dispatch.Unfit(c.Sink, schemas, after.Selection); len(problems) > 0 {
		return connector.Update{}, problems[0]
	}

	head := c.head()
	head.Position, head.Defaults, head.Intent = end, ddl.Defaults, nil
	update := connector.Update{Head: head}
	groups := dispatch.CascadeGroups(schemas)
	for name, state := range after.Tables {
		if group := groups[name]; end.Next.Before(state.From.Max(state.Settled)) && !slices.Equal(group, c.routes.groups[name]) {
			return update, connector.Recopy("a cascading foreign key changed while the table was being imported",
				slices.Concat(c.selectedNames(ddl), []record.TableName{name})...)
		}
		if state.Table != nil && !state.Ordered && !groups.CanMerge(state.Table) {
			ordered := *state
			ordered.Ordered = true
			state = &ordered
		}
		if state != c.checkpoint.Tables[name] {
			update.Put = append(update.Put, state)
		}
	}
	for name := range c.checkpoint.Tables {
		switch {
		case after.Tables[name] != nil:
		case len(head.Lanes) > 0: // keep the name, so that a lane that is behind skips the table's old changes
			update.Put = append(update.Put, &connector.TableState{Name: name, Stage: connector.Ready})
		default:
			update.Remove = append(update.Remove, name)
		}
	}
	return update, nil
}
