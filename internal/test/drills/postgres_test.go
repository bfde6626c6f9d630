//go:build drills

package drills

import (
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/observe/diagnose"
	"millrace/internal/test/testserver"
)

const touchOrders = "UPDATE orders SET total = total + 1 WHERE id <= 10"

// postgresTask copies the database shop of a server of its own into the database copy.
type postgresTask struct {
	*task
	server *testserver.Postgres
}

func postgresShop(t *testing.T, rows int, settings ...string) postgresTask {
	server := testserver.StartPostgres(t, settings...)
	for _, statement := range []string{"CREATE DATABASE shop", "CREATE ROLE copier LOGIN", "CREATE DATABASE copy OWNER copier"} {
		server.Exec(t, "postgres", statement)
	}
	server.Exec(t, "shop", "CREATE TABLE orders (id serial PRIMARY KEY, total int NOT NULL, note text NOT NULL);"+addOrders(rows))
	return postgresTask{server: server, task: &task{t: t, dir: t.TempDir(), recordings: "postgres", keys: map[string]string{
		"name": taskName, "source.url": server.URL("shop"), "sink.url": server.URL("copy"), "coordinator.autoTune": "false",
	}}}
}

func addOrders(rows int) string {
	return fmt.Sprintf("INSERT INTO orders (total, note) SELECT n, repeat('x', 100) FROM generate_series(1, %d) n", rows)
}

// unprivileged has the task write as a role that sees no other's queries.
func (k postgresTask) unprivileged() postgresTask {
	k.keys["sink.url"], k.recordings = "postgres://copier@"+k.server.Addr()+"/copy", "postgres-unprivileged"
	return k
}

// connect returns one connection, and its backend's pid.
func (k postgresTask) connect(database string) (db *sql.DB, pid string) {
	db, err := k.server.Open(database)
	must(k.t, err)
	db.SetMaxOpenConns(1)
	k.t.Cleanup(func() { db.Close() })
	must(k.t, db.QueryRow("SELECT pg_backend_pid()::text").Scan(&pid))
	return db, pid
}

func (k postgresTask) load(statement string, interval time.Duration) (stop func()) {
	db, _ := k.connect("shop")
	return k.writeOn(db, statement, interval)
}

// obey runs on a database the SQL that the first finding's action gives, from its opening words on.
func (k postgresTask) obey(report diagnose.Report, database, opening string) {
	k.t.Helper()
	_, advice, found := strings.Cut(report.Findings[0].Action, opening)
	if !found {
		k.t.Fatalf("no %s in: %s", opening, report.Findings[0].Action)
	}
	for statement := range strings.SplitSeq(opening+advice[:strings.LastIndexByte(advice, ')')+1], ";") {
		k.server.Exec(k.t, database, statement)
	}
}

func (k postgresTask) awaitSame() {
	const digest = "SELECT count(*) || ' ' || sum(id::bigint * total) FROM orders"
	want := k.server.Rows(k.t, "shop", digest)[0][0]
	eventually(k.t, "the sink equals the source", func() bool {
		k.expectRunning()
		return k.server.Rows(k.t, "copy", digest)[0][0] == want
	})
}

func healthyPostgres(t *testing.T) {
	k := postgresShop(t, 1000, "max_slot_wal_keep_size=1GB")
	k.start()
	k.load(addOrders(50), 10*time.Millisecond)
	k.load(touchOrders, 5*time.Millisecond)
	time.Sleep(watch)
	k.expectHealthy("keeping up")
}

func postgresLock(t *testing.T) {
	postgresShop(t, 1000).holdRow("idle in a transaction")
}

func postgresHiddenLock(t *testing.T) {
	postgresShop(t, 1000).unprivileged().holdRow("pg_read_all_stats")
}

func (k postgresTask) holdRow(doing string) {
	k.start()
	stop := k.load(touchOrders, 20*time.Millisecond)
	time.Sleep(2 * time.Second)
	report, pid := k.connect("copy")
	_, err := report.Exec("BEGIN; UPDATE orders SET note = 'seen' WHERE id = 7")
	must(k.t, err)
	time.Sleep(watch)
	k.obey(k.expect("sink", ".orders", "connection "+pid+" ", "user postgres", doing), "copy", "SELECT pg_terminate_backend")
	stop()
	k.awaitSame()
}

func postgresDroppedKey(t *testing.T) {
	k := postgresShop(t, 150_000)
	k.keys["coordinator.shuffleMaxBatchSize"] = "16"
	k.start()
	k.server.Exec(t, "copy", "DO $$ BEGIN EXECUTE (SELECT format('ALTER TABLE orders DROP CONSTRAINT %I', conname) "+
		"FROM pg_constraint WHERE conrelid = 'orders'::regclass AND contype = 'p'); END $$")
	stop := k.load("WITH pick AS (SELECT (random() * 149000)::int AS n) UPDATE orders SET total = total + 1 FROM pick WHERE id BETWEEN n AND n + 20",
		10*time.Millisecond)
	time.Sleep(watch)
	report := k.expect("sink", ".orders")
	stop()
	k.obey(report, "copy", "CREATE UNIQUE INDEX")
	k.awaitSame()
}

func postgresAlter(t *testing.T) {
	k := postgresShop(t, 1000)
	k.start()
	stop := k.load(touchOrders, 20*time.Millisecond)
	operator, pid := k.connect("copy")
	var altering sync.WaitGroup
	defer altering.Wait()
	defer k.server.Exec(k.t, "copy", "SELECT pg_cancel_backend("+pid+")")
	altering.Go(func() {
		// The drill ends it, with an error.
		_, _ = operator.Exec("ALTER TABLE orders ALTER note TYPE text USING note || pg_sleep(0.1)::text")
	})
	time.Sleep(watch)
	k.obey(k.expect("sink", ".orders", "connection "+pid+" ", "ALTER TABLE"), "copy", "SELECT pg_cancel_backend")
	stop()
	k.awaitSame()
}

func postgresSlotLimit(t *testing.T) {
	k := postgresShop(t, 1000, "max_slot_wal_keep_size=256MB")
	k.start()
	k.call("pause")
	k.load(addOrders(200), 10*time.Millisecond)
	time.Sleep(watch)
	k.obey(k.expect("source", "256 MiB"), "shop", "ALTER SYSTEM")
	if limit := k.server.Rows(t, "shop", "SELECT setting FROM pg_file_settings WHERE name = 'max_slot_wal_keep_size'"); limit[0][0] != "1024MB" {
		t.Errorf("the advice set the limit to %v", limit)
	}
}

// postgresNarrowSource has no Store, so that the task's own reader gets its messages in pieces.
func postgresNarrowSource(t *testing.T) {
	k := postgresShop(t, 1000)
	k.keys["store"] = "off"
	link := k.link("source.url", "shop")
	k.start()
	link.Narrow(narrow)
	k.load(addOrders(50), 10*time.Millisecond)
	time.Sleep(watch)
	k.expect("source", "waits for the source")
}

// postgresCatalogLock holds up the reader's poll of the catalog, while the log itself could be read.
func postgresCatalogLock(t *testing.T) {
	k := postgresShop(t, 1000)
	k.recordings = "postgres-catalog"
	k.start()
	k.load(addOrders(1), 100*time.Millisecond)
	holder, _ := k.connect("shop")
	_, err := holder.Exec("BEGIN; LOCK TABLE pg_catalog.pg_description")
	must(t, err)
	time.Sleep(watch + 3*time.Second) // the catalog is polled every two seconds
	if status := k.status(); status.State != metrics.Stalled || status.LatencySeconds < watch.Seconds() {
		t.Errorf("the task is %s, and %.1f s behind", status.State, status.LatencySeconds)
	}
	k.expect("source", "catalog")
}
