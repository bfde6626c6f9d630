package shareplex

import (
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
)

var subject = New(format.Options{})

func TestSuite(t *testing.T) { formattest.Run(t, subject, formattest.Traits{}) }

func FuzzDecode(f *testing.F) { formattest.Fuzz(f, subject) }

func BenchmarkUpdate(b *testing.B) { formattest.Benchmark(b, subject) }

func TestOtherProducers(t *testing.T) {
	meta := func(op string) string {
		return `{"meta":{"op":"` + op + `","table":"d.t","rowid":"d.t-1","scn":"null"},`
	}
	formattest.Reads(t, subject, []formattest.Case{
		{Name: "insert", Value: meta("ins") + `"data":{"id":1,"at":"86400.5"}}`,
			Types: map[string]string{"at": "timestamp(1)"}, Want: `insert d.t [] {id=1 at="1970-01-02 00:00:00.5"}`},
		{Name: "update", Value: meta("upd") + `"data":{"b":null},"key":{"id":1,"a":2,"b":3}}`, Want: `update d.t [] {id=1 a=2 b=3} {id=1 a=2 b=NULL}`},
		{Name: "update with no old row", Value: meta("upd") + `"data":{"b":1}}`, Want: `error: needs its old row`},
		{Name: "delete", Value: meta("del") + `"data":{"id":1}}`, Want: `delete d.t [] {id=1}`},
		{Name: "truncate", Value: meta("ddl") + `"data":{},"sql":{"ddl":"truncate table t"}}`, Want: `truncate d.t []`},
		{Name: "unknown", Value: meta("UPDATE BEFORE") + `"data":{"id":1}}`, Want: "error: is unknown"},
		{Name: "another format", Value: `{"op":"c"}`, Want: "error: not in the format shareplex"},
	})
}
