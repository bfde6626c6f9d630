package tune

import (
	"millrace/internal/metrics"
	"millrace/internal/settings"
)

// These are the highest values that the tuner sets.
const (
	mostWorkers  = 32
	mostBatch    = 16384
	mostCapacity = 1 << 20
)

// reading is the sum of the samples in one measurement.
type reading struct {
	seconds, busy, commit, roundTrips float64
	full, starved, sourceWait, cpu    float64
	applied, rows, writes, resident   int64
	importing                         bool
}

func (r *reading) add(s *metrics.Sample) {
	r.seconds += s.Seconds
	r.busy += s.Sink.Busy
	r.commit += s.Sink.Commit
	r.roundTrips += s.Sink.Probe.RoundTrip * float64(s.Sink.Writes)
	r.full += s.Dispatcher.Full
	r.starved += s.Dispatcher.Starved
	r.sourceWait += s.Source.Wait
	r.cpu += s.Process.SystemCPU * s.Seconds
	if s.Sink.Partitioning.Interval > 0 {
		r.applied += s.Sink.Rows // a warehouse makes rows durable only in bursts, and merges none
	} else {
		r.applied += s.Sink.Applied
	}
	r.rows += s.Sink.Rows
	r.writes += s.Sink.Writes
	r.resident = max(r.resident, s.Process.ResidentBytes)
	r.importing = s.State == metrics.Importing
}

func (r *reading) rate() float64 { return float64(r.applied) / r.seconds }

type move struct {
	key      string
	from, to int64
	why      string
}

// moves returns the setting changes that could help, the most promising first.
func moves(r reading, values *settings.Values) []move {
	if r.writes == 0 || r.busy == 0 {
		return nil
	}
	var list []move
	offer := func(promising bool, key string, from, factor, most int, why string) {
		if to := min(from*factor, most); promising && to > from {
			list = append(list, move{key: key, from: int64(from), to: int64(to), why: why})
		}
	}
	utilisation := r.busy / r.seconds / float64(values.SinkWorkers)
	// Every write costs a commit and a round trip, whatever its size.
	overhead := (r.commit + r.roundTrips) / r.busy
	spareCPU := r.cpu/r.seconds < 0.9
	fullBatches := float64(r.rows)/float64(r.writes) > 0.5*float64(values.MaxBatchSize)
	// On a server, the memory of further workers would be taken from other tasks.
	mayDouble := func(workers int) bool {
		return values.ServerMemory == 0 || values.HasRoomForWorkers(min(workers, mostWorkers-workers), r.resident)
	}

	offer(!r.importing && fullBatches && (overhead > 0.2 || values.MaxBatchSize < 256),
		"coordinator.shuffleMaxBatchSize", values.MaxBatchSize, 4, mostBatch, "batches are full, and each pays for a commit and a round trip")
	offer(utilisation > 0.7 && (spareCPU || overhead > 0.5) && mayDouble(values.SinkWorkers),
		"sink.workerNum", values.SinkWorkers, 2, mostWorkers, "all workers are busy")
	offer(r.full/r.seconds > 0.3 && (r.starved/r.seconds > 0.2 || utilisation < 0.7 || !fullBatches),
		"coordinator.maxRecordCapacity", values.MaxRecordCapacity, 4, mostCapacity, "the dispatcher is full, yet has too little to write")
	offer(r.importing && spareCPU && utilisation < 0.7 && r.sourceWait/r.seconds > 0.6*float64(values.SourceWorkers) && mayDouble(values.SourceWorkers),
		"source.workerNum", values.SourceWorkers, 2, mostWorkers, "the readers wait for the source, and the workers for them")
	return list
}
