package diagnose

import (
	"fmt"
	"strings"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

// The rules in this file are for partitioned sources. For other sources, Readers are tables or the log, and skew among
// those means nothing.

func (s *stretch) partitionBytes() map[string]float64 {
	bytes := map[string]float64{}
	for _, reader := range s.totals(func(x *sample) []metrics.Count { return x.Source.Readers }) {
		bytes[reader.Name] = float64(reader.Amount)
	}
	return bytes
}

// hotPartitions returns the partitions that carry most of the traffic, if they are few, and their share of it.
func (s *stretch) hotPartitions() (names []string, share float64) {
	partitions := s.last().Source.Partitions
	bytes, total := s.partitionBytes(), 0.0
	for _, partition := range partitions {
		total += bytes[partition.Name]
	}
	// A hot partition has over twice its fair share. Cap that at 80%, or neither of two partitions could be hot.
	above := total * min(2/float64(max(1, len(partitions))), 0.8)
	for _, partition := range partitions {
		if len(partitions) > 1 && bytes[partition.Name] > above {
			names = append(names, partition.Name)
			share += bytes[partition.Name] / total
		}
	}
	if share < 0.6 {
		return nil, 0
	}
	return names, share
}

func sourceSkew(s *stretch) *Finding {
	names, share := s.hotPartitions()
	if names == nil {
		return nil
	}
	count := len(s.last().Source.Partitions)
	found := &Finding{
		Cause: causeSkew, rank: rankTraffic, side: sideSource,
		Summary: s.say("%s of the traffic {is|was} in %d of %d partitions (%s), and each has only one reader",
			percent(share), len(names), count, strings.Join(names, ", ")),
		Evidence: evidence{"partitions": names, "share": share, "partitionCount": count}.
			saying("%s/s read in the last %s", size(s.rate(bytesRead)), span(s.seconds)),
		Action: "have the producer spread its records with a better partition key" + noSetting,
	}
	if need, known := needOf(s.shardLoads()); known {
		need.addTo(found.Evidence, need.even, fmt.Sprintf("spread evenly, the %s/s that readers want would need %s of %s/s",
			size(need.demand), units.Counted(need.even, "shard"), size(need.limit)))
		if need.even > count {
			found.Action = fmt.Sprintf("go from %d to %d shards, and %s", count, need.even, found.Action)
		}
	}
	if s.workersBusy() && !s.readerLimited() {
		found.rank = rankContributing
	}
	return found
}

func sourceRateLimit(s *stretch) *Finding {
	loads := s.shardLoads()
	var names []string
	var first shardLoad
	for _, load := range loads {
		if load.atLimit() {
			if names = append(names, load.name); len(names) == 1 {
				first = load
			}
		}
	}
	if names == nil || s.backPressure >= 0.5 {
		return nil
	}
	limit := "an unknown limit"
	if first.limit > 0 {
		limit = "a limit of " + size(first.limit) + "/s"
	}
	found := &Finding{
		Cause: "source-rate-limit", rank: rankTraffic, side: sideSource,
		Summary: s.say("reads {are|were} at the source's limit in %s: %s", units.Counted(len(names), "partition"), strings.Join(names, ", ")),
		Evidence: evidence{
			"partitions": names, "partitionCount": len(loads), "limit": int64(first.limit),
			"bytesPerSecond": first.own, "otherBytesPerSecond": first.others, "throttledShare": first.throttled,
		}.saying("%s gives this task %s/s and others %s/s, against %s; throttled %s of the time",
			first.name, size(first.own), size(first.others), limit, percent(first.throttled)),
		Action: "add partitions or shards",
	}
	if need, known := needOf(loads); known {
		need.addTo(found.Evidence, need.split, fmt.Sprintf("readers want about %s/s in all", size(need.demand)))
		found.Action = fmt.Sprintf("split the full shards (%d shards are needed in place of %d)", need.split, len(loads))
	}
	found.Action += ", or let fewer tasks read them"
	if first.throttled > 0 {
		found.Action += "; on Kafka, raise the quota consumer_byte_rate, which is per broker"
	}
	found.Action += noSetting
	if hot, _ := s.hotPartitions(); hot != nil {
		found.rank = rankSource // skew is the underlying cause, so it ranks first
	}
	return found
}
