package maxcompute

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/connector/sqlite"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
)

// A removal whose end the client has not seen must not run after newer rows were written.
func TestNoRemovalRunsLate(t *testing.T) {
	t.Parallel()
	tables := map[string]struct{ partitioned, delta, dropped bool }{
		"ordinary": {}, "partitioned": {partitioned: true},
		"delta": {delta: true}, "partitioned delta": {partitioned: true, delta: true}, "dropped delta": {delta: true, dropped: true},
	}
	abandon := func(r *rig, remove func(*rig) error) {
		r.server.Inject(double.Poll, double.Denied)
		says(r.t, remove(r), "NoPermission")
	}
	takeOver := func(r *rig) *rig {
		next, err := dial(r.t, r.server.URL(), nil)
		must(r.t, err)
		must(r.t, next.Sweep(r.t.Context()))
		return &rig{next, r.t, r.server}
	}
	// Each mishap leaves a statement in the service, and returns the run that goes on.
	mishaps := map[string]func(*rig, func(*rig) error) *rig{
		"the runs die": func(r *rig, remove func(*rig) error) *rig {
			other := takeOver(r)
			abandon(r, remove)
			abandon(other, remove)
			return takeOver(r)
		},
		"the statement is suspended": func(r *rig, remove func(*rig) error) *rig {
			abandon(r, remove)
			r.server.SuspendQueued()
			return takeOver(r)
		},
		"the account may list only its own": func(r *rig, remove func(*rig) error) *rig {
			abandon(r, remove)
			r.server.Inject(double.ListInstances, double.Denied)
			return takeOver(r)
		},
		"the run gives up": func(r *rig, remove func(*rig) error) *rig {
			abandon(r, remove)
			return r
		},
		"the statement is on its way": func(r *rig, remove func(*rig) error) *rig {
			r.server.Inject(double.Submit, double.Late, double.Fault{Status: http.StatusConflict, Code: "Conflict"})
			must(r.t, remove(r))
			return r
		},
		"the run gives up while the statement is on its way": func(r *rig, remove func(*rig) error) *rig {
			r.server.Inject(double.Submit, double.Late, double.Denied)
			says(r.t, remove(r), "NoPermission")
			must(r.t, remove(r))
			return r
		},
		"the reply is lost": func(r *rig, remove func(*rig) error) *rig {
			r.server.Inject(double.Submit, double.LostReply)
			must(r.t, remove(r))
			return r
		},
	}
	for kind, table := range tables {
		for name, mishap := range mishaps {
			t.Run(kind+"/"+name, func(t *testing.T) {
				r, layout := newRig(t), layoutOf("item", idColumn, textColumn)
				r.server.StartEndlessJob("millrace_removal_report")
				var partition []warehousesink.Value
				if table.partitioned {
					layout, partition = byNote(), []warehousesink.Value{{Text: "a"}}
				}
				part := func(id int64) *warehousesink.Part {
					row := record.Row{record.Int(id), record.String("a")}
					if table.delta {
						row = append(row, upserted)
					}
					return partOf(partition, row)
				}
				if table.delta {
					layout.CurrentRows, layout.Key = true, []int{0}
				}
				r.write(r.open(layout), part(9))
				r = mishap(r, func(r *rig) error {
					if table.dropped {
						return r.client.DropTable(t.Context(), "item")
					}
					return r.Clear(t.Context(), layout.Source)
				})
				r.write(r.open(layout), part(0))
				r.server.DeliverLate()
				equal(t, r.server.RunQueued(), 0)
				r.expectOnce(1)
			})
		}
	}
}

// The service registers the dead run's statement only after the next run has listed the instances, and has written rows.
func TestADeadRunsRemovalThatArrivesLateDoesNothing(t *testing.T) {
	t.Parallel()
	for _, next := range []string{"repeats it", "does not repeat it", "follows a reset"} {
		t.Run("the next run "+next, func(t *testing.T) {
			t.Parallel()
			ctx, server, state := t.Context(), double.Start(t), filepath.Join(t.TempDir(), "checkpoint.db")
			source := &record.Table{TableName: record.TableName{DB: "shop", Name: "item"}, Columns: []record.Column{idColumn}}
			env := connector.Env{
				Task: "task", Settings: settings.NewLive(settings.Defaults()), Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler),
				Getenv: func(string) string { return "" },
			}
			open := func() connector.Sink {
				sink, err := Open(ctx, connector.SinkConfig{
					Env: env, URL: server.URL(), Warehouse: connector.WarehouseOptions{PlainRows: true},
					OpenStore: func(ctx context.Context, _ string) (connector.ClosableStore, error) {
						return sqlite.OpenStore(ctx, env, state)
					},
				})
				must(t, err)
				t.Cleanup(func() { sink.Close() })
				return sink
			}
			start := func() connector.Sink {
				sink := open()
				_, err := sink.Acquire(ctx, 0)
				must(t, err)
				must(t, sink.Save(ctx, connector.Update{Head: &connector.Head{}}))
				return sink
			}
			rows := connector.Rows{Table: source, Rows: []record.Row{{record.Int(1)}}}
			dead := start()
			must(t, dead.Import(ctx, rows))
			server.Inject(double.Submit, double.Late, double.Denied)
			says(t, dead.Empty(ctx, source.TableName), "NoPermission")
			must(t, dead.Save(ctx, connector.Update{Head: &connector.Head{}})) // as for another table

			if next == "follows a reset" {
				must(t, open().Forget(ctx))
			}
			sink, want := start(), 2
			if next == "repeats it" {
				must(t, sink.Empty(ctx, source.TableName))
				want = 1
			}
			must(t, sink.Import(ctx, rows))
			equal(t, server.DeliverLate(), 1)
			equal(t, server.RunQueued(), 0)
			equal(t, len(server.Rows("item")), want)

			submitted := server.Calls(double.Submit)
			start()
			if err := dead.Empty(ctx, source.TableName); !errors.Is(err, connector.ErrFenced) {
				t.Errorf("the dead run got %v", err)
			}
			equal(t, server.Calls(double.Submit)-submitted, 1) // only the dead run has anything left to revoke
		})
	}
}

func TestARunThatCannotListRemovalsStops(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.Inject(double.ListInstances, double.Denied, double.Denied)
	says(t, r.Sweep(t.Context()), "NoPermission", "earlier runs", "List")
}

// silentStore gives no answer to a Save, which may land later.
type silentStore struct{ connector.ClosableStore }

func (silentStore) Save(context.Context, connector.Update) error { return context.DeadlineExceeded }

func TestNoRemovalIsRecordedOverASaveInDoubt(t *testing.T) {
	j := &journal{ClosableStore: silentStore{}}
	says(t, j.Save(t.Context(), connector.Update{Head: &connector.Head{}}), "deadline")
	says(t, j.record(t.Context(), "id"), "deadline")
}
