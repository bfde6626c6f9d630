package queuesource

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/schemainfer"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// The values of source.start, besides a time and connector.StartNow.
const (
	startEarliest = "earliest"
	startLatest   = "latest"
)

// decoder is the part of schemainfer.Intake that a Source uses.
type decoder interface {
	Recall(state json.RawMessage) error
	Check(ctx context.Context, partitions int) []*fault.Problem
	SetPartitions(count int)
	Resume(tables map[record.TableName]*connector.TableState, state json.RawMessage) error
	State() json.RawMessage
	Parse(into *schemainfer.Parsed, m *message.Message, origin *record.Origin)
	Take(ctx context.Context, parsed *schemainfer.Parsed, changes []record.Change) ([]record.Change, *record.Declare, error)
	NextDDL() (*record.DDL, error)
	FinishDDL()
	DryRun(ctx context.Context, samples []schemainfer.Sample, tables []*record.Table, state json.RawMessage) *fault.Problem
	Reread(ctx context.Context, tables map[record.TableName]*connector.TableState, bad *connector.BadMessage) ([]*record.Declare, []record.Change, error)
}

// Source implements the parts of connector.Source and connector.Partitioned that are the same for every queue service. A
// connector embeds it, and adds Instance, Checkpointed and Close.
type Source struct {
	env          connector.Env
	where, topic string
	transport    Transport
	selection    connector.Selection
	intake       decoder
	gauge        gauge
	// strandShard is the real shard of the message being processed, if the message has a Strand.
	strandShard string

	mu sync.Mutex
	// goal is the shard listing from the first call of Now.
	goal *Listing
}

// New returns a source of the topic. Where names the service in errors.
func New(config connector.SourceConfig, where, topic string, transport Transport) (*Source, error) {
	s := &Source{
		env: config.Env, where: where, topic: topic, transport: transport,
		selection: connector.Selection{Include: config.Include, Exclude: config.Exclude},
	}
	if config.Bookkeeping != "" {
		s.selection.Reserved = []string{config.Bookkeeping}
	}
	if config.Quarantine != nil {
		config.Quarantine = shardQuarantine{config.Quarantine, s}
	}
	_, compacts := transport.(Compacter)
	var err error
	s.intake, err = schemainfer.New(schemainfer.Config{
		Env: config.Env, Topic: topic, Options: config.Queue, Selection: s.selection, Target: config.Target, Quarantine: config.Quarantine,
		NarrowDecimals: config.NarrowDecimals, Retention: config.Retention, Compacts: compacts,
		KeepsValues: config.Target != nil && !config.ToQueue, MovesRows: config.MovesRows, Namer: config.Namer,
		JudgeDDL: config.JudgeDDL, Alone: s.alone,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Begin implements connector.Log. An empty start means the oldest message.
func (s *Source) Begin(ctx context.Context, start string) (*connector.Checkpoint, error) {
	latest := start == startLatest || start == connector.StartNow
	moment, dated := connector.ParseStartTime(start)
	if !latest && !dated && start != "" && start != startEarliest {
		return nil, fault.New("source.start", "%q is not a start that a topic has", start).
			WithFix("write earliest, latest, or a time such as 2026-01-31T14:05:00Z")
	}
	listing, err := s.transport.List(ctx) // all shards: a partition worker creates the checkpoint for the entire task
	if err != nil {
		return nil, err
	}
	var cursors map[string]Cursor
	if !latest {
		if cursors, err = s.transport.Seek(ctx, listing.Shards, moment); err != nil {
			return nil, err
		}
	}
	t := token{Birth: listing.Birth}
	for _, shard := range listing.Shards {
		cursor := cursors[shard.ID]
		if latest {
			cursor = shard.End
		}
		t.Places = append(t.Places, place{Shard: shard.ID, Cursor: cursor})
	}
	checkpoint := &connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}
	checkpoint.Selection = s.selection
	checkpoint.Position = record.Position{Origin: listing.Origin, Next: record.Offset{Txn: 1}, Label: t.label(s.topic)}
	checkpoint.Position.Resume, err = t.encode()
	return checkpoint, err
}

func (s *Source) list(ctx context.Context) (*Listing, error) {
	listing, err := s.transport.List(ctx)
	if err != nil {
		return nil, err
	}
	listing.total = len(listing.Shards)
	for i, shard := range listing.Shards {
		if shard.End.Offset > shard.Start.Offset {
			listing.used = i + 1
		}
	}
	if lane := s.env.Partition; lane != "" {
		listing.Shards = slices.DeleteFunc(listing.Shards, func(shard Shard) bool { return shard.ID != lane })
	}
	for _, shard := range listing.Shards {
		if shard.Number >= maxShards || shard.End.Offset >= 1<<offsetBits {
			return nil, fault.New(s.where, "partition %s of %s, with offsets up to %d, is beyond the %d partitions and 2^%d offsets that a task can follow",
				shard.ID, s.topic, shard.End.Offset, maxShards, offsetBits).WithFix("move the traffic to a new topic")
		}
	}
	return listing, nil
}

// Relocate implements connector.Log. Offsets mean nothing in another topic, so it never translates a position: it only
// refuses a position from another topic.
func (s *Source) Relocate(ctx context.Context, position record.Position) (record.Position, bool, error) {
	t, err := decodeToken(position.Resume)
	if err != nil {
		return position, false, err
	}
	listing, err := s.list(ctx)
	if err != nil {
		return position, false, err
	}
	return position, true, s.sameTopic(listing, position.Origin, t.Birth)
}

func (s *Source) sameTopic(listing *Listing, origin, birth string) error {
	switch {
	case listing.Origin != origin:
		return fault.New(s.where, "the checkpoint has offsets of %s, and this is %s", origin, listing.Origin).
			WithFix("point source.url at the first, give this task another name, or start over with `millrace reset`")
	case listing.Birth != birth && listing.Birth != "" && birth != "":
		return fault.New(s.where, "the topic %s has been deleted and made anew, so the checkpoint's offsets mean nothing in it", s.topic).
			WithFix("%s", wayOn)
	}
	return nil
}

const wayOn = "to go on with what the topic holds now, run `millrace reset`, then the task with source.start: earliest " +
	"or a time; a table with no key would get twice what is read twice"

func (s *Source) lost(cause *LostError) error {
	problem := fault.New(s.where, "in topic %s, %v", s.topic, cause)
	if cause.Nearest > cause.Wanted {
		return problem.WithFix("raise the topic's retention; %s", wayOn)
	}
	return problem.WithFix("%s", wayOn)
}

// Now implements connector.Log. No single offset names the end of a topic, so Now records the end of each shard for Stream.
func (s *Source) Now(ctx context.Context) (_ record.Offset, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goal == nil {
		s.goal, err = s.list(ctx)
	}
	return record.Offset{}, err
}

// Absorb implements connector.Partitioned.
func (s *Source) Absorb(position record.Position, marks []connector.Mark) (record.Position, error) {
	t, err := decodeToken(position.Resume)
	if err != nil {
		return position, err
	}
	t.Skips, err = t.Skips.with(marks)
	if err != nil {
		return position, fault.From("checkpoint", err).WithFix("start over with `millrace reset`")
	}
	position.Resume, err = t.encode()
	return position, err
}

// Reread implements connector.Partitioned.
func (s *Source) Reread(ctx context.Context, from *connector.Checkpoint, bad *connector.BadMessage) ([]*record.Declare, []record.Change, error) {
	stored, err := decodeToken(from.Position.Resume)
	if err == nil {
		err = s.intake.Recall(stored.State)
	}
	if err != nil {
		return nil, nil, err
	}
	return s.intake.Reread(ctx, from.Tables, bad)
}

// Check implements connector.Catalog.
func (s *Source) Check(ctx context.Context, _ connector.Plan) []*fault.Problem {
	listing, err := s.list(ctx)
	if err != nil {
		return append([]*fault.Problem{fault.From(s.where, err)}, s.intake.Check(ctx, 1)...)
	}
	return s.intake.Check(ctx, listing.total)
}

// Selection implements connector.Catalog.
func (s *Source) Selection() connector.Selection { return s.selection }

// Tables implements connector.Catalog. A topic's tables are known only from its messages.
func (s *Source) Tables(context.Context) ([]record.TableName, error) { return nil, nil }

// Describe implements connector.Catalog.
func (s *Source) Describe(context.Context, record.TableName) (*record.Table, error) { return nil, nil }

// Snapshot implements connector.Snapshotter.
func (s *Source) Snapshot(context.Context, []*record.Table, bool) (connector.Snapshot, error) {
	return nil, fault.New(s.where, "a table cannot be imported from a topic, which holds only its changes").
		WithFix("to read the topic again from its oldest message, run `millrace reset`")
}

// Estimate implements connector.Snapshotter.
func (s *Source) Estimate(context.Context, *record.Table) (int64, error) { return 0, nil }

// PartialImages implements connector.Snapshotter.
func (s *Source) PartialImages() bool { return false }
