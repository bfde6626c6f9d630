package warehousesink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	noteVersion = 1
	// sequenceGap puts a run's sequence numbers above any that the previous run may have published but not checkpointed.
	sequenceGap = 1 << 36
	// commitGrace is how long a flush that has begun to publish outlives its context.
	commitGrace = 10 * time.Second
)

// note is the sink metadata, which is kept in the checkpoint's head.
type note struct {
	Version  int   `json:"version"`
	Sequence int64 `json:"sequence"`
	past
	Flush *pendingFlush `json:"flush,omitempty"`
	// PartitionBy is how the task's rows have been partitioned, or nil if that is not known.
	PartitionBy *string `json:"partitionBy,omitempty"`
}

// Valid implements connector.SinkMetadata.
func (n *note) Valid() bool {
	return n.Version >= 1 && n.Sequence >= 0 && n.Sequence < math.MaxInt64-2*sequenceGap &&
		(n.Flush == nil || n.Flush.Head != nil && !slices.Contains(n.Flush.Put, nil))
}

// past lists the dropped columns and tables that old parts still contain, by the warehouse's name for each table.
type past struct {
	// Retired holds dropped columns, in lower case.
	Retired map[string][]string `json:"retired,omitempty"`
	Dropped map[string]bool     `json:"dropped,omitempty"`
}

// pendingFlush is staged parts, and the update that is due once they are published.
type pendingFlush struct {
	Tickets []string                `json:"tickets"`
	Head    *connector.Head         `json:"head"`
	Put     []*connector.TableState `json:"put,omitempty"`
	Remove  []record.TableName      `json:"remove,omitempty"`
}

type positionKey struct{}

func withPosition(ctx context.Context, head *connector.Head) context.Context {
	return context.WithValue(ctx, positionKey{}, head.Position.Label)
}

// PositionOf returns, in Publish, the label of the position that the flush reaches. It is empty outside a flush.
func PositionOf(ctx context.Context) string {
	label, _ := ctx.Value(positionKey{}).(string)
	return label
}

// Load implements connector.Store. A flush that is pending does not count before Acquire has finished it.
func (s *Sink) Load(ctx context.Context) (*connector.Checkpoint, error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	checkpoint, _, err := s.load(ctx)
	return checkpoint, err
}

func (s *Sink) load(ctx context.Context) (checkpoint *connector.Checkpoint, stored note, err error) {
	if checkpoint, err = s.store.Load(ctx); checkpoint == nil || checkpoint.SinkMetadata == nil {
		return checkpoint, stored, err
	}
	if err := checkpoint.TakeMetadata(s.where, noteVersion, &stored); err != nil {
		return nil, stored, err
	}
	if !s.acquired {
		s.sequence.Store(stored.Sequence)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.partitionedBy = stored.PartitionBy
		clear(s.past.Retired)
		clear(s.past.Dropped)
		maps.Copy(s.past.Retired, stored.Retired)
		maps.Copy(s.past.Dropped, stored.Dropped)
	}
	return checkpoint, stored, nil
}

// Acquire also finishes the flush that the last owner began.
func (s *Sink) Acquire(ctx context.Context, previous int64) (int64, error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	epoch, err := s.store.Acquire(ctx, previous)
	if err != nil {
		return epoch, err
	}
	checkpoint, stored, err := s.load(ctx)
	if err != nil {
		return epoch, err
	}
	// The clock keeps the numbers growing over a checkpoint that was lost.
	s.sequence.Store(max(stored.Sequence+sequenceGap, time.Now().UnixNano()))
	s.acquired, s.head, s.broken = true, nil, nil
	if checkpoint != nil {
		s.head = &checkpoint.Head
		if err := s.recover(ctx, stored.Flush); err != nil {
			return epoch, err
		}
	}
	return epoch, s.target.Sweep(ctx)
}

func (s *Sink) recover(ctx context.Context, flush *pendingFlush) error {
	update := connector.Update{Head: s.head}
	if flush != nil {
		switch err := s.target.Publish(withPosition(ctx, flush.Head), flush.Tickets); {
		case errors.Is(err, ErrRepeatable):
			s.config.Log.Info("writing the last flush again, since its outcome is unknown", "from", s.head.Position.Label, "reason", err.Error())
		case errors.Is(err, ErrExpired) && !s.config.Settings.Get().RewriteLostFlush:
			// A missing part may already have been published, so both skipping and rewriting its rows could be wrong.
			return fault.New(s.where, "the last flush was cut short, and cannot be finished: %v", err).
				WithFix("put back any files that were moved; or %s; or set sink.onLostFlush: rewrite, which doubles the rows that the flush has published",
					connector.StartOver)
		case errors.Is(err, ErrExpired):
			s.config.Log.Warn("writing the last flush again, as sink.onLostFlush says; the rows that it has published are doubled",
				"from", s.head.Position.Label, "parts", len(flush.Tickets), "error", err.Error())
		case err != nil:
			return err
		default:
			update = connector.Update{Head: flush.Head, Put: flush.Put, Remove: flush.Remove}
		}
	}
	return s.save(ctx, update, nil)
}

// Save implements connector.Store. With a write buffer, it is a flush.
func (s *Sink) Save(ctx context.Context, update connector.Update) (err error) {
	var tickets []string
	if wb, buffered := update.Buffer.(*writeBuffer); buffered {
		if tickets, err = wb.flush(ctx); err != nil {
			return err
		}
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	switch {
	case s.broken != nil:
		return s.broken
	case len(tickets) == 0:
		err = s.save(ctx, update, nil)
		if err != nil && update.Head != nil && len(update.Put)+len(update.Remove) > 0 {
			// The store may have the update. Another Save would then put the old head back beside the tables' new states.
			s.broken = fault.Transient(fmt.Errorf("%s: a checkpoint was cut short: %s", s.where, err.Error()))
		}
		return err
	case s.head == nil: // there is no checkpoint yet from which the rows could come again
		if err := s.target.Publish(ctx, tickets); err != nil {
			return err
		}
		return s.save(ctx, update, nil)
	}
	if err = s.commit(ctx, tickets, update); err != nil {
		s.broken = fault.Transient(fmt.Errorf("%s: a flush was cut short: %s", s.where, err.Error()))
		if errors.Is(err, ErrExpired) {
			return s.broken
		}
	}
	return err
}

func (s *Sink) commit(parent context.Context, tickets []string, update connector.Update) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, func() {
		_ = limit.Sleep(ctx, commitGrace)
		cancel()
	})()
	s.config.Metrics.Commit.Start()
	defer s.config.Metrics.Commit.Stop()

	update.Head = cmp.Or(update.Head, s.head)
	flush := &pendingFlush{Tickets: tickets, Head: update.Head, Put: update.Put, Remove: update.Remove}
	if err := s.save(ctx, connector.Update{Head: s.head}, flush); err != nil {
		return err
	}
	if err := s.target.Publish(withPosition(ctx, flush.Head), tickets); err != nil {
		return err
	}
	return s.save(ctx, update, nil)
}

func (s *Sink) save(ctx context.Context, update connector.Update, flush *pendingFlush) (err error) {
	update.Head = cmp.Or(update.Head, s.head)
	if update.Head == nil {
		return s.store.Save(ctx, update)
	}
	head, noted := *update.Head, *update.Head
	s.mu.Lock()
	noted.SinkMetadata, err = json.Marshal(note{
		Version: noteVersion, Sequence: s.sequence.Load(), past: s.past, Flush: flush, PartitionBy: new(spellLevels(s.config.Warehouse.PartitionBy)),
	})
	s.mu.Unlock()
	if err != nil {
		return err
	}
	update.Head = &noted
	if err := s.store.Save(ctx, update); err != nil {
		return err
	}
	s.head = &head
	return nil
}

// Forget implements connector.Store.
func (s *Sink) Forget(ctx context.Context) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.head = nil
	return s.store.Forget(ctx)
}

// Sequence implements connector.Sequencer.
func (s *Sink) Sequence() int64 { return s.sequence.Load() }

// RaiseSequence implements connector.Sequencer.
func (s *Sink) RaiseSequence(to int64) { s.sequence.Store(max(to, s.sequence.Load())) }
