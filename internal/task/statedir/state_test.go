package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/task/taskfile"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, root string) *Folder {
	t.Helper()
	folder, err := Open(root, "shop")
	must(t, err)
	return folder
}

func start(t *testing.T, folder *Folder) *Owner {
	t.Helper()
	owner, err := folder.Lock()
	must(t, err)
	t.Cleanup(func() { owner.Close() })
	must(t, owner.Start(taskfile.Input{File: "/tasks/shop.yaml"}))
	return owner
}

func TestOneOwnerAtATime(t *testing.T) {
	folder := open(t, t.TempDir())
	owner := start(t, folder)
	_, err := folder.Lock()
	if running, ok := errors.AsType[*RunningError](err); !ok || running.PID != os.Getpid() {
		t.Fatalf("the second lock gives %v", err)
	}
	must(t, os.WriteFile(folder.SpoolDir()+"/left", nil, 0o600))
	must(t, owner.Close())
	start(t, folder)
	if left, err := os.ReadDir(folder.SpoolDir()); err != nil || len(left) > 0 {
		t.Errorf("the spool holds %v, %v", left, err)
	}
}

func TestALockWaitsForACommandButNotForARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := open(t, t.TempDir())
		command, err := folder.Lock()
		must(t, err)
		_, err = folder.AwaitLock(t.Context(), time.Second)
		if busy, is := errors.AsType[BusyError](err); !is || !strings.Contains(busy.What, fmt.Sprint("not running, but process ", os.Getpid())) {
			t.Fatalf("a lock that a command keeps gives %v", err)
		}
		time.AfterFunc(time.Second, func() { command.Close() })
		run, err := folder.AwaitLock(t.Context(), time.Minute)
		must(t, err)
		defer run.Close()

		began := time.Now()
		time.AfterFunc(time.Second, func() { _ = run.Start(taskfile.Input{File: "/tasks/shop.yaml"}) })
		_, err = folder.AwaitLock(t.Context(), time.Minute)
		if _, is := errors.AsType[*RunningError](err); !is || time.Since(began) > 2*time.Second {
			t.Errorf("a run that starts meanwhile gives %v after %v", err, time.Since(began))
		}
	})
}

func TestProbesNeverFailAStart(t *testing.T) {
	folder := open(t, t.TempDir())
	var stop atomic.Bool
	var prober sync.WaitGroup
	defer prober.Wait()
	defer stop.Store(true)
	prober.Go(func() {
		for !stop.Load() {
			folder.Status()
		}
	})
	for range 100 {
		owner := start(t, folder)
		if !folder.Running() {
			t.Fatal("a started task does not read as running")
		}
		must(t, owner.Close())
	}
}

func TestStatusFollowsTheTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := open(t, t.TempDir())
		expect := func(state metrics.State, rows int64, cause string) {
			t.Helper()
			if got := folder.Status(); got.Name != "shop" || got.State != state || got.RowsApplied != rows || got.Error != cause {
				t.Errorf("got %+v, want %s with %d rows", got, state, rows)
			}
		}
		expect(metrics.Stopped, 0, "")
		owner, figures := start(t, folder), new(metrics.Task)
		publisher := owner.Publish(Link{}, figures, quiet)
		figures.SetPhase(metrics.Importing)
		figures.RowsApplied.Add(5)
		time.Sleep(publishEvery)
		synctest.Wait()
		expect(metrics.Importing, 5, "")

		must(t, owner.alive.Close()) // as when the process is killed
		expect(metrics.Stopped, 5, "")

		publisher.Finish(errors.New("log purged"))
		must(t, owner.Close())
		expect(metrics.Failed, 5, "log purged")

		start(t, folder)
		expect(metrics.Disconnected, 0, "")
	})
}

func TestASilentProcessIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := open(t, t.TempDir())
		owner, figures := start(t, folder), new(metrics.Task)
		figures.SetPhase(metrics.Streaming)
		figures.Reached(time.Time{})
		figures.SetLogProbe(metrics.LogProbe{Retention: 100})
		publisher := owner.Publish(Link{}, figures, quiet)
		time.Sleep(time.Minute)
		synctest.Wait()
		if got := folder.Status(); got.State != metrics.Idle || got.LatencySeconds != 0 {
			t.Errorf("while it reports: %+v", got)
		}
		close(publisher.stop) // as when the process is frozen
		time.Sleep(30 * time.Second)
		got := folder.Status()
		if got.State != metrics.Stalled || got.SilentSeconds < 30 || got.LatencySeconds != got.SilentSeconds ||
			got.CatchUpSeconds != nil || *got.RetentionLeftSeconds > 70 {
			t.Errorf("while it is silent: %+v", got)
		}
	})
}

func TestFailingWritesWarnOnceAndRecover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := open(t, t.TempDir())
		owner := start(t, folder)
		obstacle := folder.path(statusFile + ".next")
		must(t, os.MkdirAll(obstacle+"/inside", 0o755))
		var log strings.Builder
		publisher := owner.Publish(Link{}, new(metrics.Task), slog.New(slog.NewTextHandler(&log, nil)))
		time.Sleep(time.Minute)
		synctest.Wait()
		must(t, os.RemoveAll(obstacle))
		publisher.Finish(errors.New("the end"))
		if strings.Count(log.String(), "\n") != 1 || folder.Status().Error != "the end" {
			t.Errorf("status %+v, log:\n%s", folder.Status(), &log)
		}
	})
}

func TestDamagedFilesAreNoObstacle(t *testing.T) {
	for _, junk := range []string{"", `{"state":"strea`, "\x00\x00", "null", `{"state":7}`} {
		root := t.TempDir()
		folder := open(t, root)
		must(t, start(t, folder).Close())
		for _, file := range []string{versionFile, inputFile, statusFile, pidFile} {
			must(t, os.WriteFile(folder.path(file), []byte(junk), 0o600))
		}
		if got := open(t, root).Status(); got.State != metrics.Stopped {
			t.Errorf("with %q the state is %s", junk, got.State)
		}
		if _, err := folder.Input(); err == nil || !strings.Contains(err.Error(), "pass the task file") {
			t.Errorf("with %q the input gives %v", junk, err)
		}
		start(t, folder)
		if input, err := folder.Input(); err != nil || input.File != "/tasks/shop.yaml" {
			t.Errorf("after a start: %+v, %v", input, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	root := t.TempDir()
	folder := open(t, root)
	start(t, folder)
	must(t, folder.writeNumber(versionFile, FormatVersion+1))
	if _, err := Open(root, "shop"); err == nil || !strings.Contains(err.Error(), "upgrade millrace") {
		t.Errorf("got %v", err)
	}
}

func TestListHoldsOnlyTasks(t *testing.T) {
	root := t.TempDir()
	start(t, open(t, root))
	must(t, os.Mkdir(root+"/other", 0o755))
	if names, err := List(root); err != nil || !slices.Equal(names, []string{"shop"}) {
		t.Errorf("got %v, %v", names, err)
	}
	if _, err := Open(root, "../shop"); err == nil {
		t.Error("a name may leave the root")
	}
}

func TestAStatusFromBeforeTheClockWasSetBackIsNotBelieved(t *testing.T) {
	folder := open(t, t.TempDir())
	start(t, folder)
	must(t, folder.writeJSON(statusFile, Status{Status: metrics.Status{State: metrics.Idle}, UpdatedAt: time.Now().Add(5 * time.Hour)}))
	if got := folder.Status(); got.State != metrics.Stalled {
		t.Errorf("the state is %s", got.State)
	}
}

func TestARequestThatIsDeletedEndsTheWait(t *testing.T) {
	folder := open(t, t.TempDir())
	owner := start(t, folder)
	go owner.Serve(t.Context(), func(string, json.RawMessage, func(any, error)) bool {
		return os.RemoveAll(folder.path(requestsDir)) == nil
	})
	if err := folder.Ask(t.Context(), "resync", nil, nil); err == nil || !strings.Contains(err.Error(), "disappeared before the task answered") {
		t.Errorf("got %v", err)
	}
}
