package e2e

import (
	"strconv"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

func TestIncrementalModeSuppliesTheRowsThatItLacks(t *testing.T) {
	t.Parallel()
	const tables = `CREATE TABLE bare (n INT, v INT); INSERT INTO bare VALUES (1, 1), (2, 2);
		CREATE TABLE parent (id INT PRIMARY KEY, a INT, b INT); INSERT INTO parent VALUES (1, 0, 0), (2, 0, 0), (3, 0, 0);
		CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);`
	eachSink(t, routes, "mariadb", tables, func(t *testing.T, source database, k *task) {
		k.set("mode", "incremental").catchUp(t)
		source.exec(t, `UPDATE bare SET v = 5 WHERE n = 1; UPDATE bare SET v = 6 WHERE n = 1; DELETE FROM bare WHERE n = 2;
			INSERT INTO child VALUES (1, 1), (2, 2); DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 7 WHERE id = 2`)
		k.catchUp(t)
		k.expectSink(t, "SELECT * FROM bare", "1 6")
		k.expectSink(t, "SELECT * FROM child", "2 7")
		k.expectSink(t, "SELECT id FROM parent", "7")

		source.exec(t, "SET binlog_row_image = MINIMAL; UPDATE parent SET a = 1 WHERE id = 3")
		k.refuses(t, "lacks the row id=3", "only a part", "resync")
		k.start(t, "resync", "parent").expectExit(t, 0)
		k.catchUp(t)
		k.expectSink(t, "SELECT * FROM parent ORDER BY 1", "3 1 0, 7 0 0")
	})
}

func TestIncrementalModeRefusesACascadeThroughMissingRows(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `CREATE TABLE node (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES node (id) ON DELETE CASCADE);
		INSERT INTO node VALUES (1, NULL), (2, 1)`)
	k := newTask(t, source, newSink(t, "mariadb", "")).set("mode", "incremental")
	k.refuses(t, "cascades pass through it", "full+incremental")
	source.exec(t, "DELETE FROM node")
	k.catchUp(t)
}

func TestRowsRestoredWithoutTheBookkeeping(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "mariadb", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var k *task
			var dump func() (restore func())
			if kind == "postgres" {
				sink := newPostgresSink(t, testserver.SharedPostgres(t))
				k, dump = newTask(t, newSource(t, "mariadb", items), sink), func() func() { return sink.server.Dump(t, sink.name, "public") }
			} else {
				sink := newSink(t, kind, "")
				k, dump = newTask(t, newSource(t, kind, items), sink), func() func() { return sink.Server.Dump(t, sink.Name) }
			}
			const comparing = "comparing sink tables"
			expectComparison := func(want bool) {
				t.Helper()
				if run := k.sync(t); run.says(comparing) != want {
					t.Fatalf("compared: %t, want %t\n%s", !want, want, run.tail())
				}
			}
			k.catchUp(t)
			time.Sleep(time.Second) // MySQL tells a table's age in seconds
			k.source.exec(t, "ALTER TABLE item MODIFY id BIGINT; TRUNCATE item; INSERT INTO item VALUES (1, 'one')")
			expectComparison(false)
			expectComparison(false)

			restore := dump()
			k.source.exec(t, "UPDATE item SET name = 'newer'")
			k.catchUp(t)
			time.Sleep(time.Second)
			restore()
			k.source.exec(t, "ALTER TABLE item ADD n INT") // the task's own change of the table must not hide the restore
			k.refuses(t, ".item", "without the task's bookkeeping", "verify --repair")
			k.refuses(t, "verify --repair")
			k.start(t, "verify", "--repair").expectExit(t, 0)
			expectComparison(true)
			expectComparison(false)

			restore = dump()
			run := k.start(t, "run")
			k.source.exec(t, "UPDATE item SET name = 'newest'")
			k.awaitSame(t, run)
			time.Sleep(time.Second)
			restore()
			k.source.exec(t, "ALTER TABLE item ADD m INT")
			run.expectExit(t, 1, "the rows differ")
		})
	}
}

func TestTableWhoseRowsAreStoredElsewhere(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `CREATE TABLE part (id INT PRIMARY KEY) ENGINE=MyISAM; INSERT INTO part VALUES (1);
		CREATE TABLE whole (id INT PRIMARY KEY) ENGINE=MERGE UNION=(part)`)
	k := route{sqlite: true}.newTask(t, source)
	k.refuses(t, "whole has the engine", "source.exclude")
	k.set("mode", "full").catchUp(t)
	k.expectSink(t, "SELECT id FROM whole", "1")
}

func TestRebuiltTableMayLackItsBadRows(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", items+"INSERT INTO item VALUES (4, 'a\\0b')")
	k := newTask(t, source, newPostgresSink(t, testserver.SharedPostgres(t))).set("badRows", "keep")
	k.catchUp(t)
	k.mustRun(t, "VACUUM FULL item")
	k.catchUp(t).expectExit(t, 0, "comparing sink tables")
}

func TestRowsThatAreRestoredInPlaceAreNoticed(t *testing.T) {
	const script = items + "CREATE TABLE bare (n INT, word VARCHAR(9)); INSERT INTO bare VALUES (1, 'a');"
	eachSQLRoute(t, script, func(t *testing.T, source database, k *task) {
		for _, step := range []struct{ table, change string }{
			{"item", "UPDATE item SET name = 'newer' WHERE id = 1"},
			{"item", "DELETE FROM item WHERE id = 2"},
			{"bare", "INSERT INTO bare VALUES (1, 'b')"},
		} {
			k.mustRun(t, "CREATE TABLE dump AS SELECT * FROM "+step.table)
			source.exec(t, step.change)
			if run := k.catchUp(t); run.says("have changed in the sink") {
				t.Fatal(run.output())
			}
			k.mustRun(t, "DELETE FROM "+step.table, "INSERT INTO "+step.table+" SELECT * FROM dump", "DROP TABLE dump")
			k.refuses(t, "."+step.table, "verify --repair")
			k.start(t, "verify", "--repair").expectExit(t, 0)
		}
		k.sync(t)
	})
}

func TestAKillIsNotTakenForARestore(t *testing.T) {
	const script = items + "CREATE TABLE bare (n INT); INSERT INTO bare VALUES (0);"
	eachSQLRoute(t, script, func(t *testing.T, source database, k *task) {
		const change = "UPDATE item SET name = LEFT(UUID(), 8); UPDATE bare SET n = n + 1"
		source.exec(t, change)
		k.catchUp(t)
		// The kill comes before the next checkpoint, so the sink is newer than the stored samples.
		run := k.start(t, "run")
		source.exec(t, change)
		k.awaitSame(t, run)
		run.kill()
		if run := k.sync(t); run.says("have changed in the sink") {
			t.Fatal(run.output())
		}
	})
}

func TestRowsThatAreRestoredUnderARunningTaskAreNoticed(t *testing.T) {
	if !*exhaustive {
		t.Skip("it waits for the check that runs every 30 seconds; run it with -all")
	}
	eachSQLRoute(t, items, func(t *testing.T, source database, k *task) {
		k.mustRun(t, "CREATE TABLE dump AS SELECT * FROM item")
		run := k.start(t, "run")
		source.exec(t, "UPDATE item SET name = 'newer' WHERE id = 1")
		run.await(t, func() error { return k.hasApplied(t) })
		k.mustRun(t, "DELETE FROM item", "INSERT INTO item SELECT * FROM dump")
		for id := range 50 { // later writes must not push the evidence out
			source.exec(t, "INSERT INTO item VALUES ("+strconv.Itoa(100+id)+", 'later')")
		}
		run.expectExit(t, 1, "have changed in the sink", "verify --repair")
	})
}
