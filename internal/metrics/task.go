// Package metrics collects the work and wait times that a task's stages report, and turns them into samples.
package metrics

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/record"
	"millrace/internal/settings"
)

// Task collects one task's figures, across restarts of its pipeline. It is safe for concurrent use,
// and the zero Task is ready.
type Task struct {
	RowsRead     atomic.Int64
	BytesRead    atomic.Int64
	Transactions atomic.Int64 // read from the log, whatever their tables
	DDLs         atomic.Int64
	RowsApplied  atomic.Int64 // source changes and imported rows made durable, counted before merging
	LossyValues  atomic.Int64 // values that the sink could not hold exactly
	Buffered     atomic.Int64 // bytes of the budget in use
	Parts        atomic.Int64 // files or uploads that a warehouse has staged
	SpilledBytes atomic.Int64
	Upkeep       UpkeepCounters
	// Divisible is set if the task could be distributed, and Clustered if it runs in a cluster.
	Divisible, Clustered atomic.Bool
	ReadQ                Gauge
	Bridge               Gauge
	// Comparing is set while the task compares tables that may lack rows with their source. It is not idle then.
	Comparing atomic.Bool
	// InParts says why transactions are being applied in parts, if they are.
	InParts PartsFlag

	SourceWait   Timer // a reader waits for the source
	SourceBusy   Timer // a reader decodes
	BudgetWait   Timer // a reader waits for the byte budget
	QueueWait    Timer // a reader waits for room in ReadQ
	ThrottleWait Timer // a rate cap holds records back
	DispatchBusy Timer
	DispatchWait Timer // the dispatcher waits for records or for a worker
	DispatchFull Timer // the dispatcher is at capacity and accepts no records
	Starved      Timer // a worker is free, but no record is ready to write
	Barrier      Timer
	Execute      Timer // the sink runs statements
	Commit       Timer
	Narrowing    Timer // a worker finds the bad rows of a refused write, and sets them aside

	settings atomic.Pointer[settings.Live]
	store    atomic.Pointer[func() *StoreSample]
	working  Timer
	flushes  [FinalFlush + 1]atomic.Int64

	mu    sync.Mutex
	phase State
	// retrying is the error that ended the last attempt.
	retrying string
	lag      lagTracker
	imports  map[string]TableProgress
	meters   []*ImportMeter
	tables   tableTracker
	writes   map[*Write]struct{}
	// recent is what has been reported since the last sample.
	recent            interval
	lastRoutes        []Route
	dispatcher        DispatchSample
	log               LogProbe
	sink              SinkProbe
	backlogs          []backlogAt
	partitions        partitions
	widest            widest
	buffered, waiting bool
	// partitionWorkers has the metrics of each partition worker. retired has the counts of the workers that have been
	// removed.
	partitionWorkers map[string]*Task
	retired          Status
	// lanes has the metrics and the tables of each stream that runs beside the task's own.
	lanes map[*Task][]record.TableName
}

type interval struct {
	readers, filtered map[string]int64
	refused           map[string]int64
	routes            map[string]Route
	hotKeys           map[HotKey]int64 // the map keys have Depth 0
	rows, bytes       int64
	writes            int64
	widest            widest
}

// Gauge is what waits in a queue.
type Gauge struct{ batches, records atomic.Int64 }

// Add records a batch that enters, or with negative numbers one that leaves.
func (g *Gauge) Add(batches, records int) {
	g.batches.Add(int64(batches))
	g.records.Add(int64(records))
}

func (g *Gauge) fill() Fill { return Fill{Batches: g.batches.Load(), Records: g.records.Load()} }

func (t *Task) locked(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
}

func add[K comparable](counts *map[K]int64, key K, amount int64) {
	if *counts == nil {
		*counts = map[K]int64{}
	}
	(*counts)[key] += amount
}

// AddRead counts bytes that the named reader has read.
func (t *Task) AddRead(reader string, bytes int64) {
	t.BytesRead.Add(bytes)
	t.locked(func() { add(&t.recent.readers, reader, bytes) })
}

// AddFiltered counts bytes that were read for a table outside the task.
func (t *Task) AddFiltered(table string, bytes int64) {
	t.locked(func() { add(&t.recent.filtered, table, bytes) })
}

// SetAside counts a row that the sink refused, and that has been kept. That is progress, so the task is not stalled.
func (t *Task) SetAside(table string) {
	t.locked(func() {
		add(&t.recent.refused, table, 1)
		t.lag.lastMove = time.Now()
	})
}

// AddRoute counts the time that one partition of a queue took to accept rows.
func (t *Task) AddRoute(route Route) { t.locked(func() { t.recent.addRoute(route) }) }

func (s *interval) addRoute(route Route) {
	if s.routes == nil {
		s.routes = map[string]Route{}
	}
	sum := s.routes[route.Table]
	s.routes[route.Table] = Route{route.Table, sum.Rows + route.Rows, sum.Seconds + route.Seconds}
}

// SetDispatcher records the dispatcher's record counts, its longest conflict chain, and the keys merged since the last
// call.
func (t *Task) SetDispatcher(held, ready int, conflict HotKey, merged []HotKey) {
	t.locked(func() {
		t.dispatcher = DispatchSample{Held: int64(held), Ready: int64(ready), Conflict: conflict}
		for _, key := range merged {
			depth := key.Depth
			key.Depth = 0
			add(&t.recent.hotKeys, key, depth)
		}
	})
}

// Drained records that the pipeline has ended and its queues are empty.
func (t *Task) Drained() {
	for _, gauge := range []*Gauge{&t.ReadQ, &t.Bridge} {
		gauge.batches.Store(0)
		gauge.records.Store(0)
	}
	t.Buffered.Store(0)
	t.locked(func() {
		t.dispatcher, t.widest, t.waiting = DispatchSample{}, widest{}, false
		t.lag.restart(time.Now())
		t.tables.restart()
	})
}

// SetSinkProbe records the result of a health query on the sink.
func (t *Task) SetSinkProbe(probe SinkProbe) { t.locked(func() { t.sink = probe }) }

// Write is a sink transaction in flight.
type Write struct {
	task   *Task
	routes []Route
	bytes  int64
	began  time.Time
}

// BeginWrite records the start of a write; routes gives its rows by table. The caller must call End.
func (t *Task) BeginWrite(routes []Route, bytes int) *Write {
	w := &Write{task: t, routes: routes, bytes: int64(bytes), began: time.Now()}
	t.working.Start()
	t.locked(func() {
		if t.writes == nil {
			t.writes = map[*Write]struct{}{}
		}
		t.writes[w] = struct{}{}
	})
	return w
}

// End records the write's outcome. A write with no rows, such as an index build, counts only as time.
func (w *Write) End(err error) {
	t, rows := w.task, int64(0)
	t.working.Stop()
	for _, route := range w.routes {
		rows += route.Rows
	}
	t.locked(func() {
		if delete(t.writes, w); err != nil || rows == 0 {
			return
		}
		t.recent.rows, t.recent.bytes, t.recent.writes = t.recent.rows+rows, t.recent.bytes+w.bytes, t.recent.writes+1
		perRow := time.Since(w.began).Seconds() / float64(rows)
		for _, route := range w.routes {
			t.recent.addRoute(Route{route.Table, route.Rows, perRow * float64(route.Rows)})
		}
	})
}

func (t *Task) oldestWrite() (oldest Route) {
	for w := range t.writes {
		if age := time.Since(w.began).Seconds(); age > oldest.Seconds && len(w.routes) > 0 {
			oldest = w.routes[0]
			oldest.Seconds = age
		}
	}
	return oldest
}

// SlowTables returns the tables that the sink is spending its time on, and whether there is any
// reason to ask why: the task is behind, or a write is taking long.
func (t *Task) SlowTables() (tables []string, worrying bool) {
	tables, worrying = t.ownSlowTables()
	for _, table := range t.WaitingTables(time.Second) { // a write may wait on another table than its first
		if !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	for lane := range t.currentLanes() {
		more, _ := lane.ownSlowTables()
		tables, worrying = append(tables, more...), true
	}
	return tables, worrying
}

func (t *Task) ownSlowTables() (tables []string, worrying bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	oldest := t.oldestWrite()
	for _, route := range append([]Route{oldest}, t.lastRoutes...) {
		if route.Table != "" {
			tables = append(tables, route.Table)
		}
	}
	return tables, oldest.Seconds > 0.5 || t.lag.latency(time.Now()).Total > 1
}
