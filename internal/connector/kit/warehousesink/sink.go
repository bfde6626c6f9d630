// Package warehousesink is the one writer for partitioned warehouses. A warehouse plugs in with a Target.
//
// Rows wait in a write buffer, sorted into partitions, and a flush makes one part of each partition. The invariant is
// that a part is published only after the store has saved its ticket together with the checkpoint update that covers
// its rows. Publishing first would duplicate rows after a crash, and moving the checkpoint first would lose them.
package warehousesink

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Sink writes to one warehouse.
type Sink struct {
	config connector.SinkConfig
	where  string
	target Target
	store  connector.ClosableStore

	sequence atomic.Int64
	// inMemory counts the bytes that all write buffers have in memory, and writeBuffers counts the buffers.
	inMemory, writeBuffers atomic.Int64

	mu     sync.Mutex
	routes map[*record.Table]*route
	// versions holds each table's routes, the newest last.
	versions map[record.TableName][]*route
	past     past
	// partitionedBy is the sink.partitionBy that the sink metadata records.
	partitionedBy *string

	saving   sync.Mutex
	acquired bool
	head     *connector.Head // as stored, or nil before the first Save
	// broken is set once a flush has stopped half way, or the stored head is in doubt. Only Acquire can settle either.
	broken error
}

// New returns the sink that writes to the target. It takes over the target and the store.
func New(config connector.SinkConfig, where string, target Target, store connector.ClosableStore) (connector.Sink, error) {
	config.Metrics.SetBuffered()
	s := &Sink{
		config: config, where: where, target: target, store: store,
		routes: map[*record.Table]*route{}, versions: map[record.TableName][]*route{},
		past: past{Retired: map[string][]string{}, Dropped: map[string]bool{}},
	}
	sink := connector.NewSink(s)
	sink.Queue, sink.Buffered, sink.Sequencer, sink.Namer = s, s, s, s
	sink.Cascades = connector.NeedsCascades
	return sink, nil
}

// Close implements connector.Sink.
func (s *Sink) Close() error { return errors.Join(s.target.Close(), s.store.Close()) }

// Order implements connector.Queue. Sequence numbers carry each key's order to readers.
func (s *Sink) Order(*record.Table) connector.Order { return connector.PerKey }

// SinkName implements connector.Namer.
func (s *Sink) SinkName(source record.TableName) string { return s.target.Name(source) }

// Content implements connector.Inspector. A change log that ends with a drop counts as no table.
func (s *Sink) Content(ctx context.Context, name record.TableName) (connector.Content, error) {
	s.mu.Lock()
	dropped := s.past.Dropped[s.target.Name(name)]
	s.mu.Unlock()
	if dropped {
		return connector.NoTable, nil
	}
	return s.target.Content(ctx, name)
}

// Fingerprint implements connector.Inspector. Every DDL is safe to apply again.
func (s *Sink) Fingerprint(context.Context, []record.TableName) (string, error) { return "", nil }

// Check implements connector.Inspector.
func (s *Sink) Check(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if plan.PartialImages {
		problems = append(problems, fault.New(s.where, "the source logs partial row images, and a change log must hold whole rows").
			WithFix("in the source's settings, set binlog_row_image = 'FULL' and binlog_row_value_options = ''"))
	}
	problems = append(problems, s.checkLevels()...)
	var layouts []*Layout
	for _, table := range plan.Tables {
		options, err := s.optionsFor(ctx, table.TableName)
		if err != nil {
			return append(problems, fault.From(s.where, err))
		}
		r, problem := newRoute(table, options, s.config.InexactOldRows)
		if problem != nil {
			problems = append(problems, problem)
			continue
		}
		layouts = append(layouts, r.layout)
		problems = slices.Concat(problems, r.missingColumns(plan.FirstRun), r.checkOldRows(plan.OldRowGaps[table.TableName]))
	}
	return append(problems, s.target.Check(ctx, layouts)...)
}

// checkLevels refuses a sink.partitionBy that differs from the one that earlier rows were written with. If a partition
// kept its name but changed its meaning, a query that filters by it would silently miss rows.
func (s *Sink) checkLevels() []*fault.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := spellLevels(s.config.Warehouse.PartitionBy)
	if s.partitionedBy == nil || strings.EqualFold(*s.partitionedBy, now) {
		return nil
	}
	return []*fault.Problem{fault.New(s.where, "sink.partitionBy is [%s], and the task's earlier rows are partitioned by [%s]", now, *s.partitionedBy).
		WithFix("restore sink.partitionBy; or run `millrace reset`, and remove the task's tables from the sink or write to another")}
}

// spellLevels writes sink.partitionBy as a task file could.
func spellLevels(levels []connector.PartitionField) string {
	texts := make([]string, len(levels))
	for i, level := range levels {
		texts[i] = level.Column
		if level.Unit != "" {
			texts[i] = level.Name + "=" + level.Unit + "(" + level.Column + ")"
		}
	}
	return strings.Join(texts, ", ")
}
