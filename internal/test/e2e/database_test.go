package e2e

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

// items is the table of the tests that are not about tables.
const items = `
	CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20));
	INSERT INTO item VALUES (1, 'one'), (2, 'two'), (3, 'three');`

// A target is a sink.
type target interface {
	url() string
	// differsFrom returns nil if the sink holds what the source does.
	differsFrom(source database) error
}

type database struct{ compare.Database }

// newDatabase makes a database and runs a script in it.
func newDatabase(t *testing.T, server *testserver.Server, script string) database {
	t.Helper()
	d := database{compare.Database{Server: server, Name: server.NewDatabase(t)}}
	if script != "" {
		d.exec(t, script)
	}
	return d
}

func newSource(t *testing.T, flavor, script string) database {
	t.Helper()
	return newDatabase(t, testserver.Shared(t, flavor, "source"), script)
}

func newSink(t *testing.T, flavor, script string) database {
	t.Helper()
	return newDatabase(t, testserver.Shared(t, flavor, "sink"), script)
}

func (d database) url() string { return d.Server.URL(d.Name) }

func (d database) urlAs(user, password string) string {
	address := url.URL{Scheme: "mysql", User: url.UserPassword(user, password), Host: d.Server.Addr(), Path: "/" + d.Name}
	return address.String()
}

func (d database) differsFrom(source database) error {
	return compare.MySQL(source.Database, d.Database)
}

// exec runs a script, in which {db} stands for the database's name, in a session of its own.
func (d database) exec(t *testing.T, script string) {
	t.Helper()
	d.Server.Exec(t, d.Name, strings.ReplaceAll(script, "{db}", d.Name))
}

// execAndLeave also waits for the session to end, which is when MariaDB lets go of its prepared XA transaction.
func (d database) execAndLeave(t *testing.T, script string) {
	t.Helper()
	id := d.Server.Rows(t, d.Name, "SELECT CONNECTION_ID();"+strings.ReplaceAll(script, "{db}", d.Name))[0][0]
	d.await(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE id = "+id, "0")
}

// answers returns nil if a query gives the wanted text: cells joined by spaces, and rows by commas.
func (d database) answers(query, want string) error {
	db, err := d.Server.Open(d.Name)
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := testserver.Query(db, query)
	if err != nil {
		return err
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, " ")
	}
	if got := strings.Join(lines, ", "); got != want {
		return fmt.Errorf("%s gives %q, want %q", query, got, want)
	}
	return nil
}

func (d database) expect(t *testing.T, query, want string) {
	t.Helper()
	if err := d.answers(query, want); err != nil {
		t.Fatal(err)
	}
}

func (d database) await(t *testing.T, query, want string) {
	t.Helper()
	eventually(t, func() error { return d.answers(query, want) })
}

// logEnd returns the file and the position at which the server's binlog ends.
func (d database) logEnd(t *testing.T) (file, position string) {
	t.Helper()
	logs := d.Server.Rows(t, "", "SHOW BINARY LOGS")
	return logs[len(logs)-1][0], logs[len(logs)-1][1]
}

type sqliteFile string

func (f sqliteFile) url() string { return "sqlite:" + string(f) }

func (f sqliteFile) differsFrom(source database) error {
	return compare.SQLite(source.Database, string(f))
}

// A route is one way to write: a kind of sink, and a dispatcher.
type route struct {
	name          string
	sqlite, merge bool
}

var routes = []route{
	{name: "merge", merge: true},
	{name: "ordered"},
	{name: "sqlite", sqlite: true, merge: true},
}

// newTask returns a task into a sink that does not exist yet, and whose name is not the source's.
func (r route) newTask(t *testing.T, source database) *task {
	t.Helper()
	var sink target = sqliteFile(filepath.Join(t.TempDir(), "sink.db"))
	if !r.sqlite {
		server := testserver.Shared(t, source.Server.Flavor, "sink")
		sink = database{compare.Database{Server: server, Name: source.Name + "_" + r.name}}
	}
	return newTask(t, source, sink).set("coordinator.hotKeyMerge", r.merge)
}

// eachRoute runs a test for every flavor of source and every route.
func eachRoute(t *testing.T, test func(t *testing.T, flavor string, r route)) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		for _, r := range inTurn(t, routes) {
			t.Run(r.name, func(t *testing.T) {
				t.Parallel()
				test(t, flavor, r)
			})
		}
	})
}
