package schemainfer

import (
	"slices"

	"millrace/internal/format"
	"millrace/internal/record"
)

// A message may have a placeholder for a large value that did not change, or leave such columns out. It becomes an update with
// a partial row image, as in PostgreSQL's own log, and the sink keeps the value that it has.

func hasUnavailable(fields []format.Field) bool {
	for i := range fields {
		if fields[i].Unavailable {
			return true
		}
	}
	return false
}

func isUnavailable(fields []format.Field, name string) bool {
	field := findField(fields, name)
	return field != nil && field.Unavailable
}

// partialUpdate completes a change whose After lacks the unavailable values. Its Before has only the key: a sink sets the
// columns that differ from Before, and the message's old values may be fillers.
func (v *version) partialUpdate(change record.Change, e *format.Event, rows *slab) (record.Change, error) {
	lack, wholeRows := "is not in the update", "have the producer send whole rows"
	leavesOut := !hasUnavailable(e.After)
	if leavesOut && !e.Partial {
		wholeRows += "; or set source.omitted: nulls if it leaves out only nulls, or the source has dropped the column"
	} else if !leavesOut {
		lack = "has a placeholder for a value that did not change"
		wholeRows += ": set REPLICA IDENTITY FULL, or use Debezium's ReselectColumnsPostProcessor"
	}
	name := v.Columns[slices.IndexFunc(change.After, func(value record.Value) bool { return !value.Known() })].Name
	switch {
	case !v.intake.config.KeepsValues:
		return change, v.problem("column %s %s, and this sink needs the whole row", name, lack).WithFix("%s", wholeRows)
	case v.key == nil:
		return change, v.problem("column %s %s, and the table has no key", name, lack).
			WithFix("name the key's columns in source.key, or %s", wholeRows)
	}
	old := rows.row(len(v.Columns))
	if err := v.identity(old, e.Before, change.After); err != nil {
		return change, err
	}
	if !v.knowsCases(old) {
		return change, errNewCase
	}
	if leavesOut && !v.intake.config.MovesRows && slices.ContainsFunc(v.key, func(c int) bool { return old[c] != change.After[c] }) {
		return change, v.problem("column %s %s, and this task needs the whole row to change its key", name, lack).WithFix("%s", wholeRows)
	}
	change.Op, change.Before = record.Update, v.onlyKey(old)
	return change, nil
}

// onlyKey makes all other columns of the row absent.
func (v *version) onlyKey(row record.Row) record.Row {
	for c := range row {
		if !v.rules[c].key {
			row[c] = record.Value{}
		}
	}
	return row
}

// move turns the delete of a key change into an update of the key. The insert that follows may have placeholders, for values
// that only the old row has. With several partitions that insert may come first, so the delete stays.
func (v *version) move(deletion record.Change, newKey []format.Field, rows *slab) record.Change {
	if !v.intake.config.MovesRows || v.intake.unordered() || len(newKey) != len(v.key) || !slices.ContainsFunc(v.Columns, mayBeUnavailable) {
		return deletion
	}
	after, moves := rows.row(len(v.Columns)), false
	v.readKey(after, newKey)
	for _, c := range v.key {
		// A sink that ignores case may take both keys for one.
		if !after[c].Known() || looseCollation(&v.Columns[c]) != "" {
			return deletion
		}
		moves = moves || after[c] != deletion.Before[c]
	}
	if !moves {
		return deletion
	}
	deletion.Op, deletion.Before, deletion.After, deletion.Tentative = record.Update, v.onlyKey(deletion.Before), after, true
	return deletion
}

func mayBeUnavailable(c record.Column) bool {
	return holdsText(&c) || c.Type == record.TypeJSON || c.Type == record.TypeArray || c.Type == record.TypeOpaque
}
