package source

import (
	"bytes"
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/record"
)

// Encoding implements connector.EncodedReader.
func (*Source) Encoding() string { return catalog.BinaryCopy }

// ReadEncoded implements connector.EncodedReader.
func (s *Source) ReadEncoded(ctx context.Context, from connector.Snapshot, table *record.Table, after, upTo string, emit func(connector.Encoded) error) error {
	snap := from.(*snapshot)
	t := snap.tables[table.TableName]
	if !catalog.HasPortableBinary(t.Table, t.Storage) {
		return connector.ErrNeedsRows
	}
	clauses, err := t.between(table.Only, after, upTo)
	if err != nil {
		return err
	}
	waiting := &s.config.Metrics.SourceWait
	waiting.Start()
	defer waiting.Stop()
	out := &copyOut{limit: s.pieceLimit(), emit: func(piece connector.Encoded) error {
		waiting.Stop()
		defer waiting.Start()
		return emit(piece)
	}}
	err = snap.inSnapshot(ctx, t, func(pg *pgconn.PgConn) error {
		// COPY does not describe its columns, so an empty SELECT of them is checked in its place.
		query := t.selectSQL(allColumns(table), clauses)
		if err := snap.checkedQuery(ctx, pg, t, allColumns(table), query+" LIMIT 0", nil); err != nil {
			return err
		}
		_, err := pg.CopyTo(ctx, out, "COPY ("+query+") TO STDOUT (FORMAT binary); COMMIT")
		if out.err != nil {
			return abandoned{out.err}
		}
		return err
	})
	if err != nil {
		return s.explainBadText(ctx, t.Table, t.from(clauses), err)
	}
	return out.flush()
}

// copyOut cuts the output of COPY into pieces of whole rows. The server sends each row as one message.
type copyOut struct {
	limit int
	emit  func(connector.Encoded) error
	piece connector.Encoded
	err   error
}

func (c *copyOut) Write(message []byte) (int, error) {
	// No row begins like the header, since it has at most 1,600 columns.
	row := bytes.TrimPrefix(message, []byte(catalog.CopyHeader))
	if len(row) == 0 || string(row) == catalog.CopyTrailer {
		return len(message), nil
	}
	if c.piece.Data == nil {
		c.piece.Data = make([]byte, 0, max(slabBytes, len(row)))
	}
	if free := cap(c.piece.Data) - len(c.piece.Data); free < len(row) { // append would copy a large piece many times
		c.piece.Data = append(make([]byte, 0, min(4*cap(c.piece.Data), c.limit)+len(row)), c.piece.Data...)
	}
	c.piece.Data, c.piece.Rows = append(c.piece.Data, row...), c.piece.Rows+1
	if len(c.piece.Data) >= c.limit {
		c.err = cmp.Or(c.err, c.flush())
	}
	return len(message), c.err
}

func (c *copyOut) flush() error {
	piece := c.piece
	c.piece = connector.Encoded{}
	if piece.Rows == 0 {
		return nil
	}
	return c.emit(piece)
}
