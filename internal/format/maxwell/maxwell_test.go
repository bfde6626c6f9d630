package maxwell

import (
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/record"
)

var subject = New(format.Options{})

func TestSuite(t *testing.T) { formattest.Run(t, subject, formattest.Traits{SilentTruncate: true}) }

func FuzzDecode(f *testing.F) { formattest.Fuzz(f, subject) }

func BenchmarkUpdate(b *testing.B) { formattest.Benchmark(b, subject) }

func TestSpelling(t *testing.T) {
	for _, c := range [][3]string{
		{"double", "3", "3.0"}, {"bit(4)", "9", "9"}, {"enum('a')", "", "null"}, {"set('a','b')", "a,b", `["a","b"]`}, {"set('a')", "", "[]"},
		{"blob", "a", `"YQ=="`}, {"json", `{"a": 1}`, `{"a": 1}`}, {"datetime(2)", "0000-00-00", `"0000-00-00 00:00:00.00"`},
		{"point", "\x00\x00\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0\x3f\x00\x00\x00\x00\x00\x00\x00\x40", `"POINT (1 2)"`},
	} {
		formattest.Spells(t, subject, c[0], c[1], c[2])
	}
}

func TestOtherProducers(t *testing.T) {
	const head = `{"database":"d","table":"t",`
	formattest.Reads(t, subject, []formattest.Case{
		{Name: "hash key", Key: head + `"pk.id":1}`, Value: head + `"type":"update","xid":5,"commit":true,"data":{"ID":1,"v":2},"old":{"v":null}}`,
			Want: `update d.t [ID] {ID=1 v=NULL} {ID=1 v=2}`},
		{Name: "array key", Key: `["d","t",[{"b":2},{"a":1}]]`, Value: head + `"type":"delete","data":{"a":1,"b":2}}`, Want: `delete d.t [b a] {a=1 b=2}`},
		{Name: "no key", Key: head + `"_uuid":"x"}`, Value: `{"data":{"a":1},"type":"bootstrap-insert","table":"t","database":"d"}`, Want: `insert d.t [] {a=1}`},
		{Name: "part of a key", Key: head + `"pk.a":1,"pk.b":2}`, Value: head + `"type":"insert","data":{"a":1}}`, Want: `insert d.t [] {a=1}`},
		{Name: "key in the body", Value: head + `"type":"insert","primary_key_columns":["a"],"data":{"a":1}}`, Want: `insert d.t [a] {a=1}`},
		{Name: "WKT", Value: head + `"type":"insert","data":{"g":"LINESTRING (0 0, 0 0)"}}`, Types: map[string]string{"g": "geometry"},
			Want: `insert d.t [] {g="\x00\x00\x00\x00\x01\x02\x00\x00\x00\x02\x00\x00\x00` + strings.Repeat(`\x00`, 32) + `"}`},
		{Name: "broken WKT", Value: head + `"type":"insert","data":{"g":"POLYGON (("}}`, Types: map[string]string{"g": "geometry"}, Want: "error: not a geometry"},
		{Name: "OMS", Value: head + `"type":"insert","xid":"1:2","data":{"at":"60.5","b":"AQA="}}`,
			Types: map[string]string{"at": "timestamp(1)", "b": "bit(9)"}, Want: `insert d.t [] {at="1970-01-01 00:01:00.5" b=256}`},
		{Name: "bootstrap", Value: head + `"type":"bootstrap-start","data":{}}`},
		{Name: "encrypted", Value: head + `"type":"insert","encrypted":{"iv":"x"}}`, Want: `error: no row in "data"`},
		{Name: "Canal", Value: head + `"type":"INSERT","data":[{"a":"1"}]}`, Want: `error: "data" is an array`},
	})
}

func TestDDL(t *testing.T) {
	before, after := formattest.Orders(), formattest.Orders()
	before.Columns, after.Columns = before.Columns[:1], after.Columns[:2]
	var out format.Buffer
	ddl := &record.DDL{Kind: record.AlterTable, SQL: "ALTER", Changes: []record.TableChange{{Before: before, After: after}}}
	subject.Encoder(after).DDL(&out, ddl, formattest.Origin)
	const table = `{"database":"shop","table":"orders","charset":"utf8mb4","columns":[{"type":"bigint","name":"id","signed":true}`
	const want = `{"database":"shop","table":"orders","type":"table-alter","old":` + table + `],"primary-key":["id"]},"def":` + table +
		`,{"type":"enum","name":"status","enum-values":["new","paid"]}],"primary-key":["id"]},"ts":1767225600000,"sql":"ALTER","position":"binlog.000007:1543"}`
	if got := string(out.Messages[0].Value); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
