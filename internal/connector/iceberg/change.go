package iceberg

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	// A manifest with fewer than smallManifest files is merged into the next one that a commit writes.
	smallManifest = 64
	largeManifest = 1000
)

// change is what one snapshot does to a table.
type change struct {
	table *lakeTable
	base  *version
	draft *draft

	// branch gets the snapshot. Turning from reloadBranch to the main branch ends the reload.
	branch              string
	schema              *ice.Schema
	spec                ice.PartitionSpec
	properties, summary ice.Properties
	// cleared leaves out all of the base's files. compacts says that the change leaves the rows as they are.
	cleared, compacts bool

	// mu guards the rest while files are written in parallel.
	mu sync.Mutex
	// added and entries have the new files and their descriptions, and removed the base's files that go, all by path.
	added   map[string]*file
	entries map[string]ice.DataFile
	removed map[string]bool
}

func newChange(t *lakeTable, base *version) *change {
	return &change{
		table: t, base: base, draft: &draft{table: t}, branch: base.branch, schema: base.schema, spec: base.spec,
		properties: ice.Properties{}, summary: ice.Properties{},
		added: map[string]*file{}, entries: map[string]ice.DataFile{}, removed: map[string]bool{},
	}
}

func (c *change) add(f *file, entry ice.DataFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.added[f.path], c.entries[f.path] = f, entry
}

// addData adds a data file, unless it has no rows.
func (c *change) addData(f *file) error {
	if f.rows == 0 {
		return nil
	}
	entry, err := describeData(c.base, c.schema, f)
	if err == nil {
		c.add(f, entry)
	}
	return err
}

// remove takes out a file of the base, or one that the change has added.
func (c *change) remove(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.added[path] == nil {
		c.removed[path] = true
	}
	delete(c.added, path)
	delete(c.entries, path)
}

func (c *change) commit(ctx context.Context) (*version, error) {
	t, base := c.table, c.base
	for path, f := range base.deletes {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(f.deletes)), func(target string) bool { return base.data[target] != nil && !c.removed[target] }) {
			c.removed[path] = true
		}
	}
	snapshot := newSnapshot(base.meta, c.branch, c.schema.ID, c.operation(), c.summarize())
	manifests, err := c.writeManifests(snapshot.SnapshotID)
	if err != nil {
		return nil, err
	}
	snapshot.ManifestList = c.draft.newPath(base, manifestListName(snapshot.SnapshotID))
	if err := writeManifestList(base.files, snapshot, manifests); err != nil {
		return nil, err
	}
	updates := append(c.shapeUpdates(), snapshotUpdates(snapshot, c.branch)...)
	if c.branch != base.branch && base.branch == reloadBranch {
		updates = append(updates, table.NewRemoveSnapshotRefUpdate(reloadBranch))
	}
	if !t.isKnownTo(base.meta) {
		c.properties[guestProperty+digest(t.lake.Task)] = t.lake.Task
	}
	if c.branch == table.MainBranch {
		c.noteHistory(snapshot)
	}
	if len(c.properties) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(c.properties))
	}
	if err := t.lake.store.confirm(ctx); err != nil {
		return nil, err
	}
	meta, err := t.lake.catalog.commit(ctx, t.id, base.meta, base.files, updates, snapshot)
	if err != nil {
		c.draft.inDoubt = !errors.Is(err, table.ErrCommitFailed)
		return nil, err
	}
	t.committedIn.Store(t.lake.store.owned().epoch)
	return t.adopt(ctx, meta, base.files, c.added)
}

// shapeUpdates adds the change's schema and spec to the table. They become the table's own only on the main branch.
func (c *change) shapeUpdates() (updates []table.Update) {
	meta := c.base.meta
	current := meta.CurrentSchema().ID
	use := func(schema int) {
		if schema != current {
			updates, current = append(updates, table.NewSetCurrentSchemaUpdate(schema)), schema
		}
	}
	if !slices.ContainsFunc(meta.Schemas(), func(s *ice.Schema) bool { return s.ID == c.schema.ID }) {
		updates = append(updates, table.NewAddSchemaUpdate(c.schema))
	}
	if meta.PartitionSpecByID(c.spec.ID()) == nil {
		use(c.schema.ID) // a new spec is checked against the current schema
		updates = append(updates, table.NewAddPartitionSpecUpdate(&c.spec, false))
	}
	if c.branch != table.MainBranch {
		use(meta.CurrentSchema().ID)
		return updates
	}
	use(c.schema.ID)
	if c.spec.ID() != meta.DefaultPartitionSpec() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(c.spec.ID()))
	}
	return updates
}

func (c *change) operation() table.Operation {
	var addsRows, addsDeletes bool
	for _, f := range c.added {
		addsRows, addsDeletes = addsRows || f.deletes == nil, addsDeletes || f.deletes != nil
	}
	switch {
	case c.compacts:
		return table.OpReplace
	case c.cleared:
		return table.OpDelete
	case c.branch != c.base.branch:
		return table.OpOverwrite
	case !addsDeletes && len(c.removed) == 0:
		return table.OpAppend
	case addsRows:
		return table.OpOverwrite
	default:
		return table.OpDelete
	}
}

// summarize adds the counts that engines plan by to the change's summary.
func (c *change) summarize() ice.Properties {
	counts := map[string]int64{
		"total-data-files": 0, "total-records": 0, "total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0, "total-files-size": 0,
	}
	count := func(prefix string, f *file) {
		files, rows := "-data-files", "-records"
		if f.deletes != nil {
			files, rows = "-delete-files", "-position-deletes"
		}
		counts[prefix+"-files-size"] += f.bytes
		if prefix == "removed" && f.deletes == nil {
			prefix = "deleted"
		}
		counts[prefix+files]++
		counts[prefix+rows] += f.rows
	}
	for _, f := range c.added {
		count("added", f)
		count("total", f)
	}
	for _, m := range c.base.manifests {
		for _, f := range m.files {
			if c.cleared || c.removed[f.path] {
				count("removed", f)
			} else {
				count("total", f)
			}
		}
	}
	for name, n := range counts {
		c.summary[name] = strconv.FormatInt(n, 10)
	}
	if c.branch == reloadBranch {
		c.summary[specKey] = strconv.Itoa(c.spec.ID())
	}
	return c.summary
}

// manifestKind is what all files of a manifest have in common.
type manifestKind struct {
	spec    int
	content ice.ManifestContent
}

// writeManifests returns the manifests of the new snapshot. It keeps those of the base that it need not touch.
func (c *change) writeManifests(snapshotID int64) (list []ice.ManifestFile, err error) {
	if c.cleared {
		return nil, nil
	}
	entries := map[manifestKind][]ice.ManifestEntry{}
	for path, f := range c.added {
		kind := manifestKind{f.spec, ice.ManifestContentData}
		if f.deletes != nil {
			kind.content = ice.ManifestContentDeletes
		}
		entries[kind] = append(entries[kind], ice.NewManifestEntry(ice.EntryStatusADDED, &snapshotID, nil, nil, c.entries[path]))
	}
	write := func(kind manifestKind) error {
		for some := range slices.Chunk(entries[kind], largeManifest) {
			written, err := c.writeManifest(snapshotID, kind, some)
			if err != nil {
				return err
			}
			list = append(list, written)
		}
		entries[kind] = nil
		return nil
	}
	for _, m := range c.base.manifests {
		kind := manifestKind{int(m.PartitionSpecID()), m.ManifestContent()}
		touched := slices.ContainsFunc(m.files, func(f *file) bool { return c.removed[f.path] })
		switch {
		case len(m.files) == 0:
			continue
		case !touched && (len(m.files) >= smallManifest || entries[kind] == nil):
			list = append(list, m.ManifestFile)
			continue
		}
		for entry, err := range m.Entries(c.base.files, true) {
			if err != nil {
				return nil, err
			}
			entries[kind] = append(entries[kind], entry)
		}
		if len(entries[kind]) >= largeManifest { // so that memory does not grow with the table
			if err := write(kind); err != nil {
				return nil, err
			}
		}
	}
	for kind := range entries {
		if err := write(kind); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (c *change) writeManifest(snapshotID int64, kind manifestKind, entries []ice.ManifestEntry) (ice.ManifestFile, error) {
	var content bytes.Buffer
	out, err := ice.NewManifestWriter(formatVersion, &content, *c.base.meta.PartitionSpecByID(kind.spec), c.schema, snapshotID,
		ice.WithManifestWriterContent(kind.content))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		switch path := entry.DataFile().FilePath(); {
		case c.added[path] != nil:
			err = out.Add(entry)
		case c.removed[path]:
			err = out.Delete(entry)
		default:
			err = out.Existing(entry)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	path := c.draft.newPath(c.base, manifestName)
	if err := c.base.files.WriteFile(path, content.Bytes()); err != nil {
		return nil, err
	}
	return out.ToManifestFile(path, int64(content.Len()))
}
