package sink

import (
	"context"
	"regexp"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/record"
)

// CreateStaging implements reload.Stager.
func (s *Sink) CreateStaging(ctx context.Context, staging *record.Table, like record.TableName) error {
	columns := join(staging.Columns, func(c record.Column) string { return quotedName(&c) })
	return s.define(ctx, "CREATE TABLE "+s.dialect.Table(staging.TableName)+" AS SELECT "+columns+" FROM "+s.dialect.Table(like)+" WITH NO DATA")
}

// StagingTables implements reload.Stager.
func (s *Sink) StagingTables(ctx context.Context, prefix string) ([]string, error) {
	rows, err := s.pool.Read(ctx, "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "+
		"WHERE n.nspname::text = $1 AND c.relkind = 'r' AND starts_with(c.relname::text, $2)", s.dialect.bookkeeping, prefix)
	return slices.Concat(rows...), ignoreMissing(err)
}

// Sweep implements reload.Stager.
func (s *Sink) Sweep(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) (int64, error) {
	statements, err := s.beforeBulk(ctx, plan, staging)
	if err != nil {
		return 0, err
	}
	return s.RunFenced(ctx, append(statements, s.SweepStatement(plan, staging))...)
}

// constant matches a literal with its cast, as the server prints a default.
var constant = regexp.MustCompile(`^\(?('([^']|'')*'|[-\d.]+|true|false)\)?(::[^']*)?$`)

// Pairing implements reload.Stager.
func (s *Sink) Pairing(ctx context.Context, table *record.Table) (pairing sqlsink.Pairing, _ error) {
	theirs, err := s.inspect(ctx, table.TableName)
	if theirs == nil {
		return pairing, err
	}
	for _, c := range theirs.columns {
		if c.generated() {
			continue
		}
		holds := conn.Quote(c.name) + "::text IS NOT NULL"
		if constant.MatchString(c.fallback) { // a function, such as nextval, must not be called
			holds += " AND " + conn.Quote(c.name) + "::text IS DISTINCT FROM (" + c.fallback + ")::" + c.declared + "::text"
		}
		pairing.Stored = append(pairing.Stored, sqlsink.OwnColumn{Name: c.name, HoldsValue: holds})
	}
	pairing.Overriding = " OVERRIDING SYSTEM VALUE"
	pairing.Digest = func(columns []*record.Column) string {
		return "sha256(textsend(ROW(" + join(columns, quotedName) + ")::text))"
	}
	return pairing, nil
}

// Replace implements reload.Stager.
func (s *Sink) Replace(ctx context.Context, replacement *sqlsink.Replacement) error {
	plan := replacement.Plan
	statements, err := s.beforeBulk(ctx, plan, replacement.Staging)
	if replacement.Old != nil { // an update of the owner's must not come between the copy of a row and its deletion
		statements = append(statements, sqlsink.Statement{SQL: []byte("LOCK TABLE " + s.dialect.Table(plan.Table.TableName) + " IN EXCLUSIVE MODE")})
	}
	written := connector.Rows{Table: plan.Table}
	if err == nil {
		err = s.narrowRows(ctx, &written)
	}
	if err == nil {
		err = s.Writer.Replace(ctx, replacement, written.Table, statements...)
	}
	return err
}

// beforeBulk returns the statements that let a writer's session scan and join whole tables, which it otherwise never does.
func (s *Sink) beforeBulk(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) (statements []sqlsink.Statement, err error) {
	s.forgetStrays(plan.Table)
	if _, err := s.learnReach(ctx, plan.Table.TableName); err != nil || s.dialect.hologres {
		return nil, err
	}
	for _, sql := range []string{
		"ANALYZE " + s.dialect.Table(staging.TableName), "SET LOCAL enable_seqscan = on", "SET LOCAL enable_hashjoin = on", "SET LOCAL enable_mergejoin = on",
	} {
		statements = append(statements, sqlsink.Statement{SQL: []byte(sql)})
	}
	return statements, nil
}
