package schemainfer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/format/registry/registrytest"
	"millrace/internal/record"
)

func keyed(key, text string, headers ...message.Header) *message.Message {
	m := tombstone(key)
	if m.Headers = headers; text != "" {
		m.Value = []byte(text)
	}
	return m
}

// envelope returns a message about app.public.t with the columns id and v. The schema is that of v, or empty for schemas off.
func envelope(connector, schema, op string, id int, v string, headers ...message.Header) *message.Message {
	image := map[bool]string{true: "before", false: "after"}[op == "d"]
	text := fmt.Sprintf(`{%q:{"id":%d,"v":%s},"op":%q,"source":{"connector":%q,"db":"app","schema":"public","table":"t"}}`, image, id, v, op, connector)
	if schema != "" {
		text = `{"schema":{"type":"struct","fields":[{"field":"after","fields":[{"field":"id","type":"int32"},{"field":"v",` + schema + `}]}]},"payload":` + text + "}"
	}
	return keyed(fmt.Sprintf(`{"id":%d}`, id), text, headers...)
}

const unavailable = `"__debezium_unavailable_value"`

func TestAPlaceholderLeavesItsColumnOut(t *testing.T) {
	const bytes = `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
	perByte := func(spell func(b byte) string) string {
		var items []string
		for _, b := range []byte(strings.Trim(unavailable, `"`)) {
			items = append(items, spell(b))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	array := func(items string) string { return `"type":"array","items":{` + items + `}` }
	for _, c := range [][3]string{
		{`"type":"string"`, `"a"`, unavailable},
		{`"type":"bytes"`, `"AA=="`, bytes},
		{`"type":"string","name":"io.debezium.data.Json"`, `"{}"`, unavailable},
		{`"type":"string","name":"io.debezium.data.Json"`, `"{}"`, fmt.Sprintf("%q", "{"+unavailable+":"+unavailable+"}")},
		{`"type":"map"`, `{}`, "{" + unavailable + ": " + unavailable + "}"},
		{array(`"type":"string"`), `[]`, "[ " + unavailable + " ]"},
		{array(`"type":"bytes"`), `[]`, "[" + bytes + "]"},
		{array(`"type":"string","name":"io.debezium.data.Uuid"`), `[]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{array(`"type":"int32"`), `[]`, perByte(func(b byte) string { return fmt.Sprint(b) })},
		{array(`"type":"double"`), `[]`, perByte(func(b byte) string { return fmt.Sprint(b, ".0") })},
		{"", `"a"`, unavailable},
	} {
		r := newRig(t, connector.QueueOptions{})
		_, err := r.take(r.parse(envelope("postgresql", c[0], "c", 1, c[1])))
		r.must(err)
		r.expect(envelope("postgresql", c[0], "u", 1, c[2]), "(1,?)>(1,?)")
		r.expect(envelope("postgresql", c[0], "c", 2, c[2]), "(2,?)>(2,?)")
		r.expect(envelope("oracle", c[0], "d", 1, c[2]), "-(1,NULL)")
		r.config.KeepsValues = false
		r.restart()
		r.expectBad(envelope("postgresql", c[0], "u", 1, c[2]), "this sink needs the whole row")
	}
	r := newRig(t, keyedJSON)
	r.expectBad(value(`{"id":1,"v":`+unavailable+`}`), "only a placeholder")
	r.expect(value(`{"id":1,"v":[95,95]}`), "+(1,[95,95])")
	r.expect(value(`{"id":1,"v":`+unavailable+`}`), "(1,?)>(1,?)")

	r = newRig(t, connector.QueueOptions{})
	r.expect(value(`{"op":"u","before":{"n":1,"v":"a"},"after":{"n":2,"v":`+unavailable+`}}`), "(1,a)>(2,a)")
	r.expectBad(value(`{"op":"d","before":{"n":1,"v":`+unavailable+`}}`), "it has no key")
}

func TestRealSinksKeepAnUnchangedValue(t *testing.T) {
	onSinks(t, []string{"sqlite", "mysql", "postgres"}, connector.QueueOptions{}, func(r *realRig) {
		r.partitions = 1
		r.restart()
		send := func(op string, id int, v string, headers ...message.Header) *message.Message {
			return envelope("postgresql", "", op, id, v, headers...)
		}
		insert, update := send("c", 1, `"long","n":1`), send("u", 1, unavailable+`,"n":null`)
		leave := send("d", 1, `"","n":0`, message.Header{Key: "__debezium.newkey", Value: []byte(`{"id":2}`)})
		arrive := send("c", 2, unavailable+`,"n":3`)
		r.write(insert, update)
		r.expectRows("SELECT id, v, coalesce(n, -1) FROM t", "[[1 long -1]]")
		// The producer repeats some of its messages after a crash.
		for _, messages := range [][]*message.Message{{leave, arrive}, {leave, arrive}, {insert, update, leave, arrive}} {
			r.write(messages...)
			r.expectRows("SELECT id, v, n FROM t", "[[2 long 3]]")
		}
		changes, err := r.take(r.parse(update))
		r.must(err)
		err = r.sink.Write(r.t.Context(), &connector.Write{Changes: changes, Lenient: map[record.TableName]bool{changes[0].Table.TableName: true}})
		if !fault.IsBadRow(err) || !strings.Contains(err.Error(), "the message holds only a part") {
			r.t.Fatalf("an update of a missing row gave %v", err)
		}
		r.partitions = 2
		r.restart()
		r.expect(leave, "-(1,NULL,NULL)")
	})
}

func TestKeysOfPlainRows(t *testing.T) {
	for _, key := range []string{
		`7`, `"7"`, `{"id":7}`, `{"ID":7}`, `Struct{id=7}`, "\x00\x00\x00\x07", "\x00\x00\x00\x00\x00\x00\x00\x07",
		`{"schema":{"type":"int32","optional":false},"payload":7}`, `{"schema":null,"payload":{"id":7}}`,
	} {
		for _, r := range []*rig{newRig(t, keyedJSON), newRig(t, plainJSON, define("t", true, "id bigint!", "v text"))} {
			r.expect(keyed(key, `{"id":7,"v":"a"}`), "+(7,a)")
			r.expect(keyed(key, `{"v":"b"}`), "+(7,b)")
			r.restart()
			r.expect(tombstone(key), "-(7,NULL)")
			r.expect(keyed(key, `{"schema":null,"payload":null}`), "-(7,NULL)")
		}
	}
	r := newRig(t, plainJSON)
	r.expect(keyed(`Struct{a=007,b=x,y}`, `{"v":1}`), "+(1,007,x,y)")
	r.expect(tombstone(`Struct{a=007,b=x,y}`), "-(NULL,007,x,y)")

	r = newRig(t, plainJSON)
	r.expect(keyed("u1", `{"id":"u1"}`), "+(u1)")
	r.expect(keyed(`{"tenant":1}`, `{"id":"u1"}`), "+(u1)")
	r.expectBad(tombstone("u1"), "source.key")

	r = newRig(t, keyedJSON)
	r.expect(keyed(`{"tenant":1}`, `{"id":7}`), "+(7)")
	r.expect(keyed("7", `{"id":8}`), "+(8)")
	r.restart()
	r.expectBad(tombstone("7"), "keyed by something else")

	r = newRig(t, connector.QueueOptions{Key: []string{"id"}})
	r.expect(change("7", "c", "s", "a", 7), "+(7)")
	r.expect(tombstone("7"), "-(7)")

	r = newRig(t, connector.QueueOptions{})
	r.expect(keyed(labelled("srv.s.a", 7), `{"op":"c","after":{"v":1}}`), "+(1,7)")
	r.expect(keyed(labelled("srv.s.a", 7), `{"op":"d","before":{"v":1}}`), "-(1,7)")
}

func TestRowsOfKafkaConnect(t *testing.T) {
	const connect = `"name":"org.apache.kafka.connect.data.`
	const schema = `{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"ok","type":"boolean"},` +
		`{"field":"day","type":"int32",` + connect + `Date"},{"field":"at","type":"int64",` + connect + `Timestamp"},` +
		`{"field":"n","type":"bytes",` + connect + `Decimal","parameters":{"scale":"2"}},{"field":"__deleted","type":"string"}]}`
	const row = `{"id":1,"ok":true,"day":20254,"at":1750000000250,"n":"BOI=","__deleted":"false"}`
	r := newRig(t, keyedJSON)
	for _, text := range []string{`{"schema":` + schema + `,"payload":` + row + `}`, `{ "payload": ` + row + `, "schema": ` + schema + ` }`, row} {
		r.expect(value(text), "+(1,1,2025-06-15,2025-06-15 15:06:40.250,12.50)")
	}
	r.expectSink("t", "id int!, ok boolean!, day date!, at datetime(3)!, n decimal(65,2)!")
	r.expect(value(`{"id":1,"__op":"d","__source_ts_ms":1750000000250}`), "-(1,NULL,NULL,NULL,NULL)")
	r.expectBad(value(`{"schema":null,"payload":{"op":"c","before":null,"after":{}}}`), "set source.format to debezium")
	r.expectBad(value(`{"schema":{"type":"string"},"payload":"a"}`), "must be an object")

	r = newRig(t, plainJSON, define("t", true, "id int!", "__op text"))
	r.expect(value(`{"id":1,"__op":"c","__table":"x"}`), "+(1,c)")
	r = newRig(t, plainJSON)
	r.expectBad(value(`{"id":1,"__deleted":"true"}`), "source.key")
}

func TestAColumnDeclaresItsUnitAndZone(t *testing.T) {
	for _, c := range []struct{ kind, value, want string }{
		{"datetime seconds", "1750000000", "2025-06-15 15:06:40"},
		{"datetime(3) seconds", `"1750000000.25"`, "2025-06-15 15:06:40.250"},
		{"datetime(3) milliseconds", "-1", "1969-12-31 23:59:59.999"},
		{"datetime seconds", "0", "1970-01-01 00:00:00"},
		{"datetime seconds", `"2025-06-15 15:06:40"`, "2025-06-15 15:06:40"},
		{"datetime seconds zone Asia/Shanghai", "1750000000", "2025-06-15 23:06:40"},
		{"timestamp seconds zone Asia/Shanghai", "1750000000", "2025-06-15 15:06:40"},
		{"timestamp zone +08:00", `"2025-06-15 23:06:40"`, "2025-06-15 15:06:40"},
		{"timestamp zone +08:00", `"2025-06-15T23:06:40Z"`, "2025-06-15 23:06:40"},
		{"datetime zone +08:00", `"2025-06-15T15:06:40Z"`, "2025-06-15 23:06:40"},
		{"datetime zone +08:00", `"2025-06-15 15:06:40"`, "2025-06-15 15:06:40"},
		{"date days", "20254", "2025-06-15"},
		{"date milliseconds zone +08:00", "1749916800000", "2025-06-15"},
		{"datetime(6) nanoseconds truncated", "1750000000123456789", "2025-06-15 15:06:40.123456"},
		{"datetime(3) truncated", `"2025-06-15T15:06:40.1239Z"`, "2025-06-15 15:06:40.123"},
		{"time(3) milliseconds", "-5400001", "-01:30:00.001"},
		{"interval seconds", "5400", "01:30:00"},
		{"datetime milliseconds", "1750000000250", "error: would be rounded"},
		{"timestamp zone Europe/Paris", `"2025-10-26 02:30:00"`, "error: skip or repeat"},
	} {
		options := connector.QueueOptions{Format: "json", Columns: []string{"v " + c.kind}}
		for _, r := range []*rig{newRig(t, options), newRig(t, options, define("t", false, "v "+strings.Fields(c.kind)[0]))} {
			if part, fails := strings.CutPrefix(c.want, "error: "); fails {
				r.expectBad(value(`{"v":`+c.value+`}`), part)
			} else {
				r.expect(value(`{"v":`+c.value+`}`), "+("+c.want+")")
			}
		}
	}
	for _, text := range []string{"v int seconds", "v datetime zone CST", "v seconds"} {
		if _, err := parseDeclared(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestPastingTheAdviceCuresAMessage(t *testing.T) {
	const nanos = `"type":"int64","name":"io.debezium.time.NanoTimestamp"`
	own := func(kind string) []*record.Table { return []*record.Table{define("t", true, "id int!", "v "+kind)} }
	for _, c := range []struct {
		options  connector.QueueOptions
		existing []*record.Table
		m        *message.Message
		want     string
	}{
		{connector.QueueOptions{}, nil, envelope("mysql", "", "c", 20000, `"BOI=","day":20254,"at":1750000000000,"a: b":"John","n":5000`),
			"+(20000,12.50,2025-06-15,2025-06-15 15:06:40.000,John,5000)"},
		{connector.QueueOptions{}, nil, envelope("oracle", "", "c", 1, `{"scale":0,"value":"Bw=="}`), "+(7." + strings.Repeat("0", 30) + ",1)"},
		{connector.QueueOptions{}, own("datetime(6)"), envelope("mysql", "", "c", 1, "1750000000000"), "+(1,2025-06-15 15:06:40.000000)"},
		{connector.QueueOptions{}, own("decimal"), envelope("postgresql", "", "c", 1, `"BOI="`), "+(1,12.50)"},
		{connector.QueueOptions{}, nil, envelope("sqlserver", nanos, "c", 1, "1750000000123456700"), "+(2025-06-15 15:06:40.123456,1)"},
		{connector.QueueOptions{Format: "json", Columns: []string{"id int", "at datetime zone +08:00", "ms datetime(3)"}}, nil,
			value(`{"id":1,"at":1750000000,"ms":1750000000250}`), "+(1,2025-06-15 23:06:40,2025-06-15 15:06:40.250)"},
		{plainJSON, nil, value(`{"day":20254,"__deleted":"false"}`), "+(2025-06-15)"},
	} {
		r := newRig(t, c.options, c.existing...)
		_, lines, _ := strings.Cut(r.expectBad(c.m, "source.columns:\n").Err.Error(), "source.columns:\n")
		var file struct{ Source struct{ Columns []string } }
		r.must(yaml.Unmarshal([]byte("source:\n"+lines), &file))
		r.config.Options.Columns = file.Source.Columns
		r.restart()
		r.expect(c.m, c.want)
		if c.options.Format == "" { // the lines are about one table only
			r.expect(change("", "c", "s", "other", 1), "+(1)")
			r.expectSink("other", "id bigint")
		}
	}
}

func TestTypesOfSQLServerAndOracle(t *testing.T) {
	r := newRig(t, connector.QueueOptions{}, define("t", true, "id int!", "v text"))
	r.expect(envelope("sqlserver", `"type":"int64","name":"io.debezium.time.NanoTimestamp"`, "c", 1, "1750000000123456700"), "+(1,2025-06-15 15:06:40.123456700)")
	r = newRig(t, connector.QueueOptions{}, define("t", true, "id int!", "v time(3)"))
	r.expect(envelope("sqlserver", "", "c", 1, "34200000"), "+(1,09:30:00.000)")

	const number = `"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`
	r = newRig(t, connector.QueueOptions{})
	r.expect(envelope("oracle", number, "c", 1, `{"scale":0,"value":"Bw=="}`), "+(1,7)")
	r.expect(envelope("oracle", number, "c", 1, `{"scale":40,"value":"Bw=="}`), "+(1,0."+strings.Repeat("0", 39)+"7)")
	r.expectSink("t", "id int!, v decimal")
}

// byDatabase is a sink that keeps databases apart.
type byDatabase struct{}

func (byDatabase) SinkName(name record.TableName) string { return name.String() }

func TestASecondSchemaGetsADatabaseOfItsOwn(t *testing.T) {
	r := newRig(t, debezium)
	r.config.Target, r.config.Namer = nil, byDatabase{}
	r.restart()
	tables := map[string]string{"east": "app.t", "west": "app_west.t"}
	for _, schemas := range [][]string{{"east", "west", "east", "west"}, {"west", "east"}} {
		for _, schema := range schemas {
			key := labelled("srv."+schema+".t", 1)
			changes := append(r.expect(change(key, "c", schema, "t", 1), "+(1)"), r.expect(tombstone(key), "-(1)")...)
			if changes[0].Table.String() != tables[schema] || changes[1].Table.String() != tables[schema] {
				t.Errorf("%s.t went to %s and %s", schema, changes[0].Table, changes[1].Table)
			}
		}
		r.restart()
	}
	r.expect(change("", "t", "west", "t", 1), "")
	if last := r.declares[len(r.declares)-1]; !last.Empty || last.Table.String() != tables["west"] {
		t.Errorf("the truncate gave %+v", last)
	}
}

func TestASharePlexUpdateKeepsTheColumnsThatItLacks(t *testing.T) {
	send := func(op, images string) *message.Message {
		return value(`{"meta":{"op":"` + op + `","table":"d.t"},` + images + "}")
	}
	r := newRig(t, connector.QueueOptions{Format: "shareplex", Key: []string{"id"}})
	r.expect(send("ins", `"data":{"id":1,"a":"x","b":2}`), "+(1,x,2)")
	r.expect(send("upd", `"key":{"id":1},"data":{"b":null}`), "(1,?,?)>(1,?,NULL)")
	r.expect(send("upd", `"key":{"id":1,"a":"x","b":null},"data":{"b":3}`), "(1,x,NULL)>(1,x,3)")
	r.expect(send("upd", `"key":{"id":1},"data":{"id":2}`), "(1,?,?)>(2,?,?)")
	r.config.MovesRows = false
	r.restart()
	r.expectBad(send("upd", `"key":{"id":2},"data":{"id":3}`), "whole row to change its key")
	r.config.KeepsValues = false
	r.restart()
	r.expectBad(send("upd", `"key":{"id":2},"data":{"b":4}`), "column a is not in the update")
}

func TestAnotherPlaceholder(t *testing.T) {
	const text, bytes, document = `"type":"string"`, `"type":"bytes"`, `"type":"string","name":"io.debezium.data.Json"`
	const numbers = `"type":"array","items":{"type":"int32"}`
	for _, c := range []struct{ setting, schema, old, sent, sign string }{
		{"__toasted__", text, `"a"`, `"__toasted__"`, "reads like one"},
		{"<unchanged>", "", `"a"`, `"\u003cunchanged>"`, "reads like one"},
		{"__toasted__", bytes, `"AA=="`, `"X190b2FzdGVkX18="`, "reads like one"},
		{"n/a", document, `"{}"`, `"n/a"`, "holds JSON"},
		{"n/a", text, `"a"`, `"n/a"`, ""},
		{"hex:00ff", bytes, `"AA=="`, `"AP8="`, ""},
		{"hex:00ff", text, `"a"`, `"\u0000\ufffd"`, ""},
		{"hex:00ff", numbers, `[1]`, `[0,-1]`, ""},
		{"hex:00ff", text, `"a"`, `"hex:00ff"`, ""},
	} {
		r := newRig(t, connector.QueueOptions{})
		_, err := r.take(r.parse(envelope("postgresql", c.schema, "c", 1, c.old)))
		r.must(err)
		update := envelope("postgresql", c.schema, "u", 1, c.sent)
		if c.sign != "" {
			if bad := r.expectBad(update, c.sign); !strings.Contains(bad.Err.Error(), "source.placeholder") {
				t.Errorf("%v does not name the option", bad.Err)
			}
		}
		r.config.Options.Placeholder = c.setting
		r.restart()
		r.expect(update, "(1,?)>(1,?)")
	}
	r := newRig(t, connector.QueueOptions{Placeholder: "n/a"})
	r.expect(envelope("postgresql", text, "r", 1, `"n/a"`), "+(1,n/a)")
	r.expect(envelope("postgresql", text, "u", 1, `"__toasted__"`), "(1,__toasted__)>(1,__toasted__)")

	r = newRig(t, connector.QueueOptions{})
	r.expectBad(envelope("postgresql", numbers, "u", 1, `[115,97,109,101],"w":"same"`), "the same bytes")

	r = newRig(t, keyedJSON)
	r.expect(value(`{"id":1,"v":"__toasted__"}`), "+(1,__toasted__)")
	r.expectBad(value(`{"id":1,"v":"__toasted__","__deleted":"false"}`), "source.placeholder")
}

func TestALongKeyThatMayBeAFrame(t *testing.T) {
	const key = "\x00\x00\x00\x00\x01\x80\x80\x01" // the Long 25198593, or 8192 in Avro
	r := newRig(t, keyedJSON)
	r.expect(value(`{"id":1,"v":"a"}`), "+(1,a)")
	r.expectBad(tombstone(key), "source.keyEncoding")
	r.expectBad(keyed(key, `{"v":"b"}`), "source.keyEncoding")
	r.expect(keyed(key, `{"id":25198593,"v":"b"}`), "+(25198593,b)")
	r.restart()
	r.expect(tombstone(key), "-(25198593,NULL)")

	r = newRig(t, keyedJSON)
	r.expect(keyed(key, `{"id":8192}`), "+(8192)")
	r.expectBad(tombstone(key), "keyed by something else")

	r = newRig(t, connector.QueueOptions{Format: "json", Key: []string{"id"}, KeyEncoding: "plain"})
	r.expect(keyed(key, `{"v":"b"}`), "+(b,25198593)")
}

func TestALongKeyThatFitsTheTopicsKeySchema(t *testing.T) {
	const small, key = "\x00\x00\x00\x00\x00\x00\x00\x07", "\x00\x00\x00\x00\x01\x80\x80\x01" // 7; and 25198593, or 8192 in Avro
	mock := registrytest.Start(t)
	if id, _, err := mock.RegisterSchema("t-key", sr.Schema{Schema: `"long"`}); err != nil || id != 1 {
		t.Fatal(id, err)
	}
	options := connector.QueueOptions{Format: "json", Key: []string{"id"}, Registry: mock.URL}
	r := newRig(t, options)
	r.expect(keyed(key, `{"id":8192,"v":"a"}`), "+(8192,a)")
	r.expect(tombstone(key), "-(8192,NULL)")

	for _, long := range []*message.Message{keyed(small, `{"v":"a"}`), keyed(key, `{"id":25198593,"v":"a"}`), tombstone(small)} {
		r = newRig(t, options)
		r.expect(value(`{"id":1,"v":"a"}`), "+(1,a)")
		changes, err := r.take(r.parse(long))
		if err != nil || len(changes) != 1 {
			t.Fatal(changes, err, r.bad)
		}
		r.restart()
		r.expectBad(tombstone(key), "source.keyEncoding")
		r.expect(keyed(key, `{"id":8192,"v":"b"}`), "+(8192,b)")
		for encoding, want := range map[string]string{"plain": "-(25198593,NULL)", "avro": "-(8192,NULL)"} {
			r.config.Options.KeyEncoding = encoding
			r.restart()
			r.expect(tombstone(key), want)
		}
	}
}
