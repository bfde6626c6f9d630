package connector

import (
	"context"
	"errors"
	"sync"

	"millrace/internal/format/message"
	"millrace/internal/record"
)

// QueueOptions are the task file's keys for a queue, other than its URL. An empty field takes the connector's default.
type QueueOptions struct {
	Format string
	// Registry is the URL of a schema registry, which may hold a password. With one, messages are Avro.
	Registry string

	// Table is the table name for source messages that do not name a table.
	Table string
	// Columns declares that table's columns, each as "name type". Key names the key's columns.
	Columns, Key []string
	// Group is the consumer group to which a source also commits its offsets.
	Group string
	// TimeZone is a name that format.ParseZone takes, or empty.
	TimeZone string
	// Placeholder is the producer's unavailable.value.placeholder, or empty.
	Placeholder string
	// KeyEncoding is avro.FramedKeys, avro.PlainKeys, or empty.
	KeyEncoding string
	// Omitted is OmitsNulls, OmitsDefaults, OmitsUnchanged, or empty.
	Omitted string

	// Partitioning is ByKey, ByTable or Single.
	Partitioning string
	Compression  string
	// Subjects is how a sink names its subjects in the Registry.
	Subjects string
	// Partitions and Replicas apply to a topic that a sink creates.
	Partitions, Replicas int
	NoSchemas            bool
	// ExactlyOnce makes the sink Transactional.
	ExactlyOnce bool
}

// What a producer leaves out of its rows.
const (
	OmitsNulls    = "nulls"
	OmitsDefaults = "defaults"
	// OmitsUnchanged describes MySQL's minimal row images: an update lacks what did not change, and an insert what got its default.
	OmitsUnchanged = "unchanged"
)

// The ways to choose a message's partition.
const (
	ByKey   = "key"
	ByTable = "table"
	Single  = "single"
)

// Order is how much of the source's order a table's changes must keep.
type Order uint8

// The orders, from the weakest.
const (
	PerKey Order = iota
	PerTable
	Total // one order across all tables that ask for Total
)

// Queue is a sink that takes every change, unmerged, from the shuffle dispatcher. Its writes have only Changes and a
// Turn. It stores no marks, so a restart writes the changes after the checkpoint again.
type Queue interface {
	// Order may be called only after the table's Create, or for a table in the checkpoint that Load returned.
	Order(table *record.Table) Order
}

// Turn makes a write wait for the earlier writes of the same keys that are still in flight. A nil Turn never waits.
type Turn struct {
	after  []*Turn
	passed chan struct{}
	once   sync.Once
	failed bool
}

// ErrOutOfTurn says that a write was abandoned because an earlier write failed.
var ErrOutOfTurn = errors.New("an earlier write failed")

// NewTurn returns a turn that waits for the given turns.
func NewTurn(after []*Turn) *Turn { return &Turn{after: after, passed: make(chan struct{})} }

// Wait returns nil once the write may send its messages.
func (t *Turn) Wait(ctx context.Context) error {
	for t != nil && len(t.after) > 0 {
		select {
		case <-t.after[0].passed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if t.after[0].failed {
			return ErrOutOfTurn
		}
		t.after = t.after[1:]
	}
	if t != nil {
		t.after = nil
	}
	return nil
}

// Pass lets later writes proceed or, given an error, makes them fail with ErrOutOfTurn. Only the first call counts. A
// sink may call it before its write ends, if its client sends messages in the order in which it got them.
func (t *Turn) Pass(err error) {
	if t != nil {
		t.once.Do(func() {
			t.failed = err != nil
			close(t.passed)
		})
	}
}

// Partitioned is a source made of partitions that have no order between them. It has no import; instead its
// stream declares each table. Its offsets only count what the current run has read. So a position can be resumed from
// only at the end of a batch, and each change is identified by the ID in its Origin.
type Partitioned interface {
	// Absorb folds the marks into the position, so that a stream from there skips the changes already applied.
	Absorb(position record.Position, marks []Mark) (record.Position, error)
	// Reread tries again to decode a quarantined message into changes. The declarations that it returns must be applied
	// before the changes.
	Reread(ctx context.Context, from *Checkpoint, bad *BadMessage) ([]*record.Declare, []record.Change, error)
}

// Quarantine takes the messages that a source cannot turn into changes.
type Quarantine interface {
	// Reject returns nil once the message is kept durably, or else the error that must stop the task.
	Reject(ctx context.Context, bad *BadMessage) error
}

// BadMessage is a message, and what is wrong with it.
type BadMessage struct {
	Message message.Message
	Origin  *record.Origin
	Err     error
	// Table and Rows hold as much as could be decoded from the message. A row may lack every value except its key.
	Table *record.Table
	Rows  []record.Row
}

// Shaper is a sink that can describe its tables and alter them to a given schema. It is needed for a source that has no
// DDL, or whose DDL cannot be replayed.
type Shaper interface {
	// Shapes describes the tables in the database that the sink's URL names, with an empty DB.
	// It returns none if the URL names no database.
	Shapes(ctx context.Context) ([]*record.Table, error)
	// Shape describes the sink's table for a source table name, and gives the result that name. It returns nil if there is
	// no such table. Foreign keys name their parents with the same DB.
	Shape(ctx context.Context, name record.TableName) (*record.Table, error)
	// Reshape creates the table if it is missing. Otherwise it adds the missing columns, and changes the columns named
	// in retype to the type and nullability that they have in shape. It removes nothing, alters no value, and is
	// idempotent.
	Reshape(ctx context.Context, shape *record.Table, retype []string) error
}
