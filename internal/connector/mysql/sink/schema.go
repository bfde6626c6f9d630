package sink

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/alterplan"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/record/evolution"
)

// guards are the variables that make a server refuse tables that a source may well have. They are turned off for DDL.
var guards = []string{"innodb_strict_mode", "restrict_fk_on_non_standard_key", requirePrimaryKey}

// keyErrors are the numbers with which a server refuses a change of indexes or foreign keys.
var keyErrors = []uint16{1005, 1061, 1091, 1176, 1553, 1822, 1826, 3734, 3780, 6125}

// repetitionErrors are the error numbers that say that an index, a constraint or a partition is there already, or gone
// already.
var repetitionErrors = []uint16{1061, 1091, 1176, 1505, 1507, 1517, 1826, 3821, 3822, 3940}

// duplicateColumn means that the user has a column with the name of a new one. A reload would overwrite its values.
const duplicateColumn = 1060

// refusal is a DDL that the server would not run.
type refusal struct {
	*fault.Problem
	number uint16
	// overValues is set if the table's rows were the cause.
	overValues bool
}

// The numbers with which a server refuses for lack of a privilege, and for lack of room.
var (
	rightErrors = []uint16{conn.DatabaseDenied, conn.TableDenied, conn.ColumnDenied, conn.PrivilegeNeeded}
	roomErrors  = []uint16{3, 14, 1114, 1878}
)

// conversionErrors are the numbers with which only an ALTER refuses a table's values.
var conversionErrors = []uint16{1062, 1138, 1169, 1291}

// lacksMeans reports whether a refusal would meet any other statement too.
func lacksMeans(number uint16) bool {
	return slices.Contains(rightErrors, number) || slices.Contains(roomErrors, number)
}

// roomFix is the way on for roomErrors.
const roomFix = "make room on the sink, and run again: an ALTER may need as much as the table takes, and a reload as much as its keys"

func (r refusal) Unwrap() error { return r.Problem }

func (s *Sink) target() ddl.Target {
	target := s.dialect.Target
	target.Database = s.dialect.databaseFor
	return target
}

// targetHolding is the target of an ALTER of the sink's table theirs, which may be nil.
func (s *Sink) targetHolding(theirs *record.Table, step record.TableChange) ddl.Target {
	target := s.target()
	if theirs == nil {
		return target
	}
	target.Held, target.UserTyped = theirs, s.userTyped(theirs, step.Before)
	if isForeign(step.Before) && step.Before.Flavor != foreignFlavor {
		// A message gives types only roughly, so a column that differs is kept only if it is the wider one.
		after := lower(step.After)
		target.UserTyped = slices.DeleteFunc(target.UserTyped, func(name string) bool {
			c := after.ColumnIndex(name)
			return c >= 0 && !holdsAllOf(&theirs.Columns[theirs.ColumnIndex(name)], &after.Columns[c])
		})
	}
	return target
}

// retypesAny reports whether a step changes the type of one of the columns that had these names.
func retypesAny(step record.TableChange, names []string) bool {
	for i := 0; i < len(step.After.Columns) && names != nil; i++ {
		if from := step.Source(i); from >= 0 {
			kept := evolution.Kept{Old: &step.Before.Columns[from], New: &step.After.Columns[i]}
			if kept.Retyped() && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, kept.Old.Name) }) {
				return true
			}
		}
	}
	return false
}

// define runs DDL, which cannot share a transaction with the fence. It is safe all the same: the fence is checked on a
// connection that the next run will find and end.
func (s *Sink) define(ctx context.Context, settings ddlSession, statements ...string) error {
	setup, restoreSession := s.enter(settings)
	if s.pool.gates != nil {
		return s.defineApart(ctx, setup, statements)
	}
	return s.Fenced(ctx, func(tx sqlsink.Tx) error {
		conn := tx.(*session).conn
		for _, guard := range guards {
			if s.server.Variable(guard) == "ON" {
				_, _ = conn.ExecContext(ctx, "SET "+guard+"=OFF") // it may take a privilege, and most tables pass without it
			}
		}
		// With autocommit off, MariaDB's EXCHANGE PARTITION waits for ever on a lock of its own.
		for _, statement := range slices.Concat([]string{"COMMIT; SET autocommit=1;" + setup}, statements) {
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				_, _ = conn.ExecContext(ctx, restoreSession) // a broken connection fails its rollback too, and is closed
				return s.explainDDL(statement, err)
			}
		}
		_, err := conn.ExecContext(ctx, restoreSession)
		return s.server.Wrap("run DDL", err)
	})
}

func (s *Sink) explainDDL(statement string, err error) error {
	if wrapped := s.server.Wrap("run DDL", err); conn.Number(err) == 0 || fault.IsTransient(wrapped) {
		return wrapped
	}
	problem := fault.New(s.Where, "%v, in: %.1000s", err, statement).WithFix("make the same change on the sink by hand, and run again")
	switch {
	case conn.Is(err, roomErrors...):
		problem = problem.WithFix(roomFix)
	case conn.Is(err, rightErrors...) && strings.Contains(statement, ddl.Quote(s.dialect.bookkeeping)+"."):
		problem = problem.WithFix("a reload keeps a staging table there: GRANT CREATE, DROP ON %s.* TO %s;", ddl.Quote(s.dialect.bookkeeping), s.server.Account)
	case conn.Is(err, rightErrors...):
		problem = problem.WithFix("GRANT that privilege to %s, or make the same change on the sink by hand; and run again", s.server.Account)
	}
	return refusal{problem, conn.Number(err), s.server.RefusesValue(err) || conn.Is(err, conversionErrors...)}
}

// createDatabase returns the statement that makes a table's database, if that is missing.
func (s *Sink) createDatabase(ctx context.Context, source string, defaults map[string]string) ([]string, error) {
	db := s.dialect.databaseFor(source)
	rows, err := s.server.Query(ctx, "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?", db)
	if err != nil || len(rows) > 0 {
		return nil, s.server.Wrap("look for database "+db, err)
	}
	statement := "CREATE DATABASE IF NOT EXISTS " + ddl.Quote(db)
	if collation := defaults[source]; collation != "" {
		statement += " COLLATE " + ddl.Quote(s.dialect.Collation(collation))
	}
	return []string{statement}, nil
}

// Create implements connector.Schemas.
func (s *Sink) Create(ctx context.Context, table *record.Table, defaults map[string]string, later bool) error {
	if content, err := s.Content(ctx, table.TableName); err != nil || content != connector.NoTable {
		return err
	}
	if problems := s.checkCreatable(ctx, table); problems != nil {
		return problems[0]
	}
	statements, err := s.createDatabase(ctx, table.DB, defaults)
	if err != nil {
		return err
	}
	// OceanBase fills an index with the rows at less cost than it builds one afterwards. Its build also refuses a virtual
	// column's value that only a lax sql_mode allows.
	later = later && !s.server.OceanBase
	create, _, err := ddl.CreateSQL(withinLimits(table, ownTable), table.Flavor, s.target(), later)
	if err != nil {
		return fault.New(s.Where, "%s cannot be created here: %v", table, err).WithFix("create the table yourself, and run again")
	}
	if isForeign(table) {
		create += " COMMENT=" + ownComment
	}
	s.tables.Delete(table) // a table that was dropped by hand may have had a hashed key
	return s.define(ctx, createSession, append(statements, create)...)
}

// Finish builds the indexes that Create left out, in one pass over the table.
func (s *Sink) Finish(ctx context.Context, table *record.Table) error {
	theirs, err := s.describe(ctx, table)
	if err != nil {
		return err
	}
	_, later, err := ddl.CreateSQL(withinLimits(table, formOf(theirs)), table.Flavor, s.target(), true)
	if err != nil {
		return err
	}
	var clauses []string
	for _, index := range later {
		if theirs == nil || !slices.ContainsFunc(theirs.Indexes, func(i record.Index) bool { return strings.EqualFold(i.Name, index.Name) }) {
			clauses = append(clauses, "ADD "+index.Clause)
		}
	}
	if len(clauses) == 0 {
		return nil
	}
	return s.define(ctx, createSession, "ALTER TABLE "+s.dialect.Table(table.TableName)+" "+strings.Join(clauses, ", "))
}

// Empty implements connector.Schemas.
func (s *Sink) Empty(ctx context.Context, name record.TableName) error {
	theirs, err := s.describe(ctx, &record.Table{TableName: name})
	if theirs == nil {
		return err
	}
	if theirs.Versioned { // it cannot be truncated
		return s.define(ctx, createSession, "DELETE FROM "+s.dialect.Table(name))
	}
	return s.define(ctx, createSession, "TRUNCATE TABLE "+s.dialect.Table(name))
}

// Drop implements connector.Schemas.
func (s *Sink) Drop(ctx context.Context, name record.TableName) error {
	if name.DB == connector.StagingDB {
		return s.drop(ctx, name)
	}
	content, err := s.Content(ctx, name)
	if err == nil && content != connector.NoTable {
		err = s.checkViewsOfTable(ctx, name)
	}
	if err != nil {
		return err
	}
	return s.drop(ctx, name)
}

func (s *Sink) drop(ctx context.Context, name record.TableName) error {
	s.forgetTables()
	return s.define(ctx, createSession, "DROP TABLE IF EXISTS "+s.dialect.Table(name))
}

// Apply replays the statement in a session like the source's, and checks the result against the schemas
// that the task has followed.
func (s *Sink) Apply(ctx context.Context, change *record.DDL) error {
	s.forgetTables()
	spell := func(name record.TableName) string { return s.dialect.name(name).String() }
	if err := connector.CheckNameIsFree(ctx, s.Content, s.Where, change, spell); err != nil {
		return err
	}
	progress, err := s.progress(ctx, change)
	if err == nil && progress != alterplan.Done {
		err = s.checkViewsOfDDL(ctx, change)
	}
	switch {
	case err != nil:
	case progress == alterplan.Done:
	case change.Session.Flavor == foreignFlavor || change.Structural:
		return s.applyStructure(ctx, change)
	case progress == alterplan.Untold && !change.Refused && !change.Refills():
		// The DDL may have run already. It changes no value, and repeating it might add a second CHECK or more
		// partitions.
	default:
		err = s.replay(ctx, change, progress)
	}
	if err != nil {
		return err
	}
	if change.Kind != record.CreateTable && change.Kind != record.AlterTable {
		return nil
	}
	for _, step := range change.Changes {
		if step.After == nil {
			continue
		}
		theirs, err := s.describe(ctx, step.After)
		if err != nil {
			return err
		}
		if !s.matchesSource(step.After, theirs) {
			return connector.Recopy("a DDL left the sink's table unlike the source's", step.After.TableName)
		}
	}
	return nil
}

func (s *Sink) replay(ctx context.Context, change *record.DDL, progress alterplan.Progress) error {
	if err := s.checkRepeatable(ctx, change); err != nil {
		return err
	}
	statements, err := s.statementsFor(ctx, change)
	if err != nil {
		return err
	}
	err = s.define(ctx, s.replaySession(change.Session), statements...)
	refused, isRefusal := errors.AsType[refusal](err)
	repeated := isRefusal && change.SinkChanged && slices.Contains(repetitionErrors, refused.number)
	switch {
	case repeated && change.Refused && change.MovesRows:
		// The operator may have dropped the partition, or the sink's table may never have had it.
		return connector.Recopy("the sink does not show whether it has followed a DDL: "+refused.What, change.Names()...)
	case repeated && (progress == alterplan.Untold || !change.Refused):
		return nil
	case isRefusal && slices.Contains(keyErrors, refused.number) && hasForeignKeys(change):
		// An import hides which indexes were implicit, and may leave a parent newer than its child.
		return connector.Recopy("the sink's keys do not allow a DDL: "+refused.What, change.Names()...)
	case isRefusal && s.lacksForm(refused) && change.Partitions == nil:
		return connector.Recopy("the sink lacks this form of DDL: "+refused.What, change.Names()...)
	default:
		return err
	}
}

func (s *Sink) matchesSource(ours, theirs *record.Table) bool {
	if theirs == nil {
		return false
	}
	mismatches, noKey := s.mismatches(ours, theirs)
	return len(mismatches) == 0 && noKey == nil
}

func hasForeignKeys(change *record.DDL) bool {
	return slices.ContainsFunc(change.Changes, func(step record.TableChange) bool {
		return step.Before != nil && len(step.Before.ForeignKeys) > 0 || step.After != nil && len(step.After.ForeignKeys) > 0
	})
}

func (s *Sink) statementsFor(ctx context.Context, change *record.DDL) ([]string, error) {
	var statements, renames, leaving []string
	for _, step := range change.Changes {
		switch {
		case step.After == nil:
			leaving = append(leaving, s.dialect.Table(step.Before.TableName))
			continue
		case step.Before == nil || step.Before.DB != step.After.DB:
			create, err := s.createDatabase(ctx, step.After.DB, change.Defaults)
			if err != nil {
				return nil, err
			}
			statements = append(statements, create...)
		}
		if step.Before != nil && s.dialect.name(step.Before.TableName) != s.dialect.name(step.After.TableName) {
			renames = append(renames, s.dialect.Table(step.Before.TableName)+" TO "+s.dialect.Table(step.After.TableName))
		}
	}
	switch {
	case len(leaving) == len(change.Changes):
		return []string{"DROP TABLE IF EXISTS " + strings.Join(leaving, ", ")}, nil
	case len(leaving) > 0:
		// A drop and a rename cannot be one atomic statement, and a crash between two statements could not be detected.
		return nil, connector.Recopy("one statement moved tables both within and out of the task", change.Names()...)
	case change.Kind == record.TruncateTable:
		return []string{"TRUNCATE TABLE " + s.dialect.Table(change.Changes[0].Before.TableName)}, nil
	case change.Kind == record.RenameTable && len(renames) == 0:
		return nil, nil
	case change.Kind == record.RenameTable:
		return append(statements, "RENAME TABLE "+strings.Join(renames, ", ")), nil
	}
	target := s.target()
	if change.Kind == record.AlterTable {
		theirs, err := s.describe(ctx, change.Changes[0].Before)
		if err != nil {
			return nil, err
		}
		target = s.targetHolding(theirs, change.Changes[0])
	}
	if retypesAny(change.Changes[0], target.UserTyped) {
		// The sink's column keeps its type, so nothing there would round or cut the values as the source did.
		if _, err := alterplan.Plans(change); err != nil {
			return nil, err
		}
	}
	rewritten, err := ddl.Rewrite(change, target)
	if err != nil {
		return nil, connector.Recopy("the DDL cannot be repeated on this sink: "+err.Error(), change.Names()...)
	}
	return append(statements, rewritten), nil
}

// Content implements connector.Inspector.
func (s *Sink) Content(ctx context.Context, name record.TableName) (connector.Content, error) {
	if unfitName(name.Name) {
		return connector.NoTable, nil
	}
	rows, err := s.server.Query(ctx, "SELECT 1 FROM "+s.dialect.Table(name)+" LIMIT 1")
	switch {
	case conn.Is(err, conn.NoSuchTable, conn.NoSuchDatabase):
		return connector.NoTable, nil
	case err != nil || len(rows) == 0:
		return connector.NoRows, s.server.Wrap("look into "+s.dialect.name(name).String(), err)
	default:
		return connector.HasRows, nil
	}
}

var autoIncrementOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

// Fingerprint implements connector.Inspector.
func (s *Sink) Fingerprint(ctx context.Context, names []record.TableName) (string, error) {
	hash := sha256.New()
	for _, name := range names {
		rows, err := s.server.Query(ctx, "SHOW CREATE TABLE "+s.dialect.Table(name))
		if err == nil {
			hash.Write([]byte(autoIncrementOption.ReplaceAllString(s.server.Portable(rows[0][1]), "")))
		} else if !conn.Is(err, conn.NoSuchTable, conn.NoSuchDatabase) {
			return "", s.server.Wrap("describe "+name.String(), err)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
