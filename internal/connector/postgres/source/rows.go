package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/server"
	"millrace/internal/flow"
	"millrace/internal/record"
)

// changeHeader is a change's kind and its table's OID.
const changeHeader = 5

func (st *stream) addChange(ctx context.Context, data []byte) error {
	if len(data) < changeHeader {
		return errTruncated
	}
	oid, at := binary.BigEndian.Uint32(data[1:]), st.step()
	t := st.byOID[oid]
	if t == nil {
		st.config.Metrics.AddFiltered(st.strangers[oid], int64(len(data)))
		return nil
	}
	if st.open.bytes += int64(len(data)); st.open.table == "" {
		st.open.table = t.label
	}
	if at.Before(st.next) || at.Before(t.from) {
		return nil
	}
	if t.announced != nil {
		if err := st.followRelation(ctx, t); err != nil {
			return err
		}
	}
	change, err := t.decode(data)
	if err != nil {
		return fmt.Errorf("%s: decode a change of %s at %s: %w", st.Where, t.table, pglogrepl.LSN(at.Txn), err)
	}
	if err := st.allowNulls(t, change.After); err != nil {
		return err
	}
	change.Table, change.At, change.Origin = t.table, at, st.open.origin
	if st.config.WholeRows && !change.After.Complete() {
		if keep, err := st.complete(ctx, t, &change); !keep {
			return err
		}
	}
	if st.batch.Committed.IsZero() {
		st.batch.Committed = st.open.committed
	}
	st.batch.Changes, st.next = append(st.batch.Changes, change), at.Next()
	st.batch.Bytes += change.Size()
	return nil
}

// decode reads an insert, an update or a delete. Its values share the message's memory.
func (t *followed) decode(data []byte) (change record.Change, err error) {
	whole := false // the old tuple has more than the key
	for rest := data[changeHeader:]; len(rest) > 0 && err == nil; {
		if tag := rest[0]; tag == 'N' {
			change.After, rest, err = t.decodeTuple(rest[1:])
		} else {
			whole = tag == 'O'
			change.Before, rest, err = t.decodeTuple(rest[1:])
		}
	}
	switch kind := pglogrepl.MessageType(data[0]); {
	case err != nil:
		return change, err
	case kind == pglogrepl.MessageTypeInsert && change.After != nil:
		change.Op = record.Insert
		return change, nil
	case kind == pglogrepl.MessageTypeDelete && change.Before != nil:
		change.Op = record.Delete
	case kind == pglogrepl.MessageTypeUpdate && change.After != nil:
		change.Op = record.Update
	default:
		return change, errTruncated
	}
	if change.Before == nil {
		change.Before = slices.Clone(change.After)
	}
	for i, old := range change.Before {
		// A TOASTed value is never NULL, so a NULL there is a column that the old tuple leaves out.
		if change.After != nil && !change.After[i].Known() && old.Kind() != record.KindNull {
			change.After[i] = old
		}
		if !whole && !t.inKey[i] {
			change.Before[i] = record.Value{}
		}
	}
	return change, nil
}

func (t *followed) decodeTuple(data []byte) (row record.Row, rest []byte, err error) {
	if len(data) < 2 || int(binary.BigEndian.Uint16(data)) != len(t.converters) {
		return nil, nil, fmt.Errorf("a row does not have the table's %d columns", len(t.converters))
	}
	row, data = make(record.Row, len(t.converters)), data[2:]
	for i := range row {
		if len(data) == 0 {
			return nil, nil, errTruncated
		}
		kind := data[0]
		switch data = data[1:]; kind {
		case pglogrepl.TupleDataTypeNull:
			row[i] = record.Null()
		case pglogrepl.TupleDataTypeToast:
		default:
			if len(data) < 4 || uint64(len(data)-4) < uint64(binary.BigEndian.Uint32(data)) {
				return nil, nil, errTruncated
			}
			end := 4 + int(binary.BigEndian.Uint32(data))
			if row[i], err = t.converters[i](record.Borrow(data[4:end]).Text()); err != nil {
				return nil, nil, fmt.Errorf("column %s: %w", t.table.Columns[i].Name, err)
			}
			data = data[end:]
		}
	}
	return row, data, nil
}

// complete reads from the table the values that a change leaves out. One that has been changed since comes
// early, and its own change follows. If the row has gone, what removed it follows too, so that all that
// counts of this change is the key that it gave up.
func (st *stream) complete(ctx context.Context, t *followed, change *record.Change) (keep bool, err error) {
	key := t.table.Key()
	if key == nil || slices.ContainsFunc(key, func(c int) bool { return !change.After[c].Known() }) {
		return false, connector.Recopy("the log leaves out a value, and the key by which to read it", t.table.TableName)
	}
	if err := st.awaitVisible(ctx); err != nil {
		return false, err
	}
	var absent []int
	for c, value := range change.After {
		if !value.Known() {
			absent = append(absent, c)
		}
	}
	texts := make([]string, len(key))
	for i, c := range key {
		texts[i] = catalog.Text(&t.table.Columns[c], change.After[c])
	}
	conn, err := st.readers.Acquire(ctx)
	if err != nil {
		return false, st.Wrap("connect", err)
	}
	defer conn.Release()
	result := conn.Conn().PgConn().ExecParams(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE (%s) = (%s)", columnList(t.table, absent),
		ownRows(t.table.TableName, t.Partitioned), columnList(t.table, key), keyLiterals(t.table, texts)), nil, nil, nil, nil).Read()
	switch {
	case server.Is(result.Err, server.NoSuchTable, server.NoSuchColumn, server.NoSuchSchema),
		len(result.Rows) > 0 && !areColumns(result.FieldDescriptions, t.Storage, absent):
		return false, connector.Recopy("the log leaves out a value of a column that has been renamed or dropped since", t.table.TableName)
	case result.Err != nil:
		return false, st.Wrap("read an unchanged value of "+t.label, result.Err)
	case len(result.Rows) == 0:
		rekeyed := change.Op == record.Update && slices.ContainsFunc(key, func(c int) bool { return change.Before[c] != change.After[c] })
		st.warnOnce("an update with a TOASTed value is left out, since its row has gone and the value with it", t.label,
			"ALTER TABLE "+quoteName(t.table.TableName)+" REPLICA IDENTITY FULL;")
		change.Op, change.After = record.Delete, nil
		return rekeyed, nil
	}
	for i, c := range absent {
		if cell := result.Rows[0][i]; cell == nil {
			change.After[c] = record.Null()
		} else if change.After[c], err = t.converters[c](string(cell)); err != nil {
			return false, fmt.Errorf("read column %s of %s: %w", t.table.Columns[c].Name, t.table, err)
		}
	}
	return true, nil
}

// awaitVisible waits until other sessions see the open transaction, which the log shows a little sooner.
func (st *stream) awaitVisible(ctx context.Context) error {
	for !st.open.visible {
		rows, err := st.Query(ctx, "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND transactionid::text = $1",
			fmt.Sprint(st.open.id))
		if err != nil {
			return st.Wrap("look for a transaction", err)
		}
		if st.open.visible = len(rows) == 0; !st.open.visible {
			if err := flow.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}
