package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Check implements connector.Catalog. It tries each privilege, since roles hide them from SHOW GRANTS.
func (s *Source) Check(ctx context.Context, plan connector.Plan) []*fault.Problem {
	problems := slices.Concat(s.checkLog(ctx, plan), s.checkTables(ctx, plan))
	if plan.FirstRun {
		problems = slices.Concat(problems, s.checkSelection(ctx, plan), s.checkLeftBehind(ctx))
	}
	return problems
}

func (s *Source) checkLog(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if s.OceanBase {
		return s.checkService(ctx, plan)
	}
	if format := s.Variable("binlog_format"); format != "ROW" {
		problems = append(problems, fault.New(s.Where, "binlog_format is %s, and millrace needs ROW", format).
			WithFix("%s", s.rowFormatFix()))
	}
	if s.PartialImages() {
		problems = append(problems, fault.New(s.Where, "binlog_row_image is %s, so changes cannot be merged, and an import "+
			"cannot resume in mid-table", s.Variable("binlog_row_image")).WithFix("%s", s.HowToSet("binlog_row_image", "FULL")).AsWarning())
	}
	if err := s.checkReplication(ctx, nil); err != nil {
		problems = append(problems, fault.From(s.Where, err))
	}
	if id := s.config.ServerID; id != 0 && int64(id) == s.Number("server_id") {
		problems = append(problems, fault.New(s.Where, "source.serverId %d is the server's own id", id).WithFix("leave source.serverId out"))
	}
	// A binlog request with a replica's server id would end that replica's connection.
	for _, replica := range s.showReplication(ctx, "SHOW REPLICAS", "SHOW SLAVE HOSTS") {
		if replica[0] == fmt.Sprint(s.config.ServerID) {
			problems = append(problems, s.idIsTaken(s.config.ServerID))
		}
	}
	if err := s.checkLogFilters(ctx); err != nil {
		problems = append(problems, fault.From(s.Where, err))
	}
	if s.Variable("log_bin") == "ON" {
		if _, err := s.probe(ctx, token{}); err != nil {
			problems = append(problems, fault.From(s.Where, err))
		} else if !plan.ImportOnly {
			if warning := s.checkRetention(ctx, plan); warning != nil {
				problems = append(problems, warning)
			}
		}
	}
	return problems
}

// showReplication runs statement, or its older spelling on MariaDB and before MySQL 8.0.22. It returns nil if the query
// fails, as it does when the account lacks the privilege.
func (s *Source) showReplication(ctx context.Context, statement, older string) [][]string {
	if s.Flavor == conn.MariaDB || s.Version < 80022 {
		statement = older
	}
	rows, _ := s.Query(ctx, statement)
	return rows
}

// checkLogIsComplete refuses a server that keeps changes of the task's tables out of its binlog.
func (s *Source) checkLogIsComplete(ctx context.Context, from token) error {
	if s.OceanBase {
		return nil
	}
	return cmp.Or(s.checkReplication(ctx, from.Applied), s.checkLogFilters(ctx))
}

// checkLogFilters refuses a server whose binlog_do_db or binlog_ignore_db leaves out a selected database. It checks the
// tables that exist now, because a filter also hides CREATE TABLE from the stream.
func (s *Source) checkLogFilters(ctx context.Context) error {
	status, err := s.logStatus(ctx)
	if err != nil || status[2] == "" && status[3] == "" {
		return err
	}
	tables, err := s.Tables(ctx)
	if err != nil {
		return err
	}
	only, ignored := status[2], status[3]
	var unlogged []string
	for _, name := range append(tables, record.TableName{DB: s.selection.Database}) {
		listed := func(list string) bool { return slices.Contains(strings.Split(list, ","), name.DB) }
		if name.DB != "" && (only != "" && !listed(only) || only == "" && listed(ignored)) {
			unlogged = append(unlogged, name.DB)
		}
	}
	if len(unlogged) == 0 {
		return nil
	}
	return fault.New(s.Where, "binlog_do_db or binlog_ignore_db keeps database %s out of the binlog", strings.Join(slices.Compact(unlogged), ", ")).
		WithFix("leave its tables out with source.exclude, or change those options and restart the server; "+
			"if the task has copied them and they have been written since, then %s", connector.StartOver)
}

// proxyEngines show rows that are stored in other tables, servers or files.
var proxyEngines = []string{"mrg_myisam", "merge", "federated", "connect", "spider"}

func (s *Source) checkTables(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	for _, table := range plan.Tables {
		if slices.Contains(proxyEngines, table.Engine) && !plan.ImportOnly {
			problems = append(problems, fault.New(s.Where, "%s has the engine %s, so its rows are stored elsewhere, and change with nothing in the binlog",
				table, table.Engine).WithFix("leave it out with source.exclude; a task with mode: full can copy it once"))
		}
	}
	tried := map[string]bool{}
	for _, table := range plan.Imports {
		if _, err := s.Query(ctx, "SELECT * FROM "+conn.QuoteTable(table.TableName)+" LIMIT 0"); conn.Is(err, conn.TableDenied, conn.ColumnDenied) {
			problems = append(problems, fault.New(s.Where, "the account may not read %s", table).
				WithFix("GRANT SELECT ON %s TO %s;", conn.QuoteTable(table.TableName), s.Account))
		}
		problems = append(problems, s.checkGenerated(table)...)
		if s.OceanBase {
			continue // the import takes no locks on OceanBase
		}
		exact := slices.Contains(plan.Exact, table)
		if exact && lacksSnapshots(table) {
			problems = append(problems, fault.New(s.Where, "%s has neither a key nor transactions, so it stays locked against "+
				"writes while it is copied", table).WithFix("give it a primary key, or move it to InnoDB").AsWarning())
		}
		if locks := exact && lacksSnapshots(table) || s.Flavor == conn.MySQL && (exact || !s.seesThreads); locks && !tried[table.DB] {
			tried[table.DB] = true
			// The server checks the privilege before it looks for the table, so nothing gets locked.
			connection, err := s.session(ctx, "LOCK TABLES "+ddl.Quote(table.DB)+".`millrace privilege probe` READ")
			if sqlconn.Discard(connection); conn.Is(err, conn.DatabaseDenied) {
				problems = append(problems, s.needsLockTables(table.TableName))
			}
		}
	}
	return problems
}

// checkGenerated warns about the generated columns that no sink can compute. Their values are copied.
func (s *Source) checkGenerated(table *record.Table) (problems []*fault.Problem) {
	for _, column := range table.Columns {
		if column.Zoned {
			problems = append(problems, fault.New(s.Where, "%s.%s is generated in the time zone of each writer, so it is copied as an "+
				"ordinary column", table, column.Name).WithFix("make it a generated column on the sink at cut-over").AsWarning())
		}
	}
	return problems
}

func (s *Source) needsLockTables(name record.TableName) *fault.Problem {
	return fault.New(s.Where, "the import must lock %s for a moment to find its position, and the account may not", name).
		WithFix("GRANT LOCK TABLES ON %s.* TO %s;", ddl.Quote(name.DB), s.Account)
}

func (s *Source) checkSelection(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if db := s.selection.Database; db != "" {
		defaults, err := s.databaseDefaults(ctx)
		if err != nil {
			return append(problems, fault.From(s.Where, err))
		}
		if _, exists := defaults[db]; !exists {
			return append(problems, fault.New(s.Where, "there is no database %s, or the account may not see it", db).
				WithFix("check the name in the URL, or GRANT SELECT ON %s.* TO %s;", ddl.Quote(db), s.Account))
		}
	}
	for _, pattern := range s.selection.Include {
		if !slices.ContainsFunc(plan.Tables, func(t *record.Table) bool { return s.selection.Matches(pattern, t.TableName) }) {
			problem := fault.New(s.Where, "source.tables has %q, which matches no table that the account can see", pattern).
				WithFix("check the spelling, source.exclude and the account's SELECT privilege")
			problem.Warning = len(plan.Tables) > 0 || strings.ContainsAny(pattern, "*?[")
			problems = append(problems, problem)
		}
	}
	return problems
}

// checkLeftBehind warns about the triggers, views, sequences, routines and events, which are not copied. The binlog
// already contains the rows that triggers and routines wrote.
func (s *Source) checkLeftBehind(ctx context.Context) []*fault.Problem {
	const unknownTable = 1109
	var objects []string
	for _, kind := range []struct{ label, table, db, name, where string }{
		{"triggers on", "triggers", "event_object_schema", "event_object_table", ""},
		{"views", "views", "table_schema", "table_name", ""},
		{"sequences", "tables", "table_schema", "table_name", "table_type = 'SEQUENCE' AND "},
		{"routines", "routines", "routine_schema", "routine_name", ""},
		{"events", "events", "event_schema", "event_name", ""},
	} {
		names, err := s.list(ctx, "SELECT DISTINCT "+kind.db+", "+kind.name+" FROM information_schema."+kind.table+" WHERE "+kind.where, kind.db)
		if err != nil && !conn.Is(err, unknownTable) { // not every OceanBase has events
			return []*fault.Problem{fault.From(s.Where, err).AsWarning()}
		}
		var texts []string
		for _, name := range names {
			texts = append(texts, name.String())
		}
		if len(texts) > 0 {
			objects = append(objects, kind.label+" "+excerpt(strings.Join(texts, ", ")))
		}
	}
	if len(objects) == 0 {
		return nil
	}
	return []*fault.Problem{fault.New(s.Where, "these are not copied: %s", strings.Join(objects, "; ")).
		WithFix("nothing for now: the rows that they write are copied, and `millrace cutover` brings or lists them if the application moves").AsWarning()}
}
