package diagnose

import (
	"strings"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

// deepChain is the fewest transactions waiting on one key for that key to be reported.
const deepChain = 16

func hotKey(s *stretch) *Finding {
	chained := s.where(func(x *sample) bool { return x.Dispatcher.Conflict.Depth >= deepChain })
	if 2*len(chained) < len(s.series) || s.readerLimited() {
		return nil
	}
	var key metrics.HotKey
	for _, x := range chained {
		if x.Dispatcher.Conflict.Depth >= key.Depth {
			key = x.Dispatcher.Conflict
		}
	}
	// In a long backlog every key has a chain. A key is hot only if its chain is much of the backlog, or leaves workers
	// idle.
	share := ratio(chained.sum(func(x *sample) float64 { return float64(x.Dispatcher.Conflict.Depth) }),
		chained.sum(func(x *sample) float64 { return float64(x.Dispatcher.Held) }))
	starved := s.rate(func(x *sample) float64 { return x.Dispatcher.Starved })
	if share < 0.05 && (starved < 0.5 || s.workersBusy() || share < 0.002) {
		return nil
	}
	found := &Finding{
		Cause: "hot-key", rank: rankHotKey, side: sideDispatcher,
		Summary: s.say("%s transactions {wait|waited} in a chain on %s %s, and only one worker {can|could} write it", whole(key.Depth), key.Table, key.Key),
		Evidence: evidence{"table": key.Table, "conflictKey": key.Key, "deepSize": key.Depth, "starvedShare": starved, "busyWorkers": s.active}.
			saying("%s; a free worker had nothing that it could take %s of the time", s.workload(), percent(starved)),
	}
	if key.Whole {
		found.Summary = s.say("%s transactions on %s {must|had to} be written one after another (%s)", whole(key.Depth), key.Table, key.Key)
	}
	p := s.plan()
	switch {
	case key.Mergeable:
		p.raise(keyMerge, 1)
		s.shortenChain(&p)
		found.Action = p.action("merge the changes to each key; a reader of the sink may then briefly see part of a transaction")
	case key.Whole:
		found.Action = "give " + key.Table + " a primary key and no cascading foreign key, so that its changes can be merged" + noSetting
	default:
		found.Action = "spread the source's writes over more rows, since this table cannot be merged" + noSetting
	}
	found.Suggest = p.changes
	return found
}

// shortenChain suggests larger batches, so that each write takes more of a chain. That helps because merging starts
// only after the dispatcher has written the records that it already has.
func (s *stretch) shortenChain(p *plan) {
	if batch := s.betterBatch(); batch > 0 {
		p.raiseBatches(batch, s.then.SinkWorkers)
	}
}

func dispatcherFull(s *stretch) *Finding {
	full := s.rate(func(x *sample) float64 { return x.Dispatcher.Full })
	workers := usableWorkers(s.then)
	p := s.plan()
	var limits []string
	if full >= 0.3 && s.underfed(float64(s.then.MaxRecordCapacity)) {
		limits = append(limits, s.say("it {is|was} full at %s records %s of the time", whole(s.then.MaxRecordCapacity), percent(full)))
	}
	if workers < s.then.SinkWorkers && s.workersBusy() {
		limits = append(limits, s.say("its buckets {allow|allowed} %s at once", units.Counted(workers, "write")))
	}
	ready := s.mean(func(x *sample) float64 { return float64(x.Dispatcher.Ready) })
	if !s.workersBusy() && ready >= 1 && ready < float64(s.then.MinBatchSize) && s.then.FlushInterval.Seconds() >= max(0.1, s.writeTime()) {
		limits = append(limits, s.say("it {waits|waited} up to %s for batches of %s", span(s.then.FlushInterval.Seconds()), whole(s.then.MinBatchSize)))
		p.lower(keyFlushInterval, defaultOf(keyFlushInterval))
	}
	if len(limits) == 0 || s.readerLimited() || s.writesBlocked() {
		return nil
	}
	p.feed(s.then.MaxBatchSize, s.then.SinkWorkers)
	return &Finding{
		Cause: "dispatcher-full", rank: rankLimit, side: sideDispatcher,
		Summary: s.say("the dispatcher {leaves|left} the workers short: ") + strings.Join(limits, ", and "),
		Evidence: evidence{"fullShare": full, "maxRecordCapacity": s.then.MaxRecordCapacity, "busyWorkers": s.active, "rowsPerWrite": s.batch()}.
			saying("%s; the reader waits for room %s of the time", s.workload(), percent(s.backPressure)),
		Suggest: p.changes,
		Action:  p.action("lift the dispatcher's limits, so that every worker gets a full batch"),
	}
}
