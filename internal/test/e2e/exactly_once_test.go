package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// committedEvents counts the Canal messages that a read_committed consumer gets, by table, type and id.
type committedEvents struct {
	client *kgo.Client
	counts map[string]int
}

func (c *committedEvents) reach(ctx context.Context, event string) error {
	for c.counts[event] == 0 {
		polling, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		fetches := c.client.PollFetches(polling)
		cancel()
		if fetches.NumRecords() == 0 {
			return fmt.Errorf("%q has not arrived", event)
		}
		for _, r := range fetches.Records() {
			var m struct {
				Table, Type string
				Data        []struct{ ID string }
			}
			if err := json.Unmarshal(r.Value, &m); err != nil {
				return err
			}
			key := m.Table + " " + m.Type
			if len(m.Data) > 0 {
				key += " " + m.Data[0].ID
			}
			c.counts[key]++
		}
	}
	return nil
}

// TestExactlyOnceIntoKafka kills a task in its import and its stream, deletes its state folder each time, and lets a second
// process take over from a frozen one.
func TestExactlyOnceIntoKafka(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	broker := testserver.SharedKafka(t)
	source := newSource(t, "mariadb", fmt.Sprintf(`CREATE TABLE item (id INT PRIMARY KEY); CREATE TABLE keyless (id INT);
		CREATE TABLE live (id INT PRIMARY KEY); CREATE TABLE scratch (id INT PRIMARY KEY);
		INSERT INTO item SELECT seq FROM seq_1_to_%d; INSERT INTO keyless SELECT id FROM item`, rows))
	name := broker.NewTopic(t, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	events := &committedEvents{client, map[string]int{}}
	await := func(run *process, event string) {
		run.await(t, func() error { return events.reach(t.Context(), event) })
	}
	k := newTask(t, source, topic(broker.URL(name))).set("sink.format", "canal").set("sink.exactlyOnce", true).
		set("source.sliceBatchSize", 500).set("coordinator.throttleRps", 10_000)
	kill := func(run *process) {
		run.kill()
		if err := os.RemoveAll(filepath.Join(k.dir, ".millrace")); err != nil {
			t.Fatal(err)
		}
	}
	run := k.start(t, "run")
	await(run, "item INSERT 1")
	kill(run)
	delete(k.keys, "coordinator.throttleRps")
	k.catchUp(t)

	db, err := source.Server.Open(source.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var load sync.WaitGroup
	loading, stopLoad := context.WithCancel(t.Context())
	defer load.Wait()
	defer stopLoad()
	inserted := 0
	load.Go(func() {
		for ; loading.Err() == nil; time.Sleep(2 * time.Millisecond) {
			inserted++
			if _, err := db.Exec("INSERT INTO live VALUES (?)", inserted); err != nil {
				t.Error(err)
			}
		}
	})
	random, markers := rand.New(rand.NewPCG(*seed, 3)), 0
	streaming := func(k *task) *process {
		markers++
		source.exec(t, fmt.Sprintf("ALTER TABLE scratch ADD c%d INT; INSERT INTO scratch (id) VALUES (%[1]d)", markers))
		run := k.start(t, "run")
		await(run, fmt.Sprint("scratch INSERT ", markers))
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		return run
	}
	for range 3 {
		kill(streaming(k))
	}
	frozen, elsewhere := streaming(k), *k
	elsewhere.dir = t.TempDir()
	signal := func(signal syscall.Signal) {
		if err := frozen.command.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
	}
	signal(syscall.SIGSTOP)
	run = streaming(&elsewhere)
	signal(syscall.SIGCONT)
	frozen.expectExit(t, 1, "taken over")
	run.stop(t, syscall.SIGTERM)
	stopLoad()
	load.Wait()

	source.exec(t, "TRUNCATE live; INSERT INTO item VALUES (0)")
	k.set("sink.exactlyOnce", false).catchUp(t)
	eventually(t, func() error { return events.reach(t.Context(), "item INSERT 0") })
	want := map[string]int{"scratch ALTER": markers, "live TRUNCATE": 1}
	for table, count := range map[string]int{"item": rows, "keyless": rows, "live": inserted, "scratch": markers} {
		for id := range count {
			want[fmt.Sprint(table, " INSERT ", id+1)] = 1
		}
	}
	for event, count := range want {
		if events.counts[event] != count {
			t.Fatalf("%q arrived %d times, want %d", event, events.counts[event], count)
		}
	}
}
