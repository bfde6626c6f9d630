package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/fault"
)

const (
	fixLogin     = "check the URL's user and password, and that its sasl option names the account's mechanism"
	fixMechanism = "set the URL's sasl option to a mechanism in the broker's sasl.enabled.mechanisms"
	fixKeyless   = "a compacted topic needs a key in every message: give the table a key and allow the account DescribeConfigs, or set cleanup.policy=delete"
)

var fixes = map[*kerr.Error]string{
	kerr.UnsupportedSaslMechanism:    fixMechanism,
	kerr.IllegalSaslState:            "this port takes no login: remove the URL's user and password, or name the broker's SASL port",
	kerr.TopicAuthorizationFailed:    "allow the account the operation on the topic: Write for a sink, Read for a source",
	kerr.GroupAuthorizationFailed:    "allow the account Read on the consumer group",
	kerr.ClusterAuthorizationFailed:  "allow the account Write on its topics, and before Kafka 2.8 IdempotentWrite on the cluster",
	kerr.MessageTooLarge:             "raise the topic's max.message.bytes, and allow the account DescribeConfigs so that it sees the limit",
	kerr.RecordListTooLarge:          "raise the topic's segment.bytes above its max.message.bytes",
	kerr.InvalidTopicException:       "name the topic with up to 249 letters, digits, '.', '_' and '-', and unlike any that differs only in '.' and '_'",
	kerr.InvalidReplicationFactor:    "set sink.replicas to no more than the number of brokers",
	kerr.InvalidPartitions:           "set sink.partitions to a number that the cluster allows",
	kerr.PolicyViolation:             "create the topic as the cluster's policy demands",
	kerr.InvalidRecord:               fixKeyless,
	kerr.UnsupportedForMessageFormat: "set sink.compression: none, as Azure Event Hubs needs, or raise the topic's message.format.version",
	kerr.InvalidTimestamp:            "correct this machine's clock, or widen the topic's message.timestamp limits",
	kerr.UnsupportedCompressionType:  "choose another sink.compression",
	kerr.UnsupportedVersion:          "upgrade the broker",

	kerr.TransactionalIDAuthorizationFailed: "allow the account Write on the transactional id, which has the name of the checkpoint's topic",
	kerr.InvalidTransactionTimeout:          "raise the brokers' transaction.max.timeout.ms to 600000",
}

// curable lists errors that the protocol marks as not retriable, but that go away with a new client.
var curable = []*kerr.Error{
	kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping,
	kerr.UnknownServerError, kerr.BrokerNotAvailable,
	// A transaction that has timed out looks like one whose producer is fenced. The next Acquire tells them apart.
	kerr.ProducerFenced, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.OperationNotAttempted, kerr.ConcurrentTransactions,
}

// Explain makes a client's error transient, or else a Problem with a fix. It passes on nil, a cancellation,
// and an error that has been explained.
func Explain(where, operation string, err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); err == nil || explained || errors.Is(err, context.Canceled) {
		return err
	}
	problem := fault.New(where, "%s: %v", operation, err)
	// A login that has worked may be in the middle of a rotation. Connect decides whether the refusal is final.
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return fault.Transient(problem.WithFix(fixLogin))
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable && !slices.Contains(curable, code) {
		if fix := fixes[code]; fix != "" {
			return problem.WithFix("%s", fix)
		}
		return problem.WithFix("look for the cause in the broker's log")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.WithFix("name the broker's certificate authority with tls-ca=FILE, and the broker as its certificate does; " +
			"tls=verify-ca does not check the name")
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return problem.WithFix("this port does not speak TLS: remove the URL's tls options, or name the broker's TLS port")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return problem.WithFix("the broker refused the TLS handshake: name a certificate that it trusts with tls-cert and tls-key")
	}
	// The library has no type for this one.
	if strings.Contains(err.Error(), "tls alert") {
		return problem.WithFix("this port speaks TLS: add tls=true or tls-ca=FILE to the URL")
	}
	// A broker that is shutting down closes the connection in the same way as one that requires TLS or a login.
	if _, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		return fault.Transient(problem.WithFix("if the broker is up, give the URL the tls options and the login that its port needs"))
	}
	if isSilent(err) {
		problem.What = operation + ": the broker does not answer"
	}
	if isUnreachable(err) {
		return fault.Transient(problem.WithFix("check that the brokers run, and that this machine reaches their advertised.listeners"))
	}
	return fault.Transient(fmt.Errorf("%s: %s: %w", where, operation, err))
}

func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || isSilent(err)
}

func isSilent(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}
