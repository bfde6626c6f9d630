package e2e

import (
	"database/sql"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

const importsAgain = "importing a table again"

// ordinaryDDL has statements that no sink needs an import for, each followed by a write that depends on it.
const ordinaryDDL = `
	ALTER TABLE t ADD a INT NOT NULL, ADD b VARCHAR(9) DEFAULT 'it''s é' AFTER id, ADD c DECIMAL(5,2) NOT NULL,
		ADD f FLOAT DEFAULT 0.1, ADD g BINARY(2) NOT NULL, ADD h SET('x','y') DEFAULT 'y,x', ADD y YEAR NOT NULL,
		ADD bits BIT(4) DEFAULT b'101', ADD day DATE DEFAULT '2020-1-2', ADD span TIME(1) NOT NULL;
	INSERT INTO t (id, n, a, c, g, y, span) VALUES (3, 3, 3, 3, 'ab', 2020, '1:2:3');
	SET time_zone = '+03:00';
	ALTER TABLE t ADD seen DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), ADD at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP;
	ALTER TABLE t MODIFY id BIGINT UNSIGNED NOT NULL, MODIFY s VARCHAR(40), MODIFY d DECIMAL(9,4), MODIFY e ENUM('a','b','c');
	UPDATE t SET s = REPEAT('x', 40), e = 'c', d = 1.2345 WHERE id = 1;
	ALTER TABLE t CHANGE n a INT, CHANGE a n INT NOT NULL;
	ALTER TABLE t DROP c, ADD c INT DEFAULT 9;
	ALTER TABLE t RENAME COLUMN id TO pk, MODIFY s VARCHAR(40) FIRST, COMMENT 'note', ADD CHECK (c > 0), ADD UNIQUE KEY by_s (s);
	UPDATE t SET a = a + 10;
	ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, c), DROP pk, DROP KEY by_n, ADD KEY by_n (n);
	ALTER TABLE t DROP f, DROP KEY by_s, MODIFY bits BIT(9) DEFAULT b'11', ADD r FLOAT DEFAULT 0.1;
	ALTER TABLE t MODIFY r DOUBLE;
	ALTER TABLE u MODIFY d DECIMAL(6,3), ALTER v SET DEFAULT 5;
	DELETE FROM u WHERE v = 1;
	RENAME TABLE t TO spare, u TO t, spare TO u;
	UPDATE u SET s = 'same';
	ALTER TABLE u DROP KEY by_n, ADD KEY by_n (s), RENAME TO w;
	DELETE FROM w WHERE a = 13;`

const ordinaryTables = `
	CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9), d DECIMAL(6,2), e ENUM('a','b'), KEY by_n (n)) CHARSET utf8mb4;
	INSERT INTO t VALUES (1, 1, 'one', 1.5, 'a'), (2, 2, 'two', -2, 'b');
	CREATE TABLE u (v INT, d DECIMAL(4,1), KEY by_n (v));
	INSERT INTO u VALUES (1, 1.5), (2, 2.5);`

// eachSink runs a test with a task on each of the routes, and with one into PostgreSQL.
func eachSink(t *testing.T, routes []route, flavor, script string, test func(t *testing.T, source database, k *task)) {
	for _, r := range inTurn(t, append(slices.Clip(routes), route{name: "postgres"})) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			if source := newSource(t, flavor, script); r.name == "postgres" {
				test(t, source, newTask(t, source, newPostgresSink(t, testserver.SharedPostgres(t))))
			} else {
				test(t, source, r.newTask(t, source))
			}
		})
	}
}

func TestOrdinaryDDLNeedsNoImport(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		eachSink(t, []route{{name: "sqlite", sqlite: true, merge: true}}, flavor, ordinaryTables, func(t *testing.T, source database, k *task) {
			k.sync(t)
			source.exec(t, ordinaryDDL)
			if run := k.sync(t); strings.Contains(run.output(), importsAgain) {
				t.Fatal(run.output())
			}
			source.exec(t, "INSERT INTO t VALUES (NULL, 0); SET sql_mode = ''; ALTER TABLE t MODIFY v INT NOT NULL")
			k.sync(t).expectExit(t, 0, importsAgain, "v IS NULL")
		})
	})
}

// eachPolicyRoute starts a task that has copied t, which has a key, and bare, which has none.
func eachPolicyRoute(t *testing.T, test func(t *testing.T, source database, k *task)) {
	t.Parallel()
	const tables = `CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 10), (2, 20);
		CREATE TABLE bare (v INT); INSERT INTO bare VALUES (1);`
	eachSink(t, routes, "mariadb", tables, func(t *testing.T, source database, k *task) {
		k.catchUp(t)
		test(t, source, k)
	})
}

// onSink runs a statement, and returns its rows as database.answers spells them.
func (k *task) onSink(t *testing.T, statement string) (string, error) {
	t.Helper()
	var db *sql.DB
	var err error
	switch sink := k.sink.(type) {
	case database:
		db, err = sink.Server.Open(sink.Name)
	case postgresSink:
		db, err = sink.server.Open(sink.name)
	case sqliteFile:
		db, err = sql.Open("sqlite", string(sink))
	}
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	rows, err := testserver.Query(db, statement)
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, " ")
	}
	return strings.Join(lines, ", "), err
}

func (k *task) expectSink(t *testing.T, statement, want string) {
	t.Helper()
	if got, err := k.onSink(t, statement); got != want || err != nil {
		t.Fatalf("%s gives %q, %v; want %q", statement, got, err, want)
	}
}

func TestDDLFailStopsBeforeTheSinkChanges(t *testing.T) {
	eachPolicyRoute(t, func(t *testing.T, source database, k *task) {
		source.exec(t, "INSERT INTO t VALUES (3, 30); ALTER TABLE t CHANGE id v INT, CHANGE v id INT; INSERT INTO t VALUES (4, 40)")
		k.set("ddl", "fail").refuses(t, "ddl.alter is fail", "CHANGE id v INT", "set ddl.alter to apply")
		k.expectSink(t, "SELECT id, v FROM t ORDER BY 1", "1 10, 2 20, 3 30")
		if run := k.set("ddl", map[string]any{"drop": "fail"}).sync(t); strings.Contains(run.output(), importsAgain) {
			t.Fatal(run.output())
		}

		source.exec(t, "ALTER TABLE bare ADD n INT AUTO_INCREMENT PRIMARY KEY")
		k.set("ddl", map[string]any{"alter": "ignore"}).refuses(t, "ddl.alter is ignore", "only by importing", "AUTO_INCREMENT")
		k.expectSink(t, "SELECT * FROM bare", "1")
		k.set("ddl", "apply").sync(t)
	})
}

func TestIgnoredTruncateAndDropKeepRows(t *testing.T) {
	eachPolicyRoute(t, func(t *testing.T, source database, k *task) {
		k.set("ddl.truncate", "ignore").set("ddl.drop", "ignore")
		source.exec(t, "TRUNCATE t; INSERT INTO t VALUES (2, 21), (3, 31); TRUNCATE bare; INSERT INTO bare VALUES (1); DROP TABLE bare, t")
		k.catchUp(t).expectExit(t, 0, "ignoring DDL")
		k.expectSink(t, "SELECT * FROM t ORDER BY 1", "1 10, 2 21, 3 31")
		k.expectSink(t, "SELECT * FROM bare", "1, 1")

		source.exec(t, "CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT); INSERT INTO t VALUES (3, 32, 5), (4, 42, 5); UPDATE t SET w = 6 WHERE id = 4")
		k.catchUp(t)
		const kept, want = "SELECT id, v, coalesce(w, 0) FROM t ORDER BY 1", "1 10 0, 2 21 0, 3 32 5, 4 42 6"
		k.expectSink(t, kept, want)

		source.exec(t, "ALTER TABLE t ADD r DOUBLE DEFAULT (RAND())")
		k.refuses(t, "told to keep")
		k.expectSink(t, kept, want)
	})
}

func TestIgnoredAlterWritesTheSinksColumns(t *testing.T) {
	eachPolicyRoute(t, func(t *testing.T, source database, k *task) {
		time.Sleep(time.Second) // so that the ALTER gives a MySQL table another id, and the task compares it while it ignores the DDL
		k.set("ddl.alter", "ignore").expectSink(t, "ALTER TABLE t ADD mine INT", "")
		source.exec(t, `ALTER TABLE t ADD extra INT FIRST, ADD mine INT; INSERT INTO t VALUES (7, 3, 30, 8);
			ALTER TABLE bare ADD w INT FIRST; UPDATE bare SET w = 5, v = 2`)
		k.catchUp(t).expectExit(t, 0, "lacks extra, whose values are not copied")
		source.exec(t, "UPDATE t SET mine = 9, extra = 1 WHERE id = 1; DELETE FROM t WHERE id = 2")
		k.set("ddl.alter", "apply").catchUp(t).expectExit(t, 0, "lacks extra")
		k.expectSink(t, "SELECT * FROM t ORDER BY 1", "1 10 9, 3 30 8")
		k.expectSink(t, "SELECT * FROM bare", "2")

		source.exec(t, "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, v); INSERT INTO t (id, v) VALUES (1, 11)")
		k.set("ddl.alter", "ignore").refuses(t, "stricter than any key of the source")
		k.expectSink(t, "SELECT * FROM t ORDER BY 1", "1 10 9, 3 30 8")
	})
}

func TestPartialUpdatesAfterAnIgnoredAlter(t *testing.T) {
	eachSink(t, routes[:1], "mariadb", "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t SELECT n, 0, 0 FROM "+numbers(100),
		func(t *testing.T, source database, k *task) {
			k.set("ddl.alter", "ignore").catchUp(t)
			source.exec(t, "ALTER TABLE t ADD extra INT AFTER id; UPDATE t SET a = id + 1")
			k.catchUp(t)
			source.exec(t, "ALTER TABLE t DROP extra")
			k.sync(t)
		})
}

func TestIgnoredCreateAndRename(t *testing.T) {
	eachPolicyRoute(t, func(t *testing.T, source database, k *task) {
		source.exec(t, `CREATE TABLE fresh (id INT PRIMARY KEY); INSERT INTO fresh VALUES (1); ALTER TABLE fresh ADD v INT;
			RENAME TABLE bare TO plain; INSERT INTO plain VALUES (2); RENAME TABLE t TO u; INSERT INTO u VALUES (3, 30)`)
		k.set("ddl.create", "ignore").set("ddl.rename", "fail").refuses(t, "RENAME TABLE bare TO plain")
		k.expectSink(t, "ALTER TABLE bare RENAME TO plain", "")
		k.set("ddl.rename", "ignore").catchUp(t).expectExit(t, 0, "ignoring DDL")
		k.catchUp(t).expectExit(t, 0, "its rows are not copied")
		if _, err := k.onSink(t, "SELECT * FROM fresh"); err == nil {
			t.Fatal("the sink has the table whose CREATE was ignored")
		}
		k.expectSink(t, "SELECT * FROM plain ORDER BY 1", "1, 2")
		k.expectSink(t, "SELECT * FROM t ORDER BY 1", "1 10, 2 20")
		k.expectSink(t, "SELECT * FROM u ORDER BY 1", "1 10, 2 20, 3 30")

		source.exec(t, "RENAME TABLE u TO spare, plain TO u, spare TO plain")
		k.refuses(t, "would mix the rows")
		k.set("ddl.rename", "apply").catchUp(t)
		k.expectSink(t, "SELECT * FROM u ORDER BY 1", "1, 2")

		k.start(t, "resync", "fresh").expectExit(t, 0)
		k.catchUp(t)
		k.expectSink(t, "SELECT id FROM fresh", "1")
	})
}
