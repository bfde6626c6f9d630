package diagnose

import (
	"cmp"
	"fmt"

	"millrace/internal/metrics"
)

const (
	// A transaction below both sizes is ordinary batch work, however long a slow task takes to apply it.
	largeRows, largeBytes = 20_000, 8 * mebibyte
	// A transaction of either size ranks as the cause even if the settings are poor too.
	hugeRows, hugeBytes = 100_000, 16 * mebibyte
	// surgeFactor is how many times the usual traffic makes a burst.
	surgeFactor = 4
)

// slowBySettings reports whether the task would be slow under any traffic.
func (s *stretch) slowBySettings() bool {
	return s.then.MaxBatchSize <= smallBatch && s.fullBatches() && s.writes > 0
}

func isLarge(t *metrics.Transaction) bool { return t.Rows >= largeRows || t.Bytes >= largeBytes }

func largeTransaction(s *stretch) *Finding {
	// Blame the large transaction that appears in the most samples.
	stays := s.totals(func(x *sample) []metrics.Count {
		if t := &x.Source.Transaction; isLarge(t) {
			return []metrics.Count{{Name: t.Position, Amount: 1}}
		}
		return nil
	})
	if len(stays) == 0 || 3*int(stays[0].Amount) < len(s.series) {
		return nil
	}
	var t metrics.Transaction
	for _, x := range s.series {
		if seen := x.Source.Transaction; seen.Position == stays[0].Name {
			t = metrics.Transaction{Position: seen.Position, Table: cmp.Or(seen.Table, t.Table), Bytes: max(t.Bytes, seen.Bytes), Rows: max(t.Rows, seen.Rows)}
		}
	}
	if t.Table == "" && filteredTraffic(s) != nil {
		return nil
	}
	found := &Finding{
		Cause: "large-transaction", rank: rankTraffic, side: sideSource,
		Summary: s.say("one transaction on %s at %s {holds|held} %s of log, and all later changes {wait|waited} for it",
			cmp.Or(t.Table, "the source"), t.Position, size(t.Bytes)),
		Evidence: evidence{"table": t.Table, "position": t.Position, "bytes": t.Bytes, "rows": t.Rows, "rowsPerSecond": s.applied}.
			saying("%s of its rows read so far; %s rows/s applied", whole(t.Rows), whole(s.applied)),
		Action: s.say("{wait, since the task catches up once it is through; |}on the source, commit such work in pieces") + noSetting,
	}
	if s.slowBySettings() && t.Rows < hugeRows && t.Bytes < hugeBytes {
		found.rank = rankContributing
	}
	return found
}

func changeSurge(s *stretch) *Finding {
	if found := ddlSurge(s); found != nil {
		return found
	}
	written := func(x *sample) float64 { return x.Source.Log.BytesPerSecond }
	usual, peak, read := s.calm.mean(written), 0.0, s.rate(bytesRead)
	for i := max(1, s.episode.first-runUp); i < s.episode.end; i++ {
		x, before := &s.window[i], &s.window[i-1]
		// A short burst can fall between two readings of the rate, but it shows in the backlog.
		if peak = max(peak, written(x)); before.Source.Log.RoundTrip > 0 {
			peak = max(peak, ratio(float64(x.Source.Log.BacklogBytes-before.Source.Log.BacklogBytes), x.Seconds))
		}
	}
	if len(s.calm) == 0 || s.applied == 0 || peak < surgeFactor*usual || peak < read || s.writesBlocked() ||
		sinkSlow(s) != nil || largeTransaction(s) != nil || filteredTraffic(s) != nil {
		return nil
	}
	summary := fmt.Sprintf("the source's log grew at up to %s/s, against %s/s before, which outran the task", size(peak), size(usual))
	tables := s.totals(func(x *sample) (rows []metrics.Count) {
		for _, route := range x.Sink.Routes {
			rows = append(rows, metrics.Count{Name: route.Table, Amount: route.Rows})
		}
		return rows
	})
	figures := evidence{"peakBytesPerSecond": peak, "usualBytesPerSecond": usual, "readBytesPerSecond": read, "rowsPerSecond": s.applied}
	if len(tables) > 0 && 2*float64(tables[0].Amount) > s.rows {
		summary += s.say("; most changes {are|were} to %s", tables[0].Name)
		figures["table"] = tables[0].Name
	}
	found := &Finding{
		Cause: "change-surge", rank: rankBurst, side: sideSource, Summary: summary,
		Evidence: figures.saying("the task reads %s/s and applies %s rows/s; %s of log is still to come",
			size(read), whole(s.applied), size(s.last().Source.Log.BacklogBytes)),
		Action: s.say("{wait, since the task catches up once the burst ends, or |}spread such work out on the source") + noSetting,
	}
	// On an idle source, any load looks like a surge. Rank it as the main cause only if the task had kept up with
	// steady traffic, or is going as fast as the machine allows.
	steady := s.calm.where(func(x *sample) bool { return taken(x) > 0 })
	if len(steady) >= 2 && 4*len(steady) >= 3*len(s.calm) && !s.readerLimited() || !s.distant() && !s.slowBySettings() && !s.readerLimited() {
		found.rank = rankTraffic
	}
	// A task that commits row by row falls behind under almost any load.
	if s.slowBySettings() && s.then.MaxBatchSize <= 2 {
		found.rank = rankBurst
	}
	if s.crowdedOut() {
		found.rank = rankContributing
	}
	return found
}

// crowdedOut reports whether other programs already used all the machine's CPU, and left the task almost none.
func (s *stretch) crowdedOut() bool {
	own := s.rate(func(x *sample) float64 { return x.Process.CPU })
	return s.machineFull() && !s.distant() && own < 0.03*float64(s.last().Process.Cores) &&
		s.calm.mean(func(x *sample) float64 { return x.Process.SystemCPU }) >= 0.95
}

// ddlSurge finds many short DDL statements, each of which stops all writes.
func ddlSurge(s *stretch) *Finding {
	var statements int64
	for i := max(0, s.episode.first-runUp); i < s.episode.end; i++ {
		statements += s.window[i].Source.DDLs
	}
	stopped := s.rate(func(x *sample) float64 { return x.Dispatcher.Barrier })
	if statements < 5 || stopped < 0.4 || s.writesBlocked() {
		return nil
	}
	return &Finding{
		Cause: "change-surge", rank: rankTraffic, side: sideSource,
		Summary:  s.say("a burst of %s DDL statements outran the task; each one {stops|stopped} all writes", whole(statements)),
		Evidence: evidence{"ddls": statements, "barrierShare": stopped}.saying("writes were stopped for DDL %s of the time", percent(stopped)),
		Action:   s.say("{wait, since the task catches up once the burst ends, or |}exclude short-lived tables from the task") + noSetting,
	}
}
