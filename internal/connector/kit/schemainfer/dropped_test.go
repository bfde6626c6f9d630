package schemainfer

import (
	"fmt"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/engine/ddlpolicy"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// withDefault returns the table a, whose column c is NOT NULL DEFAULT 5.
func withDefault(keyed bool) *record.Table {
	table := define("a", keyed, "id int!", "c int!")
	table.Columns[1].Default = &record.Default{Text: "5"}
	return table
}

// sent returns an insert as a millrace task sends it, at a place in its source's log.
func (r *rig) sent(table *record.Table, txn uint64, values ...int64) *message.Message {
	change := &record.Change{Table: table, Op: record.Insert, Origin: &record.Origin{}}
	for _, n := range values {
		change.After = append(change.After, record.Int(n))
	}
	var out format.Buffer
	r.in.format.Encoder(table).Change(&out, change)
	m := &out.Messages[0]
	m.Headers = append(m.Headers, message.Run{Task: "x"}.Header(), message.TableHeader(table),
		message.Header{Key: message.HeaderPosition, Value: message.AppendPosition(nil, "server", record.Offset{Txn: txn})})
	return m
}

func TestRealSinksDropWhatAHeaderLacks(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	onSinks(t, []string{"sqlite", "mysql", "postgres"}, connector.QueueOptions{Format: "debezium-flatten"}, func(r *realRig) {
		r.write(r.sent(with, 10, 1, 7), r.sent(without, 5, 2))
		r.expectRows("SELECT * FROM a ORDER BY id", "[[1 7] [2 5]]")
		r.write(r.sent(without, 20, 3))
		r.write(r.sent(with, 15, 4, 8))
		r.expectRows("SELECT * FROM a ORDER BY id", "[[1] [2] [3] [4]]")
		r.write(r.sent(with, 30, 5, 9))
		r.write(r.sent(with, 16, 6, 8))
		r.expectRows("SELECT * FROM a ORDER BY id", "[[1 5] [2 5] [3 5] [4 5] [5 9] [6 5]]")
		r.write(r.sent(with, 50, 7, 1))
		r.expectBad(r.sent(without, 40, 8), "added it again")
	})
}

func TestRealSinksDropAColumnInSeveralPartitions(t *testing.T) {
	onSinks(t, []string{"sqlite", "mysql", "postgres"}, maxwell, func(r *realRig) {
		statement := func(sql string, at int) *message.Message {
			return event("a", "table-alter", "null", fmt.Sprintf(`,"ts":%d,"sql":%q`, at, sql))
		}
		r.write(event("a", "insert", `{"id":1,"c":7}`, byID+`,"ts":1`))
		r.steps(statement("ALTER TABLE a DROP c", 3), r.sink.Apply)
		r.partition = "1"
		r.write(event("a", "insert", `{"id":2,"c":8}`, byID+`,"ts":2`), event("a", "insert", `{"id":3}`, byID+`,"ts":4`))
		r.expectRows("SELECT * FROM a ORDER BY id", "[[1] [2] [3]]")
		r.expectBad(statement("ALTER TABLE a ADD c int", 5), "an earlier column c")
	})
}

func TestAColumnThatStaysGetsNoDefault(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	r := newRig(t, connector.QueueOptions{})
	r.config.JudgeDDL = ddlpolicy.Policy{record.AlterTable: ddlpolicy.Ignore}.Foresee
	r.restart()
	r.expect(r.sent(with, 1, 1, 7), "+(1,7)")
	r.expect(r.sent(without, 2, 2), "+(2,NULL)")
	r.expectSink("a", "id int!, c int")

	// A shard that has yet to add the column will give its rows the default.
	r, without.Merged = newRig(t, connector.QueueOptions{}), true
	r.expect(by("x", "s.a1", r.sent(with, 1, 1, 7)), "+(1,7)")
	r.expect(by("x", "s.a2", r.sent(without, 2, 2)), "+(2,5)")

	row := func(op string, at int, images string) *message.Message {
		return value(fmt.Sprintf(`{"op":%q,%s,"source":{"db":"shop","table":"a","ts_ms":%d}}`, op, images, at))
	}
	for _, keyed := range []bool{true, false} {
		mine := withDefault(keyed)
		r = newRig(t, connector.QueueOptions{}, mine)
		r.expect(row("c", 2, `"after":{"id":1,"c":7}`), "+(1,7)")
		r.expect(row("c", 1, `"after":{"id":2}`), "+(2,5)")
		r.expectBad(row("c", 3, `"after":{"id":3}`), "allow NULL")
		mine.Columns[1].Nullable = true
		r.restart()
		r.expect(row("c", 3, `"after":{"id":3}`), "+(3,NULL)")
		if update := row("u", 4, `"before":{"id":1},"after":{"id":1}`); keyed {
			r.expect(update, "(1,NULL)>(1,NULL)")
		} else {
			r.expectBad(update, "may not match")
		}
	}
}

func TestProducersThatLeaveColumnsOut(t *testing.T) {
	for omitted, want := range map[string][2]string{
		"": {"", "(1,?,?)>(1,?,2)"}, connector.OmitsNulls: {"+(2,NULL,1)", "(1,NULL,1)>(1,NULL,2)"}, connector.OmitsUnchanged: {"+(2,5,1)", "(1,?,?)>(1,?,2)"},
	} {
		mine := define("a", true, "id int!", "c int", "n int")
		mine.Columns[1].Default = &record.Default{Text: "5"}
		r := newRig(t, connector.QueueOptions{Format: "maxwell", Omitted: omitted}, mine)
		r.expect(event("a", "insert", `{"id":1,"c":7,"n":1}`, ""), "+(1,7,1)")
		insert, update := event("a", "insert", `{"id":2,"n":1}`, ""), event("a", "update", `{"id":1,"n":2}`, `,"old":{"n":1}`)
		r.expect(update, want[1])
		if omitted != "" {
			r.expect(insert, want[0])
			continue
		}
		r.expectBad(insert, "source.omitted")
		r.expect(event("a", "update", `{"id":1,"n":2}`, `,"old":{"c":7}`), "(1,7,2)>(1,NULL,2)")
		r.config.KeepsValues = false
		r.restart()
		r.expectBad(update, "source.omitted")
	}
}
