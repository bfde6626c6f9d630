package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"millrace/internal/test/testserver"
)

var quickScenarios = []string{
	"charset-many", "float-negative-zero", "generated-columns", "json-opaque-values", "no-key-odd-values", "unsigned-int-limits", "zero-dates",
}

// PostgreSQL refuses the keys of these scenarios.
var keyedByOddDates = []string{"ancient-dates", "chunk-invalid-date-key"}

func (k *task) syncAndVerify(t *testing.T) {
	t.Helper()
	k.sync(t)
	k.start(t, "verify").expectExit(t, 0, "identical")
}

// verifiedSinks makes a task for each kind of sink.
func verifiedSinks() map[string]func(*testing.T, database) *task {
	makers := map[string]func(*testing.T, database) *task{
		"postgres": func(t *testing.T, source database) *task {
			return newTask(t, source, newPostgresSink(t, testserver.SharedPostgres(t)))
		},
	}
	for _, r := range routes[:3] {
		makers[r.name] = r.newTask
	}
	return makers
}

// tamper changes the sink behind the task's back.
func (k *task) tamper(t *testing.T, script string) {
	t.Helper()
	switch sink := k.sink.(type) {
	case sqliteFile:
		db, err := sql.Open("sqlite", "file:"+string(sink)+"?_pragma=busy_timeout(60000)")
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.Exec(script); err != nil {
			t.Fatal(err)
		}
	case database:
		sink.exec(t, script)
	case postgresSink:
		sink.server.Exec(t, sink.name, script)
	default:
		t.Fatalf("cannot write to %T", sink)
	}
}

// expectDifferences checks all that verify lists, each as "table kind key columns".
func (k *task) expectDifferences(t *testing.T, want ...string) {
	t.Helper()
	run := k.start(t, "verify", "--json").expectExit(t, min(1, len(want)))
	var report struct {
		Tables []struct {
			Table       string
			Differences []struct {
				Kind, Key string
				Columns   []string
			}
		}
	}
	if err := json.Unmarshal(run.stdout.Bytes(), &report); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, table := range report.Tables {
		for _, d := range table.Differences {
			name := table.Table[strings.LastIndexByte(table.Table, '.')+1:]
			got = append(got, strings.Join(append([]string{name, d.Kind, d.Key}, d.Columns...), " "))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("verify lists %q, want %q\n%s", got, want, run.tail())
	}
}

// eachVerifiedRoute runs a test on one flavor of source, into every kind of sink.
func eachVerifiedRoute(t *testing.T, flavor, script string, test func(t *testing.T, k *task)) {
	t.Parallel()
	sinks := verifiedSinks()
	for _, name := range inTurn(t, slices.Sorted(maps.Keys(sinks))) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, sinks[name](t, newSource(t, flavor, script)))
		})
	}
}

func TestVerifyFindsAndRepairsEachDifference(t *testing.T) {
	eachVerifiedRoute(t, "mariadb", items+`
		CREATE TABLE big (id INT PRIMARY KEY, c VARCHAR(20)); INSERT INTO big SELECT n, CONCAT('row', n) FROM `+numbers(60_000)+`;
		CREATE TABLE word (w VARCHAR(9) CHARSET latin1, e ENUM('x', 'y'), PRIMARY KEY (w, e)); INSERT INTO word VALUES ('é', 'y'), ('a', 'x');
		CREATE TABLE heap (n INT); INSERT INTO heap VALUES (1), (1), (2), (NULL);`, func(t *testing.T, k *task) {
		k.start(t, "verify", "--repair").expectExit(t, 1, "no such table", "not run yet")
		k.catchUp(t)
		k.start(t, "verify").expectExit(t, 0, "identical: 60009 rows in 4 tables")
		k.tamper(t, `UPDATE big SET c = 'Row54321' WHERE id = 54321; UPDATE item SET name = 'one ' WHERE id = 1; DELETE FROM item WHERE id = 2;
			INSERT INTO item VALUES (9, 'nine'); UPDATE word SET w = 'A' WHERE e = 'x'; INSERT INTO word VALUES ('ü', 'y'); INSERT INTO heap VALUES (1)`)
		k.start(t, "verify", "--tables", "big").expectExit(t, 1, "big: changed id=54321 (c)", `c: source "row54321", sink "Row54321"`, "1 changed, 0 missing, 0 extra")
		k.start(t, "verify", "--tables", "big,itme").expectExit(t, 2, `no table "itme"`, "the nearest is item")
		k.start(t, "verify", "--tables", "word", "--repair").expectExit(t, 0, `missing w="a"`, `extra w="A"`, "1 row written, 2 deleted")
		k.expectDifferences(t, "big changed id=54321 c", "item changed id=1 name", "item missing id=2", "item extra id=9", "heap extra n=1")
		k.start(t, "verify", "--repair").expectExit(t, 0, "2 rows written, 1 deleted", "reloaded in place, since it has no key")
		k.syncAndVerify(t)

		k.tamper(t, "DROP TABLE heap; ALTER TABLE item DROP COLUMN name; DELETE FROM big WHERE id > 25000")
		k.start(t, "verify").expectExit(t, 1, "heap: the sink has no such table", "lacks the column name", "35000 missing", "at most 100")
		k.start(t, "verify", "--repair").expectExit(t, 0, "too many rows differ")
		k.syncAndVerify(t)
	})
}

func TestVerifyAndRepairUnderLoad(t *testing.T) {
	// The load leaves these seats alone, and the rows of flag change and change back.
	const script = `INSERT INTO seat VALUES (-1, 'kept', 1), (-2, 'lost', 1);
		CREATE TABLE flag (id INT PRIMARY KEY, up INT); INSERT INTO flag VALUES (1, 0), (2, 0), (3, 0);`
	eachVerifiedRoute(t, "mysql", theatre+script, func(t *testing.T, k *task) {
		k.syncAndVerify(t)
		run := k.start(t, "run")
		k.awaitState(t, run, "idle")
		stopLoad := startLoad(t, k.source, *seed)
		for range 3 {
			verify := k.start(t, "verify")
			for verify.running() {
				k.source.exec(t, strings.Repeat("UPDATE flag SET up = 1 - up; DO SLEEP(0.02);", 10))
			}
			verify.expectExit(t, 0)
		}
		k.tamper(t, "UPDATE seat SET holder = 'Kept' WHERE id = -1; DELETE FROM seat WHERE id = -2; INSERT INTO seat VALUES (-3, 'odd', 1);"+
			"INSERT INTO scan VALUES (-1, 0); INSERT INTO party VALUES (-1)")
		k.expectDifferences(t, "seat changed id=-1 holder", "seat missing id=-2", "seat extra id=-3", "scan extra gate=-1, count=0", "party extra id=-1")
		k.start(t, "verify", "--repair").expectExit(t, 0, "2 rows written, 1 deleted", "no key", "a cascading foreign key")
		run.kill()
		run = k.start(t, "run")
		stopLoad()
		k.awaitState(t, run, "idle")
		run.stop(t, syscall.SIGTERM)
		k.syncAndVerify(t)
	})
}

// TestRepairAheadOfTheStream writes rows that the log has yet to insert, and whose unique values it has yet to move.
func TestRepairAheadOfTheStream(t *testing.T) {
	eachVerifiedRoute(t, "mysql", `CREATE TABLE a (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO a VALUES (1, 1), (2, 2);
		CREATE TABLE b LIKE a; CREATE TABLE c LIKE a; INSERT INTO b VALUES (1, 1); INSERT INTO c VALUES (2, 2)`, func(t *testing.T, k *task) {
		k.syncAndVerify(t)
		k.source.exec(t, `INSERT INTO a VALUES (3, 3); UPDATE a SET u = 4 WHERE id = 1; UPDATE a SET u = 1 WHERE id = 3; DELETE FROM a WHERE id = 2;
			RENAME TABLE b TO swap, c TO b, swap TO c`)
		k.start(t, "verify").expectExit(t, 1, "stopped and behind", "missing id=3")
		k.start(t, "verify", "--repair", "--exclude", "c").expectExit(t, 0, "2 rows written, 1 deleted")
		k.syncAndVerify(t)
	})
}

func TestVerifyFromPostgres(t *testing.T) {
	eachSinkOfPostgres(t, "postgres mysql sqlite", `
		CREATE TABLE item (id int PRIMARY KEY, name text, n int) PARTITION BY HASH (id);
		CREATE TABLE item0 PARTITION OF item FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO item SELECT n, 'one', 0 FROM generate_series(1, 500) n;
		CREATE TABLE kinds (id uuid PRIMARY KEY, b bool, r real, d float8, x numeric, y numeric(9,2), c char(5), raw bytea, day date,
			at timestamp(3), tz timestamptz, tod time, span interval, j json, jb jsonb, list int[], ip inet);
		INSERT INTO kinds VALUES (gen_random_uuid(), true, 0.1, '-0', 1.50, 1.5, 'é', '\x00ff', '2020-01-02', '2020-01-02 03:04:05.5',
			now(), '01:02:03', '1 day', '{"b":1,  "a":2}', '{"b":1.0}', '{1,2}', '::1');
		INSERT INTO kinds (id) VALUES (gen_random_uuid());
		CREATE TABLE heap (n int, pad text); ALTER TABLE heap REPLICA IDENTITY FULL;
		INSERT INTO heap SELECT n % 7, repeat('x', 1500) FROM generate_series(1, 9000) n`, func(t *testing.T, _ string, p *fromPostgres) {
		p.catchUp(t)
		p.start(t, "verify").expectExit(t, 0, "identical: 9502 rows")
		run := p.start(t, "run")
		p.awaitState(t, run, "idle")
		if _, err := p.into.Exec(`UPDATE item SET name = 'One' WHERE id = 1; DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (0, '', 0);
			INSERT INTO kinds (id) VALUES ('00000000-0000-0000-0000-000000000001')`); err != nil {
			t.Fatal(err)
		}
		verify := p.start(t, "verify", "--repair")
		for verify.running() {
			p.exec(t, "UPDATE item SET n = n + 1 WHERE id > 2 AND random() < 0.02; SELECT pg_sleep(0.01)")
		}
		verify.expectExit(t, 0, "changed id=1 (name)", "1 changed, 1 missing, 2 extra", "2 rows written, 1 deleted", "0 rows written, 1 deleted")
		run.stop(t, syscall.SIGTERM)
		p.catchUp(t)
		p.start(t, "verify").expectExit(t, 0, "identical: 9502 rows")
	})
}

func TestVerifyOfAPausedTask(t *testing.T) {
	t.Parallel()
	k := newTask(t, newSource(t, "mysql", items), newSink(t, "mysql", ""))
	k.sync(t)
	run := k.start(t, "run")
	k.awaitState(t, run, "idle")
	k.start(t, "pause").expectExit(t, 0)
	k.source.exec(t, "DELETE FROM item WHERE id = 3")
	k.start(t, "verify").expectExit(t, 1, "paused and behind", "extra id=3")
	k.start(t, "resume").expectExit(t, 0)
	k.start(t, "verify").expectExit(t, 0, "identical")
	spawn(t, t.TempDir(), "verify", "--from", k.source.url(), "--to", k.sink.url()).expectExit(t, 0, "identical: 2 rows")
	run.stop(t, syscall.SIGTERM)
}

func TestVerifyThroughTransforms(t *testing.T) {
	eachVerifiedRoute(t, "mysql", `
		CREATE TABLE person (mail VARCHAR(20) PRIMARY KEY, age INT, card CHAR(4)); INSERT INTO person VALUES ('a@x', 30, '1234'), ('b@x', 9, '5678');
		CREATE TABLE part1 (id INT PRIMARY KEY, n INT); CREATE TABLE part2 LIKE part1; CREATE TABLE half1 LIKE part1; CREATE TABLE half2 LIKE part1;
		CREATE TABLE log LIKE part1; INSERT INTO part1 VALUES (1, 1); INSERT INTO part2 VALUES (1, 2); INSERT INTO half1 VALUES (1, 1);
		INSERT INTO half2 VALUES (2, 2); INSERT INTO log VALUES (1, 1), (2, 2)`, func(t *testing.T, k *task) {
		k.set("transforms", []rule{
			{"tables": "person", "route": "adult", "filter": "age >= 18", "add": rule{"months": "age * 12"}, "rename": rule{"age": "years"},
				"mask": rule{"mail": rule{"method": "hash", "secret": "pepper-and-salt"}, "card": rule{"method": "partial", "keepLast": 2}}},
			{"tables": "part*", "route": "parts", "add": rule{"shard": "$table"}},
			{"tables": "half*", "route": "whole", "disjointKeys": true},
			{"tables": "log", "skip": []string{"delete"}},
		}).catchUp(t)
		k.source.exec(t, "DELETE FROM log WHERE id = 1")
		k.catchUp(t)
		k.start(t, "verify").expectExit(t, 0, "no difference in 6 rows", "not counted: 1 row")
		k.start(t, "verify", "--tables", "half1").expectExit(t, 0, "identical: 2 rows")

		k.tamper(t, `UPDATE adult SET months = 1, card = '1234'; UPDATE parts SET n = 7 WHERE shard = 'part2'; INSERT INTO parts VALUES (5, 5, 'part1'), (5, 5, 'other');
			DELETE FROM whole WHERE id = 2; INSERT INTO whole VALUES (3, 3); UPDATE log SET n = 0`)
		output := k.start(t, "verify", "--repair").expectExit(t, 0, "(card, months)", `card: source "**34"`, "months: source 360, sink 1", `changed id=1, shard="part2" (n)`, `extra id=5, shard="part1"`,
			"missing id=2", "extra id=3", "3 changed, 1 missing, 2 extra").output()
		if strings.Contains(output, "a@x") || strings.Contains(output, `"1234"`) || strings.Contains(output, "reloaded") {
			t.Errorf("a masked value was shown, or rows were not mended singly:\n%s", output)
		}
		k.tamper(t, "UPDATE adult SET mail = 'unknown'")
		k.start(t, "verify", "--repair").expectExit(t, 0, `extra mail="unknown"`, "cannot be traced back")
		k.start(t, "verify").expectExit(t, 0, "no difference in 6 rows", "not counted: 2 rows")
	})
}

func TestVerifyOfAUsersOwnTable(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(5,1), at DATETIME, s VARCHAR(5) CHARSET latin1, f DOUBLE);
		INSERT INTO t VALUES (1, 1.5, '2020-01-02 03:04:05', 'é', -0e0)`)
	sink := newSink(t, "mysql", `CREATE TABLE t (note INT, f DOUBLE, id BIGINT UNSIGNED PRIMARY KEY, d DECIMAL(9,3), at DATETIME(3), s TEXT);
		INSERT INTO t (id) VALUES (7)`)
	k := newTask(t, source, sink).set("sink.onNotEmpty", "keep")
	k.catchUp(t)
	k.expectDifferences(t)
	k.tamper(t, "UPDATE t SET d = 1.501, f = 0, note = 1")
	k.expectDifferences(t, "t changed id=1 d f")
	k.start(t, "verify", "--repair").expectExit(t, 0)
	sink.expect(t, "SELECT id, note FROM t ORDER BY 1", "1 1, 7 1")

	k.tamper(t, "DELETE FROM t WHERE id = 7; ALTER TABLE t MODIFY s VARCHAR(2) NOT NULL, MODIFY at DATE, MODIFY note INT NOT NULL, ADD UNIQUE (d)")
	k.start(t, "verify").expectExit(t, 1, "column s is varchar(2)", "column s is NOT NULL", "column at is date", "note, which is NOT NULL",
		"unique key d", "by hand", "note: column d is decimal(9,3)")
}

func TestVerifyRestoresDefinitions(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"postgres": `ALTER TABLE t ALTER s TYPE varchar(2), ALTER s SET NOT NULL, ALTER n DROP NOT NULL, ALTER wide TYPE bigint, ADD mine int;
			DO $$ DECLARE i text; BEGIN
				FOR i IN SELECT indexname FROM pg_indexes WHERE tablename = 't' AND indexdef NOT LIKE '%(id)' LOOP EXECUTE 'DROP INDEX "' || i || '"'; END LOOP;
				EXECUTE 'ALTER TABLE keyed DROP CONSTRAINT "' || (SELECT indexname FROM pg_indexes WHERE tablename = 'keyed') || '"';
			END $$`,
		"mysql": `ALTER TABLE t MODIFY s VARCHAR(2) NOT NULL, MODIFY n INT, MODIFY wide BIGINT, ADD mine INT, DROP INDEX n, DROP INDEX wide;
			ALTER TABLE keyed DROP PRIMARY KEY`,
		"sqlite": `CREATE TABLE copy (id INTEGER NOT NULL PRIMARY KEY, s NUMERIC NOT NULL, n INTEGER, wide BIGINT); INSERT INTO copy SELECT * FROM t;
			DROP TABLE t; ALTER TABLE copy RENAME TO t; ALTER TABLE t ADD mine INT; DROP TABLE keyed; CREATE TABLE keyed (id INTEGER NOT NULL); INSERT INTO keyed VALUES (1)`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := verifiedSinks()[strings.Replace(name, "mysql", routes[0].name, 1)](t, newSource(t, "mysql", `
				CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9), n INT NOT NULL, wide INT, KEY (n), UNIQUE (wide)); INSERT INTO t VALUES (1, 'a', 1, 1);
				CREATE TABLE keyed (id INT PRIMARY KEY); INSERT INTO keyed VALUES (1); CREATE TABLE later (id INT PRIMARY KEY)`))
			k.set("source.exclude", []string{"later"}).catchUp(t)
			k.tamper(t, damage+"; INSERT INTO keyed VALUES (1)")
			k.start(t, "verify", "--repair").expectExit(t, 0, "column s is NOT NULL", "which cannot hold", "column n allows NULL", "lacks the index on (n)",
				"lacks the index on (wide)", "lacks the source's key", "note: column wide is", "note: only the sink has the column mine", "identical: 2 rows")
			if name == "sqlite" {
				k.tamper(t, `DROP INDEX "t:n"`)
			}
			k.tamper(t, "ALTER TABLE t DROP COLUMN n")
			k.start(t, "verify", "--repair").expectExit(t, 0, "lacks the column n", "identical: 1 row")
			k.set("source.exclude", []string{}).start(t, "verify", "--strict").expectExit(t, 1, "later: not judged", "note: column wide is")
		})
	}
}

func TestVerifyAfterIgnoredDDL(t *testing.T) {
	t.Parallel()
	k := newTask(t, newSource(t, "mysql", items), newSink(t, "mysql", "")).set("ddl.alter", "ignore").set("ddl.create", "ignore")
	k.sync(t)
	k.source.exec(t, "ALTER TABLE item ADD n INT DEFAULT 1 FIRST; CREATE TABLE late (n INT)")
	k.catchUp(t)
	k.tamper(t, "UPDATE item SET name = 'One' WHERE id = 1")
	k.start(t, "verify", "--repair").expectExit(t, 0, "changed id=1 (name)", "ignored its creation", "no difference in 3 rows")
	k.start(t, "verify", "--strict").expectExit(t, 1, "1 could not be judged", "not known to be identical")
	k.start(t, "verify", "--strict", "--exclude", "late").expectExit(t, 1, "column n not compared", "1 column could not be compared")
}

func TestVerifyRefusesAQueue(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "changes"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	broker := "kafka://" + cluster.ListenAddrs()[0] + "/changes"
	spawn(t, t.TempDir(), "verify", "--from", newSource(t, "mysql", items).url(), "--to", broker).expectExit(t, 1, "sink is a queue")
	spawn(t, t.TempDir(), "verify", "--from", broker, "--to", "sqlite:sink.db").expectExit(t, 1, "source is a queue")
}

func TestVerifyFindsScenariosIdentical(t *testing.T) {
	t.Parallel()
	for _, s := range loadScenarios(t) {
		for _, flavor := range s.flavors {
			if !*exhaustive && (flavor != s.flavors[0] || !slices.Contains(quickScenarios, s.name)) {
				continue
			}
			t.Run(s.name+"/"+flavor, func(t *testing.T) {
				t.Parallel()
				source, tasks := s.newSource(t, flavor), map[string]*task{}
				for name, newTask := range verifiedSinks() {
					if (name != "ordered" || *exhaustive) && (name != "postgres" || !slices.Contains(keyedByOddDates, s.name)) {
						tasks[name] = newTask(t, source)
						maps.Copy(tasks[name].keys, s.keys)
					}
				}
				for number, phase := range s.phases {
					for _, script := range reconnectMark.Split(phase, -1) {
						source.execAndLeave(t, script)
					}
					for name, k := range tasks {
						t.Run(fmt.Sprint(name, number), func(t *testing.T) {
							if k.catchUp(t); number == len(s.phases)-1 {
								k.start(t, "verify").expectExit(t, 0, "identical")
							}
						})
					}
				}
			})
		}
	}
}
