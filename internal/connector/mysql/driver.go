// Package mysql holds the drivers for MySQL, MariaDB and OceanBase.
package mysql

import (
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/sink"
	"millrace/internal/connector/mysql/source"
	"millrace/internal/lib/endpoint"
)

// Driver serves MySQL and MariaDB.
var Driver = connector.Driver{
	Title: "MySQL or MariaDB", Example: "db1:3306/shop",
	Schemes: []string{"mysql"}, Kind: connector.KindDatabase, OpenSource: source.Open, OpenSink: sink.Open, Port: "3306", BatchSize: 4096,
	TypeWords: typeWords{},
}

// OceanBase serves OceanBase in MySQL mode.
var OceanBase = connector.Driver{
	Title: "OceanBase", Example: "proxy1:2883/shop",
	Schemes: []string{"oceanbase"}, Kind: connector.KindDatabase, OpenSource: source.Open, OpenSink: sink.Open, TypeWords: typeWords{},
	Tenant: func(url endpoint.URL) string {
		_, tenant, _ := strings.Cut(url.User, "@") // the user reads user@tenant#cluster
		return tenant
	},
}
