package cascade

import (
	"cmp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// role is the part that one table has in cascades.
type role struct {
	// child is nil unless the table's rows are in the index.
	child *child
	// references has the foreign keys that cascade from the table, in the order in which the source follows them.
	references []reference
}

// reference is a cascading foreign key, seen from its parent.
type reference struct {
	record.ForeignKey
	child *child
	link  int
	// from is the child's start position. Its copy already shows the cascades before that.
	from record.Offset
	// places has the parent's columns.
	places []int
	// unmatched is set if the children cannot be found by the parent's values. unknown is set if the new values of updated
	// children cannot be worked out.
	unmatched, unknown bool
}

// plan works out each table's role. It returns a RecopyError for the child tables that the index lacks.
func (s *stream) plan() error {
	s.roles = map[record.TableName]*role{}
	roleOf := func(name record.TableName) *role {
		if s.roles[name] == nil {
			s.roles[name] = &role{}
		}
		return s.roles[name]
	}
	var lacking []record.TableName
	schemas := schemasOf(s.tables)
	for name, state := range s.tables {
		if !hasCascades(state.Table) || state.From == record.Never {
			continue
		}
		l, err := s.index.layoutOf(name)
		if err != nil {
			return err
		}
		if l != nil {
			secrecy, err := s.index.secrecyOf(state.Table, schemas)
			if err != nil {
				return err
			} else if !secrecy.fits(l) {
				lacking = append(lacking, name)
				continue
			}
			roleOf(name).child = newChild(state.Table, l, secrecy)
		}
		for _, key := range state.Table.ForeignKeys {
			parent := s.tables[key.Parent]
			if !key.Cascades() || parent == nil || parent.Table == nil {
				continue
			}
			if l == nil || l.linkOf(state.Table, key) < 0 {
				lacking = append(lacking, name)
				break
			}
			r := roleOf(key.Parent)
			r.references = append(r.references, newReference(key, parent.Table, roleOf(name).child, state.From))
		}
	}
	if lacking != nil {
		slices.SortFunc(lacking, record.TableName.Compare)
		return connector.Recopy("following its cascades takes an index of its rows, and the state folder has none that fits", lacking...)
	}
	for name, r := range s.roles {
		// InnoDB goes through the parent's indexes, and through the foreign keys of each by name.
		parent := s.tables[name].Table
		slices.SortFunc(r.references, func(a, b reference) int {
			return cmp.Or(cmp.Compare(indexOf(parent, a.ParentColumns), indexOf(parent, b.ParentColumns)),
				cmp.Compare(a.child.table.DB, b.child.table.DB), cmp.Compare(a.Name, b.Name), a.child.table.Compare(b.child.table.TableName))
		})
	}
	return nil
}

func schemasOf(states map[record.TableName]*connector.TableState) []*record.Table {
	return (&connector.Checkpoint{Tables: states}).Schemas()
}

// indexOf returns the place of the first index that begins with the columns.
func indexOf(table *record.Table, columns []string) int {
	return slices.IndexFunc(table.Indexes, func(index record.Index) bool {
		return len(index.Parts) >= len(columns) && slices.EqualFunc(index.Parts[:len(columns)], columns,
			func(part record.IndexPart, name string) bool { return strings.EqualFold(part.Column, name) })
	})
}

func newReference(key record.ForeignKey, parent *record.Table, c *child, from record.Offset) reference {
	r := reference{
		ForeignKey: key, child: c, link: c.linkOf(c.table, key), from: from, places: parent.ColumnIndexes(key.ParentColumns),
		unknown: computesFrom(c.table, key.Columns),
	}
	for i, place := range r.places {
		own := &c.table.Columns[c.linked[r.link][i]]
		r.unmatched = r.unmatched || place < 0 || !spelledAlike(&parent.Columns[place], own)
	}
	return r
}

// computesFrom reports whether the table may have a generated column that depends on one of the named ones. Only the table's
// definition has the expressions, one column to a line.
func computesFrom(table *record.Table, names []string) bool {
	if !slices.ContainsFunc(table.Columns, func(c record.Column) bool { return c.Generated != "" || c.Zoned }) {
		return false
	}
	for line := range strings.Lines(strings.ToLower(table.Definition)) {
		_, expression, _ := strings.Cut(line, " as (")
		if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(expression, strings.ToLower(name)) }) {
			return true
		}
	}
	return table.Definition == "" || table.Versioned
}

// follow makes the index follow a DDL. A table whose stored rows no longer serve leaves the index.
func (s *stream) follow(ddl *record.DDL, at record.Offset) error {
	s.tables = connector.AfterDDL(s.tables, ddl)
	// The task stops before the sink has seen the statement, and goes on from there once it has a secret.
	if problems := s.index.rules.Check(schemasOf(s.tables)); problems != nil {
		return problems[0]
	}
	for _, step := range ddl.Changes {
		var l *layout
		var err error
		empty := ddl.Kind == record.CreateTable || ddl.Kind == record.TruncateTable
		if step.Before != nil {
			name := step.Before.TableName
			empty = empty || s.empty[name] && !ddl.MovesRows
			delete(s.empty, name)
			if l, err = s.index.layoutOf(name); err == nil {
				err = s.index.setLayout(at, name, nil)
			}
		}
		if err != nil {
			return err
		}
		if step.After == nil {
			continue
		}
		if empty {
			s.empty[step.After.TableName] = true
		}
		switch {
		case !hasCascades(step.After):
			l = nil
		case empty:
			var c *child
			if c, err = s.index.emptyChild(step.After, schemasOf(s.tables)); err == nil {
				l = c.layout
			}
		case l != nil:
			var next secrecy
			if next, err = s.index.secrecyOf(step.After, schemasOf(s.tables)); err == nil {
				l = l.after(ddl, step, next)
			}
		}
		if err == nil {
			err = s.index.setLayout(at, step.After.TableName, l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
