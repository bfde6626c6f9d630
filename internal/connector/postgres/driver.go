// Package postgres holds the drivers for PostgreSQL and Hologres.
package postgres

import (
	"cmp"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/sink"
	"millrace/internal/connector/postgres/source"
	"millrace/internal/lib/endpoint"
)

// Driver serves PostgreSQL.
var Driver = connector.Driver{
	Title: "PostgreSQL", Example: "db2:5432/shop",
	Schemes: []string{"postgres", "postgresql"}, Kind: connector.KindDatabase, OpenSource: source.Open, OpenSink: sink.Open,
	Port: "5432", Span: span, HasSlot: true, BatchSize: 4096, TypeWords: catalog.TypeWords{}, PostgresDatabase: database,
}

// Hologres serves Hologres, as a sink.
var Hologres = connector.Driver{
	Title: "Hologres", Example: "host:80/analytics",
	Schemes: []string{"hologres"}, Kind: connector.KindDatabase, OpenSink: sink.Open, NeedsMerge: true,
}

// database falls back on the user's name, as the server does.
func database(url endpoint.URL) string { return cmp.Or(url.Path, url.User) }

// span counts a URL with no schema as many, since source.tables may name several.
func span(url endpoint.URL) connector.Span {
	switch url.Query.Get("schema") {
	case "":
		return connector.ManyDatabases
	case "*":
		return connector.EverySchema
	default:
		return connector.OneDatabase
	}
}
