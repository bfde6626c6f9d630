package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

func (a *app) failoversCommand() *cobra.Command {
	var flags windowFlags
	var stacks bool
	command := flags.windowed(&cobra.Command{
		Use:   "failovers [TASK]",
		Short: "List a task's restarts and deaths, with their causes",
	})
	command.Flags().BoolVar(&stacks, "stacks", false, "print the stack of each crash; --json always has it")
	return a.openCommand(command, func(ctx context.Context, task opened) error {
		span, err := flags.resolve()
		if err != nil {
			return err
		}
		failovers, err := task.Failovers(ctx, span)
		if err != nil {
			return err
		}
		return a.report(failovers, formatFailovers(failovers, stacks))
	})
}

func formatFailovers(failovers []metrics.Failover, stacks bool) string {
	if len(failovers) == 0 {
		return "no failovers\n"
	}
	var text strings.Builder
	for _, failover := range failovers {
		detail := failover.Message
		if stacks {
			detail += "\n" + failover.Stack
		}
		fmt.Fprintf(&text, "%s  %-13s  %s\n", units.Time(failover.Time, time.DateTime), failover.Cause,
			strings.ReplaceAll(strings.TrimSpace(detail), "\n", "\n    "))
	}
	return text.String()
}
