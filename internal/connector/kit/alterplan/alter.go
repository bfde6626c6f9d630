// Package alterplan works out how a sink of another dialect follows an ALTER or a rename with no new import.
// It is pure: a sink turns the plan into its own SQL.
//
// A plan is made only where every value that the table has afterwards is known: it is the old one, or one
// constant. INT to BIGINT has a plan. DECIMAL(6,3) to DECIMAL(8,1) has none, since the source rounded.
package alterplan

import (
	"errors"
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

// Plan is what one step does to one table. Before and After may differ in name.
type Plan struct {
	record.TableChange
	Dropped []*record.Column
	Kept    []evolution.Kept
	Added   []Added
	// Guards must all hold before the table is changed.
	Guards []Guard
}

// Added is a new column, with the value that the rows have in it.
type Added struct {
	Column *record.Column
	Value  record.Value
}

// Guard describes a value that the source replaced in any row that had it. The plan is valid only if no row in the sink has
// that value.
type Guard struct {
	Column string // its name before the step
	// Test is the SQL that follows the quoted column name in a condition. No row may meet that condition.
	Test string
}

// The tests of guards.
const (
	isNull = "IS NULL"
	isZero = "= 0"
)

// Matches makes the test on one value, for a sink that has no SQL.
func (g Guard) Matches(value record.Value) bool {
	if g.Test == isNull {
		return value.Kind() == record.KindNull
	}
	return value == record.Int(0) || value == record.Uint(0) || value == record.Float(0)
}

// Plans returns a plan for each step of the statement, with nil for one that creates, truncates or drops.
// Its error is a connector.RecopyError.
func Plans(ddl *record.DDL) ([]*Plan, error) {
	if ddl.MovesRows {
		return nil, Recopy(ddl, "the source changed rows without logging them")
	}
	plans := make([]*Plan, len(ddl.Changes))
	for i, step := range ddl.Changes {
		if step.Before == nil || step.After == nil || ddl.Kind == record.CreateTable || ddl.Kind == record.TruncateTable {
			continue
		}
		var err error
		plans[i], err = plan(step, ddl)
		if err != nil {
			return nil, Recopy(ddl, err.Error())
		}
	}
	return plans, nil
}

// Recopy asks for the statement's tables to be imported again.
func Recopy(ddl *record.DDL, reason string) error {
	return connector.Recopy(fmt.Sprintf("%s: %.300s", reason, ddl.SQL), ddl.Names()...)
}

// Reason says why a table in which a row meets the test must be imported again.
func (g Guard) Reason() string {
	return fmt.Sprintf("the source gave new values to the rows in which %s %s", g.Column, g.Test)
}

// storingEngines lists the engines that keep the rows written to them, unlike BLACKHOLE, for example.
var storingEngines = []string{"innodb", "myisam", "aria", "rocksdb"}

func plan(step record.TableChange, ddl *record.DDL) (*Plan, error) {
	before, after := step.Before, step.After
	switch {
	case step.MayHideRename():
		return nil, errors.New("a column may have been renamed or replaced")
	case before.Versioned != after.Versioned:
		return nil, errors.New("system versioning changed")
	case before.Engine != after.Engine && !slices.Contains(storingEngines, after.Engine):
		return nil, fmt.Errorf("the engine %s may not keep the rows", after.Engine)
	}
	p := &Plan{TableChange: step}
	for i := range after.Columns {
		var err error
		if from := step.Source(i); from >= 0 {
			err = p.keep(evolution.Kept{Old: &before.Columns[from], New: &after.Columns[i]}, ddl)
		} else {
			err = p.add(&after.Columns[i], ddl)
		}
		if err != nil {
			return nil, err
		}
	}
	for i := range before.Columns {
		if old := &before.Columns[i]; p.Successor(old.Name) == nil {
			p.Dropped = append(p.Dropped, old)
		}
	}
	return p, nil
}

func (p *Plan) keep(k evolution.Kept, ddl *record.DDL) error {
	if err := k.Doubt(ddl, p.After); err != nil {
		return err
	}
	if k.Old.Nullable && !k.New.Nullable {
		p.Guards = append(p.Guards, Guard{k.Old.Name, isNull})
	}
	if k.New.AutoIncrement && !k.Old.AutoIncrement && k.New.Foreign == "" {
		p.Guards = append(p.Guards, Guard{k.Old.Name, isZero})
	}
	p.Kept = append(p.Kept, k)
	return nil
}

func (p *Plan) add(column *record.Column, ddl *record.DDL) error {
	value, known := evolution.Fill(ddl, column)
	if !known {
		return fmt.Errorf("the log does not tell what the source put in the new column %s", column.Name)
	}
	p.Added = append(p.Added, Added{column, value})
	return nil
}

// Successor returns what a column of Before has become, or nil if it is dropped.
func (p *Plan) Successor(name string) *record.Column {
	old := slices.IndexFunc(p.Before.Columns, func(c record.Column) bool { return c.Name == name })
	if old < 0 {
		old = p.Before.ColumnIndex(name)
	}
	for _, k := range p.Kept {
		if old >= 0 && k.Old == &p.Before.Columns[old] {
			return k.New
		}
	}
	return nil
}

// Rename is a change of name.
type Rename struct{ From, To string }

// Renames returns the columns' changes of name in an order that works one by one, once Dropped are gone.
func (p *Plan) Renames() []Rename {
	var renames []Rename
	for _, k := range p.Kept {
		if k.Old.Name != k.New.Name {
			renames = append(renames, Rename{k.Old.Name, k.New.Name})
		}
	}
	return Sequence(renames)
}

// Sequence turns simultaneous renames into renames that can run one by one. It uses temporary names, so names may be swapped.
func Sequence(renames []Rename) []Rename {
	if len(renames) < 2 {
		return renames
	}
	steps := make([]Rename, 2*len(renames))
	for i, r := range renames {
		passing := fmt.Sprintf("millrace renaming %d", i)
		steps[i], steps[len(renames)+i] = Rename{r.From, passing}, Rename{passing, r.To}
	}
	return steps
}
