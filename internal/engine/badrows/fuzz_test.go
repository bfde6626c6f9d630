package badrows_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/engine/badrows"
	"millrace/internal/fault"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/test/fuzztest"
	"millrace/internal/test/testmodel"
)

// fixedStore holds what it is given, and takes no notice of writes.
type fixedStore struct {
	badrows.Folder
	badrows.Stored
}

func (s *fixedStore) Read(bool) (badrows.Stored, error) { return s.Stored, nil }
func (s *fixedStore) Claim(bool) (badrows.DeadLetterWriter, badrows.Stored, error) {
	return s, s.Stored, nil
}
func (s *fixedStore) Content(int64) ([]byte, error)    { return s.Slots[0].Content, nil }
func (*fixedStore) Write([]byte, []badrows.Slot) error { return nil }
func (*fixedStore) Clear() error                       { return nil }
func (*fixedStore) Close() error                       { return nil }

// uniform is a sink that gives every write the same answer.
type uniform struct {
	connector.Sink
	epoch  int64
	answer error
}

func (u uniform) Acquire(context.Context, int64) (int64, error) { return u.epoch, nil }
func (u uniform) Write(context.Context, *connector.Write) error { return u.answer }

func (uniform) Load(context.Context) (*connector.Checkpoint, error) {
	return &connector.Checkpoint{
		Head:   connector.Head{Position: record.Position{Origin: "server", Next: record.Offset{Txn: 99}}},
		Tables: map[record.TableName]*connector.TableState{testmodel.Items.TableName: testmodel.Ready(testmodel.Items, true)},
	}, nil
}

func FuzzKeptRow(f *testing.F) {
	dir := f.TempDir()
	open := func(deadLetters badrows.DeadLetterStore, sink connector.Sink) (*badrows.Manager, connector.Sink) {
		env := connector.Env{Metrics: new(metrics.Task), Log: slog.New(slog.DiscardHandler)}
		manager := must(badrows.Open(dir, deadLetters, badrows.Policy{Keep: true, Limit: 10}, env))
		return manager, manager.Wrap(sink)
	}
	update := func(txn uint64) *connector.Write {
		c := change(testmodel.Items, row(1, 1, 1), row(1, 1, -1))
		c.At, c.Origin = record.Offset{Txn: txn, Row: 1}, origin(txn)
		return &connector.Write{Changes: []record.Change{c}}
	}
	manager, sink := open(badrows.Folder(dir), connector.NewSink(uniform{epoch: 1, answer: fault.BadRow(errors.New("refused"))}))
	must(sink.Acquire(f.Context(), 0))
	if err := errors.Join(sink.Write(f.Context(), update(5)), manager.Close()); err != nil {
		f.Fatal(err)
	}
	kept := must(badrows.Folder(dir).Read(true))
	seed := bytes.Join([][]byte{kept.Metadata, kept.Slots[0].Entry, kept.Slots[0].Content}, []byte("\n"))

	fuzztest.Run(f, [][]byte{seed}, func(t *testing.T, data []byte) {
		parts := append(bytes.SplitN(data, []byte("\n"), 3), nil, nil)
		deadLetters := &fixedStore{Stored: badrows.Stored{Metadata: append([]byte{}, parts[0]...), Slots: []badrows.Slot{{ID: 1, Entry: parts[1], Content: parts[2]}}}}
		_, listErr := badrows.List(deadLetters, true)
		manager, sink := open(deadLetters, connector.NewSink(uniform{epoch: 2}))
		defer manager.Close()
		_, err := sink.Acquire(t.Context(), 0)
		if err == nil {
			_, err = manager.Replay(t.Context(), connector.Source{}, nil)
		}
		if err == nil {
			err = sink.Write(t.Context(), update(100))
		}
		for _, err := range []error{listErr, err} {
			if problem, is := errors.AsType[*fault.Problem](err); err != nil && (!is || problem.Fix == "") {
				t.Errorf("the refusal has no fix: %v", err)
			}
		}
	})
}
