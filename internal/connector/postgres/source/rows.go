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
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	// changeHeader is the size of a change's kind byte and its table's OID.
	changeHeader = 5
	// anyWriter is the lock mode that every writing transaction holds on its own id. anyDDL is the mode that it takes
	// to alter a table.
	anyWriter = "ExclusiveLock"
	anyDDL    = "AccessExclusiveLock"
	// longestCommit is how long a commit may wait for standbys before the task suspects that it is one of them.
	longestCommit = 10 * time.Second
)

func (st *stream) addChange(ctx context.Context, data []byte, lsn uint64) error {
	if len(data) < changeHeader {
		return errTruncated
	}
	oid := binary.BigEndian.Uint32(data[1:])
	partition := st.partitionOf(oid)
	at := st.step()
	if partition != nil {
		if err := st.checkAttached(ctx, partition.RelationID, oid, at); err != nil {
			return err
		}
	}
	t := st.byOID[oid]
	if t == nil {
		st.config.Metrics.AddFiltered(st.unfollowed[oid], int64(len(data)))
		return nil
	}
	st.open.bytes += int64(len(data))
	st.open.tables.Add(t.label, int64(len(data)))
	if partition != nil && t.table.Key() != nil && partition.ReplicaIdentity != fullIdentity {
		t.keyOnly = true
	}
	if needed, err := st.takes(t, at); !needed {
		return err
	}
	if t.announced != nil {
		if err := st.followRelation(ctx, t, partition); err != nil || st.byOID[oid] == nil {
			return err
		}
	}
	change, err := t.decode(data)
	if err != nil {
		return fmt.Errorf("%s: decode a change of %s at %s: %w", st.Where, t.table, pglogrepl.LSN(at.Txn), err)
	}
	if read, err := t.wasRead(&change, at); read || err != nil {
		return err
	}
	if st.UncheckedText {
		if err := st.checkText(t, data, at); err != nil {
			return err
		}
	}
	if !t.recognizes(&change) {
		if err := st.learnLabels(ctx, t, &change); err != nil {
			return err
		}
	}
	if err := st.allowNulls(t, change.After); err != nil {
		return err
	}
	change.Table, change.At, change.Origin, change.LSN = t.table, at, st.open.origin, lsn
	if st.config.WholeRows && !change.After.Complete() || t.lacksSomeInputs(change.After) {
		if keep, err := st.complete(ctx, t, &change); !keep {
			return err
		}
	}
	if before := (record.Offset{Txn: at.Txn, Row: at.Row - 1}); t.stale && change.Op == record.Insert && t.table.Key() != nil && !before.Before(st.next) {
		st.batch.Changes = append(st.batch.Changes, record.Change{
			Table: t.table, Op: record.Delete, Before: slices.Clone(change.After), At: before, Origin: change.Origin, LSN: lsn, Tentative: true,
		})
	}
	st.generator.add(t, &change)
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
			whole = tag == 'O' && !t.keyOnly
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
	if len(data) < 2 || int(binary.BigEndian.Uint16(data)) != len(t.logged) {
		return nil, nil, fmt.Errorf("a row does not have the table's %d columns", len(t.logged))
	}
	row, data = make(record.Row, len(t.converters)), data[2:]
	for _, g := range t.generated {
		row[g.place] = record.Null() // until the generator has computed it
	}
	for _, i := range t.logged {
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
			row[i], err = t.converters[i](record.Borrow(data[4:end]).Text())
			if err != nil {
				return nil, nil, fmt.Errorf("column %s: %w", t.table.Columns[i].Name, err)
			}
			data = data[end:]
		}
	}
	return row, data, nil
}

// complete reads from the source table the TOASTed values that a change leaves out. If a value has been updated since,
// the sink gets the newer value early, and the change that wrote it follows.
func (st *stream) complete(ctx context.Context, t *followed, change *record.Change) (keep bool, err error) {
	key := t.table.Key()
	if key == nil || slices.ContainsFunc(key, func(c int) bool { return !change.After[c].Known() }) {
		return false, connector.Recopy("the log leaves out a value, and the key by which to read it", t.table.TableName)
	}
	if !st.open.visible {
		if err := st.awaitVisible(ctx, anyWriter); err != nil {
			return false, err
		}
		st.open.visible = true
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
	connection, err := st.readers.Acquire(ctx)
	if err != nil {
		return false, st.Wrap("connect", err)
	}
	defer connection.Release()
	reader := connection.Conn().PgConn().ExecParams(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE (%s) = (%s)", columnList(t.table, absent),
		ownRows(t.table.TableName, t.Partitioned), columnList(t.table, key), keyLiterals(t.table, texts)), nil, nil, nil, nil)
	// The name may belong to another table by now, in which case a missing row means nothing.
	sameTable := areColumns(reader.FieldDescriptions(), t.Storage, absent)
	result := reader.Read()
	switch {
	case conn.Is(result.Err, conn.NoSuchTable, conn.NoSuchColumn, conn.NoSuchSchema), result.Err == nil && !sameTable:
		return false, st.recopyUnreadable(ctx, t)
	case result.Err != nil:
		return false, st.Wrap("read an unchanged value of "+t.label, result.Err)
	case len(result.Rows) == 0:
		return st.withoutRow(t, change), nil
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

// recopyUnreadable asks for a new copy when a value cannot be read under the table and column names in the stream.
// Copying a table that no longer exists would drop it from the sink, so that request is subject to the task's policy
// for DROP TABLE.
func (st *stream) recopyUnreadable(ctx context.Context, t *followed) error {
	switch live, err := st.describeOne(ctx, t); {
	case err != nil:
		return err
	case live == nil:
		return connector.RecopyFor(record.DropTable, "the log leaves out a value of a table that has been dropped since", t.table.TableName)
	default:
		return connector.Recopy("the log leaves out a value of a table or a column that has been renamed or dropped since", t.table.TableName)
	}
}

// withoutRow handles a change whose omitted values cannot be read because the row is gone. The change that removed the
// row comes later, so usually it is enough to delete the old key if the key changed. Where the sink needs the row, the
// change is sent as a partial image, which the sink either applies or answers with a request for a new copy.
func (st *stream) withoutRow(t *followed, change *record.Change) (keep bool) {
	rekeyed := change.Op == record.Update && slices.ContainsFunc(t.table.Key(), func(c int) bool { return change.Before[c] != change.After[c] })
	findsEachRow := !st.config.ToQueue && !st.config.Settings.Get().HotKeyMerge
	if st.retention(t.table.TableName).Deleted || rekeyed && findsEachRow {
		return true
	}
	if st.config.ToQueue {
		st.warnOnce("an update with a TOASTed value is left out, since its row has gone and the value with it", t.label,
			"ALTER TABLE "+quoteName(t.table.TableName)+" REPLICA IDENTITY FULL;")
	}
	change.Op, change.After = record.Delete, nil
	return rekeyed
}

// awaitVisible waits until other sessions see the open transaction, whose commit reaches the WAL slightly earlier. It
// waits only if the transaction holds a lock of the given mode.
func (st *stream) awaitVisible(ctx context.Context, mode string) error {
	for began := time.Now(); ; {
		rows, err := st.Query(ctx, `WITH locks AS (TABLE pg_locks)
			SELECT EXISTS (SELECT FROM pg_stat_replication r JOIN pg_replication_slots s ON s.active_pid = r.pid
				WHERE s.slot_name = $3 AND r.sync_state IN ('sync', 'quorum'))
			FROM locks own JOIN locks held USING (virtualtransaction)
			WHERE own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock' AND own.transactionid::text = $1 AND held.mode = $2 LIMIT 1`,
			fmt.Sprint(st.open.XID), mode, st.name)
		if len(rows) == 0 {
			return st.Wrap("look for a transaction", err)
		}
		if rows[0][0] == "t" && time.Since(began) > longestCommit {
			return fault.New(st.Where, "the server takes the task for a synchronous standby, so a commit and the task wait for each other").
				WithFix("name the real standbys in synchronous_standby_names, in place of *")
		}
		if err := limit.Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
}
