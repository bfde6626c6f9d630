package sink

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

const (
	transactionLog    = "__transaction_state"
	fixTransactionLog = "set the brokers' transaction.state.log.replication.factor and transaction.state.log.min.isr to no more than " +
		"the number of brokers, or set sink.exactlyOnce: false"
)

func (j *journal) Check(ctx context.Context) (problems []*fault.Problem) {
	for _, err := range []error{j.checkTopic(ctx), j.checkTransactions(ctx)} {
		if err != nil {
			problems = append(problems, fault.From(j.where, err))
		}
	}
	return problems
}

func (j *journal) checkTopic(ctx context.Context) error {
	name := j.topic.Name
	topic, err := j.describe(ctx, name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return j.create(ctx, name, j.layout(), dryRun)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil // Read reports it
	case err != nil:
		return j.explain("check", err)
	}
	allowed := kadm.DecodeACLOperations(topic.AuthorizedOperations)
	if len(allowed) > 0 && (!slices.Contains(allowed, kadm.OpWrite) || !slices.Contains(allowed, kadm.OpRead)) {
		return j.forbidden()
	}
	settings, err := j.settings(ctx, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil // the seal shows if records have expired
	}
	if policy := settings["cleanup.policy"]; err == nil && policy != "compact" {
		return fault.New(j.where, "topic %s has cleanup.policy=%s, so the checkpoint in it would expire", name, policy).
			WithFix("set its cleanup.policy=compact")
	}
	return j.explain("check", err)
}

func (j *journal) checkTransactions(ctx context.Context) error {
	const operation = "check the brokers' transactions"
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, j.client)
	if err != nil {
		return client.Explain(j.where, operation, err)
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool { return key.ApiKey == kmsg.EndTxn.Int16() }) {
		return fault.New(j.where, "the broker has no transactions").WithFix("set sink.exactlyOnce: false")
	}
	if err := j.checkBrokerSettings(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, j.patience)
	defer cancel()
	switch err := j.probeTransactionalID(ctx); {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return fault.New(j.where, "the account may not use the transactional id %s", j.topic.Name).WithFix("allow it Write on that transactional id")
	case errors.Is(err, kerr.CoordinatorNotAvailable):
		return fault.New(j.where, "no broker coordinates transactions: the topic %s cannot be created, or has no leader", transactionLog).
			WithFix(fixTransactionLog)
	default:
		return client.Explain(j.where, operation, err)
	}
}

// probeTransactionalID ends a transaction of a producer that does not exist. A broker checks the account's rights before it
// finds that out. Taking the id instead would fence a running task.
func (j *journal) probeTransactionalID(ctx context.Context) error {
	prober, err := client.Another(j.client, kgo.RequestRetries(0)) // the library's retries would hide the reason
	if err != nil {
		return err
	}
	defer prober.Close()
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = j.topic.Name, -1, -1
	for unavailable := false; ; {
		response, err := request.RequestWith(ctx, prober)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
			if !kerr.IsRetriable(err) && !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
				return nil
			}
		}
		// The first request for a coordinator makes the brokers create their transaction log, which takes a while.
		unavailable = unavailable || errors.Is(err, kerr.CoordinatorNotAvailable)
		if kerr.IsRetriable(err) && limit.Sleep(ctx, 100*time.Millisecond) == nil {
			continue
		}
		if unavailable && ctx.Err() != nil {
			return kerr.CoordinatorNotAvailable
		}
		return err
	}
}

// checkBrokerSettings finds nothing if the account may not read the brokers' settings.
func (j *journal) checkBrokerSettings(ctx context.Context) error {
	cluster, err := j.admin.BrokerMetadata(ctx)
	if err != nil || len(cluster.Brokers) == 0 {
		return client.Explain(j.where, "list the brokers", err)
	}
	described, _ := j.admin.DescribeBrokerConfigs(ctx, cluster.Brokers[0].NodeID)
	numbers := map[string]int{}
	for _, broker := range described {
		for _, config := range broker.Configs {
			numbers[config.Key], _ = strconv.Atoi(config.MaybeValue())
		}
	}
	if most := numbers["transaction.max.timeout.ms"]; most > 0 && int64(most) < j.timeout.Milliseconds() {
		return fault.New(j.where, "the brokers' transaction.max.timeout.ms is %d", most).WithFix("raise it to %d", j.timeout.Milliseconds())
	}
	needs := []string{"transaction.state.log.min.isr"}
	if _, err := j.describe(ctx, transactionLog); errors.Is(err, kerr.UnknownTopicOrPartition) {
		needs = []string{"transaction.state.log.replication.factor", needs[0]}
	}
	for _, key := range needs {
		if numbers[key] > len(cluster.Brokers) {
			return fault.New(j.where, "transactions need %d brokers (%s), and the cluster has %d", numbers[key], key, len(cluster.Brokers)).
				WithFix(fixTransactionLog)
		}
	}
	return nil
}
