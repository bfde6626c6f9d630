package avro

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
)

// ErrNotFetched is Read's error for a message whose schemas Fetch has yet to bring.
var ErrNotFetched = errors.New("the message's schema has not been fetched")

// Reader turns framed messages into JSON ones. It is safe for concurrent use.
type Reader struct {
	registry *registry.Client
	topic    string
	plans    sync.Map // of *readPlan, by id
	// keyEncoding is FramedKeys, PlainKeys, or empty.
	keyEncoding string
	// keyUses has the registry.KeyUse of each id that a key has spelled.
	keyUses sync.Map
}

// NewReader returns a reader of the topic. With a nil registry it refuses every framed message.
func NewReader(client *registry.Client, topic, keyEncoding string) *Reader {
	return &Reader{registry: client, topic: topic, keyEncoding: keyEncoding}
}

// readPlan says how to read the messages of one schema.
type readPlan struct {
	// err is why no message with the schema can be read.
	err error
	// root is nil for a JSON Schema, whose messages are JSON already.
	root *node
	// heads has the JSON before the payload: one for each branch if root is a union, and else only one.
	heads []string
}

func newReadPlan(schema registry.Schema) *readPlan {
	switch schema.Type {
	case sr.TypeJSON:
		return &readPlan{}
	case sr.TypeProtobuf:
		return &readPlan{err: fault.New("", "it is Protobuf, which millrace does not read").WithFix("have the producer send Avro or JSON")}
	default:
	}
	root, err := compile(schema.Texts)
	if err != nil {
		return &readPlan{err: fmt.Errorf("the schema is not valid Avro: %.300s", err.Error())}
	}
	plan, branches := &readPlan{root: root}, []*node{root}
	if root.kind == kindUnion {
		branches = root.children
	}
	for _, branch := range branches {
		text, _ := json.Marshal(branch.describeMessage()) // it has only strings, numbers and booleans
		plan.heads = append(plan.heads, schemaMember+string(text)+payloadMember)
	}
	return plan
}

var scratches = sync.Pool{New: func() any { return new([]byte) }}

// maxScratch is the size of the largest buffer that is kept for the next message.
const maxScratch = 1 << 20

// read returns a body as JSON, or nil if it is Avro's null.
func (p *readPlan) read(body []byte) ([]byte, error) {
	if p.root == nil {
		return body, p.err
	}
	d, n, branch := decoder{rest: body}, p.root, 0
	if n.kind == kindUnion {
		if branch = d.index(len(n.children)); branch < 0 {
			return nil, d.err
		}
		n = n.children[branch]
	}
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)
	text := append(d.append(append((*scratch)[:0], p.heads[branch]...), n, 0), '}')
	if cap(text) <= maxScratch {
		*scratch = text
	}
	switch {
	case d.err != nil:
		return nil, d.err
	case len(d.rest) > 0:
		return nil, fmt.Errorf("it has %d bytes more than its schema describes", len(d.rest))
	case isNull(n):
		return nil, nil
	case n.connect.Name == "" && n.kind != kindBytes && n.kind != kindFixed:
		// A string or a number needs no schema, and so reads as the same key in JSON does.
		text = text[len(p.heads[branch]) : len(text)-1]
	}
	return bytes.Clone(text), nil
}

// Fetch brings the schemas of a message's key and value from the registry. An error is never the message's fault.
func (r *Reader) Fetch(ctx context.Context, m *message.Message) error {
	valueID, _ := unframe(m.Value)
	if err := r.fetch(ctx, valueID); err != nil {
		return err
	}
	return r.fetchKey(ctx, m)
}

func (r *Reader) fetch(ctx context.Context, id int) error {
	if _, known := r.plans.Load(id); known || id == 0 {
		return nil
	}
	schema, err := r.registry.Fetch(ctx, id)
	if err == nil {
		r.plans.Store(id, newReadPlan(schema))
	}
	return err
}

// Read replaces a message's framed key and value by JSON, and leaves any others as they are. It does no I/O. After an error the
// message is unchanged.
func (r *Reader) Read(m *message.Message) error {
	value, err := r.read("value", m.Value)
	if err != nil {
		return err
	}
	key := m.Key
	framedKey, err := r.hasFramedKey(m, value)
	if framedKey {
		key, err = r.read("key", key)
	}
	if err != nil {
		return err
	}
	valueID, _ := unframe(m.Value)
	if _, settled := r.settledKey(m); framedKey && !settled {
		m.MayBeLong = len(m.Key) == longBytes
	}
	m.Key, m.Value, m.Unframed = key, value, framedKey || valueID != 0
	return nil
}

func (r *Reader) read(part string, text []byte) ([]byte, error) {
	id, body := unframe(text)
	if id == 0 {
		return text, nil
	}
	if r.registry == nil {
		return nil, fault.New("", "its %s is framed for a schema registry, with the schema id %d, and the task has no registry", part, id).
			WithFix("set source.registry to the registry's URL, as in http://registry:8081")
	}
	plan, known := r.plans.Load(id)
	if !known {
		return nil, ErrNotFetched
	}
	text, err := plan.(*readPlan).read(body)
	if err != nil {
		return nil, fmt.Errorf("its %s, with the schema id %d, cannot be read: %w", part, id, err)
	}
	return text, nil
}
