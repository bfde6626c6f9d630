package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// operator works on one server through the console, and through the command line where that makes the same report.
type operator struct {
	*browser
	server *server
}

func TestConsoleReportsOnlyWhatHappened(t *testing.T) {
	t.Parallel()
	o := operator{newBrowser(t), startServer(t)}
	o.do(chromedp.Navigate(o.server.url))
	o.await(`(window.toasts = [], new MutationObserver(() => toasts.push(document.querySelector("#toasts .notice")?.innerText ?? ""))
		.observe(document.getElementById("toasts"), {childList: true}), true)`)

	// A pause waits ten seconds for its writes, so other steps run meanwhile.
	endPause := o.pauseWithAWriteInFlight()
	o.stopAndStartAFailedTask()
	o.resetAFailedTask(o.startAFinishedTask())
	k, sink := o.settleBadRows()
	o.pressTwice(k)
	o.setARefusedValue(k)
	endPause()
	o.cutOverUnattended()
	o.verify(k, sink)
	o.loseTheServer(k)
}

// run submits a task, and waits for its import.
func (o operator) run(schema string, keys map[string]any) (*task, database) {
	o.t.Helper()
	sink := newSink(o.t, "mariadb", "")
	k := newTask(o.t, newSource(o.t, "mariadb", schema), sink)
	for key, value := range keys {
		k.set(key, value)
	}
	o.server.submit(o.t, k).expectExit(o.t, 0)
	k.awaitSame(o.t, o.server.process)
	return k, sink
}

func (o operator) open(k *task, page string) {
	o.t.Helper()
	o.await("location.hash = " + scriptString("#/tasks/"+k.name+"/"+page))
	o.sees("h1", k.name)
}

func (o operator) toasted(text string) {
	o.t.Helper()
	o.await("toasts.some(toast => toast.includes(" + scriptString(text) + "))")
}

func (o operator) neverToasted(text string) {
	o.t.Helper()
	if all := evaluate[string](o.browser, `toasts.join("\n")`); strings.Contains(all, text) {
		o.t.Errorf("the console has said %q:\n%s", text, all)
	}
}

func (o operator) pauseWithAWriteInFlight() (end func()) {
	k, sink := o.run(oneTable, nil)
	o.server.awaitState(o.t, k.name, "streaming", "idle")
	_, release := sink.hold(o.t, "BEGIN; SELECT * FROM t FOR UPDATE")
	k.source.exec(o.t, "UPDATE t SET v = 7")
	o.server.await(o.t, func() error {
		status, err := o.server.status(k.name)
		if err == nil && status.Latency.Sink < 0.2 {
			err = errors.New("no write waits yet")
		}
		return err
	})
	o.open(k, "failover")
	o.press("main", "Pause")
	o.sees(".notice", "Not paused yet")
	return func() {
		o.toasted(k.name + " starts no more writes, but some are still in flight")
		o.neverToasted("Paused " + k.name + ".")
		release()
		o.server.awaitState(o.t, k.name, "paused")
	}
}

func (o operator) stopAndStartAFailedTask() {
	t := o.t
	k, sink := o.run(oneTable, nil)
	sink.exec(t, "ALTER TABLE t MODIFY v TINYINT")
	k.source.exec(t, "INSERT INTO t VALUES (3, 300)")
	o.open(k, "failover")
	o.sees(".notice.bad", "tries it again until you stop it")
	o.press("main", "Stop")
	o.sees("button[data-key=run]", "Start")
	o.press("main", "Pause")
	o.toasted(k.name + " is not running. Its next run starts paused")
	o.press("main", "Resume")
	o.toasted(k.name + " is no longer paused, but it is not running")

	o.press("main", "Start")
	o.toasted(k.name + " has failed")
	o.server.do(t, "start", k.name).expectExit(t, 1, "has failed", "millrace stop")
	o.neverToasted("Started " + k.name + ".")

	sink.exec(t, "ALTER TABLE t MODIFY v INT; INSERT INTO t VALUES (3, 300)") // a rebuilt table must equal the source's
	o.press(".notice", "Try now")
	o.toasted("Started " + k.name + ".")
	o.server.do(t, "start", k.name).expectExit(t, 0, "was running already")
}

func (o operator) startAFinishedTask() *task {
	schema := oneTable
	for i := range 6 {
		schema += fmt.Sprintf("; CREATE TABLE t%d (id INT PRIMARY KEY) SELECT 1 AS id", i)
	}
	k, _ := o.run(schema, map[string]any{"mode": "full"})
	o.open(k, "failover")
	o.press("main", "Start")
	o.toasted(k.name + " has finished and stopped, after writing 0 rows")
	o.neverToasted("Started " + k.name + ".")
	return k
}

// resetAFailedTask has a finished task fail with an error for each of its tables, which are not empty in the sink.
func (o operator) resetAFailedTask(k *task) {
	o.server.do(o.t, "reset", k.name).expectExit(o.t, 0)
	o.do(chromedp.EmulateViewport(360, 740))
	o.press("main", "Start")
	o.sees(".toast .bad", "it is not empty")
	o.sees(".notice .cause", "it is not empty")
	o.await(`[".toast", ".cause"].every(box => document.querySelector(box).offsetHeight < innerHeight / 3)`)
	o.do(chromedp.EmulateViewport(1360, 900))

	// The back button withdraws a question. The old error has gone as soon as it was asked.
	o.tab("Edit")
	o.press("main", "Reset")
	o.await(`document.querySelector("dialog") && !document.querySelector(".toast")`)
	o.await("(history.back(), true)")
	o.await(`!document.querySelector("dialog")`)
	o.sees(".tabs [aria-current]", "Failover")
	o.press("main", "Reset")
	o.press("dialog", "Reset")
	o.toasted("Reset " + k.name)
	o.sees("button[data-key=run]", "Start")

	// The tables share one notice, and a refusal reaches an operator who has left the form.
	o.tab("Edit")
	o.editFile("full", "full+incremental")
	o.press("main", "Review changes")
	o.sees(".outcome .bad", "t4, sink table t5: it is not empty")
	o.await(`document.querySelectorAll(".outcome .bad").length === 1`)
	o.await(`(document.querySelector("main form").requestSubmit(), document.querySelector("main form").remove(), true)`)
	o.toasted("sink table t5: it is not empty")

	o.open(k, "failover")
	o.server.do(o.t, "remove", k.name).expectExit(o.t, 0)
	o.sees(".empty", "no such task")
	o.await(`!document.querySelector("button[data-key=run], .state")`)
	o.await(`location.hash = "#/"`)
	o.sees("h1", "Tasks")
	o.sees("main a", "New task")
	o.expectComplaint("status of 404")
}

// cutOverUnattended reloads the page during a cut-over, as a phone does that has gone to sleep.
func (o operator) cutOverUnattended() {
	t := o.t
	k, sink := o.run(oneTable, nil)
	// The page gets the answer to a cut-over only when it calls answer.
	const holdAnswers = `window.fetch = (real => async (path, options) => {
		const reply = await real(path, options);
		if (path.endsWith("/cutover")) await new Promise(resolve => { window.answer = resolve });
		return reply;
	})(window.fetch)`
	cutOver := func() {
		o.await(holdAnswers)
		o.press("main", "Cut over")
		o.fill("[name=confirmation]", k.name+"\r")
		o.sees(".outcome", "Cutting over")
		o.tab("Failover")
	}
	wayBacks := "SELECT COUNT(*) FROM _millrace.tables WHERE task LIKE '%" + k.name + "-back%'"
	o.open(k, "cutover")
	o.await(`(box => box && (box.checked = true))(document.querySelector("[name=reverse]"))`)
	cutOver()
	o.tab("Cut-over")
	o.sees(".outcome", "Cutting over")
	o.server.await(t, func() error {
		if taken, _ := filepath.Glob(filepath.Join(o.server.dir, "state", k.name, "requests", "*.taken")); taken != nil {
			return nil
		}
		return k.source.answers(wayBacks, "1")
	})
	o.do(chromedp.Reload())
	o.sees(".outcome .warn", "The answer to your cut-over was lost")

	// After this write, a way back that the server had not started would be refused.
	k.source.await(t, wayBacks, "1")
	o.sees(".state", "stopped")
	sink.exec(t, "INSERT INTO t VALUES (3, 3)")
	cutOver()
	o.await("window.answer && (answer(), true)")
	o.sees(".toast", "The cut-over of "+k.name+" has ended")
	o.do(chromedp.Reload())
	o.tab("Cut-over")
	o.sees(".notice.good", "Point the application at the sink")
	o.sees("[data-key='The way back']", k.name+"-back")

	o.press("main", "Start")
	o.sees(".notice .cause", "start over: “Reset”")
	o.press("main", "Stop")
	o.sees("button[data-key=run]", "Start")
}

// settleBadRows leaves a task whose sink refuses two rows of table t.
func (o operator) settleBadRows() (*task, database) {
	t := o.t
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1);"+oneTable+", (3, 300), (4, 400)")
	sink := newSink(t, "mariadb", "CREATE TABLE t (id INT PRIMARY KEY, v TINYINT)")
	k := newTask(t, source, sink).set("badRows", "keep")
	o.server.submit(t, k).expectExit(t, 0)
	o.server.await(t, func() error {
		status, err := o.server.status(k.name)
		if err == nil && status.BadRows < 2 {
			err = errors.New("the rows are not set aside yet")
		}
		return err
	})
	o.open(k, "bad-rows")
	// Another operator drops the row that this page still offers to replay.
	o.await(`window.replay = document.querySelector('tr[data-key="1"] button')`)
	o.server.do(t, "bad-rows", "drop", k.name, "--id", "1").expectExit(t, 0)
	o.await("(replay.click(), true)")
	o.toasted("bad row 1 has been dropped already")
	o.expectComplaint("status of 409")
	o.neverToasted("Replayed")
	o.server.do(t, "bad-rows", "replay", k.name, "--id", "1").expectExit(t, 1, "dropped already")
	o.sees("tbody tr:first-child", "waiting")
	o.sees("tbody tr:last-child", "dropped")
	return k, sink
}

func (o operator) pressTwice(k *task) {
	o.open(k, "failover")
	for _, toggle := range []struct{ key, opposite, state, undone string }{{"pause", "Resume", "paused", "Resumed"}, {"run", "Start", "stopped", "Started"}} {
		// One more click comes as soon as the label has changed, and one later as the second of a double click.
		button := fmt.Sprintf(`document.querySelector("button[data-key=%s]")`, toggle.key)
		o.await(button)
		o.await(fmt.Sprintf(`(button => {
			new MutationObserver((_, watcher) => { watcher.disconnect(); button.click(); }).observe(button, {characterData: true, subtree: true});
			button.click();
			return true;
		})(%s)`, button))
		o.await(fmt.Sprintf("%[1]s.innerText === %[2]q && !%[1]s.ariaBusy", button, toggle.opposite))
		if evaluate[bool](o.browser, fmt.Sprintf(`(%[1]s.dispatchEvent(new MouseEvent("click", {detail: 2})), Boolean(%[1]s.ariaBusy))`, button)) {
			o.t.Errorf("a double click has pressed %s", toggle.opposite)
		}
		o.sees(".state", toggle.state)
		o.neverToasted(toggle.undone + " " + k.name + ".")
		o.press("main", toggle.opposite)
		o.toasted(toggle.undone + " " + k.name + ".")
	}
}

func (o operator) setARefusedValue(k *task) {
	o.open(k, "settings")
	workers := `tr[data-key="sink.workerNum"] input`
	o.fill(workers, "100000\r")
	o.sees(".toast .bad", "sink.workerNum")
	o.expectComplaint("status of 400")
	o.await(fmt.Sprintf("document.querySelector(%s).value < 1000", scriptString(workers)))

	row := `tr[data-key="coordinator.distributed"]`
	choice := fmt.Sprintf("document.querySelector(%s).value", scriptString(row+" select"))
	o.await(choice + ` = "true"`)
	o.press(row, "Set")
	o.sees(".toast .bad", "only a Kafka topic")
	o.expectComplaint("status of 422")
	o.await(choice + ` === "false"`)
	o.server.do(o.t, "set", k.name, "coordinator.distributed=true").expectExit(o.t, 1, "only a Kafka topic", "nothing has changed")
}

func (o operator) verify(k *task, sink database) {
	t := o.t
	_, release := sink.hold(t, "LOCK TABLES t WRITE")
	o.open(k, "verify")
	o.press("main", "Compare")
	o.sees("[data-key=Comparing]", "1 of 2 tables done")
	o.press("main", "Compare")
	o.sees(".toast", "being verified already")
	o.expectComplaint("status of 409")
	o.do(chromedp.Reload())
	o.press("[data-key=Comparing]", "Cancel")
	o.sees(".notice", "was canceled")
	release()

	o.press("main", "Compare")
	o.sees(".notice", "2 different rows")
	o.tab("Logs")
	o.do(chromedp.Reload())
	o.tab("Verify")
	o.sees("[data-key=Tables] tbody tr:first-child", "differs")

	_, release = sink.hold(t, "LOCK TABLES t WRITE")
	o.press("main", "Compare")
	o.sees("[data-key=Comparing]", "tables done")
	o.do(chromedp.Navigate("about:blank"))
	o.server.kill()
	release()
	o.server.launch(t)
	o.do(chromedp.Navigate(o.server.url))
	o.open(k, "verify")
	o.sees(".notice", "cut off by a restart of the server")
	o.await(`document.querySelector("main details").textContent.includes("2 different rows")`)

	o.open(k, "verify?table="+k.source.Name+".a")
	o.await(`document.querySelector("main form input").value.endsWith(".a")`)
	o.press("main", "Compare")
	o.sees(".notice.good", "1 row in 1 table")

	sink.exec(t, "DELETE FROM t WHERE id = 1")
	o.fill("main form input", "t")
	o.press("main", "Compare and repair")
	o.press("dialog", "Repair")
	o.sees(".notice.bad", "the sink refused 2 rows; wrote 1 row")
	o.server.do(t, "verify", k.name, "--repair").expectExit(t, 1, "not repaired", "refused 2 rows", "0 rows written")

	// A later task of that name does not inherit the result.
	o.await(`location.hash = "#/"`)
	o.sees("td", k.name)
	o.server.do(t, "remove", k.name).expectExit(t, 0)
	o.server.submit(t, k).expectExit(t, 0)
	o.open(k, "verify")
	o.sees(".empty", "Not compared yet")
}

func (o operator) loseTheServer(k *task) {
	t := o.t
	o.open(k, "running")
	o.await(`document.querySelector(".state.good")`)
	o.server.kill()
	o.sees(".state", "unknown")
	o.await(`!document.querySelector(".state.good")`)
	o.press("main", "Stop")
	o.sees(".toast", "not known whether your request was carried out")
	o.press(".toast", "×")

	// The server stays down for an hour.
	files, _ := filepath.Glob(filepath.Join(o.server.dir, "state", k.name, "history", "run*.json"))
	if len(files) != 1 {
		t.Fatalf("the run's record is one of %v", files)
	}
	var run map[string]json.RawMessage
	text, err := os.ReadFile(files[0])
	if err = errors.Join(err, json.Unmarshal(text, &run)); err != nil || run["alive"] == nil {
		t.Fatalf("%v: %s", err, text)
	}
	run["alive"], _ = json.Marshal(time.Now().Add(-time.Hour))
	text, _ = json.Marshal(run)
	if err := os.WriteFile(files[0], text, 0o600); err != nil {
		t.Fatal(err)
	}
	o.server.launch(t)
	o.await(`document.querySelector(".state.good") && !document.querySelector(".notice.bad")`)
	o.expectComplaint("net::ERR_")
	o.tab("Failover")
	o.sees("td", "was killed")
	o.press("td", "Logs")
	o.sees("td.log", "the last run did not end cleanly")
}

func TestSetRefusesWhatWouldFailTheNextStart(t *testing.T) {
	t.Parallel()
	// No server listens there, and none is needed.
	k := newTaskFrom(t, "mysql://root@"+freeAddress(t)+"/shop", sqliteFile("copy.db"))
	k.start(t, "set", "coordinator.distributed=true").expectExit(t, 1, "only a Kafka topic", "one writer")
	k.start(t, "set", "coordinator.hotKeyMerge=false").expectExit(t, 0)

	// What was set earlier counts in the preflight of a changed task file.
	k.set("sink.url", "hologres://root@"+freeAddress(t)+"/shop")
	k.start(t, "check").expectExit(t, 1, "transaction whole")
	k.start(t, "set", "coordinator.hotKeyMerge=auto").expectExit(t, 0)
	k.start(t, "set", "coordinator.hotKeyMerge=false").expectExit(t, 1, "transaction whole")
}
