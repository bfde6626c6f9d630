package sink

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// Every account sees all locks, and each backend's user. Another user's state and query take pg_read_all_stats.
const (
	backendsQuery = `SELECT pid, usename, state, left(query, 400), extract(epoch FROM clock_timestamp() - query_start),
		CASE WHEN pid IN (SELECT pid FROM pg_locks WHERE NOT granted) THEN array_to_string(pg_blocking_pids(pid), ' ') END,
		pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = $1),
		usename = session_user AND application_name = current_setting('application_name')
		FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() ORDER BY query_start`
	tableLocksQuery = `SELECT l.pid, n.nspname, c.relname, l.mode, NOT l.granted OR l.locktype = 'tuple'
		FROM pg_locks l JOIN pg_class c ON c.oid = coalesce(pg_partition_root(l.relation), l.relation) JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p') AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())`
	// preparedPID stands for a prepared transaction among those that block.
	preparedPID = "0"
	// stringQuotes are the characters that open a string literal, plain or dollar-quoted.
	stringQuotes = "'$"
)

var (
	ddlVerb = regexp.MustCompile(`(?i)(^|;|\*/)\s*(ALTER|CREATE|DROP|TRUNCATE|REINDEX|CLUSTER|VACUUM)\b`)
	// writeBlockers are the table locks that keep writes out.
	writeBlockers = []string{"ShareLock", "ShareRowExclusiveLock", "ExclusiveLock", "AccessExclusiveLock"}
)

type backend struct {
	pid, user, query string
	// state is empty where the account may not see it.
	state     string
	seconds   float64
	blockedBy []string
	own       bool
	// wants is the table that the backend waits for. bars is a table on which it holds or awaits a lock that blocks
	// writes, and mode is that lock's mode.
	wants, bars, mode string
	// writes is the table of the statement that one of the task's own backends is running. A wait for another transaction's
	// new row has no wants.
	writes string
}

type backends []*backend

// backends lists the database's connections. writing has the labels of the tables whose writes are slow.
func (s *Sink) backends(ctx context.Context, writing []string) (all backends, err error) {
	rows, err := s.server.Query(ctx, backendsQuery, s.pool.lock)
	if err != nil {
		return nil, err
	}
	query := tableLocksQuery
	if s.server.Version < 120000 {
		query = strings.Replace(query, "pg_partition_root(l.relation)", "NULL", 1)
	}
	locks, err := s.server.Query(ctx, query)
	labels := map[record.TableName]string{}
	// A table's first write, and a reload, may wait for a lock before the table counts as written.
	for _, label := range writing {
		db, name, _ := strings.Cut(label, ".")
		labels[s.dialect.name(record.TableName{DB: db, Name: name})] = label
	}
	for table := range s.Written() {
		labels[s.dialect.name(table.TableName)] = table.String()
	}
	for _, row := range rows {
		b := &backend{pid: row[0], user: row[1], state: row[2], query: row[3], blockedBy: strings.Fields(row[5]), own: row[6] == "t"}
		b.seconds, _ = strconv.ParseFloat(row[4], 64) // NULL where the account may not see it
		for _, lock := range locks {
			name := record.TableName{DB: lock[1], Name: lock[2]}
			label, written := labels[name]
			if lock[0] != b.pid || !written && (!b.own || name.DB == s.dialect.bookkeeping) {
				continue
			}
			if label = cmp.Or(label, name.String()); lock[4] == "t" {
				// A writer may wait for a table as it prepares a statement, before it has taken the fence's lock.
				b.wants, b.own = label, b.own || row[7] == "t"
			}
			if slices.Contains(writeBlockers, lock[3]) {
				b.bars, b.mode = label, lock[3]
			}
		}
		if b.own && b.state == "active" {
			if table := s.TableIn(b.query); table != nil {
				b.writes = table.String()
			}
		}
		all = append(all, b)
	}
	return all, err
}

func (all backends) runningDDL() metrics.DDL {
	for _, b := range all {
		if b.bars != "" && b.state == "active" && ddlVerb.MatchString(b.query) {
			return metrics.DDL{
				Table: b.bars, Statement: sqlsink.Outline(b.query, stringQuotes), Connection: b.pid, Own: b.own, Seconds: b.seconds,
				Cancel: "SELECT pg_cancel_backend(" + b.pid + ")",
			}
		}
	}
	return metrics.DDL{}
}

func (all backends) lockedTables() (tables []string) {
	for _, b := range all {
		ours := func(pid string) bool {
			return slices.ContainsFunc(all, func(other *backend) bool { return other.pid == pid && other.own })
		}
		if b.own && b.wants != "" && slices.ContainsFunc(b.blockedBy, func(pid string) bool { return !ours(pid) }) {
			tables = append(tables, b.wants)
		}
	}
	return tables
}

// lockWait finds the backend that blocks the task's writes. The result is empty when they wait for each other, or for
// the DDL.
func (all backends) lockWait(running metrics.DDL) (lock metrics.Lock) {
	var holder *backend
	for _, b := range all {
		if !b.own || len(b.blockedBy) == 0 {
			continue
		}
		lock.Waiters, lock.Seconds = lock.Waiters+1, max(lock.Seconds, b.seconds)
		for _, head := range all.heads(b) {
			if holder == nil && !head.own && head.pid != running.Connection {
				holder, lock.Table = head, cmp.Or(b.wants, b.writes, head.bars)
			}
		}
	}
	if holder == nil {
		return metrics.Lock{}
	}
	lock.Connection, lock.User, lock.Doing = holder.pid, cmp.Or(holder.user, "unknown"), holder.doing()
	lock.End = "SELECT pg_terminate_backend(" + holder.pid + ")"
	if holder.pid == preparedPID {
		lock.End = "COMMIT PREPARED or ROLLBACK PREPARED with its name from pg_prepared_xacts"
	}
	return lock
}

// heads follows a backend's chain of waits, and returns the blockers that are not blocked themselves.
func (all backends) heads(waiter *backend) (heads backends) {
	seen := map[string]bool{waiter.pid: true}
	for queue := slices.Clone(waiter.blockedBy); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if seen[pid] {
			continue
		}
		seen[pid] = true
		b := &backend{pid: pid}
		if i := slices.IndexFunc(all, func(b *backend) bool { return b.pid == pid }); i >= 0 {
			b = all[i]
		}
		if queue = append(queue, b.blockedBy...); len(b.blockedBy) == 0 {
			heads = append(heads, b)
		}
	}
	return heads
}

func (b *backend) doing() string {
	const hidden = "its state shows only to a member of pg_read_all_stats"
	switch {
	case b.pid == preparedPID:
		return "a prepared transaction"
	case b.state == "" && b.mode != "":
		return "holding the table's " + b.mode + ", as DDL does; " + hidden
	case b.state == "":
		return hidden
	case strings.HasPrefix(b.state, "idle in"):
		return "idle in a transaction"
	case b.state == "idle":
		return "idle, holding an advisory lock"
	default:
		return sqlsink.Outline(b.query, stringQuotes)
	}
}
