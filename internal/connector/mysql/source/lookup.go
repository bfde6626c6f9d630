package source

import (
	"context"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/connector/mysql/server"
	"millrace/internal/record"
)

// Browse implements connector.Browsable.
func (s *Source) Browse() connector.Browser { return &snapshot{source: s} }

// Browse reads the tables of any server, such as a sink's.
func Browse(srv *server.Server, env connector.Env) connector.Browser {
	return (&Source{Server: srv, config: connector.SourceConfig{Env: env}}).Browse()
}

// Lookup implements connector.Browser.
func (s *snapshot) Lookup(ctx context.Context, table *record.Table, keys []record.Row, emit func([]record.Row, int) error) error {
	key := table.Key()
	alternatives := make([]string, len(keys))
	for i, row := range keys {
		equal := make([]string, len(key))
		for j, c := range key {
			equal[j] = ddl.Quote(table.Columns[c].Name) + "=" + string(server.AppendLiteral(nil, &table.Columns[c], row[c]))
		}
		alternatives[i] = strings.Join(equal, " AND ")
	}
	return s.scan(ctx, table, table.Columns, " WHERE "+strings.Join(alternatives, " OR "), emit)
}
