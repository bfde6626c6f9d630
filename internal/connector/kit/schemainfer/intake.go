// Package schemainfer turns a queue's messages into tables and rows.
//
// Rows only make a table grow: a column is added or widened, because partitions deliver old and new schemas in any order. Only
// a DDL message or a millrace producer's header drops or renames anything.
//
// The task widens only the tables and columns that it created, and records those in a claim. If it created a
// table and died before the checkpoint, the next run would take the table for the user's. So a declaration with no Shape is
// sent first, which stores the claim before the sink changes.
package schemainfer

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/avro"
	"millrace/internal/format/formats"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
	"millrace/internal/record"
)

// Config describes an intake.
type Config struct {
	connector.Env
	Topic     string
	Options   connector.QueueOptions
	Selection connector.Selection
	// Target is nil when the sink has no tables to follow.
	Target         connector.Shaper
	Quarantine     connector.Quarantine
	NarrowDecimals bool
	// Retention is the same as connector.SourceConfig.Retention.
	Retention func(record.TableName) connector.Retention
	// JudgeDDL is the same as connector.SourceConfig.JudgeDDL.
	JudgeDDL func(*record.DDL) (ignored bool, stop error)
	// Alone, if it is set, reports whether no other partition than the given one has ever had a message.
	Alone func(ctx context.Context, partition string) (bool, error)
	// Compacts is set if the service may remove a message once a later one has the same key.
	Compacts bool
	// KeepsValues is set if the sink can apply an update from a partial row image. MovesRows is the same as in
	// connector.SourceConfig, and so is Namer.
	KeepsValues, MovesRows bool
	Namer                  connector.Namer
}

// Intake decodes the messages of one topic. Resume, Take and State must be called from one goroutine. The other methods are
// safe for concurrent use.
type Intake struct {
	config Config
	format format.Format
	// registry is nil if the task has none.
	registry *registry.Client
	avro     *avro.Reader
	// tombstones is nil if the topic is never compacted, or if the format needs no help to read a tombstone as a delete.
	tombstones format.TombstoneReader
	declared   []declaredColumn
	problems   []*fault.Problem // what is wrong with the options
	partitions atomic.Int64

	// mu guards what other goroutines read. Take's goroutine reads versions, claims and keyShapes without it.
	mu        sync.RWMutex
	versions  map[record.TableName]*version
	claims    map[record.TableName]claim
	keyShapes map[sourceTable]*keyShape
	resumed   bool
	// reread has the table shapes that Reread has asked for. The stream must not give a column a narrower type than these.
	reread map[record.TableName]*record.Table

	stream
}

// stream is the state that only Take's goroutine uses.
type stream struct {
	stored  map[record.TableName]*record.Table // the checkpoint's tables when Resume was called
	tables  map[record.TableName]*table
	catalog []*record.Table // the sink's tables before this run changed any; nil until needed
	queue   []step
	vetted  bool // the tables have been checked for several partitions
	sieve   message.Sieve
	ddl     ddlState
	// described has the moment of each table's newest header, if the topic has several partitions.
	described map[string]moment
	// deletes has, for each partition, the deleteIDs of recent deletes whose tombstones have not arrived.
	deletes map[string][]uint64
	// harmless holds the kinds of tombstone for which checkUnmetTables has found no table with rows.
	harmless map[string]bool

	state         []byte
	stateRevision uint64
	tablesText    []byte
}

// step is a declaration, and the claim that must be stored with it.
type step struct {
	declare *record.Declare
	claim   claim
	// intent marks a step that only stores the claim, and changes nothing in the sink.
	intent bool
}

// New returns an intake that knows no table. Check reports what is wrong with the declared columns and key.
func New(config Config) (*Intake, error) {
	zone, _ := format.ParseZone(config.Options.TimeZone) // the task file's loader refuses a wrong one
	f, err := formats.New(config.Options.Format, format.Options{Name: config.Task, TimeZone: zone, Placeholder: config.Options.Placeholder})
	if err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	in := &Intake{config: config, format: f, reread: map[record.TableName]*record.Table{}}
	in.registry, err = registry.New(config.Options.Registry)
	if err != nil {
		return nil, err
	}
	in.avro = avro.NewReader(in.registry, config.Topic, config.Options.KeyEncoding)
	in.declared, in.problems = readOptions(config.Options)
	if config.Compacts {
		in.tombstones, _ = f.(format.TombstoneReader)
	}
	in.reset(nil, state{})
	return in, nil
}

// SetPartitions sets the topic's current partition count. If there are several, the next Take refuses a table that needs a
// single partition.
func (in *Intake) SetPartitions(n int) { in.partitions.Store(int64(n)) }

func (in *Intake) unordered() bool { return in.partitions.Load() > 1 }

// namesTables is false for a format whose messages are bare rows.
func (in *Intake) namesTables() bool { return !formats.HasBareRows(in.config.Options.Format) }

// tableName returns the table for a message, given the table name in the message, which may be empty.
func (in *Intake) tableName(given record.TableName) record.TableName {
	if given.Name == "" || !in.namesTables() {
		return record.TableName{DB: in.config.Topic, Name: cmp.Or(in.config.Options.Table, in.config.Topic)}
	}
	return record.TableName{DB: cmp.Or(given.DB, in.config.Topic), Name: given.Name}
}

// Reread decodes a quarantined message, and returns its changes and the declarations that must precede them. Call Resume or
// Recall first, or every column is treated as created by the user. An error marked with fault.BadRow means that the message
// is still bad.
func (in *Intake) Reread(ctx context.Context, tables map[record.TableName]*connector.TableState, bad *connector.BadMessage) ([]*record.Declare, []record.Change, error) {
	if len(in.problems) > 0 {
		return nil, nil, in.problems[0]
	}
	aside := &Intake{config: in.config, format: in.format, avro: in.avro, tombstones: in.tombstones, declared: in.declared}
	aside.partitions.Store(in.partitions.Load())
	in.mu.RLock()
	aside.reset(tables, state{claims: in.claims, keyShapes: in.keyShapes})
	in.mu.RUnlock()

	var p Parsed
	aside.Parse(&p, &bad.Message, bad.Origin)
	if err := aside.fetchSchemas(ctx, &p); err != nil {
		return nil, nil, err
	}
	if p.err != nil {
		return nil, nil, fault.BadRow(p.err)
	}
	if p.statement != nil {
		if err := aside.checkReplay(ctx, &p); err != nil {
			return nil, nil, err
		}
	}
	if p.truncates {
		return nil, nil, fault.BadRow(fault.New("table "+p.truncated.Table.String(), "a truncate cannot be replayed, since it would remove newer rows").
			WithFix("delete the old rows on the sink yourself"))
	}
	if p.tombstone {
		if err := aside.readTombstone(ctx, &p); err != nil {
			return nil, nil, err
		}
	}
	p.events = aside.selected(p.events)
	if err := aside.follow(ctx, &p); err != nil {
		return nil, nil, err
	}
	for !p.converted() {
		if err := aside.fit(ctx, &p); err != nil {
			return nil, nil, err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	var declares []*record.Declare
	for _, s := range aside.queue {
		if !s.intent {
			declares = append(declares, s.declare)
		}
		if shape := s.declare.Shape; shape != nil {
			in.reread[shape.TableName] = shape
		}
	}
	return declares, p.changes, nil
}
