package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
)

// parallelTables is how many tables of a flush are published at once.
const parallelTables = 2

// Publish implements warehousesink.Target. Each table gets one snapshot.
func (l *lake) Publish(ctx context.Context, tickets []string) error {
	byTable := map[*lakeTable][]ticket{}
	for _, text := range tickets {
		var staged ticket
		if err := json.Unmarshal([]byte(text), &staged); err != nil {
			return fault.New(l.catalog.where, "the task's checkpoint is damaged: %v", err).WithFix(connector.StartOver)
		}
		t := l.table(staged.Table)
		byTable[t] = append(byTable[t], staged)
	}
	flush := digest(strings.Join(tickets, "\n"))
	var group errgroup.Group
	group.SetLimit(parallelTables)
	var expired error
	var once sync.Once
	for t, staged := range byTable {
		group.Go(fault.Guard(func() error {
			err := t.publish(ctx, flush, staged)
			if errors.Is(err, warehousesink.ErrExpired) {
				once.Do(func() { expired = err })
				return nil
			}
			return err
		}))
	}
	err := group.Wait()
	l.wakeUpkeep()
	return cmp.Or(err, expired)
}

func (t *lakeTable) publish(ctx context.Context, flush string, tickets []ticket) error {
	property := flushProperty + digest(t.lake.Key())
	var lost error
	v, err := t.update(ctx, "publish the rows of", func(c *change) error {
		c.summary[positionKey] = warehousesink.PositionOf(ctx)
		if c.base.meta.Properties()[property] == flush {
			// The snapshot stays empty. It completes a commit that was cut short, as before the catalog's version hint.
			return nil
		}
		c.properties[property] = flush
		err := c.addFlush(ctx, tickets)
		if errors.Is(err, warehousesink.ErrExpired) {
			lost = err
			return errUnchanged
		}
		return err
	})
	if errors.Is(err, t.errGone) { // a resync cannot begin before the flush is finished or given up
		err, lost = nil, fmt.Errorf("%w: table %s is gone, and needs `millrace resync` unless it is restored", warehousesink.ErrExpired, t.name)
	}
	if err != nil || lost != nil {
		// A successor that has published the flush has also removed its key files.
		return cmp.Or(err, t.explain("publish the rows of", t.lake.store.confirm(ctx)), lost)
	}
	t.publishedAt.Store(new(time.Now()))
	for _, staged := range tickets {
		for _, f := range staged.Files {
			if f.Keys != "" {
				_ = v.files.Remove(f.keysPath(v)) // or else the upkeep does
			}
			t.held.Delete(f.keysPath(v))
			t.held.Delete(f.dataPath(v))
		}
	}
	return nil
}

// stagedError marks the error of a staged file that is gone.
func stagedError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", warehousesink.ErrExpired, err)
	}
	return err
}

func (c *change) addFlush(ctx context.Context, tickets []ticket) error {
	var files []stagedFile
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, staged := range tickets {
		for _, f := range staged.Files {
			if files = append(files, f); f.Data == "" {
				continue
			}
			group.Go(fault.Guard(func() error {
				data, err := f.dataFile(c.base, staged.Spec)
				if err != nil {
					return err
				}
				return stagedError(c.addData(data))
			}))
		}
	}
	// Merged tables with no key may differ in their columns. A key leaves out NULLs, so the widest serves them all.
	widest := slices.MaxFunc(tickets, func(a, b ticket) int { return cmp.Compare(len(a.Key), len(b.Key)) })
	if err := group.Wait(); err != nil || len(widest.Key) == 0 {
		return err
	}
	doomed, err := c.settleKeys(ctx, widest, files)
	if errors.Is(err, errIndexDamaged) {
		c.table.lake.Log.Warn("reading a table's keys again", "table", c.table.name, "reason", err.Error())
		c.table.keyIndex().drop(func(*run) bool { return true })
		doomed, err = c.settleKeys(ctx, widest, files)
	}
	if err != nil {
		return err
	}
	return c.deleteRows(ctx, doomed)
}

// settleKeys goes through a flush's changes key by key. It returns the rows that they remove, from the table and from the flush's
// own files, and adds the other new rows to the index.
func (c *change) settleKeys(ctx context.Context, how ticket, files []stagedFile) (positions, error) {
	index := c.table.keyIndex()
	if err := index.cover(ctx, c.base, how.Key); err != nil {
		return nil, err
	}
	changes := newSorter(index.dir, c.table.lake.workMemory()/parallelTables)
	defer changes.close()
	listed := make([]indexedFile, len(files))
	for i, f := range files {
		listed[i].Path = c.base.pathIn(dataName.folder + "/" + cmp.Or(f.Data, f.Keys))
		if err := c.readKeys(ctx, f, uint32(i), changes); err != nil {
			return nil, err
		}
	}
	old, err := index.finder(c.base)
	if err != nil {
		return nil, err
	}
	defer old.close()
	s := settlement{multiset: how.Multiset, old: old, files: listed, doomed: positions{}}
	return s.doomed, index.write(how.Key, func(out *runWriter) ([]indexedFile, error) {
		s.out = out
		err := changes.each(ctx, s.apply)
		s.finishKey()
		for i := range listed {
			listed[i].Dead = s.doomed.count(listed[i].Path)
		}
		return listed, cmp.Or(err, old.close())
	})
}

func (c *change) readKeys(ctx context.Context, f stagedFile, place uint32, into *sorter) error {
	path := f.keysPath(c.base)
	file, err := c.base.files.Open(path)
	if err != nil {
		return stagedError(err)
	}
	defer file.Close()
	in, encoded := s2.NewReader(file, s2.ReaderMaxBlockSize(keyBlockBytes)), make([]byte, changeWidth)
	for range f.Changes {
		if _, err := io.ReadFull(in, encoded); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		e := entryAt(encoded, changeWidth)
		e.file = place
		if err := into.add(ctx, e); err != nil {
			return err
		}
	}
	c.table.lake.Metrics.Moved()
	return nil
}

// settlement applies changes that come sorted by key and then by order. In a table with a key, each change removes whatever row
// the key had. In a multiset, only a removal does, and it takes one row.
type settlement struct {
	multiset bool
	old      *finder
	files    []indexedFile
	out      *runWriter
	doomed   positions

	// key is the current one. added has its new rows so far, and removals counts the rows that it removes from the table.
	key      key
	added    []entry
	removals int
}

func (s *settlement) apply(e entry) {
	if e.key != s.key {
		s.finishKey()
		s.key = e.key
	}
	switch last := len(s.added) - 1; {
	case s.multiset && e.row != noRow:
	case last >= 0:
		s.doomed.add(s.files[s.added[last].file].Path, s.added[last].row)
		s.added = s.added[:last]
	case s.multiset:
		s.removals++
	default:
		s.removals = math.MaxInt
	}
	if e.row != noRow {
		s.added = append(s.added, e)
	}
}

func (s *settlement) finishKey() {
	if s.removals > 0 {
		s.old.find(s.key, s.removals, s.doomed)
	}
	for _, e := range s.added {
		s.out.add(e)
	}
	s.added, s.removals = s.added[:0], 0
}
