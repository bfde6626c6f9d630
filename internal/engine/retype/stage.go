package retype

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// stage is a sink that takes the source's types, and passes on the converted tables and rows.
type stage struct {
	connector.Sink
	rules *Rules
	// tables maps each *record.Table to its *Table.
	tables   sync.Map
	cascades atomic.Pointer[convertedCascades]
}

type cascades = map[record.TableName][]connector.Reference

// convertedCascades is kept between writes, because a sink recognizes unchanged cascades by the map's identity.
type convertedCascades struct{ from, to cascades }

// Wrap returns the sink itself if there are no rules. The sink must be a SQL database.
func (r *Rules) Wrap(sink connector.Sink) connector.Sink {
	if r == nil {
		return sink
	}
	s := &stage{Sink: sink, rules: r}
	wrapped := connector.Sink{
		Store: sink.Store, Writer: s, Schemas: s, Inspector: s, Closer: sink.Closer,
		Queue: nil, Buffered: nil, Sequencer: sink.Sequencer, Cascades: sink.Cascades,
		Namer: sink.Namer, Shaper: s, Eraser: sink.Eraser, Reloader: s, ColumnChecker: nil,
		Identifier: sink.Identifier, Prober: sink.Prober, Auditor: nil, CutoverSink: nil, Accommodator: nil,
		DryRuns: sink.DryRuns, NarrowDecimals: sink.NarrowDecimals, AtomicReloads: sink.AtomicReloads, Encoding: sink.Encoding,
	}
	if sink.Accommodator != nil {
		wrapped.Accommodator = s
	}
	return wrapped
}

func (s *stage) table(source *record.Table) (*Table, error) {
	if known, ok := s.tables.Load(source); ok {
		return known.(*Table), nil
	}
	t, err := s.rules.Table(source)
	if err != nil {
		return nil, err
	}
	known, _ := s.tables.LoadOrStore(source, t)
	return known.(*Table), nil
}

// schema returns the table with the sink's types. The table may be nil.
func (s *stage) schema(source *record.Table) (*record.Table, error) {
	if source == nil {
		return nil, nil
	}
	t, err := s.table(source)
	if err != nil {
		return nil, err
	}
	return t.Table, nil
}

func (s *stage) schemas(sources []*record.Table) (tables []*record.Table, err error) {
	tables = slices.Clone(sources)
	for i := 0; i < len(tables) && err == nil; i++ {
		tables[i], err = s.schema(sources[i])
	}
	return tables, err
}

// Write implements connector.Writer.
func (s *stage) Write(ctx context.Context, write *connector.Write) (err error) {
	out := *write
	out.Deletes, out.Upserts = slices.Clone(write.Deletes), slices.Clone(write.Upserts)
	for i := 0; i < len(out.Deletes) && err == nil; i++ {
		err = s.locateAll(&out.Deletes[i])
	}
	for i := 0; i < len(out.Upserts) && err == nil; i++ {
		err = s.convertAll(&out.Upserts[i])
	}
	if err == nil {
		out.Changes, err = s.convertChanges(write.Changes)
	}
	if err == nil {
		out.Cascades, err = s.convertCascades(write.Cascades)
	}
	if err != nil {
		return err
	}
	return s.Sink.Write(ctx, &out)
}

// Import implements connector.Writer.
func (s *stage) Import(ctx context.Context, rows connector.Rows) error {
	convert := s.convertAll
	if rows.SetAside {
		convert = s.locateAll
	}
	if err := convert(&rows); err != nil {
		return err
	}
	return s.Sink.Import(ctx, rows)
}

func (s *stage) convertAll(rows *connector.Rows) error {
	t, err := s.table(rows.Table)
	switch {
	case err != nil || !t.Converts():
		return err
	case rows.Encoded.Rows > 0:
		return connector.ErrNeedsRows
	}
	rows.Table, rows.Rows = t.Table, slices.Clone(rows.Rows)
	for i := 0; i < len(rows.Rows) && err == nil; i++ {
		rows.Rows[i], err = t.Row(rows.Rows[i])
	}
	return err
}

// locateAll leaves out the rows whose keys do not convert, since the sink cannot have them.
func (s *stage) locateAll(rows *connector.Rows) error {
	t, err := s.table(rows.Table)
	if err != nil || !t.Converts() {
		return err
	}
	located := make([]record.Row, 0, len(rows.Rows))
	for _, row := range rows.Rows {
		if row, err := t.Locate(row); err == nil {
			located = append(located, row)
		}
	}
	rows.Table, rows.Rows, rows.Origins = t.Table, located, nil
	return nil
}

func (s *stage) convertChanges(changes []record.Change) (_ []record.Change, err error) {
	changes = slices.Clone(changes)
	var t *Table
	for i := range changes {
		change := &changes[i]
		if t == nil || t.source != change.Table {
			if t, err = s.table(change.Table); err != nil {
				return nil, err
			}
		}
		change.Table = t.Table
		if change.Before, err = t.Locate(change.Before); err != nil {
			return nil, err
		}
		if change.After, err = t.Row(change.After); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (s *stage) convertCascades(from cascades) (_ cascades, err error) {
	if len(from) == 0 {
		return from, nil
	}
	if last := s.cascades.Load(); last != nil && reflect.ValueOf(last.from).Pointer() == reflect.ValueOf(from).Pointer() {
		return last.to, nil
	}
	to := cascades{}
	for parent, references := range from {
		for _, reference := range references {
			if reference.Child, err = s.schema(reference.Child); err != nil {
				return nil, err
			}
			to[parent] = append(to[parent], reference)
		}
	}
	s.cascades.Store(&convertedCascades{from, to})
	return to, nil
}
