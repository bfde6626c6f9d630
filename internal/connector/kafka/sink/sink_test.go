package sink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/metrics"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

func TestEachCompressionKeepsMessagesAndOrder(t *testing.T) {
	k := realKafka(t)
	for name, code := range map[string]uint8{"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4} {
		t.Run(name, func(t *testing.T) {
			tr := dial(t, k.URL("x"), connector.QueueOptions{Compression: name, Partitions: 3})
			topic := openTopic(t, tr, k.TopicName())
			envelopes := numbered(tr, topic, 0, 3000)
			envelopes[0].Value = []byte(strings.Repeat("compressible ", 1000))
			envelopes[1].Value, envelopes[2].Key = nil, nil
			envelopes[3].Headers = []message.Header{{Key: "a", Value: []byte("1")}, {Key: "é", Value: []byte("two")}}
			var group errgroup.Group
			for part := range slices.Chunk(envelopes, 100) {
				handedOver := make(chan struct{})
				group.Go(func() error { return tr.Send(t.Context(), part, func() { close(handedOver) }) })
				<-handedOver
			}
			must(t, group.Wait())
			if diff := cmp.Diff(byPartition(envelopes), read(t, k, topic.Name)); diff != "" {
				t.Error(diff)
			}

			first := map[string]map[int32]kgo.Offset{topic.Name: {int32(envelopes[0].Partition): kgo.NewOffset().AtStart()}}
			tr.client.AddConsumePartitions(first)
			stored := tr.client.PollRecords(t.Context(), 1).Records()[0]
			if stored.Attrs.CompressionType() != code || stored.ProducerID < 0 {
				t.Errorf("stored with codec %d by producer %d", stored.Attrs.CompressionType(), stored.ProducerID)
			}
		})
	}
}

func TestKeysGoWhereJavaWouldPutThem(t *testing.T) {
	k := realKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{})
	topic := openTopic(t, tr, k.NewTopic(t, 7))
	var lines strings.Builder
	for n := range 200 {
		fmt.Fprintf(&lines, "%s%d:v\n", strings.Repeat("é", n%9), n)
	}
	kcat(t, k, lines.String(), "-P", "-t", topic.Name, "-K:", "-X", "partitioner=murmur2_random")
	count := 0
	for partition, messages := range read(t, k, topic.Name) {
		for _, m := range messages {
			if count++; tr.Partition(topic, m.Key) != partition {
				t.Errorf("key %s belongs in partition %d, not %d", m.Key, partition, tr.Partition(topic, m.Key))
			}
		}
	}
	if count != 200 {
		t.Errorf("read %d messages", count)
	}
}

func TestMessagesUpToTheTopicsLimitAreAccepted(t *testing.T) {
	k := realKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{Compression: "gzip"})
	for _, limit := range []int{2000, stockLimit, 5 << 20} {
		topic := openTopic(t, tr, k.NewTopic(t, 1, fmt.Sprint("max.message.bytes=", limit)))
		if topic.MaxBytes != limit-framing {
			t.Fatalf("a limit of %d gives %d", limit, topic.MaxBytes)
		}
		envelopes := numbered(tr, topic, 0, 500)
		largest := &envelopes[250]
		largest.Headers, largest.Value = slices.Repeat([]message.Header{{Key: "name", Value: make([]byte, 130)}}, 8), nil
		largest.Value = make([]byte, topic.MaxBytes-largest.Size())
		_, _ = rand.NewChaCha8([32]byte{}).Read(largest.Value)
		must(t, send(t.Context(), tr, envelopes...))
	}
}

func TestNothingFollowsARefusedMessage(t *testing.T) {
	k := realKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{})
	topic := openTopic(t, tr, k.NewTopic(t, 1, "cleanup.policy=compact"))
	expectFinal(t, send(t.Context(), tr, queuesink.Envelope{Message: message.Message{Value: []byte("no key")}, Topic: topic}), "compacted")
	expectFinal(t, send(t.Context(), tr, numbered(tr, topic, 0, 1)...), topic.Name+"/0")
	if got := read(t, k, topic.Name); got != nil {
		t.Errorf("the topic holds %v", got)
	}
}

func TestNothingFollowsARefusalThatIsReportedLate(t *testing.T) {
	k := realKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{})
	topic := openTopic(t, tr, k.NewTopic(t, 1, "cleanup.policy=compact"))
	// One goroutine keeps all promises, so this one holds the refusal's up.
	held, release := make(chan struct{}), make(chan struct{})
	tr.client.Produce(t.Context(), &kgo.Record{Topic: topic.Name, Key: []byte("first")}, func(*kgo.Record, error) {
		close(held)
		<-release
	})
	<-held
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	refused := send(ctx, tr, queuesink.Envelope{Message: message.Message{Value: []byte("no key")}, Topic: topic})
	late := tr.Send(t.Context(), numbered(tr, topic, 0, 10), func() {
		time.Sleep(200 * time.Millisecond)
		close(release)
	})
	expectFinal(t, refused, "compacted")
	expectFinal(t, late, topic.Name+"/0")
	if got := read(t, k, topic.Name); len(got[0]) != 1 {
		t.Errorf("the topic holds %v", got)
	}
}

func TestCheckCreatesNothing(t *testing.T) {
	k := realKafka(t)
	missing, compacted := k.TopicName(), k.NewTopic(t, 2, "cleanup.policy=compact")
	check := func(options connector.QueueOptions, topics ...string) []*fault.Problem {
		return dial(t, k.URL("x"), options).Check(t.Context(), topics)
	}
	expectProblems(t, check(connector.QueueOptions{}, missing, k.NewTopic(t, 1)))
	expectProblems(t, check(connector.QueueOptions{Partitions: 4, Replicas: 3}, missing, compacted),
		"sink.replicas", "warning: keeps its 2 partitions", "warning: is compacted")
	if topics, err := k.Admin.ListTopics(t.Context()); err != nil || topics.Has(missing) {
		t.Errorf("the topic was created, or: %v", err)
	}
}

func TestOddNamesBecomeTopics(t *testing.T) {
	k := testserver.SharedKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{})
	for name, want := range map[string]string{"shop.order lines$é": "shop.order_lines__", "..": "__", strings.Repeat("n", 300): strings.Repeat("n", 249)} {
		if topic := openTopic(t, tr, tr.TopicName(name)); topic.Name != want || topic.Partitions != 1 {
			t.Errorf("%s gives %+v", name, topic)
		}
	}
}

func TestPartitionsReportTheirTime(t *testing.T) {
	k := testserver.SharedKafka(t)
	tr := dial(t, k.URL("x"), connector.QueueOptions{Partitions: 4})
	sampler := metrics.NewSampler(tr.metrics, settings.NewLive(settings.Defaults()))
	topic := openTopic(t, tr, k.TopicName())
	envelopes := numbered(tr, topic, 0, 400)
	must(t, send(t.Context(), tr, envelopes...))
	got, want := map[string]int{}, map[string]int{}
	for _, route := range sampler.Sample().Sink.Routes {
		if route.Seconds > 0 {
			got[route.Table] = int(route.Rows)
		}
	}
	for partition, messages := range byPartition(envelopes) {
		want[fmt.Sprint(topic.Name, "/", partition)] = len(messages)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if probe, err := tr.ProbeSink(t.Context(), nil, false); err != nil || probe.RoundTrip <= 0 || tr.metrics.Commit.Total() <= 0 {
		t.Errorf("got %+v, %v, and a commit time of %v", probe, err, tr.metrics.Commit.Total())
	}
}

func TestBrokerCrash(t *testing.T) {
	t.Parallel()
	k := testserver.StartKafka(t)
	patient, impatient := dial(t, k.URL("x"), connector.QueueOptions{Partitions: 3}), dial(t, k.URL("x"), connector.QueueOptions{})
	topic, other := openTopic(t, patient, k.TopicName()), openTopic(t, impatient, k.TopicName())
	patient.patience, impatient.patience = 3*time.Minute, 300*time.Millisecond

	envelopes := numbered(patient, topic, 0, 20000)
	must(t, send(t.Context(), patient, envelopes[:100]...))
	var group errgroup.Group
	for i, part := range slices.Collect(slices.Chunk(envelopes[100:], 100)) {
		handedOver := make(chan struct{})
		group.Go(func() error { return patient.Send(t.Context(), part, func() { close(handedOver) }) })
		if <-handedOver; i == 100 {
			k.Kill(t)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	if err := impatient.Send(ctx, numbered(impatient, other, 0, 1), cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled write gives %v", err)
	}
	if err := send(t.Context(), impatient, numbered(impatient, other, 1, 2)...); !fault.IsTransient(err) || !strings.Contains(err.Error(), other.Name+"/0") {
		t.Errorf("a write to a dead broker gives %v", err)
	}
	must(t, impatient.Close())

	k.Restart(t)
	must(t, group.Wait())
	if diff := cmp.Diff(byPartition(envelopes), read(t, k, topic.Name)); diff != "" {
		t.Errorf("each message must be there once, in order: %.2000s", diff)
	}
	if again := dial(t, k.URL("x"), connector.QueueOptions{}); again.Identity() != patient.Identity() || again.cluster == "" {
		t.Errorf("the cluster was %s, and is %s", patient.Identity(), again.Identity())
	}
}
