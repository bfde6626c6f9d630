package cluster

import (
	"cmp"
	"context"
	"slices"

	"millrace/internal/metrics"
	"millrace/internal/observe/diagnose"
	"millrace/internal/observe/history"
	"millrace/internal/task/control"
)

func (w *clusterTask) Status(ctx context.Context) (control.Status, error) {
	question := control.Controls.Summary
	if !w.definition.Distributed { // no per-node rates are needed, and Status is cheaper than Summary
		question = func(task control.Controls, ctx context.Context) (control.Summary, error) {
			status, err := task.Status(ctx)
			return control.Summary{Status: status}, err
		}
	}
	summary, err := w.summarize(ctx, question)
	return summary.Status, err
}

func (w *clusterTask) Summary(ctx context.Context) (control.Summary, error) {
	return w.summarize(ctx, control.Controls.Summary)
}

func (w *clusterTask) summarize(ctx context.Context, question func(control.Controls, context.Context) (control.Summary, error)) (control.Summary, error) {
	answers, silent, err := ask(ctx, w.speakers, glancePatience, question)
	all := control.Summary{Sparkline: []float64{}}
	if len(answers) > 0 {
		all = slices.MaxFunc(answers, func(a, b answer[control.Summary]) int {
			return cmp.Compare(a.value.LatencySeconds, b.value.LatencySeconds)
		}).value
	}
	all.Name, all.Paused, all.Nodes, all.Rate = w.definition.Name, w.definition.RuntimeOverrides.Paused, []string{}, 0
	var parts []metrics.Status
	for _, a := range answers {
		s := &a.value
		parts, all.Nodes = append(parts, s.Status.Status.Status), append(all.Nodes, s.Nodes...)
		all.Rate, all.Error, all.Finding = all.Rate+s.Rate, cmp.Or(all.Error, s.Error), cmp.Or(all.Finding, s.Finding)
		all.PID = cmp.Or(all.PID, s.PID)
		if w.definition.Distributed && len(w.owners) > 0 {
			all.PerNode = append(all.PerNode, control.NodeStatus{
				Node: a.node, State: s.State, LatencySeconds: s.LatencySeconds, RowsApplied: s.RowsApplied,
				Rate: s.Rate, CPUPercent: s.CPUPercent, Partitions: append([]string{}, s.Partitions...),
			})
		}
	}
	if len(parts) > 1 {
		all.Status.Status.Status = metrics.MergeStatuses(parts)
	}
	switch trouble := w.node.trouble.Load(); {
	case w.definition.Stopped && len(w.owners) == 0:
		if all.State != metrics.Failed {
			all.State = metrics.Stopped
		}
	case trouble != nil && len(all.Nodes) == 0:
		all.State, all.Error = metrics.Disconnected, (*trouble).Error()
	case len(silent) > 0:
		all.State, all.Error = metrics.Disconnected, "node "+silent[0].node+" does not answer; if it is dead, its work moves when its lease expires\n"+silent[0].value.Error()
	case len(w.owners) == 0, all.State == metrics.Stopped:
		all.State = metrics.Disconnected // the task is moving between nodes
	}
	all.WillRetry = !w.definition.Stopped && all.State == metrics.Failed
	return all, err
}

func (w *clusterTask) Metrics(ctx context.Context) (control.Metrics, error) {
	answers, err := askSome(ctx, w.speakers, readPatience, control.Controls.Metrics)
	if err != nil {
		return control.Metrics{}, err
	}
	if !w.definition.Distributed {
		return answers[0].value, nil
	}
	var parts []control.NodeMetrics
	for _, a := range answers {
		parts = append(parts, control.NodeMetrics{Node: a.node, Metrics: a.value})
	}
	return control.MergeMetrics(parts), nil
}

func (w *clusterTask) Series(ctx context.Context, span control.Span, points int) (series history.Series, err error) {
	answers, err := askSome(ctx, w.all, readPatience, func(task control.Controls, ctx context.Context) (history.Series, error) {
		return task.Series(ctx, span, points)
	})
	if err != nil {
		return series, err
	}
	series = answers[0].value
	for _, a := range answers[1:] {
		series.Merge(a.value)
	}
	series.MarkFailovers(w.moves(span))
	return series, nil
}

// Diagnose asks every node, since the task may have been elsewhere during the span.
func (w *clusterTask) Diagnose(ctx context.Context, span control.Span) (result control.Diagnosis, err error) {
	answers, silent, err := ask(ctx, w.all, overridesPatience, func(task control.Controls, ctx context.Context) (control.Diagnosis, error) {
		return task.Diagnose(ctx, span)
	})
	var parts []diagnose.NodeReport
	for _, a := range answers {
		owns := slices.ContainsFunc(w.speakers, func(p peer) bool { return p.address == a.node })
		if owns {
			result.Notes = append(result.Notes, a.value.Notes...)
		}
		if owns || a.value.Samples > 0 {
			parts = append(parts, diagnose.NodeReport{Node: a.node, Owns: owns, Report: a.value.Report})
		}
	}
	for _, s := range silent {
		result.Notes = append(result.Notes, "node "+s.node+" does not answer, so its samples are left out")
	}
	if len(parts) == 0 {
		result.Report = diagnose.Diagnose(metrics.Window{Start: span.Start, End: span.End})
	} else {
		result.Report = diagnose.Merge(parts)
	}
	return result, err
}

func (w *clusterTask) Logs(ctx context.Context, query control.LogQuery) ([]metrics.LogEntry, error) {
	answers, err := askSome(ctx, w.all, readPatience, func(task control.Controls, ctx context.Context) ([]metrics.LogEntry, error) {
		return task.Logs(ctx, query)
	})
	entries := []metrics.LogEntry{}
	for _, a := range answers {
		for _, entry := range a.value {
			if entry.Fields == nil {
				entry.Fields = map[string]any{}
			}
			entry.Fields["node"] = a.node
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b metrics.LogEntry) int { return a.Time.Compare(b.Time) })
	if query.Last > 0 {
		entries = entries[max(0, len(entries)-query.Last):]
	}
	return entries, err
}

func (w *clusterTask) Failovers(ctx context.Context, span control.Span) ([]metrics.Failover, error) {
	answers, err := askSome(ctx, w.all, readPatience, func(task control.Controls, ctx context.Context) ([]metrics.Failover, error) {
		return task.Failovers(ctx, span)
	})
	failovers := w.moves(span)
	for _, a := range answers {
		for _, failover := range a.value {
			if failover.Cause != metrics.CauseMove {
				failover.Message = "on " + a.node + ": " + failover.Message
				failovers = append(failovers, failover)
			}
		}
	}
	slices.SortStableFunc(failovers, func(a, b metrics.Failover) int { return a.Time.Compare(b.Time) })
	return failovers, err
}

func (w *clusterTask) moves(span control.Span) []metrics.Failover {
	return slices.DeleteFunc(append([]metrics.Failover{}, w.placementHistory.Moves...), func(move metrics.Failover) bool {
		return move.Time.Before(span.Start) || !span.End.IsZero() && move.Time.After(span.End)
	})
}
