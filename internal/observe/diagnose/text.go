package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

var sideNames = map[string]string{
	sideSource: "the source", sideDispatcher: "the dispatcher", sideSink: "the sink", sideProcess: "the process itself",
}

// verdict sums a report up. stretches are the judged ones, with the latest first.
func verdict(samples []sample, stretches []*stretch, present *Present, report *Report) string {
	if len(samples) == 0 {
		return "There are no samples in this window: the task was not running then, or its history has expired."
	}
	var latest *stretch
	if len(stretches) > 0 {
		latest = stretches[0]
	}
	last := &samples[len(samples)-1]
	atEnd := present.tenseOf(last)
	gaps := gapsIn(samples, report.Window.End)
	sentences := slices.Clone(gaps)
	if latest == nil || !latest.ongoing() {
		sentences = append(sentences, presentState(samples, atEnd))
	}
	stated := last.Latency.Total
	switch {
	case latest != nil && latest.ongoing():
		stated = delay(last)
		sentences = append(sentences, atEnd.say("The task {is|was} %s behind and %s.", span(stated), trend(latest)))
	case latest != nil:
		stated = latest.episode.peak + latest.last().Sink.Partitioning.Interval
		sentences = append(sentences, fmt.Sprintf("It was up to %s behind between %s and %s.",
			span(stated), clock(samples[latest.episode.first].Time), clock(samples[latest.episode.end-1].Time)))
	}
	if latest != nil {
		sentences = append(sentences, downtimeBefore(samples, latest.episode)...)
	}
	if latest != nil && latest.ongoing() && last.Behind != nil && last.Behind.LatencySeconds > stated+episodePeak {
		sentences = append(sentences, tableBehind(last, atEnd))
	}
	if atEnd == past && !hasEnded(last) && !stoppedEarly(last, report.Window.End) {
		sentences = slices.Insert(sentences, len(gaps), "This window ended at "+clock(last.Time)+".")
	}
	spike := worstSpike(samples, stretches, stated)
	switch {
	case len(report.Findings) > 0:
		first := &report.Findings[0]
		sentences = append(sentences, first.tense.say("Look at %s: the first cause {is|was} %s.", sideNames[report.Bottleneck], first.Cause))
	case latest != nil:
		sentences = append(sentences, latest.say("Wait times {point|pointed} to %s, but no single cause {stands|stood} out.", sideNames[report.Bottleneck]))
	case present.BadRows > 0 && atEnd != past:
		sentences = append(sentences, fmt.Sprintf("The sink lacks %s; see `millrace bad-rows`.", units.Counted(present.BadRows, "bad row")))
	case len(gaps) > 0 || spike != "":
	case showsHealth(samples):
		sentences = append(sentences, atEnd.say("Nothing {is|was} wrong."))
	}
	return strings.TrimSpace(strings.Join(append(sentences, spike), " "))
}

// downtimeBefore says so if an episode is the backlog of a time in which the task did not run.
func downtimeBefore(samples []sample, e episode) []string {
	for i := e.first; i > 0 && i > e.first-recentSamples; i-- {
		from, to := samples[i-1].Time, series{&samples[i]}.period().Start
		if down := to.Sub(from).Seconds(); down >= gapSeconds && down >= lag(&samples[e.first])/2 {
			return []string{fmt.Sprintf("That backlog built up while the task was not running, from %s to %s.", clock(from), clock(to))}
		}
	}
	return nil
}

// delay is how far behind a sample was, also during an import.
func delay(x *sample) float64 { return max(x.Latency.Total, blockedFor(x)) }

// worstSpike describes the window's highest delay, if that is clearly above the one that the verdict has stated. It looks at
// every sample, as the chart does, since a pause or a short spike is no episode.
func worstSpike(samples []sample, stretches []*stretch, stated float64) string {
	at := 0
	for i := range samples {
		if delay(&samples[i]) > delay(&samples[at]) {
			at = i
		}
	}
	worst := &samples[at]
	if delay(worst)-worst.Sink.Partitioning.Interval < hiccupPeak || delay(worst) < 1.05*stated {
		return ""
	}
	var why string
	switch {
	case paused(worst):
		why = ", while the task was paused"
	case capped(worst):
		why = ", under the task's own rate cap"
	case len(stretches) > 0:
		if s := stretches[len(stretches)-1]; s.episode.first <= at && at < s.episode.end {
			if causes := ranked(judge(s)); len(causes) > 0 {
				why = "; its first cause was " + causes[0].Cause
			}
		}
	}
	return fmt.Sprintf("The worst delay in this window was %s, at %s%s.", span(delay(worst)), clock(worst.Time), why)
}

func stoppedEarly(last *sample, end time.Time) bool {
	return end.Sub(last.Time).Seconds() >= gapSeconds
}

// gapsIn describes the gaps in the samples: the latest freeze, and any gap at the end of the window.
func gapsIn(samples []sample, end time.Time) (sentences []string) {
	for i := len(samples) - 1; i >= 0; i-- {
		if x := &samples[i]; frozen(x) {
			sentences = append(sentences, fmt.Sprintf("The process was frozen for %s, until %s.", span(x.Seconds), clock(x.Time)))
			break
		}
	}
	switch last := &samples[len(samples)-1]; {
	case !stoppedEarly(last, end):
	case hasEnded(last):
		sentences = append(sentences, fmt.Sprintf("There are no samples after %s.", clock(last.Time)))
	default:
		sentences = append(sentences, fmt.Sprintf(
			"There are no samples after %s: the task had stopped, or was frozen. What follows is as of then.", clock(last.Time)))
	}
	return sentences
}

func presentState(samples []sample, t tense) string {
	x := &samples[len(samples)-1]
	switch {
	case x.State == metrics.Failed:
		return "The task has failed."
	case paused(x):
		return t.say("The task {is|was} paused%s{; resume it to go on|}.", howFar(x))
	case capped(x) && !hasEnded(x):
		var caps []string
		if rate := x.Settings.RecordsPerSecond; rate > 0 {
			caps = append(caps, fmt.Sprintf("coordinator.throttleRps=%d", rate))
		}
		if rate := x.Settings.BytesPerSecond; rate > 0 {
			caps = append(caps, "coordinator.throttleIOPS="+spell("coordinator.throttleIOPS", rate))
		}
		return t.say("The task {is|was} held by its own rate cap (%s)%s; 0 lifts a cap.", strings.Join(caps, ", "), howFar(x))
	case x.State == metrics.Idle:
		return t.say("The task {is|was} caught up and idle.")
	case x.State == metrics.Importing:
		text, _ := importState(samples, t)
		return text
	case x.State == metrics.Stopped:
		return "The task is stopped."
	case x.State == metrics.Disconnected && x.Down != "":
		return t.say("The task {is|was} disconnected from its %s.", x.Down)
	case x.State == metrics.Disconnected:
		return t.say("The task {is|was} starting, or disconnected; `millrace logs` says what it {waits|waited} for.")
	case x.Behind != nil:
		return tableBehind(x, t)
	case lag(x) >= episodePeak || x.State == metrics.Stalled && x.Latency.Total >= episodePeak:
		return t.say("The task {is|was} %s behind, but {has|had} not been for long enough to judge.", span(x.Latency.Total))
	case x.Sink.Partitioning.Interval > 0:
		return t.say("The task {is|was} keeping up, at %s rows/s; rows {wait|waited} for a flush interval of %s.",
			whole(ratio(float64(taken(x)), x.Seconds)), span(x.Sink.Partitioning.Interval))
	default:
		return t.say("The task {is|was} keeping up, at %s rows/s.", whole(ratio(float64(x.Sink.Applied), x.Seconds)))
	}
}

// howFar returns a clause with the delay of a task that is held on purpose. An import has no latency, and a reload has its own.
func howFar(x *sample) string {
	switch {
	case x.Behind != nil && x.Behind.LatencySeconds > x.Latency.Total:
		return fmt.Sprintf(", with %s %s behind", x.Behind.Table, span(x.Behind.LatencySeconds))
	case x.Import != nil && x.Latency.Total == 0:
		return ", in its import"
	default:
		return ", " + span(x.Latency.Total) + " behind"
	}
}

func trend(s *stretch) string {
	switch growth := s.growth(); {
	case taken(s.last()) == 0 && len(refused(s.last())) > 0:
		return "setting bad rows aside"
	case taken(s.last()) == 0 && (growth > 0.9 || blocked(s.last())):
		return "writing nothing"
	case growth > 0.1:
		return "falling further back"
	case growth < -0.1:
		return "catching up"
	default:
		return "not catching up"
	}
}

// Text writes the report for a person. setCommand is how they would call "millrace set" for this task.
func (r Report) Text(setCommand string) string {
	var out strings.Builder
	fmt.Fprintln(&out, r.Verdict)
	fmt.Fprintf(&out, "Window: %s %s to %s %s, %s\n", r.Window.Start.Local().Format(time.DateOnly), clock(r.Window.Start),
		r.Window.End.Local().Format(time.DateOnly), clock(r.Window.End), units.Counted(r.Samples, "sample"))
	for _, finding := range r.Findings {
		out.WriteString("\n" + finding.Text(setCommand))
	}
	if r.Samples == 0 {
		return out.String()
	}

	out.WriteString("\n[Metrics]\n")
	for _, f := range figures {
		s := r.Metrics[f.key]
		tight := func(value float64) string { return strings.NewReplacer(" ", "", ",", "").Replace(f.show(value)) }
		fmt.Fprintf(&out, "%s: [last:%s,avg:%s,p99:%s]\n", f.label, tight(s.Last), tight(s.Avg), tight(s.P99))
	}
	p := r.Pref
	fmt.Fprintf(&out, "[Pref]\nsource block: %t\ndispatcher block: %t\nsink block: %t\ngc: %t\ncpu full: %t\n",
		p.SourceBlock, p.DispatcherBlock, p.SinkBlock, p.GC, p.CPUFull)
	if p.SourceWait+p.SinkWait > 0 {
		fmt.Fprintf(&out, "reader wait: [source:%s,sink:%s]\n", percent(p.SourceWait), percent(p.SinkWait))
	}
	out.WriteString("[Suggest]\n")
	listed := map[string]bool{}
	for _, finding := range r.Findings {
		for _, s := range finding.Suggest {
			if !listed[s.Setting] {
				listed[s.Setting] = true
				fmt.Fprintf(&out, "config[%s]:%s to %s\n", s.Setting, spell(s.Setting, s.From), spell(s.Setting, s.To))
			}
		}
	}
	if len(listed) == 0 {
		out.WriteString("none\n")
	}
	return out.String()
}

// Text writes the finding as Report.Text does.
func (f Finding) Text(setCommand string) string {
	text := fmt.Sprintf("%s: %s\n  evidence: %v\n  action: %s\n", f.Cause, f.Summary, f.Evidence["text"], f.Action)
	if len(f.Suggest) == 0 {
		return text
	}
	for _, s := range f.Suggest {
		setCommand += " " + s.Setting + "=" + spell(s.Setting, s.To)
	}
	return text + "    " + setCommand + "\n"
}
