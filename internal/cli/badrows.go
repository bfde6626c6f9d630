package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/badrows"
	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/state"
)

func (a *app) badRowsCommand() *cobra.Command {
	var values bool
	var ids []int64
	command := a.folderCommand(&cobra.Command{
		Use:   "bad-rows [TASK]",
		Short: "List, replay or drop the rows that badRows: keep has set aside",
	}, func(_ context.Context, folder *state.Folder) error {
		rows, err := a.listBadRows(folder, ids, values)
		if err != nil {
			return err
		}
		return a.report(rows, formatBadRows(rows))
	})
	command.Flags().Int64SliceVar(&ids, "id", nil, "show only the row `N`; may be repeated")
	command.Flags().BoolVar(&values, "values", false, "show each row's values too")
	command.AddCommand(a.replayCommand(), a.dropCommand())
	return command
}

func (a *app) replayCommand() *cobra.Command {
	var request badrows.Request
	command := a.taskCommand(&cobra.Command{
		Use:   "replay [TASK]",
		Short: "Write kept rows to the sink, unless a newer version may be there",
		Long:  "Works on a running task and on a stopped one. Exits 1 if any of the rows is still bad.",
	}, func(command *cobra.Command, t target) error { return a.settleBadRows(command.Context(), t, request) })
	command.Flags().Int64SliceVar(&request.IDs, "id", nil, "replay only the row `N`; may be repeated")
	return command
}

func (a *app) dropCommand() *cobra.Command {
	var all bool
	request := badrows.Request{Drop: true}
	command := a.taskCommand(&cobra.Command{
		Use:   "drop [TASK] --id N | --all",
		Short: "Give up kept rows; the sink goes without them",
	}, func(command *cobra.Command, t target) error {
		if all == (len(request.IDs) > 0) {
			return usageError{errors.New("give either --id or --all")}
		}
		return a.settleBadRows(command.Context(), t, request)
	})
	command.Flags().Int64SliceVar(&request.IDs, "id", nil, "drop the row `N`; may be repeated")
	command.Flags().BoolVar(&all, "all", false, "drop every row that waits or is blocked")
	return command
}

func (a *app) dirOf(folder *state.Folder) string { return filepath.Join(a.stateDir, folder.Name()) }

// listBadRows returns the rows with the ids, or all if there are none.
func (a *app) listBadRows(folder *state.Folder, ids []int64, values bool) ([]badrows.Row, error) {
	rows, err := badrows.List(a.dirOf(folder), values)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(rows, func(row badrows.Row) bool { return row.ID == id }) {
			return nil, usageError{fault.New("", "task %s has no bad row %d", folder.Name(), id).
				WithFix("%s lists them", a.commandLine("bad-rows", folder))}
		}
	}
	return slices.DeleteFunc(rows, func(row badrows.Row) bool { return len(ids) > 0 && !slices.Contains(ids, row.ID) }), nil
}

func (a *app) settleBadRows(ctx context.Context, t target, request badrows.Request) error {
	folder, err := a.folder(t)
	if err != nil {
		return err
	}
	rows, err := a.listBadRows(folder, request.IDs, false)
	if err != nil {
		return err
	}
	if len(request.IDs) == 0 {
		rows = stillBad(rows)
	}
	if len(stillBad(rows)) > 0 {
		if rows, err = a.carryOut(ctx, t, folder, request); err != nil {
			return err
		}
	}
	if err := a.report(rows, formatBadRows(rows)); err != nil {
		return err
	}
	if bad := len(stillBad(rows)); bad > 0 {
		return fault.New("", "%d of %d rows are still bad", bad, len(rows)).
			WithFix("remove the cause and replay again, change the row at the source, or give it up: %s --id N",
				a.commandLine("bad-rows drop", folder))
	}
	return nil
}

func stillBad(rows []badrows.Row) []badrows.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row badrows.Row) bool { return !row.State.Bad() })
}

// carryOut leaves the request to the task if that runs, and otherwise takes the task's place.
func (a *app) carryOut(ctx context.Context, t target, folder *state.Folder, request badrows.Request) (rows []badrows.Row, err error) {
	if folder.Running() {
		if rows, err := badrows.Ask(ctx, a.dirOf(folder), request, folder.Running); !errors.Is(err, badrows.ErrStopped) {
			return rows, err
		}
	}
	err = a.inPlaceOfTask(folder, func(log *slog.Logger) error {
		if request.Drop {
			keeper, err := badrows.Open(a.dirOf(folder), badrows.Policy{}, connector.Env{Log: log})
			if err != nil {
				return err
			}
			defer keeper.Close()
			rows, err = keeper.Drop(request.IDs)
			return err
		}
		spec, _, err := a.load(t)
		if err == nil {
			rows, err = a.newTask(spec, os.TempDir(), log).ReplayBadRows(ctx, request.IDs)
		}
		return err
	})
	return rows, err
}

func formatBadRows(rows []badrows.Row) string {
	if len(rows) == 0 {
		return "no bad rows\n"
	}
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "%d  %s  %s\n", row.ID, row.State, strings.TrimSpace(row.Table+" "+row.Key))
		var values []byte
		if row.Values != nil {
			values, _ = json.Marshal(row.Values) // text and numbers
		}
		for _, line := range [][2]string{{"position", row.Position}, {"error", row.Error}, {"note", row.Note}, {"values", string(values)}} {
			if line[1] != "" {
				fmt.Fprintf(&text, "    %-10s%s\n", line[0], line[1])
			}
		}
	}
	return text.String()
}
