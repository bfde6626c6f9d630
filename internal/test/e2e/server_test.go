package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/task/control"
)

// server is a millrace serve that can be ended and started again on its folder and address.
type server struct {
	*process
	dir, address, url string
	flags             []string
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func startServer(t testing.TB, flags ...string) *server {
	t.Helper()
	address := freeAddress(t)
	s := &server{dir: t.TempDir(), address: address, url: "http://" + address, flags: flags}
	s.launch(t)
	return s
}

func (s *server) launch(t testing.TB) {
	t.Helper()
	s.process = spawn(t, s.dir, append([]string{"serve", "--listen", s.address, "--state", "state"}, s.flags...)...)
	s.await(t, func() error { _, err := fetch(s.url + "/healthz"); return err })
}

func fetch(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// do runs a command on the server, from a folder that holds no state.
func (s *server) do(t testing.TB, args ...string) *process {
	t.Helper()
	return spawn(t, s.dir, append(args, "--server", s.url)...)
}

func (s *server) submit(t testing.TB, k *task, flags ...string) *process {
	t.Helper()
	return s.do(t, append([]string{"submit", k.writeFile(t)}, flags...)...)
}

func (s *server) status(name string) (status control.Status, err error) {
	body, err := fetch(s.url + "/api/v1/tasks/" + name)
	if err == nil {
		err = json.Unmarshal([]byte(body), &status)
	}
	return status, err
}

func (s *server) awaitState(t testing.TB, name string, states ...string) (status control.Status) {
	t.Helper()
	s.await(t, func() (err error) {
		if status, err = s.status(name); err == nil && !slices.Contains(states, string(status.State)) {
			err = fmt.Errorf("task %s is %s (%s), want %s", name, status.State, status.Error, states)
		}
		return err
	})
	return status
}

const oneTable = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)"

func TestAServerKeepsItsTasksApartAndAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--memory-limit", "400MiB")
	source := newSource(t, "mariadb", theatre)
	busy := newTask(t, source, newSink(t, "mariadb", ""))
	sink := newSink(t, "mariadb", "")
	broken := newTask(t, newSource(t, "mariadb", oneTable), sink)
	resting := newTask(t, broken.source, newSink(t, "mariadb", ""))
	stopLoad := startLoad(t, source, 7)
	for _, k := range []*task{busy, broken, resting} {
		s.submit(t, k).expectExit(t, 0, "is started")
	}
	s.submit(t, busy).expectExit(t, 0, "unchanged")
	resting.awaitSame(t, s.process)
	s.do(t, "stop", resting.name).expectExit(t, 0)
	s.do(t, "set", busy.name, "sink.workerNum=3").expectExit(t, 0, "to 3")
	s.do(t, "set", busy.name).expectExit(t, 0, "200MiB")
	s.do(t, "set", busy.name, "coordinator.memoryLimit=4GiB").expectExit(t, 2, "room for 300 MiB", "--memory-limit")

	broken.awaitSame(t, s.process)
	sink.exec(t, "ALTER TABLE t MODIFY v TINYINT")
	broken.source.exec(t, "INSERT INTO t VALUES (3, 300)")
	s.awaitState(t, broken.name, "failed")
	if nodes := s.awaitState(t, busy.name, "streaming").Nodes; !slices.Equal(nodes, []string{s.address}) {
		t.Errorf("nodes %v, want %s", nodes, s.address)
	}

	s.kill()
	sink.exec(t, "ALTER TABLE t MODIFY v INT")
	s.launch(t)
	spawn(t, s.dir, "serve", "--listen", freeAddress(t), "--state", "state").expectExit(t, 1, "another server")
	stopLoad()
	busy.awaitSame(t, s.process)
	broken.awaitSame(t, s.process)
	s.awaitState(t, resting.name, "stopped")
	s.do(t, "failovers", busy.name).expectExit(t, 0, "kill")
	if settings := s.do(t, "set", busy.name).expectExit(t, 0).output(); !strings.Contains(strings.Join(strings.Fields(settings), " "), "sink.workerNum 3 set") {
		t.Errorf("what was set is gone:\n%s", settings)
	}
	s.do(t, "start", resting.name).expectExit(t, 0)
	resting.awaitSame(t, s.process)
	s.do(t, "diagnose", broken.name, "--json").expectExit(t, 0, `"cause": "errors"`)
	s.do(t, "remove", broken.name).expectExit(t, 0)
	s.do(t, "status", broken.name).expectExit(t, 2, "no such task")
	s.submit(t, broken).expectExit(t, 0)
	if found := s.do(t, "diagnose", broken.name, "--json").expectExit(t, 0); found.says(`"cause": "errors"`) {
		t.Errorf("the new task has the errors of the removed one:\n%s", found.output())
	}
	s.stop(t, syscall.SIGTERM)
}

func TestEveryCommandWorksThroughAServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	sink := newSink(t, "mariadb", "")
	k := newTask(t, newSource(t, "mariadb", oneTable), sink).set("badRows", "keep")
	s.do(t, "check", k.writeFile(t)).expectExit(t, 0, "ready to run")
	s.submit(t, k).expectExit(t, 0)
	k.awaitSame(t, s.process)
	s.awaitState(t, k.name, "idle")
	follower := s.do(t, "logs", "--follow")
	bundle := filepath.Join(t.TempDir(), "evidence.zip")
	for _, step := range []struct {
		line string
		exit int
		says string
	}{
		{"status " + k.writeFile(t), 0, s.address},
		{"tasks", 0, k.name},
		{"resync t", 0, "imported again now"},
		{"metrics", 0, "SINK_THREAD"},
		{"diagnose -s 1m --bundle " + bundle, 0, "wrote"},
		{"diagnose -s soon", 2, "not a time"},
		{"logs --grep started -n 1", 0, "task started"},
		{"logs --level loud", 2, "must be debug"},
		{"set sink.workerNum=0", 2, "sink.workerNum"},
		{"pause", 0, "millrace resume " + k.name + " --server " + s.url},
		{"resume", 0, "is resumed"},
		{"check", 0, "ready to run"},
		{"bad-rows", 0, "no bad rows"},
		{"bad-rows drop --id 4", 2, "no bad row 4"},
		{"bad-rows replay", 0, "no bad rows"},
		{"status --mode full", 2, "submit it again"},
		{"reset", 1, "stop it"},
		{"stop", 0, "stopped"},
		{"verify --tables t", 1, "differs"},
		{"verify --repair", 0, "repaired"},
		{"reset", 0, "is reset"},
	} {
		if step.line == "verify --tables t" {
			sink.exec(t, "UPDATE t SET v = 9 WHERE id = 1")
		}
		s.do(t, strings.Fields(step.line)...).expectExit(t, step.exit, step.says)
	}
	follower.stop(t, syscall.SIGINT)
	if strings.Count(follower.output(), "task started") != 1 || !follower.says("task paused") {
		t.Error(follower.tail())
	}
	if archive, _ := os.ReadFile(bundle); !strings.HasPrefix(string(archive), "PK") {
		t.Error("the bundle is no zip file")
	}
	if text, err := fetch(s.url + "/metrics"); !strings.Contains(text, `millrace_task_state{state="stopped",task="`+k.name+`"} 1`) {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestAServerRefusesWhatATaskMayNotReach(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--allow-env", "T?")
	source := newSource(t, "mariadb", oneTable)
	outside := filepath.Join(t.TempDir(), "copy.db")
	s.submit(t, newTask(t, source, sqliteFile(outside))).expectExit(t, 2, "task.yaml:1", "--allow-dir")
	s.submit(t, newTask(t, source, sqliteFile("${HOME}/copy.db"))).expectExit(t, 2, "--allow-env HOME")
	wrong := newTask(t, source, sqliteFile("copy.db")).set("source.url", source.urlAs("root", "hunter2"))
	said := s.submit(t, wrong).expectExit(t, 1, "preflight failed").output()
	s.do(t, "tasks").expectExit(t, 0, "no tasks")
	s.submit(t, wrong, "--no-check").expectExit(t, 0)
	s.awaitState(t, wrong.name, "failed")
	for _, verb := range []string{"status", "logs", "failovers", "diagnose", "tasks"} {
		said += s.do(t, verb, "--json").expectExit(t, 0).output()
	}

	right := newTask(t, source, sqliteFile("copy.db")).set("source.exclude", "${TZ}")
	s.submit(t, right).expectExit(t, 0)
	right.sink = sqliteFile(filepath.Join(s.dir, "state", ".files", "copy.db"))
	right.awaitSame(t, s.process)
	if s.stop(t, syscall.SIGINT); strings.Contains(said+s.output(), "hunter2") {
		t.Errorf("the password shows:\n%s", said+s.output())
	}
	spawn(t, s.dir, "serve", "--listen", "0.0.0.0:0").expectExit(t, 2, "token")
}

func TestARunServesItsOneTask(t *testing.T) {
	t.Parallel()
	k, address := newTask(t, newSource(t, "mariadb", oneTable), newSink(t, "mariadb", "")), freeAddress(t)
	s := &server{process: k.start(t, "run", "--listen", address), dir: t.TempDir(), url: "http://" + address}
	s.awaitState(t, k.name, "idle")
	s.do(t, "verify").expectExit(t, 0)
	s.do(t, "stop").expectExit(t, 1, "millrace serve")
	if text, err := fetch(s.url + "/metrics"); !strings.Contains(text, "millrace_latency_seconds") {
		t.Errorf("%v\n%s", err, text)
	}
	s.stop(t, syscall.SIGTERM)
}
