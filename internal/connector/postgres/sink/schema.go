package sink

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// define runs DDL in one transaction, behind the fence. A statement that the server refuses is a fault.Problem.
func (s *Sink) define(ctx context.Context, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	defer s.pool.generation.Add(1)
	if s.dialect.hologres && len(statements) > 1 {
		statements = append([]string{"BEGIN"}, statements...)
	}
	return s.Fenced(ctx, func(tx sqlsink.Tx) error {
		for _, statement := range statements {
			_, err := tx.Run(ctx, []sqlsink.Statement{{SQL: []byte(statement)}})
			if conn.Code(err) != "" && !s.server.Passes(err) {
				return refusal{s.explainRefusal(statement, err), err}
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// dependents finds the views in the server's account of what a statement is blocked by.
var dependents = regexp.MustCompile(`((?:materialized )?view .+?) depends on`)

func (s *Sink) explainRefusal(statement string, err error) *fault.Problem {
	problem := fault.New(s.Where, "%s, in: %.1000s", conn.Message(err), statement)
	var views []string
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, found := range dependents.FindAllStringSubmatch(e.Detail, -1) {
			views = append(views, found[1])
		}
	}
	switch {
	case views != nil:
		blockers := strings.Join(withoutRepeats(views), ", ")
		problem.What += "; it is blocked by " + blockers
		return problem.WithFix("drop %s, run again, and then create it again", blockers)
	case conn.Is(err, conn.Denied) && strings.HasPrefix(statement, "CREATE EXTENSION"):
		return problem.WithFix("have a superuser run that statement on the sink, and run again")
	case conn.Is(err, conn.Denied):
		return problem.WithFix("make %s the owner, or make the same change on the sink by hand; and run again", s.server.Account)
	case s.dialect.hologres && strings.HasPrefix(statement, "ALTER TABLE"):
		return problem.WithFix("make the same change on the sink by hand, and run again; or %s", dropToRecreate)
	default:
		return problem.WithFix("make the same change on the sink by hand, and run again")
	}
}

// refusal is a DDL that the server would not run. conn.Is finds the reason in it.
type refusal struct {
	*fault.Problem
	cause error
}

func (r refusal) Unwrap() []error { return []error{r.Problem, r.cause} }

// prepareFor checks the tables' definitions, creates their schemas, and looks up what is needed to write their DDL.
func (s *Sink) prepareFor(ctx context.Context, tables ...*record.Table) error {
	for _, table := range tables {
		if problems := s.checkDefinition(table); len(problems) > 0 {
			return problems[0]
		}
		if err := s.createSchema(ctx, s.dialect.name(table.TableName).DB); err != nil {
			return err
		}
		if _, err := s.learnReach(ctx, table.TableName); err != nil {
			return err
		}
	}
	return s.learnTypes(ctx, tables...)
}

// createTable returns the statements that make a table. With later set, it leaves out what no write needs.
// generation holds a further clause for some columns, by their places.
func (d dialect) createTable(table *record.Table, later bool, generation map[int]string, partitionKey string) []string {
	var parts, rest []string
	for i := range table.Columns {
		parts = append(parts, d.columnDefinition(table, &table.Columns[i])+generation[i])
	}
	for _, i := range d.indexes(table) {
		switch {
		case d.hologres:
			parts, rest = append(parts, "PRIMARY KEY ("+i.parts+")"), d.tableProperties(table)
		case i.primary:
			parts = append(parts, i.constraint())
		case i.unique || i.hash || !later:
			rest = append(rest, d.createIndex(table.TableName, i))
		}
	}
	return append([]string{"CREATE TABLE " + d.Table(table.TableName) + " (" + strings.Join(parts, ", ") + ")" + partitionBy(partitionKey)}, rest...)
}

// Create implements connector.Schemas.
func (s *Sink) Create(ctx context.Context, table *record.Table, _ map[string]string, later bool) error {
	content, err := s.Content(ctx, table.TableName)
	if err == nil && content == connector.NoTable {
		err = s.createTypes(ctx, table, table.Columns...)
	}
	if err == nil {
		err = s.followTypes(ctx, table, true)
	}
	if err == nil && content == connector.NoTable {
		err = s.create(ctx, table, later)
	}
	if err != nil {
		return err
	}
	return s.makePartitions(ctx, table, nil, false)
}

func (s *Sink) create(ctx context.Context, table *record.Table, later bool) error {
	if err := s.prepareFor(ctx, table); err != nil {
		return err
	}
	generation, err := s.generationClauses(ctx, table)
	if err != nil {
		return err
	}
	ties, err := s.inheriting(ctx, table)
	if err != nil {
		return err
	}
	// An expression may call a function that the sink lacks.
	key := s.dialect.partitionKey(table)
	for {
		err = s.define(ctx, append(s.dialect.createTable(table, later, generation, key), ties...)...)
		switch _, refused := errors.AsType[refusal](err); {
		case err == nil:
			return s.reattach(ctx)
		case refused && len(generation) > 0:
			s.Log.Info("generated columns are copied as values, since the sink refuses an expression", "table", table.String(), "reason", conn.Message(err))
			generation = nil
		case refused && key != "":
			s.Log.Warn("a table is created without partitions, since the sink refuses its key", "table", table.String(), "reason", conn.Message(err))
			key = ""
		default:
			return err
		}
	}
}

// Finish builds the indexes that Create left out, and gives the planner its first statistics.
func (s *Sink) Finish(ctx context.Context, table *record.Table) error {
	theirs, err := s.inspect(ctx, table.TableName)
	if theirs == nil || !theirs.owned {
		return err
	}
	var statements []string
	for _, i := range s.dialect.indexes(table) {
		if !i.unique && !slices.ContainsFunc(theirs.indexes, func(has heldIndex) bool {
			return has.name == i.name || join(has.columns, s.dialect.Quote) == i.parts && !has.partial
		}) {
			statements = append(statements, s.dialect.createIndex(table.TableName, i))
		}
	}
	return s.define(ctx, append(statements, "ANALYZE "+s.dialect.Table(table.TableName))...)
}

// Empty implements connector.Schemas.
func (s *Sink) Empty(ctx context.Context, name record.TableName) error {
	if content, err := s.Content(ctx, name); content != connector.HasRows {
		return err
	}
	statement, err := s.emptying(ctx, name)
	if err != nil {
		return err
	}
	return s.define(ctx, statement)
}

// Drop implements connector.Schemas.
func (s *Sink) Drop(ctx context.Context, name record.TableName) error {
	if content, err := s.Content(ctx, name); err != nil || content == connector.NoTable {
		return err
	}
	cuts, _, err := s.detach(ctx, name, nil)
	if err != nil {
		return err
	}
	drops, err := s.dropping(ctx, name)
	if err != nil {
		return err
	}
	return s.define(ctx, append(cuts, drops...)...)
}

// Content implements connector.Inspector.
func (s *Sink) Content(ctx context.Context, name record.TableName) (connector.Content, error) {
	if len(name.Name) > conn.MaxName {
		return connector.NoTable, nil // the server would cut the name, and find another table
	}
	rows, err := s.readOwnRows(ctx, "1", name, "LIMIT 1")
	switch {
	case errors.Is(err, sqlsink.ErrNoTable):
		return connector.NoTable, nil
	case len(rows) == 0:
		return connector.NoRows, err
	default:
		return connector.HasRows, nil
	}
}

// Fingerprint implements connector.Inspector. It includes each table's OID, so that a swap of identical tables changes
// it.
func (s *Sink) Fingerprint(ctx context.Context, names []record.TableName) (string, error) {
	hash := sha256.New()
	for _, name := range names {
		theirs, err := s.inspect(ctx, name)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(hash, "%#v;", theirs) // a hash takes every write
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// SinkName implements connector.Namer.
func (s *Sink) SinkName(source record.TableName) string { return s.dialect.Table(source) }
