package spotcheck

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	lookupsAtOnce = 4
	// A table that is locked must not hold up the others. It is checked another time.
	lookupTimeout, scanTimeout = 2 * time.Second, time.Minute
	// scanPause is how many times its own duration a scan waits before the next one.
	scanPause = 100
)

// Effort says whether a check searches the tables that have no key, which takes a scan of each.
type Effort uint8

// The efforts.
const (
	NoScans Effort = iota
	RareScans
	AllScans
)

// Result is the tables that a check has found changed.
type Result []record.TableName

// Check looks the samples up. schema returns a source table as the sink gets it, or nil to leave it out. A table that cannot
// be read passes, since its next write reports the cause.
func (s *Stage) Check(ctx context.Context, effort Effort, schema func(*connector.TableState) *record.Table) Result {
	var failed Result
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for _, states := range s.checkable() {
		lookups.Go(fault.Guard(func() error {
			for _, state := range states {
				if table := schema(state); table != nil {
					if checked, matches := s.checkTable(ctx, newView(table), effort); !matches {
						s.mu.Lock()
						failed = append(failed, table.TableName)
						s.mu.Unlock()
						break
					} else if checked {
						break
					}
				}
			}
			return nil
		}))
	}
	_ = lookups.Wait()
	return failed
}

// MarkStale records that the tables of a result have gone back to an older state.
func (s *Stage) MarkStale(failed Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range failed {
		if table := s.tables[name]; table != nil {
			table.stale, s.written = true, true
		}
	}
}

// checkable returns, for each sink table that has samples and is not being imported, the states of its source tables.
func (s *Stage) checkable() map[record.TableName][]*connector.TableState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.saved.Marks) > 0 {
		return nil
	}
	groups := map[record.TableName][]*connector.TableState{}
	for _, name := range s.recent() {
		groups[name] = nil
	}
	for name, state := range s.saved.Tables {
		target := s.target(name)
		if _, wanted := groups[target]; state.Stage != connector.Ready || s.saved.Alters(name) {
			delete(groups, target)
		} else if wanted && state.Table != nil {
			groups[target] = append(groups[target], state)
		}
	}
	return groups
}

// checkTable looks up one table's samples. checked is false if they are from another version of the table.
func (s *Stage) checkTable(ctx context.Context, v *view, effort Effort) (checked, matches bool) {
	s.mu.Lock()
	table := s.tables[v.searched.TableName]
	if table == nil || table.shape != v.shape {
		s.mu.Unlock()
		return false, true
	}
	samples, began, timeout := slices.Clone(table.samples), time.Now(), lookupTimeout
	if v.keyless {
		if timeout = scanTimeout; effort == NoScans || effort == RareScans && began.Before(table.nextScan) {
			samples = nil
		}
	}
	s.mu.Unlock()
	if len(samples) == 0 {
		return true, true
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	failed := s.audit(ctx, v).lookUp(ctx, samples)

	s.mu.Lock()
	defer s.mu.Unlock()
	table.nextScan = time.Now().Add(scanPause * time.Since(began))
	// A sample that is gone by now may have failed because the task itself wrote its key.
	return true, s.tables[v.searched.TableName] != table || !slices.ContainsFunc(failed, func(one *sample) bool { return table.byKey[string(one.Key)] == one })
}

// lookUp returns the samples that the sink does not match.
func (v auditedView) lookUp(ctx context.Context, samples []*sample) (failed []*sample) {
	if v.inSink == nil {
		return nil
	}
	keys, places, found := make([]record.Row, len(samples)), map[string]int{}, make([]bool, len(samples))
	for i, one := range samples {
		var err error
		if keys[i], err = (verify.Locator{Key: one.Key}).Row(v.searched); err != nil {
			return nil
		}
		places[string(v.asStored(keys[i]).AppendKey(nil, v.key))] = i
	}
	if err := v.inSink.Lookup(ctx, v.searched, keys, func(rows []record.Row, _ int) error {
		for _, row := range rows {
			if i, ok := places[string(row.AppendKey(nil, v.key))]; ok {
				found[i] = found[i] || samples[i].Gone || digestOf(row, samples[i].Unknown) == samples[i].Digest
			}
		}
		return nil
	}); err != nil {
		return nil
	}
	for _, i := range places {
		if found[i] == samples[i].Gone {
			failed = append(failed, samples[i])
		}
	}
	return failed
}
