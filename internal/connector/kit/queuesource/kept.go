package queuesource

import (
	"context"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// CheckWith runs Check. If that finds no error and the task has run before, it also calls check on the task's position.
// Then it samples the topic, if the plan asks for that.
func (s *Source) CheckWith(ctx context.Context, plan connector.Plan, check func(context.Context, record.Position) error) []*fault.Problem {
	problems := s.Check(ctx, plan)
	if plan.Position.Resume == "" && !plan.FirstRun || slices.ContainsFunc(problems, func(p *fault.Problem) bool { return !p.Warning }) {
		return problems
	}
	if plan.Position.Resume != "" {
		if err := check(ctx, plan.Position); err != nil {
			return append(problems, fault.From(s.where, err))
		}
	}
	if plan.Sample != nil {
		if problem := s.checkSamples(ctx, plan); problem != nil {
			problems = append(problems, problem)
		}
	}
	return problems
}

// CheckShards fails as a stream from the position would, if a shard that it needs is gone or has been cut back.
func (s *Source) CheckShards(ctx context.Context, position record.Position) error {
	_, _, err := s.locate(ctx, position)
	return err
}

func (s *Source) locate(ctx context.Context, position record.Position) (*topology, *Listing, error) {
	from, err := decodeToken(position.Resume)
	if err != nil {
		return nil, nil, err
	}
	listing, err := s.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := s.sameTopic(listing, position.Origin, from.Birth); err != nil {
		return nil, nil, err
	}
	t, err := s.newTopology(from, listing, nil, time.Now())
	return t, listing, err
}

// CheckKept also fails if messages that follow the position have expired.
func (s *Source) CheckKept(ctx context.Context, position record.Position) error {
	t, listing, err := s.locate(ctx, position)
	if err != nil {
		return err
	}
	oldest, err := s.transport.Seek(ctx, listing.Shards, time.Time{})
	if err != nil {
		return err
	}
	for _, p := range t.shards {
		if kept := oldest[p.ID].Offset; kept > p.cursor.Offset {
			return s.lost(&LostError{Shard: p.ID, Wanted: p.cursor.Offset, Nearest: kept})
		}
	}
	return nil
}
