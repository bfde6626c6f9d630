package avro

import (
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

func TestWithConfluentsSerializers(t *testing.T) {
	changes, rows := newRig(t, false), newRig(t, true)
	rows.client, rows.reader, rows.topics = changes.client, changes.reader, 100
	change := formattest.Update()
	for _, c := range [][3]string{
		{"1st day", "date", "1960-01-31"}, {"seen", "datetime(6)", "2026-01-31 14:05:06.000007"}, {"took", "time", "-30:00:00"},
		{"ratio", "float", "0.5"}, {"small", "smallint", "-3"}, {"fee", "decimal(4,1)", "-0.5"},
	} {
		column := formattest.Column(c[0], c[1])
		column.Default = &record.Default{Text: c[2]}
		value, err := format.FromText(c[2], &column)
		changes.must(err)
		change.Table.Columns, change.Before, change.After = append(change.Table.Columns, column), append(change.Before, value), append(change.After, value)
	}
	var out format.Buffer
	changes.Encoder(change.Table).Change(&out, change)
	rows.Encoder(change.Table).Change(&out, change)
	var output struct {
		Read          []string
		Row, Envelope []byte
	}
	sent := [][]byte{out.Messages[0].Key, out.Messages[0].Value, out.Messages[1].Value}
	testserver.Python(t, "testdata/confluent.py", map[string]any{"url": changes.mock.URL, "read": sent}, &output)

	for i, want := range []string{
		`{"id": 7}`,
		`"after": {"id": 7, "status": "paid", "total": "12.50", "note": null, "at": "2026-01-01T00:00:00.250Z", "_u0031st_u0020day": -3623, ` +
			`"seen": 1769868306000007, "took": -108000000000, "ratio": 0.5, "small": -3, "fee": "-0.5"}, "source": {"version": `,
		`{"id": 7, "status": "paid", "total": "12.50", "note": null, "at": "2026-01-01 00:00:00.250000+00:00", "_u0031st_u0020day": "1960-01-31", ` +
			`"seen": "2026-01-31 14:05:06.000007", "took": -108000000000, "ratio": 0.5, "small": -3, "fee": "-0.5"}`,
	} {
		if !strings.Contains(output.Read[i], want) {
			t.Errorf("Python read\n%s\nwant\n%s", output.Read[i], want)
		}
	}
	registered, _ := changes.mock.GetSchema("topic1-value", 1)
	for _, want := range []string{`"connect.type":"int16"`, `"connect.default":-3`, `"connect.name":"io.debezium.time.Date"`, `"connect.decimal.precision":"10"`} {
		if !strings.Contains(registered.Schema.Schema, want) {
			t.Errorf("the schema lacks %s: %s", want, registered.Schema.Schema)
		}
	}

	changes.expectColumns(output.Envelope)
	rows.expectColumns(output.Row)
}

// expectColumns checks the row of testdata/confluent.py.
func (r *rig) expectColumns(value []byte) {
	events, err := r.Decode(nil, &message.Message{Value: value})
	r.must(err)
	want := [][2]string{
		{"bigint", "-7"}, {"boolean", "1"}, {"float", "0.1"}, {"double", "1e300"}, {"longtext", `a "表"`}, {"int", ""}, {"longblob", "\x00a"},
		{"longtext", "PAID"}, {"decimal(10,2)", "-12.50"}, {"decimal(12,4)", "-0.0125"}, {"date", "1960-01-31"},
		{"timeOfDay(6)", "14:05:06.25"}, {"datetime(3)", "1960-01-31 14:05:06.25"}, {"datetime(6)", "1960-01-31 14:05:06.25"},
		{"uuid", "00000000-0000-0000-0000-000000000005"}, {"int[]", "[1,2]"}, {"json", `{"a":1}`},
	}
	if len(events) != 1 || len(events[0].After) != len(want) {
		r.t.Fatalf("got %+v", events)
	}
	for i, field := range events[0].After {
		column, expected := formattest.Column(field.Name, want[i][0]), record.Null()
		if want[i][1] != "" {
			expected, err = format.FromText(want[i][1], &column)
			r.must(err)
		}
		got, err := r.Value(&field, &column)
		if err != nil || got != expected || field.Declared == nil || format.ColumnType(field.Declared) != format.ColumnType(&column) {
			r.t.Errorf("%s is %v of %+v (%v), want %q", field.Name, got, field.Declared, err, want[i])
		}
	}
}
