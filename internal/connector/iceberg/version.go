package iceberg

import (
	"context"
	"math"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/fault"
)

// specKey in the summary of a reload's snapshot names its partition spec, since a branch has none of its own.
const specKey = "millrace.spec-id"

// version is a table at one moment, on the branch that the task writes. It is immutable.
type version struct {
	meta   table.Metadata
	files  storage
	branch string
	schema *ice.Schema
	spec   ice.PartitionSpec
	// snapshot is nil before the table's first commit.
	snapshot *table.Snapshot

	manifests []*manifest
	// data and deletes have the data files and the delete files, by path.
	data, deletes map[string]*file
	dead          positions
}

// positions has some rows of each data file, by the file's path.
type positions map[string]*roaring.Bitmap

func (p positions) add(path string, row uint32) {
	if p[path] == nil {
		p[path] = roaring.New()
	}
	p[path].Add(row)
}

func (p positions) count(path string) int64 {
	if p[path] == nil {
		return 0
	}
	return int64(p[path].GetCardinality())
}

type manifest struct {
	ice.ManifestFile
	files []*file
}

// file is a data file or a delete file. It leaves out the statistics, which would take far more memory.
type file struct {
	path        string
	rows, bytes int64
	spec        int
	partition   map[int]any
	// deletes is nil for a data file.
	deletes positions
}

func (v *version) state() string { return v.meta.Properties()[stateProperty] }

func (v *version) liveRows() (rows int64) {
	for path, f := range v.data {
		rows += f.rows - v.dead.count(path)
	}
	return rows
}

// adopt makes meta the table's current version. It reads only the manifests and delete files that are new to it, and are not among
// those just written.
func (t *lakeTable) adopt(ctx context.Context, meta table.Metadata, files storage, written map[string]*file) (*version, error) {
	if err := t.checkWritable(meta); err != nil {
		return nil, err
	}
	v := &version{
		meta: meta, files: files, branch: table.MainBranch, schema: meta.CurrentSchema(), spec: meta.PartitionSpec(), snapshot: meta.CurrentSnapshot(),
	}
	if reload, life := meta.SnapshotByName(reloadBranch), t.lake.store.owned().life; reload != nil && life != "" && meta.Properties()[reloadProperty] == life {
		v.enterReload(reload)
	}
	last := t.current.Load()
	if last == nil {
		last = &version{}
	}
	if v.snapshot != nil && last.snapshot != nil && v.snapshot.ManifestList == last.snapshot.ManifestList {
		v.manifests, v.data, v.deletes, v.dead = last.manifests, last.data, last.deletes, last.dead
	} else if err := t.readFiles(ctx, v, last, written); err != nil {
		return nil, err
	}
	t.current.Store(v)
	return v, nil
}

func (v *version) enterReload(snapshot *table.Snapshot) {
	v.branch, v.snapshot = reloadBranch, snapshot
	for _, schema := range v.meta.Schemas() {
		if snapshot.SchemaID != nil && schema.ID == *snapshot.SchemaID {
			v.schema = schema
		}
	}
	if id, err := strconv.Atoi(snapshot.Summary.Properties[specKey]); err == nil && v.meta.PartitionSpecByID(id) != nil {
		v.spec = *v.meta.PartitionSpecByID(id)
	}
}

func (t *lakeTable) readFiles(ctx context.Context, v, last *version, written map[string]*file) error {
	v.data, v.deletes, v.dead = map[string]*file{}, map[string]*file{}, positions{}
	if v.snapshot == nil {
		return nil
	}
	list, err := v.snapshot.Manifests(v.files)
	if err != nil {
		return err
	}
	known := map[string][]*file{}
	for _, m := range last.manifests {
		known[m.FilePath()] = m.files
	}
	for _, listed := range list {
		files, read := known[listed.FilePath()]
		if !read {
			if files, err = t.readManifest(ctx, v.files, listed, last.data, last.deletes, written); err != nil {
				return err
			}
		}
		v.manifests = append(v.manifests, &manifest{listed, files})
		for _, f := range files {
			if f.deletes == nil {
				v.data[f.path] = f
			} else {
				v.deletes[f.path] = f
			}
			for target, rows := range f.deletes {
				if v.dead[target] != nil {
					rows = roaring.Or(rows, v.dead[target])
				}
				v.dead[target] = rows
			}
		}
	}
	return nil
}

func (t *lakeTable) readManifest(ctx context.Context, store storage, listed ice.ManifestFile, known ...map[string]*file) (files []*file, err error) {
entries:
	for entry, err := range listed.Entries(store, true) {
		if err != nil {
			return nil, err
		}
		described := entry.DataFile()
		for _, byPath := range known {
			if f := byPath[described.FilePath()]; f != nil {
				files = append(files, f)
				continue entries
			}
		}
		if described.ContentType() == ice.EntryContentEqDeletes || described.FileFormat() != ice.ParquetFile || described.Count() >= math.MaxUint32 {
			return nil, fault.New(t.lake.catalog.where, "another engine has added %s to table %s, and millrace reads only Parquet "+
				"files with rows or position deletes", described.FilePath(), t.name).WithFix("have that engine rewrite the table's files as Parquet data files")
		}
		f := &file{
			path: described.FilePath(), rows: described.Count(), bytes: described.FileSizeBytes(),
			spec: int(listed.PartitionSpecID()), partition: described.Partition(),
		}
		if described.ContentType() == ice.EntryContentPosDeletes {
			if f.deletes, err = readDeletes(ctx, store, f); err != nil {
				return nil, err
			}
		}
		files = append(files, f)
	}
	return files, ctx.Err()
}
