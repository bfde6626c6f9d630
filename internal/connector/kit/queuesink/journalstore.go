package queuesink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
)

// journalStore keeps the checkpoint in the queue's journal with sink.exactlyOnce, and in the task's own store without it.
// Acquire moves the checkpoint if it is in the other place; see move.go.
type journalStore struct {
	// local is the task's own store: a file in the state folder, or etcd.
	local       connector.ClosableStore
	journal     Journal
	name, where string
	exactlyOnce bool
	log         *slog.Logger

	// mu also makes transactions take turns, since a producer has one at a time.
	mu       sync.Mutex
	acquired bool
	// held is the journal's contents, from when this store has fenced it.
	held contents
	// failure is set once a transaction has failed, since held may then differ from the journal.
	failure error
}

// losableJournalStore is a journalStore whose local store is a connector.LosableStore.
type losableJournalStore struct{ *journalStore }

// Blank implements connector.LosableStore.
func (s losableJournalStore) Blank(ctx context.Context) bool {
	if !s.local.(connector.LosableStore).Blank(ctx) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := s.read(ctx)
	return err == nil && found.Status != active // Load reports the error
}

// useJournal puts a journalStore before the task's own store, if the queue has transactions. It does so even without
// sink.exactlyOnce, since an earlier run may have had it. The partition workers of a distributed task never have it.
func (s *Sink) useJournal(sink *connector.Sink) {
	transactor, can := s.transport.(Transactor)
	if !can || s.config.Partition != "" {
		return
	}
	// The digest keeps tasks apart that have the same name and other topics, or names that differ only where TopicName alters them.
	digest := sha256.Sum256([]byte(s.config.Task + "\x00" + s.template))
	name := s.transport.TopicName(fmt.Sprintf("%.100s.%.100s.%x", cmp.Or(s.config.Bookkeeping, "_millrace"), s.config.Task, digest[:4]))
	store := &journalStore{
		local: s.ClosableStore, journal: transactor.Journal(name), name: name, where: s.where,
		exactlyOnce: s.config.Queue.ExactlyOnce, log: s.config.Log,
	}
	s.ClosableStore = store
	if _, losable := store.local.(connector.LosableStore); losable {
		s.ClosableStore = losableJournalStore{store}
	}
	if store.exactlyOnce {
		s.transactions = store
		sink.Buffered = s
	}
}

// damage is the error for a journal that was read, and whose contents cannot be used.
type damage struct{ *fault.Problem }

func (d damage) Unwrap() error { return d.Problem }

func (s *journalStore) damaged(err error) error {
	return damage{fault.New(s.where, "the task's checkpoint in topic %s is damaged: %v", s.name, err).
		WithFix("give the topic cleanup.policy=compact, let nothing else write to it, and %s", connector.StartOver)}
}

// read returns what the journal holds now.
func (s *journalStore) read(ctx context.Context) (found contents, err error) {
	// While another process writes, compaction may remove a record in favour of one beyond the end of a read. So damage counts
	// only if it shows twice.
	for range 2 {
		var records Records
		records, err = s.journal.Read(ctx)
		if err != nil && (s.exactlyOnce || !errors.Is(err, ErrJournalHidden)) {
			return found, err
		}
		found, err = parseContents(records)
		if found.Version > journalVersion {
			return found, fault.New(s.where, "its checkpoint has format version %d, and this millrace knows %d", found.Version, journalVersion).
				WithFix("run the newer millrace that wrote it")
		}
		if err == nil {
			return found, nil
		}
	}
	return found, s.damaged(err)
}

// Load implements connector.Store.
func (s *journalStore) Load(ctx context.Context) (*connector.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return nil, s.failure
	case s.acquired && s.exactlyOnce:
		return s.held.checkpoint()
	case s.acquired:
		return s.local.Load(ctx)
	}
	found, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	return s.newest(ctx, found)
}

// Save implements connector.Store.
func (s *journalStore) Save(ctx context.Context, update connector.Update) error {
	if !s.exactlyOnce {
		return s.local.Save(ctx, update)
	}
	buffer, _ := update.Buffer.(*writeBuffer)
	s.mu.Lock()
	defer s.mu.Unlock()
	change, err := s.held.changeFor(update)
	if err != nil {
		return err
	}
	if buffer == nil {
		return s.commit(ctx, nil, change)
	}
	// A table that is imported from one snapshot may be too large for one transaction. It is safe in several, because a restart
	// begins it with a truncate.
	divisible, began := s.held.startsOver(update), time.Now()
	last, err := buffer.drain(func(envelopes []Envelope) error {
		if !divisible || time.Since(began) < s.journal.Timeout()/2 {
			return s.journal.Send(ctx, envelopes)
		}
		defer func() { began = time.Now() }()
		return s.commit(ctx, envelopes, nil)
	})
	if err != nil {
		return s.fail(err)
	}
	if err := s.commit(ctx, last, change); err != nil {
		return err
	}
	buffer.empty()
	return nil
}

// send commits messages that no checkpoint covers.
func (s *journalStore) send(ctx context.Context, envelopes []Envelope) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(ctx, envelopes, nil)
}

// commit ends a transaction. The caller holds the lock.
func (s *journalStore) commit(ctx context.Context, envelopes []Envelope, change Records) error {
	if s.failure != nil {
		return s.failure
	}
	if s.held.records == nil {
		return errors.New("internal error: a write to a queue that has not been acquired")
	}
	sealed, err := s.held.apply(change)
	if err == nil {
		err = s.journal.Commit(ctx, envelopes, sealed)
	}
	return s.fail(err)
}

// fail returns its argument. If that is an error, no later transaction begins, and only a new attempt can go on.
func (s *journalStore) fail(err error) error {
	s.failure = err
	if errors.Is(err, context.Canceled) {
		s.failure = fault.Transient(fault.New(s.where, "a transaction was interrupted"))
	}
	return err
}

// Forget implements connector.Store. It works on a damaged journal too. The journal keeps an epoch, so that neither an old owner
// nor an old state folder can bring the checkpoint back.
func (s *journalStore) Forget(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.acquired = false
	found, err := s.read(ctx)
	if _, damaged := errors.AsType[damage](err); err != nil && !damaged {
		return err
	}
	if err != nil || found.Status != "" {
		err := s.fence(ctx)
		if _, damaged := errors.AsType[damage](err); err != nil && !damaged {
			return err
		}
		s.held.Epoch, s.held.Previous, s.held.Status = s.held.Epoch+1, 0, vacated
		if s.exactlyOnce {
			s.held.Status = active
		}
		if err := s.commit(ctx, nil, s.held.clearing()); err != nil {
			return err
		}
	}
	return s.local.Forget(ctx)
}

// fence ends the transactions of earlier owners, and reads what they have left.
func (s *journalStore) fence(ctx context.Context) (err error) {
	if err := s.journal.Fence(ctx); err != nil {
		return err
	}
	s.held, err = s.read(ctx)
	return err
}

// Close implements connector.ClosableStore.
func (s *journalStore) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal.Close()
	return s.local.Close()
}
