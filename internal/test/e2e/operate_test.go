package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

// askTask runs a command with --json, and decodes its answer.
func askTask[T any](t *testing.T, k *task, verb string, flags ...string) (answer T) {
	t.Helper()
	output := k.start(t, verb, append(flags, "--json")...).expectExit(t, 0).stdout.Bytes()
	if err := json.Unmarshal(output, &answer); err != nil {
		t.Fatalf("%s: %v\n%s", verb, err, output)
	}
	return answer
}

// awaitLatency waits for the latency to pass so many seconds.
func (k *task) awaitLatency(t *testing.T, run *process, seconds float64) {
	t.Helper()
	run.await(t, func() error {
		if got := *k.status(t).LatencySeconds; got <= seconds {
			return fmt.Errorf("the latency is %g s, want over %g", got, seconds)
		}
		return nil
	})
}

// trialValue returns a value far from the default. It is small where the smallest would bring the load to a crawl.
func trialValue(setting settings.Setting) string {
	small := map[string]string{
		"coordinator.throttleRps": "500", "coordinator.throttleIOPS": "64KiB", "coordinator.memoryLimit": "64MiB",
	}
	if value, ok := small[setting.Key]; ok {
		return value
	}
	if setting.Default == setting.Min {
		return setting.Format(setting.Min + 1)
	}
	return setting.Format(setting.Min)
}

func TestEverySettingChangesUnderLoad(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source := newSource(t, flavor, theatre)
		task := newTask(t, source, newSink(t, flavor, ""))
		task.sync(t)
		stopLoad := startLoad(t, source, *seed)
		run := task.start(t, "run")
		task.awaitState(t, run, "streaming")
		var backToAuto []string
		const needsKafka = "coordinator.distributed"
		task.start(t, "set", needsKafka+"=true").expectExit(t, 1, "only a Kafka topic")
		settable := slices.DeleteFunc(slices.Clone(settings.Table()), func(s settings.Setting) bool { return s.Key == needsKafka })
		for _, setting := range settable {
			applied := *task.status(t).RowsApplied
			task.start(t, "set", setting.Key+"="+trialValue(setting)).expectExit(t, 0)
			backToAuto = append(backToAuto, setting.Key+"=auto")
			run.await(t, func() error {
				if *task.status(t).RowsApplied == applied {
					return fmt.Errorf("nothing is applied since %s changed", setting.Key)
				}
				return nil
			})
		}
		run.await(t, func() error {
			values := askTask[struct{ Sample metrics.Sample }](t, task, "metrics").Sample.Settings
			for _, setting := range settable {
				if got := setting.Format(setting.Get(&values)); got != trialValue(setting) {
					return fmt.Errorf("the task runs with %s=%s", setting.Key, got)
				}
			}
			return nil
		})
		task.start(t, "set", backToAuto...).expectExit(t, 0)
		stopLoad()
		task.awaitSame(t, run)
		run.stop(t, syscall.SIGTERM)
		if failovers := askTask[[]metrics.Failover](t, task, "failovers"); len(failovers) > 0 {
			t.Errorf("the task restarted: %v", failovers)
		}
	})
}

func TestPauseHoldsWritesThroughAKill(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		source, sink := newSource(t, flavor, items), newSink(t, flavor, "")
		task := newTask(t, source, sink)
		run := task.start(t, "run")
		run.await(t, func() error { return task.status(t).idleAt(3) })
		if state := askTask[status](t, task, "pause").State; state != "paused" {
			t.Fatalf("pause returned in the state %s", state)
		}
		source.exec(t, "INSERT INTO item VALUES (4, 'four')")
		task.awaitLatency(t, run, 2)

		expectKill := func() {
			t.Helper()
			if got := askTask[[]metrics.Failover](t, task, "failovers"); len(got) != 1 || got[0].Cause != metrics.CauseKill {
				t.Fatalf("the failovers are %v", got)
			}
		}
		run.kill()
		expectKill()
		task.refuses(t, "paused", "millrace resume")
		run = task.start(t, "run")
		task.awaitState(t, run, "paused")
		task.awaitLatency(t, run, 3)
		expectKill()
		sink.expect(t, "SELECT COUNT(*) FROM item", "3")

		task.start(t, "resume").expectExit(t, 0)
		run.await(t, func() error { return task.status(t).idleAt(1) })
		task.awaitSame(t, run)

		task.start(t, "pause").expectExit(t, 0)
		source.exec(t, "DELETE FROM item")
		task.awaitLatency(t, run, 0)
		run.stop(t, syscall.SIGTERM)
		sink.expect(t, "SELECT COUNT(*) FROM item", "4")
	})
}

func TestAnOutageShowsInLatencyAndInTheBundle(t *testing.T) {
	t.Parallel()
	const password = "s3cret-Pw"
	server := testserver.Start(t, "mariadb")
	source := newDatabase(t, server, items+`
		CREATE USER sync@'%' IDENTIFIED BY '`+password+`'; GRANT ALL ON *.* TO sync@'%'`)
	task := newTask(t, source, sqliteFile(filepath.Join(t.TempDir(), "sink.db"))).set("source.url", source.urlAs("sync", password))
	run := task.start(t, "run")
	run.await(t, func() error { return task.status(t).idleAt(3) })
	server.Stop(t)
	task.awaitState(t, run, "disconnected")
	task.awaitLatency(t, run, *task.status(t).LatencySeconds+1)

	task.start(t, "diagnose", "--bundle", "bundle.tar.gz").expectExit(t, 0, "errors")
	text := unpackBundle(t, filepath.Join(task.dir, "bundle.tar.gz"))
	if strings.Contains(text, password) {
		t.Error("the bundle holds the password")
	}
	for _, want := range []string{"mysql://sync:***@", "Destination type: sqlite", `"state":"disconnected"`, "ERROR"} {
		if !strings.Contains(text, want) {
			t.Errorf("the bundle lacks %s", want)
		}
	}

	server.Restart(t)
	run.await(t, func() error {
		s := task.status(t)
		if *s.LatencySeconds != 0 {
			return fmt.Errorf("%g s behind a source that nobody writes to", *s.LatencySeconds)
		}
		return s.idleAt(3)
	})
}

// unpackBundle returns the text of all its files.
func unpackBundle(t *testing.T, path string) string {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	archive := tar.NewReader(unpacked)
	var text strings.Builder
	for err == nil {
		if _, err = archive.Next(); err == nil {
			_, err = io.Copy(&text, archive)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return text.String()
}
