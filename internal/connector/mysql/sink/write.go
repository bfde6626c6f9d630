package sink

import (
	"context"
	"slices"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// writtenTable is what writes need to know about one version of a source's table.
type writtenTable struct {
	source, lowered *record.Table
	// narrowed holds, by position, the key's columns that are created shorter than the source's.
	narrowed map[int]*record.Column
	// settled is set once the sink's key has been hashed, or has been found not to be millrace's to change.
	settled atomic.Bool
	// documents lists the columns whose updates must be forced, and replaced is set if upserts do that with REPLACE.
	documents []int
	replaced  bool
}

// Write implements connector.Writer. It passes on a copy of the write whose tables have MySQL's types.
func (s *Sink) Write(ctx context.Context, write *connector.Write) (err error) {
	lowered := *write
	lowered.Deletes, lowered.Upserts = slices.Clone(write.Deletes), nil
	for i, rows := range write.Deletes {
		table, err := s.prepare(ctx, rows.Table)
		if err != nil {
			return err
		}
		lowered.Deletes[i].Table = table.lowered
	}
	for _, rows := range write.Upserts {
		table, err := s.prepare(ctx, rows.Table)
		if err != nil {
			return err
		}
		if err := s.makeRoom(ctx, table, rows.Rows...); err != nil {
			return err
		}
		lowered.Upserts = table.appendUpserts(lowered.Upserts, rows)
	}
	if lowered.Changes, err = s.lowerChanges(ctx, write.Changes); err != nil {
		return err
	}
	return s.Writer.Write(ctx, &lowered)
}

// lowerChanges returns the changes themselves if their tables are all MySQL's.
func (s *Sink) lowerChanges(ctx context.Context, changes []record.Change) (lowered []record.Change, err error) {
	var table *writtenTable
	for i := range changes {
		if table == nil || table.source != changes[i].Table {
			if table, err = s.prepare(ctx, changes[i].Table); err != nil {
				return nil, err
			}
		}
		if lowered == nil && table.lowered == table.source {
			continue
		}
		if err := s.makeRoom(ctx, table, changes[i].After); err != nil {
			return nil, err
		}
		if lowered == nil {
			lowered = append(make([]record.Change, 0, len(changes)), changes[:i]...)
		}
		lowered = table.appendChange(lowered, changes[i])
	}
	if lowered == nil {
		return changes, nil
	}
	return lowered, nil
}

// prepare gets the sink ready for writes to a table.
func (s *Sink) prepare(ctx context.Context, source *record.Table) (*writtenTable, error) {
	if known, ok := s.tables.Load(source); ok {
		return known.(*writtenTable), nil
	}
	table := &writtenTable{source: source, lowered: lower(source), narrowed: narrowedColumns(source)}
	var err error
	if source.DB == connector.StagingDB {
		err = s.prepareStaging(ctx, table)
	} else if err = s.chooseMode(ctx, table.lowered); err == nil {
		var style upsertStyle
		if err = s.compareExactly(ctx, table); err == nil {
			style, err = s.chooseUpsert(ctx, table.lowered)
		}
		table.documents, table.replaced = s.documentsOf(table.lowered), style.replace
	}
	if err != nil {
		return nil, err
	}
	if s.pool.checks != nil && source.DB != connector.StagingDB {
		s.pool.checks.tables.Store(source.String(), &checkedTable{Table: table.lowered})
	}
	known, _ := s.tables.LoadOrStore(source, table)
	return known.(*writtenTable), nil
}
