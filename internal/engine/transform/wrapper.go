package transform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// wrapper is a sink that receives the source's names and tables, and passes the transformed versions to the real sink.
type wrapper struct {
	connector.Sink
	set   *Set
	env   connector.Env
	queue bool

	plans    sync.Map // *record.Table to *plan
	merged   atomic.Pointer[mergedPlans]
	cascades atomic.Pointer[mappedCascades]

	mu     sync.Mutex
	states map[record.TableName]*connector.TableState // as last loaded or saved
}

// ownPlan returns a table's plan without regard to the tables that it is merged with.
func (w *wrapper) ownPlan(table *record.Table) (*plan, error) {
	if known, ok := w.plans.Load(table); ok {
		return known.(*plan), nil
	}
	p, err := w.set.compile(table)
	if err != nil {
		return nil, err
	}
	known, _ := w.plans.LoadOrStore(table, p)
	return known.(*plan), nil
}

func (w *wrapper) target(name record.TableName) record.TableName { return w.set.chain(name).target }

// place returns a key that is equal for source tables that go to the same sink table.
func (w *wrapper) place(name record.TableName) string {
	if namer := w.Namer; namer != nil {
		return namer.SinkName(w.target(name))
	}
	return w.target(name).String()
}

// SinkName implements connector.Namer. Tables that may share a sink table are left to Check.
func (w *wrapper) SinkName(source record.TableName) string {
	if w.set.chain(source).merges() {
		return fmt.Sprintf("%s (from %q)", w.place(source), source)
	}
	return w.place(source)
}

// unmapError replaces the sink's table names in a RecopyError with the source's. It looks among the checkpoint's
// tables and those in more.
func (w *wrapper) unmapError(err error, more ...record.TableName) error {
	recopy, ok := errors.AsType[*connector.RecopyError](err)
	if !ok {
		return err
	}
	names := slices.Clone(more)
	for _, state := range w.known() {
		names = append(names, state.Name)
	}
	names = slices.DeleteFunc(names, func(name record.TableName) bool { return !slices.Contains(recopy.Tables, w.target(name)) })
	if len(names) == 0 {
		return err
	}
	slices.SortFunc(names, record.TableName.Compare)
	return connector.Recopy(recopy.Reason, slices.Compact(names)...)
}

// Fingerprint implements connector.Inspector.
func (w *wrapper) Fingerprint(ctx context.Context, names []record.TableName) (string, error) {
	targets := make([]record.TableName, len(names))
	for i, name := range names {
		targets[i] = w.target(name)
	}
	return w.Sink.Fingerprint(ctx, targets)
}

// Order implements connector.Queue.
func (w *wrapper) Order(table *record.Table) connector.Order {
	queue := w.Queue
	p, err := w.plan(table)
	if err != nil {
		return connector.Total // its first write reports the error
	}
	return queue.Order(p.out)
}

// ProbeSink implements connector.SinkProber.
func (w *wrapper) ProbeSink(ctx context.Context, tables []string, deep bool) (metrics.SinkProbe, error) {
	prober := w.Prober
	if !deep {
		return prober.ProbeSink(ctx, nil, false)
	}
	targets, sources := slices.Clone(tables), map[string]string{}
	for _, state := range w.known() {
		source, target := state.Name.String(), w.target(state.Name).String()
		i := slices.Index(tables, source)
		if i >= 0 {
			targets[i] = target
		}
		if i >= 0 || sources[target] == "" {
			sources[target] = source
		}
	}
	probe, err := prober.ProbeSink(ctx, targets, deep)
	named := []*string{&probe.Lock.Table, &probe.DDL.Table, &probe.Scan.Table}
	for i := range probe.Running {
		named = append(named, &probe.Running[i])
	}
	for i := range targets {
		named = append(named, &targets[i])
	}
	for _, table := range named {
		if source, mapped := sources[*table]; mapped && source != *table {
			if renamed := (metrics.Rename{Table: source, Target: *table}); !slices.Contains(probe.Renamed, renamed) {
				probe.Renamed = append(probe.Renamed, renamed)
			}
			*table = source
		}
	}
	return probe, err
}
