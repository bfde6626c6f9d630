package e2e

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

var changeFormats = []string{"debezium", "canal", "maxwell", "oms", "dataworks"}

// topic is a sink that only a second task can compare.
type topic string

func (u topic) url() string { return string(u) }

func (topic) differsFrom(database) error { panic("compare the relay's sink") }

// relay is two tasks with a topic between them.
type relay struct {
	source, sink       database
	producer, consumer *task
}

func newRelay(t *testing.T, source, sink database, url, format string) relay {
	return relay{
		source: source, sink: sink,
		producer: newTask(t, source, topic(url)).set("sink.format", format),
		consumer: newTask(t, source, sink).set("source.url", url).set("source.format", format),
	}
}

func (r relay) sync(t *testing.T) {
	t.Helper()
	r.producer.catchUp(t)
	run := r.consumer.catchUp(t)
	if err := compare.Rows(r.source.Database, r.sink.Database); err != nil {
		t.Fatalf("%v\n%s", err, run.tail())
	}
}

// TestKafkaRoundTripUnderKills has a relay for each format follow one load. Those with one partition carry the
// whole theatre into tables made beforehand; the others leave the cascade out, and make their own tables.
func TestKafkaRoundTripUnderKills(t *testing.T) {
	t.Parallel()
	broker := testserver.StartKafka(t)
	source := newSource(t, "mysql", theatre)
	var relays []relay
	var tasks []*task
	for i, format := range changeFormats {
		if sitsOut(i, 3) {
			continue
		}
		var r relay
		if (i+int(*seed))%2 == 0 {
			sink := newSink(t, "mysql", theatre+"DELETE FROM seat; DELETE FROM scan; DELETE FROM till")
			r = newRelay(t, source, sink, broker.URL(broker.NewTopic(t, 1)), format)
			r.producer.set("source.cascades", "ignore")
		} else {
			r = newRelay(t, source, newSink(t, "mysql", ""), broker.URL(broker.NewTopic(t, 3)), format)
			r.producer.set("source.exclude", []string{"party", "guest"})
			r.source.Selected = func(table string) bool { return table != "party" && table != "guest" }
		}
		r.producer.set("source.sliceBatchSize", 200).set("coordinator.shuffleBucketMaxInFlightBatchSize", 1+i%3)
		relays, tasks = append(relays, r), append(tasks, r.producer, r.consumer)
	}
	stopLoad := startLoad(t, source, *seed)
	random := rand.New(rand.NewPCG(*seed, 2))
	for round := range *kills / 2 {
		// The first kills aim at the import, and the others are sure to come after it.
		if round == 2 {
			for _, r := range relays {
				r.producer.catchUp(t)
			}
		}
		runs := make([]*process, len(tasks))
		for i, k := range tasks {
			runs[i] = k.start(t, "run")
		}
		if round == 2 {
			for i, k := range tasks {
				runs[i].await(t, func() error { return k.hasApplied(t) })
			}
			broker.Kill(t)
			broker.Restart(t)
			time.Sleep(3 * time.Second)
		}
		time.Sleep(time.Second)
		for _, i := range random.Perm(len(runs)) {
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			runs[i].expectRunning(t)
			runs[i].kill()
		}
	}
	stopLoad()
	for i, r := range relays {
		t.Run(changeFormats[i], r.sync)
	}
}

// relayedCases are the scenarios whose traps a format or a reader of messages could fall into.
var relayedCases = strings.Fields(`ancient-dates auto-increment-zero binary-keys bit-widths charset-emoji charset-keys charset-latin1
	charset-many ddl-add-column-default ddl-change-primary-key ddl-column-swap ddl-partition-drop ddl-swap-rename ddl-truncate-recreate
	decimal-extremes enum-emoji-labels enum-index-zero enum-odd-labels float-negative-zero float-precision generated-columns
	geometry-values json-numbers json-opaque-values json-partial-update no-key-case-differing no-key-duplicates no-key-odd-values
	null-versus-default odd-identifiers primary-key-update set-64-members text-control-characters time-negative timestamp-zone-dst
	tinyint1-not-boolean unique-key-swap unsigned-int-limits year-zero zero-dates`)

// TestKafkaCases gives each scenario one format, which changes with the seed.
func TestKafkaCases(t *testing.T) {
	t.Parallel()
	for i, s := range loadScenarios(t) {
		if !slices.Contains(relayedCases, s.name) {
			continue
		}
		format := changeFormats[(i+int(*seed))%len(changeFormats)]
		t.Run(s.name+"/"+format, func(t *testing.T) {
			t.Parallel()
			broker, source := testserver.SharedKafka(t), s.newSource(t, s.flavors[0])
			r := newRelay(t, source, newSink(t, s.flavors[0], ""), broker.URL(broker.NewTopic(t, 2, "max.message.bytes=30000000")), format)
			maps.Copy(r.producer.keys, s.keys)
			r.producer.set("sink.onLossyValue", "convert") // the reader gets from a header what a body cannot show
			s.play(t, source, func() { r.sync(t) })
		})
	}
}

func TestKafkaPreflightAndLimits(t *testing.T) {
	t.Parallel()
	broker, source := testserver.SharedKafka(t), newSource(t, "mariadb", theatre)
	r := newRelay(t, source, newSink(t, "mariadb", theatre), broker.URL(broker.NewTopic(t, 2)), "canal")
	r.producer.start(t, "check").expectExit(t, 0)
	r.consumer.start(t, "check").expectExit(t, 1, "holder", "to_party", "partition")

	source = newSource(t, "mariadb", "CREATE TABLE page (id INT PRIMARY KEY, body LONGTEXT)")
	r = newRelay(t, source, newSink(t, "mariadb", ""), broker.URL(broker.NewTopic(t, 1)), "maxwell")
	r.sync(t)
	source.exec(t, "INSERT INTO page VALUES (7, REPEAT('x', 2000000))")
	r.producer.refuses(t, "page", "id=7", "too large", "1.9 MiB", "max.message.bytes")
}

func TestDemo(t *testing.T) {
	// Not in parallel: its diagnosis is of this machine, as it is.
	spawn(t, t.TempDir(), "demo").expectExit(t, 0, "evidence:", "millrace set demo", "the copy is right")
}

// TestRepeatedMessagesDoNoHarm makes the producer send a stretch twice, by taking its checkpoint back.
func TestRepeatedMessagesDoNoHarm(t *testing.T) {
	t.Parallel()
	broker, source := testserver.SharedKafka(t), newSource(t, "mariadb", theatre+"INSERT INTO party VALUES (1), (2)")
	sink := newSink(t, "mariadb", theatre+"DELETE FROM seat; DELETE FROM scan; DELETE FROM till")
	r := newRelay(t, source, sink, broker.URL(broker.NewTopic(t, 1)), "debezium")
	r.producer.set("source.cascades", "ignore")
	r.sync(t)
	state, saved := filepath.Join(r.producer.dir, "state"), filepath.Join(t.TempDir(), "state")
	if err := os.CopyFS(saved, os.DirFS(state)); err != nil {
		t.Fatal(err)
	}
	source.exec(t, `INSERT INTO guest VALUES (1, 1), (2, 2); UPDATE guest SET id = 3 WHERE id = 2; DELETE FROM party WHERE id = 1;
		INSERT INTO scan VALUES (1, 1), (1, 1)`)
	r.sync(t)
	if err := errors.Join(os.RemoveAll(state), os.Rename(saved, state)); err != nil {
		t.Fatal(err)
	}
	source.exec(t, "INSERT INTO guest VALUES (4, 2); INSERT INTO scan VALUES (1, 1)")
	r.sync(t)
}
