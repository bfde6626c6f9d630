package diagnose

import "millrace/internal/metrics"

const (
	// lagging is the latency, in seconds, from which a task is behind. It exceeds the error of a log whose timestamps
	// are whole seconds.
	lagging = 1.1
	// An episode must last episodeSeconds and reach a latency of episodePeak, which rules out a start or a restart.
	episodeSeconds = 2.5
	episodePeak    = 2.0
	// An episode that has ended must reach one of these higher thresholds; see episode.hiccup.
	hiccupSeconds = 5.0
	hiccupPeak    = 3.0
	// episodeGap is how many good samples in a row an episode may contain.
	episodeGap = 2

	// A sample is due every second. A gap of gapSeconds means that the process was not running.
	gapSeconds = 4.0

	// The rules look at this many samples: of an ongoing episode, of one that has ended, and when searching further
	// back.
	recentSamples = 10
	endedSamples  = 60
	wholeSamples  = 600
	// calmSamples is how many samples before an episode are used to measure the usual traffic.
	calmSamples = 60
)

// episode is a run of samples in which the task was behind: samples[first:end].
type episode struct {
	first, end    int
	seconds, peak float64
}

// hiccup reports whether the episode was slight, has ended, and had no specific cause. A busy machine has such delays,
// and they need no action.
func (e episode) hiccup(samples []metrics.Sample) bool {
	if e.end == len(samples) || e.peak >= hiccupPeak || e.seconds >= hiccupSeconds {
		return false
	}
	for i := e.first; i < e.end; i++ {
		if x := &samples[i]; locked(x) || altering(x) || scanning(x) || isLarge(&x.Source.Transaction) {
			return false
		}
	}
	return true
}

func frozen(s *metrics.Sample) bool { return s.Seconds >= gapSeconds }

func behind(s *metrics.Sample) bool {
	// The timers keep running while the process is frozen, so the sample would blame whatever it was waiting for.
	if frozen(s) && lag(s) < s.Seconds+episodePeak {
		return false
	}
	switch s.State {
	case metrics.Streaming, metrics.Stalled, metrics.Disconnected:
		return (lag(s) >= lagging || s.Import != nil && blockedFor(s) >= lagging) && !paused(s) && !capped(s)
	case metrics.Importing:
		return blockedFor(s) >= lagging
	default:
		return false
	}
}

// blockedFor is how long another program has blocked writes. It is needed during an import, which has no latency.
func blockedFor(s *metrics.Sample) float64 {
	if probe := &s.Sink.Probe; probe.Lock != (metrics.Lock{}) || probe.DDL != (metrics.DDL{}) && !probe.DDL.Own {
		return max(probe.Lock.Seconds, s.Sink.Oldest.Seconds)
	}
	return 0
}

func paused(s *metrics.Sample) bool { return s.State == metrics.Paused || s.Settings.Paused }

// capped reports whether the task's own rate cap limited throughput, and the sink kept up with that rate.
func capped(s *metrics.Sample) bool {
	if s.Settings.RecordsPerSecond == 0 && s.Settings.BytesPerSecond == 0 || s.Source.ThrottleWait < s.Seconds/2 {
		return false
	}
	piledUp := s.Dispatcher.Held > 2*max(taken(s), 1) && s.Sink.Busy > s.Seconds/2
	return !piledUp && s.Sink.Oldest.Seconds < lagging && s.Dispatcher.Barrier < s.Seconds/2
}

// episodes returns the latest episode, and the one with the highest latency. Both are empty if there is none.
func episodes(samples []metrics.Sample) (latest, worst episode) {
	var open episode
	finish := func() {
		if open.seconds >= episodeSeconds && open.peak >= episodePeak && !open.hiccup(samples) {
			if latest = open; open.peak >= worst.peak {
				worst = open
			}
		}
		open = episode{}
	}
	for i := range samples {
		s := &samples[i]
		if !behind(s) {
			if open.end > 0 && i-open.end >= episodeGap {
				finish()
			}
			continue
		}
		if open.end == 0 {
			open.first = i
			if i > 0 && samples[i-1].State == metrics.Streaming && lag(s) < lagging+2*s.Seconds {
				open.seconds = lagging // the latency took this long to reach the threshold
			}
		}
		open.end = i + 1
		open.peak = max(open.peak, lag(s), blockedFor(s))
		open.seconds += s.Seconds
	}
	finish()
	return latest, worst
}

// judgedStretches returns the stretches to diagnose: the end of the latest episode, then more of that episode if it is
// long, then the worst episode if that is another.
func judgedStretches(samples []metrics.Sample, present *Present) []*stretch {
	latest, worst := episodes(samples)
	if latest.end == 0 {
		return nil
	}
	count := endedSamples
	if latest.end == len(samples) {
		count = recentSamples
	}
	stretches := []*stretch{newStretch(samples, latest, count, present)}
	if latest.end-latest.first > count {
		stretches = append(stretches, newStretch(samples, latest, wholeSamples, present))
	}
	if worst != latest {
		stretches = append(stretches, newStretch(samples, worst, wholeSamples, present))
	}
	for _, earlier := range stretches[1:] {
		earlier.tense = past
	}
	return stretches
}
