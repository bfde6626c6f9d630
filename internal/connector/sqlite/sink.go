// Package sqlite writes to a SQLite file, as a dialect of the SQL writer.
package sqlite

import (
	"context"
	"errors"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/reload"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/lib/endpoint"
)

// Sink is one database file. The file is made when the task first acquires it.
type Sink struct {
	*sqlsink.Writer
	dialect dialect
	file    *file
}

// Open prepares a sink. It does not create or change the file.
func Open(_ context.Context, config connector.SinkConfig) (connector.Sink, error) {
	url, err := endpoint.File.Parse(config.URL)
	if err != nil {
		return connector.Sink{}, err
	}
	s, err := open(config.Env, url.Path, config.Bookkeeping)
	if err != nil {
		return connector.Sink{}, err
	}
	s.file.mustStay = true
	sink := connector.NewSink(s)
	sink.Namer, sink.Shaper, sink.Eraser, sink.ColumnChecker, sink.Identifier, sink.Auditor = s, s, s, s, s, s
	sink.Prober, sink.DryRuns = s, true
	return reload.Add(sink, s, s.Env, s.Key), nil
}

func open(env connector.Env, path, bookkeeping string) (_ *Sink, err error) {
	s := &Sink{dialect: dialect{bookkeeping: bookkeeping}}
	s.file, err = openFile(path, s.dialect)
	if err != nil {
		return nil, err
	}
	writing := writeDialect{s.dialect, s.file, new(sync.Map)}
	s.Writer = &sqlsink.Writer{Env: env, Dialect: writing, Evictor: writing, Pool: s.file, Where: s.file.where, Key: env.Task}
	s.Shortcuts, s.PatchesSingly = shortcuts{writing}, true
	s.file.onSchemaChange = s.ForgetLayouts
	return s, nil
}

// Close closes the file.
func (s *Sink) Close() error { return s.file.close() }

// Acquire implements connector.Store.
func (s *Sink) Acquire(ctx context.Context, previous int64) (int64, error) {
	for {
		current, err := s.Predecessor(ctx, previous, s.createBookkeeping)
		if err != nil {
			return 0, err
		}
		if epoch, err := s.Raise(ctx, current); !errors.Is(err, sqlsink.ErrOutrun) {
			return epoch, err
		}
	}
}

func (s *Sink) createBookkeeping(ctx context.Context) error {
	tx, err := s.file.Begin(ctx, 0)
	if err != nil {
		return err
	}
	if err := run(ctx, tx, sqlsink.BookkeepingSchema(s.Dialect, sqlsink.BookkeepingTypes{Name: "TEXT", Text: "TEXT", Bytes: "BLOB"})...); err != nil {
		tx.Rollback()
		return err
	}
	return tx.Commit(ctx)
}

// Save returns once the checkpoint and every earlier write are on disk, since the source may then discard its log up to the
// checkpoint.
func (s *Sink) Save(ctx context.Context, update connector.Update) error {
	return s.Writer.Save(context.WithValue(ctx, flushed{}, true), update)
}

// Forget implements connector.Store.
func (s *Sink) Forget(ctx context.Context) error { return s.Writer.Forget(ctx, s.Acquire) }

func run(ctx context.Context, tx sqlsink.Tx, statements ...string) error {
	list := make([]sqlsink.Statement, len(statements))
	for i, statement := range statements {
		list[i].Text(statement)
	}
	_, err := tx.Run(ctx, list)
	return err
}

func isMissing(err error) bool { return errors.Is(err, sqlsink.ErrNoTable) }
