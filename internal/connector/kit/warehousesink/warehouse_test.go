package warehousesink_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// follow writes the numbers from the checkpoint up to end, with a flush after every five.
func follow(t *testing.T, w *world, end uint64) error {
	sink := w.open(t, nil)
	if _, err := sink.Acquire(t.Context(), 0); err != nil {
		return err
	}
	checkpoint, err := sink.Load(t.Context())
	must(t, err)
	ctx, buffered := t.Context(), withBuffer(t, sink)
	for n := checkpoint.Position.Next.Txn; n < end; n++ {
		must(t, buffered.Write(ctx, inserts(clicks, click(int(n), fmt.Sprint(n%3)))))
		if n%5 == 4 {
			if err := buffered.Save(ctx, at(n+1)); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestEachRowOnceWhateverTwoStepsCrash(t *testing.T) {
	const end = 10
	for first := range 42 {
		for second := range 24 {
			w := newWorld()
			w.own(t, nil)
			for _, w.fuse = range []int{first, second, -1} {
				if err := follow(t, w, end); err != nil && !errors.Is(err, errCrash) {
					t.Fatal(err)
				}
			}
			if rows := w.rows(); len(rows) != end || len(slices.CompactFunc(rows, slices.Equal)) != end {
				t.Fatalf("crashes at steps %d and %d leave %v", first, second, w.rows())
			}
		}
	}
}

func TestAnInterruptedFlushBlocksTheNext(t *testing.T) {
	w := newWorld()
	sink := w.own(t, nil)
	ctx, buffered := t.Context(), withBuffer(t, sink)
	must(t, buffered.Write(ctx, inserts(clicks, click(0, "a"))))
	w.fuse = 4 // staged and recorded
	if err := buffered.Save(ctx, at(1)); err == nil {
		t.Fatal("the flush did not fail")
	}
	w.fuse = -1
	if err := sink.Save(t.Context(), at(0)); !fault.IsTransient(err) {
		t.Fatalf("a Save that would forget the flush gives %v", err)
	}

	clear(w.staged)
	for range 2 {
		if err := follow(t, w, 5); err == nil || fault.IsTransient(err) || !strings.Contains(err.Error(), "sink.onLostFlush") || len(w.rows()) > 0 {
			t.Fatalf("after the part expired, a run gives %v and the rows %v", err, w.rows())
		}
	}
	w.own(t, func(_ *connector.SinkConfig, values *settings.Values) { values.RewriteLostFlush = true })
	must(t, follow(t, w, 5))
	if len(w.rows()) != 5 {
		t.Fatalf("after the part expired, the rows are %v", w.rows())
	}
}

// An import saves its progress while the stream checkpoints a DDL.
func TestASaveWhoseReplyWasLostIsNotHalfUndone(t *testing.T) {
	w := newWorld()
	sink, ddl := w.own(t, nil), at(1)
	ddl.Put = []*connector.TableState{{Name: clicks.TableName, Table: clicks}}
	w.fuse = 1 // stored, with no reply
	if err := sink.Save(t.Context(), ddl); err == nil {
		t.Fatal("the Save did not fail")
	}
	w.fuse = -1
	err := sink.Save(t.Context(), connector.Update{Put: []*connector.TableState{{Name: record.TableName{Name: "imported"}}}})
	if !fault.IsTransient(err) || w.checkpoint.Position.Next.Txn != 1 {
		t.Fatalf("the next Save gives %v, and leaves the position %v", err, w.checkpoint.Position.Next)
	}
}

func TestSpilledPartitionsStillMakeOnePartEach(t *testing.T) {
	w, task, random := newWorld(), &metrics.Task{}, rand.New(rand.NewPCG(1, 2))
	sink := w.own(t, func(config *connector.SinkConfig, values *settings.Values) {
		config.Metrics, values.MemoryBound, values.MaxOpenPartitions = task, 1<<20, 5
	})
	ctx, buffered := t.Context(), withBuffer(t, sink)
	var want []record.Row
	for n := range 30_000 {
		want = append(want, click(n-100, strings.Repeat("é\x00", random.IntN(100))))
	}
	want = append(want, click(40_000, strings.Repeat("x", 1<<20)), record.Row{record.Int(40_001), record.Null()})
	for rows := range slices.Chunk(want, 100) {
		must(t, buffered.Write(ctx, inserts(clicks, rows...)))
	}
	if len(w.staged) > 0 || task.SpilledBytes.Load() < 4<<20 {
		t.Fatalf("%d parts before the flush, and %d bytes spilled", len(w.staged), task.SpilledBytes.Load())
	}
	must(t, buffered.Save(ctx, at(1)))
	if len(w.published) != 102 || !slices.EqualFunc(w.rows(), want, slices.Equal) {
		t.Fatalf("%d rows in %d parts differ from the %d written", len(w.rows()), len(w.published), len(want))
	}
	for _, p := range w.published {
		for _, row := range p.rows {
			if value := (warehousesink.Value{Text: row[1].Text(), Null: row[1].Kind() == record.KindNull}); p.partition[0] != value {
				t.Fatalf("row %v is in partition %v", row, p.partition)
			}
		}
	}
}

func TestAFailedSpillKeepsTheCheckpoint(t *testing.T) {
	w, file := newWorld(), filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	sink := w.own(t, func(config *connector.SinkConfig, values *settings.Values) {
		config.SpoolDir, values.MemoryBound = file, 1<<10
	})
	ctx, buffered := t.Context(), withBuffer(t, sink)
	err := buffered.Write(ctx, inserts(clicks, click(1, "a")))
	if err == nil || fault.IsBadRow(err) || !strings.Contains(err.Error(), "make room") {
		t.Fatalf("the write gives %v", err)
	}
	if buffered.Save(ctx, at(1)) == nil || w.checkpoint.Position.Next.Txn != 0 {
		t.Fatal("the checkpoint passed a lost row")
	}
}

func TestALargeImportIsStagedEarlyAndShownAtOnce(t *testing.T) {
	w := newWorld()
	sink := w.own(t, func(_ *connector.SinkConfig, values *settings.Values) { values.FlushSize = 20 })
	ctx, buffered := t.Context(), withBuffer(t, sink)
	for n := range 10 {
		must(t, buffered.Import(ctx, connector.Rows{Table: clicks, Rows: []record.Row{click(n, "region")}}))
	}
	if len(w.staged) != 5 || len(w.published) != 0 {
		t.Fatalf("%d parts staged and %d published", len(w.staged), len(w.published))
	}
	must(t, buffered.Save(ctx, connector.Update{Put: []*connector.TableState{{Name: clicks.TableName}}}))
	if len(w.rows()) != 10 || len(w.checkpoint.Tables) != 1 {
		t.Fatalf("rows %v, checkpoint %+v", w.rows(), w.checkpoint)
	}
}

func TestABadRowLeavesNothingOfItsWrite(t *testing.T) {
	w := newWorld()
	sink := w.own(t, nil)
	ctx, buffered := t.Context(), withBuffer(t, sink)
	deletion := inserts(clicks, click(1, "a"))
	deletion.Changes = append(deletion.Changes, record.Change{Table: clicks, Op: record.Delete, Before: click(1, "a")})
	for _, write := range []*connector.Write{inserts(clicks, click(1, "a"), click(2, "bad")), deletion} {
		if err := buffered.Write(ctx, write); !fault.IsBadRow(err) {
			t.Fatalf("the write gives %v", err)
		}
	}
	if must(t, buffered.Save(ctx, at(1))); len(w.rows()) != 0 {
		t.Fatalf("rows %v", w.rows())
	}
}

func TestChangeLog(t *testing.T) {
	w, origin := newWorld(), &record.Origin{Time: time.UnixMilli(1234)}
	changeLog := func(config *connector.SinkConfig, _ *settings.Values) {
		config.Warehouse = connector.WarehouseOptions{}
	}
	must(t, w.own(t, changeLog).Write(t.Context(), &connector.Write{Changes: []record.Change{
		{Table: clicks, Origin: origin, Op: record.Insert, After: click(1, "a")},
		{Table: clicks, Origin: origin, Op: record.Update, Before: click(1, "a"), After: click(1, "b")},
		{Table: clicks, Origin: origin, Op: record.Update, Before: record.Row{record.Int(1), {}}, After: click(1, "c")},
		{Table: clicks, Origin: origin, Op: record.Delete, Before: record.Row{record.Int(1), {}}},
	}}))
	truncate := &record.DDL{Kind: record.TruncateTable, Origin: origin, Changes: []record.TableChange{{Before: clicks, After: clicks}}}
	must(t, w.own(t, changeLog).Apply(t.Context(), truncate))

	var got []string
	var ids []int64
	for _, row := range w.rows() {
		if !slices.Contains(ids, row[0].Int()) {
			ids = append(ids, row[0].Int())
		}
		got = append(got, strings.ReplaceAll(fmt.Sprint(len(ids), row[1:]), `"`, ""))
	}
	want := []string{
		"1 [I 1234 N Y 1 a]", "2 [U 1234 Y N 1 a]", "2 [U 1234 N Y 1 b]", "3 [U 1234 N Y 1 c]", "4 [D 1234 Y N 1 NULL]", "5 [T 1234 N N NULL NULL]",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the log is\n%s", strings.Join(got, "\n"))
	}
}

func TestPartitionValues(t *testing.T) {
	text := record.Column{Type: record.TypeText, Charset: "utf8mb4"}
	for _, c := range []struct {
		column     record.Column
		value      record.Value
		unit, want string
	}{
		{record.Column{Type: record.TypeDateTime}, record.String("2026-01-31 14:05:00.25"), "hour", "2026-01-31-14"},
		{record.Column{Type: record.TypeDate}, record.String("2026-01-31"), "hour", "2026-01-31-00"},
		{record.Column{Type: record.TypeDate}, record.String("0000-00-00"), "month", "0000-00"},
		{text, record.String("2026-01-01T01:00:00+08:00"), "year", "2025"},
		{text, record.String("1769868300"), "hour", "2026-01-31-14"},
		{record.Column{Type: record.TypeDate}, record.String("-infinity"), "month", "-infinity"},
		{record.Column{Type: record.TypeDate}, record.String("0044-03-15 BC"), "hour", "0044-03-15-00 BC"},
		{record.Column{Type: record.TypeJSON}, record.String(`"2026-01-31T23:00:00-05:00"`), "day", "2026-02-01"},
		{record.Column{Type: record.TypeJSON}, record.String(`{"day": 1}`), "day", ""},
		{text, record.String("soon"), "day", ""},
		{record.Column{Type: record.TypeInt}, record.Int(1769868300_123), "day", "2026-01-31"},
		{record.Column{Type: record.TypeInt}, record.Int(1769868300_123456789), "day", "2026-01-31"},
		{record.Column{Type: record.TypeDouble}, record.Float(1769868300.5), "day", "2026-01-31"},
		{record.Column{Type: record.TypeInt}, record.Uint(1<<64 - 1), "", "18446744073709551615"},
		{record.Column{Type: record.TypeFloat}, record.Float(float64(float32(0.1))), "", "0.1"},
		{record.Column{Type: record.TypeEnum, Labels: []string{"a", "b"}}, record.Uint(2), "", "b"},
		{record.Column{Type: record.TypeBoolean}, record.Int(1), "", "true"},
		{record.Column{Type: record.TypeInt, Foreign: "boolean"}, record.Int(1), "", "1"}, // a table stored at format 1
		{record.Column{Type: record.TypeArray}, record.String(`["é", null]`), "", `["é", null]`},
		{record.Column{Type: record.TypeBinary}, record.String("\xff/"), "", "ff2f"},
		{record.Column{Type: record.TypeText, Charset: "latin1"}, record.String("\xe9"), "", "é"},
		{text, record.String("\xe9"), "", ""},
	} {
		w := newWorld()
		sink := w.own(t, func(config *connector.SinkConfig, _ *settings.Values) {
			config.Warehouse.PartitionBy = []connector.PartitionField{{Name: "p", Column: "C", Unit: c.unit}}
		})
		c.column.Name = "c"
		err := sink.Write(t.Context(), inserts(&record.Table{Columns: []record.Column{c.column}}, record.Row{c.value}))
		if c.want == "" && !fault.IsBadRow(err) || c.want != "" && (err != nil || w.published["1"].partition[0].Text != c.want) {
			t.Errorf("%s(%v) gives %v, %v; want %q", c.unit, c.value, w.published, err, c.want)
		}
	}
}

func TestANewerNoteIsRefused(t *testing.T) {
	w := newWorld()
	w.own(t, nil)
	w.checkpoint.SinkMetadata = []byte(`{"version": 2, "sequence": "other"}`)
	if _, err := w.open(t, nil).Acquire(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "newer millrace") {
		t.Fatal(err)
	}
}
