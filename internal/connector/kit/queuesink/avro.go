package queuesink

import (
	"context"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/avro"
	"millrace/internal/format/debezium"
	"millrace/internal/format/registry"
	"millrace/internal/record"
)

// openRegistry makes the sink write Avro, if the task has sink.registry.
func (s *Sink) openRegistry() (err error) {
	s.registry, err = registry.New(s.config.Queue.Registry)
	if s.registry != nil && s.plainRows() {
		// The PostgreSQL shape is not used, since no logical type can hold its counts for infinite dates.
		s.format = avro.PlainRows(s.format, debezium.New(format.Options{Name: s.config.Task}))
	}
	return err
}

// avroWriter returns nil if the sink writes no Avro.
func (s *Sink) avroWriter(table *record.Table, topic string) *avro.Writer {
	if s.registry == nil {
		return nil
	}
	subjects := s.config.Queue.Subjects
	switch {
	case subjects != "":
	case s.plainRows() || strings.Contains(s.template, "{table}"):
		subjects = avro.ByTopic
	default:
		// A subject holds the versions of one table, and this topic may hold several tables.
		subjects = avro.ByTopicRecord
	}
	return &avro.Writer{Registry: s.registry, Topic: topic, Subjects: subjects, Table: table, Rows: s.plainRows()}
}

// toAvro converts the messages that are not yet in envelopes, if the route has Avro.
func (p *parcel) toAvro(ctx context.Context, r *route) error {
	for i := len(p.envelopes); r.avro != nil && i < len(p.buffer.Messages); i++ {
		if err := r.avro.Write(ctx, &p.buffer, &p.buffer.Messages[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *parcel) keylessAvro(r *route) error {
	return fault.BadRow(fault.New(p.where, "a row of %s has been updated or deleted, and with no key a plain Avro row cannot say which", r.table).
		WithFix("use the format debezium, or give the table a key"))
}
