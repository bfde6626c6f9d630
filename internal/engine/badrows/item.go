package badrows

import (
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// item is one row of a write or an import.
type item struct {
	record.Change
	kind itemKind
	// idle is set on an ordered change that must not be written to the sink. Its mark is still stored.
	idle bool
	// lenient is set if the sink may lack the row, or hold an old version of some row of the table.
	lenient bool
	// counted is set on what remains to be written of a change that has been counted as refused.
	counted bool
}

type itemKind uint8

const (
	merged itemKind = iota
	ordered
	imported
)

func itemsOf(write *connector.Write) (items []item) {
	for _, rows := range write.Deletes {
		items = appendRows(items, merged, rows)
	}
	for i := range items {
		items[i].Op, items[i].Before, items[i].After = record.Delete, items[i].After, nil
	}
	for _, rows := range write.Upserts {
		items = appendRows(items, merged, rows)
	}
	for _, change := range write.Changes {
		items = append(items, item{Change: change, kind: ordered})
	}
	return items
}

func appendRows(items []item, kind itemKind, rows connector.Rows) []item {
	for i, row := range rows.Rows {
		it := item{kind: kind, Change: record.Change{Table: rows.Table, Op: record.Insert, After: row, Origin: rows.Copied}}
		if i < len(rows.Origins) {
			it.Origin = rows.Origins[i]
		}
		items = append(items, it)
	}
	return items
}

// image returns the row whose key identifies the item. A partial image is completed from the old image.
func (it *item) image() record.Row {
	if it.Op == record.Update && !it.After.Complete() {
		if row, ok := overlay(it.Before, it.After); ok {
			return row
		}
	}
	return it.Row()
}

// keys returns the fingerprints of the rows that the item replaces, the old row's first.
func (it *item) keys() (keys []string) {
	key := it.Table.Key()
	if it.Op != record.Insert && known(it.Before, key) {
		keys = append(keys, fingerprint(it.Table, it.Before))
	}
	if row := it.image(); key != nil && it.Op != record.Delete && known(row, key) {
		keys = append(keys, fingerprint(it.Table, row))
	}
	return slices.Compact(keys)
}

// fill puts the items into a write, in their order.
func fill(write *connector.Write, items []item, queue bool) {
	owned := false
	for _, it := range items {
		if it.lenient && !write.Lenient[it.Table.TableName] {
			if !owned {
				shared := write.Lenient
				write.Lenient, owned = map[record.TableName]bool{}, true
				maps.Copy(write.Lenient, shared)
			}
			write.Lenient[it.Table.TableName] = true
		}
		switch {
		case it.idle:
		case it.kind != ordered && it.Op == record.Delete:
			write.Deletes = addRow(write.Deletes, &it.Change)
		case it.kind != ordered:
			write.Upserts = addRow(write.Upserts, &it.Change)
		case it.lenient && !queue && it.Op == record.Update && it.Table.Key() == nil && it.image().Complete():
			// The table has no key for an upsert, and an update that finds no row would lose the new row. So write a
			// delete and an insert.
			write.Changes = append(write.Changes, it.deletion(), it.insertion())
		default:
			write.Changes = append(write.Changes, it.Change)
		}
	}
}

func (it *item) deletion() record.Change {
	return record.Change{Table: it.Table, Op: record.Delete, Before: it.Before, At: it.At, Origin: it.Origin, ChecksOff: true}
}

func (it *item) insertion() record.Change {
	return record.Change{Table: it.Table, Op: record.Insert, After: it.image(), At: it.At, Origin: it.Origin, ChecksOff: true}
}

func addRow(list []connector.Rows, change *record.Change) []connector.Rows {
	if len(list) == 0 || list[len(list)-1].Table != change.Table {
		list = append(list, connector.Rows{Table: change.Table})
	}
	last := &list[len(list)-1]
	last.Rows, last.Origins = append(last.Rows, change.Row()), append(last.Origins, change.Origin)
	return list
}

// spans returns the offsets of the items, for Mark.Applied.
func spans(items []item) (applied []record.Span) {
	for _, it := range items {
		switch at, n := it.Applied(), len(applied); {
		case it.kind != ordered:
		case n > 0 && applied[n-1].From.Txn == at.Txn:
			applied[n-1].To = at.Next()
		default:
			applied = append(applied, record.Span{From: at, To: at.Next()})
		}
	}
	return applied
}
