package sqlite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/alterplan"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

var mapping alterplan.Mapping = func(_ *record.Table, column *record.Column) alterplan.SinkColumn {
	return alterplan.SinkColumn{Name: column.Name, Type: declaredType(column), NotNull: refusesNull(column)}
}

func (read reader) sinkColumns(ctx context.Context, table string) (present []alterplan.SinkColumn, err error) {
	columns, err := read.columns(ctx, table)
	for _, c := range columns {
		present = append(present, alterplan.SinkColumn{Name: c.name, Type: c.declared, NotNull: c.notNull})
	}
	return present, err
}

// Survey implements reload.Alterer.
func (s *Sink) Survey(ctx context.Context, earlier []*record.Table, renames map[string]string) ([]string, error) {
	table := earlier[0].Name
	present, err := reader(s.file.Read).sinkColumns(ctx, table)
	var statements []string
	for i, column := range present {
		to, renamed := renames[column.Name]
		if renamed && !slices.ContainsFunc(present, func(c alterplan.SinkColumn) bool { return c != column && strings.EqualFold(c.Name, to) }) {
			statements = append(statements, "ALTER TABLE "+quote(table)+" RENAME COLUMN "+quote(column.Name)+" TO "+quote(to))
			present[i].Name = to
		}
	}
	if err == nil && statements != nil {
		err = s.define(ctx, statements...)
	}
	return mapping.UserTyped(earlier, present), err
}

// Loosen implements reload.Alterer. If the old values do not suit a new type, the column has no type until Tighten.
func (s *Sink) Loosen(ctx context.Context, plan connector.ReloadPlan) error {
	err := s.edit(ctx, func(e editor) error { return e.loosen(ctx, plan, declaredType) })
	if _, refused := errors.AsType[*fault.Problem](err); refused && !fault.IsTransient(err) {
		err = s.edit(ctx, func(e editor) error { return e.loosen(ctx, plan, func(*record.Column) string { return "" }) })
	}
	return err
}

func (e editor) loosen(ctx context.Context, plan connector.ReloadPlan, typeOf func(*record.Column) string) error {
	table := plan.Table.Name
	present, err := e.sinkColumns(ctx, table)
	if len(present) == 0 {
		return err
	}
	r := mapping.Reshape(plan, present)
	for _, column := range r.Added {
		added := *column
		clause, _ := defaultClause(column)
		added.Nullable = added.Nullable || clause == "" || plan.Shared
		if err := e.addColumn(ctx, table, &added, clause); err != nil {
			return err
		}
	}
	stale, _ := alterplan.ChangedIndexes(plan, createIndexes)
	for _, earlier := range plan.Earlier {
		for _, index := range indexes(earlier) {
			if slices.Contains(stale, index.create(earlier)) {
				err = cmp.Or(err, e.run(ctx, "DROP INDEX IF EXISTS "+index.name))
			}
		}
	}
	outdated := outdatedKey(plan.Earlier, plan.Table)
	if plan.Shared {
		outdated = func([]string) bool { return false }
	}
	if err = cmp.Or(err, e.relaxIndexes(ctx, table, outdated)); err != nil {
		return err
	}
	key, err := e.key(ctx, table)
	if err != nil {
		return err
	}
	if plan.Whole { // the old rows need the old key until they are replaced
		r.Dropped = slices.DeleteFunc(r.Dropped, func(name string) bool { return containsName(key, quote(name)) })
	}
	return e.alter(ctx, table, r.Dropped, func(t *tableSQL) {
		t.removeKeys("UNIQUE", outdated)
		for _, name := range r.Relaxed {
			t.column(name).setNotNull(false)
		}
		for _, column := range r.Retyped {
			t.setType(column.Name, typeOf(column))
		}
		if !plan.Filled && changesKey(plan, key) {
			t.setKey(keyNames(plan.Table))
		}
	})
}

// changesKey reports whether the source has changed its key, and the sink's primary key has yet to follow.
func changesKey(plan connector.ReloadPlan, key []string) bool {
	same := func(key []string) bool { return slices.EqualFunc(key, keyNames(plan.Table), strings.EqualFold) }
	return !plan.Shared && !same(key) && slices.ContainsFunc(plan.Earlier, func(t *record.Table) bool { return !same(keyNames(t)) })
}

// reorders reports whether the source has moved a column, or added one before the end.
func reorders(plan connector.ReloadPlan) bool {
	return !plan.Shared && slices.ContainsFunc(plan.Earlier, func(earlier *record.Table) bool {
		return isReordered(plan.Table, func(c int) int { return earlier.ColumnIndex(plan.Table.Columns[c].Name) })
	})
}

// Tighten implements reload.Alterer.
func (s *Sink) Tighten(ctx context.Context, plan connector.ReloadPlan) error {
	return s.edit(ctx, func(e editor) error { return e.tighten(ctx, plan) })
}

func (e editor) tighten(ctx context.Context, plan connector.ReloadPlan) error {
	table := plan.Table.Name
	present, err := e.sinkColumns(ctx, table)
	if len(present) == 0 {
		return err
	}
	key, err := e.key(ctx, table)
	if err != nil {
		return err
	}
	fixed, err := e.hasFixedOrder(ctx, table)
	if err != nil {
		return err
	}
	r := mapping.Reshape(plan, present)
	err = e.alter(ctx, table, r.Dropped, func(t *tableSQL) {
		if reorders(plan) && !fixed {
			t.orderAs(plan.Table)
		}
		for _, column := range r.Retyped {
			t.setType(column.Name, declaredType(column))
		}
		for _, column := range r.Required {
			t.column(column.Name).setNotNull(true)
		}
		for _, earlier := range plan.Earlier {
			for _, old := range earlier.Columns {
				if c, inSink := plan.Table.ColumnIndex(old.Name), t.column(old.Name); c >= 0 && inSink != nil && !plan.Shared {
					inSink.followDefault(&old, &plan.Table.Columns[c])
				}
			}
		}
		if changesKey(plan, key) {
			t.setKey(keyNames(plan.Table))
		}
	})
	if err != nil {
		return err
	}
	_, fresh := alterplan.ChangedIndexes(plan, createIndexes)
	return e.run(ctx, fresh...)
}

// CreateStaging implements reload.Stager.
func (s *Sink) CreateStaging(ctx context.Context, staging *record.Table, like record.TableName) error {
	return s.define(ctx, "CREATE TABLE "+s.dialect.Table(staging.TableName)+" AS SELECT "+columnList(staging)+" FROM "+s.dialect.Table(like)+" LIMIT 0")
}

func columnList(table *record.Table) string {
	names := make([]string, len(table.Columns))
	for i := range names {
		names[i] = quote(table.Columns[i].Name)
	}
	return strings.Join(names, ", ")
}

// StagingTables implements reload.Stager.
func (s *Sink) StagingTables(ctx context.Context, prefix string) ([]string, error) {
	own := s.dialect.bookkeeping + "_"
	rows, err := s.file.Read(ctx, "SELECT substr(name, length(?) + 1) FROM sqlite_schema WHERE type = 'table' AND instr(name, ?) = 1", own, own+prefix)
	if isMissing(err) {
		return nil, nil
	}
	return slices.Concat(rows...), err
}

// Sweep implements reload.Stager. Without the index, SQLite would scan the staging table once for each row.
func (s *Sink) Sweep(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) (int64, error) {
	var index sqlsink.Statement
	index.Text("CREATE INDEX IF NOT EXISTS ", s.dialect.BookkeepingTable(staging.Name+":key"), " ON ", s.dialect.Table(staging.TableName),
		" (", columnList(staging), ")")
	return s.RunFenced(ctx, index, s.SweepStatement(plan, staging))
}

// Pairing implements reload.Stager.
func (s *Sink) Pairing(ctx context.Context, table *record.Table) (sqlsink.Pairing, error) {
	pairing := sqlsink.Pairing{Digest: quotedValues}
	columns, err := s.columns(ctx, table.Name)
	for _, c := range columns {
		holds := quote(c.name) + " IS NOT NULL"
		if c.fallback != "" {
			holds += " AND " + quote(c.name) + " IS NOT (" + c.fallback + ")"
		}
		if !c.generated {
			pairing.Stored = append(pairing.Stored, sqlsink.OwnColumn{Name: c.name, HoldsValue: holds})
		}
	}
	return pairing, err
}

// quotedValues stands in for a digest, which SQLite lacks. It joins halves, since an expression's depth is limited.
func quotedValues(columns []*record.Column) string {
	if half := len(columns) / 2; half > 0 {
		return "(" + quotedValues(columns[:half]) + "||','||" + quotedValues(columns[half:]) + ")"
	}
	name := quote(columns[0].Name)
	return "iif(typeof(" + name + ")='text','t'||hex(" + name + "),quote(" + name + "))" // quote ends a text at its first NUL
}

// Replace implements reload.Stager. The table takes its new key while it is empty, which readers do not see.
func (s *Sink) Replace(ctx context.Context, replacement *sqlsink.Replacement) error {
	plan := replacement.Plan
	insertions := s.Insertions(replacement, plan.Table)
	// A resumed import may have staged a row twice. The copy that has the owner's values is inserted first, and must stay.
	if last := &insertions[len(insertions)-1]; len(insertions) > 1 {
		last.Text(" ON CONFLICT DO NOTHING")
	} else {
		last.SQL = bytes.Replace(last.SQL, []byte("INSERT"), []byte("INSERT OR REPLACE"), 1)
	}
	return s.edit(ctx, func(e editor) error {
		err := s.RemoveOld(ctx, e.tx, replacement)
		if err == nil && plan.Portions == nil {
			err = e.tighten(ctx, plan)
		}
		if err == nil {
			_, err = e.tx.Run(ctx, insertions)
		}
		return err
	})
}
