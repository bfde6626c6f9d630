package connectortest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector"
	kafkasink "millrace/internal/connector/kafka/sink"
	kafkasource "millrace/internal/connector/kafka/source"
	"millrace/internal/format"
	"millrace/internal/format/debezium"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/connectortest"
	"millrace/internal/test/testserver"
)

const partitions = 3

func TestKafkaSink(t *testing.T) { testKafkaSink(t, connector.QueueOptions{}) }

func TestKafkaSinkExactlyOnce(t *testing.T) {
	testKafkaSink(t, connector.QueueOptions{ExactlyOnce: true})
}

func testKafkaSink(t *testing.T, options connector.QueueOptions) {
	broker := testserver.SharedKafka(t)
	connectortest.TestSink(t, func(t *testing.T) connectortest.Sink {
		topic := broker.NewTopic(t, partitions)
		return connectortest.Sink{
			Open: kafkasink.Open, Config: connector.SinkConfig{URL: broker.URL(topic), Queue: options}, FlatArrays: true,
			Read: func(t *testing.T, table *record.Table) connectortest.Content {
				return connectortest.Fold(t, table, consume(t, broker, topic))
			},
		}
	})
}

func consume(t *testing.T, broker *testserver.Kafka, topic string) [][]message.Message {
	ends, err := broker.Admin.ListEndOffsets(t.Context(), topic)
	must(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	must(t, err)
	defer client.Close()
	read, next := make([][]message.Message, partitions), make([]int64, partitions)
	for partition := range read {
		for next[partition] < ends[topic][int32(partition)].Offset {
			fetches := client.PollFetches(t.Context())
			must(t, fetches.Err())
			for _, r := range fetches.Records() {
				next[r.Partition] = r.Offset + 1
				if r.Attrs.IsControl() {
					continue
				}
				m := message.Message{Key: r.Key, Value: r.Value}
				for _, header := range r.Headers {
					m.Headers = append(m.Headers, message.Header(header))
				}
				read[r.Partition] = append(read[r.Partition], m)
			}
		}
	}
	return read
}

func TestKafkaSource(t *testing.T) {
	broker, table := testserver.SharedKafka(t), connectortest.Items("shop")
	connectortest.TestSource(t, func(t *testing.T) connectortest.Source {
		topic := broker.NewTopic(t, partitions)
		return connectortest.Source{
			Open: kafkasource.Open, Config: connector.SourceConfig{URL: broker.URL(topic)}, Table: table,
			Write: func(t *testing.T, changes []record.Change) { produce(t, broker, topic, encode(table, changes)) },
		}
	})
}

func encode(table *record.Table, changes []record.Change) []message.Message {
	var buffer format.Buffer
	encoder := debezium.New(format.Options{Name: "suite"}).Encoder(table)
	for _, change := range changes {
		if change.Op == record.Update && change.Before[0] != change.After[0] {
			change.Op, change.Rekeyed = record.Delete, true
			encoder.Change(&buffer, &change)
			change.Op = record.Insert
		}
		encoder.Change(&buffer, &change)
	}
	return buffer.Messages
}

func produce(t *testing.T, broker *testserver.Kafka, topic string, messages []message.Message) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic))
	must(t, err)
	defer client.Close()
	var records []*kgo.Record
	for _, m := range messages {
		records = append(records, kgo.KeySliceRecord(m.Key, m.Value))
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}
