package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/taskfile"
)

type checkResult struct {
	Name     string           `json:"name,omitempty"`
	OK       bool             `json:"ok"`
	Problems []*fault.Problem `json:"problems"`
}

func (a *app) checkCommand() *cobra.Command {
	return a.taskCommand(&cobra.Command{
		Use:   "check [TASK]",
		Short: "Report all that would keep a task from running, and change nothing",
	}, func(command *cobra.Command, t target) error { return a.check(command.Context(), t) })
}

func (a *app) check(ctx context.Context, t target) error {
	spec, _, err := a.load(t)
	if invalid, ok := errors.AsType[*taskfile.Error](err); ok {
		return errors.Join(err, a.report(checkResult{Problems: invalid.Problems}, ""))
	}
	if err != nil {
		return err
	}
	log := slog.New(newScreen(a.stderr).logHandler(slog.LevelWarn))
	problems := a.engine(a.newTask(spec, os.TempDir(), log)).Check(ctx)
	if ctx.Err() != nil {
		return errors.New("the check was interrupted")
	}
	result := checkResult{
		Name:     spec.Name,
		OK:       !slices.ContainsFunc(problems, func(p *fault.Problem) bool { return !p.Warning }),
		Problems: append([]*fault.Problem{}, problems...),
	}
	var text string
	if len(problems) > 0 {
		text = formatProblems(problems) + "\n"
	}
	if result.OK {
		return a.report(result, text+fmt.Sprintf("task %s is ready to run\n", spec.Name))
	}
	return errors.Join(errors.New("preflight failed"), a.report(result, text))
}

// formatProblems lists problems with their fixes, those that stop the task first.
func formatProblems(problems []*fault.Problem) string {
	var errs, warnings []string
	for _, problem := range problems {
		if problem.Warning {
			warnings = append(warnings, "warning: "+problem.Error())
		} else {
			errs = append(errs, "error: "+problem.Error())
		}
	}
	return strings.Join(append(errs, warnings...), "\n")
}
