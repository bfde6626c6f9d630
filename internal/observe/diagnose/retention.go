package diagnose

import (
	"cmp"
	"fmt"

	"millrace/internal/metrics"
)

const (
	// expiryHorizon is how soon a growing delay must reach the log's retention to be a finding, in seconds.
	expiryHorizon = 15 * 60
	// unretainedPeak is the delay, in seconds, from which a source with no retention is a finding. Such a source purges
	// only whole files, and the finding would otherwise come before the cause of every short delay.
	unretainedPeak = 10
)

// needsOldLog reports whether the task depends on log that the source wrote a while ago.
func needsOldLog(x *sample) bool {
	if x.Store.RelievesSource() {
		return storeLatency(x) >= lagging
	}
	return lag(x) >= lagging
}

// logRetention reports log that may expire before the Store has copied it, or else before the task has applied it. It
// looks at the latest samples and not at an episode, because a paused task loses its log too.
func logRetention(window []sample, present *Present) *Finding {
	if len(window) == 0 {
		return nil
	}
	t := present.tenseOf(&window[len(window)-1])
	// A slot is confirmed only up to the checkpoint, whatever the Store holds.
	found := slotRetention(window, t)
	if found == nil {
		found = timedRetention(window, t)
	}
	if found != nil && t == past {
		// The source's limit may have been raised since, beyond any figure that these samples could give.
		found.tense, found.Action = past, "see how much log the source keeps now, and raise that if it is still too little"+noSetting
	}
	return found
}

// timedRetention is logRetention for a source that keeps its log for some time.
func timedRetention(window []sample, t tense) *Finding {
	recent := latestRun(window, needsOldLog)
	answered := recent.where(func(x *sample) bool { return x.Source.Log != metrics.LogProbe{} })
	if len(recent) < 2 || len(answered) == 0 {
		return nil
	}
	log, last := answered.last().Source.Log, recent.last()
	need, age, growth := t.say("the task still {needs|needed} log"), last.Latency.Total, recent.growth()
	if last.Store.RelievesSource() {
		need, age, growth = t.say("the Store {has|had} yet to read log"), storeLatency(last), recent.slope(storeLatency)
	}
	gaining := len(recent) >= 3 && growth > 0.1
	kept := t.say("{keeps|kept} it for only ") + span(log.Retention)
	switch {
	case log.NoRetention && age >= unretainedPeak:
		kept = t.say("{has|had} no retention set")
	case log.Retention == 0 || age < episodePeak || age < log.Retention/2 && (!gaining || (log.Retention-age)/growth > expiryHorizon):
		return nil
	}
	outlook := "the delay is not growing"
	switch {
	case age >= log.Retention:
		outlook = "the source may purge it at any moment"
	case gaining:
		outlook = "at this rate it expires in " + span((log.Retention-age)/growth)
	}
	if last.Store != nil && !last.Store.RelievesSource() {
		outlook += "; the Store lacks a part of it"
	}
	control := cmp.Or(log.RetentionControl, "binlog_expire_logs_seconds on MySQL, retention.ms on Kafka")
	return &Finding{
		Cause: "log-retention", rank: rankDataAtRisk,
		Summary: fmt.Sprintf("%s from %s ago, and the source %s", need, span(age), kept),
		Evidence: evidence{"latencySeconds": age, "retentionSeconds": log.Retention, "growth": growth, "backlogBytes": log.BacklogBytes}.
			saying("%s of log is not yet applied; %s", size(log.BacklogBytes), outlook),
		Action: "raise the source's retention now (" + control + "), or an import will be needed" + noSetting,
	}
}
