// Package connector states what the engine asks of a source and of a sink.
//
// Every method returns an error marked with fault.Transient when a restart may cure it.
// No error holds a password.
package connector

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// Env is the environment that a task gives its connectors.
type Env struct {
	Task string
	// Partition is the partition that a partition worker reads. It is empty in any other run.
	Partition string
	Settings  *settings.Live
	Metrics   *metrics.Task
	Log       *slog.Logger
	// Getenv reads the variables that the task may see. If it is nil, there are none.
	Getenv func(name string) string
}

// SourceConfig describes a source.
type SourceConfig struct {
	Env
	URL              string
	Include, Exclude []string
	// Bookkeeping names a database that is never selected, since a sink may keep its checkpoint there.
	Bookkeeping string
	// ServerID is the server id with which the log reader connects as a replica. If it is 0, the source picks an id.
	ServerID uint32
	// SpoolDir is the directory for transactions that wait for their commit or rollback. Nothing in it outlives the
	// process.
	SpoolDir string
	// LogStore is nil if the task reads its log without the Store.
	LogStore LogStore
	// Lane is 0, except in a source that streams beside the task's own, for tables that have fallen behind. Such a source
	// confirms nothing, and leaves the task's own connection alone.
	Lane  int
	Queue QueueOptions
	// WholeRows is set if the sink cannot apply an update from a partial row image.
	WholeRows bool
	// MovesRows is set if the sink can change a row's key from a partial row image.
	MovesRows bool
	// ImportOnly is set for a task that ends after its import.
	ImportOnly bool
	// ToQueue is set when the sink is a Queue, which needs every change even if its row or table is later removed.
	ToQueue bool
	// Retention, if it is set, says which of a table's rows the sink keeps after the source has removed them.
	Retention func(record.TableName) Retention
	// JudgeDDL, if it is set, tells what the task's DDL policy makes of a statement, for a source that must know beforehand.
	JudgeDDL func(*record.DDL) (ignored bool, stop error)
	// OnWaiting, if it is set, is told why each new table cannot be followed yet. Each call replaces the last.
	OnWaiting func([]*fault.Problem)
	// Owner identifies this task to a SlotOwner, among tasks with the same name.
	Owner Owner
	// NarrowDecimals is a copy of Sink.NarrowDecimals.
	NarrowDecimals bool
	// Stored returns the schemas in the task's checkpoint, if there is a checkpoint. The function may be nil, and may
	// be called only while the source is being opened.
	Stored func(context.Context) ([]*record.Table, error)
	// Target is the task's sink, if that is open and is a Shaper.
	Target Shaper
	// Namer is a copy of Sink.Namer.
	Namer      Namer
	Quarantine Quarantine
}

// Retention says which rows a sink keeps after the source has removed them.
type Retention struct {
	// Deleted is set if the sink keeps deleted or truncated rows, and Dropped if it keeps the rows of a dropped table.
	Deleted, Dropped bool
}

// Source is an open source.
//
// Every source has the embedded interfaces. Each named field is an optional capability, and is nil or false if absent.
type Source struct {
	Log
	Catalog
	Snapshotter
	io.Closer

	Confirmer       Confirmer
	SlotOwner       SlotOwner
	TimelineChecker TimelineChecker
	GTIDLog         GTIDLog
	Partitioned     Partitioned
	Divisible       Divisible
	Prober          LogProber
	Browser         Browser
	CutoverSource   CutoverSource
	Profiler        Profiler
	RenameFinder    RenameFinder
	EncodedReader   EncodedReader
	Collator        Collator
	OldRowChecker   OldRowChecker
	// LogsCascades is set if the log includes the child rows that foreign key cascades change. A source that describes
	// no foreign keys, such as PostgreSQL, may leave it false.
	LogsCascades bool
	// Logless is set if the source reads no log, so that nothing could reconcile the rows of two snapshots.
	Logless bool
	// StreamsBeside is set if the source can be opened again with a Lane, and both can stream at once. The lane's Stream may
	// still fail with ErrNotStored.
	StreamsBeside bool
}

// GTIDLog is a log whose transactions keep their Origin.GTID on every server that replicates them. A GTID is the name of a series,
// a colon or a hyphen, and a number.
type GTIDLog interface {
	// Executed returns the transactions that the server has.
	Executed(ctx context.Context) ([]GTIDRange, error)
	// RepeatsFrom returns the offset of the first transaction that another server would send for the position.
	RepeatsFrom(position record.Position) record.Offset
}

// GTIDRange is the transactions of one series from First to Last, inclusive.
type GTIDRange struct {
	Series      string
	First, Last uint64
}

// BasicSource is the parts that every source has.
type BasicSource interface {
	Log
	Catalog
	Snapshotter
	io.Closer
}

// NewSource returns a source with no optional capabilities.
func NewSource(basic BasicSource) (source Source) {
	source.Log, source.Catalog, source.Snapshotter, source.Closer = basic, basic, basic, basic
	return source
}

// StartNow is the value of source.start that means the current end of the log. It is the default for a task with no
// import.
const StartNow = "now"

// Log is a source's stream of changes.
type Log interface {
	// Begin returns the first checkpoint of a new task. If start is empty, every table is Pending. Otherwise start is
	// StartNow, a position or a time, and the tables are Ready, with their schemas at that point.
	Begin(ctx context.Context, start string) (*Checkpoint, error)
	// Relocate translates a position for the server that is now connected. The position is unchanged unless there has been
	// a failover, and Relocate fails if the new server cannot resume from it. If exact is false, the stream repeats some
	// changes from before the position.
	Relocate(ctx context.Context, position record.Position) (moved record.Position, exact bool, err error)
	// Now returns the end of the log.
	Now(ctx context.Context) (record.Offset, error)
	// Stream emits, in order, everything after the checkpoint. The emit function takes ownership of the batch and may
	// block. Stream returns nil after a batch that has a Recopy, or once it reaches until, if until is not nil. It
	// never emits changes that were rolled back, or that lie before their table's From.
	Stream(ctx context.Context, from *Checkpoint, until *record.Offset, emit func(*record.Batch) error) error
}

// TimelineChecker is a Log whose offsets stay valid after a failover, up to the point that the new server had
// replicated.
type TimelineChecker interface {
	// CheckTimeline fails if the server lacks changes that were streamed to the sink. After a failover, the returned
	// position differs from the checkpoint's, and shared is where the new server's log diverges from the old server's.
	CheckTimeline(ctx context.Context, from *Checkpoint) (position record.Position, shared record.Offset, err error)
}

// Confirmer is a source that must be told which part of its log the task no longer needs.
type Confirmer interface {
	// Checkpointed says that no stream of this attempt will start before the position. It must not block.
	Checkpointed(position record.Position)
}

// Owner distinguishes tasks with the same name when there is no checkpoint to identify them. Its fields are digests.
type Owner struct {
	// Sink is the digest of the sink's address.
	Sink string `json:"sink"`
	// Machine identifies this machine. It is set only if the sink's address is local: a file, or a loopback host.
	Machine string `json:"machine,omitempty"`
}

// SlotOwner is a source that keeps a server-side resource for the task, such as a replication slot.
type SlotOwner interface {
	// Claim records that the resource belongs to the task with this checkpoint. It fails if another task of the same
	// name owns the resource.
	Claim(ctx context.Context, checkpoint *Checkpoint) error
	// Forget removes the resource, unless it may belong to another task. The checkpoint argument is the task's last
	// checkpoint, or nil. Forget is idempotent. It returns the resource's name if there was one to remove.
	Forget(ctx context.Context, checkpoint *Checkpoint) (removed string, err error)
}

// Catalog describes a source as it is now.
type Catalog interface {
	Selection() Selection
	// Instance identifies the running server, whatever address reaches it.
	Instance() string
	// Tables lists the selected tables.
	Tables(ctx context.Context) ([]record.TableName, error)
	// Describe returns a table's schema, or nil if there is no such table.
	Describe(ctx context.Context, name record.TableName) (*record.Table, error)
	// Check reports every problem that would keep the source from serving the plan.
	Check(ctx context.Context, plan Plan) []*fault.Problem
}

// Plan describes the run that preflight checks.
type Plan struct {
	Selection Selection
	FirstRun  bool
	// Position is the oldest position that the task may stream from. It is zero on a first run.
	Position record.Position
	// Tables holds the selected tables whose schemas are known.
	Tables []*record.Table
	// Imports holds the tables that are yet to be copied. Exact holds the tables in Imports that need an exact
	// snapshot.
	Imports, Exact []*record.Table
	// SourceInstance identifies the source's server, so that a sink can refuse to write to the source's own tables.
	SourceInstance string
	// PartialImages is set when the source logs partial row images by default.
	PartialImages bool
	// OldRowGaps has the tables whose old rows the source logs in part.
	OldRowGaps map[record.TableName]OldRowGap
	// ImportOnly is set for a task that ends after its import.
	ImportOnly bool
	// Sample is set if a queue source should also try its next messages. A run needs no such trial.
	Sample *Sampling
}

// Sampling has the settings that decide which messages a run begins with, and whether a bad one stops it.
type Sampling struct {
	Start    string
	KeepsBad bool
}

// ErrSchemaMoved says that a table no longer has the schema that its copy began with.
var ErrSchemaMoved = errors.New("the table's schema changed")

// Snapshotter reads tables in full.
type Snapshotter interface {
	// Snapshot prepares to copy tables. The snapshot shows every change logged before its From. An exact snapshot also
	// shows no later change. It fails with ErrSchemaMoved if a schema is outdated.
	Snapshot(ctx context.Context, tables []*record.Table, exact bool) (Snapshot, error)
	// Estimate guesses a table's rows.
	Estimate(ctx context.Context, table *record.Table) (int64, error)
	// PartialImages reports whether the source logs partial row images by default.
	PartialImages() bool
}

// Snapshot reads rows. An exact snapshot serves one call at a time, unless it is Consistent. Any other is safe for
// concurrent use.
type Snapshot interface {
	From() record.Offset
	// Origin is the position From in the source's own notation.
	Origin() *record.Origin
	// Consistent reports whether the snapshot is both exact and safe for concurrent use, even if an exact snapshot was
	// not requested. Such a snapshot may also split a table that has no key.
	Consistent() bool
	// Table returns the schema that one of the snapshot's tables had at From. The result's Storage may be newer than
	// asked.Storage. An import that starts from the first row saves this version in the checkpoint.
	Table(asked *record.Table) *record.Table
	// Split returns a cursor that lies about n rows beyond after, or "" if the table ends sooner or cannot be split. An
	// empty after means the start of the table.
	Split(ctx context.Context, table *record.Table, after string, n int) (string, error)
	// Read emits the rows in the cursor range (after, upTo], at most a few megabytes at a time.
	Read(ctx context.Context, table *record.Table, after, upTo string, emit func(rows []record.Row, bytes int) error) error
	Close() error
}
