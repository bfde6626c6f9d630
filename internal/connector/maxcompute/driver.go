package maxcompute

import "millrace/internal/connector"

// Driver serves MaxCompute, as a sink.
var Driver = connector.Driver{
	Schemes: []string{"maxcompute"}, Kind: connector.KindWarehouse, OpenSink: Open, CurrentRows: true,
}
