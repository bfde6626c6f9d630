package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
)

const (
	// Every commit writes the list of all snapshots. So those beyond mostSnapshots expire early, but not before a query that reads
	// one has had queryTime.
	mostSnapshots = 100
	queryTime     = 5 * time.Minute
)

// expirable returns the snapshots that nobody needs at the given time.
func expirable(meta table.Metadata, retention time.Duration, now time.Time) (expired []table.Snapshot) {
	if !meta.Properties().GetBool("gc.enabled", true) {
		return nil
	}
	snapshots, named, lastRead := meta.Snapshots(), map[int64]bool{}, map[int64]int64{}
	for _, ref := range meta.Refs() {
		named[ref.SnapshotID] = true
	}
	// A snapshot is read until its child replaces it.
	for _, snapshot := range snapshots {
		if parent := snapshot.ParentSnapshotID; parent != nil {
			lastRead[*parent] = max(lastRead[*parent], snapshot.TimestampMs)
		}
	}
	for _, snapshot := range snapshots {
		age := now.Sub(time.UnixMilli(max(lastRead[snapshot.SnapshotID], snapshot.TimestampMs)))
		crowded := snapshot.SequenceNumber <= meta.LastSequenceNumber()-mostSnapshots
		if !named[snapshot.SnapshotID] && (age > retention || crowded && age > queryTime) {
			expired = append(expired, snapshot)
		}
	}
	return expired
}

// sweep expires snapshots, and removes the files that only they had. It also removes the orphans that the task has written up to
// the epoch. It touches no other file, since that may belong to a commit that is under way.
func (t *lakeTable) sweep(ctx context.Context, v *version, epoch int64, now time.Time) error {
	// A file that is listed, and then not held, has been committed or given up before the table is loaded.
	listed, err := v.listFiles(ctx)
	if err != nil {
		return err
	}
	held := map[string]bool{}
	for file := range t.held.Range {
		held[path.Base(file.(string))] = true
	}
	fenced := t.committedIn.Load() >= epoch
	meta, expired, err := t.expire(ctx, now)
	if err != nil || meta == nil || meta.TableUUID() != v.meta.TableUUID() {
		return err
	}
	needed := map[string]bool{}
	if err := markFiles(ctx, v.files, meta.Snapshots(), needed, nil); err != nil {
		return err
	}
	released := map[string]bool{}
	if err := markFiles(ctx, v.files, expired, released, needed); err != nil {
		return err
	}
	unfenced := false
	for _, file := range listed {
		name := path.Base(file)
		written, own := epochOf(ownerOf(t.lake.Key(), meta), name)
		switch {
		case needed[name] || held[name] || !released[name] && (!own || written > epoch):
		case !released[name] && !fenced:
			unfenced = true
		default:
			if err := v.files.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			t.lake.Metrics.Upkeep.RemovedFiles.Add(1)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if !unfenced {
		return nil
	}
	// An earlier owner may be about to commit what looks like its orphan. It cannot once this process has committed.
	if _, err := t.update(ctx, "fence", func(*change) error { return nil }); err != nil {
		return err
	}
	return t.sweep(ctx, v, epoch, now)
}

// listFiles lists the two folders in which engines put a table's files. A sweep goes by names, so it must not meet a copy that
// someone keeps elsewhere in the table's location.
func (v *version) listFiles(ctx context.Context) (listed []string, _ error) {
	for _, folder := range []string{dataName.folder, manifestName.folder} {
		err := v.files.WalkDir(v.pathIn(folder), func(path string, found fs.DirEntry, err error) error {
			if err == nil && found.Type().IsRegular() {
				listed = append(listed, path)
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	return listed, nil
}

// expire removes old snapshots from the table's metadata. It returns them, and the metadata that is left.
func (t *lakeTable) expire(ctx context.Context, now time.Time) (meta table.Metadata, expired []table.Snapshot, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err = retryConflicts(ctx, func() error {
		v, err := t.refresh(ctx)
		if err != nil || v == nil {
			meta = nil
			return err
		}
		meta, expired = v.meta, expirable(v.meta, t.lake.retention, now)
		if err := t.lake.store.confirm(ctx); err != nil || expired == nil {
			return err
		}
		var ids []int64
		for _, snapshot := range expired {
			ids = append(ids, snapshot.SnapshotID)
		}
		meta, err = t.lake.catalog.commit(ctx, t.id, v.meta, v.files, []table.Update{table.NewRemoveSnapshotsUpdate(ids, false)}, nil)
		if err != nil {
			return err
		}
		t.lake.Metrics.Upkeep.ExpiredSnapshots.Add(int64(len(ids)))
		_, err = t.adopt(ctx, meta, v.files, nil)
		return err
	})
	return meta, expired, err
}

// markFiles adds the names of the snapshots' files to marked. It leaves out their folders, which another engine may spell
// differently. It does not read a manifest that is among known.
func markFiles(ctx context.Context, files storage, snapshots []table.Snapshot, marked, known map[string]bool) error {
	for _, snapshot := range slices.Backward(snapshots) {
		marked[path.Base(snapshot.ManifestList)] = true
		manifests, err := snapshot.Manifests(files)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			name := path.Base(m.FilePath())
			if marked[name] || known[name] {
				continue
			}
			marked[name] = true
			for entry, err := range m.Entries(files, true) {
				if err != nil {
					return err
				}
				marked[path.Base(entry.DataFile().FilePath())] = true
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}
