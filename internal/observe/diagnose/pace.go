package diagnose

import (
	"fmt"
	"math"

	"millrace/internal/lib/units"
)

// These rules cover healthy writes that are too few or too small.

const (
	// tripsPerWrite counts one round trip for the statements and one for the commit.
	tripsPerWrite = 2
	// smallBatch is the size below which a write's fixed cost shows even on a fast link.
	smallBatch = 128
	// largestBatch is the largest batch size to suggest. Larger writes hold locks for long and gain little.
	largestBatch = 4096
)

// tripShare is the share of a write's time that is spent on network round trips.
func (s *stretch) tripShare() float64 {
	return min(1, ratio(tripsPerWrite*s.roundTrip*s.writes, s.active*s.seconds))
}

// distant reports whether the workers spend much of their time on network round trips, which use no CPU.
func (s *stretch) distant() bool { return s.roundTrip >= 0.002 && s.tripShare() >= 0.35 }

func (s *stretch) workload() string {
	return fmt.Sprintf("%.1f of %s busy, at %s and %s a write",
		s.active, units.Counted(s.then.SinkWorkers, "worker"), units.Counted(int(math.Round(s.batch())), "row"), span(s.writeTime()))
}

func (s *stretch) healthyWritesSetPace() bool {
	return s.workersBusy() && s.writes > 0 && !s.readerLimited() && !s.writesBlocked() && sinkSlow(s) == nil
}

// betterBatch returns the batch size to suggest, or 0 if larger writes would not help.
func (s *stretch) betterBatch() int {
	switch batch := s.then.MaxBatchSize; {
	case !s.fullBatches() || batch >= largestBatch:
		return 0
	case batch <= smallBatch || s.distant():
		return min(largestBatch, max(4*batch, int(defaultOf(keyMaxBatch))))
	default:
		return 0
	}
}

// batchesFirst reports whether larger batches should be suggested before more workers.
func (s *stretch) batchesFirst() bool {
	workers, batch := s.then.SinkWorkers, s.then.MaxBatchSize
	if workers < int(defaultOf(keyWorkers)) {
		return batch <= 2
	}
	return batch < 64 || workers >= 16
}

func sinkWorkersSaturated(s *stretch) *Finding {
	workers := s.then.SinkWorkers
	if !s.healthyWritesSetPace() || usableWorkers(s.then) < workers || s.machineFull() && !s.distant() {
		return nil
	}
	target := min(mostWorkers, max(2*workers, 8))
	if s.distant() {
		target = min(mostWorkers, max(2*workers, 16))
	}
	p := s.plan()
	p.raise(keyWorkers, int64(target))
	action := "add workers"
	if batch := s.betterBatch(); batch > 0 {
		p.raiseBatches(batch, max(target, workers))
		action += ", and put more rows in each write"
	} else {
		p.feed(s.then.MaxBatchSize, max(target, workers))
	}
	switch added := target - s.now.SinkWorkers; {
	case added <= 0 || s.now.HasRoomForWorkers(added, s.last().Process.ResidentBytes):
	case s.now.ServerMemory > 0:
		action += "; they may need more than the server's --memory-limit of " + size(s.now.ServerMemory)
	default:
		p.raiseLimit(s.then.MemoryLimit + int64(added+3)/4*gibibyte)
		action += "; every four more workers get 1 GiB more memory, as far as the machine has it"
	}
	if target > manyWorkers {
		action += fmt.Sprintf("; warning: above %d workers one machine may become the limit, and %d is the most for one node", manyWorkers, mostWorkers)
	}
	found := &Finding{
		Cause: "sink-workers-saturated", rank: rankPace, side: sideSink,
		Summary: s.say("all workers (%d) {are|were} busy with healthy writes, and together {apply|applied} %s rows/s", workers, whole(s.applied)),
		Evidence: evidence{
			"workers": workers, "busyWorkers": s.active, "rowsPerWrite": s.batch(), "writeSeconds": s.writeTime(),
			"roundTripSeconds": s.roundTrip, "rowsPerSecond": s.applied,
		}.saying("%s; the round trip to the sink is %s", s.workload(), span(s.roundTrip)),
		Suggest: p.changes, Action: p.action("%s", action),
	}
	if workers >= mostWorkers {
		found.Suggest = nil
		found.Action = fmt.Sprintf("%d workers are the most for one node: distribute the tables over several, or move nearer to the sink", mostWorkers) + noSetting
	}
	if s.betterBatch() > 0 && s.batchesFirst() {
		found.rank = rankSecondPace
	}
	return found
}

func smallBatches(s *stretch) *Finding {
	batch := s.betterBatch()
	if batch == 0 || s.writes == 0 || s.utilisation < 0.5 || s.readerLimited() || s.writesBlocked() || sinkSlow(s) != nil {
		return nil
	}
	p := s.plan()
	p.raiseBatches(batch, s.then.SinkWorkers)
	return &Finding{
		Cause: "small-batches", rank: rankPace, side: sideDispatcher,
		Summary: s.say("writes {are|were} capped at %s, so round trips and commits set the pace", units.Counted(s.then.MaxBatchSize, "row")),
		Evidence: evidence{"rowsPerWrite": s.batch(), "writesPerSecond": ratio(s.writes, s.seconds), "roundTripSeconds": s.roundTrip}.
			saying("%s; %s writes/s; the round trip to the sink is %s", s.workload(), whole(ratio(s.writes, s.seconds)), span(s.roundTrip)),
		Suggest: p.changes,
		Action:  p.action("put more rows in each write"),
	}
}
