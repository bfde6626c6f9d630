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

	k := newTaskFrom(t, broker.URL(topic), sink).set("source.format", "maxwell")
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
