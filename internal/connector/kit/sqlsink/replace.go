package sqlsink

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// A table that is replaced as a whole may have columns that its owner has added. The old rows are first copied to a second
// staging table, and each new row then takes those values from the old row that it pairs with. Rows pair by the key, if the
// old rows have its columns. Otherwise they pair by all the columns that both have, the nth copy of a row with the nth:
//
//	old (a, note 1) (a, note 2) (b, note 3)    new a, c    result (a, note 1) (c, default)

// OwnColumn is a column of a sink's table whose values do not come from the source.
type OwnColumn struct {
	Name string
	// HoldsValue is a condition that is true unless the column is NULL or has its constant default.
	HoldsValue string
}

// Pairing is what a sink tells about a table whose old rows are to be paired with its new ones.
type Pairing struct {
	// Stored lists the table's columns that the server does not generate. NewReplacement picks the owner's from them.
	Stored []OwnColumn
	// Digest returns an expression that is equal for two rows exactly if they are identical in the columns. It is nil if the
	// server has no window functions.
	Digest func(columns []*record.Column) string
	// Overriding follows the column list of an insert that sets the owner's columns.
	Overriding string
}

// Replacement puts the rows of a staging table in place of a reload's old rows.
type Replacement struct {
	Plan    connector.ReloadPlan
	Staging *record.Table
	// Old is the staging table for the old rows. It is nil if the table has no column of its owner's.
	Old *record.Table

	pairing Pairing
	own     []OwnColumn
	paired  []*record.Column
	byKey   bool
}

// NewReplacement plans a replacement. The caller must create the table Old, if there is one.
func NewReplacement(plan connector.ReloadPlan, staging *record.Table, pairing Pairing) *Replacement {
	r := &Replacement{Plan: plan, Staging: staging, pairing: pairing}
	r.own = slices.DeleteFunc(slices.Clone(pairing.Stored), func(c OwnColumn) bool {
		return plan.Table.ColumnIndex(c.Name) >= 0 || slices.ContainsFunc(plan.Earlier, func(t *record.Table) bool { return t.ColumnIndex(c.Name) >= 0 })
	})
	if len(r.own) == 0 {
		return r
	}
	unfit := func(c int) bool {
		column := &plan.Table.Columns[c]
		return pairing.Digest == nil || column.Generated != "" ||
			slices.ContainsFunc(plan.Earlier, func(t *record.Table) bool { return t.ColumnIndex(column.Name) < 0 })
	}
	key := plan.Table.Key()
	r.byKey = key != nil && !slices.ContainsFunc(key, unfit)
	r.Old = &record.Table{TableName: record.TableName{DB: staging.DB, Name: staging.Name + "_old"}}
	for c := range plan.Table.Columns {
		if column := &plan.Table.Columns[c]; !unfit(c) && (!r.byKey || slices.Contains(key, c)) {
			r.paired, r.Old.Columns = append(r.paired, column), append(r.Old.Columns, record.Column{Name: column.Name})
		}
	}
	for _, column := range r.own {
		r.Old.Columns = append(r.Old.Columns, record.Column{Name: column.Name})
	}
	return r
}

// retyped reports whether a change of type may have changed the values by which rows are paired.
func (r *Replacement) retyped() bool {
	return slices.ContainsFunc(r.paired, func(now *record.Column) bool {
		return slices.ContainsFunc(r.Plan.Earlier, func(t *record.Table) bool {
			old := &t.Columns[t.ColumnIndex(now.Name)]
			return old.Type != now.Type || old.Native != now.Native || old.Foreign != now.Foreign || old.Length != now.Length || old.Scale != now.Scale ||
				old.Unsigned != now.Unsigned || old.Charset != now.Charset || old.Nullable && !now.Nullable || !slices.Equal(old.Labels, now.Labels)
		})
	})
}

// Replace runs a replacement in one fenced transaction, after some other statements. written is the plan's table without any
// column that the sink takes no value for.
func (w *Writer) Replace(ctx context.Context, r *Replacement, written *record.Table, first ...Statement) error {
	return w.Fenced(ctx, func(tx Tx) error {
		err := w.RemoveOld(ctx, tx, r, first...)
		if err == nil {
			_, err = tx.Run(ctx, w.Insertions(r, written))
		}
		return err
	})
}

// RemoveOld deletes the old rows, after some other statements. It fails if the owner's values could not follow their rows.
func (w *Writer) RemoveOld(ctx context.Context, tx Tx, r *Replacement, first ...Statement) error {
	if r.Old != nil {
		columns := w.quoteAll(r.Old.Columns, "")
		save := w.onPortions("INSERT INTO "+w.Dialect.Table(r.Old.TableName)+" ("+columns+") SELECT "+columns+" FROM ", r.Plan)
		if _, err := tx.Run(ctx, append(slices.Clip(first), save)); err != nil {
			return err
		}
		if err := w.checkPairs(ctx, tx, r); err != nil {
			return err
		}
		first = nil
	}
	_, err := tx.Run(ctx, append(slices.Clip(first), w.onPortions("DELETE FROM ", r.Plan)))
	return err
}

// checkPairs fails if an old row has values of the owner's, and it is not certain which new row, if any, stands for it.
func (w *Writer) checkPairs(ctx context.Context, tx Tx, r *Replacement) error {
	from, doubtful, why := w.Dialect.Table(r.Old.TableName), "1=1", "its old rows have no column by which this server can find them among the new ones"
	unpaired := "0"
	if r.paired != nil {
		from = w.oldRows(r) + " LEFT JOIN (SELECT " + r.numbered("") + " FROM " + w.Dialect.Table(r.Staging.TableName) + ") s" + pairs
		doubtful, why = "s.millrace_digest IS NULL", "a change of type keeps some old rows from being found among the new ones"
		if !r.retyped() {
			doubtful, why = "1=0", ""
		}
		if r.byKey {
			doubtful += " OR o.millrace_copies>1"
			why = strings.TrimPrefix(why+", or ", ", or ") + "several old rows share a value of the new key"
		}
		unpaired = "CASE WHEN COUNT(s.millrace_digest)=0 AND EXISTS (SELECT 1 FROM " + w.Dialect.Table(r.Staging.TableName) + ") THEN 1 ELSE 0 END"
	}
	query := Statement{Table: r.Plan.Table.String()}
	query.Text("SELECT ", unpaired)
	for _, column := range r.own {
		query.Text(", MAX(CASE WHEN NOT (", column.HoldsValue, ") THEN 0 WHEN ", doubtful, " THEN 2 ELSE 1 END)")
	}
	query.Text(" FROM ", from)
	rows, err := tx.Query(ctx, query)
	if err != nil {
		return err
	}
	nonePaired := rows[0][0] == "1"
	if nonePaired {
		why = "none of its old rows is among the new ones"
	}
	var endangered []string
	for i, worst := range rows[0][1:] {
		if worst == "2" || worst == "1" && nonePaired {
			endangered = append(endangered, r.own[i].Name)
		}
	}
	if endangered == nil {
		return nil
	}
	return fault.New(w.Where, "reloading %s would lose the values in your own column %s, because %s", r.Plan.Table, strings.Join(endangered, ", "), why).
		WithFix("copy the values that you need to another table; then set the column to NULL or its default, or drop it, or empty the table; and run again")
}

// Insertions returns the statements that insert the new rows. The last one inserts those that pair with no old row.
func (w *Writer) Insertions(r *Replacement, written *record.Table) []Statement {
	l := w.layout(written)
	var columns []record.Column
	var distinguishing []*record.Column
	for _, c := range l.written {
		columns, distinguishing = append(columns, l.Columns[c]), append(distinguishing, &l.Columns[c])
	}
	names, staging := w.quoteAll(columns, ""), w.Dialect.Table(r.Staging.TableName)
	rest := Statement{Table: l.label}
	rest.Text("INSERT INTO ", l.name, " (", names, ") SELECT ", w.quoteAll(columns, "s."), " FROM ")
	if r.paired == nil {
		rest.Text(staging, " s")
		return []Statement{rest}
	}
	// Both statements must number the copies alike, also where they differ in a new column.
	newRows := "(SELECT " + names + ", " + r.numbered(" ORDER BY "+r.pairing.Digest(distinguishing)) + " FROM " + staging + ") s"
	rest.Text(newRows, " LEFT JOIN ", w.oldRows(r), pairs, " WHERE o.millrace_digest IS NULL")
	own := r.Old.Columns[len(r.paired):]
	paired := Statement{Table: l.label}
	paired.Text("INSERT INTO ", l.name, " (", names, ",", w.quoteAll(own, ""), ")", r.pairing.Overriding,
		" SELECT ", w.quoteAll(columns, "s."), ",", w.quoteAll(own, "o."), " FROM ", newRows, " JOIN ", w.oldRows(r), pairs)
	return []Statement{paired, rest}
}

// numbered returns the select list that gives a row its digest, and its number among the rows with that digest.
func (r *Replacement) numbered(order string) string {
	digest := r.pairing.Digest(r.paired)
	return digest + " AS millrace_digest, ROW_NUMBER() OVER (PARTITION BY " + digest + order + ") AS millrace_copy"
}

// pairs joins the old rows o to the new rows s.
const pairs = " ON o.millrace_digest=s.millrace_digest AND o.millrace_copy=s.millrace_copy"

// oldRows returns the derived table o. If a row has fewer copies than before, those with values of the owner's stay.
func (w *Writer) oldRows(r *Replacement) string {
	holds := make([]string, len(r.own))
	for i, column := range r.own {
		holds[i] = column.HoldsValue
	}
	return "(SELECT " + w.quoteAll(r.Old.Columns[len(r.paired):], "") + ", " +
		r.numbered(" ORDER BY CASE WHEN "+strings.Join(holds, " OR ")+" THEN 0 ELSE 1 END") +
		", COUNT(*) OVER (PARTITION BY " + r.pairing.Digest(r.paired) + ") AS millrace_copies FROM " + w.Dialect.Table(r.Old.TableName) + ") o"
}

func (w *Writer) quoteAll(columns []record.Column, prefix string) string {
	names := make([]string, len(columns))
	for i := range columns {
		names[i] = prefix + w.Dialect.Quote(columns[i].Name)
	}
	return strings.Join(names, ",")
}
