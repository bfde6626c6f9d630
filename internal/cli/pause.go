package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/state"
)

type pauseResult struct {
	Name   string        `json:"name"`
	Paused bool          `json:"paused"`
	State  metrics.State `json:"state"`
	// InFlight says that writes which began before the pause have yet to end.
	InFlight bool `json:"inFlight,omitempty"`
}

func (a *app) pauseCommand() *cobra.Command {
	return a.folderCommand(&cobra.Command{
		Use:   "pause [TASK]",
		Short: "Stop writing to the sink until resume, across restarts too",
	}, func(ctx context.Context, folder *state.Folder) error { return a.setPaused(ctx, folder, true) })
}

func (a *app) resumeCommand() *cobra.Command {
	return a.folderCommand(&cobra.Command{
		Use:   "resume [TASK]",
		Short: "Let a paused task go on",
	}, func(ctx context.Context, folder *state.Folder) error { return a.setPaused(ctx, folder, false) })
}

func (a *app) setPaused(ctx context.Context, folder *state.Folder, paused bool) error {
	err := steer(ctx, folder, func(steering *settings.Steering) error {
		steering.Paused = paused
		return nil
	})
	if err != nil {
		return err
	}
	var status state.Status
	settled := await(ctx, answerPatience, func() bool {
		status = folder.Status()
		return status.PID == 0 || (status.State == metrics.Paused) == status.Paused
	})
	result := pauseResult{Name: status.Name, Paused: status.Paused, State: status.State, InFlight: status.Paused && !settled}
	var text string
	switch {
	case result.InFlight:
		text = "starts no more writes, but some are still in flight; its state turns to paused when they end"
	case result.Paused && status.PID == 0:
		text = "is not running; its next run starts paused"
	case result.Paused:
		text = "is paused; to go on: " + a.commandLine("resume", folder)
	case status.PID == 0:
		text = "is not paused, and not running; to start it: " + a.commandLine("run", folder)
	default:
		text = "is resumed"
	}
	return a.report(result, fmt.Sprintf("task %s %s\n", status.Name, text))
}
