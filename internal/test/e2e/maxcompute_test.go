package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/test/testserver"
)

// killPoint holds back the double's answer to one call, so that the process dies at a known step of a flush.
type killPoint struct {
	op maxcomputetest.Op
	// carriedOut says whether the call still takes effect.
	carriedOut bool
}

func (p killPoint) kill(t *testing.T, server *maxcomputetest.Server, k *task) {
	t.Helper()
	// The second call finds a flush that is partly done.
	fatal := server.Calls(p.op) + 2
	reached, dead := make(chan struct{}), make(chan struct{})
	defer close(dead)
	server.Script(func(op maxcomputetest.Op, nth int) maxcomputetest.Fault {
		if op != p.op || nth != fatal {
			return throttleSome(op, nth)
		}
		close(reached)
		if <-dead; p.carriedOut {
			return maxcomputetest.LostReply
		}
		return maxcomputetest.Internal
	})
	run := k.start(t, "run")
	run.await(t, func() error {
		select {
		case <-reached:
			return nil
		default:
			return fmt.Errorf("no second %s yet", p.op)
		}
	})
	run.kill()
}

func throttleSome(op maxcomputetest.Op, nth int) maxcomputetest.Fault {
	if op != maxcomputetest.Describe && op != maxcomputetest.Poll && nth%7 == 0 {
		return maxcomputetest.Throttled
	}
	return maxcomputetest.Fault{}
}

func TestKafkaIntoMaxComputeUnderKills(t *testing.T) {
	t.Parallel()
	const regions, perRound = 4, 1200
	for tunnel, points := range map[string][]killPoint{
		"batch": {
			{maxcomputetest.Commit, true}, {maxcomputetest.PutBlock, true}, {maxcomputetest.Commit, false},
			{maxcomputetest.ReloadUpload, false}, {maxcomputetest.BeginUpload, true},
		},
		"streaming": {{maxcomputetest.PutPack, true}, {maxcomputetest.BeginStream, true}, {maxcomputetest.PutPack, false}},
	} {
		t.Run(tunnel, func(t *testing.T) {
			t.Parallel()
			broker, server := testserver.SharedKafka(t), maxcomputetest.Start(t)
			topic := broker.NewTopic(t, 3)
			k := newClickTask(t, broker.URL(topic), "").set("sink.url", server.URL("region="+maxcomputetest.Region)).
				set("sink.tunnel", tunnel).set("sink.slotNum", 3).set("sink.flushIntervalMs", 100)
			count := 0
			for _, point := range points {
				produceClicks(t, broker, topic, count, count+perRound, regions)
				count += perRound
				point.kill(t, server, k)
			}
			server.Script(throttleSome)
			if run := k.catchUp(t); run.says("s3cret") {
				t.Errorf("the secret shows:\n%s", run.tail())
			}

			rows, seen := server.Rows("clicks"), map[int64]bool{}
			for _, row := range rows {
				n := row["n"].(int64)
				seen[n] = true
				if row["region"] != fmt.Sprint("r", n%regions) || row["dt"] != fmt.Sprint("2026-01-0", 1+n%2) ||
					row["page"] != fmt.Sprintf("/items/%x", n*7919) || (row["campaign"] == "spring") != (n >= 3000) {
					t.Fatalf("a row reads %v", row)
				}
			}
			if len(seen) != count || tunnel == "batch" && len(rows) != count {
				t.Errorf("the table has %d rows, with %d of the %d numbers", len(rows), len(seen), count)
			}
			if got, want := server.Definition("clicks"), "n bigint, at string, page string, campaign string | region string, dt string"; got != want {
				t.Errorf("the table is %s, want %s", got, want)
			}
			if server.Refusals("FlowExceeded") == 0 {
				t.Error("nothing was throttled")
			}
		})
	}
}

// ledger and ledgerChanges are a history for the sinks that write DataWorks' change log.
const (
	ledger = `CREATE TABLE entry (id INT PRIMARY KEY, amount DECIMAL(10,2), note VARCHAR(20) CHARSET latin1);
		INSERT INTO entry VALUES (9, 9, 'truncated');`
	ledgerChanges = `TRUNCATE entry; INSERT INTO entry VALUES (1, 1.25, 'a'), (2, 2.25, 'b'), (3, 3.25, 'c');
		UPDATE entry SET note = 'é' WHERE id = 1; DELETE FROM entry WHERE id = 2; UPDATE entry SET id = 4 WHERE id = 3;
		ALTER TABLE entry ADD paid INT; INSERT INTO entry VALUES (5, -0.05, NULL, 1)`
)

// expectLedger folds a change log in the order of its sequence ids, as the manual says.
func expectLedger(t *testing.T, log []map[string]any) {
	t.Helper()
	order := func(row map[string]any) string { return fmt.Sprint(row["_sequence_id_"], " ", row["_after_image_"]) }
	slices.SortFunc(log, func(a, b map[string]any) int { return strings.Compare(order(a), order(b)) })
	state := map[string]string{}
	for _, row := range log {
		switch id := fmt.Sprint(row["id"]); {
		case row["_operation_type_"] == "T":
			clear(state)
		case row["_after_image_"] == "Y":
			state[id] = fmt.Sprintf("%v %v %v", row["amount"], row["note"], row["paid"])
		default:
			delete(state, id)
		}
	}
	want := map[string]string{"1": "1.25 é <nil>", "4": "3.25 c <nil>", "5": "-0.05 <nil> 1"}
	if !maps.Equal(state, want) || log[0]["note"] != "truncated" {
		t.Errorf("the log folds to %v, want %v; it is %v", state, want, log)
	}
}

func TestMySQLIntoMaxCompute(t *testing.T) {
	t.Parallel()
	server, source := maxcomputetest.Start(t), newSource(t, "mysql", ledger+"CREATE TABLE keyed (id INT PRIMARY KEY); INSERT INTO keyed VALUES (1)")
	server.Exec("CREATE TABLE keyed (id BIGINT NOT NULL, PRIMARY KEY (id)) TBLPROPERTIES ('transactional'='true')")
	k := newTask(t, source, topic(server.URL())).set("sink.flushIntervalMs", 100)
	k.start(t, "check", "--set", "sink.changeLog=true").expectExit(t, 1, "table keyed", "Delta table", "rename the table")
	k.catchUp(t)
	source.exec(t, "UPDATE keyed SET id = 2; "+ledgerChanges)
	server.Inject(maxcomputetest.Commit, maxcomputetest.LostReply)
	k.catchUp(t)
	var log []map[string]any
	for _, row := range server.Rows("entry") {
		log = append(log, row)
	}
	expectLedger(t, log)
	if got := fmt.Sprint(server.Rows("keyed")); got != "[map[id:2]]" {
		t.Errorf("the existing Delta table holds %s", got)
	}
}

func TestMySQLIntoDeltaTablesUnderKills(t *testing.T) {
	t.Parallel()
	server, source := maxcomputetest.Start(t), newSource(t, "mysql", `
		CREATE TABLE stock (id BIGINT UNSIGNED PRIMARY KEY, region CHAR(2), amount INT, junk INT);
		INSERT INTO stock VALUES (1, 'eu', 1, 0), (2, 'us', 2, 0), (3, NULL, 3, 0), (18446744073709551615, 'eu', 4, 0)`)
	k := newTask(t, source, topic(server.URL())).set("sink.changeLog", false).set("sink.partitionBy", "region").set("sink.flushIntervalMs", 100)
	expect := func(want ...string) {
		t.Helper()
		server.Script(nil)
		k.catchUp(t)
		var got []string
		for _, row := range server.Rows("stock") {
			got = append(got, fmt.Sprint(row))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("the table holds %v, want %v", got, want)
		}
	}
	killPoint{maxcomputetest.CommitUpsert, true}.kill(t, server, k) // during the import
	server.Script(nil)
	k.catchUp(t)

	source.exec(t, `UPDATE stock SET region = 'us', amount = 10 WHERE id = 1; UPDATE stock SET id = 5 WHERE id = 2;
		DELETE FROM stock WHERE id = 3; UPDATE stock SET amount = amount + 1`)
	killPoint{maxcomputetest.CommitUpsert, false}.kill(t, server, k)
	server.EndUpserts() // a part of the flush is in the table, and the rest is gone
	source.exec(t, "UPDATE stock SET region = 'cn' WHERE id = 1; ALTER TABLE stock ADD paid INT; UPDATE stock SET paid = 1 WHERE id = 5")
	killPoint{maxcomputetest.PutUpserts, true}.kill(t, server, k)
	expect("map[amount:11 id:1 junk:0 region:cn]", "map[amount:3 id:5 junk:0 paid:1 region:us]", "map[amount:5 id:18446744073709551615 junk:0 region:eu]")

	source.exec(t, "TRUNCATE stock; INSERT INTO stock VALUES (7, 'eu', 7, 0, NULL)")
	expect("map[amount:7 id:7 junk:0 region:eu]")
	source.exec(t, `ALTER TABLE stock DROP junk, ADD at DATETIME NOT NULL DEFAULT '2026-01-31 12:00:00', DROP PRIMARY KEY, ADD PRIMARY KEY (id, at);
		INSERT INTO stock VALUES (7, 'eu', 8, NULL, '2026-02-01 00:00:00')`)
	expect("map[amount:7 at:2026-01-31 12:00:00 id:7 region:eu]", "map[amount:8 at:2026-02-01 00:00:00 id:7 region:eu]")
}

func TestDeltaPartitionsNeedOldRowsFromPostgres(t *testing.T) {
	t.Parallel()
	server, postgres := maxcomputetest.Start(t), testserver.SharedPostgres(t)
	p := newFromPostgres(t, postgres, "postgres", `
		CREATE TABLE stock (id int PRIMARY KEY, region text, note text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF stock FOR VALUES FROM (0) TO (9);
		INSERT INTO stock VALUES (1, 'eu', 'a')`)
	k := p.set("sink.url", server.URL()).set("sink.partitionBy", "region")
	k.start(t, "check").expectExit(t, 0) // a change log needs no old partition
	k.set("sink.changeLog", false).refuses(t, "column region", `"stock" REPLICA IDENTITY FULL;`, `"low" REPLICA IDENTITY FULL;`)

	k.set("sink.partitionBy", "area").set("transforms", []rule{{"add": rule{"area": "id % 2"}}}).start(t, "check").expectExit(t, 0)
	k.set("transforms", []rule{{"rename": rule{"region": "area"}, "route": "goods", "mask": rule{"note": rule{"method": "partial"}}}})
	p.exec(t, "ALTER TABLE stock REPLICA IDENTITY FULL")
	k.refuses(t, "column area", `"low" REPLICA IDENTITY FULL;`)

	p.exec(t, "ALTER TABLE low REPLICA IDENTITY FULL")
	k.catchUp(t)
	p.exec(t, "UPDATE stock SET region = 'us'")
	k.catchUp(t)
	// Preflight cannot see this change, and the mask hides that its old row is partial.
	p.exec(t, `ALTER TABLE stock REPLICA IDENTITY DEFAULT; ALTER TABLE low REPLICA IDENTITY DEFAULT; UPDATE stock SET region = 'cn';
		ALTER TABLE stock REPLICA IDENTITY FULL; ALTER TABLE low REPLICA IDENTITY FULL`)
	k.refuses(t, "old value of column area")
	if got := fmt.Sprint(server.Rows("public_goods")); got != "[map[area:us id:1 note:*]]" {
		t.Errorf("the table holds %s", got)
	}
}
