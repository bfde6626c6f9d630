// Package sqlsink is the one SQL writer: it turns writes into statements, and keeps the fence and the
// checkpoint in the sink. A database plugs in with a Dialect, which spells SQL, and a Pool, which runs it.
package sqlsink

import (
	"context"
	"errors"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// Statement is one SQL statement under construction. A dialect puts values in its text or in Args.
type Statement struct {
	SQL  []byte
	Args []any
	// ArgBytes is the size of Args, where a dialect counts it. Rows counts the rows of a list.
	ArgBytes, Rows int
	// Table names the user's table that the statement writes, for errors.
	Table string
	// Lax is set by a dialect when a value needs the server's strict checks off.
	Lax bool
	// Cascades is set when the statement must change child rows as the source did. Any other statement
	// runs with foreign keys ignored.
	Cascades map[record.TableName][]connector.Reference
}

// Text appends SQL text.
func (s *Statement) Text(parts ...string) {
	for _, part := range parts {
		s.SQL = append(s.SQL, part...)
	}
}

// Dialect spells statements for one kind of database.
type Dialect interface {
	Names
	Values
	// Upsert returns the SQL that goes before the column list and after the rows of an insert. The insert must replace every
	// existing row that shares a unique value with a new row, unless an Evictor sees to that.
	Upsert(table *record.Table, columns []string) (before, after string)
	// OneRow returns what goes around a condition, so that a statement touches one of the matching rows.
	OneRow(table *record.Table) (before, after string)
	// Full reports whether a statement should take no further row.
	Full(statement *Statement) bool
}

// Names quotes names.
type Names interface {
	Quote(name string) string
	// Table returns the sink's quoted name for a source table.
	Table(name record.TableName) string
	// BookkeepingTable returns the quoted name of a bookkeeping table.
	BookkeepingTable(name string) string
}

// Values writes values.
type Values interface {
	// Computes reports whether the sink gives the column its value.
	Computes(column *record.Column) bool
	// Infers reports whether the sink finds the source's value for a column that a partial image leaves out.
	Infers(column *record.Column, op record.Op) bool
	// Value appends a known value.
	Value(statement *Statement, column *record.Column, value record.Value)
	// Identical appends a condition that holds only for exactly this value, which is not NULL.
	Identical(statement *Statement, column *record.Column, value record.Value)
}

// KeyWatch keeps an upsert from doubling rows after someone has dropped the key of a sink table.
type KeyWatch interface {
	// Guard returns a statement that fails with ErrKeyGone if the table has lost its key.
	// It returns false while the key is known to be missing.
	Guard(table *record.Table) (statement string, present bool)
	Recheck(ctx context.Context, table *record.Table) error
}

// Sets writes many rows with statements whose text does not depend on their number.
type Sets interface {
	Insert(ctx context.Context, table *record.Table, rows []record.Row) ([]Statement, error)
	// Upsert replaces every row that shares a unique value with one of the given rows. A key may occur more than once in them.
	Upsert(ctx context.Context, table *record.Table, rows []record.Row) ([]Statement, error)
	Delete(ctx context.Context, table *record.Table, keys []record.Row) ([]Statement, error)
}

// Inheritance serves a database in which a table's name also stands for the tables that inherit from it.
type Inheritance interface {
	// OwnRows returns what follows FROM or UPDATE, so that a statement reaches the table's rows and no others.
	OwnRows(name record.TableName) string
	// Guard prepares OwnRows for the write's tables. It returns a statement to run last, and a check of that statement's row
	// count, which fails if OwnRows gave an outdated answer. A nil check means that none is needed.
	Guard(ctx context.Context, write *connector.Write) (guard Statement, check func(matched int64) error, err error)
}

// Script is the transaction that a write is building.
type Script interface {
	Add(statement Statement)
	// Query runs what has been added, and then the statement.
	Query(statement Statement) ([][]string, error)
}

// Evictor serves a database whose upsert does not always evict the other rows that have one of its unique values.
type Evictor interface {
	// Evict calls upsert for all the rows, and adds what must go before and after.
	Evict(script Script, table *record.Table, rows []record.Row, upsert func([]record.Row)) error
}

// Cascader performs the source's cascades in a database that has no foreign keys to do it.
type Cascader interface {
	// Cascade calls apply, which adds the parent's own statement, and changes the child rows. The where clause finds the
	// parent row as it is before the change.
	Cascade(ctx context.Context, script Script, write *connector.Write, parent *record.Change, where Statement, apply func()) error
	// CascadeDeletes changes the children of rows that have just been deleted. Every foreign key refers to the rows' key.
	CascadeDeletes(ctx context.Context, script Script, write *connector.Write, parent *record.Table, rows []record.Row) error
}

// Pool runs transactions. It is safe for concurrent use.
type Pool interface {
	// Begin starts a transaction of the owner with the given epoch.
	Begin(ctx context.Context, epoch int64) (Tx, error)
	// Read runs a query outside any transaction. It returns ErrNoTable if a table does not exist.
	Read(ctx context.Context, query string, args ...any) ([][]string, error)
	// ShareLock is the clause that keeps the rows a query reads from changing until the commit.
	ShareLock() string
}

// Tx is one transaction. It ends with Commit or Rollback.
type Tx interface {
	// Run runs the statements in order, and returns how many rows each one matched.
	Run(ctx context.Context, statements []Statement) ([]int64, error)
	// Query returns every row as text, with NULL as "".
	Query(ctx context.Context, statement Statement) ([][]string, error)
	Commit(ctx context.Context) error
	Rollback()
}

// Reconnecting is a Tx whose Pool may open a connection to a server that has restarted, and not notice.
type Reconnecting interface {
	// Fresh reports whether this is its connection's first transaction.
	Fresh() bool
}

var (
	// ErrOutrun means that the epoch changed between the calls of Predecessor and Raise.
	ErrOutrun = errors.New("the epoch has just been raised")
	// ErrNoTable is a Pool's error for a missing table.
	ErrNoTable = errors.New("no such table")
	// ErrDeadlock is in the chain of a Tx's error when the transaction was rolled back to end a deadlock.
	ErrDeadlock = errors.New("deadlock")
	// ErrKeyGone is in the chain of a Tx's error when a KeyWatch's guard failed.
	ErrKeyGone = errors.New("a table has lost its key")
	// ErrRepeat is a Tx's error when the Pool has learnt to run the same statements in a better way.
	ErrRepeat = errors.New("the write must be repeated")
)

// isRepeatable reports whether a transaction that failed with err should be run again as it is.
func isRepeatable(err error) bool {
	return errors.Is(err, ErrDeadlock) || errors.Is(err, ErrKeyGone) || errors.Is(err, ErrRepeat)
}
