package e2e

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

func TestFullModeEndsByItself(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source, sink := newSource(t, flavor, theatre), newSink(t, flavor, "")
		newTask(t, source, sink).set("mode", "full").start(t, "run").expectExit(t, 0)
		if err := sink.differsFrom(source); err != nil {
			t.Fatal(err)
		}
	})
}

const laterItems = `
	INSERT INTO item VALUES (4, 'four'), (5, 'five');
	UPDATE item SET name = 'FOUR' WHERE id = 4;`

func expectOnlyLaterItems(t *testing.T, source database, start string) {
	t.Helper()
	sink := newSink(t, source.Server.Flavor, "")
	task := newTask(t, source, sink).set("mode", "incremental").set("source.start", start)
	task.catchUp(t)
	sink.expect(t, "SELECT * FROM item ORDER BY id", "4 FOUR, 5 five")

	// From now on the checkpoint counts, so this row must not be written again.
	sink.exec(t, "UPDATE item SET name = 'untouched' WHERE id = 4")
	source.exec(t, "DELETE FROM item WHERE id = 5")
	task.set("sink.onNotEmpty", "keep").catchUp(t) // the row is meant to differ
	sink.expect(t, "SELECT * FROM item", "4 untouched")
}

func TestIncrementalModeFromPosition(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source := newDatabase(t, testserver.Start(t, flavor), items)
		file, position := source.logEnd(t)
		source.exec(t, laterItems)
		expectOnlyLaterItems(t, source, file+":"+position)
	})
}

func TestIncrementalModeFromTime(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source := newDatabase(t, testserver.Start(t, flavor), "FLUSH BINARY LOGS;"+items)
		// The log keeps whole seconds.
		start := time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(start) + 50*time.Millisecond)
		source.exec(t, laterItems+"FLUSH BINARY LOGS")
		expectOnlyLaterItems(t, source, start.Format(time.RFC3339))
	})
}

func TestRunWithoutTaskFile(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", items+"CREATE TABLE other (id INT)")
	source.Selected = func(table string) bool { return table == "item" }
	dir := t.TempDir()
	spawn(t, dir, "run", "--from", source.url(), "--tables", "item", "--until", "caught-up").expectExit(t, 0)
	files, err := filepath.Glob(filepath.Join(dir, "*.db"))
	if err != nil || len(files) != 1 {
		t.Fatalf("got SQLite files %v (%v), want one", files, err)
	}
	if err := sqliteFile(files[0]).differsFrom(source); err != nil {
		t.Fatal(err)
	}
}

func TestStatusFollowsTheTask(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source := newDatabase(t, testserver.Start(t, flavor), items)
		task := newTask(t, source, newSink(t, flavor, ""))
		run := task.start(t, "run")
		task.awaitSame(t, run)
		task.awaitState(t, run, "idle")
		before := *task.status(t).RowsApplied

		// Changes count before they are merged.
		source.exec(t, "BEGIN; UPDATE item SET name = 'a'; UPDATE item SET name = 'b'; DELETE FROM item WHERE id = 1; COMMIT")
		task.awaitSame(t, run)
		run.await(t, func() error { return task.status(t).idleAt(before + 7) })
		run.stop(t, syscall.SIGTERM)
		if last := task.status(t); last.State != "stopped" || *last.RowsApplied != before+7 {
			t.Errorf("got state %s with %d rows, want stopped with %d", last.State, *last.RowsApplied, before+7)
		}
	})
}

func TestResetForgetsTheCheckpointAndKeepsTheTables(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source, sink := newSource(t, flavor, items), newSink(t, flavor, "")
		task := newTask(t, source, sink)
		task.sync(t)
		task.start(t, "reset").expectExit(t, 0)
		sink.expect(t, "SELECT COUNT(*) FROM item", "3")

		// Only a new import can find a change that was never logged.
		source.exec(t, "SET sql_log_bin = 0; DELETE FROM item WHERE id = 1")
		task.refuses(t, "not empty")
		task.set("sink.onNotEmpty", "truncate").sync(t)
	})
}
