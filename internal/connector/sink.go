package connector

import (
	"context"
	"errors"
	"io"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// SinkConfig describes a sink.
type SinkConfig struct {
	Env
	URL string
	// Bookkeeping names the database, or the table prefix, that holds checkpoints.
	Bookkeeping string
	Queue       QueueOptions
	Warehouse   WarehouseOptions
	// SpoolDir is the directory for rows that wait for a flush. Nothing in it outlives the process.
	SpoolDir string
	// CacheDir is a directory that outlives the process, for files that the sink can make again.
	CacheDir string
	// Truncate is set if the task empties the sink tables that already exist. A queue then tells its consumers to do
	// the same.
	Truncate bool
	// Keep is set if the user has said that the task shares tables with rows of others.
	Keep bool
	// InexactOldRows is set if a change's old row may differ from the row that the sink was last given.
	InexactOldRows bool
	// ManyDatabases is set if the source's URL covers more than one database or schema.
	ManyDatabases bool
	// PostgresDatabase is the source's database if the source is PostgreSQL. A table's DB is then a schema in it.
	PostgresDatabase string
	// SourceTables describes, as they are now, the source's tables whose rows go to the named table. It may be nil.
	SourceTables func(ctx context.Context, name record.TableName) ([]*record.Table, error)
	// OpenStore opens a checkpoint store for a sink that cannot store its own. The identity distinguishes this sink from
	// other sinks that the task may have written to.
	OpenStore func(ctx context.Context, identity string) (ClosableStore, error)
}

// ClosableStore is a Store that is not part of a sink.
type ClosableStore interface {
	Store
	Close() error
}

// Sink is an open sink. Opening one changes nothing in it.
//
// Every sink has the embedded interfaces. Each named field is an optional capability, and is nil or false if absent. A
// wrapper around a sink sets every field explicitly, so that no capability bypasses it or is lost by accident.
type Sink struct {
	Store
	Writer
	Schemas
	Inspector
	io.Closer

	Queue         Queue
	Buffered      Buffered
	Sequencer     Sequencer
	Namer         Namer
	Shaper        Shaper
	Eraser        Eraser
	Reloader      Reloader
	ColumnChecker ColumnChecker
	Identifier    TableIdentifier
	Prober        SinkProber
	Auditor       Auditor
	CutoverSink   CutoverSink
	Accommodator  Accommodator
	// Cascades says whether the sink performs the cascades of foreign keys.
	Cascades CascadeMode
	// DryRuns is set if the sink has transactions, and so honours Write.DryRun.
	DryRuns bool
	// NarrowDecimals is set if the sink holds a decimal of more than 38 digits only as text, and can widen a column at any time.
	// A source that guesses types then starts with narrower ones.
	NarrowDecimals bool
	// AtomicReloads is set if the sink honours WithReimport, so that its readers see a table's new import all at once.
	AtomicReloads bool
	// Encoding names the format in which Import takes Rows.Encoded, if it does.
	Encoding string
}

// BasicSink is the parts that every sink has.
type BasicSink interface {
	Store
	Writer
	Schemas
	Inspector
	io.Closer
}

// NewSink returns a sink with no optional capabilities.
func NewSink(basic BasicSink) (sink Sink) {
	sink.Store, sink.Writer, sink.Schemas, sink.Inspector, sink.Closer = basic, basic, basic, basic, basic
	return sink
}

// StartOver is the fix to suggest for a task whose checkpoint cannot be used.
const StartOver = "start over: `millrace reset`, then run with sink.onNotEmpty: truncate (drop any sink table whose columns are out of date)"

// ErrFenced says that another process has taken the task over.
var ErrFenced = errors.New("another process has taken over this task")

// Store keeps a task's checkpoint.
type Store interface {
	// Load returns the checkpoint, or nil before a task's first Save.
	Load(ctx context.Context) (*Checkpoint, error)
	// Acquire makes the caller the only writer: once it returns, no earlier owner's write can commit. A caller that
	// restarts passes its previous epoch, and gets ErrFenced if another process has acquired the task since.
	Acquire(ctx context.Context, previous int64) (epoch int64, err error)
	// Save stores an update atomically, and drops the marks that its position has passed.
	Save(ctx context.Context, update Update) error
	// Forget removes the task's checkpoint, and leaves its tables.
	Forget(ctx context.Context) error
}

// Update is a change to a checkpoint.
type Update struct {
	Head   *Head // nil leaves it as it is
	Put    []*TableState
	Remove []record.TableName
	// DropMarks drops every mark of the main lane, whatever its offset.
	DropMarks bool
	// SetMarks replaces all marks of each mark's lane by that mark, or by none if the lane has passed it. It needs a Head.
	SetMarks []Mark
	// Buffer, if set, has rows to store atomically with the update. It is empty afterwards.
	Buffer WriteBuffer
}

// Write is one sink transaction. Its parts apply in the order of the fields.
type Write struct {
	// Deletes remove rows by key. Upserts write rows, and replace any existing row that has the same value in a unique
	// key. Neither enforces foreign keys, and a missing row is not an error.
	Deletes, Upserts []Rows
	// Changes take effect as if they were applied one by one. Each touches exactly one row, and triggers the same
	// cascades as it did in the source.
	Changes []record.Change
	// Lenient lists the tables in which a change may find its row missing, or already present. An update of a missing row
	// then inserts it, or is a bad row if its image is partial.
	Lenient map[record.TableName]bool
	// Cascades maps each parent table to the foreign keys that cascade to its child rows.
	Cascades map[record.TableName][]Reference
	Mark     Mark
	// Turn is set by the shuffle dispatcher.
	Turn *Turn
	// Buffer, if set, receives the rows. They are durable only after a Save of an Update with that buffer.
	Buffer WriteBuffer
	// Whole is set if the write has whole source transactions whose rows were merged. No part of it may be committed alone.
	Whole bool
	// DryRun makes the sink roll the write back instead of committing it.
	DryRun bool
	// Refused, if set, receives the number of each table's rows that were set aside instead of being written. Copies of the Write
	// share it.
	Refused map[record.TableName]int64
}

// Reference is a foreign key, seen from its parent.
type Reference struct {
	Child *record.Table
	Key   record.ForeignKey
}

// Rows are row images of one table. They have every column, except that a delete may have only the key.
type Rows struct {
	Table *record.Table
	Rows  []record.Row
	// Origins has the origin of each streamed row's last change. Copied is the origin of imported rows.
	Origins []*record.Origin
	Copied  *record.Origin
	// Hints is empty, or has one for each row. A stage that changes the rows or their columns must adjust or drop it.
	Hints []Hint
	// Folded is how many more source changes there were than rows, because several changes to one key became one row.
	Folded int
	// Encoded stands in for Rows in some imports. A stage that must see the rows returns ErrNeedsRows.
	Encoded Encoded
	// SetAside is set on an Import of bad rows, which only a sink with a Reloader is given. It writes nothing, but a reload
	// does not delete their old versions.
	SetAside bool
	// Refused, if set, receives the number of rows that an Import has set aside instead of writing them.
	Refused *int64
	// Buffer, if set, receives the rows of an Import. See Write.Buffer.
	Buffer WriteBuffer
}

// Hint lets a sink do less for a row than an upsert. The zero Hint says nothing.
type Hint struct {
	// If Changed is not empty and the sink has the row, the sink needs to write only these columns.
	Changed record.ColumnSet
	// New is set if the sink most likely lacks the row.
	New bool
}

// RecopyError says that the sink cannot reproduce a change, and needs these tables imported again.
type RecopyError struct{ record.Recopy }

func (e *RecopyError) Error() string { return e.Reason }

// Recopy returns a RecopyError.
func Recopy(reason string, tables ...record.TableName) error {
	return &RecopyError{record.Recopy{Tables: tables, Reason: reason}}
}

// RecopyFor returns the RecopyError that a source reports in place of a DDL of the given kind.
func RecopyFor(cause record.DDLKind, reason string, tables ...record.TableName) error {
	return &RecopyError{record.Recopy{Tables: tables, Reason: reason, Cause: cause}}
}

// CannotRecopy is the error for a Shared table that would have to be emptied.
func CannotRecopy(name record.TableName, reason string) error {
	return fault.New("table "+name.String(),
		"it must be imported again (%s), but the sink's table also holds rows that the task was told to keep", reason).
		WithFix("to keep them, give the sink's table the source's present columns, run `millrace reset`, and run again with " +
			"sink.onNotEmpty: keep\n       (rows that the source has deleted meanwhile then stay too); to discard them, use truncate instead")
}

// Writer writes rows. It is safe for concurrent use. A nil error means that the write is durable, and that the caller
// still owned the task. After an error marked with fault.BadRow, nothing of the write is in the sink. After any other
// error, the outcome is unknown until the next Load.
type Writer interface {
	Write(ctx context.Context, write *Write) error
	// Import adds copied rows by the fastest path. In a keyed table it replaces conflicting rows, as an upsert does.
	Import(ctx context.Context, rows Rows) error
}

// Schemas changes a sink's tables. Every method except Apply is idempotent.
type Schemas interface {
	// Create creates a table unless it exists. If later is set, it may leave the secondary indexes that are not unique
	// for Finish to build.
	Create(ctx context.Context, table *record.Table, defaults map[string]string, later bool) error
	Finish(ctx context.Context, table *record.Table) error
	Empty(ctx context.Context, name record.TableName) error
	Drop(ctx context.Context, name record.TableName) error
	// Apply makes the change of a source's DDL statement in the sink, or returns a RecopyError if it cannot.
	Apply(ctx context.Context, ddl *record.DDL) error
}

// Content says whether a sink table exists, and whether it has rows.
type Content uint8

// The kinds of content.
const (
	NoTable Content = iota
	NoRows
	HasRows
)

// Inspector looks at a sink and changes nothing.
type Inspector interface {
	Content(ctx context.Context, name record.TableName) (Content, error)
	// Fingerprint returns a text that differs whenever the definitions of the named tables differ.
	Fingerprint(ctx context.Context, names []record.TableName) (string, error)
	// Check reports every problem that would keep the sink from storing the plan's tables exactly.
	Check(ctx context.Context, plan Plan) []*fault.Problem
}

// Accommodator is a sink whose tables may have the application's own constraints and triggers.
type Accommodator interface {
	// Accommodate keeps whatever has acted at the source from acting again on writes to the plan's tables. It returns the tables
	// with a unique key that the engine cannot account for; see TableState.Serial. The caller must have acquired the sink.
	Accommodate(ctx context.Context, plan Plan) (serial []record.TableName, err error)
}
