package pipeline

import (
	"context"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// declare creates or alters the sink's table for a source that has no DDL, and checkpoints the table's schema. Each
// step is idempotent, so no Intent is saved first.
func (c *coordinator) declare(ctx context.Context, batch *record.Batch) error {
	declared := batch.Declare
	name := declared.Table.TableName
	if declared.Drop {
		c.Log.Info("dropping a sink table, because a message in the queue says that it was dropped", "table", name.String())
		if err := c.Sink.Drop(ctx, name); err != nil {
			return err
		}
		return c.pass(ctx, batch, connector.Update{Remove: []record.TableName{name}})
	}
	after := &connector.Checkpoint{Tables: connector.AfterDDL(c.checkpoint.Tables, &record.DDL{})}
	// A queue cannot be imported again, so the table is marked Shared, which keeps the task from emptying it.
	after.Tables[name] = &connector.TableState{
		Name: name, Table: declared.Table, Stage: connector.Ready, Unimported: true, Ownership: connector.Shared,
	}
	if problems := connector.Collisions(c.Sink, after.Schemas()); len(problems) > 0 {
		return problems[0]
	}
	var update connector.Update
	groups := dispatch.CascadeGroups(after.Schemas())
	for _, state := range after.States() {
		if ordered := !groups.CanMerge(state.Table); state.Name == name || ordered && !state.Ordered {
			next := *state
			next.Ordered = ordered || !c.Settings.Get().HotKeyMerge
			update.Put = append(update.Put, &next)
		}
	}
	var err error
	if c.Share != nil {
		err = c.Share(ctx, batch, update.Put)
	} else {
		err = c.prepare(ctx, declared)
	}
	if err != nil {
		return err
	}
	return c.pass(ctx, batch, update)
}

func (c *coordinator) prepare(ctx context.Context, declared *record.Declare) error {
	name := declared.Table.TableName
	if c.checkpoint.Tables[name] == nil && c.Claim != nil {
		if _, err := c.Claim(ctx, name); err != nil {
			return err
		}
	}
	if err := Reshape(ctx, c.Env, c.Sink, declared); err != nil || !declared.Empty {
		return err
	}
	c.Log.Info("emptying a sink table, because a message in the queue says that it was truncated", "table", name.String())
	return c.Sink.Empty(ctx, name)
}

// pass saves the update, and moves the checkpoint to the end of the batch.
func (c *coordinator) pass(ctx context.Context, batch *record.Batch, update connector.Update) error {
	update.Head = c.head()
	update.Head.Position = batch.End
	if err := c.save(ctx, update); err != nil {
		return err
	}
	c.finishBatch()
	c.acknowledge(true)
	return nil
}

// Reshape creates or alters the sink's table to match a table that the stream has declared. It is idempotent.
func Reshape(ctx context.Context, env connector.Env, sink connector.Sink, declared *record.Declare) error {
	shaper := sink.Shaper
	switch {
	case shaper == nil:
		return sink.Create(ctx, declared.Table, nil, false)
	case declared.Shape == nil:
		return nil
	default:
		env.Log.Info("creating or altering a sink table to match the columns in its messages", "table", declared.Table.String(), "columns", len(declared.Shape.Columns))
		return shaper.Reshape(ctx, declared.Shape, declared.Retype)
	}
}

// cannotFollow is the error for a queue's DDL message that only a new import of its table could carry out.
func cannotFollow(ddl *record.DDL, reason string) error {
	return fault.New("table "+ddl.Names()[0].String(), "the task cannot follow %.300q: %s, and a queue cannot be imported again", ddl.SQL, reason).
		WithFix("give the sink's table the columns and values that it should have after the statement, and pass the message with ddl.%s: ignore", ddl.Kind)
}
