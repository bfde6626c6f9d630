package schemainfer

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

func TestChangesAreComplete(t *testing.T) {
	r := newRig(t, maxwell, define("a", true, "id int!", "v tinyint!"))
	r.expect(event("a", "insert", `{"id":1,"v":2}`, ""), "+(1,2)")
	r.expect(event("a", "update", `{"id":1,"v":3}`, ""), "(1,3)>(1,3)")
	r.expect(event("a", "update", `{"id":2,"v":3}`, `,"old":{"id":1}`), "(1,3)>(2,3)")
	r.expect(event("a", "update", `{"id":2,"v":3}`, `,"old":{"v":999}`), "(2,NULL)>(2,3)")
	r.expect(event("a", "delete", `{"id":2}`, ""), "-(2,NULL)")
	if bad := r.expectBad(event("a", "delete", `{"v":2}`, ""), "lacks key column id"); len(bad.Rows) != 1 || bad.Rows[0][0].Known() {
		t.Errorf("rows %v", bad.Rows)
	}
}

func TestTableWithNoKey(t *testing.T) {
	r := newRig(t, maxwell)
	r.expect(event("a", "insert", `{"id":1,"v":2}`, ""), "+(1,2)")
	r.expect(event("a", "update", `{"id":1,"v":3}`, `,"old":{"v":2}`), "(1,2)>(1,3)")
	r.expect(event("a", "delete", `{"id":1,"v":3}`, ""), "-(1,3)")
	r.expectBad(event("a", "update", `{"id":1,"v":3}`, ""), "no key")
	r.expectBad(event("a", "delete", `{"id":1}`, byID), "no key")
}

func TestOneBadRowRejectsItsMessage(t *testing.T) {
	r := newRig(t, connector.QueueOptions{Format: "canal"}, define("a", true, "id int!", "v tinyint"))
	const head = `{"id":1,"database":"shop","table":"a","type":"INSERT","data":`
	r.expect(value(head+`[{"id":"1"},{"id":"2","v":"1"}]}`), "+(1,NULL) +(2,1)")
	if bad := r.expectBad(value(head+`[{"id":"3","new":"1"},{"id":"4","v":"300"}]}`), "column v"); len(bad.Rows) != 2 {
		t.Errorf("rows %v", bad.Rows)
	}
}

func TestSelection(t *testing.T) {
	r := newRig(t, maxwell)
	r.config.Selection.Exclude = []string{"shop.b"}
	r.restart()
	r.expect(event("b", "insert", `{"":1}`, "", message.TableHeader(define("b", true, "id int!"))), "")
	if len(r.declares) > 0 || r.fake.asked > 0 {
		t.Error("a table outside the task was looked at")
	}
}

func TestNoTarget(t *testing.T) {
	r := newRig(t, keyedJSON)
	r.config.Target = nil
	r.restart()
	r.expect(value(`{"id":1,"a":1}`), "+(1,1)")
	r.restart()
	if changes := r.expect(value(`{"id":1,"a":"x"}`), "+(1,x)"); len(r.declares) != 2 || changes[0].Table.Key() == nil {
		t.Errorf("%d declarations of %+v", len(r.declares), changes[0].Table)
	}
}

func (r *rig) emptied() (count int) {
	for _, declare := range r.declares {
		if declare.Empty {
			count++
		}
	}
	return count
}

func TestTruncates(t *testing.T) {
	before, after := message.Run{Task: "x", Epoch: 1}, message.Run{Task: "x", Epoch: 1, Truncates: 1}
	truncate := &message.Message{Headers: []message.Header{after.Header(), message.TruncateHeader(record.TableName{DB: "shop", Name: "a"})}}
	r := newRig(t, maxwell, define("a", true, "id int!"))
	r.partitions = 2
	r.restart()
	for p := r.parse(truncate); r.emptied() == 0; p = r.parse(truncate) {
		_, declare, err := r.in.Take(t.Context(), p, nil)
		if r.must(err); declare == nil {
			t.Fatal("a restart lost the truncate")
		}
		r.save(declare)
		r.restart()
	}
	r.expect(event("a", "insert", `{"id":1}`, "", before.Header()), "")
	r.expect(event("a", "insert", `{"id":2}`, "", after.Header()), "+(2)")
	r.expect(truncate, "")
	foreign := event("a", "truncate", "null", "")
	if r.expectBad(foreign, "2 partitions"); r.emptied() != 1 {
		t.Fatalf("emptied %d times", r.emptied())
	}
	r.in.SetPartitions(1)
	r.expect(foreign, "")
	if r.expect(event("unknown", "truncate", "null", ""), ""); r.emptied() != 2 {
		t.Fatalf("emptied %d times", r.emptied())
	}
}

func chained(m *message.Message, at uint64) *message.Message {
	m.Headers = append(m.Headers, message.Run{Task: "x"}.Header(),
		message.Header{Key: message.HeaderPosition, Value: message.AppendPosition(nil, "s", record.Offset{Txn: at})},
		message.Header{Key: message.HeaderFollows, Value: message.AppendPosition(nil, "s", record.Offset{Txn: at - 1})})
	return m
}

func TestRowsWithNoKeyComeOnce(t *testing.T) {
	r := newRig(t, plainJSON)
	first := chained(value(`{"a":1}`), 1)
	for range 2 {
		_, declare, err := r.in.Take(t.Context(), r.parse(first), nil)
		r.must(err)
		r.save(declare)
		r.restart()
	}
	r.expect(first, "+(1)")
	r.restart()
	r.expect(first, "")
	r.refusal = errors.New("stop")
	r.expectStop(chained(value(`{"":1}`), 2), "stop")
	r.refusal = nil
	r.restart()
	r.expectBad(chained(value(`{"":1}`), 2), "empty")
	r.expectBad(chained(value(`{`), 3), "JSON")
	r.expect(chained(value(`{"a":4}`), 4), "+(4)")
}

func TestState(t *testing.T) {
	r := newRig(t, keyedJSON)
	r.expect(value(`{"id":1}`), "+(1)")
	if n := testing.AllocsPerRun(10, func() { r.in.State() }); n > 0 || len(r.state) > 100 {
		t.Errorf("%v allocations for %s", n, r.state)
	}
	for state, want := range map[string]string{`{"version":2,"tables":7}`: "version 2", `{`: "damaged"} {
		if err := r.in.Resume(nil, []byte(state)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", state, err)
		}
	}
}

func TestReread(t *testing.T) {
	r := newRig(t, plainJSON, define("t", true, "id int!", "v tinyint"))
	r.expect(value(`{"id":1,"v":1,"own":1}`), "+(1,1,1)")
	bad := r.expectBad(value(`{"id":2,"v":300,"own":"x"}`), "column v")
	if _, _, err := r.in.Reread(t.Context(), r.tables, bad); !fault.IsBadRow(err) || len(r.bad) != 1 {
		t.Fatalf("got %v", err)
	}
	r.fake.tables["t"].Columns[1].Native = "int"
	state := string(r.in.State())
	declares, changes, err := r.in.Reread(t.Context(), r.tables, bad)
	r.must(err)
	if len(declares) != 1 || showRow(changes[0].After) != "(2,300,x)" || changes[0].Table != declares[0].Table || string(r.in.State()) != state {
		t.Fatalf("got %+v and %+v", declares, changes)
	}
	idle, err := New(r.config)
	r.must(errors.Join(err, idle.Recall(r.state)))
	if _, changes, err := idle.Reread(t.Context(), r.tables, bad); err != nil || showRow(changes[0].After) != "(2,300,x)" {
		t.Fatalf("with no stream: %v", err)
	}
	r.reshape(declares[0])
	r.expect(value(`{"id":1,"own":0.5}`), "+(1,NULL,0.5)")
	r.expectSink("t", "id int!, v int, own longtext")
	bad.Message = message.Message{Headers: []message.Header{message.TruncateHeader(record.TableName{})}}
	if _, _, err := r.in.Reread(t.Context(), r.tables, bad); !fault.IsBadRow(err) {
		t.Fatalf("a truncate gave %v", err)
	}
}

func TestParsingAheadOfChangingTables(t *testing.T) {
	r := newRig(t, keyedJSON)
	parsed := make(chan *Parsed, 16)
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for i := range 200 {
				p := new(Parsed)
				r.in.Parse(p, value(fmt.Sprintf(`{"c%d_%d":%d,"id":%d}`, reader, i/20, i, i)), &record.Origin{})
				parsed <- p
			}
		})
	}
	for range 800 {
		p := <-parsed
		name := p.events[0].After[0].Name
		changes, err := r.take(p)
		if r.must(err); len(changes) != 1 {
			t.Fatalf("%d changes", len(changes))
		}
		if c := changes[0]; c.After[c.Table.ColumnIndex(name)] != c.After[c.Table.Key()[0]] {
			t.Fatalf("%s is wrong in %s", name, showRow(c.After))
		}
	}
	readers.Wait()
}

const order = `{"id":123456,"customer":4711,"state":"paid","total":129.95,"note":null,"city":"Hangzhou","items":3,"at":"2026-01-31 14:05:00"}`

func steadyRig(t testing.TB) (*rig, *Parsed) {
	r := newRig(t, keyedJSON)
	p := r.parse(value(order))
	_, err := r.take(p)
	r.must(err)
	return r, p
}

func TestSteadyConversionOnlyTakesSlabs(t *testing.T) {
	r, p := steadyRig(t)
	v, rows := r.in.versions[p.events[0].Table], &slab{free: make(record.Row, 8*200)}
	if n := testing.AllocsPerRun(100, func() { _, _ = v.change(&p.events[0], p, rows) }); n > 0 {
		t.Errorf("%v allocations for a row", n)
	}
}

func BenchmarkParseAndTake(b *testing.B) {
	r, p := steadyRig(b)
	m, origin, changes := value(order), p.origin, make([]record.Change, 0, 1)
	b.ReportAllocs()
	for b.Loop() {
		r.in.Parse(p, m, origin)
		if taken, _, err := r.in.Take(b.Context(), p, changes); len(taken) != 1 {
			b.Fatal(err)
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	r, p := steadyRig(b)
	b.ReportAllocs()
	for b.Loop() {
		r.in.convert(p)
	}
}
