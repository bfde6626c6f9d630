// Package verify compares a source's tables with their copies in a sink, while a task may be writing to it.
//
// Both sides are read in parallel chunks, and each row's digest is stored by key, so neither side's order matters. A
// row whose digests disagree is only a suspect. It is read again until the sink has a version that the source had, or
// until it has stayed wrong while the task's checkpoint passed the offsets at which the source was read.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/engine/retype"
	"millrace/internal/engine/transform"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	tablesAtOnce = 4
	// tries is the most attempts to compare a table. An attempt is repeated if the table's definition changes or a
	// connection breaks.
	tries = 3
)

// Activity is what a task is doing, as far as its state folder tells.
type Activity string

// The activities. A task that has never run here may be running elsewhere.
const (
	Running   Activity = "running"
	Paused    Activity = "paused"
	Stopped   Activity = "stopped"
	Elsewhere Activity = "unknown"
)

// Options are a caller's choices.
type Options struct {
	// Wanted selects the source tables to compare. A table that shares a sink table with a selected table is compared
	// too. If it is nil, Patterns and Excluded select them.
	Wanted func(record.TableName) bool
	// Patterns must each pick one of the task's tables.
	Patterns []string
	Excluded []string
	Activity func() Activity
	// AwaitImports waits for a running task to import a table, instead of leaving it unjudged.
	AwaitImports bool
	// RowsOnly leaves out the comparison of definitions.
	RowsOnly bool
	// BeyondMissing is for a caller that must know whether a table only lacks rows. While no row is known to be changed or extra,
	// such rows are judged even past MendLimit.
	BeyondMissing bool
	// Meter, if it is set, receives the progress.
	Meter *Meter
}

// Verifier compares one task's source and sink. The source must have a Browser, and the sink must be an Auditor with
// no wrapper.
type Verifier struct {
	Options
	Source     connector.Source
	Sink       connector.Sink
	Transforms *transform.Set
	Types      *retype.Rules
	// SpoolDir is the directory for the digests that do not fit in memory.
	SpoolDir string
	// FlushInterval is how long rows may wait before the sink stores them.
	FlushInterval time.Duration

	watch *watch
	// readers bounds the chunks that are read at once from each side.
	readers [2]chan struct{}
}

// Run compares the tables.
func (v *Verifier) Run(ctx context.Context) (*Report, error) {
	v.Meter = cmp.Or(v.Meter, new(Meter))
	v.watch = &watch{sink: v.Sink, activity: v.Activity, flushInterval: v.FlushInterval}
	for side := range v.readers {
		v.readers[side] = make(chan struct{}, min(max(2, runtime.GOMAXPROCS(0)), 8))
	}
	checkpoint, _, err := v.watch.load(ctx)
	if err != nil {
		return nil, err
	}
	names, left, err := v.list(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	groups, err := v.group(ctx, names)
	if err != nil {
		return nil, err
	}
	report := &Report{Tables: make([]*Table, len(groups)), HasRun: checkpoint != nil}
	if checkpoint != nil {
		report.Selection = checkpoint.Selection
	}
	v.Meter.begin(len(groups))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(tablesAtOnce)
	for i, g := range groups {
		all.Go(fault.Guard(func() (err error) {
			report.Tables[i], err = v.judge(ctx, g)
			if err == nil {
				v.Meter.finish(report.Tables[i])
			}
			return err
		}))
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	report.Tables = append(report.Tables, left...)
	report.sum(v.Activity())
	return report, nil
}

// group is the source tables that go to one sink table and have the same columns there.
type group struct {
	names []record.TableName
	// neighbours has the source tables with other columns that go to the same sink table.
	neighbours []*member
}

func (v *Verifier) group(ctx context.Context, names []record.TableName) ([]*group, error) {
	var groups []*group
	places, members := map[string]map[string]*group{}, map[record.TableName]*member{}
	for _, name := range names {
		m, err := v.describe(ctx, name)
		if err != nil && v.Wanted(name) {
			return nil, err
		} else if m == nil { // its comparison reports that it is gone
			groups = append(groups, &group{names: []record.TableName{name}})
			continue
		}
		members[name] = m
		place, shape := m.Table.String(), ""
		if namer := v.Sink.Namer; namer != nil {
			place = namer.SinkName(m.Table.TableName)
		}
		for _, column := range m.Table.Columns {
			shape += fmt.Sprintf("%q", column.Name)
		}
		if places[place] == nil {
			places[place] = map[string]*group{}
		}
		if places[place][shape] == nil {
			places[place][shape] = new(group)
			groups = append(groups, places[place][shape])
		}
		places[place][shape].names = append(places[place][shape].names, name)
	}
	for _, shapes := range places {
		for _, g := range shapes {
			for _, other := range shapes {
				for i := 0; i < len(other.names) && other != g; i++ {
					g.neighbours = append(g.neighbours, members[other.names[i]])
				}
			}
		}
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return !slices.ContainsFunc(g.names, v.Wanted) }), nil
}

// judge compares a group, and repeats the comparison if a DDL or an import may have affected the result.
func (v *Verifier) judge(ctx context.Context, g *group) (*Table, error) {
	for try := 1; ; try++ {
		c := &comparison{Verifier: v, group: g, result: newTable(g)}
		v.Meter.read(c.result.Name, 0)
		if importing, err := v.importing(ctx, g); err != nil || importing {
			return unjudged(g, "it is being imported"), err
		}
		err := c.run(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err == nil && c.result.Total() == 0 {
			return c.result, nil
		}
		moved, lookErr := c.moved(ctx)
		switch err = errors.Join(err, lookErr); {
		case moved && try == tries && c.result.Different() == 0 && err == nil:
			return c.result, nil
		case moved && try == tries:
			return unjudged(g, "its definition kept changing"), nil
		case !moved && (try == tries || !fault.IsTransient(err)):
			return c.result, err
		}
	}
}

// importing reports whether the task is importing one of the tables.
func (v *Verifier) importing(ctx context.Context, g *group) (bool, error) {
	for {
		checkpoint, _, err := v.watch.load(ctx)
		if err != nil {
			return false, err
		}
		activity := v.Activity()
		if checkpoint == nil && activity != Running || checkpoint != nil && streams(checkpoint, g.names) || activity == Stopped || activity == Paused {
			return false, nil
		}
		if !v.AwaitImports || activity != Running {
			return true, nil
		}
		if err := limit.Sleep(ctx, 200*time.Millisecond); err != nil {
			return false, err
		}
	}
}
