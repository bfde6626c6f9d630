// Package badrows finds the row that made the sink refuse a write, and then either stops the task or sets the row
// aside.
//
// The invariant: a waiting row is the last version that the task tried to write under its key, so a replay only delays
// that write. Any later write of the key therefore marks the waiting row as superseded, on disk, before the write is
// sent. In the opposite order, a crash between the two steps would leave an old version waiting to overwrite a newer
// version.
//
// A write that repeats the log after a crash also supersedes the row, although it is older. That is safe: the kept
// change comes later in the same log, and is kept again under the same id.
package badrows

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

const (
	// historyLength is how many dropped rows are remembered. The same number of replayed or superseded rows is
	// remembered too.
	historyLength = 1000
	// messageMemory is how long a message is remembered if no later write shows that the checkpoint has passed it.
	messageMemory = 24 * time.Hour
)

// Policy says what to do with a bad row.
type Policy struct {
	// Keep sets the row aside. Without it, the task stops.
	Keep bool
	// Limit is the most bad rows that may be kept at once.
	Limit int
}

// Manager holds one task's bad rows. Only the process that has locked the task's folder may use one.
type Manager struct {
	policy Policy
	env    connector.Env

	// gate is read-locked by every change to the sink, and write-locked by a replay.
	gate sync.RWMutex
	// sink is the one that Wrap was given. Replays write to it directly.
	sink connector.Sink
	// busy is set while writes must be checked against the stored rows.
	busy atomic.Bool
	// everKept is set once the store has had a row.
	everKept atomic.Bool

	mu       sync.Mutex // guards the rest
	store    store
	metadata metadata
	index    map[indexKey]map[int64]*entry
	unsaved  map[int64]*entry
	// broken is set once memory may differ from the store or the sink. It fails all writes until the next Acquire.
	broken error
	// server identifies the log to which offsets refer. horizon is an offset later than every write of earlier runs.
	server  string
	horizon record.Offset
	// refused counts the changes that this manager has set aside.
	refused Refused
}

// Refused counts changes that the sink refused, and that were set aside.
type Refused struct{ Upserts, Deletes int }

// Refused returns the counts since Open. A write that sets rows aside returns no error, so a caller that reports what it wrote
// must subtract them.
func (k *Manager) Refused() Refused {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.refused
}

// metadata is the state that is stored beside the rows.
type metadata struct {
	// Epoch is the last sink epoch that was acquired with this store. Tries counts the attempts to acquire since then.
	Epoch int64 `json:"epoch"`
	Tries int64 `json:"tries,omitempty"`
	// Gaps lists the sink tables that are missing rows for which the store no longer has entries.
	Gaps []record.TableName `json:"gaps,omitempty"`
}

// Open returns the manager of a task's dead-letter store. The manager claims the store when its sink is acquired. If
// dir is empty, it keeps no rows.
func Open(dir string, deadLetters DeadLetterStore, policy Policy, env connector.Env) (*Manager, error) {
	if policy.Keep && policy.Limit < 1 {
		return nil, errors.New("badRows: keep needs a badRows.limit")
	}
	policy.Keep = policy.Keep && dir != ""
	k := &Manager{policy: policy, env: env, store: store{dir: dir, deadLetters: deadLetters}}
	k.reset(metadata{}, nil)
	return k, nil
}

// Close closes the store.
func (k *Manager) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.store.close()
}

func (k *Manager) reset(b metadata, entries []*entry) {
	k.metadata, k.broken = b, nil
	k.index, k.unsaved = map[indexKey]map[int64]*entry{}, map[int64]*entry{}
	for _, e := range entries {
		k.addToIndex(e)
	}
	k.recordBusy()
}

// load claims the dead-letter store, and reads it.
func (k *Manager) load(restart bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	b, entries, err := k.store.claim(restart)
	if err == nil {
		k.reset(b, entries)
	}
	return err
}

func (k *Manager) clear() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.reset(metadata{}, nil)
	return k.store.clear()
}

// forget works on a damaged dead-letter store too.
func (k *Manager) forget() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.reset(metadata{}, nil)
	return k.store.forget()
}

func (k *Manager) recordBusy() {
	k.everKept.Store(k.store.used)
	k.busy.Store(k.broken != nil || len(k.metadata.Gaps) > 0 || k.has(indexKey{kind: isOpen}) || k.has(indexKey{kind: isSettling}) ||
		k.has(indexKey{kind: isMessage}))
}

func (k *Manager) addToIndex(e *entry) {
	for _, t := range e.indexKeys() {
		if k.index[t] == nil {
			k.index[t] = map[int64]*entry{}
		}
		k.index[t][e.ID] = e
	}
}

func (k *Manager) removeFromIndex(e *entry) {
	for _, t := range e.indexKeys() {
		if delete(k.index[t], e.ID); len(k.index[t]) == 0 {
			delete(k.index, t)
		}
	}
}

func (k *Manager) has(t indexKey) bool { return len(k.index[t]) > 0 }

// find returns the entries under the index key, oldest first.
func (k *Manager) find(t indexKey) []*entry {
	if !k.has(t) {
		return nil
	}
	return slices.SortedFunc(maps.Values(k.index[t]), func(a, b *entry) int { return cmp.Compare(a.ID, b.ID) })
}

// edit changes an entry within a transaction.
func (k *Manager) edit(e *entry, change func()) {
	k.removeFromIndex(e)
	change()
	k.addToIndex(e)
	k.unsaved[e.ID] = e
}

func (k *Manager) setState(e *entry, state State, note string) {
	k.edit(e, func() { e.State, e.Note = state, note })
}

// block marks a waiting row so that it is never replayed. The sink still lacks the row.
func (k *Manager) block(e *entry, why string) {
	if e.State == Waiting {
		k.setState(e, Blocked, why)
	}
}

func (k *Manager) hasGap(name record.TableName) bool { return slices.Contains(k.metadata.Gaps, name) }

func (k *Manager) addGap(name record.TableName) {
	if !k.hasGap(name) {
		k.metadata.Gaps = append(k.metadata.Gaps, name)
	}
}

// transact runs work under the lock, and saves its changes durably before returning, even if work failed.
func (k *Manager) transact(work func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.broken != nil {
		return k.broken
	}
	before := k.metadata
	before.Gaps = slices.Clone(before.Gaps)
	err := work()
	if len(k.unsaved) > 0 || before.Epoch != k.metadata.Epoch || before.Tries != k.metadata.Tries || !slices.Equal(before.Gaps, k.metadata.Gaps) {
		k.broken = k.store.save(k.metadata, slices.Collect(maps.Values(k.unsaved)))
		clear(k.unsaved)
	}
	k.recordBusy()
	return cmp.Or(k.broken, err)
}

// admit stores a row or a message, replacing old if old is not nil. It must be called within transact.
func (k *Manager) admit(e, old *entry, content *content, cause error) error {
	if waiting := len(k.index[indexKey{kind: isBad}]); waiting >= k.policy.Limit && (old == nil || !old.State.Bad()) {
		return fault.New(e.where(), "%s; it cannot be kept, because %d bad rows are already waiting", reason(cause), waiting).
			WithFix("`millrace bad-rows` lists them: replay or drop some, or raise badRows.limit")
	}
	e.State, e.Error, e.KeptAt, e.Server = Waiting, reason(cause), time.Now(), k.server
	if old != nil {
		e.ID, e.KeptAt = old.ID, old.KeptAt
		if old.Server == e.Server {
			e.Horizon, e.Until = e.Horizon.Max(old.Until), e.Until.Max(old.Until)
		}
	}
	if err := k.store.put(k.metadata, e, content); err != nil {
		k.broken = err
		return err
	}
	if old != nil {
		k.removeFromIndex(old)
		delete(k.unsaved, old.ID)
	} else {
		// The sink's reason is left out, since it may quote the row.
		k.env.Log.Warn("a bad row was set aside; `millrace bad-rows` says why", "id", e.ID, "table", e.Table, "position", e.Position)
	}
	k.addToIndex(e)
	return nil
}

// reached records that the checkpoint is at the position, so that no earlier change will be read again.
func (k *Manager) reached(position record.Position) error {
	return k.transact(func() error {
		if k.server != position.Origin {
			k.server, k.horizon = position.Origin, record.Offset{}
		}
		for _, e := range k.find(indexKey{kind: isSettling}) {
			if e.done(position) {
				k.edit(e, func() { e.Settled = true })
			}
		}
		k.prune(isHistory, position)
		k.prune(isDropped, position)
		return nil
	})
}

func (k *Manager) prune(kind indexKind, position record.Position) {
	excess := len(k.index[indexKey{kind: kind}]) - historyLength
	if excess <= 0 {
		return
	}
	for _, e := range k.find(indexKey{kind: kind})[:excess] {
		if !e.done(position) {
			continue
		}
		if e.State == Dropped && e.Table != "" {
			k.addGap(e.Name)
		}
		k.removeFromIndex(e)
		e.pruned, k.unsaved[e.ID] = true, e
	}
}

// reason returns an error's cause without its fix.
func reason(err error) string {
	problem := *fault.From("", err)
	problem.Fix = ""
	return problem.Error()
}
