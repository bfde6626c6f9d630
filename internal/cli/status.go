package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/state"
)

func (a *app) statusCommand() *cobra.Command {
	return a.taskCommand(&cobra.Command{
		Use:   "status [TASK]",
		Short: "Show what a task is doing, or how it ended",
	}, func(_ *cobra.Command, t target) error {
		folder, err := a.folder(t)
		if err != nil {
			return err
		}
		status := folder.Status()
		return a.report(status, formatStatus(status))
	})
}

func formatStatus(status state.Status) string {
	var text strings.Builder
	row := func(label, value string) {
		const width = 14
		if value != "" {
			fmt.Fprintf(&text, "%-*s%s\n", width, label, strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", width)))
		}
	}
	row("task", status.Name)
	row("state", string(status.State))
	if status.PID != 0 {
		row("pid", fmt.Sprint(status.PID))
	}
	if status.UpdatedAt.IsZero() {
		return text.String()
	}
	row("source", status.Source)
	row("sink", status.Sink)
	if status.PID != 0 {
		row("latency", fmt.Sprintf("%.1f s", status.LatencySeconds))
	}
	row("rows applied", humanize.Comma(status.RowsApplied))
	if len(status.Import) > 0 {
		row("import", sumImport(status.Import).String())
	}
	row("position", status.Position)
	row("as of", status.UpdatedAt.Local().Format(time.DateTime))
	row("error", status.Error)
	return text.String()
}
