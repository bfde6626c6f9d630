package sink

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/fault"
	"millrace/internal/metrics"
)

// keyHasher wraps a key in a record, since the library's murmur2 partitioner accepts only records.
type keyHasher struct {
	partitioner kgo.TopicPartitioner
	record      kgo.Record
}

var keyHashers = sync.Pool{New: func() any { return &keyHasher{partitioner: kgo.StickyKeyPartitioner(nil).ForTopic("")} }}

// Partition agrees with the Java producer.
func (t *transport) Partition(topic *queuesink.Topic, key []byte) int {
	if key == nil {
		key = []byte{} // or the library would pick at random
	}
	hasher := keyHashers.Get().(*keyHasher)
	hasher.record.Key = key
	partition := hasher.partitioner.Partition(&hasher.record, topic.Partitions)
	hasher.record.Key = nil
	keyHashers.Put(hasher)
	return partition
}

type address struct {
	topic     *queuesink.Topic
	partition int
}

func (a address) String() string { return fmt.Sprintf("%s/%d", a.topic.Name, a.partition) }

// delivery tracks the messages of one call of Send.
type delivery struct {
	*transport
	producer *kgo.Client
	began    time.Time
	shares   map[address]*share
	pending  atomic.Int64
	done     chan struct{}
}

// share is the part of a delivery that goes to one partition.
type share struct {
	messages int64
	settled  atomic.Int64
	promise  func(*kgo.Record, error)
}

func (t *transport) Send(ctx context.Context, envelopes []queuesink.Envelope, handedOver func()) error {
	return t.send(ctx, t.client, envelopes, handedOver)
}

func (t *transport) send(ctx context.Context, producer *kgo.Client, envelopes []queuesink.Envelope, handedOver func()) error {
	if err := ctx.Err(); err != nil || len(envelopes) == 0 {
		return err
	}
	d := &delivery{transport: t, producer: producer, began: time.Now(), shares: map[address]*share{}, done: make(chan struct{})}
	records := recordSlices.Get().(*[]kgo.Record)
	*records = slices.Grow((*records)[:0], len(envelopes))[:len(envelopes)]
	d.handOver(envelopes, *records)
	handedOver()
	if err := d.await(ctx); err != nil {
		return err // the client may still have the records
	}
	clear(*records)
	recordSlices.Put(records)
	return nil
}

var recordSlices = sync.Pool{New: func() any { return new([]kgo.Record) }}

func (d *delivery) handOver(envelopes []queuesink.Envelope, records []kgo.Record) {
	d.metrics.Execute.Start()
	defer d.metrics.Execute.Stop()
	d.pending.Store(int64(len(envelopes)))
	shares := make([]*share, len(envelopes))
	for i := range envelopes {
		shares[i] = d.share(address{envelopes[i].Topic, envelopes[i].Partition})
		shares[i].messages++
	}
	for i := range envelopes {
		e := &envelopes[i]
		// The two types of header have the same fields, as the conversion proves, so the library can read ours in place.
		headers := unsafe.Slice((*kgo.RecordHeader)(unsafe.SliceData(e.Headers)), len(e.Headers))
		records[i] = kgo.Record{
			Topic: e.Topic.Name, Partition: int32(e.Partition), Key: e.Key, Value: e.Value, Headers: headers, Timestamp: d.began,
		}
		d.producer.Produce(d.sound, &records[i], shares[i].promise)
	}
}

func (d *delivery) share(to address) *share {
	if s := d.shares[to]; s != nil {
		return s
	}
	s := &share{}
	s.promise = func(_ *kgo.Record, err error) {
		if err != nil {
			d.fail(client.Explain(d.where, "write to "+to.String(), err))
			return
		}
		// A journal, whose Topic has only a name, is no route of the task's rows.
		if s.settled.Add(1) == s.messages && to.topic.Partitions > 0 {
			d.metrics.AddRoute(metrics.Route{Table: to.String(), Rows: s.messages, Seconds: time.Since(d.began).Seconds()})
		}
		if d.pending.Add(-1) == 0 {
			close(d.done)
		}
	}
	d.shares[to] = s
	return s
}

// await applies its own timeout, since an idempotent client never gives up on a message that may have arrived. It keeps
// waiting as long as a slow broker (under a quota, say) acknowledges anything, or a slow link accepts bytes.
func (d *delivery) await(ctx context.Context) error {
	d.metrics.Commit.Start()
	defer d.metrics.Commit.Stop()
	ticker := time.NewTicker(d.patience / 10)
	defer ticker.Stop()
	pending, moved := d.pending.Load(), d.began
	for {
		select {
		case <-d.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.sound.Done():
			return context.Cause(d.sound)
		case now := <-ticker.C:
			if left := d.pending.Load(); left < pending {
				pending, moved = left, now
			} else if crawled := d.crawled.Load(); crawled != nil && crawled.After(moved) {
				moved = *crawled
			} else if now.Sub(moved) >= d.patience {
				d.giveUp()
			}
		}
	}
}

func (d *delivery) giveUp() {
	for to, s := range d.shares {
		if s.settled.Load() < s.messages {
			d.fail(fault.Transient(fault.New(d.where, "%s has acknowledged nothing for %v", to, d.patience).
				WithFix("check that the topic exists, that the partition's leader is up, and that it has min.insync.replicas in sync")))
			return
		}
	}
}
