package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

const (
	// awkwardTable is markup, a list, a query and a glob. As a glob it matches lookalikeTable too.
	awkwardTable   = `sale*, <b>"é"?#&`
	lookalikeTable = `sales, <b>"é"!#&`
)

// busyShop is a task of 30 tables on a server, with a browser on its console.
type busyShop struct {
	*browser
	server       *server
	source, sink database
}

// TestConsoleOfABusyShop tests the Tables page and the layout of every page, which share a task that is slow to set up.
func TestConsoleOfABusyShop(t *testing.T) {
	t.Parallel()
	shop := openBusyShop(t)
	shop.actsOnOneTable()
	shop.holdsTheFocusedRow()
	placeOrders(t, shop.source)
	shop.showsTheBusiestTable()
	shop.listsThousandsOfTables()
	shop.fallsBehind()
	shop.fitsEveryScreen()
	shop.showsNoTrafficOnceStopped()
}

// openBusyShop imports the tables, with one bad row, and has one failover.
func openBusyShop(t *testing.T) busyShop {
	const customers = "CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(%d));"
	schema := fmt.Sprintf(customers, 80) + `INSERT INTO customers VALUES (1, 'Acme'), (2, 'Northern Lights Trading Company');
		CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, total INT);
		CREATE TABLE order_items (id INT AUTO_INCREMENT PRIMARY KEY, order_id INT);`
	quiet := append(strings.Fields(`addresses brands carriers carts categories coupons currencies gift_cards invoices
		loyalty_programme_membership_tier_history_archive payments prices products refunds returns reviews sessions shipments
		stock stores suppliers tags tax_rates warehouses wishlists`), awkwardTable, lookalikeTable)
	for i, name := range quiet {
		schema += fmt.Sprintf("CREATE TABLE `%s` (id INT PRIMARY KEY) SELECT seq AS id FROM seq_1_to_%d;", name, 1+i*37%200)
	}
	source := newSource(t, "mariadb", schema)
	source.exec(t, `CREATE TRIGGER items AFTER INSERT ON orders FOR EACH ROW
		INSERT INTO order_items (order_id) VALUES (NEW.id), (NEW.id), (NEW.id)`)
	sink := newSink(t, "mariadb", fmt.Sprintf(customers, 20))
	task := newTask(t, source, sink).set("name", "shop").set("badRows", "keep")
	task.set("sink.url", farAway(t, sink, 5*time.Millisecond))

	server := startServer(t)
	server.submit(t, task).expectExit(t, 0)
	server.awaitState(t, "shop", "idle")
	server.kill()
	server.launch(t)
	server.awaitState(t, "shop", "idle")
	b := newBrowser(t)
	b.do(chromedp.Navigate(server.url + "/#/tasks/shop/tables"))
	b.sees(".tables h2", "30 tables: 30 streaming")
	return busyShop{b, server, source, sink}
}

// fallsBehind leaves the task one worker with small writes, which cannot keep up with the orders.
func (s busyShop) fallsBehind() {
	s.server.do(s.t, "set", "shop", "sink.workerNum=1", "coordinator.shuffleMinBatchSize=4", "coordinator.shuffleMaxBatchSize=4").
		expectExit(s.t, 0)
}

// tableCell is an expression for a cell's text in a row of the Tables page, counted from 1.
func tableCell(row int, column string) string {
	return fmt.Sprintf(`document.querySelector('.tables tbody tr:nth-child(%d) [data-label=%q]')?.innerText`, row, column)
}

func (s busyShop) awaitTableAt(row int, table string) {
	s.t.Helper()
	s.await(tableCell(row, "Table") + " === " + scriptString(s.source.Name+"."+table))
}

func (s busyShop) actsOnOneTable() {
	s.sink.exec(s.t, "INSERT INTO `"+awkwardTable+"` VALUES (-1); INSERT INTO `"+lookalikeTable+"` VALUES (-1)")
	strays := func(table string) string { return "SELECT COUNT(*) FROM `" + table + "` WHERE id < 0" }
	s.fill("[type=search]", "SALE*")
	s.awaitTableAt(1, awkwardTable)
	s.await(`document.querySelectorAll(".tables tbody tr").length === 1 && !document.querySelector("main b")`)

	s.press(".tables tbody", "Resync")
	s.press("dialog", "Resync")
	s.sees(".toast", awkwardTable+" again")
	s.sink.await(s.t, strays(awkwardTable), "0")
	s.sink.expect(s.t, strays(lookalikeTable), "1")
	s.sees(".tables tbody", "done, 126 rows")
	s.sees(".tables tbody", "streaming") // verify skips a table that is still reloading

	s.press(".tables tbody", "Verify")
	s.press("main", "Compare")
	s.sees(".notice", "126 rows in 1 table: source and sink are identical")
	s.fill("main input", "sale*, customers\r")
	s.sees("[data-key='Rows that differ']", lookalikeTable)
}

func (s busyShop) showsTheBusiestTable() {
	s.visit("#/tasks/shop/tables")
	s.awaitTableAt(1, "order_items")
	s.awaitTableAt(2, "orders")
	s.await("parseFloat(" + tableCell(1, "Share of the traffic") + ") > 60")
	s.await(tableCell(30, "Rows/s") + " === '0'")

	s.press(".tables thead", "Table")
	s.awaitTableAt(1, "addresses")
	s.press(".tables thead", "Table")
	s.awaitTableAt(1, "wishlists")
	s.awaitUpdate()
	s.awaitTableAt(1, "wishlists")
	s.await(`document.activeElement.closest("[aria-sort=descending]")?.innerText === "Table"`)
}

// holdsTheFocusedRow has another table overtake the one that the keyboard is on.
func (s busyShop) holdsTheFocusedRow() {
	s.visit("#/tasks/shop/tables?sort=rows")
	s.source.exec(s.t, "INSERT INTO brands SELECT 1000 + seq FROM seq_1_to_200")
	s.awaitTableAt(1, "brands")
	s.do(chromedp.Focus(".tables tbody tr:first-child a"), chromedp.KeyEvent("\t"))
	s.source.exec(s.t, "INSERT INTO tags SELECT 1000 + seq FROM seq_1_to_500")
	s.sees(`tr[data-key$=".tags"] [data-label="Rows applied"]`, "500")
	s.await(`document.activeElement.matches("tr:first-child button")`)
	s.await("(document.activeElement.blur(), true)")
	s.awaitTableAt(1, "tags")
}

// awaitUpdate waits for the Tables page to show newer figures.
func (s busyShop) awaitUpdate() {
	s.t.Helper()
	const applied = `document.querySelector('tr[data-key$=".orders"] [data-label="Rows applied"]').innerText`
	s.await(applied + " !== " + scriptString(evaluate[string](s.browser, applied)))
}

// listsThousandsOfTables adds 5,000 tables to each status as it reaches the page, since real ones take minutes to create.
func (s busyShop) listsThousandsOfTables() {
	s.visit("#/tasks/shop/tables")
	s.await(`window.fetch = (real => async (path, options) => {
		const reply = await real(path, options);
		if (!path.endsWith("/tasks/shop")) return reply;
		const status = await reply.json();
		for (let i = 1; i <= 5000; i++)
			status.tables.push({table: "tenant.t" + i, state: i === 4321 ? "blocked" : "streaming", rowsApplied: 0, latencySeconds: 0});
		return Response.json(status);
	})(window.fetch)`)
	s.sees(".tables h2", "5,030 tables: 1 blocked")
	s.await(tableCell(1, "Table") + " === 'tenant.t4321'")
	s.awaitTableAt(2, "order_items")
	s.await(`document.querySelectorAll(".tables tbody tr").length === 100`)
	s.fill("[type=search]", "tenant")
	s.press(".pager", "Next")
	s.sees(".pager", "101 to 200 of 5,000")
	s.await(tableCell(1, "Table") + " === 'tenant.t100'")
	s.do(chromedp.Reload())
	s.sees(".empty", "No table matches") // the link has kept the filter
}

func (s busyShop) showsNoTrafficOnceStopped() {
	s.server.do(s.t, "set", "shop", "sink.workerNum=16", "coordinator.shuffleMaxBatchSize=500").expectExit(s.t, 0)
	s.server.do(s.t, "stop", "shop").expectExit(s.t, 0)
	s.visit("#/tasks/shop/tables")
	s.sees(".tables h2", "30 tables: 30 stopped")
	s.awaitTableAt(1, "order_items")
	s.await(tableCell(1, "Rows/s") + " === '–' && " + tableCell(1, "Latency") + " === '–'")
	s.saveScreenshot("tables-stopped")
	s.tab("Running Information")
	s.sees(".tile[data-key=Backlog]", "not measured")
}
