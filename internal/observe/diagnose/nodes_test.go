package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/metrics"
	"millrace/internal/settings"
)

func TestSkewTellsTheAssignmentFromTheTopic(t *testing.T) {
	for _, c := range []struct {
		want  string
		loads [][]float64
	}{
		{"<nil>", [][]float64{{10, 10}, {10, 11}, {9, 10}}},
		{"assignment", [][]float64{{10, 10}, {10}, {10}}},
		{"assignment", [][]float64{{20, 20}, {2, 2}}},
		{"assignment", [][]float64{{10}, {10}, {}}},
		{"topic", [][]float64{{90, 2}, {2, 2}, {2, 2}}},
	} {
		var nodes []NodeReport
		for n, loads := range c.loads {
			report := Report{Bottleneck: sideNone, Partitions: map[string]float64{}}
			for p, load := range loads {
				report.Partitions[fmt.Sprint("t/", n, p)] = load
			}
			if n == 0 {
				report.Bottleneck, report.Metrics = sideSink, map[string]Statistic{"sinkDelaySeconds": {P99: 9}}
				report.Findings = []Finding{{Cause: "sink-workers-saturated"}, {Cause: causeSkew}}
			}
			nodes = append([]NodeReport{{fmt.Sprint("node", n), true, report}}, nodes...)
		}
		whole := Merge(nodes)
		if got := fmt.Sprint(whole.Findings[0].Evidence["uneven"]); got != c.want || !strings.HasPrefix(whole.Verdict, "On node0") || len(whole.PerNode) != len(nodes) {
			t.Errorf("%v: uneven is %s, want %s: %+v", c.loads, got, c.want, whole)
		}
	}
}

func TestAFullMachineIsToldToDistribute(t *testing.T) {
	for _, c := range []struct {
		divisible, clustered, distributed bool
		want                              string
	}{
		{false, true, false, "as it was []"},
		{true, false, false, "serve --etcd"},
		{true, true, false, "[{coordinator.distributed false true}]"},
		{false, true, true, "add nodes"},
	} {
		found := &Finding{Action: "as it was"}
		suggestDistributing(&stretch{now: &settings.Values{Distributed: c.distributed}, series: series{{
			Source:  metrics.SourceSample{Divisible: c.divisible, Partitions: make([]metrics.Partition, 4)},
			Process: metrics.ProcessSample{Clustered: c.clustered}, Settings: settings.Values{Distributed: c.distributed},
		}}}, found)
		if got := fmt.Sprint(found.Action, " ", found.Suggest); !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
