// Package columncheck wraps a SQL sink, and keeps its columns from silently changing values.
//
// A server refuses most values that do not fit a column, but it rounds, pads or renumbers some without a word:
// DECIMAL(10,2) stores 1.2345 as 1.23. So each version of a table is checked against the sink's real table before its
// first write. That covers every start and every DDL, whoever has made or altered the sink's table.
package columncheck

import (
	"context"
	"slices"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

type stage struct {
	connector.Sink
	// checked holds the []connector.ValueCheck of each *record.Table that has passed.
	checked sync.Map
}

// Wrap returns the sink itself if it has no columns to check.
func Wrap(sink connector.Sink) connector.Sink {
	if sink.ColumnChecker == nil {
		return sink
	}
	s := &stage{Sink: sink}
	wrapped := connector.Sink{
		Store: sink.Store, Writer: s, Schemas: s, Inspector: sink.Inspector, Closer: sink.Closer,
		Queue: sink.Queue, Buffered: sink.Buffered, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: sink.Namer, Shaper: sink.Shaper, Eraser: sink.Eraser, Reloader: nil, ColumnChecker: sink.ColumnChecker,
		Identifier: sink.Identifier, Prober: sink.Prober, Auditor: sink.Auditor, CutoverSink: sink.CutoverSink, Accommodator: sink.Accommodator,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: sink.Encoding,
	}
	if sink.Reloader != nil {
		wrapped.Reloader = reloader{sink.Reloader, s}
	}
	return wrapped
}

// reloader has the columns checked again after a reload has altered them.
type reloader struct {
	connector.Reloader
	stage *stage
}

// BeginReload implements connector.Reloader.
func (r reloader) BeginReload(ctx context.Context, plan connector.ReloadPlan, resume bool) error {
	defer r.stage.checked.Clear()
	return r.Reloader.BeginReload(ctx, plan, resume)
}

// EndReload implements connector.Reloader.
func (r reloader) EndReload(ctx context.Context, plan connector.ReloadPlan) error {
	defer r.stage.checked.Clear()
	return r.Reloader.EndReload(ctx, plan)
}

// Apply implements connector.Schemas.
func (s *stage) Apply(ctx context.Context, ddl *record.DDL) error {
	s.checked.Clear()
	return s.Sink.Apply(ctx, ddl)
}

// Write implements connector.Writer.
func (s *stage) Write(ctx context.Context, write *connector.Write) (err error) {
	for _, rows := range write.Upserts {
		if err := s.checkRows(ctx, rows); err != nil {
			return err
		}
	}
	var checks []connector.ValueCheck
	for _, rows := range write.Deletes {
		if checks, err = s.valueChecks(ctx, rows.Table); err != nil {
			return err
		}
		for i := 0; i < len(rows.Rows) && len(checks) > 0; i++ {
			if err := checkOldRow(rows.Table, checks, rows.Rows[i]); err != nil {
				return err
			}
		}
	}
	for i := range write.Changes {
		change := &write.Changes[i]
		if i == 0 || change.Table != write.Changes[i-1].Table {
			if checks, err = s.valueChecks(ctx, change.Table); err != nil {
				return err
			}
		}
		if change.Op != record.Insert {
			if err := checkOldRow(change.Table, checks, change.Before); err != nil {
				return err
			}
		}
		if change.Op != record.Delete {
			if err := checkRow(change.Table, checks, change.After); err != nil {
				return err
			}
		}
	}
	return s.Sink.Write(ctx, write)
}

// Import implements connector.Writer.
func (s *stage) Import(ctx context.Context, rows connector.Rows) error {
	if !rows.SetAside {
		if err := s.checkRows(ctx, rows); err != nil {
			return err
		}
	}
	return s.Sink.Import(ctx, rows)
}

func (s *stage) checkRows(ctx context.Context, rows connector.Rows) error {
	checks, err := s.valueChecks(ctx, rows.Table)
	if len(checks) > 0 && rows.Encoded.Rows > 0 {
		return connector.ErrNeedsRows
	}
	for i := 0; i < len(rows.Rows) && len(checks) > 0 && err == nil; i++ {
		err = checkRow(rows.Table, checks, rows.Rows[i])
	}
	return err
}

func (s *stage) valueChecks(ctx context.Context, table *record.Table) ([]connector.ValueCheck, error) {
	if known, ok := s.checked.Load(table); ok {
		return known.([]connector.ValueCheck), nil
	}
	checks, err := s.ColumnChecker.CheckColumns(ctx, table)
	if err == nil {
		s.checked.Store(table, checks)
	}
	return checks, err
}

// checkOldRow refuses a key by which the sink would find another row.
func checkOldRow(table *record.Table, checks []connector.ValueCheck, row record.Row) error {
	for c, check := range checks {
		if check.Identifies && slices.Contains(table.Key(), check.Column) {
			if err := checkRow(table, checks[c:c+1], row); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkRow(table *record.Table, checks []connector.ValueCheck, row record.Row) error {
	for _, check := range checks {
		if value := row[check.Column]; value.Known() && value.Kind() != record.KindNull && !check.Keeps(value) {
			return fault.BadRow(fault.New("sink table "+table.Name, "column %s is %s, which would %s",
				table.Columns[check.Column].Name, check.Type, check.Loss).
				WithFix("give the column a type that holds the value, or change the value with a transform, and run again"))
		}
	}
	return nil
}
