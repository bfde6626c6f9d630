package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"millrace/internal/endpoint"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/state"
	"millrace/internal/task"
	"millrace/internal/taskfile"
	"millrace/internal/tune"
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
	if steering, _ := folder.Steering(); steering.Paused && untilCaughtUp {
		return fault.New("", "task %s is paused, so it would never catch up", spec.Name).
			WithFix("%s", a.commandLine("resume", folder))
	}

	screen := newScreen(a.stderr)
	fileLog := slog.NewJSONHandler(owner.Log(), nil)
	log := slog.New(slog.NewMultiHandler(screen.logHandler(slog.LevelInfo), fileLog))
	if err := owner.Start(input); err != nil {
		log.Warn("cannot write to the state folder; the task goes on", "error", err)
	}
	job := a.newTask(spec, folder.SpoolDir(), log)
	link := state.Link{Source: endpoint.Redact(spec.Source.URL), Sink: endpoint.Redact(spec.Sink.URL), Mode: spec.Mode}
	log.Info("task started", "task", spec.Name, "source", link.Source, "sink", link.Sink, "mode", spec.Mode)
	control := settings.NewControl(spec.Pinned)
	job.Env.Settings = control.Live()
	written := taskfile.Written{Pins: spec.Pinned, Text: spec.PinnedAs}
	helm := owner.TakeHelm(control, written, log, func(values *settings.Values) { limitMemory(values.MemoryLimit) })
	sampler, tuner := metrics.NewSampler(job.Env.Metrics, control.Live()), tune.New(control, log)
	recorder := folder.History().Record(func() metrics.Sample {
		sample := sampler.Sample()
		tuner.Observe(sample)
		return sample
	}, log)
	job.OnFailover = recorder.Failover
	publisher := owner.Publish(link, job.Env.Metrics, log)
	stopProgress := screen.followImport(job.Env.Metrics)
	stopServing := serveRequests(owner, job)

	err = a.runEngine(ctx, job, untilCaughtUp)

	stopServing()
	stopProgress()
	recorder.Finish(err)
	helm.Release()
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
