package connector

import (
	"context"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// Browser reads a table's current rows. It takes no lock, is tied to no log position, and is safe for concurrent use.
type Browser interface {
	// Split and Read behave like the Snapshot methods of the same names.
	Split(ctx context.Context, table *record.Table, after string, n int) (string, error)
	Read(ctx context.Context, table *record.Table, after, upTo string, emit func(rows []record.Row, bytes int) error) error
	// Lookup emits the rows that have the keys of the given rows, including keys that the server's collation finds equal.
	Lookup(ctx context.Context, table *record.Table, keys []record.Row, emit func(rows []record.Row, bytes int) error) error
}

// Auditor is a sink whose rows can be read back.
type Auditor interface {
	// Audit returns the sink's copy of a table, or nil if the sink has no such table. It also names the source columns
	// that the copy lacks. The copy can be read only if no column is missing.
	Audit(ctx context.Context, table *record.Table) (held Copy, lacks []string, err error)
	// Definition describes the sink's table beside the one that the sink would create. It returns nil if there is none.
	Definition(ctx context.Context, table *record.Table) (*Definition, error)
}

// Definition is a sink's table in the sink's own words.
type Definition struct {
	// Columns lists the columns that the table has.
	Columns []ColumnDefinition
	// Indexes lists the indexes that the table has, and WantedIndexes those that the sink would create. A part with no column
	// is an expression.
	Indexes, WantedIndexes []record.Index
	// NoKey is set if the table lacks the source's key. StricterKeys has each unique key that the source's rows need not obey.
	// Both hold only if the table has all the source's columns.
	NoKey        *fault.Problem
	StricterKeys []*fault.Problem
}

// ColumnDefinition is one column of a sink's table.
type ColumnDefinition struct {
	Name, Type string
	NotNull    bool
	// Filled is set if the sink finds a value where a write gives none, as from a default.
	Filled bool
	// Source is the column's place in the source's table. It is -1 for a column of the user's, and the rest is then unset.
	Source int
	// WantedType and WantedNotNull are what the sink would create.
	WantedType    string
	WantedNotNull bool
	// Changes is set if the type changes the source's values as a rule, and MayChange if it changes some.
	Changes, MayChange bool
}

// Copy is a table in a sink. Its methods must be given the same table that was passed to Audit. Lookup takes the
// source's values. The rows that come back have the sink's values, in the source's column order.
type Copy interface {
	Browser
	// AsStored returns the value that the sink would give back after the given value was written to the column. It
	// is unknown for a column that cannot be compared.
	AsStored(column int, value record.Value) record.Value
}

// Unindexed is a Copy whose Lookup reads the whole table, and so should be given all keys at once.
type Unindexed interface{ Unindexed() }
