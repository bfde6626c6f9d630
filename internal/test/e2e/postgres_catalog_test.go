package e2e

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// The tests here change the source's catalog and change it back, so that no single reading of it shows what happened.

// unseenChange is the history of one table, whose name stands for @ in the scripts.
type unseenChange struct {
	table, before, after string
	recopy               bool
}

// followsAll runs all histories while the task is stopped, and checks each table's rows and whether it was imported again.
func followsAll(t *testing.T, sinks, setup string, changes []unseenChange) {
	eachSinkOfPostgres(t, sinks, "", func(t *testing.T, kind string, p *fromPostgres) {
		// Each statement is a transaction of its own, unless a comma follows its semicolon.
		run := func(script, table string) {
			for statement := range strings.SplitSeq(strings.NewReplacer("@", table, "$slot", p.slot()).Replace(script), "; ") {
				p.exec(t, strings.ReplaceAll(statement, ";,", ";"))
			}
		}
		run(setup, "")
		for _, c := range changes {
			run(c.before, c.table)
		}
		p.catchUp(t)
		for _, c := range changes {
			run(c.after, c.table)
		}
		done := p.catchUp(t)
		for _, c := range changes {
			query := "SELECT * FROM " + c.table + " ORDER BY 1"
			atSource := query
			if kind == "sqlite" && strings.Contains(c.before, "[]") { // SQLite holds an array as JSON
				atSource = "SELECT id, to_jsonb(v::text[])::text FROM " + c.table + " ORDER BY 1"
			}
			if err := p.differsFromAnswer(t, query, atSource); err != nil {
				t.Error(err)
			}
			if recopied := done.reimported(c.table); recopied != c.recopy {
				t.Errorf("%s, a new import: %t, want %t", c.table, recopied, c.recopy)
			}
		}
		if t.Failed() {
			t.Log(done.output())
		}
	})
}

func (p *process) reimported(table string) bool {
	for line := range strings.Lines(p.output()) {
		if strings.Contains(line, "importing a table again") && strings.Contains(line, "public."+table+" ") {
			return true
		}
	}
	return false
}

func TestPostgresKeyThatCameAndWent(t *testing.T) {
	const (
		keyed     = "CREATE TABLE @ (id int PRIMARY KEY, v int NOT NULL); INSERT INTO @ VALUES (1, 1)"
		full      = keyed + "; ALTER TABLE @ REPLICA IDENTITY FULL"
		duplicate = "INSERT INTO @ VALUES (1, 5); DELETE FROM @ WHERE v = 5"
		dropKey   = "ALTER TABLE @ DROP CONSTRAINT @_pkey; "
		addKey    = "; ALTER TABLE @ ADD PRIMARY KEY (id)"
		parted    = "CREATE TABLE @ (id int PRIMARY KEY, v int NOT NULL) PARTITION BY RANGE (id); CREATE TABLE @_all PARTITION OF @ DEFAULT; " +
			"INSERT INTO @ VALUES (1, 1)"
	)
	followsAll(t, "postgres", "", []unseenChange{
		{"dropped", full, dropKey + duplicate + addKey, true},
		{"briefly_full", keyed, "ALTER TABLE @ REPLICA IDENTITY FULL; " + dropKey + duplicate + addKey + "; ALTER TABLE @ REPLICA IDENTITY DEFAULT", true},
		{"deferred", full, dropKey + "ALTER TABLE @ ADD PRIMARY KEY (id) DEFERRABLE INITIALLY DEFERRED; " +
			"INSERT INTO @ VALUES (1, 5);, DELETE FROM @ WHERE v = 5; " + dropKey + "SELECT" + addKey, true},
		{"by_index", "CREATE TABLE @ (id int NOT NULL, v int); CREATE UNIQUE INDEX @_id ON @ (id); ALTER TABLE @ REPLICA IDENTITY FULL; " +
			"INSERT INTO @ VALUES (1, 1)", "DROP INDEX @_id; " + duplicate + "; CREATE UNIQUE INDEX @_id ON @ (id)", true},
		{"other_identity", keyed + "; CREATE UNIQUE INDEX @_v ON @ (v)",
			"ALTER TABLE @ REPLICA IDENTITY USING INDEX @_v; UPDATE @ SET id = 2; ALTER TABLE @ REPLICA IDENTITY DEFAULT", true},
		{"partition_identity", parted + "; CREATE UNIQUE INDEX @_v ON @_all (v)",
			"ALTER TABLE @_all REPLICA IDENTITY USING INDEX @_v; UPDATE @ SET id = 2; ALTER TABLE @_all REPLICA IDENTITY DEFAULT", true},
		{"host", "CREATE TABLE @ (id int PRIMARY KEY, v int NOT NULL) PARTITION BY RANGE (id)", "SELECT", true},
		{"guest", keyed, "ALTER TABLE host ATTACH PARTITION @ DEFAULT; INSERT INTO @ VALUES (2, 2); ALTER TABLE host DETACH PARTITION @", true},
		{"column_gone", "CREATE TABLE @ (id int, v int); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES (1, 1), (2, 2)",
			"ALTER TABLE @ ALTER v TYPE int USING -v; DELETE FROM @ WHERE id = 1; ALTER TABLE @ DROP v", true},

		{"reindexed", full, "REINDEX TABLE CONCURRENTLY @; UPDATE @ SET v = 2; VACUUM FULL @; UPDATE @ SET v = 3", false},
		{"widened", "CREATE TABLE @ (id varchar(3) PRIMARY KEY); ALTER TABLE @ REPLICA IDENTITY FULL",
			"ALTER TABLE @ ALTER id TYPE varchar(9); INSERT INTO @ VALUES ('longer')", false},
		{"replaced", keyed, "ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (id); UPDATE @ SET v = 2", false},
		{"root_full", parted + "; ALTER TABLE @ REPLICA IDENTITY FULL; ALTER TABLE @_all REPLICA IDENTITY FULL",
			"ALTER TABLE @_all REPLICA IDENTITY DEFAULT; UPDATE @ SET id = 2; ALTER TABLE @_all REPLICA IDENTITY FULL", false},
	})
}

func TestPostgresTypeThatChangedUnderItsRows(t *testing.T) {
	const (
		enum      = "CREATE TYPE @_e AS ENUM ('a', 'z'); "
		composite = "CREATE TYPE @_c AS (x int, y int); "
		added     = "ALTER TYPE @_e ADD VALUE 'b'; "
		renamed   = "; ALTER TYPE @_e RENAME VALUE 'b' TO 'c'"
		replaced  = "ALTER TYPE @_c DROP ATTRIBUTE x; ALTER TYPE @_c ADD ATTRIBUTE z int"
		// odd needs every kind of quoting.
		odd  = `E'b "\\{(,)}] '::@_e`
		deep = enum + "CREATE TYPE @_r AS RANGE (subtype = @_e); CREATE DOMAIN @_d AS @_e[]; CREATE TYPE @_c AS (n text, r @_r, d @_d); " +
			"CREATE TABLE @ (id int PRIMARY KEY, v @_c[])"
		deepRow = "ALTER TYPE @_e ADD VALUE E'b \"\\\\{(,)}] '; ALTER TYPE @_e ADD VALUE 'NULL'; ALTER TYPE @_e ADD VALUE ''; " +
			"INSERT INTO @ VALUES (1, ARRAY[NULL, (',', @_r('a', " + odd + "), ARRAY[['NULL', NULL], ['', 'a']]::@_e[]), (NULL, 'empty', '[0:0]={z}'), " +
			"('', '(,)', '{}')]::@_c[])"
	)
	table := func(column string) string { return "CREATE TABLE @ (id int PRIMARY KEY, v " + column + ")" }
	row := func(value string) string { return "INSERT INTO @ VALUES (1, '" + value + "')" }
	followsAll(t, "sqlite", "", []unseenChange{
		{"label", enum + table("@_e"), added + row("b") + renamed, true},
		{"label_reused", enum + table("@_e"), added + row("b") + renamed + "; ALTER TYPE @_e ADD VALUE 'b'", true},
		{"label_back", enum + table("@_e"), "ALTER TYPE @_e RENAME VALUE 'a' TO 'b'; " + row("b") + "; ALTER TYPE @_e RENAME VALUE 'b' TO 'a'", true},
		{"label_listed", enum + table("@_e[]"), added + row("{a,b}") + renamed, true},
		{"label_deep", deep, deepRow + "; ALTER TYPE @_e RENAME VALUE E'b \"\\\\{(,)}] ' TO 'c'", true},
		{"label_in_field", enum + "CREATE TYPE @_c AS (e @_e); " + table("@_c") + "; " + row("(a)"), "ALTER TYPE @_e RENAME VALUE 'a' TO 'b'", true},
		{"label_new_column", enum + "CREATE TABLE @ (id int PRIMARY KEY)",
			"ALTER TABLE @ ADD v @_e; " + row("a") + "; ALTER TYPE @_e RENAME VALUE 'a' TO 'b'; ALTER TYPE @_e RENAME VALUE 'z' TO 'a'", true},
		{"fields", composite + table("@_c") + "; " + row("(1,2)"), replaced, true},
		{"fields_back", composite + table("@_c"), "ALTER TYPE @_c ADD ATTRIBUTE z int; " + row("(1,2,3)") + "; ALTER TYPE @_c DROP ATTRIBUTE z", true},
		{"fields_deep", composite + "CREATE TYPE @_r AS RANGE (subtype = @_c); CREATE DOMAIN @_d AS @_r[]; " + table("@_d") +
			"; INSERT INTO @ VALUES (1, ARRAY[@_r((1, 2), (3, 4))])", replaced, true},
		{"fields_new_column", composite + "CREATE TABLE @ (id int PRIMARY KEY)", "ALTER TABLE @ ADD v @_c; " + row("(1,2)") + "; " + replaced, true},

		{"label_added", enum + table("@_e"), row("a") + "; " + added + "UPDATE @ SET v = 'b'; ALTER TYPE @_e ADD VALUE 'c' BEFORE 'a'", false},
		{"label_added_deep", deep, deepRow, false},
		{"type_created", "CREATE TABLE @ (id int PRIMARY KEY)", "BEGIN;, SAVEPOINT s;, CREATE TYPE @_e AS ENUM ('a');, RELEASE s;, " +
			"ALTER TABLE @ ADD v @_e;, " + row("a") + ";, COMMIT", false},
		{"field_renamed", composite + table("@_c"), row("(1,)") + "; ALTER TYPE @_c RENAME ATTRIBUTE x TO w", false},
	})
}

func TestPostgresLabelThatIsRenamedUnderARunningTask(t *testing.T) {
	const script = "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE heap (n int, v mood); ALTER TABLE heap REPLICA IDENTITY FULL; INSERT INTO heap VALUES (1, 'ok')"
	eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
		same := func() error { return p.differs(t, "SELECT * FROM heap ORDER BY 1") }
		run := p.start(t, "run")
		p.awaitState(t, run, "idle")
		p.exec(t, "ALTER TYPE mood ADD VALUE 'sad'")
		p.exec(t, "INSERT INTO heap VALUES (2, 'sad')")
		run.await(t, same)
		p.exec(t, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; UPDATE heap SET n = 3 WHERE n = 2")
		run.await(t, same)
		run.stop(t, syscall.SIGTERM)
	})
}

func TestPostgresTableThatLeftThePublicationAndCameBack(t *testing.T) {
	const (
		table = "CREATE TABLE @ (id int PRIMARY KEY, v int)"
		alter = "ALTER PUBLICATION $slot "
		row   = "; INSERT INTO @ VALUES (1, 1); "
		back  = alter + "DROP TABLE @;, " + alter + "ADD TABLE @"
	)
	t.Parallel()
	t.Run("by name", func(t *testing.T) {
		followsAll(t, "sqlite", "", []unseenChange{
			{"absent", table, alter + "DROP TABLE @" + row + alter + "ADD TABLE @", true},
			{"filtered", table, back + " WHERE (id > 1)" + row + back, true},
			{"narrowed", table, back + " (id)" + row + back, true},
			{"stayed", table, "TRUNCATE @" + row, false},
		})
	})
	t.Run("by schema", func(t *testing.T) {
		followsAll(t, "sqlite", "CREATE SCHEMA away; CREATE PUBLICATION $slot FOR TABLES IN SCHEMA public WITH (publish_via_partition_root)", []unseenChange{
			{"moved", table, "ALTER TABLE @ SET SCHEMA away; INSERT INTO away.@ VALUES (1, 1); ALTER TABLE away.@ SET SCHEMA public", true},
			{"unlogged_once", "CREATE TABLE @ (id int PRIMARY KEY, v text)", "ALTER TABLE @ SET UNLOGGED" + row + "ALTER TABLE @ SET LOGGED", true},
			{"stayed", "CREATE TABLE @ (id int PRIMARY KEY, v text)", "TRUNCATE @" + row + "VACUUM FULL @", false},
		})
	})
}

func TestPostgresPublicationThatChangedAndChangedBack(t *testing.T) {
	eachSinkOfPostgres(t, "sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		alter := "ALTER PUBLICATION " + p.slot()
		p.walk(t, []postgresStep{
			{alter + " SET (publish = 'insert'); COMMIT; DELETE FROM item WHERE id = 1; COMMIT;" + alter + " SET (publish = 'insert, update, delete, truncate')",
				true, allItems},
			{"DROP PUBLICATION " + p.slot() + "; CREATE PUBLICATION " + p.slot() + " WITH (publish_via_partition_root); COMMIT;" +
				"DELETE FROM item WHERE id = 2; COMMIT;" + alter + " ADD TABLE item", true, allItems},
			{"DELETE FROM item WHERE id = 3", false, allItems},
		})

		// The task itself publishes this table, after it has first described it.
		p.exec(t, "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late SELECT generate_series(1, 3000)")
		run := p.set("source.sliceBatchSize", 50).set("coordinator.throttleRps", 200).start(t, "run")
		run.await(t, func() error { return p.differs(t, "SELECT * FROM late WHERE id = 1") })
		p.exec(t, alter+" DROP TABLE late; COMMIT; DELETE FROM late WHERE id = 1; COMMIT;"+alter+" ADD TABLE late")
		p.start(t, "set", "coordinator.throttleRps=1000000").expectExit(t, 0)
		run.await(t, func() error { return p.differs(t, "SELECT * FROM late ORDER BY 1") })
		run.stop(t, syscall.SIGTERM)
	})
}

func TestPostgresTableThatWasRewrittenAndDropped(t *testing.T) {
	const script = postgresItems + "CREATE TABLE heap (v text); ALTER TABLE heap REPLICA IDENTITY FULL; INSERT INTO heap VALUES ('x')"
	t.Parallel()
	t.Run("apply", func(t *testing.T) {
		eachSinkOfPostgres(t, "postgres", script, func(t *testing.T, _ string, p *fromPostgres) {
			p.catchUp(t)
			p.follows(t, "ALTER TABLE heap ALTER v TYPE text USING upper(v); DELETE FROM heap; DELETE FROM item WHERE id = 1; DROP TABLE heap", allItems)
			if _, err := testserver.Query(p.into, "SELECT * FROM heap"); err == nil {
				t.Error("the sink still has the dropped table")
			}
		})
	})
	for key, value := range map[string]any{"ddl.drop": "ignore", "transforms": []any{map[string]any{"tables": "heap", "skip": []string{"drop"}}}} {
		t.Run(key, func(t *testing.T) {
			eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
				p.set(key, value).catchUp(t)
				p.follows(t, "UPDATE heap SET v = 'y'; DROP TABLE heap", allItems)
				if got, err := testserver.Query(p.into, "SELECT * FROM heap"); !reflect.DeepEqual(got, [][]string{{"y"}}) {
					t.Errorf("the kept table has %v (%v), want its last row", got, err)
				}
			})
		})
	}
}

func TestPostgresTableThatWaitsFailsEveryRunThatShouldEnd(t *testing.T) {
	t.Parallel()
	// On a quiet server, the second run finds the checkpoint at the end of the log.
	p := newFromPostgres(t, testserver.StartPostgres(t), "sqlite", postgresItems)
	run := p.start(t, "run")
	p.awaitState(t, run, "idle")
	p.exec(t, "CREATE TABLE bare (n int); INSERT INTO bare VALUES (1)")
	run.await(t, func() error {
		if !run.says("a new table waits") || !p.start(t, "status").expectExit(t, 0).says("public.bare has no replica identity") {
			return errors.New("the task has not met the table")
		}
		return nil
	})
	run.stop(t, syscall.SIGTERM)
	for range 2 {
		p.refuses(t, "bare has no replica identity")
	}
	p.follows(t, "ALTER TABLE bare REPLICA IDENTITY FULL", "SELECT * FROM bare")
	if status := p.start(t, "status").expectExit(t, 0); status.says("not copied") {
		t.Error(status.tail())
	}
}

func TestPostgresToastedValueWhoseRowHasGone(t *testing.T) {
	const doc = "CREATE TABLE doc (id int PRIMARY KEY, n int, body text);"
	const script = doc + "INSERT INTO doc VALUES (1, 0, " + toasted + "), (2, 0, " + toasted + ");" +
		"CREATE TABLE archive (LIKE doc INCLUDING ALL); INSERT INTO archive TABLE doc"
	eachSinkOfPostgres(t, "sqlite", script, func(t *testing.T, _ string, p *fromPostgres) {
		p.set("coordinator.hotKeyMerge", false).set("transforms", []any{
			map[string]any{"tables": "doc", "filter": "id > 0"}, map[string]any{"tables": "archive", "skip": []string{"delete"}},
		}).catchUp(t)
		p.follows(t, "UPDATE archive SET n = 1; DELETE FROM archive; UPDATE doc SET id = 3 WHERE id = 2; DELETE FROM doc WHERE id = 3", "SELECT * FROM doc")
		if got, err := testserver.Query(p.into, "SELECT DISTINCT n, length(body) FROM archive"); !reflect.DeepEqual(got, [][]string{{"1", "12800"}}) {
			t.Errorf("the archive has %v (%v), want its rows as they were last", got, err)
		}
		// The row seems to have gone, since its table's name is another's.
		p.follows(t, "UPDATE doc SET n = 1; ALTER TABLE doc RENAME TO older; ALTER INDEX doc_pkey RENAME TO older_pkey;"+doc, "SELECT * FROM older")
	})
}

func TestPostgresRestoreThatStaysOnItsTimeline(t *testing.T) {
	t.Parallel()
	p := newFromPostgres(t, testserver.StartPostgres(t), "sqlite", postgresItems+"CREATE TABLE other (n int)")
	p.set("source.tables", []string{"item"}).catchUp(t)
	filler := func(rows int) string { return fmt.Sprintf("INSERT INTO other SELECT generate_series(1, %d)", rows) }
	for _, c := range []struct{ lost, instead string }{
		{lost: "DELETE FROM item WHERE id = 1", instead: "SELECT"},
		{lost: filler(5000), instead: "DELETE FROM item WHERE id = 2"},
	} {
		p.server.Shutdown(t)
		p.onFiles(t, `cp -a "$DATA" "$COPY"`)
		p.server.Restart(t)
		p.follows(t, c.lost, allItems)
		p.server.Stop()
		p.onFiles(t, `rm -r "$DATA"; mv "$COPY" "$DATA"`)
		p.server.Restart(t)
		p.exec(t, c.instead)
		p.exec(t, filler(20000))
		for range 2 {
			p.refuses(t, "the server was restored", "millrace reset")
		}
		p.start(t, "reset").expectExit(t, 0)
		p.set("sink.onNotEmpty", "truncate")
		p.follows(t, "SELECT", allItems)
	}

	// A crash sets the slot back too, and is no restore.
	p.follows(t, "DELETE FROM item WHERE id = 3", allItems)
	p.server.Stop()
	p.server.Restart(t)
	p.follows(t, "DELETE FROM item WHERE id = 4", allItems)
}
