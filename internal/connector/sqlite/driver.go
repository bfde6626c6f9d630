package sqlite

import (
	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Driver serves a SQLite file, as a sink.
var Driver = connector.Driver{
	Title: "SQLite", Example: "shop.db",
	Schemes: []string{"sqlite"}, Kind: connector.KindDatabase, OpenSink: Open, SingleWriter: true,
	BatchSize: 32768, // a commit writes every page that it has changed, and scattered rows share few
	URLForm:   endpoint.File, DefaultSink: func(task string) string { return "sqlite:" + task + ".db" },
}
