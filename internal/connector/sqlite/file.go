package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

// mostCompiled bounds the statements that a connection keeps.
const mostCompiled = 256

// file is a database with one writing connection, which transactions use in turn.
type file struct {
	path    string
	where   string
	dialect dialect
	db      *sql.DB
	turn    chan struct{}
	// advise, if set, explains the permanent errors of a file that is not used as a sink.
	advise func(problem *fault.Problem, code int) error
	// mustStay makes it an error if the path no longer names the file that was first written.
	mustStay bool
	// onSchemaChange is called at the start of a transaction if anyone has changed a definition since the last one.
	onSchemaChange func()
	// unread is set if a definition that a statement depends on could not be read. The transaction then fails.
	unread atomic.Pointer[error]
	// locking is when the transaction that waits for the file's lock began to, and writing is the table of the running statement.
	locking atomic.Pointer[time.Time]
	writing atomic.Pointer[string]

	// The remaining fields belong to the transaction that has the turn.
	conn          *sql.Conn
	compiled      map[string]*sql.Stmt
	triggers      triggers
	written       os.FileInfo
	schemaVersion int64
}

// flushed is a context key. If it is set, a commit waits for the disk.
type flushed struct{}

func openFile(path string, d dialect) (*file, error) {
	registerCollations()
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(absolute), RawQuery: "_pragma=busy_timeout(5000)"}
	db, err := sql.Open("sqlite", name.String())
	return &file{path: path, where: "sink " + path, dialect: d, db: db, turn: make(chan struct{}, 1), compiled: map[string]*sql.Stmt{}}, err
}

func (f *file) close() error {
	if f.conn != nil {
		f.forgetCompiled()
		f.conn.Close()
	}
	return f.db.Close()
}

// ShareLock is empty, since a writing transaction has the whole file.
func (f *file) ShareLock() string { return "" }

func (f *file) Read(ctx context.Context, query string, args ...any) ([][]string, error) {
	if _, err := os.Stat(f.path); errors.Is(err, os.ErrNotExist) {
		return nil, sqlsink.ErrNoTable
	}
	rows, err := sqlconn.Query(ctx, f.db, query, args...)
	if err != nil && strings.Contains(err.Error(), "no such table") {
		return nil, sqlsink.ErrNoTable
	}
	return rows, f.explain("read", err)
}

func (f *file) Begin(ctx context.Context, _ int64) (sqlsink.Tx, error) {
	select {
	case f.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// A power cut may undo the writes after the last checkpoint. Their marks are undone with them, so they are applied again.
	begin := "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE"
	if ctx.Value(flushed{}) != nil {
		begin = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
	}
	err := f.checkStays()
	if err == nil {
		err = f.connect(ctx)
	}
	if err == nil {
		f.locking.Store(new(time.Now()))
		_, err = f.conn.ExecContext(ctx, begin)
		f.locking.Store(nil)
	}
	if err == nil {
		err = f.watchSchema(ctx)
	}
	if err != nil {
		f.Rollback()
		return nil, f.explain("open", err)
	}
	return f, nil
}

func (f *file) watchSchema(ctx context.Context) error {
	known := f.schemaVersion
	err := f.conn.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA schema_version").Scan(&f.schemaVersion)
	if f.unread.Swap(nil) != nil || f.schemaVersion != known {
		f.onSchemaChange()
	}
	return err
}

// checkStays fails if the file has been deleted or replaced. In WAL mode, SQLite would go on writing to it without noticing.
func (f *file) checkStays() error {
	if !f.mustStay {
		return nil
	}
	now, err := os.Stat(f.path)
	if f.written == nil {
		f.written = now // nil until the file has been made
		return nil
	}
	if err == nil && os.SameFile(f.written, now) {
		return nil
	}
	return fault.New(f.where, "the file was removed or replaced while the task was running").
		WithFix("delete %s-wal and %[1]s-shm, put the file that you want in place while the task is stopped, and run again", f.path)
}

func (f *file) connect(ctx context.Context) (err error) {
	if f.conn != nil {
		return nil
	}
	f.conn, err = f.db.Conn(ctx)
	if err != nil {
		return err
	}
	_, err = f.conn.ExecContext(ctx, "PRAGMA journal_mode = WAL; PRAGMA recursive_triggers = ON; PRAGMA foreign_keys = OFF; "+
		usualCache+"; PRAGMA wal_autocheckpoint = 8192; CREATE TEMP TABLE IF NOT EXISTS "+cascadeSwitch+" (active)")
	return err
}

func (f *file) Run(ctx context.Context, statements []sqlsink.Statement) ([]int64, error) {
	if err := f.unread.Load(); err != nil {
		return nil, *err
	}
	matched := make([]int64, len(statements))
	defer f.writing.Store(nil)
	for i, statement := range statements {
		f.writing.Store(new(statement.Table))
		err := f.enableCascades(ctx, statement.Cascades)
		if err == nil {
			matched[i], err = f.execute(ctx, statement)
		}
		if statement.Table != "" && refusesValue(err) {
			return nil, sqlsink.Refused(f.where, "write "+statement.Table, err)
		}
		if err != nil {
			return nil, f.explain(strings.TrimSpace("write "+statement.Table), err)
		}
	}
	return matched, f.explain("write", f.enableCascades(ctx, nil))
}

// execute runs a statement, and returns how many rows it matched. One that lists rows is short, and is likely to come again. So
// it is compiled only once, and is not worth the goroutine that the driver would start to interrupt it.
func (f *file) execute(ctx context.Context, statement sqlsink.Statement) (int64, error) {
	if slices.ContainsFunc(statement.Args, isLarge) {
		return f.executeLarge(ctx, statement)
	}
	if statement.Rows == 0 {
		return rowsAffected(f.conn.ExecContext(ctx, string(statement.SQL), statement.Args...))
	}
	compiled, known := f.compiled[string(statement.SQL)]
	if !known {
		if len(f.compiled) == mostCompiled {
			f.forgetCompiled()
		}
		var err error
		if compiled, err = f.conn.PrepareContext(ctx, string(statement.SQL)); err != nil {
			return 0, err
		}
		f.compiled[string(statement.SQL)] = compiled
	}
	return rowsAffected(compiled.ExecContext(context.WithoutCancel(ctx), statement.Args...))
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (f *file) forgetCompiled() {
	for _, compiled := range f.compiled {
		compiled.Close()
	}
	clear(f.compiled)
}

func (f *file) Query(ctx context.Context, statement sqlsink.Statement) ([][]string, error) {
	rows, err := sqlconn.Query(ctx, f.conn, string(statement.SQL), statement.Args...)
	return rows, f.explain("read", err)
}

func (f *file) Commit(ctx context.Context) error {
	if _, err := f.conn.ExecContext(ctx, "COMMIT"); err != nil {
		f.Rollback()
		return f.explain("commit", err)
	}
	<-f.turn
	return nil
}

// Rollback closes the connection, which also resets its temporary triggers.
func (f *file) Rollback() {
	if f.conn != nil {
		f.forgetCompiled()
		sqlconn.Discard(f.conn)
	}
	f.conn, f.triggers = nil, triggers{}
	<-f.turn
}

// refusesValue reports whether SQLite refused a row's values. A duplicate key does not count: it means that the copy has
// diverged.
func refusesValue(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{
		codes.SQLITE_CONSTRAINT_NOTNULL, codes.SQLITE_CONSTRAINT_CHECK, codes.SQLITE_CONSTRAINT_DATATYPE,
		codes.SQLITE_CONSTRAINT_TRIGGER, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG,
	}, failure.Code())
}

func (f *file) explain(operation string, err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	problem := fault.New(f.where, "%s: %v", operation, err)
	if failure.Code()&0xff == codes.SQLITE_BUSY && f.advise == nil {
		holder := cmp.Or(f.lockHolder(), "the other program that writes to the file")
		return fault.Transient(fmt.Errorf("%s: %s: %w\n  fix: have %s end its transaction", f.where, operation, err, holder))
	}
	switch failure.Code() & 0xff {
	case codes.SQLITE_BUSY, codes.SQLITE_LOCKED, codes.SQLITE_INTERRUPT:
		return fault.Transient(fmt.Errorf("%s: %s: %w", f.where, operation, err))
	}
	if f.advise != nil {
		return f.advise(problem, failure.Code()&0xff)
	}
	switch failure.Code() & 0xff {
	case codes.SQLITE_FULL:
		return problem.WithFix("make room on the disk, and run again")
	case codes.SQLITE_CANTOPEN, codes.SQLITE_NOTADB, codes.SQLITE_READONLY:
		return problem.WithFix("name a SQLite file, or a new file, in a folder that can be written")
	default:
		return problem.WithFix("correct the sink's table, and run again; the checkpoint has not passed this write")
	}
}

const usualCache = "PRAGMA cache_size = -16384"

// largeValue is the size from which SQLite's copies of a value matter to the memory limit.
const largeValue = 8 << 20

func isLarge(arg any) bool {
	text, _ := arg.(string)
	bytes, _ := arg.([]byte)
	return len(text)+len(bytes) >= largeValue
}

// executeLarge makes room for SQLite's copies of a large value, which the Go runtime does not count. The value's pages would
// also fill the page cache, to no use.
func (f *file) executeLarge(ctx context.Context, statement sqlsink.Statement) (int64, error) {
	if _, err := f.conn.ExecContext(ctx, "PRAGMA cache_size = -512"); err != nil {
		return 0, err
	}
	limit.GiveBackMemory()
	matched, err := rowsAffected(f.conn.ExecContext(ctx, string(statement.SQL), statement.Args...))
	_, restoreErr := f.conn.ExecContext(context.WithoutCancel(ctx), usualCache)
	return matched, cmp.Or(err, restoreErr)
}
