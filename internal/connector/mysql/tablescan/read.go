// Package tablescan reads a MySQL table in key order, for an import or for a comparison of source and sink.
package tablescan

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/liveness"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	pieceBytes = 4 << 20
	slabBytes  = 64 << 10
	slabRows   = 64
)

// Tables implements connector.Browser.
type Tables struct {
	Server *conn.Server
	Env    connector.Env
	// Conn, if it is set, is the one connection to read through. It serves one call at a time.
	Conn *sql.Conn
}

// Split implements connector.Browser.
func (t Tables) Split(ctx context.Context, table *record.Table, after string, n int) (cursor string, err error) {
	order := newKeyOrder(table)
	if order == nil {
		return "", nil
	}
	clauses, err := order.clauses(after, "")
	if err != nil {
		return "", err
	}
	columns := make([]record.Column, len(order.columns))
	for i, c := range order.columns {
		columns[i] = table.Columns[c]
	}
	err = t.scan(ctx, table, columns, fmt.Sprintf("%s LIMIT 1 OFFSET %d", clauses, n-1), func(rows []record.Row, _ int) (err error) {
		cursor, err = encodeCursor(rows[0])
		return err
	})
	if err == nil && cursor != "" && cursor == after {
		return "", nil // the server's comparison disagrees with its index, so take the rest as one chunk
	}
	return cursor, err
}

// Read implements connector.Browser.
func (t Tables) Read(ctx context.Context, table *record.Table, after, upTo string, emit func([]record.Row, int) error) (err error) {
	clauses := ""
	if order := newKeyOrder(table); order != nil {
		if clauses, err = order.clauses(after, upTo); err != nil {
			return err
		}
	}
	return t.scan(ctx, table, table.Columns, clauses, emit)
}

// selectExactly returns an expression whose text loses nothing of the column's value.
func selectExactly(column *record.Column) string {
	name := ddl.Quote(column.Name)
	switch column.Type {
	case record.TypeFloat, record.TypeDouble:
		return name + " * 1e0" // a FLOAT prints six digits; adding zero would lose the sign of -0
	case record.TypeBit, record.TypeEnum, record.TypeSet:
		return "CAST(" + name + " AS UNSIGNED)"
	default:
		return name
	}
}

func (t Tables) scan(ctx context.Context, table *record.Table, columns []record.Column, clauses string, emit func([]record.Row, int) error) (err error) {
	connection := t.Conn
	if connection == nil {
		if connection, err = t.Server.DB.Conn(ctx); err != nil {
			return t.Server.Wrap("connect", err)
		}
		defer connection.Close()
	}
	expressions := make([]string, len(columns))
	for i := range columns {
		expressions[i] = selectExactly(&columns[i])
	}
	query := "SELECT " + strings.Join(expressions, ", ") + " FROM " + conn.QuoteTable(table.TableName) + ddl.PartitionClause(table) + clauses

	waiting := &t.Env.Metrics.SourceWait
	limit := int(min(pieceBytes, t.Env.Settings.Get().MemoryBound/16))
	var emitErr, readErr error
	waiting.Start()
	defer waiting.Stop()
	// database/sql would turn every number back into text, so this reads from the driver itself.
	err = connection.Raw(func(raw any) error {
		meter := t.meter(ctx)
		if line := t.Server.LineOf(raw); line != nil {
			line.Measure(meter)
			defer line.Measure(nil)
		}
		rows, err := raw.(driver.QueryerContext).QueryContext(ctx, query, nil)
		if err != nil {
			return err
		}
		reader := rowReader{rows: rows, meter: meter, columns: columns, cells: make([]driver.Value, len(columns))}
		for {
			piece, bytes, err := reader.read(limit, connector.PieceRows(ctx))
			if len(piece) > 0 && (err == nil || errors.Is(err, io.EOF)) {
				waiting.Stop()
				emitErr = emit(piece, bytes)
				waiting.Start()
			}
			switch {
			case emitErr == nil && errors.Is(err, io.EOF):
				return rows.Close()
			case emitErr != nil || err != nil:
				// Closing the rows would read all the rest of them, so the connection is discarded instead.
				readErr = err
				return driver.ErrBadConn
			}
		}
	})
	if emitErr != nil {
		return emitErr
	}
	return t.Server.Wrap("read "+table.String(), cmp.Or(readErr, err))
}

// meter returns a meter that waits for room when a row turns out to be large, if the caller has a budget.
func (t Tables) meter(ctx context.Context) *liveness.Meter {
	reserve := limit.ReserveOf(ctx)
	if reserve == nil {
		return &liveness.Meter{Limit: math.MaxInt}
	}
	return &liveness.Meter{Limit: reserve.LargeRow(), Exceeded: func() error {
		t.Env.Metrics.SourceWait.Stop()
		defer t.Env.Metrics.SourceWait.Start()
		return reserve.Take(ctx)
	}}
}

// rowReader copies rows out of the driver's buffer into slabs.
type rowReader struct {
	rows    driver.Rows
	meter   *liveness.Meter
	columns []record.Column
	cells   []driver.Value
	values  []record.Value
	text    []byte
}

// read returns rows until they hold limit bytes or number mostRows, and io.EOF with the last of them.
func (r *rowReader) read(limit, mostRows int) (piece []record.Row, bytes int, err error) {
	defer r.forget()
	for width := len(r.columns); bytes <= limit && len(piece) < mostRows; {
		if err := r.next(); err != nil {
			return piece, bytes, err
		}
		if len(r.values) < width {
			r.values = make([]record.Value, width*slabRows)
		}
		row := record.Row(r.values[:width:width])
		r.values = r.values[width:]
		for i, cell := range r.cells {
			row[i], err = r.convert(&r.columns[i], cell)
			if err != nil {
				return nil, 0, fmt.Errorf("column %s: %w", r.columns[i].Name, err)
			}
		}
		piece, bytes = append(piece, row), bytes+row.Size()
	}
	return piece, bytes, nil
}

// next makes the driver read a row. After a large row it first waits for room in the memory budget, before the driver
// allocates the next packet.
func (r *rowReader) next() error {
	if r.meter.Seen > r.meter.Limit {
		if err := r.meter.Exceeded(); err != nil {
			return err
		}
	}
	r.meter.Seen = 0
	return r.rows.Next(r.cells)
}

// forget lets go of the driver's buffer, and of the slabs, which would keep the rows that were cut from them in memory.
func (r *rowReader) forget() {
	clear(r.cells)
	r.values, r.text = nil, nil
}

var errWrongType = errors.New("a value does not fit the column's type")

func (r *rowReader) convert(column *record.Column, cell driver.Value) (record.Value, error) {
	switch cell := cell.(type) {
	case nil:
		return record.Null(), nil
	case float64:
		return record.Float(cell), nil
	case int64:
		if column.Type == record.TypeInt && !column.Unsigned {
			return record.Int(cell), nil
		}
		return record.Uint(uint64(cell)), nil
	case uint64:
		return record.Uint(cell), nil
	case []byte:
		return r.convertText(column, cell)
	default:
		return record.Value{}, errWrongType
	}
}

func (r *rowReader) convertText(column *record.Column, text []byte) (record.Value, error) {
	switch column.Type {
	case record.TypeInt, record.TypeBit, record.TypeEnum, record.TypeSet, record.TypeYear:
		n, err := strconv.ParseUint(string(text), 10, 64)
		if err != nil {
			return record.Value{}, errWrongType
		}
		return record.Uint(n), nil
	case record.TypeDecimal:
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
	}
	if len(text) > cap(r.text)-len(r.text) {
		r.text = make([]byte, 0, max(slabBytes, len(text)))
	}
	r.text = append(r.text, text...)
	return record.Borrow(r.text[len(r.text)-len(text):]), nil
}
