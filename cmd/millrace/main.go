// Command millrace copies a database in full, then follows its changes.
package main

import (
	"os"

	"millrace/internal/cli"
	"millrace/internal/connector"
	"millrace/internal/connector/datahub"
	"millrace/internal/connector/iceberg"
	"millrace/internal/connector/kafka"
	"millrace/internal/connector/loghub"
	"millrace/internal/connector/maxcompute"
	"millrace/internal/connector/mysql"
	"millrace/internal/connector/parquet"
	"millrace/internal/connector/postgres"
	"millrace/internal/connector/rocketmq"
	"millrace/internal/connector/sqlite"
	"millrace/internal/lib/startup"
	"millrace/internal/task"
)

func main() {
	startup.Finish()
	os.Exit(cli.Main(os.Args[1:], task.Connectors{Drivers: drivers, Store: sqlite.OpenStore}))
}

var drivers = connector.Drivers{
	mysql.Driver,
	mysql.OceanBase,
	postgres.Driver,
	postgres.Hologres,
	sqlite.Driver,
	kafka.Driver,
	rocketmq.Driver,
	datahub.Driver,
	loghub.Driver,
	parquet.Driver,
	iceberg.Driver,
	maxcompute.Driver,
}
