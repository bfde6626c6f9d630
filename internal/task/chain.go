package task

import (
	"context"

	"millrace/internal/connector"
	"millrace/internal/engine/badrows"
	"millrace/internal/engine/columncheck"
	"millrace/internal/engine/ddlpolicy"
	"millrace/internal/engine/spotcheck"
	"millrace/internal/engine/transform"
	"millrace/internal/record"
)

// connectSink opens the sink, and builds the chain of stages that the task writes through. A write passes them in this order:
//
//	bad rows -> transforms -> DDL policy -> type rules -> column checks -> spot checks -> a cluster's lease -> the sink
//
// Bad rows come first, so that they are kept as the source has them. The later stages see the sink's own names and columns.
func (o *openTask) connectSink(ctx context.Context) (err error) {
	policy := badrows.Policy{Keep: o.Spec.BadRows.Keep, Limit: o.Spec.BadRows.Limit}
	o.badRows, err = badrows.Open(o.Dir, o.Connectors.DeadLetterStore(o.Env.Task, o.Dir), policy, o.Env)
	if err != nil {
		return err
	}
	sink, err := o.openTransformed(ctx)
	if err == nil {
		o.sink = o.badRows.Wrap(sink)
	}
	return err
}

// openTransformed builds the chain of connectSink without the bad-row stage.
func (o *openTask) openTransformed(ctx context.Context) (sink connector.Sink, err error) {
	if sink, err = o.openBare(ctx); err != nil {
		return sink, err
	}
	sink, o.samples = spotcheck.Wrap(sink, o.transforms.Target)
	sink = o.types.Wrap(columncheck.Wrap(sink))
	sink = ddlpolicy.Wrap(sink, o.Env, o.transforms.Target)
	sink = o.transforms.Wrap(sink, o.Env)
	o.withRemoved, sink.Store = sink.Store, withoutRemoved{sink.Store}
	return sink, nil
}

// openBare compiles the task's rules, and opens the sink with no stage before it.
func (o *openTask) openBare(ctx context.Context) (sink connector.Sink, err error) {
	if o.transforms, err = transform.New(o.Spec.Transforms); err != nil {
		return sink, err
	}
	if o.types, err = o.compileTypes(o.Spec.Types); err != nil {
		return sink, err
	}
	return o.openSinkWith(ctx, o.sourceTables)
}

// sourceTables is the sink's connector.SinkConfig.SourceTables.
func (o *openTask) sourceTables(ctx context.Context, target record.TableName) (tables []*record.Table, err error) {
	if o.source.Catalog == nil || o.sourceDriver().Kind == connector.KindQueue {
		return nil, nil
	}
	names, err := o.source.Tables(ctx)
	for _, name := range names {
		if o.transforms.Target(name) != target {
			continue
		}
		table, err := o.source.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		if table != nil {
			tables = append(tables, table)
		}
	}
	return tables, err
}

// inspect opens the bare sink and the source, for work that writes no rows. The caller must close the result, even after an error.
func (t *Task) inspect(ctx context.Context) (o *openTask, err error) {
	apart := *t
	apart.logStore = nil // it is the running task's
	o = &openTask{Task: &apart}
	if o.sink, err = o.openBare(ctx); err == nil {
		o.source, err = o.openSource(ctx, o.sink, nil)
	}
	if err == nil {
		o.matchNamesAs(o.source.Selection())
	}
	return o, err
}
