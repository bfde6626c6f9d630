package transform

import (
	"slices"

	"millrace/internal/record"
)

// Concealment says how the rules hide a column of the source. Whoever stores rows before they are transformed can use it to
// store no more than the sink gets.
type Concealment struct {
	// Read is set if a filter or a new column reads the column, so that the rules need its real values.
	Read bool
	// Signature is equal for concealments that give equal stand-ins.
	Signature string

	dropped bool
	masks   []func(record.Value) (record.Value, error)
}

// Concealments returns an entry for each of the table's columns. It is nil if the sink gets that column's values.
func (s *Set) Concealments(table *record.Table) ([]*Concealment, error) {
	p, err := s.compile(table)
	if err != nil {
		return nil, err
	}
	concealments := make([]*Concealment, len(table.Columns))
	for i := range concealments {
		switch c, read := p.showing(i), slices.Contains(p.derived, i); {
		case c == nil:
			concealments[i] = &Concealment{Read: read, Signature: "dropped", dropped: true}
		case c.masks != nil:
			concealments[i] = &Concealment{Read: read, Signature: c.maskSignatures, masks: c.masks}
		}
	}
	return concealments, nil
}

// StandIn returns a value that shows no more than the sink gets, and that the rules turn into the same as the real one, unless
// they Read the column. The result is absent if a mask fails on the value.
func (c *Concealment) StandIn(value record.Value) record.Value {
	if c.dropped {
		return record.Null()
	}
	for _, mask := range c.masks {
		var err error
		if value, err = mask(value); err != nil {
			return record.Value{}
		}
	}
	if value == record.Null() {
		return value
	}
	return record.Masked(value.Text()) // only a constant may be no text, and its mask reads no value
}

// Secret returns the secret of the first hash mask, or "" if there is none.
func (s *Set) Secret() Secret {
	for _, rule := range s.rules {
		for _, mask := range rule.Mask {
			if mask.Secret != "" {
				return mask.Secret
			}
		}
	}
	return ""
}
