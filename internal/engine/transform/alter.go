package transform

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

func (w *wrapper) alter(ctx context.Context, ddl *record.DDL, t transition) error {
	own := transition{t.before.own, t.after.own}
	switch {
	case ddl.Refills() && (own.after.steps != nil || !t.after.verbatim()), t.before.source != t.after.source && t.before.target == t.after.target:
		return w.recopy("a DDL changed rows that a transform reads", ddl.Names()...)
	case w.AtomicReloads && w.takesFromPeers(t):
		return w.recopy("a DDL dropped a column, or changed the key, in only some of the tables that share a sink table", ddl.Names()...)
	case w.queue, t.before.verbatim() && t.after.verbatim():
		return w.pass(ctx, ddl, []transition{t})
	}
	added, widened, follows := own.changedColumns(ddl)
	// A queue's messages cannot be imported again, but its DDL says what becomes of each column.
	if !follows && ddl.Structural && !t.after.merges() && t.keepsKeys() {
		if lineage, known := t.lineage(ddl.Changes[0]); known {
			mapped := *ddl
			mapped.Changes = []record.TableChange{{Before: t.before.out, After: t.after.out, Lineage: lineage}}
			return w.unmapError(w.Sink.Apply(ctx, &mapped), ddl.Names()...)
		}
	}
	if !follows || (added != nil || widened) && w.Shaper == nil || !t.keepsKeys() {
		return w.recopy("a DDL changed a table that a transform reshapes", ddl.Names()...)
	}
	if w.sharedWithTasks(t.after.chain) && own.respells() {
		return w.recopy("a DDL changed the form of values in a table that other tasks may share", ddl.Names()...)
	}
	_, peers, err := w.among(t.after.in, ddl.Names()...)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(peers, func(peer *plan) bool { return checkAlike(t.after, peer) != nil || !fillsAlike(peer.own, added) }) {
		return w.recopy("after a DDL, the source tables that share a sink table have different columns", ddl.Names()...)
	}
	if added != nil || widened {
		if err := w.alterColumns(ctx, ddl, t, peers, added); err != nil {
			return err
		}
	}
	if reflect.DeepEqual(t.before.out.Indexes, t.after.out.Indexes) {
		return nil
	}
	return w.define(t.after.chain, func() error { return w.Sink.Finish(ctx, t.after.out) })
}

// lineage turns the lineage of the source's columns into that of the sink's. It is not known if a column needs values that the
// sink lacks, as when a rule masks it only under its new name.
func (t transition) lineage(change record.TableChange) (lineage []int, known bool) {
	for _, now := range t.after.columns {
		masked := now.hashed || now.blurred
		if now.from >= 0 && change.Source(now.from) < 0 && !masked {
			lineage = append(lineage, -1)
			continue
		}
		at := slices.IndexFunc(t.before.columns, func(old column) bool {
			if now.from < 0 {
				return old.from < 0 && old.Name == now.Name
			}
			return old.from >= 0 && old.from == change.Source(now.from) && old.hashed == now.hashed && old.blurred == now.blurred
		})
		if at < 0 || (masked || now.from < 0) && (now.Name != t.before.columns[at].Name || !sameType(now.Column, t.before.columns[at].Column)) {
			return nil, false
		}
		lineage = append(lineage, at)
	}
	return lineage, true
}

// alterColumns adds and widens the sink's columns.
func (w *wrapper) alterColumns(ctx context.Context, ddl *record.DDL, t transition, peers []*plan, added []record.Column) error {
	theirs, err := w.Shaper.Shape(ctx, t.after.target)
	if err != nil {
		return err
	}
	// After a crash, the sink may already have the column because the earlier attempt added it.
	shared := w.sharedWithTasks(t.after.chain)
	if !shared && (ddl.Refused || !ddl.SinkChanged) && t.hasStrayColumn(theirs, peers) {
		return w.recopy("a DDL added a column that the sink's table has already", ddl.Names()...)
	}
	had := []*plan{t.before.own}
	for _, peer := range peers {
		had = append(had, peer.own)
	}
	if err := w.define(t.after.chain, func() error { return w.reshape(ctx, t.after, widestOf(had)) }); err != nil {
		return err
	}
	if theirs, err = w.Shaper.Shape(ctx, t.after.target); err != nil || theirs == nil {
		return err
	}
	for _, column := range added {
		if c := theirs.ColumnIndex(column.Name); column.Default != nil && (c < 0 || theirs.Columns[c].Default == nil) {
			return w.recopy("the sink cannot have the default of the new column "+column.Name, ddl.Names()...)
		}
		if shared {
			if err := w.checkFilled(ctx, ddl, t.after, theirs, &column); err != nil {
				return err
			}
		}
	}
	return nil
}

// reshape gives the sink's table the plan's new columns, and retypes those that differ from what it had. It never narrows a
// column that the user or another task has made wider still.
func (w *wrapper) reshape(ctx context.Context, p *plan, had widest) error {
	var retype []string
	var theirs *record.Table
	for _, column := range p.out.Columns {
		if old := had.find(column.Name); old == nil || sameType(*old, column) {
			continue
		}
		if theirs == nil {
			var err error
			if theirs, err = w.Shaper.Shape(ctx, p.target); err != nil {
				return err
			}
		}
		if !hasWider(theirs, column) {
			retype = append(retype, column.Name)
		}
	}
	return w.Shaper.Reshape(ctx, p.out, retype)
}

func hasWider(theirs *record.Table, column record.Column) bool {
	if theirs == nil || theirs.ColumnIndex(column.Name) < 0 {
		return false
	}
	held := theirs.Columns[theirs.ColumnIndex(column.Name)]
	held.Foreign, column.Foreign = "", ""
	unlimited := column.Type == record.TypeDecimal && column.Length == 0
	return held.Type == column.Type && (held.Nullable || !column.Nullable) && !unlimited &&
		evolution.Kept{Old: &column, New: &held}.Widens() && !evolution.Kept{Old: &held, New: &column}.Widens()
}

// changedColumns returns the columns that the sink's table gains, and reports whether any becomes wider. follows is set if those
// are the only changes, and the sink can make them in its existing rows.
func (t transition) changedColumns(ddl *record.DDL) (added []record.Column, widened, follows bool) {
	sourceName := func(p *plan, c int) string {
		if from := p.columns[c].from; from >= 0 {
			return p.in.Columns[from].Name
		}
		return ""
	}
	for i, column := range t.after.out.Columns {
		if old := t.before.out.ColumnIndex(column.Name); old >= 0 {
			changed := !sameType(column, t.before.out.Columns[old])
			if sourceName(t.before, old) != sourceName(t.after, i) || !sameDefault(&t.before.out.Columns[old], &column) || changed && !t.widens(ddl, old, i) {
				return nil, false, false
			}
			widened = widened || changed
			continue
		}
		from := t.after.columns[i].from
		if from < 0 || t.before.in.ColumnIndex(sourceName(t.after, i)) >= 0 || !t.fillsItself(ddl, from) {
			return nil, false, false
		}
		added = append(added, column)
	}
	return added, widened, len(t.after.out.Columns)-len(added) == len(t.before.out.Columns)
}

// widens reports whether retyping the sink's column old to the column now gives it the values that a reload would.
func (t transition) widens(ddl *record.DDL, old, now int) bool {
	narrow, wide := &t.before.out.Columns[old], &t.after.out.Columns[now]
	// An index may refuse the new type, which is why the source has changed it.
	blocks := func(index record.Index) bool {
		return slices.ContainsFunc(index.Parts, func(part record.IndexPart) bool { return part.Column == narrow.Name }) &&
			!slices.ContainsFunc(t.after.out.Indexes, func(kept record.Index) bool { return slices.Equal(kept.Parts, index.Parts) })
	}
	switch c := t.after.columns[now]; {
	case narrow.Name != wide.Name, narrow.Nullable && !wide.Nullable, wide.Generated != "", slices.ContainsFunc(t.before.out.Indexes, blocks):
		return false
	case c.from >= 0 && !c.hashed && !c.blurred:
		return t.keepsValues(ddl, &t.before.in.Columns[t.before.columns[old].from], &t.after.in.Columns[c.from])
	default: // sameRows has shown that the rules compute the same values
		return t.after.widens(now, narrow, wide)
	}
}

// keepsValues reports whether the statement leaves the values of a source column as they were.
func (t transition) keepsValues(ddl *record.DDL, old, now *record.Column) bool {
	// The source may have replaced NULLs, or numbered the zeros.
	refilled := old.Nullable && !now.Nullable || now.AutoIncrement && !old.AutoIncrement
	return !refilled && evolution.Kept{Old: old, New: now}.Doubt(ddl, t.after.in) == nil
}

// readsAlike reports whether the rules get the same results from a source column before and after the statement.
func (t transition) readsAlike(ddl *record.DDL, before, after int) bool {
	old, now := &t.before.in.Columns[before], &t.after.in.Columns[after]
	sameText := old.Type == now.Type && old.Scale == now.Scale && (old.Type != record.TypeDecimal || (old.Length == 0) == (now.Length == 0))
	sameNumber := isExact(old) && isExact(now) && !slices.Contains(t.before.spelled, before)
	return (sameText || sameNumber) && t.keepsValues(ddl, old, now)
}

func isExact(c *record.Column) bool { return c.Type == record.TypeInt || c.Type == record.TypeDecimal }

// sameDefault reports whether two columns have the same constant default, or none, even if one spells it with more zeros.
func sameDefault(a, b *record.Column) bool {
	if a.Default == nil || a.Default.Expression || b.Default == nil || b.Default.Expression {
		return (a.Default == nil || a.Default.Expression) == (b.Default == nil || b.Default.Expression)
	}
	if a.Scale > b.Scale {
		a, b = b, a
	}
	value, err := format.FromText(a.Default.Text, b)
	return a.Default.Text == b.Default.Text || err == nil && value == record.String(b.Default.Text)
}

// fillsAlike reports whether a shard that already has some of the added columns has the same defaults for them. The sink has
// filled every shard's rows from those.
func fillsAlike(peer *plan, added []record.Column) bool {
	return !slices.ContainsFunc(added, func(column record.Column) bool {
		c := peer.out.ColumnIndex(column.Name)
		return c >= 0 && !sameDefault(&peer.out.Columns[c], &column)
	})
}

// fillsItself reports whether a new column is NULL or a constant in all existing rows.
func (t transition) fillsItself(ddl *record.DDL, from int) bool {
	column := t.after.in.Columns[from]
	// The new column may be an excluded column that was renamed, and so already has values.
	if len(t.after.in.Columns) <= len(t.before.in.Columns) || column.Generated != "" || column.AutoIncrement ||
		slices.ContainsFunc(t.before.in.Columns, func(c record.Column) bool { return t.after.in.ColumnIndex(c.Name) < 0 }) {
		return false
	}
	if column.Default == nil {
		return column.Nullable
	}
	_, known := evolution.Fill(ddl, &column)
	return known && !column.Default.Expression && isPortableDefault(&column)
}

// isPortableDefault reports whether a sink that takes the column's default stores it exactly as the source does.
func isPortableDefault(column *record.Column) bool {
	switch text := column.Default.Text; column.Type {
	case record.TypeInt, record.TypeBoolean:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case record.TypeDecimal:
		value, err := format.FromText(text, column)
		return err == nil && value.Text() == text
	case record.TypeEnum:
		return slices.Contains(column.Labels, text)
	case record.TypeText, record.TypeJSON:
		return column.Native != "char" && !strings.Contains(text, "\x00")
	case record.TypeDouble, record.TypeDate:
		return true
	default:
		return false
	}
}

// hasStrayColumn reports whether the sink already has a newly added column that no other table of the task explains.
// The values in such a column may differ from the default.
func (t transition) hasStrayColumn(theirs *record.Table, peers []*plan) bool {
	return theirs != nil && slices.ContainsFunc(t.after.out.Columns, func(column record.Column) bool {
		return t.before.out.ColumnIndex(column.Name) < 0 && theirs.ColumnIndex(column.Name) >= 0 &&
			!slices.ContainsFunc(peers, func(peer *plan) bool { return peer.out.ColumnIndex(column.Name) >= 0 })
	})
}

// keepsKeys reports whether the sink's table keeps its name, key and foreign keys, and loses no unique index. It then
// still finds rows by the same key, and refuses no row that the source accepts.
func (t transition) keepsKeys() bool {
	before, after := t.before.out, t.after.out
	return before.TableName == after.TableName && slices.Equal(t.before.keyNames(), t.after.keyNames()) &&
		reflect.DeepEqual(before.ForeignKeys, after.ForeignKeys) &&
		!slices.ContainsFunc(before.UniqueIndexes(), func(old record.Index) bool {
			return !slices.ContainsFunc(after.UniqueIndexes(), func(index record.Index) bool { return slices.Equal(index.Parts, old.Parts) })
		})
}
