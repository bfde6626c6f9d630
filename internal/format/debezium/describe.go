package debezium

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"millrace/internal/format"
	"millrace/internal/record"
)

const payloadMember = `,"payload":`

// schema is a Connect schema that is being encoded. Its parts are already JSON.
type schema struct {
	kind, members string // members are a struct's fields or an array's items
	name, doc     string
	version       int
	parameters    string
	optional      bool
	fallback      string
}

func logical(kind, name string) schema { return schema{kind: kind, name: name, version: 1} }

func structOf(fields ...string) schema {
	return schema{kind: "struct", members: `"fields":[` + strings.Join(fields, ",") + "]"}
}

func (s schema) named(name string, version int) schema {
	s.name, s.version = name, version
	return s
}

func (s schema) orNull() schema {
	s.optional = true
	return s
}

// String lays the schema out in JsonConverter's order.
func (s schema) String() string {
	text := `{"type":"` + s.kind + `"`
	add := func(given bool, member string) {
		if given {
			text += "," + member
		}
	}
	add(s.members != "", s.members)
	add(true, fmt.Sprintf(`"optional":%t`, s.optional))
	add(s.name != "", `"name":`+format.Quote(s.name))
	add(s.version != 0, fmt.Sprintf(`"version":%d`, s.version))
	add(s.doc != "", `"doc":`+format.Quote(s.doc))
	add(s.parameters != "", `"parameters":{`+s.parameters+"}")
	add(s.fallback != "", `"default":`+s.fallback)
	return text + "}"
}

func (s schema) field(name string) string {
	return strings.TrimSuffix(s.String(), "}") + `,"field":` + format.Quote(name) + "}"
}

var (
	stringSchema = schema{kind: "string"}
	bytesSchema  = schema{kind: "bytes"}
	doubleSchema = schema{kind: "double"}
	int32Schema  = schema{kind: "int32"}
	int64Schema  = schema{kind: "int64"}

	snapshotSchema = schema{
		kind: "string", name: dataTypes + "Enum", version: 1, optional: true, fallback: `"false"`,
		parameters: `"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"`,
	}
	mysqlSourceSchema = sourceSchemaOf("mysql",
		stringSchema.orNull().field("table"), int64Schema.field("server_id"), stringSchema.orNull().field("gtid"), stringSchema.field("file"),
		int64Schema.field("pos"), int32Schema.field("row"), int64Schema.orNull().field("thread"), stringSchema.orNull().field("query"),
	)
	transactionSchema = structOf(
		stringSchema.field("id"), int64Schema.field("total_order"), int64Schema.field("data_collection_order"),
	).named("event.block", 1).orNull()
)

// sourceSchemaOf returns the schema of a connector's source block, whose own fields follow those that all connectors have.
func sourceSchemaOf(connector string, own ...string) schema {
	return structOf(append([]string{
		stringSchema.field("version"), stringSchema.field("connector"), stringSchema.field("name"), int64Schema.field("ts_ms"),
		snapshotSchema.field("snapshot"), stringSchema.field("db"), stringSchema.orNull().field("sequence"),
		int64Schema.orNull().field("ts_us"), int64Schema.orNull().field("ts_ns"),
	}, own...)...).named("io.debezium.connector."+connector+".Source", 1)
}

// topicName returns the topic to which Debezium would write a table. Debezium names the table's schemas after that topic.
func topicName(prefix string, table record.TableName) string {
	const longest = 249
	var name []byte
	for _, unit := range utf16.Encode([]rune(prefix + "." + table.DB + "." + table.Name)) {
		if letter := unit | 0x20; (letter < 'a' || letter > 'z') && (unit < '0' || unit > '9') && unit != '.' && unit != '-' {
			unit = '_'
		}
		name = append(name, byte(unit))
	}
	return string(name[:min(len(name), longest)])
}

func (e *encoder) rowSchema(columns []int, name string) schema {
	fields := make([]string, len(columns))
	for i, c := range columns {
		fields[i] = e.columns[c].schema().field(e.columns[c].Name)
	}
	return structOf(fields...).named(name, 0)
}

func (e *encoder) keySchema(topic string) string { return e.rowSchema(e.key, topic+".Key").String() }

func (e *encoder) envelopeSchema(topic string) string {
	row, clock := e.rowSchema(e.all, topic+".Value").orNull(), int64Schema.orNull()
	return structOf(
		row.field("before"), row.field("after"), e.sourceSchema.field("source"), transactionSchema.field("transaction"),
		stringSchema.field("op"), clock.field("ts_ms"), clock.field("ts_us"), clock.field("ts_ns"),
	).named(topic+".Envelope", 2).String()
}

func (c *column) schema() schema {
	var s schema
	switch {
	case c.own != nil:
		s = c.own.schema
	case c.element != nil:
		s = arraySchema(c.element.schema())
	default:
		s = typeSchema(c.Column)
	}
	s.optional, s.fallback = c.Nullable, c.fallback
	return s
}

func typeSchema(c *record.Column) schema {
	switch c.Type {
	case record.TypeBoolean:
		return schema{kind: "boolean"}
	case record.TypeArray:
		return arraySchema(typeSchema(c.Element))
	case record.TypeInterval: // MicroDuration, the connector's default, would turn months and days into hours
		return logical("string", timeTypes+"Interval")
	case record.TypeInt:
		return integerSchema(c)
	case record.TypeFloat, record.TypeDouble:
		if isSingle(c) {
			return schema{kind: "float"}
		}
		return doubleSchema
	case record.TypeDecimal:
		return decimalSchema(c)
	case record.TypeBit:
		if c.Length == 1 {
			return schema{kind: "boolean"}
		}
		return schema{kind: "bytes", name: dataTypes + "Bits", version: 1, parameters: fmt.Sprintf(`"length":"%d"`, c.Length)}
	case record.TypeYear:
		return logical("int32", timeTypes+"Year")
	case record.TypeDate:
		return logical("int32", timeTypes+"Date")
	case record.TypeTime, record.TypeTimeOfDay:
		return logical("int64", timeTypes+"MicroTime")
	case record.TypeDateTime:
		if unitOf(c) == format.Milliseconds {
			return logical("int64", timeTypes+"Timestamp")
		}
		return logical("int64", timeTypes+"MicroTimestamp")
	case record.TypeTimestamp:
		return logical("string", timeTypes+"ZonedTimestamp")
	case record.TypeBinary:
		if c.Native == "vector" {
			return schema{kind: "array", members: `"items":` + schema{kind: "float"}.String()}.named(dataTypes+"FloatVector", 1)
		}
		return bytesSchema
	case record.TypeEnum:
		return labelSchema("Enum", c.Labels)
	case record.TypeSet:
		return labelSchema("EnumSet", c.Labels)
	case record.TypeJSON:
		return logical("string", dataTypes+"Json")
	case record.TypeUUID:
		return logical("string", dataTypes+"Uuid")
	case record.TypeGeometry:
		return geometrySchema(c)
	case record.TypeText, record.TypeInet, record.TypeOpaque:
		return stringSchema
	}
	panic("no Debezium type for " + c.Type)
}

// isSingle is false for FLOAT(M,D), which Debezium widens.
func isSingle(c *record.Column) bool { return c.Type == record.TypeFloat && c.Length == 0 }

// unitOf returns the unit in which Debezium encodes a DATETIME.
func unitOf(c *record.Column) format.Unit {
	if c.Scale <= int(format.Milliseconds) {
		return format.Milliseconds
	}
	return format.Microseconds
}

func integerSchema(c *record.Column) schema {
	switch {
	case c.Native == "tinyint", c.Native == "smallint" && !c.Unsigned:
		return schema{kind: "int16"}
	case c.Native == "smallint", c.Native == "mediumint", c.Native == "int" && !c.Unsigned:
		return int32Schema
	default:
		return int64Schema
	}
}

func decimalSchema(c *record.Column) schema {
	if c.Length == 0 {
		s := structOf(int32Schema.field("scale"), bytesSchema.field("value")).named(dataTypes+"VariableScaleDecimal", 1)
		s.doc = "Variable scaled decimal"
		return s
	}
	s := logical("bytes", connectTypes+"Decimal")
	s.parameters = fmt.Sprintf(`"scale":"%d","connect.decimal.precision":"%d"`, c.Scale, c.Length)
	return s
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, ",", `\,`)

func labelSchema(name string, labels []string) schema {
	escaped := make([]string, len(labels))
	for i, label := range labels {
		escaped[i] = labelEscaper.Replace(label)
	}
	s := logical("string", dataTypes+name)
	s.parameters = `"allowed":` + format.Quote(strings.Join(escaped, ","))
	return s
}

func geometrySchema(c *record.Column) schema {
	srid := int32Schema.orNull().field("srid")
	s := structOf(bytesSchema.field("wkb"), srid).named(dataTypes+"geometry.Geometry", 1)
	s.doc = "Geometry"
	if c.Native == "point" {
		s = structOf(doubleSchema.field("x"), doubleSchema.field("y"), bytesSchema.orNull().field("wkb"), srid).named(dataTypes+"geometry.Point", 1)
		s.doc = "Geometry (POINT)"
	}
	return s
}
