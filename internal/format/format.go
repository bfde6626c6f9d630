// Package format states what a message format must do, and holds what the formats share.
// Each format is a package below it, and package formats finds one by name.
//
// What a format writes, it reads back to the same values. Where its own rules would alter one, as Debezium's
// do with a zero date, the body keeps to the rules and the header message.HeaderExact carries the true value.
package format

import (
	"errors"
	"time"

	"millrace/internal/format/message"
	"millrace/internal/record"
)

// The limits on a message that is read.
const (
	MaxMessageBytes = 64 << 20
	MaxNesting      = 128
	MaxColumns      = 4096
	MaxRows         = 100_000
)

// Options are a task's settings for its format.
type Options struct {
	// Name is the task's name, for formats that name their producer.
	Name string
	// NoSchemas leaves out the schema part of a Debezium message.
	NoSchemas bool
	// PostgresDatabase is the source's database if the source is PostgreSQL. A table's DB is then a schema in it.
	PostgresDatabase string
	// TimeZone is the zone in which a DataWorks task turned dates into numbers, or nil if that is not known.
	TimeZone *time.Location
	// Placeholder is a Debezium connector's unavailable.value.placeholder, or empty if that is not known.
	Placeholder string
}

// Format is one message format. It is safe for concurrent use.
type Format interface {
	// Encoder returns the encoder for one version of a table.
	Encoder(table *record.Table) Encoder
	// Decode appends a message's events, which may share the message's memory. A heartbeat, a DDL or a tombstone may have
	// none. An error says what is wrong with the message, and quotes little of it. Decode also overwrites the images of an old
	// event in the spare capacity of events.
	Decode(events []Event, m *message.Message) ([]Event, error)
	// Value converts a field that Decode returned to a value of the column, or fails if that would lose
	// anything. Text comes out in UTF-8, whatever the column's Charset. The exception is text that had
	// no UTF-8 reading at its source: it comes out as the source's bytes, which are then never valid UTF-8.
	Value(field *Field, column *record.Column) (record.Value, error)
}

// TombstoneReader is implemented by a format that sends a delete as a message followed by a tombstone. Decode reads only the
// message. Compaction may remove that message, so the queue source then calls Tombstone to recover the delete.
type TombstoneReader interface {
	// Tombstone returns a delete with as much of the table and of the row's key as the message's key tells.
	Tombstone(m *message.Message) Event
}

// StatementReader is a format that has messages for DDL, which Decode passes over.
type StatementReader interface {
	// Statement returns the table and the SQL of a message that Decode has read. The SQL is empty if it has none.
	Statement(m *message.Message) (_ Event, sql string)
}

// ErrLoggedAsStatement is in Decode's error for a message that has a change's SQL in place of its rows. A StatementReader
// reads such a message too.
var ErrLoggedAsStatement = errors.New("the change was logged as a statement")

// Doubter is a format in which a value is ambiguous unless a schema or the reader knows its type.
type Doubter interface {
	// Doubt returns an error if the column's type cannot be inferred from the field's value, and nil otherwise.
	Doubt(field *Field) error
}

// Encoder writes one table's messages. It is safe for concurrent use. A message's Key depends only on the
// table and the row's key, and is nil in a table with no key.
type Encoder interface {
	// Change appends the messages of a change. An update may have no old image, and a delete only the key.
	// An update never changes the key: such a change comes as a delete and an insert that are Rekeyed.
	Change(out *Buffer, change *record.Change)
	// Imported appends the message of a row that was copied at the origin.
	Imported(out *Buffer, row record.Row, origin *record.Origin)
	// Truncate appends one message that says, as nearly as the format can, that the table's rows are void.
	Truncate(out *Buffer, origin *record.Origin)
	// DDL appends the message of a statement that made, changed or dropped the table, if the format has one.
	DDL(out *Buffer, ddl *record.DDL, origin *record.Origin)
}

// Event is what a message says of one row, or of a whole table.
type Event struct {
	// Table is empty in a format that does not name one.
	Table record.TableName
	// Schema distinguishes tables that have the same Table, if the message says: it is a database schema, or an OceanBase
	// tenant.
	Schema string
	// Op is 0 for a truncate. An imported row is an insert.
	Op record.Op
	// Before is nil when the message lacks it, and a delete's may hold only the key. An update's has the columns
	// of After, even in a format that sends only those that changed.
	Before, After []Field
	// Partial is set in an update whose images may leave out columns that did not change.
	Partial bool
	// Key names the key's columns, as far as the message or its key tells.
	Key []string
	// KeyLabel is the producer's name for the table, if the message's key has one, as in "server.db.table".
	KeyLabel string
	// BareKey is the message's key, if that is one value with no name. A delete that has it may lack Before.
	BareKey *Field
	// NewKey is set in a delete that is the first half of a change of key, if the second half may have Unavailable fields.
	NewKey []Field
	// Suspicion, if it is set, says why a value of After may be no data. The row must then not be written.
	Suspicion error
}

// Field is one named value of a message.
type Field struct {
	Name string
	// JSON is the value as the message spells it.
	JSON string
	// Declared is the column that the message's own schema gives it, or nil. Equal declarations in
	// consecutive messages share one, so a reader may compare the pointers first.
	Declared *record.Column
	// Exact, unless it is absent, is the true value from message.HeaderExact: text, bytes or a number.
	Exact record.Value
	// Dialect is private to the format. Decode sets it to tell Value which producer's rules the message follows.
	Dialect uint8
	// Unavailable is set if JSON is a placeholder for a value that did not change.
	Unavailable bool
	// Auxiliary is set for the producer's metadata, and for a field that only the message's key has. It gets no new column,
	// unless the table's key needs one.
	Auxiliary bool
	// Long is set for a bare key that was read as the eight bytes of Kafka's LongSerializer.
	Long bool

	// exactAs holds the Type of Exact's column, and the Charset of text that has no UTF-8 reading.
	exactAs *record.Column
}
