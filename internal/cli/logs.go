package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"millrace/internal/history"
	"millrace/internal/metrics"
	"millrace/internal/state"
)

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

type logsFlags struct {
	windowFlags
	level, text string
	last        int
	follow      bool
}

func (a *app) logsCommand() *cobra.Command {
	var flags logsFlags
	command := flags.windowed(&cobra.Command{
		Use:     "logs [TASK]",
		Short:   "Print a task's log, by time, level and text",
		Example: "  millrace logs shop --level error -s 1h\n  millrace logs shop --grep conflictKey -n 20 --follow",
	})
	command.Flags().StringVar(&flags.level, "level", "debug", "the lowest `LEVEL` to print: debug, info, warn or error")
	command.Flags().StringVar(&flags.text, "grep", "", "only entries that hold `TEXT`, in any case")
	command.Flags().IntVarP(&flags.last, "lines", "n", 0, "only the last `N` entries (default all)")
	command.Flags().BoolVarP(&flags.follow, "follow", "f", false, "go on printing new entries")
	completeFlag(command, "level", []string{"debug", "info", "warn", "error"}, cobra.ShellCompDirectiveNoFileComp)
	return a.folderCommand(command, func(ctx context.Context, folder *state.Folder) error {
		filter, err := flags.filter()
		if err != nil {
			return err
		}
		if flags.follow {
			return folder.History().FollowLog(ctx, filter, func(entry metrics.LogEntry) error {
				return a.reportNext(entry, formatLog(entry))
			})
		}
		entries, err := folder.History().Log(filter)
		if err != nil {
			return fmt.Errorf("read the log: %w", err)
		}
		return a.report(entries, formatLog(entries...))
	})
}

func (f *logsFlags) filter() (filter history.LogFilter, err error) {
	level, known := logLevels[strings.ToLower(f.level)]
	if !known {
		return filter, usageError{errors.New("--level must be debug, info, warn or error")}
	}
	if f.last < 0 {
		return filter, usageError{errors.New("-n must not be negative")}
	}
	filter.Level, filter.Last = level, f.last
	if text := strings.ToLower(f.text); text != "" {
		filter.Match = func(entry metrics.LogEntry) bool {
			// The fields count as they are too, since printing may quote them.
			return strings.Contains(strings.ToLower(formatLog(entry)+fmt.Sprint(slices.Collect(maps.Values(entry.Fields))...)), text)
		}
	}
	filter.Start, filter.End, err = f.resolve(time.Now())
	return filter, err
}

func formatLog(entries ...metrics.LogEntry) string {
	var text strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&text, "%s %-5s %s", entry.Time.Local().Format(milliTime), entry.Level, entry.Message)
		for _, key := range slices.SortedFunc(maps.Keys(entry.Fields), compareFields) {
			fmt.Fprintf(&text, " %s=%s", key, formatField(entry.Fields[key]))
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// compareFields puts first what an entry is about, and the rest by name.
func compareFields(a, b string) int {
	leading := []string{"to", "from", "setting", "table", "task"} // the last leads
	return cmp.Or(cmp.Compare(slices.Index(leading, b), slices.Index(leading, a)), strings.Compare(a, b))
}

func formatField(value any) string {
	text, isText := value.(string)
	if !isText {
		data, _ := json.Marshal(value) // it was read from JSON
		return string(data)
	}
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
