// Package source reads MySQL, MariaDB and OceanBase: their tables in full, and their row binlog.
package source

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Source is one open server.
type Source struct {
	*conn.Server
	config    connector.SourceConfig
	selection connector.Selection
	// seesThreads is set on MySQL if the account may see other connections' threads.
	seesThreads bool
	// applied is the value for token.Applied, read when the source was opened.
	applied *string
	// readerID is the server id of the source's own stream, whose sender holds senderLock.
	readerID    uint32
	senderLock  string
	collations  map[uint16]collation
	clock       connector.ServerClock
	lastReading logReading
}

// Open connects to a source.
func Open(ctx context.Context, config connector.SourceConfig) (connector.Source, error) {
	s, err := open(ctx, config)
	if err != nil {
		return connector.Source{}, err
	}
	if s.lacksLog(ctx) {
		return s.withoutLog(), nil
	}
	source := connector.NewSource(s)
	source.Prober, source.Browser, source.CutoverSource, source.Profiler, source.LogsCascades = s, s.Browse(), s, s, s.LogsCascades()
	source.Log, source.GTIDLog, source.Collator, source.StreamsBeside = outsideLog{s}, s, s, true
	if config.LogStore != nil {
		source.Confirmer = s
		s.attachStore()
	}
	return source, nil
}

func open(ctx context.Context, config connector.SourceConfig) (*Source, error) {
	srv, err := conn.Open(ctx, "source", config.URL)
	if err != nil {
		return nil, err
	}
	s := &Source{Server: srv, config: config, selection: connector.Selection{
		Database: srv.Fold(srv.URL.Path), Include: config.Include, Exclude: config.Exclude, IgnoreCase: srv.FoldsNames(),
		Reserved: []string{"mysql", "sys", "information_schema", "performance_schema", srv.Fold(config.Bookkeeping)},
	}}
	if srv.OceanBase {
		s.selection.Reserved = append(s.selection.Reserved, oceanBaseDatabases...)
	}
	srv.Pin()
	// The user's server id belongs to the connection that is always there: the Store's, or else the task's own.
	if config.LogStore == nil && config.Lane == 0 {
		s.readerID = config.ServerID
	}
	s.senderLock = senderLock(config.Task, srv.URL.Path, config.Lane, s.readerID)
	s.readerID = cmp.Or(s.readerID, randomServerID())
	if s.Flavor == conn.MySQL && !s.OceanBase {
		_, err := s.Query(ctx, "SELECT COUNT(*) FROM information_schema.innodb_trx")
		if err := s.Wrap("list transactions", err); fault.IsTransient(err) {
			s.Close()
			return nil, err
		}
		s.seesThreads = err == nil
	}
	if !s.logsWhatItApplies() {
		applied, err := s.readApplied(ctx)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.applied = &applied
	}
	return s, nil
}

// randomServerID returns an id far above those that people pick, since the server disconnects a binlog reader when another
// reader connects with the same id.
func randomServerID() uint32 { return 1<<30 + rand.Uint32N(1<<30) }

// Close closes the source's connections.
func (s *Source) Close() error { return s.Server.Close() }

// Selection returns the task's tables as patterns.
func (s *Source) Selection() connector.Selection { return s.selection }

// PartialImages reports whether the server logs partial row images by default.
func (s *Source) PartialImages() bool {
	return !s.OceanBase && s.Variable("binlog_row_image") != "FULL"
}

// Tables lists the selected tables.
func (s *Source) Tables(ctx context.Context) ([]record.TableName, error) {
	return s.list(ctx, "SELECT table_schema, table_name FROM information_schema.tables "+
		"WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND ", "table_schema")
}

// list runs a query that returns database and object names, after adding a condition on dbColumn. It returns the selected
// names.
func (s *Source) list(ctx context.Context, query, dbColumn string) ([]record.TableName, error) {
	condition := "TRUE"
	if s.selection.Database != "" {
		condition = dbColumn + " = " + string(conn.AppendString(nil, s.selection.Database))
	}
	rows, err := s.Query(ctx, query+condition)
	if err != nil {
		return nil, s.Wrap("list tables", err)
	}
	var names []record.TableName
	for _, row := range rows {
		if name := (record.TableName{DB: row[0], Name: row[1]}); s.selection.Has(name) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, record.TableName.Compare)
	return names, nil
}

// Estimate returns the server's estimate of a table's row count.
func (s *Source) Estimate(ctx context.Context, table *record.Table) (int64, error) {
	rows, err := s.Query(ctx, "SELECT table_rows FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
		table.DB, table.Name)
	if err != nil || len(rows) == 0 {
		return 0, s.Wrap("estimate "+table.String(), err)
	}
	estimate, _ := strconv.ParseInt(rows[0][0], 10, 64) // NULL when the engine cannot tell
	return estimate, nil
}

func (s *Source) databaseDefaults(ctx context.Context) (map[string]string, error) {
	rows, err := s.Query(ctx, "SELECT schema_name, default_collation_name FROM information_schema.schemata")
	defaults := map[string]string{}
	for _, row := range rows {
		if s.selection.HasDatabase(row[0]) {
			defaults[row[0]] = row[1]
		}
	}
	return defaults, s.Wrap("list databases", err)
}

// origin identifies the server to which a checkpoint's binlog files and positions refer.
func (s *Source) origin() string {
	identity := s.Variable(s.IdentityVariable())
	if s.Flavor == conn.MariaDB {
		return "server_id " + identity
	}
	return identity
}

func (s *Source) logStatus(ctx context.Context) ([]string, error) {
	statement := "SHOW MASTER STATUS"
	if s.OceanBase {
		rows, err := s.askService(ctx, statement, 2)
		if err != nil {
			return nil, err
		}
		return rows[0], nil
	}
	if s.Flavor == conn.MySQL && s.Version >= 80200 {
		statement = "SHOW BINARY LOG STATUS"
	}
	rows, err := s.Query(ctx, statement)
	switch {
	case conn.Is(err, conn.PrivilegeNeeded):
		return nil, fault.New(s.Where, "the account may not see the binlog's position").
			WithFix("GRANT REPLICATION CLIENT ON *.* TO %s;", s.Account)
	case err != nil:
		return nil, s.Wrap("read the binlog's position", err)
	case len(rows) == 0:
		return nil, fault.New(s.Where, "log_bin is OFF, and millrace needs the binlog").
			WithFix("%s", s.logBinFix())
	}
	return rows[0], nil
}

// end returns the place where the server will log its next transaction.
func (s *Source) end(ctx context.Context) (place, error) {
	status, err := s.logStatus(ctx)
	if err != nil {
		return place{}, err
	}
	return parsePlace(status[0], status[1])
}

// Now returns the end of the log.
func (s *Source) Now(ctx context.Context) (record.Offset, error) {
	end, err := s.presentEnd(ctx)
	return end.offset(), err
}

func (s *Source) logFiles(ctx context.Context) ([]string, error) {
	rows, err := s.logSizes(ctx)
	files := make([]string, len(rows))
	for i, row := range rows {
		files[i] = row[0]
	}
	return files, err
}

// logSizes returns each file's name and size.
func (s *Source) logSizes(ctx context.Context) ([][]string, error) {
	const statement = "SHOW BINARY LOGS"
	if s.OceanBase {
		return s.askService(ctx, statement, 2)
	}
	rows, err := s.Query(ctx, statement)
	return rows, s.Wrap("list the binlog's files", err)
}

type collation struct{ name, charset string }

// collation looks up a collation id from the binlog. The id 0 means that none was logged, and gives the zero collation.
func (s *Source) collation(ctx context.Context, id uint16) (collation, error) {
	if s.collations == nil {
		query := "SELECT id, collation_name, character_set_name FROM information_schema.collations"
		if s.Flavor == conn.MariaDB && s.Version >= 101001 {
			query = "SELECT id, full_collation_name, character_set_name FROM information_schema.collation_character_set_applicability"
		}
		rows, err := s.Query(ctx, query)
		if err != nil {
			return collation{}, s.Wrap("list collations", err)
		}
		s.collations = map[uint16]collation{0: {}}
		for _, row := range rows {
			if n, err := strconv.ParseUint(row[0], 10, 16); err == nil {
				s.collations[uint16(n)] = collation{name: row[1], charset: row[2]}
			}
		}
	}
	found, known := s.collations[id]
	// OceanBase's binlog service writes fixed collation ids, which the server itself may not have.
	if !known && !s.OceanBase {
		return found, fmt.Errorf("%s: the binlog names collation %d, which the server does not have", s.Where, id)
	}
	return found, nil
}
