package parquet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// snapshotEvery keeps the journal's folder small enough for one system call or request to list, so that another process cannot
// change it in the middle of a listing.
const snapshotEvery = 100

// store keeps a task's checkpoint in a journal. The owner is whoever made the newest commit.
type store struct {
	journal
	// epoch is 0 until the store has acquired the task.
	epoch atomic.Int64

	mu sync.Mutex
	// number and base are those of the store's last commit.
	number, base int64
}

// Load implements connector.Store.
func (s *store) Load(ctx context.Context) (*connector.Checkpoint, error) {
	var whole *commit
	err := s.atNewest(ctx, func(newest int64) error {
		if newest == 0 {
			return nil
		}
		last, err := s.read(ctx, newest)
		if err == nil {
			whole, err = s.fold(ctx, last)
		}
		return err
	})
	if err != nil || whole == nil || whole.Head == nil {
		return nil, s.explain("read the checkpoint", err)
	}
	checkpoint := &connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}
	checkpoint.Commit(connector.Update{Head: whole.Head, Put: whole.Put})
	return checkpoint, nil
}

// Acquire implements connector.Store.
func (s *store) Acquire(ctx context.Context, previous int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.atNewest(ctx, func(newest int64) error {
		if newest == 0 {
			if err := s.storage.makeFolder(ctx, s.folder); err != nil {
				return err
			}
			return s.commit(ctx, &commit{Number: 1, Base: 1, Epoch: 1})
		}
		last, err := s.read(ctx, newest)
		if err != nil {
			return err
		}
		if previous != 0 && last.Epoch > previous {
			return connector.ErrFenced
		}
		return s.commit(ctx, &commit{Number: newest + 1, Base: last.Base, Epoch: last.Epoch + 1})
	})
	if err != nil {
		return 0, s.explain("take the task over", err)
	}
	return s.epoch.Load(), nil
}

// Save implements connector.Store.
func (s *store) Save(ctx context.Context, update connector.Update) error {
	const operation = "save the checkpoint"
	if err := s.storage.settle(); err != nil { // the update may list staged files
		return s.explain(operation, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	} else if s.number == 0 {
		return connector.ErrFenced
	}
	err := s.commit(ctx, &commit{Number: s.number + 1, Base: s.base, Epoch: s.epoch.Load(), Head: update.Head, Put: update.Put, Remove: update.Remove})
	if isDamage(err) && errors.Is(s.expectNewest(ctx, s.number), errOvertaken) {
		return connector.ErrFenced // the successor has pruned what a snapshot needed
	}
	return s.explain(operation, err)
}

// Forget implements connector.Store. It works on a damaged journal too. The epoch keeps rising, so that an old owner's epoch
// is never used again.
func (s *store) Forget(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.explain("remove the checkpoint", s.atNewest(ctx, func(newest int64) error {
		if newest == 0 {
			return nil
		}
		epoch := newest // no epoch is above its commit's number
		if last, err := s.read(ctx, newest); err == nil {
			epoch = last.Epoch
		} else if !isDamage(err) {
			return err
		}
		return s.commit(ctx, &commit{Number: newest + 1, Base: newest + 1, Epoch: epoch + 1})
	}))
}

// Close implements connector.ClosableStore. Nothing stays open between calls.
func (s *store) Close() error { return nil }

// confirm returns connector.ErrFenced if the store has had the task, and lost it.
func (s *store) confirm(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.number == 0 {
		return nil
	}
	return s.explain("read the checkpoint", s.expectNewest(ctx, s.number))
}

func (s *store) commit(ctx context.Context, c *commit) (err error) {
	if c.Number-c.Base >= snapshotEvery {
		if c, err = s.fold(ctx, c); err != nil {
			return err
		}
	}
	if err := s.append(ctx, c); err != nil {
		return err
	}
	s.number, s.base = c.Number, c.Base
	s.epoch.Store(c.Epoch)
	return nil
}

// atNewest calls step with the newest commit's number, and calls it again if it failed because another process committed
// meanwhile.
func (s *store) atNewest(ctx context.Context, step func(newest int64) error) error {
	for ctx.Err() == nil {
		newest, err := s.newest(ctx)
		if err != nil {
			return err
		}
		if err = step(newest); isDamage(err) && errors.Is(s.expectNewest(ctx, newest), errOvertaken) {
			continue
		}
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return ctx.Err()
}

func isDamage(err error) bool {
	_, is := errors.AsType[damage](err)
	return is
}

func (s *store) explain(operation string, err error) error {
	if isAny(err, errOvertaken, connector.ErrFenced) {
		return connector.ErrFenced
	}
	return diskError(s.where, operation, err)
}
