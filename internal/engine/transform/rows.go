package transform

import (
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// apply transforms a source row, and reports whether the row passes the filters.
func (p *plan) apply(row record.Row) (out record.Row, passes bool, err error) {
	if !p.knows(row) {
		return nil, false, connector.Recopy("a partial row image leaves out a value that a transform needs", p.source)
	}
	work := p.widen(row)
	for i := range p.steps {
		s := &p.steps[i]
		var value record.Value
		if s.test != nil {
			if passes, err = s.test(work); !passes && err == nil {
				return nil, false, nil
			}
		} else if value, err = s.compute(work); err == nil {
			work = append(work, value)
		}
		if err != nil {
			return nil, false, p.badRow(row, s.what, err)
		}
	}
	return p.project(work), true, nil
}

// locate transforms a row that is needed only to find the sink's row by key. It ignores filters, and leaves out the
// values that it cannot compute.
func (p *plan) locate(row record.Row) (record.Row, error) {
	work := p.widen(row)
	for i := range p.steps {
		if compute := p.steps[i].compute; compute != nil {
			value, err := compute(work)
			if err != nil {
				value = record.Value{}
			}
			work = append(work, value)
		}
	}
	out := p.project(work)
	for _, c := range p.key {
		if !out[c].Known() {
			return nil, p.badRow(row, "the key", fmt.Errorf("%s is left out, or cannot be masked", p.out.Columns[c].Name))
		}
	}
	return out, nil
}

func (p *plan) knows(row record.Row) bool {
	return !slices.ContainsFunc(p.inputs, func(c int) bool { return !row[c].Known() })
}

// widen returns a row to which steps may append.
func (p *plan) widen(row record.Row) record.Row {
	if p.width == len(row) {
		return row
	}
	return append(make(record.Row, 0, p.width), row...)
}

func (p *plan) project(work record.Row) record.Row {
	if !p.reshaped {
		return work
	}
	out := make(record.Row, len(p.columns))
	for i := range out {
		out[i] = work[p.columns[i].at]
		if out[i].Kind() == record.KindMasked {
			out[i] = record.String(out[i].Text())
		}
	}
	return out
}

// badRow returns the error for a row on which a step failed. It shows the row's key, unless the key is masked.
func (p *plan) badRow(row record.Row, step string, cause error) error {
	which, key := "a row", p.in.Key()
	if key != nil && !slices.ContainsFunc(key, func(c int) bool { return p.showing(c).hashed }) {
		which = "the row " + p.in.DescribeKey(row, key)
	}
	return fault.BadRow(fault.New("table "+p.source.String(), "a transform fails on %s: %s: %v", which, step, cause).
		WithFix("make the rule cope with such a row, or set badRows: keep"))
}

// split transforms rows, and returns the rows that pass the filters. If asked, it also returns the rows that do not.
func (p *plan) split(rows connector.Rows, wantFailed bool) (passed, failed connector.Rows, err error) {
	passed = connector.Rows{Table: p.out, Rows: make([]record.Row, 0, len(rows.Rows)), Copied: rows.Copied}
	failed = connector.Rows{Table: p.out}
	for i, row := range rows.Rows {
		out, passes, err := p.apply(row)
		into := &passed
		if !passes && err == nil {
			if !wantFailed {
				continue
			}
			out, err = p.locate(row)
			into = &failed
		}
		if err != nil {
			return passed, failed, err
		}
		into.Rows = append(into.Rows, out)
		if rows.Origins != nil {
			into.Origins = append(into.Origins, rows.Origins[i])
		}
		if rows.Hints != nil && passes && p.skips == 0 {
			passed.Hints = append(passed.Hints, p.mapHint(rows.Hints[i]))
		}
	}
	return passed, failed, nil
}

// mapHint returns a source row's hint for the row that the rules make of it. A change of what a filter or a new column reads
// leaves no hint, since the row may only now have come to pass the filter.
func (p *plan) mapHint(hint connector.Hint) connector.Hint {
	mapped := connector.Hint{New: hint.New}
	if hint.Changed.Empty() || slices.ContainsFunc(p.derived, hint.Changed.Has) {
		return mapped
	}
	for c, column := range p.columns {
		if column.from >= 0 && hint.Changed.Has(column.from) || column.from < 0 && !slices.Contains(p.key, c) {
			mapped.Changed.Add(c)
		}
	}
	return mapped
}

func (p *plan) locateAll(rows connector.Rows) (located connector.Rows, err error) {
	located = connector.Rows{Table: p.out, Rows: make([]record.Row, len(rows.Rows)), Origins: rows.Origins}
	for i := 0; i < len(rows.Rows) && err == nil; i++ {
		located.Rows[i], err = p.locate(rows.Rows[i])
	}
	return located, err
}
