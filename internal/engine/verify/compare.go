package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

// suspectsAtOnce bounds how many mismatched rows are rechecked together, and so the memory used.
const suspectsAtOnce = 20_000

// comparison is one attempt to compare one group.
type comparison struct {
	*Verifier
	*group
	members []*member
	// table is the sink's table. all lists the indexes of its columns, and identity those of the columns that identify
	// a row.
	table         *record.Table
	all, identity []int
	keyed         bool
	expected      map[Kind]bool
	// wayBack is set if the sink's table is the original of the source's.
	wayBack bool

	// These fields record the state at the start of the comparison, so that later changes can be detected.
	fingerprint string
	starts      []record.Offset
	logEnd      record.Offset
	caughtUp    bool

	mu     sync.Mutex
	result *Table
}

func (c *comparison) run(ctx context.Context) error {
	if err := c.prepare(ctx); err != nil || c.result.Skipped != "" {
		return err
	}
	if c.result.Problem != "" {
		c.result.Damage.Whole = c.result.Problem
		return c.confirmProblem(ctx)
	}
	if err := c.compareRows(ctx); err != nil || c.RowsOnly {
		return err
	}
	return c.compareDefinitions(ctx)
}

func (c *comparison) compareRows(ctx context.Context) error {
	store := newDigestStore(c.SpoolDir)
	defer store.close()
	both, scanning := errgroup.WithContext(ctx)
	for _, side := range []int{source, sink} {
		both.Go(fault.Guard(func() error {
			return c.scan(scanning, side, true, func(entries []entry, _ []record.Row) error {
				if side == source {
					c.mu.Lock()
					c.result.Rows += int64(len(entries))
					c.Meter.read(c.result.Name, c.result.Rows)
					c.mu.Unlock()
				}
				return store.add(entries)
			})
		}))
	}
	if err := both.Wait(); err != nil {
		return err
	}
	return c.sift(ctx, store)
}

func (c *comparison) prepare(ctx context.Context) (err error) {
	c.logEnd, err = c.Source.Now(ctx)
	if err != nil {
		return err
	}
	checkpoint, _, err := c.watch.load(ctx)
	if err != nil {
		return err
	}
	c.caughtUp = checkpoint == nil || streams(checkpoint, c.names) && !checkpoint.Position.Next.Before(c.logEnd)
	c.wayBack = checkpoint != nil && checkpoint.WayBack
	c.starts, c.expected = starts(checkpoint, c.names), map[Kind]bool{}
	for _, name := range c.names {
		state := new(connector.TableState)
		if checkpoint != nil && checkpoint.Tables[name] != nil {
			state = checkpoint.Tables[name]
		}
		if err := c.join(ctx, name, state); err != nil || c.result.Skipped != "" {
			return err
		}
	}
	c.result.Damage.KeepExtra = c.expected[Extra]
	for i := range c.table.Columns {
		c.all = append(c.all, i)
		if held := c.members[0].held; held != nil && !held.AsStored(i, record.Null()).Known() {
			c.result.omit(c.table.Columns[i].Name, "the sink computes it")
		}
	}
	c.identity, c.keyed = c.table.Key(), c.table.Key() != nil
	if !c.keyed {
		c.identity = c.all
	}
	return nil
}

// join adds a source table to the comparison, and looks up its copy in the sink.
func (c *comparison) join(ctx context.Context, name record.TableName, state *connector.TableState) error {
	m, err := c.describe(ctx, name)
	if m == nil {
		c.result = unjudged(c.group, "it was dropped during the comparison")
		return err
	}
	m.state, c.members = state, append(c.members, m)
	if c.table == nil {
		c.fingerprint, err = c.definition(ctx)
		if err != nil {
			return err
		}
	}
	var lacks []string
	auditor := c.Sink.Auditor
	m.held, lacks, err = auditor.Audit(ctx, m.Table)
	if lacks != nil && state.Drift == connector.Stayed {
		for _, column := range lacks {
			c.result.omit(column, "the task ignored the DDL that gave the source this column")
		}
		_ = m.setMapping(m.transformed.Without(lacks), c.Types) // the rules have applied to all of the columns
		m.held, lacks, err = auditor.Audit(ctx, m.Table)
	}
	c.table = cmp.Or(c.table, m.Table)
	switch {
	case len(m.Table.Columns) != len(c.table.Columns):
		c.result = unjudged(c.group, "it was altered during the comparison")
	case m.held == nil && state.Drift == connector.Uncreated:
		c.result = unjudged(c.group, "the task ignored its creation")
	case m.held == nil:
		c.result.Problem = "the sink has no such table"
	case lacks != nil:
		c.result.Problem = "the sink's table lacks the column " + strings.Join(lacks, ", ")
		c.result.Damage.Restore = m.restoreColumns(lacks)
	}
	c.expected[Extra] = c.expected[Extra] || m.MayRetain || state.Ownership == connector.Shared || c.neighbours != nil && len(m.Tags) == 0
	c.expected[Missing], c.expected[Changed] = c.expected[Missing] || m.MayLack, c.expected[Changed] || m.MayBeStale
	return err
}

// definition returns a fingerprint of the sink table's definition, even if the sink does not exist yet.
func (c *comparison) definition(ctx context.Context) (string, error) {
	name := c.members[0].Table.TableName
	if content, err := c.Sink.Content(ctx, name); err != nil || content == connector.NoTable {
		return "none", err
	}
	return c.Sink.Fingerprint(ctx, []record.TableName{name})
}

// starts returns each table's From offset, which changes when the table is imported again.
func starts(checkpoint *connector.Checkpoint, names []record.TableName) []record.Offset {
	offsets := make([]record.Offset, len(names))
	for i, name := range names {
		if checkpoint != nil && checkpoint.Tables[name] != nil {
			offsets[i] = checkpoint.Tables[name].From
		}
	}
	return offsets
}

// moved reports whether a DDL or an import has touched the tables since the comparison began.
func (c *comparison) moved(ctx context.Context) (bool, error) {
	if c.fingerprint == "" {
		return false, nil
	}
	for _, m := range c.members {
		if live, err := c.Source.Describe(ctx, m.from.TableName); err != nil || !SameRows(live, m.from) {
			return err == nil, err
		}
	}
	fingerprint, err := c.definition(ctx)
	c.watch.forget()
	checkpoint, _, loadErr := c.watch.load(ctx)
	if err = errors.Join(err, loadErr); err != nil {
		return false, err
	}
	// An ignored DDL changes neither definition, but it does change what the sink may lack.
	drifted := checkpoint != nil && slices.ContainsFunc(c.members, func(m *member) bool {
		state := checkpoint.Tables[m.from.TableName]
		return state != nil && state.Drift != m.state.Drift
	})
	return drifted || fingerprint != c.fingerprint || !slices.Equal(c.starts, starts(checkpoint, c.names)), nil
}

// confirmProblem waits for the task to catch up before it reports a missing table or another definition. The task may be
// about to apply a DDL that explains it, and moved then detects that DDL.
func (c *comparison) confirmProblem(ctx context.Context) error {
	point, err := c.Source.Now(ctx)
	for since := time.Now(); err == nil; {
		var p progress
		switch p, err = c.watch.toward(ctx, c.names, point, since); p {
		case approaching:
			err = limit.Sleep(ctx, reloadEvery)
		case stalled:
			c.result.Skipped = c.result.Problem + ", and " + notAdvancing
			c.result.Problem, c.result.Definition, c.result.Damage.Restore = "", nil, nil
			c.result.Unjudged++
			return err
		default:
			c.result.Misshapen, c.result.behind = 1, c.result.behind || p == standing
			return nil
		}
	}
	return err
}

// sift goes through the rows whose digests differ, and rechecks or counts each.
func (c *comparison) sift(ctx context.Context, store *digestStore) error {
	now, err := c.Source.Now(ctx)
	if err != nil {
		return err
	}
	quiet := c.caughtUp && now == c.logEnd
	var suspects []*suspect
	err = store.mismatches(func(e entry, rows [2]int64) (err error) {
		switch kind, copies := kindOf(rows); {
		case c.expected[kind]:
			c.result.Expected += copies
		case c.result.Different() > MendLimit && (quiet || c.result.behind):
			c.result.count(kind, copies)
		case c.result.Different() > MendLimit && (!c.BeyondMissing || kind == Missing || c.result.Changed+c.result.Extra > 0):
			c.result.count(Unjudged, copies)
		default:
			if suspects = append(suspects, c.suspect(e)); len(suspects) == suspectsAtOnce {
				err, suspects = c.recheck(ctx, suspects), nil
			}
		}
		return err
	})
	if err == nil && suspects != nil {
		err = c.recheck(ctx, suspects)
	}
	if c.result.Different() > MendLimit {
		c.result.Damage.Rows, c.result.Damage.Whole = nil, "too many rows differ to repair them one by one"
	}
	return err
}

// kindOf classifies a mismatch from the number of rows that each side has under one identity. It also returns how many
// rows differ.
func kindOf(rows [2]int64) (Kind, int64) {
	switch surplus := rows[sink] - rows[source]; {
	case surplus > 0:
		return Extra, surplus
	case surplus < 0:
		return Missing, -surplus
	default:
		return Changed, 1
	}
}

func (c *comparison) suspect(e entry) *suspect {
	s, m := &suspect{id: e.id, Locator: Locator{Table: e.member}}, c.members[e.member]
	if len(m.Tags) == 0 && len(c.members) > 1 {
		s.Table = Anywhere
	}
	if e.side == source && c.keyed {
		s.Key = bytes.Clone(e.key)
	} else if held, err := decode(e.key, len(c.all), c.identity); err == nil {
		s.Key = m.traceBack(held)
	}
	return s
}
