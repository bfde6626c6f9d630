package sink

import (
	"context"
	"slices"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/record"
)

const inspectWait = time.Second

// ProbeSink implements connector.SinkProber. Hologres does not show its locks, and gives only the round trip.
func (s *Sink) ProbeSink(ctx context.Context, tables []string, deep bool) (probe metrics.SinkProbe, err error) {
	conn, err := s.server.DB.Acquire(ctx)
	if err == nil {
		sent := time.Now()
		err = conn.Ping(ctx)
		probe.RoundTrip = time.Since(sent).Seconds()
		conn.Release()
	}
	if err != nil || !deep || s.server.Hologres {
		return probe, s.server.Wrap("ping", err)
	}
	all, err := s.backends(ctx, tables)
	if err != nil {
		return probe, s.server.Wrap("list backends and locks", err)
	}
	probe.DDL = all.runningDDL()
	probe.Lock, probe.Locked = all.lockWait(probe.DDL), all.lockedTables()
	for _, b := range all {
		if b.writes != "" {
			probe.Running = append(probe.Running, b.writes)
		}
	}
	if probe.Running != nil {
		tables = probe.Running
	}
	// Inspecting a table waits behind a lock on it, even one that is taken only now.
	if probe.Lock.Waiters == 0 && !slices.ContainsFunc(all, func(b *backend) bool { return b.bars != "" }) {
		bounded, cancel := context.WithTimeout(ctx, inspectWait)
		defer cancel()
		probe.Scan, err = s.findScan(bounded, tables)
		if bounded.Err() != nil {
			err = ctx.Err()
		}
	}
	return probe, err
}

// findScan looks among the slowest tables for a table with no index by which to find changed rows.
func (s *Sink) findScan(ctx context.Context, labels []string) (metrics.Scan, error) {
	for table, searched := range s.Written() {
		key := table.Key()
		if !slices.Contains(labels, table.String()) || key == nil && !searched {
			continue
		}
		theirs, err := s.inspect(ctx, table.TableName)
		if err != nil {
			return metrics.Scan{}, err
		}
		if theirs != nil && !slices.ContainsFunc(theirs.indexes, func(index heldIndex) bool { return findsRows(index, table) }) {
			if fix := s.addIndex(table, theirs.partitioned); fix != "" {
				return metrics.Scan{Table: table.String(), Fix: fix}, nil
			}
		}
	}
	return metrics.Scan{}, nil
}

func findsRows(index heldIndex, table *record.Table) bool {
	if index.partial || len(index.columns) == 0 {
		return false
	}
	first, key := table.ColumnIndex(index.columns[0]), table.Key()
	return first >= 0 && (key == nil || slices.Contains(key, first))
}

// addIndex returns the statement that gives the sink's table the source's key, or failing that some index.
// It returns "" for a table in which no index could serve.
func (s *Sink) addIndex(table *record.Table, partitioned bool) string {
	create, columns := "CREATE UNIQUE INDEX", table.Key()
	if columns == nil || partitioned {
		create = "CREATE INDEX" // a partitioned table's unique indexes must hold its partition key
	}
	if !partitioned {
		create += " CONCURRENTLY"
	}
	if columns == nil {
		c := slices.IndexFunc(table.Columns, func(c record.Column) bool { return equalMeansIdentical(&c) })
		if c < 0 {
			return ""
		}
		columns = []int{c}
	}
	return create + " ON " + s.dialect.Table(table.TableName) + " (" + join(columns, func(c int) string { return quotedName(&table.Columns[c]) }) + ");"
}
