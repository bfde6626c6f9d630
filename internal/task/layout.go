package task

import (
	"context"
	"errors"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// openLaidOut opens the sink, and tells it whether to keep the tables of different source databases or schemas apart.
// With ?schema=* the checkpoint decides, because a task must keep the layout with which it began.
func (t *Task) openLaidOut(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	url, _ := t.Connectors.Drivers.Parse(t.Spec.Source.URL) // opening the source reports a malformed one
	open, span := t.sinkDriver().OpenSink, t.sourceDriver().SpanOf(url)
	config.ManyDatabases = span != connector.OneDatabase
	if database := t.sourceDriver().PostgresDatabase; database != nil {
		config.PostgresDatabase = database(url)
	}
	if span != connector.EverySchema {
		return open(ctx, config)
	}
	sink, err := open(ctx, config)
	if err != nil {
		return connector.Sink{}, err
	}
	checkpoint, err := peekCheckpoint(ctx, sink)
	if err == nil && (checkpoint == nil || checkpoint.SchemasApart) {
		return sink, nil
	}
	if err = errors.Join(err, sink.Close()); err != nil {
		return connector.Sink{}, err
	}
	config.ManyDatabases = false
	return open(ctx, config)
}

// storedSchemas returns a function for connector.SourceConfig.Stored.
func storedSchemas(sink connector.Sink) func(context.Context) ([]*record.Table, error) {
	if sink.Store == nil {
		return nil
	}
	return func(ctx context.Context) ([]*record.Table, error) {
		checkpoint, err := peekCheckpoint(ctx, sink)
		if checkpoint == nil {
			return nil, err
		}
		return checkpoint.Schemas(), nil
	}
}

// peekCheckpoint loads the checkpoint, and returns nil if it is damaged. A run reports the damage later, and a reset
// must work in spite of it.
func peekCheckpoint(ctx context.Context, sink connector.Sink) (*connector.Checkpoint, error) {
	checkpoint, err := sink.Load(ctx)
	if _, problem := errors.AsType[*fault.Problem](err); problem && !fault.IsTransient(err) {
		return nil, nil
	}
	return checkpoint, err
}
