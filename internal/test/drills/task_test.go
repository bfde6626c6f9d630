//go:build drills

package drills

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/test/testserver"
)

const (
	taskName = "shop"
	stateDir = ".millrace"
)

// task copies one database of the shared source into the shared sink.
type task struct {
	t            *testing.T
	dir, db      string
	source, sink *testserver.Server
	keys         map[string]string
	// recordings, if it is set, names the folder of its windows in place of the flavor.
	recordings string

	// dataLimit, if it is set, is the bytes of memory that the system gives the process.
	dataLimit int
	process   *os.Process
	exited    chan struct{}
}

// newTask takes keys of the task file as "key=value" or "section.key=value". The tuner is off unless they turn it on.
func newTask(t *testing.T, db string, pins ...string) *task {
	k := &task{t: t, dir: t.TempDir(), db: db}
	k.source, k.sink = servers(t)
	k.keys = map[string]string{
		"name": taskName, "source.url": k.source.URL(db), "sink.url": k.sink.URL(db), "coordinator.autoTune": "false",
	}
	for _, pin := range pins {
		key, value, _ := strings.Cut(pin, "=")
		k.keys[key] = value
	}
	k.sink.Exec(t, "", "DROP DATABASE IF EXISTS _millrace; DROP DATABASE IF EXISTS "+db)
	return k
}

// sinkLink puts a link with that round trip before the sink. Call it before start.
func (k *task) sinkLink(roundTrip time.Duration) *testserver.Link {
	l := testserver.NewLink(k.t, k.sink.Addr(), roundTrip)
	k.keys["sink.url"] = "mysql://root@" + l.Address + "/" + k.db
	return l
}

// sourceLink puts a link before the source. Call it before start.
func (k *task) sourceLink() *testserver.Link {
	l := testserver.NewLink(k.t, k.source.Addr(), 0)
	k.keys["source.url"] = "mysql://root@" + l.Address + "/" + k.db
	return l
}

func (k *task) file() string {
	sections := map[string]string{}
	var text strings.Builder
	for path, value := range k.keys {
		if section, key, nested := strings.Cut(path, "."); nested {
			sections[section] += fmt.Sprintf("  %s: %s\n", key, value)
		} else {
			fmt.Fprintf(&text, "%s: %s\n", path, value)
		}
	}
	for section, lines := range sections {
		text.WriteString(section + ":\n" + lines)
	}
	return text.String()
}

// spawn begins a run, and does not wait for it.
func (k *task) spawn() {
	path, err := binary()
	must(k.t, err)
	must(k.t, os.WriteFile(filepath.Join(k.dir, "task.yaml"), []byte(k.file()), 0o600))
	command := exec.Command(path, "run", "task.yaml")
	if k.dataLimit > 0 {
		command = exec.Command("sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" run task.yaml`, k.dataLimit>>10), path)
	}
	var output bytes.Buffer
	command.Dir, command.Stdout, command.Stderr = k.dir, &output, &output
	testserver.DieWithParent(command)
	must(k.t, command.Start())
	exited := make(chan struct{})
	k.process, k.exited = command.Process, exited
	go func() {
		_ = command.Wait() // drills end most runs by force
		close(exited)
	}()
	k.t.Cleanup(func() {
		_ = command.Process.Kill() // fails only if it has exited already
		if <-exited; k.t.Failed() {
			k.t.Logf("the run said:\n%.2000s", output.String())
		}
	})
}

// start begins a run, and waits until it follows the log.
func (k *task) start() *task {
	k.t.Helper()
	k.spawn()
	eventually(k.t, "the task streams", func() bool {
		k.expectRunning()
		status, known := k.tryStatus()
		return known && (status.State == metrics.Streaming || status.State == metrics.Idle)
	})
	return k
}

// tryStatus knows no status until the run has made its folder.
func (k *task) tryStatus() (status metrics.Status, known bool) {
	output, err := k.try("status", "--json")
	known = err == nil && json.Unmarshal(output, &status) == nil
	return status, known
}

func (k *task) running() bool {
	select {
	case <-k.exited:
		return false
	default:
		return true
	}
}

func (k *task) expectRunning() {
	k.t.Helper()
	if !k.running() {
		k.t.Fatal("the run has ended")
	}
}

func (k *task) kill() {
	must(k.t, k.process.Kill())
	<-k.exited
}

func (k *task) try(verb string, args ...string) ([]byte, error) {
	path, err := binary()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	command := exec.Command(path, append([]string{verb, taskName}, args...)...)
	command.Dir, command.Stderr = k.dir, &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("millrace %s %v: %w\n%s", verb, args, err, &stderr)
	}
	return output, nil
}

// call runs a command on the task, and returns what it prints.
func (k *task) call(verb string, args ...string) []byte {
	k.t.Helper()
	output, err := k.try(verb, args...)
	must(k.t, err)
	return output
}

func (k *task) status() (status metrics.Status) {
	k.t.Helper()
	must(k.t, json.Unmarshal(k.call("status", "--json"), &status))
	return status
}

// rate measures the rows applied per second, over the next span.
func (k *task) rate(span time.Duration) float64 {
	k.t.Helper()
	before, began := k.status().RowsApplied, time.Now()
	time.Sleep(span)
	return float64(k.status().RowsApplied-before) / time.Since(began).Seconds()
}
