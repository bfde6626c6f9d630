package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) resetCommand() *cobra.Command {
	return a.openCommand(&cobra.Command{
		Use:   "reset [TASK]",
		Short: "Remove a stopped task's checkpoint and what was set, and leave the sink's tables",
	}, func(ctx context.Context, task opened) error {
		result, err := task.Reset(ctx)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("task %s is reset: its checkpoint is gone, and its next run starts over.\n", result.Name)
		if result.DroppedSlot != "" {
			text += fmt.Sprintf("Its replication slot %s is dropped, so the source keeps no more log for it.\n", result.DroppedSlot)
		}
		return a.report(result, text+"The sink's tables are left as they are. To import into them again, drop them or set sink.onNotEmpty.\n")
	})
}
