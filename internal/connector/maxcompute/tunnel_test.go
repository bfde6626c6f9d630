package maxcompute

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/settings"
)

func eachTunnel(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("batch", func(t *testing.T) { test(t, newRig(t)) })
	t.Run("streaming", func(t *testing.T) { test(t, newRig(t, streaming)) })
}

func TestBatchShowsRowsOnlyWhenPublishedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	tickets := r.stage(r.open(byNote()), numbered("a", 0, 5), numbered("b", 5, 5), numbered("c", 0, 0))
	r.expectOnce(0)
	r.server.Inject(double.Commit, double.LostReply)
	must(t, r.Publish(t.Context(), tickets[:1]))
	r.expectOnce(5)

	successor, err := dial(t, r.server.URL(), nil)
	must(t, err)
	for range 2 {
		must(t, successor.Publish(t.Context(), tickets))
	}
	r.expectOnce(10)
	equal(t, r.server.Calls(double.Commit), 2)
	says(t, r.Publish(t.Context(), []string{`{"version":3,"id":"x"}`}), "cannot read")
}

func TestBatchSurvivesFaultsInEveryCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.blockBytes = 300
	faults := []double.Fault{double.LostReply, double.Throttled, double.Internal, {}, {}, {}, {}}
	r.server.Script(func(_ double.Op, nth int) double.Fault { return faults[(nth-1)%len(faults)] })
	table := r.open(byNote())
	for i := range 4 {
		r.write(table, numbered(fmt.Sprint(i), i*200, 200))
	}
	r.expectOnce(800)
	if blocks := len(r.server.Bodies()); blocks < 4*8 {
		t.Errorf("the parts took %d blocks", blocks)
	}
}

func TestACommitThatIsSlowToAnswerIsGivenLonger(t *testing.T) {
	t.Parallel()
	const silence = 100 * time.Millisecond
	r := newRig(t, func(_ *settings.Values, way *client.Config) { way.Silence = silence })
	tickets := r.stage(r.open(byNote()), numbered("a", 0, 5))
	r.server.Script(func(op double.Op, _ int) double.Fault {
		if op == double.Commit || op == double.ReloadUpload {
			time.Sleep(3 * silence)
		}
		return double.Fault{}
	})
	must(t, r.Publish(t.Context(), tickets))
	if r.expectOnce(5); r.server.Calls(double.ReloadUpload) < 3 {
		t.Error("no call was given up")
	}
}

func TestPublishDoesWhatItCanBeforeItReportsExpiry(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*double.Server){
		"expired":    (*double.Server).ExpireUploads,
		"lost block": (*double.Server).LoseBlocks,
		"dropped":    func(s *double.Server) { s.Exec("ALTER TABLE item DROP IF EXISTS PARTITION (note='old')") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table := r.open(byNote())
			old := r.stage(table, numbered("old", 3, 3))
			spoil(r.server)
			if err := r.Publish(t.Context(), append(old, r.stage(table, numbered("new", 0, 3))...)); !errors.Is(err, warehousesink.ErrExpired) {
				t.Fatalf("got %v", err)
			}
			r.expectOnce(3)
		})
	}
}

func TestManyPartitionsKeepToTheLimits(t *testing.T) {
	t.Parallel()
	const calls, per, partitions = 5, 60 * time.Millisecond, 20
	r := newRig(t, func(_ *settings.Values, c *client.Config) {
		rate := client.Rate{Calls: calls, Per: per}
		c.Limits.Sessions, c.Limits.Blocks, c.Limits.Commits = rate, rate, rate
	})
	for _, op := range []double.Op{double.BeginUpload, double.PutBlock, double.Commit} {
		r.server.Limit(op, double.Rate{Calls: calls, Per: per})
	}
	parts := func(first int) (parts []*warehousesink.Part) {
		for i := range partitions {
			parts = append(parts, numbered(fmt.Sprint(i), first+i, 1))
		}
		return parts
	}
	r.write(r.open(byNote()), parts(0)...)
	equal(t, r.server.Refusals("QPSExceeded"), 0)

	// A process that counts on more than it gets is refused, and waits.
	hasty, err := dial(t, r.server.URL(), nil, func(_ *settings.Values, c *client.Config) {
		c.Limits.Sessions.Per, c.Limits.Blocks.Per, c.Limits.Commits.Per = 0, 0, 0
	})
	must(t, err)
	r.target = hasty
	r.server.Inject(double.BeginUpload, slices.Repeat([]double.Fault{double.Throttled}, 12)...)
	r.write(r.open(byNote()), parts(partitions)...)
	r.expectOnce(2 * partitions)
}

func TestAChangeLogWithNoKeyIsNeverStreamed(t *testing.T) {
	t.Parallel()
	r, layout := newRig(t, streaming), byNote()
	layout.ChangeLog = true
	r.write(r.open(layout), numbered("a", 0, 3))
	r.expectOnce(3)
	equal(t, r.server.Calls(double.BeginStream), 0)
}

func TestStreamingFollowsItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, streaming, func(v *settings.Values, _ *client.Config) { v.SlotNum = 3 })
	r.packBytes = 200
	table, rows := r.open(byNote()), 0
	write := func() {
		t.Helper()
		equal(t, r.stage(table, numbered("a", rows, 200)), nil)
		rows += 200
		r.expectOnce(rows)
	}
	write()
	write()
	equal(t, []int{r.server.Slots(), r.server.Calls(double.BeginStream), r.server.Calls(double.ReloadStream)}, []int{3, 1, 0})

	r.server.MoveSlots(3)
	for range 6 {
		r.stage(table, numbered("a", rows, 1))
		rows++
	}
	equal(t, r.server.Calls(double.ReloadStream), 0) // the replies said where
	for _, disturb := range []func(){
		func() { r.server.MoveSlots(1) },
		func() { r.server.MoveSlots(4) },
		func() { r.server.Inject(double.PutPack, double.Throttled, double.Internal, double.BadGateway) },
		r.server.EndStreams,
		func() { r.server.Exec("ALTER TABLE item ADD COLUMNS (extra STRING)") },
	} {
		disturb()
		write()
	}
	if r.server.Refusals("SchemaModified") == 0 || r.server.Refusals("StreamSessionNotFound") == 0 {
		t.Error("the sessions were not ended")
	}

	r.server.Inject(double.PutPack, double.LostReply)
	r.stage(table, numbered("a", rows, 1))
	equal(t, len(r.server.Rows("item")), rows+2) // at least once

	r.server.Exec("ALTER TABLE item CHANGE COLUMN id RENAME TO other")
	if _, err := table.Stage(t.Context(), numbered("a", 0, 1)); !fault.IsTransient(err) {
		t.Fatalf("after a rename: %v", err)
	}
}

func TestContentAndClear(t *testing.T) {
	t.Parallel()
	eachTunnel(t, func(t *testing.T, r *rig) {
		for _, layout := range []*warehousesink.Layout{byNote(), layoutOf("plain", idColumn, textColumn)} {
			expect := func(want connector.Content) {
				t.Helper()
				got, err := r.Content(t.Context(), layout.Source)
				must(t, err)
				equal(t, got, want)
			}
			must(t, r.Clear(t.Context(), layout.Source))
			expect(connector.NoTable)
			table := r.open(layout)
			for range 2 {
				expect(connector.NoRows)
				for i := range 7 {
					part := numbered(fmt.Sprint("it's ", i), i, 1)
					part.Partition = part.Partition[:len(layout.Partition)]
					r.write(table, part)
				}
				expect(connector.HasRows)
				equal(t, len(r.server.Rows(layout.Source.Name)), 7)
				must(t, r.Clear(t.Context(), layout.Source))
			}
		}
	})
}

func TestErrorsAreSorted(t *testing.T) {
	t.Parallel()
	eachTunnel(t, func(t *testing.T, r *rig) {
		table := r.open(byNote())
		failWith := func(ctx context.Context, injected double.Fault, part *warehousesink.Part) error {
			r.server.Script(func(op double.Op, _ int) double.Fault {
				return map[double.Op]double.Fault{double.PutBlock: injected, double.PutPack: injected}[op]
			})
			_, err := table.Stage(ctx, part)
			return err
		}
		if err := failWith(t.Context(), double.Internal, numbered("a", 0, 1)); !fault.IsTransient(err) {
			t.Errorf("a failing service gives %v", err)
		}
		err := failWith(t.Context(), double.Denied, numbered("a", 0, 1))
		if says(t, err, "partition note=a", "NoPermission", "grant"); fault.IsTransient(err) {
			t.Error("a denial is transient")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if err := failWith(ctx, double.Fault{Status: http.StatusTooManyRequests}, numbered("a", 0, 1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("endless throttling gives %v", err)
		}
		unreadable, part := errors.New("the spool is unreadable"), numbered("a", 0, 2)
		part.Rows = func(yield func(record.Row, error) bool) {
			_ = yield(record.Row{record.Int(0), record.String("a")}, nil) && yield(nil, unreadable)
		}
		if err := failWith(t.Context(), double.Fault{}, part); !errors.Is(err, unreadable) {
			t.Errorf("a part that cannot be read gives %v", err)
		}
		r.expectOnce(0)
	})
}

func TestDoubleRefusesAnyDamagedByte(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *settings.Values, c *client.Config) { c.Compression = client.Uncompressed })
	r.open(layoutOf("item", idColumn, textColumn))
	stream, err := r.client.OpenStream(t.Context(), client.Place{Table: "item"}, 1)
	must(t, err)
	var pack bytes.Buffer
	encoder, err := client.NewEncoder(&pack, stream.Columns, client.Uncompressed)
	must(t, err)
	must(t, errors.Join(encoder.Write([]client.Value{{Valid: true}, {Valid: true, Text: "text"}}), encoder.Close()))
	for i := range pack.Len() {
		damaged := bytes.Clone(pack.Bytes())
		damaged[i] ^= 2
		says(t, stream.Write(t.Context(), damaged, 1), "MalformedDataStream")
	}
	must(t, stream.Write(t.Context(), pack.Bytes(), 1))
	r.expectOnce(1)
}
