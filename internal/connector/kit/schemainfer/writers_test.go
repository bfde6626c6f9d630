package schemainfer

import (
	"bytes"
	"slices"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// by makes a message that of another task, and of a shard if one is named.
func by(task, shard string, m *message.Message) *message.Message {
	m.Headers = append(m.Headers, message.Run{Task: task}.Header())
	if shard == "" {
		return m
	}
	m.Headers = append(m.Headers, message.Header{Key: message.HeaderShard, Value: []byte(shard)})
	return older(m)
}

// older makes a message's description that of a release which did not say whether a table is merged.
func older(m *message.Message) *message.Message {
	text := bytes.Replace(m.Header(message.HeaderTable), []byte(`,"sole":true`), nil, 1)
	m.Headers = append(m.Headers, message.Header{Key: message.HeaderTable, Value: text})
	return m
}

func undescribed(m *message.Message) *message.Message {
	m.Headers = slices.DeleteFunc(m.Headers, func(h message.Header) bool { return h.Key == message.HeaderTable })
	return m
}

func (r *rig) setOmitted(omitted string) {
	r.config.Options.Omitted = omitted
	r.restart()
}

// forgetTimelines leaves the checkpoint as a release with no timelines stored it.
func (r *rig) forgetTimelines() {
	for _, c := range r.in.claims {
		c.timeline = timeline{}
		r.in.setClaim(c)
	}
	r.state = r.in.State()
	r.restart()
}

func nullableWithDefault(name string) *record.Table {
	table := withDefault(true)
	table.Name, table.Columns[1].Nullable = name, true
	return table
}

// An application's row is like an INSERT into the user's table. A connector's row has every column that its source has.
func TestAPlainRowThatLacksAColumnWithADefault(t *testing.T) {
	for _, c := range []struct{ omitted, mark, want string }{
		{"", "", "+(1,5)"},
		{connector.OmitsNulls, "", "+(1,NULL)"},
		{"", `,"__deleted":"false"`, "+(1,NULL)"},
		{connector.OmitsDefaults, `,"__deleted":"false"`, "+(1,5)"},
	} {
		r := newRig(t, plainJSON, nullableWithDefault("t"))
		r.setOmitted(c.omitted)
		r.expect(value(`{"id":2`+c.mark+`}`), "+(2)")
		r.expect(value(`{"id":1,"c":7`+c.mark+`}`), "+(1,7)")
		r.restart()
		r.expect(value(`{"id":1`+c.mark+`}`), c.want)
	}
}

func TestRealSinksFollowEachWriterOfATable(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	for name, writers := range map[string][3][2]string{
		"shards": {{"x", "s.a1"}, {"x", "s.a2"}, {"x", "s.a3"}},
		"tasks":  {{"x"}, {"y"}, {"z"}},
	} {
		t.Run(name, func(t *testing.T) {
			onSinks(t, []string{"sqlite", "postgres"}, connector.QueueOptions{Format: "debezium-flatten"}, func(r *realRig) {
				from := func(writer int, table *record.Table, txn uint64, values ...int64) *message.Message {
					return by(writers[writer][0], writers[writer][1], r.sent(table, txn, values...))
				}
				const query = "SELECT id, coalesce(c, -1) FROM a ORDER BY id"
				r.write(from(0, without, 1, 1), from(1, without, 2, 2))
				// The second has yet to add the column, and the third is first met while it has it.
				r.write(from(0, with, 10, 3, 7))
				r.write(from(1, without, 11, 4), undescribed(from(2, with, 12, 5, 8)))
				r.expectRows(query, "[[1 5] [2 5] [3 7] [4 5] [5 8]]")
				r.write(from(0, without, 20, 3))
				r.write(from(1, without, 21, 4), from(2, without, 22, 6), from(0, without, 9, 7))
				r.expectRows(query, "[[1 5] [2 5] [3 -1] [4 5] [5 8] [6 -1] [7 5]]")
				r.write(from(1, with, 30, 8, 9), from(1, without, 31, 4), from(1, without, 29, 9))
				r.expectRows(query, "[[1 5] [2 5] [3 -1] [4 -1] [5 8] [6 -1] [7 5] [8 9] [9 5]]")
			})
		})
	}
}

func TestOneWritersDDLLeavesTheOthersValues(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	onSinks(t, []string{"sqlite"}, connector.QueueOptions{Format: "canal"}, func(r *realRig) {
		r.partitions = 1
		r.restart()
		r.write(by("x", "s.a1", r.sent(with, 1, 1, 7)), by("x", "s.a2", r.sent(with, 2, 2, 8)))
		r.steps(by("x", "", canalDDL("a", "ALTER TABLE a DROP c")), r.sink.Apply)
		r.write(by("x", "s.a1", r.sent(without, 3, 1)), by("x", "s.a2", r.sent(with, 4, 3, 9)))
		r.expectRows("SELECT id, coalesce(c, -1) FROM a ORDER BY id", "[[1 -1] [2 8] [3 9]]")
	})
}

func TestHeadersThatDoNotSayWhetherATableIsMerged(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	for omitted, want := range map[string]string{connector.OmitsNulls: "+(1,NULL)", connector.OmitsDefaults: "+(1,5)"} {
		r := newRig(t, connector.QueueOptions{})
		r.expect(older(r.sent(with, 10, 1, 7)), "+(1,7)")
		r.expect(older(r.sent(without, 5, 2)), "+(2,5)")
		r.expectBad(older(r.sent(without, 20, 1)), "source.omitted: "+omitted)
		r.expectBad(undescribed(r.sent(without, 20, 1)), "source.omitted: "+omitted)
		r.setOmitted(omitted)
		r.expect(older(r.sent(without, 20, 1)), want)
		r.expect(older(r.sent(without, 6, 3)), "+(3,5)")
	}

	// The producer is upgraded, and now names the shards.
	r := newRig(t, connector.QueueOptions{})
	r.expect(older(r.sent(with, 10, 1, 7)), "+(1,7)")
	r.expect(by("x", "s.a1", r.sent(with, 11, 1, 7)), "+(1,7)")
	r.expectBad(undescribed(by("x", "s.a2", r.sent(without, 20, 2))), "source.omitted")
}

func TestAColumnIsDroppedWhileTheReaderIsUpgraded(t *testing.T) {
	row := func(fields string) *message.Message {
		return value(`{"op":"c","after":{` + fields + `},"source":{"db":"shop","table":"a"}}`)
	}
	for _, partitions := range []int{1, 2} {
		r := newRig(t, connector.QueueOptions{}, nullableWithDefault("a"))
		r.partitions = partitions
		r.expect(row(`"id":1,"c":7`), "+(1,7)")
		if r.forgetTimelines(); partitions == 1 {
			r.expect(row(`"id":1`), "+(1,NULL)")
		} else {
			r.expectBad(row(`"id":1`), "source.omitted")
		}
	}
}

func TestALateHeaderGivesNewerRowsNoDefault(t *testing.T) {
	onSinks(t, []string{"sqlite"}, connector.QueueOptions{Format: "debezium-flatten"}, func(r *realRig) {
		r.write(r.sent(define("a", true, "id int!"), 20, 1))
		r.write(r.sent(withDefault(true), 10, 2, 7))
		r.expectRows("SELECT id, coalesce(c, -1) FROM a ORDER BY id", "[[1 -1] [2 7]]")
	})
}

func TestAnAddedColumnOvertakesEveryRow(t *testing.T) {
	onSinks(t, []string{"sqlite"}, maxwell, func(r *realRig) {
		r.steps(event("a", "table-create", "null", `,"ts":1,"sql":"CREATE TABLE a (id int PRIMARY KEY)"`), r.sink.Apply)
		r.steps(event("a", "table-alter", "null", `,"ts":3,"sql":"ALTER TABLE a ADD c int DEFAULT 5"`), r.sink.Apply)
		r.partition = "1"
		r.write(event("a", "insert", `{"id":1}`, byID+`,"ts":2`))
		r.expectRows("SELECT * FROM a", "[[1 5]]")
		r.expectBad(event("a", "insert", `{"id":2}`, byID+`,"ts":4`), "source.omitted")
	})
}

func TestRowsFromAfterADropAreReadFirst(t *testing.T) {
	with, without := withDefault(true), define("a", true, "id int!")
	r := newRig(t, connector.QueueOptions{})
	r.expect(by("x", "s.a1", r.sent(with, 1, 1, 7)), "+(1,7)")
	r.expect(by("x", "s.a2", r.sent(without, 20, 2)), "+(2,5)")
	r.expectBad(by("x", "s.a2", r.sent(with, 10, 3, 8)), "have overtaken")
	r.setOmitted(connector.OmitsNulls)
	r.expect(by("x", "s.a2", r.sent(with, 10, 3, 8)), "+(3,8)")
	r.expect(by("x", "s.a2", r.sent(without, 21, 2)), "+(2,NULL)")

	r = newRig(t, keyedJSON, nullableWithDefault("t"))
	r.offset = 10
	r.expect(value(`{"id":1,"__op":"c"}`), "+(1)")
	r.offset = 0
	r.expectBad(value(`{"id":2,"c":7,"__op":"c"}`), "have overtaken")

	// A delete lacks the column for another reason.
	r = newRig(t, keyedJSON, nullableWithDefault("t"))
	r.offset = 10
	r.expect(tombstone("1"), "-(1)")
	r.offset = 0
	r.expect(value(`{"id":2,"c":7,"__op":"c"}`), "+(2,7)")
}
