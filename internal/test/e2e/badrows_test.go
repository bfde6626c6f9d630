package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

const (
	wideTables = `
		CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), code INT UNIQUE);
		CREATE TABLE note (n INT, name VARCHAR(20));`
	widenSink = "ALTER TABLE item MODIFY name VARCHAR(20); ALTER TABLE note MODIFY name VARCHAR(20)"
)

// narrowTask returns a task whose sink takes names of five characters at most.
func narrowTask(t *testing.T, flavor, rows string, merge bool) (*task, database, database) {
	source, sink := newSource(t, flavor, wideTables+rows), newSink(t, flavor, strings.ReplaceAll(wideTables, "(20)", "(5)"))
	return newTask(t, source, sink).set("coordinator.hotKeyMerge", merge), source, sink
}

func mergedAndOrdered(t *testing.T, test func(t *testing.T, flavor string, merge bool)) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		for name, merge := range map[string]bool{"merge": true, "ordered": false} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, flavor, merge)
			})
		}
	})
}

func (k *task) badRows(t *testing.T, verb string, flags ...string) *process {
	t.Helper()
	return spawn(t, k.dir, slices.Concat([]string{"bad-rows"}, strings.Fields(verb), []string{k.writeFile(t), "--state", "state"}, flags)...)
}

// waitingRows returns the table and the key of each row that waits.
func (k *task) waitingRows(t *testing.T) string {
	t.Helper()
	var rows []struct{ Table, Key, State string }
	if err := json.Unmarshal(k.badRows(t, "", "--json").expectExit(t, 0).stdout.Bytes(), &rows); err != nil {
		t.Fatal(err)
	}
	var waiting []string
	for _, row := range rows {
		if _, table, _ := strings.Cut(row.Table, "."); row.State == "waiting" {
			waiting = append(waiting, strings.TrimSpace(table+" "+row.Key))
		}
	}
	slices.Sort(waiting)
	return strings.Join(waiting, ", ")
}

func (k *task) expectWaiting(t *testing.T, want string) {
	t.Helper()
	if got := k.waitingRows(t); got != want {
		t.Fatalf("waiting: %q, want %q", got, want)
	}
}

func TestBadRowStopsTheTaskAndItsWholeTransaction(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		task, source, sink := narrowTask(t, flavor, "INSERT INTO item VALUES (1, 'a', 1), (2, 'far too long', 2)", false)
		task.refuses(t, "item, row id=2", "the import at", "too long for column", "badRows: keep")
		source.exec(t, "DELETE FROM item WHERE id = 2")
		task.catchUp(t)

		file, _ := source.logEnd(t)
		source.exec(t, "INSERT INTO item VALUES (3, 'c', 3), (4, 'd', 4), (5, 'far too long', 5), (6, 'f', 6)")
		task.refuses(t, "item, row id=5", file+":", "too long for column")
		sink.expect(t, "SELECT id FROM item", "1")
		sink.exec(t, widenSink)
		task.sync(t)
	})
}

func TestBadRowsAreKeptSupersededAndReplayed(t *testing.T) {
	mergedAndOrdered(t, func(t *testing.T, flavor string, merge bool) {
		task, source, sink := narrowTask(t, flavor, `
			INSERT INTO item VALUES (1, 'a', 1), (2, 'imported', 2), (3, 'imported', 3), (4, 'imported', 4), (5, 'e', 5);
			INSERT INTO note VALUES (1, 'a'), (2, 'imported'), (2, 'imported'), (3, 'imported')`, merge)
		task.set("badRows", "keep").catchUp(t)
		task.expectWaiting(t, "item id=2, item id=3, item id=4, note, note, note")
		source.exec(t, `
			UPDATE item SET name = 'b' WHERE id = 2; DELETE FROM item WHERE id = 3;
			UPDATE item SET name = 'streamed', code = 7 WHERE id = 1; INSERT INTO item VALUES (6, 'f', 1);
			UPDATE item SET id = 8, name = 'streamed' WHERE id = 5;
			DELETE FROM note WHERE n = 2 LIMIT 1; UPDATE note SET name = 'c' WHERE n = 3; UPDATE note SET name = 'streamed' WHERE n = 1`)
		task.catchUp(t)
		task.expectWaiting(t, "item id=1, item id=4, item id=8, note, note")
		sink.expect(t, "SELECT id, name FROM item ORDER BY id", "2 b, 6 f")
		task.start(t, "status", "--json").expectExit(t, 0, `"badRows": 5`)
		task.badRows(t, "", "--values").expectExit(t, 0, `"name":"streamed"`)

		task.badRows(t, "replay").expectExit(t, 1, "too long for column", "5 of 5 rows are still bad")
		sink.exec(t, "ALTER TABLE item MODIFY name VARCHAR(20)")
		task.badRows(t, "replay").expectExit(t, 1, "2 of 5 rows are still bad")

		sink.exec(t, widenSink)
		run := task.start(t, "run")
		task.awaitState(t, run, "idle")
		task.badRows(t, "replay").expectExit(t, 0, "replayed")
		run.stop(t, syscall.SIGTERM)
		task.expectWaiting(t, "")
		task.sync(t)
	})
}

func TestBadRowsLimitDropAndReset(t *testing.T) {
	t.Parallel()
	task, source, sink := narrowTask(t, "mysql", "", false)
	task.set("badRows.action", "keep").set("badRows.limit", 2).catchUp(t)
	source.exec(t, "INSERT INTO item VALUES (1, 'far too long', 1), (2, 'far too long', 2), (3, 'far too long', 3)")
	task.refuses(t, "id=3", "badRows.limit")
	task.badRows(t, "drop").expectExit(t, 2, "--all")
	task.badRows(t, "drop", "--id", "9").expectExit(t, 2, "no bad row 9")
	task.badRows(t, "drop", "--id", "1").expectExit(t, 0, "dropped")
	source.exec(t, "UPDATE item SET name = 'a' WHERE id = 1")
	task.catchUp(t)
	sink.expect(t, "SELECT id, name FROM item", "1 a")
	task.expectWaiting(t, "item id=2, item id=3")
	task.start(t, "reset").expectExit(t, 0)
	task.badRows(t, "").expectExit(t, 0, "no bad rows")
}

func TestEachKindOfRefusedValueIsABadRow(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source := newSource(t, flavor, "CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin)")
		sink := newSink(t, flavor, `
			CREATE TABLE t (id INT PRIMARY KEY, n TINYINT NOT NULL, s VARCHAR(9) CHARSET latin1 COLLATE latin1_bin);
			CREATE TRIGGER unlucky BEFORE INSERT ON t FOR EACH ROW IF NEW.n = 13 THEN SIGNAL SQLSTATE '45000'; END IF`)
		insert := func(base int) {
			source.exec(t, fmt.Sprintf("INSERT INTO t VALUES (%d1, 1, ''), (%[1]d2, 300, ''), (%[1]d3, NULL, ''), (%[1]d4, 13, ''), (%[1]d5, 1, _utf8mb4 x'F09F9880')", base))
		}
		insert(1)
		task := newTask(t, source, sink).set("badRows", "keep")
		task.catchUp(t)
		insert(2)
		task.catchUp(t)
		task.expectWaiting(t, "t id=12, t id=13, t id=14, t id=15, t id=22, t id=23, t id=24, t id=25")
		sink.expect(t, "SELECT id FROM t ORDER BY id", "11, 21")
	})
}

func TestBadRowsSurviveKills(t *testing.T) {
	mergedAndOrdered(t, func(t *testing.T, flavor string, merge bool) {
		name := "IF(n % 9 = 0, 'far too long', 'ok')"
		task, source, sink := narrowTask(t, flavor, fmt.Sprintf(
			"INSERT INTO item SELECT n, %s, n FROM %s; INSERT INTO note SELECT n DIV 2, %[1]s FROM %[2]s", name, numbers(200)), merge)
		task.set("badRows", "keep").set("source.sliceBatchSize", 50)
		random := rand.New(rand.NewPCG(*seed, 2))
		for kill := range 6 {
			if kill == 2 {
				task.catchUp(t)
			}
			var script strings.Builder
			for range 25 {
				id, name := 1+random.IntN(200), []string{"far too long", "other", "ok"}[random.IntN(3)]
				fmt.Fprintf(&script, `BEGIN; UPDATE item SET name = '%s', code = -code WHERE id = %d; UPDATE note SET name = '%[1]s' WHERE n = %[2]d DIV 2;
					UPDATE IGNORE item SET id = id + 1000 WHERE id = %[2]d + 8; DELETE FROM note WHERE n = %[2]d LIMIT 1; COMMIT;`, name, id)
			}
			source.exec(t, script.String())
			run := task.start(t, "run")
			time.Sleep(time.Duration(100+random.IntN(500)) * time.Millisecond)
			run.expectRunning(t)
			run.kill()
		}
		task.catchUp(t)
		bad := source.Server.Rows(t, source.Name, "SELECT CONCAT('item id=', id) AS r FROM item WHERE name = 'far too long' "+
			"UNION ALL SELECT 'note' FROM note WHERE name = 'far too long'")
		task.expectWaiting(t, strings.Join(slices.Sorted(slices.Values(slices.Concat(bad...))), ", "))
		sink.exec(t, widenSink)
		task.badRows(t, "replay").expectExit(t, 0)
		task.sync(t)
	})
}

func TestBadMessagesAndRowsTooLargeForATopicAreReplayed(t *testing.T) {
	t.Parallel()
	broker := testserver.SharedKafka(t)
	source := newSource(t, "mysql", `CREATE TABLE page (id INT PRIMARY KEY, body LONGTEXT);
		INSERT INTO page VALUES (1, 'one'), (2, REPEAT('x', 2000000))`)
	r := newRelay(t, source, newSink(t, "mysql", ""), broker.URL(broker.NewTopic(t, 1)), "canal")
	r.producer.set("badRows", "keep").catchUp(t)
	source.exec(t, "INSERT INTO page VALUES (3, REPEAT('x', 2000000)), (4, 'four')")
	r.producer.catchUp(t)
	r.producer.expectWaiting(t, "page id=2, page id=3")
	r.producer.badRows(t, "replay").expectExit(t, 1, "too large")
	r.producer.set("transforms", []rule{{"tables": "page", "mask": rule{"body": "null"}}})
	r.producer.badRows(t, "replay").expectExit(t, 0, "replayed")

	r.consumer.set("source.format", "maxwell").refuses(t, "partition 0, offset 0", "badRows: keep")
	r.consumer.set("badRows", "keep").catchUp(t)
	r.consumer.badRows(t, "replay").expectExit(t, 1, "4 of 4 rows are still bad")
	r.consumer.set("source.format", "canal").badRows(t, "replay").expectExit(t, 0)
	r.sink.expect(t, "SELECT * FROM page ORDER BY id", "1 one, 2 NULL, 3 NULL, 4 four")
	source.exec(t, "DELETE FROM page WHERE id = 1")
	r.producer.catchUp(t)
	r.consumer.catchUp(t)
	r.sink.expect(t, "SELECT id FROM page ORDER BY id", "2, 3, 4")
}

func TestRefusedRowsAreNotCountedAsApplied(t *testing.T) {
	mergedAndOrdered(t, func(t *testing.T, flavor string, merge bool) {
		task, source, _ := narrowTask(t, flavor, "INSERT INTO item VALUES (1, 'a', 1), (2, 'imported', 2)", merge)
		run := task.set("badRows", "keep").start(t, "run")
		task.awaitState(t, run, "idle")
		source.exec(t, "INSERT INTO item VALUES (3, 'streamed', 3), (4, 'd', 4), (5, 'streamed', 5)")
		run.await(t, func() error {
			return task.start(t, "status", "--json").ended().lacks(`"badRows": 3`, `"state": "idle"`)
		})
		if shown := task.start(t, "status", "--json").expectExit(t, 0).output(); strings.Count(shown, `"rowsApplied": 2,`) != 2 {
			t.Errorf("the task and its table should each count two rows: %s", shown)
		}
	})
}
