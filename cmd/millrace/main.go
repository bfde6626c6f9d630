// Command millrace copies a database in full, then follows its changes.
package main

import (
	"context"
	"os"

	"millrace/internal/cli"
	"millrace/internal/connector"
	mysqlsink "millrace/internal/connector/mysql/sink"
	mysqlsource "millrace/internal/connector/mysql/source"
	"millrace/internal/connector/sqlite"
	"millrace/internal/task"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], task.Connectors{
		Sources: map[string]func(context.Context, connector.SourceConfig) (connector.Source, error){
			"mysql": mysqlsource.Open,
		},
		Sinks: map[string]func(context.Context, connector.SinkConfig) (connector.Sink, error){
			"mysql":  mysqlsink.Open,
			"sqlite": sqlite.Open,
		},
		Store: sqlite.OpenStore,
	}))
}
