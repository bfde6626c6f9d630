package cascade

import (
	"slices"

	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

// layout says how a child table's rows are stored. A column keeps its slot for good, so that most DDL rewrites no row.
// A layout is immutable once stored.
type layout struct {
	// Slots has the slot of each column.
	Slots []int `json:"slots"`
	// Fills has, for each slot, the encoded value of the rows that were stored before its column was added.
	Fills [][]byte `json:"fills"`
	// Forms has, for each slot, the form in which a concealed column is stored; see secrecy.form.
	Forms []string `json:"forms"`
	Links []link   `json:"links"`
	// Salt is the table's name when it entered the index. A random one would make a replay order the entries differently.
	Salt string `json:"salt"`
}

// link is a set of entries that orders a table's rows by the columns of a foreign key.
type link struct {
	ID    int64 `json:"id"`
	Slots []int `json:"slots"`
}

func hasCascades(table *record.Table) bool {
	return table != nil && slices.ContainsFunc(table.ForeignKeys, record.ForeignKey.Cascades)
}

// newLayout returns the layout of a table that has no rows yet.
func newLayout(table *record.Table, s secrecy, newID func() int64) *layout {
	l := &layout{Fills: make([][]byte, len(table.Columns)), Salt: table.String()}
	for c := range table.Columns {
		l.Slots, l.Forms = append(l.Slots, c), append(l.Forms, s.form(c))
	}
	for _, key := range table.ForeignKeys {
		if key.Cascades() && l.linkOf(table, key) < 0 {
			l.Links = append(l.Links, link{newID(), table.ColumnIndexes(key.Columns)})
		}
	}
	return l
}

func (l *layout) slotsOf(columns []int) []int {
	slots := make([]int, len(columns))
	for i, c := range columns {
		slots[i] = l.Slots[c]
	}
	return slots
}

// linkOf returns the place in Links of the link that serves the foreign key, or -1.
func (l *layout) linkOf(table *record.Table, key record.ForeignKey) int {
	slots := l.slotsOf(table.ColumnIndexes(key.Columns))
	return slices.IndexFunc(l.Links, func(k link) bool { return slices.Equal(k.Slots, slots) })
}

// after returns the layout after a step of a DDL. It returns nil if the stored rows no longer serve.
func (l *layout) after(ddl *record.DDL, step record.TableChange, s secrecy) *layout {
	if ddl.MovesRows || step.MayHideRename() {
		return nil
	}
	next := &layout{Fills: slices.Clone(l.Fills), Forms: slices.Clone(l.Forms), Salt: l.Salt}
	for c := range step.After.Columns {
		column, from := &step.After.Columns[c], step.Source(c)
		if from < 0 {
			fill, known := evolution.Fill(ddl, column)
			if !known {
				return nil
			}
			next.Slots, next.Fills = append(next.Slots, len(next.Fills)), append(next.Fills, s.fill(c, fill))
			next.Forms = append(next.Forms, s.form(c))
			continue
		}
		old := &step.Before.Columns[from]
		if !spelledAlike(old, column) || old.Collation != column.Collation || (evolution.Kept{Old: old, New: column}).Doubt(ddl, step.After) != nil {
			return nil
		}
		next.Slots = append(next.Slots, l.Slots[from])
	}
	if !slices.Equal(l.slotsOf(identityOf(step.Before)), next.slotsOf(identityOf(step.After))) || (step.Before.Key() == nil) != (step.After.Key() == nil) {
		return nil
	}
	next.Links = l.Links
	var used []link
	for _, key := range step.After.ForeignKeys {
		if !key.Cascades() {
			continue
		}
		i := next.linkOf(step.After, key)
		if i < 0 {
			return nil
		}
		if !slices.ContainsFunc(used, func(k link) bool { return k.ID == l.Links[i].ID }) {
			used = append(used, l.Links[i])
		}
	}
	next.Links = used
	return next
}

// spelledAlike reports whether a value has the same payload in both columns.
func spelledAlike(a, b *record.Column) bool {
	return a.Type == b.Type && a.Unsigned == b.Unsigned && a.Scale == b.Scale && a.Charset == b.Charset &&
		len(a.Labels) <= len(b.Labels) && slices.Equal(a.Labels, b.Labels[:len(a.Labels)])
}

// identityOf returns the columns that tell a table's rows apart.
func identityOf(table *record.Table) []int {
	columns := table.Key()
	if columns == nil {
		for c := range table.Columns {
			if table.Columns[c].Generated != record.Virtual {
				columns = append(columns, c)
			}
		}
	}
	return columns
}
