package queuesink

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// A compacted topic refuses a message with no key, and keeps only the last message of each key. A truncate or a DDL belongs
// to no row, so it gets a key that it shares only with the messages that it makes needless.

// truncateEvent keeps drops apart from truncates, since a later truncate does not say that the table's schema is void.
func truncateEvent(m *message.Message) string {
	if m.Header(message.HeaderDrop) != nil {
		return "drop"
	}
	return "truncate"
}

// statementEvent is shared only by the repeats of one statement.
func statementEvent(ddl *record.DDL) string {
	return fmt.Sprintf("ddl %s %x", ddl.Origin, xxhash.Sum64String(ddl.SQL))
}

// noticeKey is a JSON object that Kafka Connect's converter reads as null, which is the key of Debezium's own truncates.
const noticeKey = `{"schema":{"type":"string","optional":true,"name":"millrace.Notice",` +
	`"parameters":{"event":%s,"task":%s,"db":%s,"table":%s}},"payload":null}`

// keepThroughCompaction gives a truncate or a DDL message a key, if the topic is compacted. It also gives it a value if it has none,
// since a tombstone would expire, and the rows that it has voided would not.
func (s *Sink) keepThroughCompaction(ctx context.Context, m *message.Message, r *route, event string) (err error) {
	if !r.topic.Compacted {
		return nil
	}
	value := []byte("{}")
	if r.avro != nil {
		m.Key, err = r.avro.Notice(ctx, event, s.config.Task)
		value = m.Key
	} else {
		m.Key = fmt.Appendf(nil, noticeKey, format.Quote(event), format.Quote(s.config.Task), format.Quote(r.table.DB), format.Quote(r.table.Name))
	}
	if m.Value == nil {
		m.Value = value
	}
	return err
}
