package e2e

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// sqliteRows returns the cells of a query's rows, joined by spaces.
func sqliteRows(t *testing.T, path, query string) string {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	rows, err := testserver.Query(db, query)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.Concat(rows...), " ")
}

// twoServers is a task for each of two servers, whose tables have the same names and keys, into one sink.
type twoServers struct {
	east, west *task
	sink       *sql.DB
	runs       []*process
}

func newTwoServers(t *testing.T, sinkKind, script string) *twoServers {
	t.Helper()
	var s twoServers
	var sink target
	var err error
	switch sinkKind {
	case "postgres":
		into := newPostgresSink(t, testserver.SharedPostgres(t))
		sink = into
		s.sink, err = into.server.Open(into.name)
	case "sqlite":
		path := filepath.Join(t.TempDir(), "sink.db")
		sink = sqliteFile(path)
		s.sink, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")
	default:
		into := newSink(t, sinkKind, "")
		sink = into
		s.sink, err = into.Server.Open(into.Name)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.sink.Close() })
	east := newSource(t, "mysql", script)
	west := east
	west.Server = testserver.Shared(t, "mysql", "sink")
	west.Server.Exec(t, "", "CREATE DATABASE "+west.Name+"; USE "+west.Name+";"+script)
	tagged := func(source database, tag string) *task {
		return newTask(t, source, sink).set("transforms", []rule{{"add": rule{"server": rule{"value": `"` + tag + `"`, "key": true}}}})
	}
	s.east, s.west = tagged(east, "east"), tagged(west, "west")
	s.runs = []*process{s.east.start(t, "run"), s.west.start(t, "run")}
	return &s
}

// await waits until the sink's rows with a tag are those of its server.
func (s *twoServers) await(t *testing.T, tag, columns string) {
	t.Helper()
	source := map[string]database{"east": s.east.source, "west": s.west.source}[tag]
	want := source.Server.Rows(t, source.Name, "SELECT "+columns+" FROM orders ORDER BY id")
	eventually(t, func() error {
		t.Helper()
		for _, run := range s.runs {
			run.expectRunning(t)
		}
		got, err := testserver.Query(s.sink, "SELECT "+columns+" FROM orders WHERE server = '"+tag+"' ORDER BY id")
		if err == nil && !reflect.DeepEqual(got, want) {
			err = fmt.Errorf("the rows of %s are %v, want %v", tag, got, want)
		}
		return err
	})
}

// settle waits until both tasks run, and have ended their reloads.
func (s *twoServers) settle(t *testing.T) {
	t.Helper()
	s.east.awaitState(t, s.runs[0], "idle")
	s.west.awaitState(t, s.runs[1], "idle")
}

func (s *twoServers) verify(t *testing.T) {
	t.Helper()
	s.settle(t)
	for _, k := range []*task{s.east, s.west} {
		k.start(t, "verify", "--strict").expectExit(t, 0)
	}
}

func eachSinkOfTwoServers(t *testing.T, script string, test func(t *testing.T, s *twoServers)) {
	t.Parallel()
	for _, sink := range inTurn(t, []string{"postgres", "mysql", "sqlite"}) {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			test(t, newTwoServers(t, sink, script))
		})
	}
}

func TestTwoServersMergeThroughDDLAndRepairs(t *testing.T) {
	const script = `CREATE TABLE orders (id INT PRIMARY KEY, n INT NOT NULL, total DECIMAL(6,2), code VARCHAR(3) UNIQUE, at DATETIME);
		INSERT INTO orders VALUES (1, 1, 1.5, 'a', '2020-01-01'), (2, 2, 2.5, 'b', NULL)`
	eachSinkOfTwoServers(t, script, func(t *testing.T, s *twoServers) {
		east, west := s.east.source, s.west.source
		s.await(t, "east", "id, n")
		s.await(t, "west", "id, n")

		// One server is altered, and the other goes on writing rows of the old shape.
		const alter = `ALTER TABLE orders ADD state VARCHAR(5) NOT NULL DEFAULT 'new';
			ALTER TABLE orders MODIFY id BIGINT, MODIFY n BIGINT, MODIFY total DECIMAL(10,4), MODIFY code VARCHAR(9), MODIFY at DATETIME(3);`
		west.exec(t, "INSERT INTO orders VALUES (3, 3, 3.5, 'c', '2020-01-03')")
		s.await(t, "west", "id, n")
		east.exec(t, alter+"INSERT INTO orders VALUES (5000000000, NULL, 0.1234, 'longer', '2020-01-01 00:00:00.123', 'paid')")
		s.await(t, "east", "id, n, code, state")
		west.exec(t, "INSERT INTO orders VALUES (4, 4, 4.5, 'd', '2020-01-04'); UPDATE orders SET n = 7 WHERE id = 1; DELETE FROM orders WHERE id = 2")
		s.await(t, "west", "id, n, code")
		s.verify(t)
		s.runs[1].stop(t, syscall.SIGTERM)

		// Only a reload brings an unlogged change.
		west.exec(t, "SET sql_log_bin = 0; DELETE FROM orders WHERE id = 1")
		s.west.start(t, "resync", "orders").expectExit(t, 0)
		s.runs[1] = s.west.start(t, "run")
		s.await(t, "west", "id, n, code")
		s.await(t, "east", "id, n, code, state")
		west.exec(t, alter+"UPDATE orders SET state = 'sent' WHERE id = 3")
		s.await(t, "west", "id, n, code, state")

		east.exec(t, "ALTER TABLE orders DROP code; INSERT INTO orders (id) VALUES (6)")
		s.await(t, "east", "id, n, state")
		s.await(t, "west", "id, n, code, state")
		s.verify(t)

		east.exec(t, "SET sql_log_bin = 0; UPDATE orders SET n = 9 WHERE id = 1; DELETE FROM orders WHERE id = 2")
		s.west.start(t, "verify").expectExit(t, 0)
		s.east.start(t, "verify", "--repair").expectExit(t, 0)
		s.await(t, "east", "id, n, state")
		east.exec(t, "TRUNCATE orders")
		s.await(t, "east", "id")
		s.await(t, "west", "id, n, code, state")
	})
}

func TestAColumnThatBothServersAddIsReloadedOnlyIfItsValuesDiffer(t *testing.T) {
	eachSinkOfTwoServers(t, "CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (1), (2)", func(t *testing.T, s *twoServers) {
		east, west := s.east.source, s.west.source
		s.settle(t)
		const same = "ALTER TABLE orders ADD a TEXT, ADD b INT NOT NULL DEFAULT 7, ADD c VARCHAR(3) DEFAULT 'é', ADD KEY (b); INSERT INTO orders (id) VALUES (3)"
		east.exec(t, same)
		west.exec(t, same)
		for tag, k := range map[string]*task{"east": s.east, "west": s.west} {
			s.await(t, tag, "id, a, b, c")
			if log := k.start(t, "logs").expectExit(t, 0); log.says("importing a table again") {
				t.Error(log.tail())
			}
		}
		const widen = "ALTER TABLE orders MODIFY id BIGINT; INSERT INTO orders (id) VALUES (5000000000);"
		east.exec(t, widen+"ALTER TABLE orders ADD d VARCHAR(3) DEFAULT 'x'")
		s.await(t, "east", "id, d")
		west.exec(t, widen+"ALTER TABLE orders ADD d VARCHAR(3) DEFAULT 'X'")
		s.await(t, "west", "id, d")
		s.await(t, "east", "id, d")
	})
}

// A server that has no rows yet still needs the sink's table, with all its columns.
func TestAnEmptyShardKeepsItsTable(t *testing.T) {
	eachSinkOfTwoServers(t, "CREATE TABLE orders (id INT PRIMARY KEY, n INT NOT NULL)", func(t *testing.T, s *twoServers) {
		east, west := s.east.source, s.west.source
		s.settle(t)
		east.exec(t, "INSERT INTO orders VALUES (1, 1)")
		s.await(t, "east", "id, n")
		east.exec(t, "ALTER TABLE orders DROP n, ADD m INT NOT NULL; INSERT INTO orders VALUES (2, 2)")
		s.await(t, "east", "id, m")
		east.exec(t, "DROP TABLE orders")
		eventually(t, func() error {
			var rows int
			if err := s.sink.QueryRow("SELECT count(*) FROM orders").Scan(&rows); err != nil || rows == 0 {
				return err
			}
			return fmt.Errorf("%d rows are left", rows)
		})
		west.exec(t, "INSERT INTO orders VALUES (1, 5)")
		s.await(t, "west", "id, n")
	})
}
