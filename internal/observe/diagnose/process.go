package diagnose

import (
	"fmt"

	"millrace/internal/lib/units"
	"millrace/internal/settings"
)

func gcPressure(s *stretch) *Finding {
	collecting := s.rate(func(x *sample) float64 { return x.Process.GCCPU })
	share := ratio(collecting, s.rate(func(x *sample) float64 { return x.Process.CPU }))
	resident := s.peak(func(x *sample) float64 { return float64(x.Process.ResidentBytes) })
	cycles := s.rate(func(x *sample) float64 { return float64(x.Process.GCCount) })
	// Far below the memory limit, the limit does not drive the collector, so more memory would not help.
	if share < 0.4 || collecting < 0.1 || resident < 0.6*float64(s.then.ProcessMemory()) {
		return nil
	}
	p := s.plan()
	limit := max(powerOfTwo(4*s.then.MemoryLimit), 512*mebibyte)
	if s.then.MemoryLimit >= gibibyte {
		limit = 2 * s.then.MemoryLimit
	}
	action := p.largerServer()
	if s.now.ServerMemory == 0 {
		p.lower(keyMemoryBound, p.raiseLimit(limit)/limitPerBound)
		action = p.memoryAction(limit, "raise the memory limit; buffers should take at most a quarter of it")
	}
	return &Finding{
		Cause: "gc-pressure", rank: rankCollector, side: sideProcess,
		Summary: s.say("garbage collection {takes|took} %s of the process's CPU time, to stay under a limit of %s",
			percent(share), size(s.then.ProcessMemory())),
		Evidence: evidence{"gcShare": share, "gcPerSecond": cycles, "residentBytes": resident, "memoryLimit": s.then.ProcessMemory()}.
			saying("%.1f collections/s; %s resident, with %s allowed for buffers", cycles, size(resident), size(s.then.MemoryBound)),
		Suggest: p.changes,
		Action:  action,
	}
}

// underfed reports whether the workers could have written more than the dispatcher gave them. If they could not, a full
// buffer is only back-pressure from the sink, and a larger buffer would fill up too.
func (s *stretch) underfed(records float64) bool {
	return records < float64(2*usableWorkers(s.then)*s.then.MaxBatchSize) && (!s.workersBusy() || !s.fullBatches())
}

func memoryThrottled(s *stretch) *Finding {
	waiting := s.rate(func(x *sample) float64 { return x.Source.BudgetWait })
	held := s.mean(func(x *sample) float64 { return float64(x.Dispatcher.Held) })
	if waiting < 0.3 || !s.underfed(held) || s.rate(func(x *sample) float64 { return x.Dispatcher.Full + x.Dispatcher.Barrier }) >= 0.5 {
		return nil
	}
	p := s.plan()
	action := p.enlargeBuffers()
	return &Finding{
		Cause: "memory-throttled", rank: rankLimit, side: sideProcess,
		Summary: s.say("the byte budget of %s {holds|held} the reader back %s of the time, and {leaves|left} the workers short",
			size(s.then.MemoryBound), percent(waiting)),
		Evidence: evidence{"budgetWaitShare": waiting, "memoryBound": s.then.MemoryBound, "busyWorkers": s.active, "rowsPerWrite": s.batch()}.
			saying("%s; the dispatcher holds %s records", s.workload(), whole(held)),
		Suggest: p.changes,
		Action:  action,
	}
}

// cpuBound reports a full CPU. It ranks low, because nearly any backlog fills a small machine.
func cpuBound(s *stretch) *Finding {
	own := s.rate(func(x *sample) float64 { return x.Process.CPU })
	cores := max(1, s.last().Process.Cores)
	figures := evidence{"systemCpu": s.systemCPU, "processCores": own, "cores": cores, "rowsPerSecond": s.applied}.
		saying("system CPU %s; this process uses %.2f of %s; %s rows/s", percent(s.systemCPU), own, units.Counted(cores, "core"), whole(s.applied))
	found := &Finding{Cause: "cpu-bound", rank: rankMachine, side: sideProcess, Evidence: figures}
	full := s.machineFull() || own >= 0.88*float64(cores)
	switch {
	case s.waitsOutside():
		return nil
	case full && own < float64(cores)/2:
		found.Summary = s.say("the machine's CPU {is|was} full, mostly with other programs, so more workers would only share it")
		found.Action = "move the other programs or this task to another machine, or add cores" + noSetting
	case full:
		found.Summary = s.say("the task {fills|filled} the machine's CPU, so more workers would only share it")
		found.Action = "add cores, or distribute the tables over tasks on several machines" + noSetting
	case s.readerLimited() && s.decoding >= 0.7:
		found.Summary = s.say("the reader {decodes|decoded} %s of the time, and one log can use only one core", percent(s.decoding))
		found.Action = "distribute the tables over several tasks" + noSetting
	default:
		return nil
	}
	suggestDistributing(s, found)
	return found
}

func suggestDistributing(s *stretch, found *Finding) {
	last := s.last()
	switch partitions := len(last.Source.Partitions); {
	case last.Settings.Distributed && last.Process.Clustered:
		found.Action = "add nodes, up to one for each partition, or add cores" + noSetting
	case !last.Source.Divisible || partitions < 2:
	case s.now.Distributed && last.Process.Clustered:
		found.Action = changedSince
	case last.Process.Clustered:
		found.Action = fmt.Sprintf("spread the %d partitions over the cluster's nodes", partitions)
		found.Suggest = []Suggestion{{settings.KeyDistributed, false, true}}
	default:
		found.Action = fmt.Sprintf("add cores, or spread the %d partitions over several machines: "+
			"`millrace serve --etcd URLS` on each, and coordinator.distributed: true", partitions)
	}
}

// waitsOutside reports whether the task mostly waited for something that more CPU would not speed up.
func (s *stretch) waitsOutside() bool {
	if s.readerLimited() {
		return s.sourceWait >= 0.5 || s.readerStuck() || s.mostly(isDisconnected)
	}
	return s.applied == 0 || s.distant() || sinkSlow(s) != nil || s.writesBlocked()
}
