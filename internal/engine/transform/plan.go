package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/engine/transform/expression"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// plan is what the rules do to one version of a table.
//
// Steps work on a row that begins with the source's values. Each step that makes a value appends it,
// and the sink's columns are picked from the result.
type plan struct {
	*chain
	in, out *record.Table
	// own is the plan as the rules alone make it. It differs from this one only if other shards have wider columns.
	own     *plan
	steps   []step
	width   int
	columns []column
	key     []int // the indexes of the key's columns in out
	// inputs are the source's columns that a partial image must not leave out.
	inputs []int
	// derived are the source's columns that a filter or a new column reads, masked or not.
	derived []int
	// spelled are the source's columns from which the rules could make other values if a decimal gained zeros.
	spelled []int
	// reshaped is set if the sink's table cannot be created from the source's definition.
	reshaped bool
	// effects lists all that the rules do to the table's rows, for the fingerprint.
	effects []string
	// named lists the columns that a rule names and that exist. concealed lists the columns that a rule masks or
	// excludes by name.
	named     []naming
	concealed []string
}

type naming struct {
	rule   int
	column string
}

// column is a column of the result, after the rules that have been applied so far.
type column struct {
	record.Column
	at int
	// from is the index of the source column whose values this column has, masked or not. It is -1 for a new column.
	from int
	// hashed is set if distinct source values stay distinct after masking, and blurred if they may become equal.
	hashed, blurred bool
	tag             bool
	// masks has the masks that were applied to the column, in order.
	masks          []func(record.Value) (record.Value, error)
	maskSignatures string
}

// step is one operation on a row. Only one of its two functions is set.
type step struct {
	what    string
	test    func(record.Row) (bool, error)
	compute func(record.Row) (record.Value, error)
}

// untouched reports whether the table reaches the sink unchanged.
func (p *plan) untouched() bool {
	return p.out == p.in && p.steps == nil && p.skips == 0 && !p.merges()
}

func (s *Set) compile(table *record.Table) (*plan, error) {
	p := &plan{chain: s.chain(table.TableName), in: table, width: len(table.Columns)}
	for i, c := range table.Columns {
		p.columns = append(p.columns, column{Column: c, at: i, from: i})
	}
	for _, rule := range p.rules {
		for _, stage := range []func(numbered) error{p.parse, p.filter, p.compute, p.mask, p.pick} {
			if err := stage(rule); err != nil {
				return nil, fault.New(ruleName(rule.index), "in %s, %v", table, err).
					WithFix("correct the rule, or limit it to the tables that it is meant for")
			}
		}
	}
	if err := p.shape(s); err != nil {
		return nil, err
	}
	p.key, p.own = p.out.Key(), p
	return p, nil
}

func (p *plan) find(name string) *column {
	if i := slices.IndexFunc(p.columns, func(c column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return &p.columns[i]
	}
	return nil
}

// look is like find, for a column that a rule names and that only some of the rule's tables need to have.
func (p *plan) look(rule numbered, name string) *column {
	c := p.find(name)
	if c != nil {
		p.named = append(p.named, naming{rule.index, name})
	}
	return c
}

func (p *plan) need(positions ...int) {
	for _, at := range positions {
		if at < len(p.in.Columns) && !slices.Contains(p.inputs, at) {
			p.inputs = append(p.inputs, at)
		}
	}
}

func (p *plan) note(effect ...any) { p.effects = append(p.effects, fmt.Sprintf("%q", effect)) }

// makeValue adds a step, and returns the position of its value.
func (p *plan) makeValue(what string, compute func(record.Row) (record.Value, error)) int {
	p.steps, p.width, p.reshaped = append(p.steps, step{what: what, compute: compute}), p.width+1, true
	return p.width - 1
}

func (p *plan) expression(text string) (*expression.Program, error) {
	program, err := expression.Compile(text, expression.Scope{Table: p.source, Find: func(name string) (*record.Column, int) {
		if c := p.find(name); c != nil {
			p.derived = append(p.derived, c.from)
			return new(c.Column), c.at
		}
		return nil, 0
	}})
	if err != nil {
		return nil, err
	}
	if program.Spells {
		p.spelled = append(p.spelled, p.derived...)
	}
	if p.need(program.Reads...); program.ReadsOrigin {
		p.note("origin", p.source.DB, p.source.Name)
	}
	return program, nil
}

func (p *plan) parse(rule numbered) error {
	documents := map[int]int{}
	for _, field := range rule.Parse {
		found := p.look(rule, field.From)
		if found == nil {
			continue
		}
		from := *found
		if kind := from.Basic().Type; kind != record.TypeJSON && kind != record.TypeText && kind != record.TypeBinary {
			return fmt.Errorf("parse cannot read JSON from %s, which is %s", from.Name, from.Basic().Native)
		}
		if p.find(field.Name) != nil {
			return fmt.Errorf("parse makes the column %s, which is there already", field.Name)
		}
		if _, read := documents[from.at]; !read {
			documents[from.at] = p.makeValue("parse "+from.Name, func(row record.Row) (record.Value, error) {
				return readDocument(&from.Column, row[from.at])
			})
		}
		made, _ := format.ParseColumnType(field.Type) // New has checked it
		made.Name = field.Name
		p.need(from.at)
		p.derived = append(p.derived, from.from)
		p.note("parse", field.From, field.Name, field.Type, field.Path)
		at := p.makeValue("parse "+field.Name, extractor(field, &made, documents[from.at]))
		p.columns = append(p.columns, column{Column: made, at: at, from: -1})
	}
	return nil
}

func readDocument(column *record.Column, value record.Value) (record.Value, error) {
	if value == record.Null() || column.Type == record.TypeJSON && value.Known() {
		return value, nil
	}
	text, err := format.ToText(column, value)
	if err != nil {
		return value, err
	}
	if value, err = format.FromText(text, &record.Column{Type: record.TypeJSON}); err != nil {
		return value, fmt.Errorf("it is not JSON that nests at most %d deep", format.MaxNesting)
	}
	return value, nil
}

// extractor's errors do not quote the value, which a later step may be meant to mask.
func extractor(field Field, column *record.Column, document int) func(record.Row) (record.Value, error) {
	path, _ := field.path()
	return func(row record.Row) (record.Value, error) {
		found, ok := path.Extract(row[document].Text())
		if !ok {
			return record.Null(), nil
		}
		value, err := format.Convert(&format.Field{JSON: found}, column)
		if err != nil {
			return value, fmt.Errorf("the value does not fit %s", format.ColumnType(column))
		}
		return value, nil
	}
}

func (p *plan) filter(rule numbered) error {
	if rule.Filter == "" {
		return nil
	}
	program, err := p.expression(rule.Filter)
	s := step{what: "filter"}
	if err == nil {
		s.test, err = program.Test()
	}
	if err != nil {
		return fmt.Errorf("filter: %w", err)
	}
	p.steps = append(p.steps, s)
	p.note("filter", rule.Filter)
	return nil
}

func (p *plan) compute(rule numbered) error {
	for i := range rule.Add {
		computed := &rule.Add[i]
		program, err := p.expression(computed.Value)
		if err != nil {
			return fmt.Errorf("add %s: %w", computed.Name, err)
		}
		declared, _ := computed.declared() // New has checked it
		stored, compute := program.Store(declared)
		made := column{Column: stored, from: -1}
		// A quotient is rounded to a scale that depends on its operands', unless a type is declared.
		if declared == nil && program.Divides || declared != nil && !isExact(declared) && declared.Type != record.TypeDouble {
			p.spelled = append(p.spelled, p.derived...)
		}
		if j := slices.IndexFunc(p.tags, func(t tag) bool { return t.computed == computed }); j >= 0 {
			t := p.tags[j]
			if t.err != nil {
				return fmt.Errorf("add %s: %w", computed.Name, t.err)
			}
			made.Column, made.tag = t.column, true
			compute = func(record.Row) (record.Value, error) { return t.value, nil }
			p.note("tag", fmt.Sprint(p.disjoint))
		}
		made.Name, made.at = computed.Name, p.makeValue("add "+computed.Name, compute)
		p.note("add", computed.Name, computed.Value, computed.Type)
		if replaced := p.find(computed.Name); replaced != nil {
			*replaced = made
		} else {
			p.columns = append(p.columns, made)
		}
	}
	return nil
}

func (p *plan) mask(rule numbered) error {
	for _, mask := range rule.Mask {
		c := p.look(rule, mask.Column)
		if c == nil {
			continue
		}
		masked, hide, err := mask.compile(c.Column)
		if err != nil {
			return fmt.Errorf("mask %s: %w", c.Name, err)
		}
		at := c.at
		p.need(at)
		switch {
		case mask.Method != Hash && mask.Method != Partial:
		case c.from >= 0:
			p.spelled = append(p.spelled, c.from)
		default:
			p.spelled = append(p.spelled, p.derived...)
		}
		p.note("mask", c.Name, mask.signature())
		p.concealed = append(p.concealed, c.Name)
		c.Column, c.hashed, c.blurred = masked, c.hashed || mask.Method == Hash, c.blurred || mask.Method != Hash
		apply := func(value record.Value) (record.Value, error) {
			if value == record.Null() {
				return value, nil
			}
			return hide(value)
		}
		c.masks, c.maskSignatures = append(c.masks, apply), c.maskSignatures+mask.signature()
		c.at = p.makeValue("mask "+c.Name, func(row record.Row) (record.Value, error) { return apply(row[at]) })
	}
	return nil
}

// pick applies a rule's include, exclude and rename steps.
func (p *plan) pick(rule numbered) error {
	for _, name := range rule.Include {
		if p.look(rule, name) != nil {
			p.note("include", name)
		}
	}
	for _, name := range rule.Exclude {
		if p.look(rule, name) != nil {
			p.note("exclude", name)
			p.concealed = append(p.concealed, name)
		}
	}
	before := len(p.columns)
	p.columns = slices.DeleteFunc(p.columns, func(c column) bool { return rule.drops(c.Name) })
	p.reshaped = p.reshaped || len(p.columns) < before
	if len(p.columns) == 0 {
		return errors.New("no column is left")
	}
	for _, renaming := range rule.Rename {
		if p.look(rule, renaming.From) != nil {
			p.note("rename", renaming.From, renaming.To)
			p.reshaped = true
		}
	}
	for i := range p.columns {
		p.columns[i].Name = rule.renamed(p.columns[i].Name)
	}
	for i := range p.columns {
		if c := &p.columns[i]; p.find(c.Name) != c {
			return fmt.Errorf("rename leaves two columns called %s", c.Name)
		}
	}
	return nil
}
