package connector

import (
	"context"

	"millrace/internal/record"
)

// OldRowGap says what a table's updates and deletes leave out of the old row.
type OldRowGap struct {
	Columns []string
	// Fix makes the source log whole old rows.
	Fix string
}

// OldRowChecker is a source that may log only the key of an old row.
type OldRowChecker interface {
	// OldRowGaps returns the selected tables for which it does so.
	OldRowGaps(ctx context.Context) (map[record.TableName]OldRowGap, error)
}
