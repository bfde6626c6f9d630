package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/test/testserver"
)

// peakResidentMiB reads a running process's own figure. The one in its exit status can be its parent's.
func peakResidentMiB(t *testing.T, p *process) int {
	t.Helper()
	report, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	_, figure, _ := strings.Cut(string(report), "VmHWM:")
	var kib int
	if _, err := fmt.Sscan(figure, &kib); err != nil {
		t.Fatal(err)
	}
	return kib / 1024
}

func TestLargeTransactionStaysUnderTheMemoryLimit(t *testing.T) {
	t.Parallel()
	// The UPDATE logs two images of 500 bytes for each row, 200 MB in all.
	const rows, limitMiB = 200_000, 128
	// A private server keeps so large a transaction out of the log that other tests read.
	source := newDatabase(t, testserver.Start(t, "mariadb"), `
		CREATE TABLE big (id INT PRIMARY KEY, version INT, pad VARCHAR(500));
		INSERT INTO big SELECT n, 0, RPAD(n, 500, 'x') FROM `+numbers(rows))
	tasks := map[bool]*task{}
	for _, merge := range []bool{true, false} {
		tasks[merge] = newTask(t, source, newSink(t, "mariadb", "")).
			set("coordinator.hotKeyMerge", merge).set("coordinator.memoryLimit", fmt.Sprintf("%dMiB", limitMiB))
		tasks[merge].catchUp(t)
	}
	source.exec(t, "UPDATE big SET version = 1")
	for merge, task := range tasks {
		sink := task.sink.(database)
		run := task.start(t, "run")
		run.await(t, func() error { return sink.answers(fmt.Sprint("SELECT version FROM big WHERE id = ", rows), "1") })
		run.await(t, func() error { return sink.answers("SELECT SUM(version) FROM big", fmt.Sprint(rows)) })
		if peak := peakResidentMiB(t, run); peak >= limitMiB {
			t.Errorf("hotKeyMerge %v: %d MiB resident at the peak, want under %d", merge, peak, limitMiB)
		}
		run.stop(t, syscall.SIGTERM)
	}
}

func TestLargeRowsStayUnderTheMemoryLimitPlusTwoOfThem(t *testing.T) {
	t.Parallel()
	const rowMiB, limitMiB, tables = 24, 192, 4
	// Private servers keep so much data out of the logs that other tests read.
	postgres, mariadb := testserver.StartPostgres(t), testserver.Start(t, "mariadb", "--max-allowed-packet=256M")
	type end struct{ url, column string }
	open := func(t *testing.T, kind string) (end, *sql.DB) {
		var e end
		var db *sql.DB
		var err error
		switch kind {
		case "postgres":
			name := postgres.NewDatabase(t)
			e = end{postgres.URL(name), "text"}
			db, err = postgres.Open(name)
		case "mariadb":
			name := mariadb.NewDatabase(t)
			e = end{mariadb.URL(name), "longtext CHARSET utf8mb4"}
			db, err = mariadb.Open(name)
		default:
			path := filepath.Join(t.TempDir(), "sink.db")
			e.url = "sqlite:" + path
			db, err = sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { db.Close() })
		return e, db
	}
	for _, route := range inTurn(t, [][2]string{{"postgres", "mariadb"}, {"mariadb", "postgres"}, {"mariadb", "sqlite"}}) {
		t.Run(route[0]+" to "+route[1], func(t *testing.T) {
			from, source := open(t, route[0])
			to, sink := open(t, route[1])
			exec := func(format string, args ...any) {
				if _, err := source.ExecContext(t.Context(), fmt.Sprintf(format, args...)); err != nil {
					t.Fatal(err)
				}
			}
			insert := func(table, id int) {
				exec("INSERT INTO t%d VALUES (%d, repeat(concat(md5('%[2]d'), '\t\n'), %d))", table, id, rowMiB<<20/34)
			}
			for table := range tables {
				exec("CREATE TABLE t%d (id int PRIMARY KEY, v %s)", table, from.column)
				insert(table, 1)
			}
			name := fmt.Sprintf("task%d", taskCount.Add(1))
			k := &task{name: name, dir: t.TempDir(), keys: map[string]any{
				"name": name, "source.url": from.url, "sink.url": to.url, "coordinator.memoryLimit": fmt.Sprintf("%dMiB", limitMiB),
			}}
			run := k.start(t, "run")
			expect := func(stage string, rows int) {
				run.await(t, func() error { return k.status(t).idleAt(int64(rows)) })
				peak := peakResidentMiB(t, run)
				if t.Logf("%s: %d MiB", stage, peak); peak >= limitMiB+2*rowMiB {
					t.Errorf("%s: %d MiB resident at the peak, want under %d", stage, peak, limitMiB+2*rowMiB)
				}
			}
			expect("import", tables)
			for id := 2; id <= 4; id++ {
				insert(0, id)
			}
			expect("stream", tables+3)
			run.stop(t, syscall.SIGTERM)
			const summary = "SELECT id, length(v), substr(v, 20000000, 99) FROM t0 ORDER BY id"
			want, sourceErr := testserver.Query(source, summary)
			if got, err := testserver.Query(sink, summary); sourceErr != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("the sink has %q (%v), want %q (%v)", got, err, want, sourceErr)
			}
		})
	}
}
