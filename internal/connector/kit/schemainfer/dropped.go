package schemainfer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// A column is dropped from the sink only on certain evidence: a DDL message, or a millrace producer's header that no longer has
// it. Rows alone are none, since a renamed column looks the same in them, and the sink has the only copy of its values.

// Waits reports whether Take has left the message untaken, until the steps of NextDDL are done. Take must then get it again.
func (p *Parsed) Waits() bool { return p.waits }

// dropUndescribed drops the columns that the message's HeaderTable shows to be gone, as a DDL message would.
func (in *Intake) dropUndescribed(ctx context.Context, p *Parsed) error {
	described := p.described
	if described == nil || described.Merged || in.config.Target == nil || in.config.Partition != "" {
		return nil
	}
	name, at := described.TableName, in.momentOf(p)
	lacks := func(c record.Column) bool { return described.ColumnIndex(c.Name) < 0 }
	if in.stored[name] == nil || !in.config.Selection.Has(name) || !slices.ContainsFunc(in.stored[name].Columns, lacks) {
		return nil
	}
	t, err := in.draft(ctx, name)
	if err != nil || at.Run.Task == "" || t.shared() || t.First.Run.Task != at.Run.Task {
		return err
	}
	var edits ddl.Edits
	var clauses []string
	for _, c := range t.columns {
		if !c.used || !lacks(c.Column) || hasName(t.Stale, c.Name) || hasName(t.keyColumns(), c.Name) || !at.after(t.since(c.Name)) {
			continue
		}
		if in.described[name.String()].after(at) {
			return fault.BadRow(t.problem("the source has dropped column %s and added it again, and rows with the new column have overtaken this one", c.Name).
				WithFix("have the producer send the table again, with `millrace resync`, and set this message aside with badRows: keep"))
		}
		edits.Columns, clauses = append(edits.Columns, ddl.ColumnEdit{Old: c.Name}), append(clauses, "DROP COLUMN "+c.Name)
	}
	if clauses == nil {
		return nil
	}
	s := &statement{sourceTable{name, ""}, name.DB, fmt.Sprintf("ALTER TABLE %s %s", name, strings.Join(clauses, ", "))}
	x := &translation{Intake: in, statement: s, p: p, own: true}
	if err := x.edit(ctx, t, edits, nil); err != nil || len(in.queue) > 0 || x.steps == nil {
		return err
	}
	in.ddl.Steps, in.state, p.waits = x.steps, nil, true
	return nil
}

// clearDroppedDefaults takes the default from each column that only a late header has. The source has dropped that column since,
// and adding it to the sink would give the default to the newer rows.
func (in *Intake) clearDroppedDefaults(t *table, p *Parsed) {
	_, known := t.historyOf(&p.message)
	sole := known && !t.shared() && !p.described.Merged
	if !sole && in.config.Options.Omitted != connector.OmitsNulls || !in.described[t.name.String()].after(in.momentOf(p)) {
		return
	}
	for i := range p.described.Columns {
		if c := &p.described.Columns[i]; t.stored != nil && t.column(c.Name) == nil {
			c.Nullable, c.Default = true, nil
		}
	}
}

// noteDescribed remembers the moment of a table's newest header, where an older one may still follow it.
func (in *Intake) noteDescribed(name record.TableName, p *Parsed) {
	if !in.unordered() || in.config.Target == nil || in.config.Partition != "" {
		return
	}
	if newest, known := in.described[name.String()]; !known || in.momentOf(p).after(newest) {
		in.described[name.String()], in.state = in.momentOf(p), nil
	}
}

// keepDropped notes the columns that a statement drops and the sink keeps, so that later rows get no value for them.
func (x *translation) keepDropped(ctx context.Context, t *table, edits ddl.Edits) error {
	for _, e := range edits.Columns {
		if c := t.column(e.Old); c != nil && c.used && e.New == "" {
			t.noteStale(c.Name)
		}
	}
	if t.stored == nil || !x.learned(t) {
		return nil
	}
	return x.commit(ctx, t, x.newVersion(t))
}

func (n *rowNotes) noteStale(column string) {
	if !hasName(n.Stale, column) {
		n.Stale = append(slices.Clip(n.Stale), column)
	}
}

// mayDrop reports whether the sink can drop a column now. With several partitions it can, since late rows lose their field. But
// it must not if a later message has had the column, which the source has then added again, nor if other writers may have it.
func (a *alteration) mayDrop(column string) bool {
	if a.before.Merged || a.before.shared() {
		return false
	}
	if a.ordered || a.config.Partition != "" {
		return a.ordered
	}
	at := a.momentOf(a.p)
	return !a.before.since(column).after(at) && !a.described[a.before.name.String()].after(at)
}
