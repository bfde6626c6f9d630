package avro

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/format"
	"millrace/internal/format/debezium"
	"millrace/internal/format/jsonrows"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
	"millrace/internal/format/registry/registrytest"
	"millrace/internal/record"
)

// rig is a format whose messages are Avro, as a queue's sink and source put it together.
type rig struct {
	format.Format
	t      testing.TB
	mock   *registrytest.Registry
	client *registry.Client
	reader *Reader
	rows   bool
	// backToJSON makes the encoders read each message again, for the checks that take only JSON.
	backToJSON bool
	topics     int
}

func newRig(t testing.TB, rows bool) *rig {
	r := &rig{Format: debezium.New(format.Options{Name: "my-task"}), t: t, mock: registrytest.Start(t), rows: rows}
	if rows {
		r.Format = PlainRows(jsonrows.New(format.Options{}), r.Format)
	}
	var err error
	r.client, err = registry.New(r.mock.URL)
	r.must(err)
	r.reader = NewReader(r.client, "orders", "")
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) writer(table *record.Table, topic string) *Writer {
	return &Writer{Registry: r.client, Topic: topic, Subjects: ByTopic, Table: table, Rows: r.rows}
}

// framed registers a schema under a subject of its own, and returns the body in its frame.
func (r *rig) framed(schema sr.Schema, body string) []byte {
	r.t.Helper()
	r.topics++
	id, _, err := r.mock.RegisterSchema(fmt.Sprint("subject", r.topics), schema)
	r.must(err)
	return append(appendFrame(nil, id), body...)
}

func (r *rig) read(m *message.Message) error {
	err := r.reader.Read(m)
	if errors.Is(err, ErrNotFetched) {
		r.must(r.reader.Fetch(r.t.Context(), m))
		return r.reader.Read(m)
	}
	return err
}

func (r *rig) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	copied := *m
	if err := r.read(&copied); err != nil {
		return events, err
	}
	return r.Format.Decode(events, &copied)
}

// Encoder writes to a new topic, which the rig reads from then on.
func (r *rig) Encoder(table *record.Table) format.Encoder {
	r.topics++
	topic := fmt.Sprint("topic", r.topics)
	r.reader = NewReader(r.client, topic, "")
	return rigEncoder{r.Format.Encoder(table), r, r.writer(table, topic)}
}

type rigEncoder struct {
	format.Encoder
	rig    *rig
	writer *Writer
}

func (e rigEncoder) Change(out *format.Buffer, change *record.Change) {
	first := len(out.Messages)
	e.Encoder.Change(out, change)
	e.convert(out, first)
}

func (e rigEncoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	first := len(out.Messages)
	e.Encoder.Imported(out, row, origin)
	e.convert(out, first)
}

func (e rigEncoder) convert(out *format.Buffer, first int) {
	for i := first; i < len(out.Messages); i++ {
		err := e.writer.Write(e.rig.t.Context(), out, &out.Messages[i])
		if err == nil && e.rig.backToJSON {
			err = e.rig.read(&out.Messages[i])
		}
		if err != nil {
			e.rig.t.Error(err)
		}
	}
}
