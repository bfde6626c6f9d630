package sink

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector/kit/sqlsink"
)

const (
	// slowScript is how long a script must have run for the session's next one to be split by table.
	slowScript = 100 * time.Millisecond
	// A script is split only if the added round trips take under 1/splitCost of its time.
	splitCost = 10
)

// tableWatch tells the probe which table a write is in while a trigger runs. The process list then shows the trigger's statement in
// place of the task's.
type tableWatch struct {
	// roundTrip is set once the probe has seen a trigger. From then on, slow scripts are sent one table at a time.
	roundTrip atomic.Int64
	// scripts maps each *session that is in a script to the tables of that script.
	scripts sync.Map
}

// running returns the tables of the scripts that are running.
func (w *tableWatch) running() (tables []string) {
	for _, some := range w.scripts.Range {
		tables = append(tables, some.([]string)...)
	}
	return tables
}

type sender func(context.Context, []sqlsink.Statement) ([]int64, error)

// sendWatched sends statements, and keeps the pool's tableWatch up to date.
func (s *session) sendWatched(ctx context.Context, statements []sqlsink.Statement, send sender) (matched []int64, err error) {
	var tables []string
	var ends []int // of each table's run of statements
	for i := range statements {
		if table := statements[i].Table; table != "" && (tables == nil || table != tables[len(tables)-1]) {
			tables, ends = append(tables, table), append(ends, 0)
			if len(ends) > 1 {
				ends[len(ends)-2] = i
			}
		}
	}
	if tables == nil {
		return send(ctx, statements)
	}
	ends[len(ends)-1] = len(statements)
	watch, began := &s.pool.watch, time.Now()
	defer func() {
		watch.scripts.Delete(s)
		s.took = time.Since(began)
	}()
	if trip := time.Duration(watch.roundTrip.Load()); trip == 0 || s.took < max(slowScript, splitCost*time.Duration(len(tables))*trip) {
		slices.Sort(tables)
		watch.scripts.Store(s, slices.Compact(tables))
		return send(ctx, statements)
	}
	for i, end := range ends {
		watch.scripts.Store(s, tables[i:i+1])
		some, err := send(ctx, statements[len(matched):end])
		if err != nil {
			return nil, err
		}
		matched = append(matched, some...)
	}
	return matched, nil
}
