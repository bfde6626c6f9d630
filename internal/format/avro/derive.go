package avro

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// writeNode writes the values of one Connect schema.
type writeNode struct {
	kind kind
	// optional is set for a union with null. nullBranch is then null's index, and the value has the other one.
	optional   bool
	nullBranch int64
	// name is the field's name in JSON.
	name string
	// children are a struct's fields, or the one type of an array's items.
	children []writeNode
}

var avroTypes = map[string]struct {
	kind kind
	avro string
}{
	"boolean": {kindBoolean, "boolean"}, "int8": {kindInt, "int"}, "int16": {kindInt, "int"}, "int32": {kindInt, "int"},
	"int64": {kindLong, "long"}, "float": {kindFloat, "float"}, "double": {kindDouble, "double"}, "bytes": {kindBytes, "bytes"},
	"string": {kindString, "string"}, "array": {kindArray, "array"}, "struct": {kindRecord, "record"}, "map": {kindMap, "map"},
}

// connectLogical has the logical types that AvroConverter gives, besides decimal.
var connectLogical = map[string]string{
	connectTypes + "Date": "date", connectTypes + "Time": "time-millis", connectTypes + "Timestamp": "timestamp-millis",
}

// rowLogical has those that a plain row gets too, since its consumers do not know Debezium's names.
var rowLogical = map[string]string{
	debeziumTime + "Date": "date", debeziumTime + "Time": "time-millis", debeziumTime + "MicroTime": "time-micros",
	debeziumTime + "Timestamp": "local-timestamp-millis", debeziumTime + "MicroTimestamp": "local-timestamp-micros",
	debeziumData + "Uuid": "uuid",
}

// avroType is an Avro schema in JSON, with the properties that AvroConverter adds.
type avroType struct {
	Type           string            `json:"type"`
	Name           string            `json:"name,omitempty"`
	Namespace      string            `json:"namespace,omitempty"`
	Fields         []avroField       `json:"fields,omitzero"`
	Items          any               `json:"items,omitempty"`
	Values         any               `json:"values,omitempty"`
	Scale          *int              `json:"scale,omitempty"`
	Precision      int               `json:"precision,omitempty"`
	ConnectDoc     string            `json:"connect.doc,omitempty"`
	ConnectVersion int               `json:"connect.version,omitempty"`
	Parameters     map[string]string `json:"connect.parameters,omitempty"`
	ConnectDefault json.RawMessage   `json:"connect.default,omitempty"`
	ConnectName    string            `json:"connect.name,omitempty"`
	ConnectType    string            `json:"connect.type,omitempty"`
	LogicalType    string            `json:"logicalType,omitempty"`
}

type avroField struct {
	Name     string          `json:"name"`
	Type     any             `json:"type"`
	Default  json.RawMessage `json:"default,omitempty"`
	TrueName string          `json:"millrace.name,omitempty"`
}

// deriver makes one Avro schema from a Connect schema.
type deriver struct {
	// rows is the table of a plain row or of its key, and nil for a Debezium message.
	rows *record.Table
	// defined has the records so far. Avro lets a name be defined only once.
	defined map[string]bool
}

// derive returns a schema's node, its Avro type, and its default as a field.
func (d *deriver) derive(c *connectSchema) (n writeNode, schema any, fallback json.RawMessage) {
	base, known := avroTypes[c.Type]
	if !known {
		panic("no Avro type for " + c.Type)
	}
	n = writeNode{kind: base.kind, optional: c.Optional, name: c.Field}
	t := avroType{Type: base.avro, ConnectDoc: c.Doc, ConnectVersion: c.Version, Parameters: c.Parameters, ConnectName: c.Name}
	d.annotate(c, &n, &t)
	fallback = avroDefault(n.kind, c.Default)
	t.ConnectDefault = fallback
	schema = &t
	switch n.kind {
	case kindArray:
		n.children = make([]writeNode, 1)
		n.children[0], t.Items, _ = d.derive(c.Items)
	case kindMap:
		n.children = make([]writeNode, 1)
		n.children[0], t.Values, _ = d.derive(c.Values)
	case kindRecord:
		name := recordName(c.Name)
		dot := strings.LastIndex(name, ".")
		t.Namespace, t.Name = name[:max(0, dot)], name[dot+1:]
		if d.defined[name] {
			schema = name
		}
		d.defined[name] = true
		n.children, t.Fields = d.deriveFields(c.Fields)
	default:
		if t.ConnectName == "" && t.ConnectType == "" && t.LogicalType == "" && t.Parameters == nil && fallback == nil {
			schema = t.Type
		}
	}
	// A union's default must be of its first branch.
	switch {
	case !c.Optional:
	case fallback != nil:
		schema, n.nullBranch = []any{schema, "null"}, 1
	default:
		schema, fallback = []any{"null", schema}, json.RawMessage("null")
	}
	return n, schema, fallback
}

func (d *deriver) deriveFields(fields []connectSchema) ([]writeNode, []avroField) {
	nodes, derived, taken := make([]writeNode, len(fields)), make([]avroField, len(fields)), map[string]bool{}
	for i := range fields {
		taken[fields[i].Field] = true
	}
	for i := range fields {
		field, name := &derived[i], fields[i].Field
		nodes[i], field.Type, field.Default = d.derive(&fields[i])
		field.Name = escapeName(name)
		if field.Name != name {
			for taken[field.Name] {
				field.Name += "_"
			}
			taken[field.Name], field.TrueName = true, name
		}
	}
	return nodes, derived
}

// annotate sets the logical type, and the width of a small integer.
func (d *deriver) annotate(c *connectSchema, n *writeNode, t *avroType) {
	const defaultPrecision = 64 // AvroConverter's
	t.LogicalType = connectLogical[c.Name]
	switch {
	case c.Type == "int8" || c.Type == "int16":
		t.ConnectType = c.Type
	case c.Name == decimalName:
		scale, _ := strconv.Atoi(c.Parameters["scale"])
		precision, _ := strconv.Atoi(c.Parameters[precisionParam])
		t.Scale, t.Precision = &scale, cmp.Or(precision, defaultPrecision)
		if 0 <= scale && scale <= t.Precision {
			t.LogicalType = "decimal"
		}
	case d.rows == nil || d.isDuration(c.Field):
	case c.Name == debeziumTime+"ZonedTimestamp":
		n.kind, *t = kindInstant, avroType{Type: "long", LogicalType: "timestamp-micros"}
	default:
		t.LogicalType = cmp.Or(t.LogicalType, rowLogical[c.Name])
	}
}

// isDuration reports whether a column is MySQL's TIME, which may be negative or above 24 hours, as no Avro time may.
func (d *deriver) isDuration(column string) bool {
	c := d.rows.ColumnIndex(column)
	return c >= 0 && d.rows.Columns[c].Type == record.TypeTime
}

// avroDefault respells the default of a scalar, and returns nil for any other.
func avroDefault(k kind, given json.RawMessage) json.RawMessage {
	value := jsonscan.Of(string(given))
	switch {
	case value.IsNull(), value.IsArray(), value.IsObject(), value.IsString() && (k == kindFloat || k == kindDouble):
		return nil
	case k == kindInstant:
		micros, err := parseInstant(value.Str())
		if err != nil {
			return nil
		}
		return strconv.AppendInt(nil, micros, 10)
	case k == kindBytes:
		// Avro has one character for each byte.
		bytes, _ := base64.StdEncoding.DecodeString(value.Str())
		characters := make([]rune, len(bytes))
		for i, b := range bytes {
			characters[i] = rune(b)
		}
		given, _ = json.Marshal(string(characters))
	}
	return given
}

// escapeName spells each character that an Avro name cannot have as _u and its UTF-16 code.
func escapeName(name string) string {
	var escaped strings.Builder
	for i, unit := range utf16.Encode([]rune(name)) {
		if letter := unit | 0x20; 'a' <= letter && letter <= 'z' || unit == '_' || i > 0 && '0' <= unit && unit <= '9' {
			escaped.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&escaped, "_u%04x", unit)
		}
	}
	return cmp.Or(escaped.String(), "_")
}

// recordName returns the full Avro name of a struct. A hyphen, which many tasks' names have, becomes a plain underscore.
func recordName(connectName string) string {
	parts := strings.Split(strings.ReplaceAll(connectName, "-", "_"), ".")
	for i := range parts {
		parts[i] = escapeName(parts[i])
	}
	return strings.Join(parts, ".")
}
