package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

const (
	// largeBytes is the size from which a transaction is reported individually in the metrics.
	largeBytes = 1 << 20
	// emptyEvery is the minimum interval between batches that only advance the position.
	emptyEvery = 100 * time.Millisecond
	// backlogAge is the age from which commits count as a backlog.
	backlogAge = time.Second
	// partialRecord is how far the flushed log may lead a server that has decoded all it can. A flush may end inside a record.
	partialRecord = 1 << 20
	// xLogDataHeader is the size of a message's kind byte, two LSNs and a time.
	xLogDataHeader = 25
)

var errTruncated = errors.New("a message of the server is cut short")

// stream turns pgoutput's messages into batches, and follows the schemas as it goes.
type stream struct {
	*Source
	feed     feed
	timeline int32
	emit     func(*record.Batch) error
	until    *record.Offset
	start    record.Position
	schemas
	watch
	overlap
	generator generator

	// sent is the end of the last batch, and next the first offset that has not been put in one.
	sent, next record.Offset
	sentAt     time.Time
	batch      record.Batch
	// open is the transaction being read. The server sends one only once it has committed.
	open *transaction

	// These fields feed the metrics: what has been read since the last batch, and when the last transaction was
	// committed.
	bytes, transactions int64
	latest              time.Time
	dated               bool
	// atEnd is when the server was last seen to have decoded all of its log.
	atEnd time.Time
}

type transaction struct {
	commit
	origin *record.Origin
	// unexpected is set for a transaction that lies before the checkpoint but that the task never received.
	unexpected bool
	// committed is the commit time on this machine's clock.
	committed time.Time
	at        record.Offset // of the last change
	tables    metrics.Majority[string]
	bytes     int64
	visible   bool
	// described counts how often the server has described each partition.
	described map[uint32]int
}

// Stream implements connector.Log.
func (s *Source) Stream(ctx context.Context, from *connector.Checkpoint, until *record.Offset, emit func(*record.Batch) error) error {
	// A table that is imported after this stream must start no earlier than the stream ends.
	defer s.shared.retire()
	if _, err := s.readClock(ctx); err != nil {
		return err
	}
	if s.config.Lane == 0 {
		s.mayConfirm.Store(false)
		s.Checkpointed(from.Needed())
	}
	for {
		rest := &connector.Checkpoint{Head: from.Head, Tables: from.Tables, Marks: from.Marks}
		err := s.streamFrom(ctx, rest, until, emit)
		if !errors.Is(err, connector.ErrNotStored) {
			return err
		}
		if err := s.rerecord(ctx, rest); err != nil {
			return err
		}
		from = rest
	}
}

// connect gives the stream its feed, and returns a function that ends its use.
func (st *stream) connect(ctx context.Context, from *connector.Checkpoint, last commit) (done func(), err error) {
	if st.config.LogStore == nil {
		first, err := st.openReplicationConn(ctx, from, last.LSN, always, st.confirmed.Load)
		if err != nil {
			return nil, err
		}
		st.feed, st.timeline, st.overlap = st.replConn, st.replConn.timeline, newOverlap(last, st.next.Txn, first)
		stop := context.AfterFunc(ctx, st.replConn.interrupt)
		return func() { stop() }, nil
	}
	stored, err := st.openStored(ctx, from, last.LSN)
	if err != nil {
		return nil, err
	}
	if st.timeline, _, err = st.checkHistory(ctx, from); err != nil {
		stored.cursor.Close()
		return nil, err
	}
	st.feed, st.overlap = stored, newOverlap(last, st.next.Txn, stored.first)
	return stored.cursor.Close, nil
}

// streamFrom streams with one feed, and moves from to the end of what it has sent.
func (s *Source) streamFrom(ctx context.Context, from *connector.Checkpoint, until *record.Offset, emit func(*record.Batch) error) error {
	resume, err := s.readToken(from.Position)
	if err != nil {
		return err
	}
	st := &stream{Source: s, until: until, start: from.Position, sent: from.Position.Next, next: from.Position.Next}
	done, err := st.connect(ctx, from, resume.Last)
	if err != nil {
		return err
	}
	defer done()
	s.config.Metrics.SourceBusy.Start()
	defer s.config.Metrics.SourceBusy.Stop()

	st.emit = func(batch *record.Batch) error {
		if err := st.computeGenerated(ctx); err != nil {
			return err
		}
		from.Position = batch.End
		return emit(batch)
	}
	defer func() { from.Tables = st.tables }()
	st.interim = len(from.Lanes) > 0
	if err = st.follow(from.Tables); err == nil {
		err = st.repeatDDL(resume)
	}
	if err == nil {
		err = st.run(ctx)
	}
	if _, wantsCopy := errors.AsType[*connector.RecopyError](err); ctx.Err() == nil || err == nil || wantsCopy {
		// The changes read before the error are valid. Sending them puts the checkpoint just before the error.
		err = cmp.Or(st.flush(), err)
	}
	if recopy, wantsCopy := errors.AsType[*connector.RecopyError](err); wantsCopy {
		return emit(&record.Batch{Recopy: &recopy.Recopy})
	}
	return err
}

func (st *stream) run(ctx context.Context) error {
	for {
		if st.open == nil {
			if done, err := st.pollIfDue(ctx); done || err != nil {
				return err
			}
		}
		idle := !st.feed.buffered()
		backlog := idle && !st.latest.IsZero() && time.Since(st.latest) > backlogAge
		if st.full() || idle && time.Since(st.sentAt) >= st.patience(backlog) {
			if err := st.flush(); err != nil {
				return err
			}
		}
		if idle {
			st.config.Metrics.Listening()
		}
		m, err := st.feed.next(backlog)
		if idle {
			st.config.Metrics.Heard(err == nil)
		}
		switch {
		case err != nil && st.config.LogStore != nil:
			return err // the recorder has explained it
		case err != nil:
			return st.explainReplicationConn(ctx, st.position(st.next, token{}), err)
		case m.kind == keepaliveMessage:
			err = st.keepalive(ctx, binary.BigEndian.Uint64(m.data))
		case m.kind == logMessage:
			err = st.handle(ctx, m.data, m.lsn)
		default:
			err = st.remind(m)
		}
		if err != nil {
			return err
		}
	}
}

// patience returns how long after the last batch to wait before sending the next, when no more input has arrived.
func (st *stream) patience(backlog bool) time.Duration {
	switch {
	case len(st.batch.Changes) == 0:
		return emptyEvery
	case backlog: // under TLS, the buffer looks empty after every message
		return gatherFor / 2
	default:
		return 0
	}
}

// keepalive records that the server has sent every transaction that committed before lsn.
func (st *stream) keepalive(ctx context.Context, lsn uint64) error {
	if st.open != nil {
		return nil
	}
	switch flushed := st.flushed.Load(); {
	case lsn >= flushed, !st.dated && flushed-lsn <= partialRecord:
		st.latest, st.dated, st.atEnd = time.Time{}, true, time.Now()
	case flushed-lsn <= partialRecord:
		st.atEnd = time.Now()
	case st.latest.IsZero():
		// The server is behind in decoding, and has found no transaction to send yet.
		st.latest = st.atEnd
	}
	return st.reach(ctx, lsn)
}

// reach advances the stream to the transaction boundary at lsn.
func (st *stream) reach(ctx context.Context, lsn uint64) error {
	if err := st.checkOverlap(st.reached(lsn)); err != nil || lsn <= st.next.Txn {
		return err
	}
	if err := st.applyPoll(ctx, lsn); err != nil {
		return err
	}
	st.next = record.Offset{Txn: lsn}
	return nil
}

func (st *stream) handle(ctx context.Context, data []byte, logged uint64) error {
	st.bytes += int64(len(data))
	kind := pglogrepl.MessageType(data[0])
	if st.open == nil && kind != pglogrepl.MessageTypeBegin {
		return fmt.Errorf("%s: the server sent a message of kind %s outside a transaction", st.Where, kind)
	}
	if isChange(kind) {
		return st.addChange(ctx, data, logged)
	}
	message, err := parseMessage(data)
	if err != nil {
		return st.Wrap("decode the log", err)
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		lsn := uint64(m.FinalLSN)
		st.open = &transaction{
			origin: &record.Origin{Server: st.start.Origin, Log: logName, Pos: lsn, Time: m.CommitTime.UTC(), XID: m.Xid},
			commit: commitOf(m),
			at:     record.Offset{Txn: lsn}, committed: m.CommitTime.Add(-st.clock.Offset()),
		}
		var same bool
		same, st.open.unexpected = st.begin(st.open.commit)
		if err := st.checkOverlap(same); err != nil {
			return err
		}
		if st.dated && st.latest.IsZero() {
			// The batch may be long in coming, if the transaction needs catalog lookups.
			st.config.Metrics.Reached(st.open.committed)
		}
		st.latest, st.dated = st.open.committed, true
		st.next = st.next.Max(st.open.at)
	case *pglogrepl.CommitMessage:
		st.reportLarge()
		st.open = nil
		st.transactions++
		return st.reach(ctx, uint64(m.TransactionEndLSN))
	case *pglogrepl.RelationMessage:
		st.noteRelation(m)
	case *pglogrepl.TruncateMessage:
		return st.truncate(m.RelationIDs)
	}
	return nil
}

func isChange(kind pglogrepl.MessageType) bool {
	return kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete
}

// step returns the offset of the open transaction's next change.
func (st *stream) step() record.Offset {
	st.open.at.Row += rowStep
	st.lastRelation = nil
	return st.open.at
}

// takes reports whether the sink still needs a table's change at that offset.
func (st *stream) takes(t *followed, at record.Offset) (bool, error) {
	st.last = st.open.commit
	switch {
	case at.Before(t.from):
		return false, nil
	case st.open.unexpected:
		return false, st.diverged()
	default:
		return !at.Before(st.next), nil
	}
}

func (st *stream) full() bool { return connector.BatchIsFull(&st.batch, st.config.Settings) }

func (st *stream) flush() error { return st.flushWith(token{}) }

func (st *stream) flushWith(resume token) error {
	figures := st.config.Metrics
	if st.bytes > 0 {
		figures.AddRead(logName, st.bytes)
	}
	figures.Transactions.Add(st.transactions)
	if st.dated {
		figures.Reached(st.latest)
	}
	st.reportLarge()
	st.bytes, st.transactions, st.sentAt = 0, 0, time.Now()
	if st.next == st.sent {
		return nil
	}
	batch := st.batch
	resume.Timeline, resume.Last = st.timeline, st.last
	batch.End = st.position(st.next, resume)
	st.batch, st.sent = record.Batch{}, st.next
	figures.SourceBusy.Stop()
	defer figures.SourceBusy.Start()
	return st.emit(&batch)
}

func (st *stream) reportLarge() {
	if t := st.open; t != nil && t.bytes >= largeBytes {
		st.config.Metrics.SetTransaction(t.at.Txn, metrics.Transaction{
			Position: pglogrepl.LSN(t.at.Txn).String(), Table: t.tables.Leader, Bytes: t.bytes, Rows: int64(t.at.Row / rowStep),
		})
	}
}
