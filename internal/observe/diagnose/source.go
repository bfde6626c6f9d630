package diagnose

import (
	"fmt"
	"strings"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

const checkSourceLink = "check the link to the source and its disk and CPU, or run the task nearer to it" + noSetting

// notableFiltered is the bytes per second below which other tables' log cannot be what delays a reader. One that gets less than
// this is held up by something else.
const notableFiltered = 128 << 10

func bytesRead(x *sample) float64 { return float64(x.Source.Bytes) }

// readerStarved reports whether the task was behind because its reader waited for the log, from the source or the Store.
func (s *stretch) readerStarved() bool {
	return s.readerLimited() && s.sourceWait >= 0.5 && s.mostly(func(x *sample) bool { return x.State != metrics.Disconnected })
}

// sourceIsSilent reports whether the source's probes went unanswered, mostly or at the end. Earlier answers are then out of date.
func (xs series) sourceIsSilent() bool {
	unanswered := func(x *sample) bool { return x.Source.Log.RoundTrip == 0 }
	return unanswered(xs.last()) || xs.mostly(unanswered)
}

func sourceSlow(s *stretch) *Finding {
	if !s.readerStarved() || s.storeAtFault() {
		return nil
	}
	read, trip := s.rate(bytesRead), s.median(func(x *sample) float64 { return x.Source.Log.RoundTrip })
	backlog := s.last().Source.Log.BacklogBytes
	var link string
	switch {
	case s.sourceIsSilent():
		link = s.say("the source {does|did} not answer")
	case backlog == 0:
		link = s.say("the round trip {is|was} %s", span(trip))
	default:
		link = s.say("%s of log {is|was} still to come; the round trip {is|was} %s", size(backlog), span(trip))
	}
	return &Finding{
		Cause: "source-slow", rank: rankSource, side: sideSource,
		Summary: s.say("the reader {waits|waited} for the source %s of the time, and {gets|got} %s/s", percent(s.sourceWait), size(read)),
		Evidence: evidence{"sourceWaitShare": s.sourceWait, "bytesPerSecond": read, "backlogBytes": backlog, "roundTripSeconds": trip}.
			saying("%s; %.1f of %s busy", link, s.active, units.Counted(s.then.SinkWorkers, "worker")),
		Action: checkSourceLink,
	}
}

func filteredTraffic(s *stretch) *Finding {
	filtered := s.rate(func(x *sample) float64 { return float64(x.Source.FilteredBytes) })
	share := ratio(filtered, s.rate(bytesRead))
	// While the reader is held back, skipping other tables costs the task nothing.
	if share < 0.5 || filtered < notableFiltered || s.backPressure >= 0.5 || s.workersBusy() && !s.readerLimited() {
		return nil
	}
	tables := s.totals(func(x *sample) []metrics.Count { return x.Source.Filtered })
	tables = tables[:min(3, len(tables))]
	summary := s.say("%s of the log {belongs|belonged} to tables outside the task", percent(share))
	var names []string
	for _, table := range tables {
		names = append(names, fmt.Sprintf("%s (%s)", table.Name, size(table.Amount)))
	}
	if len(names) > 0 {
		summary += ": " + strings.Join(names, ", ")
	}
	return &Finding{
		Cause: "filtered-traffic", rank: rankTraffic, side: sideSource, Summary: summary,
		Evidence: evidence{"filteredShare": share, "filteredBytesPerSecond": filtered, "tables": tables}.
			saying("%s/s read, %s/s of it dropped; %s rows/s applied", size(s.rate(bytesRead)), size(filtered), whole(s.applied)),
		Action: "wait for that traffic to pass, keep it out of the log, or follow a replica that leaves it out" + noSetting,
	}
}
