package connector

import (
	"context"

	"millrace/internal/record"
)

// Divisible is a Partitioned source whose partitions can be read by different processes. Each partition then has a
// partition worker, with its own source (opened with Env.Partition), checkpoint and fence. The task's own checkpoint is
// their parent checkpoint.
type Divisible interface {
	// Attend keeps this process in the consumer group that shares the partitions, until ctx ends. It calls assign with
	// the partitions that this process now has, and with the total number of partitions. A revoked partition goes to
	// another process only after assign returns.
	Attend(ctx context.Context, assign func(partitions []string, total int)) error
	// Entangled reports whether keys may move between partitions in the messages after a position, so that those must be
	// read together. If so, a Stream with an end point stops just after the last such move.
	Entangled(ctx context.Context, parent record.Position) (bool, error)
	// Part extracts one partition's position from the parent checkpoint's position.
	Part(parent record.Position, partition string) (record.Position, error)
	// Merge puts one partition's position back into the parent's. It is the inverse of Part.
	Merge(parent, part record.Position, partition string) (record.Position, error)
	// WithTables returns a copy of position in which the description of the sink's tables is replaced by the
	// description in from.
	WithTables(position, from record.Position) (record.Position, error)
	// Older finds the partitions from which keys may have moved to the given partition. For each of them it returns a
	// function that reports whether a position is past every message that the older partition had when the keys moved.
	// Older fails if waiting for those positions would not keep each key's changes in order.
	Older(ctx context.Context, parent record.Position, partition string) (map[string]func(record.Position) bool, error)
}

// PartitionAssignment is stored in the parent checkpoint while partition workers track the task's position. The parent
// then keeps only the workers' starting position and their shared table definitions. In a worker's own checkpoint, only
// ID and Epoch are set.
type PartitionAssignment struct {
	// ID distinguishes this assignment's worker checkpoints from the checkpoints left by an earlier assignment.
	ID string `json:"id"`
	// Epoch is the parent's epoch when the assignment began. It orders all the workers' writes after the parent's earlier
	// writes, and before its later ones.
	Epoch      int64    `json:"epoch,omitempty"`
	Partitions []string `json:"partitions,omitempty"`
	// Revision counts the changes to the shared tables. Pending is a change that the sink may not have applied yet.
	Revision int64           `json:"revision,omitempty"`
	Pending  *record.Declare `json:"pending,omitempty"`
	// Closing is set while the workers' checkpoints are merged back into the parent. No worker may start then.
	Closing bool `json:"closing,omitempty"`
}

// Sequencer is a sink that numbers changes, so that readers can order them.
type Sequencer interface {
	// Sequence returns an upper bound on the sequence numbers used up to the last Load or write.
	Sequence() int64
	// RaiseSequence makes later changes get sequence numbers greater than the argument. Call it after Acquire; the next
	// Save stores the number.
	RaiseSequence(to int64)
}

// Key names the checkpoint and the fence: TASK, or TASK#PARTITION for a partition worker. Task names cannot contain #.
func (e Env) Key() string {
	if e.Partition == "" {
		return e.Task
	}
	return e.Task + "#" + e.Partition
}
