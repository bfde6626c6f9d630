package verify

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const chunkRows = 50_000

// visitor receives rows in the sink's form, and an entry for each row. It may be called concurrently, and must not
// retain either slice.
type visitor func(entries []entry, rows []record.Row) error

// scan reads all of one side. The first scan also reports the rows on which a transform fails, and counts those of
// other tasks.
func (c *comparison) scan(ctx context.Context, side int, first bool, visit visitor) error {
	chunks, ctx := errgroup.WithContext(ctx)
	chunks.Go(fault.Guard(func() error {
		for i, m := range c.members {
			if side == sink && i > 0 {
				break
			}
			browser, table := c.browser(side, m)
			for after, last := "", false; !last; {
				upTo, err := browser.Split(ctx, table, after, chunkRows)
				if err != nil {
					return err
				}
				select {
				case c.readers[side] <- struct{}{}:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
				from := after
				chunks.Go(fault.Guard(func() error {
					defer func() { <-c.readers[side] }()
					return browser.Read(ctx, table, from, upTo, c.digesting(side, i, first, visit))
				}))
				after, last = upTo, upTo == ""
			}
		}
		return nil
	}))
	return chunks.Wait()
}

func (c *comparison) browser(side int, m *member) (connector.Browser, *record.Table) {
	if side == sink {
		return m.held, m.Table
	}
	return c.Source.Browser, m.from
}

// digesting returns a callback for one reader, which computes the entries of the rows that it is given and passes both
// on.
func (c *comparison) digesting(side, index int, first bool, visit visitor) func([]record.Row, int) error {
	var entries []entry
	var held []record.Row
	var values record.Row
	var keys, scratch []byte
	m, width := c.members[index], len(c.all)
	return func(rows []record.Row, _ int) error {
		entries, held, keys = entries[:0], held[:0], keys[:0]
		if side == source {
			values = slices.Grow(values[:0], len(rows)*width)[:len(rows)*width]
		}
		for i, row := range rows {
			e, out, key := entry{side: side, member: index}, row, c.identity
			if side == sink {
				e.member = slices.IndexFunc(c.members, func(m *member) bool { return m.owns(row) })
				if e.member < 0 {
					if first && !c.isNeighbours(row) { // another task wrote this row
						c.mu.Lock()
						c.result.Expected++
						c.mu.Unlock()
					}
					continue
				}
			} else {
				out, key = values[i*width:][:width], m.key
				passes, err := m.expect(row, out)
				if err != nil && first {
					c.mu.Lock()
					c.result.add(Difference{Kind: Unjudged, Reason: fault.From("", err).What})
					c.mu.Unlock()
				}
				if !passes {
					continue
				}
			}
			scratch = AppendKey(scratch[:0], out, c.identity)
			e.id = identify(scratch)
			if c.keyed {
				scratch = AppendKey(scratch[:0], out, c.all)
				start := len(keys)
				keys = AppendKey(keys, row, key)
				e.digest, e.key = digest(scratch), keys[start:]
			}
			entries, held = append(entries, e), append(held, out)
		}
		return visit(entries, held)
	}
}
