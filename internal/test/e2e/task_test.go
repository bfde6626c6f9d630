package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

var taskCount atomic.Int64

// task is a task file with a folder of its own, in which millrace runs and keeps its state.
type task struct {
	name   string
	dir    string
	keys   map[string]any
	source database
	sink   target
	// program returns the binary to run. Nil means the usual one.
	program func() (string, error)
}

func newTask(t testing.TB, source database, sink target) *task {
	k := newTaskFrom(t, source.url(), sink)
	k.source = source
	return k
}

// newTaskFrom is for a source that is not MySQL.
func newTaskFrom(t testing.TB, sourceURL string, sink target) *task {
	name := fmt.Sprintf("task%d", taskCount.Add(1))
	keys := map[string]any{"name": name, "source.url": sourceURL, "sink.url": sink.url()}
	return &task{name: name, dir: t.TempDir(), keys: keys, sink: sink}
}

// set gives a key of the task file, "key" or "section.key", a value from the next command on.
func (k *task) set(key string, value any) *task {
	k.keys[key] = value
	return k
}

func (k *task) writeFile(t testing.TB) string {
	t.Helper()
	document := map[string]any{}
	for path, value := range k.keys {
		section, key, nested := strings.Cut(path, ".")
		if !nested {
			document[path] = value
			continue
		}
		if document[section] == nil {
			document[section] = map[string]any{}
		}
		document[section].(map[string]any)[key] = value
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(k.dir, "task.yaml")
	// A command that has just been started may be reading it.
	if err := errors.Join(os.WriteFile(path+".next", text.Bytes(), 0o600), os.Rename(path+".next", path)); err != nil {
		t.Fatal(err)
	}
	return path
}

// start begins a command on the task.
func (k *task) start(t testing.TB, verb string, flags ...string) *process {
	t.Helper()
	program := k.program
	if program == nil {
		program = binary
	}
	return spawnProgram(t, program, k.dir, append([]string{verb, k.writeFile(t), "--state", "state"}, flags...)...)
}

// catchUp runs the task until it has all that the source holds now.
func (k *task) catchUp(t testing.TB) *process {
	t.Helper()
	return k.start(t, "run", "--until", "caught-up").expectExit(t, 0)
}

// sync catches up, and checks that the sink then equals the source.
func (k *task) sync(t testing.TB) *process {
	t.Helper()
	run := k.catchUp(t)
	if err := k.sink.differsFrom(k.source); err != nil {
		t.Fatalf("%v\n%s", err, run.tail())
	}
	return run
}

// refuses checks that a run exits 1, and says all the given words.
func (k *task) refuses(t testing.TB, words ...string) *process {
	t.Helper()
	return k.start(t, "run", "--until", "caught-up").expectExit(t, 1, words...)
}

// awaitSame waits for a running task to make the sink equal the source.
func (k *task) awaitSame(t testing.TB, run *process) {
	t.Helper()
	run.await(t, func() error { return k.sink.differsFrom(k.source) })
}

type status struct {
	Name           string   `json:"name"`
	State          string   `json:"state"`
	LatencySeconds *float64 `json:"latencySeconds"`
	RowsApplied    *int64   `json:"rowsApplied"`
}

// idleAt returns nil if the task has applied so many rows, and has nothing left to do. The latency need not be zero: on a
// shared server, it is the time that another test's last transaction took to arrive.
func (s status) idleAt(rows int64) error {
	if s.State != "idle" || *s.RowsApplied != rows || *s.LatencySeconds >= 1 {
		return fmt.Errorf("%s at %d rows and %g s behind, want idle at %d", s.State, *s.RowsApplied, *s.LatencySeconds, rows)
	}
	return nil
}

func (k *task) status(t testing.TB) status {
	t.Helper()
	output := k.start(t, "status", "--json").expectExit(t, 0).stdout.Bytes()
	var s status
	if err := json.Unmarshal(output, &s); err != nil || s.Name != k.name || s.LatencySeconds == nil || s.RowsApplied == nil {
		t.Fatalf("status lacks a field, or is not JSON (%v):\n%s", err, output)
	}
	return s
}

func (k *task) awaitState(t testing.TB, run *process, want string) {
	t.Helper()
	run.await(t, func() error {
		if got := k.status(t).State; got != want {
			return fmt.Errorf("the state is %s, want %s", got, want)
		}
		return nil
	})
}

// hasApplied returns nil once the present run has written something.
func (k *task) hasApplied(t testing.TB) error {
	t.Helper()
	if s := k.status(t); s.State == "stopped" || *s.RowsApplied == 0 {
		return fmt.Errorf("task %s is %s, at %d rows", k.name, s.State, *s.RowsApplied)
	}
	return nil
}

// process is one call of millrace. Its output may be read once it has exited.
type process struct {
	command        *exec.Cmd
	stdout, stderr bytes.Buffer
	exited         chan struct{}
}

func spawn(t testing.TB, dir string, args ...string) *process {
	t.Helper()
	return spawnProgram(t, binary, dir, args...)
}

func spawnProgram(t testing.TB, program func() (string, error), dir string, args ...string) *process {
	t.Helper()
	path, err := program()
	if err != nil {
		t.Fatal(err)
	}
	p := &process{command: exec.Command(path, args...), exited: make(chan struct{})}
	p.command.Dir, p.command.Stdout, p.command.Stderr = dir, &p.stdout, &p.stderr
	// A third zone, with summer time, beside the source's and the sink's.
	p.command.Env = append(os.Environ(), "TZ=America/New_York", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	testserver.DieWithParent(p.command)
	if err := p.command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.command.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.running() {
			p.kill()
			if t.Failed() {
				t.Log(p.tail())
			}
		}
	})
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) expectRunning(t testing.TB) {
	t.Helper()
	if !p.running() {
		t.Fatalf("millrace ended by itself: %v\n%s", p.command.ProcessState, p.tail())
	}
}

// await repeats a check until it returns nil, for as long as the process runs.
func (p *process) await(t testing.TB, check func() error) {
	t.Helper()
	eventually(t, func() error {
		t.Helper()
		p.expectRunning(t)
		return check()
	})
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // fails only if it has exited already
	<-p.exited
}

// stop sends a signal, and expects a clean exit.
func (p *process) stop(t testing.TB, signal syscall.Signal) {
	t.Helper()
	p.expectRunning(t)
	if err := p.command.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	p.expectExit(t, 0)
}

// expectExit waits for the exit, and checks its status and that the output has the words, in any case.
func (p *process) expectExit(t testing.TB, code int, words ...string) *process {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.kill()
		t.Fatalf("millrace did not exit\n%s", p.tail())
	}
	if got := p.command.ProcessState.ExitCode(); got != code {
		t.Fatalf("exit status %d, want %d\n%s", got, code, p.tail())
	}
	output := strings.ToLower(p.output())
	missing := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return strings.Contains(output, strings.ToLower(word)) })
	if len(missing) > 0 {
		t.Fatalf("the output lacks %q\n%s", missing, p.tail())
	}
	return p
}

// ended waits for the exit, whatever its status.
func (p *process) ended() *process {
	<-p.exited
	return p
}

// lacks returns nil if the output has all the texts.
func (p *process) lacks(texts ...string) error {
	if at := slices.IndexFunc(texts, func(text string) bool { return !p.says(text) }); at >= 0 {
		return fmt.Errorf("the output lacks %q\n%s", texts[at], p.tail())
	}
	return nil
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) says(text string) bool { return strings.Contains(p.output(), text) }

func (p *process) tail() string {
	output := p.output()
	return fmt.Sprintf("millrace %s said:\n%s", p.command.Args[1], output[max(0, len(output)-2500):])
}
