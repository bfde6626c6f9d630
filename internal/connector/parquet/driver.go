package parquet

import (
	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Driver serves Parquet files in a folder or an object store, as a sink.
var Driver = connector.Driver{
	Schemes: []string{"parquet"}, Kind: connector.KindWarehouse, OpenSink: Open, URLForm: endpoint.Folder, Folder: true,
}
