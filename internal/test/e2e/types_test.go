package e2e

import (
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// moveToPostgres is a task from a MySQL database into a new PostgreSQL one.
type moveToPostgres struct {
	*task
	into postgresSink
}

func newMoveToPostgres(t *testing.T, flavor, script string) moveToPostgres {
	t.Helper()
	sink := newPostgresSink(t, testserver.SharedPostgres(t))
	return moveToPostgres{newTask(t, newSource(t, flavor, script), sink), sink}
}

func (p postgresSink) exec(t *testing.T, script string) { t.Helper(); p.server.Exec(t, p.name, script) }

// finds compares a query's rows, as PostgreSQL prints them, with a space between them.
func (p postgresSink) finds(t *testing.T, query, want string) {
	t.Helper()
	if err := p.answers(t, "SELECT COALESCE(string_agg(q::text, ' '), '') FROM ("+query+") q", want); err != nil {
		t.Error(err)
	}
}

// refusesTo checks that the server refuses a statement with these words.
func (p postgresSink) refusesTo(t *testing.T, statement, words string) {
	t.Helper()
	if err := p.answers(t, statement+" RETURNING 1", "a refusal"); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s gives %v, want a refusal with %q", statement, err, words)
	}
}

const members = `
	CREATE TABLE member (token CHAR(32) PRIMARY KEY, login VARCHAR(20) UNIQUE, active BOOL NOT NULL DEFAULT 1, took BIGINT, seen DATETIME(3), prefs JSON);
	CREATE TABLE visit (member CHAR(32), ok BOOL, FOREIGN KEY (member) REFERENCES member (token) ON DELETE CASCADE);
	INSERT INTO member VALUES (MD5(1), 'ann', 1, 10800000000, '2025-07-01 12:00:00.5', '{"b": 1e21, "a": [true]}'), (UPPER(MD5(2)), 'bo', 0, NULL, NULL, NULL);
	INSERT INTO visit VALUES (MD5(1), 1), (MD5(2), 0), (MD5(2), 0);`

func memberRules() map[string]any {
	return map[string]any{
		"tinyint(1)": "boolean", "member.token": "uuid", "visit.member": "uuid", "member.login": "citext", "member.prefs": "jsonb",
		"*.took":   map[string]string{"type": "interval", "from": "microseconds"},
		"datetime": map[string]string{"type": "timestamptz", "from": "Europe/Paris"},
	}
}

func TestTypeRulesHoldForKeysStreamsDDLAndVerify(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		m := newMoveToPostgres(t, flavor, members)
		m.set("types", memberRules()).catchUp(t)
		const all = "SELECT left(token::text, 9), login, active, took, seen AT TIME ZONE 'UTC', prefs->'a' FROM member ORDER BY login"
		m.into.finds(t, all, `(c4ca4238-,ann,t,03:00:00,"2025-07-01 10:00:00.5",[true]) (c81e728d-,bo,f,,,)`)

		m.source.exec(t, `UPDATE member SET login = 'was', took = -90000000001 WHERE login = 'ann'; UPDATE member SET login = 'ANN' WHERE login = 'bo';
			INSERT INTO member (token, login) VALUES (MD5(3), 'cy'); UPDATE member SET token = MD5(4), active = 0 WHERE login = 'cy';
			DELETE FROM visit WHERE ok = 0 LIMIT 1; ALTER TABLE member ADD staff BOOL NOT NULL DEFAULT 1, ADD born DATETIME DEFAULT '2025-01-01 01:00';
			CREATE TABLE lap (id INT PRIMARY KEY, took BIGINT, best BOOL); INSERT INTO lap VALUES (1, 5, 1); DELETE FROM member WHERE login = 'ANN'`)
		if run := m.catchUp(t); run.says("importing a table again") {
			t.Errorf("a table was reloaded:\n%s", run.tail())
		}
		m.into.finds(t, "SELECT left(token::text, 8), active, took, staff, born AT TIME ZONE 'UTC' FROM member ORDER BY login",
			`(a87ff679,f,,t,"2025-01-01 00:00:00") (c4ca4238,t,"-1 days -01:00:00.000001",t,"2025-01-01 00:00:00")`)
		m.into.finds(t, "SELECT l.*, v.ok FROM lap l, visit v", "(1,00:00:00.000005,t,t)")
		m.start(t, "verify", "--strict").expectExit(t, 0, "identical")

		m.into.exec(t, "UPDATE member SET took = '1 hour', active = true; INSERT INTO member (token) VALUES (md5('9')::uuid)")
		m.start(t, "verify").expectExit(t, 1, "took", "extra")
		m.start(t, "verify", "--repair", "--strict").expectExit(t, 0)

		m.source.exec(t, "ALTER TABLE lap MODIFY best INT; UPDATE lap SET best = 7; ALTER TABLE member MODIFY seen DATETIME")
		if run := m.catchUp(t); run.says("have changed in the sink") {
			t.Errorf("a reload was taken for a restore:\n%s", run.tail())
		}
		m.into.finds(t, "SELECT best FROM lap", "(7)")
		m.start(t, "verify", "--strict").expectExit(t, 0, "identical")
	})
}

func TestAValueThatDoesNotFitItsRuleIsABadRow(t *testing.T) {
	t.Parallel()
	m := newMoveToPostgres(t, "mysql", members+"CREATE TABLE code (text VARCHAR(9) PRIMARY KEY); INSERT INTO code VALUES ('7')")
	rules := memberRules()
	rules["code.text"] = "integer"
	m.set("types", rules).catchUp(t)
	m.source.exec(t, `INSERT INTO member (token, active) VALUES (MD5(5), 2)`)
	m.refuses(t, "column active cannot become boolean", "types.tinyint(1)")
	m.source.exec(t, `INSERT INTO member (token, seen) VALUES ('no uuid', NULL), (MD5(6), '2025-03-30 02:30'), (MD5(7), '2025-10-26 02:30'), (MD5(8), NULL);
		INSERT INTO code VALUES ('007')`)
	m.set("badRows", "keep").catchUp(t)
	m.start(t, "bad-rows").expectExit(t, 0, "boolean", "uuid", "skipped", "twice", "another value would also become 7")
	m.into.finds(t, "SELECT count(*), (SELECT count(*) FROM code) FROM member", "(3,1)")
}

func TestMistakesInTypeRules(t *testing.T) {
	t.Parallel()
	m := newMoveToPostgres(t, "mysql", members)
	for _, mistake := range []struct {
		key, to string
		exit    int
		words   string
	}{
		{"member.took", "interval", 1, "from: microseconds"}, {"datetime", "timestamptz", 1, "from: UTC"}, {"member.tokn", "uuid", 1, "such a column"},
		{"member.token", "uuid", 1, "visit.member refers to member.token"}, {"member.login", "txet", 1, "which the database lacks"},
		{"member.seen", "bytea", 1, "keeps the meaning"}, {"tinyit(1)", "boolean", 2, "not a known column type"},
		{"member.login", "text); DROP TABLE x; --", 2, "no type of PostgreSQL"},
	} {
		m.set("types", map[string]string{mistake.key: mistake.to}).start(t, "check").expectExit(t, mistake.exit, mistake.words)
	}

	m.into.exec(t, "CREATE TABLE member (token text PRIMARY KEY, login text, active smallint, took interval, seen timestamp, prefs json)")
	delete(m.keys, "types")
	m.refuses(t, "took", "interval")
	rule := map[string]string{"type": "interval", "from": "microseconds"}
	m.set("types", map[string]any{"member.took": rule}).catchUp(t)
	rule["from"] = "seconds"
	m.refuses(t, "the type rule of its column took has changed")

	rule["from"] = "microseconds"
	m.source.exec(t, "ALTER TABLE member RENAME COLUMN took TO spent")
	m.refuses(t, "add a rule for the new name")
	m.set("types", map[string]any{"member.took": rule, "member.spent": rule}).catchUp(t)
	m.into.finds(t, "SELECT max(spent) FROM member", "(03:00:00)")
}

func TestPlanLooksAtTheData(t *testing.T) {
	t.Parallel()
	m := newMoveToPostgres(t, "mysql", members+"CREATE TABLE `odd.name #1` (id INT PRIMARY KEY, stars TINYINT(1), doc JSON, note TEXT, FULLTEXT (note), CHECK (id % 2 = 1));"+
		"INSERT INTO `odd.name #1` VALUES (1, 5, '\"\\\\u0000\"', ''); CREATE VIEW busy AS SELECT * FROM visit")
	plan := spawn(t, m.dir, "plan", "--from", m.source.url(), "--to", m.into.url()).expectExit(t, 0,
		"\n  tinyint(1): boolean", "\n  json: jsonb", "\n  member.login: citext", "\n  # member.token: uuid", `"odd?name #1.stars": smallint`, `"odd?name #1.doc": json`,
		"the view "+m.source.Name+".busy", "the index note", "% 2", "the key on token ignores case")
	m.into.finds(t, "SELECT count(*) FROM pg_tables WHERE schemaname IN ('public', '_millrace')", "(0)")
	file := writeIn(t, m.dir, "plan.yaml", plan.stdout.String())
	spawn(t, m.dir, "run", file, "--until", "caught-up").expectExit(t, 0)
	spawn(t, m.dir, "verify", file, "--strict").expectExit(t, 0)
	spawn(t, m.dir, "cutover", file, "--apply").expectExit(t, 0, "translate the view", "spell each row's member exactly as its parent does")
	m.into.finds(t, `SELECT login FROM member WHERE active AND login = 'ANN' AND prefs @> '{"a": [true]}'`, "(ann)")
	m.into.refusesTo(t, "INSERT INTO member (token, login) VALUES ('x', 'Bo')", "member_login_key")
}
