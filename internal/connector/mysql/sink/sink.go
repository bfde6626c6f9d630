// Package sink writes to MySQL, MariaDB and OceanBase, as a dialect of the SQL writer.
package sink

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/reload"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

const (
	// raiseWait is how many seconds the previous owner's writes get to finish before its connections are killed.
	raiseWait = "1"
	// raiseIdle is the wait_timeout, in seconds, of the connection that raises the epoch.
	raiseIdle = "10"
	// evictedEpochs is how many earlier owners evict looks for, in case an owner died before it had evicted its predecessor.
	evictedEpochs = 3
)

// Sink is one open server.
type Sink struct {
	*sqlsink.Writer
	server     *conn.Server
	dialect    dialect
	pool       *pool
	keys       keyWatch
	inspection inspection
	// loadable holds, by *record.Table, whether LOAD DATA can fill its sink table.
	loadable sync.Map
	// tables maps a source's *record.Table to its *writtenTable.
	tables sync.Map
	// surveyed maps the name of each table whose reload has yet to end to its earlier schemas.
	surveyed sync.Map
	// hashing lets one writer at a time hash a table's key.
	hashing sync.Mutex
	// fixedTimestamps is set if the account may not set timestampDefaults, as on MySQL 5.7 without SUPER.
	fixedTimestamps bool
}

// Open connects to a sink.
func Open(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	srv, err := conn.Open(ctx, "sink", config.URL)
	if err != nil {
		return connector.Sink{}, err
	}
	target, err := surveyTarget(ctx, srv)
	if err != nil {
		return connector.Sink{}, errors.Join(err, srv.Close())
	}
	key := config.Key() + "/" + srv.URL.Path
	s := &Sink{server: srv, dialect: dialect{Target: target, escapesZeros: srv.OceanBase, database: srv.Fold(srv.URL.Path), bookkeeping: srv.Fold(config.Bookkeeping), styles: new(sync.Map)}}
	s.pool = newPool(srv, config.Bookkeeping, key)
	s.keys.sink, s.fixedTimestamps = s, !maySet(ctx, srv, timestampDefaults+"=DEFAULT")
	s.dialect.ImplicitTimestamps = s.fixedTimestamps && srv.Variable(timestampDefaults) == "OFF"
	if srv.Variable(checkSwitch) != "" {
		s.pool.checks = &checkSorter{sink: s, sourceTables: config.SourceTables}
	}
	if srv.OceanBase {
		s.pool.gates = &gates{table: s.dialect.BookkeepingTable("gates"), task: string(conn.AppendString(nil, key))}
	}
	s.Writer = &sqlsink.Writer{
		ScansWait: true, CachesPlans: srv.OceanBase, Keys: &s.keys, Evictor: s,
		Env: config.Env, Dialect: s.dialect, Pool: s.pool, Where: srv.Where, Key: key,
	}
	if !srv.OceanBase {
		s.Shortcuts = shortcuts{s}
	}
	sink := connector.NewSink(s)
	sink.Namer, sink.Shaper, sink.Eraser, sink.ColumnChecker, sink.Identifier, sink.Auditor = s, s, s, s, s, s
	sink.Prober, sink.CutoverSink, sink.Accommodator, sink.DryRuns = s, s, s, true
	return reload.Add(sink, s, s.Env, s.Key), nil
}

// forgetTables drops what is cached about the sink's tables, which are about to change.
func (s *Sink) forgetTables() {
	s.ForgetLayouts()
	s.keys.guards.Clear()
	s.loadable.Clear()
	s.tables.Clear()
}

// Close closes the sink's connections.
func (s *Sink) Close() error { return errors.Join(s.pool.close(), s.server.Close()) }

// Acquire implements connector.Store.
func (s *Sink) Acquire(ctx context.Context, previous int64) (int64, error) {
	if err := s.checkWritable(ctx); err != nil {
		return 0, err
	}
	var more []string
	if s.pool.gates != nil {
		more = []string{"gates"} // bookkeeping that was created under a mysql:// URL has no gates table
	}
	for {
		current, err := s.Predecessor(ctx, previous, s.createBookkeeping, more...)
		if err != nil {
			return 0, err
		}
		if s.pool.gates != nil {
			s.pool.gates.raisingTo = current + 1
		}
		epoch, err := s.Raise(ctx, current)
		blocked := conn.Is(err, conn.LockWaitTimeout)
		if errors.Is(err, sqlsink.ErrOutrun) {
			continue
		} else if err != nil && !blocked {
			return epoch, err
		}
		// A frozen owner may have the epoch's row locked, and a dead owner's DDL may still be running.
		if s.pool.gates != nil {
			err = s.outwait(ctx, blocked)
		} else {
			err = s.evict(ctx, current)
		}
		if err != nil || !blocked {
			return epoch, err
		}
	}
}

func (s *Sink) createBookkeeping(ctx context.Context) error {
	statements := sqlsink.BookkeepingSchema(s.dialect, sqlsink.BookkeepingTypes{
		Name: "VARBINARY(512)", Text: "LONGTEXT CHARACTER SET utf8mb4", Bytes: "LONGBLOB", Options: " ENGINE=InnoDB",
	})
	if s.pool.gates != nil {
		statements = append([]string{s.pool.gates.schema()}, statements...)
	}
	return s.createInBookkeeping(ctx, statements...)
}

func (s *Sink) createInBookkeeping(ctx context.Context, statements ...string) error {
	for _, statement := range append([]string{"CREATE DATABASE IF NOT EXISTS " + ddl.Quote(s.dialect.bookkeeping)}, statements...) {
		if _, err := s.server.DB.ExecContext(ctx, statement); err != nil {
			return s.server.Wrap("create the bookkeeping tables", err)
		}
	}
	return nil
}

// evict ends the connections of the owners up to the given epoch, and waits until they are gone.
func (s *Sink) evict(ctx context.Context, last int64) error {
	for epoch := last; epoch > max(0, last-evictedEpochs); {
		holders, err := s.pool.holders(ctx, epoch)
		if err != nil {
			return s.server.Wrap("look for the last owner's connections", err)
		}
		if len(holders) == 0 {
			epoch--
			continue
		}
		for _, id := range holders {
			_, err := s.server.DB.ExecContext(ctx, "KILL CONNECTION "+id)
			if conn.Number(err) != 0 && !conn.Is(err, conn.NoSuchThread) {
				kill, _ := s.server.HowToKill(id)
				return fault.New(s.Where, "connection %s belongs to an earlier run of this task, and cannot be ended: %v", id, err).
					WithFix("%s;", kill)
			}
		}
		if err := limit.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// Forget implements connector.Store.
func (s *Sink) Forget(ctx context.Context) error {
	if err := s.Writer.Forget(ctx, s.Acquire); err != nil || s.Partition != "" {
		return err
	}
	return s.forgetWritable(ctx)
}

// databaseFor returns the sink database to which a source database is written.
func (d dialect) databaseFor(source string) string {
	if source == connector.StagingDB {
		return d.bookkeeping
	}
	return cmp.Or(d.database, source)
}
