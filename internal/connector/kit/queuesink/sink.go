// Package queuesink is the one writer for queues: it turns changes into messages, and chooses their topics and
// partitions. A queue plugs in with a Transport.
//
// Delivery is at least once. A write returns only when every message is acknowledged, and the checkpoint,
// which the task keeps, follows the writes. With sink.exactlyOnce, a write only adds to a write buffer, and Save commits
// its messages and the checkpoint in one of the queue's transactions.
package queuesink

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/formats"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
	"millrace/internal/lib/endpoint"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
	"millrace/internal/record"
)

// Sink writes to the topics of one cluster.
type Sink struct {
	connector.ClosableStore
	config    connector.SinkConfig
	where     string
	template  string
	transport Transport
	// Either format or rows is set.
	format format.Format
	rows   RowTransport
	// registry is nil unless the messages are Avro.
	registry *registry.Client
	// warned has each lossyColumn for which a warning has been logged.
	warned sync.Map
	// transactions is set with sink.exactlyOnce. bufferedBytes is then the memory of all write buffers.
	transactions  *journalStore
	bufferedBytes atomic.Int64
	// importBuffers counts the write buffers that take chunks of an import.
	importBuffers atomic.Int64
	// importing admits imports up to importBytes.
	importing *limit.Gate

	mu     sync.Mutex
	run    message.Run
	topics map[string]*Topic
	past   pastTopics
	routes map[*record.Table]*route
	// tables holds the schema under which each table's last messages were sent.
	tables map[record.TableName]*record.Table
}

// New returns the sink for the configured URL, whose path is a topic or a topic template. The sink owns the transport.
func New(ctx context.Context, config connector.SinkConfig, where string, transport Transport) (_ connector.Sink, err error) {
	defer func() {
		if err != nil {
			transport.Close()
		}
	}()
	url, err := endpoint.SeveralHosts.Parse(config.URL)
	if err != nil {
		return connector.Sink{}, err
	}
	s := &Sink{
		config: config, where: where, template: url.Path, transport: transport, run: message.Run{Task: config.Key()},
		importing: limit.NewGate(importBytes),
		topics:    map[string]*Topic{}, past: newPastTopics(), routes: map[*record.Table]*route{}, tables: map[record.TableName]*record.Table{},
	}
	if plain := expand(s.template, record.TableName{DB: "db", Name: "table"}); plain == "" || transport.TopicName(plain) != plain {
		return connector.Sink{}, fault.New(where, "the URL does not name a valid topic").
			WithFix("end it with a topic, as in /changes, or with a template, as in /cdc.{db}.{table}")
	}
	s.rows, _ = transport.(RowTransport)
	if s.rows == nil {
		s.format, err = formats.New(config.Queue.Format, format.Options{
			Name: config.Task, NoSchemas: config.Queue.NoSchemas, PostgresDatabase: config.PostgresDatabase,
		})
		if err != nil {
			return connector.Sink{}, err
		}
	}
	if err := s.openRegistry(); err != nil {
		return connector.Sink{}, err
	}
	s.ClosableStore, err = config.OpenStore(ctx, transport.Identity()+"/"+s.template)
	if err != nil {
		return connector.Sink{}, err
	}
	sink := connector.NewSink(s)
	sink.Queue, sink.Namer, sink.Prober = s, s, s
	sink.Cascades = connector.NeedsCascades
	s.useJournal(&sink)
	return sink, nil
}

func expand(template string, name record.TableName) string {
	return strings.NewReplacer("{db}", name.DB, "{table}", name.Name).Replace(template)
}

func (s *Sink) topicName(name record.TableName) string {
	return s.transport.TopicName(expand(s.template, name))
}

// Close implements connector.Sink.
func (s *Sink) Close() error { return errors.Join(s.ClosableStore.Close(), s.transport.Close()) }

// ProbeSink implements connector.SinkProber by calling the transport, if the transport can be probed.
func (s *Sink) ProbeSink(ctx context.Context, tables []string, deep bool) (metrics.SinkProbe, error) {
	if prober, ok := s.transport.(connector.SinkProber); ok {
		return prober.ProbeSink(ctx, tables, deep)
	}
	return metrics.SinkProbe{}, nil
}

// plainRows reports whether a message is the row itself, which has neither its table nor the row before an update.
func (s *Sink) plainRows() bool { return formats.HasBareRows(s.config.Queue.Format) }

// SinkName implements connector.Namer. Tables may share a topic if their messages name them.
func (s *Sink) SinkName(source record.TableName) string {
	if s.rows != nil {
		return "topic " + strings.ToLower(s.topicName(source)) + ", which holds one table (a topic such as /{db}_{table} keeps them apart)"
	}
	if s.plainRows() {
		return "topic " + s.topicName(source) + ", where plain JSON rows do not name their table (a topic such as /{db}.{table} keeps them apart)"
	}
	return source.DB + "\x00" + source.Name
}

// Content implements connector.Inspector. A topic may contain unrelated messages, so it counts as empty unless the task is
// set to truncate existing tables.
func (s *Sink) Content(context.Context, record.TableName) (connector.Content, error) {
	if s.config.Truncate {
		return connector.HasRows, nil
	}
	return connector.NoTable, nil
}

// Fingerprint implements connector.Inspector. A DDL leaves no trace in a queue, and is safe to send again.
func (s *Sink) Fingerprint(context.Context, []record.TableName) (string, error) { return "", nil }

// Check implements connector.Inspector.
func (s *Sink) Check(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if plan.PartialImages {
		problems = append(problems, fault.New(s.where, "the source logs partial row images, and a message must hold the whole row").
			WithFix("in the source's settings, set binlog_row_image = 'FULL' and binlog_row_value_options = ''"))
	}
	var topics []string
	if !strings.Contains(s.template, "{") {
		topics = append(topics, s.template)
	}
	for _, table := range plan.Tables {
		topics = append(topics, s.topicName(table.TableName))
	}
	slices.Sort(topics)
	topics = slices.Compact(topics)
	ofTopics := s.transport.Check(ctx, topics)
	// A table's check would only repeat what is wrong with its topic or with the connection.
	if s.rows != nil && !slices.ContainsFunc(ofTopics, func(p *fault.Problem) bool { return !p.Warning }) {
		for _, table := range plan.Tables {
			ofTopics = append(ofTopics, s.rows.CheckTable(ctx, s.topicName(table.TableName), table)...)
		}
	}
	if s.transactions != nil {
		problems = append(problems, s.transactions.journal.Check(ctx)...)
	}
	return slices.Concat(problems, ofTopics, s.registry.Check(ctx), s.checkLost(ctx, topics))
}
