package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"millrace/internal/test/testserver"
)

// In these tests one transaction writes many rows of a healthy table, and one row of the table that has the fault.
const (
	twoTables   = "CREATE TABLE bulk (id INT PRIMARY KEY); CREATE TABLE few (id INT PRIMARY KEY); INSERT INTO few VALUES (0)"
	writeToBoth = "BEGIN; INSERT INTO bulk VALUES (1), (2), (3), (4); INSERT INTO few VALUES (1); COMMIT"
)

// startRouted starts a task that writes the table few under the name trail.
func startRouted(t *testing.T, sink target) (*task, *process) {
	t.Helper()
	k := newTask(t, newSource(t, "mariadb", twoTables), sink).set("transforms", []rule{{"tables": "few", "route": "trail"}})
	run := k.start(t, "run")
	k.awaitState(t, run, "idle")
	return k, run
}

func (k *task) awaitOutput(t *testing.T, run *process, verb string, words ...string) {
	t.Helper()
	run.await(t, func() error { return k.start(t, verb).expectExit(t, 0).lacks(words...) })
}

func TestALongLockIsLoggedWithItsTableAndHolder(t *testing.T) {
	t.Parallel()
	const logged, table = "writes wait for a lock in the sink", ".trail in the sink)"
	for _, flavor := range []string{"mariadb", "postgres"} {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			r := &sinkRig{kind: flavor}
			var sink target
			if flavor == "postgres" {
				r.pg = testserver.SharedPostgres(t)
				made := newPostgresSink(t, r.pg)
				sink, r.db = made, made.name
			} else {
				made := newSink(t, flavor, "")
				sink, r.my, r.db = made, made.Server, made.Name
			}
			k, run := startRouted(t, sink)
			holder, id := r.session(t), ""
			if err := holder.conn.QueryRowContext(t.Context(), r.byDialect("SELECT CONNECTION_ID()", "SELECT pg_backend_pid()")).Scan(&id); err != nil {
				t.Fatal(err)
			}
			holder.exec(t, "BEGIN; INSERT INTO trail VALUES (1)")
			k.source.exec(t, writeToBoth)
			k.awaitOutput(t, run, "logs", logged, table, "connection "+id+" (")
			k.awaitOutput(t, run, "diagnose", "sink-lock-wait: writes to "+k.source.Name+".few (")
			holder.exec(t, "ROLLBACK")
		})
	}
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		path := filepath.Join(t.TempDir(), "sink.db")
		k, run := startRouted(t, sqliteFile(path))
		db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(5000)")
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.Exec("BEGIN IMMEDIATE"); err != nil {
			t.Fatal(err)
		}
		k.source.exec(t, "INSERT INTO few VALUES (1)")
		words := []string{logged, table}
		if runtime.GOOS == "linux" {
			words = append(words, fmt.Sprintf("process %d (", os.Getpid()))
		}
		k.awaitOutput(t, run, "logs", words...)
	})
}

func TestDiagnoseNamesTheSlowTableOfAWrite(t *testing.T) {
	t.Parallel()
	sink := newSink(t, "mariadb", "")
	k, run := startRouted(t, sink)
	sink.exec(t, "CREATE TRIGGER slow BEFORE INSERT ON trail FOR EACH ROW SET @slept = SLEEP(1)")
	k.start(t, "set", "sink.workerNum=1", "coordinator.hotKeyMerge=false", "coordinator.shuffleMaxBatchSize=5").expectExit(t, 0)
	for n := 1; n <= 12; n++ {
		k.source.exec(t, fmt.Sprintf("BEGIN; INSERT INTO bulk VALUES (%d1), (%[1]d2), (%[1]d3), (%[1]d4); INSERT INTO few VALUES (%[1]d); COMMIT", n))
	}
	k.awaitOutput(t, run, "diagnose", "sink-slow", "a busy disk under "+k.source.Name+".few ("+k.source.Name+".trail in the sink);")
}
