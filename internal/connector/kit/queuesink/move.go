package queuesink

import (
	"context"
	"encoding/json"

	"millrace/internal/connector"
	"millrace/internal/fault"
)

// A checkpoint moves between the task's own store and the journal when sink.exactlyOnce changes. The two share one sequence
// of epochs, and a move writes the new place before it marks the old one. So these rules hold after a crash at any step:
//
//	The journal is   The task's own store has      The task resumes from
//	active           a later epoch                 neither: it has run in both places
//	active           anything else                 the journal
//	not active       a pointer to the journal      neither: the checkpoint is lost, or in another store
//	moved out        nothing                       neither: the checkpoint is in another store
//	not active       an earlier epoch              neither: the store is out of date
//	not active       anything else                 the store

// pointer is the sink metadata of the checkpoint that stands in the task's own store while the journal is active. Its version
// makes a release that has no journals refuse it.
const pointer = `{"version":2,"journal":true}`

// localState is what the task's own store has.
type localState struct {
	// checkpoint is nil for a pointer too.
	checkpoint *connector.Checkpoint
	points     bool
	// epoch is that of the run that saved the checkpoint.
	epoch int64
}

func (s *journalStore) loadLocal(ctx context.Context) (localState, error) {
	checkpoint, err := s.local.Load(ctx)
	if checkpoint == nil {
		return localState{}, err
	}
	var stored struct {
		Journal bool  `json:"journal"`
		Epoch   int64 `json:"epoch"`
	}
	_ = json.Unmarshal(checkpoint.SinkMetadata, &stored) // Sink.load reports damaged metadata
	if stored.Journal {
		return localState{points: true}, err
	}
	return localState{checkpoint: checkpoint, epoch: stored.Epoch}, err
}

// newest returns the checkpoint to resume from, by the rules above.
func (s *journalStore) newest(ctx context.Context, found contents) (*connector.Checkpoint, error) {
	local, err := s.loadLocal(ctx)
	switch {
	case found.Status == active && local.epoch > found.Epoch:
		return nil, fault.New(s.where, "the task has two checkpoints: one in topic %s, and one from a later run without sink.exactlyOnce", s.name).
			WithFix("delete the topic to go on from the later one, or %s", connector.StartOver)
	case found.Status == active && !fault.IsTransient(err): // a lost or damaged store does not matter
		checkpoint, err := found.checkpoint()
		if err != nil {
			return nil, s.damaged(err)
		}
		return checkpoint, nil
	case err != nil:
		return nil, err
	case local.points && found.Status == "":
		return nil, s.lost()
	case local.points, local.checkpoint == nil && found.Status == movedOut, local.checkpoint != nil && local.epoch < found.Epoch:
		return nil, fault.New(s.where, "the task's newest checkpoint is not here: topic %s shows that it has since run or been reset "+
			"without sink.exactlyOnce, with another state folder", s.name).WithFix("point --state at that folder, or %s", connector.StartOver)
	default:
		return local.checkpoint, nil
	}
}

func (s *journalStore) lost() error {
	return fault.New(s.where, "the task's checkpoint is lost: it was in topic %s, which is gone, empty or hidden from the account", s.name).
		WithFix("if the topic exists, allow the account Read and Write on it; else %s", connector.StartOver)
}

// Acquire implements connector.Store.
func (s *journalStore) Acquire(ctx context.Context, previous int64) (epoch int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// An owner that has been replaced must find that out before it fences the new one.
	found, err := s.read(ctx)
	if err == nil {
		err = s.checkOwner(found, previous)
	}
	if err == nil && (found.Status != "" || s.exactlyOnce) {
		_, err = s.newest(ctx, found)
	}
	switch {
	case err != nil:
		return 0, err
	case s.exactlyOnce:
		epoch, err = s.acquireJournal(ctx, previous)
	case found.Status == active:
		epoch, err = s.moveOut(ctx)
	default:
		if local, _ := s.loadLocal(ctx); local.points { // the store's Acquire reports an error
			return 0, s.lost()
		}
		epoch, err = s.acquireLocal(ctx, previous, found.Epoch)
	}
	s.acquired = err == nil
	return epoch, err
}

// checkOwner fails if the caller has had the previous epoch, and another process has taken the task since.
func (s *journalStore) checkOwner(found contents, previous int64) error {
	switch {
	case previous == 0:
		return nil
	case !s.exactlyOnce && found.Status == active:
		return connector.ErrFenced
	case s.exactlyOnce && found.Status == "":
		return s.lost()
	// If the later epoch was raised from previous, this caller raised it and the reply was lost.
	case s.exactlyOnce && found.Epoch > previous && found.Previous != previous:
		return connector.ErrFenced
	default:
		return nil
	}
}

// acquireLocal acquires the task's own store, with an epoch of at least the one given.
func (s *journalStore) acquireLocal(ctx context.Context, previous, least int64) (epoch int64, err error) {
	for epoch = previous; ; {
		epoch, err = s.local.Acquire(ctx, epoch)
		if err != nil || epoch >= least {
			return epoch, err
		}
	}
}

// acquireJournal makes the journal active under a new epoch, and moves the checkpoint into it if it is not there.
func (s *journalStore) acquireJournal(ctx context.Context, previous int64) (int64, error) {
	if err := s.fence(ctx); err != nil {
		return 0, err
	}
	if err := s.checkOwner(s.held, previous); err != nil {
		return 0, err
	}
	checkpoint, err := s.newest(ctx, s.held)
	if err != nil {
		return 0, err
	}
	epoch, change := s.held.Epoch+1, Records{}
	moves := s.held.Status != active && checkpoint != nil
	if moves {
		// A run without sink.exactlyOnce may still be saving there.
		if epoch, err = s.acquireLocal(ctx, 0, epoch); err != nil {
			return 0, err
		}
		if checkpoint, err = s.local.Load(ctx); checkpoint == nil {
			return 0, fault.Transient(fault.New(s.where, "the task's checkpoint went away while it was being moved: %v", err))
		}
		if change, err = s.held.changeFor(connector.Update{Head: &checkpoint.Head, Put: checkpoint.States()}); err != nil {
			return 0, err
		}
	}
	s.held.Epoch, s.held.Previous, s.held.Status = epoch, previous, active
	if err := s.commit(ctx, nil, change); err != nil {
		return 0, err
	}
	local, err := s.loadLocal(ctx)
	switch {
	case local.points:
		return epoch, nil
	case moves:
		s.log.Info("the checkpoint has moved into the queue, for sink.exactlyOnce", "topic", s.name)
	case local.checkpoint != nil || err != nil:
		s.warnOfStale()
	case checkpoint != nil:
		s.log.Info("resuming from the checkpoint in the queue", "topic", s.name)
	}
	_, err = s.replaceLocal(ctx, 0, connector.Update{Head: &connector.Head{SinkMetadata: json.RawMessage(pointer)}})
	return epoch, err
}

func (s *journalStore) warnOfStale() {
	s.log.Warn("the task's own copy of its checkpoint is out of date, and the one in the queue takes its place", "topic", s.name)
}

// replaceLocal acquires the task's own store, whatever state it is in, and leaves only the update in it.
func (s *journalStore) replaceLocal(ctx context.Context, leastEpoch int64, update connector.Update) (int64, error) {
	if err := s.local.Forget(ctx); err != nil {
		return 0, err
	}
	epoch, err := s.acquireLocal(ctx, 0, leastEpoch)
	if err != nil || update.Head == nil {
		return epoch, err
	}
	return epoch, s.local.Save(ctx, update)
}

// moveOut moves the checkpoint from an active journal to the task's own store, and acquires that.
func (s *journalStore) moveOut(ctx context.Context) (int64, error) {
	if err := s.fence(ctx); err != nil {
		return 0, err
	}
	if s.held.Status != active {
		return 0, connector.ErrFenced
	}
	checkpoint, err := s.newest(ctx, s.held)
	if err != nil {
		return 0, err
	}
	if local, _ := s.loadLocal(ctx); local.checkpoint != nil {
		s.warnOfStale()
	}
	s.held.Epoch, s.held.Previous = s.held.Epoch+1, 0
	if err := s.commit(ctx, nil, nil); err != nil {
		return 0, err
	}
	update, status := connector.Update{}, vacated
	if checkpoint != nil {
		var stored note
		if err := checkpoint.TakeMetadata(s.where, noteVersion, &stored); err != nil {
			return 0, err
		}
		stored.Epoch = s.held.Epoch
		if checkpoint.SinkMetadata, err = json.Marshal(stored); err != nil {
			return 0, err
		}
		update, status = connector.Update{Head: &checkpoint.Head, Put: checkpoint.States()}, movedOut
	}
	epoch, err := s.replaceLocal(ctx, s.held.Epoch, update)
	if err != nil {
		return 0, err
	}
	s.held.Status = status
	if err := s.commit(ctx, nil, s.held.clearing()); err != nil {
		return 0, err
	}
	s.log.Info("the checkpoint has moved out of the queue, since sink.exactlyOnce is off", "topic", s.name)
	return epoch, nil
}
