package rocketmq

import (
	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Driver serves RocketMQ, as a sink.
var Driver = connector.Driver{
	Title: "RocketMQ", Example: "ns1:9876/topic",
	Schemes: []string{"rocketmq"}, Kind: connector.KindQueue, OpenSink: Open, Port: "9876",
	URLForm: endpoint.SeveralHosts, Format: "debezium", Compressions: []string{"none", "gzip", "snappy", "lz4", "zstd"},
}
