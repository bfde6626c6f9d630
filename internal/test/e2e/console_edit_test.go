package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

const (
	formToken    = "a-token-for-the-forms"
	formPassword = "p@ss:w/rd%41 #'hunter2"
	// everythingKept is an expression for all that a page shows or has stored.
	everythingKept = `JSON.stringify([{...sessionStorage}, {...localStorage}, document.body.innerText, document.querySelector("textarea")?.value])`
)

func (b *browser) signIn(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	b.fill("[name=token]", formToken+"\r")
	b.expectComplaint("status of 401")
	b.sees("#sign-out", "Sign out")
}

// pressToSee presses a button within an area, and waits for the text that must result.
func (b *browser) pressToSee(area, label, selector, text string) {
	b.t.Helper()
	b.press(area, label)
	b.sees(selector, text)
}

func (b *browser) holds(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%s)?.value.includes(%s)", scriptString(selector), scriptString(text)))
}

func (b *browser) keepsNoSecret() {
	b.t.Helper()
	if kept := evaluate[string](b, everythingKept); strings.Contains(kept, "hunter2") {
		b.t.Fatalf("the browser shows or stores a secret: %s", kept)
	}
}

// editFile replaces a part of the task file.
func (b *browser) editFile(old, replacement string) {
	b.t.Helper()
	b.holds("textarea", old)
	b.await(fmt.Sprintf(`(file => (file.focus(), file.setSelectionRange(file.value.indexOf(%[1]s), file.value.indexOf(%[1]s) + %[1]s.length),
		document.execCommand("insertText", false, %[2]s)))(document.querySelector("textarea"))`, scriptString(old), scriptString(replacement)))
}

func (b *browser) answer(value, verb string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(radio => radio && (radio.click(), true))(document.querySelector("dialog [value=%s]"))`, value))
	b.press("dialog", verb)
}

// createTask submits the form, past any warnings.
func (b *browser) createTask(name, checkpoint string) {
	b.t.Helper()
	b.press("main", "Check and create")
	if checkpoint != "" {
		b.answer(checkpoint, "Go on")
	}
	b.await(`document.querySelector("dialog:not(:has(input)) button[value=yes]")?.click() || location.hash.includes("/` + name + `/")`)
}

func TestConsoleMakesEditsAndRetiresTasks(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	alone := startServer(t, "--token", formToken)
	b.signIn(alone.url)
	b.usesTheForm(alone)
	b.editsAndRemoves(alone)

	b.pressToSee(".top", "Sign out", "h1", "needs a token")
	b.expectComplaint("status of 401")
	b.await("sessionStorage.length === 0")

	node := startCluster(t, 1, "--token", formToken).nodes[0]
	b.signIn(node.url)
	b.editsAndRemoves(node.server)
	b.do(chromedp.Navigate("about:blank")) // the servers end before the browser does
}

// newGuardedSource returns a database, and its URL for an account that has a password.
func newGuardedSource(t *testing.T, script string) (database, string) {
	source := newSource(t, "mariadb", script)
	source.exec(t, "CREATE USER {db} IDENTIFIED BY '"+strings.ReplaceAll(formPassword, "'", "''")+"'; GRANT ALL ON *.* TO {db}")
	return source, source.urlAs(source.Name, formPassword)
}

func (b *browser) usesTheForm(s *server) {
	t := b.t
	source, sourceURL := newGuardedSource(t, oneTable)
	sink := newSink(t, "mariadb", "")
	name := source.Name
	b.do(chromedp.Navigate(s.url + "/#/new"))
	b.sees("[name=sink-type]", "SQLite")
	b.fill("[name=name]", "not a name")
	b.fill("[name=source]", sourceURL)
	b.fill("[name=sink]", sink.url()+"\r")
	b.sees(".notice.bad", "Name: it must have")
	b.expectComplaint("status of 400")
	b.holds("[name=source-password][type=password]", formPassword)
	b.fill("[name=name]", name)
	b.pressToSee("main", "Check only", ".notice.good", "Preflight passed")
	b.fill("[name=exclude]", "x")
	b.await(`!document.querySelector(".outcome").hasChildNodes()`)
	b.fill("[name=exclude]", "\b")

	// A sign-in keeps all of the form.
	b.await(`(sessionStorage.setItem("millrace.token", "expired"), true)`)
	b.press("main", "Check only")
	b.fill("[name=token]", formToken+"\r")
	b.expectComplaint("status of 401")
	b.press("main", "Plan a move")
	b.holds("textarea", "# Moves "+name)

	// A reload keeps all but its secrets.
	b.editFile("sink:", "# the old one was hunter2\nstore: {}\nsink:")
	b.await(`sessionStorage["millrace.draft.new"].includes("store: {}")`)
	b.do(chromedp.Reload())
	b.holds("textarea", "# ***\nstore: {}")
	b.holds("[name=source-user]", source.Name)
	b.keepsNoSecret()
	b.pressToSee("main", "Check only", ".notice.bad", "source.url password is only a mask")
	b.expectComplaint("status of 400")
	b.fill("[name=source-password]", formPassword)
	b.createTask(name, "")
	sink.await(t, "SELECT COUNT(*) FROM t", "2")
	b.sees(".state", "idle")

	b.tab("Cut-over")
	b.pressToSee("main", "Show the SQL", "pre", "Run this on the sink")
	b.await(`(document.querySelector("[name=reverse]").checked = true)`)
	b.press("main", "Cut over")
	b.fill("[name=confirmation]", "another\r")
	b.await(`document.querySelector("dialog[open] :invalid")`)
	b.fill("[name=confirmation]", name+"\r")
	b.sees(".notice.good", "It verified 2 rows")
	b.keepsNoSecret()
	b.press("main", "Create this task")
	b.holds("textarea", ":***@")
	b.fill("[name=sink-password]", formPassword)
	b.createTask(evaluate[string](b, `/^name: "?([^"\n]*)/m.exec(document.querySelector("textarea").value)[1]`), "")
	sink.exec(t, "INSERT INTO t VALUES (3, 3)")
	source.await(t, "SELECT COUNT(*) FROM t", "3")
	b.press("main", "Stop")
	b.press("main", "Reset")
	b.pressToSee("dialog", "Reset", ".toast", "starts from nothing")
}

func (b *browser) editsAndRemoves(s *server) {
	t := b.t
	source, sourceURL := newGuardedSource(t, oneTable+"; CREATE TABLE u (id INT, v INT); INSERT INTO u VALUES (1, 1); CREATE TABLE private LIKE t")
	sink := newSink(t, "mariadb", "")
	k := newTaskFrom(t, sourceURL, sink).set("source.exclude", "private,u")
	submit := func() { s.submit(t, k, "--token", formToken).expectExit(t, 0) }
	submit()
	sink.await(t, "SELECT COUNT(*) FROM t", "2")
	b.do(chromedp.Navigate(s.url + "/#/tasks/" + k.name + "/edit"))
	b.holds("textarea", ":***@")
	b.keepsNoSecret()

	b.editFile(":***@127.0.0.1", ":***@localhost")
	b.pressToSee("main", "Review changes", ".notice.bad", "was stored for another address")
	b.expectComplaint("status of 400")
	b.editFile("@localhost", "@127.0.0.1")

	k.set("sink.workerNum", 3)
	submit()
	b.editFile("private,u", "private")
	b.pressToSee("main", "Review changes", ".notice.bad", "someone else has changed its file")
	b.expectComplaint("status of 409")
	b.press("main", "Discard edits")
	b.holds("textarea", "workerNum")
	b.editFile("private,u", "private")
	b.editFile("{", "# the old one was hunter2\n{")
	b.pressToSee("main", "Review changes", "dialog del", "private,u")
	b.await(`/# \*\*\*[^]*private/.test([...document.querySelectorAll("dialog ins")].map(line => line.innerText))`)
	b.pressToSee("dialog", "Apply", ".toast", "Saved")
	b.holds("textarea", "# ***1\n{")
	b.sees("main", "Comments are hidden")
	b.keepsNoSecret()
	sink.await(t, "SELECT COUNT(*) FROM u", "1")
	sink.expect(t, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'private'", "0")
	b.sees(".state", "idle")

	// Another sink whose tables are empty is filled, although the checkpoint is kept.
	old := sink
	sink = newSink(t, "mariadb", "CREATE TABLE t LIKE "+old.Name+".t; CREATE TABLE u LIKE "+old.Name+".u")
	b.editFile(old.url(), sink.url())
	b.press("main", "Review changes")
	b.answer("keep", "Go on")
	b.press("dialog", "Apply")
	sink.await(t, "SELECT (SELECT COUNT(*) FROM t) + (SELECT COUNT(*) FROM u)", "3")
	b.await(`!document.querySelector("main [aria-busy]")`)
	b.sees(".state", "idle")

	// A task that is made again fills an emptied table, although it keeps its checkpoint.
	file := evaluate[string](b, `document.querySelector("textarea").value`)
	makeAgain := func(checkpoint string) {
		b.press("main", "New task")
		b.holds("textarea", "mode")
		b.editFile(evaluate[string](b, `document.querySelector("textarea").value`), file)
		b.fill("[name=source-password]", formPassword)
		b.createTask(k.name, checkpoint)
	}
	b.press("main", "Remove")
	b.answer("keep", "Remove")
	b.sees(".toast", "kept its checkpoint")
	sink.exec(t, "DELETE FROM t")
	makeAgain("keep")
	b.sees(".toast", "imports again the tables that are empty in the sink: "+source.Name+".t.")
	sink.await(t, "SELECT COUNT(*) FROM t", "2")

	b.press("main", "Remove")
	b.answer("forget", "Remove")
	b.sees(".toast", "forgot its checkpoint")
	sink.exec(t, "DROP TABLE t, u")
	makeAgain("")
	sink.await(t, "SELECT (SELECT COUNT(*) FROM t) + (SELECT COUNT(*) FROM u)", "3")
}
