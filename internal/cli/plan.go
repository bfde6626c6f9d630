package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"millrace/internal/task/control"
)

func (a *app) planCommand() *cobra.Command {
	return a.taskCommand(&cobra.Command{
		Use:   "plan --from URL --to URL",
		Short: "Print a task file for moving an application",
		Long: "Reads the source's schema and data, and prints a task file with type rules for you to review, and with what will not be carried.\n" +
			"It changes nothing.",
		Example: "  millrace plan --from 'mysql://sync:${SOURCE_PASSWORD}@db1/shop' --to 'postgres://etl:${SINK_PASSWORD}@db2/shop' > shop.yaml",
	}, func(command *cobra.Command, t control.Target) error {
		if a.remote.url != "" {
			return wrongCall(errors.New("plan connects to the databases itself, and takes no --server"))
		}
		draft, err := a.factory().Plan(command.Context(), t)
		if err != nil {
			return err
		}
		text := draft.Text(false)
		return a.report(map[string]string{"taskFile": text}, text)
	})
}
