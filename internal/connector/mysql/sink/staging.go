package sink

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/connector/mysql/tablescan"
	"millrace/internal/record"
)

const (
	// stagingSerial is the primary key of a staging table, which some servers insist on. A row may be staged twice.
	stagingSerial = "millrace_staged_row"
	// generatedKey is the invisible key that MySQL can add to a table that has none.
	generatedKey = "my_row_id"
	// sweepRows is how many rows one transaction of a sweep looks at, and so the most that it locks.
	sweepRows = 10000
)

// checkStagingRights fails unless the account may create and drop staging tables. Its statements change nothing.
func (s *Sink) checkStagingRights(ctx context.Context) error {
	return s.define(ctx, createSession, "CREATE TABLE IF NOT EXISTS "+s.dialect.BookkeepingTable("owners")+" (task INT PRIMARY KEY)",
		"DROP TABLE IF EXISTS "+s.dialect.BookkeepingTable("reload"))
}

// CreateStaging implements reload.Stager.
func (s *Sink) CreateStaging(ctx context.Context, staging *record.Table, like record.TableName) error {
	theirs, err := s.describe(ctx, &record.Table{TableName: like})
	if theirs == nil {
		return err // the first batch reports the missing table
	}
	created := new(record.Table)
	definitions := []string{stagingSerial + " BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"}
	var parts []record.IndexPart
	for _, column := range lower(staging).Columns {
		if c := theirs.ColumnIndex(column.Name); c >= 0 {
			labels := column.Labels
			if column = theirs.Columns[c]; slices.EqualFunc(column.Labels, labels, ddl.PrintsAs) {
				column.Labels = labels
			}
			if s.mayHash(theirs) && isString(&column) && slices.Contains(theirs.Key(), c) {
				column = asLargeObject(column) // a longer key may be on its way
			}
		}
		column.Nullable, column.Default = true, nil
		definition, err := ddl.ColumnSQL(&column, s.target())
		if err != nil {
			return err
		}
		created.Columns, definitions = append(created.Columns, column), append(definitions, definition)
		if column.Type != record.TypeJSON && column.Type != record.TypeGeometry && column.Native != "vector" {
			parts = append(parts, record.IndexPart{Column: column.Name})
		}
	}
	if parts != nil { // the sweep looks up each row of the table
		definitions = append(definitions, ddl.IndexSQL(created, record.Index{Name: "sweep", Parts: prefixes(created, parts)}))
	}
	return s.define(ctx, createSession,
		"CREATE TABLE "+s.dialect.Table(staging.TableName)+" ("+strings.Join(definitions, ", ")+") ENGINE=InnoDB ROW_FORMAT=DYNAMIC")
}

// prepareStaging makes a staging table take its values as the table itself does, and also those that the table generates.
func (s *Sink) prepareStaging(ctx context.Context, table *writtenTable) error {
	theirs, err := s.describe(ctx, table.source)
	if theirs == nil {
		return err
	}
	table.lowered = new(*table.lowered)
	table.lowered.Columns = slices.Clone(table.lowered.Columns)
	for i := range table.lowered.Columns {
		column := &table.lowered.Columns[i]
		if column.Generated == record.Stored {
			column.Generated = ""
		}
		if c := theirs.ColumnIndex(column.Name); table.source.Flavor == foreignFlavor && column.Type == record.TypeJSON && c >= 0 && theirs.Columns[c].Type == record.TypeText {
			*column = asLongText(*column) // as lower does for a key
		}
	}
	return nil
}

// StagingTables implements reload.Stager.
func (s *Sink) StagingTables(ctx context.Context, prefix string) ([]string, error) {
	rows, err := s.server.Query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND LOCATE(?, table_name) = 1",
		s.dialect.bookkeeping, prefix)
	return slices.Concat(rows...), s.server.Wrap("list staging tables", err)
}

// Sweep implements reload.Stager. It goes through the table in ranges of its key, with a transaction for each. Foreign keys are
// ignored, so nothing cascades.
func (s *Sink) Sweep(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) (deleted int64, err error) {
	theirs, err := s.server.Describe(ctx, s.dialect.name(plan.Table.TableName))
	if theirs == nil {
		return 0, err
	}
	browser := tablescan.Tables{Server: s.server, Env: s.Env}
	for after := ""; ; {
		upTo, err := browser.Split(ctx, theirs, after, sweepRows)
		if err != nil {
			return deleted, err
		}
		within, err := tablescan.Range(theirs, after, upTo)
		if err != nil {
			return deleted, err
		}
		statement := s.SweepStatement(plan, staging)
		statement.Text(" AND ", within, " LIMIT ", strconv.Itoa(sweepRows))
		for matched := int64(sweepRows); matched == sweepRows; deleted += matched { // a table that is in no order is one range
			if matched, err = s.RunFenced(ctx, statement); err != nil {
				return deleted, err
			}
		}
		if after = upTo; after == "" {
			return deleted, s.forgetEvicted(ctx, plan.Table.TableName)
		}
	}
}

// Pairing implements reload.Stager.
func (s *Sink) Pairing(ctx context.Context, table *record.Table) (pairing sqlsink.Pairing, _ error) {
	theirs, err := s.describe(ctx, table)
	if theirs == nil {
		return pairing, err
	}
	for _, c := range theirs.Columns {
		if c.Generated != "" || c.Name == generatedKey && c.AutoIncrement {
			continue
		}
		holds := ddl.Quote(c.Name) + " IS NOT NULL"
		if c.Default != nil && !c.Default.Expression {
			holds += " AND CAST(CONVERT(" + ddl.Quote(c.Name) + " USING utf8mb4) AS BINARY)<>_binary" + string(conn.AppendString(nil, c.Default.Text))
		}
		pairing.Stored = append(pairing.Stored, sqlsink.OwnColumn{Name: c.Name, HoldsValue: holds})
	}
	if s.dialect.OldDDL && !s.server.OceanBase {
		return pairing, nil
	}
	pairing.Digest = func(columns []*record.Column) string {
		parts := make([]string, len(columns))
		for i, column := range columns {
			value := ddl.Quote(column.Name)
			if c := theirs.ColumnIndex(column.Name); c >= 0 && theirs.Columns[c].Type == record.TypeFloat {
				value += "+0e0" // a FLOAT prints only six digits
			}
			parts[i] = "IFNULL(SHA2(CAST(" + value + " AS BINARY),256),'-')"
		}
		return "SHA2(CONCAT(" + strings.Join(parts, ",") + "),256)"
	}
	return pairing, nil
}

// Replace implements reload.Stager.
func (s *Sink) Replace(ctx context.Context, replacement *sqlsink.Replacement) error {
	staging := replacement.Staging
	table, err := s.prepare(ctx, replacement.Plan.Table)
	if err != nil {
		return err
	}
	for _, column := range table.narrowed {
		rows, err := s.server.Query(ctx, "SELECT 1 FROM "+s.dialect.Table(staging.TableName)+
			" WHERE CHAR_LENGTH("+ddl.Quote(column.Name)+") > "+strconv.Itoa(column.Length)+" LIMIT 1")
		if err = s.server.Wrap("look into "+conn.QuoteTable(s.dialect.name(staging.TableName)), err); len(rows) > 0 {
			err = s.hashKey(ctx, table)
		}
		if err != nil {
			return err
		}
	}
	return s.Writer.Replace(ctx, replacement, table.lowered)
}
