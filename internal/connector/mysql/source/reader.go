package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/managed"
	"millrace/internal/connector/mysql/binlog"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// maxMappedTables bounds the cache of table maps; a server gives a table a new id each time it opens it.
const maxMappedTables = 16384

// reader turns binlog events into committed transactions.
//
// Logged rows are not yet committed rows: a ROLLBACK, a ROLLBACK TO or an XA ROLLBACK may follow them.
// So each transaction is spooled until its outcome is known.
type reader struct {
	source     *Source
	feed       feed
	dial       func(from token) (*dump, error)
	openStored func(from place) (*storedFeed, error)
	// tryStoreAt is when to look again whether the Store can serve the reader. It is zero unless a dump stands in for the Store.
	tryStoreAt time.Time
	// missed is set once the Store has failed to serve the reader.
	missed bool
	// readBefore is the offset up to which an earlier feed has delivered the log.
	readBefore record.Offset
	// tornAt is where a file was last found to end inside an event.
	tornAt place
	from   token
	// wanted is the first transaction whose rows are needed.
	wanted uint64
	// statementsOnly is set when no rows are needed at all.
	statementsOnly bool
	// watches, if set, reports whether the rows of a table are needed although it is not selected.
	watches func(record.TableName) bool
	// skips, if set, reports whether a selected table's rows in the transaction at the offset are not needed.
	skips  func(name record.TableName, txn record.Offset) bool
	tables map[uint64]*mappedTable
	meter  meter

	open     *transaction
	prepared map[string]*transaction // XA transactions with no outcome yet
	// committed is the transaction that step has just completed. The boundary does not advance until pass is called.
	committed *transaction

	boundary place // after the last whole transaction
	// reachable is the last boundary that fits the 32-bit position of a dump request.
	reachable place
	gtids     gtidSet // nil when the log has none
}

// mappedTable is what a table map event says.
type mappedTable struct {
	*binlog.TableMap
	body     []byte
	selected bool
	// filteredBytes counts the bytes that were skipped since the meter last reported.
	filteredBytes int64
	// decoder was built for schema, and is rebuilt when the table's schema changes.
	decoder *binlog.Decoder
	schema  *record.Table
}

func (s *Source) newReader(ctx context.Context, from token, serverID uint32, wanted uint64, waits *metrics.Task) (r *reader, err error) {
	r = &reader{
		source: s, from: from, wanted: wanted, boundary: from.Resume, reachable: from.Resume, meter: meter{source: s},
		tables: map[uint64]*mappedTable{}, prepared: map[string]*transaction{},
	}
	if from.GTID != nil {
		r.gtids, err = parseGTIDs(s.Flavor, *from.GTID)
		if err != nil {
			return nil, err
		}
	}
	r.dial = func(from token) (*dump, error) { return s.openDump(ctx, from, serverID, waits) }
	r.openStored = func(from place) (*storedFeed, error) { return s.openStored(ctx, from, waits) }
	return r, r.connect(from, true)
}

func (r *reader) close() {
	r.feed.close()
	r.open.discard()
	r.committed.discard()
	for _, t := range r.prepared {
		t.discard()
	}
}

// token returns the token from which reading would resume at the current boundary.
func (r *reader) token() token {
	t := token{Resume: r.reachable, Through: max(r.from.Through, r.boundary.offset().Txn), Applied: r.source.applied}
	for _, xa := range r.prepared {
		if xa.resume.offset().Before(t.Resume.offset()) {
			t.Resume = xa.resume
		}
	}
	if r.gtids != nil {
		t.GTID = new(r.gtids.String())
	}
	if t.Through < r.from.GTIDOnly {
		t.GTIDOnly = r.from.GTIDOnly
	}
	return t
}

// step reads one event. If that ends a transaction, committed is set, and pass must follow.
func (r *reader) step() error {
	if err := r.returnToStore(); err != nil {
		return err
	}
	err := r.readEvent()
	if errors.Is(err, connector.ErrNotStored) && r.tryStoreAt.IsZero() {
		return r.switchFeed(false)
	}
	return err
}

func (r *reader) readEvent() error {
	e, err := r.feed.next()
	if err != nil {
		return r.passTornTail(err)
	}
	if e.kind == replication.HEARTBEAT_EVENT {
		r.meter.idle(r.feed.waited())
	} else {
		r.meter.bytes += int64(e.size)
	}
	if !r.readBefore.Before(r.feed.position().offset()) {
		return nil
	}
	if err := r.handle(&e); err != nil {
		return r.explain(err)
	}
	if r.open == nil && r.committed == nil {
		r.reach()
	}
	return nil
}

// passTornTail reconnects by GTID when a crash has left half a transaction at the end of a file. MariaDB neither
// truncates such a file nor reads past its end. This is safe, because the server starts at the next file only if its
// own GTID records show no transaction in between.
func (r *reader) passTornTail(failure error) error {
	if _, torn := errors.AsType[tornTail](failure); !torn || r.gtids == nil || r.tornAt.File == r.feed.position().File {
		return failure
	}
	r.tornAt = r.feed.position()
	r.source.config.Log.Warn("a binlog file ends inside a transaction, as after a crash; going on by GTID", "at", r.tornAt.String())
	return r.connect(token{GTID: new(r.gtids.String()), Through: r.token().Through}, false)
}

func (r *reader) explain(err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); explained || errors.Is(err, connector.ErrNotStored) {
		return err
	}
	return r.source.damaged(r.feed.position(), err)
}

// reach advances the boundary to the position read so far. It does nothing until the file's first event has supplied
// the file's creation time.
func (r *reader) reach() {
	at := r.feed.position()
	if at.Born == 0 || at.offset().Before(r.boundary.offset()) {
		return
	}
	r.boundary = at
	if r.boundary.Byte <= math.MaxUint32 {
		r.reachable = r.boundary
	}
}

// pass moves the boundary past the committed transaction.
func (r *reader) pass() {
	t := r.committed
	r.committed = nil
	if t.start.offset().Txn >= r.from.Through {
		if t.id.number == 0 {
			r.gtids = nil
		} else if r.gtids != nil {
			r.gtids.add(t.id)
		}
	}
	if t.completes != "" {
		r.prepared[t.completes].discard()
		delete(r.prepared, t.completes)
	}
	t.discard()
	r.reach()
}

func (r *reader) handle(e *event) error {
	if isGTID(e.kind) {
		return r.beginWithGTID(e)
	}
	switch e.kind {
	case replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT:
		return r.adoptGTIDs(e)
	case replication.ROTATE_EVENT:
		// A transaction never spans files; an open one was cut off by a crash.
		r.open.discard()
		r.open = nil
		return nil
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return binlog.EachInPayload(e.body, func(kind byte, seconds uint32, body []byte) error {
			return r.handleInside(&event{kind: replication.EventType(kind), seconds: seconds, body: body, start: e.start, stable: true})
		})
	case replication.FORMAT_DESCRIPTION_EVENT, replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2,
		replication.STOP_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
		return nil
	default:
		return r.handleInside(e)
	}
}

// adoptGTIDs starts following GTIDs at the head of a file, if they were unknown so far.
func (r *reader) adoptGTIDs(e *event) (err error) {
	if r.gtids == nil && r.source.hasGTIDs() && e.flags&replication.LOG_EVENT_ARTIFICIAL_F == 0 &&
		e.start.offset().Txn >= r.from.Through {
		r.gtids, err = gtidsBeforeFile(r.source.Flavor, e.body)
	}
	return err
}

func (r *reader) begin(e *event) *transaction {
	r.open.discard()
	if len(r.tables) > maxMappedTables {
		clear(r.tables)
	}
	r.open = &transaction{
		start: e.start, resume: r.reachable, time: time.Unix(int64(e.seconds), 0), serverID: e.serverID,
		spool: spool{dir: r.source.config.SpoolDir},
	}
	return r.open
}

func (r *reader) beginWithGTID(e *event) error {
	t, body, le := r.begin(e), e.body, binary.LittleEndian
	switch {
	case e.kind == replication.MARIADB_GTID_EVENT && len(body) >= 13:
		const standalone, preparedXA = 1, 64
		t.id = gtid{number: le.Uint64(body), domain: le.Uint32(body[8:]), serverID: e.serverID}
		t.begun, t.xa = body[12]&standalone == 0, body[12]&preparedXA != 0
	case e.kind == replication.GTID_TAGGED_LOG_EVENT:
		var tagged replication.GtidTaggedLogEvent
		if err := tagged.Decode(body); err != nil {
			return errors.New("a tagged GTID event is malformed")
		}
		t.id, t.time = gtid{tag: tagged.Tag, number: uint64(tagged.GNO)}, tagged.ImmediateCommitTime()
		copy(t.id.uuid[:], tagged.SID)
	case e.kind != replication.MARIADB_GTID_EVENT && len(body) >= 25:
		t.id.number = le.Uint64(body[17:])
		copy(t.id.uuid[:], body[1:17])
		// MySQL 8 adds the commit time, as 55 bits of microseconds.
		const commitTimeAt = 42
		if len(body) >= commitTimeAt+8 {
			t.time = time.UnixMicro(int64(le.Uint64(body[commitTimeAt:]) & (1<<55 - 1)))
		}
	default:
		return errors.New("a GTID event is cut short")
	}
	t.localTime = r.meter.date(t.time)
	return nil
}

func (r *reader) handleInside(e *event) error {
	switch e.kind {
	case replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT, replication.ROWS_QUERY_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.IGNORABLE_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.TRANSACTION_CONTEXT_EVENT:
		return nil // these only accompany a statement or rows
	}
	t := r.open
	if t == nil && e.flags&replication.LOG_EVENT_IGNORABLE_F != 0 {
		return nil // Aurora logs events of its own, and no commit follows one that lies between transactions
	}
	if t == nil {
		t = r.begin(e)
		t.localTime = r.meter.date(t.time)
	}
	switch {
	case e.kind == replication.TABLE_MAP_EVENT:
		return r.mapTable(e.body)
	case binlog.IsRows(byte(e.kind)), e.kind == withheldRows:
		table := r.tables[binlog.TableID(e.body)]
		if table == nil {
			return errors.New("a rows event has no table map")
		}
		return r.keep(e, table)
	case e.kind == replication.XID_EVENT:
		r.commit()
	case e.kind == replication.XA_PREPARE_LOG_EVENT:
		return r.prepare(len(e.body) > 0 && e.body[0] != 0)
	case e.kind == replication.QUERY_EVENT, e.kind == replication.MARIADB_QUERY_COMPRESSED_EVENT,
		e.kind == replication.EXECUTE_LOAD_QUERY_EVENT:
		return r.handleQuery(e)
	case e.kind == replication.INCIDENT_EVENT:
		t.lost = "the server logged an incident, which says that changes are missing from its binlog"
		r.commit()
	case e.flags&replication.LOG_EVENT_IGNORABLE_F == 0:
		return fmt.Errorf("event type %d is unknown", e.kind)
	}
	return nil
}

func (r *reader) mapTable(body []byte) error {
	id := binlog.TableID(body)
	if known := r.tables[id]; known != nil && bytes.Equal(known.body, body) {
		return nil
	}
	tableMap, err := binlog.ParseTableMap(body)
	if err != nil {
		return err
	}
	tableMap.MayHaveRowID = r.source.Service == managed.Alibaba
	r.tables[id] = &mappedTable{TableMap: tableMap, body: bytes.Clone(body), selected: r.source.selection.Has(tableMap.Name)}
	return nil
}

// keep spools the rows of a table, or a statement if table is nil, unless the task has no use for them.
func (r *reader) keep(e *event, table *mappedTable) error {
	t := r.open
	t.events++
	switch {
	case table != nil && !table.selected && (r.watches == nil || !r.watches(table.Name)):
		r.meter.filter(table, rowsLength(e)+len(table.body))
		return nil
	case !t.xa && t.start.offset().Txn < r.wanted, table != nil && r.statementsOnly:
		return nil
	case table != nil && !t.xa && r.skips != nil && r.skips(table.Name, t.start.offset()):
		return nil
	case e.kind == withheldRows:
		return connector.ErrNotStored
	case table != nil:
		t.tables.Add(table.Name, int64(len(e.body)))
		t.bytes += int64(len(e.body))
	}
	// A small event is copied even if it is stable, or its rows would keep a whole chunk in memory.
	body := e.body
	if !e.stable || len(body) < chunkBytes {
		body = bytes.Clone(body)
	}
	return t.spool.add(entry{kind: e.kind, seconds: e.seconds, ordinal: t.events, table: table, body: body})
}

func (r *reader) commit() {
	r.committed, r.open = r.open, nil
	r.committed.end = r.feed.position()
}
