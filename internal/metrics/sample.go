package metrics

import (
	"time"

	"millrace/internal/settings"
)

// Sample is a task's metrics for one interval, usually a second. Counts and times cover only that interval, and gauges
// are read at its end. Times are in seconds, summed over goroutines.
type Sample struct {
	Time    time.Time `json:"time"` // the end of the interval
	Seconds float64   `json:"seconds"`
	State   State     `json:"state"`
	// Down is the side whose error keeps the task disconnected, if that is known.
	Down Side `json:"down,omitempty"`
	// Import is nil unless tables are being copied.
	Import *ImportSample `json:"import,omitempty"`
	// Behind is the table that the stream has left out the longest, if there is one. Latency does not include it.
	Behind *TableStatus `json:"behind,omitempty"`

	Latency    Latency         `json:"latency"`
	Source     SourceSample    `json:"source"`
	Store      *StoreSample    `json:"store,omitempty"` // nil if the task has no Store
	ReadQ      Fill            `json:"readQ"`
	Bridge     Fill            `json:"bridge"`
	Dispatcher DispatchSample  `json:"dispatcher"`
	Sink       SinkSample      `json:"sink"`
	Process    ProcessSample   `json:"process"`
	Settings   settings.Values `json:"settings"`
}

// Latency is the age of the oldest change that is not yet durable, and where it spent that time.
type Latency struct {
	Total float64 `json:"total"`
	// Source is the time that the change spent in the source's log. It also grows while a slow sink holds the reader
	// back.
	Source float64 `json:"source"`
	Queue  float64 `json:"queue"`
	Sink   float64 `json:"sink"` // in the dispatcher, and being written
}

// SourceSample is the reading side.
type SourceSample struct {
	Rows         int64 `json:"rows"`
	Bytes        int64 `json:"bytes"` // all bytes read, including filtered tables
	Transactions int64 `json:"transactions"`
	DDLs         int64 `json:"ddls"`
	// Delay is the age of the last transaction read, or 0 at the end of the log.
	Delay float64 `json:"delay"`

	Wait          float64 `json:"wait"` // for the source to send; an idle source counts
	Busy          float64 `json:"busy"` // decoding
	BudgetWait    float64 `json:"budgetWait"`
	QueueWait     float64 `json:"queueWait"` // for room in ReadQ; in an import, for a writer
	ThrottleWait  float64 `json:"throttleWait"`
	BufferedBytes int64   `json:"bufferedBytes"` // bytes of the budget in use

	// Readers holds bytes by reader: the log, or each table being imported.
	Readers []Count `json:"readers,omitempty"`
	// Partitions is set by a source whose Readers are partitions or shards, and lists every one, idle or not.
	Partitions []Partition `json:"partitions,omitempty"`
	// Divisible is set if coordinator.distributed could spread the partitions over nodes.
	Divisible bool `json:"divisible,omitempty"`
	// FilteredBytes counts the bytes read for tables outside the task. Filtered lists the largest of those tables.
	FilteredBytes int64   `json:"filteredBytes"`
	Filtered      []Count `json:"filtered,omitempty"`
	// Transaction is the largest transaction seen that is not yet durable. Small transactions are not tracked.
	Transaction Transaction `json:"transaction,omitzero"`
	Log         LogProbe    `json:"log"`
}

// Count is an amount with a name.
type Count struct {
	Name   string `json:"name"`
	Amount int64  `json:"amount"`
}

// Partition is one partition or shard of a source. Its bytes are in Readers, under the same name.
type Partition struct {
	Name string `json:"name"`
	// Limit is the bytes per second that the partition serves to all its consumers together; 0 if unknown.
	Limit int64 `json:"limit,omitempty"`
	// OtherBytes is what other tasks are known to have read from it.
	OtherBytes int64 `json:"otherBytes,omitempty"`
	// Produced is the bytes per second written to the partition. Only a distributed task knows it.
	Produced float64 `json:"produced,omitempty"`
	// Throttled is the time for which the source refused or delayed reads of it.
	Throttled float64 `json:"throttled,omitempty"`
}

// Transaction is a large source transaction, as far as it has been read.
type Transaction struct {
	Position string `json:"position"`
	Table    string `json:"table"` // the selected table that has most of its bytes
	Bytes    int64  `json:"bytes"`
	Rows     int64  `json:"rows"`
}

// LogProbe is the result of the last query about the source's log. While the source does not answer, only the fields
// about its retention time are kept.
type LogProbe struct {
	// BytesPerSecond is how fast the source is writing its log.
	BytesPerSecond float64 `json:"bytesPerSecond"`
	// BacklogBytes is the size of the log after the durable position.
	BacklogBytes int64 `json:"backlogBytes"`
	// Retention is how long the source keeps its log. Unless NoRetention is set, 0 means for ever, or unknown.
	Retention float64 `json:"retention"`
	// NoRetention is set if the source may purge its log at any time, as managed servers do by default.
	NoRetention bool `json:"noRetention,omitempty"`
	// RetentionControl names what sets the retention, where that is not the usual setting of such a source.
	RetentionControl string `json:"retentionControl,omitempty"`
	// RetainedBytes is the log that the source keeps for this task alone: a slot's, on PostgreSQL.
	RetainedBytes int64 `json:"retainedBytes,omitempty"`
	// RetentionBytes is the limit on RetainedBytes; 0 for no limit.
	RetentionBytes int64   `json:"retentionBytes,omitempty"`
	RoundTrip      float64 `json:"roundTrip"`
	// ClockOffset is how far the source's clock is ahead of this machine's. Latency is corrected for it.
	ClockOffset float64 `json:"clockOffset"`
}

// Fill is what waits in a queue.
type Fill struct {
	Batches int64 `json:"batches"`
	Records int64 `json:"records"`
}

// DispatchSample is the dispatcher.
type DispatchSample struct {
	// Held counts the records in the dispatcher, after merging: waiting, ready, or being written.
	Held  int64 `json:"held"`
	Ready int64 `json:"ready"` // could be written now

	Busy float64 `json:"busy"`
	// Full is the time in which maxRecordCapacity kept records out.
	Full float64 `json:"full"`
	// Starved is the time in which a worker was free, but the dispatcher's records had to wait for earlier writes.
	Starved float64 `json:"starved"`
	// Barrier is the time spent running DDL, or saving a change of dispatcher, with all writes stopped.
	Barrier float64 `json:"barrier"`

	// Conflict is the key with the longest chain of unfinished transactions in the conflict dispatcher.
	Conflict HotKey `json:"conflict,omitzero"`
	// HotKeys are the keys with the most merged changes.
	HotKeys []HotKey `json:"hotKeys,omitempty"`
}

// HotKey is a key, and the number of transactions or changes that touched it.
type HotKey struct {
	Table string `json:"table"`
	// Key has the form "id=7". If the table's rows cannot be told apart, Key gives the reason, and Whole is set.
	Key   string `json:"key"`
	Depth int64  `json:"depth"`
	Whole bool   `json:"whole,omitempty"`
	// Mergeable is set if turning on hotKeyMerge would merge the table's changes.
	Mergeable bool `json:"mergeable,omitempty"`
}

// SinkSample is the writing side.
type SinkSample struct {
	Applied int64 `json:"applied"` // source changes made durable, counted before merging
	Rows    int64 `json:"rows"`    // rows written, counted after merging
	Bytes   int64 `json:"bytes"`
	Writes  int64 `json:"writes"` // transactions committed

	// Busy is the time that workers spent in writes, including unfinished writes. Execute and Commit split that time,
	// but also include the transactions that save the checkpoint.
	Busy    float64 `json:"busy"`
	Execute float64 `json:"execute"`
	Commit  float64 `json:"commit"`
	Active  int64   `json:"active"` // workers in a write
	// Narrowing is the part of Busy that went into finding bad rows and setting them aside. Refused counts those rows by table.
	Narrowing float64 `json:"narrowing,omitempty"`
	Refused   []Count `json:"refused,omitempty"`
	// Oldest is the write that has been running the longest.
	Oldest Route `json:"oldest,omitzero"`
	// Routes are the tables whose finished writes took the most time. A write to several tables is split by row count.
	Routes []Route   `json:"routes,omitempty"`
	Probe  SinkProbe `json:"probe"`
	// Partitioning is set by a sink that buffers rows by the value of a column.
	Partitioning Partitioning `json:"partitioning,omitzero"`
}

// Partitioning is a warehouse's partition buffers. Table, Column and Values are those of the table with most partitions.
type Partitioning struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	// Values counts the column's distinct values in this flush interval, or in one that has just ended. Buffers is how
	// many partitions can be buffered in memory.
	Values  int64 `json:"values"`
	Buffers int64 `json:"buffers"`
	// Flushes by reason: the interval ended; sink.flushSize was reached; a change of schema needed one;
	// the run or a table's import ended.
	TimedFlushes   int64 `json:"timedFlushes"`
	FullFlushes    int64 `json:"fullFlushes"`
	BarrierFlushes int64 `json:"barrierFlushes"`
	FinalFlushes   int64 `json:"finalFlushes"`
	// Parts counts the files or upload sessions of those flushes.
	Parts int64 `json:"parts"`
	// SpilledBytes is the size of the rows that were spilled to disk until a flush.
	SpilledBytes int64 `json:"spilledBytes"`
	// Waiting is set while rows wait only for the flush interval to end. Interval is its length in seconds.
	Waiting  bool    `json:"waiting,omitempty"`
	Interval float64 `json:"interval,omitempty"`
}

// Route is work on one sink table.
type Route struct {
	Table   string  `json:"table"`
	Rows    int64   `json:"rows"`
	Seconds float64 `json:"seconds"`
}

// SinkProbe is the result of the last health query on the sink. While writes are fast, only RoundTrip is measured.
type SinkProbe struct {
	RoundTrip float64 `json:"roundTrip"`
	Lock      Lock    `json:"lock,omitzero"`
	DDL       DDL     `json:"ddl,omitzero"`
	Scan      Scan    `json:"scan,omitzero"`
	// Running has the table of each statement that the task's workers are running.
	Running []string `json:"running,omitempty"`
	// Renamed lists those of the probed tables to which a transform gives another name in the sink.
	Renamed []Rename `json:"renamed,omitempty"`
	// Locked lists every table on which a write or a DDL of the task waits for another program.
	Locked []string `json:"-"`
}

// Lock is another program's connection that the task's writes wait for.
type Lock struct {
	Table string `json:"table"`
	// Connection is empty when the server does not say who holds the lock.
	Connection string  `json:"connection"`
	User       string  `json:"user"`
	Doing      string  `json:"doing"` // "idle in a transaction", or its statement
	Waiters    int64   `json:"waiters"`
	Seconds    float64 `json:"seconds"`
	// End is the statement that ends the connection. It is empty if MySQL's KILL applies.
	End string `json:"end,omitempty"`
	// Process names the holder of a file's lock, which has no Connection.
	Process string `json:"process,omitempty"`
	// Find says how an operator finds the holder, when Connection is empty.
	Find string `json:"find,omitempty"`
}

// DDL is a statement that is running on one of the task's sink tables.
type DDL struct {
	Table      string  `json:"table"`
	Statement  string  `json:"statement"`
	Connection string  `json:"connection"`
	Own        bool    `json:"own,omitempty"` // the task is replaying it, or building indexes
	Seconds    float64 `json:"seconds"`
	// Cancel is the statement that stops the DDL. It is empty if MySQL's KILL QUERY applies.
	Cancel string `json:"cancel,omitempty"`
}

// Scan is a slow sink table in which no index finds the rows that change.
type Scan struct {
	Table string `json:"table"`
	// Fix is the statement that adds the index.
	Fix string `json:"fix"`
}

// ProcessSample is the process and its machine.
type ProcessSample struct {
	HeapBytes     int64 `json:"heapBytes"`
	ResidentBytes int64 `json:"residentBytes"`
	Goroutines    int64 `json:"goroutines"`
	Cores         int64 `json:"cores"`
	// CPU is the process's processor time, and GCCPU the collector's part of it.
	CPU   float64 `json:"cpu"`
	GCCPU float64 `json:"gcCpu"`
	// SystemCPU is the share of the whole machine that was busy, from 0 to 1.
	SystemCPU float64 `json:"systemCpu"`
	GCCount   int64   `json:"gcCount"`
	GCPause   float64 `json:"gcPause"`
	// Clustered is set in a node of a cluster.
	Clustered bool `json:"clustered,omitempty"`
}

// FailoverCause is why a task restarted.
type FailoverCause string

// The causes of a restart.
const (
	CauseError       FailoverCause = "error"
	CausePanic       FailoverCause = "panic"
	CauseKill        FailoverCause = "kill"
	CauseOutOfMemory FailoverCause = "out-of-memory"
	// CauseMove means that a task, or some of its partitions, moved to another node.
	CauseMove FailoverCause = "move"
)

// FailoverCauses lists every cause.
var FailoverCauses = []FailoverCause{CauseError, CausePanic, CauseKill, CauseOutOfMemory, CauseMove}

// Failover is one restart of the pipeline, or of the whole process.
type Failover struct {
	Time    time.Time     `json:"time"`
	Cause   FailoverCause `json:"cause"`
	Message string        `json:"message"`
	Stack   string        `json:"stack,omitempty"`
	// RestartedAt is set if a later run reported the event. Its log line has that time, which may be long after Time.
	RestartedAt time.Time `json:"restartedAt,omitzero"`
}

// LogEntry is one line of a task's log.
type LogEntry struct {
	Time    time.Time      `json:"time"`
	Level   string         `json:"level"`
	Message string         `json:"msg"`
	Fields  map[string]any `json:"fields,omitempty"`
}

// Window is what was recorded of a task between two times, oldest first.
type Window struct {
	Start     time.Time  `json:"start"`
	End       time.Time  `json:"end"`
	Samples   []Sample   `json:"samples"`
	Failovers []Failover `json:"failovers,omitempty"`
	// Errors are the log entries of level ERROR. Their "error" field starts with "source" or "sink" if the error came
	// from there.
	Errors []LogEntry `json:"errors,omitempty"`
}
