package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/state"
)

func (a *app) resetCommand() *cobra.Command {
	return a.taskCommand(&cobra.Command{
		Use:   "reset [TASK]",
		Short: "Remove a stopped task's checkpoint and what was set, and leave the sink's tables",
	}, func(command *cobra.Command, t target) error { return a.reset(command.Context(), t) })
}

func (a *app) reset(ctx context.Context, t target) error {
	folder, err := a.folder(t)
	if err != nil {
		return err
	}
	owner, err := folder.Lock()
	if running, ok := errors.AsType[*state.RunningError](err); ok {
		return fault.New("", "%v", running).WithFix("stop it, then reset it")
	}
	if err != nil {
		return err
	}
	defer owner.Close()
	spec, _, err := a.load(t)
	if err != nil {
		return err
	}
	log := slog.New(newScreen(a.stderr).logHandler(slog.LevelWarn))
	if err := a.engine(a.newTask(spec, os.TempDir(), log)).Reset(ctx); err != nil {
		return err
	}
	slog.New(slog.NewJSONHandler(owner.Log(), nil)).Info("task reset")
	if err := owner.ForgetStatus(); err != nil {
		log.Warn("cannot remove the last run's status", "error", err)
	}
	if _, err := folder.Steer(ctx, func(steering *settings.Steering) error {
		*steering = settings.Steering{}
		return nil
	}); err != nil {
		log.Warn("cannot clear what was set, or the pause", "error", err)
	}
	return a.report(map[string]any{"name": spec.Name, "reset": true}, fmt.Sprintf(
		"task %s is reset: its checkpoint is gone, and its next run starts over.\n"+
			"The sink's tables are left as they are. To import into them again, drop them or set sink.onNotEmpty.\n",
		spec.Name))
}
