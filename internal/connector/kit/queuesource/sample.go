package queuesource

import (
	"context"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/schemainfer"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

// The limits of a sample.
const (
	sampledShards   = 8
	sampledMessages = 200 // of each shard
	sampleTime      = 10 * time.Second
)

// checkSamples reads the messages that the next run would begin with, and reports what would stop it. It commits nothing.
func (s *Source) checkSamples(ctx context.Context, plan connector.Plan) *fault.Problem {
	samples, from, err := s.nextSamples(ctx, plan)
	// With nothing to read yet, older messages still show what the producer writes.
	older := err == nil && len(samples) == 0 && plan.FirstRun
	if older {
		plan.Sample = &connector.Sampling{Start: startEarliest}
		samples, from, err = s.nextSamples(ctx, plan)
	}
	if err != nil {
		return fault.New(s.where, "the messages of %s could not be sampled: %v", s.topic, err).AsWarning()
	}
	problem := s.intake.DryRun(ctx, samples, plan.Tables, from.State)
	if problem != nil && (older || plan.Sample.KeepsBad && problem.Where != "source.format") {
		return problem.AsWarning()
	}
	return problem
}

func (s *Source) nextSamples(ctx context.Context, plan connector.Plan) (samples []schemainfer.Sample, from token, _ error) {
	ctx, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	position := plan.Position
	if plan.FirstRun {
		checkpoint, err := s.Begin(ctx, plan.Sample.Start)
		if err != nil {
			return nil, from, err
		}
		position = checkpoint.Position
	}
	t, listing, err := s.locate(ctx, position) // it also tells the intake how many partitions there are
	if err != nil {
		return nil, from, err
	}
	sampled := 0
	for _, p := range t.shards {
		if sampled == sampledShards || p.cursor.Offset >= p.End.Offset {
			continue
		}
		messages, err := s.sampleShard(ctx, p.Shard, p.cursor)
		if err != nil {
			return nil, from, err
		}
		for _, m := range messages {
			origin := &record.Origin{Server: listing.Origin, Log: s.topic, Partition: p.ID, Pos: uint64(m.Offset), Part: m.Part, Time: m.Time}
			samples = append(samples, schemainfer.Sample{Message: m.Message, Origin: origin})
		}
		sampled++
	}
	from, err = decodeToken(position.Resume)
	return samples, from, err
}

// sampleShard returns the first messages after a cursor, from one fetch.
func (s *Source) sampleShard(ctx context.Context, shard Shard, from Cursor) (messages []Message, _ error) {
	reader, err := s.transport.NewReader(shard.Host)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for len(messages) == 0 && from.Offset < shard.End.Offset {
		fetched, err := persist(ctx, func() (Fetched, error) {
			return reader.Fetch(ctx, []Want{{shard.ID, from}}, maxFetchBytes/sampledShards)
		})
		if err != nil {
			return nil, err
		}
		for _, page := range fetched.Pages {
			messages, from = append(messages, page.Messages...), page.Next
		}
		if err := limit.Sleep(ctx, fetched.Throttled); err != nil {
			return nil, err
		}
	}
	return messages[:min(len(messages), sampledMessages)], nil
}
