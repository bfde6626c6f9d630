package control

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/task/statedir"
)

// VerificationState says what a Verification is doing, or how it ended.
type VerificationState string

// The states of a Verification. A finished one has a result, which may list differences. The others have none. An
// interrupted one was running when its server stopped.
const (
	NotVerified             VerificationState = "none"
	Verifying               VerificationState = "running"
	VerificationFinished    VerificationState = "finished"
	VerificationFailed      VerificationState = "failed"
	VerificationCanceled    VerificationState = "canceled"
	VerificationInterrupted VerificationState = "interrupted"
)

// Verification is a comparison that outlives the call that started it. Each task's last one is kept in its state folder.
type Verification struct {
	State     VerificationState `json:"state"`
	Request   VerifyRequest     `json:"request"`
	StartedAt time.Time         `json:"startedAt,omitzero"`
	EndedAt   time.Time         `json:"endedAt,omitzero"`
	// Repairing is set once a repair has begun. Progress then goes on to count the second comparison.
	Repairing bool            `json:"repairing,omitempty"`
	Progress  verify.Progress `json:"progress"`
	Result    *Verified       `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	// Previous is the last verification that finished, if this one has ended without a result.
	Previous *Verification `json:"previous,omitempty"`
}

// verifications holds the last Verification that this process has started for each task, by the task's name.
type verifications struct {
	mu   sync.Mutex
	last map[string]*verificationRun
}

type verificationRun struct {
	watch  verifyWatch
	cancel context.CancelFunc
	// started never changes. ended may be read once done is closed.
	started, ended Verification
	done           chan struct{}
}

func (v *verifications) of(name string) *verificationRun {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.last[name]
}

func (r *verificationRun) report() Verification {
	select {
	case <-r.done:
		return r.ended
	default:
		return r.watch.amend(r.started)
	}
}

func (w *verifyWatch) amend(v Verification) Verification {
	v.Repairing, v.Progress = w.repairing.Load(), w.meter.Progress()
	return v
}

// lastVerification reports the run. If that is nil, it reports what an earlier process has stored.
func (l *Local) lastVerification(run *verificationRun) Verification {
	if run != nil {
		return run.report()
	}
	var stored Verification
	if l.folder.LoadVerification(&stored) {
		switch {
		case stored.State == Verifying:
			stored.State = VerificationInterrupted
			return stored
		case stored.hasResult(), stored.State == VerificationFailed, stored.State == VerificationCanceled:
			return stored
		}
	}
	return Verification{State: NotVerified}
}

func (v Verification) hasResult() bool {
	return v.State == VerificationFinished && v.Result != nil && v.Result.Report != nil
}

// saveVerification stores v. If it has no result, the previous one is kept with it.
func (l *Local) saveVerification(v Verification, previous *Verification) Verification {
	if !v.hasResult() {
		v.Previous = previous
	}
	if err := l.folder.SaveVerification(v); err != nil {
		l.w.Log.Warn("cannot store the verification, so a restart will lose it", "task", l.folder.Name(), "error", err)
		_ = l.folder.ForgetVerification() // an older one must not pass for the last
	}
	return v
}

// StartVerification implements Verifier.
func (l *Local) StartVerification(ctx context.Context, request VerifyRequest) (Verification, error) {
	all, name := &l.w.verifications, l.folder.Name()
	all.mu.Lock()
	defer all.mu.Unlock()
	last := l.lastVerification(all.last[name])
	if last.State == Verifying {
		return Verification{}, Tagged(ErrRefused, fault.New("task "+name, "it is being verified already").WithFix("wait for the result, or cancel that verification"))
	}
	previous := last.Previous
	if last.hasResult() {
		previous = &last
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	run := &verificationRun{cancel: cancel, done: make(chan struct{}), started: Verification{State: Verifying, Request: request, StartedAt: time.Now()}}
	if all.last == nil {
		all.last = map[string]*verificationRun{}
	}
	all.last[name] = run
	l.saveVerification(run.started, previous)
	go func() {
		defer close(run.done)
		defer cancel()
		run.ended = run.watch.amend(l.runVerification(ctx, run.started, &run.watch))
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.last[name] == run { // otherwise it has been forgotten or interrupted
			run.ended = l.saveVerification(run.ended, previous)
		}
	}()
	return run.started, nil
}

func (l *Local) runVerification(ctx context.Context, v Verification, watch *verifyWatch) Verification {
	var result Verified
	err := fault.Guard(func() (err error) {
		result, err = l.verify(ctx, v.Request, watch)
		return err
	})()
	v.EndedAt = time.Now()
	switch {
	case ctx.Err() != nil && (err != nil || result.RepairError != ""):
		v.State = VerificationCanceled
	case err != nil:
		v.State, v.Error = VerificationFailed, err.Error()
	default:
		v.State, v.Result = VerificationFinished, &result
	}
	return v
}

// Verification implements Verifier.
func (l *Local) Verification(context.Context) (Verification, error) {
	return l.lastVerification(l.w.verifications.of(l.folder.Name())), nil
}

// CancelVerification implements Verifier.
func (l *Local) CancelVerification(ctx context.Context) (Verification, error) {
	run := l.w.verifications.of(l.folder.Name())
	if run != nil {
		run.cancel()
		await(ctx, answerPatience, func() bool { return run.report().State != Verifying })
	}
	return l.lastVerification(run), nil
}

// InterruptVerifications cancels every verification of a server that stops. The next server reports them as interrupted.
func (w *TaskFactory) InterruptVerifications() {
	w.verifications.drop(func(string) bool { return true })
}

// ForgetVerifications cancels and discards the verifications of the tasks that are gone, so that a later task of the same name
// does not show their results.
func (w *TaskFactory) ForgetVerifications(gone func(name string) bool) {
	w.verifications.drop(gone)
	names, _ := statedir.List(w.StateDir) // no result can be read from a folder that cannot be listed
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !gone(name) }) {
		if folder, err := statedir.Open(w.StateDir, name); err == nil {
			_ = folder.ForgetVerification() // the status publisher reports a folder that cannot be written
		}
	}
}

// drop cancels the chosen tasks' runs, which then store nothing more.
func (v *verifications) drop(chosen func(name string) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.last, func(name string, run *verificationRun) bool {
		if !chosen(name) {
			return false
		}
		run.cancel()
		return true
	})
}
