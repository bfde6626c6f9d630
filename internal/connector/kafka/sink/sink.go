// Package sink writes to Kafka, as a transport of package queuesink. Its producer is idempotent, and waits
// for every replica that is in sync.
package sink

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/connector"
	"millrace/internal/connector/kafka/client"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/metrics"
)

const (
	// defaultCompression is the codec that takes the least CPU in BenchmarkCompression, even less than no compression.
	defaultCompression = "snappy"
	// defaultPatience is how long a write may go with no acknowledgement.
	defaultPatience = 30 * time.Second
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type transport struct {
	where, cluster string
	options        connector.QueueOptions
	metrics        *metrics.Task
	client         *kgo.Client
	admin          *kadm.Client
	patience       time.Duration
	// limits holds each topic's max.message.bytes, as an int32.
	limits sync.Map
	// crawled is the last time that a slow connection accepted part of a request. It counts as progress.
	crawled atomic.Pointer[time.Time]
	// sound is cancelled when the first message is lost. The client then drops every unsent message, so that no partition
	// continues past a gap.
	sound context.Context
	fail  context.CancelCauseFunc
}

// Open connects to the cluster of a kafka:// URL.
func Open(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	t, err := connect(ctx, config)
	if err != nil {
		return connector.Sink{}, err
	}
	return queuesink.New(ctx, config, t.where, t)
}

func connect(ctx context.Context, config connector.SinkConfig) (*transport, error) {
	url, err := endpoint.SeveralHosts.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	t := &transport{where: client.Where("sink", url), options: config.Queue, metrics: config.Metrics, patience: defaultPatience}
	codec, known := codecs[cmp.Or(config.Queue.Compression, defaultCompression)]
	if !known {
		return nil, fault.New(t.where, "sink.compression is %s", config.Queue.Compression).WithFix("use none, gzip, snappy, lz4 or zstd")
	}
	compression := kgo.ProducerBatchCompression(codec, kgo.NoCompression())
	if config.Queue.Compression == "lz4" {
		compression = kgo.WithCompressor(lz4Compressor{})
	}
	t.sound, t.fail = context.WithCancelCause(context.Background())
	t.client, t.cluster, err = client.Connect(ctx, "sink", url, func() { t.crawled.Store(new(time.Now())) },
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		compression, kgo.ProducerBatchMaxBytesFn(t.batchLimit),
		// The dispatcher already waits to fill batches, and the task's byte budget limits what is buffered.
		kgo.ProducerLinger(0), kgo.MaxBufferedRecords(math.MaxInt32),
		// A broker reports a topic as unknown for a while after the broker starts or the topic is created.
		kgo.UnknownTopicRetries(-1), kgo.WithLogger(refusals{t}))
	if err != nil {
		return nil, err
	}
	t.admin = kadm.NewClient(t.client)
	return t, nil
}

func (t *transport) Identity() string { return "kafka:" + t.cluster }

func (t *transport) Close() error {
	t.fail(kgo.ErrClientClosed)
	t.client.Close()
	return nil
}

// ProbeSink implements connector.SinkProber.
func (t *transport) ProbeSink(ctx context.Context, _ []string, _ bool) (metrics.SinkProbe, error) {
	began := time.Now()
	err := t.client.Ping(ctx)
	return metrics.SinkProbe{RoundTrip: time.Since(began).Seconds()}, client.Explain(t.where, "ping", err)
}
