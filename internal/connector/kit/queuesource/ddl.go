package queuesource

import (
	"context"
	"slices"

	"millrace/internal/record"
)

// emitDDL emits the steps of the last DDL message, and waits for each, so that the intake can then ask the sink about its tables.
//
// The position before a step holds that step. So a restart emits it before any row, and with the same offset, by which the
// engine recognizes a statement that it has begun.
func (st *stream) emitDDL(ctx context.Context) error {
	for {
		ddl, err := st.intake.NextDDL()
		if ddl == nil {
			return err
		}
		if err := st.flush(); err != nil {
			return err
		}
		st.intake.FinishDDL()
		applied := make(chan struct{})
		st.batch, st.moved = record.Batch{DDL: ddl, Applied: applied}, true
		if err := st.flush(); err != nil {
			return err
		}
		select {
		case <-applied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// alone reports whether no other shard than the given one has ever had a message.
func (s *Source) alone(ctx context.Context, id string) (bool, error) {
	listing, err := persist(ctx, func() (*Listing, error) { return s.transport.List(ctx) })
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(listing.Shards, func(shard Shard) bool { return shard.ID != id && shard.End.Offset > shard.Start.Offset }), nil
}
