package connector

import (
	"millrace/internal/settings"
)

// WarehouseOptions are the task file's keys for a warehouse, other than its URL.
type WarehouseOptions struct {
	PartitionBy []PartitionField
	// PlainRows appends rows as they are. By default, each change is written with the change log's extra columns.
	PlainRows bool
	// CurrentRows makes each table hold the source's current rows, by key.
	CurrentRows bool
	// ChangeLogChosen is set if the task asks for a change log, rather than getting one by default.
	ChangeLogChosen bool
}

// EventTime is a pseudo-column for a PartitionField. Its value is the time at which the source committed the change or
// received the message.
const EventTime = "_execute_time_"

// PartitionField is one level of a warehouse table's partitions.
type PartitionField struct {
	Name, Column string
	// Unit is empty to partition by the column's value. Otherwise it is one of TimeUnits, and the table is partitioned
	// by that part of a time column.
	Unit string
}

// TimeUnits are the parts of a time by which a table can be partitioned.
var TimeUnits = []string{"year", "month", "day", "hour"}

// Buffered is a Queue that can store rows atomically with the checkpoint that covers them, so that each row takes
// effect once. A write with no buffer is durable when it returns, as in any sink, but is slow.
type Buffered interface {
	NewBuffer() WriteBuffer
}

// WriteBuffer holds rows until a Save stores them. No write to the buffer may be in flight during that Save.
type WriteBuffer interface {
	// Full reports whether the rows should be flushed before the flush interval ends.
	Full() bool
	// Release forgets the rows that have not been stored.
	Release()
}

// ChunkSizer is a WriteBuffer that is small beside a chunk of an import. A buffer is flushed only between chunks.
type ChunkSizer interface {
	// ChunkRows returns the size of the next chunk, up to most rows, and counts the chunk towards Full.
	ChunkRows(most int) int
}

// Budget returns the limit on bytes in flight to a sink. For a Buffered sink it is half of the memory bound, because
// the sink's buffers use the other half.
func Budget(sink Sink, live *settings.Live) func() int64 {
	if sink.Buffered != nil {
		return func() int64 { return live.Get().MemoryBound / 2 }
	}
	return func() int64 { return live.Get().MemoryBound }
}
