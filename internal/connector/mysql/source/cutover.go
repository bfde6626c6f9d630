package source

import (
	"context"
	"slices"
	"strings"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/connector/mysql/objects"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

// WriterRules implements connector.CutoverSource. It reads SHOW CREATE TABLE, because information_schema caches the
// AUTO_INCREMENT counter for a day.
func (s *Source) WriterRules(ctx context.Context, name record.TableName) (rules connector.WriterRules, err error) {
	table, err := s.Describe(ctx, name)
	if table == nil {
		return rules, err
	}
	if c := slices.IndexFunc(table.Columns, func(c record.Column) bool { return c.AutoIncrement }); c >= 0 {
		rules.Counter = table.Columns[c].Name
	}
	rows, err := s.Query(ctx, "SHOW CREATE TABLE "+conn.QuoteTable(name))
	if err == nil {
		rules.NextID, err = ddl.Counter(rows[0][1])
	}
	if err == nil {
		rules.Stamped, rules.Checks, err = ddl.WriteRules(s.Portable(rows[0][1]), table, s.Session())
	}
	return rules, s.Wrap("describe "+name.String(), err)
}

// OpenWriters implements connector.CutoverSource. A read lock waits for exactly the transactions that have written to the tables.
func (s *Source) OpenWriters(ctx context.Context, tables []record.TableName) (writers []string, _ error) {
	var locks []string
	for _, name := range tables {
		locks = append(locks, conn.QuoteTable(name)+" READ")
	}
	if locks == nil {
		return nil, nil
	} else if s.OceanBase { // it may accept a table lock, and lock nothing
		return s.lastingLockHolders(ctx, tables)
	}
	session, err := s.DB.Conn(ctx)
	if err != nil {
		return nil, s.Wrap("connect", err)
	}
	defer sqlconn.Discard(session) // which unlocks
	if _, err = session.ExecContext(ctx, "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1"); err == nil {
		_, err = session.ExecContext(ctx, "LOCK TABLES "+strings.Join(locks, ", "))
	}
	switch {
	case conn.Is(err, conn.LockWaitTimeout, conn.Deadlock):
		return []string{"a connection"}, nil
	case conn.Is(err, conn.DatabaseDenied, conn.TableDenied):
		return nil, fault.New(s.Where, "the account cannot tell whether a transaction is still open, and the cut-over would lose its rows").
			WithFix("GRANT LOCK TABLES ON %s.* TO %s;", ddl.Quote(tables[0].DB), s.Account).AsRefusal()
	default:
		return nil, s.Wrap("look for open transactions", err)
	}
}

// lastingLockHolders is OpenWriters for OceanBase. Its view of locks is no snapshot, and may show a short transaction without its
// table locks, so a transaction counts only if it shows twice. The rows of one that ends in between are compared like any others.
func (s *Source) lastingLockHolders(ctx context.Context, tables []record.TableName) (writers []string, _ error) {
	first, err := s.lockHolders(ctx, tables)
	if len(first) == 0 {
		return nil, err
	}
	if err := limit.Sleep(ctx, time.Second); err != nil {
		return nil, err
	}
	second, err := s.lockHolders(ctx, tables)
	for transaction, writer := range second {
		if first[transaction] != "" {
			writers = append(writers, writer)
		}
	}
	return writers, err
}

// lockHolders describes, by their ids, the transactions that may have written to the tables.
// A write holds a table lock (TM) on its tablet until the transaction ends. A
// transaction with locks is passed over only if its table locks all name other objects, since older versions do not name them.
func (s *Source) lockHolders(ctx context.Context, tables []record.TableName) (map[string]string, error) {
	locks, err := s.QueryViews(ctx, "SELECT DISTINCT l.trans_id, p.id, l.type = 'TM', IF(l.type = 'TM', l.id3, NULL) "+
		"FROM {}LOCKS l LEFT JOIN {}PROCESSLIST p USING (trans_id)")
	var ours map[string]bool
	if len(locks) > 0 {
		ours, err = s.objectIDs(ctx, tables)
	}
	if conn.Is(err, conn.DatabaseDenied, conn.TableDenied) {
		return nil, fault.New(s.Where, "the account cannot tell whether a transaction is still open, and the cut-over would lose its rows").
			WithFix("GRANT SELECT ON oceanbase.* TO %s;", s.Account).AsRefusal()
	} else if err != nil {
		return nil, s.Wrap("look for open transactions", err)
	}
	elsewhere := map[string]bool{}
	for _, lock := range locks {
		transaction, onTable, object := lock[0], lock[2] == "1", lock[3]
		if soFar, seen := elsewhere[transaction]; onTable && (soFar || !seen) {
			elsewhere[transaction] = object != "" && !ours[object]
		}
	}
	writers := map[string]string{}
	for _, lock := range locks {
		switch transaction, connection := lock[0], lock[1]; {
		case elsewhere[transaction]:
		case connection != "":
			writers[transaction] = "connection " + connection
		default:
			writers[transaction] = "transaction " + transaction
		}
	}
	return writers, nil
}

// objectIDs returns the ids by which OceanBase's locks name the tables, their partitions and their tablets.
func (s *Source) objectIDs(ctx context.Context, tables []record.TableName) (map[string]bool, error) {
	rows, err := s.Query(ctx, "SELECT owner, object_name, object_id, data_object_id FROM oceanbase.DBA_OBJECTS WHERE object_type LIKE 'TABLE%'")
	if err != nil {
		return nil, err
	}
	byName := map[record.TableName][]string{}
	for _, row := range rows {
		name := record.TableName{DB: s.Fold(row[0]), Name: s.Fold(row[1])}
		byName[name] = append(byName[name], row[2:]...)
	}
	ids := map[string]bool{}
	for _, name := range tables {
		found := byName[record.TableName{DB: s.Fold(name.DB), Name: s.Fold(name.Name)}]
		if found == nil {
			return nil, fault.New(s.Where, "oceanbase.DBA_OBJECTS does not list %s, so millrace cannot tell whether a transaction has written to it", name).
				WithFix("end the application's connections, catch up, verify, and run the script that plain `millrace cutover` prints").AsRefusal()
		}
		for _, id := range found {
			ids[id] = true
		}
	}
	return ids, nil
}

// Objects implements connector.CutoverSource.
func (s *Source) Objects(ctx context.Context) (connector.Objects, error) {
	tables, err := s.Tables(ctx)
	if err != nil {
		return connector.Objects{}, err
	}
	var databases []string
	for _, table := range tables {
		databases = append(databases, table.DB)
	}
	return objects.Read(ctx, s.Server, slices.Compact(databases))
}
