// Package testserver starts throw-away MySQL, MariaDB, Kafka and RocketMQ servers on loopback.
//
// A database server has stock settings plus the row binlog, with small buffers and no fsync. MariaDB is taken
// from PATH, and MySQL from $MYSQL_PREFIX or else from millrace/mysql-8.4 in the user's cache folder.
// $POSTGRES_PREFIX picks a PostgreSQL. The Java servers run from the jars in millrace/jars there.
package testserver

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// Flavors lists the kinds of server.
var Flavors = []string{"mysql", "mariadb"}

// Different zones expose any value that passes through a session's time zone.
var zones = map[string]string{"source": "+08:00", "sink": "-03:00"}

var (
	mutex   sync.Mutex
	shared  = map[[2]string]func() (*Server, error){}
	started []interface{ Close() }
	skipped []string
)

// Main runs a package's tests, stops the shared servers, and reports the tests that lacked a server.
// Call it from TestMain. It returns, and the test binary then exits with the tests' status.
func Main(m *testing.M) {
	defer func() { os.RemoveAll(programDir) }()
	m.Run()
	mutex.Lock()
	defer mutex.Unlock()
	for _, server := range started {
		server.Close()
	}
	reportSkipped()
}

// Shared returns the test binary's one server for a flavor and a role, "source" or "sink".
// Tests must leave its global settings alone.
func Shared(t testing.TB, flavor, role string) *Server {
	t.Helper()
	zone, ok := zones[role]
	if !ok {
		t.Fatalf("unknown server role %q", role)
	}
	mutex.Lock()
	launch := shared[[2]string{flavor, role}]
	if launch == nil {
		launch = once(func() (*Server, error) {
			return Launch(flavor, "--default-time-zone="+zone, "--innodb-buffer-pool-size=256M")
		})
		shared[[2]string{flavor, role}] = launch
	}
	mutex.Unlock()
	server, err := launch()
	require(t, err)
	return server
}

// once makes a launch happen on first use, and leaves closing its server to Main.
func once[S interface{ Close() }](launch func() (S, error)) func() (S, error) {
	return sync.OnceValues(func() (S, error) {
		server, err := launch()
		if err == nil {
			mutex.Lock()
			defer mutex.Unlock()
			started = append(started, server)
		}
		return server, err
	})
}

// Start returns a private server, which ends with the test. Options override the usual ones.
func Start(t testing.TB, flavor string, options ...string) *Server {
	t.Helper()
	server, err := Launch(flavor, options...)
	require(t, err)
	t.Cleanup(server.Close)
	return server
}

// require ends the test on an error: as a skip if a server is not installed, except under CI=true.
func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		mutex.Lock()
		skipped = append(skipped, t.Name())
		mutex.Unlock()
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func reportSkipped() {
	if len(skipped) == 0 {
		return
	}
	var names []string
	seen := map[string]bool{}
	for _, name := range skipped {
		if name, _, _ = strings.Cut(name, "/"); !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
	}
	out := os.Stderr
	// "go test ./..." hides the output of a package that passes, but not what goes to the terminal.
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	fmt.Fprintf(out, "SKIPPED %d tests for want of a server (\"make test\" installs them): %s\n",
		len(skipped), strings.Join(names, ", "))
}
