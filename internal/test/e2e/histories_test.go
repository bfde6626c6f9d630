package e2e

import (
	"database/sql"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/e2e/workload"
	"millrace/internal/test/testserver"
)

var (
	histories = flag.Uint64("histories", 1, "how many generated histories to play on each route, with seeds from -seed on")
	rounds    = flag.Int("rounds", 4, "how many rounds a generated history has, each of which ends with a kill")
)

// TestGeneratedHistories plays a different seeded history of DML, DDL and kills on each database route.
func TestGeneratedHistories(t *testing.T) {
	t.Parallel()
	for historySeed := *seed; historySeed < *seed+*histories; historySeed++ {
		t.Run(fmt.Sprint("seed", historySeed), func(t *testing.T) {
			// A new slot waits for every open transaction of its server, and a killed run leaves one in the sink.
			postgres := testserver.StartPostgres(t)
			place := 0
			for _, source := range []string{"mysql", "mariadb", "postgres"} {
				for _, sink := range []string{"mysql", "mariadb", "postgres", "sqlite"} {
					for _, dispatcher := range []string{"merge", "ordered"} {
						if place++; sitsOut(place, 3) {
							continue
						}
						name := source + "-" + sink + "-" + dispatcher
						t.Run(name, func(t *testing.T) {
							t.Parallel()
							h := newHistory(t, postgres, source, sink)
							h.set("coordinator.hotKeyMerge", dispatcher == "merge")
							stream := uint64(crc32.ChecksumIEEE([]byte(name)))
							h.set("store", (stream+historySeed)%3 > 0) // three seeds try each route with the Store on and off
							h.play(t, historySeed, stream)
						})
					}
				}
			}
		})
	}
}

// history is a task, and all that has been done to it and to its source.
type history struct {
	*task
	from, into compare.Connection
	// link carries the sink's connections. It is nil for SQLite.
	link      *testserver.Link
	random    *rand.Rand
	generator *workload.Generator
	// markers counts the rows of the table marker, whose arrival shows how far a run has come.
	markers int
	events  []string
}

func newHistory(t *testing.T, postgres *testserver.Postgres, source, sink string) *history {
	connect := func(dialect compare.Dialect, open func(string) (*sql.DB, error), name string) compare.Connection {
		db, err := open(name)
		succeed(t, err)
		t.Cleanup(func() { db.Close() })
		return compare.Connection{DB: db, Dialect: dialect}
	}
	h := &history{}
	var into target
	var address string
	switch sink {
	case "sqlite":
		path := filepath.Join(t.TempDir(), "sink.db")
		into = sqliteFile(path)
		h.into = connect(compare.SQLiteDialect, func(name string) (*sql.DB, error) { return sql.Open("sqlite", name) },
			"file:"+path+"?mode=rw&_pragma=busy_timeout(10000)")
	case "postgres":
		d := newPostgresSink(t, testserver.SharedPostgres(t))
		into, address, h.into = d, d.server.Addr(), connect(compare.PostgresDialect, d.server.Open, d.name)
	default:
		d := newSink(t, sink, "")
		into, address, h.into = d, d.Server.Addr(), connect(compare.MySQLDialect, d.Server.Open, d.Name)
	}
	if source == "postgres" {
		name := postgres.NewDatabase(t)
		h.task, h.from = newTaskFrom(t, postgres.URL(name), into), connect(compare.PostgresDialect, postgres.Open, name)
	} else {
		d := newSource(t, source, "")
		h.task, h.from = newTask(t, d, into), connect(compare.MySQLDialect, d.Server.Open, d.Name)
	}
	if address != "" {
		// The locks of a silenced connection must not hold up the bookkeeping of other tests.
		h.link = testserver.NewLink(t, address, 0)
		h.set("sink.url", strings.Replace(into.url(), address, h.link.Address, 1)).set("sink.bookkeeping", h.name+"_book")
	}
	h.from.SetMaxOpenConns(1) // a ROLLBACK must reach the session that failed
	h.program = racedBinary
	h.set("source.sliceBatchSize", 10)
	return h
}

func (h *history) play(t *testing.T, seed, route uint64) {
	h.random = rand.New(rand.NewPCG(seed, route))
	h.generator = workload.New(h.random, h.from.Dialect == compare.PostgresDialect)
	defer func() {
		if t.Failed() {
			t.Logf("the history:\n%s\nplay it again: go test ./internal/test/e2e -run '%s' -seed %d -rounds %d",
				strings.Join(h.events, "\n"), t.Name(), seed, *rounds)
		}
	}()
	h.exec(t, append(h.generator.Schema(), "CREATE TABLE marker (n int PRIMARY KEY)")...)
	for round := 1; round <= *rounds; round++ {
		h.playRound(t)
		// A later import would hide a wrong row, so the check does not wait for the end.
		if round%2 == 0 || round == *rounds {
			h.check(t)
		}
	}
}

func (h *history) note(format string, args ...any) {
	h.events = append(h.events, "-- "+fmt.Sprintf(format, args...))
}

func (h *history) record(scripts []string) {
	h.events = append(h.events, strings.Join(scripts, ";\n")+";")
}

// tryExec runs scripts at the source. The locks of an import may make one of them the victim of a deadlock.
func (h *history) tryExec(scripts ...string) error {
	for _, script := range scripts {
		_, err := h.from.Exec(script)
		for err != nil && strings.Contains(strings.ToLower(err.Error()), "deadlock") {
			_, err = h.from.Exec("ROLLBACK; " + script)
		}
		if err != nil {
			return fmt.Errorf("the source refuses %s: %w", script, err)
		}
	}
	return nil
}

func (h *history) exec(t *testing.T, scripts ...string) {
	t.Helper()
	h.record(scripts)
	succeed(t, h.tryExec(scripts...))
}

func (h *history) newMarker() string {
	h.markers++
	return fmt.Sprintf("INSERT INTO marker VALUES (%d)", h.markers)
}

// awaitMarker returns once the newest marker is in the sink, or a trap has sprung. It polls fast, to time a kill.
func (h *history) awaitMarker(t *testing.T, run *process, sprung <-chan struct{}) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		var n int
		if h.into.QueryRow(fmt.Sprint("SELECT n FROM marker WHERE n = ", h.markers)).Scan(&n) == nil {
			return
		}
		select {
		case <-sprung:
			return
		case <-time.After(10 * time.Millisecond):
			run.expectRunning(t)
		}
	}
	t.Fatalf("marker %d has not arrived", h.markers)
}

var ddlVerb = regexp.MustCompile(`^(ALTER TABLE|CREATE TABLE|DROP TABLE|RENAME|TRUNCATE|DROP INDEX)`)

// playRound makes some changes, and kills a run while it copies them.
func (h *history) playRound(t *testing.T) {
	var scripts []string
	for range 3 {
		for range 2 + h.random.IntN(6) {
			scripts = append(scripts, h.generator.Transaction())
		}
		scripts = append(scripts, h.generator.DDL()...)
	}
	scripts = append(scripts, h.generator.Transaction())

	var run *process
	timing := []string{"after the changes", "with the changes", "before the changes"}[h.random.IntN(3)]
	h.note("a run starts %s", timing)
	if timing != "after the changes" {
		run = h.start(t, "run")
	}
	if timing == "before the changes" {
		h.exec(t, h.newMarker())
		h.awaitMarker(t, run, nil)
	}

	// The kill aims at one script. It comes soon after a marker before it, or where the sink is sent such a DDL.
	aim := h.random.IntN(len(scripts))
	for wantsDDL := h.random.IntN(4) > 0; wantsDDL && aim < len(scripts)-1 && !ddlVerb.MatchString(scripts[aim]); {
		aim++
	}
	delay := time.Duration(h.random.IntN(1<<h.random.IntN(8))) * time.Millisecond
	var sprung <-chan struct{}
	if verb := ddlVerb.FindString(scripts[aim]); verb != "" && h.link != nil {
		sprung, aim, delay = h.trap(verb), len(scripts), 0
	}
	scripts = slices.Insert(scripts, aim, h.newMarker())
	h.note("it is killed %v after marker %d arrives", delay, h.markers)
	h.record(scripts)

	written := make(chan error, 1)
	if run == nil {
		written <- h.tryExec(scripts...)
		run = h.start(t, "run")
	} else {
		go func() { written <- h.tryExec(scripts...) }()
	}
	defer func() { succeed(t, <-written) }()
	h.awaitMarker(t, run, sprung)
	time.Sleep(delay)
	h.kill(t, run)
}

// trap silences the sink's connection just before, during or just after the next statement with the verb.
func (h *history) trap(verb string) <-chan struct{} {
	moment := []string{"before", "during", "after"}[h.random.IntN(3)]
	h.note("it is killed %s the sink's next %s, or else:", moment, verb)
	return trapAround(h.link, h.into.Dialect == compare.PostgresDialect, verb, moment)
}

func (h *history) kill(t *testing.T, run *process) {
	t.Helper()
	run.expectRunning(t)
	run.kill()
	if h.link != nil {
		h.link.Disarm()
	}
	if run.says("DATA RACE") {
		t.Fatal(run.output())
	}
	h.note("it said:\n-- %s", strings.ReplaceAll(strings.TrimSpace(run.output()), "\n", "\n-- "))
}

// check catches up and compares. A run that goes on imports beside its stream, which one that is meant to end does not.
func (h *history) check(t *testing.T) {
	t.Helper()
	if h.random.IntN(2) == 0 {
		h.note("a run goes on until the sink is equal")
		run := h.start(t, "run")
		run.await(t, h.differs)
		h.kill(t, run)
		return
	}
	h.note("a run catches up")
	run := h.catchUp(t)
	if err := h.differs(); err != nil {
		t.Fatalf("%v\n%s", err, run.tail())
	}
}

func (h *history) differs() error {
	if err := compare.Any(h.from, h.into); err != nil || h.source.Server == nil {
		return err
	}
	return h.sink.differsFrom(h.source) // for a MySQL source there is a stricter comparison
}
