package schemainfer

import (
	"fmt"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/formats"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

var debezium = connector.QueueOptions{Format: "debezium", Columns: []string{"id int"}}

// change returns a message of Debezium's PostgreSQL connector, for the table app.SCHEMA.TABLE and the row with the id.
func change(key, op, schema, table string, id int) *message.Message {
	image := map[bool]string{true: "before", false: "after"}[op == "d"]
	m := value(fmt.Sprintf(`{%q:{"id":%d},"op":%q,"source":{"connector":"postgresql","db":"app","schema":%q,"table":%q}}`, image, id, op, schema, table))
	if key != "" {
		m.Key = []byte(key)
	}
	return m
}

func tombstone(key string) *message.Message { return &message.Message{Key: []byte(key)} }

func labelled(label string, id int) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"int32","field":"id"}],"name":"%s.Key"},"payload":{"id":%d}}`, label, id)
}

func (r *rig) expectDelete(m *message.Message, table, want string) {
	r.t.Helper()
	if got := r.expect(m, want)[0].Table.Name; got != table {
		r.t.Errorf("the tombstone %s deletes from %s, want %s", m.Key, got, table)
	}
}

func TestTombstoneDeletesInEveryFormat(t *testing.T) {
	source := define("a", true, "id decimal(8,2)!", "v int")
	row := record.Row{record.String("12.50"), record.Int(1)}
	for _, name := range formats.Names {
		for _, noSchemas := range []bool{false, true} {
			r := newRig(t, connector.QueueOptions{Format: name}, define("a", true, "id decimal(8,2)!", "v int"))
			r.config.Options.Table = "a"
			r.restart()
			f, err := formats.New(name, format.Options{Name: "producer", NoSchemas: noSchemas})
			r.must(err)
			var out format.Buffer
			f.Encoder(source).Imported(&out, row, nil)
			r.expect(&out.Messages[0], "+(12.50,1)")
			r.restart()
			r.expectDelete(tombstone(string(out.Messages[0].Key)), "a", "-(12.50,NULL)")
		}
	}
	r := newRig(t, maxwell, define("a", true, "ID int!"))
	r.expectDelete(tombstone(`["shop","a",[{"id":7}]]`), "a", "-(7)")
}

func TestTombstoneAfterItsDeleteSaysNothing(t *testing.T) {
	const one, two = `{"id":1}`, `{"id":2}`
	r := newRig(t, debezium)
	r.expect(change(one, "c", "s", "a", 1), "+(1)")
	r.expect(change(two, "c", "s", "b", 2), "+(2)")
	r.expect(change(one, "d", "s", "a", 1), "-(1)")
	r.expect(change(two, "d", "s", "b", 2), "-(2)")
	r.restart()
	r.expect(tombstone(one), "")
	r.expect(tombstone(`{"id": 2}`), "")
	r.expect(change("", "d", "s", "keyless", 1), "-(1)")
	r.expect(&message.Message{}, "")

	// This delete never gets its tombstone, so it must not excuse that of a later one.
	r.expect(change(one, "d", "s", "a", 1), "-(1)")
	r.expect(change(one, "c", "s", "a", 1), "+(1)")
	r.expectBad(tombstone(one), "s.a or s.b")

	for id := range 1000 {
		r.expect(change(fmt.Sprintf(`{"id":%d}`, id), "d", "s", "a", id), fmt.Sprintf("-(%d)", id))
	}
	if len(r.state) > 3000 {
		t.Errorf("deletes with no tombstones have grown the state to %d bytes", len(r.state))
	}
}

func TestTombstoneFindsItsTable(t *testing.T) {
	routed := func(table string) string { return `{"id":1,"__dbz__physicalTableIdentifier":"srv.s.` + table + `"}` }
	for name, key := range map[string]func(table string) string{
		"schemas": func(table string) string { return labelled("srv.s."+table, 1) }, "routed": routed,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, debezium)
			r.config.Selection.Exclude = []string{"c"}
			r.restart()
			r.expect(change(key("a"), "c", "s", "a", 1), "+(1)")
			r.expect(change(key("b"), "c", "s", "b", 1), "+(1)")
			r.expect(change(key("c"), "c", "s", "c", 1), "")
			r.restart()
			r.expectDelete(tombstone(key("b")), "b", "-(1)")
			r.expect(tombstone(key("c")), "")
			r.expect(tombstone(key("unmet")), "")

			r.state = []byte(`{"version":1}`) // an older checkpoint has only the tables
			r.restart()
			r.expectDelete(tombstone(key("a")), "a", "-(1)")
		})
	}
}

func TestTombstoneThatCannotBePlacedIsBad(t *testing.T) {
	r := newRig(t, debezium)
	r.config.Selection.Exclude = []string{"b"}
	r.restart()
	r.expect(change(`{"id":1}`, "c", "s", "a", 1), "+(1)")
	r.expect(tombstone("Struct{id=1}"), "-(1)")
	r.expectBad(tombstone("1"), "which row of s.a")
	r.expect(change(`{"id":2}`, "c", "s", "b", 2), "")
	r.restart()
	r.expectBad(tombstone(`{"id":1}`), "s.a or s.b")

	r = newRig(t, debezium)
	r.expect(change(`{"tenant":1}`, "c", "s", "a", 1), "+(1)")
	r.expectBad(tombstone(`{"tenant":1}`), "which row of s.a")

	r = newRig(t, debezium)
	r.expect(change(labelled("all", 1), "c", "s", "a", 1), "+(1)")
	r.expect(change(labelled("all", 2), "c", "s", "b", 2), "+(2)")
	r.expectBad(tombstone(labelled("all", 1)), "s.a or s.b")
}

func TestTombstoneIsSpelledLikeItsTablesKeys(t *testing.T) {
	r := newRig(t, connector.QueueOptions{Format: "debezium"}, define("a", true, "id decimal(9,4)!"))
	m := value(`{"schema":{"type":"struct","fields":[{"field":"after","fields":[{"field":"id","type":"bytes",` +
		`"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]},` +
		`"payload":{"after":{"id":"BOI="},"op":"c","source":{"db":"app","table":"a"}}}`)
	m.Key = []byte(`{"id":"BOI="}`)
	r.expect(m, "+(12.5000)")
	r.restart()
	r.expect(tombstone(`{"id":"BOI="}`), "-(12.5000)")
}

func TestRealSinksTombstoneBeforeAnyRow(t *testing.T) {
	onRealSinks(t, debezium, func(r *realRig) {
		_, err := r.db.Exec("CREATE TABLE a (id INT PRIMARY KEY)")
		r.must(err)
		r.expect(tombstone(`{"id":1}`), "")
		_, err = r.db.Exec("INSERT INTO a VALUES (1)")
		r.must(err)
		r.restart()
		r.expect(tombstone(labelled("srv.s.other", 1)), "")
		r.expectBad(tombstone(labelled("srv.s.a", 1)), "sink's table a")
		bad := r.expectBad(tombstone(`{"id":1}`), "sink's table a")
		if _, _, err := r.in.Reread(r.t.Context(), r.tables, bad); !fault.IsBadRow(err) {
			r.t.Fatalf("the replay gave %v", err)
		}
		r.expect(change(`{"id":2}`, "c", "s", "a", 2), "+(2)")
		if _, changes, err := r.in.Reread(r.t.Context(), r.tables, bad); err != nil || showRow(changes[0].Before) != "(1)" {
			r.t.Fatalf("once the table is known, the replay gave %v, %v", changes, err)
		}
	})
}

func TestCompactionBreaksNoChain(t *testing.T) {
	r := newRig(t, keyedJSON)
	for _, at := range []uint64{1, 5} {
		m := chained(value(`{"id":1}`), at)
		m.Key = m.Value
		r.expect(m, "+(1)")
		r.expect(m, "")
	}
}

func TestATableTakesTheRowsOfOneSchema(t *testing.T) {
	for name, insert := range map[string]string{
		"debezium":  `{"after":{"id":1},"op":"c","source":{"db":"app","schema":%q,"table":"t"}}`,
		"dataworks": `{"schema":{"source":{"dbName":"app","schema":%q,"table":"t"}},"payload":{"op":"INSERT","after":{"data":{"id":1}}}}`,
		"oms":       `{"recordType":"INSERT","allMetaData":{"dbType":"OB_MYSQL","db":"%s.app","table_name":"t"},"postStruct":{"id":1}}`,
	} {
		t.Run(name, func(t *testing.T) {
			east, west := value(fmt.Sprintf(insert, "east")), value(fmt.Sprintf(insert, "west"))
			r := newRig(t, connector.QueueOptions{Format: name})
			r.expect(east, "+(1)")
			r.expectStop(west, "add west.t to source.exclude")
			r.restart()
			r.expectStop(west, "add west.t to source.exclude")

			r.state = []byte(`{"version":1}`) // an older checkpoint knows no schema
			r.config.Selection.Exclude = []string{"west.t"}
			r.restart()
			r.expect(west, "")
			if got := r.expect(east, "+(1)")[0].Table.String(); got != "app.t" {
				t.Errorf("the table has become %s", got)
			}
			r.expect(west, "")

			r = newRig(t, connector.QueueOptions{Format: name})
			r.config.Selection.Include = []string{"west.t"}
			r.restart()
			r.expect(east, "")
			r.expect(west, "+(1)")
			r.expect(east, "")
		})
	}
	r := newRig(t, debezium)
	r.expect(change("", "c", "east", "t", 1), "+(1)")
	r.expectStop(change("", "t", "west", "t", 1), "west.t would overwrite")
}

func TestALostTableStopsTheTask(t *testing.T) {
	r := newRig(t, maxwell)
	insert := event("a", "insert", `{"id":1}`, byID)
	r.expect(insert, "+(1)")
	held := r.fake.tables["a"]
	delete(r.fake.tables, "a")
	r.restart()
	r.expectStop(insert, "the sink has lost it")
	r.fake.tables["a"] = held
	r.restart()
	r.expect(insert, "+(1)")

	// The task dropped this one itself, and died before its checkpoint.
	delete(r.fake.tables, "a")
	r.restart()
	r.expect(&message.Message{Headers: []message.Header{
		message.Run{Task: "x"}.Header(), message.TruncateHeader(held.TableName), {Key: message.HeaderDrop, Value: []byte("true")},
	}}, "")
	r.expect(insert, "+(1)")
}
