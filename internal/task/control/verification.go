package control

import (
	"context"
	"maps"
	"sync"
	"time"

	"millrace/internal/engine/verify"
	"millrace/internal/fault"
)

// VerificationState says what a Verification is doing, or how it ended.
type VerificationState string

// The states of a Verification. A finished one has a result, which may list differences. A failed one has none.
const (
	NotVerified          VerificationState = "none"
	Verifying            VerificationState = "running"
	VerificationFinished VerificationState = "finished"
	VerificationFailed   VerificationState = "failed"
	VerificationCanceled VerificationState = "canceled"
)

// Verification is a comparison that outlives the call that started it. The process keeps each task's last one in memory, and
// not on disk, because a result quotes rows.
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
}

// verifications holds the last Verification of each task, by the task's name.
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

// report takes nil for a task that has no verification.
func (r *verificationRun) report() Verification {
	if r == nil {
		return Verification{State: NotVerified}
	}
	var report Verification
	select {
	case <-r.done:
		report = r.ended
	default:
		report = r.started
	}
	report.Repairing, report.Progress = r.watch.repairing.Load(), r.watch.meter.Progress()
	return report
}

// StartVerification implements Verifier.
func (l *Local) StartVerification(ctx context.Context, request VerifyRequest) (Verification, error) {
	all, name := &l.w.verifications, l.folder.Name()
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.last[name].report().State == Verifying {
		return Verification{}, Tagged(ErrRefused, fault.New("task "+name, "it is being verified already").WithFix("wait for the result, or cancel that verification"))
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	run := &verificationRun{cancel: cancel, done: make(chan struct{}), started: Verification{State: Verifying, Request: request, StartedAt: time.Now()}}
	if all.last == nil {
		all.last = map[string]*verificationRun{}
	}
	all.last[name] = run
	go func() {
		defer close(run.done)
		defer cancel()
		run.ended = l.runVerification(ctx, run.started, &run.watch)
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
	return l.w.verifications.of(l.folder.Name()).report(), nil
}

// CancelVerification implements Verifier.
func (l *Local) CancelVerification(ctx context.Context) (Verification, error) {
	run := l.w.verifications.of(l.folder.Name())
	if run != nil {
		run.cancel()
		await(ctx, answerPatience, func() bool { return run.report().State != Verifying })
	}
	return run.report(), nil
}

// ForgetVerifications cancels and discards the verifications of the tasks that are gone, so that a later task of the same name
// does not show their results.
func (w *TaskFactory) ForgetVerifications(gone func(name string) bool) {
	all := &w.verifications
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.last, func(name string, run *verificationRun) bool {
		if !gone(name) {
			return false
		}
		run.cancel()
		return true
	})
}
