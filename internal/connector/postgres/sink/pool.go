package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
)

// raiseWait is how long the previous run's writes get to finish before its connections are ended.
const raiseWait = "1s"

// writerSettings force every write to use the index on its key. A prepared plan is kept while a table grows from empty,
// and a plan made for a small table would scan it.
var writerSettings = map[string]string{
	"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off",
}

var errOtherBackend = errors.New("another backend has answered")

// pool implements sqlsink.Pool.
//
// The fence is an advisory lock, which every transaction takes in shared mode before it reads the epoch, and which a
// new run takes exclusively. A shared lock on the epoch's row would cost the server a multixact for each write.
type pool struct {
	server *conn.Server
	db     *pgxpool.Pool
	lock   int64
	// family is the prefix of application_name in every run of the task. name is this run's application_name.
	family, name string
	// generation is incremented when a table may have changed, which outdates prepared statements and targets.
	generation atomic.Int64
	// deadlocked is when the last deadlock was, in Unix seconds.
	deadlocked atomic.Int64
	// violated is when a table's CHECK or NOT NULL last ended a generation, in Unix seconds.
	violated atomic.Int64
	// replica is set once writes must run with session_replication_role = replica.
	replica atomic.Bool
	// ownKeys has the names of the unique indexes that make their tables serial. A row that collides in one is a bad row.
	ownKeys sync.Map
}

func newPool(srv *conn.Server, key string) (p *pool, err error) {
	hash := fnv.New64a()
	hash.Write([]byte(key))
	p = &pool{server: srv, lock: int64(hash.Sum64() >> 1)}
	if !srv.Hologres {
		settings := maps.Clone(writerSettings)
		if srv.Version >= 120000 {
			settings["plan_cache_mode"] = "force_generic_plan"
		}
		p.db, err = srv.Pool(settings)
		return p, err
	}
	p.family = "millrace sink " + strconv.FormatInt(p.lock, 36) + " "
	p.name = p.family + rand.Text()[:10]
	p.db, err = srv.Pool(map[string]string{"application_name": p.name})
	return p, err
}

func (p *pool) ShareLock() string { return "" }

// Begin sends nothing yet: what opens the transaction travels with its first statements.
func (p *pool) Begin(ctx context.Context, epoch int64) (sqlsink.Tx, error) {
	connection, err := p.db.Acquire(ctx)
	if err != nil {
		return nil, p.server.Wrap("connect", err)
	}
	s := &session{pool: p, conn: connection, pg: connection.Conn().PgConn()}
	if err := s.refresh(ctx); err != nil {
		s.Rollback()
		return nil, p.explain("", err)
	}
	if p.server.Hologres {
		return s, nil
	}
	s.opening = []sqlsink.Statement{{SQL: []byte("BEGIN ISOLATION LEVEL READ COMMITTED")}}
	lock := "pg_advisory_xact_lock_shared"
	if epoch == 0 {
		lock, s.opening = "pg_advisory_xact_lock", append(s.opening, sqlsink.Statement{SQL: []byte("SET LOCAL lock_timeout = '" + raiseWait + "'")})
	}
	// A source may discard what has been acknowledged, so a commit must be on disk. The statement finds no row
	// if a pooler has begun to pass the connection from one backend to another.
	s.opening = append(s.opening, sqlsink.Statement{Args: []any{p.lock, conn.Backend(s.pg)}, SQL: []byte("SELECT " + lock + "($1::int8), " +
		"CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END WHERE pg_backend_pid() = $2::int")})
	return s, nil
}

func (p *pool) Read(ctx context.Context, query string, args ...any) ([][]string, error) {
	connection, err := p.server.DB.Acquire(ctx)
	var rows [][]string
	if err == nil {
		defer connection.Release()
		values, formats := parameters(args)
		rows, err = readRows(connection.Conn().PgConn().ExecParams(ctx, query, values, nil, formats, nil))
	}
	if conn.Is(err, conn.NoSuchTable, conn.NoSuchSchema, conn.NoSuchDatabase) {
		return nil, fmt.Errorf("%s: %w: %w", p.server.Where, sqlsink.ErrNoTable, err)
	}
	return rows, p.server.Wrap("read", err)
}

// explain classifies a statement's error. table is the user's table that it wrote to, or "".
func (p *pool) explain(table string, err error) error {
	operation := "write"
	if table != "" {
		operation += " to " + table
	}
	switch {
	case err == nil:
		return nil
	case conn.Is(err, conn.Deadlock, conn.Serialization):
		p.deadlocked.Store(time.Now().Unix())
		return fmt.Errorf("%s: %s: %w: %w", p.server.Where, operation, sqlsink.ErrDeadlock, err)
	case errors.Is(err, errOtherBackend) || conn.Is(err, conn.NoSuchStatement, conn.DuplicateStatement):
		// The next attempt checks for a pooler again.
		return fault.Transient(fmt.Errorf("%s: %s: the connection has lost its session, as behind a pooler in transaction mode: %w", p.server.Where, operation, err))
	case table == "" && conn.Is(err, conn.NoSuchTable, conn.NoSuchSchema):
		return fmt.Errorf("%s: %s: %w: %w", p.server.Where, operation, sqlsink.ErrNoTable, err)
	case table == "" || p.server.Passes(err):
	case conn.RefusesValue(err):
		p.expectAlter(err)
		return sqlsink.Refused(p.server.Where, operation, err)
	case p.violatesOwnKey(err):
		return fault.BadRow(collision{fault.New(p.server.Where, "%s: %v", operation, err).
			WithFix("drop that index, which the source's rows do not obey, or set badRows: keep"), err})
	case conn.Is(err, conn.UniqueViolation, conn.NoMatchingKey):
		return collision{fault.New(p.server.Where, "%s: %v", operation, err).
			WithFix("remove the row or the unique key that the source lacks, or import the table again with `millrace resync`"), err}
	case conn.Is(err, conn.NoSuchTable, conn.NoSuchColumn):
		return fault.New(p.server.Where, "%s: %v", operation, err).WithFix(restoreOrRebuild)
	}
	return p.server.Wrap(operation, err)
}

// expectAlter ends the generation after a refused value, since the remedy is to alter the table. Reading the table again costs
// more than setting a row aside. So a table's CHECK or NOT NULL, whose removal outdates no statement, does so only once a second.
func (p *pool) expectAlter(refusal error) {
	// A domain's constraint names no table. It does outdate statements, which cast values to the domain.
	violation, ok := errors.AsType[*pgconn.PgError](refusal)
	if ok && violation.TableName != "" && conn.Is(refusal, conn.NotNullViolation, conn.CheckViolation) {
		if now := time.Now().Unix(); p.violated.Swap(now) == now {
			return
		}
	}
	p.generation.Add(1)
}

func (p *pool) violatesOwnKey(err error) bool {
	violation, ok := errors.AsType[*pgconn.PgError](err)
	if ok = ok && violation.Code == conn.UniqueViolation; ok {
		_, ok = p.ownKeys.Load(conn.Quote(violation.SchemaName, violation.ConstraintName))
	}
	return ok
}

// collision is the error for a write that violated a unique constraint, or whose ON CONFLICT key does not exist.
type collision struct {
	*fault.Problem
	cause error
}

func (c collision) Unwrap() []error { return []error{c.Problem, c.cause} }
