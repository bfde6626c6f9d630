package record

import (
	"strconv"
	"time"
)

// Origin says where a transaction or a message is in the source, in the source's own terms. It is the same every time that
// transaction or message is read. The changes of one transaction share one Origin.
type Origin struct {
	// Server identifies the source, like Position.Origin.
	Server string `json:"server"`
	// Log is a binlog file or a topic. Pos is a byte offset in the binlog file, or an offset in the topic's Partition.
	Log       string `json:"log"`
	Partition string `json:"partition,omitempty"`
	Pos       uint64 `json:"pos"`
	// Part numbers the messages that share an offset.
	Part int `json:"part,omitempty"`
	// Time is the commit, on the source's clock.
	Time     time.Time `json:"time"`
	ServerID uint32    `json:"serverId,omitempty"`
	GTID     string    `json:"gtid,omitempty"`
	// XID is PostgreSQL's id of the transaction.
	XID uint32 `json:"xid,omitempty"`
	// ID is set by a source whose offsets differ from one run to the next. Marks then use it in place of Offset.Txn.
	ID uint64 `json:"id,omitempty"`
}

// Precedes reports whether o comes earlier than another message of the same partition.
func (o *Origin) Precedes(other *Origin) bool {
	return o.Pos < other.Pos || o.Pos == other.Pos && o.Part < other.Part
}

// String returns the place as an operator knows it.
func (o *Origin) String() string {
	switch {
	case o == nil:
		return "an unknown position"
	case o.Part > 0:
		first := *o
		first.Part = 0
		return first.String() + ", part " + strconv.Itoa(o.Part)
	case o.Partition != "":
		return "topic " + o.Log + ", partition " + o.Partition + ", offset " + strconv.FormatUint(o.Pos, 10)
	default:
		return o.Log + ":" + strconv.FormatUint(o.Pos, 10)
	}
}
