//go:build bench

package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// TestExactlyOnce races sink.exactlyOnce against the same task without it.
func TestExactlyOnce(t *testing.T) {
	const peer = "at least once"
	s, broker := newMySQLShop(t, debeziumTables, 50_000), testserver.StartKafka(t)
	s.Exec(t, database, "CREATE TABLE beat (id INT AUTO_INCREMENT PRIMARY KEY)")
	// The first transaction makes the broker create its transaction log, and its code is not compiled yet.
	newTask(t, s.url(), broker.URL(broker.NewTopic(t, 1)), "sink.exactlyOnce=true").catchUp(t)
	for run := range *runs {
		t.Run(fmt.Sprint(run+1), func(t *testing.T) {
			topics := []string{broker.NewTopic(t, 1), broker.NewTopic(t, 1)}
			without, with := newTask(t, s.url(), broker.URL(topics[0])), newTask(t, s.url(), broker.URL(topics[1]), "sink.exactlyOnce=true")
			theirImport, ourImport := without.catchUp(t), with.catchUp(t)
			s.backlog(t, 10_000)
			theirBacklog, ourBacklog := without.catchUp(t), with.catchUp(t)
			for _, topic := range topics {
				if got, want := digestTopic(t, broker, topic), digestTables(t, s.Rows, database); got != want {
					t.Fatalf("topic %s comes to %s, want %s", topic, got, want)
				}
			}
			record(t, "exactly once: import", peer, 0, theirImport, ourImport)
			record(t, "exactly once: backlog", peer, 0, theirBacklog, ourBacklog)
			record(t, "exactly once: commit to visible, p50", peer, 0, s.timeMessages(t, broker, false), s.timeMessages(t, broker, true))
			s.Exec(t, database, "TRUNCATE beat")
		})
	}
}

// timeMessages measures from sending each commit of a steady load until a read_committed consumer has its message.
func (s shop) timeMessages(t *testing.T, broker *testserver.Kafka, exactlyOnce bool) cost {
	const commits, perSecond = 1000, 200
	topic := broker.NewTopic(t, 1)
	k := newTask(t, s.url(), broker.URL(topic), "mode=incremental", fmt.Sprint("sink.exactlyOnce=", exactlyOnce))
	k.catchUp(t)
	stop := k.follow(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(t, err)
	defer client.Close()
	writer, err := s.Open(database)
	must(t, err)
	defer writer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	insert := func() {
		if _, err := writer.Exec("INSERT INTO beat VALUES ()"); err != nil {
			t.Error(err)
		}
	}
	insert() // its message shows that the task streams
	must(t, client.PollFetches(ctx).Err())
	var waits []float64
	c := measure(t, func(*cost) {
		sent, began := make(chan time.Time, commits), time.Now()
		go func() {
			for i := range commits {
				time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / perSecond)))
				sent <- time.Now()
				insert()
			}
		}()
		for len(waits) < commits {
			fetches := client.PollFetches(ctx)
			must(t, fetches.Err())
			fetches.EachRecord(func(*kgo.Record) { waits = append(waits, time.Since(<-sent).Seconds()) })
		}
	})
	process := stop()
	slices.Sort(waits)
	t.Logf("exactly once %v: p99 %.1f ms", exactlyOnce, 1000*waits[len(waits)*99/100])
	c.seconds, c.own, c.peakMiB = waits[len(waits)/2], process.own, process.peakMiB
	return c
}
