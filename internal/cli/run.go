package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"millrace/internal/endpoint"
	"millrace/internal/state"
	"millrace/internal/task"
)

const caughtUp = "caught-up"

func (a *app) runCommand() *cobra.Command {
	var until string
	command := a.taskCommand(&cobra.Command{
		Use:   "run [TASK]",
		Short: "Import, then follow changes; run again to resume",
		Long: "Checks the task, creates missing databases and tables, imports, then follows the source's changes.\n" +
			"Run again, it resumes. TASK is a task file, or the name of a task that has been run.",
		Example: "  millrace run shop.yaml\n" +
			"  millrace run --from mysql://user@host/shop --tables 'order*,users' --until caught-up",
	}, func(command *cobra.Command, t target) error {
		if command.Flags().Changed("until") && until != caughtUp {
			return usageError{errors.New("--until must be " + caughtUp)}
		}
		return a.run(command.Context(), t, until == caughtUp)
	})
	command.Flags().StringVar(&until, "until", "",
		"with `caught-up`, exit once the sink has all that the source had at the start")
	completeFlag(command, "until", []string{caughtUp}, cobra.ShellCompDirectiveNoFileComp)
	return command
}

func (a *app) run(ctx context.Context, t target, untilCaughtUp bool) error {
	spec, input, err := a.load(t)
	if err != nil {
		return err
	}
	folder, err := state.Open(a.stateDir, spec.Name)
	if err != nil {
		return err
	}
	owner, err := folder.Lock()
	if err != nil {
		return err
	}
	defer owner.Close()
	limitMemory(spec.Settings.MemoryLimit)

	screen := newScreen(a.stderr)
	fileLog := slog.NewJSONHandler(owner.Log(), nil)
	log := slog.New(slog.NewMultiHandler(screen.logHandler(slog.LevelInfo), fileLog))
	if err := owner.Start(input); err != nil {
		log.Warn("cannot write to the state folder; the task goes on", "error", err)
	}
	job := a.newTask(spec, folder.SpoolDir(), log)
	source, sink := endpoint.Redact(spec.Source.URL), endpoint.Redact(spec.Sink.URL)
	log.Info("task started", "task", spec.Name, "source", source, "sink", sink, "mode", spec.Mode)
	publisher := owner.Publish(source, sink, job.Env.Metrics, log)
	stopProgress := screen.followImport(job.Env.Metrics)

	err = a.runEngine(ctx, job, untilCaughtUp)

	stopProgress()
	status := publisher.Finish(err)
	if err != nil {
		slog.New(fileLog).Error("task failed", "error", err) // the caller puts it on stderr
	} else {
		log.Info("task stopped", "rowsApplied", status.RowsApplied, "position", status.Position)
	}
	return cmp.Or(err, a.report(status, ""))
}

// runEngine runs the task, and returns an error that says all there is to say.
func (a *app) runEngine(ctx context.Context, job *task.Task, untilCaughtUp bool) error {
	announced := make(chan struct{})
	cancelNotice := context.AfterFunc(ctx, func() {
		defer close(announced)
		job.Env.Log.Info("draining; a second signal exits at once")
	})
	err := a.engine(job).Run(ctx, untilCaughtUp)
	if !cancelNotice() {
		<-announced
	}
	if preflight, ok := errors.AsType[*task.PreflightError](err); ok {
		return fmt.Errorf("preflight failed\n%s", formatProblems(preflight.Problems))
	}
	return err
}
