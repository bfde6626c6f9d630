package queuesource

import (
	"context"
	"slices"
	"time"

	"millrace/internal/lib/limit"
)

// arrival is a time at which producers may have begun to use added shards. Services do not report when shards were added, so
// it is inferred: new shards have the highest numbers and no earlier messages. Most arrivals are coincidences, which cost
// little.
//
// Adding shards moves keys, also between the old shards. So the stream reads every shard up to an arrival before it goes on,
// and takes the last messages before that point in the order of their timestamps.
type arrival struct {
	// first is the index of the first new shard in the listing.
	first int
	at    time.Time
	// telling is set if the message that marks the arrival has a key, and is the first that its shard ever had.
	telling bool
}

// spreadsKeys reports whether producers spread keys over all these shards, so that adding a shard moves keys.
func spreadsKeys(shards []Shard) bool {
	return len(shards) > 1 && !slices.ContainsFunc(shards, func(s Shard) bool { return !s.TakesKeysLate || s.Closed })
}

// arrivals returns the arrivals that lie ahead of the cursors, earliest first.
func (s *Source) arrivals(ctx context.Context, shards []Shard, cursors map[string]Cursor) (found []arrival, _ error) {
	unread := func(shard Shard) bool { return cursors[shard.ID].Offset < shard.End.Offset }
	if !spreadsKeys(shards) || !slices.ContainsFunc(shards[1:], unread) {
		return nil, nil
	}
	oldest, err := s.seek(ctx, shards, time.Time{})
	if err != nil {
		return nil, err
	}
	readers := map[string]Reader{}
	for i := len(shards) - 1; i > 0 && cursors[shards[i].ID].Offset <= oldest[shards[i].ID].Offset; i-- {
		var next *Message
		if shard := shards[i]; unread(shard) {
			if readers[shard.Host] == nil {
				readers[shard.Host], err = s.transport.NewReader(shard.Host)
				if err != nil {
					return nil, err
				}
				defer readers[shard.Host].Close() //nolint:gocritic // it serves the host's other shards too
			}
			if next, err = peek(ctx, readers[shard.Host], shard, cursors[shard.ID]); err != nil {
				return nil, err
			}
		}
		if next != nil && !next.Time.IsZero() && (found == nil || next.Time.Before(found[0].at)) {
			found = slices.Insert(found, 0, arrival{at: next.Time, telling: next.Key != nil && next.Offset == shards[i].Start.Offset})
		}
		if found != nil {
			found[0].first = i
		}
	}
	return found, nil
}

// peek returns the message after a cursor, or nil if the shard has none.
func peek(ctx context.Context, reader Reader, shard Shard, from Cursor) (*Message, error) {
	for from.Offset < shard.End.Offset {
		fetched, err := persist(ctx, func() (Fetched, error) { return reader.Fetch(ctx, []Want{{shard.ID, from}}, minFetchBytes) })
		if err != nil {
			return nil, err
		}
		for _, page := range fetched.Pages {
			if len(page.Messages) > 0 {
				return &page.Messages[0], nil
			}
			from = page.Next
		}
		if err := limit.Sleep(ctx, fetched.Throttled); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (s *Source) seek(ctx context.Context, shards []Shard, moment time.Time) (map[string]Cursor, error) {
	return persist(ctx, func() (map[string]Cursor, error) { return s.transport.Seek(ctx, shards, moment) })
}
