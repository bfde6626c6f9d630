package schemainfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// follow creates or widens a table to match the description in the message's HeaderTable.
func (in *Intake) follow(ctx context.Context, p *Parsed) error {
	described := p.described
	if described == nil || !in.config.Selection.Has(described.TableName) {
		return nil
	}
	t, err := in.draft(ctx, described.TableName)
	if err != nil {
		return err
	}
	if err := in.checkKeyKept(t, described); err != nil {
		return err
	}
	described.Columns = slices.DeleteFunc(described.Columns, func(c record.Column) bool { return in.wasDropped(&t.timeline, p, c.Name) })
	in.clearDroppedDefaults(t, p)
	if err := in.describe(t, described); err != nil {
		return fault.BadRow(err)
	}
	header := carrier{has: func(column string) bool { return described.ColumnIndex(column) >= 0 }, whole: true}
	if err := in.checkOvertaken(t, p, header); err != nil {
		return fault.BadRow(err)
	}
	in.noteColumns(t, p, header)
	in.noteDescribed(t.name, p)
	p.described = nil
	if !t.incomplete && t.retype == nil && !in.learned(t) && slices.Equal(t.key, in.tables[t.name].key) {
		return nil
	}
	return in.commit(ctx, t, in.newVersion(t))
}

func (in *Intake) describe(t *table, described *record.Table) error {
	creating := t.missing && t.stored == nil
	if creating {
		t.described, t.collation = true, described.Collation
	}
	t.SourceIgnoresCase = keyIgnoresCase(described)
	for _, source := range described.Columns {
		source = ordinary(source)
		if c := t.column(source.Name); c != nil {
			if c.remedy() == "" {
				in.widen(t, c, source)
			}
			continue
		}
		if err := checkName(source.Name); err != nil {
			return t.problem("%.80q cannot be a column's name: %v", source.Name, err).WithFix("rename it at the source")
		}
		if !creating && !source.Nullable && source.Default == nil {
			source.Default = zeroDefault(&source)
		}
		if err := t.add(column{Column: source, used: true}); err != nil {
			return err
		}
	}
	if err := in.addDeclared(t); err != nil {
		return err
	}
	key := described.KeyIndex()
	if err := in.chooseKey(t, partNames(key), key); err != nil || !creating {
		return err
	}
	for i, index := range described.Indexes {
		if &described.Indexes[i] == key && slices.Equal(t.keyColumns(), partNames(key)) {
			continue
		}
		// Make the index non-unique: a unique value may arrive in its new row before it has left its old row.
		index.Primary, index.Unique = false, false
		if strings.EqualFold(index.Name, primary) {
			index.Name = "source_key"
		}
		if t.canIndex(&index, described) {
			t.indexes = append(t.indexes, index)
		}
	}
	return nil
}

// zeroDefault returns what the source gave its rows when it added a NOT NULL column with no default, or nil.
func zeroDefault(c *record.Column) *record.Default {
	switch {
	case c.Type == record.TypeInt || c.Type == record.TypeDecimal || c.Type == record.TypeFloat || c.Type == record.TypeDouble:
		return &record.Default{Text: "0"}
	case hasLength(c) && c.Native != "binary":
		return &record.Default{}
	case c.Type == record.TypeEnum:
		return &record.Default{Text: c.Labels[0]}
	default:
		return nil
	}
}

// checkKeyKept fails if the source's key has a column that the sink's key lacks, or is gone. The error stops the task rather
// than rejecting one message, since later rows would silently overwrite each other.
func (in *Intake) checkKeyKept(t *table, described *record.Table) error {
	ours, theirs := t.keyColumns(), partNames(described.KeyIndex())
	if !t.described || ours == nil || in.keyFor(t.name) != nil || in.config.Target == nil ||
		theirs != nil && !slices.ContainsFunc(theirs, func(name string) bool { return !hasName(ours, name) }) {
		return nil
	}
	return t.problem("its key is (%s) on the sink and (%s) at the source, so rows that differ could overwrite each other",
		strings.Join(ours, ", "), strings.Join(theirs, ", ")).
		WithFix("give the sink's table the new key and run again; or name the table and its key in source.table and source.key")
}

// checkDescription refuses a description that no real table could have, since a sink puts its text into DDL.
func checkDescription(described *record.Table) error {
	if len(described.Columns) == 0 || len(described.Columns) > format.MaxColumns {
		return fmt.Errorf("it has %d columns", len(described.Columns))
	}
	if !plainWord.MatchString(described.Collation) {
		return errors.New("its collation is no name")
	}
	seen := map[string]bool{}
	for i := range described.Columns {
		c := &described.Columns[i]
		if !validType(c) || seen[strings.ToLower(c.Name)] {
			return fmt.Errorf("column %.64q has no valid type, or is there twice", c.Name)
		}
		seen[strings.ToLower(c.Name)] = true
	}
	for _, index := range described.Indexes {
		if len(index.Parts) == 0 || slices.ContainsFunc(index.Parts, func(part record.IndexPart) bool {
			return part.Prefix < 0 || (part.Column != "" || index.Primary) && described.ColumnIndex(part.Column) < 0
		}) {
			return fmt.Errorf("index %.64q names a column that is not there", index.Name)
		}
	}
	return nil
}
