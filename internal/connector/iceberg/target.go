package iceberg

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// parallelRequests is how many small files, or tables, are read or written at once.
const parallelRequests = 8

// Name implements warehousesink.Target.
func (l *lake) Name(source record.TableName) string {
	id := l.catalog.tableID(source)
	for i, name := range id {
		id[i] = folderName(name)
	}
	return strings.Join(id, "/")
}

// Content implements warehousesink.Target.
func (l *lake) Content(ctx context.Context, source record.TableName) (connector.Content, error) {
	t := l.table(source)
	switch v, err := t.load(ctx); {
	case err != nil || v == nil || v.state() == stateDropped && len(v.data) == 0:
		return connector.NoTable, t.explain("look at", err)
	case v.liveRows() > 0:
		return connector.HasRows, nil
	default:
		return connector.NoRows, nil
	}
}

// Check implements warehousesink.Target.
func (l *lake) Check(ctx context.Context, layouts []*warehousesink.Layout) []*fault.Problem {
	if l.catalog.check != nil {
		if err := l.catalog.check(ctx); err != nil {
			return []*fault.Problem{fault.From(l.catalog.where, l.catalog.explain("cannot write tables", err))}
		}
	}
	problems := make([]*fault.Problem, len(layouts))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, layout := range layouts {
		group.Go(func() error {
			if err := l.checkTable(ctx, layout); err != nil {
				problems[i] = fault.From(l.catalog.where, err)
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(problems, func(p *fault.Problem) bool { return p == nil })
}

func (l *lake) checkTable(ctx context.Context, layout *warehousesink.Layout) error {
	if _, err := l.shapeOf(layout); err != nil {
		return err
	}
	t := l.table(layout.Source)
	meta, _, err := l.catalog.load(ctx, t.id)
	if err == nil && meta != nil {
		err = t.checkWritable(meta)
	}
	return t.explain("look at", err)
}

// Open implements warehousesink.Target. The table is fitted to the layout when rows are staged, since a DDL may come in between.
func (l *lake) Open(_ context.Context, layout *warehousesink.Layout) (warehousesink.Table, error) {
	wanted, err := l.shapeOf(layout)
	if err != nil {
		return nil, err
	}
	return newTableWriter(l.table(layout.Source), wanted), nil
}

// Clear implements warehousesink.Target.
func (l *lake) Clear(ctx context.Context, source record.TableName) error {
	return l.table(source).clear(ctx, "")
}

// Sweep implements warehousesink.Target. It starts the upkeep, which removes what earlier runs have left.
func (l *lake) Sweep(context.Context) error {
	l.stopUpkeep(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.upkeep = startUpkeep(l)
	return nil
}

// Close implements warehousesink.Target.
func (l *lake) Close() error {
	l.stopUpkeep(closingUpkeep)
	l.catalog.close()
	return nil
}
