package e2e

import (
	"syscall"
	"testing"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

// unlogged makes a script's changes differences, since the task never learns of them.
const unlogged = "SET sql_log_bin = 0;"

func TestVerifyFindsAndRepairsDifferencesInIceberg(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", items+`
		CREATE TABLE word (w VARCHAR(9) CHARSET latin1, e ENUM('x', 'y'), d DATE, n DECIMAL(5, 2), PRIMARY KEY (w, e, d, n));
		INSERT INTO word VALUES ('é', 'y', '2026-01-31', -1.5), ('a', 'x', '1960-01-01', 0);
		CREATE TABLE heap (n INT); INSERT INTO heap VALUES (1), (1), (2), (NULL);`)
	k := newTask(t, source, newIcebergFolder(t))
	k.start(t, "verify").expectExit(t, 1, "no such table")
	k.catchUp(t)
	source.exec(t, "UPDATE item SET name = 'Three' WHERE id = 3; DELETE FROM heap WHERE n = 2")
	k.catchUp(t)
	k.start(t, "verify", "--strict").expectExit(t, 0, "identical: 8 rows in 3 tables")

	source.exec(t, unlogged+`UPDATE item SET name = 'One' WHERE id = 1; DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (9, 'nine');
		DELETE FROM word WHERE e = 'y'; DELETE FROM heap WHERE n = 1 LIMIT 1`)
	k.start(t, "verify").expectExit(t, 1, "item: changed id=1 (name)", `name: source "One", sink "one"`, "extra id=2", "missing id=9",
		`extra w="é"`, "2026-01-31", "heap: extra n=1")
	k.start(t, "verify", "--repair").expectExit(t, 0, "2 rows written, 1 deleted", "0 rows written, 1 deleted", "it has no key")
	k.catchUp(t)
	succeed(t, compare.Iceberg(source.Database, readPlaces(t, testserver.PyIceberg, k.sink.(icebergPlace))[0]))
}

func TestVerifyAndRepairOfIcebergUnderLoad(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", theatre+"INSERT INTO seat VALUES (-1, 'kept', 1), (-2, 'lost', 1)")
	k := newTask(t, source, newIcebergFolder(t)).set("sink.flushIntervalMs", 300).set("source.tables", []string{"seat", "scan"})
	run := k.start(t, "run")
	k.awaitState(t, run, "idle")
	stopLoad := startLoad(t, source, *seed)
	source.exec(t, unlogged+"UPDATE seat SET holder = 'Kept' WHERE id = -1; DELETE FROM seat WHERE id = -2")
	k.expectDifferences(t, "seat changed id=-1 holder", "seat extra id=-2")
	k.start(t, "verify", "--repair").expectExit(t, 0, "1 row written, 1 deleted")
	stopLoad()
	run.stop(t, syscall.SIGTERM)
	k.catchUp(t)
	k.start(t, "verify", "--strict").expectExit(t, 0, "identical")
}
