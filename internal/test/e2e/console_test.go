package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/internal/test/testserver"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// farAway returns a URL that reaches the database through a proxy that delays every request.
func farAway(t *testing.T, d database, delay time.Duration) string {
	return strings.Replace(d.url(), d.Server.Addr(), testserver.NewLink(t, d.Server.Addr(), delay).Address, 1)
}

// placeOrders adds 400 rows a second until it is stopped.
func placeOrders(t *testing.T, source database) (stop func()) {
	db, err := source.Server.Open(source.Name)
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		defer db.Close()
		for ticks := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-ticks:
			}
			if _, err := db.Exec(strings.Repeat("INSERT INTO orders (total) VALUES (1);", 20)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); writing.Wait() })
	t.Cleanup(stop)
	return stop
}

func (b *browser) tab(label string) {
	b.t.Helper()
	b.pressToSee(".tabs", label, ".tabs [aria-current]", label)
}

func (b *browser) setSetting(name, value string) {
	b.t.Helper()
	row := fmt.Sprintf("tr[data-key=%q]", name)
	b.fill(row+" input", value+"\r")
	b.sees(row, "by an operator")
}

// shownLatency is an expression for the seconds that the Latency tile shows.
const shownLatency = `(([amount, unit]) => amount * {"µs": 1e-6, ms: 1e-3, s: 1, min: 60}[unit])(
	(document.querySelector('.tile[data-key="Latency"] .figure')?.innerText ?? "").split(" "))`

func TestConsoleCreatesATaskAndCuresItsDelay(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, total INT);
		INSERT INTO orders (total) SELECT n FROM `+numbers(5000))
	sink := newSink(t, "mariadb", "")
	sinkURL := farAway(t, sink, 20*time.Millisecond)
	address := startServer(t).url
	b := newBrowser(t)
	b.do(chromedp.Navigate(address))
	b.sees(".empty", "No tasks yet")

	b.press("main", "New task")
	b.fill("[name=name]", "far")
	b.fill("[name=source]", source.urlAs("nobody", "wrong"))
	b.fill("[name=sink]", sinkURL)
	b.pressToSee("main", "Check and create", ".notice.bad", "Fix:")
	b.fill("[name=source]", source.url())
	// The cap holds the import until it has been seen.
	b.do(chromedp.Focus("textarea"), chromedp.KeyEvent(kb.End, chromedp.KeyModifiers(chromedp.ModifierCtrl)),
		chromedp.KeyEvent("coordinator: {throttleRps: 30, autoTune: false}\rsource.sliceBatchSize: 50"))
	b.press("main", "Check and create")
	b.await(`document.querySelector("dialog button[value=yes]")?.click() || location.hash.includes("/far/")`)

	b.sees(".state", "importing")
	b.sees("[data-key=Import]", "0 of 1 table done")
	b.sees(".tile[data-key=Backlog]", "besides the import")
	b.await(`document.querySelector("[data-key=Import] progress")?.value > 0`)
	b.tab("Settings")
	b.pressToSee(`tr[data-key="coordinator.throttleRps"]`, "Unpin", ".state", "idle")

	// The fault: one worker, with small writes, far from the sink.
	b.setSetting("sink.workerNum", "1")
	b.setSetting("coordinator.shuffleMinBatchSize", "4")
	b.setSetting("coordinator.shuffleMaxBatchSize", "4")
	b.tab("Running Information")
	b.sees("[data-key=Import]", "1 of 1 table done")
	b.press(".segments", "2m")
	stop := placeOrders(t, source)
	b.await(shownLatency + " > 5")
	b.sees(".stage.bottleneck", "Writers")

	b.dragOver(0.6, 0.99)
	b.sees("h2", "Selected window")
	finding := ".finding[data-key=sink-workers-saturated]"
	b.sees(finding, "round trip")
	b.sees(finding, "sink.workerNum 1 →")
	b.pressToSee(finding, "Apply", ".toast", "Applied")
	b.sees("[data-key^=Marks] tr:has(.mark-set)", "sink.workerNum")

	b.tab("Running Information")
	b.await(shownLatency + " < 1") // while the load goes on
	stop()
	eventually(t, func() error { return sink.differsFrom(source) })
}

func TestConsoleShowsTextAsTextOnEveryPage(t *testing.T) {
	t.Parallel()
	const markup, token = "<img src=x onerror=alert(1)>", "a-token-for-the-console"
	table := "`" + markup + "`"
	schema := "CREATE TABLE " + table + " (id INT PRIMARY KEY, name VARCHAR(40), big BIGINT DEFAULT 9007199254740993);"
	source := newSource(t, "mariadb", schema+"INSERT INTO "+table+" (id, name) VALUES (1, 'a'), (2, '"+markup+"')")
	sink := newSink(t, "mariadb", strings.Replace(schema, "(40)", "(5)", 1))
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	server := startServer(t, "--token-file", tokenFile)
	b := newBrowser(t)
	seesAsText := func(selector string) {
		t.Helper()
		b.sees(selector, markup)
		if evaluate[bool](b, `document.querySelector("main img") !== null`) {
			t.Fatalf("%s: text has become an element", selector)
		}
	}

	b.do(chromedp.Navigate(server.url + "/#/new"))
	// The sign-in form stays when the address changes, as it does with the back button.
	b.await(`document.querySelector(".sign-in") && (performance.clearResourceTimings(), location.hash = "#/new?again")`)
	b.await(`performance.getEntriesByType("resource").some(e => e.name.endsWith("/server"))`)
	b.fill("[name=token]", "wrong\r")
	b.sees(".notice", "refused that token")
	b.expectComplaint("status of 401")
	b.fill("[name=token]", token+"\r")
	b.fill("textarea", fmt.Sprintf("{name: odd, badRows: keep, source.url: %q, sink.url: %q}", source.url(), sink.url()))
	b.press("main", "Check and create")
	b.await(`document.querySelector("dialog button[value=yes]")?.click() || location.hash.includes("/odd/")`)
	seesAsText("[data-key=Import]")

	b.tab("Bad rows")
	seesAsText("td")
	b.press("td", "Values")
	seesAsText("pre")
	b.sees("pre", "9007199254740993") // which a JavaScript number would round
	sink.exec(t, "ALTER TABLE "+table+" MODIFY name VARCHAR(40)")
	b.pressToSee("td", "Replay", ".toast", "Replayed 1 row")
	sink.expect(t, "SELECT name FROM "+table+" WHERE id = 2", markup)

	sink.exec(t, "DELETE FROM "+table+" WHERE id = 1")
	b.tab("Verify")
	b.pressToSee("main", "Compare", ".notice", "1 different row")
	seesAsText("[data-key='Rows that differ']")
	b.press("main", "Compare and repair")
	b.pressToSee("dialog", "Repair", ".notice", "identical")

	b.tab("Logs")
	b.fill("[name=q]", "onerror\r")
	b.await(`[...document.querySelectorAll("td.log")].every(line => line.innerText.includes("onerror"))`)
	b.do(chromedp.Reload()) // the link holds the search, and the tab the token
	seesAsText("td.log")
	b.await(`document.querySelector("[name=q]").value === "onerror"`)

	b.tab("Failover")
	b.sees(".empty", "No failovers")
	b.tab("Diagnosis")
	b.press("main", "Choose window")
	b.pressToSee(".popover[open]", "Show", "h2", "Selected window")

	// A refresh shows the pause, and leaves alone what is being typed.
	b.tab("Settings")
	workers := `tr[data-key="sink.workerNum"] input`
	b.fill(workers, "7")
	b.await(`([...document.querySelectorAll("button")].find(e => e.innerText === "Pause").click(), true)`)
	b.sees(".state", "paused")
	b.do(chromedp.KeyEvent("\r"))
	b.sees(".toast", "Set sink.workerNum to 7")
	b.press("main", "Resume")
	b.pressToSee("main", "Stop", ".state", "stopped")
	b.pressToSee("main", "Start", ".state", "idle")

	server.kill()
	b.sees(".notice", "The server does not answer")
	server.launch(t)
	b.await(`!document.querySelector(".notice.bad")`)
	b.expectComplaint("net::ERR_")
	b.tab("Failover")
	b.sees("td", "was killed")

	background := `getComputedStyle(document.body).backgroundColor`
	light := evaluate[string](b, background)
	b.press(".top", "Dark theme")
	b.await(background + " !== " + scriptString(light))

	b.pressToSee("h1", "Tasks", "tr[data-key=odd]", "idle")
	b.press("main", "odd")
	b.press("main", "Remove")
	b.pressToSee("dialog", "Remove", ".empty", "No tasks yet")
}

func TestConsoleOfASingleRunOffersOnlyWhatItCanDo(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE item (id INT PRIMARY KEY); INSERT INTO item VALUES (1)")
	sink := newSink(t, "mariadb", "")
	task, address := newTask(t, source, sink), freeAddress(t)
	task.awaitState(t, task.start(t, "run", "--listen", address), "idle")
	b := newBrowser(t)
	lacks := func(labels string) {
		t.Helper()
		if evaluate[bool](b, "/"+labels+"/.test(document.body.innerText)") {
			t.Fatalf("the page offers one of %s", labels)
		}
	}

	b.do(chromedp.Navigate("http://" + address))
	b.sees("td", task.name)
	lacks("New task")
	b.pressToSee("main", task.name, ".stage", "Writers")
	lacks("Stop|Remove")

	sink.exec(t, "DELETE FROM item")
	b.press("main", "Resync")
	b.fill("dialog input", "item\r")
	sink.await(t, "SELECT id FROM item", "1")
}
