package diagnose

import (
	"fmt"
	"slices"

	"millrace/internal/metrics"
)

// reloading reports whether a table is imported beside the stream, or is catching up after that. A blocked table is left to the
// rules about locks.
func reloading(x *sample) bool {
	return x.Behind != nil && x.Behind.State != metrics.TableBlocked && !paused(x)
}

// reloadFindings reports the last table in the window that fell behind for a new copy, and whether it is still behind.
func reloadFindings(window []sample, present *Present) (_ []Finding, ongoing bool) {
	run, ongoing := lastRun(window, reloading)
	peak := run.peak(func(x *sample) float64 { return x.Behind.LatencySeconds })
	if peak < episodePeak || !ongoing && peak < endedImportSeconds {
		return nil, false
	}
	table, t := run.last().Behind, present.tenseOf(run.last()) || tense(!ongoing)
	found := Finding{Cause: "table-reloading", rank: rankLimit, side: sideSink, tense: t, outsideStretch: true}
	figures := evidence{"table": table.Table, "state": table.State, "latencySeconds": peak}
	doing := "it is copied again"
	if table.State == metrics.TableImporting {
		doing = "it is imported"
	}
	if t == past {
		found.Summary = fmt.Sprintf("%s was up to %s behind for a new copy", table.Table, span(peak))
		found.Action = "`millrace logs` says why it was copied" + noSetting
	} else {
		found.Summary = fmt.Sprintf("%s is %s behind, since its changes wait while %s", table.Table, span(table.LatencySeconds), doing)
		found.Action = "wait for it, since the table rejoins the stream by itself; `millrace logs` says why it is copied" + noSetting
	}
	copied := run.where(copying)
	if len(copied) == 0 {
		found.Evidence = figures.saying("no rows are being copied: the table is being prepared, or is catching up")
	} else {
		s, slow := judgedImport(copied, ongoing)
		found.side, figures["rowsPerSecond"] = s.side(), s.rowRate()
		pace, progress := sideNames[found.side], s.tables[0]
		if s.capped() {
			found.side, pace = sideProcess, "the task's own rate cap"
		}
		if i := slices.IndexFunc(s.tables, func(one metrics.TableImport) bool { return one.Table == table.Table }); i >= 0 {
			progress = s.tables[i]
		}
		if copied.last() == run.last() && ongoing {
			if slow && t != past {
				found.Action = "remove what slows the copy at " + pace + "; the table then rejoins the stream by itself" + noSetting
			}
			found.Evidence = figures.saying("the import %s, at the pace of %s; %s", s.pace(t), pace, s.progressOf(progress, t))
		} else {
			found.Evidence = figures.saying("the import ran at %s rows/s until %s, at the pace of %s", whole(s.rowRate()), clock(s.last().Time), pace)
		}
	}
	if !ongoing {
		return markEarlier([]Finding{found}, run), false
	}
	return []Finding{found}, true
}

// tableBehind describes a task whose stream leaves a table out.
func tableBehind(x *sample, t tense) string {
	return t.say("Table %s {is|was} %s, and %s behind.", x.Behind.Table, x.Behind.State, span(x.Behind.LatencySeconds))
}
