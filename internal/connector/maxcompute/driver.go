package maxcompute

import "millrace/internal/connector"

// Driver serves MaxCompute, as a sink.
var Driver = connector.Driver{
	Title: "MaxCompute", Example: "service.cn-hangzhou.maxcompute.aliyun.com/api/project?region=cn-hangzhou",
	Schemes: []string{"maxcompute"}, Kind: connector.KindWarehouse, OpenSink: Open, CurrentRows: true,
}
