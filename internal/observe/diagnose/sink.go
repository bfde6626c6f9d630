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

// These limits are the seconds that a healthy write may take beyond its round trips, even on a busy machine. Each is
// several times the usual value.
const (
	writeAllowance  = 0.010
	rowAllowance    = 0.0003
	byteAllowance   = 1.0 / (10 * mebibyte)
	commitAllowance = 0.025
)

// persistent returns the samples that match, if they are at least a fifth of the stretch or include its last sample.
func (s *stretch) persistent(shows func(*sample) bool) series {
	seen := s.where(shows)
	if len(seen) == 0 || 5*len(seen) < len(s.series) && seen.last() != s.last() {
		return nil
	}
	return seen
}

// locked reports whether writes waited for a lock. Like altering, it ignores short waits, which are part of normal
// traffic.
func locked(x *sample) bool {
	return x.Sink.Probe.Lock != (metrics.Lock{}) && max(x.Sink.Probe.Lock.Seconds, x.Sink.Oldest.Seconds, x.Dispatcher.Barrier) >= 0.5
}

func altering(x *sample) bool {
	ddl := &x.Sink.Probe.DDL
	if ddl.Own {
		return x.Dispatcher.Barrier >= 0.9*x.Seconds && ddl.Seconds >= 1
	}
	return *ddl != (metrics.DDL{}) && x.Sink.Busy+x.Dispatcher.Barrier >= x.Seconds/2
}

func scanning(x *sample) bool { return x.Sink.Probe.Scan.Table != "" }

// writesBlocked reports whether the sink's probe found a lock, a DDL or a missing index that delays writes, or bad rows do.
func (s *stretch) writesBlocked() bool {
	return s.persistent(locked) != nil || s.persistent(altering) != nil || s.persistent(scanning) != nil || s.settingAside()
}

// againstCalm returns a phrase with the usual write time before the episode, or "" if there were no writes.
func (s *stretch) againstCalm() string {
	writes := s.calm.sum(func(x *sample) float64 { return float64(x.Sink.Writes) })
	if writes == 0 {
		return ""
	}
	usual := s.calm.sum(func(x *sample) float64 { return x.Sink.Busy }) / writes
	return fmt.Sprintf(", against %s a write before %s", span(usual), clock(s.calm.last().Time.Add(time.Second)))
}

// tenseOf returns past if the lock or DDL seen in x has ended since, or may have. Its connection may be doing other work by now.
func (s *stretch) tenseOf(x *sample) tense {
	return s.present.tenseOf(x) || tense(s.sawEnd(x))
}

// lateProbe is how long a lock or a DDL may go unseen while it lasts.
const lateProbe = 3 * time.Second

// sawEnd reports whether the task went on after the lock or DDL that was last seen in x. One that is cut off from its sink sees
// no locks.
func (s *stretch) sawEnd(x *sample) bool {
	for i := len(s.window) - 1; i >= 0 && s.window[i].Time.Sub(x.Time) > lateProbe; i-- {
		if !sinkIsDown(&s.window[i]) {
			return true
		}
	}
	return false
}

const mayHaveEnded = "it may have ended since these samples, so diagnose the running task's last minute before you end anything"

// inSink names a table, with its name in the sink if a transform has changed that.
func (s *stretch) inSink(table string) string {
	for _, x := range slices.Backward(s.series) {
		if name := x.Sink.Probe.Label(table); name != table {
			return name
		}
	}
	return table
}

func sinkLockWait(s *stretch) *Finding {
	seen := s.persistent(func(x *sample) bool {
		// A DDL's own lock is reported as that DDL. A lock that the DDL waits for is the deeper cause.
		probe := &x.Sink.Probe
		itsOwn := probe.Lock.Connection == probe.DDL.Connection || probe.Lock.Connection == "" && probe.Lock.Find == "" && !probe.DDL.Own
		return locked(x) && (probe.DDL == metrics.DDL{} || !itsOwn)
	})
	if seen == nil {
		return nil
	}
	// Use only the last sample, because an earlier lock may have had a different holder.
	x := seen.last()
	lock := x.Sink.Probe.Lock
	// A write may hold rows of several tables, so only the probe can say on which it waits.
	table, waited, t := cmp.Or(lock.Table, "the sink"), max(lock.Seconds, x.Sink.Oldest.Seconds), s.tenseOf(x)
	action := fmt.Sprintf("end that transaction on the sink, or run %s there", cmp.Or(lock.End, "KILL "+lock.Connection))
	switch {
	case s.sawEnd(x):
		action = "that wait is over, so end nothing now; keep such transactions on the sink short"
	case t == past && sinkIsDown(&s.window[len(s.window)-1]):
		action = "the task has been cut off from the sink since, so see whether that holder still has the lock"
	case t == past:
		action = mayHaveEnded
	case lock.Process != "":
		action = "have that process end its transaction"
	case lock.Connection == "":
		action = "find the holder on the sink, and have it let go: " + cmp.Or(lock.Find, "look at the server's locks")
	}
	return &Finding{
		Cause: "sink-lock-wait", rank: rankBlocker, side: sideSink, tense: t,
		Summary: t.say("writes to %s {have |}waited %s on %s", s.inSink(table), span(waited), oneLine(lock.Holder())),
		Evidence: evidence{
			"table": table, "connection": lock.Connection, "user": lock.User, "doing": lock.Doing,
			"waiters": lock.Waiters, "waitSeconds": waited,
		}.saying("%d of %s blocked; the oldest write has run %s%s", lock.Waiters, units.Counted(x.Settings.SinkWorkers, "worker"), span(waited), s.againstCalm()),
		Action: action + noSetting,
	}
}

func sinkDDL(s *stretch) *Finding {
	seen := s.persistent(altering)
	if seen == nil {
		return nil
	}
	ddl, t := seen.last().Sink.Probe.DDL, s.tenseOf(seen.last())
	found := &Finding{
		Cause: "sink-ddl", rank: rankBlocker, side: sideSink, tense: t,
		Summary: t.say("connection %s {has been running|ran} DDL on %s for %s: %s", ddl.Connection, s.inSink(ddl.Table), span(ddl.Seconds), oneLine(ddl.Statement)),
		Evidence: evidence{"table": ddl.Table, "connection": ddl.Connection, "statement": ddl.Statement, "own": ddl.Own, "seconds": ddl.Seconds}.
			saying("%s rows/s applied meanwhile", whole(seen.rate(func(x *sample) float64 { return float64(x.Sink.Applied) }))),
		Action: fmt.Sprintf("wait for it, or run %s on the sink", cmp.Or(ddl.Cancel, "KILL QUERY "+ddl.Connection)) + noSetting,
	}
	if s.sawEnd(seen.last()) {
		found.Action = "that DDL no longer holds writes up, so end nothing now" + noSetting
	} else if t == past {
		found.Action = mayHaveEnded + noSetting
	}
	if ddl.Own {
		found.Summary = t.say("the task {has been replaying|replayed} the source's DDL on %s for %s, on connection %s: %s",
			s.inSink(ddl.Table), span(ddl.Seconds), ddl.Connection, oneLine(ddl.Statement))
		found.Action = t.say("{wait for it, since later changes need the new schema; |}an online schema change tool on the source avoids the stop") + noSetting
	}
	if sinkLockWait(s) != nil && locked(seen.last()) {
		found.rank = rankContributing
	}
	return found
}

func sinkMissingIndex(s *stretch) *Finding {
	seen := s.persistent(scanning)
	if seen == nil || s.readerLimited() {
		return nil
	}
	scan := seen.last().Sink.Probe.Scan
	return &Finding{
		Cause: "sink-missing-index", rank: rankScan, side: sideSink,
		Summary: s.say("writes {scan|scanned} %s, because no index on the sink {finds|found} the rows that {change|changed}", s.inSink(scan.Table)),
		Evidence: evidence{"table": scan.Table, "fix": scan.Fix, "writeSeconds": s.writeTime(), "rowsPerWrite": s.batch()}.
			saying("%s%s", s.workload(), s.againstCalm()),
		Action: s.say("add the index on the sink{|, unless that has been done}: ") + strings.TrimSuffix(scan.Fix, ";") + noSetting,
	}
}

// slowTables returns up to three tables on which the sink spent its time. It goes by the statements that the probe saw running,
// if it saw enough. Otherwise it splits each write's time by rows, which blames the largest table of a write and not the slowest.
func (s *stretch) slowTables() []string {
	spent := s.totals(func(x *sample) (seen []metrics.Count) {
		for _, table := range x.Sink.Probe.Running {
			seen = append(seen, metrics.Count{Name: table, Amount: 1})
		}
		return seen
	})
	if len(spent) == 0 || 3*int(spent[0].Amount) < len(s.series) {
		spent = s.totals(func(x *sample) []metrics.Count {
			times := []metrics.Count{{Name: x.Sink.Oldest.Table, Amount: int64(1e6 * min(x.Sink.Oldest.Seconds, x.Seconds))}}
			for _, route := range x.Sink.Routes {
				times = append(times, metrics.Count{Name: route.Table, Amount: int64(1e6 * route.Seconds)})
			}
			return times
		})
	}
	tables := []string{}
	for _, table := range spent {
		if table.Name != "" && len(tables) < 3 && 2*table.Amount >= spent[0].Amount {
			tables = append(tables, table.Name)
		}
	}
	return tables
}

// sinkSlow reports write time that neither round trips nor the amount written explains.
func sinkSlow(s *stretch) *Finding {
	if s.active < 0.5 || s.readerLimited() || s.writesBlocked() {
		return nil
	}
	busy := s.active * s.seconds
	commit := s.sum(func(x *sample) float64 { return x.Sink.Commit })
	// Writes that have not finished have used time too.
	writes := s.writes + float64(s.last().Sink.Active)
	explained := writes*((tripsPerWrite+1)*s.roundTrip+writeAllowance) + s.rows*rowAllowance +
		s.sum(func(x *sample) float64 { return float64(x.Sink.Bytes) })*byteAllowance
	slowCommits := commit >= 0.4*busy && commit > writes*(2*s.roundTrip+commitAllowance)
	if busy < 2*explained && !slowCommits {
		return nil
	}
	tables := s.slowTables()
	var names []string
	for _, table := range tables {
		names = append(names, s.inSink(table))
	}
	where := cmp.Or(strings.Join(names, ", "), "the sink")
	found := &Finding{
		Cause: "sink-slow", rank: rankSlowSink, side: sideSink,
		Summary: s.say("writes to %s {take|took} %s for %s rows, which the round trip of %s {does|did} not explain",
			where, span(s.writeTime()), whole(s.batch()), span(s.roundTrip)),
		Evidence: evidence{
			"routes": tables, "writeSeconds": s.writeTime(), "commitShare": ratio(commit, busy),
			"rowsPerWrite": s.batch(), "roundTripSeconds": s.roundTrip,
		}.saying("%s%s; commits take %s of that", s.workload(), s.againstCalm(), percent(ratio(commit, busy))),
		Action: "look on the sink for triggers, many indexes or a busy disk under " + where + noSetting,
	}
	if slowCommits {
		found.Action = "look at what a commit waits for on the sink: its disk, a group commit delay or a synchronous replica" + noSetting
	}
	if s.writes == 0 {
		longest, why := s.highest(func(x *sample) float64 { return x.Sink.Oldest.Seconds }), "no lock or DDL {explains|explained} it"
		if s.sinkIsSilent(longest) {
			why, found.Action = "the sink {does|did} not answer", "check that the sink is up, and the link to it"+noSetting
		}
		found.Summary = s.say("a write to %s {has run|ran} for %s, and "+why, where, span(longest.Sink.Oldest.Seconds))
		found.Evidence["text"] = fmt.Sprintf("%.1f of %s busy, and no write finished in %s%s",
			s.active, units.Counted(s.then.SinkWorkers, "worker"), span(s.seconds), s.againstCalm())
	}
	return found
}

// sinkIsSilent reports whether the sink's probe went unanswered in x. Some sinks have no round trip to measure.
func (s *stretch) sinkIsSilent(x *sample) bool {
	answered := func(x *sample) bool { return x.Sink.Probe.RoundTrip > 0 }
	return !answered(x) && (slices.ContainsFunc(s.calm, answered) || slices.ContainsFunc(s.series, answered))
}
