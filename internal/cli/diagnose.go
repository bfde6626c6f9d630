package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/diagnose"
	"millrace/internal/state"
)

func (a *app) diagnoseCommand() *cobra.Command {
	flags := windowFlags{span: 10 * time.Minute}
	var bundle string
	command := flags.windowed(&cobra.Command{
		Use:     "diagnose [TASK]",
		Short:   "Say why a task is behind, and what to do about it",
		Example: "  millrace diagnose shop -s 30s\n  millrace diagnose shop -s 14:00 -e 14:30 --bundle shop.tar.gz",
	})
	command.Flags().StringVar(&bundle, "bundle", "", "also write all the evidence to `FILE`, a .tar.gz or .zip without passwords")
	return a.folderCommand(command, func(_ context.Context, folder *state.Folder) error {
		now := time.Now()
		start, end, err := flags.resolve(now)
		if err != nil {
			return err
		}
		if end.After(now) && start.Before(now) {
			end = now // samples that are still to come are not missing
		}
		window, err := folder.History().Read(start, end)
		if err != nil && len(window.Samples) == 0 {
			return fmt.Errorf("read the history: %w", err)
		} else if err != nil {
			fmt.Fprintln(a.stderr, "millrace: part of the history cannot be read, and is left out:", err)
		}
		report := diagnose.Diagnose(window)
		text := report.Text(a.commandLine("set", folder))
		if len(window.Samples) == 0 {
			fmt.Fprintln(a.stderr, "millrace: no samples in this window;", whereSamplesAre(folder))
		}
		if bundle != "" {
			if err := writeBundle(bundle, folder, window, report, text); err != nil {
				return fmt.Errorf("write the bundle: %w", err)
			}
			fmt.Fprintln(a.stderr, "wrote", bundle)
		}
		return a.report(report, text)
	})
}

func whereSamplesAre(folder *state.Folder) string {
	run, known := folder.History().LastRun()
	if !known {
		return "no run of task " + folder.Name() + " is on record"
	}
	return fmt.Sprintf("the latest run was recorded from %s to %s",
		run.Started.Local().Format(time.DateTime), run.Alive.Local().Format(time.DateTime))
}
