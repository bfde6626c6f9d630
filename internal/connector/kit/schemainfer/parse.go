package schemainfer

import (
	"fmt"
	"slices"
	"sync"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Parsed is a decoded message. The zero Parsed is ready, and one may be used again once Take is done with it.
type Parsed struct {
	// received is the message as the queue has it. message is the same, with JSON in place of any Avro.
	received, message message.Message
	origin            *record.Origin
	err               error
	events            []format.Event

	// described is the table of message.HeaderTable, until Take has followed it.
	described *record.Table
	truncated sourceTable
	// truncates is set until Take has dealt with the truncate.
	truncates bool
	// drops is set if the truncate voids the table's shape too.
	drops bool
	// statement is set for a DDL message.
	statement *statement
	// deletes is set for a delete. tombstone is set for a tombstone from which the format decoded no event.
	deletes, tombstone bool

	// waits is what Waits returns.
	waits bool
	// moment is unknown until momentOf is asked for it.
	moment moment

	// changes has the events that are converted so far. versions has the table versions that were used to convert them.
	changes  []record.Change
	versions []*version
}

// Parse decodes a message, and converts it as far as the tables allow as they are now. Rows share its bytes.
func (in *Intake) Parse(into *Parsed, m *message.Message, origin *record.Origin) {
	p := into
	*p = Parsed{received: *m, message: *m, origin: origin, events: p.events[:0], changes: p.changes[:0], versions: p.versions[:0]}
	p.err = in.decode(p)
	if p.err == nil {
		in.convert(p)
	}
}

func (in *Intake) decode(p *Parsed) (err error) {
	m := &p.message
	if size := m.Size(); size > format.MaxMessageBytes {
		return fmt.Errorf("the message has %d bytes, and the limit is %d", size, format.MaxMessageBytes)
	}
	p.described, err = m.Described()
	if err != nil {
		return err
	}
	if p.described != nil {
		if err := checkDescription(p.described); err != nil {
			return fmt.Errorf("the header %s is malformed: %w", message.HeaderTable, err)
		}
		p.described.TableName = in.tableName(p.described.TableName)
	}
	// If the message has the truncate header, its body is only for other consumers.
	truncated, truncates, err := m.Truncated()
	if err != nil || truncates {
		p.truncated.Table, p.truncates = in.tableName(truncated), truncates
		p.drops = m.Header(message.HeaderDrop) != nil
		return err
	}
	if err := in.avro.Read(m); err != nil {
		return err
	}
	events, err := in.format.Decode(p.events, &p.message)
	if err != nil {
		return err
	}
	for i := range events {
		e := &events[i]
		e.Table = in.tableName(e.Table)
		if e.Op != 0 {
			continue
		}
		if len(events) > 1 {
			return fmt.Errorf("the message truncates %s, and holds other events too", e.Table)
		}
		p.truncated, p.truncates = sourceTable{e.Table, e.Schema}, true
		return nil
	}
	p.events = events
	if len(events) == 0 {
		p.statement = in.readStatement(m)
	}
	if in.tombstones != nil {
		p.deletes = len(events) > 0 && events[0].Op == record.Delete
		p.tombstone = len(events) == 0 && format.IsTombstone(m)
	}
	return nil
}

// convert stops at the first event that the current version of its table cannot take.
func (in *Intake) convert(p *Parsed) {
	p.changes, p.versions = p.changes[:0], p.versions[:0]
	rows := slabs.Get().(*slab)
	defer slabs.Put(rows)
	var v *version
	for i := range p.events {
		e := &p.events[i]
		if v == nil || v.TableName != e.Table || v.schema != e.Schema {
			in.mu.RLock()
			v = in.versionOf(e)
			in.mu.RUnlock()
			if v == nil {
				return
			}
			p.versions = append(p.versions, v)
		}
		change, err := v.change(e, p, rows)
		if err != nil {
			return
		}
		p.changes = append(p.changes, change)
	}
}

// converted reports whether every event has a change of its table's current version.
func (p *Parsed) converted() bool {
	return len(p.changes) == len(p.events) && !slices.ContainsFunc(p.versions, func(v *version) bool { return v.superseded })
}

// slab hands out rows, and never the same memory twice.
type slab struct{ free record.Row }

// slabValues is small, since one live row keeps alive the messages of all other rows in its slab.
const slabValues = 1024

var slabs = sync.Pool{New: func() any { return new(slab) }}

func (s *slab) row(columns int) record.Row {
	if len(s.free) < columns {
		s.free = make(record.Row, max(columns, slabValues))
	}
	row := s.free[:columns:columns]
	s.free = s.free[columns:]
	return row
}
