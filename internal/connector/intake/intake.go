// Package intake turns a queue's messages into tables and rows.
package intake

import (
	"context"
	"encoding/json"
	"errors"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/message"
	"millrace/internal/record"
)

// Config describes an intake.
type Config struct {
	connector.Env
	Topic     string
	Options   connector.QueueOptions
	Selection connector.Selection
	// Target is nil when the sink has no tables to follow.
	Target     connector.Shaper
	Quarantine connector.Quarantine
}

// Intake serves one topic.
type Intake struct{}

// Parsed is a decoded message. The zero Parsed is ready, and one may be used again once Take is done with it.
type Parsed struct{}

// New returns an intake that knows no table.
func New(Config) (*Intake, error) { return &Intake{}, nil }

// Check reports all that would keep the topic's messages from reaching the sink.
func (in *Intake) Check(context.Context, int) []*fault.Problem { return nil }

// SetPartitions says how many partitions the topic has now.
func (in *Intake) SetPartitions(int) {}

// Resume goes on from a checkpoint's tables, and from the State that was stored with its position.
func (in *Intake) Resume(map[record.TableName]*connector.TableState, json.RawMessage) error {
	return nil
}

// State returns what must be stored with the position after the last Take.
func (in *Intake) State() json.RawMessage { return nil }

// Parse decodes a message. It is safe for concurrent use.
func (in *Intake) Parse(*Parsed, *message.Message, *record.Origin) {}

// Take appends a message's changes, or else returns a declaration that must come first.
func (in *Intake) Take(_ context.Context, _ *Parsed, changes []record.Change) ([]record.Change, *record.Declare, error) {
	return changes, nil, errors.ErrUnsupported
}

// Reread turns a message that was put in quarantine into changes.
func (in *Intake) Reread(context.Context, map[record.TableName]*connector.TableState, *connector.BadMessage) ([]*record.Declare, []record.Change, error) {
	return nil, nil, errors.ErrUnsupported
}
