package testserver

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver
)

// postgresSettings turn logical decoding on and fsync off. The zone exposes any value that passes through a session's.
var postgresSettings = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical", "max_replication_slots=400",
	"max_wal_senders=100", "max_connections=300", "fsync=off", "full_page_writes=off", "timezone=Asia/Kathmandu",
}

// Postgres is one running PostgreSQL server. Its account postgres needs no password.
type Postgres struct {
	Port    int
	DataDir string

	bin       string
	settings  []string
	process   *os.Process
	exited    chan struct{}
	databases atomic.Int64
}

var sharedPostgres = once(func() (*Postgres, error) { return LaunchPostgres() })

// SharedPostgres returns the test binary's one server. Tests must leave its global settings alone.
func SharedPostgres(t testing.TB) *Postgres {
	t.Helper()
	p, err := sharedPostgres()
	require(t, err)
	return p
}

// StartPostgres returns a private server, which ends with the test. Settings read "name=value".
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	p, err := LaunchPostgres(settings...)
	require(t, err)
	t.Cleanup(p.Close)
	return p
}

// StartSystemPostgres returns a private server of the system's own version, whatever $POSTGRES_PREFIX says.
func StartSystemPostgres(t testing.TB) *Postgres {
	t.Helper()
	p, err := launchPostgres("", nil)
	require(t, err)
	t.Cleanup(p.Close)
	return p
}

// LaunchPostgres starts a server outside a test. The caller closes it.
func LaunchPostgres(settings ...string) (*Postgres, error) {
	return launchPostgres(os.Getenv("POSTGRES_PREFIX"), settings)
}

func launchPostgres(prefix string, settings []string) (*Postgres, error) {
	// Debian keeps the server's programs off the PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			found = append(found, initdb)
		}
	}
	if prefix != "" {
		found = []string{filepath.Join(prefix, "bin", "initdb")}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: no initdb; \"make servers\" installs it", ErrNotInstalled)
	}
	ports, portErr := FreePorts(1)
	home, err := os.MkdirTemp("", "millrace-postgres-")
	if err = errors.Join(err, portErr); err != nil {
		return nil, err
	}
	p := &Postgres{Port: ports[0], DataDir: home, bin: filepath.Dir(found[len(found)-1]), settings: settings}
	initdb := p.serverCommand("initdb", "-D", home, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	if user := initdb.SysProcAttr.Credential; user != nil {
		err = os.Chown(home, int(user.Uid), int(user.Gid))
	}
	if output, initErr := initdb.CombinedOutput(); initErr != nil {
		err = errors.Join(err, fmt.Errorf("initdb: %w\n%s", initErr, output))
	} else {
		err = p.start()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// serverCommand runs as nobody in place of root, whom the server refuses.
func (p *Postgres) serverCommand(program string, args ...string) *exec.Cmd {
	const nobody = 65534
	command := exec.Command(p.Program(program), args...)
	command.Dir, command.SysProcAttr = p.DataDir, &syscall.SysProcAttr{}
	if DieWithParent(command); os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return command
}

// Program returns the path of one of the server's programs, such as pgbench.
func (p *Postgres) Program(name string) string { return filepath.Join(p.bin, name) }

func (p *Postgres) start() error {
	args := []string{"-D", p.DataDir, "-p", strconv.Itoa(p.Port)}
	for _, setting := range slices.Concat(postgresSettings, p.settings) {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(p.DataDir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command, exited := p.serverCommand("postgres", args...), make(chan struct{})
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	p.process, p.exited = command.Process, exited
	go func() {
		_ = command.Wait() // the log says why
		close(exited)
	}()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		ready := exec.Command(p.Program("pg_isready"), "-qh127.0.0.1", "-p", strconv.Itoa(p.Port)).Run() == nil
		select {
		case <-exited:
			deadline = time.Time{}
		default:
		}
		if ready {
			return nil
		} else if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("postgres did not start:\n%s", text)
		}
	}
}

// Stop ends the server at once, as a crash would.
func (p *Postgres) Stop() {
	if p.process != nil {
		_ = p.process.Signal(syscall.SIGQUIT) // fails only if it has exited already
		<-p.exited
	}
}

// Restart stops the server if it runs, and starts it again with more settings.
func (p *Postgres) Restart(t testing.TB, settings ...string) {
	t.Helper()
	p.Stop()
	p.settings = append(p.settings, settings...)
	require(t, p.start())
}

// Close stops the server and removes its files.
func (p *Postgres) Close() {
	p.Stop()
	os.RemoveAll(p.DataDir)
}

// Addr returns host:port.
func (p *Postgres) Addr() string { return loopback(p.Port) }

// URL returns the URL of a database.
func (p *Postgres) URL(db string) string { return "postgres://postgres@" + p.Addr() + "/" + db }

// Open returns a pool whose calls accept several statements, and show times in UTC.
func (p *Postgres) Open(db string) (*sql.DB, error) {
	return sql.Open("pgx", p.URL(db)+"?sslmode=disable&timezone=UTC&default_query_exec_mode=simple_protocol")
}

// NewDatabase creates a database under a new name.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("db%d_%d", p.Port, p.databases.Add(1))
	p.Exec(t, "postgres", "CREATE DATABASE "+name)
	return name
}

// Exec runs a script in a session of its own. Its statements are one transaction, unless it says otherwise.
func (p *Postgres) Exec(t testing.TB, db, script string) {
	t.Helper()
	session, err := p.Open(db)
	require(t, err)
	defer session.Close()
	_, err = session.Exec(script)
	require(t, err)
}

// Rows returns a query's rows as Query does.
func (p *Postgres) Rows(t testing.TB, db, query string) [][]string {
	t.Helper()
	session, err := p.Open(db)
	require(t, err)
	defer session.Close()
	rows, err := Query(session, query)
	require(t, err)
	return rows
}
