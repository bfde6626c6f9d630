package task

import (
	"context"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
)

// Verify compares the task's source with its sink. It changes neither, and leaves a running task alone.
func (t *Task) Verify(ctx context.Context, options verify.Options) (_ *verify.Report, err error) {
	if driver := t.sinkDriver(); driver.Kind == connector.KindWarehouse && !driver.ReadsBack {
		return nil, fault.New("task "+t.Spec.Name, "its sink is a warehouse, whose rows millrace appends and does not read back").
			WithFix("compare with the warehouse's own SQL; docs/warehouses.md has the query for a table's current state").AsRefusal()
	}
	o, err := t.inspect(ctx)
	defer o.close()
	switch {
	case o.sink.IsWarehouse() && o.sink.Auditor == nil:
		return nil, fault.New("task "+t.Spec.Name, "its tables keep the change log (sink.changeLog: true), and verify compares only current rows").
			WithFix("compare with the query for a table's current state in docs/warehouses.md; " +
				"or verify a task that writes to other tables without sink.changeLog").AsRefusal()
	case o.sink.Store != nil && o.sink.Auditor == nil:
		return nil, t.cannotVerify("sink")
	case err != nil:
		return nil, err
	case o.source.Browser == nil:
		return nil, t.cannotVerify("source")
	}
	verifier := verify.Verifier{Options: options, Source: o.source, Sink: o.sink, Transforms: o.transforms, Types: o.types, SpoolDir: t.SpoolDir}
	if o.sink.Buffered != nil {
		verifier.FlushInterval = t.Env.Settings.Get().WarehouseInterval
	}
	return verifier.Run(ctx)
}

func (t *Task) cannotVerify(end string) error {
	return fault.New("task "+t.Spec.Name, "its %s is a queue or a store of changes, with no tables to compare", end).
		WithFix("compare the databases at the two ends, with `millrace verify --from URL --to URL`").AsRefusal()
}
