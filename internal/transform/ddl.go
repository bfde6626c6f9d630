package transform

import (
	"context"
	"reflect"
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

// transition is a record.TableChange, with plans for tables.
type transition struct{ before, after *plan }

// verbatim reports whether the sink's table is the source's own, so that the source's SQL suits it.
func (p *plan) verbatim() bool { return p == nil || p.out == p.in && !p.merges() }

// Apply implements connector.Schemas.
func (w *wrapper) Apply(ctx context.Context, ddl *record.DDL) error {
	steps, err := w.transitions(ddl)
	if err != nil {
		return err
	}
	touched := slices.ContainsFunc(steps, func(t transition) bool {
		return t.before != nil && !t.before.untouched() || t.after != nil && !t.after.untouched()
	})
	switch {
	case ddl.Kind == record.CreateTable && !w.queue && w.copiesTransformed(ddl):
		return connector.Recopy("it was created like a table that a transform changes", ddl.Names()...)
	case !touched:
		return w.pass(ctx, ddl, steps)
	case ddl.Kind == record.TruncateTable || !slices.ContainsFunc(steps, func(t transition) bool { return t.after != nil }):
		return w.remove(ctx, ddl, steps)
	case ddl.Kind == record.CreateTable:
		return w.createAnew(ctx, ddl, steps[0])
	case slices.ContainsFunc(steps, func(t transition) bool { return t.before == nil }):
		return w.recopy("a DDL moved rows that a transform reads into a new table", ddl.Names()...)
	case ddl.MovesRows && steps[0].before.skips&skipTruncate != 0 && removesPartition.MatchString(ddl.SQL):
		return nil
	case ddl.Kind == record.RenameTable && !slices.ContainsFunc(steps, func(t transition) bool { return !t.sameRows() || t.after.merges() }):
		return w.pass(ctx, ddl, steps)
	case ddl.Kind == record.AlterTable && len(steps) == 1 && steps[0].sameRows():
		return w.alter(ctx, ddl, steps[0])
	default:
		return w.recopy("the transforms of its rows change with a DDL", ddl.Names()...)
	}
}

func (w *wrapper) transitions(ddl *record.DDL) (steps []transition, err error) {
	for _, change := range ddl.Changes {
		var t transition
		if change.Before != nil {
			if t.before, err = w.plan(change.Before); err != nil {
				return nil, err
			}
			w.plans.Delete(change.Before) // so that old versions can be freed
		}
		if change.After != nil {
			// Tables that share a sink table are altered one by one, and disagree until the last is.
			if t.after, err = w.vetted(change.After, ddl.Kind == record.CreateTable, ddl.Names()...); err != nil {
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

// checkConcealed keeps a masked or excluded column from showing under a new name, its own or its table's.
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
			return fault.New(where, "a DDL has taken away %s, which a transform hides, and brought %s, which none does", hidden, c.Name).
				WithFix("mask or exclude %s too, beside the old name", c.Name)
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

// sameRows reports whether the rules make the same of a row before and after.
func (t transition) sameRows() bool {
	if t.after == nil || t.before.skips != t.after.skips || t.before.merges() != t.after.merges() {
		return false
	}
	// What an exclude or an include does shows in the columns.
	shaping := func(effect string) bool {
		return strings.HasPrefix(effect, `["exclude"`) || strings.HasPrefix(effect, `["include"`)
	}
	before, after := t.before.effects, t.after.effects
	if t.before.source == t.after.source {
		before, after = slices.DeleteFunc(slices.Clone(before), shaping), slices.DeleteFunc(slices.Clone(after), shaping)
	}
	return slices.Equal(before, after) && !slices.ContainsFunc(t.before.inputs, func(c int) bool {
		now := t.after.in.ColumnIndex(t.before.in.Columns[c].Name)
		return now < 0 || !reflect.DeepEqual(t.before.in.Columns[c], t.after.in.Columns[now])
	})
}

// pass hands the statement down with the sink's tables in it.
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
	}
	return w.unmapError(w.Sink.Apply(ctx, &mapped), ddl.Names()...)
}

// recopy takes along the tables that share a sink table with the named ones, since its columns may change.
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

// remove follows a truncate, a drop, or a move out of the task.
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
		case w.env.Settings.Get().RecopyUnsupported:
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
	if w.queue && (t.before == nil || !kept && !t.after.merges()) || t.after.verbatim() && !kept {
		return w.pass(ctx, ddl, []transition{t})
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
	return w.create(ctx, t.after, ddl.Defaults, false)
}

func (w *wrapper) alter(ctx context.Context, ddl *record.DDL, t transition) error {
	switch {
	case ddl.MovesRows && (t.after.steps != nil || !t.after.verbatim()), t.before.source != t.after.source && t.before.target == t.after.target:
		return w.recopy("a DDL changed rows that a transform reads", ddl.Names()...)
	case w.queue, t.before.verbatim() && t.after.verbatim():
		return w.pass(ctx, ddl, []transition{t})
	}
	added, follows := t.addedColumns()
	shaper, shapes := connector.As[connector.Shaper](w.Sink)
	if !follows || added && !shapes || !t.keepsKeys() {
		return w.recopy("a DDL changed a table that a transform reshapes", ddl.Names()...)
	}
	for _, peer := range w.peers(t.after.chain) {
		if other, err := w.plan(peer.Table); err != nil || checkAlike(t.after, other) != nil {
			return w.recopy("a DDL made the tables that share a sink table disagree", ddl.Names()...)
		}
	}
	if added {
		if err := shaper.Reshape(ctx, t.after.out, nil); err != nil {
			return err
		}
	}
	if reflect.DeepEqual(t.before.out.Indexes, t.after.out.Indexes) {
		return nil
	}
	return w.Sink.Finish(ctx, t.after.out)
}

// addedColumns reports whether the sink's table gains columns, and whether that is all, with values that it can fill in.
func (t transition) addedColumns() (added, follows bool) {
	sourceName := func(p *plan, c int) string {
		if from := p.columns[c].from; from >= 0 {
			return p.in.Columns[from].Name
		}
		return ""
	}
	kept := 0
	for i, column := range t.after.out.Columns {
		if old := t.before.out.ColumnIndex(column.Name); old >= 0 {
			if !reflect.DeepEqual(column, t.before.out.Columns[old]) || sourceName(t.before, old) != sourceName(t.after, i) {
				return false, false
			}
			kept++
			continue
		}
		from := t.after.columns[i].from
		if from < 0 || t.before.in.ColumnIndex(sourceName(t.after, i)) >= 0 || !t.fillsItself(from) {
			return false, false
		}
	}
	return kept < len(t.after.out.Columns), kept == len(t.before.out.Columns)
}

// fillsItself reports whether a new column holds NULL or a constant in the rows that were there.
func (t transition) fillsItself(from int) bool {
	column := t.after.in.Columns[from]
	// The column may be an excluded one, renamed.
	if len(t.after.in.Columns) <= len(t.before.in.Columns) || column.Generated != "" || column.AutoIncrement ||
		slices.ContainsFunc(t.before.in.Columns, func(c record.Column) bool { return t.after.in.ColumnIndex(c.Name) < 0 }) {
		return false
	}
	if column.Default == nil {
		return column.Nullable
	}
	// The default of a TIMESTAMP is in the time zone of the source's session.
	return !column.Default.Expression && column.Type != record.TypeTimestamp
}

// keepsKeys reports whether the sink's table still finds rows as it should, and refuses none.
func (t transition) keepsKeys() bool {
	before, after := t.before.out, t.after.out
	return before.TableName == after.TableName && slices.Equal(t.before.keyNames(), t.after.keyNames()) &&
		reflect.DeepEqual(before.ForeignKeys, after.ForeignKeys) &&
		!slices.ContainsFunc(before.UniqueIndexes(), func(old record.Index) bool {
			return !slices.ContainsFunc(after.UniqueIndexes(), func(index record.Index) bool { return slices.Equal(index.Parts, old.Parts) })
		})
}
