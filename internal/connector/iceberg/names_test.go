package iceberg

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestASweepRemovesOnlyTheTasksOwnOrphans(t *testing.T) {
	ctx, source := t.Context(), pairs(true)
	p := start(t, "iceberg:"+t.TempDir(), t.TempDir())
	must(t, p.Create(ctx, source, nil, false))
	handle, epoch := p.lake.table(source.TableName), p.lake.store.owned().epoch
	v, err := handle.load(ctx)
	must(t, err)
	task := ownerOf(p.lake.Key(), v.meta)
	// These are names that Iceberg's Java library gives.
	stays := map[string]bool{
		"data/00000-0-" + uuid.NewString() + "-0-00001.parquet": true,
		"metadata/" + uuid.NewString() + "-m0.avro":             true,
		"metadata/snap-7-1-" + uuid.NewString() + ".avro":       true,
	}
	for _, name := range []fileName{dataName, deletesName, keysName, manifestName, manifestListName(7)} {
		stays[name.generate(task, epoch)] = false
		stays[name.generate(task, epoch)+".bak"] = true
		stays[name.generate(task, epoch+1)] = true
		stays[name.generate(ownerOf("another task", v.meta), epoch)] = true
		stays["backup/"+name.generate(task, epoch)] = true
	}
	for name := range stays {
		must(t, os.MkdirAll(filepath.Dir(v.pathIn(name)), 0o700))
		must(t, os.WriteFile(v.pathIn(name), nil, 0o600))
	}
	must(t, handle.sweep(ctx, v, epoch, time.Now()))
	for name, want := range stays {
		if _, err := os.Stat(v.pathIn(name)); (err == nil) != want {
			t.Errorf("%s should stay: %v; got %v", name, want, err)
		}
	}
}
