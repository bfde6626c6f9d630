package badrows

import (
	"context"
	"errors"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Reject implements connector.Quarantine.
func (k *Manager) Reject(_ context.Context, bad *connector.BadMessage) error {
	e := &entry{Message: true, Origin: bad.Origin, Identity: place(bad.Origin)}
	e.Position = bad.Origin.String()
	if table := bad.Table; table != nil {
		e.Name, e.Table = table.TableName, table.String()
		for _, row := range bad.Rows {
			if key := table.Key(); key != nil && known(row, key) {
				e.Keys = append(e.Keys, fingerprint(table, row))
				if e.Key == "" {
					e.Key = table.DescribeKey(row, key)
				}
			}
		}
		// If some rows' keys could not be read, later writes of the known keys do not supersede the whole message.
		e.Keyless = len(e.Keys) == 0 || len(e.Keys) < len(bad.Rows)
	}
	return k.transact(func() error {
		switch {
		case k.has(indexKey{kind: hasIdentity, text: e.Identity}):
			return nil
		case !k.policy.Keep:
			return stop(e.where(), bad.Err)
		default:
			return k.admit(e, nil, &content{Message: &bad.Message}, bad.Err)
		}
	})
}

func samePartition(a, b *record.Origin) bool {
	return a != nil && b != nil && a.Server == b.Server && a.Log == b.Log && a.Partition == b.Partition
}

// overtake records, in each kept message, which of its rows the items are about to overwrite. A message is kept as soon
// as it is read, so older changes may be written after that. Only their offsets tell which is newer.
func (k *Manager) overtake(items []item, write *connector.Write) {
	if !k.has(indexKey{kind: isMessage}) {
		return
	}
	type stream struct {
		server, log, partition string
		table                  record.TableName
	}
	newest := map[stream]*item{}
	for i := range items {
		it := &items[i]
		if it.Origin == nil {
			continue
		}
		keyless := it.Table.Key() == nil
		for _, e := range k.find(indexKey{kind: hasIdentity, text: place(it.Origin)}) {
			// The stream may read the kept message itself again after a restart, and decode it this time.
			it.idle = keyless && e.State == Replayed
			if e.State == Waiting {
				k.supersede(e, it, write)
			}
		}
		if !keyless {
			for _, key := range it.keys() {
				k.overtakeKey(key, it, write)
			}
		}
		l := stream{it.Origin.Server, it.Origin.Log, it.Origin.Partition, it.Table.TableName}
		if last := newest[l]; (!keyless || it.Op != record.Insert) && (last == nil || last.Origin.Precedes(it.Origin)) {
			newest[l] = it
		}
	}
	for _, e := range k.find(indexKey{kind: isMessage}) {
		for _, it := range newest {
			if samePartition(e.Origin, it.Origin) && e.Origin.Precedes(it.Origin) {
				if k.markOvertaken(e, it.Table.TableName); e.State == Replayed && e.Until.Txn == 0 {
					k.edit(e, func() { k.extend(e, until(it, write)) })
				}
			}
		}
	}
}

func (k *Manager) markOvertaken(e *entry, table record.TableName) {
	if e.State == Waiting && !slices.Contains(e.Overtaken, table) {
		k.edit(e, func() { e.Overtaken = append(e.Overtaken, table) })
	}
}

func (k *Manager) overtakeKey(key string, it *item, write *connector.Write) {
	for _, e := range k.find(indexKey{kind: hasKey, text: key}) {
		switch {
		case !e.watchesPartition():
		case !samePartition(e.Origin, it.Origin):
			k.block(e, "another partition has written the same key, and partitions have no order between them")
		case it.Origin.Precedes(e.Origin) && e.State == Replayed && !slices.Contains(e.Outdated, key):
			k.setState(e, Waiting, "an earlier message was written after its replay")
		case e.Origin.Precedes(it.Origin) && e.State == Waiting && !it.After.Complete():
			k.block(e, "a later message has changed only a part of the row, and this one may have the rest")
		case e.Origin.Precedes(it.Origin) && !slices.Contains(e.Outdated, key):
			k.edit(e, func() { e.Outdated = append(e.Outdated, key) })
			if e.State == Waiting && !e.Keyless && !slices.ContainsFunc(e.Keys, func(key string) bool { return !slices.Contains(e.Outdated, key) }) {
				k.supersede(e, it, write)
			}
		}
	}
}

// reread parses a kept message again, returns the changes that no later change has replaced, and alters the sink's
// tables to fit them.
func (r *replay) reread(e *entry, c *content) ([]item, error) {
	source := r.source.Partitioned
	if source == nil {
		return nil, refused("the task's source does not read messages")
	}
	declares, changes, err := source.Reread(r.ctx, r.checkpoint, &connector.BadMessage{Message: *c.Message, Origin: e.Origin, Err: errors.New(e.Error)})
	if err != nil {
		return nil, refusalUnlessTransient(err)
	}
	var items []item
	for _, change := range changes {
		change.At, change.Origin = record.Offset{}, e.Origin
		it := item{Change: change, kind: ordered, lenient: true}
		keys, outdated := it.keys(), 0
		tracked := len(keys) > 0
		for _, key := range keys {
			if tracked = tracked && slices.Contains(e.Keys, key); slices.Contains(e.Outdated, key) {
				outdated++
			}
		}
		switch {
		case outdated > 0 && outdated == len(keys):
		case outdated > 0 || !tracked && slices.Contains(e.Overtaken, change.Table.TableName):
			return nil, refused("later messages have changed %s, and may have changed this row", change.Table)
		default:
			items = append(items, it)
		}
	}
	return items, r.declare(declares)
}

func (r *replay) declare(declares []*record.Declare) error {
	shaper := r.sink.Shaper
	for _, declare := range declares {
		var err error
		switch {
		case declare.Empty:
			return refused("it would empty %s, which may hold newer rows", declare.Table)
		case shaper == nil:
			err = r.sink.Create(r.ctx, declare.Table, r.checkpoint.Defaults, false)
		case declare.Shape != nil:
			err = shaper.Reshape(r.ctx, declare.Shape, declare.Retype)
		}
		if err != nil {
			return refusalUnlessTransient(err)
		}
	}
	return nil
}

// recordReplay lets a replayed message's rows supersede older kept rows, as any other write would.
func (k *Manager) recordReplay(e *entry, items []item) {
	k.removeFromIndex(e)
	write := &connector.Write{}
	k.overtake(slices.Clone(items), write)
	for i := range items {
		if items[i].Table.Key() == nil {
			continue
		}
		for _, older := range k.met(&items[i]) {
			k.setState(older, Superseded, "by "+e.Position)
		}
		for _, key := range items[i].keys() {
			if !slices.Contains(e.Keys, key) && !slices.Contains(e.Overtaken, items[i].Table.TableName) {
				e.Keys = append(e.Keys, key)
			}
		}
	}
	k.addToIndex(e)
	k.unsaved[e.ID] = e
}

func refusalUnlessTransient(err error) error {
	if fault.IsTransient(err) || errors.Is(err, connector.ErrFenced) || errors.Is(err, context.Canceled) {
		return err
	}
	return refused("%s", reason(err))
}
