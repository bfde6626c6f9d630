package schemainfer

import (
	"context"
	"errors"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Take appends a message's changes, with all but At set. If it returns a declaration, it has added nothing: the
// caller emits that with the position before the message, and calls again with the same Parsed.
// It adds nothing either if the Parsed then Waits.
// It must see every message, in the order of its partition, even one whose changes the caller will leave out.
func (in *Intake) Take(ctx context.Context, p *Parsed, changes []record.Change) ([]record.Change, *record.Declare, error) {
	if len(in.queue) == 0 {
		var err error
		if changes, err = in.take(ctx, p, changes); err != nil {
			return changes, nil, err
		}
		if p.waits {
			return changes, nil, nil
		}
		if len(in.queue) == 0 {
			in.noteDelete(p)
			return changes, nil, nil
		}
	}
	next := in.queue[0]
	in.queue = in.queue[1:]
	in.setClaim(next.claim)
	return changes, next.declare, nil
}

// take returns early whenever it has queued a declaration. It records a message in the duplicate filter only when no
// declaration can precede the message any more: a checkpoint in between would make the next run drop it as a duplicate.
func (in *Intake) take(ctx context.Context, p *Parsed, changes []record.Change) ([]record.Change, error) {
	p.waits = false
	if err := in.vet(); err != nil {
		return changes, err
	}
	if err := in.fetchSchemas(ctx, p); err != nil {
		return changes, err
	}
	if errors.Is(p.err, format.ErrLoggedAsStatement) {
		if s := in.readStatement(&p.message); s != nil && in.changesOnlyExcluded(s) {
			in.countFiltered(s.Table, p)
			return changes, nil
		}
	}
	if p.err != nil {
		return changes, in.rejectUnreadable(ctx, p, p.err)
	}
	// A repeat may be the only message to describe its table for a while, but one from before a truncate is outdated.
	if p.described != nil && in.sieve.Void(&p.message, p.described.TableName) {
		p.described = nil
	}
	if err := in.dropUndescribed(ctx, p); fault.IsBadRow(err) {
		return changes, in.rejectUnreadable(ctx, p, err)
	} else if err != nil || len(in.queue) > 0 || p.waits {
		return changes, err
	}
	if err := in.follow(ctx, p); fault.IsBadRow(err) {
		return changes, in.rejectUnreadable(ctx, p, err)
	} else if err != nil || len(in.queue) > 0 {
		return changes, err
	}
	if p.statement != nil {
		err := in.followStatement(ctx, p)
		if fault.IsBadRow(err) {
			err = in.reject(ctx, p, err)
		}
		return changes, err
	}
	if p.truncates {
		return changes, in.truncate(ctx, p)
	}
	if p.tombstone && len(p.events) == 0 && !in.followsDelete(p) {
		if err := in.readTombstone(ctx, p); fault.IsBadRow(err) {
			return changes, in.reject(ctx, p, err)
		} else if err != nil {
			return changes, err
		}
	}
	if len(p.events) == 0 {
		return changes, nil
	}
	if in.tombstones != nil && !p.tombstone && len(p.message.Key) > 0 {
		in.noteKey(&p.events[0])
	}
	name := p.events[0].Table
	verdict, err := in.sieve.Judge(&p.message, p.origin.Partition, name)
	if err != nil {
		return changes, in.rejectUnreadable(ctx, p, err)
	}
	if !verdict.Apply {
		return changes, nil
	}
	if !p.converted() {
		p.events = in.selected(p.events)
		if len(p.events) == 0 {
			in.countFiltered(name, p)
		}
		in.convert(p)
	}
	for !p.converted() {
		if err = in.fit(ctx, p); fault.IsBadRow(err) {
			err = in.reject(ctx, p, err)
			p.events, p.changes, p.versions = p.events[:0], p.changes[:0], p.versions[:0]
		}
		if err != nil || len(in.queue) > 0 {
			return changes, err
		}
	}
	in.sieve.Note(verdict)
	if p.message.Header(message.HeaderNoCascade) != nil {
		for i := range p.changes {
			p.changes[i].ChecksOff = true
		}
	}
	in.forgetRename()
	return append(changes, p.changes...), nil
}

func (in *Intake) selected(events []format.Event) []format.Event {
	return slices.DeleteFunc(events, func(e format.Event) bool { return !in.selects(e.Table, e.Schema) })
}

func (in *Intake) countFiltered(name record.TableName, p *Parsed) {
	if in.config.Metrics != nil {
		in.config.Metrics.AddFiltered(name.String(), int64(p.received.Size()))
	}
}

func (in *Intake) truncate(ctx context.Context, p *Parsed) error {
	name := p.truncated.Table
	var t *table
	drops := false
	if !in.selects(name, p.truncated.Schema) {
		in.countFiltered(name, p)
	} else {
		if err := in.refuseInPartitionWorker(p); err != nil {
			return err
		}
		draft, err := in.draftToEmpty(ctx, p)
		if fault.IsBadRow(err) {
			return in.reject(ctx, p, err)
		} else if err != nil {
			return err
		}
		if drops = draft != nil && draft.made && draft.stored != nil && p.drops; drops {
			t = draft
		} else if draft != nil && !draft.missing {
			if err := in.commit(ctx, draft, in.newVersion(draft)); err != nil || len(in.queue) > 0 {
				return err
			}
			t = draft
		}
	}
	// The duplicate filter's record of the truncate is saved with the same declaration that empties the table.
	first, err := in.sieve.Truncate(&p.message, name)
	if err != nil {
		return in.reject(ctx, p, err)
	}
	p.truncates = false
	switch {
	case !first || t == nil:
	case drops:
		in.drop(t)
	default:
		in.queue = append(in.queue, step{declare: &record.Declare{Table: t.stored, Empty: true}, claim: t.claim(t.stored)})
	}
	return nil
}

// drop gives up a table that the task made, so that the next message makes it in its new shape.
func (in *Intake) drop(t *table) {
	in.queue = append(in.queue, step{declare: &record.Declare{Table: t.stored, Empty: true, Drop: true}, claim: claim{TableName: t.name}})
	in.tables[t.name] = &table{name: t.name, made: true, missing: true}
	delete(in.stored, t.name)
	in.retire(t.name)
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.reread, t.name)
}

// retire discards the table's current version, so that the next message builds a new one.
func (in *Intake) retire(name record.TableName) {
	if old := in.versions[name]; old != nil {
		old.superseded = true
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.versions, name)
}

func (in *Intake) rejectUnreadable(ctx context.Context, p *Parsed, cause error) error {
	err := in.reject(ctx, p, cause)
	if err == nil {
		in.sieve.Unreadable(&p.message, p.origin.Partition)
	}
	return err
}

func (in *Intake) reject(ctx context.Context, p *Parsed, cause error) error {
	if in.config.Quarantine == nil {
		return fault.New(p.origin.String(), "%v", cause)
	}
	bad := &connector.BadMessage{Message: p.received, Origin: p.origin, Err: cause}
	if len(p.events) > 0 {
		if v := in.keyedVersion(p, &p.events[0]); v != nil {
			bad.Table, bad.Rows = v.Table, v.keys(p.events)
		}
	}
	return in.config.Quarantine.Reject(ctx, bad)
}

// keyedVersion returns the version by which to read the keys of a bad event, or nil.
func (in *Intake) keyedVersion(p *Parsed, e *format.Event) *version {
	name := in.destination(e.Table, e.Schema)
	if v := in.versions[name]; v != nil {
		return v
	}
	if in.tables[name] == nil {
		return nil
	}
	draft := in.tables[name].clone()
	_ = in.fitEvent(draft, p, e) // it takes the key first, and that is all that counts here
	if len(draft.columns) == 0 {
		return nil
	}
	return in.newVersion(draft)
}
