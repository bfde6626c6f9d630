package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/version"
	"millrace/internal/task"
	"millrace/internal/task/control"

	"millrace/internal/connector/mysql"
	"millrace/internal/connector/sqlite"
)

const source = "mysql://u:hunter2@db/shop"

// fakeEngine stands in for the task, and keeps what it was asked.
type fakeEngine struct {
	task     *task.Task
	problems []*fault.Problem
	run      func(ctx context.Context) error
	until    bool
	resets   int
}

func (f *fakeEngine) Check(context.Context) []*fault.Problem { return f.problems }

func (f *fakeEngine) Reset(context.Context) (string, error) {
	f.resets++
	return "", nil
}

func (f *fakeEngine) Run(ctx context.Context, until bool) error {
	f.until = until
	f.task.Env.Metrics.RowsApplied.Add(1234)
	if f.run == nil {
		return nil
	}
	return f.run(ctx)
}

// shell runs commands in an empty directory.
type shell struct {
	*testing.T
	fakeEngine
	ctx context.Context
}

func newShell(t *testing.T) *shell {
	t.Chdir(t.TempDir())
	return &shell{T: t, ctx: t.Context()}
}

// expect runs a command line, checks its exit status and that it prints each of wants, and returns its stdout.
func (s *shell) expect(status int, line string, wants ...string) string {
	s.Helper()
	var stdout, stderr bytes.Buffer
	a := &app{
		connectors: task.Connectors{Drivers: connector.Drivers{mysql.Driver, sqlite.Driver}},
		engine: func(t *task.Task) control.Engine {
			s.task = t
			return &s.fakeEngine
		},
		stdout: &stdout, stderr: &stderr,
	}
	got := a.execute(s.ctx, strings.Fields(line))
	printed := stdout.String() + stderr.String()
	if got != status || strings.Contains(printed, "hunter2") {
		s.Errorf("%s: exit %d, want %d and no password:\n%s", line, got, status, printed)
	}
	for _, want := range wants {
		if !strings.Contains(printed, want) {
			s.Errorf("%s: no %q in:\n%s", line, want, printed)
		}
	}
	return stdout.String()
}

func (s *shell) write(path, text string) {
	s.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

func TestWrongCalls(t *testing.T) {
	s := newShell(t)
	s.write("bad.yaml", "source:\n  ulr: "+source)
	for line, want := range map[string]string{
		"rnu":                                   "run",
		source:                                  "unknown command",
		"run --form=" + source:                  "unknown flag",
		"run -from=" + source:                   "unknown shorthand",
		"run --json=" + source:                  "invalid argument",
		"run a b":                               "at most 1",
		"run":                                   "--from URL",
		"run " + source:                         "not a URL",
		"init " + source:                        "not a URL",
		"run none.yaml":                         "none.yaml: cannot read",
		"run bad.yaml":                          `bad.yaml:2: unknown key "source.ulr"`,
		"status shop":                           "no task of that name",
		"run --from " + source + " --until x":   "caught-up",
		"run --from " + source + " --set a":     "KEY=VALUE",
		"run --from " + source + " --from a":    "twice",
		"run --from " + source + " --to pg://h": "--to: sink.url has the scheme",
		"check bad.yaml --json":                 `"ok": false`,
		"completion tcsh":                       "invalid argument",
		"check bad.yaml --mode full --server x": "--mode: cannot change",
		"status a --name b --server x":          "differs from",
	} {
		s.expect(exitUsage, line, want)
	}
	if _, err := os.Stat(".millrace"); err == nil || s.task != nil {
		t.Error("a wrong call started something")
	}
}

func TestRunFromFlags(t *testing.T) {
	s := newShell(t)
	t.Setenv("GOGC", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	stdout := s.expect(exitOK, "run --from "+source+" --tables a,b --tables c --until caught-up"+
		" --set sink.workerNum=9 --set coordinator.memoryLimit=400MiB", "task started", "sqlite:shop.db")
	spec := s.task.Spec
	if stdout != "" || !s.until || fmt.Sprint(spec.Source.Tables) != "[a b c]" || s.task.Env.Settings.Get().SinkWorkers != 9 {
		t.Errorf("stdout %q, until %v, spec %+v", stdout, s.until, spec)
	}
	if limit, percent := debug.SetMemoryLimit(-1), debug.SetGCPercent(100); limit != 252<<20 || percent != 150 {
		t.Errorf("memory limit %d, GC percent %d", limit, percent)
	}

	var status map[string]any
	if err := json.Unmarshal([]byte(s.expect(exitOK, "status --json")), &status); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintln(status["name"], status["state"], status["latencySeconds"], status["rowsApplied"]); got != "shop stopped 0 1234\n" {
		t.Errorf("status is %s", got)
	}

	s.expect(exitUsage, "run shop", "pass --from again")
	s.expect(exitOK, "run shop --from "+source)
	if s.task.Spec.Settings.SinkWorkers != 9 || s.until {
		t.Errorf("by name: until %v, spec %+v", s.until, s.task.Spec)
	}
	err := filepath.WalkDir(".millrace", func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hunter2")) {
			t.Errorf("%s holds the password", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestANameFindsTheTaskFromAnotherDirectory(t *testing.T) {
	s := newShell(t)
	t.Setenv("PASSWORD", "hunter2")
	s.write("a.yaml", "source:\n  url: mysql://u:${PASSWORD}@db/shop")
	s.expect(exitOK, "run a.yaml")
	s.expect(exitOK, "run --from mysql://u:${PASSWORD}@db/crm")
	s.expect(exitUsage, "status", "crm, shop")
	home, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for _, name := range []string{"shop", "crm", "shop"} {
		s.expect(exitOK, "run "+name+" --state "+home+"/.millrace")
		if spec := s.task.Spec; spec.Sink.URL != "sqlite:"+home+"/"+name+".db" || spec.Source.URL != "mysql://u:hunter2@db/"+name {
			t.Errorf("got %+v", spec)
		}
	}
	os.Unsetenv("PASSWORD")
	s.expect(exitOK, "status "+home+"/a.yaml --state "+home+"/.millrace", "1,234")
}

func TestWhileRunning(t *testing.T) {
	s := newShell(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	other := &shell{T: t, ctx: t.Context()}
	pid := fmt.Sprint(os.Getpid())
	s.ctx, s.run = ctx, func(ctx context.Context) error {
		other.expect(exitFailed, "run --from "+source, "already running", pid)
		other.expect(exitFailed, "reset", "already running")
		other.expect(exitOK, "status shop", "disconnected", pid)
		interrupt()
		<-ctx.Done()
		return nil
	}
	s.expect(exitOK, "run --json --from "+source, `"state": "stopped"`)
	if other.task != nil {
		t.Error("a second command reached the engine")
	}
}

func TestFailureThenReset(t *testing.T) {
	s := newShell(t)
	s.run = func(context.Context) error { return errors.New("the log is purged") }
	s.expect(exitFailed, "run --from mysql://db/shop", "millrace: the log is purged")
	s.expect(exitOK, "status", "failed", "the log is purged")
	if log, _ := os.ReadFile(".millrace/shop/task.log"); !bytes.Contains(log, []byte(`"error":"the log is purged"`)) {
		t.Errorf("the log holds %s", log)
	}
	s.expect(exitOK, "reset", "tables are left")
	s.expect(exitOK, "status", "stopped")
	s.expect(exitOK, "reset --from mysql://db/shop --state elsewhere --json", `"reset": true`)
	if s.resets != 2 {
		t.Errorf("%d resets", s.resets)
	}
}

func TestPreflight(t *testing.T) {
	s := newShell(t)
	s.expect(exitOK, "check --json --from "+source, `"problems": []`)
	s.problems = []*fault.Problem{fault.New("source", "has triggers").AsWarning()}
	s.expect(exitOK, "check --from "+source, "warning: source: has triggers", "ready")
	s.problems = append(s.problems, fault.New("source", "no binlog").WithFix("turn it on"))
	const want = "error: source: no binlog\n  fix: turn it on\nwarning: source: has triggers"
	s.expect(exitFailed, "check --from "+source, want)
	if _, err := os.Stat(".millrace"); err == nil {
		t.Error("check made a state folder")
	}
	s.run = func(context.Context) error { return &task.PreflightError{Problems: s.problems} }
	s.expect(exitFailed, "run --from "+source, want)
	s.expect(exitOK, "status shop", "failed", "no binlog")
	s.run = nil
	s.expect(exitOK, "run --from "+source)
	if later := s.expect(exitOK, "logs shop") + s.expect(exitOK, "failovers shop --json"); strings.Contains(later, "cause") {
		t.Errorf("a failed preflight counts as a failover:\n%s", later)
	}
}

func TestDamagedStateDoesNotStopARun(t *testing.T) {
	s := newShell(t)
	for _, file := range []string{"status.json.next", "task.pid.next"} {
		if err := os.MkdirAll(".millrace/shop/"+file+"/blocked", 0o755); err != nil {
			t.Fatal(err)
		}
	}
	s.expect(exitOK, "run --from "+source, "the task goes on", "rowsApplied=1234")
}

func TestInitNeverOverwrites(t *testing.T) {
	s := newShell(t)
	s.expect(exitOK, "init", "task.yaml")
	s.expect(exitOK, "check task.yaml")
	s.write("task.yaml", "mine")
	s.expect(exitFailed, "init", "exists")
	if text, _ := os.ReadFile("task.yaml"); string(text) != "mine" {
		t.Errorf("the file holds %s", text)
	}
}

func TestVersionHelpAndCompletion(t *testing.T) {
	s := newShell(t)
	s.expect(exitOK, "version", "millrace "+version.Current().Version)
	s.expect(exitOK, "version --json", `"version": "`+version.Current().Version)
	s.expect(exitOK, "", "Available Commands")
	for _, name := range []string{"bash", "zsh", "fish", "powershell"} {
		s.expect(exitOK, "completion "+name, "__millrace")
	}
	s.expect(exitOK, "run --from "+source)
	s.expect(exitOK, "__complete status sh", "shop")
	s.expect(exitOK, "__complete run --set s", "sink.workerNum=")
}

func TestFirstSignalCancelsAndSecondExits(t *testing.T) {
	exited := make(chan int, 1)
	ctx, release := interruptible(io.Discard, time.Hour, func(status int) { exited <- status })
	defer release()
	send := func(signal syscall.Signal) {
		if err := syscall.Kill(os.Getpid(), signal); err != nil {
			t.Fatal(err)
		}
	}
	send(syscall.SIGTERM)
	<-ctx.Done()
	send(syscall.SIGTERM)
	select {
	case <-exited:
		t.Fatal("the first signal, or its echo, exits")
	case <-time.After(100 * time.Millisecond):
	}
	send(syscall.SIGINT)
	if status := <-exited; status != exitFailed {
		t.Errorf("exit %d", status)
	}
}
