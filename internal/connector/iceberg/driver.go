package iceberg

import (
	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Driver serves Iceberg tables, as a sink.
var Driver = connector.Driver{
	Title: "Iceberg", Example: "//catalog:8181/namespace",
	Schemes: []string{"iceberg"}, Kind: connector.KindWarehouse, OpenSink: Open, URLForm: endpoint.Lake, Folder: true, CurrentRows: true,
	ReadsBack: true,
}
