package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/state"
	"millrace/internal/task"
	"millrace/internal/taskfile"
	"millrace/internal/verify"
)

type verifyResult struct {
	Name string `json:"name"`
	*verify.Report
	Repairs []task.Mending `json:"repairs,omitempty"`
	// After is the second comparison, of the tables that were repaired.
	After *verify.Report `json:"after,omitempty"`
}

func (a *app) verifyCommand() *cobra.Command {
	var repair bool
	command := a.taskCommand(&cobra.Command{
		Use:   "verify [TASK]",
		Short: "Compare every row of the source and the sink, and exit 1 if any differs",
		Long:  "The task may be running. --tables and --exclude choose among its tables.",
	}, func(command *cobra.Command, t target) error {
		err := a.verify(command.Context(), t, repair)
		if command.Context().Err() != nil {
			return errors.New("the comparison was interrupted")
		}
		return err
	})
	command.Flags().BoolVar(&repair, "repair", false, "mend what differs, and compare it again")
	return command
}

func (a *app) verify(ctx context.Context, t target, repair bool) error {
	whole, choice := splitChoice(t)
	spec, _, err := a.load(whole)
	if err != nil {
		return err
	}
	folder, err := a.folder(t)
	if err != nil {
		return err
	}
	job := a.newTask(spec, os.TempDir(), slog.New(newScreen(a.stderr).logHandler(slog.LevelWarn)))
	options := verify.Options{Wanted: choice.Has, Activity: func() verify.Activity { return activityOf(folder) }}
	result := verifyResult{Name: spec.Name}
	if result.Report, err = job.Verify(ctx, options); err != nil {
		return err
	}
	if len(result.Tables) == 0 {
		return fault.New("task "+spec.Name, "none of its tables is there to compare").WithFix("check --tables, source.tables and the source's URL")
	}
	if repair && result.Different() > 0 {
		err = a.repair(ctx, []target{whole, t}, job, options, &result)
	}
	if err := errors.Join(err, a.report(result, formatVerify(result))); err != nil {
		return err
	}
	last := result.Report
	if result.After != nil {
		last = result.After
	}
	if last.Different() > 0 {
		return errors.New("the sink differs from the source")
	}
	return nil
}

// splitChoice takes --tables and --exclude out of a target, where they would redefine the task.
func splitChoice(t target) (whole target, choice connector.Selection) {
	whole = t
	whole.input.Overrides = slices.DeleteFunc(slices.Clone(t.input.Overrides), func(o taskfile.Override) bool {
		patterns := map[string]*[]string{"--tables": &choice.Include, "--exclude": &choice.Exclude}[o.Flag]
		if patterns != nil {
			for pattern := range strings.SplitSeq(o.Value, ",") {
				*patterns = append(*patterns, strings.TrimSpace(pattern))
			}
		}
		return patterns != nil
	})
	return whole, choice
}

func activityOf(folder *state.Folder) verify.Activity {
	switch status := folder.Status(); {
	case folder.Running() && status.Paused:
		return verify.Paused
	case folder.Running():
		return verify.Running
	case status.StartedAt.IsZero():
		return verify.Elsewhere
	default:
		return verify.Stopped
	}
}

// repair goes through the first of the targets that has the checkpoint's tables: any other would add or drop some.
func (a *app) repair(ctx context.Context, targets []target, job *task.Task, options verify.Options, result *verifyResult) (err error) {
	where := "task " + result.Name
	fitting := slices.IndexFunc(targets, func(t target) bool {
		spec, _, err := a.load(t)
		return err == nil && result.Selection.Equal(connector.Selection{
			Database: result.Selection.Database, Include: spec.Source.Tables, Exclude: spec.Source.Exclude,
		})
	})
	switch activity := options.Activity(); {
	case !result.HasRun:
		return fault.New(where, "it has not run yet, so the sink's tables are not its to repair").
			WithFix("run it, with sink.onNotEmpty: keep or truncate")
	case activity == verify.Elsewhere:
		return fault.New(where, "it has not run with this state folder, and a repair from here would take it over").
			WithFix("point --state at the task's folder")
	case fitting < 0 && activity == verify.Stopped:
		return fault.New(where, "it last ran with other tables").WithFix("give it the tables of its last run, or run it first")
	}
	var damages []verify.Damage
	var damaged []*verify.Table
	var names []record.TableName
	for _, table := range result.Tables {
		if table.Different() > 0 {
			damages, damaged, names = append(damages, table.Damage), append(damaged, table), append(names, table.Damage.Tables...)
		}
	}
	if _, err := a.request(ctx, targets[max(0, fitting)], task.Repair, damages, &result.Repairs); err != nil {
		return err
	}
	for i := range result.Repairs {
		result.Repairs[i].Table = damaged[i].Name
	}
	options.AwaitImports, options.Wanted = true, func(name record.TableName) bool { return slices.Contains(names, name) }
	if result.After, err = job.Verify(ctx, options); err != nil {
		return err
	}
	if i := slices.IndexFunc(result.After.Tables, func(t *verify.Table) bool { return t.Skipped != "" }); i >= 0 {
		return fault.New("table "+result.After.Tables[i].Name, "its repair could not be checked").WithFix("verify it again")
	}
	return nil
}
