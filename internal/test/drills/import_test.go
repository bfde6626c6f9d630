//go:build drills

package drills

import (
	"cmp"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/test/testserver"
)

// narrow is a bandwidth that lets a task start, and makes an import of some megabytes outlast a drill.
const narrow = 50 << 10

// watchImport begins a run, and lets its import run for as long as a fault acts.
func (k *task) watchImport() {
	k.t.Helper()
	k.spawn()
	k.awaitImport()
}

func (k *task) awaitImport() {
	k.t.Helper()
	k.recordings = cmp.Or(k.recordings, *flavor) + "-import"
	eventually(k.t, "a table is being copied", func() bool {
		k.expectRunning()
		status, known := k.tryStatus()
		return known && len(status.Import) > 0 && metrics.CountByState(status.Tables)[metrics.TableStreaming] < len(status.Tables)
	})
	time.Sleep(watch + time.Second)
}

func largeShop(t *testing.T, pins ...string) *task {
	k := shop(t, pins...)
	repeat(t, k.source, k.db, insert("orders", 4000), 15)
	return k
}

func importOverNarrowLink(t *testing.T) {
	k := largeShop(t)
	k.sourceLink().Narrow(narrow)
	k.watchImport()
	k.expect("source", "import of shop.orders")
}

func importIntoSlowSink(t *testing.T) {
	k := largeShop(t)
	k.sinkLink(0).Narrow(narrow)
	k.watchImport()
	k.expect("sink", "import of shop.orders")
	k.sinkLetGo()
}

// healthyImport has a link that is wide enough for a healthy pace, and narrow enough for the import to outlast the drill.
func healthyImport(t *testing.T) {
	k := backlog(t, "source.workerNum=2")
	delete(k.keys, "mode")
	delete(k.keys, "source.start")
	k.sourceLink().Narrow(6 << 20)
	k.watchImport()
	k.expectHealthy("Nothing is wrong")
	if state := k.status().State; state != metrics.Importing {
		t.Errorf("the task is %s already", state)
	}
	k.sinkLetGo()
}

func keylessTable(t *testing.T) {
	k := shop(t)
	k.source.Exec(t, k.db, "CREATE TABLE visits (total INT, note VARCHAR(200))")
	repeat(t, k.source, k.db, insert("visits", 4000), 50)
	k.source.Exec(t, k.db, "ANALYZE TABLE visits")
	k.sourceLink().Narrow(500 << 10)
	k.watchImport()
	time.Sleep(2 * time.Second) // the other table must finish first
	k.expect("source", "shop.visits", "no key")
}

func resyncOverNarrowLink(t *testing.T) {
	k := largeShop(t)
	k.source.Exec(t, k.db, "CREATE TABLE visits LIKE orders")
	link := k.sourceLink()
	k.start().write(insert("visits", 1), 100*time.Millisecond)
	k.resyncThrough(link, "shop.orders")
}

// resyncThrough narrows the link to the source, and checks the diagnosis of a reload beside the stream.
func (k *task) resyncThrough(link *testserver.Link, table string) {
	link.Narrow(narrow)
	k.call("resync", table)
	k.awaitImport()
	eventually(k.t, "the reload is called slow", func() bool { return len(k.diagnose().Findings) > 1 })
	if second := k.expect("source", table).Findings[1]; second.Cause != "source-slow" {
		k.t.Errorf("the second finding is %s: %s", second.Cause, second.Summary)
	}
}

// link puts a link before the task's source or sink.
func (k postgresTask) link(key, database string) *testserver.Link {
	l := testserver.NewLink(k.t, k.server.Addr(), 0)
	k.keys[key] = "postgres://postgres@" + l.Address + "/" + database
	return l
}

func postgresImportOverNarrowLink(t *testing.T) {
	k := postgresShop(t, 60_000)
	k.link("source.url", "shop").Narrow(narrow)
	k.watchImport()
	k.expect("source", "import of public.orders")
}

func postgresImportIntoSlowSink(t *testing.T) {
	k := postgresShop(t, 60_000)
	k.link("sink.url", "copy").Narrow(narrow)
	k.watchImport()
	k.expect("sink", "import of public.orders")
}

func postgresResync(t *testing.T) {
	k := postgresShop(t, 60_000)
	link := k.link("source.url", "shop")
	k.start()
	k.resyncThrough(link, "public.orders")
}
