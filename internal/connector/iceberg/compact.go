package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

const (
	// targetBytes is the size of a compacted file, and about the most that one compaction writes.
	targetBytes = 128 << 20
	targetRows  = 1 << 30
	// A partition may have mostSmallFiles below half of targetBytes. Files below tinyBytes are cheap enough to join any merge.
	mostSmallFiles = 6
	tinyBytes      = 1 << 20
)

// tolerance says how many dead rows a file may have.
type tolerance func(dead, rows int64) bool

var (
	// While changes flow, a rewrite must be worth its cost. Afterwards, all that counts is the readers' time.
	whileBusy tolerance = func(dead, rows int64) bool { return dead < max(rows/10, 1000) }
	whenQuiet tolerance = func(dead, rows int64) bool { return dead <= rows/100 }
	noDeletes tolerance = func(dead, _ int64) bool { return dead == 0 }
)

func (v *version) liveBytes(f *file) int64 {
	return int64(float64(f.bytes) * float64(f.rows-v.dead.count(f.path)) / float64(max(1, f.rows)))
}

// planCompaction returns the groups of files that the next compaction turns into one file each. The cheapest come first.
func (v *version) planCompaction(tolerates tolerance) (groups [][]*file) {
	partitions := map[string][]*file{}
	for _, f := range v.data {
		name := fmt.Sprintf("%d %#v", f.spec, f.partition)
		partitions[name] = append(partitions[name], f)
	}
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		groups = append(groups, v.planPartition(partitions[name], tolerates)...)
	}
	size := func(group []*file) (bytes int64) {
		for _, f := range group {
			bytes += v.liveBytes(f)
		}
		return bytes
	}
	slices.SortStableFunc(groups, func(a, b []*file) int { return cmp.Compare(size(a), size(b)) })
	var bytes int64
	for i, group := range groups {
		if bytes += size(group); i > 0 && (bytes > targetBytes || i == largeManifest) {
			return groups[:i]
		}
	}
	return groups
}

func (v *version) planPartition(files []*file, tolerates tolerance) (groups [][]*file) {
	slices.SortFunc(files, func(a, b *file) int { return cmp.Compare(v.liveBytes(a), v.liveBytes(b)) })
	small, merged := 0, 0
	for small < len(files) && v.liveBytes(files[small]) < targetBytes/2 && files[small].rows < targetRows/2 {
		small++
	}
	if small > mostSmallFiles {
		merged = len(lowestTier(files[:small], small-mostSmallFiles+2, tinyBytes, v.liveBytes))
	}
	var bytes, rows int64
	for i, f := range files {
		if i >= merged && tolerates(v.dead.count(f.path), f.rows) {
			continue
		}
		if groups == nil || bytes+v.liveBytes(f) > targetBytes || rows+f.rows > targetRows {
			groups, bytes, rows = append(groups, nil), 0, 0
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
		bytes, rows = bytes+v.liveBytes(f), rows+f.rows
	}
	return slices.DeleteFunc(groups, func(group []*file) bool { return len(group) == 1 && v.dead.count(group[0].path) == 0 })
}

// compaction is files that have been rewritten, and wait for their commit.
type compaction struct {
	from    *version
	groups  [][]*file
	written []*file
	draft   *draft
}

// rewriteGroups writes a file for each group. Flushes go on meanwhile.
func (t *lakeTable) rewriteGroups(ctx context.Context, v *version, groups [][]*file) (*compaction, error) {
	work := &compaction{from: v, groups: groups, draft: &draft{table: t}}
	fields := v.schema.Fields()
	for _, group := range groups {
		written, err := work.draft.rewrite(ctx, v, group, v.dead, fields, storedColumns(fields))
		if err != nil {
			work.draft.release()
			return nil, t.explain("compact", err)
		}
		work.written = append(work.written, written)
	}
	return work, nil
}

// commit replaces each group by its file. It passes over a group that someone else has rewritten in the meantime.
func (work *compaction) commit(ctx context.Context) error {
	t := work.draft.table
	var files, bytes int64
	_, err := t.update(ctx, "compact", func(c *change) error {
		c.compacts, files, bytes = true, 0, 0
		doomed := positions{}
		for i, group := range work.groups {
			written := work.written[i]
			late, intact := lateDeletes(work.from, c.base, group)
			if !intact {
				continue
			}
			for _, f := range group {
				c.remove(f.path)
			}
			if err := c.addData(written); err != nil {
				return err
			}
			if !late.IsEmpty() {
				doomed[written.path] = late
			}
			files, bytes = files+int64(len(group)), bytes+written.bytes
		}
		if files == 0 {
			return errUnchanged
		}
		return c.deleteRows(ctx, doomed)
	})
	work.draft.inDoubt = err != nil
	work.draft.release()
	if err == nil {
		t.lake.Metrics.Upkeep.CompactedFiles.Add(files)
		t.lake.Metrics.Upkeep.CompactedBytes.Add(bytes)
	}
	return err
}

// lateDeletes returns the rows of a group's new file that were deleted between two versions. It returns false if the new file cannot
// stand for the group, because a file has left the table or a deleted row has come back.
func lateDeletes(from, now *version, group []*file) (late *roaring.Bitmap, intact bool) {
	late = roaring.New()
	var first uint32
	for _, f := range group {
		before, after := cmp.Or(from.dead[f.path], roaring.New()), cmp.Or(now.dead[f.path], roaring.New())
		if now.data[f.path] == nil || before.AndCardinality(after) != before.GetCardinality() {
			return nil, false
		}
		leftOut := uint32(0)
		for rows := after.Iterator(); rows.HasNext(); {
			if row := rows.Next(); before.Contains(row) {
				leftOut++
			} else {
				late.Add(first + row - leftOut)
			}
		}
		first += uint32(f.rows) - leftOut
	}
	return late, true
}
