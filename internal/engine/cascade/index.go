// Package cascade adds to a source's stream the changes that its foreign keys make and its log leaves out, for a sink that cannot
// make them itself.
//
// An index on disk holds every child row, ordered by its foreign keys. The import fills it from an exact snapshot, and the stream
// keeps it at the change that it is reading. Asking the source instead would fail: when the delete of parent 1 is read, its
// children are gone there.
//
// The stream runs ahead of the checkpoint, so each write to the index has an undo record. The index is committed before a
// checkpoint is saved, and goes back to the checkpoint before a stream starts. A replay therefore gives the same changes at the same
// offsets. A table that the index lacks, for whatever reason, is imported again.
package cascade

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// catalog is the link whose entries hold the layout of each table.
const catalog = 0

// Index holds the child rows of one task. It makes no file until a table has a cascading foreign key.
type Index struct {
	connector.Store
	connector.Env
	dir      string
	collator connector.Collator
	rules    Rules

	mu   sync.Mutex // guards file
	file *file

	saving sync.Mutex // makes saves take turns, and guards head
	// head is the stored checkpoint's. It is nil while that is not known.
	head *connector.Head
}

// Open returns the index in a task's folder, as of the checkpoint, which is nil on a first run. An index that cannot go back to the
// checkpoint is removed, and so is one that may hold values which the rules now conceal. From then on, every checkpoint must be
// saved through the Index.
func Open(env connector.Env, dir string, store connector.Store, collator connector.Collator, rules Rules,
	checkpoint *connector.Checkpoint,
) (*Index, error) {
	x := &Index{Store: store, Env: env, dir: dir, collator: collator, rules: rules}
	if checkpoint == nil {
		return x, Remove(dir)
	}
	x.head = new(checkpoint.Head)
	if checkpoint.CascadeIndex == "" {
		return x, Remove(dir)
	}
	x.file = openFile(dir)
	if unusable := x.file.err == nil && !x.file.adopt(checkpoint.CascadeIndex) || isDamage(x.file.err); !unusable {
		if err := x.Rewind(checkpoint); err != nil {
			return x, err
		}
		if outdated, err := x.isOutdated(checkpoint); !outdated {
			return x, err
		}
	}
	x.Close()
	x.file = nil
	return x, Remove(dir)
}

// Close drops the writes that no checkpoint needs.
func (x *Index) Close() {
	if x.file != nil {
		x.file.close()
	}
}

// use runs a function on the file, if there is one.
func (x *Index) use(do func(*file)) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.file == nil {
		return nil
	}
	if do(x.file); x.file.err == nil {
		return nil
	}
	path := filepath.Join(x.dir, fileName)
	if isDamage(x.file.err) && Remove(x.dir) == nil {
		return fault.Transient(fmt.Errorf("%s: %w", path, x.file.err))
	}
	return fault.New(path, "cannot keep the index of cascades: %v", x.file.err).
		WithFix("give the state folder room for the tables that have cascading foreign keys, and let millrace write there")
}

// Rewind takes the index back to the checkpoint, and frees what that does not need. No stream or import may be running.
func (x *Index) Rewind(checkpoint *connector.Checkpoint) error {
	return x.use(func(f *file) {
		f.rewind(checkpoint.Position.Next.EventStart())
		wanted, links := map[string]bool{}, []int64{catalog}
		for _, state := range checkpoint.Tables {
			if l := f.layoutOf(state.Name); l != nil && state.Stage != connector.Pending && hasCascades(state.Table) {
				wanted[catalogKey(state.Name)] = true
				for _, k := range l.Links {
					links = append(links, k.ID)
				}
			}
		}
		for page := f.page(catalog, "\x00", "\xff"); len(page) > 0; page = f.page(catalog, page[len(page)-1].key, "\xff") {
			for _, e := range page {
				if !wanted[e.key] {
					f.set(catalog, e.key, nil)
				}
			}
		}
		f.keepOnly(links)
		f.commit() // an idle task saves no checkpoint, and would leave the deleted rows on disk
	})
}

// Save implements connector.Store. It commits the index first, and names its state in the checkpoint.
func (x *Index) Save(ctx context.Context, update connector.Update) error {
	imported := slices.ContainsFunc(update.Put, func(state *connector.TableState) bool { return hasCascades(state.Table) })
	if update.Head == nil && !imported {
		return x.Store.Save(ctx, update)
	}
	x.saving.Lock()
	defer x.saving.Unlock()
	if update.Head == nil {
		if update.Head = x.head; x.head == nil {
			return fault.Transient(fmt.Errorf("task %s: an earlier save of the checkpoint has failed", x.Task))
		}
	}
	head := *update.Head
	head.CascadeIndex, update.Head, x.head = "", &head, nil
	if err := x.use(func(f *file) { head.CascadeIndex = f.stamp() }); err != nil {
		return err
	}
	saved := head
	if err := x.Store.Save(ctx, update); err != nil {
		return err
	}
	x.head = &saved
	return x.use(func(f *file) { f.trim(saved.Position.Next.EventStart()) })
}

func catalogKey(name record.TableName) string { return "t" + name.DB + "\x00" + name.Name }

func (f *file) layoutOf(name record.TableName) (l *layout) {
	if text := f.get(catalog, catalogKey(name)); text != nil {
		f.ok(json.Unmarshal(text, &l))
	}
	return l
}

func (x *Index) layoutOf(name record.TableName) (l *layout, err error) {
	err = x.use(func(f *file) { l = f.layoutOf(name) })
	return l, err
}

// setLayout stores a table's layout, or forgets the table if that is nil. It can be undone unless the offset is zero.
func (x *Index) setLayout(at record.Offset, name record.TableName, l *layout) error {
	var text []byte
	if l != nil {
		text, _ = json.Marshal(l) // it has only numbers, bytes and strings
	}
	return x.use(func(f *file) {
		key := catalogKey(name)
		switch old := f.get(catalog, key); {
		case old == nil && l == nil:
		case at == record.Offset{}:
			f.set(catalog, key, text)
		default:
			f.replace(at, catalog, key, old, text)
		}
	})
}

// emptyChild gives the table a layout whose links have no entries. It creates the file if there is none.
func (x *Index) emptyChild(table *record.Table, others []*record.Table) (*child, error) {
	x.mu.Lock()
	if x.file == nil {
		x.file = openFile(x.dir)
		x.file.header = header{Version: formatVersion, ID: rand.Text()}
	}
	x.mu.Unlock()
	s, err := x.secrecyOf(table, others)
	if err != nil {
		return nil, err
	}
	var l *layout
	err = x.use(func(f *file) {
		l = newLayout(table, s, func() int64 {
			f.LastLink++
			return f.LastLink
		})
	})
	return newChild(table, l, s), err
}
