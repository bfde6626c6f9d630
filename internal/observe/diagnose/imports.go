package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
	"millrace/internal/settings"
)

// importStretch is consecutive samples of an import, with their sums.
type importStretch struct {
	series
	metrics.ImportWork
	seconds float64
	// before is the samples of the same run that precede the stretch.
	before series
	// tables has each table's sums and latest progress, in the order of the time that they took.
	tables []metrics.TableImport
}

func copying(x *sample) bool { return x.Import != nil && !paused(x) && !frozen(x) }

// lastRun returns the last consecutive samples for which something holds, up to wholeSamples of them, and whether they
// reach the end of the window.
func lastRun(window []sample, holds func(*sample) bool) (run series, ongoing bool) {
	for i := len(window) - 1; i >= 0 && len(run) < wholeSamples; i-- {
		if holds(&window[i]) {
			run = append(run, &window[i])
		} else if len(run) > 0 {
			break
		}
	}
	slices.Reverse(run)
	return run, len(run) > 0 && run.last() == &window[len(window)-1] && !hasEnded(run.last())
}

func hasEnded(x *sample) bool { return x.State == metrics.Stopped || x.State == metrics.Failed }

// newImportStretch takes the last count samples of a run.
func newImportStretch(run series, count int) *importStretch {
	first := max(0, len(run)-count)
	s := &importStretch{series: run[first:], before: run[:first]}
	tables := map[string]metrics.TableImport{}
	for _, x := range s.series {
		s.seconds += x.Seconds
		s.Add(x.Import.ImportWork)
		for _, table := range x.Import.Tables {
			table.Add(tables[table.Table].ImportWork)
			tables[table.Table] = table
		}
	}
	s.tables = slices.SortedFunc(maps.Values(tables), func(a, b metrics.TableImport) int {
		return cmp.Or(cmp.Compare(b.Seconds(), a.Seconds()), cmp.Compare(a.Table, b.Table))
	})
	return s
}

func (s *importStretch) perSecond(amount float64) float64 { return ratio(amount, s.seconds) }

func (s *importStretch) rowRate() float64 { return s.perSecond(float64(s.Rows)) }

func (s *importStretch) byteRate() float64 { return s.perSecond(float64(s.Bytes)) }

// culprits names the tables that took most of some kind of time.
func (s *importStretch) culprits(of func(metrics.TableImport) float64) (names []string) {
	tables := slices.SortedStableFunc(slices.Values(s.tables), func(a, b metrics.TableImport) int { return cmp.Compare(of(b), of(a)) })
	for _, table := range tables[:min(3, len(tables))] {
		if 2*of(table) >= of(tables[0]) {
			names = append(names, table.Table)
		}
	}
	return names
}

// progressOf says how far a table has come, and how long the rest will take at the present rate.
func (s *importStretch) progressOf(table metrics.TableImport, t tense) string {
	if table.Estimate <= table.Copied {
		return t.say("%s {has|had} %s{ so far|}", table.Table, units.Counted(table.Copied, "row"))
	}
	text := t.say("%s {has|had} %s of about %s rows", table.Table, whole(table.Copied), whole(table.Estimate))
	if left := s.secondsLeft(table); left > 0 && t != past {
		text += ", and needs " + span(left) + " more at this rate"
	}
	return text
}

// secondsLeft returns 0 if there is no telling.
func (s *importStretch) secondsLeft(table metrics.TableImport) float64 {
	return ratio(float64(max(0, table.Estimate-table.Copied)), s.perSecond(float64(table.Rows)))
}

func (s *importStretch) pace(t tense) string {
	if s.Rows == 0 {
		return t.say("{has |}copied no row in ") + span(s.seconds)
	}
	return t.say("{copies|copied} %s rows/s (%s/s)", whole(s.rowRate()), size(s.byteRate()))
}

func (s *importStretch) workload() string {
	then := &s.last().Settings
	return fmt.Sprintf("%.1f of %s reading, %.1f of %s writing, and %.2f of %s in use",
		s.perSecond(s.Reading), units.Counted(then.SourceWorkers, "reader"), s.perSecond(s.Writing), units.Counted(then.SinkWorkers, "worker"),
		s.rate(processCPU), units.Counted(s.last().Process.Cores, "core"))
}

// slowImport names the side and the tables that hold a slow import back.
func slowImport(s *importStretch, now *settings.Values, t tense) *Finding {
	found := &Finding{side: s.side(), tense: t, outsideStretch: true}
	tables := s.culprits(metrics.TableImport.Seconds)
	var reason, link string
	switch {
	case found.side == sideSource:
		tables = s.culprits(func(table metrics.TableImport) float64 { return table.Reading })
		found.Cause, found.rank = "source-slow", rankSource
		reason = t.say("its readers {wait|waited} for the source %s of the time", percent(ratio(s.Reading, s.Reading+s.Held)))
		link = s.link("source", func(x *sample) float64 { return x.Source.Log.RoundTrip }, t)
		found.Action = "look on the source for a lock on " + strings.Join(tables, ", ") + "; otherwise " + checkSourceLink
	case found.side == sideSink:
		tables = s.culprits(func(table metrics.TableImport) float64 { return table.Writing })
		found.Cause, found.rank, reason = "sink-slow", rankSlowSink, t.say("it {waits|waited} for the sink to take them")
		if s.Rows == 0 {
			reason = t.say("it {waits|waited} for the sink")
		}
		link = s.link("sink", func(x *sample) float64 { return x.Sink.Probe.RoundTrip }, t)
		found.Action = "check the link to the sink, and look there for triggers, many indexes or a busy disk under " + strings.Join(tables, ", ") + noSetting
	case !s.cpuBound():
		then := &s.last().Settings
		p := plan{then: then, now: now}
		found.Action = p.enlargeBuffers()
		found.Cause, found.rank, found.Suggest = "memory-throttled", rankLimit, p.changes
		reason = t.say("the byte budget of %s {holds|held} its readers back, and {leaves|left} the workers short", size(then.MemoryBound))
	default:
		found.Cause, found.rank = "cpu-bound", rankSource
		reason = t.say("the process itself {is|was} busy, on %.1f of %s",
			s.rate(processCPU), units.Counted(s.last().Process.Cores, "core"))
		found.Action = "add cores, or simplify the transforms of " + strings.Join(tables, ", ") + noSetting
	}
	first := s.tables[slices.IndexFunc(s.tables, func(table metrics.TableImport) bool { return table.Table == tables[0] })]
	found.Summary = fmt.Sprintf("the import of %s %s, because %s", strings.Join(tables, ", "), s.pace(t), reason)
	found.Evidence = evidence{
		"table": first.Table, "tables": tables, "rowsPerSecond": s.rowRate(), "bytesPerSecond": s.byteRate(),
		"busyReaders": s.perSecond(s.Reading), "busyWorkers": s.perSecond(s.Writing), "rows": first.Copied, "estimate": first.Estimate,
	}.saying("%s; %s%s; %s", s.slowness(t), s.workload(), link, s.progressOf(first, t))
	return found
}

// link returns a clause about the round trip to a side, or "" if that has never been measured.
func (s *importStretch) link(side string, trip func(*sample) float64, t tense) string {
	if s.Rows == 0 && trip(s.last()) == 0 && max(s.before.peak(trip), s.peak(trip)) > 0 {
		return t.say("; the %s {does|did} not answer", side)
	}
	return roundTripTo(side, s.median(trip))
}

func roundTripTo(side string, seconds float64) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprintf("; the round trip to the %s is %s", side, span(seconds))
}

// importSkew reports an import that waits for one table's only reader, while the other readers have nothing to do.
func importSkew(run series, t tense) *Finding {
	alone := len(run)
	for alone > 0 && len(run[alone-1].Import.Tables) == 1 && run[alone-1].Import.Tables[0].Table == run.last().Import.Tables[0].Table {
		alone--
	}
	s := newImportStretch(run[alone:], burstSamples)
	if s.seconds < importSeconds || !s.moving() || s.capped() || s.Reading <= s.Held || s.last().Settings.SourceWorkers < 2 {
		return nil
	}
	table := s.tables[0]
	if left := s.secondsLeft(table); table.Unsplit == "" || left > 0 && s.seconds+left < 2*endedImportSeconds {
		return nil
	}
	why, action := "it has no key to split it by", "give "+table.Table+" a primary key on the source, so that later imports read it in parallel"
	if table.Unsplit == metrics.UnsplitSnapshot {
		why = "it needs a consistent snapshot, which the source gives to one connection only"
		action = "wait for it; such a table, as one with cascading foreign keys, starts over if the task restarts"
	}
	found := &Finding{
		Cause: "import-skew", rank: rankTraffic, side: sideSource, tense: t, outsideStretch: true,
		Summary: t.say("the import {waits|waited} for %s, which {has|had} only one reader because %s", table.Table, why),
		Evidence: evidence{
			"table": table.Table, "reason": table.Unsplit, "rowsPerSecond": s.rowRate(), "rows": table.Copied, "estimate": table.Estimate,
			"tablesDone": s.last().Import.Done,
		}.saying("%s done; %s; %s", units.Counted(s.last().Import.Done, "other table"), s.workload(), s.progressOf(table, t)),
		Action: action + noSetting,
	}
	if s.last().Import.Done == 0 {
		found.rank = rankContributing // no table was any faster, so a slow source explains more
	}
	return found
}

// importFindings judges the last import in the window, and reports whether that is still running.
func importFindings(window []sample, present *Present) (findings []Finding, ongoing bool) {
	run, ongoing := lastRun(window, copying)
	if len(run) == 0 {
		return nil, false
	}
	t := present.tenseOf(run.last()) || tense(!ongoing)
	switch s, slow := judgedImport(run, ongoing); {
	case !slow, s.side() == sideSink && blocked(s.last()): // a lock or a DDL on the sink has a rule of its own
	case s.side() == sideSink && s.settingAside():
		found := badRows(s.series, present, t)
		found.outsideStretch = true
		findings = append(findings, *found)
	default:
		findings = append(findings, *slowImport(s, &present.Settings, t))
	}
	if ongoing {
		if found := importSkew(run, t); found != nil {
			findings = append(findings, *found)
		}
		return findings, true
	}
	return markEarlier(findings, run), false
}

func markEarlier(findings []Finding, run series) []Finding {
	for i := range findings {
		findings[i].rank += rankEarlier
		findings[i].Summary = "earlier, from " + clock(run.period().Start) + ", " + findings[i].Summary
	}
	return findings
}

// withImports adds the findings about imports and reloads to those about the stream, whose latest stretch may be nil.
func withImports(findings []Finding, window []sample, latest *stretch, present *Present) []Finding {
	imports, importing := importFindings(window, present)
	reloads, reloading := reloadFindings(window, present)
	if (importing && len(imports) > 0 || reloading) && (latest == nil || !latest.ongoing()) {
		for i := range findings {
			if f := &findings[i]; f.rank > rankFatal && (latest != nil || f.tense == past) {
				f.rank += rankEarlier // a present delay comes before one that is over
			}
		}
	}
	return slices.Concat(findings, reloads, imports)
}

// importState describes a task that is importing, and reports whether the samples show that it goes well.
func importState(window []sample, t tense) (text string, well bool) {
	run, ongoing := lastRun(window, copying)
	if !ongoing {
		return t.say("The task {is|was} importing, but {is|was} not copying rows{ now|}: it {is|was} reading schemas, or preparing the sink's tables."), false
	}
	s, slow := judgedImport(run, true)
	switch now := newImportStretch(run, 1); {
	case !now.moving() && now.Finishing > 0:
		return t.say("The task {is|was} importing, and {waits|waited} for the sink to finish %s: its indexes, or the end of its reload.", now.tables[0].Table), false
	case slow:
		return t.say("The task {is|was} importing slowly: it %s.", s.pace(t)), false
	case s.seconds < importSeconds:
		return t.say("The task {is|was} importing, but {has|had} not been for long enough to judge."), false
	default:
		return t.say("The task {is|was} importing %s rows/s (%s/s), at the pace of %s, with %s; %s.",
			whole(s.rowRate()), size(s.byteRate()), sideNames[s.side()], s.workload(), s.progressOf(s.tables[0], t)), s.well()
	}
}
