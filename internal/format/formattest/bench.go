package formattest

import (
	"testing"

	"millrace/internal/format"
	"millrace/internal/record"
)

// Benchmark times writing an update of five columns, and reading it into the values of its new row.
func Benchmark(b *testing.B, f format.Format) {
	change := Update()
	encoder := f.Encoder(change.Table)
	var out format.Buffer
	encoder.Change(&out, change)
	m := out.Messages[0]
	b.Run("encode", func(b *testing.B) {
		b.ReportAllocs()
		b.SetBytes(int64(m.Size()))
		for b.Loop() {
			out.Messages = out.Messages[:len(out.Messages)%1000]
			encoder.Change(&out, change)
		}
	})
	b.Run("decode", func(b *testing.B) {
		b.ReportAllocs()
		b.SetBytes(int64(m.Size()))
		var events []format.Event
		var value record.Value
		for b.Loop() {
			var err error
			if events, err = f.Decode(events[:0], &m); err != nil {
				b.Fatal(err)
			}
			for c := range events[0].After {
				if value, err = f.Value(&events[0].After[c], &change.Table.Columns[c]); value != change.After[c] {
					b.Fatal(value, err)
				}
			}
		}
	})
}
