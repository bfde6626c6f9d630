package connectortest_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/sink"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/connectortest"
	"millrace/internal/test/testserver"
)

// probeRig is a sink with one row, written by a role that sees no other's queries unless it is privileged.
type probeRig struct {
	t      *testing.T
	server *testserver.Postgres
	db     string
	sink   connector.Sink
	table  *record.Table
}

func newProbeRig(t *testing.T, privileged bool) *probeRig {
	r := &probeRig{t: t, server: testserver.SharedPostgres(t), table: connectortest.Items("shop")}
	r.db = r.server.NewDatabase(t)
	r.server.Exec(t, r.db, "CREATE ROLE "+r.db+" LOGIN; ALTER DATABASE "+r.db+" OWNER TO "+r.db)
	if privileged {
		r.server.Exec(t, r.db, "GRANT pg_read_all_stats TO "+r.db)
	}
	r.open()
	r.must(r.sink.Create(t.Context(), r.table, nil, false))
	r.must(r.write("first"))
	return r
}

func (r *probeRig) open() {
	t := r.t
	var err error
	r.sink, err = sink.Open(t.Context(), connector.SinkConfig{
		URL: "postgres://" + r.db + "@" + r.server.Addr() + "/" + r.db, Bookkeeping: "_millrace",
		Env: connector.Env{Task: "probe", Settings: settings.NewLive(settings.Defaults()), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler)},
	})
	r.must(err)
	t.Cleanup(func() { r.sink.Close() })
	_, err = r.sink.Acquire(t.Context(), 0)
	r.must(err)
}

func (r *probeRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *probeRig) write(name string) error {
	return r.sink.Write(r.t.Context(), &connector.Write{Upserts: []connector.Rows{{Table: r.table, Rows: []record.Row{{record.Int(1), record.String(name)}}}}})
}

func (r *probeRig) await(shows func(metrics.SinkProbe) bool) metrics.SinkProbe {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		probe, err := r.sink.Prober.ProbeSink(r.t.Context(), []string{"shop.item"}, true)
		if r.must(err); shows(probe) {
			return probe
		} else if time.Now().After(deadline) {
			r.t.Fatalf("the probe still says %+v", probe)
		}
	}
}

// A table's first write looks at its indexes, and waits there, before the table counts as written.
func TestPostgresProbeSeesALockBeforeTheFirstWrite(t *testing.T) {
	r := newProbeRig(t, true)
	r.sink.Close()
	r.open()
	other, err := r.server.Open(r.db)
	r.must(err)
	defer other.Close()
	holder, err := other.BeginTx(t.Context(), nil)
	r.must(err)
	_, err = holder.ExecContext(t.Context(), "LOCK item")
	r.must(err)
	wrote := make(chan error, 1)
	go func() { wrote <- r.write("second") }()
	r.await(func(p metrics.SinkProbe) bool { return p.Lock.Table == "shop.item" })
	r.must(holder.Rollback())
	r.must(<-wrote)
}

func TestPostgresProbeNamesWhatBlocksAndHowToEndIt(t *testing.T) {
	const rowLock, slowDDL = "BEGIN; UPDATE item SET name = 'secret'", "ALTER TABLE item ALTER name TYPE text USING pg_sleep(100) || 'secret'"
	for _, c := range []struct {
		privileged       bool
		statement, doing string
		ddl              bool
	}{
		{true, rowLock, "idle in a transaction", false},
		{true, "BEGIN; ALTER TABLE item ADD more int", "idle in a transaction", false},
		{true, slowDDL, "ALTER TABLE item", true},
		{false, rowLock, "pg_read_all_stats", false},
		{false, slowDDL, "AccessExclusiveLock, as DDL does", false},
	} {
		r := newProbeRig(t, c.privileged)
		other, err := r.server.Open(r.db)
		r.must(err)
		conn, err := other.Conn(t.Context())
		r.must(err)
		var pid string
		r.must(conn.QueryRowContext(t.Context(), "SELECT pg_backend_pid()::text").Scan(&pid))
		ran, wrote := make(chan error, 1), make(chan error, 1)
		go func() { _, err := conn.ExecContext(t.Context(), c.statement); ran <- err }()
		r.await(func(metrics.SinkProbe) bool {
			return len(r.server.Rows(t, r.db, "SELECT 1 FROM pg_stat_activity WHERE (state = 'idle in transaction' OR wait_event = 'PgSleep') AND pid = "+pid)) > 0
		})
		go func() { wrote <- r.write("second") }()
		probe := r.await(func(p metrics.SinkProbe) bool { return p.Lock.Waiters > 0 || p.DDL.Table != "" })
		table, connection, doing, cure := probe.Lock.Table, probe.Lock.Connection, probe.Lock.Doing, probe.Lock.End
		if c.ddl {
			table, connection, doing, cure = probe.DDL.Table, probe.DDL.Connection, probe.DDL.Statement, probe.DDL.Cancel
		}
		if table != "shop.item" || connection != pid || !strings.Contains(doing, c.doing) || strings.Contains(doing, "secret") ||
			!c.ddl && probe.Lock.User != "postgres" || probe.RoundTrip <= 0 {
			t.Fatalf("%s: %+v", c.statement, probe)
		}
		r.server.Exec(t, r.db, cure)
		r.must(<-wrote)
		if err := <-ran; c.ddl && err == nil {
			t.Error("the DDL was not cancelled")
		}
		conn.Close()
		other.Close()
	}
}

func TestPostgresProbeMendsADroppedKey(t *testing.T) {
	r := newProbeRig(t, false)
	key := r.server.Rows(t, r.db, "SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = 'item'::regclass AND contype = 'p'")[0][0]
	r.server.Exec(t, r.db, "ALTER TABLE item DROP CONSTRAINT "+key)
	r.must(r.write("second"))
	if rows := r.server.Rows(t, r.db, "SELECT name FROM item"); len(rows) != 1 || rows[0][0] != "second" {
		t.Fatalf("with no key, the table holds %v", rows)
	}
	r.server.Exec(t, r.db, r.await(func(p metrics.SinkProbe) bool { return p.Scan.Table == "shop.item" }).Scan.Fix)
	r.await(func(p metrics.SinkProbe) bool { return p.Scan == metrics.Scan{} })
	r.must(r.write("third"))
}
