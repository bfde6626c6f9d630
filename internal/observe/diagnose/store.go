package diagnose

import (
	"cmp"
	"fmt"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

// A state of the Store is a finding once storeSamples samples show it. For a full Store they may be any of the last
// fullSamples, because it has room for a moment whenever its slowest task advances.
const storeSamples, fullSamples = 3, 5

func storeLatency(x *sample) float64 {
	if x.Store == nil {
		return 0
	}
	return x.Store.LatencySeconds
}

func storeIsFull(x *sample) bool { return x.Store != nil && x.Store.Full != "" }

// storeLags leaves out a full Store, which stops reading on purpose.
func storeLags(x *sample) bool { return storeLatency(x) >= lagging && !storeIsFull(x) }

func storeIsCutOff(x *sample) bool { return storeLags(x) && !x.Store.Reading }

func storeWritesSlowly(x *sample) bool { return storeLags(x) && x.Store.WaitsForDisk }

// storeIsAhead reports whether the log that the task reads next has long been in the Store. The time that the reader
// waits is then spent on the Store's disk, and not on the source.
func storeIsAhead(x *sample) bool {
	return x.Store.RelievesSource() && x.Source.Delay >= lagging && storeLatency(x) < x.Source.Delay/4
}

func storeDiskIsSlow(x *sample) bool { return storeWritesSlowly(x) || storeIsAhead(x) }

// storeAtFault reports whether a starved reader waited for something other than the source or the link to it.
func (s *stretch) storeAtFault() bool { return s.mostly(storeDiskIsSlow) || s.mostly(storeIsCutOff) }

// waitsForStore reports a Store that held the task back. If a slow source was the reason, it follows source-slow.
func waitsForStore(s *stretch) *Finding {
	switch {
	case !s.readerStarved():
		return nil
	case s.mostly(storeIsAhead):
		last, read := s.where(storeIsAhead).last(), s.rate(bytesRead)
		return &Finding{
			Cause: "store-slow", rank: rankSource, side: sideProcess,
			Summary: s.say("the Store {has|had} the log, but its disk {gives|gave} the reader only %s/s", size(read)),
			Evidence: evidence{
				"reason": "disk", "storeLatencySeconds": storeLatency(last), "taskLatencySeconds": last.Latency.Total, "bytesPerSecond": read,
			}.saying("the reader waits %s of the time; the Store is %s behind the source, and the task %s",
				percent(s.sourceWait), span(storeLatency(last)), span(last.Latency.Total)),
			Action: fasterDisk,
		}
	case s.mostly(storeLags):
		return storeSlow(s.where(storeLags), rankSource, s.tense)
	default:
		return nil
	}
}

const fasterDisk = "put the state folder on a faster disk, or stop what else keeps that disk busy" + noSetting

// storeFallsBehind reports a Store that is behind now and is not catching up. It looks at the latest samples and not at
// an episode, because the Store also reads while its task imports or is paused.
func storeFallsBehind(window []sample, latest *stretch, present *Present) *Finding {
	recent := latestRun(window, storeLags)
	if len(recent) < storeSamples || storeLatency(recent.last()) < episodePeak || recent.slope(storeLatency) < -0.1 {
		return nil
	}
	return storeSlow(recent, rankOfStore(latest), present.tenseOf(recent.last()))
}

// rankOfStore puts the state of the Store after the causes of a delay that the task has now.
func rankOfStore(latest *stretch) rank {
	if latest != nil && latest.ongoing() {
		return rankContributing
	}
	return rankSource
}

// storeSlow explains samples in all of which the Store lags.
func storeSlow(lagged series, at rank, t tense) *Finding {
	last := lagged.last()
	found := &Finding{Cause: "store-slow", rank: at, side: sideSource, tense: t}
	var reason, why string
	switch {
	case lagged.mostly(storeIsCutOff):
		reason, why = "connection", t.say("it {has|had} lost its connection to the source")
		found.Action = "see why with `millrace logs --level warn`, and restore the source or the link to it" + noSetting
	case lagged.mostly(storeWritesSlowly):
		reason, why = "disk", t.say("its disk {writes|wrote} more slowly than the source {sends|sent}")
		found.side, found.Action = sideProcess, fasterDisk
	default:
		reason, why = "source", t.say("the source or the link to it {delivers|delivered} the log too slowly")
		found.Action = checkSourceLink
	}
	found.Summary = t.say("the Store {is|was} %s behind the source, because %s", span(storeLatency(last)), why)

	written := lagged.mean(func(x *sample) float64 { return x.Source.Log.BytesPerSecond })
	trip := lagged.median(func(x *sample) float64 { return x.Source.Log.RoundTrip })
	link := "the task has no answer from the source"
	switch {
	case !last.Store.Reading: // the probe's last answer may be from before the loss
		link = fmt.Sprintf("it was not connected in %d of %s", len(lagged.where(storeIsCutOff)), units.Counted(len(lagged), "sample"))
	case !lagged.sourceIsSilent():
		link = fmt.Sprintf("the source writes %s/s of log, and the round trip is %s", size(written), span(trip))
	}
	task := "the task adds no delay of its own"
	switch own := lag(last) - storeLatency(last); {
	case paused(last):
		task = "the task is paused"
	case last.State == metrics.Importing:
		task = "the task is importing"
	case own >= lagging:
		task = "the task is a further " + span(own) + " behind the Store"
	}
	found.Evidence = evidence{
		"reason": reason, "storeLatencySeconds": storeLatency(last), "taskLatencySeconds": last.Latency.Total,
		"logBytesPerSecond": written, "roundTripSeconds": trip,
	}.saying("%s; %s", link, task)
	return found
}

// storeFull reports a Store that can write no more now.
func storeFull(window []sample, latest *stretch, present *Present) *Finding {
	var full series
	for i := max(0, len(window)-fullSamples); i < len(window); i++ {
		if storeIsFull(&window[i]) {
			full = append(full, &window[i])
		}
	}
	if len(full) < storeSamples {
		return nil
	}
	store, t := full.last().Store, present.tenseOf(&window[len(window)-1])
	slowest := "task " + store.Slowest
	if store.Slowest == "" {
		slowest = "a task that is starting"
	}
	reason := "limit"
	summary := t.say("the Store {has|had} reached its limit of %s, and %s still {needs|needed} its oldest log", size(store.MaxBytes), slowest)
	action := "let " + slowest + " catch up, which makes room; a longer backlog needs a higher store.maxSize in the task file, and the free disk for it"
	if store.Full != metrics.StoreAtLimit {
		reason = "disk"
		summary = t.say("the Store {cannot|could not} write to its disk (%s), and %s {needs|needed} the oldest log", oneLine(store.Full), slowest)
		action = "make room on the state folder's disk, or repair it; the Store then goes on by itself" + noSetting
	}
	return &Finding{
		Cause: "store-full", rank: rankOfStore(latest), side: sideProcess, Action: action, tense: t,
		Summary: summary + t.say(", so newer log {is|was} safe only for as long as the source {keeps|kept} it"),
		Evidence: evidence{
			"reason": reason, "bytes": store.Bytes, "maxBytes": store.MaxBytes, "slowest": store.Slowest, "tasks": store.Tasks,
			"storeLatencySeconds": store.LatencySeconds,
		}.saying("it holds %s from %s for %s, and is %s behind the source", size(store.Bytes), cmp.Or(store.Oldest, "no position"),
			units.Counted(store.Tasks, "task"), span(store.LatencySeconds)),
	}
}
