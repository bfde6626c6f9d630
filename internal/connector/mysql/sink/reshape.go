package sink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/alterplan"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// sinkColumn describes a column of the sink's table, or the one that the sink creates for a source's column within its limits.
func (s *Sink) sinkColumn(_ *record.Table, column *record.Column) alterplan.SinkColumn {
	declared, collation := ddl.AsPrinted(ddl.TypeSQL(column)), s.dialect.Collation(column.Collation)
	// MySQL has text in place of MariaDB's UUIDs and addresses, and MariaDB in place of JSON.
	standsIn := column.Charset == "ascii" && slices.Contains([]string{"char(36)", "varchar(15)", "varchar(45)"}, declared)
	switch {
	case s.server.Flavor != conn.MariaDB && (standsIn || column.Type == record.TypeUUID || column.Type == record.TypeInet):
		declared, collation = "address", ""
	case s.server.Flavor == conn.MariaDB && column.Native == "json":
		declared, collation = "longtext", "utf8mb4_bin"
	case column.Type != record.TypeText && column.Labels == nil && column.Native != "longtext":
		collation = ""
	}
	return alterplan.SinkColumn{Name: column.Name, Type: declared + " " + collation, NotNull: !column.Nullable}
}

func (s *Sink) sinkColumns(theirs *record.Table) []alterplan.SinkColumn {
	columns := make([]alterplan.SinkColumn, len(theirs.Columns))
	for i := range columns {
		columns[i] = s.sinkColumn(theirs, &theirs.Columns[i])
	}
	return columns
}

func allWithinLimits(tables []*record.Table, form form) []*record.Table {
	limited := make([]*record.Table, len(tables))
	for i, table := range tables {
		limited[i] = withinLimits(table, form)
	}
	return limited
}

// userTyped names the columns of the sink's table whose types the sink would not have chosen for any of the schemas.
func (s *Sink) userTyped(theirs *record.Table, schemas ...*record.Table) []string {
	return alterplan.Mapping(s.sinkColumn).UserTyped(allWithinLimits(schemas, formOf(theirs)), s.sinkColumns(theirs))
}

// Survey implements reload.Alterer.
func (s *Sink) Survey(ctx context.Context, earlier []*record.Table, renames map[string]string) ([]string, error) {
	theirs, err := s.describe(ctx, earlier[0])
	if theirs == nil {
		return nil, err
	}
	s.surveyed.Store(earlier[0].TableName, earlier)
	if err := s.dropMisdirectedKeys(ctx, theirs, earlier); err != nil {
		return nil, err
	}
	var clauses, leaving []string
	for i, column := range theirs.Columns {
		if to, renamed := renames[column.Name]; renamed && theirs.ColumnIndex(to) < 0 {
			clauses, leaving = append(clauses, "RENAME COLUMN "+ddl.Quote(column.Name)+" TO "+ddl.Quote(to)), append(leaving, column.Name)
			theirs.Columns[i].Name = to
		}
	}
	if clauses != nil {
		if hashIsStale(theirs, earlier[len(earlier)-1]) { // it would block the renaming, and Tighten adds it again
			clauses = append(clauses, "DROP COLUMN "+keyHashColumn)
		}
		s.forgetTables()
		if err = s.checkViews(ctx, earlier[0].TableName, leaving); err == nil {
			err = s.define(ctx, createSession, "ALTER TABLE "+s.dialect.Table(earlier[0].TableName)+" "+strings.Join(clauses, ", "))
		}
	}
	return s.userTyped(theirs, earlier...), err
}

// dropMisdirectedKeys drops the source's cascading keys that point at another table than their parent. A key follows its parent
// through a RENAME, and a kill can leave the sink one swap ahead of the checkpoint. Tighten adds the right key.
func (s *Sink) dropMisdirectedKeys(ctx context.Context, theirs *record.Table, earlier []*record.Table) error {
	for _, held := range theirs.ForeignKeys {
		var parents []record.TableName
		for _, table := range earlier {
			for _, key := range table.ForeignKeys {
				if key.Cascades() && key.OnDelete == held.OnDelete && key.OnUpdate == held.OnUpdate &&
					slices.Equal(key.Columns, held.Columns) && slices.Equal(key.ParentColumns, held.ParentColumns) {
					parents = append(parents, s.dialect.name(key.Parent))
				}
			}
		}
		if parents == nil || slices.Contains(parents, held.Parent) {
			continue
		}
		s.forgetTables()
		if err := s.dropForeignKey(ctx, earlier[0].TableName, held.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) dropForeignKey(ctx context.Context, table record.TableName, key string) error {
	return s.define(ctx, createSession, "ALTER TABLE "+s.dialect.Table(table)+" DROP FOREIGN KEY "+ddl.Quote(key))
}

// reshaping returns what the sink's table lacks to suit the plan. Its Held is nil if there is no such table.
func (s *Sink) reshaping(ctx context.Context, plan connector.ReloadPlan) (ddl.Reshaping, error) {
	s.forgetTables()
	theirs, err := s.describe(ctx, plan.Table)
	if theirs == nil {
		return ddl.Reshaping{}, err
	}
	plan.Table, plan.Earlier = withinLimits(plan.Table, formOf(theirs)), allWithinLimits(plan.Earlier, formOf(theirs))
	columns := alterplan.Mapping(s.sinkColumn).Reshape(plan, s.sinkColumns(theirs))
	return ddl.Reshaping{
		Target: s.target(), Held: theirs, Wanted: plan.Table, Earlier: plan.Earlier, Shared: plan.Shared, Whole: plan.Whole,
		Dropped: columns.Dropped, Relaxed: columns.Relaxed, Retyped: namesOf(columns.Retyped), Required: namesOf(columns.Required),
	}, nil
}

func namesOf(columns []*record.Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

// Loosen implements reload.Alterer. The old rows usually suit the final definition, and then one ALTER does all the work. If
// they do not, it asks less and less of them. Each ALTER takes effect whole or not at all.
func (s *Sink) Loosen(ctx context.Context, plan connector.ReloadPlan) error {
	exact, err := s.reshaping(ctx, plan)
	if exact.Held == nil {
		return err
	}
	if plan.Filled {
		if err := s.checkStagingRights(ctx); err != nil {
			return err
		}
	}
	if err := s.checkViews(ctx, plan.Table.TableName, exact.Dropped); err != nil {
		return err
	}
	if err := s.releaseChildren(ctx, plan.Table.TableName, exact.Retyped); err != nil {
		return err
	}
	var more []string
	if hashIsStale(exact.Held, plan.Table) {
		more = []string{"DROP COLUMN " + keyHashColumn}
	}
	loose := exact
	loose.Loose = true
	loose.Retyped = slices.DeleteFunc(slices.Clone(exact.Retyped), func(name string) bool {
		return holdsAllOf(&exact.Held.Columns[exact.Held.ColumnIndex(name)], &exact.Wanted.Columns[exact.Wanted.ColumnIndex(name)])
	})
	cleared := loose
	cleared.Cleared = slices.DeleteFunc(slices.Clone(loose.Retyped), func(name string) bool {
		return !plan.Whole && slices.Contains(plan.Table.Key(), plan.Table.ColumnIndex(name))
	})
	attempts := []struct {
		ddl.Reshaping
		session ddlSession
	}{{exact, strictSession}, {loose, strictSession}, {loose, createSession}, {cleared, createSession}}
	if plan.Shared || plan.Portions != nil { // the other rows are not imported again, so their values must stay
		attempts = attempts[:2]
	}
	for i, attempt := range attempts {
		if i > 0 && s.server.OceanBase { // the last attempt may have taken effect in part
			if attempt.Held, err = s.describe(ctx, plan.Table); attempt.Held == nil {
				return err
			}
			attempt.Dropped = slices.DeleteFunc(slices.Clone(attempt.Dropped), func(name string) bool { return attempt.Held.ColumnIndex(name) < 0 })
		}
		err = s.alter(ctx, attempt.session, attempt.Reshaping, more)
		refused, ok := errors.AsType[refusal](err)
		if !ok || lacksMeans(refused.number) || i > 0 && !refused.overValues {
			break
		}
	}
	if err != nil {
		return err
	}
	// A unique key of the user's may be stricter than the source's are now, and would make one row replace another.
	theirs, err := s.describe(ctx, plan.Table)
	if theirs == nil {
		return err
	}
	if problems, _ := s.mismatches(plan.Table, theirs); len(problems) > 0 && !plan.Whole {
		return problems[0]
	}
	return nil
}

// releaseChildren drops the source's foreign keys that would keep a parent's columns from changing type. It does so only in
// tables that are being reloaded too, whose Tighten puts them back.
func (s *Sink) releaseChildren(ctx context.Context, parent record.TableName, retyped []string) error {
	if len(retyped) == 0 {
		return nil
	}
	for _, value := range s.surveyed.Range {
		earlier := value.([]*record.Table)
		child := earlier[len(earlier)-1]
		for _, key := range child.ForeignKeys {
			if key.Parent != parent || !slices.ContainsFunc(key.ParentColumns, func(name string) bool { return slices.Contains(retyped, name) }) {
				continue
			}
			theirs, err := s.describe(ctx, child)
			for i := 0; theirs != nil && i < len(theirs.ForeignKeys) && err == nil; i++ {
				if held := theirs.ForeignKeys[i]; held.Parent == s.dialect.name(parent) && slices.Equal(held.Columns, key.Columns) {
					err = s.dropForeignKey(ctx, child.TableName, held.Name)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// holdsAllOf reports whether a column of the sink can keep its type for now, because it takes every value of the narrower one.
func holdsAllOf(held, narrower *record.Column) bool {
	size := func(c *record.Column) int {
		return slices.IndexFunc([]string{"tiny", "small", "medium", "int", "big"}, func(prefix string) bool { return strings.HasPrefix(c.Native, prefix) })
	}
	switch {
	case held.Type != narrower.Type || held.Unsigned != narrower.Unsigned || held.Charset != narrower.Charset:
		return false
	case held.Type == record.TypeInt:
		return size(held) >= size(narrower)
	case held.Type == record.TypeDecimal:
		return held.Scale == narrower.Scale && held.Length >= narrower.Length
	case !isString(held) || held.Collation != narrower.Collation && !strings.HasSuffix(held.Collation, "_bin"):
		return false
	case isLargeObject(narrower):
		return strings.HasPrefix(held.Native, "long")
	default:
		return isLargeObject(held) && !strings.HasPrefix(held.Native, "tiny") || strings.HasPrefix(held.Native, "var") && held.Length >= narrower.Length
	}
}

// Tighten implements reload.Alterer.
func (s *Sink) Tighten(ctx context.Context, plan connector.ReloadPlan) error {
	s.surveyed.Delete(plan.Table.TableName)
	r, err := s.reshaping(ctx, plan)
	if r.Held == nil {
		return err
	}
	var more []string
	if formOf(r.Held) == hashedTable && !hasHash(r.Held) && plan.Table.Key() != nil {
		more = s.addHash(plan.Table)
	}
	if len(r.Retyped) > 0 { // this drops the foreign keys of those columns
		if err := s.alter(ctx, strictSession, r, more); err != nil {
			return err
		}
		if r, err = s.reshaping(ctx, plan); r.Held == nil {
			return err
		}
		more = nil
	}
	r.Final = true
	session := strictSession
	if computes(plan.Table) && len(r.Retyped)+len(r.Required) == 0 {
		session = createSession // see chooseMode
	}
	return s.alter(ctx, session, r, more)
}

func (s *Sink) alter(ctx context.Context, session ddlSession, r ddl.Reshaping, more []string) error {
	clauses, partitioning, err := r.Clauses()
	if err != nil {
		return fault.New(s.Where, "%s cannot be altered: %v", r.Wanted, err).WithFix("drop the sink's table, so that millrace creates it, and run again")
	}
	changes := strings.TrimSpace(strings.Join(append(clauses, more...), ", ") + " " + partitioning)
	if changes == "" {
		return nil
	}
	defer s.forgetTables()
	alter := "ALTER TABLE " + s.dialect.Table(r.Wanted.TableName) + " "
	if s.server.OceanBase {
		return explainIndexBuild(r.Wanted, s.alterOceanBase(ctx, session, alter, append(clauses, more...), partitioning))
	}
	return s.define(ctx, session, alter+changes)
}
