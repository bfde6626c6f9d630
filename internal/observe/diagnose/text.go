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

func verdict(samples []sample, latest *stretch, report *Report) string {
	if len(samples) == 0 {
		return "There are no samples in this window: the task was not running then, or its history has expired."
	}
	last := &samples[len(samples)-1]
	gaps := gapsIn(samples, report.Window.End)
	sentences := slices.Clone(gaps)
	if latest == nil || !latest.ongoing() {
		sentences = append(sentences, presentState(samples))
	}
	switch {
	case latest != nil && latest.ongoing():
		sentences = append(sentences, fmt.Sprintf("The task is %s behind and %s.",
			span(max(last.Latency.Total, blockedFor(last))), trend(latest)))
	case latest != nil:
		sentences = append(sentences, fmt.Sprintf("It was up to %s behind between %s and %s.",
			span(latest.episode.peak+latest.last().Sink.Partitioning.Interval), clock(samples[latest.episode.first].Time), clock(latest.last().Time)))
	}
	switch {
	case len(report.Findings) > 0:
		sentences = append(sentences, fmt.Sprintf("Look at %s: the first cause is %s.", sideNames[report.Bottleneck], report.Findings[0].Cause))
	case latest != nil:
		sentences = append(sentences, fmt.Sprintf("Wait times point to %s, but no single cause stands out.", sideNames[report.Bottleneck]))
	case len(gaps) > 0:
	case showsHealth(samples):
		sentences = append(sentences, "Nothing is wrong.")
	}
	return strings.Join(sentences, " ")
}

// gapsIn describes the gaps in the samples: the latest freeze, and any gap at the end of the window.
func gapsIn(samples []sample, end time.Time) (sentences []string) {
	for i := len(samples) - 1; i >= 0; i-- {
		if x := &samples[i]; frozen(x) {
			sentences = append(sentences, fmt.Sprintf("The process was frozen for %s, until %s.", span(x.Seconds), clock(x.Time)))
			break
		}
	}
	if last := samples[len(samples)-1].Time; end.Sub(last).Seconds() >= gapSeconds {
		sentences = append(sentences, fmt.Sprintf(
			"There are no samples after %s: the task had stopped, or was frozen. What follows is as of then.", clock(last)))
	}
	return sentences
}

func presentState(samples []sample) string {
	x := &samples[len(samples)-1]
	switch {
	case x.State == metrics.Failed:
		return "The task has failed."
	case paused(x):
		return fmt.Sprintf("The task is paused, %s behind; resume it to go on.", span(x.Latency.Total))
	case capped(x) && !hasEnded(x):
		var caps []string
		if rate := x.Settings.RecordsPerSecond; rate > 0 {
			caps = append(caps, fmt.Sprintf("coordinator.throttleRps=%d", rate))
		}
		if rate := x.Settings.BytesPerSecond; rate > 0 {
			caps = append(caps, "coordinator.throttleIOPS="+spell("coordinator.throttleIOPS", rate))
		}
		return fmt.Sprintf("The task is held by its own rate cap (%s), %s behind; 0 lifts a cap.",
			strings.Join(caps, ", "), span(x.Latency.Total))
	case x.State == metrics.Idle:
		return "The task is caught up and idle."
	case x.State == metrics.Importing:
		text, _ := importState(samples)
		return text
	case x.State == metrics.Stopped || x.State == metrics.Disconnected:
		return fmt.Sprintf("The task is %s.", x.State)
	case x.Behind != nil:
		return tableBehind(x)
	case lag(x) >= episodePeak || x.State == metrics.Stalled && x.Latency.Total >= episodePeak:
		return fmt.Sprintf("The task is %s behind, but has not been for long enough to judge.", span(x.Latency.Total))
	case x.Sink.Partitioning.Interval > 0:
		return fmt.Sprintf("The task is keeping up, at %s rows/s; rows wait for a flush interval of %s.",
			whole(ratio(float64(taken(x)), x.Seconds)), span(x.Sink.Partitioning.Interval))
	default:
		return fmt.Sprintf("The task is keeping up, at %s rows/s.", whole(ratio(float64(x.Sink.Applied), x.Seconds)))
	}
}

func trend(s *stretch) string {
	switch growth := s.growth(); {
	case taken(s.last()) == 0 && growth > 0.9:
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
	fmt.Fprintf(&out, "Window: %s to %s, %s\n",
		r.Window.Start.Local().Format(time.DateTime), r.Window.End.Local().Format(time.DateTime), units.Counted(r.Samples, "sample"))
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
