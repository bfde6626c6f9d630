package cascade

import (
	"cmp"
	"slices"
	"strings"

	"millrace/internal/engine/transform"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// The index outlasts the log and has whole tables, so it must not give away what the transforms mask or drop. It keeps the least
// that each such column allows:
//
//	The column                            The index has
//	is only masked or dropped             a stand-in: the masked value, or nothing
//	is also in a cascading foreign key    that, and a keyed hash by which its parent finds it
//	is needed                             the value, encrypted
//
// A column is needed if a rule reads it, if a cascade passes its values on to other rows, or if the engine tells rows apart by
// it. There a stand-in would not match the real value in a logged change of the same row.
//
// The last two cases take a secret from the task's file, since a key in the state folder would protect nothing.

// Rules are the parts of a task that decide which values the index may hold.
type Rules struct {
	Transforms *transform.Set
	// Secret protects the concealed values that the index needs. If it is empty, a hash mask's secret serves.
	Secret transform.Secret
	// KeepsBadRows is set if rows may be set aside. One that has no key is then found again by all of its values.
	KeepsBadRows bool
}

func (r Rules) secret() transform.Secret { return cmp.Or(r.Secret, r.Transforms.Secret()) }

// guard says how one column is stored. The zero guard stores it as it is.
type guard struct {
	*transform.Concealment
	// whyNeeded and whyLinked are worded for an error. They are empty if the index can do without the value, or its hash.
	whyNeeded, whyLinked string
}

func (g guard) needed() bool      { return g.whyNeeded != "" }
func (g guard) linked() bool      { return g.whyLinked != "" }
func (g guard) takesSecret() bool { return g.needed() || g.linked() }
func (g guard) standsIn() bool    { return g.Concealment != nil && !g.needed() }

// guardsOf returns a guard for each column, given the tables that may refer to this one. It returns nil if none is concealed.
func (r Rules) guardsOf(table *record.Table, others []*record.Table) ([]guard, error) {
	concealments, err := r.Transforms.Concealments(table)
	if !slices.ContainsFunc(concealments, func(c *transform.Concealment) bool { return c != nil }) {
		return nil, err
	}
	needed, linked := map[int]string{}, map[int]string{}
	note := func(reasons map[int]string, columns []int, why string) {
		for _, column := range columns {
			reasons[column] = cmp.Or(reasons[column], why)
		}
	}
	note(needed, table.Key(), "it is in the table's key")
	for _, other := range others {
		for _, key := range other.ForeignKeys {
			if key.Cascades() && key.Parent == table.TableName {
				note(needed, table.ColumnIndexes(key.ParentColumns), "foreign key "+key.Name+" of "+other.String()+" refers to it")
			}
		}
	}
	if r.KeepsBadRows {
		note(needed, identityOf(table), "badRows: keep finds a row that has no key by all of its values")
	}
	for _, key := range table.ForeignKeys {
		if key.Cascades() {
			note(linked, table.ColumnIndexes(key.Columns), "it is in foreign key "+key.Name)
		}
	}
	guards := make([]guard, len(concealments))
	for i, c := range concealments {
		if c == nil {
			continue
		}
		if c.Read {
			note(needed, []int{i}, "filter, add or parse reads it")
		}
		guards[i] = guard{Concealment: c, whyNeeded: needed[i], whyLinked: linked[i]}
	}
	return guards, nil
}

// Check reports the tables that the index cannot hold without a secret, if the task has none.
func (r Rules) Check(tables []*record.Table) (problems []*fault.Problem) {
	for _, table := range tables {
		if problem := r.checkTable(table, tables); problem != nil {
			problems = append(problems, problem)
		}
	}
	return problems
}

func (r Rules) lacksSecret(table *record.Table, others []*record.Table) bool {
	return r.checkTable(table, others) != nil
}

func (r Rules) checkTable(table *record.Table, others []*record.Table) *fault.Problem {
	if !hasCascades(table) {
		return nil
	}
	guards, _ := r.guardsOf(table, others) // the transforms report a rule that does not fit the table
	return r.checkGuards(table, guards)
}

func (r Rules) checkGuards(table *record.Table, guards []guard) *fault.Problem {
	var columns []string
	for i, g := range guards {
		if g.takesSecret() {
			columns = append(columns, "column "+table.Columns[i].Name+" ("+cmp.Or(g.whyNeeded, g.whyLinked)+")")
		}
	}
	if columns == nil || r.secret() != "" {
		return nil
	}
	return fault.New("table "+table.String(), "to follow cascades, %s must hold values that the transforms hide, and the task has no secret "+
		"to protect them: %s", fileName, strings.Join(columns, ", ")).
		WithFix("add source.cascadeSecret: ${CASCADE_SECRET}, and set that variable to a long random text; " +
			"or set source.cascades: ignore if the sink's readers can do without cascaded changes")
}
