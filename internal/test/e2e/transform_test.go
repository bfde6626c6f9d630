package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

type rule = map[string]any

// eachDispatcher runs a test from MySQL into MySQL, with and without merging.
func eachDispatcher(t *testing.T, script string, rules []rule, test func(t *testing.T, k *task, sink database)) {
	t.Parallel()
	for _, r := range inTurn(t, routes[:2]) {
		t.Run(r.name, func(t *testing.T) {
			k := r.newTask(t, newSource(t, "mysql", script)).set("transforms", rules)
			test(t, k, k.sink.(database))
		})
	}
}

// expectAlike catches up, and checks that a query of the sink gives what another does at the source.
func (k *task) expectAlike(t *testing.T, sinkQuery, sourceQuery string) *process {
	t.Helper()
	run := k.catchUp(t)
	var lines []string
	for _, row := range k.source.Server.Rows(t, k.source.Name, sourceQuery) {
		lines = append(lines, strings.Join(row, " "))
	}
	if err := k.sink.(database).answers(sinkQuery, strings.Join(lines, ", ")); err != nil || lines == nil {
		t.Fatalf("%v\n%s", err, run.tail())
	}
	return run
}

func TestTransformedTableFollowsRowsAndDDL(t *testing.T) {
	const secret = "pepper-and-salt"
	rules := []rule{{
		"tables": "orders", "route": "paid_{table}", "filter": `state == "paid"`,
		"parse": rule{"doc": rule{"city": "varchar(20)"}},
		"add":   rule{"total": "price * qty"},
		"mask": rule{
			"mail": rule{"method": "hash", "secret": secret}, "card": rule{"method": "partial", "keepLast": 2},
		},
		"exclude": []string{"doc", "qty"}, "rename": rule{"id": "no"},
	}}
	eachDispatcher(t, items+`
		CREATE TABLE orders (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, state ENUM('new', 'paid'), price DECIMAL(30,10), qty INT,
			twice INT AS (qty * 2), mail VARCHAR(30) CHARSET latin1 UNIQUE, card CHAR(6) UNIQUE, doc JSON, KEY (qty), KEY (price));
		INSERT INTO orders (id, state, price, qty, mail, card, doc) VALUES
			(1, 'paid', 12345678901234567890.0123456789, 3, 'é@a', '111199', '{"city": "Köln"}'), (2, 'new', 1, 1, 'b@b', '222299', NULL),
			(3, 'paid', 2, NULL, NULL, '333399', '{}'), (18446744073709551610, 'paid', 3, 1, 'd@d', '444499', '{"city": null}');`,
		rules, func(t *testing.T, k *task, sink database) {
			same := func(more string) *process {
				t.Helper()
				return k.expectAlike(t, "SELECT no, price, total, twice, LENGTH(mail), card, city"+more+" FROM paid_orders ORDER BY 1",
					"SELECT id, price, price * qty, twice, IF(mail IS NULL, NULL, 64), CONCAT('****', RIGHT(card, 2)), NULLIF(doc->>'$.city', 'null')"+
						more+" FROM orders WHERE state = 'paid' ORDER BY 1")
			}
			output := same("").output()
			k.source.exec(t, `UPDATE orders SET state = 3 - state WHERE id IN (2, 3); UPDATE orders SET id = 4, qty = 5 WHERE id = 1;
				ALTER TABLE orders ADD a INT NOT NULL DEFAULT 7, ADD b TEXT, ADD KEY (a); UPDATE orders SET b = 'x' WHERE id = 2;
				ALTER TABLE item ADD n INT; UPDATE item SET n = id; DELETE FROM orders WHERE id > 9`)
			if output += same(", a, b").output(); strings.Contains(output, "importing a table again") {
				t.Errorf("added columns took a new copy:\n%s", output)
			}
			sink.expect(t, "SELECT SUM(n) FROM item", "6")
			k.source.exec(t, "ALTER TABLE orders MODIFY qty DECIMAL(5,1); UPDATE orders SET qty = 1.5 WHERE id = 2; CREATE TABLE twin LIKE orders")
			output += same(", a, b").output()
			sink.expect(t, "SELECT COUNT(doc) FROM twin", "0")

			k.set("transforms", []rule{}).refuses(t, "its transforms have changed")
			k.set("transforms", []rule{{"tables": "orders", "filter": "colour == 1"}}).refuses(t, "there is no column colour")
			err := filepath.WalkDir(filepath.Join(k.dir, "state"), func(path string, entry fs.DirEntry, err error) error {
				if err != nil || !entry.Type().IsRegular() {
					return err
				}
				content, err := os.ReadFile(path)
				output += string(content)
				return err
			})
			if err != nil || strings.Contains(output, secret) {
				t.Errorf("the secret is in the output or the state folder (%v)", err)
			}
		})
}

func TestShardsMergeIntoOneTable(t *testing.T) {
	rules := []rule{{"route": "whole", "add": rule{"shard": "$table"}}}
	eachDispatcher(t, `CREATE TABLE a (id INT PRIMARY KEY, u INT UNIQUE); CREATE TABLE b LIKE a;
		INSERT INTO a VALUES (1, 1), (2, 2); INSERT INTO b SELECT * FROM a`, rules, func(t *testing.T, k *task, sink database) {
		const query = "SELECT shard, id, u FROM whole ORDER BY 1, 2"
		union := func(x, y string) string {
			return "SELECT '" + x + "', id, u FROM " + x + " UNION SELECT '" + y + "', id, u FROM " + y + " ORDER BY 1, 2"
		}
		k.set("transforms", []rule{{"route": "whole"}}).refuses(t, "nothing tells their rows apart")
		k.set("transforms", rules).expectAlike(t, query, union("a", "b"))
		k.source.exec(t, `TRUNCATE a; INSERT INTO a VALUES (2, 1); ALTER TABLE a ADD n INT DEFAULT 3; DELETE FROM b WHERE id = 2;
			INSERT INTO b VALUES (5, 5); ALTER TABLE b ADD n INT DEFAULT 3`)
		k.expectAlike(t, query, union("a", "b"))
		sink.expect(t, "SELECT SUM(n) FROM whole", "9")
		k.source.exec(t, "CREATE TABLE c LIKE a; INSERT INTO c VALUES (1, 1, 1); DROP TABLE a")
		k.expectAlike(t, query, union("b", "c"))
		k.source.exec(t, "ALTER TABLE b MODIFY u BIGINT; ALTER TABLE c MODIFY u BIGINT; UPDATE c SET u = 1e12")
		k.expectAlike(t, query, union("b", "c"))
	})
}

func TestSkippedDeletesStayInTheSink(t *testing.T) {
	rules := []rule{{"skip": []string{"delete", "truncate"}}}
	eachDispatcher(t, "CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)", rules,
		func(t *testing.T, k *task, sink database) {
			k.catchUp(t)
			k.source.exec(t, `DELETE FROM t; INSERT INTO t VALUES (3, 1), (2, 7), (4, 4); DELETE FROM t WHERE id = 4; TRUNCATE t`)
			k.catchUp(t)
			// The reload mends a row. It takes nothing from the log, which alone still has row 5.
			sink.exec(t, "DELETE FROM t WHERE id = 1")
			k.source.exec(t, "INSERT INTO t VALUES (5, 5); DELETE FROM t; SET sql_log_bin = 0; INSERT INTO t VALUES (1, 1); SET sql_log_bin = 1")
			k.start(t, "resync", "t").expectExit(t, 0)
			k.catchUp(t)
			k.source.exec(t, "ALTER TABLE t MODIFY u FLOAT")
			k.refuses(t, "would lose the rows")
			sink.expect(t, "SELECT * FROM t ORDER BY id", "1 1, 2 7, 3 1, 4 4, 5 5")
		})
}

func TestCascadesCrossTransforms(t *testing.T) {
	hash := rule{"method": "hash", "secret": "s"}
	rules := []rule{{"tables": "p", "route": "parent", "mask": rule{"id": hash}}, {"tables": "c", "mask": rule{"p": hash}, "filter": "id < 9"}}
	eachDispatcher(t, `CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2);
		CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO c VALUES (1, 1), (2, 2), (9, 2)`, rules, func(t *testing.T, k *task, sink database) {
		k.catchUp(t)
		k.source.exec(t, "DELETE FROM p WHERE id = 1; UPDATE p SET id = 5")
		k.catchUp(t)
		sink.expect(t, "SELECT c.id, c.p = parent.id FROM c, parent", "2 1")
	})
}

func TestTransformsOnBothSidesOfATopic(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mysql", `CREATE TABLE t (id INT PRIMARY KEY, n INT, note TEXT, junk INT);
		INSERT INTO t VALUES (1, 1, 'one', 0), (2, 2, 'two', 0), (3, 0, 'three', 0), (4, 4, 'four', 0)`)
	broker, sink := testserver.SharedKafka(t), newSink(t, "mysql", "")
	r := newRelay(t, source, sink, broker.URL(broker.NewTopic(t, 2)), "debezium")
	r.producer.set("transforms", []rule{{"filter": "n > 0", "route": "sent", "rename": rule{"n": "m"}}})
	r.consumer.set("transforms", []rule{{
		"tables": "sent", "filter": "m < 9", "route": "got", "exclude": "junk", "add": rule{"twice": "m * 2", "origin": "$table"},
		"mask": rule{"id": rule{"method": "hash", "secret": "s"}, "note": rule{"method": "partial", "keepFirst": 1}},
	}})
	for _, step := range [][2]string{
		{"DO 0", "1 2 o** sent, 2 4 t** sent, 4 8 f*** sent"},
		{"UPDATE t SET n = 0 WHERE id = 1; UPDATE t SET n = 9 WHERE id = 2; UPDATE t SET n = 3 WHERE id = 3; UPDATE t SET id = 5 WHERE id = 4",
			"3 6 t**** sent, 4 8 f*** sent"},
		{"ALTER TABLE t ADD more INT; DELETE FROM t WHERE id = 5; UPDATE t SET n = 7, more = 1 WHERE id = 3", "7 14 t**** sent"},
	} {
		source.exec(t, step[0])
		r.producer.catchUp(t)
		r.consumer.catchUp(t)
		sink.expect(t, "SELECT m, twice, note, origin FROM got ORDER BY m", step[1])
	}
	sink.expect(t, "SELECT LENGTH(id), more FROM got", "64 1")
}
