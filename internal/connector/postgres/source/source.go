// Package source reads PostgreSQL: its tables in full, and their changes through pgoutput.
//
// The WAL carries no DDL, and the catalog shows only the current schema. So schema changes are tracked by table OIDs and
// column numbers, and a table is imported again after any change that those cannot explain.
package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgxpool"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// oldestVersion is the first that can publish a partitioned table.
const oldestVersion = 130000

// Source is one open database.
type Source struct {
	*conn.Server
	config    connector.SourceConfig
	selection connector.Selection
	// copiedBefore has the tables that the checkpoint had when the source was opened.
	copiedBefore map[record.TableName]bool
	// name is the name of the task's slot and publication. It needs no quotes.
	name string
	// catalog describes tables, including how each is published.
	catalog *catalog.Reader
	// readers is the pool for reading rows. Its queries fail if row-level security would hide rows.
	readers *pgxpool.Pool
	shared  sharedSnapshot
	// expected holds the OIDs of the tables that are about to be copied.
	expected sync.Map
	// replConn stays open after a stream ends, to confirm the checkpoint that is saved afterwards.
	replConn *replicationConn

	// confirmed is the LSN before which the task needs no WAL. flushed is the end of the WAL at the last probe.
	confirmed, flushed atomic.Uint64
	// mayConfirm is set once the server's WAL has proved to be the WAL that was read before. Advancing the slot of a restored
	// server would hide the restore from the next run.
	mayConfirm  atomic.Bool
	clock       connector.ServerClock
	lastReading logReading
}

// Open connects to a source.
func Open(ctx context.Context, config connector.SourceConfig) (connector.Source, error) {
	srv, err := conn.Open(ctx, "source", config.URL)
	if err != nil {
		return connector.Source{}, err
	}
	s := &Source{Server: srv, config: config, name: slotName(config.Task, srv.Database), selection: connector.Selection{
		Database: srv.Schema, Include: config.Include, Exclude: config.Exclude, Reserved: []string{"information_schema", config.Bookkeeping},
	}}
	qualified := slices.ContainsFunc(config.Include, func(pattern string) bool { return strings.Contains(pattern, ".") })
	if srv.Schema == "*" {
		s.selection.Database = ""
	} else if srv.Schema == "" && !qualified {
		s.selection.Database = "public"
	}
	var stored []*record.Table
	if srv.Version < oldestVersion {
		err = fault.New(s.Where, "the server is PostgreSQL %d, and millrace reads 13 or later", srv.Version/10000).WithFix("upgrade it")
	} else if stored, err = s.openCatalog(ctx); err == nil {
		s.readers, err = srv.Pool(map[string]string{"row_security": "off", "max_parallel_workers_per_gather": "0"})
	}
	if err != nil {
		srv.Close()
		return connector.Source{}, err
	}
	if s.isImportOnly(stored) {
		return s.withoutLog(), nil
	}
	if config.LogStore != nil {
		s.attachStore(stored)
	}
	source := connector.NewSource(s)
	source.Confirmer, source.SlotOwner, source.TimelineChecker, source.Prober, source.Browser = s, s, s, s, s.Browse()
	source.EncodedReader, source.CutoverSource, source.OldRowChecker = s, s, s
	source.RenameFinder, source.StreamsBeside = s, config.LogStore != nil
	return source, nil
}

// openCatalog returns the schemas in the task's checkpoint.
func (s *Source) openCatalog(ctx context.Context) (stored []*record.Table, err error) {
	// The session's own lc_monetary is C, so the database's is brought back for this one statement.
	rows, err := s.Query(ctx, `SELECT scale((length(set_config(name, reset_val, true)) * 0)::money::numeric) FROM pg_settings WHERE name = 'lc_monetary'`)
	if err != nil {
		return nil, s.Wrap("read the currency", err)
	}
	s.catalog = &catalog.Reader{Publication: s.name, Version: s.Version, MoneyScale: int(wholeNumber(rows[0][0]))}
	if s.config.Stored != nil {
		stored, err = s.config.Stored(ctx)
		s.catalog.KeepStoredTypes(stored)
	}
	s.copiedBefore = map[record.TableName]bool{}
	for _, table := range stored {
		s.copiedBefore[table.TableName] = true
	}
	return stored, err
}

// Close closes the source's connections.
func (s *Source) Close() error {
	s.closeReplicationConn()
	s.shared.retire()
	s.Server.Close()
	return nil
}

// Selection returns the task's tables as patterns.
func (s *Source) Selection() connector.Selection { return s.selection }

// PartialImages is false: only an update that leaves a TOASTed value alone has a partial image.
func (s *Source) PartialImages() bool { return false }

func (s *Source) retention(name record.TableName) connector.Retention {
	if s.config.Retention == nil {
		return connector.Retention{}
	}
	return s.config.Retention(name)
}

// Tables lists the selected tables. A partitioned table stands for its partitions.
func (s *Source) Tables(ctx context.Context) ([]record.TableName, error) {
	names, _, err := s.selected(ctx, s.DB)
	return names, err
}

const listTables = `SELECT n.nspname, c.relname, c.oid, ` + inExtension + ` FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_' ORDER BY 1, 2`

func (s *Source) selected(ctx context.Context, on conn.Querier) (names []record.TableName, oids []uint32, err error) {
	rows, err := conn.Query(ctx, on, listTables)
	for _, row := range rows {
		if name := (record.TableName{DB: row[0], Name: row[1]}); s.selection.Has(name) && (row[3] != "t" || s.wantsFromExtension(name)) {
			names, oids = append(names, name), append(oids, uint32(wholeNumber(row[2])))
		}
	}
	return names, oids, s.Wrap("list tables", err)
}

// relations describes the selected tables.
func (s *Source) relations(ctx context.Context, on conn.Querier) ([]*catalog.Relation, error) {
	_, oids, err := s.selected(ctx, on)
	if err != nil {
		return nil, err
	}
	found, err := s.catalog.Relations(ctx, on, oids...)
	// A table may have been renamed between the two statements.
	return slices.DeleteFunc(found, func(r *catalog.Relation) bool { return !s.selection.Has(r.Table.TableName) }), s.Wrap("describe tables", err)
}

// Describe implements connector.Catalog.
func (s *Source) Describe(ctx context.Context, name record.TableName) (*record.Table, error) {
	found, err := s.catalog.Named(ctx, s.DB, name)
	if len(found) == 0 {
		return nil, s.Wrap("describe "+name.String(), err)
	}
	return found[0].Table, nil
}

// Now returns the end of the log.
func (s *Source) Now(ctx context.Context) (record.Offset, error) {
	// The server sends only what it has flushed, and a commit makes it flush.
	rows, err := s.Query(ctx, "SELECT lsn, CASE WHEN pg_current_wal_flush_lsn() < lsn THEN txid_current() END FROM pg_current_wal_insert_lsn() lsn")
	if err != nil {
		return record.Offset{}, s.Wrap("read the end of the log", err)
	}
	return record.Offset{Txn: lsnOf(rows[0][0])}, nil
}

// wholeNumber reads an integer that the server printed. NULL is 0.
func wholeNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// lsnOf reads an LSN that the server printed. NULL is 0.
func lsnOf(text string) uint64 {
	lsn, _ := pglogrepl.ParseLSN(text)
	return uint64(lsn)
}

func quoteName(name record.TableName) string { return conn.Quote(name.DB, name.Name) }

// ownRows names a table with its partitions, but without the tables that inherit from it.
func ownRows(name record.TableName, partitioned bool) string {
	if partitioned {
		return quoteName(name)
	}
	return "ONLY " + quoteName(name)
}

func schemaMoved(name record.TableName) error {
	return fmt.Errorf("%s: %w", name, connector.ErrSchemaMoved)
}
