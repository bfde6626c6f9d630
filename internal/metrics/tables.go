package metrics

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"millrace/internal/record"
)

// TableState is what a task is doing with one table.
type TableState string

// The states of a table.
const (
	TableStreaming TableState = "streaming"
	TableImporting TableState = "importing"
	TableReloading TableState = "reloading"
	TableBlocked   TableState = "blocked"
)

// TableStates lists every state, from least to most serious.
var TableStates = []TableState{TableStreaming, TableImporting, TableReloading, TableBlocked}

// blockedAfter is how long a write or a DDL must run before its tables count as blocked.
const blockedAfter = 3 * time.Second

// TableStatus is one source table at one moment.
type TableStatus struct {
	Table string     `json:"table"`
	State TableState `json:"state"`
	// RowsApplied counts imported rows, and changes before they were merged, since the process started.
	RowsApplied int64 `json:"rowsApplied"`
	// LatencySeconds is the age of the table's oldest change that may not be in the sink yet.
	LatencySeconds float64 `json:"latencySeconds"`
}

// ByNeed orders tables so that those which most need an operator's attention come first: by state, then by whole seconds of
// latency, then by rows.
func ByNeed(a, b TableStatus) int {
	return cmp.Or(
		cmp.Compare(slices.Index(TableStates, b.State), slices.Index(TableStates, a.State)),
		cmp.Compare(int64(b.LatencySeconds), int64(a.LatencySeconds)),
		cmp.Compare(b.RowsApplied, a.RowsApplied),
		cmp.Compare(a.Table, b.Table))
}

// CountByState returns how many of the tables are in each state.
func CountByState(tables []TableStatus) map[TableState]int {
	counts := map[TableState]int{}
	for _, table := range tables {
		counts[table.State]++
	}
	return counts
}

// tableTracker follows each table of a task. A report about a batch or a write costs one step for each table in it, and
// none for the task's other tables.
type tableTracker struct {
	byName map[record.TableName]*table
	// sorted is nil after a table has been added or removed.
	sorted []*table
	// copying counts the tables that are not streaming.
	copying int
	// caughtUpAt is the offset at which those tables have caught up. It is nil unless the stream includes them.
	caughtUpAt *record.Offset
	// apart, if it is set, reports whether the stream leaves a table to another lane.
	apart func(record.TableName) bool
	// altered holds the tables of the DDL that has been running since alteredAt.
	altered   []record.TableName
	alteredAt time.Time
	// reselecting is set while the checkpoint has yet to follow a new selection of tables.
	reselecting bool
}

type table struct {
	label string
	// state is TableBlocked only for a table that has fallen behind. Otherwise that is worked out from the writes in flight.
	state   TableState
	applied int64
	// behindSince is the time from which the stream has left the table out. It is zero while the table streams, and during
	// the task's first import.
	behindSince time.Time
	// read and written count the changes of the running stream, and unwritten has the batches that make the difference.
	read, written int64
	unwritten     []tableBatch
}

// tableBatch is one table's share of a batch. upTo is the value of table.read after the batch.
type tableBatch struct {
	upTo      int64
	end       record.Offset
	committed time.Time
}

// TableCount is a number of one table's changes.
type TableCount struct {
	Table   record.TableName
	Changes int64
}

// get returns the named table, and adds it as streaming if it is new.
func (tr *tableTracker) get(name record.TableName) *table {
	if tr.byName[name] == nil {
		if tr.byName == nil {
			tr.byName = map[record.TableName]*table{}
		}
		tr.byName[name], tr.sorted = &table{label: name.String(), state: TableStreaming}, nil
	}
	return tr.byName[name]
}

func (tr *tableTracker) remove(name record.TableName) {
	if gone := tr.byName[name]; gone != nil && gone.state != TableStreaming {
		tr.copying--
	}
	delete(tr.byName, name)
	tr.sorted = nil
}

// AddTable records that the task has the table, and returns its state. A new table is streaming.
func (t *Task) AddTable(name record.TableName) (state TableState) {
	t.locked(func() { state = t.tables.get(name).state })
	return state
}

// RemoveTable forgets a table that has left the task.
func (t *Task) RemoveTable(name record.TableName) { t.locked(func() { t.tables.remove(name) }) }

// KeepTables forgets every table for which keep returns false.
func (t *Task) KeepTables(keep func(record.TableName) bool) {
	t.locked(func() {
		for name := range t.tables.byName {
			if !keep(name) {
				t.tables.remove(name)
			}
		}
	})
}

// CopyTable records that a table is importing, reloading or blocked. It stays so until the offset of a later CatchUpTables is durable.
// If fallsBehind is set, the time until then counts as latency.
func (t *Task) CopyTable(name record.TableName, state TableState, fallsBehind bool) {
	t.locked(func() {
		copied := t.tables.get(name)
		if copied.state == TableStreaming {
			t.tables.copying++
		}
		if copied.state = state; !t.tables.isApart(name) {
			t.tables.caughtUpAt = nil
		}
		if fallsBehind && copied.behindSince.IsZero() {
			now := time.Now()
			copied.behindSince = now.Add(-time.Duration(t.lag.latency(now).Total * float64(time.Second)))
		}
	})
}

// SetTablesApart says which tables the stream leaves to other lanes. They do not catch up with it.
func (t *Task) SetTablesApart(apart func(record.TableName) bool) {
	t.locked(func() { t.tables.apart = apart })
}

func (tr *tableTracker) isApart(name record.TableName) bool { return tr.apart != nil && tr.apart(name) }

// CatchUpTables records the start of a stream. The tables in it that fell behind have caught up once the offset is durable.
func (t *Task) CatchUpTables(at record.Offset) {
	t.locked(func() {
		t.tables.caughtUpAt = &at
		t.tables.resume(func(copied *table) bool { return copied.behindSince.IsZero() })
		t.settleTables()
	})
}

// settleTables ends the copying states if the stream has caught up.
func (t *Task) settleTables() {
	tr := &t.tables
	if tr.copying == 0 || tr.caughtUpAt == nil {
		return
	}
	// The position of an idle source may stay short of the end of its log.
	if !t.lag.position.Next.Before(*tr.caughtUpAt) || t.lag.restsAtEnd() {
		tr.resume(func(*table) bool { return true })
		tr.caughtUpAt = nil
	}
}

// resume makes the chosen tables streaming.
func (tr *tableTracker) resume(chosen func(*table) bool) {
	for name, one := range tr.byName {
		if one.state != TableStreaming && chosen(one) && !tr.isApart(name) {
			one.state, one.behindSince = TableStreaming, time.Time{}
			tr.copying--
		}
	}
}

// restart forgets what a stream that has ended had read.
func (tr *tableTracker) restart() {
	tr.caughtUpAt, tr.altered = nil, nil
	for _, one := range tr.byName {
		one.read, one.written, one.unwritten = 0, 0, nil
	}
}

// ReadTables records the tables of a batch that ends at end, and whose first change was committed at the given time.
func (t *Task) ReadTables(counts []TableCount, end record.Offset, committed time.Time) {
	t.locked(func() {
		now := time.Now()
		committed = anchored(cmp.Or(committed, now), now)
		for _, count := range counts {
			one := t.tables.get(count.Table)
			t.forgetWritten(one)
			one.read += count.Changes
			one.unwritten = append(one.unwritten, tableBatch{one.read, end, committed})
		}
	})
}

// WroteTables records the changes that one write of the stream has dealt with. The refused ones among them were set aside, and
// do not count as applied.
func (t *Task) WroteTables(counts []TableCount, refused map[record.TableName]int64) {
	t.locked(func() {
		for _, count := range counts {
			one := t.tables.get(count.Table)
			one.applied += count.Changes
			one.written = min(one.written+count.Changes, one.read) // a DROP may have reset the count of changes read
		}
		for name, rows := range refused {
			t.tables.get(name).applied -= rows
		}
	})
}

// ImportedRows records rows that an import has written.
func (t *Task) ImportedRows(name record.TableName, rows int) {
	t.locked(func() { t.tables.get(name).applied += int64(rows) })
}

// forgetWritten drops the table's batches that are in the sink. Changes that the task skips are never written, and a
// warehouse's writes wait for a flush, so those batches stay until the position has passed them.
func (t *Task) forgetWritten(one *table) {
	for len(one.unwritten) > 0 {
		oldest := one.unwritten[0]
		if (t.buffered || one.written < oldest.upTo) && t.lag.position.Next.Before(oldest.end) {
			return
		}
		one.written, one.unwritten = max(one.written, oldest.upTo), one.unwritten[1:]
	}
}

// SetAltered records the tables of the DDL that starts now, or with nil that no DDL is running.
func (t *Task) SetAltered(names []record.TableName) {
	t.locked(func() {
		if !slices.Equal(t.tables.altered, names) { // another lane's checkpoint repeats them
			t.tables.altered, t.tables.alteredAt = names, time.Now()
		}
	})
}

// SetReselecting records whether the checkpoint has yet to follow a new selection of tables. The task is not idle meanwhile.
func (t *Task) SetReselecting(waiting bool) { t.locked(func() { t.tables.reselecting = waiting }) }

// Reselecting returns the value that SetReselecting was last given.
func (t *Task) Reselecting() (waiting bool) {
	t.locked(func() { waiting = t.tables.reselecting })
	return waiting
}

// blockedTables returns the names of the tables whose write or DDL has been running for a long time.
func (t *Task) blockedTables(now time.Time) map[string]bool {
	blocked := map[string]bool{}
	for w := range t.writes {
		if now.Sub(w.began) > blockedAfter {
			for _, route := range w.routes {
				blocked[route.Table] = true
			}
		}
	}
	if now.Sub(t.tables.alteredAt) > blockedAfter {
		for _, name := range t.tables.altered {
			blocked[name.String()] = true
		}
	}
	return blocked
}

// allTablesStream reports whether every table is streaming.
func (t *Task) allTablesStream() bool {
	t.settleTables()
	return t.tables.copying == 0 && !t.tables.reselecting && len(t.blockedTables(time.Now())) == 0
}

// tableStatuses returns the tables in the order of their names. stream is the latency of the stream as a whole.
func (t *Task) tableStatuses(now time.Time, stream float64) []TableStatus {
	t.settleTables()
	tr := &t.tables
	if tr.sorted == nil {
		tr.sorted = slices.SortedFunc(maps.Values(tr.byName), func(a, b *table) int { return cmp.Compare(a.label, b.label) })
	}
	blocked, unread := t.blockedTables(now), t.lag.unreadAge(now).Seconds()
	statuses := make([]TableStatus, len(tr.sorted))
	for i, one := range tr.sorted {
		status := TableStatus{Table: one.label, State: one.state, RowsApplied: one.applied, LatencySeconds: min(unread, stream)}
		t.forgetWritten(one)
		switch {
		case !one.behindSince.IsZero():
			status.LatencySeconds = max(stream, now.Sub(one.behindSince).Seconds())
		case one.state == TableStreaming && blocked[one.label]:
			status.State, status.LatencySeconds = TableBlocked, stream
		case len(one.unwritten) > 0:
			status.LatencySeconds = min(max(unread, now.Sub(one.unwritten[0].committed).Seconds()), stream)
		}
		statuses[i] = status
	}
	return statuses
}

// IncludeTables raises a latency of the stream to that of the table which has been left out of the stream the longest.
func (t *Task) IncludeTables(stream Latency) (whole Latency) {
	t.locked(func() { whole = t.includeTables(time.Now(), stream) })
	return whole
}

func (t *Task) includeTables(now time.Time, latency Latency) Latency {
	if t.tables.copying == 0 {
		return latency
	}
	for _, one := range t.tables.byName {
		if age := now.Sub(one.behindSince).Seconds(); !one.behindSince.IsZero() && age > latency.Total {
			stage := &latency.Source // the table's changes wait in the source's log
			if one.state == TableBlocked {
				stage = &latency.Sink
			}
			*stage += age - latency.Total
			latency.Total = age
		}
	}
	return latency
}

// furthestBehind returns the table that has been left out of the stream the longest, or nil.
func (t *Task) furthestBehind() *TableStatus {
	t.followLanes()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settleTables()
	if t.tables.copying == 0 {
		return nil
	}
	var furthest *table
	for _, one := range t.tables.byName {
		if !one.behindSince.IsZero() &&
			(furthest == nil || cmp.Or(one.behindSince.Compare(furthest.behindSince), cmp.Compare(one.label, furthest.label)) < 0) {
			furthest = one
		}
	}
	if furthest == nil {
		return nil
	}
	return &TableStatus{
		Table: furthest.label, State: furthest.state, RowsApplied: furthest.applied, LatencySeconds: time.Since(furthest.behindSince).Seconds(),
	}
}

// mergeTables combines the tables of two parts of a task. Both lists, and the result, are in the order of their names.
func mergeTables(a, b []TableStatus) []TableStatus {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y TableStatus) int { return cmp.Compare(x.Table, y.Table) })
	merged := make([]TableStatus, 0, max(len(a), len(b)))
	for _, next := range all {
		if len(merged) == 0 || merged[len(merged)-1].Table != next.Table {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		last.State = slices.MinFunc([]TableStatus{*last, next}, ByNeed).State
		last.RowsApplied, last.LatencySeconds = last.RowsApplied+next.RowsApplied, max(last.LatencySeconds, next.LatencySeconds)
	}
	return merged
}

// AddTableRows adds the rows that were counted earlier to the tables of the same names. Both lists are in the order of their
// names.
func AddTableRows(tables, earlier []TableStatus) {
	for i := range tables {
		if j, found := slices.BinarySearchFunc(earlier, tables[i].Table, func(t TableStatus, name string) int { return cmp.Compare(t.Table, name) }); found {
			tables[i].RowsApplied += earlier[j].RowsApplied
		}
	}
}
