package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector/kafka/client"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/lib/limit"
)

const (
	// transactionTimeout is below a stock broker's transaction.max.timeout.ms of 15 minutes.
	transactionTimeout = 10 * time.Minute
	// endPatience is how long a reader that is not the owner waits for an open transaction, and how long an abort may take.
	endPatience = 2 * time.Second
)

// journalSettings keep the topic small, since compaction leaves the newest segment alone.
var journalSettings = map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("4194304")}

// journal implements queuesink.Journal. Its topic has one partition, and its name is also the transactional id.
type journal struct {
	*transport
	topic   *queuesink.Topic
	timeout time.Duration
	// producer is set by Fence. It is never used after an error, because the library would take a new producer epoch by itself,
	// and go on without the messages of the aborted transaction.
	producer *kgo.Client
	open     bool
}

// Journal implements queuesink.Transactor.
func (t *transport) Journal(name string) queuesink.Journal {
	return &journal{transport: t, topic: &queuesink.Topic{Name: name}, timeout: transactionTimeout}
}

func (j *journal) Timeout() time.Duration { return j.timeout }

func (j *journal) Fence(ctx context.Context) error {
	if j.producer != nil {
		return nil
	}
	if _, err := j.ensure(ctx, j.topic.Name, j.layout()); err != nil {
		return j.explain("look up", err)
	}
	producer, err := client.Another(j.client, kgo.TransactionalID(j.topic.Name), kgo.TransactionTimeout(j.timeout),
		// A broker is still ending one transaction when the next begins, and the library would wait 20 ms to ask again.
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, j.patience)
	defer cancel()
	if _, _, err := producer.ProducerID(ctx); err != nil {
		producer.Close()
		return client.Explain(j.where, "take the transactional id "+j.topic.Name, err)
	}
	j.producer = producer
	return nil
}

func (j *journal) layout() layout { return layout{partitions: 1, settings: journalSettings} }

func (j *journal) Send(ctx context.Context, envelopes []queuesink.Envelope) error {
	if err := context.Cause(j.sound); err != nil {
		return err
	}
	if !j.open {
		if err := j.producer.BeginTransaction(); err != nil {
			return j.abandon(client.Explain(j.where, "begin a transaction", err))
		}
		j.open = true
	}
	return j.abandon(j.send(ctx, j.producer, envelopes, func() {}))
}

func (j *journal) Commit(ctx context.Context, envelopes []queuesink.Envelope, changed queuesink.Records) error {
	for key, value := range changed {
		envelopes = append(envelopes, queuesink.Envelope{Message: message.Message{Key: []byte(key), Value: value}, Topic: j.topic})
	}
	if err := j.Send(ctx, envelopes); err != nil {
		return err
	}
	j.metrics.Commit.Start()
	defer j.metrics.Commit.Stop()
	ctx, cancel := context.WithTimeout(ctx, j.patience)
	defer cancel()
	j.open = false // a commit that may have arrived must not be followed by an abort
	return j.abandon(client.Explain(j.where, "commit a transaction", j.producer.EndTransaction(ctx, kgo.TryCommit)))
}

// abandon returns its argument. If that is an error, the transport sends nothing more.
func (j *journal) abandon(err error) error {
	if err != nil {
		j.fail(err)
	}
	return err
}

// Close aborts the open transaction, so that consumers need not wait for it to time out.
func (j *journal) Close() {
	if j.producer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), endPatience)
	defer cancel()
	if j.open && j.producer.AbortBufferedRecords(ctx) == nil {
		_ = j.producer.EndTransaction(ctx, kgo.TryAbort) // or else the next Fence aborts it
	}
	j.producer.Close()
}

func (j *journal) Read(ctx context.Context) (queuesink.Records, error) {
	switch _, err := j.describe(ctx, j.topic.Name); {
	case errors.Is(err, kerr.UnknownTopicOrPartition) && j.producer == nil, errors.Is(err, kerr.InvalidTopicException):
		return nil, nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, hidden{j.forbidden()}
	case err != nil:
		return nil, j.explain("look up", err)
	}
	end, err := j.stableEnd(ctx)
	if err != nil || end == 0 {
		return nil, j.explain("find the end of", err)
	}
	// The record before the end is a transaction's marker, which the reader must see to know that it is done.
	reader, err := client.Another(j.client, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{j.topic.Name: {0: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	records := queuesink.Records{}
	for next := int64(0); next < end; {
		polling, cancel := context.WithTimeout(ctx, j.patience)
		fetches := reader.PollFetches(polling)
		cancel()
		if err := fetches.Err(); err != nil {
			return nil, j.explain("read", err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			next = r.Offset + 1
			switch {
			case r.Offset >= end || r.Attrs.IsControl():
			case r.Value == nil:
				delete(records, string(r.Key))
			default:
				records[string(r.Key)] = r.Value
			}
		})
	}
	return records, nil
}

// stableEnd returns the offset before which every transaction has ended, or 0 if the topic has no record before it. A commit
// returns before its marker is in the topic, so stableEnd waits for the transactions that are there now. Only the owner
// must see them all.
func (j *journal) stableEnd(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, j.patience)
	defer cancel()
	written, err := j.offset(ctx, j.admin.ListEndOffsets)
	for began := time.Now(); err == nil; err = limit.Sleep(ctx, 10*time.Millisecond) {
		stable, err := j.offset(ctx, j.admin.ListCommittedOffsets)
		if err != nil {
			return 0, err
		}
		if stable < written && (j.producer != nil || time.Since(began) < endPatience) {
			continue
		}
		start, err := j.offset(ctx, j.admin.ListStartOffsets)
		if err != nil || start >= stable {
			return 0, err
		}
		return stable, nil
	}
	return 0, err
}

// offset lists one of the partition's offsets. It waits for the leader of a topic that has just been created.
func (j *journal) offset(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (int64, error) {
	for {
		offsets, err := list(ctx, j.topic.Name)
		listed, found := offsets.Lookup(j.topic.Name, 0)
		if err == nil {
			err = listed.Err
		}
		if err == nil && found || err != nil && !kerr.IsRetriable(err) {
			return listed.Offset, err
		}
		if err := limit.Sleep(ctx, 20*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

// hidden is a problem that is also a queuesink.ErrJournalHidden.
type hidden struct{ *fault.Problem }

func (h hidden) Unwrap() []error { return []error{h.Problem, queuesink.ErrJournalHidden} }

func (j *journal) forbidden() *fault.Problem {
	return fault.New(j.where, "the account may not use topic %s, where sink.exactlyOnce keeps the checkpoint", j.topic.Name).
		WithFix("allow it Read and Write on the topic, and Create if the topic is missing")
}

func (j *journal) explain(operation string, err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return j.forbidden()
	}
	return client.Explain(j.where, fmt.Sprint(operation, " topic ", j.topic.Name), err)
}
