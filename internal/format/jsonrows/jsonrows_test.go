package jsonrows

import (
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
)

var subject = New(format.Options{})

func TestSuite(t *testing.T) {
	formattest.Run(t, subject, formattest.Traits{RowsOnly: true, SilentTruncate: true})
}

func FuzzDecode(f *testing.F) { formattest.Fuzz(f, subject) }

func BenchmarkUpdate(b *testing.B) { formattest.Benchmark(b, subject) }

func TestOtherProducers(t *testing.T) {
	formattest.Reads(t, subject, []formattest.Case{
		{Name: "row", Key: `{"id":1}`, Value: ` {"id": 1, "big": 123456789012345678901234567890, "n": 0.10, "ok": true, "o": {"a": [1]}} `,
			Want: `insert . [id] {id=1 big="123456789012345678901234567890" n="0.10" ok=1 o="{\"a\": [1]}"}`},
		{Name: "plain key", Key: "user-1", Value: `{"id":1}`, Want: `insert . [] {id=1}`},
		{Name: "column only in the key", Key: `{"id":1}`, Value: `{"v":2}`, Want: `insert . [id] {v=2 id=1}`},
		{Name: "tombstone", Key: `{"a":1,"b":"x"}`, Want: `delete . [a b] {a=1 b="x"}`},
		{Name: "tombstone with no key"},
		{Name: "tombstone with a binary key", Key: "\x00\x01", Want: "error: does not say which row"},
		{Name: "array", Value: `[{"id":1}]`, Want: "error: it is an array, and must be a JSON object"},
		{Name: "syntax", Value: `{"id":1,}`, Want: "error: at byte 9"},
	})
}
