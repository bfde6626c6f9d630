package verify

import (
	"context"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/record"
)

const (
	reloadEvery = 40 * time.Millisecond
	// A task that has nothing to write still saves its checkpoint every five seconds.
	unknownPatience = 7 * time.Second
	stallPatience   = 20 * time.Second
)

// watch follows the task's checkpoint.
type watch struct {
	sink     connector.Store
	activity func() Activity
	// flushInterval is how long a healthy task's checkpoint may stand while rows wait in a write buffer.
	flushInterval time.Duration

	mu         sync.Mutex
	checkpoint *connector.Checkpoint
	loadedAt   time.Time
	// advancedAt is when the checkpoint was last seen to move, or zero.
	advancedAt time.Time
}

// load returns a recent checkpoint, which is nil if the task has not run.
func (w *watch) load(ctx context.Context) (_ *connector.Checkpoint, advancedAt time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.loadedAt) >= reloadEvery {
		checkpoint, err := w.sink.Load(ctx)
		if err != nil {
			return nil, w.advancedAt, err
		}
		w.loadedAt = time.Now()
		if checkpoint != nil && w.checkpoint != nil && checkpoint.Position != w.checkpoint.Position {
			w.advancedAt = w.loadedAt
		}
		w.checkpoint = checkpoint
	}
	return w.checkpoint, w.advancedAt, nil
}

// forget makes the next load ask the sink.
func (w *watch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.loadedAt = time.Time{}
}

// progress says where the task is relative to a log offset.
type progress int

const (
	approaching progress = iota
	passed
	// standing means that the task is not expected to reach the offset, because it is stopped or paused. stalled means
	// that it should reach the offset, but is not advancing.
	standing
	stalled
)

// toward returns the task's progress on the named tables toward a log offset. since is when the caller began to wait
// for that offset.
func (w *watch) toward(ctx context.Context, names []record.TableName, point record.Offset, since time.Time) (progress, error) {
	checkpoint, advancedAt, err := w.load(ctx)
	switch {
	case err != nil:
		return stalled, err
	case checkpoint == nil, streams(checkpoint, names) && !checkpoint.Position.Next.Before(point):
		return passed, nil
	}
	activity, still := w.activity(), min(time.Since(since), time.Since(advancedAt))-w.flushInterval
	switch {
	case activity == Stopped || activity == Paused, activity == Elsewhere && advancedAt.IsZero() && still > unknownPatience:
		return standing, nil
	case still > stallPatience || !streams(checkpoint, names):
		return stalled, nil
	default:
		return approaching, nil
	}
}

// streams reports whether the checkpoint's position applies to all the named tables. It does not apply to a table that
// is being imported or has fallen behind.
func streams(checkpoint *connector.Checkpoint, names []record.TableName) bool {
	return !slices.ContainsFunc(names, func(name record.TableName) bool {
		state := checkpoint.Tables[name]
		return state != nil && state.Stage != connector.Ready || checkpoint.Lanes.Of(name) != 0
	})
}
