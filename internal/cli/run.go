package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/server/api"
	"millrace/internal/server/supervisor"
	"millrace/internal/settings"
	"millrace/internal/task/control"
	"millrace/internal/task/runner"
)

const caughtUp = "caught-up"

func (a *app) runCommand() *cobra.Command {
	var until string
	var listen listenFlags
	command := a.taskCommand(&cobra.Command{
		Use:   "run [TASK]",
		Short: "Import, then follow changes; run again to resume",
		Long: "Checks the task, creates missing databases and tables, imports, then follows the source's changes.\n" +
			"Run again, it resumes. TASK is a task file, or the name of a task that has been run.",
		Example: "  millrace run shop.yaml\n" +
			"  millrace run --from mysql://user@host/shop --tables 'order*,users' --until caught-up",
	}, func(command *cobra.Command, t control.Target) error {
		if command.Flags().Changed("until") && until != caughtUp {
			return wrongCall(errors.New("--until must be " + caughtUp))
		}
		return a.run(command.Context(), t, until == caughtUp, &listen)
	})
	command.Flags().StringVar(&until, "until", "",
		"with `caught-up`, exit once the sink has all that the source had at the start")
	listen.add(command, "")
	completeFlag(command, "until", []string{caughtUp}, cobra.ShellCompDirectiveNoFileComp)
	return command
}

func (a *app) run(ctx context.Context, t control.Target, untilCaughtUp bool, listen *listenFlags) error {
	factory, screen := a.factory(), newScreen(a.stderr)
	spec, input, err := factory.Load(t)
	if err != nil {
		return err
	}
	run, err := runner.Take(ctx, runner.Config{
		TaskFactory: factory, Spec: spec, Input: input, Screen: screen.logHandler(slog.LevelInfo), UntilCaughtUp: untilCaughtUp,
		OnSettings: func(controls *settings.Control) { runner.LimitMemory(controls.Get().MemoryLimit) },
	})
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // a signal has ended the wait for the task's lock
	} else if err != nil {
		return err
	}
	defer run.Close()
	if overrides, _ := run.Folder.RuntimeOverrides(); overrides.Paused && untilCaughtUp {
		return fault.New("", "task %s is paused, so it would never catch up", spec.Name).
			WithFix("%s", a.commandLine("resume", spec.Name))
	}
	started := func() {}
	if listen.address != "" {
		local, err := factory.Local(control.Target{Input: input})
		if err != nil {
			return err
		}
		server, err := a.listen(listen, api.Info{Single: true}, run.Log)
		if err != nil {
			return err
		}
		defer server.Close()
		started = func() { serveTasks(server, factory, supervisor.NewSingle(local, server.Address())) }
	}
	stopProgress, stopNotice := screen.followImport(run.Job.Env.Metrics), announceDrain(ctx, run.Log)
	status, err := run.Do(ctx, started)
	stopNotice()
	stopProgress()
	return cmp.Or(err, a.report(status, ""))
}

// announceDrain logs that the task is draining when ctx ends, unless stop was called first.
func announceDrain(ctx context.Context, log *slog.Logger) (stop func()) {
	announced := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(announced)
		log.Info("draining; a second signal exits at once")
	})
	return func() {
		if !cancel() {
			<-announced
		}
	}
}
