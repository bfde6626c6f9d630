package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

const (
	// frequentWithin is how close two restarts must be to count as frequent.
	frequentWithin = 10 * time.Minute
	// aftermath is how long before a stretch an event may occur and still explain it.
	aftermath = 20 * time.Second
)

// rankAt returns an event's rank. An event too old to explain the latest stretch ranks after that stretch's causes.
func rankAt(usual rank, event time.Time, latest *stretch) rank {
	if latest != nil && event.Before(latest.period().Start.Add(-aftermath)) {
		return usual + rankEarlier
	}
	return usual
}

// failure is one error message, and how often it occurred.
type failure struct {
	message, side string
	count         int
	last          time.Time
}

func failures(window metrics.Window) []failure {
	var all []failure
	places := map[string]int{}
	add := func(at time.Time, message string) {
		place, seen := places[message]
		if !seen {
			place, places[message] = len(all), len(all)
			all = append(all, failure{message: message, side: sideOfError(message)})
		}
		all[place].count++
		all[place].last = at
	}
	for _, entry := range window.Errors {
		message, _ := entry.Fields["error"].(string)
		add(entry.Time, cmp.Or(message, entry.Message))
	}
	logged := len(all)
	for _, restart := range window.Failovers {
		place, seen := places[restart.Message]
		if (restart.Cause == metrics.CauseError || restart.Cause == metrics.CausePanic) && (!seen || place >= logged) {
			add(restart.Time, restart.Message)
		}
	}
	return all
}

// sideOfError also looks past the start of the message, where a refused row has its table and its key.
func sideOfError(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	side := metrics.SideOf(line)
	if side == "" && strings.Contains(line, ": sink ") {
		side = metrics.SideSink
	}
	return cmp.Or(string(side), sideProcess)
}

func isDisconnected(x *sample) bool { return x.State == metrics.Disconnected }

func sinkIsDown(x *sample) bool { return x.Down == metrics.SideSink }

// loggedErrors reports the errors in the window. Those on the bottleneck's side come first, because back-pressure from
// one side causes errors on the other.
func loggedErrors(window metrics.Window, latest *stretch, present *Present) *Finding {
	all := failures(window)
	if len(all) == 0 {
		return disconnected(latest)
	}
	slices.SortStableFunc(all, func(a, b failure) int { return b.last.Compare(a.last) })
	newest := all[0].last
	t, fatal := errorsNow(window.Samples, newest, latest, present)
	if latest != nil && !fatal {
		side := latest.side()
		if i := slices.IndexFunc(all, func(f failure) bool { return f.side == side && newest.Sub(f.last) < aftermath }); i > 0 {
			all[0], all[i] = all[i], all[0]
		}
	}
	total, bySide, messages := 0, map[string]int{}, []string{}
	for _, f := range all {
		total += f.count
		bySide[f.side] += f.count
		if len(messages) < 5 {
			messages = append(messages, headline(f.message))
		}
	}
	first, action := all[0], "fix what the error names"
	if _, fix, ok := strings.Cut(first.message, "\n  fix: "); ok {
		action = headline(fix)
	}
	at := rankAt(rankErrors, newest, latest)
	if fatal {
		at = rankFatal
	} else if t == past {
		action = "if it comes back, " + action
	}
	return &Finding{
		Cause: "errors", rank: at, side: first.side, tense: t, outsideStretch: fatal,
		Summary: fmt.Sprintf("%s; at %s: %s", units.Counted(total, "error"), clock(first.last), messages[0]),
		Evidence: evidence{"errors": total, "bySide": bySide, "messages": messages, "last": newest}.
			saying("%d from the source, %d from the sink, %d from the process; %s",
				bySide[sideSource], bySide[sideSink], bySide[sideProcess], units.Counted(len(window.Failovers), "restart")),
		Action: action + "; `millrace logs --level error` has each one in full" + noSetting,
	}
}

// errorsNow returns the tense for errors, and whether the newest keeps the task from running, whatever delayed it before.
func errorsNow(window []sample, newest time.Time, latest *stretch, present *Present) (t tense, fatal bool) {
	if len(window) == 0 {
		return t, false
	}
	switch last := &window[len(window)-1]; {
	case last.State == metrics.Failed:
		return t, true
	case isDisconnected(last):
		return present.tenseOf(last), latest != nil && !latest.ongoing()
	default:
		return tense(last.Time.Sub(newest).Seconds() >= gapSeconds), false
	}
}

// disconnected covers a long outage, whose error was logged before the window began.
func disconnected(s *stretch) *Finding {
	if s == nil {
		return nil
	}
	down := s.where(isDisconnected)
	if len(down) < 3 || 2*len(down) < len(s.series) {
		return nil
	}
	side := string(down.last().Down)
	seconds := down.sum(func(x *sample) float64 { return x.Seconds })
	return &Finding{
		Cause: "errors", rank: rankErrors, side: cmp.Or(side, sideProcess), tense: s.tense,
		Summary:  s.say("the task {cannot|could not} connect to its %s", cmp.Or(side, "source or its sink")),
		Evidence: evidence{"disconnectedSeconds": seconds}.saying("disconnected for %s of the last %s", span(seconds), span(s.seconds)),
		Action:   "bring the server or the link back; `millrace logs` says which" + noSetting,
	}
}

func frequentFailover(window metrics.Window, latest *stretch) *Finding {
	restarts := window.Failovers
	end := len(restarts)
	for end >= 2 && restarts[end-1].Time.Sub(restarts[end-2].Time) > frequentWithin {
		end--
	}
	if end < 2 {
		return nil
	}
	last, first := restarts[end-1], end-1
	for first > 0 && last.Time.Sub(restarts[first-1].Time) <= frequentWithin {
		first--
	}
	byCause := map[metrics.FailoverCause]int{}
	for _, restart := range restarts[first:end] {
		byCause[restart.Cause]++
	}
	var causes []string
	for _, cause := range metrics.FailoverCauses {
		if n := byCause[cause]; n > 0 {
			causes = append(causes, fmt.Sprintf("%d by %s", n, cause))
		}
	}
	action := "remove the cause; `millrace failovers` lists each restart"
	if last.Cause == metrics.CauseKill {
		action = "find what kills the process, such as a supervisor or a liveness probe"
	}
	return &Finding{
		Cause: "frequent-failover", rank: rankAt(rankRestarts, last.Time, latest), side: sideOfError(last.Message),
		Summary: fmt.Sprintf("the task restarted %d times in %s", end-first, span(last.Time.Sub(restarts[first].Time).Seconds())),
		Evidence: evidence{"restarts": end - first, "byCause": byCause, "last": last.Time, "message": last.Message}.
			saying("%s; the last at %s: %s", strings.Join(causes, ", "), clock(last.Time), headline(last.Message)),
		Action: action + noSetting,
	}
}

func outOfMemory(window metrics.Window, latest *stretch, present *Present) *Finding {
	deaths := slices.DeleteFunc(slices.Clone(window.Failovers), func(f metrics.Failover) bool { return f.Cause != metrics.CauseOutOfMemory })
	if len(deaths) == 0 {
		return nil
	}
	last := deaths[len(deaths)-1]
	found := &Finding{
		Cause: "out-of-memory", rank: rankAt(rankOutOfMemory, last.Time, latest), side: sideProcess,
		Summary:  fmt.Sprintf("the process ran out of memory %s, last at %s", units.Counted(len(deaths), "time"), clock(last.Time)),
		Evidence: evidence{"restarts": len(deaths), "message": last.Message}.saying("%s", oneLine(last.Message)),
		Action:   "give the process more memory, and keep coordinator.memoryLimit below what it really has",
	}
	var before series
	for i := len(window.Samples) - 1; i >= 0 && len(before) < endedSamples; i-- {
		if !window.Samples[i].Time.After(last.Time) {
			before = append(before, &window.Samples[i])
		}
	}
	if len(before) == 0 {
		return found
	}
	then := &before[0].Settings
	resident := int64(before.peak(func(x *sample) float64 { return float64(x.Process.ResidentBytes) }))
	p := plan{then: then, now: &present.Settings}
	switch {
	case p.now.ServerMemory > 0:
		found.Action = "give the server more memory, and keep its --memory-limit below what it really has" + noSetting
	case resident < then.MemoryLimit*3/4:
		// The process died well below its limit, so the limit is more than the memory that is available.
		limit := max(powerOfTwo(resident)/2, 64*mebibyte)
		p.lower(keyMemoryLimit, limit)
		p.lower(keyMemoryBound, min(limit, p.now.MemoryLimit)/limitPerBound)
		found.Action = p.action("it died below its limit: give it more memory, or fit the limit and the buffers to what it has")
	case then.MemoryBound > then.MemoryLimit/limitPerBound:
		p.lower(keyMemoryBound, p.now.MemoryLimit/limitPerBound)
		found.Action = p.action("keep buffers to a quarter of memory")
	default:
		p.raiseLimit(2 * then.MemoryLimit)
		found.Action = p.memoryAction(2*then.MemoryLimit, "give the machine or the container more memory, then raise the limit to match")
	}
	found.Suggest = p.changes
	found.Evidence = evidence{
		"restarts": len(deaths), "message": last.Message,
		"residentBytes": resident, "memoryLimit": then.MemoryLimit, "memoryBound": then.MemoryBound,
	}.saying("%s resident when last seen, with a limit of %s and %s for buffers; %s",
		size(resident), size(then.MemoryLimit), size(then.MemoryBound), oneLine(last.Message))
	return found
}
