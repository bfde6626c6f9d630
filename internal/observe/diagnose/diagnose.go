// Package diagnose explains why a task is behind. It is pure: a window of samples goes in, and findings come out.
//
// It finds the latest episode in which the task was behind, locates the bottleneck from the wait times, and applies
// each rule to the episode. Most faults match several rules: a lock on the sink also keeps every worker busy and fills
// every queue. So each finding has a rank, and causes rank before symptoms.
package diagnose

import (
	"cmp"
	"slices"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/settings"
)

// The sides on which a bottleneck can lie.
const (
	sideSource     = "source"
	sideDispatcher = "dispatcher"
	sideSink       = "sink"
	sideProcess    = "process"
	sideNone       = "none"
)

// Report is the diagnosis of one window.
type Report struct {
	// Bottleneck is source, dispatcher, sink, process or none.
	Bottleneck string `json:"bottleneck"`
	// Findings has the most important first, and is empty for a healthy task.
	Findings []Finding `json:"findings"`
	Verdict  string    `json:"verdict"`
	Window   Period    `json:"window"`
	Samples  int       `json:"samples"`
	// Metrics covers the whole window.
	Metrics map[string]Statistic `json:"metrics"`
	// Pref says which stages held the task back while it was last behind.
	Pref Pref `json:"pref"`
	// Partitions is the bytes per second of each partition that one node reads for a distributed task. PerNode is each
	// node's verdict in a merged report.
	Partitions map[string]float64 `json:"partitions,omitempty"`
	PerNode    []NodeVerdict      `json:"perNode,omitempty"`
}

// Period is a time range.
type Period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Finding is one cause of delay.
type Finding struct {
	Cause   string `json:"cause"`
	Summary string `json:"summary"`
	// Evidence holds the culprit and the figures; "text" has them as a sentence.
	Evidence map[string]any `json:"evidence"`
	// Suggest is empty when no setting will help.
	Suggest []Suggestion `json:"suggest"`
	Action  string       `json:"action"`

	rank  rank
	side  string
	tense tense
	// outsideStretch is set if the wait times of the stream's latest delay say nothing about the finding.
	outsideStretch bool
}

// rank orders findings, lowest first.
type rank int

const (
	rankDataAtRisk rank = iota
	rankFatal           // keeps the task from running now
	rankBlocker         // stops all writes, and so causes timeouts and restarts too
	rankOutOfMemory
	rankErrors
	rankRestarts
	rankScan
	rankCollector
	rankHotKey
	rankLimit // a setting starves the workers
	rankSlowSink
	rankTraffic
	rankSource
	rankPace
	rankSecondPace
	rankBurst
	rankMachine
	rankContributing
	rankEarlier // added to a finding about some earlier part of the window
)

// A rule returns a finding if its cause delayed the task during the stretch, and otherwise nil.
type rule func(*stretch) *Finding

var rules = []rule{
	sinkDDL, sinkLockWait, sinkRefusesRows, sinkMissingIndex, gcPressure, hotKey, memoryThrottled, dispatcherFull,
	sinkSlow, filteredTraffic, largeTransaction, changeSurge, sourceRateLimit, sourceSkew, sourceSlow, slowLookups, waitsForStore,
	sinkWorkersSaturated, smallBatches, cpuBound,
}

// Present is the moment at which a window is judged, and the task's settings at that moment.
type Present struct {
	Time     time.Time
	Settings settings.Values
	// BadRows counts the rows that were set aside and need an operator.
	BadRows int
	// Refusal, if set, returns the error of a table's latest bad row. Samples leave that out, since it may quote the row.
	Refusal func(table string) string
}

// tenseOf returns the tense in which to speak of a sample.
func (p *Present) tenseOf(x *sample) tense {
	return tense(hasEnded(x) || p.Time.Sub(x.Time).Seconds() >= gapSeconds)
}

// Diagnose judges a window that ends now, in time linear in its length.
func Diagnose(window metrics.Window) Report {
	present := Present{Time: window.End}
	if n := len(window.Samples); n > 0 {
		present.Settings = window.Samples[n-1].Settings
	}
	return InHindsight(window, present)
}

// InHindsight judges a window that may have ended long ago. Its advice starts from the present settings.
func InHindsight(window metrics.Window, present Present) Report {
	report := Report{
		Bottleneck: sideNone, Window: Period{window.Start, window.End}, Samples: len(window.Samples),
		Metrics: statistics(window.Samples), Partitions: partitionTraffic(window.Samples),
	}
	var findings []Finding
	var latest *stretch
	stretches := judgedStretches(window.Samples, &present)
	if len(stretches) > 0 {
		latest = stretches[0]
		report.Pref = latest.pref()
		findings = judge(latest)
		for _, earlier := range stretches[1:] {
			findings = append(findings, earlierCauses(earlier, latest)...)
		}
	}
	for _, found := range []*Finding{
		logRetention(window.Samples, &present), outOfMemory(window, latest, &present), loggedErrors(window, latest, &present),
		frequentFailover(window, latest), partitionThrash(window.Samples, latest, &present),
		storeFull(window.Samples, latest, &present), storeFallsBehind(window.Samples, latest, &present),
	} {
		if found != nil {
			findings = append(findings, *found)
		}
	}
	report.Findings = ranked(withImports(findings, window.Samples, latest, &present))
	if len(report.Findings) > 0 {
		first := &report.Findings[0]
		report.Bottleneck = first.side
		if first.outsideStretch {
			report.Pref = prefOf(first.side)
		}
	}
	if latest != nil && (report.Bottleneck == "" || report.Bottleneck == sideNone) {
		report.Bottleneck = latest.side()
	}
	report.Bottleneck = cmp.Or(report.Bottleneck, sideSource)
	report.Verdict = verdict(window.Samples, stretches, &present, &report)
	if report.Bottleneck == sideProcess && len(report.Findings) > 0 && report.Findings[0].Cause == "errors" {
		// An error that names neither end is the process's own, but does not show that the process limits the pace.
		if report.Bottleneck = sideNone; latest != nil && latest.ongoing() && !latest.mostly(isDisconnected) {
			report.Bottleneck = latest.side()
		}
	}
	return report
}

func judge(s *stretch) []Finding {
	var findings []Finding
	for _, rule := range rules {
		if found := rule(s); found != nil {
			found.tense = found.tense || s.tense
			findings = append(findings, *found)
		}
	}
	return findings
}

// earlierCauses returns the findings about an earlier stretch that name a specific cause. It drops those about general
// throughput, except for the first cause of a delay that was worse than the latest.
func earlierCauses(s, latest *stretch) []Finding {
	findings := ranked(judge(s))
	always := 0
	if s.episode != latest.episode {
		always = min(1, len(findings))
	}
	findings = slices.Concat(findings[:always], slices.DeleteFunc(findings[always:], func(f Finding) bool { return f.rank > rankSource }))
	for i := range findings {
		findings[i].rank += rankEarlier
		findings[i].Summary = "earlier, from " + clock(s.period().Start) + ", " + findings[i].Summary
	}
	return findings
}

// ranked sorts findings, and keeps the first of each cause.
func ranked(findings []Finding) []Finding {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.rank, b.rank) })
	kept := []Finding{}
	for _, f := range findings {
		if !slices.ContainsFunc(kept, func(k Finding) bool { return k.Cause == f.Cause }) {
			if f.Suggest == nil {
				f.Suggest = []Suggestion{}
			}
			kept = append(kept, f)
		}
	}
	return kept
}
