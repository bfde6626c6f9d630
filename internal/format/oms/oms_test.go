package oms

import (
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
)

var subject = New(format.Options{})

func TestSuite(t *testing.T) { formattest.Run(t, subject, formattest.Traits{}) }

func FuzzDecode(f *testing.F) { formattest.Fuzz(f, subject) }

func BenchmarkUpdate(b *testing.B) { formattest.Benchmark(b, subject) }

func TestSpelling(t *testing.T) {
	for _, c := range [][3]string{
		{"decimal(5,2)", "1.5", "1.50"}, {"bit(9)", "256", `"AQA="`}, {"set('a','b')", "a,b", `"a,b"`}, {"json", "[1]", `"[1]"`},
		{"time(3)", "10:00:00", `"10:00:00"`}, {"datetime(6)", "2020-01-10 00:00:10.25", `"2020-01-10 00:00:10.25"`},
		{"timestamp(6)", "1970-01-02 00:00:00.05", `"86400.05"`}, {"timestamp(3)", "0000-00-00", `"0000-00-00 00:00:00"`},
	} {
		formattest.Spells(t, subject, c[0], c[1], c[2])
	}
}

func TestOtherProducers(t *testing.T) {
	const head = `{"allMetaData":{"checkpoint":null,"record_primary_key":"a\u0001b","dbType":"OB_MYSQL","db":"tenant.d","table_name":"t"},`
	formattest.Reads(t, subject, []formattest.Case{
		{Name: "tenant", Value: head + `"prevStruct":null,"recordType":"ROW","postStruct":{"a":18000000000000000001,"b":"2020-01-02T03:04"}}`,
			Types: map[string]string{"a": "bigint unsigned", "b": "datetime"}, Want: `insert d.t [a b] {a=18000000000000000001 b="2020-01-02 03:04:00"}`},
		{Name: "types", Value: `{"recordType":"INSERT","postStruct":{"b":"YQ==","__light_type":{"b":{"schemaType":"BLOB"},"at":{"schemaType":"TIMESTAMP"}},"at":"1"}}`,
			Types: map[string]string{"at": "text"}, Want: `insert . [] {b="a" at="1970-01-01 00:00:01.000000"}`},
		{Name: "dates in digits", Value: head + `"recordType":"ROW","postStruct":{"a":"20260131","b":"20260131140500","c":"20260131"}}`,
			Types: map[string]string{"a": "date", "b": "datetime", "c": "timestamp"},
			Want:  `insert d.t [a b] {a="2026-01-31" b="2026-01-31 14:05:00" c="1970-08-23 11:48:51"}`},
		{Name: "date or seconds", Value: head + `"recordType":"ROW","postStruct":{"a":"20260131"}}`,
			Types: map[string]string{"a": "datetime"}, Want: "error: may be a date, or seconds"},
		{Name: "table as a number", Value: `{"allMetaData":{"db":7,"table_name":2026},"recordType":"ROW","postStruct":{"a":1}}`, Want: `insert 7.2026 [] {a=1}`},
		{Name: "heartbeat", Value: `{"recordType":"HEARTBEAT","allMetaData":{"timestamp":"1"}}`},
		{Name: "truncate", Value: head + `"recordType":"DDL","postStruct":{"ddl":"/* nightly */ truncate t"}}`, Want: `truncate d.t []`},
		{Name: "partition", Value: head + `"recordType":"DDL","postStruct":{"ddl":"/**/ ALTER TABLE t /* old */ TRUNCATE PARTITION p"}}`},
		{Name: "no image", Value: head + `"recordType":"DELETE","prevStruct":null}`, Want: `error: no row in "prevStruct"`},
		{Name: "another format", Value: `{"op":"c"}`, Want: "error: not in the format oms"},
	})
}

func TestExtendedSuite(t *testing.T) {
	formattest.Run(t, NewExtended(format.Options{}), formattest.Traits{})
}

func TestExtendedRowsListTheirTypes(t *testing.T) {
	var out format.Buffer
	NewExtended(format.Options{}).Encoder(formattest.Orders()).Change(&out, formattest.Update())
	if value := string(out.Messages[0].Value); strings.Count(value, `,"__light_type":{"id":{"schemaType":"INT64"},`) != 2 {
		t.Errorf("got %s", value)
	}
}
