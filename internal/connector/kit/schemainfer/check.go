package schemainfer

import (
	"context"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Check reports all that would keep a topic of that many partitions from reaching the sink.
func (in *Intake) Check(ctx context.Context, partitions int) []*fault.Problem {
	problems := slices.Concat(in.problems, in.registry.Check(ctx))
	only := in.tableName(record.TableName{})
	if !in.namesTables() {
		if err := checkName(only.Name); err != nil && in.config.Options.Table == "" {
			return append(problems, fault.New("topic "+in.config.Topic, "its name cannot be a table's: %v", err).WithFix("set source.table"))
		}
		if !in.config.Selection.Has(only) {
			return append(problems, fault.New("source.tables", "every message belongs to %s, which the task leaves out", only).
				WithFix("remove source.tables and source.exclude; source.table names the table"))
		}
	}
	if in.config.Target == nil || partitions <= 1 {
		return problems
	}
	catalog, err := in.config.Target.Shapes(ctx)
	if err != nil {
		return append(problems, fault.From("sink", err))
	}
	if in.namesTables() {
		selection := inAnyDatabase(in.config.Selection)
		for _, shape := range catalog {
			if selection.Has(shape.TableName) {
				problems = append(problems, orderProblems(shape, catalog, partitions)...)
			}
		}
		return problems
	}
	shape, err := in.config.Target.Shape(ctx, only)
	if err != nil {
		return append(problems, fault.From("sink", err))
	}
	if shape != nil {
		problems = append(problems, orderProblems(shape, catalog, partitions)...)
	}
	return problems
}

// inAnyDatabase returns the selection for tables whose source databases are not known yet.
func inAnyDatabase(s connector.Selection) connector.Selection {
	bare := func(patterns []string) []string {
		all := slices.Clone(patterns)
		for _, pattern := range patterns {
			if _, table, qualified := connector.CutPattern(pattern); qualified {
				all = append(all, table)
			}
		}
		return all
	}
	return connector.Selection{Include: bare(s.Include), Exclude: bare(s.Exclude)}
}

// orderProblems reports what makes a sink table depend on the order between its rows.
func orderProblems(shape *record.Table, catalog []*record.Table, partitions int) (problems []*fault.Problem) {
	where := "sink table " + shape.Name
	refuse := func(kind, name, why string) {
		problems = append(problems, fault.New(where, "%s %s %s, and the topic's %d partitions have no order between them", kind, name, why, partitions).
			WithFix("use a topic of one partition, drop the %s %s, or leave the table out with source.exclude", kind, name))
	}
	key := shape.KeyIndex()
	for i, index := range shape.Indexes {
		if index.Unique && &shape.Indexes[i] != key {
			refuse("unique key", index.Name, "needs a value to leave one row before it reaches another")
		}
	}
	for _, foreign := range shape.ForeignKeys {
		if foreign.Cascades() {
			refuse("foreign key", foreign.Name, "cascades from "+foreign.Parent.Name)
		}
	}
	for _, child := range catalog {
		for _, foreign := range child.ForeignKeys {
			if foreign.Cascades() && child.Name != shape.Name && foreign.Parent == (record.TableName{Name: shape.Name}) {
				refuse("foreign key", foreign.Name, "cascades to "+child.Name)
			}
		}
	}
	return problems
}

// vet checks the tables that were met while the topic had one partition, once it has more.
func (in *Intake) vet() error {
	if in.vetted || !in.unordered() {
		return nil
	}
	for _, name := range slices.SortedFunc(maps.Keys(in.tables), record.TableName.Compare) {
		if err := in.vetTable(in.tables[name]); err != nil {
			return err
		}
		if in.tables[name].SourceIgnoresCase {
			in.retire(name) // its next version watches the keys' case
		}
	}
	in.vetted = true
	return nil
}

func (in *Intake) vetTable(t *table) error {
	if in.config.Target == nil {
		return nil
	}
	if problems := orderProblems(t.shape(), in.catalog, int(in.partitions.Load())); len(problems) > 0 {
		return problems[0]
	}
	return nil
}
