// Package debezium writes the messages of Debezium's MySQL or PostgreSQL connector with Kafka Connect's JsonConverter,
// all at their defaults, and reads those of its connectors and of OMS.
package debezium

import (
	"github.com/google/uuid"

	"millrace/internal/format"
	"millrace/internal/format/message"
)

// A message's source.version names the release that it is modelled on, and says who wrote it.
const (
	versionSuffix = ".millrace"
	version       = "3.6.1" + versionSuffix
)

// The names of Debezium's and Connect's logical types.
const (
	dataTypes    = "io.debezium.data."
	timeTypes    = "io.debezium.time."
	connectTypes = "org.apache.kafka.connect.data."
)

const (
	headerNewKey = "__debezium.newkey"
	headerOldKey = "__debezium.oldkey"
)

type debezium struct {
	options format.Options
	// context holds the headers that every message shares. It has no spare capacity, so an append copies it.
	context      []message.Header
	keys, values schemas
	bareKeys     format.Cache[*declaration]
	placeholders []placeholder
}

func connectorName(options format.Options) string {
	if options.PostgresDatabase != "" {
		return "postgresql"
	}
	return "mysql"
}

// New returns the format.
func New(options format.Options) format.Format {
	return &debezium{options: options, placeholders: placeholdersFor(options.Placeholder), context: []message.Header{
		{Key: "__debezium.context.connectorLogicalName", Value: []byte(options.Name)},
		{Key: "__debezium.context.taskId", Value: []byte("0")},
		{Key: "__debezium.context.connectorName", Value: []byte(connectorName(options))},
		{Key: "__debezium.context.runId", Value: []byte(uuid.NewString())},
	}}
}
