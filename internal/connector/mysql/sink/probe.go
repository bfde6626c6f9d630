package sink

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// thread is one row of the process list. Without PROCESS, the list holds only the account's own.
type thread struct {
	id, user, db, state, statement string
	seconds                        float64
	own                            bool
	// reads is the table that a reload's query waits to read.
	reads string
}

// ProbeSink implements connector.SinkProber.
func (s *Sink) ProbeSink(ctx context.Context, tables []string, deep bool) (probe metrics.SinkProbe, err error) {
	conn, err := s.server.DB.Conn(ctx)
	if err == nil {
		sent := time.Now()
		err = conn.PingContext(ctx)
		probe.RoundTrip = time.Since(sent).Seconds()
		conn.Close()
	}
	if err != nil || !deep {
		return probe, s.server.Wrap("ping", err)
	}
	threads, err := s.threads(ctx, tables)
	if err != nil {
		return probe, s.server.Wrap("list connections", err)
	}
	probe.Lock, probe.DDL, probe.Locked = s.findBlockers(ctx, threads)
	if probe.Lock.Connection != "" {
		probe.Lock.End, _ = s.server.HowToKill(probe.Lock.Connection)
	}
	if probe.DDL.Connection != "" {
		_, probe.DDL.Cancel = s.server.HowToKill(probe.DDL.Connection)
	}
	probe.Running = s.runningTables(threads, time.Duration(probe.RoundTrip*float64(time.Second)))
	if probe.Running != nil {
		tables = probe.Running
	}
	// Describing a table could wait behind the same lock.
	if probe.Lock.Waiters == 0 && probe.DDL.Table == "" {
		probe.Scan, err = s.findScan(ctx, tables)
	}
	return probe, err
}

// runningTables returns the table of each statement that the task's connections are running.
func (s *Sink) runningTables(threads []thread, roundTrip time.Duration) (tables []string) {
	for _, t := range threads {
		if !t.own || t.statement == "" {
			continue
		}
		if table := s.TableIn(t.statement); table != nil {
			tables = append(tables, table.String())
		} else if !s.isHousekeeping(t.statement) && s.ddlOf(t).Table == "" {
			s.pool.watch.roundTrip.Store(max(1, int64(roundTrip)))
			return s.pool.watch.running()
		}
	}
	return tables
}

// isHousekeeping reports whether a statement is one that the task sends around its writes.
func (s *Sink) isHousekeeping(statement string) bool {
	verbs := []string{"COMMIT", "ROLLBACK", "DO ", "SET sql_mode", "SET unique_checks", "SELECT GET_LOCK", "SELECT @@"}
	return strings.Contains(statement, ddl.Quote(s.dialect.bookkeeping)) ||
		slices.ContainsFunc(verbs, func(verb string) bool { return strings.HasPrefix(statement, verb) })
}

// threads returns the process list. writing has the labels of the tables whose writes are slow.
func (s *Sink) threads(ctx context.Context, writing []string) ([]thread, error) {
	own, err := s.pool.holders(ctx, s.Owner())
	if err != nil {
		return nil, err
	}
	rows, err := s.server.Query(ctx, "SELECT id, user, db, state, LEFT(CAST(info AS BINARY), 400), time, "+
		"IF(user = SUBSTRING_INDEX(USER(), '@', 1), SUBSTRING(CAST(info AS BINARY), LOCATE(' FROM ', CAST(info AS BINARY)), 400), '') "+
		"FROM information_schema.processlist "+
		"WHERE command IN ('Query', 'Execute', 'Sleep') AND id <> CONNECTION_ID() ORDER BY time DESC")
	threads := make([]thread, len(rows))
	for i, row := range rows {
		threads[i] = thread{id: row[0], user: row[1], db: row[2], state: row[3], statement: strings.ToValidUTF8(row[4], "?"), own: slices.Contains(own, row[0])}
		threads[i].seconds, _ = strconv.ParseFloat(row[5], 64)
		// A reload compares the sink's rows over connections that have no lock by which to know them.
		if t := &threads[i]; !t.own && t.waitsForTable() && strings.HasPrefix(t.statement, "SELECT ") {
			t.reads = s.tableAfterFrom(row[6], writing)
			t.own = t.reads != ""
		}
	}
	return threads, err
}

// tableAfterFrom returns the label of the table with which a FROM clause starts, or "" if that is none of the given ones.
func (s *Sink) tableAfterFrom(clause string, labels []string) string {
	for _, label := range labels {
		db, name, _ := strings.Cut(label, ".")
		if strings.HasPrefix(clause, " FROM "+s.dialect.Table(record.TableName{DB: db, Name: name})) {
			return label
		}
	}
	return ""
}

// label returns the source's name for a sink table that the task has written.
func (s *Sink) label(sinkName record.TableName) (string, bool) {
	for table := range s.Written() {
		if s.dialect.name(table.TableName) == sinkName {
			return table.String(), true
		}
	}
	return sinkName.String(), false
}

// ddlOf returns the DDL that a thread runs on a table of the task, if any.
func (s *Sink) ddlOf(t thread) metrics.DDL {
	session := s.server.Session()
	session.Database = t.db
	text := t.statement
	if rest, found := strings.CutPrefix(strings.ToUpper(text), "OPTIMIZE TABLE"); found {
		text = "TRUNCATE" + text[len(text)-len(rest):] // to have its table's name read
	}
	if statement := ddl.Classify(text, session); statement.Kind == ddl.Schema {
		for _, name := range statement.Tables {
			if label, written := s.label(name); written || t.own {
				return metrics.DDL{Table: label, Statement: outline(t.statement), Connection: t.id, Own: t.own, Seconds: t.seconds}
			}
		}
	}
	return metrics.DDL{}
}

func outline(statement string) string { return sqlsink.Outline(statement, `'"`) }

func (t thread) waitsForTable() bool {
	return strings.HasPrefix(t.state, "Waiting for") && strings.HasSuffix(t.state, "lock")
}

// findBlockers finds the lock and the DDL that block the task's writes, and all tables that are blocked. If the server refuses a
// query, the result has less detail.
func (s *Sink) findBlockers(ctx context.Context, threads []thread) (lock metrics.Lock, running metrics.DDL, locked []string) {
	transactions := s.transactions(ctx)
	var waiters []thread
	var statements []metrics.DDL
	for _, t := range threads {
		onRow := slices.ContainsFunc(transactions, func(trx []string) bool { return trx[0] == t.id && trx[1] == "LOCK WAIT" })
		if t.own && (onRow || t.waitsForTable()) {
			waiters = append(waiters, t)
			lock.Waiters, lock.Seconds = lock.Waiters+1, max(lock.Seconds, t.seconds)
		}
		if statement := s.ddlOf(t); statement.Own && !running.Own {
			running = statement
		} else if statement.Table != "" {
			statements = append(statements, statement)
		}
	}
	if len(waiters) == 0 {
		return lock, running, nil
	}

	graph := waitGraph{}
	knowsRows := s.addRowWaits(ctx, graph)
	graph.addMetadataWaits(s.metadataLocks(ctx, threads))
	for _, waiter := range waiters {
		chain, table := graph.behind(waiter.id), cmp.Or(waiter.reads, s.ddlOf(waiter).Table)
		if written := s.TableIn(waiter.statement); written != nil {
			table = written.String()
		}
		foreign := func(id string) bool {
			return !slices.ContainsFunc(threads, func(t thread) bool { return t.id == id && t.own })
		}
		if blockers := graph[waiter.id]; table != "" && (len(blockers) == 0 || slices.ContainsFunc(blockers, foreign)) {
			locked = append(locked, table)
		}
		// If the server names no blocker, a DDL is in the way if a write waits for the metadata of its table.
		inTheWay := func(statement metrics.DDL) bool {
			return slices.Contains(chain, statement.Connection) || len(chain) == 0 && statement.Table == table &&
				statement.Connection != waiter.id && waiter.state == "Waiting for table metadata lock"
		}
		if i := slices.IndexFunc(statements, inTheWay); i >= 0 && running.Table == "" {
			running = statements[i]
		}
		unexplained := len(chain) == 0 && (waiter.waitsForTable() || !knowsRows) && (running.Table == "" || !inTheWay(running))
		if lock.Connection == "" && (unexplained || slices.Contains(chain, noConnection)) {
			lock.Table, lock.Find = table, s.howToFindHolder(waiter.waitsForTable())
		}
		for _, id := range chain {
			i := slices.IndexFunc(threads, func(t thread) bool { return t.id == id })
			if lock.Connection != "" || len(graph[id]) > 0 || id == noConnection || id == running.Connection || i >= 0 && threads[i].own {
				continue
			}
			lock.Table, lock.Find, lock.Connection, lock.Doing = table, "", id, "not visible to this account"
			if i >= 0 {
				lock.User, lock.Doing = threads[i].user, doing(threads[i], transactions)
			}
		}
	}
	if lock.Connection == "" && lock.Find == "" {
		return metrics.Lock{}, running, locked // the workers wait for each other, or for the DDL
	}
	return lock, running, locked
}

func doing(t thread, transactions [][]string) string {
	switch {
	case t.statement != "":
		return outline(t.statement)
	case slices.ContainsFunc(transactions, func(trx []string) bool { return trx[0] == t.id }):
		return "idle in a transaction"
	default:
		return "idle, holding a table lock"
	}
}

// findScan looks among the slowest tables for a table with no index by which to find changed rows.
func (s *Sink) findScan(ctx context.Context, labels []string) (metrics.Scan, error) {
	for table, searched := range s.Written() {
		if !slices.Contains(labels, table.String()) {
			continue
		}
		want := table.KeyIndex()
		if want != nil {
			if _, present := s.keys.Guard(table); !present {
				if err := s.keys.Recheck(ctx, table); err != nil {
					return metrics.Scan{}, err
				}
			}
		} else if !searched {
			continue
		}
		theirs, err := s.describe(ctx, table)
		if err != nil || theirs == nil {
			return metrics.Scan{}, err
		}
		if want != nil && indexOn(theirs, want, false) == nil || want == nil && len(theirs.Indexes) == 0 {
			return metrics.Scan{Table: table.String(), Fix: s.addIndex(table)}, nil
		}
	}
	return metrics.Scan{}, nil
}

// addIndex returns the statement that gives the sink's table the source's key, or failing that some index.
func (s *Sink) addIndex(table *record.Table) string {
	kind, index := "INDEX", table.KeyIndex()
	switch {
	case index != nil && index.Primary:
		kind = "PRIMARY KEY"
	case index != nil:
		kind = "UNIQUE KEY"
	case len(table.Indexes) > 0:
		index = &table.Indexes[0]
	default:
		index = &record.Index{Parts: []record.IndexPart{{Column: table.Columns[0].Name}}}
	}
	var parts []string
	for _, part := range index.Parts {
		text := ddl.Quote(part.Column)
		if part.Prefix > 0 {
			text += "(" + strconv.Itoa(part.Prefix) + ")"
		}
		parts = append(parts, text)
	}
	return "ALTER TABLE " + s.dialect.Table(table.TableName) + " ADD " + kind + " (" + strings.Join(parts, ", ") + ");"
}
