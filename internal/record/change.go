package record

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unsafe"
)

// Offset is a place in one server's log. Offsets of different origins do not compare.
type Offset struct {
	// Txn grows from one transaction to the next.
	Txn uint64 `json:"txn"`
	// Row grows within a transaction, with gaps, whatever tables a task selects.
	// Row 0 is the boundary before the transaction; no change has it.
	Row uint64 `json:"row,omitempty"`
}

// Never lies after every offset of a log.
var Never = Offset{Txn: math.MaxInt64}

// Compare orders two offsets.
func (o Offset) Compare(other Offset) int {
	return cmp.Or(cmp.Compare(o.Txn, other.Txn), cmp.Compare(o.Row, other.Row))
}

// Before reports whether o comes earlier in the log.
func (o Offset) Before(other Offset) bool {
	return o.Txn < other.Txn || o.Txn == other.Txn && o.Row < other.Row
}

// Max returns the later of two offsets.
func (o Offset) Max(other Offset) Offset {
	if o.Before(other) {
		return other
	}
	return o
}

// Next returns the first offset after o.
func (o Offset) Next() Offset { return Offset{Txn: o.Txn, Row: o.Row + 1} }

// EventStart returns the offset of the first row of o's event, or o if that is earlier. It is for a source whose Row has the
// event's ordinal in its high 32 bits, and numbers the event's rows from 1 in the low ones.
func (o Offset) EventStart() Offset {
	return Offset{Txn: o.Txn, Row: min(o.Row, o.Row&^math.MaxUint32|1)}
}

// IsBoundary reports whether o lies between two transactions.
func (o Offset) IsBoundary() bool { return o.Row == 0 }

// Span is the offsets from From up to, but not including, To.
type Span struct{ From, To Offset }

// Position is a point from which a source can go on.
type Position struct {
	// Origin identifies the server whose log Next counts in.
	Origin string `json:"origin"`
	// Next is the first offset that lies after this position.
	Next Offset `json:"next"`
	// Resume is the source's own token. It may point before Next; the source skips the difference.
	Resume string `json:"resume"`
	// Label is the position as an operator knows it, such as "binlog.000007:1543".
	Label string `json:"label"`
}

// Op is the kind of a change.
type Op uint8

// The kinds of change.
const (
	Insert Op = iota + 1
	Update
	Delete
)

// Change is one row's change. An insert has no Before, and a delete no After.
type Change struct {
	Table  *Table
	Before Row
	After  Row
	At     Offset
	Origin *Origin
	// LSN is where PostgreSQL logged the change itself, or 0 if that is not known. Only messages show it.
	LSN uint64
	Op  Op
	// Rekeyed marks the delete and the insert into which a change of key was divided. Each keeps both images.
	Rekeyed bool
	// Tentative marks a change whose row may not exist in the sink.
	Tentative bool
	// OldKeyOnly is set if the NULLs outside the key of Before stand for values that are not known.
	OldKeyOnly bool
	// ChecksOff is set when the source had foreign key checks off, so that nothing cascaded, or has logged what did.
	ChecksOff bool
}

// Row returns the image that identifies the changed row: Before for a delete, and After otherwise.
func (c *Change) Row() Row {
	if c.Op == Delete {
		return c.Before
	}
	return c.After
}

// Applied returns the offset by which a mark records the change as applied.
func (c *Change) Applied() Offset {
	if c.Origin != nil && c.Origin.ID != 0 {
		return Offset{Txn: c.Origin.ID, Row: c.At.Row}
	}
	return c.At
}

// Complete reports whether the change has full row images.
func (c *Change) Complete() bool { return c.Before.Complete() && c.After.Complete() }

// Mergeable reports whether the change has the whole new row, and the key's columns of the old one.
func (c *Change) Mergeable(key []int) bool {
	return c.After.Complete() && (c.Before == nil || !slices.ContainsFunc(key, func(k int) bool { return !c.Before[k].Known() }))
}

// Size estimates the memory that the change holds, in bytes.
func (c *Change) Size() int { return int(unsafe.Sizeof(*c)) + c.Before.Size() + c.After.Size() }

// Batch is a consecutive part of the log. It may be empty and only move the position, and it may end inside a transaction. A
// batch with a DDL, a Recopy or a Declare has no changes.
type Batch struct {
	Changes []Change
	DDL     *DDL
	Recopy  *Recopy
	Declare *Declare
	// Applied, if it is not nil, is closed once the sink has followed the DDL.
	Applied chan struct{}
	// End is the position after the batch.
	End Position
	// Bytes is the memory that the batch holds.
	Bytes int
	// Committed is when the source committed the batch's first transaction, on this machine's clock.
	// It is zero when the batch only says that the source has nothing more.
	Committed time.Time
}

// Recopy asks for tables to be imported again, because the log does not say what happened to them.
type Recopy struct {
	Tables []TableName
	Reason string
	// Cause is the kind of the DDL statement that the import replaces, if there is one.
	Cause DDLKind
	// Ahead lists the statement's other tables, which skip it.
	Ahead []TableName
}

// Declare introduces a table, or a new version of one, for a source that has no DDL. It may be repeated.
type Declare struct {
	// Table is what the following changes refer to.
	Table *Table
	// Shape, if not nil, is the table that the sink must have before the changes are written. Retype names the columns of
	// Shape that are narrower in the sink.
	Shape  *Table
	Retype []string
	// Empty removes the table's rows. Drop, which comes only with it, removes the table too.
	Empty, Drop bool
}
