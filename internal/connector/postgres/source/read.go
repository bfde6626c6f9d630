package source

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	pieceBytes = 4 << 20
	slabBytes  = 64 << 10
	slabRows   = 64
	// blockRangeVersion is the first PostgreSQL version that reads a range of blocks without scanning the table.
	blockRangeVersion = 140000
	cursorVersion     = 1
)

// cursor is a position in a table's import: a key in the server's text form, or a block number if the table has no key.
// A block number is valid only within its snapshot, so the import of such a table is never resumed.
type cursor struct {
	Version int      `json:"version"`
	Key     []string `json:"key,omitempty"`
	Block   int64    `json:"block,omitempty"`
}

func (c cursor) encode() string {
	c.Version = cursorVersion
	text, _ := json.Marshal(c) // it holds only numbers and text
	return string(text)
}

func (t *copied) readCursor(text string) (c cursor, err error) {
	if text != "" && (json.Unmarshal([]byte(text), &c) != nil || c.Version != cursorVersion || len(c.Key) != len(t.Table.Key())) {
		return c, fault.New("table "+t.Table.String(), "its import was not begun by this version of millrace").WithFix("run `millrace resync` for it")
	}
	return c, nil
}

func columnList(table *record.Table, columns []int) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = conn.Quote(table.Columns[c].Name)
	}
	return strings.Join(names, ", ")
}

// keyLiterals returns a key's values for SQL.
func keyLiterals(table *record.Table, texts []string) string {
	literals := make([]string, len(texts))
	for i, c := range table.Key() {
		literals[i] = conn.Literal(texts[i]) + "::" + table.Columns[c].Foreign
	}
	return strings.Join(literals, ", ")
}

// between returns the clauses that select the rows past one cursor and up to another. only may be nil.
func (t *copied) between(only *record.Condition, after, upTo string) (string, error) {
	key, clauses := t.Table.Key(), " WHERE true"
	if only != nil {
		clauses = " WHERE " + whereSQL(t.Table, *only)
	}
	for i, text := range []string{after, upTo} {
		switch c, err := t.readCursor(text); {
		case err != nil:
			return "", err
		case text == "":
		case key == nil:
			clauses += fmt.Sprintf(" AND ctid %s '(%d,0)'", [2]string{">", "<"}[i], c.Block)
		default:
			clauses += fmt.Sprintf(" AND (%s) %s (%s)", columnList(t.Table, key), [2]string{">", "<="}[i], keyLiterals(t.Table, c.Key))
		}
	}
	if key != nil {
		clauses += " ORDER BY " + columnList(t.Table, key)
	}
	return clauses, nil
}

// Split implements connector.Snapshot.
func (s *snapshot) Split(ctx context.Context, table *record.Table, after string, n int) (next string, err error) {
	t, key := s.tables[table.TableName], table.Key()
	if key == nil {
		c, err := t.readCursor(after)
		c.Block += max(1, int64(n)*t.blocks/max(1, t.rows))
		if err != nil || c.Block >= t.blocks || s.source.Version < blockRangeVersion {
			return "", err
		}
		return c.encode(), nil
	}
	clauses, err := t.between(table.Only, after, "")
	if err != nil {
		return "", err
	}
	s.source.config.Metrics.SourceWait.Start()
	defer s.source.config.Metrics.SourceWait.Stop()
	err = s.scan(ctx, t, key, fmt.Sprintf("%s LIMIT 1 OFFSET %d", clauses, n-1), func(cells [][]byte) error {
		var c cursor
		for _, cell := range cells {
			c.Key = append(c.Key, string(cell))
		}
		next = c.encode()
		return nil
	})
	return next, err
}

// Read implements connector.Snapshot.
func (s *snapshot) Read(ctx context.Context, table *record.Table, after, upTo string, emit func([]record.Row, int) error) error {
	t := s.tables[table.TableName]
	clauses, err := t.between(table.Only, after, upTo)
	if err != nil {
		return err
	}
	waiting := &s.source.config.Metrics.SourceWait
	waiting.Start()
	defer waiting.Stop()
	limit, mostRows := s.source.pieceLimit(), connector.PieceRows(ctx)
	p := piece{table: table, converters: catalog.Converters(table)}
	flush := func() error {
		waiting.Stop()
		defer waiting.Start()
		rows, bytes := p.rows, p.bytes
		p.rows, p.bytes = nil, 0
		p.values, p.text = nil, nil // a slab would keep the rows that were cut from it in memory
		return emit(rows, bytes)
	}
	err = s.scan(ctx, t, allColumns(table), clauses, func(cells [][]byte) error {
		if err := p.add(cells); err != nil || p.bytes < limit && len(p.rows) < mostRows {
			return err
		}
		clear(cells) // the driver would otherwise keep a large row's buffer alive through these slices
		return flush()
	})
	if err != nil || len(p.rows) == 0 {
		return err
	}
	return flush()
}

func allColumns(table *record.Table) []int {
	columns := make([]int, len(table.Columns))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// pieceLimit returns how many bytes of a chunk's rows are passed on at once.
func (s *Source) pieceLimit() int {
	return int(min(pieceBytes, s.config.Settings.Get().MemoryBound/16))
}

// piece collects rows, and cuts their memory from slabs.
type piece struct {
	table      *record.Table
	converters []catalog.Converter
	rows       []record.Row
	bytes      int
	values     []record.Value
	text       []byte
}

func (p *piece) add(cells [][]byte) (err error) {
	if len(p.values) < len(cells) {
		p.values = make([]record.Value, slabRows*len(cells))
	}
	row := record.Row(p.values[:len(cells):len(cells)])
	p.values = p.values[len(cells):]
	for i, cell := range cells {
		if cell == nil {
			row[i] = record.Null()
			continue
		}
		if p.table.Columns[i].Type != record.TypeBinary { // decoding makes a copy of its own
			if cap(p.text)-len(p.text) < len(cell) {
				p.text = make([]byte, 0, max(slabBytes, len(cell)))
			}
			p.text = append(p.text, cell...)
			cell = p.text[len(p.text)-len(cell):]
		}
		row[i], err = p.converters[i](record.Borrow(cell).Text())
		if err != nil {
			return fmt.Errorf("read column %s of %s: %w", p.table.Columns[i].Name, p.table, err)
		}
	}
	p.rows, p.bytes = append(p.rows, row), p.bytes+row.Size()
	return nil
}
