package parquet

import (
	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Driver serves Parquet files in a folder or an object store, as a sink.
var Driver = connector.Driver{
	Title: "Parquet files", Example: "s3://bucket/prefix",
	Schemes: []string{"parquet"}, Kind: connector.KindWarehouse, OpenSink: Open, URLForm: endpoint.Folder, Folder: true,
}
