package parquet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

func headAt(txn int) connector.Update {
	return connector.Update{Head: &connector.Head{
		Position: record.Position{Next: record.Offset{Txn: uint64(txn)}}, SinkMetadata: json.RawMessage(fmt.Sprintf(`{"tickets":["%d"]}`, txn)),
	}}
}

func stateOf(table, copied int) *connector.TableState {
	return &connector.TableState{Name: record.TableName{DB: "shop", Name: strconv.Itoa(table)}, Stage: connector.Copying, Copied: int64(copied)}
}

func (r *rig) load() *connector.Checkpoint {
	r.t.Helper()
	checkpoint, err := r.store.Load(r.t.Context())
	must(r.t, err)
	return checkpoint
}

func (r *rig) save(update connector.Update) {
	r.t.Helper()
	must(r.t, r.store.Save(r.t.Context(), update))
}

func TestJournalVersionFollowsTheCheckpoints(t *testing.T) {
	equal(t, "the checkpoint's version that journalVersion 1 holds", connector.FormatVersion, 1)
}

func TestAnUnusedStoreCreatesNothing(t *testing.T) {
	t.Parallel()
	r := openRig(t, filepath.Join(t.TempDir(), "lake"), "task")
	equal(t, "checkpoint", r.load(), nil)
	must(t, r.store.Forget(t.Context()))
	equal(t, "a Save before Acquire", r.store.Save(t.Context(), headAt(1)), connector.ErrFenced)
	_, err := os.Stat(r.root)
	equal(t, "no folder", errors.Is(err, fs.ErrNotExist), true)
}

func TestSavesStaySmallAndAddUp(t *testing.T) {
	t.Parallel()
	r, want := newRig(t), &connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}
	var all connector.Update
	for table := range 1000 {
		all.Put = append(all.Put, stateOf(table, 0))
	}
	r.save(all)
	want.Commit(all)
	equal(t, "a checkpoint with no head", r.load(), nil)
	for i := range 2*snapshotEvery + 10 {
		update := connector.Update{Put: []*connector.TableState{stateOf(i, i)}, Remove: []record.TableName{stateOf(i, 0).Name, stateOf(999-i, 0).Name}}
		if i%7 == 0 {
			update.Head = headAt(i).Head
		}
		r.save(update)
		want.Commit(update)
	}
	if got := r.successor().load(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with %d tables, want %+v with %d", got.Head, len(got.Tables), want.Head, len(want.Tables))
	}
	files := filesIn(t, r.store.folder)
	equal(t, "the folder is pruned", len(files) <= snapshotEvery, true)
	for _, name := range files[1:] {
		info, err := os.Stat(filepath.Join(r.store.folder, name))
		must(t, err)
		equal(t, name+" is small", info.Size() < 1000, true)
	}
}

func TestAnEarlierOwnerIsFenced(t *testing.T) {
	t.Parallel()
	old := newRig(t)
	for i := range snapshotEvery - 1 { // its next commit would be a snapshot
		old.save(headAt(i))
	}
	middle := old.successor()
	equal(t, "the first owner's Save", old.store.Save(t.Context(), headAt(0)), connector.ErrFenced)
	next := old.successor()
	equal(t, "Save", middle.store.Save(t.Context(), headAt(0)), connector.ErrFenced)
	for i := range snapshotEvery + 1 {
		next.save(headAt(i))
	}
	equal(t, "Save once its number is free again", middle.store.Save(t.Context(), headAt(0)), connector.ErrFenced)
	_, err := middle.store.Acquire(t.Context(), 2)
	equal(t, "a restart", err, connector.ErrFenced)
	equal(t, "position", next.load().Position.Next.Txn, snapshotEvery)

	epoch, err := next.store.Acquire(t.Context(), 3)
	must(t, err)
	equal(t, "epoch", epoch, 4)
	must(t, old.store.Forget(t.Context()))
	equal(t, "Save after Forget", next.store.Save(t.Context(), headAt(0)), connector.ErrFenced)
	equal(t, "checkpoint", next.load(), nil)
	equal(t, "epoch after Forget", next.acquire(), 6)
}

// Each rival adds one to a counter for as long as it owns the task. A Save that succeeded and did not count
// would let two of them store the same sum.
func TestRivalsNeverLoseASave(t *testing.T) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) { testRivals(t, t.TempDir(), 25) })
	t.Run("S3", func(t *testing.T) {
		server := testserver.SharedSeaweedFS(t)
		testRivals(t, testserver.S3URL(server.Endpoint, server.NewPrefix()), 6)
	})
}

func testRivals(t *testing.T, root string, rounds int) {
	first := openRig(t, root, "task")
	first.acquire()
	first.save(headAt(0))
	var group errgroup.Group
	saved := make([][]uint64, 3)
	for i := range saved {
		store := openRig(t, root, first.Task).store
		group.Go(func() error {
			for range rounds {
				if _, err := store.Acquire(t.Context(), 0); err != nil {
					return err
				}
				checkpoint, err := store.Load(t.Context())
				for step := uint64(1); err == nil && step < 5; step++ {
					sum := checkpoint.Position.Next.Txn + step
					if err = store.Save(t.Context(), headAt(int(sum))); err == nil {
						saved[i] = append(saved[i], sum)
					}
				}
				if err != nil && !errors.Is(err, connector.ErrFenced) {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	seen, last := map[uint64]bool{}, first.load().Position.Next.Txn
	for _, sums := range saved {
		for _, sum := range sums {
			equal(t, fmt.Sprintf("sum %d was lost", sum), seen[sum] || sum > last, false)
			seen[sum] = true
		}
	}
	equal(t, "some Save succeeded", len(seen) > 0, true)
}

func TestDamageIsAClearErrorAndForgetCuresIt(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(text []byte) []byte{
		"cut short": func(text []byte) []byte { return text[:len(text)/2] },
		"changed":   func(text []byte) []byte { return bytes.Replace(text, []byte(`"txn":7`), []byte(`"txn":8`), 1) },
		"empty":     func([]byte) []byte { return []byte{} },
		"missing":   func([]byte) []byte { return nil },
	} {
		for _, number := range []int64{2, 3} {
			if name == "missing" && number == 3 {
				continue // nothing tells of a newest commit that is gone
			}
			r := newRig(t)
			r.save(headAt(7))
			r.save(headAt(7))
			path := filepath.Join(r.store.folder, commitName(number))
			text, err := os.ReadFile(path)
			must(t, errors.Join(err, os.Remove(path)))
			if text = damage(text); text != nil {
				must(t, os.WriteFile(path, text, 0o600))
			}
			_, err = r.store.Load(t.Context())
			expectProblem(t, err, "damaged", commitName(number))
			must(t, r.store.Forget(t.Context()))
			equal(t, name+": checkpoint", r.load(), nil)
			equal(t, name+": the epoch rose", r.acquire() > 2, true)
		}
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(t, os.WriteFile(filepath.Join(r.store.folder, commitName(2)), []byte(`{"version":2,"crc32":"other"}`), 0o600))
	_, loadErr := r.store.Load(t.Context())
	_, acquireErr := r.store.Acquire(t.Context(), 0)
	for _, err := range []error{loadErr, acquireErr, r.store.Forget(t.Context())} {
		expectProblem(t, err, "format version 2")
	}
	equal(t, "files", len(filesIn(t, r.store.folder)), 2)
}

func TestTasksOfAnyNameHaveTheirOwnCheckpoint(t *testing.T) {
	t.Parallel()
	root, long := t.TempDir(), strings.Repeat("é", 300)
	names := append([]string{long + "a", long + "b"}, oddTexts...)
	for i, name := range names {
		r := openRig(t, root, name)
		equal(t, "first epoch", r.acquire(), 1)
		r.save(headAt(i))
		equal(t, "position", r.load().Position.Next.Txn, uint64(i))
	}
	entries, err := os.ReadDir(filepath.Join(root, bookkeeping))
	must(t, err)
	equal(t, "folders", len(entries), len(names))
}
