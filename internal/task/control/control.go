// Package control defines and implements the operations that an operator can run on a task.
//
// The command line and the HTTP API both go through Controls, so they give the same results. A negative outcome, such
// as a failed preflight or a differing row, is part of a result. An error means that there is no result.
package control

import (
	"context"
	"errors"

	"millrace/internal/engine/badrows"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/observe/diagnose"
	"millrace/internal/observe/history"
)

// Controls are all operations on one task, local or remote.
type Controls interface {
	Gauges
	Records
	Overrider
	Upkeep
	Verifier
}

// Gauges are the operations that report how a task is doing now.
type Gauges interface {
	Status(ctx context.Context) (Status, error)
	Summary(ctx context.Context) (Summary, error)
	Metrics(ctx context.Context) (Metrics, error)
	Series(ctx context.Context, span Span, points int) (history.Series, error)
	Diagnose(ctx context.Context, span Span) (Diagnosis, error)
}

// Records are the operations that report what has happened to a task.
type Records interface {
	Logs(ctx context.Context, query LogQuery) ([]metrics.LogEntry, error)
	Failovers(ctx context.Context, span Span) ([]metrics.Failover, error)
	// BadRows returns the rows with the given ids, or all rows if ids is empty.
	BadRows(ctx context.Context, ids []int64, values bool) ([]badrows.Row, error)
	// Bundle returns the logs, metrics and diagnosis of a span, as a .tar.gz or a .zip.
	Bundle(ctx context.Context, span Span, zip bool) ([]byte, error)
}

// Overrider changes a task's runtime overrides, which apply now and in later runs.
type Overrider interface {
	// Set takes what taskfile.ParseAssignments returns. With no values it changes nothing.
	Set(ctx context.Context, values map[string]string) (Settings, error)
	SetPaused(ctx context.Context, paused bool) (Paused, error)
}

// Upkeep is the operations that connect to a task's source and sink.
type Upkeep interface {
	Check(ctx context.Context) (Checked, error)
	Reset(ctx context.Context) (WasReset, error)
	Resync(ctx context.Context, patterns []string) (Resynced, error)
	Verify(ctx context.Context, request VerifyRequest) (Verified, error)
	Cutover(ctx context.Context, request CutoverRequest) (Cutover, error)
	SettleBadRows(ctx context.Context, request badrows.Request) ([]badrows.Row, error)
}

// Verifier runs Upkeep's Verify in the background of a server. A task has at most one Verification at a time.
type Verifier interface {
	StartVerification(ctx context.Context, request VerifyRequest) (Verification, error)
	// Verification returns the one that is running, or else the last.
	Verification(ctx context.Context) (Verification, error)
	// CancelVerification waits a few seconds for the verification to end. One that has ended already keeps its result.
	CancelVerification(ctx context.Context) (Verification, error)
}

// Tasks is the set of tasks on a server.
type Tasks interface {
	List(ctx context.Context) ([]Summary, error)
	Task(ctx context.Context, name string) (Controls, error)
	// Check runs preflight on the text of a task file.
	Check(ctx context.Context, text string) (Checked, error)
	Roster
}

// Roster changes which tasks a server runs.
type Roster interface {
	// Submit stores a task file and runs it. It replaces a task that has the same name, source and sink.
	Submit(ctx context.Context, text string, options SubmitOptions) (Submitted, error)
	// Start watches the task for a few seconds, so that it can say what came of the start.
	Start(ctx context.Context, name string) (Started, error)
	Stop(ctx context.Context, name string) error
	Remove(ctx context.Context, name string) error
}

// Started is the result of a start.
type Started struct {
	Name        string        `json:"name"`
	Done        StartOutcome  `json:"done"`
	State       metrics.State `json:"state"`
	RowsApplied int64         `json:"rowsApplied"`
	// Error is why the task failed, or why it has not connected yet.
	Error string `json:"error,omitempty"`
}

// StartOutcome says what came of a start.
type StartOutcome string

// The outcomes of a start. A task is unchanged if it was running already, and has finished if it had no more to do.
const (
	StartWorking   StartOutcome = "started"
	StartPending   StartOutcome = "starting"
	StartUnchanged StartOutcome = "unchanged"
	StartFinished  StartOutcome = "finished"
	StartFailed    StartOutcome = "failed"
)

// SubmitOptions say what a submission may skip or discard.
type SubmitOptions struct {
	SkipCheck bool
	// Replace allows the task to replace one of the same name with a different source or sink. The old task is reset.
	Replace bool
}

// Submitted is the result of a submission.
type Submitted struct {
	Name    string `json:"name"`
	Created bool   `json:"created"`
	// Changed is false if the server already had the same text.
	Changed bool `json:"changed"`
	// Replaced is set if the task replaced one with a different source or sink. The new task starts without a
	// checkpoint.
	Replaced bool `json:"replaced,omitempty"`
	// Problems are the warnings of preflight and of a replacement.
	Problems []*fault.Problem `json:"problems,omitempty"`
}

// Diagnosis is a report, with notes on any data that was missing.
type Diagnosis struct {
	diagnose.Report
	Notes []string `json:"notes,omitempty"`
}

var (
	// ErrNoTask reports that a server has no task of the given name.
	ErrNoTask = errors.New("no such task")
	// ErrRefused reports that a call is valid, but not in the task's present state or on this server.
	ErrRefused = errors.New("refused")
)

// UsageError reports a call with invalid arguments.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// declined converts a fault.Declined into a UsageError or an ErrRefused, which the command line and the API recognise.
func declined(err error) error {
	switch call, is := errors.AsType[fault.Declined](err); {
	case !is:
		return err
	case call.Wrong:
		return UsageError{err}
	default:
		return Tagged(ErrRefused, err)
	}
}

// Tagged returns an error that has err's text, and matches both err and kind in errors.Is.
func Tagged(kind, err error) error { return tagged{err, kind} }

type tagged struct {
	error
	kind error
}

func (t tagged) Unwrap() []error { return []error{t.error, t.kind} }
