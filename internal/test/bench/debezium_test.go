//go:build bench

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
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

var debeziumRows = flag.Int("debezium-rows", 100_000, "rows in each table of the races against Debezium")

const (
	debeziumTables = 4
	// debeziumMemory is the share of Debezium's memory that millrace may take.
	debeziumMemory = 0.1
)

// capturedShop is sysbench's tables on a source that both Debezium and millrace can read.
type capturedShop struct {
	name, url, db string
	// target is how many times as fast as Debezium millrace should be.
	target    float64
	connector func(db string, more testserver.Properties) testserver.Properties
	query     func(t testing.TB, db, query string) [][]string
	backlog   func(t *testing.T, transactions int)
}

func capturedMySQL(t *testing.T) capturedShop {
	s := newMySQLShop(t, debeziumTables, *debeziumRows)
	return capturedShop{name: "MySQL", url: s.url(), db: database, target: 8, connector: s.DebeziumConnector, query: s.Rows, backlog: s.backlog}
}

func capturedPostgres(t *testing.T) capturedShop {
	server := testserver.StartPostgres(t, append(tunedPostgres, "synchronous_commit=off")...)
	db := server.NewDatabase(t)
	sysbench := func(t *testing.T, args ...any) {
		run(t, "sysbench", append([]any{
			"oltp_write_only", "--db-driver=pgsql", "--pgsql-host=127.0.0.1", fmt.Sprint("--pgsql-port=", server.Port), "--pgsql-user=postgres",
			"--pgsql-db=" + db, fmt.Sprint("--tables=", debeziumTables), fmt.Sprint("--table-size=", *debeziumRows), "--rand-type=uniform",
		}, args...)...)
	}
	sysbench(t, "--threads=2", "prepare")
	server.Exec(t, db, "VACUUM ANALYZE")
	return capturedShop{
		name: "PostgreSQL", url: server.URL(db), db: db, target: 5, connector: server.DebeziumConnector, query: server.Rows,
		backlog: func(t *testing.T, transactions int) {
			backlogSeed++
			sysbench(t, "--threads=4", fmt.Sprint("--events=", transactions), "--time=0", fmt.Sprint("--rand-seed=", backlogSeed), "run")
			server.Exec(t, db, "CHECKPOINT") // a reader is sent only what has been flushed
		},
	}
}

func TestDebezium(t *testing.T) {
	t.Run("MySQL", func(t *testing.T) { raceDebezium(t, capturedMySQL(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { raceDebezium(t, capturedPostgres(t)) })
}

// raceDebezium leaves Debezium's start-up out: its import counts from its first message, and it is frozen, with its
// code compiled, while the backlog is written. millrace's times include its start-up.
func raceDebezium(t *testing.T, s capturedShop) {
	const messagesPerTransaction = 5 // a delete is followed by a tombstone
	broker, rows, changes := testserver.StartKafka(t), int64(debeziumTables**debeziumRows), int64(*debeziumRows)
	for run := range *runs {
		t.Run(fmt.Sprint(run+1), func(t *testing.T) {
			peerTopic, ownTopic := broker.NewTopic(t, 1), broker.NewTopic(t, 1)
			k := newTask(t, s.url, broker.URL(ownTopic), "sink.format=debezium", "sink.compression=lz4")
			end := func() int64 {
				ends, err := broker.Admin.ListEndOffsets(t.Context(), peerTopic)
				must(t, err)
				return ends[peerTopic][0].Offset
			}
			jvm := testserver.StartDebezium(t, broker.Addr(), map[string]testserver.Properties{peerTopic: s.connector(s.db, tunedDebezium)}, fullSpeed...)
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
			s.backlog(t, int(changes/messagesPerTransaction))
			theirBacklog, ourBacklog := until(rows+changes-max(changes/1000, 50)), k.catchUp(t) // an update that changes nothing is not logged
			must(t, peer.SendSignal(syscall.SIGCONT))
			time.Sleep(time.Second)
			want := digestTables(t, s.query, s.db)
			for _, topic := range []string{peerTopic, ownTopic} {
				if got := digestTopic(t, broker, topic); got != want {
					t.Fatalf("topic %s comes to %s, want %s", topic, got, want)
				}
			}
			record(t, "import, "+s.name+" into Kafka", "Debezium", s.target, theirImport, ourImport).memoryShare = debeziumMemory
			record(t, "backlog, "+s.name+" into Kafka", "Debezium", s.target, theirBacklog, ourBacklog).memoryShare = debeziumMemory
		})
	}
}

// checksum is that of a row of sysbench. PostgreSQL pads its texts.
func checksum(id, k any, c, pad string) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%v/%v/%s/%s", id, k, strings.TrimRight(c, " "), strings.TrimRight(pad, " ")))
}

// digestTables returns the count of rows and the sum of their checksums.
func digestTables(t *testing.T, query func(t testing.TB, db, query string) [][]string, db string) string {
	var count, sum uint64
	for n := range debeziumTables {
		for _, row := range query(t, db, fmt.Sprint("SELECT id, k, c, pad FROM sbtest", n+1)) {
			count, sum = count+1, sum+uint64(checksum(row[0], row[1], row[2], row[3]))
		}
	}
	return fmt.Sprint(count, sum)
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
				rows[fmt.Sprint(message.Source.Table, "/", row.ID)] = checksum(row.ID, row.K, row.C, row.Pad)
			} else if row := message.Before; row != nil {
				delete(rows, fmt.Sprint(message.Source.Table, "/", row.ID))
			}
		})
	}
	var sum uint64
	for _, crc := range rows {
		sum += uint64(crc)
	}
	return fmt.Sprint(len(rows), sum)
}
