package iceberg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// faultyCatalog fails the commit at which its countdown ends: before it, after it, or with a conflict.
type faultyCatalog struct {
	tableCatalog
	countdown, fault atomic.Int64
	// late carries out the commit that has met the fault lateCommit.
	late func() error
}

const lateCommit = 3

func (c *faultyCatalog) CommitTable(ctx context.Context, id table.Identifier, needs []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	if c.countdown.Add(-1) != 0 {
		return c.tableCatalog.CommitTable(ctx, id, needs, updates)
	}
	switch c.fault.Load() {
	case 0:
		return nil, "", table.ErrCommitFailed
	case 1:
		_, _, _ = c.tableCatalog.CommitTable(ctx, id, needs, updates)
	case lateCommit:
		c.late = func() error {
			_, _, err := c.tableCatalog.CommitTable(ctx, id, needs, updates)
			return err
		}
	}
	return nil, "", errors.New("the connection broke")
}

// process is one run of a task, whose upkeep the test drives.
type process struct {
	connector.Sink
	lake   *lake
	faults *faultyCatalog
}

func start(t *testing.T, url, state string, by ...connector.PartitionField) process {
	config := connector.SinkConfig{URL: url, SpoolDir: state, Warehouse: connector.WarehouseOptions{PartitionBy: by}, Env: connector.Env{
		Task: "task", Settings: settings.NewLive(settings.Defaults()), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler),
	}}
	catalog, parsed, err := openCatalog(t.Context(), config)
	must(t, err)
	chosen, err := parseOptions("sink", parsed)
	must(t, err)
	p := process{lake: newLake(config, catalog, chosen), faults: &faultyCatalog{tableCatalog: catalog.tableCatalog}}
	catalog.tableCatalog = p.faults
	p.Sink, err = p.lake.sink()
	must(t, err)
	t.Cleanup(func() { p.Close() })
	_, err = p.Acquire(t.Context(), 0)
	must(t, err)
	p.lake.stopUpkeep(0)
	return p
}

// read returns the rows that a reader of the main branch sees.
func (p process) read(t *testing.T, name record.TableName) (rows []string) {
	v, err := newLake(p.lake.SinkConfig, p.lake.catalog, p.lake.options).table(name).load(t.Context())
	must(t, err)
	for row, err := range v.rows(t.Context(), v.schema.Fields()) {
		must(t, err)
		rows = append(rows, fmt.Sprint(row))
	}
	slices.Sort(rows)
	return rows
}

func pairs(keyed bool) *record.Table {
	source := &record.Table{TableName: record.TableName{DB: "shop", Name: "t"}, Columns: []record.Column{
		{Name: "id", Type: record.TypeText, Charset: "utf8mb4"}, {Name: "n", Type: record.TypeInt, Native: "int"},
	}}
	if keyed {
		source.Indexes = []record.Index{{Primary: true, Unique: true, Parts: []record.IndexPart{{Column: "id"}}}}
	}
	return source
}

func TestRowsSurviveCrashesFaultsAndUpkeep(t *testing.T) {
	for seed := range 4 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			ctx, rng, state, source := t.Context(), rand.New(rand.NewPCG(uint64(seed), 1)), t.TempDir(), pairs(seed != 1)
			url := "iceberg:" + t.TempDir() + map[int]string{2: "?deletes=copy-on-write"}[seed]
			by := map[int][]connector.PartitionField{3: {{Name: "n", Column: "n"}}}[seed]
			p := start(t, url, state, by...)
			must(t, p.Create(ctx, source, nil, false))
			must(t, p.Save(ctx, connector.Update{Head: &connector.Head{}}))
			var model []record.Row
			var compacting *compaction
			for step := uint64(1); step <= 30; step++ {
				next, buffer := slices.Clone(model), p.Buffered.NewBuffer()
				write := &connector.Write{Buffer: buffer}
				for range 12 {
					row := record.Row{record.String(fmt.Sprintf("%c%0*d", "aA"[rng.IntN(2)], rng.IntN(2)*20, rng.IntN(12))), record.Int(rng.Int64N(3))}
					change := record.Change{Table: source, Op: record.Insert, After: row}
					if i := slices.IndexFunc(next, func(r record.Row) bool { return r[0] == row[0] }); i >= 0 && (seed != 1 || rng.IntN(2) == 0) {
						change.Op, change.Before = record.Update, next[i]
						if next = slices.Delete(next, i, i+1); rng.IntN(3) == 0 {
							change.Op, change.After = record.Delete, nil
						}
					}
					if write.Changes = append(write.Changes, change); change.After != nil {
						next = append(next, row)
					}
				}
				must(t, p.Write(ctx, write))
				p.faults.countdown.Store(rng.Int64N(7))
				p.faults.fault.Store(rng.Int64N(3))
				head := &connector.Head{Position: record.Position{Next: record.Offset{Txn: step}}}
				err := p.Save(ctx, connector.Update{Head: head, Buffer: buffer})
				p.faults.countdown.Store(0)
				if buffer.Release(); err != nil || rng.IntN(8) == 0 {
					if runs, _ := filepath.Glob(state + "/key-index/*/*"); runs != nil && rng.IntN(2) == 0 {
						f, _ := os.OpenFile(runs[0], os.O_WRONLY, 0)
						_, err := f.WriteAt([]byte("damage"), 0)
						must(t, errors.Join(err, f.Close()))
					}
					old := p
					p, compacting = start(t, url, state, by...), nil
					if err := old.Empty(ctx, source.TableName); !errors.Is(err, connector.ErrFenced) {
						t.Fatalf("an old owner got %v", err)
					}
				}
				checkpoint, err := p.Load(ctx)
				if must(t, err); checkpoint.Position.Next.Txn == step {
					model = next
				}
				handle := p.lake.table(source.TableName)
				v, err := handle.load(ctx)
				if must(t, err); compacting != nil { // a flush has come in between
					must(t, compacting.commit(ctx))
					compacting = nil
				} else if rng.IntN(3) == 0 {
					compacting, err = handle.rewriteGroups(ctx, v, v.planCompaction(noDeletes))
					must(t, err)
				}
				if step%5 == 0 {
					must(t, handle.sweep(ctx, v, p.lake.store.owned().epoch, time.Now().Add(2*time.Hour)))
				}
				var want []string
				for _, row := range model {
					want = append(want, fmt.Sprint(row))
				}
				if slices.Sort(want); !slices.Equal(p.read(t, source.TableName), want) {
					t.Fatalf("step %d: got %v, want %v", step, p.read(t, source.TableName), want)
				}
			}
		})
	}
}

func TestReadersSeeAReloadAsOneSnapshot(t *testing.T) {
	ctx, before, after := t.Context(), pairs(true), pairs(true)
	after.Columns[1] = record.Column{Name: "n", Type: record.TypeText, Charset: "utf8mb4"}
	p := start(t, "iceberg:"+t.TempDir(), t.TempDir(), connector.PartitionField{Name: "n", Column: "n"})
	must(t, p.Create(ctx, before, nil, false))
	must(t, p.Import(ctx, connector.Rows{Table: before, Rows: []record.Row{{record.String("old"), record.Int(1)}}}))
	must(t, p.Drop(connector.WithReimport(ctx, true), before.TableName))
	must(t, p.Create(ctx, after, nil, false))
	for range 2 { // as when a chunk is read again
		must(t, p.Import(ctx, connector.Rows{Table: after, Rows: []record.Row{{record.String("new"), record.String("x")}}}))
	}
	during := p.read(t, after.TableName)
	must(t, p.Finish(ctx, after))
	if got := fmt.Sprint(during, p.read(t, after.TableName)); got != `[["old" 1]] [["new" "x"]]` {
		t.Errorf("got %s", got)
	}
}

func TestEveryTypeHasASpelling(t *testing.T) {
	for _, logical := range record.Types {
		typ, _ := typeOf(&record.Column{Type: logical, Length: 20})
		if again, _ := typeOf(logicalColumn(typ)); nodeOf(typ) == nil || !again.Equals(typ) {
			t.Errorf("%s is %s, which reads back as %s", logical, typ, again)
		}
	}
}
