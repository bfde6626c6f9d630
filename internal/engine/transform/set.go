package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/engine/transform/expression"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// skips has a bit for each of Operations.
type skips uint8

const (
	skipInsert skips = 1 << iota
	skipUpdate
	skipDelete
	skipTruncate
	skipDrop
)

// retains reports whether the sink keeps rows that the source no longer has.
func (s skips) retains() bool { return s&(skipDelete|skipTruncate|skipDrop) != 0 }

// Set is a task's rules.
type Set struct {
	// IgnoreCase is as in connector.Selection. It must be set before the first table is looked up.
	IgnoreCase bool

	rules    []Rule
	anySkips bool
	chains   sync.Map // record.TableName to *chain

	// last and lastSkips cache the table that Skips was last called with, and its skipped operations.
	last      *record.Table
	lastSkips skips
}

// New runs the checks on the rules that need no table.
func New(rules []Rule) (*Set, error) {
	s := &Set{rules: rules}
	for i := range rules {
		if err := rules[i].validate(); err != nil {
			return nil, fault.New(ruleName(i), "%v", err)
		}
		s.anySkips = s.anySkips || len(rules[i].Skip) > 0
	}
	return s, nil
}

func ruleName(i int) string { return fmt.Sprintf("transform %d", i+1) }

// Skips reports whether a change must be left out. Only one goroutine at a time may call it.
// It is asked before the dispatcher, because merging would fold a skipped delete into its insert.
func (s *Set) Skips(table *record.Table, op record.Op) bool {
	if !s.anySkips {
		return false
	}
	if table != s.last {
		s.last, s.lastSkips = table, s.chain(table.TableName).skips
	}
	return s.lastSkips&(skipInsert<<(op-record.Insert)) != 0
}

// Wrap returns a sink that takes the source's tables and rows, and passes them on transformed.
func (s *Set) Wrap(sink connector.Sink, env connector.Env) connector.Sink {
	if len(s.rules) == 0 {
		return sink
	}
	w := &wrapper{Sink: sink, set: s, env: env, states: map[record.TableName]*connector.TableState{}}
	w.queue = sink.Queue != nil
	w.merged.Store(new(mergedPlans))
	// The capabilities that are left nil here would need their table names and columns to be transformed.
	stage := connector.Sink{
		Store: w, Writer: w, Schemas: w, Inspector: w, Closer: sink.Closer,
		Queue: nil, Buffered: sink.Buffered, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: nil, Shaper: nil, Eraser: nil, Reloader: nil, ColumnChecker: nil,
		Identifier: sink.Identifier, Prober: nil, Auditor: nil, CutoverSink: nil, Accommodator: nil,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: "",
	}
	if sink.Queue != nil {
		stage.Queue = w
	}
	if sink.Namer != nil {
		stage.Namer = w
	}
	if sink.Shaper != nil {
		stage.Shaper = w
	}
	if sink.Reloader != nil {
		stage.Reloader = w
	}
	if sink.Prober != nil {
		stage.Prober = w
	}
	if sink.Accommodator != nil {
		stage.Accommodator = w
	}
	return stage
}

// chain is the rules that match one table name, and the results that do not depend on the table's columns.
type chain struct {
	source, target        record.TableName
	rules                 []numbered
	skips                 skips
	filters               bool
	disjoint, keepOldRows bool
	// tags are the computed columns that distinguish the table's rows from other tables' rows in the same sink table.
	tags []tag
}

type numbered struct {
	*Rule
	index int
}

type tag struct {
	computed *Computed
	column   record.Column // under its last name
	value    record.Value
	err      error
	// constant is set if the value does not come from the table's name.
	constant bool
}

const tagLength = 255

func (s *Set) chain(name record.TableName) *chain {
	if known, ok := s.chains.Load(name); ok {
		return known.(*chain)
	}
	c := &chain{source: name, target: name}
	for i := range s.rules {
		if rule := &s.rules[i]; s.matches(rule, name) {
			c.add(numbered{rule, i})
		}
	}
	for i, rule := range c.rules {
		for j := range rule.Add {
			c.recordTag(i, &rule.Add[j])
		}
	}
	s.chains.Store(name, c)
	return c
}

func (s *Set) matches(r *Rule, name record.TableName) bool {
	return len(r.Tables) == 0 || slices.ContainsFunc(r.Tables, func(pattern string) bool {
		return connector.Selection{IgnoreCase: s.IgnoreCase}.Matches(pattern, name)
	})
}

func (c *chain) add(rule numbered) {
	c.rules = append(c.rules, rule)
	for _, operation := range rule.Skip {
		c.skips |= 1 << slices.Index(Operations, operation)
	}
	if rule.Route != "" {
		c.target = route(rule.Route, c.source)
	}
	c.filters = c.filters || rule.Filter != ""
	c.disjoint, c.keepOldRows = c.disjoint || rule.DisjointKeys, c.keepOldRows || rule.KeepOldRows
}

func (c *chain) recordTag(rule int, computed *Computed) {
	program, err := expression.Compile(computed.Value, withoutColumns(c.source))
	if err != nil || !program.ReadsOrigin && !computed.Key {
		return
	}
	name, masks, kept := c.trace(computed.Name, rule, true)
	if !kept || masks != nil {
		return
	}
	declared, _ := computed.declared() // New has checked it
	column, _ := program.Store(declared)
	switch {
	case column.Type == record.TypeText && column.Length == 0:
		column = exactText(tagLength)
	case column.Type == record.TypeText:
		column = exactText(column.Length)
	}
	_, compute := program.Store(&column)
	t := tag{computed: computed, column: column, constant: !program.ReadsOrigin}
	t.column.Name, t.column.Nullable = name, false
	t.value, t.err = compute(nil)
	if t.value == record.Null() {
		t.err = errors.New("it identifies the row's source table, and cannot be NULL")
	}
	c.tags = append(c.tags, t)
}

// trace follows a column through the rules from index from on, and returns its final name and its masks. kept is false
// if the column is dropped or replaced. If made is set, the first of those rules creates the column.
func (c *chain) trace(column string, from int, made bool) (name string, masks []Mask, kept bool) {
	for _, rule := range c.rules[from:] {
		if rule.drops(column) || !made && rule.makes(column) {
			return "", nil, false
		}
		for _, mask := range rule.Mask {
			if strings.EqualFold(mask.Column, column) {
				masks = append(masks, mask)
			}
		}
		column, made = rule.renamed(column), false
	}
	return column, masks, true
}

// merges reports whether the table may share its sink table.
func (c *chain) merges() bool { return c.disjoint || c.tags != nil }

func (c *chain) portion() (portion connector.Portion, err error) {
	portion.Table = c.target
	for _, t := range c.tags {
		if t.err != nil {
			return portion, fault.New("table "+c.source.String(), "the column %s: %v", t.column.Name, t.err)
		}
		portion.Columns, portion.Values = append(portion.Columns, t.column), append(portion.Values, t.value)
	}
	return portion, nil
}

// Target returns the name under which the sink gets a source's table.
func (s *Set) Target(name record.TableName) record.TableName { return s.chain(name).target }
