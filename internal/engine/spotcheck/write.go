package spotcheck

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/record"
)

const (
	// perWrite is how many of a table's last rows in a write are sampled. After a row of largeRow bytes, no more are.
	perWrite, largeRow = 3, 16 << 10
	longestKey         = 512
)

// writtenView is a view whose table is audited when its first sample is taken.
type writtenView struct {
	*view
	once    sync.Once
	audited auditedView
}

func (s *Stage) viewOf(table *record.Table) *writtenView {
	known, ok := s.views.Load(table)
	if !ok {
		known, _ = s.views.LoadOrStore(table, &writtenView{view: newView(table)})
	}
	return known.(*writtenView)
}

// Write implements connector.Writer.
func (s *Stage) Write(ctx context.Context, write *connector.Write) error {
	if write.DryRun {
		return s.writer.Write(ctx, write)
	}
	cascaded := s.touch(write)
	if err := s.writer.Write(ctx, write); err != nil || !s.sampling.Load() {
		return err
	}
	last := lastRows{}
	for _, name := range cascaded {
		last[name] = &picked{full: true}
	}
	for i := len(write.Changes) - 1; i >= 0; i-- {
		change := &write.Changes[i]
		if p := last.of(s, change.Table); change.Tentative {
			p.full = true
		} else if !p.full {
			p.pick(change.Table, change.After, change.Before)
		}
	}
	for _, rows := range slices.Backward(write.Upserts) {
		for i, p := len(rows.Rows)-1, last.of(s, rows.Table); i >= 0 && !p.full; i-- {
			p.pick(rows.Table, rows.Rows[i], nil)
		}
	}
	for _, rows := range slices.Backward(write.Deletes) {
		for i, p := len(rows.Rows)-1, last.of(s, rows.Table); i >= 0 && !p.full; i-- {
			p.pick(rows.Table, nil, rows.Rows[i])
		}
	}
	s.keep(ctx, last)
	return nil
}

// Import implements connector.Writer. It leaves a sample only where that is cheap to check.
func (s *Stage) Import(ctx context.Context, rows connector.Rows) error {
	s.touch(&connector.Write{Upserts: []connector.Rows{rows}})
	if err := s.writer.Import(ctx, rows); err != nil || !s.sampling.Load() || rows.SetAside || len(rows.Rows) == 0 || s.viewOf(rows.Table).keyless {
		return err
	}
	s.mu.Lock()
	room := len(s.tables) < mostTables
	s.mu.Unlock()
	if last := (lastRows{}); room {
		last.of(s, rows.Table).pick(rows.Table, rows.Rows[len(rows.Rows)-1], nil)
		s.keep(ctx, last)
	}
	return nil
}

// touch forgets the samples that a write may outdate. It returns the tables into which the write may cascade.
func (s *Stage) touch(write *connector.Write) (cascaded []record.TableName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = true
	var key []byte
	var current *record.Table
	var v *writtenView
	var samples *tableSamples
	forget := func(table *record.Table, rows ...record.Row) {
		if table != current {
			current, v, samples = table, s.viewOf(table), s.tables[table.TableName]
			if samples != nil && samples.shape != v.shape {
				samples.clear()
			}
		}
		for i := 0; samples != nil && len(samples.samples) > 0 && i < len(rows); i++ {
			if rows[i] != nil {
				key = verify.AppendKey(key[:0], rows[i], v.key)
				samples.remove(key)
			}
		}
	}
	for _, rows := range slices.Concat(write.Deletes, write.Upserts) {
		forget(rows.Table, rows.Rows...)
	}
	for i := range write.Changes {
		change := &write.Changes[i]
		forget(change.Table, change.Before, change.After)
		if change.Op != record.Insert && len(write.Cascades) > 0 {
			cascaded = addChildren(cascaded, write, change.Table.TableName)
		}
	}
	for _, name := range cascaded {
		if child := s.tables[name]; child != nil {
			child.clear()
		}
	}
	return cascaded
}

func addChildren(names []record.TableName, write *connector.Write, parent record.TableName) []record.TableName {
	for _, reference := range write.Cascades[parent] {
		if child := reference.Child.TableName; !slices.Contains(names, child) {
			names = addChildren(append(names, child), write, child)
		}
	}
	return names
}

// lastRows has the rows of a write that become samples, by table.
type lastRows map[record.TableName]*picked

// picked is one table's last rows in a write, the last one first.
type picked struct {
	table *record.Table
	view  *writtenView
	// samples have no digests yet. rows has the image of each.
	samples []*sample
	rows    []record.Row
	full    bool
}

func (l lastRows) of(s *Stage, table *record.Table) *picked {
	p := l[table.TableName]
	if p == nil {
		p = &picked{table: table, view: s.viewOf(table)}
		l[table.TableName] = p
	}
	return p
}

// pick takes a change that came before those that it has taken so far. It must see every one until it is full, since a later
// change of a key outdates an earlier one.
func (p *picked) pick(table *record.Table, after, before record.Row) {
	if table != p.table {
		p.full = true
		return
	}
	if after != nil && before != nil && !after.Complete() { // an update may leave out the key
		after = slices.Clone(after)
		for _, c := range p.view.key {
			if after[c].Kind() == record.KindAbsent {
				after[c] = before[c]
			}
		}
	}
	if after != nil {
		p.take(after, after)
	}
	if before != nil {
		p.take(before, nil)
	}
	p.full = p.full || len(p.samples) >= perWrite || after.Size() > largeRow
}

func (p *picked) take(keyed, row record.Row) {
	key := verify.AppendKey(nil, keyed, p.view.key)
	if !slices.ContainsFunc(p.samples, func(later *sample) bool { return bytes.Equal(later.Key, key) }) {
		p.samples, p.rows = append(p.samples, &sample{Key: key, Gone: row == nil}), append(p.rows, keyed)
	}
}

// keep adds the samples of a write that has committed.
func (s *Stage) keep(ctx context.Context, last lastRows) {
	now := time.Now()
	for name, p := range last {
		if len(p.samples) == 0 {
			continue
		}
		p.view.once.Do(func() { p.view.audited = s.audit(ctx, p.view.view) })
		v := p.view.audited
		var taken []*sample
		for i, one := range slices.Backward(p.samples) {
			row := p.rows[i]
			// In a table with no key, a deleted row may have had copies.
			if v.inSink == nil || one.Gone && v.keyless || len(one.Key) > longestKey ||
				slices.ContainsFunc(v.key, func(c int) bool { return !row[c].Known() || row[c] == record.Null() }) {
				continue
			}
			if !one.Gone {
				stored := v.asStored(row)
				for c := range stored {
					if !stored[c].Known() {
						one.Unknown = append(one.Unknown, c)
					}
				}
				one.Digest = digestOf(stored, one.Unknown)
			}
			one.takenAt, taken = now, append(taken, one)
		}
		s.add(name, v.shape, taken)
	}
}

func (s *Stage) add(name record.TableName, shape uint32, samples []*sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range samples {
		table := s.tables[name]
		if table == nil {
			table = new(tableSamples)
			s.tables[name] = table
		}
		if table.shape != shape {
			table.clear()
		}
		table.shape, table.writtenAt = shape, one.takenAt
		table.add(one)
	}
}
