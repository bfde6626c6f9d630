package metrics

import (
	"cmp"
	"maps"
	"slices"
)

// AddPartitionWorker returns the metrics of one partition worker of a distributed task. They are merged into the task's until
// remove is called; after that only their counts remain.
func (t *Task) AddPartitionWorker(name string) (worker *Task, remove func()) {
	worker = new(Task)
	t.locked(func() {
		if worker.settings.Store(t.settings.Load()); t.partitionWorkers == nil {
			t.partitionWorkers = map[string]*Task{}
		}
		t.partitionWorkers[name] = worker
	})
	return worker, func() {
		last := worker.Status()
		t.locked(func() {
			delete(t.partitionWorkers, name)
			t.retired.addCounts(last)
			t.retired.Tables = mergeTables(t.retired.Tables, last.Tables)
		})
	}
}

func (t *Task) currentPartitionWorkers() map[string]*Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.partitionWorkers)
}

// Status returns the task's present state.
func (t *Task) Status() Status {
	lanes := t.followLanes()
	status := t.ownStatus()
	status.addLanes(lanes)
	status.addStore(t.sampleStore())
	t.mu.Lock()
	defer t.mu.Unlock()
	var parts []Status
	for _, name := range slices.Sorted(maps.Keys(t.partitionWorkers)) {
		part := t.partitionWorkers[name].ownStatus()
		part.Partitions = []string{name}
		parts = append(parts, part)
	}
	if len(parts) > 0 {
		status = MergeStatuses(parts)
	}
	status.addCounts(t.retired)
	AddTableRows(status.Tables, t.retired.Tables)
	return status
}

// byConcern orders the states from least to most serious. A merged status takes the most serious state of its parts.
var byConcern = []State{Stopped, Idle, Paused, Streaming, Importing, Disconnected, Stalled, Failed}

func worse(a, b State) State {
	return byConcern[max(0, slices.Index(byConcern, a), slices.Index(byConcern, b))]
}

// MergeStatuses combines the statuses of a task's parts: it takes the latency of the slowest, and adds up the counts.
func MergeStatuses(parts []Status) Status {
	whole := slices.MaxFunc(parts, func(a, b Status) int { return cmp.Compare(a.LatencySeconds, b.LatencySeconds) })
	whole.RowsApplied, whole.RowsRead, whole.LossyValues, whole.BacklogBytes = 0, 0, 0, new(int64)
	whole.Flushes, whole.StageSeconds, whole.Partitions, whole.Tables = nil, map[string]float64{}, nil, nil
	for _, part := range parts {
		whole.addCounts(part)
		whole.State = worse(whole.State, part.State)
		switch {
		case part.BacklogBytes != nil && whole.BacklogBytes != nil:
			*whole.BacklogBytes += *part.BacklogBytes
		case part.State != Idle: // a node with no partition has no figure, and no backlog either
			whole.BacklogBytes = nil
		}
		whole.TransactionsInParts = cmp.Or(whole.TransactionsInParts, part.TransactionsInParts)
		whole.Retrying = cmp.Or(whole.Retrying, part.Retrying)
		whole.Tables = mergeTables(whole.Tables, part.Tables)
		whole.Partitions = append(whole.Partitions, part.Partitions...)
	}
	if len(parts) > 1 {
		whole.Position = "" // each partition has its own
	}
	slices.SortFunc(whole.Partitions, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	return whole
}

func (s *Status) addCounts(other Status) {
	s.RowsApplied += other.RowsApplied
	s.RowsRead += other.RowsRead
	s.LossyValues += other.LossyValues
	for stage, seconds := range other.StageSeconds {
		if s.StageSeconds == nil {
			s.StageSeconds = map[string]float64{}
		}
		s.StageSeconds[stage] += seconds
	}
	if f := other.Flushes; f != nil {
		had := cmp.Or(s.Flushes, new(Flushes))
		s.Flushes = &Flushes{had.Timed + f.Timed, had.Full + f.Full, had.Barrier + f.Barrier, had.Final + f.Final, had.Parts + f.Parts, had.Upkeep.plus(f.Upkeep)}
	}
}

// Sample returns the metrics of the interval since the last call.
func (s *Sampler) Sample() Sample {
	sample, partitionWorkers := s.withLanes(s.ownSample()), s.task.currentPartitionWorkers()
	samplers := make(map[*Task]*Sampler, len(partitionWorkers))
	var parts []Sample
	for _, worker := range partitionWorkers {
		samplers[worker] = s.partitionWorkers[worker]
		if samplers[worker] == nil {
			samplers[worker] = newSampler(worker, s.live)
		}
		part := samplers[worker].ownSample()
		for i := range part.Source.Partitions {
			part.Source.Partitions[i].Produced = part.Source.Log.BytesPerSecond
		}
		parts = append(parts, part)
	}
	s.partitionWorkers = samplers
	if len(parts) > 0 {
		whole := MergeSamples(parts)
		whole.Time, whole.Seconds, whole.Settings = sample.Time, sample.Seconds, sample.Settings
		// The writers of all partitions share the node's sink workers, and count their wait for one as busy time. Cap
		// the sums.
		workers := sample.Settings.SinkWorkers
		whole.Sink.Busy, whole.Sink.Active = min(whole.Sink.Busy, float64(workers)*sample.Seconds), min(whole.Sink.Active, int64(workers))
		sample = whole
	}
	sample.Import, sample.Behind = s.task.sampleImport(), s.task.furthestBehind()
	sample.Process, sample.Store = s.process.sample(), s.task.sampleStore()
	sample.Source.Divisible, sample.Process.Clustered = s.task.Divisible.Load(), s.task.Clustered.Load()
	return sample
}

// MergeSamples combines the samples of a task's parts for one interval. Counts are added up. Waits and queues come from
// the part that is furthest behind, because that part sets the task's latency.
func MergeSamples(parts []Sample) Sample {
	slices.SortStableFunc(parts, func(a, b Sample) int { return cmp.Compare(b.Latency.Total, a.Latency.Total) })
	whole := parts[0]
	source, sink, flushes := &whole.Source, &whole.Sink, &whole.Sink.Partitioning
	for i := range parts[1:] {
		part := &parts[i+1]
		whole.State = worse(whole.State, part.State)
		source.Rows += part.Source.Rows
		source.Bytes += part.Source.Bytes
		source.Transactions += part.Source.Transactions
		source.BufferedBytes += part.Source.BufferedBytes
		source.FilteredBytes += part.Source.FilteredBytes
		source.Log.BytesPerSecond += part.Source.Log.BytesPerSecond
		source.Log.BacklogBytes += part.Source.Log.BacklogBytes
		source.Readers = slices.Concat(source.Readers, part.Source.Readers)
		source.Partitions = slices.Concat(source.Partitions, part.Source.Partitions)
		sink.Applied += part.Sink.Applied
		sink.Rows += part.Sink.Rows
		sink.Bytes += part.Sink.Bytes
		sink.Writes += part.Sink.Writes
		sink.Busy += part.Sink.Busy
		sink.Execute += part.Sink.Execute
		sink.Commit += part.Sink.Commit
		sink.Active += part.Sink.Active
		sink.Narrowing += part.Sink.Narrowing
		sink.Refused = slices.Concat(sink.Refused, part.Sink.Refused)
		flushes.TimedFlushes += part.Sink.Partitioning.TimedFlushes
		flushes.FullFlushes += part.Sink.Partitioning.FullFlushes
		flushes.BarrierFlushes += part.Sink.Partitioning.BarrierFlushes
		flushes.FinalFlushes += part.Sink.Partitioning.FinalFlushes
		flushes.Parts += part.Sink.Partitioning.Parts
		flushes.SpilledBytes += part.Sink.Partitioning.SpilledBytes
	}
	slices.SortFunc(source.Partitions, func(a, b Partition) int { return cmp.Compare(a.Name, b.Name) })
	return whole
}
