package source

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/liveness"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	readBuffer = 256 << 10
	// statusEvery is the interval between standby status updates. It is far below any wal_sender_timeout, and below the
	// silence that the metrics count as latency.
	statusEvery = 200 * time.Millisecond
	// shutdownCheckEvery is the interval between checks for a server that is shutting down.
	shutdownCheckEvery = 2 * time.Second
	// closeWait is how long the server is given to receive the last confirmation.
	closeWait = time.Second
	// notInState is the SQLSTATE of a slot that was invalidated, and of a snapshot that is gone.
	notInState = "55000"
	// noSuchFile is the SQLSTATE for WAL that has been removed.
	noSuchFile = "58P01"
	// shuttingDown is the SQLSTATE of a login at a server that is not open for work.
	shuttingDown = "57P03"
	// postgresEpoch is the start of 2000 in microseconds since 1970.
	postgresEpoch = 946684800_000000
)

// errUnpublished stands for the warning with which PostgreSQL 18 skips changes, where earlier versions fail.
var errUnpublished = errors.New("the publication did not exist at this point of the log")

// replicationConn is a replication connection in streaming mode. The driver cannot write while it reads, so it is used only to log
// in, and the socket is then read directly.
type replicationConn struct {
	conn net.Conn
	in   *bufio.Reader
	// confirmed returns the LSN to confirm. Only report calls it.
	confirmed func() uint64
	lastBytes int // the size of the last message
	// timeline is the server's current timeline.
	timeline int32
	// waiting is set while the reader is idle. Status updates then ask the server to reply with its position.
	waiting atomic.Bool
	stop    context.CancelFunc
	helpers sync.WaitGroup
}

// openReplicationConn starts the server's stream at an LSN, or where the slot is if that is later. ctx bounds the reads, but the
// connection stays open after ctx ends. It confirms what needless returns, once mayConfirm has been set. It returns where the slot is.
func (s *Source) openReplicationConn(ctx context.Context, from *connector.Checkpoint, lsn uint64, mayTakeOver func() bool, needless func() uint64) (slotLSN uint64, err error) {
	s.closeReplicationConn()
	position := from.Position
	if _, err := s.serves(ctx, position); err != nil {
		return 0, err
	}
	var rc *replicationConn
	err = s.takeOver(ctx, mayTakeOver, func() (err error) {
		rc, err = s.startReplication(ctx, from, lsn)
		return err
	})
	if err != nil {
		return 0, s.explainReplicationConn(ctx, position, err)
	}
	// The slot is checked again, because only now that this connection holds it can nobody else move it.
	held, err := s.serves(ctx, position)
	if err != nil {
		rc.conn.Close()
		return 0, err
	}
	s.mayConfirm.Store(false)
	confirmed := held.confirmed
	rc.confirmed = func() uint64 {
		if s.mayConfirm.Load() {
			confirmed = max(confirmed, needless())
		}
		return confirmed
	}
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.replConn, rc.stop = rc, stop
	rc.helpers.Go(func() { rc.report(open) })
	rc.helpers.Go(func() { s.yieldToShutdown(open, rc) })
	return held.confirmed, nil
}

func (s *Source) startReplication(ctx context.Context, from *connector.Checkpoint, lsn uint64) (*replicationConn, error) {
	conn, err := s.Replication(ctx)
	if err != nil {
		return nil, err
	}
	var raw *pgconn.HijackedConn
	timeline, err := s.checkHistoryOn(ctx, conn, from)
	if err == nil && s.UncheckedText {
		err = conn.Exec(ctx, "SET "+rawText).Close() // the stream checks the text of the rows that it needs
	}
	if err == nil {
		raw, err = conn.Hijack()
	}
	if err != nil {
		conn.Close(ctx)
		return nil, err
	}
	watched := liveness.Reader{Limits: liveness.Usual, Conn: raw.Conn, Busy: func(ctx context.Context) bool { return s.senderIsBusy(ctx, raw.PID) }}
	in := readerFunc(func(p []byte) (int, error) { return watched.Read(ctx, p) })
	rc := &replicationConn{conn: raw.Conn, in: bufio.NewReaderSize(in, readBuffer), timeline: timeline}
	defer context.AfterFunc(ctx, func() { rc.conn.Close() })()
	err = rc.send(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names '%[1]s')",
		s.name, pglogrepl.LSN(lsn))})
	for kind := byte(0); err == nil && kind != 'W'; {
		kind, _, err = rc.receive()
	}
	if err != nil {
		rc.conn.Close()
		return nil, err
	}
	return rc, nil
}

type readerFunc func(p []byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// senderIsBusy reports whether a silent walsender is still working, as when it decodes a large transaction on other
// tables. A walsender that waits for WAL or for the network would have answered the keepalive request.
func (s *Source) senderIsBusy(ctx context.Context, pid uint32) bool {
	rows, err := s.Query(ctx, "SELECT 1 FROM pg_stat_activity WHERE pid = $1::int AND backend_type = 'walsender' "+
		"AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')", pid)
	return err == nil && len(rows) > 0
}

// yieldToShutdown hangs up on a server that is shutting down. The shutdown would otherwise wait until the task has
// confirmed all of its log, which a paused task never does.
func (s *Source) yieldToShutdown(ctx context.Context, rc *replicationConn) {
	for limit.Sleep(ctx, shutdownCheckEvery) == nil {
		if conn.Is(s.DB.Ping(ctx), shuttingDown) {
			rc.conn.Close()
			return
		}
	}
}

// explainReplicationConn looks for a cause that a restart would not cure.
func (s *Source) explainReplicationConn(ctx context.Context, position record.Position, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case conn.Is(err, conn.NoSuchObject, notInState, noSuchFile), errors.Is(err, errUnpublished):
		if _, cause := s.serves(ctx, position); cause != nil {
			return cause
		}
		if conn.Is(err, conn.NoSuchObject) || errors.Is(err, errUnpublished) {
			return s.publicationProblem(nil)
		}
	}
	return s.Wrap("read the log", err)
}

func (rc *replicationConn) send(message pgproto3.FrontendMessage) error {
	encoded, err := message.Encode(nil)
	if err == nil {
		_, err = rc.conn.Write(encoded)
	}
	return err
}

func (rc *replicationConn) buffered() bool {
	const headerSize = 5 // the kind, and a length that includes its own four bytes
	if rc.in.Buffered() < headerSize {
		return false
	}
	header, _ := rc.in.Peek(headerSize)
	return rc.in.Buffered() > int(binary.BigEndian.Uint32(header[1:]))
}

func (rc *replicationConn) next(backlog bool) (message, error) {
	if rc.in.Buffered() == 0 {
		rc.waiting.Store(true)
		defer rc.waiting.Store(false)
		if backlog {
			rc.gather()
		}
	}
	for {
		switch kind, body, err := rc.receive(); {
		case err != nil:
			return message{}, err
		case kind == 'c' || kind == 'C': // the server is shutting down
			return message{}, io.EOF
		case kind != 'd':
		case len(body) > 8 && body[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			return message{kind: keepaliveMessage, data: body[1:9]}, nil
		case len(body) > xLogDataHeader && body[0] == pglogrepl.XLogDataByteID:
			return message{kind: logMessage, data: body[xLogDataHeader:], lsn: binary.BigEndian.Uint64(body[1:])}, nil
		default:
			return message{}, errTruncated
		}
	}
}

// receive returns the next message in a newly allocated buffer.
func (rc *replicationConn) receive() (kind byte, body []byte, err error) {
	var header [5]byte
	if _, err := io.ReadFull(rc.in, header[:]); err != nil {
		return 0, nil, err
	}
	length := int(int32(binary.BigEndian.Uint32(header[1:]))) - 4
	if length < 0 {
		return 0, nil, errTruncated
	}
	body, rc.lastBytes = make([]byte, length), length
	if _, err := io.ReadFull(rc.in, body); err != nil {
		return 0, nil, err
	}
	if kind = header[0]; kind != 'E' && kind != 'N' {
		return kind, body, nil
	}
	var response pgproto3.ErrorResponse
	switch err := response.Decode(body); {
	case err != nil:
		return 0, nil, err
	case kind == 'E':
		return 0, nil, pgconn.ErrorResponseToPgError(&response)
	case response.Code == notInState && response.Routine == "LoadPublications":
		return 0, nil, errUnpublished
	default:
		return kind, body, nil
	}
}

// interrupt ends a read whose context has ended.
func (rc *replicationConn) interrupt() { _ = rc.conn.SetReadDeadline(time.Now()) }

// report sends status updates, which keep the connection alive even while the reader is blocked. It stops at an error,
// and leaves the reader to notice the broken connection.
func (rc *replicationConn) report(ctx context.Context) {
	ticker := time.NewTicker(statusEvery)
	defer ticker.Stop()
	for rc.sendStatus(rc.waiting.Load()) == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			if rc.sendStatus(false) == nil {
				_ = rc.send(&pgproto3.Terminate{})
			}
			return
		}
	}
}

func (rc *replicationConn) sendStatus(wantReply bool) error {
	status, lsn := []byte{pglogrepl.StandbyStatusUpdateByteID}, rc.confirmed()
	for _, field := range []uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - postgresEpoch)} {
		status = binary.BigEndian.AppendUint64(status, field)
	}
	if status = append(status, 0); wantReply {
		status[len(status)-1] = 1
	}
	return rc.send(&pgproto3.CopyData{Data: status})
}

// closeReplicationConn confirms the last checkpoint, and waits for the server to hang up. A confirmation that is lost
// only keeps some log until the next run.
func (s *Source) closeReplicationConn() {
	rc := s.replConn
	if rc == nil {
		return
	}
	s.replConn = nil
	defer rc.conn.Close()
	defer time.AfterFunc(closeWait, func() { rc.conn.Close() }).Stop()
	rc.stop()
	rc.helpers.Wait()
	_ = rc.conn.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, rc.conn)
}
