package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/task/statedir"
	"millrace/internal/test/testserver"
)

func TestResyncUnderLoadAndKills(t *testing.T) {
	eachRoute(t, func(t *testing.T, flavor string, r route) {
		source := newSource(t, flavor, theatre)
		task := r.newTask(t, source).set("source.sliceBatchSize", 200)
		task.sync(t)
		stopLoad := startLoad(t, source, *seed)
		random := rand.New(rand.NewPCG(*seed, 3))
		for _, table := range []string{"seat", "scan", "guest", "s*"} {
			run := task.start(t, "run")
			task.awaitState(t, run, "streaming")
			task.start(t, "resync", table).expectExit(t, 0, "imported again now")
			time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
			run.expectRunning(t)
			run.kill()
		}
		run := task.start(t, "run")
		task.awaitState(t, run, "streaming")
		stopLoad()
		task.awaitSame(t, run)
		run.stop(t, syscall.SIGTERM)
	})
}

// TestAddedTableDoesNotHoldTheOthersUp keeps the import from ending with a lock on the new table.
func TestAddedTableDoesNotHoldTheOthersUp(t *testing.T) {
	t.Parallel()
	const late = "CREATE TABLE late (id INT PRIMARY KEY);"
	source := newSource(t, "mysql", items+late+"INSERT INTO late VALUES (1); CREATE TABLE loose (n INT); CREATE TABLE old (n INT)")
	sink := newSink(t, "mysql", late)
	task := newTask(t, source, sink).set("source.exclude", "late")
	task.catchUp(t)

	blocker, err := sink.Server.Open(sink.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer blocker.Close()
	if _, err := blocker.Exec("BEGIN; INSERT INTO late VALUES (1)"); err != nil {
		t.Fatal(err)
	}
	delete(task.keys, "source.exclude")
	run := task.start(t, "run")
	sink.await(t, "SELECT COUNT(*) > 0 FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND info LIKE '%"+sink.Name+"%late%'", "1")
	source.exec(t, `BEGIN; INSERT INTO loose VALUES (1); INSERT INTO late VALUES (2); INSERT INTO loose VALUES (1); COMMIT;
		INSERT INTO old VALUES (1); RENAME TABLE old TO renamed; CREATE TABLE brief (n INT); INSERT INTO brief VALUES (1); DROP TABLE brief;
		ALTER TABLE item ADD extra INT; UPDATE item SET extra = id`)
	sink.await(t, "SELECT SUM(extra) FROM item", "6")
	sink.expect(t, "SELECT COUNT(*) FROM late", "0")

	blocker.Close()
	task.awaitSame(t, run)
	if run.stop(t, syscall.SIGTERM); strings.Contains(run.output(), "importing a table again") {
		t.Error(run.tail())
	}
}

func TestResyncOfAStoppedTask(t *testing.T) {
	t.Parallel()
	source, sink := newSource(t, "mariadb", items), newSink(t, "mariadb", "")
	task := newTask(t, source, sink)
	task.start(t, "resync", "item").expectExit(t, 1, "not run yet")
	task.sync(t)
	sink.exec(t, "UPDATE item SET name = 'wrong'; INSERT INTO item VALUES (9, 'extra')")
	task.start(t, "resync", "itme").expectExit(t, 2, "itme", "source.tables")
	task.start(t, "resync", "item").expectExit(t, 0, "next run")
	task.sync(t)
}

func TestOneTableIsPickedWhateverItsName(t *testing.T) {
	t.Parallel()
	names := []string{`"eu.shop".orders`, `"eu.shop"."a.b"`, `"eu.shop"."a*"`, `"eu.shop"."a, 'b'"`, `eu.orders`, `eu."eu.orders"`}
	schema := `CREATE SCHEMA "eu.shop"; CREATE SCHEMA eu;`
	for _, name := range names {
		schema += "CREATE TABLE " + name + " (id int PRIMARY KEY); INSERT INTO " + name + " VALUES (1);"
	}
	p := newFromPostgres(t, testserver.SharedPostgres(t), "postgres", schema)
	p.set("source.tables", "*.*")
	p.catchUp(t)
	for _, name := range names {
		shown := strings.ReplaceAll(name, `"`, "")
		p.start(t, "verify", "--json", "--tables", strings.ReplaceAll(shown, ",", `\,`)).expectExit(t, 0, `"table": "`+shown+`"`, "\n  \"rows\": 1,")
	}
	p.start(t, "verify", "--tables", "eu.shop.a, 'b'").expectExit(t, 2, `as \,`)
	for _, name := range names {
		shown := strings.ReplaceAll(name, `"`, "")
		if said := p.start(t, "resync", shown).expectExit(t, 0).stdout.String(); !strings.HasPrefix(said, shown+" will be imported") {
			t.Error(said)
		}
	}
}

func TestARunWaitsForACommandThatHasLockedItsTask(t *testing.T) {
	t.Parallel()
	task := newTask(t, newSource(t, "mariadb", oneTable), newSink(t, "mariadb", ""))
	folder, err := statedir.Open(filepath.Dir(task.folder()), task.name)
	succeed(t, err)
	command, err := folder.Lock()
	succeed(t, err)
	run := task.start(t, "run", "--until", "caught-up")
	run.await(t, func() error { return run.lacks("waiting for the task's lock", fmt.Sprint("process ", os.Getpid())) })
	succeed(t, command.Close())
	run.expectExit(t, 0)
}
