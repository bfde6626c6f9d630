package avro

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"millrace/internal/format"
)

// node reads the values of one Avro type. A record may lead back to itself.
type node struct {
	kind kind
	size int
	// children are a record's fields, a union's branches, or the one type of an array's or a map's items.
	children []*node
	// spelt has the JSON before each field of a record, the JSON of each symbol of an enum, or the JSON before each branch of
	// a union of several types.
	spelt []string
	// fields names a record's fields.
	fields []string
	// avroName is the name that tags the type in a union.
	avroName string
	// connect is the type in Connect's terms, without its fields and items.
	connect connectSchema
}

var primitives = map[string]struct {
	kind    kind
	connect string
}{
	"null": {kindNull, "string"}, "boolean": {kindBoolean, "boolean"}, "int": {kindInt, "int32"}, "long": {kindLong, "int64"},
	"float": {kindFloat, "float"}, "double": {kindDouble, "double"}, "bytes": {kindBytes, "bytes"}, "string": {kindString, "string"},
	"fixed": {kindFixed, "bytes"}, "enum": {kindEnum, "string"}, "array": {kindArray, "array"}, "map": {kindMap, "map"},
	"record": {kindRecord, "struct"}, "error": {kindRecord, "struct"}, "union": {kindUnion, "struct"},
}

// connectNames has the Connect type for each Avro type and logical type whose values the two spell alike.
var connectNames = map[[2]string]string{
	{"string", "uuid"}: debeziumData + "Uuid", {"int", "date"}: debeziumTime + "Date",
	{"int", "time-millis"}: debeziumTime + "Time", {"long", "time-micros"}: debeziumTime + "MicroTime",
	{"long", "timestamp-millis"}: debeziumTime + "Timestamp", {"long", "local-timestamp-millis"}: debeziumTime + "Timestamp",
	{"long", "timestamp-micros"}: debeziumTime + "MicroTimestamp", {"long", "local-timestamp-micros"}: debeziumTime + "MicroTimestamp",
	{"long", "timestamp-nanos"}: debeziumTime + "NanoTimestamp", {"long", "local-timestamp-nanos"}: debeziumTime + "NanoTimestamp",
}

// compile returns the node of the last schema, which may use the names that the others define.
func compile(texts []string) (root *node, _ error) {
	var cache avro.SchemaCache
	// Registries hold names such as "my-server.shop.orders", which older Avro libraries let pass.
	anyName := avro.WithLaxNames(func(string) error { return nil })
	named := names{}
	for _, text := range texts {
		schema, err := cache.Parse(text, anyName)
		if err != nil {
			return nil, err
		}
		root, err = named.compile(schema.Root(), "")
		if err != nil {
			return nil, err
		}
	}
	if root == nil {
		return nil, errors.New("it is empty")
	}
	return root, nil
}

// names has the node of each named type, by its full name.
type names map[string]*node

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (named names) compile(s *avro.SchemaNode, namespace string) (*node, error) {
	primitive, known := primitives[s.Type]
	if !known {
		if n := cmp.Or(named[fullName(namespace, s.Type)], named[s.Type]); n != nil {
			return n, nil
		}
		return nil, fmt.Errorf("it does not define the type %.100q", s.Type)
	}
	n := &node{kind: primitive.kind, size: s.Size, avroName: s.Type, connect: connectSchema{Type: primitive.connect}}
	n.annotate(s)
	if primitive.kind == kindRecord || primitive.kind == kindEnum || primitive.kind == kindFixed {
		n.avroName = fullName(s.Namespace, s.Name)
		named[n.avroName], namespace = n, n.avroName[:max(0, strings.LastIndex(n.avroName, "."))]
	}
	var children []*avro.SchemaNode
	switch n.kind {
	case kindEnum:
		for _, symbol := range s.Symbols {
			n.spelt = append(n.spelt, format.Quote(symbol))
		}
	case kindArray:
		children = append(children, s.Items)
	case kindMap:
		children = append(children, s.Values)
	case kindRecord:
		n.connect.Name = cmp.Or(n.connect.Name, n.avroName)
		comma := ""
		for i := range s.Fields {
			field := &s.Fields[i]
			trueName, _ := field.Props[nameProperty].(string)
			name := cmp.Or(trueName, field.Name)
			n.fields, n.spelt = append(n.fields, name), append(n.spelt, comma+format.Quote(name)+":")
			children, comma = append(children, &field.Type), ","
		}
	case kindUnion:
		for i := range s.Branches {
			children = append(children, &s.Branches[i])
		}
	default:
	}
	for _, child := range children {
		compiled, err := named.compile(child, namespace)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, compiled)
	}
	if n.kind == kindUnion && n.sole() == nil {
		for _, branch := range n.children {
			n.spelt = append(n.spelt, "{"+format.Quote(branch.avroName)+":")
		}
	}
	return n, nil
}

// annotate takes the Connect type from what AvroConverter has noted, or else from the logical type.
func (n *node) annotate(s *avro.SchemaNode) {
	c := &n.connect
	if narrow, _ := s.Props["connect.type"].(string); n.kind == kindInt && (narrow == "int8" || narrow == "int16") {
		c.Type = narrow
	}
	c.Name, _ = s.Props["connect.name"].(string)
	c.Parameters = map[string]string{}
	parameters, _ := s.Props["connect.parameters"].(map[string]any)
	for name, value := range parameters {
		c.Parameters[name] = fmt.Sprint(value)
	}
	switch logical := s.LogicalType; {
	case logical == "decimal" && (n.kind == kindBytes || n.kind == kindFixed):
		// AvroConverter invents a precision where Connect has none.
		if c.Name != decimalName {
			c.Parameters[precisionParam] = strconv.Itoa(s.Precision)
		}
		c.Name, c.Parameters["scale"] = decimalName, strconv.Itoa(s.Scale)
	case logical == "big-decimal" && n.kind == kindBytes:
		n.kind, c.Type, c.Name = kindBigDecimal, "struct", debeziumData+"VariableScaleDecimal"
	case logical == "uuid" && n.kind == kindFixed && n.size == 16:
		n.kind, c.Type, c.Name = kindUUID, "string", debeziumData+"Uuid"
	case logical == "duration" && n.kind == kindFixed && n.size == 12:
		n.kind, c.Type, c.Name = kindDuration, "string", debeziumTime+"Interval"
	default:
		c.Name = cmp.Or(c.Name, connectNames[[2]string{s.Type, logical}])
	}
}

func isNull(n *node) bool { return n.kind == kindNull }

// sole returns a union's only branch besides null, or nil if it has several.
func (n *node) sole() *node {
	if others := slices.DeleteFunc(slices.Clone(n.children), isNull); len(others) == 1 {
		return others[0]
	}
	return nil
}

// describe returns the Connect schema of a type, with no fields in its structs.
func (n *node) describe() connectSchema {
	c := n.connect
	switch n.kind {
	case kindNull:
		c.Optional = true
	case kindUnion:
		if sole := n.sole(); sole != nil {
			c = sole.describe()
		}
		c.Optional = slices.ContainsFunc(n.children, isNull)
	case kindArray:
		c.Items = new(n.children[0].describe())
	case kindRecord:
		c.Fields = []connectSchema{}
	default:
	}
	return c
}

// describeRow is describe with a record's own fields.
func (n *node) describeRow() connectSchema {
	c, row := n.describe(), n
	if n.kind == kindUnion {
		row = cmp.Or(n.sole(), n)
	}
	for i, name := range row.fields {
		field := row.children[i].describe()
		field.Field = name
		c.Fields = append(c.Fields, field)
	}
	return c
}

// describeMessage returns the Connect schema of a key or a value. It is copied into each message, and the formats look into no
// struct but a row, so it has only the fields of the record itself and of an envelope's "after".
func (n *node) describeMessage() connectSchema {
	c := n.describeRow()
	if after := slices.Index(n.fields, "after"); after >= 0 && slices.Contains(n.fields, "op") {
		c.Fields[after].Fields = n.children[after].describeRow().Fields
	}
	return c
}
