package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// newRowPaths says where each format's message has the new row.
var newRowPaths = map[string]string{
	"debezium": "payload.after", "canal": "data.0", "maxwell": "data", "oms": "postStruct", "dataworks": "payload.after.data", "json": "@this",
}

// readBodies returns the first messages of a topic, as a consumer that ignores headers sees them.
func readBodies(t *testing.T, broker *testserver.Kafka, topic string, count int) (bodies []gjson.Result) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for len(bodies) < count {
		fetches := client.PollRecords(ctx, count-len(bodies))
		succeed(t, fetches.Err())
		for _, r := range fetches.Records() {
			if !json.Valid(r.Value) {
				t.Fatalf("a message is not JSON: %s", r.Value)
			}
			bodies = append(bodies, gjson.ParseBytes(r.Value))
		}
	}
	return bodies
}

func TestNoFormatInventsANumberForNaN(t *testing.T) {
	t.Parallel()
	for format, path := range newRowPaths {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			broker := testserver.SharedKafka(t)
			topic := broker.NewTopic(t, 1)
			p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", `
				CREATE TABLE t (id int PRIMARY KEY, n numeric(8,2) NOT NULL DEFAULT 1, f float8, r real);
				INSERT INTO t VALUES (1, 'NaN', 'Infinity', '-Infinity')`)
			p.set("sink.url", broker.URL(topic)).set("sink.format", format).refuses(t, "column n of", "NaN", "sink.onLossyValue: convert")
			p.set("sink.onLossyValue", "convert").catchUp(t)
			// The correction of a value gets through, though the old row still has it.
			p.exec(t, "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 1, f = 2, r = 3")
			p.set("sink.onLossyValue", "fail").catchUp(t)
			p.exec(t, "UPDATE t SET f = 'NaN'")
			p.refuses(t, "column f of", "id=1")
			for count := 1; ; count++ {
				if row := readBodies(t, broker, topic, count)[count-1].Get(path); row.Get("id").Exists() {
					if got := row.Get("[n,f,r]").Raw; got != "[null,null,null]" {
						t.Errorf("the message has %s", got)
					}
					return
				}
			}
		})
	}
}

func TestDebeziumInventsNoValue(t *testing.T) {
	t.Parallel()
	broker := testserver.SharedKafka(t)
	topic := broker.NewTopic(t, 1)
	source := newSource(t, "mariadb", `SET sql_mode = '';
		CREATE TABLE t (id INT PRIMARY KEY, d DATE NOT NULL, m DATETIME DEFAULT '2020-01-01', n INT DEFAULT 7, u BIGINT UNSIGNED);
		INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00', NULL, 1)`)
	k := newTask(t, source, lake("")).set("sink.url", broker.URL(topic))
	k.catchUp(t)
	body := readBodies(t, broker, topic, 1)[0]
	if got := body.Get(`[payload.after.[d,m,n],schema.fields.1.fields.#(field="d").optional]`).Raw; got != "[[null,null,null],true]" {
		t.Errorf("the message has %s", got)
	}
	for _, c := range [][2]string{{"d", "'1984-07-00'"}, {"m", "'0042-01-01'"}, {"u", "18446744073709551615"}} {
		source.exec(t, fmt.Sprintf("SET sql_mode = ''; UPDATE t SET %s = %s", c[0], c[1]))
		k.refuses(t, "column "+c[0]+" of", "millrace resync")
		source.exec(t, "UPDATE t SET d = '2020-01-01', m = NULL, u = 1")
		k.start(t, "resync", "t").expectExit(t, 0)
		k.catchUp(t)
	}
}

func TestPlainJSONLosesNoDeleteAndNoTableName(t *testing.T) {
	t.Parallel()
	broker, source := testserver.SharedKafka(t), newSource(t, "mariadb", "CREATE TABLE a (n INT); INSERT INTO a VALUES (1)")
	k := newTask(t, source, topic(broker.URL(broker.NewTopic(t, 1)))).set("sink.format", "json")
	k.catchUp(t)
	source.exec(t, "DELETE FROM a")
	k.refuses(t, "no key", "millrace-before")
	k.set("sink.onLossyValue", "convert").catchUp(t)
	source.exec(t, "CREATE TABLE b (id INT PRIMARY KEY)")
	k.refuses(t, "do not name their table")
	k.set("source.exclude", []string{"b"}).catchUp(t)
}
