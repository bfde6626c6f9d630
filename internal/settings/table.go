package settings

import (
	"slices"
	"time"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	tebibyte = 1 << 40
)

// The keys that rules between settings refer to.
const (
	keyMinBatch    = "coordinator.shuffleMinBatchSize"
	keyMaxBatch    = "coordinator.shuffleMaxBatchSize"
	keyCapacity    = "coordinator.maxRecordCapacity"
	keyMemoryBound = "coordinator.throttleMemoryBound"
	keyMemoryLimit = "coordinator.memoryLimit"
)

// KeyDistributed is the setting that a cluster acts on.
const KeyDistributed = "coordinator.distributed"

// KeyHotKeyMerge is the setting that some sinks cannot do without.
const KeyHotKeyMerge = "coordinator.hotKeyMerge"

// Setting is one row of the table. Every value, whatever its Kind, is handled as an int64.
type Setting struct {
	Key      string
	Kind     Kind
	Min, Max int64
	// Choices names the values of a Choice, from 0 up.
	Choices []string
	Default int64
	// Derived describes the default, if that depends on the machine or on another setting.
	Derived string
	Meaning string
	// Basic marks the settings that operators change most often.
	Basic bool

	field func(*Values) any // returns a pointer to the setting's field
}

var table = []Setting{
	{
		Key: "source.workerNum", Basic: true, Min: 1, Max: 256, Default: 4,
		Meaning: "Parallel readers of a full import, or of a queue's partitions.",
		field:   func(v *Values) any { return &v.SourceWorkers },
	},
	{
		Key: "source.sliceBatchSize", Min: 1, Max: 10_000_000, Default: 65536,
		Meaning: "Rows in one chunk of a full import.",
		field:   func(v *Values) any { return &v.SliceBatchSize },
	},
	{
		Key: "source.readQueueSize", Min: 1, Max: 10_000_000, Default: 4096,
		Meaning: "Records in ReadQ, the queue behind the reader.",
		field:   func(v *Values) any { return &v.ReadQueueSize },
	},
	{
		Key: "source.splitThreshold", Min: 1, Max: 100_000_000, Default: 16384,
		Meaning: "Rows above which a transaction is applied in pieces.",
		field:   func(v *Values) any { return &v.SplitThreshold },
	},
	{
		Key: "source.shardReadLimit", Kind: Size, Max: tebibyte,
		Meaning: "Bytes per second that one partition serves to all its readers, for the diagnosis; 0 if unknown.",
		field:   func(v *Values) any { return &v.ShardReadLimit },
	},
	{
		Key: "source.onUnsupported", Kind: Choice, Choices: []string{"fail", "recopy"},
		Meaning: "At a statement that cannot be followed: stop the task, or import its tables again.",
		field:   func(v *Values) any { return &v.RecopyUnsupported },
	},
	{
		Key: "sink.workerNum", Basic: true, Min: 1, Max: 256, Default: 4,
		Meaning: "Parallel writers.",
		field:   func(v *Values) any { return &v.SinkWorkers },
	},
	{
		Key: "sink.lingerMs", Kind: Milliseconds, Max: 600_000,
		Meaning: "How long messages to a queue wait for a full batch, even while the queue is idle.",
		field:   func(v *Values) any { return &v.Linger },
	},
	{
		Key: "sink.flushIntervalMs", Basic: true, Kind: Milliseconds, Min: 100, Max: 3_600_000, Default: 60_000,
		Meaning: "How long rows wait for a warehouse's flush. Each flush writes one file for each partition.",
		field:   func(v *Values) any { return &v.WarehouseInterval },
	},
	{
		Key: "sink.flushSize", Kind: Size, Min: mebibyte, Max: tebibyte, Default: 512 * mebibyte,
		Meaning: "Bytes of waiting rows at which a warehouse flushes early. Twice that may lie in the state folder.",
		field:   func(v *Values) any { return &v.FlushSize },
	},
	{
		Key: "sink.maxOpenPartitions", Min: 1, Max: 100_000, Default: 32,
		Meaning: "A warehouse table's partitions that have a buffer in memory. The rows of the others wait on disk.",
		field:   func(v *Values) any { return &v.MaxOpenPartitions },
	},
	{
		Key: "sink.tunnel", Kind: Choice, Choices: []string{"batch", "streaming"},
		Meaning: "MaxCompute's channel. The first is exactly once; the second is at least once, and suits short intervals.",
		field:   func(v *Values) any { return &v.StreamingTunnel },
	},
	{
		Key: "sink.slotNum", Max: 10_000,
		Meaning: "Slots of each session of MaxCompute's streaming tunnel; 0 lets the service choose. For a Delta table, 0 means 1.",
		field:   func(v *Values) any { return &v.SlotNum },
	},
	{
		Key: "sink.onLostFlush", Kind: Choice, Choices: []string{"fail", "rewrite"},
		Meaning: "When parts of a warehouse's unfinished flush are gone: stop the task, or write the whole flush again and double the rest.",
		field:   func(v *Values) any { return &v.RewriteLostFlush },
	},
	{
		Key: "sink.onLossyValue", Kind: Choice, Choices: []string{"convert", "fail"}, Default: 1,
		Meaning: "At a value that the sink cannot hold, such as February 30: store what is left of it, or treat its row as bad.",
		field:   func(v *Values) any { return &v.FailOnLossyValue },
	},
	{
		Key: KeyHotKeyMerge, Basic: true, Kind: Switch, Default: 1,
		Meaning: "Fold the changes to each key into one write. In a backlog, a reader of the sink may then see " +
			"part of a source transaction. With `false`, transactions are whole in a backlog too.",
		field: func(v *Values) any { return &v.HotKeyMerge },
	},
	{
		Key: "coordinator.bridgeQueueSize", Min: 1, Max: 65536, Default: 16,
		Meaning: "Batches between two stages.",
		field:   func(v *Values) any { return &v.BridgeQueueSize },
	},
	{
		Key: keyCapacity, Min: 1, Max: 100_000_000, Default: 65536,
		Meaning: "Records in the dispatcher. The default is 16,384 for Kafka.",
		field:   func(v *Values) any { return &v.MaxRecordCapacity },
	},
	{
		Key: keyMinBatch, Min: 1, Max: 1_000_000, Default: 64,
		Meaning: "Records that a write waits for, up to the flush interval.",
		field:   func(v *Values) any { return &v.MinBatchSize },
	},
	{
		Key: keyMaxBatch, Min: 1, Max: 1_000_000, Default: 1024,
		Meaning: "Most records in one write. A write of whole transactions may exceed it. The default is 4,096 for " +
			"MySQL and PostgreSQL, and 32,768 for SQLite.",
		field: func(v *Values) any { return &v.MaxBatchSize },
	},
	{
		Key: "coordinator.shuffleFlushIntervalMs", Kind: Milliseconds, Max: 600_000, Default: 10,
		Meaning: "Longest wait for a batch to fill.",
		field:   func(v *Values) any { return &v.FlushInterval },
	},
	{
		Key: "coordinator.shuffleBucketSize", Min: 1, Max: 65536, Default: 128,
		Meaning: "Hash buckets. For a SQL sink, buckets times batches per bucket caps the stream's writes in flight.",
		field:   func(v *Values) any { return &v.BucketSize },
	},
	{
		Key: "coordinator.shuffleBucketMaxInFlightBatchSize", Min: 1, Max: 1024, Default: 1,
		Meaning: "Unacknowledged batches per bucket.",
		field:   func(v *Values) any { return &v.BucketMaxInFlight },
	},
	{
		Key: keyMemoryBound, Kind: Size, Min: 1024, Max: tebibyte, Derived: "a quarter of `memoryLimit`",
		Meaning: "Bytes of buffered data. The reader waits while they are used up.",
		field:   func(v *Values) any { return &v.MemoryBound },
	},
	{
		Key: "coordinator.throttleRps", Basic: true, Max: 1_000_000_000,
		Meaning: "Cap on records per second; 0 for none.",
		field:   func(v *Values) any { return &v.RecordsPerSecond },
	},
	{
		Key: "coordinator.throttleIOPS", Kind: Size, Max: tebibyte,
		Meaning: "Cap on bytes per second; 0 for none.",
		field:   func(v *Values) any { return &v.BytesPerSecond },
	},
	{
		Key: keyMemoryLimit, Basic: true, Kind: Size, Min: 32 * mebibyte, Max: 4 * tebibyte,
		Derived: "the cgroup's limit, else the machine's memory up to 2GiB",
		Meaning: "Resident size that the process aims to stay under.",
		field:   func(v *Values) any { return &v.MemoryLimit },
	},
	{
		Key: "coordinator.autoTune", Basic: true, Kind: Switch, Default: 1,
		Meaning: "While the task is behind, try other values of the settings that are not pinned, and keep what helps.",
		field:   func(v *Values) any { return &v.AutoTune },
	},
	{
		Key: KeyDistributed, Basic: true, Kind: Switch,
		Meaning: "In a cluster, spread a Kafka topic's partitions over all nodes. A change restarts the task.",
		field:   func(v *Values) any { return &v.Distributed },
	},
	{
		Key: "coordinator.restartLimit", Min: 1, Max: 1_000_000, Default: 15,
		Meaning: "Restarts in a row with no progress, after which the task fails. Waiting for a server that is down is no restart.",
		field:   func(v *Values) any { return &v.RestartLimit },
	},
}

// Table returns every setting, in the order of the manual.
func Table() []Setting { return slices.Clone(table) }

// Lookup returns the setting with the given key or alias.
func Lookup(key string) (Setting, bool) {
	if alias, ok := findAlias(key); ok {
		key = alias.Key
	}
	i := slices.IndexFunc(table, func(s Setting) bool { return s.Key == key })
	if i < 0 {
		return Setting{}, false
	}
	return table[i], true
}

// Get returns the setting's value in values.
func (s Setting) Get(values *Values) int64 {
	switch field := s.field(values).(type) {
	case *int:
		return int64(*field)
	case *int64:
		return *field
	case *time.Duration:
		return field.Milliseconds()
	case *bool:
		if *field {
			return 1
		}
	}
	return 0
}

func (s Setting) put(values *Values, value int64) {
	switch field := s.field(values).(type) {
	case *int:
		*field = int(value)
	case *int64:
		*field = value
	case *time.Duration:
		*field = time.Duration(value) * time.Millisecond
	case *bool:
		*field = value != 0
	}
}
