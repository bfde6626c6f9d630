package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/testserver"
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
