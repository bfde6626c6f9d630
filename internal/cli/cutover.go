package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/task/control"
)

func (a *app) cutoverCommand() *cobra.Command {
	var request control.CutoverRequest
	var reverseFile string
	command := a.taskCommand(&cobra.Command{
		Use:   "cutover [TASK]",
		Short: "Let the sink take the source's place, or print the SQL for that",
		Long: "Prints the sequences, constraints, views and triggers that the copy lacks, and lists on stderr what is left to do by hand.\n" +
			"With --apply it checks that the source is quiet, catches up, verifies, runs that SQL and ends the task, which may be running.",
		Example: "  millrace cutover shop --prepare\n  millrace cutover shop --apply --reverse back.yaml",
	}, func(command *cobra.Command, t control.Target) error {
		task, err := a.open(command.Context(), t)
		if err != nil {
			return err
		}
		request.Reverse, request.KeepSecrets = reverseFile != "", true
		// The file is opened first, so that a wrong path does not show only after the cut-over.
		var file *renameio.PendingFile
		if request.Reverse && request.Apply {
			if file, err = a.createReverseFile(reverseFile, t); err != nil {
				return wrongCall(err)
			}
			defer file.Cleanup() //nolint:errcheck // it leaves only a temporary file
		}
		result, err := task.Cutover(command.Context(), request)
		if err != nil && request.Apply && command.Context().Err() != nil { // a running task may finish what it was asked for
			return fault.New("", "the cut-over was interrupted, and may have taken place all the same").
				WithFix("keep the application stopped, and run the same command again")
		}
		if err == nil && file != nil {
			_, err = file.WriteString(result.Reverse)
			err, result.Reverse = errors.Join(err, file.CloseAtomicallyReplace()), reverseFile
		}
		if err != nil {
			return err
		}
		return a.reportCutover(result, request)
	})
	command.Flags().BoolVar(&request.Prepare, "prepare", false, "do only the slow parts, while the application still writes to the source")
	command.Flags().BoolVar(&request.Apply, "apply", false, "carry it out, once the application has stopped writing")
	command.Flags().StringVar(&reverseFile, "reverse", "", "start a task from the sink back to the source, and write it to `FILE`")
	return command
}

// createReverseFile returns a file that only its owner can read, since it may hold passwords.
func (a *app) createReverseFile(path string, t control.Target) (*renameio.PendingFile, error) {
	_, input, _ := a.factory().Load(t) // a task of a server has no file here
	own, ownErr := os.Stat(input.File)
	if other, err := os.Stat(path); err == nil && (other.IsDir() || ownErr == nil && os.SameFile(own, other)) {
		return nil, fault.New("--reverse", "%s is a folder or the task's own file", path).WithFix("name a new file, such as back.yaml")
	}
	return renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
}

func (a *app) reportCutover(result control.Cutover, request control.CutoverRequest) error {
	for _, step := range result.ByHand {
		fmt.Fprintln(a.stderr, "by hand:", step)
	}
	if len(result.Grants) > 0 {
		fmt.Fprintf(a.stderr, "grants to run on the sink after the cut-over:\n  %s;\n", strings.Join(result.Grants, ";\n  "))
	}
	var text strings.Builder
	switch {
	case request.Apply && result.HeldSeconds > 0:
		fmt.Fprintf(&text, "task %s is cut over: %d rows are verified, and writes were held for %.1f seconds.\n", result.Name, result.RowsVerified, result.HeldSeconds)
	case !result.AppliedAt.IsZero():
		fmt.Fprintf(&text, "-- task %s was cut over at %s.\n", result.Name, result.AppliedAt.Format(time.RFC3339))
		result.SQL = "" // it would set the sequences back
	case request.Prepare:
		fmt.Fprintf(&text, "task %s is prepared. Stop the application's writes, and run the cut-over with --apply.\n", result.Name)
	default:
		if text.WriteString(result.SQL); result.Running {
			fmt.Fprintf(a.stderr, "warning: task %s is running, so this script is only for reading; print it again after the last catch-up\n", result.Name)
		}
	}
	if result.Reverse != "" {
		fmt.Fprintf(&text, "Point the application at the sink, and keep the way back open: run or submit %s.\n"+
			"Until that task is cut over or reset, it may keep the old source's foreign keys and triggers set aside.\n", result.Reverse)
	}
	if err := a.report(result, text.String()); err != nil || result.Unchecked == "" {
		return err
	}
	return fault.New("", "the cut-over has taken place, but old rows break a constraint, which holds for new rows all the same:%s", result.Unchecked).
		WithFix("mend those rows in the sink, and run the same command again")
}
