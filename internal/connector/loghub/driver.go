package loghub

import "millrace/internal/connector"

// Driver serves LogHub, as a source.
var Driver = connector.Driver{
	Title: "LogHub", Example: "cn-hangzhou.log.aliyuncs.com/project/logstore",
	Schemes: []string{"loghub"}, Kind: connector.KindQueue, OpenSource: Open, Format: rowFormat, Hosted: true,
}
