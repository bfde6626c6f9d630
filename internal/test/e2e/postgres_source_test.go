package e2e

import (
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// fromPostgres is a task whose source is a database of PostgreSQL.
type fromPostgres struct {
	*task
	server *testserver.Postgres
	db     string
	into   *sql.DB
}

func newFromPostgres(t *testing.T, server *testserver.Postgres, sink, script string) *fromPostgres {
	p := &fromPostgres{server: server, db: server.NewDatabase(t)}
	p.exec(t, script)
	var url string
	var err error
	switch sink {
	case "postgres":
		name := server.NewDatabase(t)
		url = server.URL(name)
		p.into, err = server.Open(name)
	case "sqlite":
		path := filepath.Join(t.TempDir(), "sink.db")
		url = "sqlite:" + path
		p.into, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")
	default:
		d := newSink(t, sink, "")
		url = d.url()
		p.into, err = d.Server.Open(d.Name)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.into.Close() })
	name := fmt.Sprintf("task%d", taskCount.Add(1))
	p.task = &task{name: name, dir: t.TempDir(), keys: map[string]any{"name": name, "source.url": server.URL(p.db), "sink.url": url}}
	return p
}

func eachSinkOfPostgres(t *testing.T, sinks, script string, test func(t *testing.T, sink string, p *fromPostgres)) {
	t.Parallel()
	for _, sink := range inTurn(t, strings.Fields(sinks)) {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			test(t, sink, newFromPostgres(t, testserver.SharedPostgres(t), sink, script))
		})
	}
}

func (p *fromPostgres) exec(t *testing.T, script string) { t.Helper(); p.server.Exec(t, p.db, script) }

func (p *fromPostgres) slot() string { return "millrace_" + p.name + "_" + p.db }

func (p *fromPostgres) value(t *testing.T, query string) string {
	t.Helper()
	return p.server.Rows(t, p.db, query)[0][0]
}

// differs runs queries, which every dialect must understand, on both sides.
func (p *fromPostgres) differs(t *testing.T, queries ...string) error {
	t.Helper()
	for _, query := range queries {
		if err := p.differsFromAnswer(t, query, query); err != nil {
			return err
		}
	}
	return nil
}

// differsFromAnswer compares the sink's answer to a query with the source's answer to another.
func (p *fromPostgres) differsFromAnswer(t *testing.T, query, atSource string) error {
	t.Helper()
	got, err := testserver.Query(p.into, query)
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	if want := p.server.Rows(t, p.db, atSource); !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%s: the sink has %d rows, %.600s, want %d, %.600s", query, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
	return nil
}

// follows runs a script at the source, catches up, and compares. It returns whether anything was imported again.
func (p *fromPostgres) follows(t *testing.T, script string, queries ...string) (recopied bool) {
	t.Helper()
	p.exec(t, script)
	run := p.catchUp(t)
	if err := p.differs(t, queries...); err != nil {
		t.Fatalf("after %s\n%v\n%s", script, err, run.tail())
	}
	return strings.Contains(run.output(), "importing a table again")
}

const (
	postgresItems = "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item SELECT n, 'n' || n FROM generate_series(1, 50) n;"
	allItems      = "SELECT * FROM item ORDER BY 1"
	// toasted is too long for a page, and does not compress.
	toasted = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"
)

func TestPostgresSourceTypes(t *testing.T) {
	const script = `CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN price AS numeric(7,2);
		CREATE TABLE kinds (k text PRIMARY KEY, flag bool DEFAULT true, small smallint, big bigint DEFAULT -1, single real, twice float8, cost price,
			exact numeric, day date, hour time(3), stamp timestamp, zoned timestamptz(2), padded char(5) DEFAULT 'it''s', wide varchar(4000),
			id uuid UNIQUE, doc json, tree jsonb, raw bytea, list int[], span interval, feel mood, during int4range,
			doubled int GENERATED ALWAYS AS (small * 2) STORED);
		CREATE INDEX ON kinds (wide, k)`
	row := func(k string) string {
		return `INSERT INTO kinds VALUES ('` + k + `', true, -32768, 9223372036854775807, 1.5, 0.1, 12.5, 1e-40 + 1e70, '0001-01-01', '24:00',
			'2020-02-29 01:02:03.5', '1960-01-01 00:00+05', 'a', E'é\t🦦 ', md5('` + k + `')::uuid, '{"b":1.10,  "b":2}', '[12345678901234567890123.10]',
			'\x00ff', '{1,NULL}', '1 mon 2 days', 'ok', '[1,3]'); INSERT INTO kinds (k) VALUES ('` + k + ` ');`
	}
	eachSinkOfPostgres(t, "postgres mysql mariadb sqlite", script+";"+row("a"), func(t *testing.T, sink string, p *fromPostgres) {
		p.catchUp(t)
		p.follows(t, row("A"), "SELECT count(*) FROM kinds", "SELECT small, big, single, twice, cost, exact, wide, id, doc, tree, span, feel, during, doubled "+
			"FROM kinds WHERE small < 0 ORDER BY id")
		if sink == "postgres" {
			p.follows(t, "INSERT INTO kinds (k, single, twice, cost, day, stamp, zoned) VALUES ('odd', 'NaN', '-Infinity', 'NaN', 'infinity', "+
				"'0044-03-15 BC', '12000-01-01 UTC')", "SELECT k, flag, single, twice, cost, day, hour, stamp, zoned, padded, raw, list FROM kinds ORDER BY k")
			return
		}
		query := "SELECT DISTINCT flag, CAST(day AS char), CAST(hour AS char), CAST(stamp AS char), CAST(zoned AS char), padded, hex(raw), list " +
			"FROM kinds WHERE small < 0"
		want := [][]string{{"1", "0001-01-01", "24:00:00.000", "2020-02-29 01:02:03.500000", "1959-12-31 19:00:00.00", "a", "00FF", "[1, null]"}}
		if got, err := testserver.Query(p.into, query); !reflect.DeepEqual(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
		if sink != "sqlite" {
			p.exec(t, "INSERT INTO kinds (k, twice) VALUES ('odd', 'NaN')")
			p.refuses(t, "odd")
		}
	})
}

func TestPostgresSourceKeepsToastedValues(t *testing.T) {
	const script = "CREATE TABLE doc (id int PRIMARY KEY, n int, body text); CREATE TABLE heap (n int, body text); ALTER TABLE heap REPLICA IDENTITY FULL;" +
		"INSERT INTO doc SELECT n, 0, " + toasted + " FROM generate_series(1, 4) n; INSERT INTO heap SELECT 1, body FROM doc"
	test := func(t *testing.T, _ string, p *fromPostgres) {
		p.catchUp(t)
		if p.follows(t, "UPDATE doc SET n = 1; UPDATE doc SET id = 7 WHERE id = 2; UPDATE doc SET id = 8 WHERE id = 3; DELETE FROM doc WHERE id IN (4, 8);"+
			"UPDATE heap SET n = 2 WHERE ctid = (SELECT min(ctid) FROM heap)", "SELECT * FROM doc ORDER BY 1", "SELECT * FROM heap ORDER BY 1") {
			t.Error("a table was imported again")
		}
	}
	t.Run("in place", func(t *testing.T) { eachSinkOfPostgres(t, "postgres mysql sqlite", script, test) })
	t.Run("whole rows", func(t *testing.T) {
		eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, sink string, p *fromPostgres) {
			p.set("transforms", []any{map[string]any{"tables": "doc", "filter": "id > 0"}})
			test(t, sink, p)
		})
	})
}

type postgresStep struct {
	script string
	recopy bool
	query  string
}

func (p *fromPostgres) walk(t *testing.T, steps []postgresStep) {
	p.catchUp(t)
	for _, step := range steps {
		if recopied := p.follows(t, step.script, step.query); recopied != step.recopy {
			t.Errorf("after %s, a new import: %t, want %t", step.script, recopied, step.recopy)
		}
	}
}

func TestPostgresSourceFollowsDDL(t *testing.T) {
	eachSinkOfPostgres(t, "postgres mysql sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		p.walk(t, []postgresStep{
			{"ALTER TABLE item ADD a int NOT NULL DEFAULT 7; ALTER TABLE item ALTER a SET DEFAULT 8", false, allItems},
			{`ALTER TABLE item ADD b varchar(3); INSERT INTO item VALUES (51, 'x', 1, 'b'); UPDATE item SET b = id; ALTER TABLE item ALTER b SET NOT NULL;
				ALTER TABLE item ADD c text DEFAULT 'it''s'; INSERT INTO item VALUES (52, 'y', 2, 'b', NULL)`, false, allItems},
			{"ALTER TABLE item RENAME a TO z; ALTER TABLE item DROP name, ALTER b TYPE varchar(9); INSERT INTO item VALUES (53, 3, '123456789')",
				false, "SELECT id, z, b, c FROM item ORDER BY 1"},
			{"ALTER TABLE item ALTER z DROP NOT NULL; INSERT INTO item VALUES (54, NULL, ''); UPDATE item SET z = id; ALTER TABLE item ALTER z SET NOT NULL;" +
				"CREATE UNIQUE INDEX z ON item (z)", false, allItems},
			{"DROP INDEX z; UPDATE item SET z = 1 WHERE id = 2; DELETE FROM item WHERE id = 2; CREATE UNIQUE INDEX z ON item (z)", false, allItems},
			{"ALTER TABLE item ALTER z TYPE int USING z * 2", true, allItems},
			{"ALTER TABLE item ADD r int DEFAULT random() * 1000", true, allItems},
			{"ALTER TABLE item DROP r; ALTER TABLE item ADD r int", true, allItems},
			{"ALTER TABLE item RENAME r TO s; UPDATE item SET s = id; ALTER TABLE item DROP s; ALTER TABLE item ADD s int", true, allItems},
			{"ALTER TABLE item DROP c, ADD t int; UPDATE item SET t = id WHERE id < 9", false, allItems},
			{"TRUNCATE item; INSERT INTO item VALUES (1, 1, 'new')", false, allItems},
			{"ALTER TABLE item RENAME TO thing; INSERT INTO thing VALUES (2, 2, 'two')", false, "SELECT * FROM thing ORDER BY 1"},
			{postgresItems, true, allItems},
			{"ALTER TABLE item RENAME TO x; ALTER TABLE thing RENAME TO item; ALTER TABLE x RENAME TO thing", true, allItems},
			{"INSERT INTO thing VALUES (99); DROP TABLE thing; DELETE FROM item WHERE id = 1", false, allItems},
		})
		if _, err := testserver.Query(p.into, "SELECT * FROM thing"); err == nil {
			t.Error("the sink still has the dropped table")
		}
	})
}

func TestPostgresSourceFollowsPartitions(t *testing.T) {
	const script = `CREATE TABLE item (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (100);
		CREATE TABLE high (name text, id int NOT NULL); ALTER TABLE item ATTACH PARTITION high FOR VALUES FROM (100) TO (200);
		INSERT INTO item SELECT n, n FROM generate_series(1, 150) n`
	eachSinkOfPostgres(t, "postgres sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
		p.set("source.sliceBatchSize", 40)
		p.walk(t, []postgresStep{
			{"UPDATE item SET id = 170 WHERE id = 5; ALTER TABLE item ADD n int DEFAULT 3", false, allItems},
			{"CREATE TABLE next PARTITION OF item FOR VALUES FROM (200) TO (300); INSERT INTO item VALUES (200)", false, allItems},
			{"CREATE TABLE old (LIKE item); INSERT INTO old VALUES (-1); ALTER TABLE item ATTACH PARTITION old FOR VALUES FROM (-9) TO (0)", false, allItems},
			{"CREATE TABLE brief PARTITION OF item DEFAULT; INSERT INTO item VALUES (999); DROP TABLE brief", true, allItems},
			{"TRUNCATE low", false, allItems},
			{"CREATE TABLE late PARTITION OF item DEFAULT; INSERT INTO item VALUES (998); COMMIT; TRUNCATE late", false, allItems},
			{"DROP TABLE late", false, allItems},
			{"CREATE TABLE void PARTITION OF item FOR VALUES FROM (300) TO (400); INSERT INTO item VALUES (300); TRUNCATE void", false, allItems},
			{"CREATE TABLE anew PARTITION OF item FOR VALUES FROM (400) TO (500); INSERT INTO item VALUES (400), (401); TRUNCATE anew;" +
				"INSERT INTO item VALUES (400)", false, allItems},
			{"BEGIN; SAVEPOINT s; CREATE TABLE sub PARTITION OF item FOR VALUES FROM (500) TO (600); RELEASE s; INSERT INTO item VALUES (500); COMMIT",
				false, allItems},
			{"BEGIN; SAVEPOINT s; CREATE TABLE lost PARTITION OF item DEFAULT; INSERT INTO item VALUES (600); TRUNCATE lost; COMMIT;" +
				"INSERT INTO item VALUES (601)", false, allItems},
			{"ALTER TABLE item DETACH PARTITION high", true, allItems},
			{"INSERT INTO high VALUES ('alone', 1)", false, "SELECT * FROM high ORDER BY id"},
		})
	})
}

func TestPostgresSlotThatCannotServeStopsTheTask(t *testing.T) {
	eachSinkOfPostgres(t, "sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		p.catchUp(t)
		p.set("source.url", p.server.URL(p.server.NewDatabase(t))).refuses(t, "another database")
		p.set("source.url", p.server.URL(p.db))
		p.exec(t, "INSERT INTO item VALUES (51)")
		p.exec(t, "SELECT pg_drop_replication_slot('"+p.slot()+"')")
		p.refuses(t, "is gone", "millrace reset")
		p.exec(t, "SELECT pg_create_logical_replication_slot('"+p.slot()+"', 'pgoutput')")
		p.refuses(t, "past the task's checkpoint")
		p.start(t, "reset").expectExit(t, 0, "replication slot "+p.slot()+" is dropped")
		if left := p.value(t, "SELECT (SELECT count(*) FROM pg_publication) + count(*) FROM pg_replication_slots WHERE database = current_database()"); left != "0" {
			t.Errorf("reset left %s slots and publications", left)
		}
		p.set("sink.onNotEmpty", "truncate")
		p.follows(t, "INSERT INTO item VALUES (52)", allItems)
	})
}

func TestPostgresSourcePreflight(t *testing.T) {
	const script = postgresItems + "CREATE TABLE bare (n int); CREATE UNLOGGED TABLE scratch (n int PRIMARY KEY); ALTER TABLE item ENABLE ROW LEVEL SECURITY"
	eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
		p.exec(t, "CREATE ROLE "+p.db+" LOGIN")
		p.set("source.url", strings.Replace(p.server.URL(p.db), "postgres@", p.db+"@", 1))
		p.refuses(t, "REPLICA IDENTITY FULL", "SET LOGGED", "BYPASSRLS", "GRANT SELECT", "REPLICATION;", "CREATE PUBLICATION "+p.slot())
		p.exec(t, "UPDATE bare SET n = 1; ALTER ROLE "+p.db+" REPLICATION BYPASSRLS; GRANT SELECT ON item TO "+p.db+
			"; CREATE PUBLICATION "+p.slot()+" FOR TABLE item WITH (publish_via_partition_root)")
		p.exec(t, "SELECT pg_create_logical_replication_slot('"+p.slot()+"', 'pgoutput')")
		p.set("source.tables", []string{"item"})
		p.follows(t, "DELETE FROM item WHERE id = 1", allItems)
		p.follows(t, "DELETE FROM item WHERE id = 2", allItems)
	})
}

func TestPostgresTableThatLosesItsKeyStaysWritable(t *testing.T) {
	eachSinkOfPostgres(t, "sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		run := p.start(t, "run")
		run.await(t, func() error { return p.differs(t, allItems) })
		p.awaitState(t, run, "idle")
		p.exec(t, "ALTER TABLE item DROP CONSTRAINT item_pkey")
		run.expectExit(t, 1, "replica identity")
		p.follows(t, "UPDATE item SET name = 'unseen'; ALTER TABLE item ADD PRIMARY KEY (id)", allItems)
	})
}

func TestPostgresIncrementalOverSchemas(t *testing.T) {
	const script = "CREATE SCHEMA s; CREATE TABLE s.item (id int PRIMARY KEY); INSERT INTO s.item VALUES (1)"
	eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
		p.set("mode", "incremental").set("source.tables", []string{"s.*"}).catchUp(t)
		p.exec(t, "INSERT INTO s.item VALUES (2)")
		p.catchUp(t)
		if got, err := testserver.Query(p.into, allItems); !reflect.DeepEqual(got, [][]string{{"2"}}) {
			t.Errorf("got %v (%v), want only the new row", got, err)
		}
	})
}

func TestPostgresSlotOverTime(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t, "wal_sender_timeout=2s")
	p := newFromPostgres(t, server, "sqlite", postgresItems+"CREATE TABLE other (n int)")
	p.set("source.tables", []string{"item"}).set("coordinator.throttleMemoryBound", "1MiB")
	run := p.start(t, "run")
	same := func() error { return p.differs(t, allItems) }
	holds := func(condition string) func() error {
		return func() error {
			if p.value(t, "SELECT count(*) FROM pg_replication_slots WHERE slot_name = '"+p.slot()+"' AND "+condition) != "1" {
				return fmt.Errorf("the slot is not yet so: %s", condition)
			}
			return nil
		}
	}
	p.awaitState(t, run, "idle")
	p.exec(t, "INSERT INTO other SELECT generate_series(1, 10000)")
	run.await(t, holds("confirmed_flush_lsn >= '"+p.value(t, "SELECT pg_current_wal_lsn()")+"'"))
	p.start(t, "status").expectExit(t, 0, "retained WAL")

	// The reader blocks for longer than the server would wait, and keeps its connection.
	sender := holds("active_pid = " + p.value(t, "SELECT active_pid FROM pg_replication_slots"))
	p.start(t, "pause").expectExit(t, 0)
	p.exec(t, "INSERT INTO item SELECT n, repeat('x', 300) FROM generate_series(100, 30000) n")
	p.exec(t, "SELECT pg_sleep(4)")
	p.start(t, "resume").expectExit(t, 0)
	run.await(t, same)
	if err := sender(); err != nil {
		t.Error(err)
	}
	server.Restart(t)
	p.exec(t, "DELETE FROM item WHERE id > 60")
	run.await(t, same)
	run.stop(t, syscall.SIGTERM)

	server.Restart(t, "max_slot_wal_keep_size=0")
	for range 2 {
		p.exec(t, "INSERT INTO item SELECT max(id) + 1 FROM item; SELECT pg_switch_wal()")
		p.exec(t, "CHECKPOINT")
	}
	p.refuses(t, "invalidated", "max_slot_wal_keep_size")
}

func TestPostgresSlotIsTakenFromAFrozenRun(t *testing.T) {
	eachSinkOfPostgres(t, "postgres", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		frozen := p.start(t, "run")
		p.awaitState(t, frozen, "idle")
		if err := frozen.command.Process.Signal(syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		p.dir = t.TempDir()
		p.follows(t, "DELETE FROM item WHERE id < 9", allItems)
	})
}

func TestPgbenchUnderKills(t *testing.T) {
	eachSinkOfPostgres(t, "postgres mysql", "", func(t *testing.T, _ string, p *fromPostgres) {
		pgbench := func(args ...string) *exec.Cmd {
			command := exec.Command(p.server.Program("pgbench"), append(args, "-h", "127.0.0.1", "-p", strconv.Itoa(p.server.Port), "-U", "postgres", p.db)...)
			testserver.DieWithParent(command)
			return command
		}
		if output, err := pgbench("-i", "-q").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		p.exec(t, "ALTER TABLE pgbench_history REPLICA IDENTITY FULL; INSERT INTO pgbench_history (delta) SELECT n % 9 FROM generate_series(1, 9000) n")
		load := pgbench("-n", "-c", "2", "-R", "200", "-T", "600")
		if err := load.Start(); err != nil {
			t.Fatal(err)
		}
		stopLoad := func() { _, _ = load.Process.Kill(), load.Wait() } // it ends by the signal
		defer stopLoad()
		p.set("source.sliceBatchSize", 2000)
		for round := range 6 {
			run := p.start(t, "run")
			run.await(t, func() error { return p.hasApplied(t) })
			if round >= 3 {
				p.awaitState(t, run, "streaming")
			}
			if round == 4 {
				p.start(t, "resync", "pgbench_history").expectExit(t, 0)
			}
			run.kill()
		}
		stopLoad()
		// The lock waits for the load's last transactions.
		p.follows(t, "LOCK pgbench_accounts; DELETE FROM pgbench_history WHERE delta = 3",
			"SELECT aid, bid, abalance FROM pgbench_accounts ORDER BY 1", "SELECT tid, tbalance FROM pgbench_tellers ORDER BY 1",
			"SELECT bid, bbalance FROM pgbench_branches ORDER BY 1", "SELECT coalesce(aid, 0), delta FROM pgbench_history ORDER BY 1, 2")
		p.start(t, "verify").expectExit(t, 0)
	})
}
