package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/lib/limit"
)

const (
	// gateWait is how long a new owner waits to lock the gate rows before it logs a warning and tries again.
	gateWait = 10 * time.Second
	// writeLimit is the transaction timeout. It limits how long a frozen owner keeps its gate rows locked.
	writeLimit = 10 * time.Minute
	// A statement that was sent together with others spins on a row lock, which takes a core and shows in no view. So it gives up after
	// lockPatience, and for singlyFor the writes are sent statement by statement, which wait in the lock's queue.
	lockPatience = 300 * time.Millisecond
	singlyFor    = 5 * time.Second
	// longStatement is the size from which a statement is sent alone. The server parses a script in full just to split it.
	longStatement = 16 << 10
)

// gates is the fence on OceanBase, which has no shared row locks. Each connection has its own gate row, which its
// transactions update first, so workers do not wait for each other. A new owner rewrites every gate row when it raises the
// epoch. That makes it wait for each write of the previous owner, even a write whose commit is in doubt.
type gates struct {
	table, task string
	// raisingTo is the epoch that Acquire is about to take.
	raisingTo int64
	// ids maps each slot to the id of the last connection that had it.
	ids sync.Map
	// metLockAt is when a write last gave up on a lock.
	metLockAt atomic.Pointer[time.Time]
}

func (g *gates) connections() (ids []string) {
	for _, id := range g.ids.Range {
		ids = append(ids, id.(string))
	}
	return ids
}

func (g *gates) schema() string {
	return "CREATE TABLE IF NOT EXISTS " + g.table + " (task VARBINARY(512) NOT NULL, slot INT NOT NULL, " +
		"epoch BIGINT NOT NULL, turns BIGINT NOT NULL, PRIMARY KEY (task, slot))"
}

// enter returns the statement that locks a connection's gate row. It matches no row once the epoch has been raised.
func (g *gates) enter(epoch int64, slot int) sqlsink.Statement {
	return sqlsink.Statement{SQL: fmt.Appendf(nil, "UPDATE %s SET turns=turns+1 WHERE task=%s AND slot=%d AND epoch=%d", g.table, g.task, slot, epoch)}
}

func (g *gates) takeOver() sqlsink.Statement {
	rows := make([]string, slots)
	for slot := range rows {
		rows[slot] = fmt.Sprintf("(%s,%d,%d,0)", g.task, slot, g.raisingTo)
	}
	var s sqlsink.Statement
	s.Text("INSERT INTO ", g.table, " VALUES ", strings.Join(rows, ","), " ON DUPLICATE KEY UPDATE epoch=VALUES(epoch)")
	return s
}

// begin decides how the transaction that is about to start waits for locks.
func (s *session) begin(ctx context.Context) (sqlsink.Tx, error) {
	if s.pool.gates == nil || s.epoch == 0 {
		return s, nil
	}
	met := s.pool.gates.metLockAt.Load()
	if patient := met != nil && time.Since(*met) < singlyFor; patient != s.patient {
		patience := map[bool]time.Duration{false: lockPatience, true: writeLimit}[patient]
		if _, err := s.conn.ExecContext(ctx, "SET ob_trx_lock_timeout = "+conn.Microseconds(patience)); err != nil {
			s.close()
			return nil, s.pool.server.Wrap("begin", err)
		}
		s.patient = patient
	}
	return s, nil
}

// sendApart is send with a round trip of its own for each long statement, and for every statement of a patient session.
func (s *session) sendApart(ctx context.Context, statements []sqlsink.Statement) (matched []int64, _ error) {
	alone := func(statement sqlsink.Statement) bool { return s.patient || len(statement.SQL) >= longStatement }
	for len(statements) > 0 {
		n := len(statements)
		if at := slices.IndexFunc(statements, alone); at >= 0 {
			n = max(at, 1)
		}
		rows, err := s.send(ctx, statements[:n])
		if err != nil {
			return nil, err
		}
		matched, statements = append(matched, rows...), statements[n:]
	}
	return matched, nil
}

// Run sends the statements. On OceanBase, the first call in a transaction adds the statement that locks the connection's
// gate row, or the statement that takes over all gate rows.
func (s *session) Run(ctx context.Context, statements []sqlsink.Statement) ([]int64, error) {
	g, send := s.pool.gates, s.send
	if g != nil {
		send = s.sendApart
	} else if s.pool.checks != nil {
		send = s.sendChecked
	}
	if g == nil {
		return s.sendWatched(ctx, statements, send)
	}
	if s.entered {
		return send(ctx, statements)
	}
	s.entered = true
	if s.epoch == 0 {
		return send(ctx, append(slices.Clone(statements), g.takeOver()))
	}
	matched, err := send(ctx, slices.Insert(slices.Clone(statements), 0, g.enter(s.epoch, s.slot)))
	if err != nil {
		return nil, err
	}
	if matched[0] != 1 {
		return nil, connector.ErrFenced
	}
	return matched[1:], nil
}

// ddlTag marks the task's DDL in the process list.
func (p *pool) ddlTag() string { return "/* " + p.prefix + " */ " }

// defineApart runs DDL on a second connection, while the first keeps its gate row locked. On the first connection, the DDL's
// implicit commit would release the lock.
func (s *Sink) defineApart(ctx context.Context, setup string, statements []string) error {
	// The gate's transaction may time out under a long DDL, so it is not committed.
	return s.BehindFence(ctx, func(sqlsink.Tx) error {
		connection, err := s.pool.db.Conn(ctx)
		if err != nil {
			return s.server.Wrap("connect", err)
		}
		defer sqlconn.Discard(connection)
		patience := conn.Microseconds(conn.Unhurried)
		// With no current database, the server refuses a foreign key whose parent is yet to come.
		if _, err := connection.ExecContext(ctx, "USE "+ddl.Quote(s.dialect.bookkeeping)+"; SET autocommit=1, ob_query_timeout="+patience+", ob_trx_timeout="+patience+";"+setup); err != nil {
			return s.explainDDL(setup, err)
		}
		for _, statement := range statements {
			if _, err := connection.ExecContext(ctx, s.pool.ddlTag()+statement); err != nil {
				return s.explainDDL(statement, err)
			}
		}
		return nil
	})
}

// outwait replaces evict on OceanBase, and only waits for the previous owner's writes and DDL. Without named locks the
// previous owner's connections cannot be identified, so none is killed.
func (s *Sink) outwait(ctx context.Context, blocked bool) error {
	if blocked {
		s.Log.Warn("an earlier run of this task has a write open; waiting until it ends or times out", "limit", writeLimit.String())
		return nil
	}
	for told := false; ; told = true {
		rows, err := s.server.Query(ctx, "SELECT id FROM information_schema.processlist WHERE command <> 'Sleep' AND LOCATE(?, CAST(info AS BINARY)) = 1", s.pool.ddlTag())
		if err != nil || len(rows) == 0 {
			return s.server.Wrap("look for the last owner's DDL", err)
		}
		if !told {
			s.Log.Info("waiting for the DDL of an earlier run of this task", "connection", rows[0][0])
		}
		if err := limit.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}
