package connector

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"millrace/internal/record"
)

// FormatVersion is the version of the Checkpoint that sinks store.
const FormatVersion = 1

// Checkpoint is everything that a task needs in order to resume. A SQL sink stores it beside the data, so that the two
// roll back together.
type Checkpoint struct {
	Head
	Tables map[record.TableName]*TableState
	// Marks record the writes that committed after Position, so that a restart does not apply them twice.
	Marks []Mark
}

// Head is the part of a checkpoint that is not about one table.
type Head struct {
	// Position is where the stream resumes. Everything before it is durable.
	Position  record.Position `json:"position"`
	Selection Selection       `json:"selection"`
	// Defaults holds each database's default collation at Position.
	Defaults map[string]string `json:"defaults,omitempty"`
	// Born is when the task first ran, in nanoseconds since 1970.
	Born int64 `json:"born,omitempty"`
	// Submission is the id of the submission to a server under which the tables were imported, or last compared with the source.
	Submission string `json:"submission,omitempty"`
	// Imported is set once the task's first import has ended. Later imports run concurrently with the stream.
	Imported bool `json:"imported,omitempty"`
	// SchemasApart is set for a task that reads ?schema=* and keeps each schema's tables apart in the sink. A task that
	// began without it keeps writing all its tables to one schema or database.
	SchemasApart bool `json:"schemasApart,omitempty"`
	// Lanes has the tables that have fallen behind, to which Position does not apply.
	Lanes Lanes `json:"rewind,omitempty"`
	// Intent is set while a DDL may or may not have run on the sink.
	Intent *Intent `json:"intent,omitempty"`
	// PartitionAssignment is set while the task is distributed.
	PartitionAssignment *PartitionAssignment `json:"division,omitempty"`
	// Types has the type rules under which the tables were written.
	Types []TypeRule `json:"types,omitempty"`
	// CutOver is when the sink took the source's place. The task does not run again.
	CutOver time.Time `json:"cutOver,omitzero"`
	// WayBack is set if the task began at a cut-over, so that the sink's tables are the originals of the source's.
	WayBack bool `json:"wayBack,omitempty"`
	// BadRows counts the rows waiting in the dead-letter store, so that the loss of that store is noticed. Package
	// badrows sets it on Save and clears it on Load.
	BadRows int `json:"badRows,omitempty"`
	// Samples describes some rows that the task wrote last. Package spotcheck sets it on Save and clears it on Load.
	Samples json.RawMessage `json:"samples,omitempty"`
	// CascadeIndex names the state of the task's index of cascades that goes with the checkpoint. Package cascade sets it on Save.
	CascadeIndex string `json:"cascadeIndex,omitempty"`
	// SinkMetadata is the sink's own state. The sink adds it when it saves the checkpoint, and the engine never sees it.
	SinkMetadata json.RawMessage `json:"note,omitempty"`
}

// Intent records a DDL statement before it runs on the sink, so that a restart can work out whether it ran.
// With the same Fingerprint and no refusal, it has not. Otherwise the sink looks for the shape that the statement gives, and
// the tables are reloaded if their shape cannot tell.
type Intent struct {
	At record.Offset `json:"at"`
	// Fingerprint describes the sink's tables before the statement.
	Fingerprint string `json:"fingerprint"`
	// Tables lists the tables that the statement names. If it is empty, the statement may concern any table.
	Tables []record.TableName `json:"tables,omitempty"`
	// Refused is set once the sink has refused the statement. An operator may have changed the tables by hand since.
	Refused bool `json:"refused,omitempty"`
}

// Concerns reports whether the statement names the table, whose sink schema may then be the old or the new one.
func (i *Intent) Concerns(name record.TableName) bool {
	return i != nil && (len(i.Tables) == 0 || slices.Contains(i.Tables, name))
}

// Mark is a bookkeeping row that commits in the same transaction as a write, and records which changes the write
// applied.
type Mark struct {
	// End is an offset later than every change in the write.
	End record.Offset
	// Applied holds the ordered changes of the write, which a restart must skip.
	Applied []record.Span
	// Lane is the id of the lane that made the write.
	Lane int `json:",omitempty"`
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

// TableState is what a task knows about one table name. It is immutable once saved.
type TableState struct {
	Name record.TableName `json:"name"`
	// Table is the table's schema at the checkpoint's position, or at From if From is later. It is nil if the table did
	// not exist in the source at From.
	Table *record.Table `json:"table,omitempty"`
	Stage Stage         `json:"stage"`
	// From is the log offset at which streaming starts for this table. The imported copy already includes earlier
	// changes and DDL.
	From record.Offset `json:"from"`
	// Settled is the log offset at which the table's copy ended. Until the stream reaches it, the sink may have rows that
	// are newer than the stream's.
	Settled record.Offset `json:"settled"`
	// Cursor is the source's token for the key at which the import resumes. Every row up to that key has been copied.
	Cursor string `json:"cursor,omitempty"`
	Copied int64  `json:"copied,omitempty"` // rows up to Cursor
	// Ordered is set while the table's changes go through the conflict dispatcher instead of being merged.
	Ordered bool `json:"ordered,omitempty"`
	// Serial is set if the sink's table has a unique key that the engine cannot account for, such as a partial one. Only the
	// source's own states are sure to obey it, so the table is copied from one snapshot and written one transaction at a time.
	Serial bool `json:"serial,omitempty"`
	// PartialImages is set if the source has recently logged partial row images for the table.
	PartialImages bool `json:"partialImages,omitempty"`
	// Unimported is set if streaming began without an import of the table, so the sink may lack older rows.
	Unimported bool      `json:"unimported,omitempty"`
	Ownership  Ownership `json:"tenure,omitempty"`
	Drift      Drift     `json:"drift,omitempty"`
	// SinkID is the id that TableIdentifier gave for the sink's table, or empty while it is not known.
	SinkID string `json:"sinkId,omitempty"`
	// Reload is set while the table is imported again into the sink's table of an earlier import.
	Reload *Reload `json:"reload,omitempty"`
	// Partial is set while only the rows of some partitions are imported. From is then older than the copy.
	Partial *Partial `json:"partial,omitempty"`
	// Reread lists the parts of the table that partial imports have read ahead of the stream.
	Reread []Reread `json:"reread,omitempty"`
	// Removed is the last state of a table that has left the task's selection. Table is nil then, and package task hides
	// the entry from the engine.
	Removed *TableState `json:"removed,omitempty"`
	// Transforms is a fingerprint of the transform rules under which the table's rows were written. It is empty if
	// there were no rules.
	Transforms string `json:"transforms,omitempty"`
}

// Replaced is stored as a table's SinkID when something other than the task may have changed the table's rows. It stays
// until the rows have been verified.
const Replaced = "replaced"

// Commit applies an update to the in-memory checkpoint, as Store.Save applies it to the stored one.
func (c *Checkpoint) Commit(update Update) {
	if update.Head != nil {
		c.Head = *update.Head
	}
	for _, name := range update.Remove {
		delete(c.Tables, name)
	}
	for _, state := range update.Put {
		c.Tables[state.Name] = state
	}
	c.Marks = slices.DeleteFunc(c.Marks, func(m Mark) bool {
		return update.DropMarks && m.Lane == 0 || slices.ContainsFunc(update.SetMarks, func(set Mark) bool { return set.Lane == m.Lane })
	})
	c.Marks = slices.DeleteFunc(append(c.Marks, update.SetMarks...), func(m Mark) bool { return !c.Awaits(m) })
}

// States returns every table's state, in the order of their names.
func (c *Checkpoint) States() []*TableState {
	return slices.SortedFunc(maps.Values(c.Tables), func(a, b *TableState) int { return a.Name.Compare(b.Name) })
}

// Schemas returns the schema of every table that has one, in the order of their names.
func (c *Checkpoint) Schemas() []*record.Table {
	var tables []*record.Table
	for _, state := range c.States() {
		if state.Table != nil {
			tables = append(tables, state.Table)
		}
	}
	return tables
}

// AfterDDL returns the tables' states after a statement. A renamed table keeps its state.
func AfterDDL(before map[record.TableName]*TableState, ddl *record.DDL) map[record.TableName]*TableState {
	after := maps.Clone(before)
	for _, change := range ddl.Changes {
		state := TableState{Stage: Ready, Ownership: Owned}
		if change.Before != nil {
			state = *after[change.Before.TableName]
			delete(after, change.Before.TableName)
		}
		if change.After != nil {
			state.Name, state.Table = change.After.TableName, change.After
			after[state.Name] = &state
		}
	}
	for _, child := range ddl.Children {
		state := *after[child.TableName]
		state.Table = child
		after[state.Name] = &state
	}
	return after
}

// Restart returns the state that makes the import copy the named table from nothing.
func (c *Checkpoint) Restart(name record.TableName) *TableState {
	state := &TableState{Name: name, Stage: Pending}
	if old := c.Tables[name]; old != nil {
		state.Table, state.Ownership, state.PartialImages, state.Serial = old.Table, old.Ownership, old.PartialImages, old.Serial
		if old.Table != nil && (old.Ownership == Owned || old.Ownership == Adopted) {
			state.Reload = new(Reload)
			if old.Reload != nil {
				*state.Reload = *old.Reload
			}
			state.Reload.Filled = state.Reload.Filled || old.Stage == Indexing || old.Stage == Ready || old.Partial != nil
		}
	}
	return state
}

// Ownership says who created a sink table, and whether it has rows that the task did not write.
type Ownership string

// The kinds of table ownership. The empty Ownership is a table that the task has not touched.
const (
	// Owned tables hold only what the task wrote, so it may empty them and copy them again.
	Owned Ownership = "owned"
	// Adopted tables were made by the user and were empty. The task adds no index to them.
	Adopted Ownership = "adopted"
	// Shared tables already had rows, which the user chose to keep. The task never empties them for an import.
	Shared Ownership = "shared"
)

// Drift says how a sink table differs from the source's because the task ignored a DDL.
type Drift string

// The drifts. The empty Drift is a table that has followed every DDL.
const (
	// Stayed tables were left unchanged by an ignored DDL. They may have other columns than the source's, and rows that
	// the source no longer has. Their Ownership is Shared.
	Stayed Drift = "stayed"
	// Uncreated tables do not exist in the sink because their CREATE was ignored. Their rows are not written.
	Uncreated Drift = "uncreated"
)
