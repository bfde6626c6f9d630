package connector

import (
	"context"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// CheckNameIsFree keeps a table that the source has just created from taking over a sink table with someone else's rows. spell
// gives the sink's name for a table.
func CheckNameIsFree(ctx context.Context, contentOf func(context.Context, record.TableName) (Content, error), where string, ddl *record.DDL,
	spell func(record.TableName) string,
) error {
	if ddl.Kind != record.CreateTable || ddl.Changes[0].Before != nil {
		return nil
	}
	name := ddl.Changes[0].After.TableName
	if content, err := contentOf(ctx, name); err != nil || content != HasRows {
		return err
	}
	return fault.New(where, "the source has created %s, but %s is not empty, and holds no rows of that table", name, spell(name)).
		WithFix("drop or rename the sink's table, or leave the new one out with source.exclude")
}
