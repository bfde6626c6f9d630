package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"millrace/internal/lib/units"
	"millrace/internal/server/api"
	"millrace/internal/task/control"
)

func (a *app) tasksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tasks",
		Short: "List a server's tasks",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			server, err := a.server()
			if err != nil {
				return err
			}
			tasks, err := server.List(command.Context())
			if err != nil {
				return err
			}
			return a.report(tasks, formatTasks(tasks))
		},
	}
	a.remote.add(command)
	return command
}

func formatTasks(tasks []control.Summary) string {
	if len(tasks) == 0 {
		return "no tasks\n"
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TASK\tSTATE\tLATENCY\tROWS/S\tNODES\tFINDING")
	for _, task := range tasks {
		var finding string
		if task.Finding != nil {
			finding = task.Finding.Cause
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%.0f\t%s\t%s\n",
			task.Name, task.State, units.Seconds(task.LatencySeconds), task.Rate, strings.Join(task.Nodes, ","), finding)
	}
	table.Flush()
	return text.String()
}

func (a *app) startCommand() *cobra.Command {
	return a.serverTaskCommand("start", "Start a server's task that is stopped, or try a failed one at once", a.start)
}

func (a *app) start(ctx context.Context, server control.Roster, name string) error {
	result, err := server.Start(ctx, name)
	if err != nil {
		return err
	}
	var text string
	switch result.Done {
	case control.StartFailed:
		text = "has failed; to keep the server from trying again: " + a.commandLine("stop", name)
	case control.StartFinished:
		text = "has finished and stopped, after writing " + units.Counted(result.RowsApplied, "row")
	case control.StartUnchanged:
		text = fmt.Sprintf("was running already (%s)", result.State)
	case control.StartPending:
		text = strings.TrimSpace("is starting, and has not connected yet\n" + result.Error)
	default:
		text = fmt.Sprintf("is started (%s)", result.State)
	}
	if err := a.report(result, fmt.Sprintf("task %s %s\n", name, text)); err != nil || result.Done != control.StartFailed {
		return err
	}
	return errors.New(result.Error)
}

func (a *app) stopCommand() *cobra.Command {
	command := a.rosterCommand("stop", "Drain a server's task, and keep it stopped", "stopped", control.Roster.Stop)
	command.Long = command.Short + ".\nA task of `millrace run` stops at Ctrl-C, or at SIGTERM to the pid that `millrace status` shows."
	return command
}

func (a *app) removeCommand() *cobra.Command {
	return a.rosterCommand("remove", "Stop a server's task and forget it; its checkpoint stays", "removed", control.Roster.Remove)
}

func (a *app) rosterCommand(verb, short, done string, do func(control.Roster, context.Context, string) error) *cobra.Command {
	return a.serverTaskCommand(verb, short, func(ctx context.Context, server control.Roster, name string) error {
		if err := do(server, ctx, name); err != nil {
			return err
		}
		return a.report(api.Done{Name: name, Done: done}, fmt.Sprintf("task %s is %s\n", name, done))
	})
}

// serverTaskCommand returns a command that passes run the server, and the name of one of its tasks.
func (a *app) serverTaskCommand(verb, short string, run func(context.Context, control.Roster, string) error) *cobra.Command {
	command := &cobra.Command{
		Use:   verb + " [TASK]",
		Short: short,
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			server, err := a.server()
			if err != nil {
				return err
			}
			t, err := a.findTarget(args, nil)
			if err != nil {
				return wrongCall(err)
			}
			task, err := a.open(command.Context(), t)
			if err != nil {
				return err
			}
			return run(command.Context(), server, task.name)
		},
	}
	a.remote.add(command)
	return command
}
