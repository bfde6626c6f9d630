package control

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/badrows"
	"millrace/internal/fault"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
)

func (l *Local) deadLetters() badrows.DeadLetterStore {
	return l.w.Connectors.DeadLetterStore(l.folder.Name(), l.dir())
}

// latestRefusal returns the error of the table's newest kept row, or "" if there is none.
func (l *Local) latestRefusal(table string) string {
	rows, _ := badrows.List(l.deadLetters(), false) // the BadRows method reports a store that cannot be read
	for _, row := range slices.Backward(rows) {
		if row.Table == table {
			return row.Error
		}
	}
	return ""
}

// BadRows implements Records.
func (l *Local) BadRows(_ context.Context, ids []int64, values bool) ([]badrows.Row, error) {
	rows, err := badrows.List(l.deadLetters(), values)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(rows, func(row badrows.Row) bool { return row.ID == id }) {
			return nil, UsageError{fault.New("", "task %s has no bad row %d", l.folder.Name(), id).
				WithFix("%s lists them", l.command("bad-rows"))}
		}
	}
	return slices.DeleteFunc(rows, func(row badrows.Row) bool { return len(ids) > 0 && !slices.Contains(ids, row.ID) }), nil
}

// SettleBadRows implements Upkeep.
func (l *Local) SettleBadRows(ctx context.Context, request badrows.Request) ([]badrows.Row, error) {
	rows, err := l.BadRows(ctx, request.IDs, false)
	if len(request.IDs) == 0 {
		rows = StillBad(rows)
	}
	if err == nil {
		err = refuseSettled(request, rows, "no row was changed")
	}
	if err != nil || len(StillBad(rows)) == 0 {
		return rows, err
	}
	if rows, err = l.carryOut(ctx, request); err != nil {
		return rows, err
	}
	return rows, refuseSettled(request, rows, "the request was carried out for the other rows") // two operators may have asked at once
}

// refuseSettled returns an error if a row to replay has been dropped, or a row to drop has been replayed. To repeat a replay or
// a drop is no error, since the row is as the caller wants it.
func refuseSettled(request badrows.Request, rows []badrows.Row, others string) error {
	opposite, fix := badrows.Dropped, "to get the source's row into the sink, run `millrace verify --repair`"
	if request.Drop {
		opposite, fix = badrows.Replayed, "leave it out; the sink has the row"
	}
	i := slices.IndexFunc(rows, func(row badrows.Row) bool { return row.State == opposite })
	if i < 0 {
		return nil
	}
	return Tagged(ErrRefused, fault.New("", "bad row %d has been %s already; %s", rows[i].ID, opposite, others).WithFix("%s", fix))
}

// StillBad returns the rows that need an operator.
func StillBad(rows []badrows.Row) []badrows.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row badrows.Row) bool { return !row.State.Bad() })
}

// carryOut sends the request to the running task. If the task is not running, it executes the request in this process.
func (l *Local) carryOut(ctx context.Context, request badrows.Request) (rows []badrows.Row, err error) {
	if l.folder.Running() {
		body, _ := json.Marshal(request) // a flag and numbers always encode
		var result task.BadRowsResult
		switch err := l.folder.Ask(ctx, task.BadRows, body, &result); {
		case err == nil && result.Error != "":
			return result.Rows, errors.New(result.Error)
		case err == nil:
			return result.Rows, nil
		case errors.Is(err, statedir.ErrStopped), ctx.Err() == nil && !l.folder.Running():
			// The task ended without an answer. A replay or a drop is safe to repeat, so it is done below.
		default:
			return nil, declined(err)
		}
	}
	err = l.inPlaceOfTask(ctx, func(log *slog.Logger) error {
		if request.Drop {
			manager, err := badrows.Open(l.dir(), l.deadLetters(), badrows.Policy{}, connector.Env{Log: log})
			if err != nil {
				return err
			}
			defer manager.Close()
			rows, err = manager.Drop(request.IDs)
			return err
		}
		job, err := l.newTask(l.target, log)
		if err == nil {
			rows, err = job.ReplayBadRows(ctx, request.IDs)
		}
		return err
	})
	if _, started := errors.AsType[*statedir.RunningError](err); started {
		return l.carryOut(ctx, request)
	}
	return rows, declined(err)
}
