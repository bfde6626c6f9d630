package queuesource

import (
	"context"
	"slices"
	"time"

	"millrace/internal/connector/kit/schemainfer"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Entangled implements connector.Divisible.
func (s *Source) Entangled(ctx context.Context, whole record.Position) (bool, error) {
	cursors, err := Cursors(whole)
	if err != nil {
		return false, err
	}
	goal, err := s.list(ctx)
	if err != nil {
		return false, err
	}
	arrivals, err := s.arrivals(ctx, goal.Shards, cursors)
	if len(arrivals) == 0 {
		return false, err
	}
	cuts, err := s.seek(ctx, goal.Shards, arrivals[len(arrivals)-1].at.Add(time.Millisecond))
	if err != nil {
		return false, err
	}
	for i, shard := range goal.Shards {
		if cut := cuts[shard.ID]; cut.Offset < shard.End.Offset {
			goal.Shards[i].End = cut
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goal = goal
	return true, nil
}

// Part implements connector.Divisible.
func (s *Source) Part(whole record.Position, partition string) (record.Position, error) {
	return s.rewrite(whole, whole, func(t, _ *token) error {
		t.Divided = len(t.Places)
		t.Places = slices.DeleteFunc(t.Places, func(p place) bool { return p.Shard != partition })
		return nil
	})
}

// Merge implements connector.Divisible. A skip names a change that is already in the sink, so an outdated skip does no harm.
func (s *Source) Merge(whole, part record.Position, partition string) (record.Position, error) {
	whole.Next = whole.Next.Max(part.Next)
	return s.rewrite(whole, part, func(t, other *token) (err error) {
		t.Places = append(slices.DeleteFunc(t.Places, func(p place) bool { return p.Shard == partition }), other.Places...)
		t.Skips, err = slices.Concat(t.Skips, other.Skips).with(nil)
		if err == nil {
			t.State, err = schemainfer.WithPartition(t.State, other.State, partition)
		}
		return err
	})
}

// WithTables implements connector.Divisible.
func (s *Source) WithTables(position, from record.Position) (record.Position, error) {
	return s.rewrite(position, from, func(t, other *token) (err error) {
		t.State, err = schemainfer.WithTables(t.State, other.State)
		return err
	})
}

func (s *Source) rewrite(position, other record.Position, change func(t, other *token) error) (record.Position, error) {
	t, err := decodeToken(position.Resume)
	if err != nil {
		return position, err
	}
	second, err := decodeToken(other.Resume)
	if err == nil {
		err = change(&t, &second)
	}
	if err == nil {
		position.Label = t.label(s.topic)
		position.Resume, err = t.encode()
	}
	return position, err
}

// Older implements connector.Divisible.
func (s *Source) Older(ctx context.Context, whole record.Position, partition string) (map[string]func(record.Position) bool, error) {
	listing, err := s.transport.List(ctx)
	if err != nil {
		return nil, err
	}
	cursors, err := Cursors(whole)
	if err != nil {
		return nil, err
	}
	shards, awaited := listing.Shards, map[string]Cursor{}
	place := slices.IndexFunc(shards, func(shard Shard) bool { return shard.ID == partition })
	if _, known := cursors[partition]; known {
		if awaited, err = s.beforeArrival(ctx, shards, cursors, place); err != nil {
			return nil, err
		}
	} else {
		for _, shard := range shards[:max(0, place)] {
			awaited[shard.ID] = shard.End
		}
	}
	older := map[string]func(record.Position) bool{}
	for id, end := range awaited {
		older[id] = func(position record.Position) bool {
			cursors, _ := Cursors(position) // the partition worker that owns the position reports any error
			return cursors[id].Offset >= end.Offset
		}
	}
	return older, nil
}

// beforeArrival returns the cursors that the older shards had when shards[place] arrived. Partition workers can wait for each
// other only when they start, so it fails if keys have also moved between older shards. Keys do so unless the new shard count
// is a multiple of the old one.
func (s *Source) beforeArrival(ctx context.Context, shards []Shard, cursors map[string]Cursor, place int) (awaited map[string]Cursor, _ error) {
	arrivals, err := s.arrivals(ctx, shards, cursors)
	if err != nil {
		return nil, err
	}
	for _, a := range arrivals {
		old := shards[:a.first]
		if a.telling && len(shards)%len(old) != 0 {
			cuts, err := s.seek(ctx, old, a.at)
			if err != nil {
				return nil, err
			}
			// The arrival is no coincidence if every older shard had many messages before a newer shard had any.
			if !slices.ContainsFunc(old, func(shard Shard) bool { return cuts[shard.ID].Offset < turnMessages }) {
				return nil, s.movedKeys(len(old))
			}
		}
		if a.first <= place {
			if awaited, err = s.seek(ctx, old, a.at.Add(time.Millisecond)); err != nil {
				return nil, err
			}
		}
	}
	return awaited, nil
}

// refuseMovedKeys stops a partition worker at a change whose order matters, once producers use shards that were added after
// the partitions were assigned.
func (st *stream) refuseMovedKeys(changes []record.Change) error {
	if st.env.Partition == "" || st.used <= st.divided ||
		!slices.ContainsFunc(changes, func(c record.Change) bool { return c.Op != record.Insert || c.Table.KeyIndex() != nil }) {
		return nil
	}
	return st.movedKeys(st.divided)
}

func (s *Source) movedKeys(before int) error {
	return fault.New(s.where, "topic %s has grown from %d partitions, so keys have moved, and partitions that are read apart cannot keep their order", s.topic, before).
		WithFix("set coordinator.distributed=false, and true again once the task has caught up")
}
