//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

const database = "bench"

// tunedMySQL is what the manual advises for a replica that must keep up. The last two undo the test servers' short cuts.
var tunedMySQL = []string{
	"--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=512M", "--innodb-log-writer-threads=OFF",
	"--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0", "--local-infile=ON",
	"--innodb-doublewrite=ON", "--innodb-flush-method=O_DIRECT",
}

// shop is sysbench's tables on a source.
type shop struct {
	*testserver.Server
	tables, rows int
}

func newShop(t *testing.T, server *testserver.Server, tables, rows int) shop {
	s := shop{server, tables, rows}
	s.Exec(t, "", "CREATE DATABASE "+database)
	s.sysbench(t, "--threads=2", "prepare")
	return s
}

func newMySQLShop(t *testing.T, tables, rows int) shop {
	return newShop(t, testserver.Start(t, "mysql", tunedMySQL...), tables, rows)
}

func (s shop) sysbench(t *testing.T, args ...any) {
	t.Helper()
	run(t, "sysbench", append([]any{
		"oltp_write_only", "--mysql-host=127.0.0.1", fmt.Sprint("--mysql-port=", s.Port), "--mysql-user=root", "--mysql-db=" + database,
		fmt.Sprint("--tables=", s.tables), fmt.Sprint("--table-size=", s.rows), "--rand-type=uniform", "--db-ps-mode=" + s.statements(),
	}, args...)...)
}

// statements are prepared, unless so many would pass the server's limit.
func (s shop) statements() string {
	if s.tables > 100 {
		return "disable"
	}
	return "auto"
}

var backlogSeed int

// backlog commits transactions of two updates, a delete and an insert. Each call has another seed, or its updates would change nothing.
func (s shop) backlog(t *testing.T, transactions int) {
	t.Helper()
	backlogSeed++
	s.sysbench(t, "--threads=4", fmt.Sprint("--events=", transactions), "--time=0", fmt.Sprint("--rand-seed=", backlogSeed), "run")
}

func (s shop) url() string { return s.URL(database) }

func (s shop) logEnd(t *testing.T) (file, position string) {
	status := s.Rows(t, "", "SHOW BINARY LOG STATUS")[0]
	return status[0], status[1]
}

func (s shop) tableNames() (names []string) {
	for n := range s.tables {
		names = append(names, fmt.Sprint("sbtest", n+1))
	}
	return names
}

func (s shop) checksums(t *testing.T, on *testserver.Server) string {
	return fmt.Sprint(on.Rows(t, database, "CHECKSUM TABLE "+strings.Join(s.tableNames(), ",")))
}

func (s shop) expectCopies(t *testing.T, copies ...*testserver.Server) {
	t.Helper()
	want := s.checksums(t, s.Server)
	for i, server := range copies {
		if got := s.checksums(t, server); got != want {
			t.Fatalf("copy %d differs: %.300s, want %.300s", i+1, got, want)
		}
	}
}

// newSink returns a server that is the same for millrace and for its peer.
func newSink(t *testing.T, options ...string) *testserver.Server {
	return testserver.Start(t, "mysql", slices.Concat(tunedMySQL, []string{"--skip-log-bin", "--replica-parallel-workers=4",
		"--replica-preserve-commit-order=OFF", "--replica-checkpoint-period=10"}, options)...)
}

// dumpAndLoad has a thread for each core, and splits each table so that all have work.
func (s shop) dumpAndLoad(t *testing.T, into *testserver.Server) cost {
	dump := filepath.Join(t.TempDir(), "dump")
	return measure(t, func(c *cost) {
		login := []any{"-h", "127.0.0.1", "-u", "root", "-t", 2}
		c.run(t, command("mydumper", append(login, "-P", s.Port, "-B", database, "-r", 125_000, "-o", dump)...))
		c.run(t, command("myloader", append(login, "-P", into.Port, "-d", dump)...))
	})
}

// replica is MySQL's own, stopped between runs.
type replica struct {
	*testserver.Server
	of shop
}

// replicateTo starts at the present end of the log, which the server must have loaded. It reaches the source at address.
func (s shop) replicateTo(t *testing.T, server *testserver.Server, address string) replica {
	file, position := s.logEnd(t)
	_, port, _ := strings.Cut(address, ":")
	server.Exec(t, "", fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'root', "+
		"SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s", port, file, position))
	return replica{server, s}
}

func (r replica) catchUp(t *testing.T) cost {
	file, position := r.of.logEnd(t)
	defer r.Exec(t, "", "STOP REPLICA")
	return measure(t, func(*cost) {
		r.Exec(t, "", fmt.Sprintf("START REPLICA; DO SOURCE_POS_WAIT('%s', %s, 600)", file, position))
	})
}
