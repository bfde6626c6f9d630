package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
	"millrace/internal/task"
	"millrace/internal/task/planner"
	"millrace/internal/task/taskfile"
)

// CutoverRequest says how much of a cut-over to carry out. The zero request only describes it.
type CutoverRequest struct {
	// Prepare does the slow parts that the application's writes need not wait for.
	Prepare bool `json:"prepare,omitempty"`
	// Apply does all of it.
	Apply bool `json:"apply,omitempty"`
	// Reverse also fixes the start of a task from the sink back to the source. With Prepare, it only runs that task's preflight.
	Reverse bool `json:"reverse,omitempty"`
	// KeepSecrets leaves the passwords that the task's file has in that of the way back. No server does that.
	KeepSecrets bool `json:"-"`
	// Detached lets Apply outlive its caller once the switch has been asked for. A task finishes a switch that it has taken, so a
	// lost connection would otherwise leave it cut over with no way back, and with its constraints unchecked.
	Detached bool `json:"-"`
}

// Cutover describes the work that readies the sink for the applications that write to the source.
type Cutover struct {
	Name string `json:"name"`
	// Running is set if the task is still running, in which case the script must not be executed yet.
	Running bool   `json:"running"`
	SQL     string `json:"sql"`
	// ByHand lists the steps that the script leaves to the operator, and Grants the rights that the application's role still needs.
	ByHand []string `json:"byHand"`
	Grants []string `json:"grants"`
	// AppliedAt is when the sink took the source's place, if it has.
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	// These are set by the call that applied it. HeldSeconds is the time from its start until the sink could take writes.
	HeldSeconds  float64 `json:"heldSeconds,omitempty"`
	RowsVerified int64   `json:"rowsVerified,omitempty"`
	// Reverse is the task file of the way back.
	Reverse string `json:"reverse,omitempty"`
	// Unchecked says why the old rows could not be checked against the new constraints, which hold for new rows all the same.
	Unchecked string `json:"unchecked,omitempty"`
}

// stopWait bounds the wait for a task that has been cut over to end.
const stopWait = 10 * time.Second

// Cutover implements Upkeep.
func (l *Local) Cutover(ctx context.Context, request CutoverRequest) (Cutover, error) {
	if request.Reverse && !request.Apply && !request.Prepare {
		return Cutover{}, UsageError{errors.New("--reverse needs --apply, or --prepare to check it")}
	}
	began := time.Now()
	job, err := l.newTask(l.target, l.w.Log)
	if err != nil {
		return Cutover{}, err
	}
	work, err := job.Cutover(ctx)
	if err != nil || !request.Apply && !request.Prepare {
		return l.describe(work), declined(err)
	}
	if work.Done.IsZero() && work.Lacks != nil {
		return Cutover{}, declined(fault.New("task "+job.Spec.Name, "the sink's account may not create the source's views, routines, triggers or events").
			WithFix("%s;", strings.Join(work.Lacks, "; ")).AsRefusal())
	}
	if work.Done.IsZero() {
		err = job.Execute(ctx, work.Beforehand)
	}
	if err == nil && request.Reverse {
		err = job.Execute(ctx, work.ForWayBack)
	}
	var back wayBack
	if err == nil && request.Reverse {
		back, err = l.prepareWayBack(ctx, job, request, !work.Done.IsZero())
	}
	if err != nil || !request.Apply {
		return l.describe(work), declined(err)
	}
	if request.Detached {
		ctx = context.WithoutCancel(ctx)
	}
	result, err := l.apply(ctx, job, work, back, began)
	return result, declined(err)
}

func (l *Local) describe(work task.Cutover) Cutover {
	heading := fmt.Sprintf("-- Run this on the sink once the source takes no writes, and task %s is caught up, stopped and verified.\n", l.folder.Name())
	return Cutover{
		Name: l.folder.Name(), Running: l.folder.Running(), SQL: heading + work.Script, AppliedAt: work.Done,
		ByHand: append([]string{}, work.ByHand...), Grants: append([]string{}, work.Grants...),
	}
}

// apply carries out whatever an earlier call has not.
func (l *Local) apply(ctx context.Context, job *task.Task, work task.Cutover, back wayBack, began time.Time) (Cutover, error) {
	switched, repeated := task.Switched{Cutover: work}, !work.Done.IsZero()
	if !repeated {
		if _, err := l.request(ctx, l.target, task.Switch, nil, &switched); err != nil {
			return Cutover{}, err
		}
	}
	if back.unstarted != nil {
		if err := back.unstarted.BeginVerified(ctx); err != nil {
			return Cutover{}, fault.New("task "+job.Spec.Name, "it is cut over, but the way back has not started: %v", err).
				WithFix("keep the application stopped, and run the same command again")
		}
	}
	held := time.Since(began)
	l.w.Log.Info("the application may now write to the sink")
	for stopping := time.Now(); l.folder.Running() && time.Since(stopping) < stopWait; {
		if err := limit.Sleep(ctx, 20*time.Millisecond); err != nil {
			return Cutover{}, err
		}
	}
	result := l.describe(switched.Cutover)
	if result.Reverse = back.text; !repeated {
		result.HeldSeconds, result.RowsVerified = held.Round(100*time.Millisecond).Seconds(), switched.Rows
	}
	if err := job.ReleaseSource(ctx); err != nil {
		result.ByHand = append(result.ByHand, fmt.Sprintf("run %s, since the source still keeps its log for the task: %v", l.command("reset"), err))
	}
	for _, statement := range switched.Afterwards { // each by itself, so that one orphan leaves no other constraint unchecked
		if err := job.Execute(ctx, []string{statement}); err != nil {
			result.Unchecked += "\n  " + fault.From("", err).What
		}
	}
	return result, nil
}

// wayBack is the task from the sink to the source. unstarted is nil once it has a checkpoint.
type wayBack struct {
	text      string
	unstarted *task.Task
}

// prepareWayBack runs the preflight of the way back. If the cut-over is done, the two sides must still be the same.
func (l *Local) prepareWayBack(ctx context.Context, job *task.Task, request CutoverRequest, done bool) (back wayBack, err error) {
	draft, err := job.Reverse(ctx)
	if err != nil {
		return back, err
	}
	back.text = draft.Text(request.KeepSecrets)
	spec, err := taskfile.Load(taskfile.Input{Text: draft.Text(true), Limits: job.Spec.Limits}, l.w.Connectors.Drivers)
	if err != nil {
		return back, err
	}
	reverse := l.w.NewTask(spec, os.TempDir(), l.w.Log)
	switch started, _ := reverse.HasRun(ctx); { // preflight reports an error
	case started && done:
		return back, nil
	case started:
		return back, fault.New("task "+spec.Name, "it has a checkpoint from an earlier cut-over").WithFix("run `millrace reset` with its file").AsRefusal()
	}
	if problems := slices.DeleteFunc(reverse.Check(ctx), func(p *fault.Problem) bool { return p.Warning }); len(problems) > 0 {
		return back, fmt.Errorf("the way back reads the sink and writes to the source, and its %w", &task.PreflightError{Problems: problems})
	}
	back.unstarted = reverse
	if !done {
		return back, nil
	}
	report, err := job.Verify(ctx, verify.Options{Wanted: func(record.TableName) bool { return true }, Activity: func() verify.Activity { return verify.Stopped }})
	if err == nil && (report.Different() > 0 || report.Incomplete()) {
		err = fault.New("task "+job.Spec.Name, "the source and the sink differ since the cut-over, so a way back from now would miss changes").
			WithFix("copy the sink into an empty database instead, with a new task").AsRefusal()
	}
	return back, err
}

// Plan returns a task file that moves the application of the target's source.
func (w *TaskFactory) Plan(ctx context.Context, t Target) (*planner.Draft, error) {
	spec, _, err := w.Load(t)
	if err != nil {
		return nil, err
	}
	draft, err := w.NewTask(spec, os.TempDir(), w.Log).Plan(ctx)
	return draft, declined(err)
}
