package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

// TestKillsAroundDDLMessages kills a task at each DDL that it begins. The tables have no key, so a repeated row would show.
func TestKillsAroundDDLMessages(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	topic := broker.NewTopic(t, 2)
	row := func(table, data string) string {
		return fmt.Sprintf(`{"database":"app","table":%q,"type":"insert","data":%s}`, table, data)
	}
	statement := func(sql string) string {
		return fmt.Sprintf(`{"database":"app","table":"a","type":"table-alter","sql":%q}`, sql)
	}
	const rounds = 3
	lines := []string{row("a", `{"v0":1}`), row("b", `{"v0":100}`)}
	for i := range rounds {
		for _, table := range []string{"a", "b"} {
			lines = append(lines, statement(fmt.Sprintf("ALTER TABLE %s CHANGE v%d v%d bigint, ADD n%[2]d int DEFAULT 7", table, i, i+1)))
		}
		lines = append(lines, statement("RENAME TABLE a TO spare, b TO a, spare TO b"), row("a", fmt.Sprintf(`{"v%d":%d,"n%d":0}`, i+1, i+2, i)))
	}
	sendTo(t, broker, topic, map[int32][]string{0: lines})

	k := newTaskFrom(t, broker.URL(topic), sink).set("source.format", "maxwell").set("source.omitted", "unchanged")
	for kill := range 4 * rounds {
		run := k.start(t, "run", "--until", "caught-up")
		// A run may have to finish the last statement first.
		for deadline := time.Now().Add(patience); run.running() && strings.Count(run.output(), "applying DDL") < 2 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(kill%4) * 3 * time.Millisecond)
		run.kill()
	}
	k.catchUp(t)
	const rows = "SELECT GROUP_CONCAT(v3, ':', n0, n1, n2 ORDER BY v3) FROM "
	sink.expect(t, rows+"a", "2:077,4:770,100:777")
	sink.expect(t, rows+"b", "1:777,3:707")
}

func TestCheckSamplesTheTopic(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	topic := broker.NewTopic(t, 2)
	sendTo(t, broker, topic, map[int32][]string{1: {
		`{"id":1,"database":"app","table":"t","type":"INSERT","data":[{"id":"1","n":"1"}]}`,
		`{"id":2,"database":"app","table":"t","type":"UPDATE","data":[{"id":"1","n":"2"}]}`,
	}})
	k := newTaskFrom(t, broker.URL(topic), sink)
	k.start(t, "check").expectExit(t, 1, "format: canal", `key: ["id"]`)
	k.set("source.format", "json").start(t, "check").expectExit(t, 0, "format: canal")
	k.set("source.format", "canal").start(t, "check").expectExit(t, 1, "has no key", `key: ["id"]`)
	k.set("source.key", "id").start(t, "check").expectExit(t, 0)
	sink.expect(t, "SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE()", "0")
	k.catchUp(t)
	sink.expect(t, "SELECT GROUP_CONCAT(n) FROM t", "2")
}

func TestADroppedColumnLeavesTheSinkOfATopic(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"debezium-flatten", "canal"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			source := newSource(t, "mariadb", `CREATE TABLE t (id INT PRIMARY KEY, c INT NOT NULL DEFAULT 5, n INT);
				INSERT INTO t SELECT seq, seq, 0 FROM seq_1_to_20; CREATE TABLE keyless AS SELECT c, n FROM t`)
			broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
			r := newRelay(t, source, sink, broker.URL(broker.NewTopic(t, 3)), format)
			r.producer.catchUp(t)
			source.exec(t, `UPDATE t SET c = 9; ALTER TABLE t DROP c; ALTER TABLE keyless DROP c;
				UPDATE t SET n = 1 WHERE id < 10; UPDATE keyless SET n = 1 LIMIT 3`)
			r.sync(t)
			sink.expect(t, "SELECT count(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'c'", "0")
		})
	}
}

// TestMergedShardsAlterOneByOne has rows that lack a column come after rows that have it, before an add and after a drop.
func TestMergedShardsAlterOneByOne(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1)")
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	r := newRelay(t, source, sink, broker.URL(broker.NewTopic(t, 1)), "debezium")
	r.producer.set("transforms", []rule{{"route": "whole", "disjointKeys": true}}).catchUp(t)
	source.exec(t, `ALTER TABLE a ADD c INT DEFAULT 5; INSERT INTO a VALUES (2, 7); CREATE INDEX i ON a (id);
		INSERT INTO b VALUES (3); ALTER TABLE b ADD c INT DEFAULT 5`)
	r.producer.catchUp(t)
	r.consumer.catchUp(t)
	sink.expect(t, "SELECT GROUP_CONCAT(c ORDER BY id) FROM whole", "5,7,5")

	source.exec(t, "ALTER TABLE a DROP c; INSERT INTO a VALUES (4); INSERT INTO b VALUES (5, 8)")
	r.producer.catchUp(t)
	r.consumer.catchUp(t)
	sink.expect(t, "SELECT GROUP_CONCAT(COALESCE(c, '-') ORDER BY id) FROM whole", "5,7,5,-,8")
}

func TestADDLMessageThatTransformsCannotFollow(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), newSink(t, "mariadb", "")
	topic := broker.NewTopic(t, 1)
	const head = `{"database":"app","table":"a","primary_key_columns":["%s"],"type":`
	sendTo(t, broker, topic, map[int32][]string{0: {
		fmt.Sprintf(head+`"insert","data":{"id":1,"junk":1,"n":1}}`, "id"),
		fmt.Sprintf(head+`"table-alter","sql":"ALTER TABLE a CHANGE id pk bigint"}`, "id"),
		fmt.Sprintf(head+`"insert","data":{"pk":2,"junk":1,"n":2}}`, "pk"),
	}})
	k := newTaskFrom(t, broker.URL(topic), sink).set("source.format", "maxwell").set("transforms", []rule{{"exclude": "junk"}})
	k.refuses(t, "CHANGE id pk", "a queue cannot be imported again", "ddl.alter: ignore")
	sink.exec(t, "ALTER TABLE a RENAME COLUMN id TO pk")
	k.set("ddl.alter", "ignore").catchUp(t)
	sink.expect(t, "SELECT GROUP_CONCAT(pk, ':', n ORDER BY pk) FROM a", "1:1,2:2")
	sink.expect(t, "SELECT count(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'a'", "2")
}
