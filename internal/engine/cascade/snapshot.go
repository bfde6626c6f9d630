package cascade

import (
	"context"
	"errors"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Snapshotter returns a source of snapshots that put the child rows that they read into the index.
func (x *Index) Snapshotter(source connector.Snapshotter) connector.Snapshotter {
	return snapshotter{source, x}
}

type snapshotter struct {
	connector.Snapshotter
	index *Index
}

// Snapshot implements connector.Snapshotter. The tables of a cascade always come from an exact snapshot, from their first rows.
func (s snapshotter) Snapshot(ctx context.Context, tables []*record.Table, exact bool) (connector.Snapshot, error) {
	children := map[record.TableName]*child{}
	for _, table := range tables {
		var l *layout
		if exact && hasCascades(table) {
			c, err := s.index.emptyChild(table, tables)
			if err != nil {
				return nil, err
			}
			children[table.TableName], l = c, c.layout
		}
		if err := s.index.setLayout(record.Offset{}, table.TableName, l); err != nil {
			return nil, err
		}
	}
	snapshot, err := s.Snapshotter.Snapshot(ctx, tables, exact)
	if err != nil || len(children) == 0 {
		return snapshot, err
	}
	return &indexingSnapshot{Snapshot: snapshot, index: s.index, children: children, keys: sortKeys{source: s.index.collator}}, nil
}

type indexingSnapshot struct {
	connector.Snapshot
	index    *Index
	children map[record.TableName]*child

	mu   sync.Mutex // makes reads take turns at the index
	keys sortKeys
}

// Read implements connector.Snapshot.
func (s *indexingSnapshot) Read(ctx context.Context, table *record.Table, after, upTo string, emit func([]record.Row, int) error) error {
	return s.Snapshot.Read(ctx, table, after, upTo, func(rows []record.Row, bytes int) error {
		if c := s.children[table.TableName]; c != nil {
			if err := s.add(ctx, c, rows); err != nil {
				return err
			}
		}
		return emit(rows, bytes)
	})
}

func (s *indexingSnapshot) add(ctx context.Context, c *child, rows []record.Row) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := c.prepare(ctx, &s.keys, rows)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = s.index.write(ctx, &s.keys, c, record.Offset{}, nil, rows[i])
	}
	return err
}

// Fill reads the child rows for a new task that imports nothing and starts now. In the checkpoint, which must not have been saved
// yet, the tables of each cascade then start at their snapshot.
func (x *Index) Fill(ctx context.Context, source connector.Snapshotter, checkpoint *connector.Checkpoint) error {
	for name, group := range record.CascadeGroups(checkpoint.Schemas()) {
		if name != group[0] {
			continue
		}
		var tables []*record.Table
		for _, member := range group {
			tables = append(tables, checkpoint.Tables[member].Table)
		}
		from, err := x.fill(ctx, source, tables)
		if errors.Is(err, connector.ErrSchemaMoved) {
			return fault.Transient(err)
		} else if err != nil {
			return err
		}
		for _, member := range group {
			checkpoint.Tables[member].From = from
		}
	}
	return nil
}

func (x *Index) fill(ctx context.Context, source connector.Snapshotter, tables []*record.Table) (record.Offset, error) {
	snapshot, err := x.Snapshotter(source).Snapshot(ctx, tables, true)
	if err != nil {
		return record.Offset{}, err
	}
	defer snapshot.Close()
	for _, table := range tables {
		if hasCascades(table) && err == nil {
			x.Log.Info("reading a table to follow its cascades", "table", table.String())
			err = snapshot.Read(ctx, table, "", "", func([]record.Row, int) error { return nil })
		}
	}
	return snapshot.From(), err
}
