package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

// unevenAbove is how many times its fair share of the traffic a node must carry to count as skewed.
const unevenAbove = 1.4

const causeSkew = "source-skew"

// NodeReport is the diagnosis of the samples that one node of a cluster has.
type NodeReport struct {
	Node string
	// Owns is set if the node now runs the task, or a part of it.
	Owns bool
	Report
}

// NodeVerdict is one node's line in a merged report.
type NodeVerdict struct {
	Node       string   `json:"node"`
	Bottleneck string   `json:"bottleneck"`
	Verdict    string   `json:"verdict"`
	Causes     []string `json:"causes"`
}

// partitionTraffic returns the bytes per second of each partition that a distributed task reads in the last sample. It
// takes the higher of the read and produced rates, because a node that is behind reads less than is produced.
func partitionTraffic(samples []metrics.Sample) map[string]float64 {
	const recent = 60
	if len(samples) == 0 || !samples[len(samples)-1].Settings.Distributed {
		return nil
	}
	seconds, read, produced := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for i := max(0, len(samples)-recent); i < len(samples); i++ {
		for _, partition := range samples[i].Source.Partitions {
			seconds[partition.Name] += samples[i].Seconds
			produced[partition.Name] += partition.Produced * samples[i].Seconds
		}
		for _, reader := range samples[i].Source.Readers {
			read[reader.Name] += float64(reader.Amount)
		}
	}
	traffic := map[string]float64{}
	for _, partition := range samples[len(samples)-1].Source.Partitions {
		name := partition.Name
		traffic[name] = rounded(max(read[name], produced[name]) / max(1, seconds[name]))
	}
	return traffic
}

// Merge combines the nodes' reports into one for the task. The owner that was furthest behind comes first.
func Merge(nodes []NodeReport) Report {
	if len(nodes) == 1 {
		return nodes[0].Report
	}
	concern := func(n NodeReport) float64 {
		if !n.Owns {
			return -1
		}
		return n.Metrics["sinkDelaySeconds"].P99
	}
	slices.SortStableFunc(nodes, func(a, b NodeReport) int { return cmp.Compare(concern(b), concern(a)) })
	whole, skew := nodes[0].Report, nodeSkew(nodes)
	whole.Findings, whole.Samples, whole.Partitions = []Finding{}, 0, nil
	whole.Verdict = "On " + nodes[0].Node + ": " + whole.Verdict
	behind := false
	for _, n := range nodes {
		verdict := NodeVerdict{n.Node, n.Bottleneck, n.Verdict, []string{}}
		for _, found := range n.Findings {
			verdict.Causes = append(verdict.Causes, found.Cause)
			// One node sees too few partitions to judge their skew.
			seen := slices.ContainsFunc(whole.Findings, func(f Finding) bool { return f.Cause == found.Cause })
			if !seen && (found.Cause != causeSkew || n.Partitions == nil) {
				found.Summary = "on " + n.Node + ", " + found.Summary
				if !n.Owns && len(found.Suggest) > 0 {
					// That node knows only the settings with which the task left it.
					found.Suggest, found.Action = []Suggestion{}, "the task no longer runs on that node, so change settings only if this comes again"
				}
				whole.Findings = append(whole.Findings, found)
			}
		}
		if behind = behind || n.Owns && n.Bottleneck != sideNone; whole.Bottleneck == sideNone {
			whole.Bottleneck = n.Bottleneck
		}
		whole.Samples, whole.PerNode = whole.Samples+n.Samples, append(whole.PerNode, verdict)
	}
	if skew != nil && behind {
		// Skew explains why one node lacks workers, batch size or cores, so it goes before the first such finding.
		at := slices.IndexFunc(whole.Findings, func(f Finding) bool {
			return slices.Contains([]string{"sink-workers-saturated", "small-batches", "cpu-bound"}, f.Cause)
		})
		if at < 0 {
			at = len(whole.Findings)
		}
		whole.Findings = slices.Insert(whole.Findings, at, *skew)
		if at == 0 {
			whole.Bottleneck, whole.Verdict = sideSource, whole.Verdict+" Over all nodes, the first cause is "+causeSkew+"."
		}
	}
	return whole
}

// nodeSkew reports uneven load across nodes. It distinguishes a skewed topic, which no assignment can balance, from an
// uneven assignment of a balanced topic.
func nodeSkew(nodes []NodeReport) *Finding {
	partitions, loads, total := map[string]float64{}, map[string]float64{}, 0.0
	for _, n := range nodes {
		if n.Owns {
			maps.Copy(partitions, n.Partitions)
			loads[n.Node] = 0
			for _, bytes := range n.Partitions {
				loads[n.Node], total = loads[n.Node]+bytes, total+bytes
			}
		}
	}
	if total == 0 || len(loads) < 2 {
		return nil
	}
	node, partition := heaviest(loads), heaviest(partitions)
	if loads[node] < unevenAbove*total/float64(len(loads)) {
		return nil
	}
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		shares = append(shares, name+" "+percent(loads[name]/total))
	}
	found := &Finding{Cause: causeSkew, Suggest: []Suggestion{}, Evidence: evidence{
		"uneven": "assignment", "node": node, "nodeShare": rounded(loads[node] / total), "bytesPerSecond": partitions, "partitionCount": len(partitions),
	}.saying("%s/s in %s; %s", size(total), units.Counted(len(partitions), "partition"), strings.Join(shares, ", "))}
	if hot := partitions[partition]; hot >= unevenAbove*total/float64(min(len(loads), len(partitions))) {
		found.Evidence["uneven"], found.Evidence["partitions"] = "topic", []string{partition}
		found.Summary = fmt.Sprintf("the topic is uneven: %s of the traffic is in %s, which only one node can read", percent(hot/total), partition)
		found.Action = "have the producer spread its records with a better partition key; more nodes will not help" + noSetting
		return found
	}
	found.Summary = fmt.Sprintf("the assignment is uneven: node %s has %s of the traffic, though no one partition stands out", node, percent(loads[node]/total))
	found.Action = fmt.Sprintf("the group deals partitions out by count, so give the topic more of them, a multiple of the %d nodes", len(loads)) + noSetting
	return found
}

func heaviest(weights map[string]float64) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(weights)), func(a, b string) int { return cmp.Compare(weights[a], weights[b]) })
}
