package cli

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"sync"

	"millrace/internal/fault"
	"millrace/internal/state"
	"millrace/internal/task"
)

// serveRequests brings the folder's requests to a task, until stop is called.
func serveRequests(owner *state.Owner, job *task.Task) (stop func()) {
	requests := make(chan task.Request)
	job.Requests = requests
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		owner.Serve(ctx, func(kind string, body json.RawMessage, reply func(any, error)) bool {
			select {
			case requests <- task.Request{Kind: kind, Body: body, Reply: reply}:
				return true
			default:
				return false
			}
		})
	})
	return func() {
		cancel()
		serving.Wait()
	}
}

// request leaves a request to the task if that runs, and otherwise takes the task's place.
func (a *app) request(ctx context.Context, t target, kind string, body, result any) (running bool, err error) {
	folder, err := a.folder(t)
	if err != nil {
		return false, err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return false, err
	}
	if folder.Running() {
		if err := folder.Ask(ctx, kind, encoded, result); !errors.Is(err, state.ErrStopped) {
			return true, err
		}
	}
	return false, a.inPlaceOfTask(folder, func(log *slog.Logger) error {
		spec, _, err := a.load(t)
		if err != nil {
			return err
		}
		done, err := a.newTask(spec, os.TempDir(), log).Do(ctx, kind, encoded)
		if err == nil {
			encoded, err = json.Marshal(done)
		}
		if err != nil {
			return err
		}
		return json.Unmarshal(encoded, result)
	})
}

// inPlaceOfTask runs work with a stopped task's lock and log.
func (a *app) inPlaceOfTask(folder *state.Folder, work func(*slog.Logger) error) error {
	owner, err := folder.Lock()
	if busy, ok := errors.AsType[*state.RunningError](err); ok {
		return fault.New("", "another command has task %s, or the task is just starting", busy.Name).WithFix("try again")
	}
	if err != nil {
		return err
	}
	defer owner.Close()
	return work(slog.New(slog.NewMultiHandler(newScreen(a.stderr).logHandler(slog.LevelWarn), slog.NewJSONHandler(owner.Log(), nil))))
}
