package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) resyncCommand() *cobra.Command {
	var patterns []string
	command := a.openCommand(&cobra.Command{
		Use:   "resync [TASK] TABLE...",
		Short: "Import tables again, while the others keep flowing",
		Long:  "TABLE is a name as status shows it, or a pattern as in source.tables. With more than one argument, the first is the task.",
	}, func(ctx context.Context, task opened) error {
		result, err := task.Resync(ctx, patterns)
		if err != nil {
			return err
		}
		when := "at the task's next run"
		if result.Running && result.Paused {
			when = "once the task is resumed"
		} else if result.Running {
			when = "now; `millrace status` shows the progress"
		}
		return a.report(result, fmt.Sprintf("%s will be imported again %s\n", strings.Join(result.Tables, ", "), when))
	})
	forTask := command.RunE
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		taskArgs := min(1, len(args)-1)
		patterns = args[taskArgs:]
		return forTask(command, args[:taskArgs])
	}
	return command
}
