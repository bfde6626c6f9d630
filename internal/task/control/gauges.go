package control

import (
	"context"
	"fmt"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/observe/diagnose"
	"millrace/internal/observe/history"
	"millrace/internal/task/statedir"
)

const (
	// recentSpan is the window of the recent figures. Alibaba Cloud DataWorks uses the same length.
	recentSpan = 5 * time.Minute
	// UsualSpan is the length of a window whose start is not given.
	UsualSpan = 10 * time.Minute
	// firstSamplePatience is how long Metrics waits for the first sample of a run that has just started.
	firstSamplePatience = 2 * time.Second
	sparklinePoints     = 30
	rateSpan            = 3 * time.Second
)

// Status is what a task is doing, or how it ended.
type Status struct {
	statedir.Status
	FlushIntervalSeconds float64 `json:"flushIntervalSeconds,omitempty"`
	// Nodes are the listen addresses of the servers that run the task now. It is nil outside a server.
	Nodes []string `json:"nodes,omitzero"`
	// WillRetry is set while a server waits to run a failed task again. A stop ends that.
	WillRetry bool `json:"willRetry,omitempty"`
	// PerNode is set for a distributed task.
	PerNode []NodeStatus `json:"perNode,omitempty"`
}

// Summary is a task's line in a list.
type Summary struct {
	Status
	// Rate is changes applied per second, and Sparkline the latency of the last minutes.
	Rate      float64   `json:"rate"`
	Sparkline []float64 `json:"sparkline"`
	// CPUPercent is the CPU use of the whole process; 100 is one core.
	CPUPercent float64   `json:"cpuPercent"`
	Bottleneck string    `json:"bottleneck,omitempty"`
	Finding    *Headline `json:"finding,omitempty"`
}

// Headline is a finding without its evidence.
type Headline struct {
	Cause   string `json:"cause"`
	Summary string `json:"summary"`
}

// Status implements Gauges.
func (l *Local) Status(context.Context) (Status, error) {
	status := Status{Status: l.folder.Status()}
	if run, known := l.folder.History().LastRun(); known && status.Flushes != nil {
		status.FlushIntervalSeconds = run.Totals.Warehouse.Interval
	}
	status.BadRows, _ = l.deadLetters().Count() // the BadRows method reports a store that cannot be read
	return status, nil
}

// Summary implements Gauges.
func (l *Local) Summary(ctx context.Context) (Summary, error) {
	status, err := l.Status(ctx)
	now := time.Now()
	window, _ := l.readHistory(now.Add(-recentSpan), now) // Diagnose says what cannot be read
	summary := Summary{Status: status, Sparkline: []float64{}}
	plot := history.NewPlot(window.Start, window.End, sparklinePoints)
	var applied, cpu, seconds float64
	for i := range window.Samples {
		sample := &window.Samples[i]
		if plot.Add(sample); now.Sub(sample.Time) <= rateSpan {
			applied, cpu, seconds = applied+float64(sample.Sink.Applied), cpu+sample.Process.CPU, seconds+sample.Seconds
		}
	}
	for _, latency := range plot.Series().Lines["latency"] {
		if latency != nil {
			summary.Sparkline = append(summary.Sparkline, *latency)
		}
	}
	if status.PID != 0 {
		summary.Rate, summary.CPUPercent = per(applied, seconds), percent*per(cpu, seconds)
	}
	report := diagnose.Diagnose(window)
	summary.Bottleneck = report.Bottleneck
	if len(report.Findings) > 0 {
		summary.Finding = &Headline{report.Findings[0].Cause, report.Findings[0].Summary}
	}
	return summary, err
}

// Metrics implements Gauges.
func (l *Local) Metrics(ctx context.Context) (Metrics, error) {
	store := l.folder.History()
	await(ctx, firstSamplePatience, func() bool {
		run, known := store.LastRun()
		return !l.folder.Running() || (known && !run.Ended && run.Alive.After(run.Started))
	})
	samples, err := store.Latest(recentSpan)
	if err != nil {
		return Metrics{}, fmt.Errorf("read the history: %w", err)
	}
	run, _ := store.LastRun()
	return NewMetrics(l.folder.Status(), samples, run), nil
}

// Series implements Gauges.
func (l *Local) Series(_ context.Context, span Span, points int) (history.Series, error) {
	series, err := l.folder.History().Series(span.Start, span.End, points)
	if err != nil {
		return series, fmt.Errorf("read the history: %w", err)
	}
	return series, nil
}

// Diagnose implements Gauges.
func (l *Local) Diagnose(ctx context.Context, span Span) (Diagnosis, error) {
	done, err := l.w.longReads.enter(ctx, span)
	if err != nil {
		return Diagnosis{}, err
	}
	defer done()
	window, notes, err := l.window(span)
	return Diagnosis{l.diagnose(window, l.latestRefusal), notes}, err
}

// readHistory leaves out what a removed task of the same name has left in the folder, unless the window ends before this task
// was created.
func (l *Local) readHistory(start, end time.Time) (metrics.Window, error) {
	if created := l.target.Created; start.Before(created) && created.Before(end) {
		start = created
	}
	return l.folder.History().Read(start, end)
}

func (l *Local) window(span Span) (window metrics.Window, notes []string, err error) {
	if now := time.Now(); span.End.After(now) && span.Start.Before(now) {
		span.End = now // samples that are still to come are not missing
	}
	window, err = l.readHistory(span.Start, span.End)
	switch {
	case err != nil && len(window.Samples) == 0:
		return window, nil, fmt.Errorf("read the history: %w", err)
	case err != nil:
		notes = append(notes, "part of the history cannot be read, and is left out: "+err.Error())
	case len(window.Samples) == 0:
		notes = append(notes, "no samples in this window; "+l.whereSamplesAre())
	}
	l.addPresentState(window)
	return window, notes, nil
}

// addPresentState corrects the state of the task's very last sample, if the window has it. No sample follows a kill or a start
// that failed, and none may have followed a pause yet.
func (l *Local) addPresentState(window metrics.Window) {
	run, _ := l.folder.History().LastRun()
	if len(window.Samples) == 0 || window.End.Before(run.Alive) {
		return
	}
	last, status := &window.Samples[len(window.Samples)-1], l.folder.Status()
	if status.State == metrics.Stopped || status.State == metrics.Failed {
		last.State = status.State
	} else if status.Paused {
		last.Settings.Paused = true
	}
}

func (l *Local) whereSamplesAre() string {
	run, known := l.folder.History().LastRun()
	if !known {
		return "no run of task " + l.folder.Name() + " is on record"
	}
	return fmt.Sprintf("the latest run was recorded from %s to %s",
		run.Started.Local().Format(time.DateTime+" Z07:00"), run.Alive.Local().Format(time.DateTime+" Z07:00"))
}
