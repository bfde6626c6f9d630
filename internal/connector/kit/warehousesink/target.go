package warehousesink

import (
	"context"
	"errors"
	"iter"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Target is one kind of warehouse. It is safe for concurrent use, and only Open, Clear, Publish and Sweep change
// what it holds.
type Target interface {
	// Name returns the warehouse's name for a source's table. Tables with equal names would be one.
	Name(source record.TableName) string
	Content(ctx context.Context, source record.TableName) (connector.Content, error)
	// Check reports all that would keep the warehouse from holding the tables.
	Check(ctx context.Context, layouts []*Layout) []*fault.Problem
	// Open creates the table, or adds the columns that it lacks. It removes nothing, and may be repeated.
	Open(ctx context.Context, layout *Layout) (Table, error)
	// Clear removes all of a table's rows, and may be repeated.
	Clear(ctx context.Context, source record.TableName) error
	// Publish shows staged parts to readers. It may be repeated, by a later process too, and shows no part twice.
	// It publishes all that it can before it returns ErrExpired.
	Publish(ctx context.Context, tickets []string) error
	// Sweep removes what the task has staged and not published. The caller has just taken the task over.
	Sweep(ctx context.Context) error
	Close() error
}

// ErrExpired says that a staged part is gone, and was never published.
var ErrExpired = errors.New("rows that were staged have expired")

// Table takes the rows of one Layout. It is safe for concurrent use.
type Table interface {
	// Vet returns a fault.BadRow unless Stage can hold the row and its partition's values. It runs for each row.
	// It counts what Stage will have to convert, as sink.onLossyValue allows.
	Vet(row record.Row, partition []Value) error
	// Stage stores a part durably, where no reader sees it, and returns the ticket that Publish takes.
	// A warehouse that cannot hide rows shows them at once, and returns no ticket: a crash then repeats them.
	Stage(ctx context.Context, part *Part) (ticket string, err error)
}

// Layout is one version of a table, as the warehouse gets it. It is immutable.
type Layout struct {
	Source record.TableName
	// Columns are all nullable. A change log has the five log columns first, then the source's.
	Columns   []record.Column
	ChangeLog bool
	// CurrentRows makes each row an upsert or a delete, in the order of its key's changes. It then has one more value than
	// there are Columns, which Deletes reads.
	CurrentRows bool
	// Key holds the places in Columns that tell current rows, or those of a change log, apart. Vet converts no value in them.
	Key []int
	// Partition is empty for a table that has no partitions.
	Partition []Field
}

// Field is one level of a table's partitions.
type Field struct {
	Name string
	// Column is the place in Columns of the column whose name and value the field has.
	// It is -1 for a part of a time, and for a column that the table lacks so far.
	Column int
}

// Value is a partition's value at one level, as UTF-8 text. A number is in decimal, a date reads 2026-01-31,
// a time as its column's Type says, a boolean is true or false, a label is its text, and bytes are in hexadecimal.
type Value struct {
	Text string
	Null bool
}

// Part is the rows that one flush has for one partition: a file, or an upload session.
type Part struct {
	// Partition has a value for each Field. All are NULL, and have not been vetted, in a part that only holds the
	// row which stands for a truncation, and in the part with no rows that an empty table gets.
	Partition []Value
	Count     int
	// Bytes is about the size of the rows' data.
	Bytes int64
	// Rows may be ranged over again. A row and its texts are valid only until the next one.
	Rows iter.Seq2[record.Row, error]
	// Memory is how many bytes Stage may hold.
	Memory int64
}
