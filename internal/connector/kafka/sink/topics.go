package sink

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

const (
	maxNameBytes = 249
	// stockLimit is max.message.bytes on a broker with stock settings.
	stockLimit = 1<<20 + 12
	// largestLimit leaves room for a request's own fields in what the client, and a stock broker, take at once.
	largestLimit = 100<<20 - 4<<10
	// framing bounds what a batch of one message adds to the message's own bytes.
	framing = 256
)

var illegalInName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// TopicName puts "_" for each character that Kafka refuses.
func (t *transport) TopicName(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("_", len(name))
	}
	name = illegalInName.ReplaceAllString(name, "_")
	return name[:min(len(name), maxNameBytes)]
}

func (t *transport) Topic(ctx context.Context, name string) (*queuesink.Topic, error) {
	found, err := t.ensure(ctx, name, t.dataLayout())
	if err != nil {
		return nil, client.Explain(t.where, "look up topic "+name, err)
	}
	topic := &queuesink.Topic{Name: name, Partitions: len(found.Partitions), Growable: true, Limit: "the topic's max.message.bytes"}
	if found.TopicID != ([16]byte{}) {
		topic.Birth = hex.EncodeToString(found.TopicID[:])
	}
	limit := stockLimit
	switch settings, err := t.settings(ctx, name); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		topic.Limit += ", and allow the account DescribeConfigs so that it sees the limit"
	case err != nil:
		return nil, client.Explain(t.where, "read the settings of topic "+name, err)
	default:
		topic.Compacted = isCompacted(settings)
		if given, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
			limit = min(given, largestLimit)
		}
	}
	topic.MaxBytes = limit - framing
	t.limits.Store(name, int32(limit))
	return topic, nil
}

func isCompacted(settings map[string]string) bool {
	return strings.Contains(settings["cleanup.policy"], "compact")
}

func (t *transport) batchLimit(topic string) int32 {
	if limit, known := t.limits.Load(topic); known {
		return limit.(int32)
	}
	return stockLimit
}

// ensure describes a topic, and creates it if it is missing. It does not try to create first, since the account may lack that
// right.
func (t *transport) ensure(ctx context.Context, name string, as layout) (*kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	for created := false; ; {
		topic, err := t.describe(ctx, name)
		switch {
		case err == nil && len(topic.Partitions) > 0:
			return topic, nil
		case errors.Is(err, kerr.UnknownTopicOrPartition) && !created:
			err, created = t.create(ctx, name, as, forReal), true
		case kerr.IsRetriable(err):
			err = nil
		}
		if err == nil {
			err = limit.Sleep(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return nil, err
		}
	}
}

// describe asks a broker for a topic's metadata. It avoids kadm, which would answer from the client's cache.
func (t *transport) describe(ctx context.Context, name string) (*kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &name}}, true
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 {
		return nil, fmt.Errorf("the broker described %d topics for one", len(response.Topics))
	}
	return &response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

type creation uint8

const (
	forReal creation = iota
	dryRun
)

// layout is how a topic is created. Its zero value leaves all to the broker.
type layout struct {
	partitions int
	settings   map[string]*string
}

func (t *transport) dataLayout() layout { return layout{partitions: t.options.Partitions} }

func (t *transport) create(ctx context.Context, name string, as layout, how creation) error {
	create := t.admin.CreateTopics
	if how == dryRun {
		create = t.admin.ValidateCreateTopics
	}
	const brokerDefault = -1
	responses, err := create(ctx, int32(cmp.Or(as.partitions, brokerDefault)), int16(cmp.Or(t.options.Replicas, brokerDefault)), as.settings, name)
	switch err = cmp.Or(err, responses[name].Err); {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fault.New(t.where, "topic %s does not exist, and the account may not create it", name).
			WithFix("create it, or allow the account Create on it")
	case err != nil && responses[name].ErrMessage != "":
		err = fmt.Errorf("%w (%s)", err, responses[name].ErrMessage)
	}
	return client.Explain(t.where, "create topic "+name, err)
}

// settings returns a topic's configuration. It retries while the broker does not know a newly created topic yet.
func (t *transport) settings(ctx context.Context, name string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	for {
		described, err := t.admin.DescribeTopicConfigs(ctx, name)
		if err != nil {
			return nil, err
		}
		topic, err := described.On(name, nil)
		if err = cmp.Or(err, topic.Err); errors.Is(err, kerr.UnknownTopicOrPartition) && limit.Sleep(ctx, 20*time.Millisecond) == nil {
			continue
		}
		settings := map[string]string{}
		for _, config := range topic.Configs {
			settings[config.Key] = config.MaybeValue()
		}
		return settings, err
	}
}
