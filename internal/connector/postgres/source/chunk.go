package source

import (
	"encoding/binary"
	"errors"

	"github.com/jackc/pglogrepl"
)

// A chunk of the Store is a list of messages: a kind, the length of the data, and the data. The encoding is part of the Store's
// format.
type message struct {
	kind byte
	data []byte
	// lsn is the place of a log message in the WAL. The Store keeps only that of a change.
	lsn uint64
}

// The kinds of message. Only the first two come from the server.
const (
	// A logMessage is one of pgoutput's.
	logMessage = iota
	// A keepaliveMessage is an LSN before which the server has sent every transaction.
	keepaliveMessage
	// A reminderMessage repeats a table's last Relation message before its first change in each chunk. The server sends one only
	// once in a session, and a reader of the Store may start at any chunk.
	reminderMessage
	// A keyOnlyMessage is the OID of a table with a partition that logs only the keys of old rows. It follows a reminder.
	keyOnlyMessage
	// A withheldMessage stands for a change of a table that the task did not select. It is the table's OID.
	withheldMessage
	// A bookmarkMessage ends each chunk.
	bookmarkMessage
	// A placedMessage is the stored form of a change: its LSN, and then the logMessage.
	placedMessage
)

const (
	messageHeaderSize = 5
	lsnSize           = 8
)

var errBadChunk = errors.New("a chunk of the Store is malformed")

func appendMessage(chunk []byte, kind byte, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(chunk, kind), uint32(len(data))), data...)
}

// appendTo appends the message to a chunk, with its LSN if it is a change.
func (m message) appendTo(chunk []byte) []byte {
	if m.kind != logMessage || m.lsn == 0 || !isChange(pglogrepl.MessageType(m.data[0])) {
		return appendMessage(chunk, m.kind, m.data)
	}
	chunk = binary.BigEndian.AppendUint32(append(chunk, placedMessage), uint32(lsnSize+len(m.data)))
	return append(binary.BigEndian.AppendUint64(chunk, m.lsn), m.data...)
}

func cutMessage(chunk []byte) (m message, rest []byte, err error) {
	if len(chunk) < messageHeaderSize {
		return m, nil, errBadChunk
	}
	end := messageHeaderSize + int(binary.BigEndian.Uint32(chunk[1:]))
	if end > len(chunk) || end == messageHeaderSize {
		return m, nil, errBadChunk
	}
	m = message{kind: chunk[0], data: chunk[messageHeaderSize:end:end]}
	if m.kind == placedMessage {
		if len(m.data) <= lsnSize {
			return m, nil, errBadChunk
		}
		m = message{kind: logMessage, data: m.data[lsnSize:], lsn: binary.BigEndian.Uint64(m.data)}
	}
	return m, chunk[end:], nil
}

// bookmark is what the recorder needs to go on from the end of a chunk.
type bookmark struct {
	Timeline int32
	// Last is the latest transaction that has begun.
	Last commit
}

func bookmarkOf(chunk []byte) (b bookmark, err error) {
	_, err = binary.Decode(chunk[max(0, len(chunk)-binary.Size(b)):], binary.BigEndian, &b)
	return b, err
}
