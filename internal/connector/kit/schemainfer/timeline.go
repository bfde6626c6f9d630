package schemainfer

import (
	"cmp"
	"slices"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/formats"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// A row that lacks a column may be from before the source added it, or from after the source dropped it. The order of reading
// does not tell which, since partitions overtake each other and producers repeat messages. So a table notes the moment at which
// it first met each column, and only a row from a later moment can show that the column is gone.

// moment places a message in the history of its source. The zero moment is unknown.
type moment struct {
	// Run, Server and Position are those of a millrace producer. An imported row and a DDL message have no position.
	Run      message.Run   `json:"run,omitzero"`
	Server   string        `json:"server,omitempty"`
	Position record.Offset `json:"position,omitzero"`
	// Changed is the source's time, and Sent the queue's, in milliseconds since 1970. Either is 0 if it is not known.
	Changed   int64  `json:"changed,omitempty"`
	Sent      int64  `json:"sent,omitempty"`
	Partition string `json:"partition,omitempty"`
	Offset    uint64 `json:"offset,omitempty"`
	// Statement is set for a DDL message. Its Changed is when the statement began, and old rows may be later than that.
	Statement bool `json:"statement,omitempty"`
}

func (in *Intake) momentOf(p *Parsed) moment {
	if p.moment != (moment{}) {
		return p.moment
	}
	m := moment{Run: p.message.Run(), Statement: p.statement != nil}
	if m.Run.Task != "" {
		m.Server, m.Position, _ = p.message.Position()
	} else {
		m.Changed = formats.SourceTime(cmp.Or(in.config.Options.Format, formats.Default), p.message.Value)
	}
	if origin := p.origin; origin != nil {
		m.Partition, m.Offset = origin.Partition, origin.Pos
		if !origin.Time.IsZero() {
			m.Sent = origin.Time.UnixMilli()
		}
	}
	p.moment = m
	return m
}

// after reports whether the source made m's change later than the other's. It is false if the other is unknown.
func (m moment) after(other moment) bool {
	sent := cmp.Compare(m.Sent, other.Sent)
	if m.Partition == other.Partition {
		sent = cmp.Compare(m.Offset, other.Offset)
	}
	switch {
	case other == moment{}:
		return false
	case m.Server != "" && m.Server == other.Server && m.Run.Born == other.Run.Born:
		return other.Position.Before(m.Position)
	case m.Changed == 0 || other.Changed == 0 || m.Changed == other.Changed:
		return sent > 0
	case other.Statement:
		return m.Changed > other.Changed && sent >= 0
	default:
		return m.Changed > other.Changed || m.Statement && sent > 0
	}
}

// history says when messages first had each column.
type history struct {
	// First is the moment of the first message. Since has each column that this message lacked, with the moment of the first one
	// that had it, if any has.
	First moment            `json:"first,omitzero"`
	Since map[string]moment `json:"since,omitempty"`
	// FirstIsWhole is set if the first message had all the columns of its source's row.
	FirstIsWhole bool `json:"firstIsWhole,omitempty"`
	// Merged is set while the messages may be those of several shards, and do not say which.
	Merged bool `json:"merged,omitempty"`
}

func (h *history) since(column string) moment {
	if at, listed := h.Since[strings.ToLower(column)]; listed {
		return at
	}
	return h.First
}

// timeline is the part of rowNotes that says when the source had which columns. Its maps have column names in lower case.
type timeline struct {
	history
	// Writers has a history for each writer, once the table has had a shard or a second writer.
	Writers map[string]history `json:"writers,omitempty"`
	// Undated names the columns with a default that messages had before First.
	Undated []string `json:"undated,omitempty"`
	// Gone has the moment at which a column was dropped, if other partitions may still have older rows.
	Gone map[string]moment `json:"gone,omitempty"`
}

// carrier is a row, a header or a statement, seen as a set of columns.
type carrier struct {
	has func(column string) bool
	// whole is set if the source's row had no other columns.
	whole bool
}

// isNew reports whether a draft is the first version of its table to declare the column.
func (t *table) isNew(c *column) bool {
	return c.used && t.stored != nil && t.stored.ColumnIndex(c.Name) < 0
}

// extend returns a history with the message's moment for each column that it is the first to have.
func (in *Intake) extend(h history, t *table, p *Parsed, by carrier) history {
	first := h.First == moment{}
	for i := range t.columns {
		c := &t.columns[i]
		name := strings.ToLower(c.Name)
		switch _, listed := h.Since[name]; {
		case !c.used:
		case first && !listed && !by.has(c.Name):
			h.Since = with(h.Since, name, moment{})
		case !first && by.has(c.Name) && (t.isNew(c) || h.since(name) == moment{}):
			h.Since = with(h.Since, name, in.momentOf(p))
		}
	}
	if first {
		h.First, h.FirstIsWhole = in.momentOf(p), by.whole
	}
	if p.described != nil {
		h.Merged = p.described.Merged && p.message.Header(message.HeaderShard) == nil
	}
	return h
}

// noteColumns records a message's columns in the history of its table, and in that of its writer.
func (in *Intake) noteColumns(t *table, p *Parsed, by carrier) {
	before := t.history
	if before.First == (moment{}) && t.stored != nil {
		t.noteUndated()
	}
	t.history = in.extend(before, t, p, by)
	in.noteWriter(t, before, p, by)
	for i := range t.columns {
		c := &t.columns[i]
		if !t.isNew(c) || !by.has(c.Name) {
			continue
		}
		t.noteOthersLack(p, c.Name)
		if c.fresh && hasName(t.Stale, c.Name) {
			t.Stale = slices.DeleteFunc(slices.Clone(t.Stale), func(stale string) bool { return strings.EqualFold(stale, c.Name) })
		}
	}
}

// noteRow is noteColumns for an event. Rows that leave out their defaults need no timeline, and may be sparse enough to have a
// moment for every column.
func (in *Intake) noteRow(t *table, p *Parsed, e *format.Event) error {
	habit := in.habitOf(p, e)
	if habit == omitsDefaults {
		return nil
	}
	row := carrier{
		has: func(column string) bool {
			return cmp.Or(findField(e.After, column), findField(e.Before, column)) != nil
		},
		whole: e.Op == record.Insert || e.Op == record.Update && habit == omitsNothing,
	}
	if err := in.checkOvertaken(t, p, row); err != nil {
		return err
	}
	in.noteColumns(t, p, row)
	return nil
}

// checkOvertaken fails if a message is the first to have a column with a default, but newer rows of its writer came without it.
// They were taken for rows from before the column was added.
func (in *Intake) checkOvertaken(t *table, p *Parsed, by carrier) error {
	h, known := t.historyOf(&p.message)
	if !known || !h.FirstIsWhole || in.config.Options.Omitted != "" {
		return nil
	}
	for i := range t.columns {
		c := &t.columns[i]
		if hasDefault(&c.Column) && by.has(c.Name) && (t.isNew(c) || h.since(c.Name) == moment{}) && h.First.after(in.momentOf(p)) {
			return t.problem("newer rows that lack column %s have overtaken this one, and its default may not be their value", c.Name).
				WithFix("if the source has dropped the column or the producer leaves out nulls, set source.omitted: nulls, and " +
					"replace the default by NULL in any of the sink's rows that got it; otherwise set source.omitted: defaults")
		}
	}
	return nil
}

// wasDropped reports whether a message's column is one that the source has dropped since.
func (in *Intake) wasDropped(l *timeline, p *Parsed, column string) bool {
	at, gone := l.Gone[strings.ToLower(column)]
	return gone && !in.momentOf(p).after(at)
}

// omitDropped takes out of a late event the fields whose columns have been dropped, so that they do not come back.
func (in *Intake) omitDropped(l *timeline, p *Parsed, e *format.Event) {
	if len(l.Gone) == 0 {
		return
	}
	dropped := func(field format.Field) bool { return in.wasDropped(l, p, field.Name) }
	for _, image := range []*[]format.Field{&e.Before, &e.After} {
		if slices.ContainsFunc(*image, dropped) {
			*image = slices.DeleteFunc(slices.Clone(*image), dropped) // the two images may share their memory
		}
	}
}
