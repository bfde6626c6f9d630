package metrics

import "testing"

func TestMajorityIsNeitherTheFirstNorTheLast(t *testing.T) {
	var tables Majority[string]
	tables.Add("batch_runs", 40)
	for range 100 {
		tables.Add("orders", 80)
		tables.Add("audit", 70)
	}
	if tables.Add("batch_runs", 40); tables.Leader != "orders" {
		t.Errorf("got %s", tables.Leader)
	}
}
