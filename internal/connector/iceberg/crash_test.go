package iceberg

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// startWithRow returns a run that has a checkpoint, and has imported one row.
func startWithRow(t *testing.T, folder string, source *record.Table, row ...record.Value) process {
	p := start(t, "iceberg:"+folder, t.TempDir())
	must(t, p.Save(t.Context(), connector.Update{Head: &connector.Head{}}))
	must(t, p.Create(t.Context(), source, nil, false))
	must(t, p.Import(t.Context(), connector.Rows{Table: source, Rows: []record.Row{row}}))
	return p
}

// A catalog's RENAME leaves the table's files where they are, and the next table of that name may get the same location.
func TestASweepLeavesTheFilesOfARenamedTable(t *testing.T) {
	t.Parallel()
	ctx, folder, source := t.Context(), t.TempDir(), pairs(true)
	startWithRow(t, folder, source, record.String("kept"), record.Int(1))
	versions, _ := filepath.Glob(folder + "/t/metadata/v*")
	for _, path := range versions {
		must(t, os.Remove(path))
	}
	files, _ := filepath.Glob(folder + "/t/*/*")
	if len(files) < 3 {
		t.Fatalf("the table has only %q", files)
	}

	p := startWithRow(t, folder, source, record.String("new"), record.Int(2))
	handle := p.lake.table(source.TableName)
	must(t, handle.sweep(ctx, handle.current.Load(), p.lake.store.owned().epoch, time.Now().Add(2*time.Hour)))
	for _, path := range files {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

func TestADeadRunsLateAlterIsNotAppliedTwice(t *testing.T) {
	t.Parallel()
	ctx, folder, source := t.Context(), t.TempDir(), pairs(true)
	source.Columns = append(source.Columns, record.Column{Name: "m", Type: record.TypeInt, Native: "int"})
	swap := &record.DDL{Kind: record.AlterTable, Changes: []record.TableChange{{Before: source, After: source, Lineage: []int{0, 2, 1}}}}
	dead := startWithRow(t, folder, source, record.String("a"), record.Int(1), record.Int(2))
	dead.faults.fault.Store(lateCommit)
	dead.faults.countdown.Store(1)
	if dead.Apply(ctx, swap) == nil {
		t.Fatal("the commit did not fail")
	}

	p := start(t, "iceberg:"+folder, t.TempDir())
	_, err := p.Fingerprint(ctx, swap.Names())
	must(t, err)
	must(t, dead.faults.late())
	if _, reloads := errors.AsType[*connector.RecopyError](p.Apply(ctx, swap)); !reloads {
		t.Error("the table is not imported again")
	}
	if got := fmt.Sprint(p.read(t, source.TableName)); got != `[["a" 2 1]]` {
		t.Errorf("got %s", got)
	}
}

// The new task may keep the table's rows, which the reload had not replaced yet.
func TestAResetAtTheStartOfAReloadLeavesTheOldRowsWhole(t *testing.T) {
	t.Parallel()
	ctx, folder, before, after := t.Context(), t.TempDir(), pairs(true), pairs(true)
	after.Columns = after.Columns[:1]
	dead := startWithRow(t, folder, before, record.String("old"), record.Int(1))
	must(t, dead.Drop(connector.WithReimport(ctx, true), before.TableName))
	must(t, dead.Forget(ctx))
	p := startWithRow(t, folder, after, record.String("new"))
	if got := fmt.Sprint(p.read(t, after.TableName)); got != `[["new" NULL] ["old" 1]]` {
		t.Errorf("got %s", got)
	}
}

func TestAFlushIntoATableThatIsGoneIsALostFlush(t *testing.T) {
	t.Parallel()
	ctx, folder, source := t.Context(), t.TempDir(), pairs(true)
	p := startWithRow(t, folder, source, record.String("a"), record.Int(1))
	must(t, os.RemoveAll(folder+"/t"))
	if p.Import(ctx, connector.Rows{Table: source, Rows: []record.Row{{record.String("b"), record.Int(2)}}}) == nil {
		t.Fatal("the flush did not fail")
	}
	if _, err := p.Acquire(ctx, 0); err == nil || !strings.Contains(err.Error(), "table t is gone") || !strings.Contains(err.Error(), "sink.onLostFlush") {
		t.Fatalf("got %v", err)
	}

	values := settings.Defaults()
	values.RewriteLostFlush = true
	config := p.lake.SinkConfig
	config.Settings = settings.NewLive(values)
	next, err := Open(ctx, config)
	must(t, err)
	defer next.Close()
	_, err = next.Acquire(ctx, 0)
	must(t, err)
}
