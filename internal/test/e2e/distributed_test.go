package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

// awaitSpread waits until the nodes have so many partitions each, and every one of those is being read.
func (n *node) awaitSpread(t testing.TB, name string, want ...int) {
	t.Helper()
	n.await(t, func() error {
		status, err := n.status(name)
		if got := partitionsOf(status); !slices.Equal(got, want) || !slices.Contains([]string{"streaming", "idle", "paused"}, string(status.State)) {
			return fmt.Errorf("task %s is %s with partitions %v, want %v: %s %w", name, status.State, got, want, status.Error, err)
		}
		return nil
	})
}

func queueTask(t testing.TB, name, source, sink string) *task {
	return &task{name: name, dir: t.TempDir(), keys: map[string]any{
		"name": name, "source.url": source, "source.format": "json", "source.table": "clicks", "sink.url": sink, "coordinator.distributed": true,
	}}
}

func TestDistributedTasksWriteEveryRowOnce(t *testing.T) {
	t.Parallel()
	const regions, perRound = 4, 100
	broker, postgres, files := testserver.SharedKafka(t), newPostgresSink(t, testserver.SharedPostgres(t)), lake(t.TempDir())
	c, topic := startCluster(t, 2, "--allow-dir", string(files)), broker.NewTopic(t, 6)
	tasks := []*task{
		queueTask(t, "rows", broker.URL(topic), postgres.url()),
		queueTask(t, "files", broker.URL(topic), files.url()).set("sink.partitionBy", []string{"region", "dt=day(at)"}).set("sink.flushIntervalMs", 1000),
	}
	count, stopping := 0, make(chan struct{})
	var producer sync.WaitGroup
	producer.Go(func() {
		for ; ; count += perRound {
			select {
			case <-stopping:
				return
			case <-time.After(30 * time.Millisecond):
				produceClicks(t, broker, topic, count, count+perRound, regions)
			}
		}
	})
	stopLoad := sync.OnceFunc(func() {
		close(stopping)
		producer.Wait()
	})
	defer stopLoad()
	asked := c.nodes[0]
	each := func(do func(*task)) {
		for _, k := range tasks {
			do(k)
		}
	}
	spread := func(after string, want ...int) {
		t.Helper()
		began := time.Now()
		each(func(k *task) { asked.awaitSpread(t, k.name, want...) })
		t.Logf("%s: spread after %.1f s", after, time.Since(began).Seconds())
	}
	each(func(k *task) { asked.submit(t, k).expectExit(t, 0) })
	spread("the start", 3, 3)
	third := c.grow(t)
	spread("a join", 2, 2, 2)
	c.nodes[1].kill()
	third.signal(t, syscall.SIGSTOP)
	spread("a kill and a freeze", 6)
	third.signal(t, syscall.SIGCONT)
	c.nodes[1].launch(t)
	spread("their return", 2, 2, 2)
	asked.do(t, "metrics", "rows").expectExit(t, 0, "NODE "+third.address)
	asked.do(t, "failovers", "rows").expectExit(t, 0, "partitions moved from "+third.address)

	each(func(k *task) { asked.do(t, "set", k.name, "coordinator.distributed=false").expectExit(t, 0) })
	each(func(k *task) { c.owner(t, asked, k.name, nil) })
	each(func(k *task) { asked.do(t, "set", k.name, "coordinator.distributed=true").expectExit(t, 0) })
	spread("a merge and a split", 2, 2, 2)
	if _, err := broker.Admin.UpdatePartitions(t.Context(), 8, topic); err != nil {
		t.Fatal(err)
	}
	third.stop(t, syscall.SIGTERM)
	spread("new partitions and a SIGTERM", 4, 4)
	time.Sleep(time.Second)
	stopLoad()

	want := fmt.Sprintf("%d %[1]d %d", count, count-3000)
	asked.await(t, func() error {
		return postgres.answers(t, "SELECT count(*) || ' ' || count(DISTINCT n) || ' ' || count(campaign) FROM clicks", want)
	})
	asked.awaitState(t, "files", "idle")
	each(func(k *task) { asked.do(t, "stop", k.name).expectExit(t, 0) })
	files.expectClicks(t, count, regions)
}

// sendTo sends texts to partitions. Each is a value, or a key, a tab and a value. An empty value is a tombstone.
func sendTo(t testing.TB, broker *testserver.Kafka, topic string, texts map[int32][]string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var records []*kgo.Record
	for partition, list := range texts {
		for _, text := range list {
			r := &kgo.Record{Partition: partition}
			if key, value, keyed := strings.Cut(text, "\t"); keyed {
				r.Key, text = []byte(key), value
			}
			if text != "" {
				r.Value = []byte(text)
			}
			records = append(records, r)
		}
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func TestLanesNeverNarrowEachOthersColumns(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	c, topic := startCluster(t, 2), broker.NewTopic(t, 4)
	asked, k := c.nodes[0], queueTask(t, "shapes", broker.URL(topic), sink.url()).set("source.key", "n")
	asked.submit(t, k).expectExit(t, 0)
	all := map[int32][]string{}
	for p := range int32(4) {
		all[p] = []string{fmt.Sprintf(`{"n": %d, "v": 7, "own%[1]d": 1}`, p)}
	}
	sendTo(t, broker, topic, all)
	sink.await(t, "SELECT SUM(own0) + SUM(own1) + SUM(own2) + SUM(own3) FROM clicks", "4")
	// Each partition worker but the first remembers v as an integer.
	sendTo(t, broker, topic, map[int32][]string{0: {`{"n": 10, "v": "007"}`}})
	sink.await(t, "SELECT COUNT(*) FROM clicks", "5")
	sendTo(t, broker, topic, map[int32][]string{1: {`{"n": 11, "v": 1.5}`}, 2: {`{"n": 12, "v": false}`}, 3: {`{"n": 13, "v": "x"}`}})
	sink.await(t, "SELECT GROUP_CONCAT(v ORDER BY n) FROM clicks", "7,7,7,7,007,1.5,false,x")
	if failovers := asked.do(t, "failovers", k.name).expectExit(t, 0).output(); strings.Contains(failovers, "error") {
		t.Error(failovers)
	}

	asked.do(t, "stop", k.name).expectExit(t, 0)
	asked.do(t, "reset", k.name).expectExit(t, 0)
	sink.exec(t, "DELETE FROM clicks")
	asked.do(t, "start", k.name).expectExit(t, 0)
	sink.await(t, "SELECT COUNT(*) FROM clicks", "8")

	addPartitions(t, broker, topic, 5)
	sendTo(t, broker, topic, map[int32][]string{4: {`{"n": 12, "v": "moved"}`}})
	if status := asked.awaitState(t, k.name, "failed"); !strings.Contains(status.Error, "keys have moved") {
		t.Error(status.Error)
	}
	asked.do(t, "set", k.name, "coordinator.distributed=false").expectExit(t, 0)
	sink.await(t, "SELECT v FROM clicks WHERE n = 12", "moved")
	asked.awaitState(t, k.name, "idle")
	asked.do(t, "set", k.name, "coordinator.distributed=true").expectExit(t, 0)
	asked.awaitSpread(t, k.name, 2, 3)
	sendTo(t, broker, topic, map[int32][]string{4: {`{"n": 12, "v": "apart"}`}})
	sink.await(t, "SELECT v FROM clicks WHERE n = 12", "apart")
}

func TestKeysThatMovedBeforeADistributedTaskBeganKeepTheirOrder(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	asked, topic := startCluster(t, 2).nodes[0], broker.NewTopic(t, 3)
	// Keys 1 and 2 swap the old partitions just before the third comes into use, so no order of whole partitions is right.
	for _, messages := range []map[int32][]string{
		{0: {`{"n": 1, "v": "old"}`}, 1: {`{"n": 2, "v": "old"}`}},
		{0: {`{"n": 2, "v": "new"}`}, 1: {`{"n": 1, "v": "new"}`}},
		{2: {`{"n": 3, "v": "new"}`}},
		{0: {`{"n": 4, "v": "apart"}`}},
	} {
		sendTo(t, broker, topic, messages)
		time.Sleep(2 * time.Millisecond) // a message's time counts whole milliseconds
	}
	k := queueTask(t, "moved", broker.URL(topic), sink.url()).set("source.key", "n")
	asked.submit(t, k).expectExit(t, 0)
	asked.awaitSpread(t, k.name, 1, 2)
	sink.await(t, "SELECT GROUP_CONCAT(v ORDER BY n) FROM clicks", "new,new,new,apart")
}

func TestWhatCannotBeSplitIsRefused(t *testing.T) {
	t.Parallel()
	broker, asked := testserver.SharedKafka(t), startCluster(t, 1, "--allow-dir", t.TempDir()).nodes[0]
	source, url := newSource(t, "mariadb", oneTable), broker.URL(broker.NewTopic(t, 2))
	asked.submit(t, queueTask(t, "file", url, "sqlite:copy.db").set("badRows", "keep")).expectExit(t, 1, "SQLite", "with badRows: keep, every write")
	r := newRelay(t, source, newSink(t, "mariadb", ""), url, "canal")
	asked.submit(t, r.producer).expectExit(t, 0)
	asked.do(t, "set", r.producer.name, "coordinator.distributed=true").expectExit(t, 1, "only a Kafka topic")

	asked.submit(t, r.consumer.set("coordinator.distributed", true)).expectExit(t, 0)
	r.sink.await(t, "SELECT COUNT(*) FROM t", "2")
	source.exec(t, "TRUNCATE t; INSERT INTO t VALUES (5, 5), (6, 6), (7, 7)")
	if status := asked.awaitState(t, r.consumer.name, "failed"); !strings.Contains(status.Error, "coordinator.distributed=false") {
		t.Error(status.Error)
	}
	asked.do(t, "set", r.consumer.name, "coordinator.distributed=false").expectExit(t, 0)
	r.sink.await(t, "SELECT SUM(id) FROM t", "18")
	asked.awaitState(t, r.consumer.name, "idle")
	asked.do(t, "set", r.consumer.name, "coordinator.distributed=auto").expectExit(t, 0)
	asked.do(t, "set", r.consumer.name, "coordinator.distributed=true").expectExit(t, 0)
	source.exec(t, "INSERT INTO t VALUES (8, 8)")
	r.sink.await(t, "SELECT SUM(id) FROM t", "26")
}

func TestATruncateVoidsWhatLanesHaveSent(t *testing.T) {
	t.Parallel()
	broker, asked := testserver.SharedKafka(t), startCluster(t, 1).nodes[0]
	source, first, second := newSource(t, "mariadb", oneTable), broker.URL(broker.NewTopic(t, 1)), broker.NewTopic(t, 1)
	r := newRelay(t, source, newSink(t, "mariadb", ""), first, "canal")
	hop := newTask(t, source, topic(broker.URL(second))).set("source.url", first).set("source.format", "canal").set("sink.format", "canal")
	reader, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(second))
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	read := func(count int) (messages []*message.Message) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for len(messages) < count {
			for _, got := range reader.PollRecords(ctx, count-len(messages)).Records() {
				m := new(message.Message)
				for _, header := range got.Headers {
					m.Headers = append(m.Headers, message.Header{Key: header.Key, Value: header.Value})
				}
				messages = append(messages, m)
			}
			if ctx.Err() != nil {
				t.Fatalf("%d of %d messages came", len(messages), count)
			}
		}
		return messages
	}
	r.producer.catchUp(t)
	asked.submit(t, hop.set("coordinator.distributed", true)).expectExit(t, 0)
	before := read(2)[1]
	asked.do(t, "set", hop.name, "coordinator.distributed=false").expectExit(t, 0)
	source.exec(t, "TRUNCATE t")
	r.producer.catchUp(t)
	truncate := read(1)[0]
	for truncate.Header(message.HeaderTruncate) == nil {
		truncate = read(1)[0]
	}
	asked.do(t, "set", hop.name, "coordinator.distributed=true").expectExit(t, 0)
	source.exec(t, "INSERT INTO t VALUES (5, 5)")
	r.producer.catchUp(t)
	after := read(1)[0]

	// A reader of several partitions may meet the truncate first.
	var sieve message.Sieve
	table := record.TableName{DB: source.Name, Name: "t"}
	if first, err := sieve.Truncate(truncate, table); !first || !sieve.Void(before, table) || sieve.Void(after, table) {
		t.Errorf("the truncate of run %s must void %s, and not %s: %v",
			truncate.Header(message.HeaderRun), before.Header(message.HeaderRun), after.Header(message.HeaderRun), err)
	}
}

// BenchmarkThreeNodes drains a backlog into a distant PostgreSQL with four workers on each node: on one node, and on three.
func BenchmarkThreeNodes(b *testing.B) {
	const messages = 240_000
	broker, postgres := testserver.SharedKafka(b), testserver.SharedPostgres(b)
	link, speed := testserver.NewLink(b, postgres.Addr(), 20*time.Millisecond), map[int]float64{}
	for _, size := range []int{1, 3} {
		c, topic, sink := startCluster(b, size), broker.NewTopic(b, 6), newPostgresSink(b, postgres)
		k := queueTask(b, "far", broker.URL(topic), strings.Replace(sink.url(), postgres.Addr(), link.Address, 1)).set("source.key", "n").
			set("sink.workerNum", 4).set("coordinator.shuffleMaxBatchSize", 128).set("coordinator.autoTune", false).set("coordinator.distributed", size > 1)
		asked := c.nodes[0]
		drained := func(want int) {
			asked.await(b, func() error { return sink.answers(b, "SELECT count(*) FROM clicks", fmt.Sprint(want)) })
		}
		produceClicks(b, broker, topic, 3000, 4000, 3)
		if asked.submit(b, k).expectExit(b, 0); size > 1 {
			asked.awaitSpread(b, k.name, 2, 2, 2)
		}
		drained(1000)
		asked.do(b, "pause", k.name).expectExit(b, 0)
		produceClicks(b, broker, topic, 4000, 4000+messages, 3)
		began := time.Now()
		asked.do(b, "resume", k.name).expectExit(b, 0)
		drained(1000 + messages)
		speed[size] = messages / time.Since(began).Seconds()
		b.ReportMetric(speed[size], fmt.Sprintf("rows/s@%d", size))
		asked.do(b, "stop", k.name).expectExit(b, 0)
	}
	b.ReportMetric(speed[3]/speed[1], "ratio")
}
