package sink

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/fault"
)

func (t *transport) Check(ctx context.Context, topics []string) (problems []*fault.Problem) {
	for _, name := range topics {
		found, err := t.check(ctx, name)
		problems = append(problems, found...)
		if err = client.Explain(t.where, "check topic "+name, err); err != nil {
			problems = append(problems, fault.From(t.where, err))
		}
		if fault.IsTransient(err) || ctx.Err() != nil {
			break // the other topics would only wait for the same error
		}
	}
	return problems
}

func (t *transport) check(ctx context.Context, name string) (problems []*fault.Problem, err error) {
	mayNotWrite := fault.New(t.where, "the account may not write to topic %s", name).WithFix("allow it Write on the topic")
	topic, err := t.describe(ctx, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, t.create(ctx, name, t.dataLayout(), dryRun)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, mayNotWrite
	case err != nil:
		return nil, err
	}
	// An old broker lists no operations at all.
	if allowed := kadm.DecodeACLOperations(topic.AuthorizedOperations); len(allowed) > 0 && !slices.Contains(allowed, kadm.OpWrite) {
		problems = append(problems, mayNotWrite)
	}
	if wanted := t.options.Partitions; wanted != 0 && wanted != len(topic.Partitions) {
		problems = append(problems, fault.New(t.where, "topic %s keeps its %d partitions; sink.partitions (%d) is for new topics",
			name, len(topic.Partitions), wanted).AsWarning())
	}
	settings, err := t.settings(ctx, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return append(problems, fault.New(t.where, "the account may not read the settings of topic %s, so its max.message.bytes is taken to be %d",
			name, stockLimit).WithFix("allow it DescribeConfigs on the topic").AsWarning()), nil
	}
	if isCompacted(settings) {
		problems = append(problems, fault.New(t.where,
			"topic %s is compacted: a late reader sees only each key's last message, and the rows of a table with no key are refused", name).
			WithFix("set cleanup.policy=delete, unless every table has a key and the last state is enough").AsWarning())
	}
	return problems, err
}
