// Package iceberg keeps Iceberg tables (format version 2) that hold a source's current rows.
//
// Package warehousesink buffers a change log, and drives each flush through three steps:
//
//  1. Stage writes the new rows as data files, and lists the keys that were added and removed in a key file.
//  2. The store commits the checkpoint, with the names of those files, to a table of its own.
//  3. Publish looks the keys up in an index, and commits the data files and the position deletes as one snapshot of each table.
//
// A restart repeats step 3. Positions are found only then, against the very snapshot that the commit replaces. Positions that
// were found in step 1 would miss their rows if another engine compacted the table in between.
package iceberg

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/parquet-go/parquet-go/compress"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/lib/units"
	"millrace/internal/record"
)

// lake is a catalog's tables, as one task sees them. It implements warehousesink.Target.
type lake struct {
	connector.SinkConfig
	options
	catalog *lakeCatalog
	store   *store
	// indexDir has a folder for each table's key index.
	indexDir string

	mu     sync.Mutex
	tables map[string]*lakeTable
	upkeep *upkeep
}

// options are those of the URL that do not depend on the catalog.
type options struct {
	codec       compress.Codec
	copyOnWrite bool
	retention   time.Duration
}

// optionNames lists the URL's options that parseOptions reads.
var optionNames = []string{"compression", "deletes", "retention"}

// Open prepares a sink. It creates no table.
func Open(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	catalog, url, err := openCatalog(ctx, config)
	if err != nil {
		return connector.Sink{}, err
	}
	chosen, err := parseOptions(catalog.where, url)
	if err != nil {
		catalog.close()
		return connector.Sink{}, err
	}
	return newLake(config, catalog, chosen).sink()
}

func parseOptions(where string, url endpoint.URL) (options, error) {
	compression, deletes := cmp.Or(url.Query.Get("compression"), "zstd"), cmp.Or(url.Query.Get("deletes"), "merge-on-read")
	retention, err := units.ParseDuration(cmp.Or(url.Query.Get("retention"), "1h"))
	switch {
	case parquetfile.Codecs[compression] == nil:
		return options{}, fault.New(where, "the URL has compression=%s", compression).WithFix("use zstd, snappy, gzip or none")
	case deletes != "merge-on-read" && deletes != "copy-on-write":
		return options{}, fault.New(where, "the URL has deletes=%s", deletes).WithFix("use merge-on-read or copy-on-write")
	case err != nil || retention < time.Second:
		return options{}, fault.New(where, "the URL has retention=%s", url.Query.Get("retention")).
			WithFix("give a duration of a second or more, such as 30m or 7d")
	}
	return options{codec: parquetfile.Codecs[compression], copyOnWrite: deletes == "copy-on-write", retention: retention}, nil
}

func newLake(config connector.SinkConfig, catalog *lakeCatalog, chosen options) *lake {
	config.Warehouse.CurrentRows = false // the sink derives them from the change log itself, also for a table with no key
	indexDir := filepath.Join(cmp.Or(config.CacheDir, config.SpoolDir, os.TempDir()), "key-index")
	return &lake{
		SinkConfig: config, options: chosen, catalog: catalog, indexDir: indexDir, tables: map[string]*lakeTable{},
		store: &store{catalog: catalog, id: catalog.checkpointID(config.Key()), indexDir: indexDir},
	}
}

func (l *lake) sink() (connector.Sink, error) {
	sink, err := warehousesink.New(l.SinkConfig, l.catalog.where, l, l.store)
	if err != nil {
		return sink, err
	}
	l.Metrics.SetUpkeep()
	if l.keepsLog() {
		sink.Schemas = logSchemas{sink.Schemas, l}
	} else {
		sink.Schemas, sink.Inspector = rowSchemas{l}, inspector{sink.Inspector, l}
		sink.Auditor, sink.Identifier, sink.Writer = l, l, repairWriter{sink.Writer}
		sink.AtomicReloads = true
	}
	sink.NarrowDecimals = true // Iceberg's decimals have up to 38 digits
	return sink, nil
}

// keepsLog reports whether the tables hold the change log instead of the current rows.
func (l *lake) keepsLog() bool { return l.Warehouse.ChangeLogChosen }

// table returns the one handle of a source table's Iceberg table, which need not exist.
func (l *lake) table(source record.TableName) *lakeTable {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := l.Name(source)
	if l.tables[name] == nil {
		l.tables[name] = newLakeTable(l, source)
	}
	return l.tables[name]
}

// workMemory is how many bytes a sort of keys, or a rewrite of files, may hold.
func (l *lake) workMemory() int64 { return min(l.Settings.Get().MemoryBound/8, 64<<20) }
