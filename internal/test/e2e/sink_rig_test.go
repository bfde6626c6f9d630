package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/test/testserver"
)

// sinkRig is a task that copies a theatre under load, over a link, into a SQL server. It has either my or pg.
type sinkRig struct {
	*task
	kind     string
	my       *testserver.Server
	pg       *testserver.Postgres
	db, book string
	link     *testserver.Link
	stopLoad func()
	pulses   int
}

// sinkTables are a theatre with an index that is built after the import, and with tables that only a test writes.
var sinkTables = theatre + `CREATE INDEX by_price ON seat (price);
	CREATE TABLE pulse (n INT);
	CREATE TABLE pair (id INT PRIMARY KEY, n INT); INSERT INTO pair VALUES (1, 0), (2, 0);`

type sinkServers int

const (
	sharedSink sinkServers = iota
	privateSink
)

// eachSQLSink runs a test on MySQL, PostgreSQL and MariaDB.
func eachSQLSink(t *testing.T, servers sinkServers, test func(t *testing.T, r *sinkRig)) {
	t.Parallel()
	for _, kind := range inTurn(t, []string{"mysql", "postgres", "mariadb"}) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newSinkRig(t, kind, servers))
		})
	}
}

func newSinkRig(t *testing.T, kind string, servers sinkServers) *sinkRig {
	r := &sinkRig{kind: kind}
	switch {
	case kind == "postgres" && servers == privateSink:
		r.pg = testserver.StartPostgres(t)
	case kind == "postgres":
		r.pg = testserver.SharedPostgres(t)
	case servers == privateSink:
		// A crash loses the last second's commits.
		r.my = testserver.Start(t, kind, "--innodb-flush-log-at-trx-commit=0", "--skip-log-bin", "--local-infile=ON")
	default:
		r.my = testserver.Shared(t, kind, "sink")
	}
	var address string
	if r.pg != nil {
		sink := newPostgresSink(t, r.pg)
		r.task, r.db, address = newTask(t, newSource(t, "mariadb", sinkTables), sink), sink.name, r.pg.Addr()
	} else {
		sink := newDatabase(t, r.my, "")
		r.task, r.db, address = newTask(t, newSource(t, kind, sinkTables), sink), sink.Name, r.my.Addr()
	}
	r.book, r.link = r.db+"_book", testserver.NewLink(t, address, 0)
	r.set("sink.url", strings.Replace(r.sink.url(), address, r.link.Address, 1)).set("sink.bookkeeping", r.book)
	r.stopLoad = startLoad(t, r.source, *seed)
	return r
}

// withoutDDL leaves out the one table that the load alters.
func (r *sinkRig) withoutDDL() {
	r.set("source.exclude", []string{"till"})
	r.source.Selected = func(table string) bool { return table != "till" }
}

// byDialect returns the text for the rig's server.
func (r *sinkRig) byDialect(mysql, postgres string) string {
	if r.pg != nil {
		return postgres
	}
	return mysql
}

// sinkSession is another client of the sink.
type sinkSession struct{ conn *sql.Conn }

func (r *sinkRig) session(t *testing.T) sinkSession {
	t.Helper()
	open := r.my.Open
	if r.pg != nil {
		open = r.pg.Open
	}
	db, err := open(r.db)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := db.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		conn.Close()
		db.Close()
	})
	return sinkSession{conn}
}

func (s sinkSession) try(script string) error {
	_, err := s.conn.ExecContext(context.Background(), script)
	return err
}

func (s sinkSession) exec(t *testing.T, script string) {
	t.Helper()
	if err := s.try(script); err != nil {
		t.Fatalf("%v\nin: %s", err, script)
	}
}

// holds returns nil if a query's one value is want.
func (r *sinkRig) holds(t *testing.T, query, want string) error {
	if sink, ok := r.sink.(postgresSink); ok {
		return sink.answers(t, query, want)
	}
	return r.sink.(database).answers(query, want)
}

// flows waits until a row that is written now has reached the sink.
func (r *sinkRig) flows(t *testing.T, run *process) {
	t.Helper()
	r.pulses++
	r.source.exec(t, fmt.Sprintf("INSERT INTO pulse VALUES (%d)", r.pulses))
	run.await(t, func() error { return r.holds(t, "SELECT COALESCE(MAX(n), 0) FROM pulse", fmt.Sprint(r.pulses)) })
}

// streaming starts a run, and waits until it has finished the import.
func (r *sinkRig) streaming(t *testing.T) *process {
	t.Helper()
	run := r.start(t, "run")
	r.awaitState(t, run, "streaming")
	r.flows(t, run)
	return run
}

// finish checks that the run ends with an identical copy.
func (r *sinkRig) finish(t *testing.T, run *process) {
	t.Helper()
	r.stopLoad()
	r.flows(t, run)
	r.awaitSame(t, run)
	run.stop(t, syscall.SIGTERM)
}

// restarts returns those whose message has the text.
func (k *task) restarts(t *testing.T, text string) []metrics.Failover {
	t.Helper()
	return slices.DeleteFunc(askTask[[]metrics.Failover](t, k, "failovers"), func(f metrics.Failover) bool { return !strings.Contains(f.Message, text) })
}

func (k *task) expectNoRestart(t *testing.T) {
	t.Helper()
	if restarts := k.restarts(t, ""); len(restarts) > 0 {
		t.Fatalf("the task restarted: %+v", restarts)
	}
}

// awaitTrap waits until a trap of a link has sprung.
func (p *process) awaitTrap(t *testing.T, sprung <-chan struct{}) {
	t.Helper()
	select {
	case <-sprung:
	case <-p.exited:
		p.expectRunning(t)
	case <-time.After(patience):
		t.Fatal("the trap has caught nothing")
	}
}
