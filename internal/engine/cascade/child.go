package cascade

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// child is one version of a table whose rows are in the index. A row has an entry in each link whose columns are not NULL. The
// entry's key is those columns and then the row's identity. Its value is the number of such rows, and then the row.
type child struct {
	*layout
	secrecy
	table    *record.Table
	identity []int
	keyless  bool
	// columns has the column of each slot, or -1 if it was dropped. linked has the columns of each link.
	columns []int
	linked  [][]int
	// writes counts the changes, so that a scan can tell that its page is out of date.
	writes int
}

func newChild(table *record.Table, l *layout, s secrecy) *child {
	c := &child{
		layout: l, secrecy: s, table: table, identity: identityOf(table), keyless: table.Key() == nil, columns: slices.Repeat([]int{-1}, len(l.Fills)),
	}
	for column, slot := range l.Slots {
		c.columns[slot] = column
	}
	for _, k := range l.Links {
		var columns []int
		for _, slot := range k.Slots {
			columns = append(columns, c.columns[slot])
		}
		c.linked = append(c.linked, columns)
	}
	return c
}

func (c *child) encode(row record.Row, count uint64) []byte {
	if count == 0 {
		return nil
	}
	data := binary.AppendUvarint(make([]byte, 0, row.Payload()+2*len(row)), count)
	for _, column := range c.columns {
		var value record.Value
		if column >= 0 {
			value = row[column]
		}
		data = c.appendStored(data, column, value)
	}
	return data
}

func (c *child) decode(data []byte) (row record.Row, count uint64) {
	r := reader(data)
	row, count = make(record.Row, len(c.Slots)), r.number()
	for slot, column := range c.columns {
		if len(r) == 0 {
			r = c.Fills[slot]
		}
		value := c.readStored(&r, column)
		if column >= 0 {
			row[column] = value
		}
	}
	return row, count
}

// identitySlot stands for a row's identity in hashAt.
const identitySlot = -1

// hashAt returns a keyed hash that differs between tables and slots, so that equal values in two columns cannot be matched.
func (c *child) hashAt(slot int, data []byte) []byte {
	return c.hash(append(binary.AppendVarint(appendBytes(nil, c.Salt), int64(slot)), data...))
}

// keyOf returns the key of the row's entry in a link, or "" if it has none.
func (c *child) keyOf(ctx context.Context, keys *sortKeys, link int, row record.Row) (string, error) {
	if row == nil {
		return "", nil
	}
	key, err := c.prefix(ctx, keys, link, row, c.linked[link])
	if key == nil {
		return "", err
	}
	if slices.ContainsFunc(c.identity, c.conceals) {
		return string(append(append(key, 0), c.hashAt(identitySlot, row.AppendKey(nil, c.identity))...)), nil
	}
	if c.keyless {
		digest := sha256.Sum256(row.AppendKey(nil, c.identity))
		return string(append(append(key, 0), digest[:16]...)), nil
	}
	return string(row.AppendKey(key, c.identity)), nil
}

// prepare fetches the sort keys that the rows' entries will need.
func (c *child) prepare(ctx context.Context, keys *sortKeys, rows []record.Row) error {
	for _, columns := range c.linked {
		if err := keys.prepare(ctx, c.table, columns, rows, columns); err != nil {
			return err
		}
	}
	return nil
}

// write replaces a row in the index. Either image may be nil. The write can be undone unless the offset is zero.
func (x *Index) write(ctx context.Context, keys *sortKeys, c *child, at record.Offset, before, after record.Row) error {
	c.writes++
	before, err := c.conceal(ctx, keys, before)
	if err != nil {
		return err
	}
	if after, err = c.conceal(ctx, keys, after); err != nil {
		return err
	}
	var old, value []byte
	if before != nil {
		old = c.encode(before, 1)
	}
	if after != nil {
		value = c.encode(after, 1)
	}
	for i, k := range c.Links {
		from, err := c.keyOf(ctx, keys, i, before)
		if err != nil {
			return err
		}
		to, err := c.keyOf(ctx, keys, i, after)
		if err != nil {
			return err
		}
		found := true
		err = x.use(func(f *file) {
			put := func(key string, old, value []byte) {
				if key != "" && at == (record.Offset{}) {
					f.set(k.ID, key, value)
				} else if key != "" {
					f.replace(at, k.ID, key, old, value)
				}
			}
			switch {
			case c.keyless:
				if from != "" {
					stored := f.get(k.ID, from)
					if found = stored != nil; !found {
						return
					}
					put(from, stored, c.encode(before, countOf(stored)-1))
				}
				if to != "" {
					stored := f.get(k.ID, to)
					put(to, stored, c.encode(after, countOf(stored)+1))
				}
			case from == to:
				put(to, old, value)
			default:
				put(from, old, nil)
				put(to, nil, value)
			}
		})
		if err != nil {
			return err
		}
		if !found {
			return connector.Recopy("the log changes a row that the index of its cascades lacks", c.table.TableName)
		}
	}
	return nil
}

func countOf(value []byte) uint64 {
	count, _ := binary.Uvarint(value)
	return count
}
