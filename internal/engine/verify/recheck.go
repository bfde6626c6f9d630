package verify

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

// A row can change and change back between two reads of the source, while the sink is read in between. So while the
// log advances, a row counts as wrong only if it differs in many reads, and across several checkpoints.
const (
	leastLooks, leastPasses = 12, 2
	// ampleLooks and amplePasses give a row that keeps changing enough chances to match on both sides. A look is one
	// read of both sides, and a pass is the checkpoint passing the offset at which the source was read.
	ampleLooks, amplePasses = 16, 4
	// ampleTime is how long to wait for more than leastPasses. Passes are slow only while the task has nothing to
	// write.
	ampleTime = 4 * time.Second
	lookEvery = 30 * time.Millisecond

	keysPerLookup = 200
	versionsKept  = 64
)

const (
	notAdvancing  = "the task is not advancing"
	keepsChanging = "it keeps changing"
)

// sight is the result of one read of an identity on one side.
type sight struct {
	rows    int64
	digest  uint64
	columns []uint64
	// values has the wrong columns' values, if the report lists the row.
	values []record.Value
}

// suspect is a row that differed between the source and the sink, and is being rechecked.
type suspect struct {
	Locator // its Key is nil if the source's key is not known
	id      identity
	shown   string

	now [2]sight
	// first is the source's row at the first read. versions holds the row count and digest of its most recent versions.
	first    *sight
	versions [][2]uint64
	// wrongCount stays set while the source's row count is unchanged and the sink's differs from it in every read.
	// wrongColumns does the same for each column's value.
	wrongCount   bool
	wrongColumns []bool
	// listed is set if the report lists the row as changed. It shares its elements with that Difference.
	listed []Values
}

// weigh records the latest read, and reports whether the sink's row matches a version that the source has had.
func (s *suspect) weigh() (right bool) {
	ours, theirs := s.now[source], s.now[sink]
	if version := [2]uint64{uint64(ours.rows), ours.digest}; !slices.Contains(s.versions, version) {
		s.versions = append(s.versions[max(0, len(s.versions)-versionsKept):], version)
	}
	if s.first == nil {
		s.first, s.wrongCount, s.wrongColumns = &ours, true, slices.Repeat([]bool{true}, len(ours.columns))
	}
	s.wrongCount = s.wrongCount && ours.rows == s.first.rows && theirs.rows != ours.rows
	for c, wrong := range s.wrongColumns {
		s.wrongColumns[c] = wrong && ours.rows > 0 && theirs.rows > 0 && ours.columns[c] == s.first.columns[c] && theirs.columns[c] != ours.columns[c]
	}
	return slices.Contains(s.versions, [2]uint64{uint64(theirs.rows), theirs.digest})
}

// recheck reads the suspects repeatedly, until each has matched or the task has had enough time to apply their changes.
func (c *comparison) recheck(ctx context.Context, suspects []*suspect) error {
	var point record.Offset
	var since time.Time
	looks, passes, began := 0, 0, time.Now()
	for awaiting := false; ; {
		before, err := c.Source.Now(ctx)
		if err != nil {
			return err
		}
		if err := c.look(ctx, source, suspects); err != nil {
			return err
		}
		if !awaiting {
			if point, err = c.Source.Now(ctx); err != nil {
				return err
			}
			awaiting, since = true, time.Now()
		}
		p, err := c.watch.toward(ctx, c.names, point, since)
		if err != nil {
			return err
		}
		if err := c.look(ctx, sink, suspects); err != nil {
			return err
		}
		if suspects = slices.DeleteFunc(suspects, (*suspect).weigh); len(suspects) == 0 {
			return nil
		}
		after, err := c.Source.Now(ctx)
		if err != nil {
			return err
		}
		if looks++; p == passed {
			awaiting, passes = false, passes+1
		}
		// If nothing was logged, one read would be enough, except that a commit may be logged but not yet visible.
		quiet := looks > 1 && before == after && (p == standing || p == passed && after == point)
		enough := looks >= leastLooks && (p == standing || p == passed && passes >= leastPasses && time.Since(began) > ampleTime)
		if quiet || enough || p == stalled || p == passed && looks >= ampleLooks && passes >= amplePasses {
			c.result.behind = c.result.behind || p == standing
			for _, s := range suspects {
				c.classify(s, p)
			}
			return c.showValues(ctx, suspects)
		}
		// Randomize the pause, or the reads could fall in step with the source's writers. Lengthen it as the wait
		// grows.
		if err := limit.Sleep(ctx, lookEvery/2+rand.N(lookEvery)+min(time.Since(since)/8, 5*time.Second)); err != nil {
			return err
		}
	}
}

func (c *comparison) classify(s *suspect, p progress) {
	d := Difference{Key: s.shown}
	kind, copies := kindOf([2]int64{s.now[source].rows, s.now[sink].rows})
	switch {
	case p == stalled:
		d.Kind, d.Reason = Unjudged, notAdvancing
	case s.wrongCount:
		d.Kind = kind
		if copies > 1 {
			d.Copies = copies
		}
	case slices.Contains(s.wrongColumns, true):
		d.Kind = Changed
		for i, wrong := range s.wrongColumns {
			if wrong {
				d.Columns = append(d.Columns, c.table.Columns[i].Name)
			}
		}
		if len(c.result.Differences) < Listed {
			s.listed = make([]Values, len(d.Columns))
			d.Values = s.listed
		}
	default:
		d.Kind, d.Reason = Unjudged, keepsChanging
	}
	if c.expected[d.Kind] {
		c.result.Expected += copies
		return
	}
	switch c.result.add(d); {
	case d.Kind == Unjudged:
	case !c.keyed:
		c.result.Damage.Whole = "it has no key"
	case s.Key == nil:
		c.result.Damage.Whole = "the key of an extra row cannot be traced back to the source"
	default:
		c.result.Damage.Rows = append(c.result.Damage.Rows, s.Locator)
	}
}

// look reads the suspects from one side: by key, or else by reading all of it.
func (c *comparison) look(ctx context.Context, side int, suspects []*suspect) error {
	byID := make(map[identity]*suspect, len(suspects))
	for _, s := range suspects {
		byID[s.id], s.now[side] = s, sight{}
	}
	if slices.ContainsFunc(suspects, func(s *suspect) bool { return s.Key == nil }) {
		return c.scan(ctx, side, false, c.recording(byID))
	}
	for i, m := range c.members {
		var keys []record.Row
		var owners []*suspect
		for _, s := range suspects {
			if s.Table != i && (s.Table != Anywhere || side == sink && i > 0) {
				continue
			}
			row, err := s.Row(m.from)
			if err == nil && side == sink {
				row, err = m.Locate(row)
			}
			if err != nil {
				return err
			}
			keys, owners = append(keys, row), append(owners, s)
		}
		browser, table := c.browser(side, m)
		atOnce := keysPerLookup
		if _, unindexed := browser.(connector.Unindexed); unindexed {
			atOnce = len(keys)
		}
		for start := 0; start < len(keys); start += atOnce {
			end := min(start+atOnce, len(keys))
			// Under a collation, two lookups may return the same row, and it must be counted once.
			clear(byID)
			for _, s := range owners[start:end] {
				byID[s.id] = s
			}
			if err := browser.Lookup(ctx, table, keys[start:end], c.digesting(side, i, false, c.recording(byID))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) recording(suspects map[identity]*suspect) visitor {
	return func(entries []entry, rows []record.Row) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, e := range entries {
			s := suspects[e.id]
			if s == nil {
				continue
			}
			if s.shown == "" {
				s.shown = c.table.DescribeKey(rows[i], c.identity)
			}
			seen := &s.now[e.side]
			seen.rows, seen.digest = seen.rows+1, seen.digest+e.digest
			if !c.keyed {
				continue
			}
			if e.side == source && s.Key == nil {
				s.Key = bytes.Clone(e.key)
			}
			seen.columns = make([]uint64, len(c.all))
			for column := range seen.columns {
				seen.columns[column] = digest(AppendKey(nil, rows[i], c.all[column:column+1]))
				if s.listed != nil && s.wrongColumns[column] {
					seen.values = append(seen.values, clone(rows[i][column]))
				}
			}
		}
		return nil
	}
}
