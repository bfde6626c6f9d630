package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// Each test here follows one page of docs/jobs, and plays the application and the other people around it.

// orders is the shop of most pages. MySQL and PostgreSQL both take it.
const orders = `
	CREATE TABLE customers (id INT PRIMARY KEY, email VARCHAR(80)); INSERT INTO customers VALUES (1, 'ann@x'), (2, 'bo@x');
	CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(8,2) NOT NULL); INSERT INTO orders VALUES (1, 5), (2, 150);
	CREATE TABLE sessions (id INT PRIMARY KEY);`

const (
	laterOrders = "INSERT INTO orders VALUES (3, 300); UPDATE orders SET total = 6 WHERE id = 1; DELETE FROM orders WHERE id = 2"
	allOrders   = "SELECT id, total FROM orders ORDER BY id"
)

func TestJobMoveToPostgres(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		p := openPage(t, "move-to-postgres.md")
		old, next := p.mysql(t, "db1", testserver.Shared(t, flavor, "source"), smallShop), p.postgres(t, "db2", testserver.SharedPostgres(t), "")
		p.follow(t, "Plan and copy")
		p.awaitImport(t, "shop")
		old.exec(t, laterSmallShop)
		expectText(t, p.follow(t, "Check the copy"), "identical", "by hand")
		expectText(t, p.follow(t, "Cut over"), "is cut over", p.localize("REASSIGN OWNED BY etl"))
		p.runs[0].expectExit(t, 0)

		writeAsTheApplication(t, next, p.words["app"])
		p.await(t, func() error {
			return old.answers("SELECT MAX(id), (SELECT COUNT(*) FROM visits) FROM customers", "4 4")
		})
		p.start(t, "millrace verify back.yaml").expectExit(t, 0)
		p.runs[1].stop(t, syscall.SIGINT)
		next.exec(t, p.localize("ALTER TABLE customers OWNER TO etl")) // as if the grants had been skipped
		p.follow(t, "Clean up")
		next.finds(t, "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()", "")
		next.finds(t, "SELECT count(*) FROM customers", "(3)")
	})
}

// TestJobUpgradePostgres moves to another version under "make matrix", and otherwise to the same one.
func TestJobUpgradePostgres(t *testing.T) {
	t.Parallel()
	p := openPage(t, "upgrade-postgres.md")
	old := p.postgres(t, "db1", testserver.StartSystemPostgres(t), orders+`CREATE TABLE notes (id serial PRIMARY KEY, customer int REFERENCES customers);
		INSERT INTO notes (customer) VALUES (1); CREATE VIEW revenue AS SELECT sum(total) FROM orders`)
	old.exec(t, p.localize("ALTER DATABASE shop SET jwt.key = 'hush'; ALTER ROLE app IN DATABASE shop SET work_mem = '5MB'"))
	old.exec(t, "CREATE EXTENSION pg_buffercache")
	next := p.postgres(t, "db2", testserver.SharedPostgres(t), "")
	p.follow(t, "Plan and copy")
	p.awaitImport(t, "shop")
	p.start(t, "millrace cutover shop --prepare").expectExit(t, 1, "have a superuser run")
	next.exec(t, "CREATE EXTENSION pg_buffercache")
	output := p.follow(t, "Check the copy")
	expectText(t, output, "identical", "copy the setting jwt.key of the database", p.localize("copy the setting work_mem of the role app"))
	if strings.Contains(output, "hush") {
		t.Errorf("the output has the value of a setting:\n%s", output)
	}
	old.exec(t, laterOrders+"; ALTER TABLE notes ADD body text; INSERT INTO notes (body) VALUES ('late')")
	expectText(t, p.follow(t, "Cut over"), "is cut over")
	p.runs[0].expectExit(t, 0)

	next.exec(t, p.localize("ALTER TABLE notes OWNER TO etl")) // as a step by hand may leave it
	p.follow(t, "Clean up")
	const work = "INSERT INTO notes (customer) VALUES (2) RETURNING id; TABLE revenue; SELECT body FROM notes WHERE id = 2"
	if got, err := psql(next, p.words["app"], work); got != "3 306.00 late" {
		t.Errorf("the application gets %q (%v)", got, err)
	}
	next.refusesTo(t, "INSERT INTO notes (customer) VALUES (9)", "foreign key")
	old.finds(t, "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()", "")
}

// startReplica follows the page of the reporting replica until its task runs.
func startReplica(t *testing.T) (p *page, source database, sink postgresSink) {
	t.Helper()
	p = openPage(t, "reporting-replica.md")
	source, sink = p.mysql(t, "db1", testserver.Shared(t, "mysql", "source"), orders), p.postgres(t, "db2", testserver.SharedPostgres(t), "")
	p.follow(t, "Start the task")
	p.awaitImport(t, "shop")
	return p, source, sink
}

func TestJobReportingReplica(t *testing.T) {
	t.Parallel()
	p, source, sink := startReplica(t)
	expectText(t, p.follow(t, "Check the copy"), "identical")
	sink.exec(t, "UPDATE orders SET total = 0 WHERE id = 1")
	p.follow(t, "Add your own indexes")
	sink.finds(t, allOrders, "(1,5.00) (2,150.00)")

	source.exec(t, laterOrders+"; ALTER TABLE orders MODIFY total DECIMAL(12,2) NOT NULL; CREATE TABLE leads (email TEXT); INSERT INTO leads VALUES ('bo@x')")
	p.awaitRows(t, sink, "SELECT length(email) FROM leads", "(64)")
	const report = "SELECT id FROM customers JOIN leads USING (email); SELECT sum(total) FROM orders; SELECT to_regclass('orders_by_total'), to_regclass('sessions')"
	if got, err := psql(sink, p.words["analyst"], report); got != "2 306.00 orders_by_total|" {
		t.Errorf("the analyst gets %q (%v)", got, err)
	}
}

func TestJobFeedKafka(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kcat"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(`this needs kcat; "make servers" installs it`)
	}
	p := openPage(t, "feed-kafka.md")
	p.words["broker:9092"] = testserver.SharedKafka(t).Addr()
	source := p.mysql(t, "db1", testserver.Shared(t, "mysql", "source"), orders)
	p.follow(t, "Start the task")
	p.awaitImport(t, "shop")
	p.runs[0].kill()
	source.exec(t, laterOrders)
	p.start(t, "millrace run shop --until caught-up").expectExit(t, 0)
	output := p.follow(t, "Check the messages")
	for op, want := range map[string]int{"r": 2, "c": 1, "u": 1, "d": 1} {
		if got := strings.Count(output, `"op":"`+op+`"`); got != want {
			t.Errorf("%d messages have the operation %s, want %d:\n%s", got, op, want, output)
		}
	}
}

func TestJobFillALake(t *testing.T) {
	t.Parallel()
	p := openPage(t, "fill-a-lake.md")
	p.words["60000"] = "200" // the flush interval
	source := p.postgres(t, "db1", testserver.SharedPostgres(t), orders)
	p.follow(t, "Start the task")
	p.awaitImport(t, "shop")
	source.exec(t, laterOrders)
	output := p.follow(t, "Check the tables")
	expectText(t, output, "identical", "{'id': 1, 'total': Decimal('6.00')}", "{'id': 3, 'total': Decimal('300.00')}")
	if strings.Contains(output, "{'id': 2") {
		t.Errorf("the lake has a deleted row:\n%s", output)
	}
	p.runs[0].stop(t, syscall.SIGINT)
	p.follow(t, "Keep it running, or end it")
	source.finds(t, "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()", "")
}

func TestJobShards(t *testing.T) {
	t.Parallel()
	p := openPage(t, "shards.md")
	east, west := p.mysql(t, "db1", testserver.Shared(t, "mysql", "source"), orders), p.mysql(t, "db2", testserver.Shared(t, "mysql", "sink"), orders)
	sink := p.postgres(t, "db3", testserver.SharedPostgres(t), "")
	p.follow(t, "Merge")
	p.awaitRows(t, sink, "SELECT count(*) FROM orders", "(4)")
	p.awaitImport(t, "east")
	p.awaitImport(t, "west")
	east.exec(t, laterOrders+"; ALTER TABLE orders ADD note TEXT; UPDATE orders SET note = 'e' WHERE id = 1")
	west.exec(t, "ALTER TABLE orders ADD note TEXT; UPDATE orders SET note = 'w' WHERE id = 1")
	p.awaitRows(t, sink, "SELECT server, id, total, note FROM orders ORDER BY 1, 2", "(east,1,6.00,e) (east,3,300.00,) (west,1,5.00,w) (west,2,150.00,)")
	expectText(t, p.follow(t, "Check each shard"), "no difference", "not counted")
	expectText(t, p.follow(t, "Fan out"), "identical")
	if got := sqliteRows(t, filepath.Join(p.dir, "large.db"), "SELECT id FROM orders"); got != "3" {
		t.Errorf("the large orders are %s", got)
	}
}

func TestJobManagedDatabase(t *testing.T) {
	t.Parallel()
	certificate, key := testserver.NewCertificate(t)
	server := testserver.Start(t, "mariadb", "--ssl-cert="+certificate, "--ssl-key="+key)
	server.Exec(t, "", testserver.AmazonProcedures)
	p := openPage(t, "managed-database.md")
	source, sink := p.mysql(t, "db1", server, orders), p.postgres(t, "db2", testserver.SharedPostgres(t), "")
	if err := os.Symlink(certificate, filepath.Join(p.dir, "global-bundle.pem")); err != nil {
		t.Fatal(err)
	}
	writeIn(t, p.dir, "source.secret", "source-secret\n")
	writeIn(t, p.dir, "sink.secret", "sink-secret\n")
	if output := p.follow(t, "Start the task"); strings.Contains(output, "warning") {
		t.Errorf("the page leaves a warning:\n%s", output)
	}
	p.awaitImport(t, "shop")
	p.await(t, func() error { return p.start(t, "millrace status --json").ended().lacks(`"retentionSeconds": 259200`) })
	expectText(t, p.follow(t, "Check the copy"), "identical")
	p.follow(t, "Rotate a password")
	source.exec(t, p.localize("KILL USER sync;")+laterOrders)
	p.awaitRows(t, sink, allOrders, "(1,6.00) (3,300.00)")
}

func TestJobBehind(t *testing.T) {
	t.Parallel()
	p, source, sink := startReplica(t)
	p.blocks = readBlocks(t, "jobs/behind.md")
	db, err := sink.server.Open(sink.name)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var holder string
	report, err := db.BeginTx(t.Context(), nil)
	if err == nil {
		err = report.QueryRow("SELECT pg_backend_pid() FROM orders WHERE id = 1 FOR UPDATE").Scan(&holder)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.words["812"] = holder
	source.exec(t, laterOrders)
	advice := p.localize("SELECT pg_terminate_backend(812)")
	p.await(t, func() error { return p.start(t, "millrace diagnose").ended().lacks(advice) })
	expectText(t, p.follow(t, "Find the cause"), "first cause is sink-lock-wait", advice)
	p.follow(t, "Remove it")
	p.awaitRows(t, sink, allOrders, "(1,6.00) (3,300.00)")
	expectText(t, p.follow(t, "Check that it has caught up"), "identical")
	if _, err := os.Stat(filepath.Join(p.dir, p.localize("shop.zip"))); err != nil {
		t.Error(err)
	}
}
