package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/record"
	"millrace/internal/task"
)

func (a *app) resyncCommand() *cobra.Command {
	var patterns []string
	command := a.taskCommand(&cobra.Command{
		Use:   "resync [TASK] TABLE...",
		Short: "Empty tables in the sink and import them again, while the others keep flowing",
		Long:  "TABLE is a name or a pattern, as in source.tables. With more than one argument, the first is the task.",
	}, func(command *cobra.Command, t target) error {
		var names []record.TableName
		running, err := a.request(command.Context(), t, task.Resync, patterns, &names)
		if err != nil {
			return err
		}
		tables := make([]string, len(names))
		for i, name := range names {
			tables[i] = name.String()
		}
		when := "at the task's next run"
		if running {
			when = "now; `millrace status` shows the progress"
		}
		return a.report(map[string]any{"tables": tables, "running": running},
			fmt.Sprintf("%s will be imported again %s\n", strings.Join(tables, ", "), when))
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
