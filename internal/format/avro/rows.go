package avro

import (
	"slices"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// PlainRows returns the format whose messages a Writer turns into plain Avro rows. They are those of the format json, except
// that keys and rows are as the format debezium describes them, since json has no schema. Only a table with a key may have
// updates and deletes.
func PlainRows(json, debezium format.Format) format.Format { return plainRows{json, debezium} }

type plainRows struct {
	format.Format
	debezium format.Format
}

func (f plainRows) Encoder(table *record.Table) format.Encoder {
	return rowEncoder{f.Format.Encoder(table), f.debezium.Encoder(table)}
}

type rowEncoder struct {
	format.Encoder
	debezium format.Encoder
}

func (e rowEncoder) Change(out *format.Buffer, change *record.Change) {
	if change.Op != record.Delete {
		// An imported row has its values as the source prints them, so its reader need not know who wrote it.
		e.Imported(out, change.After, change.Origin)
		return
	}
	first := len(out.Messages)
	e.debezium.Change(out, change)
	// The delete is followed by its tombstone, which is all that is sent.
	out.Messages = slices.Delete(out.Messages, first, len(out.Messages)-1)
	keepOwnHeaders(&out.Messages[first])
}

func (e rowEncoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	e.debezium.Imported(out, row, origin)
	keepOwnHeaders(&out.Messages[len(out.Messages)-1])
}

// keepOwnHeaders takes Debezium's headers off a message.
func keepOwnHeaders(m *message.Message) {
	exact := m.Header(message.HeaderExact)
	m.Headers = nil
	if exact != nil {
		m.Headers = []message.Header{{Key: message.HeaderExact, Value: exact}}
	}
}
