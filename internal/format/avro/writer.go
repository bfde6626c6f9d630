package avro

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
	"millrace/internal/record"
)

// The ways to name a subject: Confluent's TopicNameStrategy, RecordNameStrategy and TopicRecordNameStrategy.
const (
	ByTopic       = "topic"
	ByRecord      = "record"
	ByTopicRecord = "topic-record"
)

// Writer turns the Debezium messages of one version of a table into Avro. It is safe for concurrent use.
type Writer struct {
	Registry *registry.Client
	Topic    string
	// Subjects is ByTopic, ByRecord or ByTopicRecord.
	Subjects string
	Table    *record.Table
	// Rows is set to write plain rows, from the messages of a format that PlainRows returned.
	Rows bool

	// mu is held while a schema is registered. A table has only a few, so plans is a list.
	mu    sync.Mutex
	plans atomic.Pointer[[]*writePlan]
}

// variant is what a plan is for.
type variant struct {
	key bool
	// optional makes every column optional. Such a schema can read the table's earlier ones whichever columns have been added or
	// made NOT NULL, so a registry takes it where it refuses the exact one.
	optional bool
}

type writePlan struct {
	// head is the text before the payload in a JSON message with this schema.
	head    string
	variant variant
	id      int
	root    writeNode
}

// Write replaces a message's key and value by Avro in out's memory, and registers their schemas if they are new. It leaves a
// part that has no schema, such as a tombstone's value, as it is.
func (w *Writer) Write(ctx context.Context, out *format.Buffer, m *message.Message) (err error) {
	m.Key, err = w.write(ctx, out, m.Key, variant{key: true})
	if err != nil {
		return err
	}
	m.Value, err = w.write(ctx, out, m.Value, variant{})
	return err
}

const (
	noticeName   = "millrace.Notice"
	noticeSchema = `{"type":"record","name":"` + noticeName + `","fields":[{"name":"event","type":"string"},` +
		`{"name":"task","type":"string"},{"name":"db","type":"string"},{"name":"table","type":"string"}]}`
)

// Notice returns a framed record that names an event of the whole table, such as a truncate.
func (w *Writer) Notice(ctx context.Context, event, task string) ([]byte, error) {
	// The topic's own subjects would refuse it as incompatible.
	id, err := w.Registry.Register(ctx, noticeName, noticeSchema)
	framed := appendFrame(nil, id)
	for _, text := range []string{event, task, w.Table.DB, w.Table.Name} {
		framed = append(binary.AppendVarint(framed, int64(len(text))), text...)
	}
	return framed, err
}

func (w *Writer) write(ctx context.Context, out *format.Buffer, text []byte, v variant) ([]byte, error) {
	view := record.Borrow(text).Text()
	if !strings.HasPrefix(view, schemaMember+"{") {
		return text, nil
	}
	plan, err := w.plan(ctx, view, v)
	if err != nil {
		return nil, err
	}
	index := jsonscan.NewIndex()
	defer index.Release()
	payload, err := index.Parse(view[len(plan.head):len(view)-1], format.MaxNesting)
	if w.Rows && !v.key {
		payload = payload.Get("after")
	}
	var framed []byte
	if err == nil {
		framed, err = plan.root.append(appendFrame(out.Room(), plan.id), payload)
	}
	switch {
	case err == nil:
		return out.Keep(framed), nil
	case errors.Is(err, errRequired) && !v.optional: // a delete may have only its key
		return w.write(ctx, out, text, variant{key: v.key, optional: true})
	default:
		return nil, fault.BadRow(fault.New("table "+w.Table.String(), "a row has no Avro form: %v", err).
			WithFix("correct the value at the source, or exclude its column with a transform"))
	}
}

func (w *Writer) known() []*writePlan {
	if plans := w.plans.Load(); plans != nil {
		return *plans
	}
	return nil
}

func (w *Writer) find(text string, v variant) *writePlan {
	for _, plan := range w.known() {
		if plan.variant == v && strings.HasPrefix(text, plan.head) {
			return plan
		}
	}
	return nil
}

// plan returns the plan for a JSON key or value, whose schema it registers the first time.
func (w *Writer) plan(ctx context.Context, text string, v variant) (*writePlan, error) {
	if plan := w.find(text, v); plan != nil {
		return plan, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if plan := w.find(text, v); plan != nil {
		return plan, nil
	}
	described := jsonscan.Of(text).Get("schema").Raw
	plan, err := w.register(ctx, described, v)
	if errors.Is(err, registry.ErrIncompatible) && !v.optional {
		plan, err = w.register(ctx, described, variant{key: v.key, optional: true})
	}
	if err != nil {
		return nil, err
	}
	plan.head, plan.variant = schemaMember+described+payloadMember, v
	w.plans.Store(new(append(slices.Clip(w.known()), plan)))
	return plan, nil
}

func (w *Writer) register(ctx context.Context, described string, v variant) (*writePlan, error) {
	root := new(connectSchema)
	if err := json.Unmarshal([]byte(described), root); err != nil {
		return nil, fmt.Errorf("the Connect schema of %s: %w", w.Table, err)
	}
	d, part := deriver{defined: map[string]bool{}}, "key"
	if !v.key {
		root, part = w.valueSchema(root, v.optional), "value"
	} else if v.optional {
		makeOptional(root)
	}
	if w.Rows {
		d.rows = w.Table
	}
	node, schema, _ := d.derive(root)
	text, err := json.Marshal(schema)
	if err != nil {
		return nil, fmt.Errorf("the Avro schema of %s: %w", w.Table, err)
	}
	subject := w.Topic + "-" + part
	switch w.Subjects {
	case ByRecord:
		subject = recordName(root.Name)
	case ByTopicRecord:
		subject = w.Topic + "-" + recordName(root.Name)
	}
	id, err := w.Registry.Register(ctx, subject, string(text))
	return &writePlan{id: id, root: node}, err
}

// valueSchema returns the part of an envelope's schema that is written.
func (w *Writer) valueSchema(envelope *connectSchema, optional bool) *connectSchema {
	for i := range envelope.Fields {
		row := &envelope.Fields[i]
		if row.Field != "before" && row.Field != "after" {
			continue
		}
		if optional {
			makeOptional(row)
		}
		if w.Rows && row.Field == "after" {
			row.Optional = false
			return row
		}
	}
	return envelope
}

func makeOptional(row *connectSchema) {
	for c := range row.Fields {
		row.Fields[c].Optional = true
	}
}
