package diagnose

import (
	"fmt"
	"slices"

	"millrace/internal/metrics"
)

// leastBuffer is the smallest useful partition buffer. A smaller buffer would spill to disk anyway.
const leastBuffer = 64 << 10

// lag is the latency beyond a warehouse's flush interval, for which even a healthy warehouse buffers rows.
func lag(x *sample) float64 { return max(0, x.Latency.Total-x.Sink.Partitioning.Interval) }

// flushWait is the part of the latency that the oldest change has spent waiting for a warehouse's flush.
func flushWait(x *sample) float64 { return min(x.Latency.Sink, x.Sink.Partitioning.Interval) }

// taken counts the changes that the sink accepted. For a warehouse it counts rows written, because a warehouse merges
// no changes and makes them durable only in bursts.
func taken(x *sample) int64 {
	if x.Sink.Partitioning.Interval > 0 {
		return x.Sink.Rows
	}
	return x.Sink.Applied
}

func flushCount(p *metrics.Partitioning) int64 {
	return p.TimedFlushes + p.FullFlushes + p.BarrierFlushes + p.FinalFlushes
}

func thrashing(x *sample) bool { return x.Sink.Partitioning.Values > x.Sink.Partitioning.Buffers }

// partitionThrash reports a warehouse table with more partitions than buffers. It looks at the whole window, because
// small files slow down queries even while the task keeps up.
func partitionThrash(window []sample, latest *stretch, present *Present) *Finding {
	var crowded series
	var worst, flushes metrics.Partitioning
	counting := false
	for i := range window {
		x := &window[i]
		p := &x.Sink.Partitioning
		// A flush resets the count of values before it writes its parts, so keep counting until the next flush.
		if counting = thrashing(x) || counting && flushCount(p) == 0; !counting {
			continue
		}
		crowded = append(crowded, x)
		if thrashing(x) && p.Values >= worst.Values {
			worst = *p
		}
		flushes.TimedFlushes += p.TimedFlushes
		flushes.FullFlushes += p.FullFlushes
		flushes.BarrierFlushes += p.BarrierFlushes
		flushes.FinalFlushes += p.FinalFlushes
		flushes.Parts += p.Parts
		flushes.SpilledBytes += p.SpilledBytes
	}
	if crowded == nil {
		return nil
	}
	count := flushCount(&flushes)
	perFlush, flushed := ratio(float64(flushes.Parts), float64(count)), "no flush yet"
	if count > 0 {
		flushed = fmt.Sprintf("%s parts a flush; flushes: %d by interval, %d by size, %d at a barrier, %d at the end",
			whole(perFlush), flushes.TimedFlushes, flushes.FullFlushes, flushes.BarrierFlushes, flushes.FinalFlushes)
	}
	t := present.tenseOf(crowded.last())
	found := &Finding{
		Cause: "partition-thrash", rank: rankContributing, side: sideSink, tense: t,
		Summary: t.say("%s of %s {takes|took} %s values in a flush interval, and there {are|were} buffers for %s",
			worst.Column, worst.Table, whole(worst.Values), whole(worst.Buffers)),
		Evidence: evidence{
			"table": worst.Table, "column": worst.Column, "values": worst.Values, "buffers": worst.Buffers,
			"spilledBytes": flushes.SpilledBytes, "partsPerFlush": perFlush,
			"timedFlushes": flushes.TimedFlushes, "fullFlushes": flushes.FullFlushes,
			"barrierFlushes": flushes.BarrierFlushes, "finalFlushes": flushes.FinalFlushes,
		}.saying("%s spilled to disk in %s; %s",
			size(flushes.SpilledBytes), span(crowded.sum(func(x *sample) float64 { return x.Seconds })), flushed),
	}
	found.Suggest, found.Action = thrashAdvice(plan{then: &crowded.last().Settings, now: &present.Settings}, worst.Values)
	if latest != nil && !latest.readerLimited() && slices.ContainsFunc(latest.series, thrashing) {
		found.rank = rankScan
	}
	return found
}

func thrashAdvice(p plan, values int64) ([]Suggestion, string) {
	const coarser = "give sink.partitionBy fewer values, such as the day of a time, for fewer and larger files"
	buffers := powerOfTwo(values)
	switch {
	case int64(p.now.MaxOpenPartitions) >= values:
		return nil, "sink.maxOpenPartitions has been raised since; " + coarser
	case buffers*leastBuffer > p.now.MemoryBound/2: // a warehouse has half of the byte budget
		return nil, coarser + "; memory is too small for sink.maxOpenPartitions to cover them"
	}
	p.raise(keyOpenPartitions, buffers)
	return p.changes, coarser + "; or keep a buffer for each value, which only spares the disk"
}
