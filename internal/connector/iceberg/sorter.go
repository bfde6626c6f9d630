package iceberg

import (
	"cmp"
	"container/heap"
	"context"
	"os"
	"slices"
)

// mostSpills is how many sorted files are merged at once.
const mostSpills = 128

// sorter sorts any number of entries within a limit of memory.
type sorter struct {
	dir     string
	most    int
	entries []entry
	spills  []*run
}

func newSorter(dir string, memory int64) *sorter {
	return &sorter{dir: dir, most: max(blockEntries, int(memory/changeWidth))}
}

func (s *sorter) add(ctx context.Context, e entry) error {
	if len(s.entries) == cap(s.entries) { // append's own steps would leave four times as much garbage
		s.entries = append(make([]entry, 0, min(s.most, max(blockEntries, 4*cap(s.entries)))), s.entries...)
	}
	if s.entries = append(s.entries, e); len(s.entries) < s.most {
		return nil
	}
	return s.spill(ctx)
}

func (s *sorter) spill(ctx context.Context) error {
	out, err := newRunWriter(s.dir, changeWidth)
	if err != nil {
		return err
	}
	defer out.discard()
	if len(s.spills) == mostSpills {
		if err := mergeRuns(ctx, s.spills, func(_ int, e entry) { out.add(e) }); err != nil {
			return err
		}
		s.close()
		return cmp.Or(s.keep(out), s.spill(ctx))
	}
	slices.SortFunc(s.entries, entry.compare)
	for _, e := range s.entries {
		out.add(e)
	}
	s.entries = s.entries[:0]
	return cmp.Or(s.keep(out), ctx.Err())
}

func (s *sorter) keep(out *runWriter) error {
	spilled, err := out.finish(nil, nil)
	if err == nil {
		s.spills = append(s.spills, spilled)
	}
	return err
}

// each visits all entries in order.
func (s *sorter) each(ctx context.Context, visit func(entry)) error {
	if s.spills == nil {
		slices.SortFunc(s.entries, entry.compare)
		for _, e := range s.entries {
			visit(e)
		}
		return nil
	}
	if err := s.spill(ctx); err != nil {
		return err
	}
	s.entries = nil
	return mergeRuns(ctx, s.spills, func(_ int, e entry) { visit(e) })
}

func (s *sorter) close() {
	for _, spilled := range s.spills {
		os.Remove(spilled.path)
	}
	s.spills = nil
}

// mergeRuns visits the entries of all runs in order, each with the place of its run.
func mergeRuns(ctx context.Context, runs []*run, visit func(run int, e entry)) error {
	var heads cursorHeap
	for i, r := range runs {
		c, err := r.open()
		if err != nil {
			return err
		}
		defer c.file.Close()
		if c.advance() {
			heads = append(heads, placedCursor{c, i})
		} else if c.err != nil {
			return c.err
		}
	}
	heap.Init(&heads)
	for n := 0; len(heads) > 0; n++ {
		if n%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		visit(heads[0].place, heads[0].entry)
		if first := heads[0]; first.advance() {
			heap.Fix(&heads, 0)
		} else if heap.Pop(&heads); first.err != nil {
			return first.err
		}
	}
	return nil
}

type placedCursor struct {
	*cursor
	place int
}

type cursorHeap []placedCursor

func (h *cursorHeap) Len() int           { return len(*h) }
func (h *cursorHeap) Less(i, j int) bool { return (*h)[i].entry.compare((*h)[j].entry) < 0 }
func (h *cursorHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursorHeap) Push(x any)         { *h = append(*h, x.(placedCursor)) }

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
