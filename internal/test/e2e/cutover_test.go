package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

func writeIn(t *testing.T, dir, name, text string) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// wholeSchema has an object of every kind that a cut-over brings from PostgreSQL.
const wholeSchema = `
	CREATE SCHEMA "Back Office"; CREATE EXTENSION citext; CREATE COLLATION "Back Office".plain (locale = 'C');
	CREATE TYPE mood AS ENUM ('sad', 'it''s ok', 'glad'); CREATE TYPE unused AS (a int, b text); CREATE TYPE spare AS ENUM ('z', 'a');
	CREATE DOMAIN price AS numeric(8,2) NOT NULL DEFAULT 0 CHECK (VALUE >= 0); CREATE DOMAIN score AS int CONSTRAINT small CHECK (VALUE < 10);
	CREATE SEQUENCE ticket AS int START 100 INCREMENT -5 MINVALUE -1000 MAXVALUE 100 CYCLE; SELECT nextval('ticket'), nextval('ticket');
	CREATE FUNCTION shout(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT upper($1)';
	CREATE TABLE shelf (id int GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY, name text COLLATE "Back Office".plain NOT NULL CHECK (name <> ''),
		email citext UNIQUE, feel mood DEFAULT 'glad', cost price, scores score[], touched timestamptz DEFAULT now(), gone bool NOT NULL DEFAULT false,
		twice numeric NOT NULL GENERATED ALWAYS AS (cost * 2) STORED, pos int UNIQUE DEFERRABLE INITIALLY DEFERRED, during int4range,
		EXCLUDE USING gist (during WITH &&)) WITH (fillfactor = 80);
	CREATE UNIQUE INDEX "live names" ON shelf (shout(name)) WHERE NOT gone; CREATE INDEX by_touch ON shelf (touched DESC) INCLUDE (name);
	CREATE INDEX by_feel ON shelf (feel); CREATE INDEX ON shelf USING gin (scores); ALTER TABLE shelf CLUSTER ON by_feel, ALTER name SET STATISTICS 50, ALTER name SET STORAGE MAIN;
	CREATE TABLE "Back Office"."Jar" (id serial PRIMARY KEY, shelf int REFERENCES shelf ON DELETE CASCADE, number int DEFAULT nextval('ticket'));
	CREATE TABLE audit (what text); ALTER TABLE audit REPLICA IDENTITY FULL;
	CREATE FUNCTION note(text) RETURNS void LANGUAGE sql AS 'INSERT INTO public.audit VALUES ($1)'; REVOKE ALL ON FUNCTION note FROM PUBLIC;
	CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM public.note(TG_OP); RETURN NULL; END$$;
	CREATE TRIGGER noted AFTER INSERT OR DELETE ON "Back Office"."Jar" FOR EACH ROW EXECUTE FUNCTION noted();
	CREATE TRIGGER idle AFTER UPDATE ON shelf FOR EACH ROW EXECUTE FUNCTION noted(); ALTER TABLE shelf DISABLE TRIGGER idle;
	CREATE RULE keep AS ON DELETE TO audit WHERE OLD.what = 'kept' DO INSTEAD NOTHING;
	CREATE TABLE sale (id int, day date, shelf int REFERENCES shelf, n int CHECK (n > 0), PRIMARY KEY (id, day), UNIQUE (day, n, id)) PARTITION BY RANGE (day);
	CREATE TABLE sale_24 PARTITION OF sale FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
	CREATE TABLE sale_25 PARTITION OF sale FOR VALUES FROM ('2025-01-01') TO ('2026-01-01') PARTITION BY HASH (id);
	CREATE TABLE sale_25a PARTITION OF sale_25 FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE sale_25b PARTITION OF sale_25 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE INDEX ON sale (shelf); CREATE INDEX ON sale ((n + 1)); CREATE TRIGGER noted AFTER DELETE ON sale FOR EACH ROW EXECUTE FUNCTION noted();
	CREATE TABLE vehicle (id int PRIMARY KEY, wheels int DEFAULT 2 * 2 CHECK (wheels > 0)); CREATE TABLE truck (axles int, PRIMARY KEY (id)) INHERITS (vehicle);
	CREATE AGGREGATE glue(text) (sfunc = textcat, stype = text, initcond = '');
	CREATE VIEW stocked WITH (security_barrier) AS SELECT s.id, name, glue(j.id::text) FROM shelf s JOIN "Back Office"."Jar" j ON j.shelf = s.id GROUP BY s.id;
	CREATE VIEW "Back Office".busy AS SELECT name FROM stocked; CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM "Back Office".busy; CREATE UNIQUE INDEX ON counted (n);
	CREATE FUNCTION first_stocked() RETURNS SETOF stocked LANGUAGE sql AS 'SELECT * FROM public.stocked LIMIT 1';
	CREATE PROCEDURE tidy() LANGUAGE sql AS 'DELETE FROM public.audit'; CREATE STATISTICS feelings ON feel, gone FROM shelf;
	CREATE POLICY visible ON shelf FOR SELECT USING (NOT gone); ALTER TABLE shelf ENABLE ROW LEVEL SECURITY;
	COMMENT ON TABLE shelf IS 'It''s a \ shelf'; COMMENT ON COLUMN shelf.name IS 'é'; COMMENT ON VIEW stocked IS 'v'; COMMENT ON INDEX by_feel IS 'i';
	COMMENT ON FUNCTION shout IS 'f'; COMMENT ON CONSTRAINT "Jar_shelf_fkey" ON "Back Office"."Jar" IS 'k'; COMMENT ON TRIGGER noted ON "Back Office"."Jar" IS 't';
	COMMENT ON SCHEMA "Back Office" IS 's'; COMMENT ON DOMAIN price IS 'd'; COMMENT ON CONSTRAINT small ON DOMAIN score IS 'c'; COMMENT ON TYPE unused IS 'u';
	INSERT INTO shelf (name, pos, scores, during) VALUES ('top', 1, '{1}', '[1,2)'), ('low', 2, NULL, '[2,3)');
	INSERT INTO "Back Office"."Jar" (shelf) VALUES (10), (11); INSERT INTO sale VALUES (1, '2024-05-01', 10, 1), (2, '2025-05-01', 10, 1); INSERT INTO truck VALUES (1, 6, 3)`

// laterChanges hand unique values from row to row, fire triggers and cascades, and change the schema.
const laterChanges = `
	UPDATE shelf SET gone = true, during = '[5,6)' WHERE id = 10; UPDATE shelf SET name = 'TOP', during = '[1,2)' WHERE id = 11; UPDATE shelf SET pos = 3 - pos;
	INSERT INTO shelf (name) VALUES ('new'), ('brief'); INSERT INTO "Back Office"."Jar" (shelf) VALUES (12), (13); DELETE FROM shelf WHERE id = 13;
	CREATE TABLE sale_26 PARTITION OF sale FOR VALUES FROM ('2026-01-01') TO ('2027-01-01'); INSERT INTO sale VALUES (3, '2026-05-01', 12, 2); DROP TABLE sale_24;
	CREATE TABLE sale_rest PARTITION OF sale DEFAULT; DROP INDEX "Back Office".gone_index;
	CREATE OR REPLACE FUNCTION shout(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT upper($1) -- louder';
	DROP VIEW "Back Office".busy CASCADE; CREATE VIEW "Back Office".busy AS SELECT id FROM stocked;
	CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM "Back Office".busy; CREATE UNIQUE INDEX ON counted (n); ALTER TYPE spare ADD VALUE 'm' AFTER 'z'`

func schemaDump(t *testing.T, server *testserver.Postgres, db string) string {
	t.Helper()
	dump, err := exec.Command(server.Program("pg_dump"), "-sOx", "--no-publications", "-N", "_millrace", server.URL(db)).Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := slices.DeleteFunc(strings.Split(string(dump), "\n"), func(line string) bool {
		return line == "" || strings.HasPrefix(line, "--") || strings.HasPrefix(line, `\`)
	})
	return strings.Join(lines, "\n")
}

// sinkOf returns the PostgreSQL sink of the task.
func (p *fromPostgres) sinkOf() postgresSink {
	url := p.keys["sink.url"].(string)
	return postgresSink{p.server, url[strings.LastIndexByte(url, '/')+1:]}
}

func (p *fromPostgres) expectSameSchema(t *testing.T) {
	t.Helper()
	want, got := strings.Split(schemaDump(t, p.server, p.db), "\n"), strings.Split(schemaDump(t, p.server, p.sinkOf().name), "\n")
	for i := range max(len(want), len(got)) {
		if i >= min(len(want), len(got)) || want[i] != got[i] {
			t.Fatalf("the sink's dump has\n%s\nwhere the source's has\n%s", strings.Join(got[max(0, i-2):min(i+4, len(got))], "\n"), strings.Join(want[max(0, i-2):min(i+4, len(want))], "\n"))
		}
	}
	if err := p.differs(t, "SELECT schemaname::text, sequencename::text, last_value FROM pg_sequences ORDER BY 1, 2"); err != nil {
		t.Error(err)
	}
}

func TestPostgresMovesWhole(t *testing.T) {
	t.Parallel()
	for _, schema := range []string{"millrace's", "dumped", "dumped and set aside"} {
		t.Run(schema, func(t *testing.T) {
			t.Parallel()
			p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", wholeSchema+`; CREATE UNIQUE INDEX gone_index ON "Back Office"."Jar" (shelf)`)
			sink := p.sinkOf()
			p.set("source.url", p.server.URL(p.db)+"?schema=*")
			switch owner := "owner_" + sink.name; schema {
			case "dumped":
				sink.exec(t, schemaDump(t, p.server, p.db))
			case "dumped and set aside":
				sink.exec(t, "CREATE ROLE "+owner+" LOGIN; ALTER DATABASE "+sink.name+" OWNER TO "+owner+"; SET ROLE "+owner+";"+schemaDump(t, p.server, p.db))
				p.set("sink.url", strings.Replace(sink.url(), "postgres@", owner+"@", 1))
			}
			p.catchUp(t)
			if schema == "dumped" {
				sink.finds(t, "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0", "(2)")
			}
			p.follows(t, laterChanges+`; INSERT INTO "Back Office"."Jar" (shelf) VALUES (12)`,
				"SELECT s::text FROM shelf s ORDER BY id", `SELECT * FROM "Back Office"."Jar" ORDER BY 1`, "SELECT * FROM audit ORDER BY 1",
				"SELECT tableoid::regclass::text, id FROM sale ORDER BY 2", "SELECT * FROM vehicle")
			if applied := p.start(t, "cutover", "--apply").expectExit(t, 0, "is cut over"); applied.says("by hand") {
				t.Error(applied.tail())
			}
			p.expectSameSchema(t)
			sink.finds(t, "TABLE counted", "(3)")
			sink.finds(t, "SELECT has_function_privilege('public', 'note(text)', 'EXECUTE')", "(f)")
			if slots := p.value(t, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"); slots != "0" {
				t.Errorf("the source keeps %s slots", slots)
			}

			sink.exec(t, "INSERT INTO shelf (name) VALUES ('first')")
			p.start(t, "cutover", "--apply").expectExit(t, 0, "was cut over")
			sink.finds(t, "SELECT nextval('shelf_id_seq')", "(15)")
			before := p.start(t, "status").expectExit(t, 0).output()
			p.refuses(t, "it was cut over")
			if after := p.start(t, "status").expectExit(t, 0).output(); after != before {
				t.Errorf("a refused run changed the status from\n%s\nto\n%s", before, after)
			}
		})
	}
}

func TestACutoverThatCannotGoAheadChangesNothing(t *testing.T) {
	t.Parallel()
	p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", postgresItems+"CREATE VIEW named AS SELECT name FROM item")
	run := p.start(t, "run")
	p.awaitState(t, run, "idle")
	open := p.begin(t, "DELETE FROM item WHERE id = 1")
	p.start(t, "cutover", "--apply").expectExit(t, 1, "a transaction that is still open")
	if err := open.Commit(); err != nil {
		t.Fatal(err)
	}
	run.await(t, func() error { return p.differs(t, allItems) })

	p.exec(t, "CREATE TABLE keyless (n int)")
	p.start(t, "cutover", "--prepare").expectExit(t, 1, "public.keyless has no replica identity")
	p.exec(t, "DROP TABLE keyless")

	p.sinkOf().exec(t, "UPDATE item SET name = 'wrong' WHERE id = 2")
	p.start(t, "cutover", "--apply").expectExit(t, 1, "public.item (1 differ")
	p.start(t, "verify", "--repair").expectExit(t, 0)
	p.sinkOf().exec(t, "CREATE TABLE named ()")
	p.start(t, "cutover", "--apply").expectExit(t, 1, "already exists")
	p.start(t, "cutover", "--apply", "--reverse", "task.yaml").expectExit(t, 2, "the task's own file")
	p.sinkOf().exec(t, "DROP TABLE named")
	p.exec(t, "DELETE FROM item WHERE id = 3")
	p.start(t, "cutover", "--apply").expectExit(t, 0, "48 rows are verified")
	run.expectExit(t, 0)
}

func TestACutoverSparesTheSinksOwnObjects(t *testing.T) {
	t.Parallel()
	p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", `CREATE TABLE skip (id serial PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('skip_id_seq'), n int);
		CREATE VIEW v AS SELECT id FROM t; CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE SEQUENCE shared; SELECT setval('shared', 10);
		GRANT UPDATE (n) ON t TO pg_monitor; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor`)
	p.sinkOf().exec(t, "CREATE VIEW v AS SELECT 7 AS x; CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 999'; CREATE SEQUENCE shared; SELECT setval('shared', 5000)")
	p.set("source.exclude", []string{"skip"}).catchUp(t)
	p.start(t, "cutover", "--apply").expectExit(t, 0, "view public.v; the sink has its own", "set the sequence public.shared", "the default of public.t.id, which needs",
		"if the application needs them: public.skip",
		"GRANT UPDATE (n) ON TABLE public.t TO pg_monitor", "GRANT SELECT ON TABLES TO pg_monitor")
	p.sinkOf().finds(t, "SELECT x, f(), nextval('shared') FROM v", "(7,999,5001)")
}

func TestAFullImportFromPostgresNeedsNoSlot(t *testing.T) {
	t.Parallel()
	p := newFromPostgres(t, testserver.StartPostgres(t, "wal_level=replica"), "postgres", `CREATE TABLE account (id serial PRIMARY KEY, balance int);
		INSERT INTO account (balance) SELECT 0 FROM generate_series(1, 8000); CREATE UNLOGGED TABLE entry (account int, amount int); INSERT INTO entry VALUES (1, 1), (1, 1);
		CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader`)
	p.set("mode", "full").set("source.url", strings.Replace(p.server.URL(p.db), "postgres@", "reader@", 1))
	run, _ := p.importSlowly(t)
	run.kill()
	p.exec(t, "UPDATE account SET id = -id WHERE id % 2 = 0; DELETE FROM entry")
	delete(p.keys, "coordinator.throttleRps")
	p.start(t, "run").expectExit(t, 0)
	if err := p.differs(t, wholeBank...); err != nil {
		t.Error(err)
	}
	p.set("mode", "full+incremental").refuses(t, "keeps no changes for later")
	p.set("mode", "full").start(t, "cutover", "--apply").expectExit(t, 1, "GRANT SELECT ON ALL SEQUENCES")
	p.exec(t, "GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO reader")
	p.start(t, "cutover", "--apply").expectExit(t, 0)
	p.sinkOf().finds(t, "SELECT nextval('account_id_seq')", "(8001)")
}

func TestPartitionsFollowTheSource(t *testing.T) {
	t.Parallel()
	const rows = "SELECT tableoid::regclass::text, id FROM log ORDER BY 2"
	p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", `CREATE TABLE log (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF log FOR VALUES FROM (0) TO (10); CREATE TABLE rest PARTITION OF log DEFAULT; INSERT INTO log VALUES (1), (7), (15), (25)`)
	p.catchUp(t)
	for _, script := range []string{
		"CREATE TABLE teens (LIKE log INCLUDING ALL); INSERT INTO teens VALUES (15); DELETE FROM rest WHERE id = 15; ALTER TABLE log ATTACH PARTITION teens FOR VALUES FROM (10) TO (20)",
		"INSERT INTO log VALUES (8); DROP TABLE low; CREATE TABLE low PARTITION OF log FOR VALUES FROM (0) TO (5); INSERT INTO log VALUES (2), (9)",
		"ALTER TABLE log DETACH PARTITION teens; DROP TABLE teens; INSERT INTO log VALUES (16)",
	} {
		p.follows(t, script, rows)
	}
	p.start(t, "cutover", "--apply").expectExit(t, 0)
	p.expectSameSchema(t)
}

func TestAResetRestoresWhatWasSetAside(t *testing.T) {
	t.Parallel()
	m := newMoveToPostgres(t, "mysql", `CREATE TABLE team (id INT PRIMARY KEY, n INT, twice INT AS (2 * n) STORED);
		CREATE TABLE player (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES team (id)); INSERT INTO team (id, n) VALUES (1, 4); INSERT INTO player VALUES (1, 1)`)
	owner, etl := "owner_"+m.into.name, "etl_"+m.into.name
	m.into.exec(t, "CREATE ROLE "+owner+"; CREATE ROLE "+etl+" LOGIN; GRANT ALL ON DATABASE "+m.into.name+" TO "+etl+"; GRANT ALL ON SCHEMA public TO PUBLIC; SET ROLE "+owner+`;
		CREATE TABLE team (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
		CREATE TABLE player (id int PRIMARY KEY, team int CONSTRAINT plays REFERENCES team DEFERRABLE); GRANT ALL ON team, player TO PUBLIC`)
	before := schemaDump(t, m.into.server, m.into.name)
	m.set("sink.url", strings.Replace(m.into.url(), "postgres@", etl+"@", 1)).refuses(t, "GRANT "+owner+" TO ")
	m.into.exec(t, "GRANT "+owner+" TO "+etl)
	m.catchUp(t)
	m.source.exec(t, "UPDATE team SET n = 5; SET foreign_key_checks = 0; TRUNCATE team; INSERT INTO team (id, n) VALUES (1, 6)")
	m.catchUp(t)
	m.into.finds(t, "TABLE team", "(1,6,12)")
	m.start(t, "reset").expectExit(t, 0)
	if after := schemaDump(t, m.into.server, m.into.name); after != before {
		t.Errorf("the schema is\n%s\nand was\n%s", after, before)
	}
}

func TestMySQLMovesWithItsCode(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source, sink := newSource(t, flavor, `CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20)); CREATE TABLE audit (what TEXT);
			CREATE FUNCTION shout(x TEXT) RETURNS TEXT DETERMINISTIC BEGIN DECLARE y TEXT DEFAULT ';;'; RETURN CONCAT(UPPER(x), y); END;
			CREATE VIEW z_names AS SELECT shout(name) AS name FROM item; CREATE VIEW a_first AS SELECT MIN(name) AS name FROM z_names;
			CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM audit;
			CREATE TRIGGER second AFTER INSERT ON item FOR EACH ROW INSERT INTO audit VALUES ('two');
			CREATE TRIGGER zeroth AFTER INSERT ON item FOR EACH ROW PRECEDES second INSERT INTO audit VALUES ('one');
			SET sql_mode = 'PIPES_AS_CONCAT'; CREATE PROCEDURE stock(x TEXT) INSERT INTO item (name) VALUES (x || 'é'); CALL stock('b')`), newSink(t, flavor, "")
		k := newTask(t, source, sink)
		k.sync(t)
		k.start(t, "cutover").expectExit(t, 0, "DELIMITER ;;;\n")
		open, err := source.Server.DB.Begin()
		if err == nil {
			_, err = open.Exec("INSERT INTO " + source.Name + ".audit VALUES ('late')")
		}
		if err != nil {
			t.Fatal(err)
		}
		k.start(t, "cutover", "--apply").expectExit(t, 1, "a transaction that is still open")
		if err := open.Rollback(); err != nil {
			t.Fatal(err)
		}
		sink.exec(t, "CREATE PROCEDURE mine() SELECT 'sink'")
		source.exec(t, "CREATE PROCEDURE mine() SELECT 'source'")
		k.start(t, "cutover", "--apply").expectExit(t, 0, "is cut over", "mine with the sink's own of that name, which stays")
		sink.expect(t, "CALL mine()", "sink")
		sink.exec(t, "DELETE FROM audit; CALL stock('a')")
		sink.expect(t, "SELECT name, (SELECT MAX(id) FROM item), (SELECT GROUP_CONCAT(what) FROM audit) FROM a_first", "AÉ;; 2 one,two")
		sink.expect(t, "SELECT event_name FROM information_schema.events WHERE event_schema = DATABASE()", "nightly")
		source.expect(t, "SELECT COUNT(*) FROM item", "1")
	})
}

func TestTheWayBackEvictsNoRow(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		m := newMoveToPostgres(t, flavor, members+`CREATE TABLE word (word VARCHAR(9) PRIMARY KEY, n INT, twice INT AS (2 * n) STORED, kind ENUM('a', 'b'), tags SET('x', 'y'), at TIME);
			INSERT INTO word (word, n) VALUES ('one', 1); SET sql_mode = '';
			CREATE TABLE post (id INT PRIMARY KEY, slug VARCHAR(20), sent DATETIME NOT NULL DEFAULT 0, UNIQUE (slug(3))); INSERT INTO post (id, slug) VALUES (1, 'abcd')`)
		rules := memberRules()
		delete(rules, "member.login")
		m.set("types", rules).catchUp(t)
		m.start(t, "cutover", "--apply", "--reverse", "back.yaml").expectExit(t, 0)
		m.into.exec(t, "CREATE ROLE app_"+m.into.name+" SUPERUSER; DO $$BEGIN EXECUTE format('ALTER PUBLICATION %I OWNER TO app_"+m.into.name+"', (SELECT pubname FROM pg_publication)); END$$")
		back := func(args ...string) *process {
			return spawn(t, m.dir, append([]string{"run", "back.yaml", "--until", "caught-up"}, args...)...)
		}
		m.into.exec(t, `UPDATE member SET login = 'was' WHERE login = 'ann'; UPDATE member SET login = 'ANN', took = '1 day 1 second', seen = '2025-01-01 00:00+00' WHERE login = 'bo';
			INSERT INTO member (token, login, active) VALUES (md5('3')::uuid, 'cy', false); UPDATE word SET n = 2, kind = 'b', tags = 'x,y', at = '-25:00';
			UPDATE post SET slug = 'abce'; INSERT INTO post VALUES (2, 'xyz', NULL)`)
		back().expectExit(t, 0, "the publication has been altered") // a new owner could hide other changes to it
		m.source.expect(t, "SELECT GROUP_CONCAT(slug, ' ', sent ORDER BY id) FROM post", "abce 0000-00-00 00:00:00,xyz 0000-00-00 00:00:00")
		m.source.expect(t, "SELECT token = MD5(2), login, active, took, seen FROM member WHERE login = 'ann'", "1 ANN 0 86401000000 2025-01-01 01:00:00.000")
		m.source.expect(t, "SELECT * FROM word", "one 2 4 b x,y -25:00:00")

		m.into.exec(t, "INSERT INTO member (token, login) VALUES (md5('4')::uuid, 'Cy')")
		back().expectExit(t, 1, "the key ignores case")
		m.into.exec(t, "INSERT INTO word (word, n) VALUES ('ONE', 5); UPDATE word SET n = 6 WHERE word = 'ONE'")
		back("--set", "badRows=keep").expectExit(t, 0)
		m.into.exec(t, "DELETE FROM word WHERE word = 'ONE'")
		back("--set", "badRows=keep").expectExit(t, 0)
		m.source.expect(t, "SELECT word, n, login FROM word, member WHERE login = 'cy'", "one 2 cy")
	})
}

func TestTheWayBackAcceptsTheOriginalTables(t *testing.T) {
	t.Parallel()
	m := newMoveToPostgres(t, "mysql", `CREATE TABLE sale (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, note TEXT, n INT, twice INT AS (2 * n) STORED);
		INSERT INTO sale (n) VALUES (1)`)
	m.catchUp(t)
	m.start(t, "cutover", "--apply", "--reverse", "back.yaml").expectExit(t, 0)
	m.into.exec(t, "INSERT INTO sale (n) VALUES (2); SELECT nextval(pg_get_serial_sequence('sale', 'id'))")
	spawn(t, m.dir, "run", "back.yaml", "--until", "caught-up").expectExit(t, 0)
	spawn(t, m.dir, "verify", "back.yaml", "--strict").expectExit(t, 0, "identical")
	if back := spawn(t, m.dir, "cutover", "back.yaml", "--apply").expectExit(t, 0); back.says("by hand") || back.says("GRANT") {
		t.Error(back.tail())
	}
	m.source.exec(t, "INSERT INTO sale (n) VALUES (4)")
	m.source.expect(t, "SELECT GROUP_CONCAT(id, ':', twice ORDER BY id) FROM sale", "1:2,2:4,4:8")
}
