package sink

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Check implements connector.Inspector.
func (s *Sink) Check(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if plan.FirstRun && (s.server.Variable("super_read_only") == "ON" || s.server.Variable("innodb_read_only") == "ON") {
		problems = append(problems, fault.New(s.Where, "the server is read-only").WithFix("point sink.url at a server that takes writes"))
	}
	if db := s.dialect.database; plan.SourceInstance == s.server.Instance() && (db == "" || plan.Selection.HasDatabase(db)) {
		return append(problems, fault.New(s.Where, "the sink is the source itself").
			WithFix("name another server in sink.url, or a database that the task does not read"))
	}
	problems = append(problems, s.checkPrivileges(ctx, plan)...)
	if s.server.Variable(invisibleKeys) == "ON" && conn.Is(s.pool.db.PingContext(ctx), conn.PrivilegeNeeded) {
		problems = append(problems, fault.New(s.Where, "%s is ON, and the account may not turn it off for its own sessions", invisibleKeys).
			WithFix("GRANT SESSION_VARIABLES_ADMIN ON *.* TO %s;", s.server.Account))
	}
	for _, table := range plan.Tables {
		problems = append(problems, s.checkNames(table)...)
		if table.IsConverted() && !isForeign(table) {
			problems = append(problems, fault.New(s.Where, "a type rule applies to %s, and from MySQL into MySQL a table keeps its definition", table).
				WithFix("remove the rule; create the table yourself, or compute the column with a transform"))
		}
		theirs, err := s.describe(ctx, table)
		switch {
		case fault.IsTransient(err):
			return append(problems, fault.From(s.Where, err))
		case theirs != nil:
			mismatches, noKey := s.mismatches(table, theirs)
			if problems = slices.Concat(problems, mismatches, s.checkBehaviour(table, theirs)); noKey != nil {
				// Without the key, streaming is slow but correct, whereas an import would never finish.
				noKey.Warning = !plan.FirstRun && !slices.Contains(plan.Imports, table)
				s.fitPartitions(noKey, table, theirs)
				problems = append(problems, noKey)
			}
		case err == nil && !plan.FirstRun && !slices.Contains(plan.Imports, table):
			problems = append(problems, fault.New(s.Where, "table %s is gone, though the task has filled it", s.dialect.name(table.TableName)).
				WithFix("restore it, or import it again with `millrace resync`"))
		case err == nil:
			problems = append(problems, s.checkCreatable(ctx, table)...)
		}
	}
	if s.server.OceanBase {
		problems = append(problems, s.checkPacket(plan.Tables)...)
	}
	return slices.Concat(problems, s.warnOfCollations(plan), s.checkTriggers(ctx, plan))
}

// checkNames reports the names that another kind of source allows, and MySQL does not.
func (s *Sink) checkNames(table *record.Table) (problems []*fault.Problem) {
	check := func(kind, name string) {
		if unfitName(name) {
			problems = append(problems, fault.New(s.Where, "the %s name %q of %s ends in a space or has a character beyond U+FFFF, which the sink refuses",
				kind, name, table).WithFix("rename it with a transform, or exclude the table"))
		}
	}
	check("table", table.Name)
	for _, column := range table.Columns {
		check("column", column.Name)
	}
	return problems
}

func unfitName(name string) bool {
	return strings.HasSuffix(name, " ") || strings.ContainsFunc(name, func(r rune) bool { return r > 0xFFFF })
}

// SinkName implements connector.Namer.
func (s *Sink) SinkName(source record.TableName) string {
	if s.server.Session().LowerCaseNames {
		return strings.ToLower(s.dialect.name(source).String())
	}
	return s.dialect.name(source).String()
}

// mismatches lets the keys of a table from PostgreSQL have any collation or prefix, since writes to such a table compare text exactly.
func (s *Sink) mismatches(ours, theirs *record.Table) (problems []*fault.Problem, noKey *fault.Problem) {
	if ours.Flavor == foreignFlavor {
		theirs = withWholeTexts(theirs)
	}
	return sqlsink.Mismatches(s.Where, lower(ours), theirs, func(source, sink *record.Column) bool {
		return s.distinguishes(source, sink) || ours.Flavor == foreignFlavor && source.Type == record.TypeText && sink.Type == record.TypeText
	})
}

// distinguishes reports whether the sink's column keeps apart all values that the source's does.
func (s *Sink) distinguishes(source, sink *record.Column) bool {
	if source.Type != record.TypeText {
		sameType := source.Type == sink.Type || source.Type == record.TypeTimestamp && sink.Type == record.TypeDateTime // both are in UTC
		return sameType && sink.Scale >= source.Scale || source.Type == record.TypeUUID || source.Type == record.TypeInet
	}
	return sink.Type == record.TypeBinary || sink.Collation == s.dialect.Collation(source.Collation) ||
		strings.HasSuffix(sink.Collation, "_bin") && (!sink.PadsSpaces() || source.PadsSpaces()) ||
		source.ConvertedFrom == record.TypeUUID || sink.Type == record.TypeEnum // a label must match exactly
}

// checkBehaviour reports the properties of a user-created table that would make it store different values from the
// source's.
func (s *Sink) checkBehaviour(ours, theirs *record.Table) (problems []*fault.Problem) {
	report := func(what string, args ...any) {
		problems = append(problems, fault.New(s.Where, "table %s "+what, append([]any{theirs.Name}, args...)...).
			WithFix("define it as the source does, or drop it so that millrace creates it"))
	}
	if ours.KeyIndex() == nil && theirs.Engine != "innodb" {
		report("has neither a key nor transactions, so that a crash would double rows")
	}
	for _, key := range ours.ForeignKeys {
		if key.Cascades() && !slices.ContainsFunc(theirs.ForeignKeys, func(k record.ForeignKey) bool {
			return k.OnDelete == key.OnDelete && k.OnUpdate == key.OnUpdate && slices.EqualFunc(k.Columns, key.Columns, strings.EqualFold)
		}) {
			report("lacks the foreign key %s, whose cascades the sink must perform", key.Name)
		}
	}
	for _, column := range ours.Columns {
		c := theirs.ColumnIndex(column.Name)
		if c >= 0 && (column.Generated == "") != (theirs.Columns[c].Generated == "") && !ours.Versioned {
			report("has a column %s that is generated on only one side", column.Name)
		}
	}
	return slices.Concat(problems, s.checkCascades(ours), s.fits(ours, theirs).Problems)
}

func (s *Sink) checkTriggers(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	asked := map[string]bool{}
	for _, table := range plan.Tables {
		db := s.dialect.databaseFor(table.DB)
		if asked[db] {
			continue
		}
		asked[db] = true
		// Without the condition, DDL in any database would block the query.
		rows, err := s.server.Query(ctx, "SELECT event_object_table, trigger_name, action_statement FROM information_schema.triggers "+
			"WHERE event_object_schema = ?", db)
		if err != nil {
			return append(problems, fault.From(s.Where, s.server.Wrap("list triggers", err)))
		}
		for _, row := range rows {
			name := record.TableName{DB: db, Name: row[0]}
			i := slices.IndexFunc(plan.Tables, func(t *record.Table) bool { return s.dialect.name(t.TableName) == name })
			if i < 0 {
				continue
			}
			if harm := sqlsink.TriggerHarm(row[2], plan.Tables[i], plan.Tables); harm != "" {
				problems = append(problems, fault.New(s.Where, "table %s has the trigger %s, which %s, so the copy would differ from the source",
					name, row[1], harm).WithFix("save its definition, and drop it until the application writes to this server. For a way back, the application "+
					"still needs it: cut over without --reverse, drop the trigger, and repeat the command with --reverse before the application starts"))
			}
		}
	}
	return problems
}

// checkPrivileges reads SHOW GRANTS, since trying to write would change the sink.
func (s *Sink) checkPrivileges(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	grants, err := s.server.Query(ctx, "SHOW GRANTS")
	if err != nil {
		return append(problems, fault.From(s.Where, s.server.Wrap("list privileges", err)))
	}
	databases := []string{s.dialect.bookkeeping}
	for _, table := range plan.Tables {
		if db := s.dialect.databaseFor(table.DB); !slices.Contains(databases, db) {
			databases = append(databases, db)
		}
	}
	for i, db := range databases {
		needed := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "INDEX"}
		if i == 0 {
			needed = needed[:6] // a reload creates and drops a staging table
		}
		missing := slices.DeleteFunc(needed, func(privilege string) bool {
			return slices.ContainsFunc(grants, func(row []string) bool { return conn.Gives(row[0], privilege, db) })
		})
		if len(missing) > 0 {
			list := strings.Join(missing, ", ")
			problem := fault.New(s.Where, "the account lacks %s on database %s", list, db).
				WithFix("GRANT %s ON %s.* TO %s;", list, ddl.Quote(db), s.server.Account)
			// A task whose tables exist can run until DDL comes, and any task until a reload does.
			problem.Warning = !plan.FirstRun && !slices.Contains([]string{"SELECT", "INSERT", "UPDATE", "DELETE"}, missing[0]) ||
				i == 0 && list == "DROP"
			problems = append(problems, problem)
		}
	}
	return problems
}
