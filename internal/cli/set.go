package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/state"
	"millrace/internal/taskfile"
)

const (
	// answerPatience is how long a command waits for a running task to do as asked.
	answerPatience = 10 * time.Second
	answerEvery    = 20 * time.Millisecond
)

type settingsResult struct {
	Name     string             `json:"name"`
	Running  bool               `json:"running"`
	Changes  []settingChange    `json:"changes,omitempty"`
	Settings []settings.Current `json:"settings"`
}

type settingChange struct {
	Key    string          `json:"setting"`
	From   string          `json:"from"`
	To     string          `json:"to"`
	Origin settings.Origin `json:"origin"`
}

func (a *app) setCommand() *cobra.Command {
	var pairs []string
	command := a.taskCommand(&cobra.Command{
		Use:   "set [TASK] [KEY=VALUE...]",
		Short: "Change settings, at once and for later runs; or list them",
		Long: "Changes settings of a running or stopped task. A value is pinned, and KEY=auto hands it back to the tuner.\n" +
			"With no KEY=VALUE, lists every setting and where its value comes from.",
		Example: "  millrace set shop sink.workerNum=16 coordinator.memoryLimit=4GiB\n  millrace set shop sink.workerNum=auto",
	}, func(command *cobra.Command, t target) error {
		if command.Flags().Changed("set") {
			return usageError{fault.New("--set", "is not for this command").WithFix("pass KEY=VALUE by itself")}
		}
		values, err := taskfile.ParseAssignments(pairs)
		if err != nil {
			return err
		}
		return a.set(command.Context(), t, values)
	})
	cobra.CheckErr(command.Flags().MarkHidden("set"))
	withTarget := command.RunE
	command.Args, command.ValidArgsFunction = cobra.ArbitraryArgs, a.completeSet
	command.RunE = func(command *cobra.Command, args []string) error {
		var named int
		if len(args) > 0 && namesTask(args[0]) {
			named = 1
		}
		pairs = args[named:]
		return withTarget(command, args[:named])
	}
	return command
}

func namesTask(arg string) bool {
	_, err := os.Stat(arg)
	_, isSetting := settings.Lookup(arg)
	return err == nil || (!isSetting && !strings.Contains(arg, "="))
}

func (a *app) set(ctx context.Context, t target, values map[string]string) error {
	folder, err := a.folder(t)
	if err != nil {
		return err
	}
	written := writtenNow(folder, t.input)
	before := listSettings(folder, written)
	if len(values) == 0 {
		return a.report(before, formatSettings(before.Settings))
	}
	err = steer(ctx, folder, func(steering *settings.Steering) error {
		pins := folder.Applied().Written.Pins
		if !folder.Running() {
			pins = written.Pins
			steering.Yield(pins, written.Text)
		}
		for key, value := range values {
			steering.Set[key] = settings.Assignment{Value: value, Over: written.Text[key]}
		}
		if _, conflicts := steering.Over(pins).Resolve(); len(conflicts) > 0 {
			return usageError{fault.New("set", "%v", conflicts[0]).WithFix("set both in one call, or one of them to auto")}
		}
		return nil
	})
	if err != nil {
		return err
	}
	result := listSettings(folder, written)
	var text strings.Builder
	for i, now := range result.Settings {
		if _, given := values[now.Key]; given || (now.Value != before.Settings[i].Value && now.Origin != settings.FromTuner) {
			result.Changes = append(result.Changes, settingChange{now.Key, before.Settings[i].Value, now.Value, now.Origin})
			fmt.Fprintf(&text, "%s: %s to %s (%s)\n", now.Key, before.Settings[i].Value, now.Value, now.Origin)
		}
	}
	if !result.Running {
		fmt.Fprintf(&text, "task %s is not running; its next run starts with this\n", result.Name)
	}
	return a.report(result, text.String())
}

// writtenNow returns what the task file and the last run's flags say of the settings. The last run stands in for
// a file that is gone, and for variables that are not set here.
func writtenNow(folder *state.Folder, named taskfile.Input) taskfile.Written {
	input, err := folder.Input()
	if err != nil {
		input = named
	}
	last := folder.Applied().Written
	written, ok := taskfile.ReadWritten(input)
	if !ok {
		return last
	}
	for key, text := range written.Text {
		if last.Pins.Has(key) && last.Text[key] == text {
			written.Pins[key] = last.Pins[key]
		}
	}
	return written
}

// listSettings returns what the task runs with, or else what its next run would start with.
func listSettings(folder *state.Folder, written taskfile.Written) settingsResult {
	result := settingsResult{Name: folder.Name(), Running: folder.Running()}
	steering, _ := folder.Steering() // a run passes over a damaged file too
	steering.Yield(written.Pins, written.Text)
	control := settings.NewControl(written.Pins)
	_ = control.Steer(steering.Steering) // fails only for a file that conflicts with itself, whose values then show
	result.Settings = control.List()
	if result.Running {
		for _, live := range folder.Applied().Settings {
			if i := slices.IndexFunc(result.Settings, func(c settings.Current) bool { return c.Key == live.Key }); i >= 0 {
				result.Settings[i] = live
			}
		}
	}
	return result
}

func formatSettings(list []settings.Current) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, current := range list {
		fmt.Fprintf(table, "%s\t%s\t%s\n", current.Key, current.Value, current.Origin)
	}
	table.Flush()
	return text.String()
}

// steer stores a change, and waits until a running task has taken it up.
func steer(ctx context.Context, folder *state.Folder, change func(*settings.Steering) error) error {
	revision, err := folder.Steer(ctx, change)
	if err != nil {
		return err
	}
	var applied state.Applied
	answered := await(ctx, answerPatience, func() bool {
		applied = folder.Applied()
		return applied.Revision >= revision || !folder.Running()
	})
	switch {
	case !answered:
		return fault.New("", "the change is stored, but task %s has not answered", folder.Name()).
			WithFix("see whether its process is frozen or its disk is full; it takes the change up when it can")
	case applied.Revision >= revision && applied.Refused != "":
		return fault.New("", "the change is stored, but task %s cannot take it up: %s", folder.Name(), applied.Refused).
			WithFix("set both in one call, or one of them to auto")
	default:
		return nil
	}
}

// await reports whether done came true in time.
func await(ctx context.Context, patience time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(answerEvery):
		}
	}
	return true
}
