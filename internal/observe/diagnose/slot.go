package diagnose

import "fmt"

// notableWAL is PostgreSQL's default max_wal_size. A server is expected to have room for that much WAL.
const notableWAL = gibibyte

// slotRetention is logRetention for a source with a replication slot. If the slot's size is limited, the risk is losing
// the slot; if not, it is filling the source's disk.
func slotRetention(window []sample, t tense) *Finding {
	var recent series
	for i := max(0, len(window)-recentSamples); i < len(window); i++ {
		if window[i].Source.Log.RetainedBytes > 0 {
			recent = append(recent, &window[i])
		}
	}
	if len(recent) < 2 {
		return nil
	}
	last := recent.last()
	held, limit := last.Source.Log.RetainedBytes, last.Source.Log.RetentionBytes
	growth := ratio(float64(held-recent[0].Source.Log.RetainedBytes), last.Time.Sub(recent[0].Time).Seconds())
	// A slot advances in steps, so its WAL usually grows even while the task keeps up. Require latency too.
	gaining := len(recent) >= 3 && growth > 0 && lag(last) >= episodePeak
	left := ratio(float64(limit-held), growth)
	if limit == 0 && (!gaining || held < notableWAL) || limit > 0 && 2*held < limit && (!gaining || left > expiryHorizon) {
		return nil
	}

	megabytes := 4 * max(limit, held) / mebibyte
	raise := fmt.Sprintf("ALTER SYSTEM SET max_slot_wal_keep_size = '%dMB'; SELECT pg_reload_conf()", megabytes)
	if control := last.Source.Log.RetentionControl; control != "" {
		raise = fmt.Sprintf("set %s to %d (megabytes)", control, megabytes)
	}
	found := &Finding{
		Cause: "log-retention", rank: rankDataAtRisk,
		Summary: t.say("the task's slot {holds|held} %s of WAL, and the source {gives it|would give it} up beyond %s", size(held), size(limit)),
		Action:  "raise the limit on the source now, if its disk has the room, or an import will be needed: " + raise + noSetting,
	}
	outlook := "it is not growing"
	switch {
	case limit == 0:
		outlook = fmt.Sprintf("it grows by %s an hour", size(3600*growth))
		found.Summary = t.say("the task's slot {holds|held} %s of WAL, and nothing {keeps|kept} that from filling the source's disk", size(held))
		found.Action = "let the task catch up, and watch the source's disk; max_slot_wal_keep_size there would guard it, at the price of " +
			"an import once it is passed, and `millrace reset` drops the slot"
	case held >= limit:
		outlook = "the source's next checkpoint may remove it"
	case growth > 0:
		outlook = "at this rate it reaches the limit in " + span(left)
	}
	if lag(last) < lagging {
		outlook += "; the task is not behind, so look for a long transaction on the source"
	}
	found.Evidence = evidence{"retainedBytes": held, "retentionBytes": limit, "growthBytesPerSecond": growth, "backlogBytes": last.Source.Log.BacklogBytes}.
		saying("%s of log is not yet applied; %s", size(last.Source.Log.BacklogBytes), outlook)
	return found
}
