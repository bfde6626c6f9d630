package e2e

import (
	"strings"
	"testing"
)

func TestACheckOfTheSinkMakesABadRow(t *testing.T) {
	t.Parallel()
	const schema = "CREATE TABLE t (id INT PRIMARY KEY, n INT, m INT); CREATE TABLE loose (n INT, m INT);"
	checked := strings.ReplaceAll(schema, "n INT, m INT", "n INT CHECK (n < 100), m INT, CHECK (m < 100)")
	for _, flavor := range []string{"mariadb", "mysql", "oceanbase"} {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			var sink database
			if flavor == "oceanbase" {
				sink = newOceanBaseSink(t, checked)
			} else {
				sink = newSink(t, flavor, checked)
			}
			source := newSource(t, "mariadb", schema+"INSERT INTO t VALUES (1, 1, 1), (2, 200, 2), (3, 3, 3)")
			task := newTask(t, source, sink)
			task.refuses(t, "t, row id=2", "badRows: keep")
			task.set("badRows", "keep").catchUp(t)
			source.exec(t, "UPDATE t SET m = 300 WHERE id = 3; INSERT INTO t VALUES (4, 400, 4), (5, 5, 5); INSERT INTO loose VALUES (1, 1), (2, 200)")
			task.catchUp(t)
			task.expectWaiting(t, "loose, t id=2, t id=3, t id=4")
			sink.expect(t, "SELECT id, n, m FROM t ORDER BY id", "1 1 1, 3 3 3, 5 5 5")
			sink.expect(t, "SELECT n FROM loose", "1")
		})
	}
}

func TestRowsMayViolateOnlyTheSourcesOwnChecks(t *testing.T) {
	t.Parallel()
	const unchecked = "SET check_constraint_checks = 0;"
	source, sink := newSource(t, "mariadb", ""), newSink(t, "mariadb", "")
	source.execAndLeave(t, unchecked+`CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0), doc JSON, m INT);
		INSERT INTO t VALUES (1, -1, '{oops', 1)`)
	task := newTask(t, source, sink).set("badRows", "keep").set("transforms", []rule{{"route": "copy"}})
	task.catchUp(t)
	sink.execAndLeave(t, unchecked+"ALTER TABLE copy ADD CONSTRAINT small CHECK (m < 100)")
	source.execAndLeave(t, unchecked+`ALTER TABLE t ADD CONSTRAINT big CHECK (id > 5);
		INSERT INTO t VALUES (2, -2, '', 2), (3, -3, '{}', 300), (6, 6, '{}', 600), (7, 7, '{}', 7); UPDATE t SET m = 9 WHERE id = 1`)
	task.catchUp(t)
	task.expectWaiting(t, "t id=3, t id=6")
	sink.expect(t, "SELECT id, n, m FROM copy ORDER BY id", "1 -1 9, 2 -2 2, 7 7 7")
}

func TestACheckThatTheSourceDoesNotEnforceIsNotEnforced(t *testing.T) {
	t.Parallel()
	for name, newSink := range map[string]func(*testing.T) database{
		"mysql":     func(t *testing.T) database { return newSink(t, "mysql", "") },
		"mariadb":   func(t *testing.T) database { return newSink(t, "mariadb", "") },
		"oceanbase": func(t *testing.T) database { return newOceanBaseSink(t, "") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// MariaDB's own check of a JSON column refuses more than 32 levels.
			deep := "'" + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "'"
			source := newSource(t, "mysql", `CREATE TABLE t (id INT PRIMARY KEY, n INT, doc JSON, CONSTRAINT positive CHECK (n > 0) NOT ENFORCED,
				CONSTRAINT small CHECK (n < 100)); INSERT INTO t VALUES (1, -1, `+deep+")")
			sink := newSink(t)
			task := newTask(t, source, sink)
			task.catchUp(t)
			source.exec(t, "ALTER TABLE t ALTER CHECK small NOT ENFORCED; INSERT INTO t VALUES (2, -2, "+deep+"), (3, 300, NULL)")
			task.catchUp(t)
			sink.expect(t, "SELECT n FROM t ORDER BY id", "-1, -2, 300")
		})
	}
}
