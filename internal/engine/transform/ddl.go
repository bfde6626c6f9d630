package transform

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

var (
	removesPartition = regexp.MustCompile(`(?i)\b(?:DROP|TRUNCATE)\s+PARTITION\b`)
	copiesDefinition = regexp.MustCompile(`(?i)\bLIKE\b`)
)

// transition is a record.TableChange with the plan of the table before and after the change.
type transition struct{ before, after *plan }

// verbatim reports whether the sink's table has the source's definition, so that the source's SQL can be applied to it.
func (p *plan) verbatim() bool { return p == nil || p.out == p.in && !p.merges() }

// Apply implements connector.Schemas.
func (w *wrapper) Apply(ctx context.Context, ddl *record.DDL) error {
	steps, err := w.transitions(ddl)
	if err != nil || ddl.Ignored {
		return err
	}
	touched := slices.ContainsFunc(steps, func(t transition) bool {
		return t.before != nil && !t.before.untouched() || t.after != nil && !t.after.untouched()
	})
	switch {
	case ddl.Kind == record.CreateTable && !w.queue && w.copiesTransformed(ddl):
		return connector.Recopy("it was created with CREATE TABLE ... LIKE from a table that a transform changes", ddl.Names()...)
	case !touched:
		return w.pass(ctx, ddl, steps)
	case ddl.Partitions != nil && !w.queue:
		return w.repartition(ctx, ddl, steps)
	case ddl.Kind == record.TruncateTable || !slices.ContainsFunc(steps, func(t transition) bool { return t.after != nil }):
		return w.remove(ctx, ddl, steps)
	case ddl.Kind == record.CreateTable:
		return w.createAnew(ctx, ddl, steps[0])
	case slices.ContainsFunc(steps, func(t transition) bool { return t.before == nil }):
		return w.recopy("a DDL moved rows that a transform reads into a new table", ddl.Names()...)
	case ddl.MovesRows && steps[0].before.skips&skipTruncate != 0 && removesPartition.MatchString(ddl.SQL):
		return nil
	case ddl.Kind == record.RenameTable && !slices.ContainsFunc(steps, func(t transition) bool { return !t.sameRows(ddl) || t.after.merges() }):
		return w.pass(ctx, ddl, steps)
	case ddl.Kind == record.AlterTable && len(steps) == 1 && steps[0].sameRows(ddl):
		return w.alter(ctx, ddl, steps[0])
	default:
		return w.recopy("after a DDL, different transforms apply to its rows", ddl.Names()...)
	}
}

func (w *wrapper) transitions(ddl *record.DDL) (steps []transition, err error) {
	for _, change := range ddl.Changes {
		var t transition
		if change.Before != nil {
			t.before, err = w.plan(change.Before)
			if err != nil {
				return nil, err
			}
			w.plans.Delete(change.Before) // so that old versions can be freed
		}
		if change.After != nil {
			// Source tables that share a sink table are altered one by one, so their columns differ until the last has
			// been altered.
			t.after, err = w.vetted(change.After, ddl.Kind == record.CreateTable, ddl.Names()...)
			if err != nil {
				return nil, err
			}
		}
		if err := t.checkConcealed(); err != nil {
			return nil, err
		}
		steps = append(steps, t)
	}
	return steps, nil
}

// checkConcealed keeps a masked or excluded column from reaching the sink after the column or its table has been
// renamed.
func (t transition) checkConcealed() error {
	if t.before == nil || t.after == nil {
		return nil
	}
	gone := slices.IndexFunc(t.before.concealed, func(name string) bool { return !has(t.after.concealed, name) })
	if gone < 0 {
		return nil
	}
	where, hidden := "table "+t.before.source.String(), t.before.concealed[gone]
	if t.before.source != t.after.source {
		return fault.New(where, "a DDL has renamed it to %s, in which no transform hides %s", t.after.source, hidden).
			WithFix("add the new name to the rule's tables, or to source.exclude")
	}
	for _, c := range t.after.columns {
		if c.from >= 0 && !c.hashed && !c.blurred && t.before.in.ColumnIndex(t.after.in.Columns[c.from].Name) < 0 {
			return fault.New(where, "a DDL has removed %s, which a transform hides, and added %s, which no transform hides", hidden, c.Name).
				WithFix("mask or exclude %s too, and keep the old name in the rule", c.Name)
		}
	}
	return nil
}

func (w *wrapper) copiesTransformed(ddl *record.DDL) bool {
	return copiesDefinition.MatchString(ddl.SQL) && slices.ContainsFunc(w.known(), func(state *connector.TableState) bool {
		if state.Table == nil || !strings.Contains(strings.ToLower(ddl.SQL), strings.ToLower(state.Name.Name)) {
			return false
		}
		p, err := w.plan(state.Table)
		return err != nil || !p.verbatim()
	})
}

// sameRows reports whether the rules transform a row in the same way before and after the DDL.
func (t transition) sameRows(ddl *record.DDL) bool {
	if t.after == nil || t.before.skips != t.after.skips || t.before.merges() != t.after.merges() {
		return false
	}
	// Ignore exclude and include, because their effect already shows in the sink table's columns.
	shaping := func(effect string) bool {
		return strings.HasPrefix(effect, `["exclude"`) || strings.HasPrefix(effect, `["include"`)
	}
	before, after := t.before.effects, t.after.effects
	if t.before.source == t.after.source {
		before, after = slices.DeleteFunc(slices.Clone(before), shaping), slices.DeleteFunc(slices.Clone(after), shaping)
	}
	// A generated column whose values are copied may read any other column.
	generated := slices.ContainsFunc(t.before.inputs, func(c int) bool { return t.before.in.Columns[c].Generated != "" })
	for c := range t.before.in.Columns {
		old, now := &t.before.in.Columns[c], t.after.in.ColumnIndex(t.before.in.Columns[c].Name)
		switch {
		case slices.Contains(t.before.inputs, c):
			if now < 0 || !t.readsAlike(ddl, c, now) {
				return false
			}
		case generated && now >= 0 && !t.keepsValues(ddl, old, &t.after.in.Columns[now]):
			return false
		}
	}
	return slices.Equal(before, after)
}

// pass forwards the statement to the sink, with the sink's tables in place of the source's.
func (w *wrapper) pass(ctx context.Context, ddl *record.DDL, steps []transition) error {
	mapped := *ddl
	mapped.Changes, mapped.Children = make([]record.TableChange, len(steps)), w.outputs(ddl.Children)
	for i, t := range steps {
		if t.before != nil {
			mapped.Changes[i].Before = t.before.out
		}
		if t.after != nil {
			mapped.Changes[i].After = t.after.out
		}
		if len(steps) == len(ddl.Changes) && t.before.verbatim() && t.after.verbatim() {
			mapped.Changes[i].Lineage = ddl.Changes[i].Lineage
		} else {
			mapped.MovesRows = ddl.Refills()
		}
	}
	return w.unmapError(w.Sink.Apply(ctx, &mapped), ddl.Names()...)
}

// recopy asks for a new import of the named tables. It adds the tables that share a sink table with them, because that
// sink table's columns may change.
func (w *wrapper) recopy(reason string, names ...record.TableName) error {
	all := slices.Clone(names)
	for _, name := range names {
		for _, peer := range w.peers(w.set.chain(name)) {
			all = append(all, peer.Name)
		}
	}
	slices.SortFunc(all, record.TableName.Compare)
	return connector.Recopy(reason, slices.Compact(all)...)
}

// remove applies a truncate or a drop, or a rename that takes the table out of the task.
func (w *wrapper) remove(ctx context.Context, ddl *record.DDL, steps []transition) error {
	skip, remove := skipDrop, w.Drop
	if ddl.Kind == record.TruncateTable {
		skip, remove = skipTruncate, w.Empty
	}
	var whole []transition
	for _, t := range steps {
		c := t.before.chain
		_, erasable := w.eraser(c)
		peers := slices.DeleteFunc(w.livePeers(c), func(peer *connector.TableState) bool { return slices.Contains(ddl.Names(), peer.Name) })
		switch {
		case c.skips&skip != 0:
		case erasable:
			if err := remove(ctx, c.source); err != nil {
				return err
			}
		case len(peers) == 0:
			whole = append(whole, t)
		case c.skips.retains():
			return inseparable(c, peers[0].Name)
		case w.Reloader != nil, w.AtomicReloads, w.env.Settings.Get().RecopyUnsupported:
			return w.recopy("one of the tables that share a sink table was emptied or dropped", ddl.Names()...)
		default:
			return inseparable(c, peers[0].Name)
		}
	}
	if whole == nil {
		return nil
	}
	return w.pass(ctx, ddl, whole)
}

func (w *wrapper) createAnew(ctx context.Context, ddl *record.DDL, t transition) error {
	kept := t.after.skips&skipDrop != 0
	// For a topic, a CREATE is only an announcement. A warehouse marks the rows under that name as removed, and they
	// may belong to other source tables.
	warehouse := w.IsWarehouse()
	if w.queue && (t.before == nil && !warehouse || !kept && !t.after.merges()) || t.after.verbatim() && !kept {
		return w.pass(ctx, ddl, []transition{t})
	}
	// A reload that cannot tell the shards' rows apart would delete this shard's, unless it takes part.
	if _, erasable := w.eraser(t.after.chain); !erasable && slices.ContainsFunc(w.peers(t.after.chain), isReloading) {
		return connector.Recopy("it was created while the tables that share its sink table are reloaded", ddl.Names()...)
	}
	if t.before != nil && !kept {
		if err := w.Drop(ctx, t.before.source); err != nil {
			return err
		}
	}
	switch content, err := w.Content(ctx, t.after.source); {
	case err != nil:
		return err
	case content == connector.HasRows && !kept:
		return fault.New("table "+t.after.source.String(), "the source has created it, but %s in the sink is not empty", t.after.target.Name).
			WithFix("drop or rename the sink's table, or leave the new one out with source.exclude")
	}
	return w.define(t.after.chain, func() error { return w.create(ctx, t.after, ddl.Defaults, false) })
}
