package transform

import (
	"context"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Target implements connector.Reloader.
func (w *wrapper) Target(name record.TableName) string { return w.Reloader.Target(w.target(name)) }

// Survey implements connector.Reloader. A renamed column is followed only if the rules pass both its names through.
func (w *wrapper) Survey(ctx context.Context, earlier []*record.Table, renames map[string]string) ([]string, error) {
	c := w.set.chain(earlier[0].TableName)
	passes := func(column string) bool {
		name, masks, kept := c.trace(column, 0, false)
		return kept && masks == nil && name == column
	}
	renames = maps.Clone(renames)
	maps.DeleteFunc(renames, func(from, to string) bool { return c.merges() || !passes(from) || !passes(to) })
	outputs := w.outputs(earlier)
	if outputs == nil {
		return nil, nil
	}
	// A column that another shard has widened does not have a type of the user's.
	if p, err := w.plan(earlier[len(earlier)-1]); err == nil && p != p.own {
		outputs = append(outputs, p.out)
	}
	return w.Reloader.Survey(ctx, outputs, renames)
}

// BeginReload implements connector.Reloader.
func (w *wrapper) BeginReload(ctx context.Context, plan connector.ReloadPlan, resume bool) error {
	mapped, err := w.mapReload(ctx, plan)
	if err != nil {
		return err
	}
	return w.define(w.set.chain(plan.Table.TableName), func() error { return w.Reloader.BeginReload(ctx, mapped, resume) })
}

// EndReload implements connector.Reloader.
func (w *wrapper) EndReload(ctx context.Context, plan connector.ReloadPlan) error {
	mapped, err := w.mapReload(ctx, plan)
	if err != nil {
		return err
	}
	if plan.Filled && w.set.chain(plan.Table.TableName).skips.retains() {
		// A reload that is not Filled has no record of the rows that it has seen, and so ends without deleting any.
		mapped.Filled = false
		if err := w.Reloader.BeginReload(ctx, mapped, true); err != nil {
			return err
		}
	}
	return w.Reloader.EndReload(ctx, mapped)
}

// DropStaging implements connector.Reloader.
func (w *wrapper) DropStaging(ctx context.Context) error { return w.Reloader.DropStaging(ctx) }

// isReloading reports whether a table is being imported again under its readers. The state may be nil.
func isReloading(state *connector.TableState) bool {
	return state != nil && state.Reload != nil && state.Reload.Filled
}

// mapReload returns the plan in the sink's names. It fails, before the sink's table is altered, if the shards disagree.
func (w *wrapper) mapReload(ctx context.Context, reload connector.ReloadPlan) (connector.ReloadPlan, error) {
	if err := w.checkKeptRows(reload); err != nil {
		return reload, err
	}
	first, others, err := w.among(reload.Table)
	if err != nil {
		return reload, err
	}
	for _, other := range others {
		if problem := w.checkAmong(other, []*plan{first}, true); problem != nil {
			return reload, problem
		}
	}
	p, err := w.reloadPlan(reload.Table)
	if err != nil {
		return reload, err
	}
	if problems := w.checkCascades(p, connector.Selection{}); problems != nil {
		return reload, problems[0]
	}
	reload.Table, reload.Earlier = p.out, w.outputs(reload.Earlier)
	if reload.Within != nil {
		within, ok := p.mapCondition(*reload.Within)
		if !ok { // repartition has checked it, but another shard may have been altered since
			return reload, fault.New("table "+p.source.String(), "the type of a column by which it is partitioned changed while a partition was imported").
				WithFix("run `millrace resync` for it")
		}
		reload.Within = &within
		return reload, nil
	}
	return w.confine(ctx, reload, p.chain)
}

// outsider is an Eraser that can tell whether a table has rows beyond some portions.
type outsider interface {
	HoldsOutside(ctx context.Context, portions []connector.Portion) (bool, error)
}

// confine limits a reload to the rows of its source tables, if tag columns identify those. Otherwise Save has made every table
// that shares the sink's table start over.
func (w *wrapper) confine(ctx context.Context, reload connector.ReloadPlan, c *chain) (_ connector.ReloadPlan, err error) {
	others := slices.DeleteFunc(w.peers(c), func(peer *connector.TableState) bool { return slices.Contains(reload.Sources, peer.Name) })
	reload.Shared = len(others) > 0 || w.sharedWithTasks(c)
	eraser, erasable := w.eraser(c)
	if !erasable {
		if reload.Filled && reload.Shared {
			return reload, inseparable(c, others[0].Name)
		}
		return reload, nil
	}
	for _, name := range reload.Sources {
		portion, err := w.set.chain(name).portion()
		if err != nil {
			return reload, err
		}
		reload.Portions = append(reload.Portions, portion)
	}
	// Rows with other tags belong to other tasks, which still need the table's present columns.
	if table, ok := eraser.(outsider); ok && !reload.Shared {
		reload.Shared, err = table.HoldsOutside(ctx, reload.Portions)
	}
	return reload, err
}
