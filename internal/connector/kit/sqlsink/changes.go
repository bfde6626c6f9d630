package sqlsink

import (
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/mysqljson"
	"millrace/internal/record"
)

// longestChain keeps a chain of ANDs within SQLite's limit of 1,000 on the depth of an expression.
const longestChain = 400

// applyChanges applies ordered changes: by their net effect (see net.go), in rounds (see rounds.go), or else one by one.
func (b *batch) applyChanges(write *connector.Write) {
	switch {
	case b.allowed == plain || len(write.Changes) < leastMerged:
		b.applyInOrder(write.Changes, write)
	case b.Settings.Get().HotKeyMerge:
		b.applyNet(write)
	default:
		b.applyInOrder(b.applyRounds(write), write)
	}
}

// applyInOrder applies changes one by one, except that consecutive inserts into one table share a statement.
func (b *batch) applyInOrder(changes []record.Change, write *connector.Write) {
	for len(changes) > 0 && b.err == nil {
		change, l := &changes[0], b.layout(changes[0].Table)
		var rows []record.Row
		for len(changes) > 0 && changes[0].Table == l.Table && changes[0].Op == record.Insert && changes[0].After.Complete() {
			rows, changes = append(rows, changes[0].After), changes[1:]
		}
		switch {
		case rows != nil && write.Lenient[l.TableName]:
			b.upsert(l, rows)
		case rows != nil:
			b.insert(l, rows)
		default:
			b.fail(b.applyChange(l, change, write))
			changes = changes[1:]
		}
	}
}

func (b *batch) applyChange(l *layout, change *record.Change, write *connector.Write) error {
	s := Statement{Table: l.label}
	if write.Cascading(change) {
		s.Cascades = write.Cascades
	}
	lenient := write.Lenient[l.TableName]
	if lenient && change.Op == record.Update && l.key != nil && s.Cascades == nil && change.Mergeable(l.key) {
		if slices.ContainsFunc(l.key, func(c int) bool { return change.Before[c] != change.After[c] }) {
			b.deleteByKey(l, []record.Row{change.Before}) // otherwise the row stays, with any columns that only the sink has
		}
		b.upsert(l, []record.Row{change.After})
		return nil
	}
	if lenient && change.Op == record.Update && l.key == nil && s.Cascades == nil && change.Complete() && !change.Tentative {
		// With no key to upsert by, an update that finds no row would lose the new one.
		removal := *change
		removal.Op, removal.After = record.Delete, nil
		err := b.applyChange(l, &removal, write)
		b.insert(l, []record.Row{change.After})
		return err
	}
	if lenient && s.Cascades != nil && change.Before.Complete() && !change.Tentative {
		if err := b.supplyRow(l, change.Before); err != nil {
			return err
		}
	}
	if lenient && change.Tentative && change.Op == record.Update && l.key != nil && change.Origin != nil && change.Origin.Partition != "" {
		if err := b.freeNewKey(l, change); err != nil {
			return err
		}
	}
	after, err := b.resolve(l, change)
	if err != nil {
		return err
	}
	switch change.Op {
	case record.Insert:
		known := slices.DeleteFunc(slices.Clone(l.written), func(c int) bool { return !after[c].Known() })
		s.Text("INSERT INTO ", l.name, b.valuesOf(l, known))
		AppendTuples(&s, b.Dialect, l.Table, known, after)
		b.add(s, nil)
		return nil
	case record.Update:
		s.Text("UPDATE ", b.ownRows(l), " SET ")
		b.appendAssignments(&s, l, change.Before, after)
	default:
		s.Text("DELETE FROM ", b.ownRows(l))
	}
	b.appendWhere(&s, l, change.Before)
	check := func(matched int64) error {
		// A row that is gone already needs no delete, unless its children do.
		if matched > 0 || change.Tentative || lenient && change.Op == record.Delete && s.Cascades == nil {
			return nil
		}
		return b.missing(l, change, lenient)
	}
	if s.Cascades == nil || b.Cascader == nil {
		b.add(s, check)
		return nil
	}
	var where Statement
	b.appendWhere(&where, l, change.Before)
	return b.Cascader.Cascade(b.ctx, b, write, change, where, func() { b.add(s, check) })
}

// freeNewKey deletes the row under the key to which a queue's update is about to move another. A producer that repeats its
// messages may have moved the row once already.
func (b *batch) freeNewKey(l *layout, change *record.Change) error {
	if change.After.Complete() || !slices.ContainsFunc(l.key, func(c int) bool { return change.Before[c] != change.After[c] }) {
		return nil
	}
	found, err := b.hasRow(l, change.Before)
	if found {
		b.deleteByKey(l, []record.Row{change.After})
	}
	return err
}

func (b *batch) hasRow(l *layout, row record.Row) (bool, error) {
	var s Statement
	s.Text("SELECT 1 FROM ", b.ownRows(l))
	b.appendWhere(&s, l, row)
	found, err := b.Query(s)
	return len(found) > 0, err
}

// supplyRow inserts a parent that the sink never had, so that its change can cascade to the children that it has.
func (b *batch) supplyRow(l *layout, row record.Row) error {
	found, err := b.hasRow(l, row)
	if err == nil && !found {
		b.upsert(l, []record.Row{row})
	}
	return err
}

// resolve returns the change's after image with its JSON edits applied to the sink's documents.
func (b *batch) resolve(l *layout, change *record.Change) (record.Row, error) {
	after := change.After
	for c, value := range change.After {
		switch {
		case value.Kind() == record.KindAbsent && !b.Dialect.Infers(&l.Columns[c], change.Op):
			return nil, connector.Recopy(fmt.Sprintf("a partial row image leaves out %s, whose value the sink cannot work out",
				l.Columns[c].Name), l.TableName)
		case value.Kind() == record.KindPatch:
			var s Statement
			s.Text("SELECT ", l.quoted[c], " FROM ", b.ownRows(l))
			b.appendWhere(&s, l, change.Before)
			rows, err := b.Query(s)
			if err != nil {
				return nil, err
			}
			after = slices.Clone(after)
			after[c] = (record.Value{})
			if len(rows) == 0 {
				continue // the update will report the missing row
			}
			document, err := mysqljson.Apply(rows[0][0], value.Text())
			if err != nil {
				return nil, connector.Recopy("a partial JSON update does not fit the sink's document", l.TableName)
			}
			after[c] = record.String(document)
		}
	}
	return after, nil
}

// appendAssignments sets the columns that changed. It sets every time column too, and the first column
// in any case, so that ON UPDATE never fires and the list is never empty.
func (b *batch) appendAssignments(s *Statement, l *layout, before, after record.Row) {
	for i, c := range l.written {
		kind := l.Columns[c].Type
		changed := after[c].Known() && after[c] != before[c]
		if !changed && i > 0 && kind != record.TypeTimestamp && kind != record.TypeDateTime {
			continue
		}
		if i > 0 {
			s.Text(",")
		}
		if s.Text(l.quoted[c], "="); changed {
			b.Dialect.Value(s, &l.Columns[c], after[c])
		} else {
			s.Text(l.quoted[c])
		}
	}
}

// appendWhere finds one row: by key where the image has it, or else by every column that it has.
func (b *batch) appendWhere(s *Statement, l *layout, row record.Row) {
	s.Text(" WHERE ")
	if l.key != nil && !slices.ContainsFunc(l.key, func(c int) bool { return !row[c].Known() }) {
		AppendEqual(s, b.Dialect, l.Table, l.key, row)
		return
	}
	l.searched.Store(true)
	before, after := b.Dialect.OneRow(l.Table)
	s.Text(before, "(1=1")
	for c := range l.Columns {
		if c > 0 && c%longestChain == 0 {
			s.Text(") AND (1=1")
		}
		switch generated := l.Columns[c].Generated; {
		case !row[c].Known() || generated != "" && generated != record.Stored:
		case b.Dialect.Computes(&l.Columns[c]): // it may have come out otherwise, as in another time zone
		case row[c].Kind() == record.KindNull && l.Columns[c].Type == record.TypeOpaque: // a composite of NULLs IS NULL too
			s.Text(" AND CAST(", l.quoted[c], " AS text) IS NULL")
		case row[c].Kind() == record.KindNull:
			s.Text(" AND ", l.quoted[c], " IS NULL")
		default:
			s.Text(" AND ")
			b.Dialect.Identical(s, &l.Columns[c], row[c])
		}
	}
	s.Text(")", after)
}

func (b *batch) missing(l *layout, change *record.Change, lenient bool) error {
	row := "a row"
	if l.key != nil {
		row = "the row " + l.DescribeKey(change.Before, l.key)
	}
	switch {
	case lenient && change.Origin != nil && change.Origin.Partition != "":
		return fault.BadRow(fault.New(b.Where, "%s lacks %s that the source changed, and the message holds only a part of it", l, row).
			WithFix("copy the row into the sink, and run again"))
	case lenient:
		return fault.BadRow(fault.New(b.Where, "%s lacks %s that the source changed, and the log holds only a part of it", l, row).
			WithFix("copy the row into the sink, or import the table with `millrace resync`, and run again"))
	case b.Settings.Get().RecopyUnsupported:
		return connector.Recopy("the sink lacks a row that the source changed", l.TableName)
	default:
		return fault.New(b.Where, "%s lacks %s that the source changed, so something else has written to it, "+
			"or it was restored without the task's bookkeeping", l, row).
			WithFix("put the row back, or run with source.onUnsupported: recopy, which imports the table again")
	}
}
