package e2e

import (
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// smallShop has what an application leans on. Its last customer is gone, and its id must not come again.
const smallShop = `
	CREATE TABLE customers (id INT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(80) NOT NULL UNIQUE, note TEXT, FULLTEXT (note),
		created TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, token CHAR(36) DEFAULT (UUID()));
	CREATE TABLE Orders (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, extra JSON,
		state ENUM('new', 'won''t pay', 'dû\\''); --') NOT NULL DEFAULT 'new', total DECIMAL(9,2) NOT NULL DEFAULT 0 CHECK (total >= 0),
		cents BIGINT AS (total * 100) STORED, changed DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
		CONSTRAINT placed_by FOREIGN KEY (customer) REFERENCES customers (id));
	CREATE TABLE items (order_id BIGINT UNSIGNED, sku VARCHAR(9), PRIMARY KEY (order_id, sku),
		FOREIGN KEY (order_id) REFERENCES Orders (id) ON DELETE CASCADE);
	CREATE TABLE visits (day DATE NOT NULL, page VARCHAR(20) DEFAULT 'home');
	SET sql_mode = '';
	INSERT INTO customers (email) VALUES ('a@x'), ('b@x'), ('c@x');
	DELETE FROM customers WHERE id = 3;
	INSERT INTO Orders (customer, total, changed) VALUES (1, 5, '2020-01-01'), (2, 7, '2020-01-01');
	INSERT INTO items VALUES (1, 'tea'), (2, 'cup');
	INSERT INTO visits (day) VALUES ('2020-01-01'), ('2020-01-01'), ('0000-00-00');`

// laterSmallShop uses up the id of an order.
const laterSmallShop = `INSERT INTO Orders (customer) VALUES (2); INSERT INTO items VALUES (3, 'pot'); DELETE FROM Orders WHERE id = 3;
	UPDATE customers SET note = 'last' WHERE id = 1`

// psql runs a script as a user, and returns its output on one line.
func psql(d postgresSink, user, script string) (string, error) {
	command := exec.Command(d.server.Program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "postgres://"+user+"@"+d.server.Addr()+"/"+d.name)
	command.Stdin = strings.NewReader(script)
	output, err := command.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), err
}

func TestThePrintedCutoverScriptReadiesTheSink(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		sink := newPostgresSink(t, testserver.SharedPostgres(t))
		k := newTask(t, newSource(t, flavor, smallShop), sink)
		// This account cannot see triggers, so the script's notes must ask for them.
		k.source.exec(t, "CREATE USER {db} IDENTIFIED BY 'secret'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {db}; GRANT SELECT, LOCK TABLES ON {db}.* TO {db}")
		k.set("source.url", k.source.urlAs(k.source.Name, "secret"))
		k.start(t, "cutover").expectExit(t, 1, "has not finished copying", "let it run until it has caught up")
		run := k.start(t, "run")
		k.awaitSame(t, run)
		k.start(t, "cutover").expectExit(t, 0, "only for reading")

		run.stop(t, syscall.SIGINT)
		k.source.exec(t, laterSmallShop)
		k.start(t, "verify").expectExit(t, 1, "let it catch up")
		k.catchUp(t)
		k.start(t, "verify", "--strict").expectExit(t, 0, "identical")
		script := k.start(t, "cutover").expectExit(t, 0, `"total" >= 0`, "generated column cents", "default of token: uuid()",
			"index note", "email ignored case", "day holds NULL", "triggers").stdout.String()
		const oddSession = "SET standard_conforming_strings = off; SET client_encoding = 'LATIN1';\n"
		if output, err := psql(sink, "postgres", oddSession+script+script+"DROP SCHEMA _millrace CASCADE"); err != nil {
			t.Fatalf("%v: %s\n%s", err, output, script)
		}
		writeAsTheApplication(t, sink, "postgres")
	})
}

// writeAsTheApplication checks that a copy of smallShop and laterSmallShop behaves as its source did.
func writeAsTheApplication(t *testing.T, sink postgresSink, user string) {
	t.Helper()
	for _, step := range [][2]string{
		{`INSERT INTO customers (email) VALUES ('d@x') RETURNING id, created > '2021-01-01'`, "4|t"},
		{`INSERT INTO "Orders" (customer) VALUES (4) RETURNING id, state, total, changed > '2021-01-01'`, "4|new|0.00|t"},
		{`UPDATE "Orders" SET total = 5 WHERE id < 3 RETURNING id, changed > '2021-01-01'`, "1|f 2|t"},
		{`UPDATE "Orders" SET state = 'won''t pay', changed = '2019-01-01' WHERE id = 2 RETURNING changed::date`, "2019-01-01"},
		{`UPDATE "Orders" SET state = 'dû\''); --' WHERE id = 2 RETURNING state`, `dû\'); --`},
		{`DELETE FROM "Orders" WHERE id = 1; SELECT sku FROM items`, "cup"},
		{`INSERT INTO visits (day) VALUES (now()) RETURNING page`, "home"},
		{`SELECT count(*) FROM pg_constraint WHERE NOT convalidated`, "0"},
	} {
		if got, _ := psql(sink, user, step[0]); got != step[1] {
			t.Errorf("%s gives %q, want %q", step[0], got, step[1])
		}
	}
	for statement, want := range map[string]string{
		`DELETE FROM customers WHERE id = 2`:  "placed_by",
		`UPDATE "Orders" SET state = 'lost'`:  "check constraint",
		`UPDATE "Orders" SET total = -1`:      "check constraint",
		`UPDATE customers SET email = 'a@x'`:  "customers_email_key",
		`UPDATE customers SET created = NULL`: "not-null",
	} {
		if got, _ := psql(sink, user, statement); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want a refusal with %q", statement, got, want)
		}
	}
}

func TestFirstMistakesComeWithTheirFixes(t *testing.T) {
	t.Parallel()
	source, sink, dir := newSource(t, "mysql", smallShop), newPostgresSink(t, testserver.SharedPostgres(t)), t.TempDir()
	sync, etl := "sync_"+source.Name, "etl_"+sink.name
	file := "source:\n  url: " + source.urlAs(sync, "source-secret") + "\nsink:\n  url: postgres://" + etl + "@" + sink.server.Addr() + "/" + sink.name + "\n"
	writeIn(t, dir, "shop.yaml", file)
	spawn(t, dir, "status").expectExit(t, 2, "no task has been run", "fix:")
	spawn(t, dir, "status", "shop").expectExit(t, 2, "shop.yaml")
	// MySQL answers an unknown user with one of two errors, at random. Both get this fix.
	spawn(t, dir, "check", "shop.yaml").expectExit(t, 1, "check the user and the password in the URL; ", `role "`+etl, "pg_hba.conf")

	// With the accounts alone, the fixes that check prints must be enough.
	source.exec(t, "CREATE USER "+sync+" IDENTIFIED BY 'source-secret'")
	sink.exec(t, "CREATE ROLE "+etl+" LOGIN")
	fix := regexp.MustCompile(`error: (source|sink) .*\n  fix: .*?((?:GRANT|CREATE) .*;)`)
	for round := 0; ; round++ {
		check := spawn(t, dir, "check", "shop.yaml")
		<-check.exited
		if check.says("is ready") {
			break
		} else if round == 3 {
			t.Fatal(check.tail())
		}
		for _, found := range fix.FindAllStringSubmatch(check.output(), -1) {
			if found[1] == "source" {
				source.exec(t, found[2])
			} else {
				sink.exec(t, found[2])
			}
		}
	}

	closed := freeAddress(t)
	for _, mistake := range [][3]string{
		{"source-secret", "other", "password"},
		{source.Server.Addr(), closed, "the port"},
		{sink.server.Addr(), closed, "the port"},
		{sink.server.Addr(), source.Server.Addr(), "the port"},
		{"/" + source.Name + "\n", "/shoop\n", "no database shoop"},
		{"/" + sink.name + "\n", "/shoop\n", "database shoop does not exist"},
	} {
		writeIn(t, dir, "shop.yaml", strings.Replace(file, mistake[0], mistake[1], 1))
		spawn(t, dir, "check", "shop.yaml").expectExit(t, 1, mistake[2], "fix:")
	}
	writeIn(t, dir, "shop.yaml", file)
	spawn(t, dir, "run", "shop.yaml", "--until", "caught-up").expectExit(t, 0)
	spawn(t, dir, "status", "shoop").expectExit(t, 2, "one of: "+source.Name)
}

// newLeastTask returns a task between two databases whose accounts have just the grants of docs/mysql.md.
func newLeastTask(t *testing.T, source, sink database) *task {
	t.Helper()
	k := newTask(t, source, sink)
	for key, end := range map[string]struct {
		database
		account string
	}{"source.url": {source, "sync"}, "sink.url": {sink, "etl"}} {
		account := end.account + "_" + end.Name
		page := strings.Join(codeBlocks(t, "mysql.md", "sql", strings.NewReplacer("shop", end.Name, end.account, account)), "")
		grants := regexp.MustCompile(`GRANT .* TO `+account+`;`).FindAllString(page, -1)
		end.exec(t, "CREATE USER "+account+" IDENTIFIED BY 'secret';"+strings.Join(grants, ""))
		k.set(key, end.urlAs(account, "secret"))
	}
	return k
}

func TestCutoverIntoMySQLWithTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	sink := newSink(t, "mysql", "")
	k := newLeastTask(t, newSource(t, "mysql", smallShop), sink)
	k.syncAndVerify(t)
	sink.exec(t, k.start(t, "cutover").expectExit(t, 0).stdout.String()+"INSERT INTO customers (email) VALUES ('d@x')")
	sink.expect(t, "SELECT MAX(id) FROM customers", "4")
	k.set("sink.url", sqliteFile("shop.db").url()).start(t, "cutover").expectExit(t, 1, "by hand")
}

func TestSinkThatMakesInvisibleKeysTakesAFurtherGrant(t *testing.T) {
	t.Parallel()
	sink := newDatabase(t, testserver.Start(t, "mysql", "--sql-generate-invisible-primary-key=ON"), "")
	k := newLeastTask(t, newSource(t, "mysql", smallShop), sink)
	k.start(t, "check").expectExit(t, 1, "GRANT SESSION_VARIABLES_ADMIN")
	sink.exec(t, "GRANT SESSION_VARIABLES_ADMIN ON *.* TO etl_{db}")
	k.sync(t)
}

// TestScenariosWithTheDocumentedGrants plays every fifteenth scenario, unless it is asked for all.
func TestScenariosWithTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	for i, s := range loadScenarios(t) {
		for f, flavor := range s.flavors {
			if turn := i + int(*seed); !*exhaustive && (turn%15 != 0 || turn%len(s.flavors) != f) {
				continue
			}
			t.Run(s.name+"/"+flavor, func(t *testing.T) {
				t.Parallel()
				source := s.newSource(t, flavor)
				sink := newSink(t, flavor, "")
				k := newLeastTask(t, source, sink)
				// These two are for the grants that the page lists as optional.
				switch s.name + "/" + flavor {
				case "enum-emoji-labels/mysql":
					source.exec(t, "GRANT CREATE TEMPORARY TABLES ON {db}.* TO sync_{db}")
				case "ddl-innodb-strict-off/mysql":
					sink.exec(t, "GRANT SESSION_VARIABLES_ADMIN ON *.* TO etl_{db}")
				}
				maps.Copy(k.keys, s.keys)
				s.play(t, source, func() { k.sync(t) })
			})
		}
	}
}
