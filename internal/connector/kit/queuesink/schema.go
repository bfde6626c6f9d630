package queuesink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Create makes the table's topic, unless it exists.
func (s *Sink) Create(ctx context.Context, table *record.Table, _ map[string]string, _ bool) error {
	_, err := s.route(ctx, table)
	return err
}

// Finish has nothing to build.
func (s *Sink) Finish(context.Context, *record.Table) error { return nil }

var dropHeader = message.Header{Key: message.HeaderDrop, Value: []byte("true")}

// Empty tells readers that the table's earlier messages are void.
func (s *Sink) Empty(ctx context.Context, name record.TableName) error {
	return s.truncate(ctx, s.lastSent(name), &record.Origin{Time: time.Now()})
}

// Drop tells readers that the table's messages and its schema are void. The topic is not deleted.
func (s *Sink) Drop(ctx context.Context, name record.TableName) error {
	if err := s.truncate(ctx, s.lastSent(name), &record.Origin{Time: time.Now()}, dropHeader); err != nil {
		return err
	}
	s.forgetTopic(name)
	return nil
}

func (s *Sink) lastSent(name record.TableName) *record.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.tables[name], &record.Table{TableName: name})
}

// truncate sends a truncate message to every partition, so that it precedes the table's later rows in each of them.
func (s *Sink) truncate(ctx context.Context, table *record.Table, origin *record.Origin, more ...message.Header) error {
	r, err := s.route(ctx, table)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.run.Truncates++
	delete(s.routes, table) // the next rows must describe the table again
	s.mu.Unlock()
	p := s.newParcel(r.topic.Partitions)
	r.encoder.Truncate(&p.buffer, origin)
	if err := p.toAvro(ctx, r); err != nil {
		return err
	}
	m := p.buffer.Messages[0]
	m.Headers = slices.Concat(m.Headers, more, []message.Header{message.TruncateHeader(table.TableName)})
	if err := s.keepThroughCompaction(ctx, &m, r, truncateEvent(&m)); err != nil {
		return err
	}
	for partition := range r.topic.Partitions {
		p.envelopes, p.sources = append(p.envelopes, Envelope{m, r.topic, partition}), append(p.sources, source{})
	}
	return p.send(ctx, nil)
}

// Apply announces a DDL statement. If the statement changes rows without row events, the task sends the table again.
func (s *Sink) Apply(ctx context.Context, ddl *record.DDL) error {
	for _, step := range ddl.Changes {
		if step.Before != nil && step.After != nil && ddl.Kind != record.CreateTable &&
			(ddl.MovesRows || step.Before.TableName != step.After.TableName || !step.KeepsRows()) {
			return connector.Recopy(fmt.Sprintf("no message can say what this DDL did to the rows: %.300s", ddl.SQL), ddl.Names()...)
		}
	}
	for _, step := range ddl.Changes {
		var err error
		if ddl.Kind == record.TruncateTable {
			err = s.truncate(ctx, step.Before, ddl.Origin)
		} else if step.Before != nil && (step.After == nil || ddl.Kind == record.CreateTable) {
			err = s.truncate(ctx, step.Before, ddl.Origin, dropHeader)
		}
		if err == nil && ddl.Kind != record.TruncateTable {
			err = s.announce(ctx, ddl, step)
		}
		if err != nil {
			return err
		}
		if step.After == nil {
			s.forgetTopic(step.Before.TableName)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.routes) // so that old versions of tables can be freed
	return nil
}

func (s *Sink) announce(ctx context.Context, ddl *record.DDL, step record.TableChange) error {
	table := step.After
	if table == nil {
		table = step.Before
	}
	r, err := s.route(ctx, table)
	if err != nil {
		return err
	}
	p := s.newParcel(1)
	r.encoder.DDL(&p.buffer, ddl, ddl.Origin)
	for _, m := range p.buffer.Messages {
		if err := s.keepThroughCompaction(ctx, &m, r, statementEvent(ddl)); err != nil {
			return err
		}
		p.envelopes, p.sources = append(p.envelopes, Envelope{m, r.topic, max(0, r.partition)}), append(p.sources, source{})
	}
	return p.send(ctx, nil)
}
