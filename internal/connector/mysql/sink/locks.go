package sink

// A diagnosis advises ending the connection that it names. So a connection is named only where the server says that it
// holds a lock in the way of the task's writes. An old transaction, or a session in the same database, is no proof.

import (
	"context"
	"errors"
	"slices"

	"millrace/internal/connector/mysql/conn"
	"millrace/internal/record"
)

// noConnection owns a lock whose connection has gone, as that of a prepared XA transaction.
const noConnection = "0"

// waitGraph holds, by a connection's id, the connections that it waits for.
type waitGraph map[string][]string

// behind returns every connection that the waiter waits for, directly or through others, nearest first.
func (g waitGraph) behind(waiter string) []string {
	chain := []string{waiter}
	for i := 0; i < len(chain); i++ {
		for _, id := range g[chain[i]] {
			if !slices.Contains(chain, id) {
				chain = append(chain, id)
			}
		}
	}
	return chain[1:]
}

// transactions returns the connection and the state of each open transaction, as far as the account may see them.
func (s *Sink) transactions(ctx context.Context) (rows [][]string) {
	if s.server.OceanBase {
		rows, _ = s.server.QueryViews(ctx, "SELECT DISTINCT p.id, IF(l.block = 1, 'LOCK WAIT', 'RUNNING') FROM {}LOCKS l JOIN {}PROCESSLIST p USING (trans_id)")
	} else {
		rows, _ = s.server.Query(ctx, "SELECT trx_mysql_thread_id, trx_state FROM information_schema.innodb_trx")
	}
	return rows
}

// addRowWaits adds the waits for row locks to the graph. It returns false if the server does not show them.
func (s *Sink) addRowWaits(ctx context.Context, graph waitGraph) bool {
	rows, err := s.rowWaits(ctx)
	for _, row := range rows {
		graph[row[0]] = append(graph[row[0]], row[1])
	}
	return err == nil
}

// rowWaits returns pairs of a waiting connection and the one that it waits for.
func (s *Sink) rowWaits(ctx context.Context) ([][]string, error) {
	if s.server.OceanBase { // id1 is the holder's transaction, in a wait for a row or for a whole transaction
		return s.server.QueryViews(ctx, "SELECT DISTINCT w.id, COALESCE(h.id, 0) FROM {}LOCKS l JOIN {}PROCESSLIST w USING (trans_id) "+
			"LEFT JOIN {}PROCESSLIST h ON h.trans_id = l.id1 WHERE l.block = 1 AND (l.type = 'TX' OR l.type = 'TR' AND h.id IS NOT NULL)")
	}
	waits, waiter, holder := "information_schema.innodb_lock_waits", "requesting_trx_id", "blocking_trx_id"
	if s.server.Flavor == conn.MySQL && s.server.Version >= 80000 {
		// The join uses transaction ids. This table's thread ids name the thread that created the lock record, which
		// need not own the lock.
		waits, waiter, holder = "performance_schema.data_lock_waits", "requesting_engine_transaction_id", "blocking_engine_transaction_id"
		if s.server.Variable("performance_schema") != "ON" {
			return nil, errors.ErrUnsupported
		}
	}
	// MariaDB gives the id 0 to every transaction that has not written, so an id may stand for several.
	return s.server.Query(ctx, "SELECT w.trx_mysql_thread_id, IF(COUNT(DISTINCT h.trx_mysql_thread_id) = 1, MIN(h.trx_mysql_thread_id), 0) "+
		"FROM "+waits+" l JOIN information_schema.innodb_trx w ON w.trx_id = l."+waiter+" AND w.trx_state = 'LOCK WAIT' "+
		"JOIN information_schema.innodb_trx h ON h.trx_id = l."+holder+" AND h.trx_lock_structs > 0 GROUP BY w.trx_mysql_thread_id, h.trx_id")
}

// metadataLock is a lock that a connection holds or waits for.
type metadataLock struct {
	connection, kind, mode string
	object                 record.TableName
	pending                bool
}

// modeBlockers maps the mode of a lock request to the modes that block it. EXCLUSIVE conflicts with every mode.
var modeBlockers = map[string][]string{
	"SHARED_READ":           {"SHARED_NO_READ_WRITE"},
	"SHARED_WRITE":          {"SHARED_READ_ONLY", "SHARED_NO_WRITE", "SHARED_NO_READ_WRITE"},
	"SHARED_WRITE_LOW_PRIO": {"SHARED_READ_ONLY", "SHARED_NO_WRITE", "SHARED_NO_READ_WRITE"},
	"SHARED_UPGRADABLE":     {"SHARED_UPGRADABLE", "SHARED_NO_WRITE", "SHARED_NO_READ_WRITE"},
	"SHARED_READ_ONLY":      {"SHARED_WRITE", "SHARED_WRITE_LOW_PRIO", "SHARED_NO_READ_WRITE"},
	"SHARED_NO_WRITE":       {"SHARED_WRITE", "SHARED_WRITE_LOW_PRIO", "SHARED_UPGRADABLE", "SHARED_NO_WRITE", "SHARED_NO_READ_WRITE"},
	"SHARED_NO_READ_WRITE": {"SHARED_READ", "SHARED_WRITE", "SHARED_WRITE_LOW_PRIO", "SHARED_UPGRADABLE", "SHARED_READ_ONLY",
		"SHARED_NO_WRITE", "SHARED_NO_READ_WRITE"},
	// These are FLUSH TABLES WITH READ LOCK, on MySQL and on MariaDB.
	"INTENTION_EXCLUSIVE": {"SHARED"},
	"SHARED":              {"INTENTION_EXCLUSIVE"},
	"BACKUP_TRANS_DML":    {"BACKUP_FTWRL1", "BACKUP_FTWRL2"},
	"BACKUP_DDL":          {"BACKUP_FTWRL1", "BACKUP_FTWRL2"},
	"BACKUP_COMMIT":       {"BACKUP_FTWRL2", "BACKUP_WAIT_COMMIT"},
}

func (l metadataLock) blocks(request metadataLock) bool {
	if l.connection == request.connection || l.kind != request.kind || l.object != request.object {
		return false
	}
	// A pending request blocks others only if it would shut writers out, because only such a request has priority.
	if l.pending && (request.mode == "EXCLUSIVE" || !slices.Contains([]string{"SHARED", "SHARED_NO_WRITE", "SHARED_NO_READ_WRITE", "EXCLUSIVE"}, l.mode)) {
		return false
	}
	return l.mode == "EXCLUSIVE" || request.mode == "EXCLUSIVE" || slices.Contains(modeBlockers[request.mode], l.mode)
}

func (g waitGraph) addMetadataWaits(locks []metadataLock) {
	for _, request := range locks {
		if !request.pending {
			continue
		}
		// A granted lock is the real cause. Pending requests with priority count only if no granted lock blocks the
		// request.
		for _, pending := range []bool{false, true} {
			for _, lock := range locks {
				if lock.pending == pending && lock.blocks(request) {
					g[request.connection] = append(g[request.connection], lock.connection)
				}
			}
			if len(g[request.connection]) > 0 {
				break
			}
		}
	}
}

// metadataLocks returns nothing where the server does not list them, or not to this account.
func (s *Sink) metadataLocks(ctx context.Context, threads []thread) (locks []metadataLock) {
	if s.server.OceanBase {
		return nil
	}
	rows, _ := s.server.Query(ctx, "SELECT COALESCE(t.processlist_id, 0), l.object_type, l.lock_type, l.object_schema, l.object_name, l.lock_status "+
		"FROM performance_schema.metadata_locks l JOIN performance_schema.threads t ON t.thread_id = l.owner_thread_id "+
		"WHERE l.lock_status IN ('GRANTED', 'PENDING') ORDER BY t.processlist_time DESC")
	if len(rows) == 0 && s.server.Flavor == conn.MariaDB {
		// The metadata_lock_info plugin lists only the locks that are held. What a write waits for follows from its
		// statement.
		rows, _ = s.server.Query(ctx, "SELECT thread_id, 'TABLE', SUBSTRING(lock_mode, 5), table_schema, table_name, 'GRANTED' "+
			"FROM information_schema.metadata_lock_info WHERE lock_type = 'Table metadata lock'")
		for _, t := range threads {
			if table := s.TableIn(t.statement); table != nil && t.own && t.state == "Waiting for table metadata lock" {
				locks = append(locks, metadataLock{connection: t.id, kind: "TABLE", mode: "SHARED_WRITE", object: s.dialect.name(table.TableName), pending: true})
			}
		}
	}
	for _, row := range rows {
		locks = append(locks, metadataLock{
			connection: row[0], kind: row[1], mode: row[2], object: record.TableName{DB: row[3], Name: row[4]}, pending: row[5] == "PENDING",
		})
	}
	return locks
}

// howToFindHolder is the advice for a lock whose holder the task cannot name.
func (s *Sink) howToFindHolder(onTable bool) string {
	switch {
	case s.server.OceanBase:
		return "read oceanbase.GV$OB_LOCKS, as the task does if it has PROCESS and SELECT on oceanbase"
	case s.server.Flavor == conn.MariaDB && onTable:
		return "run INSTALL SONAME 'metadata_lock_info' and read information_schema.metadata_lock_info, or look for LOCK TABLES and backups"
	case s.server.Flavor == conn.MariaDB:
		return "read information_schema.innodb_locks and innodb_trx, and XA RECOVER"
	case onTable:
		return "read performance_schema.metadata_locks, as the task does if it has PROCESS and SELECT on performance_schema"
	default:
		return "read sys.innodb_lock_waits and XA RECOVER; the task needs SELECT on performance_schema to name a holder"
	}
}
