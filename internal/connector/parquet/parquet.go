// Package parquet writes tables as folders of Parquet files, and keeps the task's checkpoint beside them.
//
// A file gets its name in a table's folder only after a checkpoint that lists it has been committed, so a reader
// sees no row that a restart would write again.
package parquet

import (
	"cmp"
	"context"
	"path/filepath"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

// Open prepares a sink. It creates no file or folder.
func Open(_ context.Context, config connector.SinkConfig) (connector.Sink, error) {
	target, err := newTarget(config)
	if err != nil {
		return connector.Sink{}, err
	}
	sink, err := warehousesink.New(config, target.where, target, target.store)
	sink.NarrowDecimals = true // Parquet readers take decimals of up to 38 digits
	return sink, err
}

func newTarget(config connector.SinkConfig) (*target, error) {
	url, err := endpoint.File.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	where := "sink " + url.Path
	if err := url.AllowOptions(where, "compression"); err != nil {
		return nil, err
	}
	compression := cmp.Or(url.Query.Get("compression"), "zstd")
	if parquetfile.Codecs[compression] == nil {
		return nil, fault.New(where, "the URL has compression=%s", compression).WithFix("use zstd, snappy, gzip or none")
	}
	root, err := filepath.Abs(url.Path)
	if err != nil {
		return nil, diskError(where, "find the folder", err)
	}
	home := filepath.Join(root, bookkeeping, taskFolder(config.Key()))
	t := &target{
		Env: config.Env, where: where, root: root, manyDatabases: config.ManyDatabases,
		codec: parquetfile.Codecs[compression], staging: newStaging(filepath.Join(home, "staging")),
	}
	t.store = &store{journal: journal{where: where, folder: filepath.Join(home, "checkpoint")}, settle: t.staging.settle}
	return t, nil
}
