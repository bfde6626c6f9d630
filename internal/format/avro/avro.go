// Package avro converts between Avro in Confluent's framing and Kafka Connect's JSON with schemas, as Connect's two converters
// would through Connect's own types. The formats read and write only that JSON, so a column's type is mapped in one place:
//
//	00 00 00 00 2a 0e   <->   {"schema":{"type":"struct","fields":[{"type":"int32","field":"id"}]},"payload":{"id":7}}
//
// Each schema is compiled once into a tree of nodes, which then converts its messages with no intermediate values.
package avro

import (
	"encoding/binary"
	"encoding/json"
)

// A frame is a zero byte and a schema's id in four bytes.
const frameBytes = 5

// unframe returns the id 0, which no registry gives out, for a key or a value that has no frame.
func unframe(text []byte) (id int, body []byte) {
	if len(text) < frameBytes || text[0] != 0 {
		return 0, text
	}
	return int(binary.BigEndian.Uint32(text[1:])), text[frameBytes:]
}

func appendFrame(dst []byte, id int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// What stands before the schema and before the payload of a JSON message.
const (
	schemaMember  = `{"schema":`
	payloadMember = `,"payload":`
)

// nameProperty holds the true name of a field whose name Avro does not allow.
const nameProperty = "millrace.name"

// kind is how a value is encoded in Avro and spelled in JSON.
type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString
	kindFixed
	kindEnum
	kindArray
	kindMap
	kindRecord
	kindUnion
	kindUUID       // sixteen fixed bytes, and a string in JSON
	kindDuration   // months, days and milliseconds, and an ISO 8601 string in JSON
	kindBigDecimal // digits and a scale within bytes, and a VariableScaleDecimal in JSON
	kindInstant    // microseconds since 1970, and an ISO 8601 string in JSON
)

// The names of the Connect types that have a counterpart among Avro's logical types.
const (
	connectTypes   = "org.apache.kafka.connect.data."
	debeziumData   = "io.debezium.data."
	debeziumTime   = "io.debezium.time."
	decimalName    = connectTypes + "Decimal"
	precisionParam = "connect.decimal.precision"
)

// connectSchema is a schema as Connect's JsonConverter lays it out.
type connectSchema struct {
	Type       string            `json:"type"`
	Fields     []connectSchema   `json:"fields,omitzero"`
	Items      *connectSchema    `json:"items,omitempty"`
	Values     *connectSchema    `json:"values,omitempty"`
	Optional   bool              `json:"optional,omitempty"`
	Name       string            `json:"name,omitempty"`
	Version    int               `json:"version,omitempty"`
	Doc        string            `json:"doc,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Default    json.RawMessage   `json:"default,omitempty"`
	Field      string            `json:"field,omitempty"`
}
