package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// chunkBytes is the size at which a chunk ends although more messages have arrived.
const chunkBytes = 128 << 10

var errOtherLog = errors.New("the source's log is no longer the one that was recorded: it has failed over, or was restored, or its slot has moved")

// attachStore joins the Store of the task's slot. Each task has its own slot, so no two share a Store.
func (s *Source) attachStore(tables []*record.Table) {
	config, lineage, followed := s.config, s.Lineage(), map[uint32]bool{}
	for _, table := range tables {
		if storage, err := catalog.StorageOf(table); err == nil {
			followed[storage.OID] = true
		}
	}
	config.LogStore.Attach(connector.RecordedLog{
		Name: fmt.Sprintf("postgres %q %q", lineage, s.name), Selection: s.selection,
		Record: func(ctx context.Context, tape connector.Tape) error {
			return recordLog(ctx, config, lineage, followed, tape)
		},
		Label: func(at record.Offset) string { return pglogrepl.LSN(at.Txn).String() },
	})
}

// recorder copies the slot's messages into the Store. Inside a transaction, a chunk's offset has the LSN of the commit, and
// counts the Begin message and the changes.
type recorder struct {
	*Source
	tape connector.Tape
	overlap
	// stored is the offset of the last message that the Store has, or that is in the chunk. read is that of the last one read.
	stored, read record.Offset
	begun        bool
	chunk        []byte
	// described holds the Relation messages since the last change. tables has what the session has said of each table.
	described [][]byte
	tables    map[uint32]*recordedTable
	// followed holds the OIDs of the checkpoint's tables, which may have had other names in the log.
	followed map[uint32]bool
	// chunks counts the chunks that have been appended.
	chunks int
}

type recordedTable struct {
	name     record.TableName
	relation []byte
	// selected stays set when the table is renamed, since the stream follows a table by its OID.
	selected, fullIdentity, keyOnly bool
	selections                      *[]connector.Selection
	// remindedIn is the number of the last chunk that has the table's Relation message, counting from 1.
	remindedIn int
}

// recordLog runs a recorder on connections of its own.
func recordLog(ctx context.Context, config connector.SourceConfig, lineage string, followed map[uint32]bool, tape connector.Tape) error {
	srv, err := conn.Open(ctx, "source", config.URL)
	if err != nil {
		return err
	}
	config.LogStore = nil
	s := &Source{Server: srv, config: config, name: slotName(config.Task, srv.Database)}
	defer s.Close()
	if s.Lineage() != lineage {
		return fault.Transient(fault.New(s.Where, "another database answers at this address now"))
	}
	if _, err := s.readClock(ctx); err != nil {
		return err
	}
	for {
		r := &recorder{Source: s, tape: tape, followed: followed, tables: map[uint32]*recordedTable{}}
		if err := r.run(ctx); !errors.Is(err, errOtherLog) {
			return err
		}
		tape.Discard(errOtherLog.Error())
	}
}

func (r *recorder) run(ctx context.Context) error {
	from, resumes, err := r.findStart(ctx)
	if err != nil {
		return err
	}
	resume, err := r.readToken(from)
	if err != nil {
		return err
	}
	// Unless a task is waiting, the slot's holder may be a process that has taken the task over.
	confirmed, err := r.openReplicationConn(ctx, &connector.Checkpoint{Head: connector.Head{Position: from}}, resume.Last.LSN, r.tape.Awaited,
		func() uint64 { return r.tape.Released().Txn })
	if err != nil {
		return err
	}
	rc := r.replConn
	defer context.AfterFunc(ctx, rc.interrupt)()
	if r.overlap = newOverlap(resume.Last, from.Next.Txn, confirmed); !resumes {
		// The task's own stream checks that this is the log that it has read.
		r.stored = record.Offset{Txn: max(confirmed, resume.Last.LSN)}
		r.overlap = overlap{last: commit{LSN: r.stored.Txn}, proven: true}
	}
	for sent := time.Now(); ; {
		if r.proven && !r.begun {
			r.begun = true
			r.mayConfirm.Store(true)
			r.tape.Begin(r.stored)
		}
		backlog := r.last.XID != 0 && time.Since(r.committed()) > backlogAge
		// Under TLS, the buffer looks empty after every message.
		if idle := !rc.buffered(); len(r.chunk) >= chunkBytes || idle && len(r.chunk) > 0 && r.read.IsBoundary() && (!backlog || time.Since(sent) >= gatherFor/2) {
			if err := r.flush(ctx); err != nil {
				return err
			}
			sent = time.Now()
		}
		m, err := rc.next(backlog)
		if err != nil {
			return r.explainReplicationConn(ctx, r.position(r.stored.Max(from.Next), token{}), err)
		}
		if err := r.handle(ctx, m); err != nil {
			return err
		}
	}
}

// findStart returns the end of the Store as a position, or the task's position if the Store is empty.
func (r *recorder) findStart(ctx context.Context) (from record.Position, resumes bool, err error) {
	if err := r.checkPrimary(ctx); err != nil {
		return from, false, err
	}
	last, found := r.tape.Last()
	if !found {
		if from, found = r.tape.Needed(); !found {
			return from, false, connector.ErrNotStored
		}
		return from, false, nil
	}
	mark, err := bookmarkOf(last.Data)
	if err != nil {
		return from, false, errOtherLog
	}
	held, err := r.readSlot(ctx)
	if err != nil {
		return from, false, err
	}
	timeline, end, err := r.logEnd(ctx)
	if err != nil {
		return from, false, err
	}
	if held == nil || held.confirmed > last.To.Txn || timeline != mark.Timeline || end < last.To.Txn {
		return from, false, errOtherLog
	}
	r.stored = last.To
	return r.position(last.To, token{Timeline: mark.Timeline, Last: mark.Last}), true, nil
}

// committed returns when the last transaction was committed, on this machine's clock.
func (r *recorder) committed() time.Time { return time.UnixMicro(r.last.Time).Add(-r.clock.Offset()) }

func (r *recorder) handle(ctx context.Context, m message) error {
	if m.kind == keepaliveMessage {
		return r.keepalive(ctx, m)
	}
	switch kind := pglogrepl.MessageType(m.data[0]); {
	case isChange(kind) && len(m.data) >= changeHeader:
		r.addChange(m)
		return nil
	case kind == pglogrepl.MessageTypeType || kind == pglogrepl.MessageTypeOrigin:
		return nil // the stream reads neither
	}
	parsed, err := parseMessage(m.data)
	if err != nil {
		return r.Wrap("decode the log", err)
	}
	switch parsed := parsed.(type) {
	case *pglogrepl.RelationMessage:
		r.describe(parsed, m.data)
		return nil
	case *pglogrepl.BeginMessage:
		c := commitOf(parsed)
		if same, unexpected := r.begin(c); !same || unexpected {
			return errOtherLog
		}
		r.last, r.read = c, record.Offset{Txn: c.LSN, Row: 1}
	case *pglogrepl.CommitMessage:
		r.read = record.Offset{Txn: uint64(parsed.TransactionEndLSN)}
		r.reached(r.read.Txn)
	default:
		r.read.Row++
	}
	r.addDescribed()
	r.add(m)
	return nil
}

func (r *recorder) keepalive(ctx context.Context, m message) error {
	if !r.read.IsBoundary() {
		return r.flush(ctx) // the server is slow to send the rest of the transaction
	}
	r.read = r.read.Max(record.Offset{Txn: binary.BigEndian.Uint64(m.data)})
	if !r.reached(r.read.Txn) {
		return errOtherLog
	}
	if !r.begun {
		return nil
	}
	r.add(m)
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.tape.Heartbeat()
	return nil
}

// add puts the message that has just been read in the chunk, unless the Store has it already.
func (r *recorder) add(m message) {
	if r.stored.Before(r.read) {
		r.chunk, r.stored = m.appendTo(r.chunk), r.read
	}
}

// addDescribed adds the Relation messages that came before the message just read. They stay in one chunk with it.
func (r *recorder) addDescribed() {
	for _, relation := range r.described {
		if r.stored.Before(r.read) {
			r.chunk = appendMessage(r.chunk, logMessage, relation)
			r.tables[binary.BigEndian.Uint32(relation[1:])].remindedIn = r.chunks + 1
		}
	}
	r.described = r.described[:0]
}

func (r *recorder) describe(m *pglogrepl.RelationMessage, data []byte) {
	t := r.tables[m.RelationID]
	if t == nil {
		t = new(recordedTable)
		r.tables[m.RelationID] = t
	}
	t.name, t.relation, t.selections = record.TableName{DB: m.Namespace, Name: m.RelationName}, slices.Clone(data), nil
	t.fullIdentity, r.described = m.ReplicaIdentity == fullIdentity, append(r.described, t.relation)
}

func (r *recorder) addChange(m message) {
	r.read.Row++
	oid := m.data[1:changeHeader]
	t := r.tables[binary.BigEndian.Uint32(oid)]
	if t == nil {
		r.add(m) // the stream will not know it either
		return
	}
	if n := len(r.described); n > 0 {
		partition := r.tables[binary.BigEndian.Uint32(r.described[n-1][1:])]
		t.keyOnly = t.keyOnly || partition != t && !partition.fullIdentity
	}
	// A chunk's first change of a partitioned table may describe one partition, and say nothing of the others.
	if r.stored.Before(r.read) && t.remindedIn <= r.chunks {
		if len(r.described) == 0 {
			r.chunk = appendMessage(r.chunk, reminderMessage, t.relation)
		}
		if t.remindedIn = r.chunks + 1; t.keyOnly {
			r.chunk = appendMessage(r.chunk, keyOnlyMessage, oid)
		}
	}
	r.addDescribed()
	if selections := r.tape.Selections(); selections != t.selections {
		t.selections = selections
		t.selected = t.selected || slices.ContainsFunc(*selections, func(s connector.Selection) bool { return s.Has(t.name) })
	}
	if !t.selected && !r.followed[binary.BigEndian.Uint32(oid)] {
		m = message{kind: withheldMessage, data: oid}
	}
	r.add(m)
}

func (r *recorder) flush(ctx context.Context) error {
	if len(r.chunk) == 0 {
		return nil
	}
	mark, err := binary.Append(nil, binary.BigEndian, bookmark{r.replConn.timeline, r.last})
	if err != nil {
		return err
	}
	chunk := connector.Chunk{To: r.stored, Data: appendMessage(r.chunk, bookmarkMessage, mark)}
	if r.last.XID != 0 {
		chunk.Committed = r.committed()
	}
	// The buffer is used again, unless it has grown for a large message.
	if r.chunk = nil; len(chunk.Data) <= 2*chunkBytes {
		r.chunk, chunk.Data = chunk.Data[:0], slices.Clone(chunk.Data)
	}
	r.chunks++
	return r.tape.Append(ctx, chunk, func(ctx context.Context) error { return fault.Transient(r.Wrap("ping", r.DB.Ping(ctx))) })
}
