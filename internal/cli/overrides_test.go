package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"sync"
	"testing"

	"millrace/internal/settings"
)

const shopFile = "source:\n  url: mysql://u:${PASSWORD}@db/shop\n"

// newShop returns a shell with shop.yaml in it.
func newShop(t *testing.T, keys string) *shell {
	s := newShell(t)
	t.Setenv("PASSWORD", "hunter2")
	s.write("shop.yaml", shopFile+keys)
	return s
}

// during runs the task for as long as do takes, and hands that a second shell.
func (s *shell) during(do func(other *shell, live *settings.Live), wants ...string) {
	s.Helper()
	s.run = func(context.Context) error {
		do(&shell{T: s.T, ctx: s.ctx}, s.task.Env.Settings)
		return nil
	}
	s.expect(exitOK, "run shop.yaml", wants...)
	s.run = nil
}

func (s *shell) lists(key, valueAndOrigin string) {
	s.Helper()
	if list := regexp.MustCompile(" +").ReplaceAllString(s.expect(exitOK, "set shop.yaml"), " "); !regexp.MustCompile(
		"(?m)^" + key + " " + valueAndOrigin + "$").MatchString(list) {
		s.Errorf("%s is not %s:\n%s", key, valueAndOrigin, list)
	}
}

func TestSetActsAtOnceAndSurvivesARestart(t *testing.T) {
	s := newShop(t, "sink.workerNum: 2")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	s.during(func(other *shell, live *settings.Live) {
		other.lists("sink.workerNum", "2 pinned")
		for workers, line := range map[int]string{
			5: "set shop.yaml sink.workerNum=5", 6: "set shop JDBCWriter.worker_num=6", 4: "set sink.workerNum=auto",
		} {
			if other.expect(exitOK, line, fmt.Sprint("to ", workers)); live.Get().SinkWorkers != workers {
				t.Errorf("%s leaves %d workers", line, live.Get().SinkWorkers)
			}
		}
		other.expect(exitOK, "set sink.workerNum=7 coordinator.connectorJvmParam=-Xmx400m --json", `"to": "100MiB"`, `"running": true`)
		if limit := debug.SetMemoryLimit(-1); limit != 252<<20 {
			t.Errorf("the runtime's limit is %d", limit)
		}
	}, "setting changed setting=sink.workerNum")
	s.expect(exitOK, "run shop")
	if workers := s.task.Env.Settings.Get().SinkWorkers; workers != 7 {
		t.Errorf("%d workers after a restart", workers)
	}
}

func TestSetRefusesAllOrNothing(t *testing.T) {
	s := newShop(t, "coordinator.shuffleMaxBatchSize: 8")
	refuse := func(s *shell) {
		for pair, want := range map[string]string{
			"sink.workers=3":                    "did you mean sink.workerNum?",
			"sink.workerNum=0":                  "from 1 to 256",
			"sink.workerNum=":                   "from 1 to 256",
			"sink.workerNum 3":                  "KEY=VALUE",
			"sink.url=" + source:                "cannot be changed with set",
			source + "?a=b":                     "KEY=VALUE",
			"source.workerNum=4":                "twice",
			"--set sink.workerNum=3":            "by itself",
			"coordinator.shuffleMinBatchSize=9": "9 is above coordinator.shuffleMaxBatchSize",
		} {
			s.expect(exitUsage, "set shop.yaml source.workerNum=9 "+pair, want)
		}
		s.lists("source.workerNum", "4 default")
	}
	refuse(s)
	s.during(func(other *shell, _ *settings.Live) { refuse(other) })
}

func TestTheLaterOfSetAndFileWins(t *testing.T) {
	s := newShop(t, "sink.workerNum: 2\nsource.workerNum: ${READERS}")
	t.Setenv("READERS", "3")
	expectWorkers := func(readers, writers int, wants ...string) {
		t.Helper()
		s.expect(exitOK, "run shop.yaml", wants...)
		if got := s.task.Env.Settings.Get(); got.SourceWorkers != readers || got.SinkWorkers != writers {
			t.Errorf("%d and %d workers, want %d and %d", got.SourceWorkers, got.SinkWorkers, readers, writers)
		}
	}
	expectWorkers(3, 2)

	os.Unsetenv("PASSWORD")
	os.Unsetenv("READERS")
	s.lists("source.workerNum", "3 pinned")
	s.write("shop.yaml", shopFile+"sink.workerNum: 5\nsource.workerNum: ${READERS}")
	s.expect(exitOK, "set sink.workerNum=6 source.workerNum=7", "5 to 6", "next run")
	t.Setenv("PASSWORD", "hunter2")
	t.Setenv("READERS", "3")
	expectWorkers(7, 6)

	s.write("shop.yaml", shopFile+"sink.workerNum: 9\nsource.workerNum: ${READERS}")
	s.lists("sink.workerNum", "9 pinned")
	expectWorkers(7, 9, "overrides the value from `millrace set`")
	s.write("shop.yaml", shopFile+"sink.workerNum: 5\nsource.workerNum: ${READERS}")
	expectWorkers(7, 5)
}

func TestConcurrentSetsKeepEachOther(t *testing.T) {
	s := newShop(t, "")
	keys := []string{"source.workerNum", "sink.workerNum", "source.readQueueSize", "source.splitThreshold", "coordinator.restartLimit"}
	s.during(func(other *shell, _ *settings.Live) {
		var callers sync.WaitGroup
		for _, key := range keys {
			callers.Go(func() { other.expect(exitOK, "set "+key+"=33") })
		}
		callers.Wait()
		for _, key := range keys {
			other.lists(key, "33 set")
		}
	})
}

func TestPauseLastsUntilResumeOrReset(t *testing.T) {
	s := newShop(t, "")
	s.during(func(other *shell, _ *settings.Live) { other.expect(exitOK, "pause --json", `"state": "paused"`) }, "task paused")
	s.expect(exitOK, "status", "stopped", "until millrace resume")
	s.expect(exitFailed, "run --until caught-up", "is paused", "millrace resume shop")
	s.during(func(other *shell, live *settings.Live) {
		other.expect(exitOK, "status --json", `"state": "paused"`)
		other.expect(exitOK, "resume", "resumed")
		if other.expect(exitOK, "status", "disconnected"); live.Get().Paused {
			t.Error("still paused")
		}
	}, "task paused", "task resumed")

	s.expect(exitOK, "pause", "starts paused")
	s.expect(exitOK, "set sink.workerNum=9")
	s.expect(exitOK, "reset")
	s.expect(exitOK, "run --until caught-up")
	s.lists("sink.workerNum", "4 default")
}

func TestDamagedOverridesAreReportedAndReplaced(t *testing.T) {
	s := newShop(t, "")
	s.during(func(other *shell, live *settings.Live) {
		other.expect(exitOK, "set sink.workerNum=8")
		other.write(".millrace/shop/steering.json", `{"revi`)
		if other.expect(exitOK, "set sink.workerNum=9"); live.Get().SinkWorkers != 9 {
			t.Errorf("%d workers", live.Get().SinkWorkers)
		}
		other.write(".millrace/shop/steering.json", `{"revi`)
	})
	s.expect(exitOK, "run", "cannot read the settings from `millrace set`")
}
