package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
	"millrace/internal/task/control"
)

// keepsPace is the latency, in seconds, below which a task counts as caught up. Under load the latency is never zero.
const keepsPace = 1

func (a *app) statusCommand() *cobra.Command {
	return a.openCommand(&cobra.Command{
		Use:   "status [TASK]",
		Short: "Show what a task is doing, or how it ended",
	}, func(ctx context.Context, task opened) error {
		status, err := task.Status(ctx)
		if err != nil {
			return err
		}
		return a.report(status, formatStatus(status))
	})
}

func formatStatus(view control.Status) string {
	status := view.Status
	var text strings.Builder
	row := func(label, value string) {
		const width = 14
		if value != "" {
			fmt.Fprintf(&text, "%-*s%s\n", width, label, strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", width)))
		}
	}
	row("task", status.Name)
	row("state", string(status.State))
	row("retrying", status.Retrying)
	if view.WillRetry {
		row("next", "the server tries it again, until millrace stop")
	}
	if status.Paused && status.State != metrics.Paused {
		row("paused", "yes, until millrace resume")
	}
	if status.PID != 0 {
		row("pid", fmt.Sprint(status.PID))
	}
	row("nodes", strings.Join(view.Nodes, ", "))
	for _, n := range view.PerNode {
		row("node", fmt.Sprintf("%s: %s, %s behind, %s rows/s, partitions %s",
			n.Node, n.State, units.Seconds(n.LatencySeconds), humanize.Comma(int64(n.Rate)), cmp.Or(strings.Join(n.Partitions, ","), "none")))
	}
	if status.SilentSeconds > 0 {
		row("silent", "for "+units.Seconds(status.SilentSeconds)+": the process is frozen, or its disk is full")
	}
	if status.UpdatedAt.IsZero() {
		row("error", status.Error)
		return text.String()
	}
	row("source", status.Source)
	row("sink", status.Sink)
	if status.PID != 0 {
		row("latency", formatLatency(status.Status))
		if interval := view.FlushIntervalSeconds; interval > 0 && status.LatencySeconds < interval+keepsPace {
			row("flush", "every "+units.Seconds(interval)+", so a latency up to that is no delay")
		} else {
			row("catch up", formatCatchUp(status.Status))
		}
		row("store", formatStore(status.Store))
		row("retention", formatRetention(status.Status))
		row("retained WAL", formatRetained(status.Status))
		row("transactions", status.TransactionsInParts.Explain())
	}
	row("rows applied", humanize.Comma(status.RowsApplied))
	if len(status.Import) > 0 {
		row("import", sumImport(status.Import).String())
	}
	row("tables", formatTables(status.Tables, status.PID != 0))
	row("not copied", formatWaiting(status.Waiting))
	row("flushes", formatFlushes(status.Flushes))
	if status.LossyValues > 0 {
		row("lossy values", humanize.Comma(status.LossyValues))
	}
	if status.BadRows > 0 {
		row("bad rows", humanize.Comma(int64(status.BadRows)))
	}
	row("position", status.Position)
	row("as of", units.Time(status.UpdatedAt, time.DateTime))
	row("error", status.Error)
	return text.String()
}

func formatLatency(status metrics.Status) string {
	text := units.Seconds(status.LatencySeconds)
	if split := status.Latency; split.Total > 0 {
		text += fmt.Sprintf(" (in the source's log %s, in queues %s, at the sink %s)",
			units.Seconds(split.Source), units.Seconds(split.Queue), units.Seconds(split.Sink))
	}
	return text
}

func formatCatchUp(status metrics.Status) string {
	if status.LatencySeconds < keepsPace {
		return ""
	}
	text := "not gaining on the source"
	if counts := metrics.CountByState(status.Tables); counts[metrics.TableImporting]+counts[metrics.TableReloading] > 0 {
		text = "after the import"
	}
	if status.CatchUpSeconds != nil {
		text = "in about " + units.Seconds(*status.CatchUpSeconds)
	}
	if status.BacklogBytes != nil && *status.BacklogBytes > 0 {
		text += "; " + units.Bytes(*status.BacklogBytes) + " of log to go"
	}
	return text
}

func formatStore(store *metrics.StoreSample) string {
	if store == nil {
		return ""
	}
	text := units.Bytes(store.Bytes) + " of " + units.Bytes(store.MaxBytes)
	if store.Reading || store.LatencySeconds > 0 {
		text += ", " + units.Seconds(store.LatencySeconds) + " behind the source"
	}
	if !store.Reading {
		text += ", not connected"
	}
	if store.Tasks > 1 {
		text += ", shared by " + units.Counted(store.Tasks, "task")
	}
	if store.Oldest != "" {
		text += "\nholds the log from " + store.Oldest
		if !store.OldestTime.IsZero() {
			text += " (" + units.Time(store.OldestTime, time.DateTime) + ")"
		}
	}
	if store.Full != "" {
		text += "\nfull: " + store.Full
	}
	return text
}

func formatRetained(status metrics.Status) string {
	switch {
	case status.RetainedBytes == 0:
		return ""
	case status.RetentionBytes == 0:
		return units.Bytes(status.RetainedBytes)
	default:
		return units.Bytes(status.RetainedBytes) + "; the slot is lost beyond " + units.Bytes(status.RetentionBytes)
	}
}

func formatRetention(status metrics.Status) string {
	text := "the source keeps its log for " + units.Seconds(status.RetentionSeconds)
	switch {
	case status.NoRetention:
		text = "none: the source may purge its log at any time, so a stop can lose the task's place"
	case status.RetentionSeconds == 0:
		return ""
	}
	stored, current := status.Store.RelievesSource(), status.RetentionUsedSeconds() < keepsPace
	switch left, needed := status.RetentionLeftSeconds, status.CatchUpSeconds; {
	case stored && current && status.LatencySeconds >= keepsPace:
		return text + "; the Store holds what the task still needs"
	case left == nil || current:
		return text
	case *left <= 0:
		return text + "; what the task still needs may be purged at any moment"
	case stored:
		return text + "; what the Store has not read expires in " + units.Seconds(*left)
	case needed != nil && *needed > *left:
		return text + "; what the task still needs expires in " + units.Seconds(*left) + ", which is less than it takes to catch up"
	default:
		return text + "; what the task still needs expires in " + units.Seconds(*left)
	}
}

func formatFlushes(f *metrics.Flushes) string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%d by interval, %d by size, %d at a barrier, %d at the end; %s parts",
		f.Timed, f.Full, f.Barrier, f.Final, humanize.Comma(f.Parts))
}
