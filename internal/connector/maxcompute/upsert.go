package maxcompute

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
	"iter"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	// keepAliveEvery is the interval of the makers' SDKs.
	keepAliveEvery = 30 * time.Second
	parallelPacks  = 4
	// bytesPerKey is about what one key takes in the map that finds its last change.
	bytesPerKey = 64
)

// upsert writes the last change of each of a part's keys to a session of its own, and returns its ticket.
func (t *table) upsert(ctx context.Context, place client.Place, part *warehousesink.Part) (string, error) {
	superseded, err := t.superseded(part)
	if err != nil {
		return "", err
	}
	session, err := t.client.BeginUpsert(ctx, place, t.Settings.Get().SlotNum)
	if err != nil {
		return "", err
	}
	t.keepAlive(session)
	records, err := t.records(part, session.Columns)
	if err == nil {
		err = t.sendByBucket(ctx, session, records, superseded, part.Memory)
	}
	if err != nil {
		t.letExpire(session.ID)
		return "", err
	}
	text, err := json.Marshal(ticket{upsertTicket, client.Upload{Place: place, ID: session.ID}})
	return string(text), err
}

// keepAlive keeps a session open until its commit, which for a large import may be hours away.
func (t *target) keepAlive(session *client.Upsert) {
	ctx, cancel := context.WithCancel(context.Background())
	t.alive.Store(session.ID, cancel)
	t.keepers.Go(func() {
		defer t.letExpire(session.ID)
		session.KeepAlive(ctx, t.keepAliveEvery)
	})
}

func (t *target) letExpire(id string) {
	if cancel, found := t.alive.LoadAndDelete(id); found {
		cancel.(context.CancelFunc)()
	}
}

// superseded marks each row of a part that is followed by another with its key. Keys are compared by a 128-bit hash. If they do
// not fit in the part's memory, each pass over the rows takes a share of them.
func (t *table) superseded(part *warehousesink.Part) ([]bool, error) {
	marks := make([]bool, part.Count)
	passes := uint64(1 + int64(part.Count)*bytesPerKey/max(part.Memory, leastPackBytes))
	first, second := maphash.MakeSeed(), maphash.MakeSeed()
	last := map[[2]uint64]int{}
	var key []byte
	for pass := range passes {
		clear(last)
		at := 0
		for row, err := range part.Rows {
			if err != nil {
				return nil, err
			}
			key = t.appendKey(key[:0], row)
			if half := maphash.Bytes(first, key); half%passes == pass {
				digest := [2]uint64{half, maphash.Bytes(second, key)}
				if earlier, found := last[digest]; found {
					marks[earlier] = true
				}
				last[digest] = at
			}
			at++
		}
	}
	return marks, nil
}

// appendKey appends bytes that are equal only for rows to which the table gives the same primary key.
func (t *table) appendKey(key []byte, row record.Row) []byte {
	for _, i := range t.primary {
		value := convert(&t.layout.Columns[t.sources[i]], row[t.sources[i]], t.columns[i].Type)
		if t.columns[i].Type.Kind == client.Decimal { // messages may spell one number as 1.5 and as 1.50
			n, _ := number(value.Text)
			value.Text = n.String()
		}
		key = binary.AppendVarint(binary.AppendVarint(key, value.Int), int64(value.Nanos))
		key = binary.AppendUvarint(binary.AppendUvarint(key, math.Float64bits(value.Float)), uint64(len(value.Text)))
		key = append(key, value.Text...)
	}
	return key
}

// bucketPack is the records that wait to be sent to one bucket.
type bucketPack struct {
	data    bytes.Buffer
	encoder *client.Encoder
	count   int
}

// sendByBucket sorts records into a pack for each bucket, and sends a pack when it has its share of the memory.
func (t *table) sendByBucket(ctx context.Context, session *client.Upsert, records iter.Seq2[[]client.Value, error], skip []bool, memory int64) error {
	// A growing buffer takes up to twice the size of its data.
	size := min(t.packBytes, max(memory/int64(2*(session.Buckets+parallelPacks)), leastPackBytes))
	packs := make([]*bucketPack, session.Buckets)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	send := func(bucket int) {
		pack := packs[bucket]
		packs[bucket] = nil
		group.Go(fault.Guard(func() error {
			if err := pack.encoder.Close(); err != nil {
				return err
			}
			return session.Write(sending, bucket, pack.data.Bytes(), pack.count)
		}))
	}
	add := func(values []client.Value) (err error) {
		bucket := session.Bucket(values)
		pack := packs[bucket]
		if pack == nil {
			pack = new(bucketPack)
			packs[bucket] = pack
			if pack.encoder, err = client.NewEncoder(&pack.data, session.Columns, client.Uncompressed); err != nil {
				return err
			}
		}
		pack.count++
		if err := pack.encoder.Write(values); err != nil || pack.encoder.Size() < size {
			return err
		}
		send(bucket)
		return sending.Err()
	}
	err := eachKept(records, skip, add)
	for bucket, pack := range packs {
		if pack != nil && err == nil {
			send(bucket)
		}
	}
	if failed := group.Wait(); failed != nil {
		return failed
	}
	return err
}

func eachKept(records iter.Seq2[[]client.Value, error], skip []bool, take func([]client.Value) error) error {
	at := 0
	for values, err := range records {
		if err == nil && !skip[at] {
			err = take(values)
		}
		if err != nil {
			return err
		}
		at++
	}
	return nil
}
