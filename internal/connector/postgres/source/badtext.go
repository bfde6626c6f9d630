package source

// A database with the encoding SQL_ASCII stores any bytes as text. The server checks them only as it sends them to a UTF-8
// session, and its error names neither the column nor the row. So millrace reads the bytes as they are, and checks them itself.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	// badEncoding is the SQLSTATE of text that is not valid in the session's encoding.
	badEncoding = "22021"
	rawText     = "client_encoding = 'SQL_ASCII'"
	recodeFix   = "convert the value to UTF-8 at the source (docs/postgres-source.md has a statement for it)"
)

// checkEncoding has the server read the tables that are to be imported, so that no import stops halfway at a bad byte.
func (c *checker) checkEncoding(ctx context.Context) error {
	if !c.UncheckedText {
		return nil
	}
	if c.plan.FirstRun {
		c.add(fault.New(c.Where, "the database has the encoding SQL_ASCII, and the task will stop at any text that is not UTF-8").
			WithFix("docs/postgres-source.md shows how to convert such text").AsWarning())
	}
	for _, table := range c.plan.Imports {
		storage, err := catalog.StorageOf(table)
		if err != nil {
			return err
		}
		rows := ownRows(table.TableName, storage.Partitioned)
		_, err = c.Query(ctx, "SELECT count(convert_to(ROW("+columnList(table, allColumns(table))+")::text, 'UTF8')) FROM "+rows)
		// Other checks report a table that cannot be read, and the stream explains one that has changed.
		if problem, found := errors.AsType[*fault.Problem](c.explainBadText(ctx, table, rows, err)); found {
			c.add(problem)
		}
	}
	return nil
}

// badText returns a problem if one of a row's cells is not UTF-8. The cells are those of the given columns. The problem names the
// row by its key, or else as unkeyed says.
func (s *Source) badText(table *record.Table, columns []int, cells [][]byte, unkeyed string) *fault.Problem {
	bad := slices.IndexFunc(cells, func(cell []byte) bool { return !utf8.Valid(cell) })
	if bad < 0 {
		return nil
	}
	var key []string
	for _, column := range table.Key() {
		if at := slices.Index(columns, column); at >= 0 {
			key = append(key, fmt.Sprintf("%s = %.100q", table.Columns[column].Name, cells[at]))
		}
	}
	row := unkeyed
	if len(key) > 0 {
		row = "the row with " + strings.Join(key, " and ")
	}
	return fault.New(s.Where, "column %s of %s is not valid UTF-8 in %s; the database's encoding, SQL_ASCII, lets any bytes in",
		table.Columns[columns[bad]].Name, table, row)
}

// explainBadText finds the row behind the server's error for a query of a table's rows. It passes any other error on. from is
// the query's text after FROM.
func (s *Source) explainBadText(ctx context.Context, table *record.Table, from string, cause error) error {
	if !s.UncheckedText || !conn.Is(cause, badEncoding) {
		return cause
	}
	columns := allColumns(table)
	err := pgx.BeginFunc(ctx, s.readers, func(tx pgx.Tx) error {
		pg := tx.Conn().PgConn()
		if err := pg.Exec(ctx, "SET LOCAL "+rawText).Close(); err != nil {
			return err
		}
		rows := pg.ExecParams(ctx, "SELECT ctid, "+columnList(table, columns)+" FROM "+from, nil, nil, nil, nil)
		defer rows.Close()
		for rows.NextRow() {
			cells := rows.Values()
			if problem := s.badText(table, columns, cells[1:], "the row with ctid = '"+string(cells[0])+"'"); problem != nil {
				return problem.WithFix("%s, and run again; or leave the table out with source.exclude", recodeFix)
			}
		}
		return nil
	})
	if problem, found := errors.AsType[*fault.Problem](err); found {
		return problem
	}
	return cause
}

// checkText checks the rows of a change in the log, which decode has accepted.
func (st *stream) checkText(t *followed, data []byte, at record.Offset) error {
	message, err := pglogrepl.Parse(data)
	var tuples []*pglogrepl.TupleData
	switch m := message.(type) {
	case *pglogrepl.InsertMessage:
		tuples = append(tuples, m.Tuple)
	case *pglogrepl.UpdateMessage:
		tuples = append(tuples, m.NewTuple, m.OldTuple)
	case *pglogrepl.DeleteMessage:
		tuples = append(tuples, m.OldTuple)
	}
	for _, tuple := range tuples {
		var cells [][]byte
		for i := 0; tuple != nil && i < len(tuple.Columns); i++ {
			cells = append(cells, tuple.Columns[i].Data)
		}
		if problem := st.badText(t.table, t.logged, cells, "a row that was committed at "+pglogrepl.LSN(at.Txn).String()); problem != nil {
			return problem.WithFix("%s, and run `millrace resync %s %s`, since the log keeps the old value; or leave the table out with source.exclude",
				recodeFix, st.config.Task, t.table)
		}
	}
	return err
}
