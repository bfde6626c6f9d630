package queuesink

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/avro"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// describeEvery is how often a table's schema is repeated in a partition, for readers that start in the middle.
const describeEvery = time.Minute

// route says how the rows of one version of a table are encoded, and where they are sent.
type route struct {
	table   *record.Table
	key     []int
	encoder format.Encoder
	// looseEncoder encodes the rows in which encoder would lose a value.
	looseEncoder func() format.Encoder
	schema       message.Header
	topic        *Topic
	// shard is the value of message.HeaderShard, or empty.
	shard []byte
	// avro converts what the encoders write, unless it is nil.
	avro *avro.Writer
	// partition takes all of the table's messages, or is -1 if their keys decide.
	partition int
	// chained reports whether each message must name the one before it, so that a reader can detect duplicates. Duplicates
	// would double rows with no key, and orphan children whose parent is already gone. It is not called until every table is
	// known.
	chained func() bool

	// messageBytes is the size of an imported row's message, as last seen.
	messageBytes atomic.Int64

	mu        sync.Mutex
	described map[int]time.Time // by partition
	// last is the position of the last message, if the table is chained.
	last record.Offset
}

func (s *Sink) route(ctx context.Context, table *record.Table) (*route, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.routes[table]; r != nil {
		return r, nil
	}
	r := &route{table: table, key: table.Key(), schema: message.TableHeader(table), described: map[int]time.Time{}}
	r.shard = []byte(table.Shard)
	name := s.topicName(table.TableName)
	var err error
	if s.rows == nil {
		r.encoder = s.format.Encoder(table)
		r.looseEncoder = sync.OnceValue(func() format.Encoder { return s.format.Encoder(loosen(table)) })
	} else {
		r.encoder, err = s.rows.Encoder(ctx, name, table)
		r.looseEncoder = func() format.Encoder { return r.encoder }
	}
	if err == nil {
		r.topic, err = s.openTopic(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	r.avro = s.avroWriter(table, name)
	r.partition = s.partitionOf(table, r.topic)
	r.chained = sync.OnceValue(func() bool { return r.key == nil || r.partition >= 0 && s.cascades(table) })
	s.routes[table], s.tables[table.TableName] = r, table
	return r, nil
}

// cascades reports whether a cascade starts or ends in the table.
func (s *Sink) cascades(table *record.Table) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, child := range s.tables {
		for _, key := range child.ForeignKeys {
			if key.Cascades() && (child.TableName == table.TableName || key.Parent == table.TableName) {
				return true
			}
		}
	}
	return false
}

func (s *Sink) partitionOf(table *record.Table, topic *Topic) int {
	switch by := s.config.Queue.Partitioning; {
	case by == connector.Single || topic.Partitions == 1:
		return 0
	case by == connector.ByTable || table.KeyIndex() == nil:
		return s.transport.Partition(topic, []byte(table.String()))
	default:
		return -1
	}
}

// Order asks for as much ordering as a partition can preserve. A reader whose table has a second unique key needs it: if row 1
// takes the value a and then b, and row 2 then takes a, row 2 must not overtake row 1.
func (s *Sink) Order(table *record.Table) connector.Order {
	s.mu.Lock()
	defer s.mu.Unlock()
	topic := s.topics[s.topicName(table.TableName)]
	switch {
	case topic == nil:
		return connector.Total
	case s.partitionOf(table, topic) < 0:
		return connector.PerKey
	case strings.Contains(s.template, "{table}") || topic.Partitions > 1 && s.config.Queue.Partitioning != connector.Single:
		return connector.PerTable
	default:
		return connector.Total
	}
}
