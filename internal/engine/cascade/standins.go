package cascade

import (
	"context"
	"slices"

	"millrace/internal/record"
)

// conceal returns a row as the index stores it. In a foreign key's column, a stand-in is wrapped in another Masked value, whose
// text starts with the hash of the real one. Concealing a row again changes nothing.
func (c *child) conceal(ctx context.Context, keys *sortKeys, row record.Row) (record.Row, error) {
	if c.guards == nil || row == nil {
		return row, nil
	}
	row = slices.Clone(row)
	for i, g := range c.guards {
		value := row[i]
		if !g.standsIn() || !value.Known() || value == record.Null() || value.Kind() == record.KindMasked {
			continue
		}
		row[i] = g.StandIn(value)
		if g.linked() {
			hash, err := c.appendPart(ctx, keys, nil, i, value)
			if err != nil {
				return nil, err
			}
			row[i] = record.Masked(string(appendValue(hash, row[i])))
		}
	}
	return row, nil
}

// withoutHashes returns a row as the transforms take it.
func (c *child) withoutHashes(row record.Row) record.Row {
	if c.guards == nil || row == nil {
		return row
	}
	row = slices.Clone(row)
	for i, g := range c.guards {
		if g.linked() && row[i].Kind() == record.KindMasked {
			standIn := reader(row[i].Text()[hashSize:])
			row[i] = standIn.value()
		}
	}
	return row
}

// prefix returns the bytes with which a link's entries start, for the row's values at the places. It returns nil if one of the
// values is NULL, which matches nothing.
func (c *child) prefix(ctx context.Context, keys *sortKeys, link int, row record.Row, places []int) (key []byte, err error) {
	key = make([]byte, 0, 32)
	for i, column := range c.linked[link] {
		value := row[places[i]]
		if value.Kind() == record.KindNull {
			return nil, nil
		}
		if key, err = c.appendPart(ctx, keys, key, column, value); err != nil {
			return nil, err
		}
	}
	return key, nil
}

// appendPart appends the bytes by which a value is compared in one column of a foreign key.
func (c *child) appendPart(ctx context.Context, keys *sortKeys, key []byte, column int, value record.Value) ([]byte, error) {
	switch {
	case !c.conceals(column):
		return keys.append(ctx, key, &c.table.Columns[column], value)
	case value.Kind() == record.KindMasked:
		return append(key, value.Text()[:hashSize]...), nil
	default:
		part, err := keys.append(ctx, nil, &c.table.Columns[column], value)
		return append(key, c.hashAt(c.Slots[column], part)...), err
	}
}
