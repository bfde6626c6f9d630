package source

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	pollEvery = 2 * time.Second
	// pollShare limits the polling of a large catalog to 1/lookShare of the time.
	pollShare = 30
)

// watch polls the catalog for the changes that pgoutput does not report.
type watch struct {
	// catalogPoll is the pending catalog poll. It is applied when the stream reaches its LSN.
	catalogPoll *catalogPoll
	nextPoll    time.Time
	// final is set once the catalog has been polled after the stream reached until.
	final bool
	// interim is set when another stream will follow this one, even if until is set.
	interim bool
	warned  map[string]bool
}

// catalogPoll is the result of a catalog poll: the selected tables as they were shortly before lsn.
type catalogPoll struct {
	lsn       uint64
	relations map[uint32]*catalog.Relation
	// departed has the followed tables that were renamed out of the selection. A SQL sink keeps its table as it is.
	departed map[uint32]bool
}

// pollIfDue polls the catalog when a poll is due, and reports whether the stream has reached until.
func (st *stream) pollIfDue(ctx context.Context) (done bool, err error) {
	arrived := st.until != nil && !st.next.Before(*st.until) && st.next.IsBoundary()
	if arrived && !st.final && st.catalogPoll == nil {
		st.final, st.nextPoll = true, time.Time{}
	}
	if began := time.Now(); began.After(st.nextPoll) {
		if err := st.pollCatalog(ctx); err != nil {
			return false, err
		}
		st.nextPoll = time.Now().Add(max(pollEvery, pollShare*time.Since(began)))
	}
	return arrived && st.final && st.catalogPoll == nil, nil
}

func (st *stream) pollCatalog(ctx context.Context) error {
	relations, err := st.relations(ctx, st.DB)
	if err != nil {
		return err
	}
	p, err := st.wholePublication(ctx)
	if err != nil {
		return err
	}
	l := &catalogPoll{relations: map[uint32]*catalog.Relation{}}
	var waiting []*fault.Problem
	for _, r := range relations {
		problem := st.unfit(r)
		switch {
		case problem == nil:
			l.relations[r.OID] = r
		case p.tables[r.OID]:
			return st.abandon(ctx, p, r, problem)
		case st.byOID[r.OID] != nil || st.tables[r.Table.TableName] != nil && st.tables[r.Table.TableName].Table != nil || st.final && !st.interim:
			return problem
		default: // a new table often gets its key after its rows
			st.warnOnce("a new table waits: "+problem.What, r.Table.String(), problem.Fix)
			waiting = append(waiting, problem)
		}
	}
	if st.config.OnWaiting != nil {
		st.config.OnWaiting(waiting)
	}
	for oid, name := range p.listed {
		if l.relations[oid] == nil && !st.selection.Has(name) {
			if err := st.unpublish(ctx, p, oid); err != nil {
				return err
			}
		}
	}
	if err := st.findDeparted(ctx, l); err != nil {
		return err
	}
	if st.catalogPoll != nil || !st.differs(l) {
		return nil // a pending poll is never replaced, or a lagging stream would never reach one
	}
	// txid_current() makes this statement commit, which is sure to move the WAL past the LSN.
	rows, err := st.Query(ctx, "SELECT pg_current_wal_insert_lsn(), txid_current()")
	if err != nil {
		return st.Wrap("read the end of the log", err)
	}
	l.lsn, st.catalogPoll = lsnOf(rows[0][0]), l
	return nil
}

// findDeparted fills in the poll's departed tables. One whose name another table has taken is reloaded instead.
func (st *stream) findDeparted(ctx context.Context, l *catalogPoll) error {
	l.departed = map[uint32]bool{}
	for oid, t := range st.byOID {
		if st.config.ToQueue || l.relations[oid] != nil || relationNamed(slices.Collect(maps.Values(l.relations)), t.table.TableName) != nil {
			continue
		}
		rows, err := st.Query(ctx, "SELECT oid::regclass::text FROM pg_class WHERE oid = $1::oid AND NOT relispartition", oid)
		if err != nil {
			return st.Wrap("look for "+t.label, err)
		}
		if len(rows) > 0 {
			l.departed[oid] = true
			st.warnOnce("a table was renamed out of the selection, and stays in the sink as it is", t.label, "to follow it, add "+rows[0][0]+" to source.tables")
		}
	}
	return nil
}

// abandon stops publishing a table whose updates the server would otherwise refuse.
func (st *stream) abandon(ctx context.Context, p *publication, r *catalog.Relation, problem *fault.Problem) error {
	if err := st.unpublish(ctx, p, r.OID); err != nil {
		return err
	}
	return problem
}

func (st *stream) warnOnce(what, table, fix string) {
	if st.warned == nil {
		st.warned = map[string]bool{}
	}
	if !st.warned[what+table] {
		st.warned[what+table] = true
		st.config.Log.Warn(what, "table", table, "fix", fix)
	}
}

// leftOut reports whether the table is being imported beside the stream, under its present name or an earlier one.
func (st *stream) leftOut(r *catalog.Relation) bool {
	t, state := st.byOID[r.OID], st.tables[r.Table.TableName]
	return t != nil && t.from == record.Never || state != nil && state.From == record.Never
}

func (st *stream) differs(l *catalogPoll) bool {
	for oid, t := range st.byOID {
		if r := l.relations[oid]; t.from != record.Never && !l.departed[oid] && (r == nil || r.Published == "" || !identical(t.table, r.Table)) {
			return true
		}
	}
	for oid, r := range l.relations {
		if st.byOID[oid] == nil && !st.leftOut(r) {
			return true
		}
	}
	return false
}

// discardStalePoll discards the pending catalog poll if the table has changed since it was taken.
func (st *stream) discardStalePoll(live *catalog.Relation) {
	if st.catalogPoll == nil {
		return
	}
	if seen := st.catalogPoll.relations[live.OID]; seen != nil && !identical(seen.Table, live.Table) {
		st.discardPoll()
	}
}

func (st *stream) discardPoll() { st.catalogPoll, st.final, st.nextPoll = nil, false, time.Time{} }

// applyPoll updates the tables to match the pending catalog poll, if advancing to lsn passes the poll's LSN.
func (st *stream) applyPoll(ctx context.Context, lsn uint64) error {
	l := st.catalogPoll
	if l == nil || lsn <= l.lsn {
		return nil
	}
	// The stream may skip ahead to the LSN at which the catalog was read: it has passed every transaction before that LSN,
	// and every table's start position lies before it.
	st.catalogPoll, st.next = nil, st.next.Max(record.Offset{Txn: l.lsn})
	tables := slices.DeleteFunc(slices.Collect(maps.Values(st.byOID)), func(t *followed) bool { return t.from == record.Never || l.departed[t.OID] })
	slices.SortFunc(tables, func(a, b *followed) int { return a.table.Compare(b.table.TableName) })
	relations := slices.Collect(maps.Values(l.relations))
	var again []record.TableName
	for _, t := range tables {
		switch kept, err := st.followName(t, l.relations[t.OID], relations); {
		case err != nil:
			return err
		case !kept:
			again = append(again, t.table.TableName)
		}
	}
	cause := record.CreateTable
	if again != nil { // the import will remove rows
		cause = record.DropTable
	}
	for _, r := range relations {
		if t := st.byOID[r.OID]; !st.leftOut(r) && (t == nil || t.table.TableName != r.Table.TableName) {
			again = append(again, r.Table.TableName)
		}
	}
	if len(again) > 0 {
		for _, t := range tables { // a detached partition must leave the sink's table before it becomes one of its own
			r := l.relations[t.OID]
			if r != nil && !slices.Contains(again, t.table.TableName) && !republished(t.Storage, r) && partitionsMoved(t.Storage, r) == partitionGone {
				if err := st.followShape(ctx, t, r); err != nil {
					return err
				}
			}
		}
		slices.SortFunc(again, record.TableName.Compare)
		return connector.RecopyFor(cause, "the table is new, or has taken another's name", slices.Compact(again)...)
	}
	if err := st.recopyRepublished(relations); err != nil {
		return err
	}
	for _, t := range tables {
		if r := l.relations[t.OID]; r != nil {
			if err := st.followShape(ctx, t, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// followName drops or renames a table to match the catalog. It returns false if a name was reused, which requires a new
// copy.
func (st *stream) followName(t *followed, live *catalog.Relation, all []*catalog.Relation) (bool, error) {
	name := t.table.TableName
	switch {
	case live == nil && relationNamed(all, name) == nil:
		return true, st.drop(t)
	case live == nil || st.tables[live.Table.TableName] != nil:
		return live != nil && live.Table.TableName == name, nil
	}
	after := *t.table
	after.TableName = live.Table.TableName
	return true, st.announce(&record.DDL{
		Kind: record.RenameTable, Changes: []record.TableChange{{Before: t.table, After: &after}},
		SQL: "RENAME TABLE " + quoteName(name) + " TO " + quoteName(after.TableName),
	})
}

// followShape alters a table to match the catalog, in two steps. A new column first gets the default that gives the
// existing rows their value, and then its current definition.
func (st *stream) followShape(ctx context.Context, t *followed, live *catalog.Relation) error {
	if identical(t.table, live.Table) {
		return nil
	}
	if err := st.evolve(t, live, loggedColumns(live)); err != nil {
		return err
	}
	if t.Partitioned {
		if err := st.followPartitions(ctx, t, live); err != nil {
			return err
		}
	}
	return st.alter(record.TableChange{Before: t.table, After: live.Table})
}
