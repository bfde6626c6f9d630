package schemainfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector/kit/alterplan"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/format"
	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

// alteration works out one ALTER TABLE. What only makes the table grow is a declaration, which comes first. The rest is one step.
type alteration struct {
	*translation
	ddl.Edits
	// before is the table with its wider types, and after is the table that the step leaves.
	before, after *table
	// origins has the old name of each column of after that has one.
	origins map[string]string
	ordered bool
	// changed is set if the sink needs the step, and orderly if the step is right only between the old rows and the new.
	changed, orderly bool
}

func (x *translation) alter(ctx context.Context) error {
	if !x.parsed.Alters() {
		return nil
	}
	name := x.parsed.Tables[0]
	t, err := x.held(ctx, name)
	if t == nil {
		return err
	}
	edits, flaw := x.parsed.Edits(t.shape())
	if x.own {
		edits = ddl.Edits{Columns: slices.DeleteFunc(edits.Columns, func(e ddl.ColumnEdit) bool { return e.New != "" })}
	}
	return x.edit(ctx, t, edits, flaw)
}

// edit adds the step that makes the edits. flaw is why the statement could not be read in full, or nil.
func (x *translation) edit(ctx context.Context, t *table, edits ddl.Edits, flaw error) (err error) {
	name := t.name
	if flaw == nil && len(edits.Columns)+len(edits.Key) == 0 && !edits.DropsKey && !edits.MovesRows {
		return nil
	}
	if ignored, err := x.ignores(record.AlterTable, name); err != nil {
		return err
	} else if ignored {
		return x.keepDropped(ctx, t, edits)
	}
	switch {
	case edits.MovesRows:
		return x.refuse(name, record.AlterTable, "it may remove or bring rows, as with a partition, and no message tells which")
	case flaw != nil:
		return x.refuse(name, record.AlterTable, "%v", flaw)
	case x.config.Target == nil:
		if err := x.checkAppendOnly(t, edits); err != nil {
			return err
		}
		return x.keepDropped(ctx, t, edits)
	}
	a := &alteration{translation: x, Edits: edits, before: t, origins: map[string]string{}}
	a.ordered, err = x.inOrder(ctx, x.p)
	if err != nil {
		return err
	}
	a.ordered = a.ordered && x.config.Partition == ""
	if err := a.work(); err != nil {
		return x.refuse(name, record.AlterTable, "%v", err)
	}
	adds := carrier{has: func(column string) bool {
		return slices.ContainsFunc(edits.Columns, func(e ddl.ColumnEdit) bool { return strings.EqualFold(e.New, column) })
	}}
	if t.First != (moment{}) {
		x.noteColumns(a.before, x.p, adds)
		x.noteColumns(a.after, x.p, adds)
		return a.finish(ctx)
	}
	// No row has come yet, and those of other partitions may be older than the statement.
	for _, e := range edits.Columns {
		if e.Old == "" {
			a.after.Since = with(a.after.Since, strings.ToLower(e.New), x.momentOf(x.p))
		}
	}
	return a.finish(ctx)
}

// checkAppendOnly refuses a statement that changes rows which a queue or a warehouse already has, since those cannot be altered.
func (x *translation) checkAppendOnly(t *table, edits ddl.Edits) error {
	const sent = ", and this sink cannot alter the rows that it already has"
	if t.stored == nil {
		return nil
	}
	key := t.keyColumns()
	rekeys := (edits.DropsKey || edits.Key != nil) && !slices.EqualFunc(key, edits.Key, strings.EqualFold) ||
		slices.ContainsFunc(edits.Columns, func(e ddl.ColumnEdit) bool { return e.New == "" && hasName(key, e.Old) })
	if rekeys && x.keyFor(t.name) == nil {
		return x.refuse(t.name, record.AlterTable, "it changes the key"+sent)
	}
	for _, e := range edits.Columns {
		switch {
		case e.New == "":
		case strings.EqualFold(e.Old, e.New):
			if c := t.column(e.Old); c != nil && e.Definition != nil {
				if err := checkRetype(c, x.columnFor(e.Definition)); err != nil {
					return x.refuse(t.name, record.AlterTable, "%v"+sent, err)
				}
			}
		case e.Old != "":
			return x.refuse(t.name, record.AlterTable, "it renames column %s"+sent, e.Old)
		default:
			if fill, known := evolution.Fill(ddlStep{SQL: x.sql}.ddl(), e.Definition); !known || fill.Kind() != record.KindNull {
				return x.refuse(t.name, record.AlterTable, "it gives the old rows a value in column %s"+sent, e.New)
			}
		}
	}
	return nil
}

func (a *alteration) finish(ctx context.Context) error {
	t := a.before
	if a.orderly && !a.ordered {
		if err := a.needOrder(ctx, a.p, t.name, record.AlterTable, "renames a column, or changes its key or labels"); err != nil {
			return err
		}
	}
	if !a.changed {
		t.Stale = a.after.Stale
	}
	s := ddlStep{Kind: record.AlterTable, SQL: a.sql, Before: t.declaration(), After: a.after.declaration()}
	for _, c := range s.After.Columns {
		s.Lineage = append(s.Lineage, s.Before.ColumnIndex(a.origins[c.Name]))
	}
	if _, err := alterplan.Plans(s.ddl()); err != nil {
		return a.refuse(t.name, record.AlterTable, "%s", strings.TrimSuffix(err.Error(), ": "+a.sql))
	}
	if t.retype != nil || t.incomplete || a.learned(t) || a.changed && (t.lost || s.Before != t.stored) {
		return a.commit(ctx, t, a.newVersion(t))
	}
	if a.changed {
		s.Claim = a.after.claim(s.After)
		a.steps = append(a.steps, s)
	}
	return nil
}

func (a *alteration) work() error {
	for _, e := range a.Columns {
		if err := a.grow(e); err != nil {
			return err
		}
	}
	a.after = a.before.clone()
	a.after.columns = nil
	for i := range a.before.columns {
		a.carry(&a.before.columns[i])
	}
	for _, e := range a.Columns {
		if err := a.arrive(e); err != nil {
			return err
		}
	}
	return a.rekey()
}

// grow makes the changes that suit old rows and new ones alike: a wider type, and a new column that is NULL.
func (a *alteration) grow(e ddl.ColumnEdit) error {
	if e.Definition == nil {
		return nil
	}
	now := a.columnFor(e.Definition)
	if c := a.before.column(e.Old); c != nil && a.before.stored != nil {
		return a.retype(c, now)
	}
	fill, known := evolution.Fill(ddlStep{SQL: a.sql}.ddl(), e.Definition)
	if e.Old != "" || !known || fill.Kind() != record.KindNull || a.before.column(e.New) != nil || !isUsableName(e.New) {
		return nil
	}
	return a.before.add(column{Column: now, used: true})
}

// checkRetype fails if the source may have changed a column's values in giving it the new type.
func checkRetype(c *column, now record.Column) error {
	if altersValues(&c.Column, &now) && (c.remedy() == "" || c.Type != record.TypeText && c.Type != record.TypeDouble && c.Type == now.Type) {
		return fmt.Errorf("the source may have rounded or respelled the values of %s, from %s to %s", c.Name, format.ColumnType(&c.Column), format.ColumnType(&now))
	}
	return nil
}

// retype widens a column to hold the new type's values.
func (a *alteration) retype(c *column, now record.Column) error {
	if err := checkRetype(c, now); err != nil {
		return err
	}
	// A column that holds strings of no declared type goes on taking them as they are.
	if c.remedy() == "" && c.Native != longText.Native && !relabels(&c.Column, &now) {
		now.Nullable = false
		a.widen(a.before, c, now)
	}
	return nil
}

// altersValues reports whether MySQL may change a value that it converts, even in strict mode. The old type may have been
// inferred, so a LONGTEXT may stand for any type whose values are strings.
func altersValues(old, now *record.Column) bool {
	inexact := func(c *record.Column) bool { return c.Type == record.TypeFloat || c.Type == record.TypeDouble }
	switch {
	case old.Type == record.TypeText:
		return isExact(now) || inexact(now) || hasLength(old) && (isMoment(now) || now.Type == record.TypeTime || now.Type == record.TypeJSON)
	case inexact(old):
		return isExact(now) || old.Type == record.TypeDouble && now.Type == record.TypeFloat
	case isExact(old):
		return isExact(now) && now.Scale < old.Scale || isMoment(now) || now.Labels != nil
	case isMoment(old) || old.Type == record.TypeTime:
		return now.Type != record.TypeText && (now.Scale < old.Scale || isMoment(old) != isMoment(now) || now.Type == record.TypeDate && old.Type != now.Type)
	default:
		return old.Labels != nil && isExact(now)
	}
}

// relabels reports whether the labels get other numbers, by which some producers send them.
func relabels(old, now *record.Column) bool {
	shared := min(len(old.Labels), len(now.Labels))
	return old.Type == now.Type && !slices.Equal(old.Labels[:shared], now.Labels[:shared])
}

// carry puts an old column into the new table, unless it is dropped.
func (a *alteration) carry(old *column) {
	c := *old
	var e ddl.ColumnEdit
	at := slices.IndexFunc(a.Columns, func(e ddl.ColumnEdit) bool { return strings.EqualFold(e.Old, c.Name) })
	if at >= 0 {
		e = a.Columns[at]
	}
	switch {
	case at < 0:
	case e.New == "" && c.ours && a.mayDrop(c.Name):
		old.used, a.changed = true, true
		if !a.ordered {
			a.after.Gone = with(a.after.Gone, strings.ToLower(c.Name), a.momentOf(a.p))
		}
		return
	case e.New == "":
		// The column is the user's, or cannot be dropped now. New rows have no value for it.
		if a.before.stored != nil {
			a.after.noteStale(c.Name)
		}
		if !c.Nullable && c.used && !c.AutoIncrement && a.config.Partition == "" && !hasName(a.before.keyColumns(), c.Name) {
			c.Nullable, a.changed = true, true
		}
	case !strings.EqualFold(e.New, c.Name) && (a.before.stored != nil || a.before.column(e.New) == nil):
		old.used, c.used, c.Name, a.changed, a.orderly = true, true, e.New, true, true
		if cases, known := a.before.Cases[old.Name]; known {
			a.after.Cases = with(a.after.Cases, c.Name, cases)
		}
		if was, known := a.before.Respelled[old.Name]; known {
			a.after.Respelled = with(a.after.Respelled, c.Name, was)
		}
	}
	if e.Definition != nil && relabels(&c.Column, e.Definition) && c.used {
		c.Labels, a.changed, a.orderly = e.Definition.Labels, true, true
	}
	a.after.columns, a.origins[c.Name] = append(a.after.columns, c), old.Name
}

// arrive checks the new name of a column, and adds the column if it is new.
func (a *alteration) arrive(e ddl.ColumnEdit) error {
	if e.New == "" {
		return nil
	}
	if err := checkName(e.New); err != nil {
		return fmt.Errorf("%.80q cannot be a column's name: %w", e.New, err)
	}
	namesakes := 0
	for _, c := range a.after.columns {
		if strings.EqualFold(c.Name, e.New) {
			namesakes++
		}
	}
	switch {
	case namesakes > 1:
		return fmt.Errorf("the sink has both %s and %s", e.Old, e.New)
	case !a.ordered && a.after.Gone[strings.ToLower(e.New)] != moment{}:
		return fmt.Errorf("an earlier column %s was dropped, and rows of other partitions may have brought the new one's values before that", e.New)
	case hasName(a.after.Stale, e.New) && slices.ContainsFunc(a.before.columns, func(c column) bool { return !c.fresh && strings.EqualFold(c.Name, e.New) }):
		return fmt.Errorf("the sink still has the values of an earlier column %s", e.New)
	case e.Old != "":
		return nil
	}
	added := a.columnFor(e.Definition)
	fill, known := evolution.Fill(ddlStep{SQL: a.sql}.ddl(), e.Definition)
	if added.Default == nil && !added.Nullable {
		added.Default = zeroDefault(&added)
	}
	if c := a.after.column(e.New); c != nil {
		// The statement has come twice, or rows of another partition have overtaken it, or the user has made the column.
		typed := inUTF8(c.Column)
		if held := fallback(&typed); a.before.stored == nil || !known && !c.ours || known && (held.String() == fill.String() || sameDefault(&typed, &added)) {
			return nil
		}
		return fmt.Errorf("the sink already has a column %s, in which the old rows did not get the same value", e.New)
	}
	if !known {
		return fmt.Errorf("no message has the values that the old rows got in column %q", e.New)
	}
	if len(a.after.columns) >= maxColumns {
		return fmt.Errorf("column %s would be one more than the limit of %d", e.New, maxColumns)
	}
	// A late row from before the statement must get the old rows' value as its default.
	a.changed, a.orderly = true, a.orderly || fallback(&added).String() != fill.String()
	a.after.columns = append(a.after.columns, column{Column: added, used: true, ours: true})
	return nil
}

// sameDefault reports whether a column's default is another's, even if the two types spell it differently.
func sameDefault(c, other *record.Column) bool {
	if c.Default == nil || other.Default == nil {
		return false
	}
	respelled := *other
	respelled.Default = c.Default
	value, constant := constantDefault(&respelled)
	return constant && value.String() == fallback(other).String()
}

// rekey carries the indexes over to the columns' new names, and follows a change of the primary key.
func (a *alteration) rekey() error {
	t, successors := a.after, map[string]string{}
	for now, old := range a.origins {
		successors[old] = now
	}
	carried := a.before.shape().WithColumnNames(func(name string) string { return successors[name] })
	t.indexes, t.foreignKeys, t.key = carried.Indexes, carried.ForeignKeys, nil
	for _, name := range a.before.key {
		t.key = append(t.key, successors[name])
	}
	var old, key []string
	for _, name := range a.before.keyColumns() {
		old = append(old, successors[name])
		if !a.DropsKey && !slices.ContainsFunc(a.Columns, func(e ddl.ColumnEdit) bool { return e.New == "" && strings.EqualFold(e.Old, name) }) {
			key = append(key, successors[name])
		}
	}
	if a.Key != nil {
		key = a.Key
	}
	same := len(old) == len(key) && !slices.ContainsFunc(key, func(name string) bool { return !hasName(old, name) })
	switch {
	case same || a.before.stored == nil || a.keyFor(t.name) != nil && !slices.Contains(old, ""):
		return nil
	case !t.made:
		return fmt.Errorf("the key becomes (%s), and your table has (%s)", strings.Join(key, ", "), strings.Join(old, ", "))
	}
	a.changed, a.orderly, t.key = true, true, nil
	t.indexes = slices.DeleteFunc(t.indexes, func(index record.Index) bool { return index.Primary })
	if len(key) == 0 {
		return nil
	}
	key = slices.Clone(key)
	for i, name := range key {
		c := t.column(name)
		if c == nil || !c.used {
			return errors.New("no message has had key column " + name)
		}
		key[i] = c.Name
	}
	t.indexes = slices.Insert(t.indexes, 0, primaryKey(key))
	return a.makeKey(t, &t.indexes[0], false)
}
