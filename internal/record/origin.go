package record

import (
	"strconv"
	"time"
)

// Origin says where a source holds a transaction or a message, in the source's own terms. It is the same
// each time that is read. The changes of one transaction share it.
type Origin struct {
	// Server is the Origin of the source's positions.
	Server string `json:"server"`
	// Log is a binlog file or a topic, and Pos a byte of the first or an offset in a Partition of the second.
	Log       string `json:"log"`
	Partition string `json:"partition,omitempty"`
	Pos       uint64 `json:"pos"`
	// Time is the commit, on the source's clock.
	Time     time.Time `json:"time"`
	ServerID uint32    `json:"serverId,omitempty"`
	GTID     string    `json:"gtid,omitempty"`
	// ID is set by a source whose offsets differ from one run to the next, and stands for Offset.Txn in marks.
	ID uint64 `json:"id,omitempty"`
}

// String returns the place as an operator knows it.
func (o *Origin) String() string {
	switch {
	case o == nil:
		return "an unknown position"
	case o.Partition != "":
		return "topic " + o.Log + ", partition " + o.Partition + ", offset " + strconv.FormatUint(o.Pos, 10)
	default:
		return o.Log + ":" + strconv.FormatUint(o.Pos, 10)
	}
}
