package schemainfer

import (
	"maps"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// A table's writer is a millrace task, or one shard that a task merges into it. All other producers count as one writer. Writers
// alter their tables one by one, so each has its own history: while shard 1 has dropped a column and shard 2 has yet to add it,
// their rows look alike, but only those of shard 2 get the default.

var errNewWriter = fault.New("", "the row is of another writer")

// writerBytes is the room on the stack for a writer's name.
const writerBytes = 128

// shared reports whether the table has had shards or several writers. Then no writer's drop removes a column.
func (l *timeline) shared() bool { return l.Writers != nil }

// historyOf returns the history of a message's writer, and reports whether the table has met that writer.
func (l *timeline) historyOf(m *message.Message) (history, bool) {
	writer := m.AppendWriter(make([]byte, 0, writerBytes))
	if !l.shared() {
		return l.history, string(writer) == l.First.Run.Task
	}
	if h, known := l.Writers[string(writer)]; known || len(l.Writers) < maxTables {
		return h, known
	}
	// The writers beyond the limit go by the table's history, which cannot tell them apart.
	h := l.history
	h.Merged = true
	return h, true
}

// noteWriter records a message in its writer's history. before is the table's history without that message.
func (in *Intake) noteWriter(t *table, before history, p *Parsed, c carrier) {
	_, known := t.historyOf(&p.message)
	writer := string(p.message.AppendWriter(nil))
	old, listed := t.Writers[writer]
	if known && !listed || !known && p.statement != nil { // a DDL message names no shard
		return
	}
	if !t.shared() && before.First != (moment{}) {
		t.Writers = map[string]history{before.First.Run.Task: before}
	}
	if h := in.extend(old, t, p, c); !listed || h.Merged != old.Merged || !maps.Equal(h.Since, old.Since) {
		t.Writers = with(t.Writers, writer, h)
	}
}

// noteOthersLack records that a new column is one that the other writers have not had.
func (t *table) noteOthersLack(p *Parsed, column string) {
	if !t.shared() {
		return
	}
	writers, own := maps.Clone(t.Writers), string(p.message.AppendWriter(nil))
	for writer, h := range writers {
		if writer != own {
			h.Since = with(h.Since, strings.ToLower(column), moment{})
			writers[writer] = h
		}
	}
	t.Writers = writers
}

// noteUndated lists the columns with a default that a table has before its timeline begins. A foreign key's columns are declared
// even if no message has had them.
func (t *table) noteUndated() {
	for _, c := range t.stored.Columns {
		_, dated := t.Since[strings.ToLower(c.Name)]
		refers := slices.ContainsFunc(t.foreignKeys, func(key record.ForeignKey) bool { return hasName(key.Columns, c.Name) })
		if hasDefault(&c) && !dated && !refers && !hasName(t.Undated, c.Name) {
			t.Undated = append(slices.Clip(t.Undated), c.Name)
		}
	}
}

// mayHaveHad reports whether a column came in rows that may be those of the message's writer, but are not in its history. An
// earlier release has read those rows, or has sent them without naming their shard.
func (l *timeline) mayHaveHad(at moment, column string) bool {
	unnamed := l.Writers[at.Run.Task]
	return hasName(l.Undated, column) || unnamed.since(column) != moment{}
}
