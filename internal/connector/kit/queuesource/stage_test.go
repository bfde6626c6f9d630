package queuesource

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"millrace/internal/record"
)

// producer spreads keys over the shards as Kafka's clients do, and remembers each key's rows in order.
type producer struct {
	*rig
	random *rand.Rand
	all    []*memoryShard
	keyOf  map[string]int
	sent   map[int][]string
}

func newProducer(r *rig, seed uint64) *producer {
	return &producer{rig: r, random: rand.New(rand.NewPCG(seed, 1)), keyOf: map[string]int{}, sent: map[int][]string{}}
}

func (p *producer) grow(count int) {
	for len(p.all) < count {
		s := p.add(strconv.Itoa(len(p.all)))
		p.change(func() { s.TakesKeysLate = true })
		p.all = append(p.all, s)
	}
}

// send uses the first shards only. Most messages have one key, so that its shard falls behind the others.
func (p *producer) send(messages, shards int) {
	for i := range messages {
		key := p.random.IntN(60)
		if i > 100 && p.random.IntN(2) == 0 {
			key = 3
		}
		s := p.all[key%shards]
		row := fmt.Sprintf("%s:%d.0", s.ID, s.End.Offset)
		p.keyOf[row], p.sent[key] = key, append(p.sent[key], row)
		p.put(s, "1")
		p.change(func() { s.messages[len(s.messages)-1].Key = []byte{byte(key)} })
		time.Sleep(time.Millisecond)
	}
}

func (p *producer) expectOrder(rows []string) {
	p.t.Helper()
	got := map[int][]string{}
	for _, row := range rows {
		got[p.keyOf[row]] = append(got[p.keyOf[row]], row)
	}
	for key, want := range p.sent {
		if fmt.Sprint(got[key]) != fmt.Sprint(want) {
			p.t.Fatalf("key %d came as %.400s\nwant %.400s", key, fmt.Sprint(got[key]), fmt.Sprint(want))
		}
	}
}

func TestMovedKeysKeepTheirOrder(t *testing.T) {
	history := func(p *producer) {
		for _, count := range []int{2, 3, 5} {
			before := len(p.all)
			if p.grow(count); before > 0 {
				p.send(700, before)
			}
			p.send(300, count)
		}
	}
	for name, read := range map[string]func(p *producer) []string{
		"a first run": func(p *producer) []string {
			history(p)
			p.begin()
			return p.catchUp()
		},
		"a first run that dies after every batch": func(p *producer) (rows []string) {
			history(p)
			p.begin()
			for len(rows) < len(p.keyOf) {
				_ = p.Stream(p.t.Context(), p.checkpoint, new(record.Offset), func(batch *record.Batch) error {
					if batch.Declare != nil {
						return nil
					}
					if p.batches == nil {
						p.batches = []*record.Batch{batch}
					}
					return errors.New("killed")
				})
				rows = append(rows, p.rows()...)
				p.save()
				p.batches = nil
			}
			return rows
		},
		"a task that was stopped": func(p *producer) []string {
			p.grow(2)
			p.begin()
			history(p)
			return p.catchUp()
		},
		"a task that is behind": func(p *producer) []string {
			p.grow(2)
			p.throttled = 300 * time.Millisecond
			p.begin()
			p.follow()
			history(p)
			time.Sleep(10 * time.Minute)
			return p.rows()
		},
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				simulate(t, func(_ *testing.T, r *rig) {
					p := newProducer(r, seed)
					p.expectOrder(read(p))
				})
			})
		}
	}
}

func TestLanesWaitOrStopForKeysThatMovedBeforeTheDivision(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := newProducer(r, 1)
		p.grow(2)
		p.send(300, 2)
		p.grow(4)
		p.send(300, 4)
		p.begin()
		start := p.checkpoint.Position
		older, err := p.Older(t.Context(), start, "3")
		if err != nil || older["1"] == nil || older["1"](start) {
			t.Fatalf("a new partition waits for %v: %v", older, err)
		}
		if p.catchUp(); !older["1"](p.checkpoint.Position) {
			t.Error("a new partition waits for ever")
		}
		p.grow(5)
		p.send(300, 5)
		p.begin()
		_, err = p.Older(t.Context(), p.checkpoint.Position, "0")
		expectProblem(t, err, "keys have moved", "coordinator.distributed=false")
	})
}

func TestKeysThatMovedAreReadTogetherBeforeTheDivision(t *testing.T) {
	for name, counts := range map[string][]int{"once": {2, 3}, "to a multiple in two steps": {2, 3, 6}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				p := newProducer(r, 1)
				for _, count := range counts {
					p.grow(count)
					p.send(20, count)
				}
				p.send(100, len(p.all))
				p.begin()
				if entangled, err := p.Entangled(t.Context(), p.checkpoint.Position); !entangled {
					t.Fatal("the partitions may be read apart at once:", err)
				}
				rows := p.catchUp()
				if entangled, err := p.Entangled(t.Context(), p.checkpoint.Position); entangled || err != nil || len(rows) > len(p.keyOf)-100 {
					t.Fatalf("after %d of %d rows, entangled is %t: %v", len(rows), len(p.keyOf), entangled, err)
				}
				// Partition workers may run in any order, so each partition is read to its end, the newest first.
				cursors, _ := Cursors(p.checkpoint.Position)
				for _, shard := range slices.Backward(p.all) {
					for offset := cursors[shard.ID].Offset; offset < shard.End.Offset; offset++ {
						rows = append(rows, fmt.Sprintf("%s:%d.0", shard.ID, offset))
					}
				}
				p.expectOrder(rows)
			})
		})
	}
}

func TestALaneBeginsAllPartitionsAtTheStart(t *testing.T) {
	r := newRig(t)
	r.put(r.add("a"), ones(2)...)
	r.put(r.add("b"), ones(3)...)
	r.env.Partition = "a"
	checkpoint, err := r.Begin(t.Context(), startLatest)
	if err != nil || checkpoint.Position.Label != "orders a:2 b:3" {
		t.Errorf("the task begins at %+v: %v", checkpoint, err)
	}
}
