package sink

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/format/message"
)

// Tail implements queuesink.TailReader. It returns only the messages' headers.
func (t *transport) Tail(ctx context.Context, topic string) []message.Message {
	if _, err := t.describe(ctx, topic); err != nil {
		return nil
	}
	// A partition that is missing from either list is passed over.
	starts, _ := t.admin.ListStartOffsets(ctx, topic)
	ends, _ := t.admin.ListEndOffsets(ctx, topic)
	wanted := map[int32]kgo.Offset{}
	ends.Each(func(end kadm.ListedOffset) {
		if start, listed := starts.Lookup(topic, end.Partition); listed && start.Err == nil && end.Err == nil && start.Offset < end.Offset {
			wanted[end.Partition] = kgo.NewOffset().At(max(start.Offset, end.Offset-2)) // a transaction's marker may follow the last message
		}
	})
	if len(wanted) == 0 {
		return nil
	}
	reader, err := client.Another(t.client, kgo.KeepControlRecords(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: wanted}))
	if err != nil {
		return nil
	}
	defer reader.Close()
	newest := map[int32]message.Message{}
	for seen := map[int32]bool{}; len(seen) < len(wanted); {
		fetches := reader.PollFetches(ctx)
		fetches.EachRecord(func(r *kgo.Record) {
			if seen[r.Partition] {
				return
			}
			if end, _ := ends.Lookup(topic, r.Partition); r.Offset >= end.Offset-1 {
				seen[r.Partition] = true
			}
			if r.Attrs.IsControl() {
				return
			}
			var m message.Message
			for _, header := range r.Headers {
				m.Headers = append(m.Headers, message.Header{Key: header.Key, Value: header.Value})
			}
			newest[r.Partition] = m
		})
		if fetches.Err() != nil {
			break
		}
	}
	return slices.Collect(maps.Values(newest))
}
