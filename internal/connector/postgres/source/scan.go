package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

// scan selects columns under the exported snapshot, in one round trip.
func (s *snapshot) scan(ctx context.Context, t *copied, columns []int, clauses string, visit func([][]byte) error) error {
	err := s.inSnapshot(ctx, t, func(pg *pgconn.PgConn) error {
		return s.checkedQuery(ctx, pg, t, columns, t.selectSQL(columns, clauses)+"; COMMIT", visit)
	})
	return s.source.explainBadText(ctx, t.Table, t.from(clauses), err)
}

func (t *copied) selectSQL(columns []int, clauses string) string {
	return "SELECT " + columnList(t.Table, columns) + " FROM " + t.from(clauses)
}

func (t *copied) from(clauses string) string {
	return ownRows(t.Table.TableName, t.Partitioned) + clauses
}

// abandoned is an error that is not the server's, and that left its answer unread.
type abandoned struct{ error }

// inSnapshot lends read a connection, and explains the server's errors.
func (s *snapshot) inSnapshot(ctx context.Context, t *copied, read func(*pgconn.PgConn) error) error {
	name := t.Table.TableName
	connection, err := s.source.readers.Acquire(ctx)
	if err != nil {
		return s.source.Wrap("connect", err)
	}
	defer connection.Release()
	if reserve := limit.ReserveOf(ctx); reserve != nil {
		waiting := &s.source.config.Metrics.SourceWait
		defer conn.AwaitLarge(connection.Conn().PgConn(), reserve.LargeRow(), func() error {
			waiting.Stop()
			defer waiting.Start()
			return reserve.Take(ctx)
		})()
	}
	err = read(connection.Conn().PgConn())
	if own, ok := errors.AsType[abandoned](err); ok {
		connection.Conn().Close(ctx) // the rest of the answer may be long
		return own.error
	}
	switch {
	case conn.Is(err, conn.NoSuchTable, conn.NoSuchColumn, conn.NoSuchSchema):
		return schemaMoved(name)
	case err != nil && (strings.Contains(err.Error(), s.exported.id) || conn.Is(err, conn.NoSuchObject, notInState)):
		err = fault.Transient(err) // the connection that held the snapshot was ended
	}
	return s.source.Wrap("read "+name.String(), err)
}

// checkedQuery begins a transaction under the exported snapshot, and runs a query for some columns. A table that was rewritten or
// truncated after the snapshot would look empty, so it first locks the table and checks its relfilenodes.
func (s *snapshot) checkedQuery(ctx context.Context, pg *pgconn.PgConn, t *copied, columns []int, query string, visit func([][]byte) error) (err error) {
	results := pg.Exec(ctx, joinSQL(s.exported.id)+fmt.Sprintf("LOCK TABLE %s IN ACCESS SHARE MODE; "+
		"SELECT heap, pg_relation_filenode(heap) FROM (SELECT relid::oid FROM pg_partition_tree(%d) UNION SELECT %[2]d::oid) tree (heap); %s",
		ownRows(t.Table.TableName, t.Partitioned), t.OID, query))
	for checked := false; err == nil && results.NextResult(); {
		switch rows := results.ResultReader(); {
		case len(rows.FieldDescriptions()) == 0:
			_, _ = rows.Close() // results keeps the error
		case !checked:
			checked, err = true, t.checkFiles(rows.Read())
		default:
			err = t.visitRows(rows, columns, visit)
		}
	}
	if err != nil {
		return abandoned{err}
	}
	return results.Close()
}

func (t *copied) checkFiles(present *pgconn.Result) error {
	same := 0
	for _, row := range present.Rows {
		if file, known := t.Files[uint32(wholeNumber(string(row[0])))]; known && int64(file.Node) == wholeNumber(string(row[1])) {
			same++
		}
	}
	if present.Err == nil && same < len(t.Files) {
		return schemaMoved(t.Table.TableName)
	}
	return nil
}

func (t *copied) visitRows(rows *pgconn.ResultReader, columns []int, visit func([][]byte) error) error {
	if !areColumns(rows.FieldDescriptions(), t.Storage, columns) {
		return schemaMoved(t.Table.TableName)
	}
	for rows.NextRow() {
		if err := visit(rows.Values()); err != nil {
			return err
		}
	}
	_, _ = rows.Close() // the reader of all results keeps the error
	return nil
}

// areColumns reports whether the names that a statement used still stand for the given columns.
func areColumns(fields []pgconn.FieldDescription, storage catalog.Storage, columns []int) bool {
	return slices.EqualFunc(fields, columns, func(field pgconn.FieldDescription, c int) bool {
		return field.TableOID == storage.OID && int(field.TableAttributeNumber) == storage.Attributes[c].Number
	})
}
