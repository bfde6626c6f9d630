package transform

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/typo"
	"millrace/internal/record"
)

// Check implements connector.Inspector.
func (w *wrapper) Check(ctx context.Context, source connector.Plan) (problems []*fault.Problem) {
	var plans, widened []*plan
	var places []string
	shards := map[string][]*plan{}
	for _, table := range source.Tables {
		p, err := w.ownPlan(table)
		if err != nil {
			problems = append(problems, fault.From("transforms", err))
			continue
		}
		problems = append(problems, w.checkCascades(p, source.Selection)...)
		if source.PartialImages && (p.inputs != nil || p.disjoint) {
			problems = append(problems, fault.New("table "+table.String(), "its transforms need whole rows, and the source logs partial row images").
				WithFix("on the source, set binlog_row_image to FULL and binlog_row_value_options to ''"))
		}
		place := w.place(p.source)
		if shards[place] == nil {
			places = append(places, place)
		}
		plans, shards[place] = append(plans, p), append(shards[place], p)
	}
	for _, place := range places {
		together := w.widenAll(shards[place])
		for i, p := range together {
			if problem := w.checkAmong(p, together[:i], true); problem != nil {
				problems = append(problems, problem)
			}
		}
		widened = append(widened, together...)
	}
	if len(plans) > 0 && len(plans) == len(source.Tables) {
		problems = append(problems, w.checkNames(plans, source.FirstRun)...)
	}

	byName := map[record.TableName]*record.Table{}
	for _, p := range widened {
		byName[p.source] = p.out
	}
	outputs := func(tables []*record.Table) (outputs []*record.Table) {
		for _, table := range tables {
			if out := byName[table.TableName]; out != nil {
				outputs = append(outputs, out)
			}
		}
		return outputs
	}
	mapped := source
	mapped.OldRowGaps = mapOldRowGaps(source.OldRowGaps, plans)
	mapped.Tables, mapped.Imports, mapped.Exact = outputs(source.Tables), outputs(source.Imports), outputs(source.Exact)
	for _, problem := range w.Sink.Check(ctx, mapped) {
		if !slices.ContainsFunc(problems, func(other *fault.Problem) bool { return *other == *problem }) {
			problems = append(problems, problem)
		}
	}
	return problems
}

// Accommodate implements connector.Accommodator.
func (w *wrapper) Accommodate(ctx context.Context, source connector.Plan) (serial []record.TableName, err error) {
	targets, err := w.Accommodator.Accommodate(ctx, connector.Plan{Tables: w.outputs(source.Tables)})
	for _, table := range source.Tables {
		if slices.Contains(targets, w.target(table.TableName)) {
			serial = append(serial, table.TableName)
		}
	}
	return serial, err
}

func (w *wrapper) outputs(tables []*record.Table) (outputs []*record.Table) {
	for _, table := range tables {
		if p, err := w.ownPlan(table); err == nil {
			outputs = append(outputs, p.out)
		}
	}
	return outputs
}

// checkNames reports names in rules that match nothing, since a mistyped mask would let its column through. After the
// first run, a DDL may explain a missing column: it was dropped, or is about to be added.
func (w *wrapper) checkNames(plans []*plan, firstRun bool) (problems []*fault.Problem) {
	found := map[naming]bool{}
	for _, p := range plans {
		for _, name := range p.named {
			found[name] = true
		}
	}
	for i := range w.set.rules {
		rule := &w.set.rules[i]
		if !slices.ContainsFunc(plans, func(p *plan) bool { return w.set.matches(rule, p.source) }) {
			problem := fault.New(ruleName(i), "none of the task's tables matches %s", strings.Join(rule.Tables, ", ")).
				WithFix("name tables as the source does; name one that is yet to be created with a glob")
			problem.Warning = !rule.conceals() || !slices.ContainsFunc(plans, func(p *plan) bool {
				return slices.ContainsFunc(rule.Tables, func(name string) bool { return typo.OfTable(name, p.source.DB, p.source.Name) })
			})
			problems = append(problems, problem)
			continue
		}
		for _, name := range rule.namedColumns() {
			if !found[naming{i, name}] {
				problem := fault.New(ruleName(i), "none of its tables has a column %s", name).
					WithFix("name it as the source does, or as an earlier rule has renamed it")
				problem.Warning = !firstRun && (!rule.conceals() || !w.set.missesByTypo(rule, name, plans))
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

// conceals reports whether the rule masks or leaves out data. A typo in such a rule would let that data reach the sink.
func (r *Rule) conceals() bool {
	return len(r.Mask)+len(r.Include)+len(r.Exclude) > 0 || r.Filter != ""
}

// missesByTypo reports whether one of the rule's tables has an unmasked column whose name is nearly the given name.
func (s *Set) missesByTypo(r *Rule, name string, plans []*plan) bool {
	return slices.ContainsFunc(plans, func(p *plan) bool {
		return s.matches(r, p.source) && slices.ContainsFunc(p.in.Columns, func(c record.Column) bool {
			return typo.Of(name, c.Name) && !has(p.concealed, c.Name) && !has(r.namedColumns(), c.Name)
		})
	})
}

func (r *Rule) namedColumns() []string {
	names := slices.Concat(r.Include, r.Exclude)
	for _, field := range r.Parse {
		names = append(names, field.From)
	}
	for _, mask := range r.Mask {
		names = append(names, mask.Column)
	}
	for _, renaming := range r.Rename {
		names = append(names, renaming.From)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkCascades reports the cascading foreign keys that the sink could not perform after the transforms. A sink
// that performs no cascades has no such problem. A parent outside the selection is left to dispatch.Unfit, since no rule is
// applied to it.
func (w *wrapper) checkCascades(child *plan, selection connector.Selection) (problems []*fault.Problem) {
	for _, key := range child.in.ForeignKeys {
		if !selection.Has(key.Parent) {
			continue
		}
		if _, flaw := child.mapForeignKey(key, w.set.chain(key.Parent)); flaw != "" && key.Cascades() && w.Cascades == connector.PerformsCascades {
			problems = append(problems, brokenCascade(child, key, flaw))
		}
	}
	return problems
}

func brokenCascade(child *plan, key record.ForeignKey, flaw string) *fault.Problem {
	return fault.New("table "+child.source.String(), "the sink must perform the cascades of foreign key %s from %s, which the log "+
		"does not hold, and cannot while the transforms %s", key.Name, key.Parent, flaw).
		WithFix("take that step out of the rule, limit the rule with tables:, or exclude %s from the task", child.source)
}

func cannotMerge(a, b *plan, why string) *fault.Problem {
	return fault.New("transforms", "%s and %s both go to %s, but %s", b.source, a.source, a.target.Name, why)
}

// checkAmong reports why a table cannot share its sink table with the other source tables that go there. If alike is
// set, they must also have the same columns.
func (w *wrapper) checkAmong(p *plan, others []*plan, alike bool) *fault.Problem {
	for _, other := range others {
		if problem := checkApart(p, other); problem != nil {
			return problem
		}
	}
	if !alike || len(others) == 0 || w.queue || !p.merges() {
		return nil
	}
	// Comparing with one table is enough, since the others have been compared with each other.
	return checkAlike(p, slices.MinFunc(others, func(a, b *plan) int { return a.source.Compare(b.source) }))
}

func checkApart(a, b *plan) *fault.Problem {
	const tagFix = `give both a column that names their table, as in add: {origin: '$db + "." + $table'}`
	sameTags := slices.EqualFunc(a.tags, b.tags, func(s, t tag) bool { return s.column.Name == t.column.Name })
	sameValues := slices.EqualFunc(a.tags, b.tags, func(s, t tag) bool { return s.value == t.value })
	switch {
	case a.untouched() && b.untouched():
		return nil // connector.Collisions reports them
	case !a.merges() || !b.merges() || a.disjoint != b.disjoint || !sameTags || a.tags != nil && sameValues:
		return cannotMerge(a, b, "nothing tells their rows apart").WithFix("%s; or say disjointKeys: true if no key is ever in both", tagFix)
	case a.tags == nil && (a.key == nil || b.key == nil):
		return cannotMerge(a, b, "one has no key").WithFix("%s", tagFix)
	default:
		return nil
	}
}

func checkAlike(a, b *plan) *fault.Problem {
	if !slices.Equal(a.keyNames(), b.keyNames()) {
		return cannotMerge(a, b, "their keys differ").WithFix("rename columns so that they agree, or route the tables apart")
	}
	for _, pair := range [][2]*plan{{a, b}, {b, a}} {
		for i, column := range pair[0].out.Columns {
			c := pair[1].out.ColumnIndex(column.Name)
			if c < 0 && !column.Nullable && column.Default == nil ||
				c >= 0 && (!sameType(column, pair[1].out.Columns[c]) || defaultsClash(&pair[0].own.out.Columns[i], &pair[1].own.out.Columns[c])) {
				return cannotMerge(a, b, "they disagree on the column "+column.Name).
					WithFix("make the same change to each of the source's tables and run again, or exclude the column")
			}
		}
	}
	return nil
}

func defaultsClash(a, b *record.Column) bool {
	return a.Default != nil && b.Default != nil && !sameDefault(a, b)
}

func (p *plan) keyNames() (names []string) {
	for _, c := range p.key {
		names = append(names, p.out.Columns[c].Name)
	}
	return names
}
