package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/task"
	"millrace/internal/task/control"
)

func (a *app) submitCommand() *cobra.Command {
	var options control.SubmitOptions
	command := &cobra.Command{
		Use:     "submit TASK.yaml",
		Short:   "Hand a task to a server, or update the one of that name",
		Long:    "The server fills in each ${NAME} from the variables that it lets tasks read, and runs preflight first.",
		Example: "  millrace submit shop.yaml --server http://127.0.0.1:7420",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if mayHoldSecret(args[0]) {
				return wrongCall(fault.New("", "submit takes a task file, not a URL").WithFix("millrace init writes one"))
			}
			return a.sendFile(args[0], func(server control.Tasks, text string) error {
				result, err := server.Submit(command.Context(), text, options)
				if err != nil {
					return explainRefusal(err)
				}
				return a.report(result, formatSubmitted(result, options))
			})
		},
	}
	command.Flags().BoolVar(&options.SkipCheck, "no-check", false, "store the task without preflight; the server tries it until it runs")
	command.Flags().BoolVar(&options.Replace, "replace", false, "if a task of that name has another source or sink, reset it and start this one from nothing")
	a.remote.add(command)
	return command
}

func formatSubmitted(result control.Submitted, options control.SubmitOptions) string {
	var warnings string
	if len(result.Problems) > 0 {
		warnings = fault.List(result.Problems) + "\n"
	}
	what := "is unchanged; the server starts it if it is not running"
	switch {
	case result.Created && options.SkipCheck:
		what = "is stored without preflight; the server tries it until it runs"
	case result.Created:
		what = "is started"
	case result.Replaced:
		what = "is replaced, and starts from nothing; the old sink keeps its tables"
	case result.Changed:
		what = "is updated, and goes on from its checkpoint"
	}
	return fmt.Sprintf("%stask %s %s\n", warnings, result.Name, what)
}

// explainRefusal lists the problems of a change that preflight has refused. It leaves any other error as it is.
func explainRefusal(err error) error {
	if preflight, ok := errors.AsType[*task.PreflightError](err); ok {
		return fmt.Errorf("preflight failed, so nothing has changed\n%s", fault.List(preflight.Problems))
	}
	return err
}
