package maxcompute

import (
	"testing"

	"millrace/internal/connector/kit/warehousesink"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/record"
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
				equal(t, r.server.RunQueued(), 0)
				r.expectOnce(1)
			})
		}
	}
}

func TestARunThatCannotListRemovalsStops(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.Inject(double.ListInstances, double.Denied, double.Denied)
	says(t, r.Sweep(t.Context()), "NoPermission", "earlier runs", "List")
}
