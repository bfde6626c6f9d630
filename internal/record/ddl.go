package record

import (
	"slices"
	"time"
)

// DDLKind classifies a schema change.
type DDLKind string

// The kinds of DDL.
const (
	CreateTable   DDLKind = "create"
	AlterTable    DDLKind = "alter" // also CREATE INDEX and DROP INDEX
	RenameTable   DDLKind = "rename"
	TruncateTable DDLKind = "truncate"
	DropTable     DDLKind = "drop"
	AlterDatabase DDLKind = "database" // changes only the defaults of a database
)

// TableChange is what one statement does to one table. Before is nil for a table that it creates,
// and After is nil for one that it drops or moves out of the task.
type TableChange struct {
	Before, After *Table
	// Lineage gives each column of After its place in Before, or -1 if it is new. Nil matches them by name.
	Lineage []int
}

// DDL is one schema change of selected tables.
type DDL struct {
	Kind DDLKind
	// Changes lists the steps in the statement's order, so a three-way rename has three.
	Changes []TableChange
	// Children holds other tables whose foreign keys follow a renamed table or column.
	Children []*Table
	// MovesRows is set when rows or values change with no row events, in a way that neither the schemas nor
	// the lineage show: an exchanged partition, or a generated column with a new expression.
	MovesRows bool
	// Truncates is set, with MovesRows, when an ALTER only removes rows, as by dropping a partition.
	Truncates bool
	// Partitions is set when an ALTER changes nothing but partitions.
	Partitions *PartitionChange
	// Structural is set when a sink must go by Changes alone, and must not run the SQL.
	Structural bool
	// Ignored is set when the task has chosen not to follow the statement. The sink is not changed.
	Ignored bool
	// Refused is set when the sink has refused the statement in an earlier run. SinkChanged is set when an earlier run
	// began it, and the definitions of its tables in the sink have changed since. Either way it may have taken effect.
	Refused, SinkChanged bool
	// Defaults is every selected database's default collation after the statement.
	Defaults map[string]string
	// SQL is the statement in the source's dialect, in UTF-8.
	SQL     string
	Session Session
	Origin  *Origin
}

// Session is the part of the source's session that decides what a statement does.
type Session struct {
	Flavor   string // "mysql" or "mariadb"
	Version  int    // 80402 for 8.4.2; decides which version comments ran
	Database string
	SQLMode  []string
	TimeZone string
	Time     time.Time
	// ImplicitTimestampDefaults is set when explicit_defaults_for_timestamp was off.
	ImplicitTimestampDefaults bool
	// ServerCollation is the default of a new database.
	ServerCollation string
	// UTF8MB4Collation is what a bare "CHARSET utf8mb4" means; empty for the flavor's own default.
	UTF8MB4Collation string
	// WideUTF8 is set when "utf8" and "utf8mb3" mean utf8mb4, as on OceanBase.
	WideUTF8 bool `json:",omitempty"`
	// LowerCaseNames is set when the server folds database and table names to lower case.
	LowerCaseNames bool
}

// Names returns every table name that the statement reads or leaves behind, once each and in order.
func (d *DDL) Names() []TableName {
	var names []TableName
	for _, change := range d.Changes {
		for _, table := range [2]*Table{change.Before, change.After} {
			if table != nil {
				names = append(names, table.TableName)
			}
		}
	}
	slices.SortFunc(names, TableName.Compare)
	return slices.Compact(names)
}

// Retried reports whether the sink must first find out if it has followed the statement already.
func (d *DDL) Retried() bool { return d.Refused || d.SinkChanged }

// Swaps reports whether running the statement twice could differ from running it once, with no trace
// in the tables' definitions.
func (d *DDL) Swaps() bool {
	if d.Kind != RenameTable {
		return d.MovesRows && len(d.Changes) > 1 || slices.ContainsFunc(d.Changes, TableChange.TradesNames)
	}
	balance := map[TableName]int{}
	for _, change := range d.Changes {
		balance[change.Before.TableName]--
		if change.After != nil {
			balance[change.After.TableName]++
		}
	}
	for _, n := range balance {
		if n != 0 {
			return false
		}
	}
	return true
}

// Refills reports whether a reader that matches columns by name is left with values that the source no longer has.
func (d *DDL) Refills() bool {
	return d.MovesRows || slices.ContainsFunc(d.Changes, TableChange.reusesName)
}

// Source returns the place in Before of a column of After, or -1 if it is new.
func (c TableChange) Source(column int) int {
	if c.Lineage != nil {
		return c.Lineage[column]
	}
	return c.Before.ColumnIndex(c.After.Columns[column].Name)
}

// Renames maps the old name of each renamed column to its new one.
func (c TableChange) Renames() map[string]string {
	renames := map[string]string{}
	for i, from := range c.Lineage {
		if from >= 0 && c.Before.Columns[from].Name != c.After.Columns[i].Name {
			renames[c.Before.Columns[from].Name] = c.After.Columns[i].Name
		}
	}
	return renames
}

// MayHideRename reports whether a column that seems new may be one that seems dropped.
func (c TableChange) MayHideRename() bool {
	lacks := func(t *Table) func(Column) bool {
		return func(column Column) bool { return t.ColumnIndex(column.Name) < 0 }
	}
	return c.Lineage == nil && slices.ContainsFunc(c.Before.Columns, lacks(c.After)) && slices.ContainsFunc(c.After.Columns, lacks(c.Before))
}

// reusesName reports whether a name has passed from one column to another.
func (c TableChange) reusesName() bool {
	for i, from := range c.Lineage {
		if namesake := c.Before.ColumnIndex(c.After.Columns[i].Name); namesake >= 0 && namesake != from {
			return true
		}
	}
	return false
}

// TradesNames reports whether a column has taken another's name, so that the table may look as it did.
func (c TableChange) TradesNames() bool {
	for i, from := range c.Lineage {
		if namesake := c.Before.ColumnIndex(c.After.Columns[i].Name); from >= 0 && namesake >= 0 && namesake != from {
			return true
		}
	}
	return false
}

// KeepsRows reports whether a reader that matches columns by name, and gives new ones their constant default,
// still has the table's rows after the step, under the same keys.
func (c TableChange) KeepsRows() bool {
	keyNames := func(t *Table) (names []string) {
		for _, column := range t.Key() {
			names = append(names, t.Columns[column].Name)
		}
		return names
	}
	for i := range c.After.Columns {
		column := &c.After.Columns[i]
		switch old := c.Before.ColumnIndex(column.Name); {
		case old != c.Source(i), old >= 0 && !column.holdsAllOf(&c.Before.Columns[old]):
			return false
		case old < 0 && !column.hasConstantDefault():
			return false
		}
	}
	return !c.MayHideRename() && slices.Equal(keyNames(c.Before), keyNames(c.After))
}

func (c *Column) hasConstantDefault() bool {
	return c.Generated == "" && !c.AutoIncrement && (c.Default == nil && c.Nullable || c.Default != nil && !c.Default.Expression)
}

// holdsAllOf reports whether converting old's values to the column changes none of them.
func (c *Column) holdsAllOf(old *Column) bool {
	padded := c.Native != old.Native && (c.Native == "char" || c.Native == "binary") || c.Native == "binary" && c.Length != old.Length
	return c.Type == old.Type && c.Scale >= old.Scale && c.Generated == old.Generated && !padded &&
		(c.Length == 0 || c.Length >= old.Length) && len(c.Labels) >= len(old.Labels) && slices.Equal(c.Labels[:len(old.Labels)], old.Labels)
}
