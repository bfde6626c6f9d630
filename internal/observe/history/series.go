package history

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/internal/metrics"
)

// maxMarks keeps a chart readable. The newest are kept.
const maxMarks = 500

// Series is a window's samples, downsampled for a chart.
type Series struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Step is the seconds between points, and Time the end of each, in Unix seconds.
	Step float64   `json:"step"`
	Time []float64 `json:"time"`
	// Lines hold nil where there is no sample.
	Lines map[string][]*float64 `json:"lines"`
	Marks []Mark                `json:"marks"`
}

// Mark is an event to show on a chart.
type Mark struct {
	Time time.Time `json:"time"`
	// Kind is tuner, set or failover.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// A line is one curve of a chart. Each point is the sum of amount divided by the sum of whole over a step. If whole is
// nil, the point is the step's maximum, so that no spike is lost, and an amount of NaN means that the sample has no value.
type line struct {
	name   string
	scale  float64
	amount func(*metrics.Sample) float64
	whole  func(*metrics.Sample) float64
}

func seconds(s *metrics.Sample) float64 { return s.Seconds }

func sourceWait(s *metrics.Sample) float64 {
	wait, _ := s.Waits()
	return wait
}

func sinkWait(s *metrics.Sample) float64 {
	_, wait := s.Waits()
	return wait
}

// ofStore returns the amount of a line that has gaps where the task had no Store.
func ofStore(amount func(*metrics.StoreSample) float64) func(*metrics.Sample) float64 {
	return func(s *metrics.Sample) float64 {
		if s.Store == nil {
			return math.NaN()
		}
		return amount(s.Store)
	}
}

var lines = [...]line{
	{"latency", 1, func(s *metrics.Sample) float64 { return s.Latency.Total }, nil},
	{"latencySource", 1, func(s *metrics.Sample) float64 { return s.Latency.Source }, nil},
	{"latencyQueue", 1, func(s *metrics.Sample) float64 { return s.Latency.Queue }, nil},
	{"latencySink", 1, func(s *metrics.Sample) float64 { return s.Latency.Sink }, nil},
	{"storeLatency", 1, ofStore(func(s *metrics.StoreSample) float64 { return s.LatencySeconds }), nil},
	{"storeBytes", 1, ofStore(func(s *metrics.StoreSample) float64 { return float64(s.Bytes) }), nil},
	{"readRps", 1, func(s *metrics.Sample) float64 { return float64(s.Source.Rows) }, seconds},
	{"appliedRps", 1, func(s *metrics.Sample) float64 { return float64(s.Sink.Applied) }, seconds},
	{"writtenRps", 1, func(s *metrics.Sample) float64 { return float64(s.Sink.Rows) }, seconds},
	{"readBytes", 1, func(s *metrics.Sample) float64 { return float64(s.Source.Bytes) }, seconds},
	{"executeMs", 1000, func(s *metrics.Sample) float64 { return s.Sink.Execute }, func(s *metrics.Sample) float64 { return float64(s.Sink.Rows) }},
	{"commitMs", 1000, func(s *metrics.Sample) float64 { return s.Sink.Commit }, func(s *metrics.Sample) float64 { return float64(s.Sink.Writes) }},
	{"heapBytes", 1, func(s *metrics.Sample) float64 { return float64(s.Process.HeapBytes) }, nil},
	{"residentBytes", 1, func(s *metrics.Sample) float64 { return float64(s.Process.ResidentBytes) }, nil},
	{"limitBytes", 1, func(s *metrics.Sample) float64 { return float64(s.Settings.MemoryLimit) }, nil},
	{"cpuPercent", 100, func(s *metrics.Sample) float64 { return s.Process.CPU }, seconds},
	{"gcCpuPercent", 100, func(s *metrics.Sample) float64 { return s.Process.GCCPU }, seconds},
	{"gcPauseMs", 1000, func(s *metrics.Sample) float64 { return s.Process.GCPause }, seconds},
	{"readerWait", 1, sourceWait, seconds},
	{"writerWait", 1, sinkWait, seconds},
}

// Plot folds samples into the points of a Series. It is safe for concurrent use.
type Plot struct {
	start, end, origin time.Time
	step               time.Duration

	mu     sync.Mutex
	points []point
}

type point struct {
	seen          bool
	amount, whole [len(lines)]float64
}

// NewPlot returns an empty Plot with about the given number of points. Steps are aligned to the clock, so that a moving
// window does not flicker.
func NewPlot(start, end time.Time, points int) *Plot {
	start, end = plottable(start), plottable(end)
	step := max(time.Second, (end.Sub(start)/time.Duration(points) + time.Second/2).Truncate(time.Second))
	origin := start.Truncate(step)
	return &Plot{start: start, end: end, origin: origin, step: step, points: make([]point, end.Sub(origin)/step+1)}
}

// plottable keeps a window short enough for a Duration, which overflows at 292 years.
func plottable(t time.Time) time.Time {
	first, last := time.Unix(0, 0).UTC(), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	switch {
	case t.Before(first):
		return first
	case t.After(last):
		return last
	default:
		return t
	}
}

// Add adds a sample, unless it lies outside the window.
func (p *Plot) Add(sample *metrics.Sample) {
	if !within(sample.Time, p.start, p.end) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	at := &p.points[min(len(p.points)-1, int(sample.Time.Sub(p.origin)/p.step))]
	at.seen = true
	for i := range lines {
		l := &lines[i]
		switch amount := l.amount(sample); {
		case math.IsNaN(amount):
		case l.whole == nil:
			at.amount[i], at.whole[i] = max(at.amount[i], amount), 1
		default:
			at.amount[i] += amount
			at.whole[i] += l.whole(sample)
		}
	}
}

// Series returns what has been added.
func (p *Plot) Series() Series {
	series := Series{Start: p.start, End: p.end, Step: p.step.Seconds(), Lines: map[string][]*float64{}, Marks: []Mark{}}
	for n := range p.points {
		at := &p.points[n]
		// A slightly late sample leaves its second empty. Fill that from the next point, because it is not a real gap.
		if !at.seen && p.step == time.Second && n > 0 && n+1 < len(p.points) && p.points[n-1].seen && p.points[n+1].seen {
			at = &p.points[n+1]
		}
		series.Time = append(series.Time, float64(p.origin.Add(time.Duration(n+1)*p.step).Unix()))
		for i, l := range lines {
			var value *float64
			if at.whole[i] > 0 {
				value = new(math.Round(l.scale*at.amount[i]/at.whole[i]*1e4) / 1e4)
			}
			series.Lines[l.name] = append(series.Lines[l.name], value)
		}
	}
	return series
}

// Series returns a window with about the given number of points. It keeps only one segment per core in memory, however
// long the window is.
func (s Store) Series(start, end time.Time, points int) (Series, error) {
	segments, err := s.segmentsOf(start, end)
	plot, errs := NewPlot(start, end, points), make([]error, len(segments))
	inParallel(len(segments), func(i int) {
		loaded := s.load(segments[i])
		errs[i] = loaded.err
		var d decoder
		var sample metrics.Sample
		for _, record := range loaded.records {
			if sample = (metrics.Sample{}); d.decode(&loaded.layout, record, reflect.ValueOf(&sample).Elem()) {
				plot.Add(&sample)
			}
		}
	})
	series := plot.Series()
	marks, logErr := s.settingMarks(start, end)
	failovers, failoverErr := s.Failovers(start, end)
	series.addMarks(marks)
	series.MarkFailovers(failovers)
	return series, errors.Join(err, errors.Join(errs...), logErr, failoverErr)
}

func (s Store) settingMarks(start, end time.Time) (marks []Mark, err error) {
	entries, logErr := s.Log(LogFilter{Start: start, End: end, Level: slog.LevelInfo, Last: maxMarks, Match: func(entry metrics.LogEntry) bool {
		return entry.Fields["setting"] != nil && entry.Fields["to"] != nil && entry.Message != "tuner kept a move" && entry.Message != "setting restored"
	}})
	for _, entry := range entries {
		mark := Mark{entry.Time, "set", fmt.Sprintf("%v: %v to %v", entry.Fields["setting"], entry.Fields["from"], entry.Fields["to"])}
		if strings.HasPrefix(entry.Message, "tuner") {
			mark.Kind, mark.Text = "tuner", fmt.Sprintf("%s, since %v", mark.Text, entry.Fields["why"])
		}
		marks = append(marks, mark)
	}
	return marks, logErr
}

// MarkFailovers adds a mark for each failover that has none yet.
func (s *Series) MarkFailovers(failovers []metrics.Failover) {
	var marks []Mark
	for _, failover := range failovers {
		headline, _, _ := strings.Cut(failover.Message, "\n")
		marks = append(marks, Mark{failover.Time, "failover", string(failover.Cause) + ": " + headline})
	}
	s.addMarks(marks)
}

// addMarks adds marks, except those that another node has added for about the same time.
func (s *Series) addMarks(marks []Mark) {
	had := s.Marks
	for _, mark := range marks {
		if !slices.ContainsFunc(had, func(m Mark) bool { return m.Text == mark.Text && m.Time.Sub(mark.Time).Abs() < time.Second }) {
			s.Marks = append(s.Marks, mark)
		}
	}
	slices.SortStableFunc(s.Marks, func(a, b Mark) int { return a.Time.Compare(b.Time) })
	s.Marks = s.Marks[max(0, len(s.Marks)-maxMarks):]
}

// Merge adds another node's series of the same window. Throughput is summed; every other line takes the higher value.
func (s *Series) Merge(other Series) {
	for name, values := range s.Lines {
		adds := strings.HasSuffix(name, "Rps") || name == "readBytes"
		for i, value := range other.Lines[name][:min(len(values), len(other.Lines[name]))] {
			switch {
			case value == nil:
			case values[i] == nil:
				values[i] = value
			case adds:
				values[i] = new(*values[i] + *value)
			default:
				values[i] = new(max(*values[i], *value))
			}
		}
	}
	s.addMarks(other.Marks)
}
