package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// compact copies what Kafka's cleaner would leave of a topic, once its tombstones have expired, into a new topic.
func compact(t *testing.T, broker *testserver.Kafka, topic string, partitions int) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ends, err := broker.Admin.ListEndOffsets(ctx, topic)
	if err != nil {
		t.Fatal(err)
	}
	type slot struct {
		partition int32
		key       string
	}
	var records []*kgo.Record
	last, read := map[slot]*kgo.Record{}, map[int32]int64{}
	for partition, end := range ends[topic] {
		for read[partition] < end.Offset {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				t.Fatal(err)
			}
			for _, r := range fetches.Records() {
				if r.Key == nil {
					t.Fatalf("a compacted topic would refuse this message with no key: %.200s", r.Value)
				}
				records, last[slot{r.Partition, string(r.Key)}], read[r.Partition] = append(records, r), r, r.Offset+1
			}
		}
	}
	compacted := broker.NewTopic(t, partitions, "cleanup.policy=compact")
	var kept []*kgo.Record
	for _, r := range records {
		if r.Value != nil && last[slot{r.Partition, string(r.Key)}] == r {
			kept = append(kept, &kgo.Record{Topic: compacted, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers})
		}
	}
	if err := client.ProduceSync(ctx, kept...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	return compacted
}

func TestCompactedTopicTakesTruncatesAndDDL(t *testing.T) {
	t.Parallel()
	const partitions = 2
	// The first messages with the added column are overwritten, and row 7 has no message with it.
	const changes = `DROP TABLE item; CREATE TABLE item (id INT PRIMARY KEY, price DECIMAL(6,2));
		INSERT INTO item VALUES (3, 3), (4, 4); TRUNCATE item; INSERT INTO item VALUES (5, 5), (6, 6); TRUNCATE item;
		INSERT INTO item VALUES (7, 7), (8, 8), (9, 9); ALTER TABLE item ADD stock INT NOT NULL DEFAULT 5;
		UPDATE item SET price = 1.5 WHERE id > 7; UPDATE item SET stock = 6 WHERE id > 7; DELETE FROM item WHERE id = 9`
	for _, format := range append([]string{"json"}, changeFormats...) {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			broker := testserver.SharedKafka(t)
			source := newSource(t, "mariadb", "CREATE TABLE item (id INT PRIMARY KEY, name TEXT); INSERT INTO item VALUES (1, 'a'), (2, 'b')")
			written := broker.NewTopic(t, partitions, "cleanup.policy=compact")
			r := newRelay(t, source, newSink(t, "mariadb", ""), broker.URL(written), format)
			r.producer.catchUp(t)
			source.exec(t, changes)
			r.producer.catchUp(t)
			r.consumer.set("source.url", broker.URL(compact(t, broker, written, partitions))).set("source.table", "item")
			r.sync(t)
		})
	}
}
