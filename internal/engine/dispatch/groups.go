package dispatch

import (
	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Groups maps each table of a cascade group to the group's members, in the order of their names.
//
// A cascade group is a set of tables connected by foreign keys, at least one of which cascades to child rows. MySQL
// does not log cascaded changes, so the sink must perform the cascades itself. For that, all of the group's tables in
// the sink must be at the same point in time.
type Groups map[record.TableName][]record.TableName

// CascadeGroups finds the cascade groups among tables.
func CascadeGroups(tables []*record.Table) Groups { return record.CascadeGroups(tables) }

// CanMerge reports whether the table's shape allows the merge dispatcher.
func (g Groups) CanMerge(table *record.Table) bool {
	return table.KeyIndex() != nil && g[table.TableName] == nil
}

// Unfit reports the tables that cannot be copied correctly: tables that would share one sink table, and tables whose
// rows a cascade from a parent outside the task can change without being logged.
func Unfit(sink connector.Sink, tables []*record.Table, selection connector.Selection) []*fault.Problem {
	problems := connector.Collisions(sink, tables)
	if sink.Cascades == connector.SkipsCascades {
		return problems
	}
	otherwise := ""
	if sink.Cascades == connector.NeedsCascades {
		otherwise = ", or set source.cascades: ignore if the sink's readers can do without those changes"
	}
	for _, table := range tables {
		for _, key := range table.ForeignKeys {
			if key.Cascades() && !selection.Has(key.Parent) {
				problems = append(problems, fault.New("table "+table.String(),
					"foreign key %s cascades from %s, which the task leaves out, and the source does not log cascaded changes",
					key.Name, key.Parent).WithFix("add %s to source.tables, or exclude %s%s", key.Parent, table.TableName, otherwise))
			}
		}
	}
	return problems
}

func cascadesByParent(tables []*record.Table) map[record.TableName][]connector.Reference {
	cascades := map[record.TableName][]connector.Reference{}
	for _, table := range tables {
		for _, key := range table.ForeignKeys {
			if key.Cascades() {
				cascades[key.Parent] = append(cascades[key.Parent], connector.Reference{Child: table, Key: key})
			}
		}
	}
	return cascades
}
