package diagnose

import (
	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

func refused(x *sample) []metrics.Count { return x.Sink.Refused }

func narrowing(x *sample) float64 { return x.Sink.Narrowing }

// settingAside reports whether bad rows took at least half of a worker's time. A few of them explain no delay.
func (xs series) settingAside() bool { return xs.rate(narrowing) >= 0.5 && len(xs.totals(refused)) > 0 }

func sinkRefusesRows(s *stretch) *Finding {
	if !s.settingAside() || s.readerLimited() {
		return nil
	}
	return badRows(s.series, s.present, s.tense)
}

// badRows describes samples of the stream or of an import for which settingAside holds.
func badRows(xs series, present *Present, t tense) *Finding {
	most, seconds := xs.totals(refused)[0], xs.sum(func(x *sample) float64 { return x.Seconds })
	found := &Finding{
		Cause: "bad-rows", rank: rankScan, side: sideSink, tense: t,
		Summary: t.say("the sink {is refusing|refused} rows of %s, and they {are being|were} set aside one by one: %s in %s",
			xs.last().Sink.Probe.Label(most.Name), units.Counted(most.Amount, "row"), span(seconds)),
		Action: "`millrace bad-rows` lists them; remove the cause, then run `millrace bad-rows replay`" + noSetting,
	}
	figures := evidence{"table": most.Name, "rows": most.Amount, "rowsPerSecond": ratio(float64(most.Amount), seconds)}
	kept := ""
	if present.BadRows > 0 {
		figures["badRows"], kept = present.BadRows, "; the task has "+units.Counted(present.BadRows, "bad row")+" now"
	}
	if present.Refusal != nil {
		if why := headline(present.Refusal(most.Name)); why != "" {
			figures["error"], kept = why, kept+"; the latest error: "+why
		}
	}
	found.Evidence = figures.saying("%.1f of %s busy with them%s", xs.rate(narrowing), units.Counted(xs.last().Settings.SinkWorkers, "worker"), kept)
	return found
}
