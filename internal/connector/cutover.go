package connector

import (
	"context"
	"fmt"

	"millrace/internal/record"
)

// CutoverSource is a source from which applications can switch their writes to the sink.
type CutoverSource interface {
	WriterRules(ctx context.Context, name record.TableName) (WriterRules, error)
	// Objects lists what the selected databases have besides tables and rows.
	Objects(ctx context.Context) (Objects, error)
	// OpenWriters describes each transaction that has written to one of the tables and has not ended, as far as the account can see.
	OpenWriters(ctx context.Context, tables []record.TableName) ([]string, error)
}

// WriterRules are the properties of a source table that record.Table omits, but that applications need in order to
// write to the table.
type WriterRules struct {
	// Counter names the column that numbers new rows, if one does. NextID is its next value, or 0 if none has been given out.
	Counter string
	NextID  uint64
	// Stamped names the columns that are set to the current time on each update.
	Stamped []string
	Checks  []Check
}

// Check is a CHECK constraint.
type Check struct {
	// Name may be empty. SQL is the whole constraint, in the source's dialect.
	Name, SQL string
	// Standard is the condition in standard SQL, or empty if it could mean something else there. It reads Columns.
	Standard string
	Columns  []string
	// JSON names a column if the constraint says only that it holds JSON.
	JSON string
}

// Objects is the rest of a source's schema.
type Objects struct {
	// Flavor is that of the source's tables.
	Flavor string
	// List is in an order in which the objects can be created, apart from their Needs.
	List []Object
	// Unseen has a manual step for each object, or kind of object, that List lacks.
	Unseen []string
	// SetAsideBy names the tasks that write to this database, and have removed some of its constraints or triggers for the time being.
	SetAsideBy []string
}

// Object is a view, a routine, a trigger, a sequence or the like, in the source's dialect.
type Object struct {
	// Kind and Name identify it. Schema is its schema or database.
	Kind, Name, Schema string
	// Table is the table that it belongs to, if any. For a part of a partition, that is the partitioned table.
	Table record.TableName
	// Create lists the statements that make it. It is empty if the source cannot say how.
	Create []string
	// ToRead is the grant that the source's account lacks in order to read Create, if that is known.
	ToRead string
	// Definition is equal for objects that differ at most in their names.
	Definition string
	// Drop removes it. It is empty if Create can replace it.
	Drop string
	// Needs has the Key of each object that must exist first.
	Needs []string
}

// Key identifies the object, also in messages.
func (o *Object) Key() string { return o.Kind + " " + o.Name }

// Move describes an application's move to the sink.
type Move struct {
	Tables []MovingTable
	Objects
	Selection Selection
	// OwnSchema is set if the user made tables in the sink. Its other objects then count as old copies of the source's, and may be replaced.
	OwnSchema bool
	CutoverOptions
}

// CutoverOptions are the user's choices.
type CutoverOptions struct {
	// Role is the application's account in the sink, if the user has named it.
	Role string
	// DeferForeignKeys has the foreign keys of a source that cannot defer them checked at each commit.
	DeferForeignKeys bool
}

// MovingTable is a table whose writes are about to switch to the sink. It has the sink's types.
type MovingTable struct {
	*record.Table
	WriterRules
}

// CutoverSink is a sink that can take the source's place.
type CutoverSink interface {
	// Cutover returns the work that the sink needs before applications can write to it. It changes nothing.
	Cutover(ctx context.Context, move Move) (Cutover, error)
	// Script returns the work as a script for the database's own client.
	Script(work Cutover) string
	// Execute runs one of the work's lists, in one transaction if the database can.
	Execute(ctx context.Context, statements []string) error
}

// Cutover is the work that prepares a sink for the applications that now write to the source. What has been done is not listed again,
// or may be repeated.
type Cutover struct {
	// Beforehand may run while the task does, and Switch once the source takes no writes. Afterwards only checks old rows against
	// new constraints, so the application need not wait for it.
	Beforehand, Switch, Afterwards []string
	// Undo takes back whatever of Switch would harm a task that goes on, where no transaction does that.
	Undo []string
	// ForWayBack lets the sink's log be read, which only the way back needs. It may run while the task does.
	ForWayBack []string
	// Lacks has the statements that an administrator must run before the sink's account can do the work.
	Lacks []string
	// ByHand lists the steps that an operator must do, because no statement does them.
	ByHand []string
	// Grants has the statements that would give the application's role the rights that it lacks. Nothing runs them.
	Grants []string
}

// Leave adds a manual step for the table to ByHand.
func (c *Cutover) Leave(table record.TableName, format string, args ...any) {
	c.ByHand = append(c.ByHand, table.String()+": "+fmt.Sprintf(format, args...))
}

// Profiler is a source that can say what the values of a table's columns are like.
type Profiler interface {
	// Profile reads the whole table, and returns an entry for each column.
	Profile(ctx context.Context, table *record.Table) ([]ColumnProfile, error)
}

// ColumnProfile describes the values of a column, apart from NULL. A trait is only looked for in the types that it suits.
type ColumnProfile struct {
	// Empty is set if the column has no value at all, so that it has every trait.
	Empty bool
	// Binary is set if all values are 0 or 1, and UUID if all are spelled as UUIDs are.
	Binary, UUID bool
	// NUL is set if some value has the character U+0000, and BadDate if one is a date that no calendar has.
	NUL, BadDate bool
}
