package queuesource

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/schemainfer"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// memory is a topic whose cursors have tokens that must match their offsets.
type memory struct {
	mu        sync.Mutex
	birth     string
	shards    []*memoryShard
	pageSize  int
	down      error
	throttled time.Duration
	readers   int
	askedFor  int
}

type memoryShard struct {
	Shard
	oldest   int64
	messages []Message
}

func cursorAt(offset int64) Cursor { return Cursor{Offset: offset, Token: fmt.Sprint("c", offset)} }

func (m *memory) change(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *memory) add(id string, parents ...string) *memoryShard {
	s := &memoryShard{Shard: Shard{ID: id, Parents: parents, Start: cursorAt(0), End: cursorAt(0)}}
	m.change(func() {
		if n := len(m.shards); n > 0 {
			s.Number = m.shards[n-1].Number + 1
		}
		m.shards = append(m.shards, s)
	})
	return s
}

// put appends messages. The empty value is an offset with no message.
func (m *memory) put(s *memoryShard, values ...string) {
	m.change(func() {
		for _, value := range values {
			offset := s.End.Offset
			s.End = cursorAt(offset + 1)
			if value != "" {
				s.messages = append(s.messages, Message{Message: message.Message{Value: []byte(value), Time: time.Now()}, Offset: offset, Token: s.End.Token})
			}
		}
	})
}

func (m *memory) List(context.Context) (*Listing, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	listing := &Listing{Origin: "memory/orders", Birth: m.birth}
	for _, s := range m.shards {
		listing.Shards = append(listing.Shards, s.Shard)
	}
	return listing, m.down
}

func (m *memory) Seek(_ context.Context, shards []Shard, moment time.Time) (map[string]Cursor, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	cursors := map[string]Cursor{}
	for _, s := range m.shards {
		if !slices.ContainsFunc(shards, func(asked Shard) bool { return asked.ID == s.ID }) {
			continue
		}
		cursors[s.ID] = s.End
		if moment.IsZero() {
			cursors[s.ID] = cursorAt(s.oldest)
		} else if i := slices.IndexFunc(s.messages, func(m Message) bool { return !m.Time.Before(moment) }); i >= 0 {
			cursors[s.ID] = cursorAt(s.messages[i].Offset)
		}
	}
	return cursors, nil
}

func (m *memory) NewReader(host string) (Reader, error) {
	m.change(func() { m.readers++ })
	return &memoryReader{m, host}, nil
}

type memoryReader struct {
	*memory
	host string
}

func (r *memoryReader) Close() { r.change(func() { r.readers-- }) }

func (r *memoryReader) Fetch(ctx context.Context, wants []Want, bytes int) (fetched Fetched, err error) {
	r.change(func() { fetched, err = r.fetch(wants, bytes) })
	if err == nil && len(fetched.Pages) == 0 {
		err = limit.Sleep(ctx, 100*time.Millisecond)
	}
	return fetched, err
}

// fetch gives the first wants a page of offsets between them.
func (r *memoryReader) fetch(wants []Want, bytes int) (Fetched, error) {
	fetched, room := Fetched{Throttled: r.throttled}, int64(r.pageSize)
	r.askedFor = bytes
	for _, want := range wants {
		i := slices.IndexFunc(r.shards, func(s *memoryShard) bool { return s.ID == want.Shard })
		if i < 0 || r.shards[i].Host != r.host {
			return fetched, fault.Transient(fmt.Errorf("%s has moved", want.Shard))
		}
		s, from := r.shards[i], want.From.Offset
		if want.From != cursorAt(from) && (!s.TakesKeysLate || want.From.Token != "") {
			return fetched, fmt.Errorf("%s has no cursor %v", s.ID, want.From)
		}
		if from < s.oldest {
			return fetched, &LostError{Shard: s.ID, Wanted: from, Nearest: s.oldest}
		}
		page := Page{Shard: s.ID, Next: cursorAt(min(from+room, s.End.Offset)), End: s.End.Offset}
		for _, m := range s.messages {
			if from <= m.Offset && m.Offset < page.Next.Offset {
				page.Messages = append(page.Messages, m)
			}
		}
		if room -= page.Next.Offset - from; page.Next.Offset > from {
			fetched.Pages = append(fetched.Pages, page)
		}
	}
	return fetched, r.down
}

// counter reads a message as its number of rows, or as "truncate" or "bad". Its state is how many it has taken.
type counter struct {
	decoder
	parsed   sync.Map
	taken    int
	declared bool
	emptied  bool
}

type counted struct {
	value  string
	origin *record.Origin
}

var orders = &record.Table{TableName: record.TableName{Name: "orders"}}

func (c *counter) SetPartitions(int) {}

func (c *counter) State() json.RawMessage { return json.RawMessage(strconv.Itoa(c.taken)) }

func (c *counter) Resume(_ map[record.TableName]*connector.TableState, state json.RawMessage) error {
	c.taken, _ = strconv.Atoi(string(state))
	c.declared, c.emptied = false, false
	return nil
}

func (c *counter) Parse(into *schemainfer.Parsed, m *message.Message, origin *record.Origin) {
	c.parsed.Store(into, counted{string(m.Value), origin})
}

func (c *counter) NextDDL() (*record.DDL, error) { return nil, nil }

func (c *counter) Take(_ context.Context, parsed *schemainfer.Parsed, changes []record.Change) ([]record.Change, *record.Declare, error) {
	stored, _ := c.parsed.Load(parsed)
	m := stored.(counted)
	switch {
	case m.value == "bad":
		return changes, nil, fault.New(m.origin.String(), "bad message")
	case !c.declared:
		c.declared = true
		return changes, &record.Declare{Table: orders}, nil
	case m.value == "truncate" && !c.emptied:
		c.emptied = true
		return changes, &record.Declare{Table: orders, Empty: true}, nil
	}
	c.taken, c.emptied = c.taken+1, false
	rows, _ := strconv.Atoi(m.value)
	for row := range rows {
		name := fmt.Sprintf("%s:%d.%d", m.origin.Partition, m.origin.Pos, row)
		changes = append(changes, record.Change{Table: orders, Op: record.Insert, After: record.Row{record.String(name)}, Origin: m.origin})
	}
	return changes, nil, nil
}

// rig is a source of a topic in memory. It checks every batch against the contract.
type rig struct {
	*Source
	*memory
	t          *testing.T
	checkpoint *connector.Checkpoint
	sampler    *metrics.Sampler
	batches    []*record.Batch
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, memory: &memory{birth: "first", pageSize: 10}}
	env := connector.Env{Settings: settings.NewLive(settings.Defaults()), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler)}
	r.Source = &Source{env: env, where: "source memory", topic: "orders", transport: r.memory, intake: new(counter)}
	r.sampler = metrics.NewSampler(env.Metrics, env.Settings)
	return r
}

func (r *rig) set(change func(*settings.Values)) {
	values := *r.env.Settings.Get()
	change(&values)
	r.env.Settings.Set(values)
}

func (r *rig) begin() {
	var err error
	r.checkpoint, err = r.Begin(r.t.Context(), "")
	if err != nil {
		r.t.Fatal(err)
	}
}

// stream leaves the checkpoint where it is.
func (r *rig) stream(ctx context.Context, until *record.Offset) error {
	r.change(func() { r.batches = nil })
	last := r.checkpoint.Position.Next
	return r.Stream(ctx, r.checkpoint, until, func(batch *record.Batch) error {
		next := batch.End.Next
		if !last.Before(next) || !next.IsBoundary() || batch.Declare != nil && len(batch.Changes) > 0 {
			r.t.Errorf("after %v came the batch %+v", last, batch)
		}
		for _, change := range batch.Changes {
			if !last.Before(change.At) || !change.At.Before(next) {
				r.t.Errorf("a change at %v is not between %v and %v", change.At, last, next)
			}
			last = change.At
		}
		last = next
		r.change(func() { r.batches = append(r.batches, batch) })
		return nil
	})
}

func (r *rig) catchUp() []string {
	r.t.Helper()
	if err := r.stream(r.t.Context(), new(record.Offset)); err != nil {
		r.t.Fatal(err)
	}
	r.save()
	return r.rows()
}

func (r *rig) save() {
	if n := len(r.batches); n > 0 {
		r.checkpoint.Position = r.batches[n-1].End
	}
}

// follow streams in the background until the test ends, and gives the outcome.
func (r *rig) follow() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- r.stream(r.t.Context(), nil) }()
	return ended
}

func (r *rig) rows() (rows []string) {
	r.change(func() {
		for _, batch := range r.batches {
			for _, change := range batch.Changes {
				rows = append(rows, change.After[0].Text())
			}
		}
	})
	return rows
}

// runs returns the shards that rows came from, with repeats left out.
func runs(rows []string) string {
	var shards []string
	for _, row := range rows {
		id, _, _ := strings.Cut(row, ":")
		shards = append(shards, id)
	}
	return strings.Join(slices.Compact(shards), " ")
}

func ones(count int) []string { return slices.Repeat([]string{"1"}, count) }

func expectProblem(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range append(words, "fix:") {
		if err == nil || fault.IsTransient(err) || !strings.Contains(err.Error(), word) {
			t.Errorf("want a lasting problem with %q, got %v", word, err)
		}
	}
}
