package schemainfer

import (
	"context"
	"maps"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// draft returns a copy of the table that the caller may change. The sink is asked about a table only once, since afterwards it
// lags behind the declarations.
func (in *Intake) draft(ctx context.Context, name record.TableName) (*table, error) {
	if len(in.problems) > 0 {
		return nil, in.problems[0]
	}
	t := in.tables[name]
	if t == nil {
		var err error
		if t, err = in.open(ctx, record.TableName{DB: strings.Clone(name.DB), Name: strings.Clone(name.Name)}); err != nil {
			return nil, err
		}
	}
	draft := t.clone()
	in.mu.RLock()
	floor := in.reread[name]
	in.mu.RUnlock()
	if floor != nil && !draft.missing {
		for _, c := range floor.Columns {
			if known := draft.column(c.Name); known == nil {
				draft.columns, draft.incomplete = append(draft.columns, column{Column: c}), true
			} else if known.ours {
				in.widen(draft, known, c)
			}
		}
	}
	return draft, nil
}

func (in *Intake) open(ctx context.Context, name record.TableName) (*table, error) {
	if err := checkName(name.Name); err != nil {
		return nil, fault.BadRow(fault.New("", "%.80q cannot be a table's name: %v", name.Name, err).
			WithFix("leave it out with source.exclude, or set source.table if it is the topic's name"))
	}
	if name.DB != in.config.Topic {
		if err := checkName(name.DB); err != nil {
			return nil, fault.BadRow(fault.New("", "%.80q cannot be a database's name: %v", name.DB, err).WithFix("leave it out with source.exclude"))
		}
	}
	if len(in.tables) >= maxTables {
		// Tables that only bad messages have named must not count towards the limit.
		maps.DeleteFunc(in.tables, func(_ record.TableName, t *table) bool { return t.stored == nil })
	}
	if in.stored[name] == nil && len(in.stored) >= maxTables {
		return nil, fault.BadRow(fault.New("table "+name.String(), "the task already has %d tables, which is the limit", maxTables).
			WithFix("divide the tables between tasks with source.tables"))
	}
	var held *record.Table
	if in.config.Target != nil {
		var err error
		if held, err = in.config.Target.Shape(ctx, name); err != nil {
			return nil, err
		}
		if held != nil && in.catalog == nil {
			shapes, err := in.config.Target.Shapes(ctx)
			if err != nil {
				return nil, err
			}
			in.catalog = append([]*record.Table{}, shapes...)
		}
	}
	t := in.reconcile(name, held)
	if in.unordered() {
		if err := in.vetTable(t); err != nil {
			return nil, err
		}
	}
	in.tables[name] = t
	return t, nil
}

// reconcile joins what the sink holds, if anything, with what the checkpoint says.
func (in *Intake) reconcile(name record.TableName, held *record.Table) *table {
	stored, claim := in.stored[name], in.claims[name]
	t := &table{name: name, rowNotes: claim.rowNotes, stored: stored, made: claim.Made, described: claim.Described}
	switch {
	case held != nil:
		t.indexes, t.foreignKeys = held.Indexes, held.ForeignKeys
		for _, c := range held.Columns {
			t.columns = append(t.columns, column{Column: c, ours: hasName(claim.Spare, c.Name), looseCollation: looseCollation(&c)})
		}
		// The sink's key must be in every message, unless the sink numbers or computes it.
		for _, name := range partNames(held.KeyIndex()) {
			if c := t.column(name); !c.AutoIncrement && (c.Default == nil || !c.Default.Expression) {
				t.use(name)
			}
		}
	case stored == nil || claim.Pending:
		return &table{name: name, made: true, missing: true}
	default:
		t.made, t.missing, t.lost = true, in.config.Target != nil, in.config.Target != nil
		if key := partNames(stored.KeyIndex()); key != nil {
			t.indexes = []record.Index{primaryKey(key)}
		}
	}
	if stored != nil {
		// An older checkpoint has no notes, but a table from a header has the source's collation or a binary one.
		t.SourceIgnoresCase = t.SourceIgnoresCase || t.described && keyIgnoresCase(stored)
		t.key = partNames(stored.KeyIndex())
		for _, c := range stored.Columns {
			t.recall(c, held == nil || claim.Made != hasName(claim.Except, c.Name))
		}
	}
	for _, declared := range in.declaredFor(name) {
		if c := t.column(declared.Name); c != nil && c.ours && !t.described {
			c.declared = true
			if !c.used && c.Type != declared.Type {
				c.Column = declared.Column // a sink may describe it more weakly
			}
			in.widen(t, c, declared.Column)
		}
	}
	return t
}

// recall restores a column from the checkpoint. For a column that the task created, the checkpoint's type is more exact than
// that of a sink with few types. But the checkpoint records all text as UTF-8, so the character set comes from the sink.
func (t *table) recall(stored record.Column, ours bool) {
	c := t.column(stored.Name)
	if c == nil && hasName(t.Stale, stored.Name) {
		return
	}
	if c == nil {
		t.columns, t.incomplete = append(t.columns, column{Column: stored, ours: ours, used: true}), true
		return
	}
	if t.use(c.Name); ours {
		if c.Type == record.TypeText && stored.Type == record.TypeText && c.Charset != utf8mb4 {
			stored.Charset, stored.Collation = c.Charset, c.Collation
		}
		stored.Generated = c.Generated
		c.Column, c.ours = stored, true
	}
}
