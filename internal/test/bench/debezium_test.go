//go:build bench

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// fullSpeed undoes the options by which the tests' JVMs trade speed for a quick start. The heap is Kafka Connect's usual one.
var fullSpeed = []string{"-Xms256m", "-Xmx2g", "-XX:TieredStopAtLevel=4", "-XX:-UseSerialGC", "-XX:+UseG1GC"}

// tunedDebezium has the larger batches and queue that its documentation advises for throughput, and millrace's compression.
var tunedDebezium = testserver.Properties{
	"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10", "snapshot.max.threads": "2", "include.schema.changes": "false",
	"producer.override.batch.size": "1000000", "producer.override.linger.ms": "20", "producer.override.compression.type": "lz4",
}

// TestDebezium leaves Debezium's start-up out: its import counts from its first message, and it is frozen, with its
// code compiled, while the backlog is written. millrace's times include its start-up.
func TestDebezium(t *testing.T) {
	const changes = 20_000 * 5 // a delete is followed by a tombstone
	s, broker := newMySQLShop(t, 4, 100_000), testserver.StartKafka(t)
	rows := int64(s.tables * s.rows)
	for run := range *runs {
		t.Run(fmt.Sprint(run+1), func(t *testing.T) {
			peerTopic, ownTopic := broker.NewTopic(t, 1), broker.NewTopic(t, 1)
			k := newTask(t, s.url(), broker.URL(ownTopic), "sink.format=debezium", "sink.compression=lz4")
			end := func() int64 {
				ends, err := broker.Admin.ListEndOffsets(t.Context(), peerTopic)
				must(t, err)
				return ends[peerTopic][0].Offset
			}
			jvm := testserver.StartDebezium(t, broker.Addr(), s.Server, database, map[string]testserver.Properties{peerTopic: tunedDebezium}, fullSpeed...)
			peer, err := process.NewProcess(int32(jvm.PID()))
			must(t, err)
			// until lets Debezium run until its topic has so many messages, and freezes it again.
			until := func(messages int64) cost {
				before, _ := peer.Times()
				c := measure(t, func(*cost) {
					must(t, peer.SendSignal(syscall.SIGCONT))
					await(t, "Debezium", func() bool { return end() >= messages })
				})
				time.Sleep(time.Second) // for it to go on from its snapshot to the log
				must(t, peer.SendSignal(syscall.SIGSTOP))
				after, _ := peer.Times()
				c.own, c.peakMiB = after.User+after.System-before.User-before.System, statusMiB(jvm.PID(), "VmRSS:")
				return c
			}
			await(t, "Debezium's first message", func() bool { return end() > 0 })
			must(t, peer.SendSignal(syscall.SIGSTOP))
			theirImport, ourImport := until(rows), k.catchUp(t)
			s.backlog(t, changes/5)
			theirBacklog, ourBacklog := until(rows+changes-changes/1000), k.catchUp(t) // an update that changes nothing is not logged
			must(t, peer.SendSignal(syscall.SIGCONT))
			time.Sleep(time.Second)
			want := s.digest(t)
			for _, topic := range []string{peerTopic, ownTopic} {
				if got := digestTopic(t, broker, topic); got != want {
					t.Fatalf("topic %s comes to %s, want %s", topic, got, want)
				}
			}
			record(t, "import into Kafka", "Debezium", 4, theirImport, ourImport)
			record(t, "backlog into Kafka", "Debezium", 4, theirBacklog, ourBacklog)
		})
	}
}

// digest is the count of rows and the sum of their checksums.
func (s shop) digest(t *testing.T) string {
	var selects []string
	for n := range s.tables {
		selects = append(selects, fmt.Sprintf("SELECT CRC32(CONCAT_WS('/', id, k, c, pad)) AS crc FROM sbtest%d", n+1))
	}
	return strings.Join(s.Rows(t, database, "SELECT COUNT(*), SUM(crc) FROM ("+strings.Join(selects, " UNION ALL ")+") every")[0], " ")
}

// digestTopic plays a topic's changes, and returns the digest of the rows that are left.
func digestTopic(t *testing.T, broker *testserver.Kafka, topic string) string {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(topic), kgo.KeepControlRecords())
	must(t, err)
	defer client.Close()
	ends, err := broker.Admin.ListEndOffsets(t.Context(), topic)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	rows := map[string]uint32{}
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if next = r.Offset + 1; r.Value == nil || r.Attrs.IsControl() {
				return
			}
			var message struct {
				Before, After *struct {
					ID, K  int
					C, Pad string
				}
				Source struct{ Table string }
			}
			_, payload, _ := bytes.Cut(r.Value, []byte(`"payload":`)) // the schema before it is most of the message
			must(t, json.NewDecoder(bytes.NewReader(payload)).Decode(&message))
			if row := message.After; row != nil {
				rows[fmt.Sprint(message.Source.Table, "/", row.ID)] = crc32.ChecksumIEEE(fmt.Appendf(nil, "%d/%d/%s/%s", row.ID, row.K, row.C, row.Pad))
			} else if row := message.Before; row != nil {
				delete(rows, fmt.Sprint(message.Source.Table, "/", row.ID))
			}
		})
	}
	var sum uint64
	for _, crc := range rows {
		sum += uint64(crc)
	}
	return strconv.Itoa(len(rows)) + " " + strconv.FormatUint(sum, 10)
}
