package sink

// A MariaDB source may hold rows that violate its own CHECK constraints, since a session can turn those off. The copy must take
// such rows, though it has the same constraints. But a constraint that only the sink has must make a bad row, and MariaDB's
// switch is for all constraints or none.
//
// So writes run with checks on. A statement that fails one of the source's constraints is repeated with checks off, and the
// sink's own constraints are then evaluated by a query.

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/record"
)

const (
	checkSwitch = "check_constraint_checks"
	checkFailed = 4025
)

// checkFailure is the bad-row error of a statement that has failed the named constraint.
type checkFailure struct {
	error
	name string
}

func (f checkFailure) Unwrap() error { return f.error }

// failedCheck returns the constraint's name, which is the first quoted word of the server's message.
func failedCheck(err error) string {
	_, rest, _ := strings.Cut(err.Error(), "`")
	name, _, _ := strings.Cut(rest, "`")
	return name
}

// checkSorter tells the source's CHECK constraints from those that only the sink has.
type checkSorter struct {
	sink         *Sink
	sourceTables func(context.Context, record.TableName) ([]*record.Table, error)
	// tables maps a Statement's Table to its *checkedTable.
	tables sync.Map
}

// checkedTable is one version of a source's table.
type checkedTable struct {
	*record.Table
	// violated is set once a write may have failed one of the source's constraints. The table's statements are then sent singly.
	violated atomic.Bool
	// live is the source's present definitions. They are needed because a table loses its Definition with a DDL.
	live atomic.Pointer[[]*record.Table]
}

func (c *checkSorter) tableOf(statement *sqlsink.Statement) *checkedTable {
	stored, _ := c.tables.Load(statement.Table)
	table, _ := stored.(*checkedTable)
	return table
}

// excuses reports whether a failure may be that of one of the source's constraints on a table. If so, it also returns the
// conditions of the sink's own.
func (c *checkSorter) excuses(ctx context.Context, table *checkedTable, failure checkFailure) (excused bool, own []string, err error) {
	theirs, err := c.sink.describe(ctx, table.Table)
	if theirs == nil {
		return false, nil, err
	}
	if table.live.Load() == nil {
		var live []*record.Table
		if c.sourceTables != nil {
			if live, err = c.sourceTables(ctx, table.TableName); err != nil {
				return false, nil, err
			}
		}
		table.live.Store(&live)
	}
	for _, check := range ddl.Checks(theirs) {
		switch {
		case check.ComesFrom(table.Table) || slices.ContainsFunc(*table.live.Load(), check.ComesFrom):
			excused = true
		case failure.name == check.Name || failure.name == theirs.Name+"."+check.Name:
			return false, nil, nil
		default:
			own = append(own, "NOT ("+check.Condition+")")
		}
	}
	return excused, own, nil
}

// sendChecked is send, except that rows may violate the source's own constraints.
func (s *session) sendChecked(ctx context.Context, statements []sqlsink.Statement) (matched []int64, err error) {
	isViolated := func(statement sqlsink.Statement) bool {
		table := s.pool.checks.tableOf(&statement)
		return table != nil && table.violated.Load()
	}
	for len(statements) > 0 {
		send, count := s.sendTogether, slices.IndexFunc(statements, isViolated)
		if count == 0 {
			send, count = s.sendSingly, 1
		} else if count < 0 {
			count = len(statements)
		}
		some, err := send(ctx, statements[:count])
		if err != nil {
			return nil, err
		}
		matched, statements = append(matched, some...), statements[count:]
	}
	return matched, nil
}

// sendTogether cannot tell which statement has failed, so it has the transaction repeated if the failure may be excused.
func (s *session) sendTogether(ctx context.Context, statements []sqlsink.Statement) ([]int64, error) {
	matched, err := s.send(ctx, statements)
	failure, failed := errors.AsType[checkFailure](err)
	if !failed {
		return matched, err
	}
	seen := map[*checkedTable]bool{nil: true}
	for i := range statements {
		table := s.pool.checks.tableOf(&statements[i])
		if seen[table] {
			continue
		}
		seen[table] = true
		excused, _, unknown := s.pool.checks.excuses(ctx, table, failure)
		if unknown != nil {
			return nil, unknown
		}
		if excused {
			table.violated.Store(true)
			err = sqlsink.ErrRepeat
		}
	}
	return nil, err
}

// sendSingly sends one statement. The server undoes a statement that fails, so it can be repeated in the same transaction.
func (s *session) sendSingly(ctx context.Context, statements []sqlsink.Statement) ([]int64, error) {
	matched, err := s.send(ctx, statements)
	failure, failed := errors.AsType[checkFailure](err)
	if !failed {
		return matched, err
	}
	statement := statements[0]
	table := s.pool.checks.tableOf(&statement)
	excused, own, err := s.pool.checks.excuses(ctx, table, failure)
	if err != nil {
		return nil, err
	}
	if !excused {
		return nil, failure
	}
	before, err := s.countViolations(ctx, table, own)
	if err != nil {
		return nil, err
	}
	statement.SQL = append([]byte("SET STATEMENT "+checkSwitch+"=0 FOR "), statement.SQL...)
	if matched, err = s.send(ctx, []sqlsink.Statement{statement}); err != nil {
		return nil, err
	}
	after, err := s.countViolations(ctx, table, own)
	if err == nil && after > before {
		err = sqlsink.Refused(s.pool.server.Where, "write to "+statement.Table,
			errors.New("a CHECK constraint of the sink has failed: "+strings.Join(own, " OR ")))
	}
	return matched, err
}

// countViolations counts the rows that meet any of the conditions. It may scan the table.
func (s *session) countViolations(ctx context.Context, table *checkedTable, conditions []string) (int, error) {
	if conditions == nil {
		return 0, nil
	}
	var query sqlsink.Statement
	query.Text("SELECT COUNT(*) FROM ", s.pool.checks.sink.dialect.Table(table.TableName), " WHERE ", strings.Join(conditions, " OR "))
	rows, err := s.Query(ctx, query)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(rows[0][0])
}
