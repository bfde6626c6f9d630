package sink

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	// laxMode keeps zero in an AUTO_INCREMENT column, and takes any date that a source can hold.
	laxMode    = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES"
	strictMode = laxMode + ",STRICT_ALL_TABLES"
	// slots is the most connections that one run of the task may have.
	slots           = 512
	rollbackTimeout = 5 * time.Second
	// invisibleKeys is the variable that adds a primary key to tables without one. Setting it needs a privilege, even
	// to the value that it has.
	invisibleKeys = "sql_generate_invisible_primary_key"
)

// pool has the connections of the run that owns the task. Each connection takes a named lock, by which the next run
// finds and kills it without any extra privilege.
type pool struct {
	server      *conn.Server
	db          *sql.DB
	bookkeeping string
	prefix      string
	// gates takes the place of shared and named locks on OceanBase, and is nil elsewhere.
	gates *gates
	// checks is nil unless the server can turn CHECK constraints off, which only MariaDB can.
	checks *checkSorter
	watch  tableWatch
	// laxTables maps a Statement's Table to whether it is written with strict checks off.
	laxTables sync.Map
	// looseTables has the Table of each Statement that writes to a table with a key that is looser than the source's.
	looseTables sync.Map
	// readOnly is the server's read_only as this run found it.
	readOnly atomic.Bool

	mu   sync.Mutex
	idle []*session
	// used counts the slots that have been handed out; spare holds those whose connections have closed.
	used  int
	spare []int
}

// session is a connection with autocommit off, so that its first statement begins a transaction.
type session struct {
	pool  *pool
	conn  *sql.Conn
	epoch int64
	slot  int
	// entered is set once the transaction has passed its gate, or the guard against read_only.
	entered bool
	// used is set once a transaction has ended.
	used bool
	// took is how long the session's last script ran.
	took time.Duration
	// patient is set while the session sends its statements one by one. See lockPatience.
	patient bool
}

// Fresh implements sqlsink.Reconnecting.
func (s *session) Fresh() bool { return !s.used }

func newPool(srv *conn.Server, bookkeeping, key string) *pool {
	variables := map[string]string{"sql_mode": "'" + strictMode + "'", "autocommit": "0", "foreign_key_checks": "0",
		// Wait up to a day for a row lock. A retry would only wait for the same lock again, and diagnosis can name the
		// lock's holder only while the write is waiting.
		"innodb_lock_wait_timeout": "86400"}
	optional := map[string]string{
		"unique_checks": "1", "sql_safe_updates": "0", "max_statement_time": "0",
		"system_versioning_alter_history": "KEEP", checkSwitch: "1",
		// With these at their defaults, a long list of keys turns into a scan of the table.
		"range_optimizer_max_mem_size": "0", "in_predicate_conversion_threshold": "0",
	}
	if srv.Variable(invisibleKeys) == "ON" {
		optional[invisibleKeys] = "0"
	}
	// READ COMMITTED takes no gap locks, which would deadlock parallel writers. Statement logging forbids it.
	if srv.Variable("binlog_format") != "STATEMENT" {
		optional["transaction_isolation"], optional["tx_isolation"] = "'READ-COMMITTED'", "'READ-COMMITTED'"
	}
	if srv.OceanBase {
		delete(variables, "innodb_lock_wait_timeout")
		variables["ob_trx_lock_timeout"] = conn.Microseconds(lockPatience)
		variables["ob_query_timeout"], variables["ob_trx_timeout"] = conn.Microseconds(writeLimit), conn.Microseconds(writeLimit)
	}
	for name, value := range optional {
		if srv.Variable(name) != "" {
			variables[name] = value
		}
	}
	db := srv.Pool(variables, true)
	db.SetMaxIdleConns(0)
	sum := sha256.Sum256([]byte(bookkeeping + "/" + key))
	return &pool{server: srv, db: db, bookkeeping: bookkeeping, prefix: fmt.Sprintf("millrace:%x", sum[:10])}
}

func (p *pool) close() error {
	for _, s := range p.idle {
		s.conn.Close()
	}
	return p.db.Close()
}

// lockName names the lock that each writing connection holds. The next run finds and kills the connections by these locks,
// which releases the row locks of a frozen process, and ends the DDL of a dead one.
func (p *pool) lockName(epoch int64, slot int) string {
	return fmt.Sprintf("'%s:%d:%d'", p.prefix, epoch, slot)
}

// holders returns the ids of the connections of the run with the given epoch.
func (p *pool) holders(ctx context.Context, epoch int64) ([]string, error) {
	if p.gates != nil {
		return p.gates.connections(), nil
	}
	calls := make([]string, slots)
	for slot := range calls {
		calls[slot] = "IS_USED_LOCK(" + p.lockName(epoch, slot) + ")"
	}
	rows, err := p.server.Query(ctx, "SELECT CONCAT_WS(' ', "+strings.Join(calls, ",")+")")
	if err != nil {
		return nil, err
	}
	return strings.Fields(rows[0][0]), nil
}

func (p *pool) ShareLock() string {
	if p.gates != nil {
		return ""
	}
	return " LOCK IN SHARE MODE"
}

func (p *pool) Read(ctx context.Context, query string, args ...any) ([][]string, error) {
	rows, err := p.server.Query(ctx, query, args...)
	switch {
	case conn.Is(err, conn.NoSuchTable, conn.NoSuchDatabase):
		return nil, sqlsink.ErrNoTable
	case conn.Is(err, conn.TableDenied, conn.DatabaseDenied):
		return nil, fault.New(p.server.Where, "the account may not read the checkpoints in database %s", p.bookkeeping).
			WithFix("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON %s.* TO %s;", ddl.Quote(p.bookkeeping), p.server.Account)
	default:
		return rows, p.server.Wrap("read the checkpoint", err)
	}
}

// Begin starts a transaction. With epoch 0 it uses a short-lived connection, which is meant for raising the epoch.
func (p *pool) Begin(ctx context.Context, epoch int64) (sqlsink.Tx, error) {
	s := p.take(epoch)
	if s.conn != nil {
		return s.begin(ctx)
	}
	setup := "SELECT GET_LOCK(" + p.lockName(epoch, s.slot) + ", 10)"
	switch {
	case p.gates != nil && epoch == 0:
		setup = "SET ob_trx_lock_timeout = " + conn.Microseconds(gateWait)
	case p.gates != nil:
		setup = "SELECT 1, CONNECTION_ID()"
	case epoch == 0:
		// No later run could find this connection, so the server must end it if it goes silent with the epoch locked.
		setup = "SET innodb_lock_wait_timeout = " + raiseWait + ", wait_timeout = " + raiseIdle
	}
	var err error
	s.conn, err = p.db.Conn(ctx)
	if err == nil {
		var rows [][]string
		if rows, err = sqlconn.Query(ctx, s.conn, setup); err == nil && epoch != 0 && (rows[0][0] != "1" || s.slot >= slots) {
			err = fault.Transient(errors.New("the connection's named lock is taken"))
		} else if err == nil && epoch != 0 && p.gates != nil {
			p.gates.ids.Store(s.slot, rows[0][1])
		}
	}
	if err != nil {
		s.close()
		return nil, p.server.Wrap("connect", err)
	}
	return s.begin(ctx)
}

func (p *pool) take(epoch int64) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.idle, func(s *session) bool { return s.epoch == epoch }); i >= 0 {
		s := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return s
	}
	s := &session{pool: p, epoch: epoch, slot: p.used}
	if n := len(p.spare); n > 0 {
		s.slot, p.spare = p.spare[n-1], p.spare[:n-1]
	} else {
		p.used++
	}
	return s
}

func (s *session) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.spare = append(s.pool.spare, s.slot)
}

// end returns the connection to the pool, unless its state is in doubt.
func (s *session) end(ctx context.Context, statement string) error {
	_, err := s.conn.ExecContext(ctx, statement)
	s.entered, s.used = false, true
	if err != nil || s.epoch == 0 {
		s.close()
		return err
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.idle = append(s.pool.idle, s)
	return nil
}

func (s *session) Commit(ctx context.Context) error {
	err := s.end(ctx, s.pool.readOnlyGuard()+"COMMIT")
	if err != nil && s.pool.server.OceanBase && ctx.Err() == nil {
		return s.pool.inDoubt(err)
	}
	return s.explain("commit", err)
}

func (s *session) Rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	// If this fails the connection closes, which rolls back too.
	_ = s.end(ctx, "ROLLBACK;"+modeStatement(false, false))
}

func modeStatement(lax, cascade bool) string {
	mode, checks := strictMode, "0"
	if lax {
		mode = laxMode
	}
	if cascade {
		checks = "1"
	}
	return "SET sql_mode='" + mode + "',foreign_key_checks=" + checks
}

// send sends all the statements in one round trip.
func (s *session) send(ctx context.Context, statements []sqlsink.Statement) ([]int64, error) {
	var script strings.Builder
	size := 0
	for i := range statements {
		size += len(statements[i].SQL) + 1
	}
	if limit := s.pool.server.Number("max_allowed_packet"); int64(size)+384 > limit {
		problem := fault.New(s.pool.server.Where, "a row needs a statement of %d bytes, and max_allowed_packet is %d", size, limit).
			WithFix("%s", s.pool.server.HowToSet("max_allowed_packet", strconv.Itoa(min(1<<30, 2*size))))
		if writesRows(statements) {
			return nil, fault.BadRow(problem)
		}
		return nil, problem
	}
	script.Grow(size)
	positions, sent := make([]int, len(statements)), 0
	if !s.entered && s.pool.readOnlyGuard() != "" {
		script.WriteString(s.pool.readOnlyGuard())
		s.entered, sent = true, 1
	}
	var lax, cascade bool
	enter := func(wantLax, wantCascade bool) {
		if lax != wantLax || cascade != wantCascade {
			lax, cascade, sent = wantLax, wantCascade, sent+1
			script.WriteString(modeStatement(lax, cascade) + ";")
		}
	}
	for i := range statements {
		enter(statements[i].Lax || s.pool.isLax(statements[i].Table), statements[i].Cascades != nil)
		script.Write(statements[i].SQL)
		script.WriteByte(';')
		positions[i], sent = sent, sent+1
	}
	enter(false, false)

	matched := make([]int64, len(statements))
	err := s.conn.Raw(func(connection any) error {
		result, err := connection.(driver.ExecerContext).ExecContext(ctx, script.String(), nil)
		if err != nil {
			return err
		}
		all := result.(mysql.Result).AllRowsAffected()
		for i, position := range positions {
			matched[i] = all[position]
		}
		return nil
	})
	if conn.Is(err, conn.NoParentRow) && cascading(statements) != nil {
		// A cascade needs foreign_key_checks on, which also checks the row's own parents. Those may be outside the
		// task.
		return nil, connector.Recopy("the sink cannot cascade from a row whose own parent it lacks", cascading(statements)...)
	}
	if conn.Is(err, conn.NoPartition) && s.pool.server.OceanBase {
		return nil, fault.BadRow(fault.New(s.pool.server.Where, "write to %s: %v", targets(statements, s.pool.bookkeeping), err).
			WithFix("give the sink's table a partition for the value with ALTER TABLE ... ADD PARTITION, and run again"))
	}
	if conn.Is(err, duplicateKey) && slices.ContainsFunc(statements, s.pool.writesLooseTable) {
		return nil, fault.BadRow(fault.New(s.pool.server.Where, "write to %s: %v: the key ignores case, accents, trailing spaces or the end of a text, and the source's does not",
			targets(statements, s.pool.bookkeeping), err).WithFix("make the key exact; or change one of the two rows at the source, and then set badRows: keep or run `millrace resync`"))
	}
	if s.pool.server.RefusesValue(err) && writesRows(statements) {
		refused := sqlsink.Refused(s.pool.server.Where, "write to "+targets(statements, s.pool.bookkeeping), err)
		if conn.Is(err, checkFailed) {
			return nil, checkFailure{refused, failedCheck(err)}
		}
		return nil, refused
	}
	if err != nil {
		return nil, s.explain("write to "+targets(statements, s.pool.bookkeeping), err)
	}
	return matched, nil
}

func (s *session) Query(ctx context.Context, statement sqlsink.Statement) ([][]string, error) {
	rows, err := sqlconn.Query(ctx, s.conn, string(statement.SQL))
	return rows, s.explain("read", err)
}

func (s *session) explain(operation string, err error) error {
	if trippedReadOnlyGuard(err) {
		return s.pool.readOnlyChanged()
	}
	if conn.Is(err, noSuchIndex, otherColumns) {
		return fmt.Errorf("%s: %w: %w", s.pool.server.Where, sqlsink.ErrKeyGone, err)
	}
	metLock := s.pool.gates != nil && s.epoch != 0 && conn.Is(err, conn.LockWaitTimeout)
	if metLock {
		s.pool.gates.metLockAt.Store(new(time.Now()))
	}
	if metLock || conn.Is(err, conn.Deadlock) || s.pool.server.OceanBase && conn.Is(err, repeatable...) {
		err = fmt.Errorf("%w: %w", sqlsink.ErrDeadlock, err)
	}
	wrapped := s.pool.server.Wrap(operation, err)
	if s.epoch == 0 && s.pool.server.OceanBase && conn.Is(err, conn.NoSuchTable) {
		return fault.Transient(wrapped) // another task is still creating the bookkeeping
	}
	if conn.Number(err) == 0 || fault.IsTransient(wrapped) {
		return wrapped
	}
	if conn.Is(err, roomErrors...) {
		return fault.New(s.pool.server.Where, "%s: %v", operation, err).WithFix(roomFix)
	}
	return fault.New(s.pool.server.Where, "%s: %v", operation, err).
		WithFix("correct the sink's table or the account's privileges, and run again; the checkpoint has not passed this write")
}

// writesRows reports whether the statements are more than bookkeeping.
func writesRows(statements []sqlsink.Statement) bool {
	return slices.ContainsFunc(statements, func(s sqlsink.Statement) bool { return s.Table != "" })
}

// cascading returns the tables whose changes the statements pass on to child rows.
func cascading(statements []sqlsink.Statement) (names []record.TableName) {
	for i := range statements {
		for name := range statements[i].Cascades {
			if name.String() == statements[i].Table && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// targets names the user's tables that the statements write, since the server's errors seldom do.
func targets(statements []sqlsink.Statement, bookkeeping string) string {
	var names []string
	for i := range statements {
		if name := strings.Replace(statements[i].Table, connector.StagingDB, bookkeeping, 1); name != "" && !slices.Contains(names, name) && len(names) < 5 {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return bookkeeping
	}
	return strings.Join(names, " or ")
}
