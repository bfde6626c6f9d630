// Package kafka holds the driver for Apache Kafka.
package kafka

import (
	"millrace/internal/connector"
	"millrace/internal/connector/kafka/sink"
	"millrace/internal/connector/kafka/source"
	"millrace/internal/lib/endpoint"
)

// Driver serves Kafka.
var Driver = connector.Driver{
	Title: "Kafka", Example: "b1:9092,b2:9092/topic",
	Schemes: []string{"kafka"}, Kind: connector.KindQueue, OpenSource: source.Open, OpenSink: sink.Open, Port: "9092",
	URLForm: endpoint.SeveralHosts, Format: "debezium", Compressions: []string{"none", "gzip", "snappy", "lz4", "zstd"},
	Capacity:     16384, // no changes are merged for a queue, so holding more would only take memory
	Transactions: true, TakesRegistry: true, Divisible: true,
}
