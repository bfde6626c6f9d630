// Package settings holds the one table of a task's settings, and their live values.
package settings

import (
	"cmp"
	"time"
)

// workerBytes is the memory that one more sink worker needs for its statements and its connection.
const workerBytes = 32 * mebibyte

// Values is every tunable setting at one moment. It is never changed once published.
type Values struct {
	SourceWorkers  int // source.workerNum
	SliceBatchSize int
	ReadQueueSize  int
	SplitThreshold int
	ShardReadLimit int64 // bytes per second; 0 if unknown
	// RecopyUnsupported imports a table again after an unsupported statement, instead of stopping the task.
	RecopyUnsupported bool

	SinkWorkers int // sink.workerNum
	Linger      time.Duration
	// A warehouse flushes each WarehouseInterval, or once it holds FlushSize bytes.
	WarehouseInterval time.Duration
	FlushSize         int64
	MaxOpenPartitions int
	StreamingTunnel   bool
	SlotNum           int // 0 lets the service choose
	// RewriteLostFlush writes a flush again if some of its staged parts are gone, instead of stopping the task.
	RewriteLostFlush bool
	// FailOnLossyValue treats a row as bad if the sink cannot store one of its values exactly.
	FailOnLossyValue bool

	HotKeyMerge       bool
	BridgeQueueSize   int
	MaxRecordCapacity int
	MinBatchSize      int
	MaxBatchSize      int
	FlushInterval     time.Duration
	BucketSize        int
	BucketMaxInFlight int
	MemoryBound       int64 // bytes
	MemoryLimit       int64 // bytes
	RecordsPerSecond  int64 // 0 for no cap
	BytesPerSecond    int64 // 0 for no cap
	AutoTune          bool
	Distributed       bool
	RestartLimit      int // restarts in a row with no progress

	// MostMemory is the highest MemoryLimit that the machine or the server has room for, or 0 if that is unknown.
	// ServerMemory is the limit that a server's tasks share, or 0 if the task has its process to itself. Neither is a setting.
	MostMemory, ServerMemory int64

	// Paused is not a setting, but reaches the stages in the same way. While it is set, no write starts.
	Paused bool
}

// ProcessMemory returns the memory limit of the whole process.
func (v *Values) ProcessMemory() int64 { return cmp.Or(v.ServerMemory, v.MemoryLimit) }

// HasRoomForWorkers reports whether more sink workers fit in a process that has so many bytes resident.
func (v *Values) HasRoomForWorkers(added int, resident int64) bool {
	return resident+int64(added)*workerBytes <= v.ProcessMemory()
}
