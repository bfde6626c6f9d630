package sink

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/connector/mysql/server"
	"millrace/internal/connector/sqlsink"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// thread is one row of the process list. Without PROCESS, the list holds only the account's own.
type thread struct {
	id, user, db, state, statement string
	seconds                        float64
	own                            bool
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
	threads, err := s.threads(ctx)
	if err != nil {
		return probe, s.server.Wrap("list connections", err)
	}
	probe.DDL = s.runningDDL(threads)
	if probe.Lock = s.lockWait(ctx, threads, probe.DDL); probe.Lock.Table == "" && probe.Lock.Waiters > 0 && len(tables) > 0 {
		probe.Lock.Table = tables[0]
	}
	// Describing a table could wait behind the same lock.
	if probe.Lock.Waiters == 0 && probe.DDL.Table == "" {
		probe.Scan, err = s.findScan(ctx, tables)
	}
	return probe, err
}

func (s *Sink) threads(ctx context.Context) ([]thread, error) {
	own, err := s.pool.holders(ctx, s.Owner())
	if err != nil {
		return nil, err
	}
	rows, err := s.server.Query(ctx, "SELECT id, user, db, state, LEFT(info, 400), time FROM information_schema.processlist "+
		"WHERE command IN ('Query', 'Execute', 'Sleep') AND id <> CONNECTION_ID() ORDER BY time DESC")
	threads := make([]thread, len(rows))
	for i, row := range rows {
		threads[i] = thread{id: row[0], user: row[1], db: row[2], state: row[3], statement: row[4], own: slices.Contains(own, row[0])}
		threads[i].seconds, _ = strconv.ParseFloat(row[5], 64)
	}
	return threads, err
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

func (s *Sink) runningDDL(threads []thread) metrics.DDL {
	for _, t := range threads {
		session := s.server.Session()
		session.Database = t.db
		text := t.statement
		if rest, found := strings.CutPrefix(strings.ToUpper(text), "OPTIMIZE TABLE"); found {
			text = "TRUNCATE" + text[len(text)-len(rest):] // to have its table's name read
		}
		statement := ddl.Classify(text, session)
		if statement.Kind != ddl.Schema {
			continue
		}
		for _, name := range statement.Tables {
			if label, written := s.label(name); written || t.own {
				return metrics.DDL{Table: label, Statement: outline(t.statement), Connection: t.id, Own: t.own, Seconds: t.seconds}
			}
		}
	}
	return metrics.DDL{}
}

func outline(statement string) string { return sqlsink.Outline(statement, `'"`) }

// lockWait finds who holds the task's writes up. Each query may be refused, and then the next one knows less.
func (s *Sink) lockWait(ctx context.Context, threads []thread, running metrics.DDL) (lock metrics.Lock) {
	transactions, _ := s.server.Query(ctx, "SELECT trx_mysql_thread_id, trx_state FROM information_schema.innodb_trx ORDER BY trx_started")
	var rowWaiters, tableWaiters []string
	for _, t := range threads {
		onRow := slices.ContainsFunc(transactions, func(trx []string) bool { return trx[0] == t.id && trx[1] == "LOCK WAIT" })
		switch {
		case t.own && strings.HasPrefix(t.state, "Waiting for") && strings.HasSuffix(t.state, "lock"):
			tableWaiters = append(tableWaiters, t.id)
		case t.own && onRow:
			rowWaiters = append(rowWaiters, t.id)
		default:
			continue
		}
		lock.Waiters, lock.Seconds = lock.Waiters+1, max(lock.Seconds, t.seconds)
	}
	if lock.Waiters == 0 {
		return lock
	}

	holders, exact := s.lockHolders(ctx, rowWaiters, tableWaiters)
	if !exact {
		holders = s.likelyHolders(threads, transactions)
	}
	for _, holder := range holders {
		i := slices.IndexFunc(threads, func(t thread) bool { return t.id == holder.id })
		if holder.id == running.Connection || i >= 0 && threads[i].own {
			continue
		}
		if lock.Connection, lock.Doing = holder.id, "not visible to this account"; holder.table.Name != "" {
			lock.Table, _ = s.label(holder.table)
		}
		if i >= 0 {
			lock.User, lock.Doing = threads[i].user, doing(threads[i], transactions)
		}
		return lock
	}
	if len(tableWaiters) == 0 || running.Table != "" {
		return metrics.Lock{} // the workers wait for each other, or for the DDL
	}
	return lock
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

type lockHolder struct {
	id    string
	table record.TableName
}

// lockHolders asks the server who holds what the waiters want. MariaDB does not say that of table locks.
func (s *Sink) lockHolders(ctx context.Context, rowWaiters, tableWaiters []string) (holders []lockHolder, exact bool) {
	const threadsOf = " JOIN performance_schema.threads w ON w.thread_id = %s JOIN performance_schema.threads h ON h.thread_id = %s " +
		"WHERE w.processlist_id IN (%s)"
	var query string
	switch {
	case s.server.Flavor == server.MariaDB && len(tableWaiters) > 0:
		return nil, false
	case s.server.Flavor == server.MariaDB:
		query = "SELECT DISTINCT h.trx_mysql_thread_id, '', '' FROM information_schema.innodb_lock_waits l " +
			"JOIN information_schema.innodb_trx w ON w.trx_id = l.requesting_trx_id " +
			"JOIN information_schema.innodb_trx h ON h.trx_id = l.blocking_trx_id " +
			"WHERE h.trx_state <> 'LOCK WAIT' AND w.trx_mysql_thread_id IN (" + strings.Join(rowWaiters, ",") + ")"
	case len(tableWaiters) > 0:
		query = "SELECT h.processlist_id, g.object_schema, g.object_name FROM performance_schema.metadata_locks p " +
			"JOIN performance_schema.metadata_locks g ON g.object_type = p.object_type AND g.object_schema <=> p.object_schema " +
			"AND g.object_name <=> p.object_name AND p.lock_status = 'PENDING' AND g.lock_status = 'GRANTED'" +
			fmt.Sprintf(threadsOf, "p.owner_thread_id", "g.owner_thread_id", strings.Join(tableWaiters, ",")) +
			" ORDER BY g.lock_type = 'SHARED_READ', h.processlist_time DESC"
	default:
		query = "SELECT DISTINCT h.processlist_id, '', '' FROM performance_schema.data_lock_waits l" +
			fmt.Sprintf(threadsOf, "l.requesting_thread_id", "l.blocking_thread_id", strings.Join(rowWaiters, ","))
	}
	rows, err := s.server.Query(ctx, query)
	for _, row := range rows {
		holders = append(holders, lockHolder{id: row[0], table: record.TableName{DB: row[1], Name: row[2]}})
	}
	// With performance_schema off, its tables are there but empty.
	return holders, err == nil && (s.server.Flavor == server.MariaDB || s.server.Variable("performance_schema") == "ON")
}

// likelyHolders lists open transactions, oldest first, then the one connection that uses the sink's database.
func (s *Sink) likelyHolders(threads []thread, transactions [][]string) (holders []lockHolder) {
	for _, trx := range transactions {
		if trx[1] != "LOCK WAIT" {
			holders = append(holders, lockHolder{id: trx[0]})
		}
	}
	inDatabase := slices.DeleteFunc(slices.Clone(threads), func(t thread) bool {
		return t.own || t.db == "" || t.db != s.dialect.database || strings.HasPrefix(t.state, "Waiting for")
	})
	if len(inDatabase) == 1 {
		holders = append(holders, lockHolder{id: inDatabase[0].id})
	}
	return holders
}

// findScan looks among the slowest tables for one whose changed rows no index finds.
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
		theirs, err := s.server.Describe(ctx, s.dialect.name(table.TableName))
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
