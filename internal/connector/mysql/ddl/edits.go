package ddl

import (
	"maps"
	"slices"
	"strings"

	"millrace/internal/record"
)

// A reader of a queue meets statements about tables whose definitions it knows only in part, so it cannot use Apply. The
// methods here tell what a statement itself says.

// ColumnEdit is what an ALTER TABLE does to one column. Old is empty for an added column, and New for a dropped one.
type ColumnEdit struct {
	Old, New string
	// Definition is nil if the column is only renamed or dropped.
	Definition *record.Column
}

// Edits is what an ALTER TABLE does to a table's columns, key and rows.
type Edits struct {
	Columns []ColumnEdit
	// DropsKey is set if the primary key goes. Key names the columns of a new one.
	DropsKey bool
	Key      []string
	// MovesRows is set if rows may go or come, as with a dropped partition or ALTER IGNORE.
	MovesRows bool
}

// Alters reports whether the statement is an ALTER TABLE of the first of its Tables, or creates or drops an index there.
func (s *Statement) Alters() bool { return s.verb == alterTable }

// IsCreate reports whether the statement is a CREATE TABLE of any form.
func (s *Statement) IsCreate() bool { return s.verb == createTable }

// Removes reports whether the statement removes a table, by its name or with its database, or replaces it.
func (s *Statement) Removes(name record.TableName) bool {
	return (s.verb == dropTables || s.verb == createTable && s.orReplace) && slices.Contains(s.Tables, name) ||
		(s.verb == dropDatabase || s.verb == createDatabase && s.orReplace) && s.Databases[0] == name.DB
}

// Renames returns the old and the new name of each table that the statement renames, in its order.
func (s *Statement) Renames() (pairs [][2]record.TableName) {
	for _, move := range s.renames {
		pairs = append(pairs, [2]record.TableName{move.from, move.to})
	}
	return pairs
}

// Edits reads an ALTER TABLE. The known part of the table decides only IF EXISTS and IF NOT EXISTS.
func (s *Statement) Edits(known *record.Table) (Edits, error) {
	if s.flaw != nil {
		return Edits{}, s.flaw
	}
	e := newEdit(known, s.session)
	for _, clause := range s.clauses {
		if err := e.alter(clause); err != nil {
			return Edits{}, err
		}
	}
	edits := Edits{DropsKey: containsFold(e.droppedIndexes, primaryName), MovesRows: s.movesRows() || s.ignore || s.hasClause("IMPORT")}
	for _, name := range e.droppedColumns {
		edits.Columns = append(edits.Columns, ColumnEdit{Old: name})
	}
	for _, old := range slices.Sorted(maps.Keys(e.columnNames)) {
		edits.Columns = append(edits.Columns, ColumnEdit{Old: old, New: e.columnNames[old]})
	}
	for _, def := range e.columns {
		column := slot{Column: def.Column, def: def}
		e.complete(&column, serverCollation(s.session), "")
		if def.volatile || isVolatile(e.defaults[strings.ToLower(def.Name)]) {
			column.Default = &record.Default{Expression: true}
		}
		edits.Columns = append(edits.Columns, ColumnEdit{Old: def.replaces, New: def.Name, Definition: &column.Column})
	}
	for _, key := range e.keys {
		for i := 0; key.Primary && i < len(key.Parts); i++ {
			edits.Key = append(edits.Key, key.Parts[i].Column)
		}
	}
	return edits, nil
}
