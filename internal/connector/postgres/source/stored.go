package source

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pglogrepl"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// feed is where a stream gets its messages: the replication connection, or the Store.
type feed interface {
	// next returns a message whose data the caller may keep. backlog says that it need not hurry.
	next(backlog bool) (message, error)
	// buffered reports whether the next message can be read without waiting.
	buffered() bool
}

// storedFeed reads messages from the Store.
type storedFeed struct {
	ctx    context.Context
	cursor connector.Cursor
	rest   []byte
	// first is the LSN of the first transaction to deliver. skipping is set until that has begun.
	first    uint64
	skipping bool
	// described holds the tables whose Relation message has been delivered.
	described map[uint32]bool
}

// openStored returns a feed that starts at the checkpoint's last transaction, or else at its position. Only one connection can
// read the slot. So if the Store lacks the position, the main lane has it recorded again, and any other gets ErrNotStored.
func (s *Source) openStored(ctx context.Context, from *connector.Checkpoint, last uint64) (*storedFeed, error) {
	store, position := s.config.LogStore, from.Position
	for recorded := false; ; recorded = true {
		cursor, err := store.Open(ctx, record.Offset{})
		if err != nil {
			return nil, err
		}
		cursor.Close()
		// The recorder starts no earlier than the slot, which may be confirmed past the last transaction.
		first, held := record.Offset{Txn: last}, false
		if _, held = store.Reach(first); !held {
			oldest, _ := store.Oldest()
			first = first.Max(oldest)
			if _, held = store.Reach(record.Offset{Txn: position.Next.Txn}); held {
				first = record.Offset{Txn: position.Next.Txn}
			}
			held = first.IsBoundary() && first.Txn <= position.Next.Txn
		}
		if held {
			cursor, err := store.Open(ctx, first)
			return &storedFeed{ctx: ctx, cursor: cursor, first: first.Txn, skipping: true, described: map[uint32]bool{}}, err
		}
		if recorded {
			return nil, connector.ErrNotStored
		}
		if err := s.rerecord(ctx, from); err != nil {
			return nil, err
		}
	}
}

// rerecord has the Store read the slot again from the checkpoint.
func (s *Source) rerecord(ctx context.Context, from *connector.Checkpoint) error {
	position := from.Position
	if s.config.Lane != 0 {
		return connector.ErrNotStored
	}
	held, err := s.serves(ctx, position)
	if err != nil {
		return err
	}
	if held.confirmed > position.Next.Txn {
		return s.slotIsPast(held, position)
	}
	s.config.Log.Info("reading the slot again, since the Store lacks this part of the log", "from", position.Label)
	s.attachStore(from.Schemas())
	s.config.LogStore.Rerecord(position)
	return nil
}

// storeBridges reports whether the Store has the log from the position to the LSN.
func (s *Source) storeBridges(position record.Position, lsn uint64) bool {
	if s.config.LogStore == nil {
		return false
	}
	to, held := s.config.LogStore.Reach(record.Offset{Txn: position.Next.Txn})
	return held && to.Txn >= lsn
}

func (f *storedFeed) buffered() bool {
	return len(f.rest) > 0 && f.rest[0] != bookmarkMessage || f.cursor.Buffered()
}

func (f *storedFeed) next(bool) (m message, err error) {
	for {
		if len(f.rest) == 0 {
			chunk, err := f.cursor.Next(f.ctx)
			if f.rest = chunk.Data; err != nil || chunk.Data == nil {
				return message{kind: keepaliveMessage, data: binary.BigEndian.AppendUint64(nil, chunk.To.Txn)}, err
			}
		}
		if m, f.rest, err = cutMessage(f.rest); err != nil {
			return m, errors.Join(connector.ErrNotStored, err)
		}
		if m, wanted := f.choose(m); wanted {
			// A small message is copied, or its row would keep a whole chunk in memory.
			if len(m.data) < chunkBytes {
				m.data = slices.Clone(m.data)
			}
			return m, nil
		}
	}
}

// choose leaves out what lies before the first transaction, apart from what it says of tables, and the reminders that say nothing new.
func (f *storedFeed) choose(m message) (message, bool) {
	const beginSize = 9
	switch kind := pglogrepl.MessageType(m.data[0]); {
	case m.kind == bookmarkMessage:
		return m, false
	case m.kind == keyOnlyMessage:
		return m, true
	case (m.kind == reminderMessage || m.kind == logMessage && kind == pglogrepl.MessageTypeRelation) && len(m.data) >= changeHeader:
		oid := binary.BigEndian.Uint32(m.data[1:])
		news := m.kind == logMessage || !f.described[oid]
		if f.described[oid] = true; f.skipping {
			m.kind = reminderMessage
		}
		return m, news
	case m.kind == logMessage && kind == pglogrepl.MessageTypeBegin && len(m.data) >= beginSize:
		f.skipping = f.skipping && binary.BigEndian.Uint64(m.data[1:]) < f.first
	}
	return m, !f.skipping || m.kind == keepaliveMessage
}

// remind handles what only the Store says about a table.
func (st *stream) remind(m message) error {
	if m.kind == reminderMessage {
		parsed, err := parseMessage(m.data)
		relation, described := parsed.(*pglogrepl.RelationMessage)
		if !described {
			return errors.Join(connector.ErrNotStored, err)
		}
		st.noteRelation(relation)
		st.lastRelation = nil
		return nil
	}
	if len(m.data) != 4 {
		return errors.Join(connector.ErrNotStored, errBadChunk)
	}
	oid := binary.BigEndian.Uint32(m.data)
	t := st.byOID[oid]
	if m.kind == keyOnlyMessage {
		if t != nil && t.table.Key() != nil {
			t.keyOnly = true
		}
		return nil
	}
	at := st.step()
	if t == nil {
		return nil
	}
	needed, err := st.takes(t, at)
	if needed {
		return connector.ErrNotStored
	}
	return err
}
