package iceberg

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// checkpointVersion is the version of a checkpoint's summary. It must rise with connector.FormatVersion too.
const checkpointVersion = 1

// The keys of the summary of a checkpoint's snapshot. The snapshots of other tables have positionKey too.
const (
	versionKey  = "millrace.version"
	epochKey    = "millrace.epoch"
	lifeKey     = "millrace.life"
	headKey     = "millrace.head"
	tablesKey   = "millrace.tables"
	positionKey = "millrace.position"
)

// store keeps a task's checkpoint in the summary of the only snapshot of a table that has no rows. The owner is whoever made that
// snapshot, and the catalog's compare-and-swap refuses the commits of any other process.
type store struct {
	catalog  *lakeCatalog
	id       table.Identifier
	indexDir string
	// owner is nil until the store has acquired the task.
	owner atomic.Pointer[ownership]

	mu sync.Mutex
	// meta is the table after the store's last commit, and states has the tables' states in it.
	meta   table.Metadata
	files  storage
	states map[record.TableName]*connector.TableState
}

type ownership struct {
	epoch int64
	// life is a random text that changes when the task is reset.
	life string
}

// owned returns the zero ownership until the store has acquired the task.
func (s *store) owned() ownership { return *cmp.Or(s.owner.Load(), &ownership{}) }

func summaryOf(meta table.Metadata) ice.Properties {
	if meta == nil || meta.CurrentSnapshot() == nil || meta.CurrentSnapshot().Summary == nil {
		return ice.Properties{}
	}
	return maps.Clone(meta.CurrentSnapshot().Summary.Properties)
}

func epochIn(meta table.Metadata) int64 {
	epoch, _ := strconv.ParseInt(summaryOf(meta)[epochKey], 10, 64)
	return epoch
}

// Load implements connector.Store.
func (s *store) Load(ctx context.Context) (*connector.Checkpoint, error) {
	meta, _, err := s.catalog.load(ctx, s.id)
	if err != nil {
		return nil, s.catalog.explain("read the checkpoint", err)
	}
	checkpoint, err := s.decode(meta)
	if err != nil || summaryOf(meta)[headKey] == "" {
		return nil, err
	}
	return checkpoint, nil
}

func (s *store) decode(meta table.Metadata) (*connector.Checkpoint, error) {
	checkpoint, summary := &connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}, summaryOf(meta)
	if meta == nil || meta.CurrentSnapshot() == nil {
		return checkpoint, nil
	}
	version := summary.GetInt(versionKey, 0)
	if version > checkpointVersion {
		return nil, fault.New(s.catalog.where, "the task's checkpoint has format version %d, and this millrace reads version %d",
			version, checkpointVersion).WithFix("use the newer millrace that wrote it")
	}
	var states []*connector.TableState
	err := cmp.Or(unpackJSON(summary[headKey], &checkpoint.Head), unpackJSON(summary[tablesKey], &states))
	if err == nil && (version < 1 || epochIn(meta) < 1 || slices.Contains(states, nil)) {
		err = errors.New("its snapshot was not written by millrace")
	}
	if err != nil {
		return nil, fault.New(s.catalog.where, "the task's checkpoint in table %s is damaged: %v", strings.Join(s.id, "."), err).
			WithFix(connector.StartOver)
	}
	checkpoint.Commit(connector.Update{Put: states})
	return checkpoint, nil
}

// Acquire implements connector.Store.
func (s *store) Acquire(ctx context.Context, previous int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := retryConflicts(ctx, func() error {
		meta, files, err := s.catalog.load(ctx, s.id)
		if err == nil && meta == nil {
			schema := ice.NewSchema(0, ice.NestedField{ID: 1, Name: "unused", Type: ice.PrimitiveTypes.String})
			err = cmp.Or(s.catalog.create(ctx, s.id, schema, *ice.UnpartitionedSpec, ice.Properties{}), table.ErrCommitFailed)
		}
		if err != nil {
			return err
		}
		if meta.CurrentSnapshot() == nil { // preflight may have had no table to try the store with
			if err := s.catalog.checkStore(meta, files); err != nil {
				return err
			}
		}
		checkpoint, err := s.decode(meta)
		if err != nil {
			return err
		}
		if previous != 0 && epochIn(meta) > previous {
			return connector.ErrFenced
		}
		return s.takeOver(ctx, meta, files, summaryOf(meta), checkpoint.Tables)
	})
	return s.owned().epoch, s.catalog.explain("take the task over", err)
}

func (s *store) takeOver(ctx context.Context, meta table.Metadata, files storage, summary ice.Properties,
	states map[record.TableName]*connector.TableState,
) error {
	// No epoch is above its commit's sequence number, so that stands in for an epoch that is damaged.
	next := ownership{epoch: cmp.Or(epochIn(meta), meta.LastSequenceNumber()) + 1, life: cmp.Or(summary[lifeKey], randomText())}
	summary[versionKey], summary[epochKey], summary[lifeKey] = strconv.Itoa(checkpointVersion), strconv.FormatInt(next.epoch, 10), next.life
	committed, err := s.commit(ctx, meta, files, summary)
	if err != nil {
		return err
	}
	s.meta, s.files, s.states = committed, files, states
	s.owner.Store(&next)
	return nil
}

// Save implements connector.Store.
func (s *store) Save(ctx context.Context, update connector.Update) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meta == nil {
		return connector.ErrFenced
	}
	summary, next := summaryOf(s.meta), connector.Checkpoint{Tables: s.states}
	if update.Head != nil {
		summary[positionKey] = update.Head.Position.Label
		if summary[headKey], err = packJSON(update.Head); err != nil {
			return err
		}
	}
	if len(update.Put)+len(update.Remove) > 0 {
		next.Tables = maps.Clone(s.states)
		next.Commit(connector.Update{Put: update.Put, Remove: update.Remove})
		if summary[tablesKey], err = packJSON(next.States()); err != nil {
			return err
		}
	}
	err = retryConflicts(ctx, func() error {
		committed, err := s.commit(ctx, s.meta, s.files, summary)
		if err == nil {
			s.meta, s.states = committed, next.Tables
		} else if errors.Is(err, table.ErrCommitFailed) {
			return cmp.Or(s.confirm(ctx), err)
		}
		return err
	})
	return s.catalog.explain("save the checkpoint", err)
}

// Forget implements connector.Store. It works on a damaged checkpoint too. The epoch keeps rising, so that an old owner's epoch
// is never used again.
func (s *store) Forget(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = os.RemoveAll(s.indexDir) // an index that stays only takes room
	return s.catalog.explain("remove the checkpoint", retryConflicts(ctx, func() error {
		meta, files, err := s.catalog.load(ctx, s.id)
		if err != nil || meta == nil {
			return err
		}
		return s.takeOver(ctx, meta, files, ice.Properties{}, map[record.TableName]*connector.TableState{})
	}))
}

// Close implements connector.ClosableStore. The lake closes the catalog.
func (s *store) Close() error { return nil }

// confirm returns connector.ErrFenced if the store has had the task, and lost it.
func (s *store) confirm(ctx context.Context) error {
	owner := s.owner.Load()
	if owner == nil {
		return nil
	}
	meta, _, err := s.catalog.load(ctx, s.id)
	switch {
	case err != nil:
		return err
	case meta == nil:
		return fault.New(s.catalog.where, "the table %s, which held the task's checkpoint, is gone", strings.Join(s.id, ".")).WithFix(connector.StartOver)
	case epochIn(meta) != owner.epoch || summaryOf(meta)[lifeKey] != owner.life:
		return connector.ErrFenced
	}
	return nil
}

// commit replaces the table's snapshot by one with the summary.
func (s *store) commit(ctx context.Context, meta table.Metadata, files storage, summary ice.Properties) (table.Metadata, error) {
	snapshot := newSnapshot(meta, table.MainBranch, meta.CurrentSchema().ID, table.OpAppend, summary)
	last := meta.CurrentSnapshot()
	if last != nil {
		snapshot.ManifestList = last.ManifestList // it is empty
	} else {
		snapshot.ManifestList = pathIn(meta, manifestListName(snapshot.SnapshotID).generate("", 0))
		if err := writeManifestList(files, snapshot, nil); err != nil {
			return nil, err
		}
	}
	updates := snapshotUpdates(snapshot, table.MainBranch)
	if last != nil {
		updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{last.SnapshotID}, false))
	}
	return s.catalog.commit(ctx, s.id, meta, files, updates, snapshot)
}

// packJSON returns a value as JSON, compressed with gzip and encoded in base64.
func packJSON(value any) (string, error) {
	var packed bytes.Buffer
	out := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(out)
	out.Reset(&packed)
	err := cmp.Or(json.NewEncoder(out).Encode(value), out.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// unpackJSON reverses packJSON. An empty text leaves the value as it is.
func unpackJSON(text string, value any) error {
	if text == "" {
		return nil
	}
	in, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return fmt.Errorf("it is not gzip in base64: %w", err)
	}
	plain, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, value)
}
