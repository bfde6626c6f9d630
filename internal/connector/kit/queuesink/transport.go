package queuesink

import (
	"context"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Transport is a client of one kind of queue. It is safe for concurrent use.
type Transport interface {
	// Identity identifies the cluster, whichever address is used to reach it.
	Identity() string
	// TopicName turns a name from the topic template into one that the queue accepts.
	TopicName(name string) string
	// Topic describes a topic, and first creates it if it is missing.
	Topic(ctx context.Context, name string) (*Topic, error)
	// Partition returns the partition of a key, as the queue's own clients choose it.
	Partition(topic *Topic, key []byte) int
	// Send returns nil once every message is acknowledged. Each partition gets its messages in order, and after the messages
	// of any Send that has already called handedOver. Send reports each partition's time to Metrics.AddRoute, and never
	// returns a fault.BadRow. Once it has returned nil, the caller reuses the messages' memory.
	Send(ctx context.Context, envelopes []Envelope, handedOver func()) error
	// Check reports all that would keep the task from writing to the topics. It creates nothing.
	Check(ctx context.Context, topics []string) []*fault.Problem
	Close() error
}

// RowTransport is a Transport whose topics have typed fields, and hold one table each. Its encoders take the place of a format.
type RowTransport interface {
	// Encoder creates the topic, or gives it the fields that the table needs, and returns the encoder of the table's rows. That
	// encoder writes null for a value that it cannot hold, whatever the column allows.
	Encoder(ctx context.Context, topic string, table *record.Table) (format.Encoder, error)
	// CheckTable reports all that would keep the topic from holding the table. It creates nothing.
	CheckTable(ctx context.Context, topic string, table *record.Table) []*fault.Problem
}

// Topic is where messages go. It stays as it is for a whole run.
type Topic struct {
	Name string
	// Birth distinguishes the topic from an earlier one of the same name. It is empty if the queue has no way to do so.
	Birth      string
	Partitions int
	// Growable is set if added partitions are numbered after the existing ones, so a writer may keep using only the existing
	// ones.
	Growable bool
	// Compacted is set if the queue may remove a message once there is a later one with its key.
	Compacted bool
	// MaxBytes is the largest message.Size that is sure to be accepted. Limit names the setting that decides it, if any does.
	MaxBytes int
	Limit    string
}

// Envelope is a message with its address.
type Envelope struct {
	message.Message
	Topic     *Topic
	Partition int
}
