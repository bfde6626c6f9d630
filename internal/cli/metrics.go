package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/state"
)

const (
	// recentSpan is DataWorks' window.
	recentSpan = 5 * time.Minute
	watchEvery = 200 * time.Millisecond
	// firstSamplePatience covers a run that has only just started.
	firstSamplePatience = 2 * time.Second
	clearScreen         = "\x1b[H\x1b[2J"
)

func (a *app) metricsCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:   "metrics [TASK]",
		Short: "Show the rates, queues and waits of a task's last second",
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "print each new sample, until interrupted")
	return a.folderCommand(command, func(ctx context.Context, folder *state.Folder) error {
		await(ctx, firstSamplePatience, func() bool {
			run, known := folder.History().LastRun()
			return !folder.Running() || (known && !run.Ended && run.Alive.After(run.Started))
		})
		if watch {
			return a.watchMetrics(ctx, folder)
		}
		view, err := latestMetrics(folder)
		if err != nil {
			return err
		}
		return a.report(view, view.text())
	})
}

func (a *app) watchMetrics(ctx context.Context, folder *state.Folder) error {
	before, after := "", "\n"
	if newScreen(a.stdout).terminal {
		before, after = clearScreen, ""
	}
	type moment struct {
		alive   int64
		running bool
	}
	for shown := (moment{alive: -1}); ; {
		run, _ := folder.History().LastRun()
		if now := (moment{run.Alive.UnixMilli(), folder.Running()}); now != shown {
			view, err := latestMetrics(folder)
			if err == nil {
				err = a.reportNext(view, before+view.text()+after)
			}
			if shown = now; err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchEvery):
		}
	}
}

func latestMetrics(folder *state.Folder) (metricsView, error) {
	samples, err := folder.History().Latest(recentSpan)
	if err != nil {
		return metricsView{}, fmt.Errorf("read the history: %w", err)
	}
	run, _ := folder.History().LastRun()
	return newMetricsView(folder.Status(), samples, run), nil
}
