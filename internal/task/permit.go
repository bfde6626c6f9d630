package task

import (
	"context"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// permitted is a sink that refuses every change once Cluster.Permit fails. A partition worker's writes also wait for a
// slot in Task.gate, which all of the node's workers share.
type permitted struct {
	connector.Sink
	task *Task
}

// underLease wraps the sink so that the node's lease is checked before each change.
func (t *Task) underLease(sink connector.Sink) connector.Sink {
	p := permitted{sink, t}
	return connector.Sink{
		Store: p, Writer: p, Schemas: p, Inspector: sink.Inspector, Closer: sink.Closer,
		Queue: sink.Queue, Buffered: sink.Buffered, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: sink.Namer, Shaper: sink.Shaper, Eraser: sink.Eraser, Reloader: sink.Reloader, ColumnChecker: sink.ColumnChecker,
		Identifier: sink.Identifier, Prober: sink.Prober, Auditor: sink.Auditor, CutoverSink: sink.CutoverSink, Accommodator: sink.Accommodator,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: sink.Encoding,
	}
}

func (p permitted) do(change func() error) error {
	if err := p.task.Cluster.Permit(); err != nil {
		return err
	}
	return change()
}

func (p permitted) Write(ctx context.Context, write *connector.Write) error {
	if gate := p.task.gate; gate != nil {
		// Wait for the write's turn before taking a slot in the gate. Otherwise this write could occupy the slot that
		// the earlier write needs, and deadlock.
		if err := write.Turn.Wait(ctx); err != nil {
			return err
		}
		if err := gate.Acquire(ctx, 1); err != nil {
			return err
		}
		defer gate.Release(1)
	}
	return p.do(func() error { return p.Sink.Write(ctx, write) })
}

func (p permitted) Acquire(ctx context.Context, previous int64) (epoch int64, err error) {
	err = p.do(func() (err error) {
		epoch, err = p.Sink.Acquire(ctx, previous)
		return err
	})
	return epoch, err
}

func (p permitted) Save(ctx context.Context, update connector.Update) error {
	return p.do(func() error { return p.Sink.Save(ctx, update) })
}

func (p permitted) Import(ctx context.Context, rows connector.Rows) error {
	return p.do(func() error { return p.Sink.Import(ctx, rows) })
}

func (p permitted) Create(ctx context.Context, table *record.Table, defaults map[string]string, later bool) error {
	return p.do(func() error { return p.Sink.Create(ctx, table, defaults, later) })
}

func (p permitted) Finish(ctx context.Context, table *record.Table) error {
	return p.do(func() error { return p.Sink.Finish(ctx, table) })
}

func (p permitted) Empty(ctx context.Context, name record.TableName) error {
	return p.do(func() error { return p.Sink.Empty(ctx, name) })
}

func (p permitted) Drop(ctx context.Context, name record.TableName) error {
	return p.do(func() error { return p.Sink.Drop(ctx, name) })
}

func (p permitted) Apply(ctx context.Context, ddl *record.DDL) error {
	return p.do(func() error { return p.Sink.Apply(ctx, ddl) })
}
