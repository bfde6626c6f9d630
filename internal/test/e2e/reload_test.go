package e2e

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// intoPostgres returns a task from MySQL, and a function that runs SQL in its sink.
func intoPostgres(t *testing.T, schema string) (*task, postgresSink, func(string)) {
	sink := newPostgresSink(t, testserver.SharedPostgres(t))
	return newTask(t, newSource(t, "mysql", schema), sink), sink, func(script string) { t.Helper(); sink.server.Exec(t, sink.name, script) }
}

func TestAReloadKeepsWhatIsTheUsers(t *testing.T) {
	t.Parallel()
	k, sink, onSink := intoPostgres(t, `CREATE TABLE t (id INT PRIMARY KEY, live BOOL, name VARCHAR(5), size VARCHAR(9), gone INT, price DECIMAL(6,3));
		INSERT INTO t VALUES (1, 1, 'a', 'small', 0, 1.5), (2, 1, 'b', '7', 0, 2.255)`)
	onSink(`CREATE TABLE t (id int PRIMARY KEY, live boolean CONSTRAINT is_live CHECK (live), name text, size varchar(9), gone int, price numeric(6,3), remark text);
		CREATE INDEX mine ON t (name); GRANT SELECT ON t TO PUBLIC; CREATE VIEW v AS SELECT id, name FROM t; CREATE VIEW prices AS SELECT price FROM t`)
	k.catchUp(t)
	onSink("UPDATE t SET remark = 'mine'")
	const shape = `SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN '!' ELSE '' END, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped`
	before := sink.server.Rows(t, sink.name, shape)[0][0]

	k.source.exec(t, `ALTER TABLE t MODIFY live SMALLINT; ALTER TABLE t CHANGE name title VARCHAR(9), ADD token CHAR(36) NOT NULL DEFAULT (REPEAT(id, 36));
		UPDATE t SET size = '1' WHERE id = 1; ALTER TABLE t MODIFY size INT, MODIFY price DECIMAL(6,1), DROP gone`)
	k.refuses(t, "view prices")
	succeed(t, sink.answers(t, shape, strings.Replace(before, "name", "title", 1)))

	onSink("DROP VIEW prices")
	k.catchUp(t)
	succeed(t, sink.answers(t, shape, "id integer!, live boolean, title text, size integer, price numeric(6,1), remark text, token character varying(36)!"))
	succeed(t, sink.answers(t, `SELECT string_agg(concat_ws(' ', size, price, remark, length(token), v.name), ', ' ORDER BY id) FROM t JOIN v USING (id)
		WHERE to_regclass('mine') IS NOT NULL AND has_table_privilege('public', 't', 'SELECT') AND EXISTS (SELECT FROM pg_constraint WHERE conname = 'is_live')`,
		"1 1.5 mine 36 a, 7 2.3 mine 36 b"))
}

func TestAReloadWritesOnlyWhatDiffersAndResumes(t *testing.T) {
	t.Parallel()
	const rows = 3000
	k, sink, onSink := intoPostgres(t, fmt.Sprintf(`CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM %s;
		CREATE TABLE heap (n INT); INSERT INTO heap VALUES (1), (1)`, numbers(rows)))
	k.set("source.sliceBatchSize", 100).sync(t)
	onSink("UPDATE t SET n = 1 WHERE id IN (1, 3000); DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (-1, 0); INSERT INTO heap VALUES (2); CREATE TABLE old AS SELECT id, xmin::text AS version FROM t")
	k.start(t, "resync", "*").expectExit(t, 0)

	run := k.set("coordinator.throttleRps", 500).start(t, "run")
	const cursor = "SELECT count(*) FROM _millrace.tables WHERE state::json->>'stage' = 'copying' AND state::json->>'cursor' IS NOT NULL"
	run.await(t, func() error {
		succeed(t, sink.answers(t, fmt.Sprintf("SELECT count(*) >= %d AND (SELECT count(*) FROM heap) >= 2 FROM t", rows), "true"))
		return sink.answers(t, cursor, "1")
	})
	run.kill()
	onSink("DROP TABLE IF EXISTS seen; CREATE TABLE seen AS SELECT (state::json->>'copied')::int AS rows FROM _millrace.tables WHERE state::json->>'stage' = 'copying'")
	delete(k.keys, "coordinator.throttleRps")
	k.catchUp(t)
	if copied := sink.server.Rows(t, sink.name, "TABLE seen")[0][0]; *k.status(t).RowsApplied >= rows {
		t.Errorf("the reload began again, after %s rows", copied)
	}
	succeed(t, sink.answers(t, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM t LEFT JOIN old USING (id) WHERE version IS DISTINCT FROM t.xmin::text", "1 2 3000"))
	succeed(t, sink.answers(t, "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'reload%'", "0"))
	onSink("DROP TABLE old, seen")
	k.sync(t)
}

func TestAReloadToANewKeyResumesAfterAKill(t *testing.T) {
	t.Parallel()
	k, sink, _ := intoPostgres(t, "CREATE TABLE t (id INT PRIMARY KEY, gone INT); INSERT INTO t SELECT n, 0 FROM "+numbers(2000))
	k.set("source.sliceBatchSize", 100).sync(t)
	k.source.exec(t, "ALTER TABLE t DROP PRIMARY KEY, DROP gone, ADD serial INT AUTO_INCREMENT PRIMARY KEY")
	run := k.set("coordinator.throttleRps", 500).start(t, "run")
	run.await(t, func() error {
		return sink.answers(t, "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'reload%'", "1")
	})
	reader, err := sink.server.Open(sink.name)
	succeed(t, err)
	defer reader.Close()
	lock, err := reader.Begin()
	succeed(t, err)
	_, err = lock.Exec("SELECT FROM t FOR SHARE") // the new rows cannot replace the old ones yet
	succeed(t, err)
	run.await(t, func() error {
		return sink.answers(t, "SELECT count(*) FROM _millrace.tables WHERE state::json->>'stage' = 'indexing'", "1")
	})
	run.kill()
	succeed(t, lock.Rollback())
	k.sync(t)
}

func TestAReloadThatLosesItsStagingTableStartsOver(t *testing.T) {
	t.Parallel()
	k, sink, onSink := intoPostgres(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM "+numbers(2000))
	k.set("source.sliceBatchSize", 100).sync(t)
	k.start(t, "resync", "t").expectExit(t, 0)
	run := k.set("coordinator.throttleRps", 500).start(t, "run")
	run.await(t, func() error {
		return sink.answers(t, "SELECT count(*) FROM _millrace.tables WHERE state::json->>'cursor' IS NOT NULL", "1")
	})
	run.kill()
	onSink("DROP TABLE _millrace." + sink.server.Rows(t, sink.name, "SELECT tablename FROM pg_tables WHERE tablename LIKE 'reload%'")[0][0])
	delete(k.keys, "coordinator.throttleRps")
	k.sync(t)
}

func TestAReloadFollowsANewKeyAndDropsNothingUnasked(t *testing.T) {
	t.Parallel()
	k, sink, onSink := intoPostgres(t, "CREATE TABLE t (code INT PRIMARY KEY); INSERT INTO t VALUES (7), (8)")
	k.set("ddl.drop", "fail").sync(t)
	onSink("CREATE VIEW v AS SELECT code FROM t")
	k.source.exec(t, "ALTER TABLE t DROP PRIMARY KEY, ADD id INT AUTO_INCREMENT PRIMARY KEY; INSERT INTO t (code) VALUES (7)")
	k.catchUp(t)
	succeed(t, sink.answers(t, "SELECT sum(code) || (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p') FROM v",
		"22PRIMARY KEY (id)"))

	onSink("DROP VIEW v")
	k.source.exec(t, "ALTER TABLE t ADD token INT DEFAULT (code + 1); DROP TABLE t")
	k.refuses(t, "ddl.drop")
	succeed(t, sink.answers(t, "SELECT count(*) FROM t", "3"))
}

func TestAReplacedTableKeepsTheUsersColumns(t *testing.T) {
	const script = `CREATE TABLE t (n INT, word VARCHAR(9), f FLOAT); INSERT INTO t VALUES (1, 'a', 1.5), (1, 'a', 1.5), (1, 'A', 1.5), (2, NULL, 0), (3, 'c', 0);
		CREATE TABLE u (id INT PRIMARY KEY, code INT NOT NULL, v INT); INSERT INTO u VALUES (1, 10, 0), (2, 20, 0)`
	test := func(t *testing.T, source database, k *task) {
		k.mustRun(t, "ALTER TABLE t ADD note VARCHAR(9) DEFAULT 'none'", "UPDATE t SET note = COALESCE(word, 'null')",
			"ALTER TABLE u ADD note INT", "UPDATE u SET note = id")
		k.catchUp(t)
		source.exec(t, `SET sql_log_bin = 0; DELETE FROM t WHERE n = 3; INSERT INTO t VALUES (2, NULL, 0), (4, 'd', 0); UPDATE u SET v = 7; SET sql_log_bin = 1;
			ALTER TABLE t ADD serial INT AUTO_INCREMENT PRIMARY KEY; ALTER TABLE u DROP PRIMARY KEY, ADD PRIMARY KEY (code), ADD w INT AUTO_INCREMENT UNIQUE`)
		k.catchUp(t)
		k.expectSink(t, "SELECT n, note FROM t WHERE n > 1 ORDER BY n, note", "2 none, 2 null, 4 none")
		k.expectSink(t, "SELECT COUNT(DISTINCT serial) FROM t WHERE n = 1 AND note = word AND (REPLACE(note, 'a', '') = '') = (REPLACE(word, 'a', '') = '')", "3")
		k.expectSink(t, "SELECT code, v, note FROM u ORDER BY code", "10 7 1, 20 7 2")

		// Nothing tells which of these rows was which.
		source.exec(t, "ALTER TABLE u DROP PRIMARY KEY, DROP id, DROP code, DROP v, DROP w, ADD k INT AUTO_INCREMENT PRIMARY KEY")
		k.refuses(t, "your own column note", "fix:")
		k.expectSink(t, "SELECT note FROM u ORDER BY note", "1, 2")
		k.mustRun(t, "UPDATE u SET note = NULL")
		k.catchUp(t)
		k.expectSink(t, "SELECT k FROM u ORDER BY k", "1, 2")

		source.exec(t, "SET sql_log_bin = 0; UPDATE t SET n = n + 10; SET sql_log_bin = 1; ALTER TABLE t DROP serial, ADD x INT AUTO_INCREMENT UNIQUE")
		k.refuses(t, "your own column note", "none of its old rows")
		k.mustRun(t, "UPDATE t SET note = 'none'")
		k.catchUp(t)
		k.expectSink(t, "SELECT SUM(n) FROM t", "71")
	}
	eachSQLRoute(t, script, test)
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		k := newTask(t, newSource(t, "mysql", script), newSink(t, "mysql", ""))
		k.catchUp(t)
		test(t, k.source, k)
	})
}
