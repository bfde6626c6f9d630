package sink

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/record"
)

const (
	inspectEvery = 2 * time.Second
	// tablesPerInspection bounds how long an inspection delays a checkpoint.
	tablesPerInspection = 8
)

// inspection is the state of the periodic check, which goes through the written tables in rotation.
type inspection struct {
	mu   sync.Mutex
	last time.Time
	due  []*record.Table
}

// Save implements connector.Store. Now and then it repeats preflight's check of a few tables. A unique key that someone
// adds only on the sink would otherwise go unnoticed, because rows replace each other and no write fails.
func (s *Sink) Save(ctx context.Context, update connector.Update) error {
	if err := s.inspect(ctx, update); err != nil {
		return err
	}
	return s.Writer.Save(ctx, update)
}

func (s *Sink) inspect(ctx context.Context, update connector.Update) error {
	in := &s.inspection
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(update.Remove) > 0 || slices.ContainsFunc(update.Put, func(state *connector.TableState) bool { return state.Stage == connector.Pending }) {
		s.forgetTables() // the table may come back with another definition
	}
	// A table that has fallen behind may be locked, or in the middle of a DDL.
	if len(update.Put)+len(update.Remove) > 0 || update.Head == nil || update.Head.Intent != nil || len(update.Head.Lanes) > 0 {
		in.due = nil
		return nil
	}
	if time.Since(in.last) < inspectEvery {
		return nil
	}
	in.last = time.Now()
	if len(in.due) == 0 {
		for table := range s.Written() {
			if table.DB != connector.StagingDB {
				in.due = append(in.due, table)
			}
		}
	}
	for range min(tablesPerInspection, len(in.due)) {
		table := in.due[0]
		in.due = in.due[1:]
		theirs, err := s.describe(ctx, table)
		if err != nil {
			return err
		}
		if theirs == nil {
			continue // the next write reports the missing table
		}
		if err := s.reviseUpsert(ctx, table, theirs); err != nil {
			return err
		}
		if problems, _ := s.mismatches(table, theirs); len(problems) > 0 {
			// A restore of the sink also brings back older tables. Any save notices one, and the task then starts again.
			if err := s.Writer.Save(ctx, connector.Update{}); err != nil {
				return err
			}
			return problems[0].WithFix("%s; then run `millrace verify --repair`, since rows may have been lost already", problems[0].Fix)
		}
	}
	return nil
}
