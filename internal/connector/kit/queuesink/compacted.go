package queuesink

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// A compacted topic refuses a message with no key, and keeps only the last message of each key. A truncate or a DDL belongs
// to no row, so it gets a key that it shares only with the messages that it makes needless.

// truncateKey keeps drops apart from truncates, since a later truncate does not say that the table's schema is void.
func (s *Sink) truncateKey(table record.TableName, drops bool) []byte {
	if drops {
		return s.noticeKey("drop", table)
	}
	return s.noticeKey("truncate", table)
}

// statementKey is shared only by the repeats of one statement.
func (s *Sink) statementKey(table record.TableName, ddl *record.DDL) []byte {
	return s.noticeKey(fmt.Sprintf("ddl %s %x", ddl.Origin, xxhash.Sum64String(ddl.SQL)), table)
}

// noticeKey returns a JSON object that Kafka Connect's converter reads as null, which is the key of Debezium's own truncates.
func (s *Sink) noticeKey(event string, table record.TableName) []byte {
	const layout = `{"schema":{"type":"string","optional":true,"name":"millrace.Notice",` +
		`"parameters":{"event":%s,"task":%s,"db":%s,"table":%s}},"payload":null}`
	return fmt.Appendf(nil, layout, format.Quote(event), format.Quote(s.config.Task), format.Quote(table.DB), format.Quote(table.Name))
}

// keepThroughCompaction gives a truncate or a DDL message the key, if the topic is compacted.
func keepThroughCompaction(m *message.Message, topic *Topic, key []byte) {
	if !topic.Compacted {
		return
	}
	m.Key = key
	if m.Value == nil {
		m.Value = []byte("{}") // a tombstone would expire, and the rows that it has voided would not
	}
}
