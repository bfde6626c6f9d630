package iceberg

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
)

// mostRuns is how many runs a lookup may have to read.
const mostRuns = 6

// keyIndex finds the rows that have a key. It is a cache in the state folder.
//
// A data file never changes, so what a run says about a file stays true. An entry counts only while its file is in the table and its
// row is not deleted there, and a file that no run lists is read before any lookup. So the index needs no commit, and it follows
// crashes, other writers and compactions in the same way.
type keyIndex struct {
	lake *lake
	dir  string
	runs []*run
}

// keyIndex returns the table's index, with the runs that an earlier process has left. The caller holds t.mu.
func (t *lakeTable) keyIndex() *keyIndex {
	if t.index == nil {
		t.index = &keyIndex{lake: t.lake, dir: filepath.Join(t.lake.indexDir, digest(t.lake.Name(t.source)))}
		entries, _ := os.ReadDir(t.index.dir)
		for _, found := range entries {
			path := filepath.Join(t.index.dir, found.Name())
			if r := loadRun(path); r != nil {
				t.index.runs = append(t.index.runs, r)
			} else {
				os.Remove(path)
			}
		}
	}
	return t.index
}

// drop removes the runs that match.
func (x *keyIndex) drop(matches func(*run) bool) {
	x.runs = slices.DeleteFunc(x.runs, func(r *run) bool {
		if !matches(r) {
			return false
		}
		os.Remove(r.path)
		return true
	})
}

// cover makes the index list each of the version's rows once, by the fields with the given ids.
func (x *keyIndex) cover(ctx context.Context, v *version, keyFields []int) error {
	covered := map[string]bool{}
	x.drop(func(r *run) bool {
		// A file is listed twice after a crash in a merge. It has fewer dead rows than before if the table was rolled back.
		stale := func(f indexedFile) bool {
			return covered[f.Path] || v.data[f.Path] != nil && v.dead.count(f.Path) < f.Dead
		}
		live := func(f indexedFile) bool { return v.data[f.Path] != nil }
		if !slices.Equal(r.Key, keyFields) || slices.ContainsFunc(r.Files, stale) || !slices.ContainsFunc(r.Files, live) {
			return true
		}
		for _, f := range r.Files {
			covered[f.Path] = true
		}
		return false
	})
	var missing []*file
	for path, f := range v.data {
		if !covered[path] {
			missing = append(missing, f)
		}
	}
	if missing != nil {
		if err := x.read(ctx, v, keyFields, missing); err != nil {
			return err
		}
	}
	if len(x.runs) <= mostRuns {
		return nil
	}
	slices.SortFunc(x.runs, func(a, b *run) int { return cmp.Compare(a.Count, b.Count) })
	return x.merge(ctx, v, keyFields, slices.Clone(lowestTier(x.runs, len(x.runs)-mostRuns+2, 0, func(r *run) int64 { return r.Count })))
}

// lowestTier returns the items to merge, from a list that begins with the smallest. It takes the first few, and then each that is
// not much larger than those together, or is below floor. So a row is merged again only once its surroundings have grown.
func lowestTier[T any](items []T, few int, floor int64, size func(T) int64) []T {
	var sum int64
	for i, item := range items {
		if i >= few && size(item) > max(2*sum, floor) {
			return items[:i]
		}
		sum += size(item)
	}
	return items
}

// read adds a run with the keys in some data files.
func (x *keyIndex) read(ctx context.Context, v *version, keyFields []int, files []*file) error {
	fields := make([]ice.NestedField, len(keyFields))
	for i, id := range keyFields {
		fields[i], _ = v.schema.FindFieldByID(id)
	}
	sorted := newSorter(x.dir, x.lake.workMemory()/parallelTables)
	defer sorted.close()
	var keys keyBuilder
	var listed []indexedFile
	for place, f := range files {
		for row, err := range readRows(ctx, v.files, f, v.dead[f.path], fields) {
			if err != nil {
				return err
			}
			for i, value := range row.values {
				keys.add(keyFields[i], value)
			}
			if err := sorted.add(ctx, entry{key: keys.finish(), file: uint32(place), row: row.position}); err != nil {
				return err
			}
		}
		listed = append(listed, indexedFile{f.path, v.dead.count(f.path)})
		x.lake.Metrics.Upkeep.IndexedRows.Add(f.rows)
		x.lake.Metrics.Moved()
	}
	return x.write(keyFields, func(out *runWriter) ([]indexedFile, error) { return listed, sorted.each(ctx, out.add) })
}

// write adds a run with the entries that fill writes. They are those of the files that it returns.
func (x *keyIndex) write(keyFields []int, fill func(*runWriter) ([]indexedFile, error)) error {
	out, err := newRunWriter(x.dir, indexWidth)
	if err != nil {
		return err
	}
	defer out.discard()
	files, err := fill(out)
	if err != nil {
		return err
	}
	written, err := out.finish(keyFields, files)
	if err == nil {
		x.runs = append(x.runs, written)
	}
	return err
}

// merge replaces some runs by one, without the entries that no longer count.
func (x *keyIndex) merge(ctx context.Context, v *version, keyFields []int, runs []*run) error {
	var listed []indexedFile
	states, places := make([][]fileState, len(runs)), make([][]uint32, len(runs))
	for i, r := range runs {
		states[i], places[i] = statesOf(r, v), make([]uint32, len(r.Files))
		for j, f := range r.Files {
			if states[i][j].live {
				places[i][j], listed = uint32(len(listed)), append(listed, indexedFile{f.Path, v.dead.count(f.Path)})
			}
		}
	}
	err := x.write(keyFields, func(out *runWriter) ([]indexedFile, error) {
		return listed, mergeRuns(ctx, runs, func(i int, e entry) {
			if states[i][e.file].has(e.row) {
				e.file = places[i][e.file]
				out.add(e)
			}
		})
	})
	if err == nil {
		x.drop(func(r *run) bool { return slices.Contains(runs, r) })
	}
	return err
}

// fileState says which of a listed file's rows a version has.
type fileState struct {
	live bool
	dead *roaring.Bitmap
}

func (s fileState) has(row uint32) bool { return s.live && (s.dead == nil || !s.dead.Contains(row)) }

func statesOf(r *run, v *version) []fileState {
	states := make([]fileState, len(r.Files))
	for i, f := range r.Files {
		states[i] = fileState{v.data[f.Path] != nil, v.dead[f.Path]}
	}
	return states
}

// finder looks keys up in ascending order, so that it reads each block of the index at most once.
type finder struct {
	cursors []*cursor
	states  [][]fileState
}

func (x *keyIndex) finder(v *version) (*finder, error) {
	f := new(finder)
	for _, r := range x.runs {
		c, err := r.open()
		if err != nil {
			_ = f.close()
			return nil, err
		}
		f.cursors, f.states = append(f.cursors, c), append(f.states, statesOf(r, v))
	}
	return f, nil
}

// find adds rows with the key to found, up to the given number.
func (f *finder) find(k key, most int, found positions) {
	for i, c := range f.cursors {
		for c.seek(k); most > 0 && c.valid && c.entry.key == k; c.advance() {
			if f.states[i][c.entry.file].has(c.entry.row) {
				found.add(c.Files[c.entry.file].Path, c.entry.row)
				most--
			}
		}
	}
}

// close returns an error if any lookup may have missed a row.
func (f *finder) close() (err error) {
	for _, c := range f.cursors {
		c.file.Close()
		err = cmp.Or(err, c.err)
	}
	return err
}
