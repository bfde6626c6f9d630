package sink

import (
	"context"
	"fmt"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/server"
	"millrace/internal/record"
)

// Apply implements connector.Schemas. All of a statement's steps are one transaction.
func (s *Sink) Apply(ctx context.Context, change *record.DDL) error {
	s.ForgetLayouts()
	var statements []string
	for _, step := range change.Changes {
		if step.Before != nil && (step.After == nil || change.Kind == record.CreateTable) {
			statements = append(statements, "DROP TABLE IF EXISTS "+s.dialect.Table(step.Before.TableName))
		}
		if step.After == nil {
			continue
		}
		if err := s.prepareFor(ctx, step.After); err != nil {
			return err
		}
		switch {
		case change.Kind == record.CreateTable:
			statements = append(statements, s.dialect.createTable(step.After, false)...)
		case change.Kind == record.TruncateTable:
			statements = append(statements, "TRUNCATE "+s.dialect.Table(step.Before.TableName))
		case change.Kind == record.RenameTable && step.Before != nil:
			statements = append(statements, s.dialect.renameTable(step.Before, step.After.TableName)...)
		default:
			return connector.Recopy(fmt.Sprintf("PostgreSQL cannot repeat this DDL: %.300s", change.SQL), change.Names()...)
		}
	}
	return s.define(ctx, statements...)
}

// renameTable renames the table's indexes with it, since their names hold its own.
func (d dialect) renameTable(table *record.Table, to record.TableName) (statements []string) {
	renamed, at := *table, table.TableName
	renamed.TableName = to
	if at.Name != to.Name {
		statements = append(statements, "ALTER TABLE "+d.Table(at)+" RENAME TO "+server.Quote(to.Name))
		at.Name = to.Name
		next := d.indexes(&renamed)
		for i, old := range d.indexes(table) {
			if !d.hologres {
				statements = append(statements, d.renameIndex(at, old, next[i]))
			}
		}
	}
	if schema := d.name(to).DB; schema != d.name(at).DB {
		statements = append(statements, "ALTER TABLE "+d.Table(at)+" SET SCHEMA "+server.Quote(schema))
	}
	return statements
}
