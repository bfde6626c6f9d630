package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

func newOceanBaseSink(t *testing.T, script string) database {
	t.Helper()
	return newDatabase(t, testserver.SharedOceanBase(t), script)
}

// lackedByOceanBase has the scenarios that need what the single-node engine lacks, with the words of their refusal.
var lackedByOceanBase = func() map[string]string {
	lacked := map[string]string{}
	for words, names := range map[string]string{
		"a character set that this server lacks": "charset-keys charset-latin1 charset-many ddl-convert-charset ddl-database-charset ddl-recreate-database " +
			"default-binary-bytes no-key-case-differing patched-columns",
		"no spatial reference systems":       "geometry-srid-column geometry-values no-key-odd-values",
		"in its primary key":                 "chunk-prefix-key generated-in-key",
		"a collation that this server lacks": "foreign-key-cascade-shapes",
	} {
		for name := range strings.FieldsSeq(names) {
			lacked[name] = words
		}
	}
	return lacked
}()

// printedOtherwise lists the scenarios that only verify can compare: the engine prints a small number with no exponent, and a table's
// name in lower case, and it computes a lax virtual value only for a lax session.
var printedOtherwise = []string{"float-precision", "odd-identifiers", "generated-lax-values"}

// TestCasesIntoOceanBase plays every fourth scenario, or with -all each.
func TestCasesIntoOceanBase(t *testing.T) {
	t.Parallel()
	for i, s := range loadScenarios(t) {
		if !slices.Contains(s.flavors, "mysql") || !*exhaustive && (i+int(*seed))%4 != 0 {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			source := s.newSource(t, "mysql")
			task := newTask(t, source, newOceanBaseSink(t, ""))
			maps.Copy(task.keys, s.keys)
			if words, lacked := lackedByOceanBase[s.name]; lacked {
				var last *process
				s.play(t, source, func() { last = task.start(t, "run", "--until", "caught-up").ended() })
				last.expectExit(t, 1, words)
				return
			}
			s.play(t, source, func() {
				if slices.Contains(printedOtherwise, s.name) {
					task.catchUp(t)
				} else {
					task.sync(t)
				}
			})
			task.start(t, "verify", "--strict").expectExit(t, 0, "identical")
		})
	}
}

func TestKillsIntoOceanBase(t *testing.T) {
	t.Parallel()
	killUnderLoad(t, newTask(t, newSource(t, "mysql", theatre), newOceanBaseSink(t, "")))
}

func TestOceanBaseKeepsKeysApart(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `CREATE TABLE word (word VARCHAR(9) PRIMARY KEY); INSERT INTO word VALUES ('a'), ('😀'), ('😁'), ('ß'), ('s');
		CREATE TABLE old (name VARCHAR(9), UNIQUE (name)) CHARSET latin1; INSERT INTO old VALUES ('Été');
		CREATE TABLE child (word VARCHAR(9), FOREIGN KEY (word) REFERENCES word (word) ON DELETE CASCADE)`)
	sink := newOceanBaseSink(t, "")
	task := newTask(t, source, sink)
	task.refuses(t, "column name in latin1", "create the table yourself in utf8mb4", "cascades by the column word")
	sink.exec(t, "CREATE TABLE old (name VARCHAR(9) COLLATE utf8mb4_bin, UNIQUE (name))")
	source.exec(t, "DROP TABLE child")
	task.catchUp(t).expectExit(t, 0, "does not ignore case")
	source.exec(t, "UPDATE old SET name = 'Œuf'; INSERT INTO word VALUES ('a ')")
	task.refuses(t, "trailing space")
	task.set("badRows", "keep").catchUp(t)
	source.exec(t, "DELETE FROM word WHERE word = 'a '")
	task.catchUp(t)
	sink.expect(t, "SELECT COUNT(*), SUM(HEX(word) = '61'), MAX(name) FROM word, old", "5 1 Œuf")
}

func TestOceanBaseNamesAHolderCutsOverAndIsRead(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20)); CREATE TABLE visit (n INT);
		INSERT INTO item VALUES (1, 'one'), (40, 'gone'); DELETE FROM item WHERE id = 40; INSERT INTO visit VALUES (1), (1); CREATE VIEW named AS SELECT name FROM item`)
	sink := newOceanBaseSink(t, "")
	task := newTask(t, source, sink)
	run := task.start(t, "run")
	task.awaitState(t, run, "idle")
	holder, release := sink.hold(t, "BEGIN; INSERT INTO item VALUES (9, 'theirs')")
	source.exec(t, "INSERT INTO item VALUES (9, 'nine')")
	run.await(t, func() error { return task.start(t, "diagnose").ended().lacks("sink-lock-wait", "KILL "+holder+" ") })
	release()
	task.start(t, "cutover", "--apply").expectExit(t, 0, "4 rows are verified")
	sink.exec(t, "INSERT INTO item (name) VALUES ('new')")
	sink.expect(t, "SELECT MAX(id) > 40, (SELECT COUNT(*) FROM named) FROM item", "1 3")

	copied := newSink(t, "mysql", "")
	back := newTask(t, sink, copied).set("mode", "full")
	back.start(t, "run").expectExit(t, 0)
	back.start(t, "verify", "--strict").expectExit(t, 0, "identical")
	copied.expect(t, "SELECT COUNT(*), (SELECT COUNT(*) FROM visit) FROM item", "3 2")
}

func TestCutoverFromOceanBaseSeesOpenWriters(t *testing.T) {
	t.Parallel()
	engine := testserver.SharedOceanBase(t)
	source := newDatabase(t, engine, `CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT); INSERT INTO item VALUES (40, 1);
		CREATE TABLE part (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO part VALUES (1)`)
	other, sink := newDatabase(t, engine, "CREATE TABLE item (id INT)"), newSink(t, "mysql", "")
	task := newTask(t, source, sink).set("mode", "full")
	task.start(t, "run").expectExit(t, 0)
	for _, write := range []string{"UPDATE item SET n = 2", "INSERT INTO " + other.Name + ".item VALUES (1); DELETE FROM part"} {
		holder, release := source.hold(t, "BEGIN; "+write)
		task.start(t, "cutover", "--apply").expectExit(t, 1, "connection "+holder+" has written in a transaction that is still open")
		release()
	}
	source.hold(t, "BEGIN; SELECT * FROM item; INSERT INTO "+other.Name+".item VALUES (1)")
	task.start(t, "cutover", "--apply").expectExit(t, 0, "2 rows are verified")
	sink.exec(t, "INSERT INTO item (n) VALUES (3)")
	sink.expect(t, "SELECT MAX(id) > 40, COUNT(*) FROM item", "1 2")
}

func TestOceanBaseIndexesLaxValuesLater(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(20), head VARCHAR(3) AS (s) VIRTUAL);
		INSERT INTO t (id, s) VALUES (1, '12 apples')`)
	sink := newOceanBaseSink(t, "")
	task := newTask(t, source, sink)
	task.catchUp(t)
	source.exec(t, "SET sql_mode = ''; ALTER TABLE t ADD KEY (head); INSERT INTO t (id, s) VALUES (2, 'none at all')")
	task.refuses(t, "drop the sink's table")
	sink.exec(t, "DROP TABLE t")
	task.catchUp(t)
	task.start(t, "verify", "--strict").expectExit(t, 0, "identical")
}

// Bare zero bytes in a long string would keep the engine's parser busy for longer than the test waits.
func TestOceanBaseTakesLargeTextThatNeedsEscaping(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `CREATE TABLE t (id INT PRIMARY KEY, x LONGTEXT, j JSON); CREATE TABLE bare (n INT, x MEDIUMTEXT);
		INSERT INTO t VALUES (1, REPEAT(X'C3A90030', 500000), NULL), (2, REPEAT(X'5C270A22003B', 200000), JSON_ARRAY(REPEAT(_utf8mb4 X'5C270A2200', 50000)));
		INSERT INTO bare VALUES (1, REPEAT(X'6100', 500000))`)
	task := newTask(t, source, newOceanBaseSink(t, ""))
	task.catchUp(t)
	source.exec(t, "UPDATE t SET x = CONCAT(x, 'more') WHERE id = 1; UPDATE bare SET n = 2")
	task.sync(t)
}
