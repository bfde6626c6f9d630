package connector

import "millrace/internal/record"

// FormatVersion is the version of the Checkpoint that sinks store.
const FormatVersion = 1

// Checkpoint is all that a task needs to go on. A SQL sink stores it beside the data, so that the two
// roll back together.
type Checkpoint struct {
	Head
	Tables map[record.TableName]*TableState
	// Marks are the writes that committed after Position.
	Marks []Mark
}

// Head is the part of a checkpoint that is not about one table.
type Head struct {
	// Position is where the stream goes on. Everything before it is durable.
	Position  record.Position `json:"position"`
	Selection Selection       `json:"selection"`
	// Defaults holds each database's default collation at Position.
	Defaults map[string]string `json:"defaults,omitempty"`
	// Intent is set while a DDL may or may not have run on the sink.
	Intent *Intent `json:"intent,omitempty"`
}

// Intent records a DDL that is about to run.
type Intent struct {
	At record.Offset `json:"at"`
	// Fingerprint describes the sink's tables before the statement.
	Fingerprint string `json:"fingerprint"`
}

// Mark is committed with a write, and says what that write did.
type Mark struct {
	// End is an offset that nothing in the write is as new as.
	End record.Offset
	// Applied holds the ordered changes of the write, which a restart must skip.
	Applied []record.Span
}

// Stage is how far a table's import has come.
type Stage string

// The stages, in order.
const (
	Pending  Stage = "pending"  // the copy must start from nothing
	Copying  Stage = "copying"  // rows up to Cursor are in the sink
	Indexing Stage = "indexing" // every row is in the sink
	Ready    Stage = "ready"
)

// TableState is what a task knows about one table name. It is never changed once saved.
type TableState struct {
	Name record.TableName `json:"name"`
	// Table is the schema at the checkpoint, or at From while that lies ahead.
	// It is nil when the source had no such table at From.
	Table *record.Table `json:"table,omitempty"`
	Stage Stage         `json:"stage"`
	// From is where the table's stream starts. Earlier changes and DDL are in its copy already.
	From record.Offset `json:"from"`
	// Settled is where its copy ended. Until the stream gets there, the sink may be ahead of it.
	Settled record.Offset `json:"settled"`
	// Cursor is the source's token for the last key copied with no gap before it.
	Cursor string `json:"cursor,omitempty"`
	Copied int64  `json:"copied,omitempty"` // rows up to Cursor
	// Ordered is set while the conflict dispatcher has the table.
	Ordered bool `json:"ordered,omitempty"`
	// PartialImages is set when the log has lately held partial row images for the table.
	PartialImages bool   `json:"partialImages,omitempty"`
	Tenure        Tenure `json:"tenure,omitempty"`
}

// Tenure says whose rows a sink table holds.
type Tenure string

// The tenures. The empty Tenure is a table that the task has not touched.
const (
	// Owned tables hold only what the task wrote, so it may empty them and copy them again.
	Owned Tenure = "owned"
	// Shared tables may hold other rows, or lack some of the source's. The task never empties them.
	Shared Tenure = "shared"
)
