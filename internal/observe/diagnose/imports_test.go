package diagnose

import (
	"strings"
	"testing"

	"millrace/internal/metrics"
)

// copies has an import of shop.orders do so much work in each second.
func copies(work metrics.ImportWork) func(*sample) {
	return func(x *sample) {
		work.Bytes = 100 * work.Rows
		x.State, x.Latency = metrics.Importing, metrics.Latency{}
		x.Process.CPU = 0.01 + 2e-6*float64(work.Rows)
		x.Import = &metrics.ImportSample{
			ImportWork: work, Left: 1,
			Tables: []metrics.TableImport{{Table: "shop.orders", ImportWork: work, Copied: 1000, Estimate: 10_001_000}},
		}
	}
}

var (
	fastCopy    = copies(metrics.ImportWork{Rows: 200_000, Reading: 1, Held: 3, Writing: 4})
	starvedCopy = copies(metrics.ImportWork{Reading: 4})
	cloggedCopy = copies(metrics.ImportWork{Rows: 500, Reading: 0.01, Held: 4, Writing: 4})
)

func besideStream(x *sample) {
	keepingUp(x)
	x.Behind = &metrics.TableStatus{Table: "shop.orders", State: metrics.TableReloading, LatencySeconds: x.Time.Sub(began).Seconds()}
}

func longLock(x *sample) {
	x.Sink.Probe.Lock = metrics.Lock{Table: "shop.orders", Connection: "812", Seconds: 9}
}

func TestASlowImportNamesItsSideAndTable(t *testing.T) {
	burst := copies(metrics.ImportWork{Rows: 150_000, Reading: 4, Writing: 0.5})
	busy := func(x *sample) { x.Process.CPU = 3.8 }
	short := func(x *sample) { x.Source.BudgetWait = 4 }
	for name, c := range map[string]struct {
		window      metrics.Window
		cause, side string
	}{
		"no row yet":         {windowOf(during(5, starvedCopy)), "source-slow", sideSource},
		"a rare burst":       {windowOf(during(60, starvedCopy), during(1, burst)), "source-slow", sideSource},
		"many slow readers":  {windowOf(during(9, copies(metrics.ImportWork{Rows: 50_000, Reading: 32, Writing: 1}))), "source-slow", sideSource},
		"a sudden stop":      {windowOf(during(100, fastCopy), during(10, starvedCopy)), "source-slow", sideSource},
		"over by now":        {windowOf(during(30, starvedCopy), during(30)), "source-slow", sideSource},
		"after an old lock":  {windowOf(during(8, lockedUp), during(30), during(5, starvedCopy)), "source-slow", sideSource},
		"slow writes":        {windowOf(during(5, cloggedCopy)), "sink-slow", sideSink},
		"a lock on the sink": {windowOf(during(5, cloggedCopy, longLock)), "sink-lock-wait", sideSink},
		"a busy process":     {windowOf(during(5, cloggedCopy, busy)), "cpu-bound", sideProcess},
		"a small budget":     {windowOf(during(5, copies(metrics.ImportWork{Rows: 500, Held: 4, Writing: 1}), short)), "memory-throttled", sideProcess},
	} {
		t.Run(name, func(t *testing.T) {
			if got := expect(t, c.window, c.cause, "shop.orders"); got.Bottleneck != c.side || strings.Contains(got.Verdict, "Nothing is wrong") {
				t.Errorf("%s: %s", got.Bottleneck, got.Verdict)
			}
		})
	}
	expect(t, windowOf(during(5, cloggedCopy)), "sink-slow", "500 rows/s", "1,000 of about 10,001,000 rows", "5.6 h more")
}

func TestAnImportIsCalledWellOnlyOnEvidence(t *testing.T) {
	expect(t, windowOf(during(60, fastCopy, fullMachine)), "", "200,000 rows/s", "pace of the sink", "Nothing is wrong")
	expect(t, windowOf(during(20, starvedCopy), during(10, fastCopy)), "", "Nothing is wrong")
	throttled := func(x *sample) { x.Settings.RecordsPerSecond, x.Source.ThrottleWait = 500, 4 }
	for words, window := range map[string]metrics.Window{
		"long enough to judge":      windowOf(during(2, starvedCopy)),
		"not copying rows now":      windowOf(during(60, func(x *sample) { x.State = metrics.Importing })),
		"to finish shop.orders":     windowOf(during(5, fastCopy), during(600, copies(metrics.ImportWork{Finishing: 1}))),
		"throttleRps=500":           windowOf(during(60, cloggedCopy, throttled)),
		"paused":                    windowOf(during(60, cloggedCopy, func(x *sample) { x.Settings.Paused = true })),
		"shop.orders is reloading,": windowOf(during(1, fastCopy, besideStream)),
	} {
		t.Run(words, func(t *testing.T) {
			if verdict := expect(t, window, "", words).Verdict; strings.Contains(verdict, "Nothing is wrong") {
				t.Error(verdict)
			}
		})
	}
}

// rowsOf gives an import's rows a width, and the process a CPU use.
func rowsOf(bytes int64, cpu float64) func(*sample) {
	return func(x *sample) {
		x.Import.Bytes, x.Process.CPU = bytes*x.Import.Rows, cpu
		x.Import.Tables[0].Bytes = x.Import.Bytes
	}
}

func TestAnImportIsJudgedByEvidenceAndNotByItsRate(t *testing.T) {
	at := func(rows int64, reading, writing float64) func(*sample) {
		return copies(metrics.ImportWork{Rows: rows, Reading: reading, Writing: writing})
	}
	onServer := func(x *sample) { x.Settings.ServerMemory, x.Process.CPU = gibibyte, 2.5 }
	piece, between := during(1, at(200_000, 1, 4)), during(11, at(0, 0, 4), rowsOf(0, 0.05))
	for name, c := range map[string]struct {
		window       metrics.Window
		cause, words string
	}{
		"a small machine":          {windowOf(during(20, at(4000, 0.3, 4), rowsOf(100, 0.2))), "", "4,000 rows/s (391 KiB/s), at the pace of the sink"},
		"wide rows on it":          {windowOf(during(20, at(3, 0.4, 4), rowsOf(mebibyte, 0.15))), "", "3 rows/s (3.0 MiB/s), at the pace of the sink"},
		"a full small machine":     {windowOf(during(20, at(8000, 0.5, 0.5), rowsOf(100, 0.9))), "", "pace of the process"},
		"a fair link":              {windowOf(during(20, at(60_000, 4, 0.2))), "", "pace of the source"},
		"its usual bursts":         {windowOf(piece, between, piece, between, piece, between), "", "pace of the sink"},
		"narrow rows that crawl":   {windowOf(during(20, at(12_000, 0.003, 4), rowsOf(8, 0.02))), "sink-slow", "1,333 times as long"},
		"wide rows that crawl":     {windowOf(during(20, at(5, 0.02, 4), rowsOf(mebibyte, 0.05))), "sink-slow", "200 times as long"},
		"wide rows on a thin link": {windowOf(during(20, at(5, 4, 0.3), rowsOf(mebibyte, 0.05))), "source-slow", "13 times as long"},
		"both sides far away":      {windowOf(during(20, at(900, 4, 3))), "source-slow", "next to nothing to do"},
		"a lost rate":              {windowOf(during(30, fastCopy), during(10, at(25_000, 0.1, 4))), "sink-slow", "200,000 rows/s before"},
		"a regained rate":          {windowOf(during(100, cloggedCopy), during(10, at(30_000, 0.2, 4))), "", "30,000 rows/s"},
		"another task's CPU":       {windowOf(during(20, at(200, 4, 0.01), onServer)), "source-slow", "400 times as long"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.window, c.cause, c.words) })
	}
	// Neither side stands out, and the CPU time proves nothing, so there is no finding. That is not health.
	if got := expect(t, windowOf(during(20, at(900, 4, 3), onServer)), "", "900 rows/s"); strings.Contains(got.Verdict, "Nothing is wrong") {
		t.Error(got.Verdict)
	}
}

func TestALockDuringAReloadIsTheOnlyCause(t *testing.T) {
	stuck := copies(metrics.ImportWork{Writing: 4})
	if got := expect(t, windowOf(during(9, stuck, besideStream, longLock)), "sink-lock-wait"); len(got.Findings) != 2 || !got.Pref.SinkBlock {
		t.Errorf("got %+v", got)
	}
	if got := expect(t, windowOf(during(90, stuck, longLock), during(6, fastCopy)), "sink-lock-wait", "cause was"); len(got.Findings) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestImportSkew(t *testing.T) {
	oneReader := copies(metrics.ImportWork{Rows: 100_000, Reading: 0.9, Held: 0.1, Writing: 0.8})
	keyless := func(x *sample) { x.Import.Tables[0].Unsplit = metrics.UnsplitNoKey }
	last := func(x *sample) { x.Import.Done = 7 }
	nearlyDone := func(x *sample) { x.Import.Tables[0].Estimate = 200_000 }
	expect(t, windowOf(during(5, oneReader, keyless, last)), "import-skew", "shop.orders", "no key", "7 other tables", "100 s more")
	expect(t, windowOf(during(5, starvedCopy, keyless, last)), "import-skew", "source-slow", "no write has finished for 5.0 s")
	expect(t, windowOf(during(5, starvedCopy, keyless)), "source-slow", "import-skew")
	expect(t, windowOf(during(5, cloggedCopy, keyless, last)), "sink-slow")
	expect(t, windowOf(during(5, oneReader, keyless, last, nearlyDone)), "")
	expect(t, windowOf(during(5, oneReader, last)), "")
}

func TestTableReloading(t *testing.T) {
	got := expect(t, windowOf(during(6, starvedCopy, besideStream)), "table-reloading", "shop.orders is 6.0 s behind", "source-slow")
	if got.Bottleneck != sideSource || strings.Contains(got.Verdict, "keeping up") {
		t.Errorf("%s: %s", got.Bottleneck, got.Verdict)
	}
	expect(t, windowOf(during(6, fastCopy, besideStream)), "table-reloading", "pace of the sink")
	expect(t, windowOf(during(6, besideStream)), "table-reloading", "catching up")
	expect(t, windowOf(during(6, fastCopy, besideStream, longLock)), "sink-lock-wait", "table-reloading")
	expect(t, windowOf(during(30, fastCopy, besideStream), during(5)), "table-reloading", "earlier", "was up to 30 s behind")
	expect(t, windowOf(during(3, fastCopy, besideStream), during(5)), "")
}

func TestASinkThatIsDownIsBlamed(t *testing.T) {
	down := func(x *sample) {
		total := x.Latency.Total + 1
		x.State, x.Down, x.Latency = metrics.Disconnected, metrics.SideSink, metrics.Latency{Total: total, Sink: total}
		x.Source, x.Sink = metrics.SourceSample{}, metrics.SinkSample{}
	}
	if got := expect(t, windowOf(during(30, down)), "errors", "cannot connect to its sink"); got.Bottleneck != sideSink || !got.Pref.SinkBlock {
		t.Errorf("got %+v", got)
	}
}
