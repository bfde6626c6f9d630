package parquet

import (
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

var (
	orders     = record.TableName{DB: "shop", Name: "orders"}
	idColumn   = record.Column{Name: "id", Type: record.TypeInt, Native: "bigint"}
	textColumn = record.Column{Name: "p", Type: record.TypeText, Charset: "utf8mb4"}

	plain       = &warehousesink.Layout{Source: orders, Columns: []record.Column{idColumn, textColumn}}
	partitioned = &warehousesink.Layout{Source: orders, Columns: plain.Columns, Partition: []warehousesink.Field{{Name: "p", Column: 1}}}
)

// rig is one process's view of a folder.
type rig struct {
	*target
	t *testing.T
}

func configFor(url, task string) connector.SinkConfig {
	return connector.SinkConfig{URL: url, Env: connector.Env{
		Task: task, Settings: settings.NewLive(settings.Defaults()), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler),
	}}
}

func openRig(t *testing.T, root, task string) *rig {
	t.Helper()
	target, err := newTarget(t.Context(), configFor("parquet:"+root, task))
	must(t, err)
	t.Cleanup(func() { target.Close() })
	return &rig{target, t}
}

// newRig returns the owner of a task in a new folder.
func newRig(t *testing.T) *rig {
	t.Helper()
	r := openRig(t, filepath.Join(t.TempDir(), "lake"), "task")
	r.acquire()
	return r
}

func (r *rig) successor() *rig {
	r.t.Helper()
	next := openRig(r.t, r.root, r.Task)
	next.acquire()
	return next
}

func (r *rig) acquire() int64 {
	r.t.Helper()
	epoch, err := r.store.Acquire(r.t.Context(), 0)
	must(r.t, err)
	return epoch
}

func (r *rig) table(layout *warehousesink.Layout) warehousesink.Table {
	r.t.Helper()
	table, err := r.Open(r.t.Context(), layout)
	must(r.t, err)
	return table
}

func partOf(partition []warehousesink.Value, rows ...record.Row) *warehousesink.Part {
	return &warehousesink.Part{Partition: partition, Count: len(rows), Memory: 1 << 20, Rows: func(yield func(record.Row, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}}
}

func (r *rig) stage(table warehousesink.Table, partition []warehousesink.Value, rows ...record.Row) string {
	r.t.Helper()
	for _, row := range rows {
		must(r.t, table.Vet(row, partition))
	}
	ticket, err := table.Stage(r.t.Context(), partOf(partition, rows...))
	must(r.t, err)
	return ticket
}

func (r *rig) publish(tickets ...string) {
	r.t.Helper()
	must(r.t, r.Publish(r.t.Context(), tickets))
}

// query runs SQL in which FILES stands for the glob of every table's files.
func (r *rig) query(sql string) []map[string]any {
	r.t.Helper()
	return testserver.DuckDB(r.t, strings.ReplaceAll(sql, "FILES", "'"+r.root+"/**/*.parquet'"))
}

func (r *rig) expectIDs(want string) {
	r.t.Helper()
	equal(r.t, "ids", fmt.Sprint(r.query("SELECT string_agg(id::VARCHAR, ',' ORDER BY id) AS ids FROM read_parquet(FILES)")[0]["ids"]), want)
}

func rowOf(id int) record.Row { return record.Row{record.Int(int64(id)), record.String("x")} }

func filesIn(t *testing.T, folder string) (paths []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// expectProblem wants an error for an operator, with a fix and the given words.
func expectProblem(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || fault.IsTransient(err) || fault.From("", err).Fix == "" ||
		slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Errorf("got %v, want a problem with a fix and %q", err, words)
	}
}
