package debezium

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/source"
	"millrace/internal/format/message"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// step is one thing that millrace's source saw: an imported row, a change, or a truncate, which has no Op.
type step struct {
	record.Change
	imported bool
}

// history is what one database went through, as millrace's source and as each real connector tell it.
type history struct {
	steps []step
	real  map[string][]message.Message
}

// lastChange is made after all others, so that a reader knows when it has everything.
const lastChange = 424242

// mysqlRig is a database that the real connector and millrace's source both follow.
type mysqlRig struct {
	*testserver.Server
	db string
}

func newMySQLRig(t *testing.T) mysqlRig {
	server := testserver.Start(t, "mysql", "--default-time-zone=+08:00", "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	r := mysqlRig{server, server.NewDatabase(t)}
	r.script(t, "tables", 0)
	r.script(t, "rows", 0)
	return r
}

func (r mysqlRig) script(t *testing.T, name string, base int) {
	text := must(os.ReadFile("testdata/" + name + ".sql"))
	r.Exec(t, r.db, fmt.Sprintf("SET NAMES utf8mb4, sql_mode = '', @base = %d;\n%s", base, text))
}

func newConsumer(t *testing.T, kafka *testserver.Kafka, topics ...string) *kgo.Client {
	consumer := must(kgo.NewClient(kgo.SeedBrokers(kafka.Addr()), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.MetadataMaxAge(time.Second), kgo.ConsumeTopics(topics...)))
	t.Cleanup(consumer.Close)
	return consumer
}

func (r mysqlRig) play(t *testing.T, connect *testserver.JVM, kafka *testserver.Kafka, connectors []string) *history {
	h, consumer := &history{real: map[string][]message.Message{}}, newConsumer(t, kafka, connectors...)
	values := settings.Defaults()
	env := connector.Env{Settings: settings.NewLive(values), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler)}
	reader := must(source.Open(t.Context(), connector.SourceConfig{
		Env: env, URL: r.URL(r.db), Include: []string{"*"}, SpoolDir: t.TempDir(),
	}))
	defer reader.Close()
	start := must(reader.Begin(t.Context(), connector.StartNow))
	h.importRows(t, reader, start.Schemas())
	h.await(t, connect, consumer, len(connectors), `"snapshot":"last"`)

	r.script(t, "rows", 100)
	r.script(t, "changes", 0)
	r.Exec(t, r.db, fmt.Sprintf("TRUNCATE no_key; INSERT INTO no_key VALUES (%d, 0)", lastChange))
	h.stream(t, reader, start)
	h.await(t, connect, consumer, len(connectors), fmt.Sprintf(`"id":%d,`, lastChange))
	return h
}

func (h *history) importRows(t *testing.T, reader connector.Source, tables []*record.Table) {
	snapshot := must(reader.Snapshot(t.Context(), tables, false))
	defer snapshot.Close()
	for _, table := range tables {
		err := snapshot.Read(t.Context(), table, "", "", func(rows []record.Row, _ int) error {
			for _, row := range rows {
				h.steps = append(h.steps, step{record.Change{Table: table, Op: record.Insert, After: row, Origin: snapshot.Origin()}, true})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func (h *history) stream(t *testing.T, reader connector.Source, from *connector.Checkpoint) {
	end := must(reader.Now(t.Context()))
	err := reader.Stream(t.Context(), from, &end, func(batch *record.Batch) error {
		if batch.DDL != nil {
			h.steps = append(h.steps, step{Change: record.Change{Table: batch.DDL.Changes[0].After, Origin: batch.DDL.Origin}})
		}
		for _, change := range batch.Changes {
			key := change.Table.Key()
			if change.Op == record.Update && !slices.Equal(change.Before.AppendKey(nil, key), change.After.AppendKey(nil, key)) {
				change.Op, change.Rekeyed = record.Delete, true
				h.steps = append(h.steps, step{Change: change})
				change.Op = record.Insert
			}
			h.steps = append(h.steps, step{Change: change})
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// await collects messages until each of the topics has had one that holds the text.
func (h *history) await(t *testing.T, connect *testserver.JVM, consumer *kgo.Client, topics int, text string) {
	reached := map[string]bool{}
	err := connect.Await(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		for _, r := range consumer.PollFetches(ctx).Records() {
			m := message.Message{Key: r.Key, Value: r.Value}
			for _, header := range r.Headers {
				m.Headers = append(m.Headers, message.Header(header))
			}
			h.real[r.Topic] = append(h.real[r.Topic], m)
			if strings.Contains(string(r.Value), text) && strings.Contains(string(r.Value), `"op":`) {
				reached[r.Topic] = true
			}
		}
		if len(reached) < topics {
			return fmt.Errorf("only %v have sent %s", reached, text)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
