package badrows_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// topic reads a message as an insert into items, whose id and v are its two bytes.
type topic struct{ connector.Partitioned }

func (topic) Reread(_ context.Context, _ *connector.Checkpoint, bad *connector.BadMessage) ([]*record.Declare, []record.Change, error) {
	value := bad.Message.Value
	if len(value) != 2 {
		return nil, nil, errors.New("not two bytes")
	}
	return nil, []record.Change{change(items, nil, row(int64(value[0]), int64(value[0]), int64(value[1])))}, nil
}

func at(partition string, offset uint64) *record.Origin {
	return &record.Origin{Server: "server", Log: "orders", Partition: partition, Pos: offset}
}

func (r *rig) reject(offset uint64, keyKnown bool, value ...byte) error {
	r.source.Partitioned = topic{}
	bad := &connector.BadMessage{Message: message.Message{Value: value}, Origin: at("0", offset), Err: errors.New("unreadable")}
	if keyKnown {
		bad.Table, bad.Rows = items, []record.Row{{record.Int(int64(value[0])), {}, {}}}
	}
	return r.manager.Reject(r.ctx, bad)
}

func TestBadMessageStopsTheTask(t *testing.T) {
	r := newRig(t, false, items)
	r.policy.Keep = false
	r.start()
	r.expectProblem(r.reject(5, false), "topic orders, partition 0, offset 5", "unreadable", "badRows: keep")
}

func TestOnlyLaterMessagesSupersede(t *testing.T) {
	r := newRig(t, false, items)
	for range 2 {
		for id := range byte(3) {
			r.check(r.reject(5+uint64(id), true, id, 50))
		}
		r.upsert(at("0", 4), row(0, 0, 40))
		r.upsert(at("0", 9), row(1, 1, 90))
		r.upsert(at("1", 2), row(2, 2, 20))
		r.expectStates(waiting, superseded, blocked)
		r.start()
	}
	r.replay()
	r.expectRows(items, "0 0 50, 1 1 90, 2 2 20")

	// The writers were further behind the reader than that.
	r.checkpoint(record.Offset{Txn: 2})
	r.upsert(at("0", 3), row(0, 0, 30))
	r.expectStates(waiting, superseded, blocked)
}

func TestAPartialUpdateDoesNotSupersedeAMessage(t *testing.T) {
	r := newRig(t, true, items)
	r.upsert(at("0", 4), row(1, 1, 40))
	r.check(r.reject(5, true, 1, 50))
	update := change(items, record.Row{record.Int(1), {}, {}}, record.Row{record.Int(1), record.Int(2), {}})
	update.At, update.Origin = record.Offset{Txn: 6, Row: 1}, at("0", 6)
	r.check(r.sink.Write(r.ctx, &connector.Write{Changes: []record.Change{update}, Mark: connector.Mark{End: update.At.Next()}}))
	r.expectStates(blocked)
}

func TestMessageWithUnknownKeyIsReplayedOnlyIfNothingFollowed(t *testing.T) {
	r := newRig(t, false, items)
	r.check(r.reject(5, false, 1, 50))
	r.upsert(at("0", 6), row(1, 1, 60))
	r.check(r.reject(7, false, 2, 70))
	r.check(r.reject(8, false, 2, 80))
	r.check(r.reject(9, false, 3))
	r.upsert(at("1", 99), row(4, 4, 4))
	rows := r.replay()
	r.expectStates(waiting, replayed, replayed, waiting)
	r.expectRows(items, "1 1 60, 2 2 80, 4 4 4")
	if !strings.Contains(rows[0].Note, "later messages") || rows[3].Note != "not two bytes" {
		t.Errorf("the replay gave %+v", rows)
	}
}
