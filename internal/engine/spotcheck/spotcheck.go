// Package spotcheck notices that a SQL sink's table has gone back to an older state, as after a restore of its rows alone.
//
// A write is atomic, so a dump has all of it or none. The stage therefore remembers a few rows of some recent writes, as a key
// and a digest, and stores them with the checkpoint. A sample is forgotten before any write of its key begins. So a sample that
// the sink does not match was changed by something else:
//
//	the task writes row 7 as "b", and a restore puts "a" back: the sample of row 7 fails
//	the task writes row 7 as "b", then as "c", and is killed before it saves: the stored sample is wrong, but a mark shows that
//
// In the second case nothing is checked until the stream has passed the marks, and so has written row 7 again. A failed check
// is only a reason to compare the table with its source.
package spotcheck

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// mostStored bounds the samples in a checkpoint, and mostTables the tables that are stored and checked.
const mostStored, mostTables = 192, 128

// Stage is the stage of the write chain that is next to the sink, and so sees rows as the sink gets them.
type Stage struct {
	connector.Store
	writer  connector.Writer
	auditor connector.Auditor
	// target returns the sink's name for a source table.
	target   func(record.TableName) record.TableName
	sampling atomic.Bool
	// views holds the *view of each *record.Table.
	views sync.Map

	mu     sync.Mutex
	tables map[record.TableName]*tableSamples // by the sink's name
	// saved has the checkpoint's tables, and the marks of an earlier run that the stream has yet to pass.
	saved connector.Checkpoint
	// written is set once the samples in memory are newer than the stored ones.
	written bool
}

// storedTable is the form of one table's samples in a checkpoint.
type storedTable struct {
	Name record.TableName `json:"name"`
	// Settled is that of the table's state. A reload or a repair moves it, and may end without saving the samples.
	Settled record.Offset `json:"settled"`
	Shape   uint32        `json:"shape"`
	Stale   bool          `json:"stale,omitempty"`
	Samples []*sample     `json:"rows,omitempty"`
}

// Wrap puts a Stage before a sink. The Stage is nil if the sink has no transactions, or cannot be read.
func Wrap(sink connector.Sink, target func(record.TableName) record.TableName) (connector.Sink, *Stage) {
	if sink.Auditor == nil || !sink.DryRuns {
		return sink, nil
	}
	s := &Stage{Store: sink.Store, writer: sink.Writer, auditor: sink.Auditor, target: target, tables: map[record.TableName]*tableSamples{}}
	s.saved.Tables = map[record.TableName]*connector.TableState{}
	sink.Store, sink.Writer = s, s
	return sink, s
}

// Begin makes writes leave new samples. Until then they only remove the samples that they outdate.
func (s *Stage) Begin() { s.sampling.Store(true) }

// Load implements connector.Store.
func (s *Stage) Load(ctx context.Context) (*connector.Checkpoint, error) {
	checkpoint, err := s.Store.Load(ctx)
	if checkpoint == nil {
		return nil, err
	}
	var stored []storedTable
	if json.Unmarshal(checkpoint.Samples, &stored) != nil {
		stored = nil // the task is right without them
	}
	checkpoint.Samples = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved.Tables = maps.Clone(checkpoint.Tables)
	if s.written {
		return checkpoint, err
	}
	s.saved.Head, s.saved.Marks = checkpoint.Head, slices.Clone(checkpoint.Marks)
	clear(s.tables)
	settled := s.settled()
	for _, table := range stored {
		if table.Settled == settled[table.Name] && !slices.Contains(table.Samples, nil) {
			s.tables[table.Name] = &tableSamples{shape: table.Shape, stale: table.Stale}
			for _, one := range table.Samples {
				s.tables[table.Name].append(one)
			}
		}
	}
	// A restart skips the ordered changes that a mark lists, so their samples would stay outdated.
	skips := slices.ContainsFunc(checkpoint.Marks, func(mark connector.Mark) bool { return len(mark.Applied) > 0 })
	for name, state := range checkpoint.Tables {
		if state.Stage != connector.Ready {
			delete(s.tables, s.target(name))
		} else if table := s.tables[s.target(name)]; table != nil && (checkpoint.Alters(name) || skips && state.Ordered) {
			table.clear()
		}
	}
	return checkpoint, err
}

// settled returns, for each sink table, the latest offset at which a copy into it ended.
func (s *Stage) settled() map[record.TableName]record.Offset {
	settled := make(map[record.TableName]record.Offset, len(s.saved.Tables))
	for name, state := range s.saved.Tables {
		target := s.target(name)
		settled[target] = settled[target].Max(state.Settled)
	}
	return settled
}

// Save implements connector.Store.
func (s *Stage) Save(ctx context.Context, update connector.Update) (err error) {
	s.mu.Lock()
	for _, name := range update.Remove {
		delete(s.tables, s.target(name))
	}
	for _, state := range update.Put {
		switch old := s.saved.Tables[state.Name]; {
		case old == nil:
		case old.Stage != connector.Ready:
			if old.Reload != nil { // the sink's columns may have other types until the reload ends
				s.views.Clear()
				delete(s.tables, s.target(state.Name))
			}
		case state.Stage != connector.Ready || state.Table == nil || state.Settled != old.Settled || state.SinkID == connector.Replaced:
			delete(s.tables, s.target(state.Name))
		}
	}
	s.saved.Commit(update)
	if update.Head != nil {
		update.Head = new(*update.Head)
		update.Head.Samples, err = s.encode()
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.Store.Save(ctx, update)
}

// recent returns the names of the tables that were written last. Stale tables come first.
func (s *Stage) recent() []record.TableName {
	names := slices.SortedFunc(maps.Keys(s.tables), func(a, b record.TableName) int {
		if x, y := s.tables[a].stale, s.tables[b].stale; x != y {
			if x {
				return -1
			}
			return 1
		}
		return cmp.Or(s.tables[b].writtenAt.Compare(s.tables[a].writtenAt), a.Compare(b))
	})
	return names[:min(len(names), mostTables)]
}

// encode gives each table an even share of the stored samples: its newest ones, and its oldest, which may be from before a
// restore that has not been noticed yet.
func (s *Stage) encode() (json.RawMessage, error) {
	names := s.recent()
	if len(names) == 0 {
		return nil, nil
	}
	stored, settled, share := make([]storedTable, len(names)), s.settled(), mostStored/len(names)
	for i, name := range names {
		table := s.tables[name]
		samples := table.samples
		if len(samples) > share {
			samples = slices.Concat(samples[:share/2], samples[len(samples)-(share+1)/2:])
		}
		stored[i] = storedTable{Name: name, Settled: settled[name], Shape: table.shape, Stale: table.stale, Samples: samples}
	}
	return json.Marshal(stored)
}

// Outdate drops the samples of sink tables that a DDL is about to change. A table that is stale stays so.
func (s *Stage) Outdate(names []record.TableName) {
	s.views.Clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = true
	for _, name := range names {
		if table := s.tables[name]; table != nil {
			table.clear()
		}
	}
}

// Stale returns the sink tables that have failed a check. A table stays so until it is saved as connector.Replaced, reloaded
// or repaired.
func (s *Stage) Stale() (names []record.TableName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, table := range s.tables {
		if table.stale {
			names = append(names, name)
		}
	}
	return names
}
