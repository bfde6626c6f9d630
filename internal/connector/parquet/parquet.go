// Package parquet writes tables as folders of Parquet files, on a disk or in an object store, and keeps the task's checkpoint beside them.
//
// A file gets its name in a table's folder only after a checkpoint that lists it has been committed, so a reader
// sees no row that a restart would write again.
package parquet

import (
	"cmp"
	"context"
	"path/filepath"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

// Open prepares a sink. It creates no file or folder.
func Open(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	target, err := newTarget(ctx, config)
	if err != nil {
		return connector.Sink{}, err
	}
	sink, err := warehousesink.New(config, target.where, target, target.store)
	sink.NarrowDecimals = true // Parquet readers take decimals of up to 38 digits
	return sink, err
}

func newTarget(ctx context.Context, config connector.SinkConfig) (*target, error) {
	url, err := endpoint.Folder.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	t := &target{Env: config.Env, manyDatabases: config.ManyDatabases}
	if url.Store == "" {
		err = t.useDisk(url)
	} else {
		err = t.useObjects(ctx, url, config.SpoolDir)
	}
	if err != nil {
		return nil, err
	}
	compression := cmp.Or(url.Query.Get("compression"), "zstd")
	t.codec = parquetfile.Codecs[compression]
	if t.codec == nil {
		t.Close()
		return nil, fault.New(t.where, "the URL has compression=%s", compression).WithFix("use zstd, snappy, gzip or none")
	}
	home := filepath.Join(t.root, bookkeeping, taskFolder(config.Key()))
	t.staging = staging{t.storage, filepath.Join(home, "staging")}
	t.store = &store{journal: journal{t.storage, t.where, filepath.Join(home, "checkpoint")}}
	return t, nil
}

func (t *target) useDisk(url endpoint.URL) (err error) {
	t.where = "sink " + url.Path
	if err := url.AllowOptions(t.where, "compression"); err != nil {
		return err
	}
	t.storage = newDisk(t.where)
	t.root, err = filepath.Abs(url.Path)
	return diskError(t.where, "find the folder", err)
}

func (t *target) useObjects(ctx context.Context, url endpoint.URL, spoolDir string) error {
	t.where, t.root = "sink "+objectstore.Location(url), url.Path
	address, err := objectstore.Parse(t.where, url, "compression")
	if err != nil {
		return err
	}
	bucket, err := objectstore.Open(ctx, t.where, address, spoolDir)
	t.storage = objects{bucket, t.root}
	return err
}
