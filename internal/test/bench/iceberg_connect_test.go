//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// connectLake is the folder of the Hadoop catalog into which Iceberg's Kafka Connect sink writes.
type connectLake string

// metadata returns "" before the table exists.
func (l connectLake) metadata(table string) string {
	dir := filepath.Join(string(l), database, table, "metadata")
	version, _ := os.ReadFile(filepath.Join(dir, "version-hint.text"))
	if len(version) == 0 {
		return ""
	}
	return filepath.Join(dir, fmt.Sprintf("v%s.metadata.json", version))
}

// rows returns how many rows have been committed to the tables.
func (l connectLake) rows(t *testing.T, tables ...string) (rows int) {
	for _, table := range tables {
		path := l.metadata(table)
		if path == "" {
			continue
		}
		var metadata struct {
			Snapshots []struct{ Summary map[string]string }
		}
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, json.Unmarshal(text, &metadata))
		for _, snapshot := range metadata.Snapshots {
			added, _ := strconv.Atoi(snapshot.Summary["added-records"]) // a snapshot that adds none lacks the field
			rows += added
		}
	}
	return rows
}

// warmUp is a table that takes one message, whose commit shows that the sink has started.
const warmUp = "warm_up"

// sink returns a connector with a task for each core. It commits every second, so that the race waits little for the last commit.
func (l connectLake) sink(topic, controlTopic string, tables []string) testserver.Properties {
	connector := testserver.Properties{
		"name": topic + "-sink", "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector", "topics": topic, "tasks.max": "2",
		"key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter", "consumer.override.max.poll.records": "8192",
		"iceberg.catalog.type": "hadoop", "iceberg.catalog.warehouse": string(l), "iceberg.tables.auto-create-enabled": "true",
		"iceberg.control.topic": controlTopic, "iceberg.control.commit.interval-ms": "1000", "iceberg.control.commit.timeout-ms": "2000",
		"iceberg.tables.route-field": "__table",
		// By default, a task that loses the race to create a table waits five seconds.
		"iceberg.catalog.lock.acquire-interval-ms": "20",
	}
	var names []string
	for _, table := range append([]string{warmUp}, tables...) {
		names = append(names, database+"."+table)
		connector["iceberg.table."+database+"."+table+".route-regex"] = table
	}
	connector["iceberg.tables"] = strings.Join(names, ",")
	return connector
}

// importByConnect copies the shop through Debezium, Kafka and Iceberg's sink. Their start-up is left out: a lock holds Debezium's
// snapshot back until the sink has made its first commit.
func (s shop) importByConnect(t *testing.T, broker *testserver.Kafka, into connectLake) cost {
	db, err := s.Open(database)
	must(t, err)
	defer db.Close()
	lock, err := db.Conn(t.Context())
	must(t, err)
	defer lock.Close()
	_, err = lock.ExecContext(t.Context(), "LOCK TABLES sbtest1 WRITE")
	must(t, err)

	// The sink wants plain rows, which are also the smaller messages.
	options := testserver.Properties{
		"snapshot.lock.timeout.ms": "600000", "transforms": "unwrap,route",
		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState", "transforms.unwrap.add.fields": "table",
	}
	maps.Copy(options, tunedDebezium)
	topic := broker.NewTopic(t, 2)
	// A sink task that gets no messages answers a request to commit only when this interval ends, by default after a minute.
	worker := testserver.Properties{"bootstrap.servers": broker.Addr(), "offset.flush.interval.ms": "200"}
	jvm := testserver.StartConnect(t, "iceberg-connect", worker, []testserver.Properties{
		into.sink(topic, broker.NewTopic(t, 1), s.tableNames()), testserver.IntoTopic(topic, s.DebeziumConnector(database, options)),
	}, fullSpeed...)
	defer jvm.Kill()
	sendWarmUp(t, broker, topic)
	must(t, jvm.Await(func(context.Context) error {
		waiting := s.Rows(t, "", "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for % lock'")[0][0]
		if rows := into.rows(t, warmUp); rows < 2 || waiting == "0" {
			return fmt.Errorf("the sink has committed %d rows, and %s sessions wait for the lock", rows, waiting)
		}
		return nil
	}))

	peer, err := process.NewProcess(int32(jvm.PID()))
	must(t, err)
	return measure(t, func(c *cost) {
		before, _ := peer.Times()
		_, err := lock.ExecContext(t.Context(), "UNLOCK TABLES")
		must(t, err)
		await(t, "Iceberg's sink", func() bool { return into.rows(t, s.tableNames()...) >= s.tables*s.rows })
		after, _ := peer.Times()
		c.own, c.peakMiB = after.User+after.System-before.User-before.System, statusMiB(jvm.PID(), "VmHWM:")
	})
}

// sendWarmUp sends a message to each of the sink's two tasks.
func sendWarmUp(t *testing.T, broker *testserver.Kafka, topic string) {
	const message = `{"schema": {"type": "struct", "fields": [{"field": "__table", "type": "string"}]}, "payload": {"__table": "` + warmUp + `"}}`
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Value: []byte(message)}, &kgo.Record{Value: []byte(message), Partition: 1}).FirstErr())
}
