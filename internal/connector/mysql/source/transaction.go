package source

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/connector/mysql/binlog"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// transaction is one group of events: a transaction, a lone statement, or one phase of an XA transaction.
type transaction struct {
	start, end place
	resume     place // the position from which a dump would send this transaction again
	id         gtid
	time       time.Time
	serverID   uint32
	spool      spool
	events     uint32
	// These fields feed the metrics: the commit time on this machine's clock, the selected table with the most bytes,
	// and the size so far.
	localTime   time.Time
	tables      metrics.Majority[record.TableName]
	bytes, rows int64
	// begun is set when the group runs until a COMMIT. Otherwise its first statement ends it.
	begun bool

	savepoints map[string]uint32
	undone     [][2]uint32 // rolled-back ranges of ordinals; each excludes its first number and includes its second

	xa  bool
	xid string
	// completes is the XID of the prepared transaction that this group commits or rolls back. takes is that
	// transaction, if it is committed.
	completes string
	takes     *transaction
	// lost, if set, says why the transaction's changes cannot be read from the binlog.
	lost string
}

func (t *transaction) discard() {
	if t != nil {
		t.spool.discard()
	}
}

// each visits the entries that were not rolled back.
func (t *transaction) each(visit func(entry) error) error {
	if t.takes != nil {
		return t.takes.each(visit)
	}
	return t.spool.each(func(e entry) error {
		// A rollback undoes rows, but not a statement that made a table or wrote to a non-transactional table.
		if e.table != nil && slices.ContainsFunc(t.undone, func(u [2]uint32) bool { return u[0] < e.ordinal && e.ordinal <= u[1] }) {
			return nil
		}
		return visit(e)
	})
}

// handleQuery handles a query event. It matches transaction control statements by their text, which the server writes
// in a fixed form, and spools any other statement.
func (r *reader) handleQuery(e *event) error {
	t := r.open
	var text []byte
	if e.kind == replication.QUERY_EVENT {
		text = binlog.QueryText(e.body)
	} else {
		query, err := binlog.ParseQuery(byte(e.kind), e.body, e.seconds, r.source.Flavor)
		if err != nil {
			return err
		}
		text = query.SQL
	}
	var argument string
	opens := func(prefix string) bool {
		rest, found := bytes.CutPrefix(text, []byte(prefix))
		if found {
			argument = string(rest)
		}
		return found
	}
	switch {
	case string(text) == "BEGIN":
		t.begun = true
	case string(text) == "COMMIT":
		r.commit()
	case string(text) == "ROLLBACK":
		t.undone = append(t.undone, [2]uint32{0, t.events})
		r.commit()
	case opens("SAVEPOINT "):
		if t.savepoints == nil {
			t.savepoints = map[string]uint32{}
		}
		t.savepoints[savepointName(argument)] = t.events
	case opens("ROLLBACK TO "):
		// A savepoint that was not logged lies before the transaction's first write.
		t.undone = append(t.undone, [2]uint32{t.savepoints[savepointName(argument)], t.events})
	case opens("XA START "):
		t.begun, t.xa = true, true
	case opens("XA END "):
		t.xid = argument
	case opens("XA COMMIT "):
		t.completes, t.takes = argument, r.prepared[argument]
		if t.takes == nil {
			t.lost = "an XA transaction that was prepared before the task's first position has been committed"
		}
		r.commit()
	case opens("XA ROLLBACK "):
		t.completes = argument
		r.commit()
	default:
		err := r.keep(e, nil)
		if !t.begun {
			r.commit()
		}
		return err
	}
	return nil
}

func savepointName(quoted string) string { return strings.ToLower(strings.Trim(quoted, "`\"")) }

// prepare keeps an XA transaction's rows until its outcome is known, and commits an empty group in its place.
func (r *reader) prepare(onePhase bool) error {
	if onePhase {
		r.commit()
		return nil
	}
	t := r.open
	r.prepared[t.xid].discard()
	r.prepared[t.xid] = t
	r.open = &transaction{start: t.start, id: t.id, time: t.time, localTime: t.localTime}
	r.commit()
	if t.spool.bytes > readBuffer {
		return t.spool.spill() // many may be prepared at once
	}
	return nil
}
