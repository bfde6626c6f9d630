package avro

import (
	"slices"
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/debezium"
	"millrace/internal/format/formattest"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

func TestEveryValueReadsBack(t *testing.T) {
	r := newRig(t, false)
	r.backToJSON = true
	formattest.RunValues(t, r, formattest.Traits{})
}

func TestThePostgresShapeHasThePayloadOfItsJSON(t *testing.T) {
	r, change, out := newRig(t, false), formattest.Update(), format.Buffer{}
	for _, c := range [][2]string{{"boolean", "true"}, {"interval", "1 day"}, {"int[]", "[1,null]"}, {"timeOfDay(3)", "14:05:06"}, {"date", "infinity"}} {
		column := formattest.Column(c[0], c[0])
		value, err := format.FromText(c[1], &column)
		r.must(err)
		change.Table.Columns, change.After = append(change.Table.Columns, column), append(change.After, value)
	}
	keyOnly := make(record.Row, len(change.After))
	keyOnly[0] = change.After[0]
	encoder := debezium.New(format.Options{Name: "t", PostgresDatabase: "db"}).Encoder(change.Table)
	encoder.Imported(&out, change.After, nil)
	encoder.Change(&out, &record.Change{Op: record.Delete, Before: keyOnly})
	for _, m := range out.Messages {
		want := jsonscan.Of(string(m.Value)).Get("payload").Raw
		r.must(r.writer(change.Table, "orders").Write(t.Context(), &out, &m))
		r.must(r.read(&m))
		if got := jsonscan.Of(string(m.Value)).Get("payload").Raw; got != want || !m.Unframed {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestPlainRowsReadBack(t *testing.T) {
	r, change, out := newRig(t, true), formattest.Update(), format.Buffer{}
	encoder := r.Encoder(change.Table)
	encoder.Change(&out, change)
	encoder.Change(&out, &record.Change{Table: change.Table, Op: record.Delete, Before: change.After})
	var events []format.Event
	for _, m := range out.Messages {
		m.Headers = append(m.Headers, message.Run{Task: "t"}.Header())
		var err error
		events, err = r.Decode(events, &m)
		r.must(err)
	}
	if len(events) != 2 || out.Messages[1].Value != nil || len(events[0].After) != len(change.After) || len(events[1].Before) != 1 {
		t.Fatalf("an update and a delete gave %+v", events)
	}
	for _, fields := range [][]format.Field{events[0].After, events[1].Before} {
		for c := range fields {
			if got, err := r.Value(&fields[c], &change.Table.Columns[c]); err != nil || got != change.After[c] {
				t.Errorf("%s is %v (%v), want %v", fields[c].Name, got, err, change.After[c])
			}
		}
	}
}

func BenchmarkFormat(b *testing.B) { formattest.Benchmark(b, newRig(b, false)) }

func TestSubjects(t *testing.T) {
	for strategy, want := range map[string][]string{
		ByTopic:       {"cdc-key", "cdc-value"},
		ByRecord:      {"my_task.shop.orders.Key", "my_task.shop.orders.Envelope"},
		ByTopicRecord: {"cdc-my_task.shop.orders.Key", "cdc-my_task.shop.orders.Envelope"},
	} {
		r, change, out := newRig(t, false), formattest.Update(), format.Buffer{}
		r.Format.Encoder(change.Table).Change(&out, change)
		writer := r.writer(change.Table, "cdc")
		writer.Subjects = strategy
		r.must(writer.Write(t.Context(), &out, &out.Messages[0]))
		if !r.mock.SubjectExists(want[0]) || !r.mock.SubjectExists(want[1]) {
			t.Errorf("%s did not register %q", strategy, want)
		}
	}
}

func TestEvolution(t *testing.T) {
	for _, rows := range []bool{false, true} {
		r, table := newRig(t, rows), formattest.Orders()
		send := func(declarations ...string) error {
			next, row, out := *table, record.Row{record.Int(1)}, format.Buffer{}
			next.Columns = slices.Clone(table.Columns[:1])
			for _, declaration := range declarations {
				words := strings.Fields(declaration)
				column := formattest.Column(words[0], words[1])
				column.Nullable = len(words) > 2
				value, err := format.FromText("5", &column)
				r.must(err)
				next.Columns, row = append(next.Columns, column), append(row, value)
			}
			r.Format.Encoder(&next).Imported(&out, row, nil)
			return r.writer(&next, "orders").Write(t.Context(), &out, &out.Messages[0])
		}
		for _, columns := range [][]string{
			{"a int"}, {"a int", "b float null"}, {"a bigint", "b double null"}, {"a bigint", "b double"}, {"a bigint", "c text"}, {"c text"},
		} {
			if err := send(columns...); err != nil {
				t.Errorf("%q: %v", columns, err)
			}
		}
		if err := send("c int"); err == nil || !strings.Contains(err.Error(), `{"compatibility":"NONE"} to the registry's /config/orders-value`) {
			t.Errorf("text that became an integer gives %v", err)
		}
	}
}

func TestANoticeIsAvro(t *testing.T) {
	r := newRig(t, true)
	notice, err := r.writer(formattest.Orders(), "orders").Notice(t.Context(), "truncate", "shop")
	r.must(err)
	m := message.Message{Key: notice, Value: notice}
	r.must(r.reader.Fetch(t.Context(), &m))
	r.must(r.reader.Read(&m))
	if want := `{"event":"truncate","task":"shop","db":"shop","table":"orders"}`; !strings.Contains(string(m.Value), want) {
		t.Errorf("got %s, want %s", m.Value, want)
	}
}
