package datahub

import "millrace/internal/connector"

// Driver serves DataHub. It has no default format, since the service says whether a topic's records have one.
var Driver = connector.Driver{
	Title: "DataHub", Example: "dh-cn-hangzhou.aliyuncs.com/project/topic",
	Schemes: []string{"datahub"}, Kind: connector.KindQueue, OpenSource: OpenSource, OpenSink: OpenSink,
	Compressions: []string{"none", "lz4", "zlib"}, Hosted: true, SinkFormats: []string{changeLogFormat},
}
