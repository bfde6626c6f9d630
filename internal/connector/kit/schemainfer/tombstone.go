package schemainfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Debezium sends a delete, and then a tombstone with the same key. Compaction removes the delete and keeps the tombstone. So
// a tombstone is applied as a delete if the task has not read its delete, and is ignored otherwise.

const (
	// recentDeletes is how many deletes may wait for their tombstones, in all partitions together. Other messages come
	// between a delete and its tombstone only with concurrent producers. Some producers never send tombstones.
	recentDeletes = 64
	// leastRecentDeletes is the minimum share of recentDeletes that each partition gets.
	leastRecentDeletes = 8
)

// deleteID returns a hash that a delete and its tombstone share. If a millrace task sent them, no other message shares it.
func deleteID(m *message.Message) uint64 {
	key := m.Key
	if bytes.IndexByte(key, ' ') >= 0 { // a producer may format the two keys' JSON differently
		var compact bytes.Buffer
		if json.Compact(&compact, key) == nil {
			key = compact.Bytes()
		}
	}
	return xxhash.Sum64(key) ^ xxhash.Sum64(m.Header(message.HeaderPosition))
}

// followsDelete reports whether the task has recently read the delete that belongs to the tombstone p.
func (in *Intake) followsDelete(p *Parsed) bool {
	return slices.Contains(in.deletes[p.origin.Partition], deleteID(&p.message))
}

// noteDelete updates the list of deletes that wait for tombstones. Call it once for each message, when no other message can
// be processed before it. A new write of the row also ends the wait, since the next tombstone belongs to a later delete.
func (in *Intake) noteDelete(p *Parsed) {
	waiting := in.deletes[p.origin.Partition]
	if len(p.message.Key) == 0 || len(waiting) == 0 && !p.deletes {
		return
	}
	id := deleteID(&p.message)
	switch at := slices.Index(waiting, id); {
	case p.deletes:
		room := max(leastRecentDeletes, recentDeletes/max(1, int(in.partitions.Load())))
		waiting = append(slices.Delete(waiting, 0, max(0, len(waiting)+1-room)), id)
	case at < 0:
		return
	case p.tombstone:
		waiting = slices.Delete(waiting, at, at+1)
	default:
		waiting = slices.DeleteFunc(waiting, func(other uint64) bool { return other == id })
	}
	in.deletes[p.origin.Partition], in.state = waiting, nil
}

// readTombstone turns a tombstone into a delete event, unless the row cannot be in the sink. An error marked with
// fault.BadRow means that the row cannot be identified.
func (in *Intake) readTombstone(ctx context.Context, p *Parsed) error {
	e := in.tombstones.Tombstone(&p.message)
	shapes, sure := in.shapesOf(&e)
	selected := slices.DeleteFunc(slices.Clone(shapes), func(s *keyShape) bool { return !in.selects(s.Table, s.Schema) })
	switch {
	case len(shapes) == 0:
		return in.checkUnmetTables(ctx, &e)
	case len(selected) == 0:
		return nil
	case len(shapes) == 1 && e.BareKey != nil && shapes[0].Columns == nil:
	case len(shapes) > 1 || !sure || len(e.Before) == 0:
		var names []string
		for _, s := range shapes[:min(len(shapes), 5)] {
			names = append(names, cmp.Or(s.Schema, s.Table.DB)+"."+s.Table.Name)
		}
		return unclearTombstone("its key does not say which row of " + strings.Join(names, " or ") + " it deletes")
	}
	shapes[0].spell(&e)
	events, err := format.AddExact(p.events[:0], e, &p.message, "key", "value")
	if err != nil {
		return fault.BadRow(err)
	}
	p.events = events
	in.convert(p)
	return nil
}

func unclearTombstone(why string) error {
	return fault.BadRow(fault.New("", "it is a tombstone whose delete is gone, as after compaction, and %s", why).
		WithFix("have the producer send JSON keys with schemas, or give each table its own topic; " +
			"to get past this one, delete its row on the sink yourself, and have the task set the message aside"))
}

// checkUnmetTables fails if a tombstone could belong to a table that has rows in the sink, but that no message has named
// yet.
func (in *Intake) checkUnmetTables(ctx context.Context, e *format.Event) error {
	sink, asks := in.config.Target.(connector.Inspector)
	question := e.KeyLabel + "\x00" + strings.Join(format.FieldNames(nil, e.Before), "\x00")
	if !asks || in.harmless[question] {
		return nil
	}
	names, err := in.unmetTables(ctx, e)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !inAnyDatabase(in.config.Selection).Has(record.TableName{Name: name.Name}) {
			continue
		}
		content, err := sink.Content(ctx, name)
		if err != nil {
			return err
		}
		if content == connector.HasRows {
			return unclearTombstone("no message has yet said whether it deletes a row of the sink's table " + name.Name)
		}
	}
	if len(in.harmless) < maxTables {
		in.harmless[question] = true
	}
	return nil
}

// unmetTables returns the tables that a tombstone may belong to. It tries the key's label, the configured table, the topic's
// name, and last the key's columns.
func (in *Intake) unmetTables(ctx context.Context, e *format.Event) (names []record.TableName, _ error) {
	if name, found := labelledTable(e.KeyLabel); found {
		return []record.TableName{name}, nil
	}
	if in.config.Options.Table != "" {
		return []record.TableName{in.tableName(record.TableName{})}, nil
	}
	if name, found := labelledTable(in.config.Topic); found {
		return []record.TableName{name}, nil
	}
	catalog, err := in.config.Target.Shapes(ctx)
	for _, shape := range catalog {
		if key := partNames(shape.KeyIndex()); key != nil && (len(e.Before) == 0 || sameNames(key, e.Before)) {
			names = append(names, in.tableName(shape.TableName))
		}
	}
	return names, err
}
