package diagnose

import (
	"fmt"
	"slices"

	"millrace/internal/metrics"
)

// An import has no latency, and some side always sets its pace. No rate is right for every width of row and every machine, so
// an import is slow only on evidence of its own: it has stalled, it has lost most of its earlier rate, or one side takes far
// longer over the same rows than the other.

const (
	// An import must have run for importSeconds to be judged. If it has ended, it must have taken endedImportSeconds to matter.
	importSeconds, endedImportSeconds = 4.0, 10.0
	// A slow reader hands its rows on in rare bursts, so the pace is also measured over this many samples.
	burstSamples = 120
	// stallSeconds is the shortest time without a row that is a stall.
	stallSeconds = 5.0
	// declineFactor is how many times slower than before an import must have become.
	declineFactor = 5
	// idleCores is the CPU use below which the process does little but record its samples.
	idleCores = 0.04
	// plainLead is how many times its usual lead one side must have, for that alone to show that it is slow.
	plainLead = 10
)

// yardstick is the most that one reader or worker of a healthy side takes: in seconds for a row and for a byte, and as a multiple
// of the other side's time. Exceeding one of the two is not enough, since a small machine exceeds the first, and a very fast
// other side the second.
type yardstick struct{ row, byte, lead float64 }

var (
	sourceYardstick = yardstick{row: 0.00015, byte: 1.0 / (3 * mebibyte), lead: 4}
	// Writing a row costs far more than reading it.
	sinkYardstick = yardstick{row: 0.00045, byte: 1.0 / (5 * mebibyte), lead: 100}
)

func processCPU(x *sample) float64 { return x.Process.CPU }

// sharesProcess reports whether the CPU time includes that of a server's other tasks.
func (s *importStretch) sharesProcess() bool { return s.last().Settings.ServerMemory > 0 }

func (s *importStretch) idle() bool { return s.rate(processCPU) < idleCores }

// allowed returns the time that a healthy side may take over the stretch's rows.
func (s *importStretch) allowed(y yardstick) float64 {
	return float64(s.Rows)*y.row + float64(s.Bytes)*y.byte
}

// moving reports whether rows were being read or written, as opposed to indexes built.
func (s *importStretch) moving() bool {
	return len(s.tables) > 0 && s.perSecond(s.Reading+s.Held+s.Writing) >= 0.7
}

func (s *importStretch) capped() bool {
	return s.rate(func(x *sample) float64 { return x.Source.ThrottleWait }) >= 0.5
}

// side returns the side that sets the pace.
func (s *importStretch) side() string {
	switch {
	case s.cpuBound():
		return sideProcess
	case s.Reading > s.Held+s.Writing+s.Finishing:
		return sideSource
	case s.shortOfMemory():
		return sideProcess
	default:
		return sideSink
	}
}

// cpuBound reports whether the readers and the workers mostly computed, and did not wait.
func (s *importStretch) cpuBound() bool {
	cpu, available := s.sum(processCPU), float64(max(1, s.last().Process.Cores))*s.seconds
	if s.sharesProcess() && cpu > s.allowed(sourceYardstick) && cpu < 0.85*available {
		return false // these few rows did not use it
	}
	return cpu >= 0.6*min(s.Reading+s.Writing, available) && s.moving()
}

// shortOfMemory reports whether the byte budget held the readers back while most writers had nothing to do.
func (s *importStretch) shortOfMemory() bool {
	waited := s.sum(func(x *sample) float64 { return x.Source.BudgetWait })
	return s.perSecond(waited) >= 0.5 && waited >= s.Held/2 && s.perSecond(s.Writing) < float64(s.last().Settings.SinkWorkers)/2
}

// effort returns the time that the side which sets the pace has taken, and its yardstick.
func (s *importStretch) effort() (float64, yardstick) {
	switch side := s.side(); {
	case side == sideSource:
		return s.Reading, sourceYardstick
	case side == sideSink:
		return s.Writing, sinkYardstick
	case s.cpuBound():
		return s.sum(processCPU), sourceYardstick
	default:
		return s.Held, sinkYardstick
	}
}

// well reports whether the import plainly goes well, which takes more than not being slow.
func (s *importStretch) well() bool {
	took, y := s.effort()
	return s.Rows > 0 && !s.idle() && took <= s.allowed(y)/2
}

func (s *importStretch) slow() bool { return s.slowness(past) != "" }

// slowness returns the evidence that the import is slow, or "" if there is none.
func (s *importStretch) slowness(t tense) string {
	finished := s.sum(func(x *sample) float64 { return float64(x.Import.Finished) })
	// Small tables take their time in being set up, however few their rows.
	if !s.moving() || s.capped() || s.copySeconds() < importSeconds || finished >= s.seconds/2 {
		return ""
	}
	if s.Rows == 0 {
		return s.stall(t)
	}
	if earlier := s.earlierRate(); earlier > 0 {
		return fmt.Sprintf("%s was copied at %s rows/s before %s", s.tables[0].Table, whole(earlier), clock(s.period().Start))
	}
	took, y := s.effort()
	costly, lead := took > s.allowed(y), s.lead()
	perRow := span(took / float64(s.Rows))
	switch side := s.side(); {
	case side == sideProcess && costly:
		return t.say("a row {takes|took} %s", perRow)
	case side == sideProcess:
		return ""
	case lead >= plainLead*y.lead || costly && lead >= y.lead:
		return t.say("%s {takes|took} %s times as long over a row as the other side", sideNames[side], whole(lead))
	case costly && s.idle():
		return t.say("%s {takes|took} %s over a row, and the process {has|had} next to nothing to do", sideNames[side], perRow)
	default:
		return ""
	}
}

// copySeconds is the stretch's length without the time that went mostly into indexes.
func (s *importStretch) copySeconds() float64 { return s.sum(copySeconds) }

func copySeconds(x *sample) float64 {
	if work := x.Import; work.Finishing > work.Seconds()/2 {
		return 0
	}
	return x.Seconds
}

// lead returns how many times as long the side that sets the pace takes over a row as the other does.
func (s *importStretch) lead() float64 {
	if s.side() == sideSource {
		other := s.Held + s.Writing
		if !s.sharesProcess() {
			other = max(other, s.sum(processCPU)) // decoding counts as reading
		}
		return ratio(s.Reading, other)
	}
	// The rows of a slow write were read long before, so the cost of reading comes from the whole run.
	run := slices.Concat(s.before, s.series)
	read := max(run.sum(bytesRead), run.sum(func(x *sample) float64 { return float64(x.Import.Bytes) }))
	return ratio(s.Writing, float64(s.Bytes)*ratio(run.sum(func(x *sample) float64 { return x.Import.Reading }), read))
}

// stall describes a time without rows, unless this import's rows have always come in bursts that far apart.
func (s *importStretch) stall(t tense) string {
	var gap, longest float64
	for _, x := range slices.Concat(s.before, s.series) {
		gap += copySeconds(x)
		if x.Import.Rows > 0 || x.Import.Finished > 0 {
			gap, longest = 0, max(longest, gap)
		}
	}
	if gap < max(stallSeconds, 2*longest) {
		return ""
	}
	return t.say("no write {has |}finished for %s", span(gap))
}

// earlierRate returns the former rows per second of the table that takes most of the time, if that table and the import as a
// whole have both lost most of their rate. Otherwise it returns 0.
func (s *importStretch) earlierRate() float64 {
	table := s.tables[0]
	var all, own metrics.ImportWork
	var seconds float64
	for _, x := range s.before {
		if i := slices.IndexFunc(x.Import.Tables, func(one metrics.TableImport) bool { return one.Table == table.Table }); i >= 0 {
			all.Add(x.Import.ImportWork)
			own.Add(x.Import.Tables[i].ImportWork)
			seconds += x.Seconds
		}
	}
	fell := func(from, to int64) bool {
		return ratio(float64(from), seconds) >= declineFactor*ratio(float64(to), s.copySeconds())
	}
	if seconds < importSeconds || own.Rows == 0 || !fell(own.Rows, table.Rows) || !fell(all.Rows, s.Rows) || !fell(all.Bytes, s.Bytes) {
		return 0
	}
	return float64(own.Rows) / seconds
}

func blocked(x *sample) bool { return blockedFor(x) > 0 }

// judgedImport returns the stretch in which a run was slow, or else the stretch that shows its present pace.
func judgedImport(run series, ongoing bool) (s *importStretch, slow bool) {
	if !blocked(run.last()) {
		run = slices.DeleteFunc(slices.Clone(run), blocked) // a lock that is over says nothing about the pace
	}
	if !ongoing {
		s = newImportStretch(run, wholeSamples)
		return s, s.seconds >= endedImportSeconds && s.slow()
	}
	recent, long := newImportStretch(run, recentSamples), newImportStretch(run, burstSamples)
	steady := recent.mostly(func(x *sample) bool { return x.Import.Rows > 0 })
	recovered := steady && !recent.slow() && recent.rowRate() > 2*long.rowRate()
	warehouse := run.last().Sink.Partitioning.Interval > 0 && recent.side() == sideSink
	switch {
	case recent.Rows == 0 && long.Rows > 0 && !warehouse && recent.slow():
		return recent, true // the mean rate would hide the stall
	case long.slow() && recent.moving() && !recent.capped() && long.side() == recent.side() && !recovered:
		return long, true
	case warehouse:
		return long, long.slow() // a healthy warehouse takes no rows while it stores a flush
	case recent.slow():
		return recent, true
	case steady:
		return recent, false
	default:
		return long, false
	}
}
