package cascade

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// apply makes a change in the index, and sends it with all that it cascades to. Deletes send the children first and updates the
// parent, as a consumer with foreign keys needs them.
func (s *stream) apply(ctx context.Context, change record.Change) error {
	r := s.roles[change.Table.TableName]
	if r == nil {
		return s.add(change)
	}
	if r.child != nil {
		if !change.Complete() {
			return connector.Recopy("the log holds a partial row image, and following cascades takes whole rows", change.Table.TableName)
		}
		if err := s.index.write(ctx, &s.keys, r.child, s.cause.At, change.Before, change.After); err != nil {
			return err
		}
		change.Before, change.After = r.child.withoutHashes(change.Before), r.child.withoutHashes(change.After)
		if r.child.guards != nil && !change.Complete() {
			return connector.Recopy("a cascade changes a row on which a mask fails", change.Table.TableName)
		}
	}
	cascades := !change.ChecksOff && change.Op != record.Insert
	change.ChecksOff = change.ChecksOff || len(r.references) > 0 // nothing further on must repeat the cascade
	if change.Op != record.Delete {
		if err := s.add(change); err != nil {
			return err
		}
	}
	for i := 0; i < len(r.references) && cascades; i++ {
		if err := s.cascade(ctx, &r.references[i], &change); err != nil {
			return err
		}
	}
	if change.Op == record.Delete {
		return s.add(change)
	}
	return nil
}

// actionOn returns what the foreign key does to the children of a changed row.
func (r *reference) actionOn(parent *record.Change) record.Action {
	if parent.Op == record.Delete {
		return r.OnDelete
	}
	// InnoDB compares bytes here, so a change from 'a' to 'A' cascades under any collation.
	if slices.ContainsFunc(r.places, func(c int) bool { return c < 0 || parent.After[c].Known() && parent.After[c] != parent.Before[c] }) {
		return r.OnUpdate
	}
	return ""
}

// cascade changes the children of a row along one foreign key, a page at a time.
func (s *stream) cascade(ctx context.Context, r *reference, parent *record.Change) error {
	action, c := r.actionOn(parent), r.child
	if action == "" || s.cause.At.Before(r.from) {
		return nil
	}
	if r.unmatched || slices.ContainsFunc(r.places, func(place int) bool { return !parent.Before[place].Known() }) {
		return connector.Recopy("the log does not say which rows the foreign key "+r.Name+" has changed", c.table.TableName)
	}
	prefix, err := c.prefix(ctx, &s.keys, r.link, parent.Before, r.places)
	if prefix == nil {
		return err
	}
	link, first, end := c.Links[r.link].ID, string(prefix), string(prefix)+"\xff"
	for after := first; ; {
		var page []entry
		if err := s.index.use(func(f *file) { page = f.page(link, after, end) }); err != nil || len(page) == 0 {
			return err
		}
		disturbed, err := s.changePage(ctx, r, action, parent, page)
		if err != nil {
			return err
		}
		after = page[len(page)-1].key
		if disturbed { // a row may have moved to an earlier key
			after = first
		}
	}
}

// changePage changes the rows of a page. It stops early, and reports that the page is disturbed, if a deeper cascade has changed
// other rows of a table with no key, whose entries then move.
func (s *stream) changePage(ctx context.Context, r *reference, action record.Action, parent *record.Change, page []entry) (disturbed bool, err error) {
	c := r.child
	rows := make([]record.Row, len(page))
	for i, e := range page {
		rows[i], _ = c.decode(e.value)
	}
	if err := s.prepareRows(ctx, s.roles[c.table.TableName], rows); err != nil {
		return false, err
	}
	writes := c.writes
	for i, e := range page {
		row := rows[i]
		// The page is out of date if a deeper cascade came back to this table, or if an equal row has been counted in.
		if c.writes != writes || c.keyless {
			if err := s.index.use(func(f *file) { e.value = f.get(c.Links[r.link].ID, e.key) }); err != nil {
				return false, err
			}
			if e.value == nil {
				continue
			}
			row, _ = c.decode(e.value)
		}
		change := record.Change{Table: c.table, Op: record.Delete, Before: row, Origin: s.cause.Origin}
		if action == record.SetNull || parent.Op == record.Update {
			change.Op = record.Update
			if change.After = r.updated(row, action, parent); change.After == nil {
				return false, connector.Recopy("only the source knows the values that the foreign key "+r.Name+" has given its rows", c.table.TableName)
			}
			if change.After, err = c.conceal(ctx, &s.keys, change.After); err != nil {
				return false, err
			}
			if slices.Equal(change.After, row) {
				continue
			}
		}
		for range countOf(e.value) {
			if err := s.apply(ctx, change); err != nil {
				return false, err
			}
			if writes++; c.keyless && c.writes != writes {
				return true, nil
			}
		}
	}
	return false, ctx.Err()
}

// updated returns a child row after the action, or nil if its values cannot be known.
func (r *reference) updated(row record.Row, action record.Action, parent *record.Change) record.Row {
	if r.unknown {
		return nil
	}
	row = slices.Clone(row)
	for i, c := range r.child.linked[r.link] {
		if action == record.SetNull {
			row[c] = record.Null()
			continue
		}
		place := r.places[i]
		own, theirs, value := &r.child.table.Columns[c], &parent.Table.Columns[place], parent.After[place]
		switch {
		case !value.Known() || value == parent.Before[place]: // only the columns that changed are copied
		case value.Kind() != record.KindBytes || (own.Native == "char") == (theirs.Native == "char"):
			row[c] = value
		case own.Native == "char" && !strings.Contains(value.Text(), "\x00"):
			row[c] = record.String(strings.TrimRight(value.Text(), " "))
		default: // a VARCHAR gets as much of a CHAR's padding as the source happens to store
			return nil
		}
	}
	return row
}
