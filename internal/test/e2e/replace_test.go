package e2e

import (
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

func TestSubmitReplacesANamesakeOnlyWhenTold(t *testing.T) {
	t.Parallel()
	checkReplacing(t, startServer(t))
}

// checkReplacing gives a task another sink and then another source. Both sinks are on one server, which keeps
// one checkpoint for each name.
func checkReplacing(t *testing.T, s *server) {
	t.Helper()
	k := newTask(t, newSource(t, "mariadb", oneTable), newSink(t, "mariadb", ""))
	s.submit(t, k).expectExit(t, 0)
	k.awaitSame(t, s.process)
	s.submit(t, k.set("source.url", k.source.url()+"?tls=false"), "--replace").expectExit(t, 0, "goes on from its checkpoint")

	second := newSink(t, "mariadb", "")
	k.set("sink.url", second.url())
	s.submit(t, k).expectExit(t, 1, "another sink", "--replace")
	s.submit(t, k, "--no-check").expectExit(t, 1, "another sink", "--replace")
	k.source.exec(t, "INSERT INTO t VALUES (3, 3)")
	k.awaitSame(t, s.process)
	s.submit(t, k, "--replace").expectExit(t, 0, "starts from nothing")
	k.sink = second
	k.awaitSame(t, s.process)

	other := newSource(t, "mariadb", "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (9, 9)")
	s.submit(t, k.set("source.url", other.url())).expectExit(t, 1, "another source", "--replace")
	// A replacement that fails preflight leaves the old task running.
	s.submit(t, k, "--replace").expectExit(t, 1, "not empty", "nothing has changed")
	k.source.exec(t, "INSERT INTO t VALUES (4, 4)")
	k.awaitSame(t, s.process)
	s.submit(t, k.set("sink.onNotEmpty", "truncate"), "--replace").expectExit(t, 0, "starts from nothing")
	k.source = other
	k.awaitSame(t, s.process)
}

func TestAClusterReplacesANamesakeOnlyWhenTold(t *testing.T) {
	t.Parallel()
	checkReplacing(t, startCluster(t, 2).nodes[0].server)
}

func TestAReplacedTaskFreesItsSlot(t *testing.T) {
	t.Parallel()
	s, p := startServer(t), newFromPostgres(t, testserver.SharedPostgres(t), "postgres", postgresItems)
	s.submit(t, p.task).expectExit(t, 0)
	s.await(t, func() error { return p.differs(t, allItems) })
	s.submit(t, p.set("sink.url", "sqlite:other.db"), "--replace").expectExit(t, 0, "starts from nothing")
	s.awaitState(t, p.name, "idle")
	s.do(t, "verify", p.name).expectExit(t, 0)
}

func TestATaskThatIsMadeAgainFillsItsEmptiedTables(t *testing.T) {
	t.Parallel()
	const others = "CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES ('a');" +
		"CREATE TABLE unused (id int PRIMARY KEY);"
	s, p := startServer(t), newFromPostgres(t, testserver.SharedPostgres(t), "postgres", postgresItems+others)
	same := func() error { return p.differs(t, allItems, "SELECT * FROM log") }
	s.submit(t, p.task).expectExit(t, 0)
	s.awaitState(t, p.name, "idle")
	s.do(t, "remove", p.name).expectExit(t, 0)
	p.onSink(t, "TRUNCATE item, log")
	s.submit(t, p.task, "--no-check").expectExit(t, 0, "empty in the sink: public.item public.log\n")
	s.await(t, same)
}

func TestATaskThatIsMadeAgainComparesItsTablesOnce(t *testing.T) {
	t.Parallel()
	sink := newSink(t, "mariadb", "")
	s, k := startServer(t), newTask(t, newSource(t, "mariadb", oneTable+"; CREATE TABLE u (n INT); INSERT INTO u VALUES (1), (2)"), sink)
	makeAgain := func(damage string) {
		s.do(t, "remove", k.name).expectExit(t, 0)
		sink.exec(t, damage)
		s.submit(t, k).expectExit(t, 0)
	}
	s.submit(t, k).expectExit(t, 0)
	k.awaitSame(t, s.process)
	makeAgain("DELETE FROM t WHERE id = 1; DELETE FROM u")
	s.awaitState(t, k.name, "idle")
	sink.expect(t, "SELECT (SELECT COUNT(*) FROM t) + (SELECT COUNT(*) FROM u)", "4")

	s.kill()
	s.launch(t)
	k.source.exec(t, "INSERT INTO u VALUES (3)")
	k.awaitSame(t, s.process)
	if s.says("comparing sink tables") {
		t.Errorf("a restart has compared the tables:\n%s", s.tail())
	}

	// A reload would delete the user's row, so that is left to a repair.
	makeAgain("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (7, 7)")
	if status := s.awaitState(t, k.name, "failed"); !strings.Contains(status.Error, "earlier task's checkpoint") {
		t.Error(status.Error)
	}
	sink.expect(t, "SELECT SUM(id) FROM t", "9")
	s.do(t, "verify", k.name, "--repair").expectExit(t, 0)
	s.do(t, "start", k.name).expectExit(t, 0)
	k.source.exec(t, "INSERT INTO t VALUES (3, 3)")
	k.awaitSame(t, s.process)
}

// While the source is written to, a comparison leaves the differences past verify.MendLimit unjudged.
func TestATaskThatIsMadeAgainSeesAUsersRowAmongManyMissingOnes(t *testing.T) {
	onlyInSoak(t)
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE t (id INT PRIMARY KEY) SELECT seq AS id FROM seq_1_to_60000; CREATE TABLE busy (n INT)")
	sink := newSink(t, "mariadb", "")
	s, k := startServer(t), newTask(t, source, sink)
	s.submit(t, k).expectExit(t, 0)
	s.awaitState(t, k.name, "streaming", "idle")
	s.do(t, "remove", k.name).expectExit(t, 0)
	sink.exec(t, "DELETE FROM t WHERE id > 1; INSERT INTO t VALUES (70000)")
	s.submit(t, k).expectExit(t, 0)
	s.await(t, func() error {
		source.exec(t, "INSERT INTO busy VALUES (1)")
		if s.says("importing a table again") {
			t.Fatal(s.tail())
		}
		return s.lacks("but the rows of")
	})
	sink.expect(t, "SELECT MAX(id) FROM t", "70000")
}
