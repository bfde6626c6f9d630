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

// timeline is the part of rowNotes that says when the source had which columns. Its maps have names in lower case.
type timeline struct {
	// First is the moment of the table's first message. Since has each column that this message lacked, with the moment of the
	// first one that had it.
	First moment            `json:"first,omitzero"`
	Since map[string]moment `json:"since,omitempty"`
	// Gone has the moment at which a column was dropped, if other partitions may still have older rows.
	Gone map[string]moment `json:"gone,omitempty"`
	// Merged is set while headers say that the table may be merged from several. Shared is set once two producers have written it.
	// In both cases, one message's columns say nothing of another's.
	Merged bool `json:"merged,omitempty"`
	Shared bool `json:"shared,omitempty"`
}

func (l *timeline) since(column string) moment {
	if at, listed := l.Since[strings.ToLower(column)]; listed {
		return at
	}
	return l.First
}

// noteColumns records the message's moment for each column that it is the first to have.
func (in *Intake) noteColumns(t *table, p *Parsed, has func(column string) bool) {
	first := t.First == moment{}
	for i := range t.columns {
		c := &t.columns[i]
		isNew := t.stored != nil && t.stored.ColumnIndex(c.Name) < 0
		switch name := strings.ToLower(c.Name); {
		case !c.used:
		case first && !has(c.Name):
			t.Since = with(t.Since, name, moment{})
		case !first && has(c.Name) && (isNew || t.since(name) == moment{}):
			t.Since = with(t.Since, name, in.momentOf(p))
			if c.fresh && hasName(t.Stale, name) {
				t.Stale = slices.DeleteFunc(slices.Clone(t.Stale), func(stale string) bool { return strings.EqualFold(stale, name) })
			}
		}
	}
	if first {
		t.First = in.momentOf(p)
	}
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
