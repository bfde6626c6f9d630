package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

var errUnjudged error = fault.New("", "not every row and column could be compared, so the sink is not known to be identical").
	WithFix("verify again when the source is quiet and the task has caught up, or --exclude a table that is not copied in full")

func (a *app) verifyCommand() *cobra.Command {
	var repair, strict bool
	command := a.taskCommand(&cobra.Command{
		Use:   "verify [TASK]",
		Short: "Compare the definitions and rows of the source and the sink, and exit 1 if any differs",
		Long:  "The task may be running. --tables and --exclude choose among its tables; write a comma in a name as \\,",
	}, func(command *cobra.Command, t control.Target) error {
		err := a.verify(command.Context(), t, repair)
		if command.Context().Err() != nil {
			return errors.New("the comparison was interrupted")
		}
		if !strict && errors.Is(err, errUnjudged) {
			return nil // under load, hot rows often cannot be compared; the report lists them
		}
		return err
	})
	command.Flags().BoolVar(&repair, "repair", false, "mend what differs, and compare it again")
	command.Flags().BoolVar(&strict, "strict", false, "also exit 1 if a table, a column or a row was not compared, as a cut-over should")
	return command
}

func (a *app) verify(ctx context.Context, t control.Target, repair bool) error {
	whole, choice := splitChoice(t)
	task, err := a.open(ctx, whole)
	if err != nil {
		return err
	}
	result, err := task.Verify(ctx, control.VerifyRequest{Tables: choice.Include, Exclude: choice.Exclude, Repair: repair})
	if err == nil {
		err = a.report(result, formatVerify(result))
	}
	if err != nil {
		return err
	}
	return verdict(result)
}

// verdict returns nil only if every row matched, either at first or after its repair.
func verdict(result control.Verified) error {
	if result.RepairError != "" {
		return errors.New(result.RepairError)
	}
	last := result.Tables
	if result.After != nil { // it covers only the tables that differed
		last = slices.Concat(result.After.Tables, slices.DeleteFunc(slices.Clone(last), differs))
	}
	switch {
	case slices.ContainsFunc(last, differs):
		return errors.New("the sink differs from the source")
	case slices.ContainsFunc(last, func(t *verify.Table) bool { return t.Incomplete() }):
		return errUnjudged
	default:
		return nil
	}
}

func differs(t *verify.Table) bool { return t.Different() > 0 }

// splitChoice removes --tables and --exclude from a target, where they would redefine the task, and returns them as a
// selection.
func splitChoice(t control.Target) (whole control.Target, choice connector.Selection) {
	whole = t
	whole.Input.Overrides = slices.DeleteFunc(slices.Clone(t.Input.Overrides), func(o taskfile.Override) bool {
		patterns := map[string]*[]string{"--tables": &choice.Include, "--exclude": &choice.Exclude}[o.Flag]
		if patterns == nil {
			return false
		}
		*patterns = connector.SplitPatterns(o.Value)
		if *patterns == nil {
			*patterns = []string{o.Value} // an empty list matches no table, and must not stand for all of them
		}
		return true
	})
	return whole, choice
}
