package iceberg

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// repairWriter also takes the deletes and upserts of a repair. The stream writes only changes.
type repairWriter struct{ connector.Writer }

func (w repairWriter) Write(ctx context.Context, write *connector.Write) error {
	if len(write.Deletes)+len(write.Upserts) == 0 {
		return w.Writer.Write(ctx, write)
	}
	var changes []record.Change
	for _, part := range write.Deletes {
		for _, row := range part.Rows {
			changes = append(changes, record.Change{Op: record.Delete, Table: part.Table, Before: row, Origin: part.Copied})
		}
	}
	for _, part := range write.Upserts {
		for _, row := range part.Rows {
			// The new row stands in for the old one, which is found by its key.
			changes = append(changes, record.Change{Op: record.Update, Table: part.Table, Before: row, After: row, Origin: part.Copied})
		}
	}
	converted := *write
	converted.Deletes, converted.Upserts, converted.Changes = nil, nil, slices.Concat(changes, write.Changes)
	return w.Writer.Write(ctx, &converted)
}
