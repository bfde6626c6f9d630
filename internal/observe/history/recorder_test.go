package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
)

var quiet = slog.New(slog.DiscardHandler)

func sampleNow() metrics.Sample {
	return metrics.Sample{Time: time.Now(), Source: metrics.SourceSample{Readers: []metrics.Count{{Name: "log", Amount: 10}}}}
}

func allFailovers(t *testing.T, s Store) []metrics.Failover {
	t.Helper()
	failovers, err := s.Failovers(time.Time{}, time.Time{})
	must(t, err)
	return failovers
}

func TestARunIsSampledFromStartToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newStore(t), time.Now()
		recorder := s.Record(sampleNow, quiet)
		time.Sleep(2700 * time.Millisecond)
		recorder.Finish(nil)
		window, err := s.Read(start, time.Now())
		must(t, err)
		var times []time.Duration
		for _, sample := range window.Samples {
			times = append(times, sample.Time.Sub(start))
		}
		run, _ := s.LastRun()
		if fmt.Sprint(times) != "[500ms 1.5s 2.5s 2.7s]" || len(window.Failovers) > 0 || run.Totals.Readers["log"] != 40 {
			t.Errorf("samples at %v, failovers %v, run %+v", times, window.Failovers, run)
		}
		if state := window.Samples[len(times)-1].State; state != metrics.Stopped {
			t.Errorf("the last sample is %s", state)
		}
	})
}

func TestFailingWritesWarnOnceAndRecover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		must(t, os.WriteFile(s.Dir, nil, 0o600))
		var log strings.Builder
		recorder := s.Record(sampleNow, slog.New(slog.NewTextHandler(&log, nil)))
		recorder.Failover(metrics.Failover{Time: time.Now(), Cause: metrics.CauseError})
		time.Sleep(time.Minute)
		must(t, os.Remove(s.Dir))
		time.Sleep(time.Second)
		recorder.Finish(nil)
		if samples, _ := s.Latest(time.Hour); len(samples) != 2 || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("%d samples, log:\n%s", len(samples), &log)
		}
	})
}

func TestAnEndThatCannotBeStoredIsNoKill(t *testing.T) {
	s := newStore(t)
	recorder := s.Record(sampleNow, quiet)
	must(t, os.MkdirAll(s.path(runFile+".next/blocked"), 0o755))
	recorder.Finish(nil)
	if failovers := allFailovers(t, s); len(failovers) > 0 {
		t.Errorf("got %v", failovers)
	}
}

// TestDyingProcess is the child of TestDeathsAreToldApart.
func TestDyingProcess(t *testing.T) {
	dir, how, _ := strings.Cut(os.Getenv("HISTORY_TEST_DEATH"), "|")
	if dir == "" {
		t.Skip("runs only as a child")
	}
	recorder := Store{Dir: dir}.Record(sampleNow, quiet)
	switch how {
	case "error":
		recorder.Finish(errors.New("no way to mysql://u:hunter2@db"))
		return
	case "panic":
		go panic("lost mysql://u:hunter2@db")
	case "memory":
		must(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: 1 << 30, Max: 1 << 30}))
		runtime.KeepAlive(make([]byte, 4<<30))
	case "quit":
		must(t, syscall.Kill(os.Getpid(), syscall.SIGQUIT))
	case "kill":
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	time.Sleep(time.Minute)
}

func TestDeathsAreToldApart(t *testing.T) {
	deaths := map[string]metrics.FailoverCause{
		"error": metrics.CauseError, "panic": metrics.CausePanic, "quit": metrics.CauseKill, "kill": metrics.CauseKill,
	}
	if runtime.GOOS == "linux" {
		deaths["memory"] = metrics.CauseOutOfMemory
	}
	for how, want := range deaths {
		t.Run(how, func(t *testing.T) {
			s := newStore(t)
			child := exec.Command(os.Args[0], "-test.run=^TestDyingProcess$")
			if how == "memory" {
				// The race detector would run out of memory before Go does, so this child is built without it.
				child = exec.Command("go", "test", "-race=false", "-vet=off", "-count=1", "-run=^TestDyingProcess$")
			}
			child.Env = append(os.Environ(), "CGO_ENABLED=0", "HISTORY_TEST_DEATH="+s.Dir+"|"+how)
			output, _ := child.CombinedOutput()
			expect := func(when string) {
				t.Helper()
				got := allFailovers(t, s)
				if len(got) != 1 || got[0].Cause != want || strings.Contains(fmt.Sprint(got), "hunter2") ||
					(how == "panic" && !strings.Contains(got[0].Stack, "TestDyingProcess")) {
					t.Fatalf("%s: got %.900v, want %s\n%.900s", when, got, want, output)
				}
			}
			expect("before the next run")
			s.Running = func() bool { return true }
			recorder := s.Record(sampleNow, quiet)
			expect("during the next run")
			recorder.Finish(nil)
			s.Record(sampleNow, quiet).Finish(nil)
			s.Running = func() bool { return false }
			expect("after two good runs")
		})
	}
}

func TestTheCgroupTellsAKillForMemory(t *testing.T) {
	for file, memberships := range map[string]string{
		"jobs/a/memory.events":           "0::/jobs/a\n",
		"memory.events":                  "0::/seen/from/the/host\n",
		"memory/jobs/memory.oom_control": "5:cpu:/other\n4:memory:/jobs\n0::/\n",
	} {
		mount := t.TempDir()
		path := filepath.Join(mount, file)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte("oom_kill_disable 0\noom 9\noom_kill 3\n"), 0o600))
		for _, c := range []struct {
			before, resident int64
			want             metrics.FailoverCause
		}{{2, 10, metrics.CauseOutOfMemory}, {3, 10, metrics.CauseKill}, {3, 95, metrics.CauseOutOfMemory}} {
			run := Run{ResidentBytes: c.resident, Cgroup: cgroup{Limit: 100, Kills: c.before, KillsFile: findKillsFile(mount, memberships)}}
			if got := run.death("", run.Cgroup.countKills()); got.Cause != c.want {
				t.Errorf("%s, %+v: got %+v", file, c, got)
			}
		}
	}
}

func TestFailoversAreBoundedAndSurviveATornLine(t *testing.T) {
	s := newStore(t)
	must(t, os.Mkdir(s.Dir, 0o755))
	const count = 100
	for i := range count {
		must(t, appendFile(s.path(failoverFile), []byte(`{"time":"20`)))
		must(t, s.addFailover(metrics.Failover{Cause: metrics.CausePanic, Time: noon.Add(time.Duration(i)), Stack: strings.Repeat("x", 20<<10)}))
	}
	got := allFailovers(t, s)
	if info, _ := os.Stat(s.path(failoverFile)); info.Size() > maxFailoverBytes || len(got) < 30 {
		t.Fatalf("%d failovers in %d bytes", len(got), info.Size())
	}
	for i, failover := range got {
		if want := count - len(got) + i; failover.Time.Nanosecond() != want {
			t.Fatalf("failover %d is in the place of %d", failover.Time.Nanosecond(), want)
		}
	}
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		`dial mysql://u:p@ss/w@db:3306/shop: refused`:             `dial mysql://u:***@db:3306/shop: refused`,
		"mysql://u@db:3306/shop\nuser root@localhost":             "mysql://u@db:3306/shop\nuser root@localhost",
		`ALTER USER a IDENTIFIED WITH plugin BY 'x' ACCOUNT LOCK`: `ALTER USER a IDENTIFIED WITH plugin BY '***' ACCOUNT LOCK`,
		`UPDATE users SET password = 'x', name = 'y'`:             `UPDATE users SET password = '***', name = 'y'`,
		`ALTER USER a IDENTIFIED BY 'it''s' ACCOUNT LOCK`:         `ALTER USER a IDENTIFIED BY '***' ACCOUNT LOCK`,
		"UPDATE users SET `password` = 'cut sho...":               "UPDATE users SET `password` = '***'",
		`open datahub://h/p/t?tls=true&token=CA+I/S= failed`:      `open datahub://h/p/t?tls=true&token=*** failed`,
		`Unknown column 'password' in 'field list'`:               `Unknown column 'password' in 'field list'`,
	} {
		quoted, _ := json.Marshal(text)
		var fromJSON string
		if err := json.Unmarshal([]byte(Redact(string(quoted))), &fromJSON); err != nil || fromJSON != want || Redact(text) != want {
			t.Errorf("%s gives %s, and in JSON %s, %v", text, Redact(text), fromJSON, err)
		}
	}
}
