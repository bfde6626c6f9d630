package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// declaration is what a schema says of one field.
type declaration struct {
	column   record.Column
	spelling spelling
	// zeros is how many zeros follow the digits of a decimal with a negative scale, as Oracle's NUMBER(20,-2) has.
	zeros int
}

// declarations are those of a key, or of the row in an envelope.
type declarations struct {
	// head is the text before the payload in a message with this schema, in JsonConverter's layout.
	head string
	// label is the name of a key's schema, without its ending.
	label  string
	names  []string
	list   []*declaration
	byName map[string]*declaration
}

// apply sets the fields' Declared and Dialect. A nil d declares nothing.
func (d *declarations) apply(fields []format.Field, by producer) {
	for i := range fields {
		var found *declaration
		switch field := &fields[i]; {
		case d == nil:
		case i < len(d.names) && d.names[i] == field.Name:
			found = d.list[i]
		default:
			found = d.byName[field.Name]
		}
		if !fields[i].Auxiliary { // the key's schema has declared an auxiliary field
			fields[i].Dialect = dialect(by, undeclared)
		}
		if found != nil {
			fields[i].Declared, fields[i].Dialect = &found.column, dialect(by, found.spelling)
			if found.zeros > 0 && fields[i].IsString() {
				// No column has a negative scale, so the value carries its own.
				fields[i].JSON = fmt.Sprintf(`{"scale":%d,"value":%s}`, -found.zeros, fields[i].JSON)
			}
		}
	}
}

// schemas remembers parsed schema parts. They are most of a message's bytes, and seldom change.
type schemas struct {
	cache  format.Cache[*declarations]
	recent [8]atomic.Pointer[declarations]
	turn   atomic.Uint32
	// plainRows is set if the schemas describe rows, and not envelopes.
	plainRows bool
}

const (
	schemaMember   = `{"schema":`
	maxRecentBytes = 1 << 20
)

// cut splits a message in JsonConverter's own layout into schema and payload, without parsing a schema that it has seen
// before. It returns nil for any other message, and does not check the payload.
func (s *schemas) cut(text []byte) (schema *declarations, payload []byte) {
	view := record.Borrow(text).Text()
	if len(view) > format.MaxMessageBytes || !strings.HasPrefix(view, schemaMember) || !strings.HasSuffix(view, "}") {
		return nil, nil
	}
	for i := range s.recent {
		if schema = s.recent[i].Load(); schema != nil && strings.HasPrefix(view, schema.head) {
			return schema, text[len(schema.head) : len(text)-1]
		}
	}
	end := strings.Index(view, payloadMember)
	if end < 0 {
		return nil, nil
	}
	schema, err := s.cache.Get(view[len(schemaMember):end], s.parse)
	if err != nil {
		return nil, nil
	}
	if end <= maxRecentBytes {
		s.recent[s.turn.Add(1)%uint32(len(s.recent))].Store(schema)
	}
	return schema, text[len(schema.head) : len(text)-1]
}

func (s *schemas) parse(text string) (*declarations, error) {
	index := jsonscan.NewIndex()
	defer index.Release()
	schema, err := format.Parse(index, []byte(text))
	if err != nil {
		return nil, fmt.Errorf("its schema is wrong: %w", err)
	}
	fields, mysql := schema.Get("fields"), !s.plainRows
	if !fields.IsArray() {
		return nil, format.Wrong("schema.fields", fields, "an array")
	}
	if row := findField(fields, "after").Get("fields"); row.IsArray() && !s.plainRows {
		source := findField(fields, "source").Get("name").Str()
		fields, mysql = row, strings.Contains(source, ".mysql.") || strings.Contains(source, ".mariadb.")
	}
	d := &declarations{head: schemaMember + text + payloadMember, byName: map[string]*declaration{}}
	if label, found := strings.CutSuffix(schema.Get("name").Str(), ".Key"); found {
		d.label = label
	}
	for field := range fields.Elements() {
		if len(d.list) == format.MaxColumns {
			return nil, fmt.Errorf("its schema has more than %d columns", format.MaxColumns)
		}
		name := field.Get("field").Str()
		one, err := declare(field, mysql)
		if err != nil {
			return nil, fmt.Errorf("the schema of the column %.64q is wrong: %w", name, err)
		}
		one.column.Name = name
		one.column.Nullable, _ = strconv.ParseBool(field.Get("optional").Text())
		d.names, d.list, d.byName[name] = append(d.names, name), append(d.list, one), one
	}
	d.names = slices.Clip(d.names)
	return d, nil
}

// findField returns the schema of a struct's field, or the missing value.
func findField(fields jsonscan.Value, name string) jsonscan.Value {
	for field := range fields.Elements() {
		if field.Get("field").Str() == name {
			return field
		}
	}
	return jsonscan.Value{}
}

type mapping struct {
	typeName string // as format.ParseLogicalType reads it
	spelling spelling
}

// mappings holds Connect's types, and the logical ones by name. Any other name goes by its Connect type.
var mappings = map[string]mapping{
	"int8": {"tinyint", plain}, "int16": {"smallint", plain}, "int32": {"int", plain}, "int64": {"bigint", anyLong},
	"float": {"float", plain}, "float32": {"float", plain}, "double": {"double", plain}, "float64": {"double", plain},
	"boolean": {"boolean", plain}, "string": {"longtext", anyString}, "bytes": {"longblob", plain},
	"array": {"json", nested}, "map": {"json", nested}, "struct": {"json", nested},

	connectTypes + "Decimal": {"decimal", unscaled}, dataTypes + "VariableScaleDecimal": {"decimal", plain},
	dataTypes + "Bits": {"longblob", plain}, dataTypes + "Json": {"json", plain}, dataTypes + "Uuid": {"uuid", plain},
	dataTypes + "Enum": {"longtext", plain}, dataTypes + "EnumSet": {"longtext", plain},
	dataTypes + "geometry.Point": {"point", plain}, dataTypes + "geometry.Geometry": {"geometry", plain},
	dataTypes + "geometry.Geography": {"geometry", plain},

	timeTypes + "Year": {"year", plain}, timeTypes + "Date": {"date", plain}, connectTypes + "Date": {"date", plain},
	timeTypes + "Time": {"timeOfDay(3)", millis}, connectTypes + "Time": {"timeOfDay(3)", millis},
	timeTypes + "MicroTime": {"timeOfDay(6)", micros}, timeTypes + "NanoTime": {"timeOfDay(6)", nanos},
	timeTypes + "Timestamp": {"datetime(3)", millis}, connectTypes + "Timestamp": {"datetime(3)", millis},
	timeTypes + "MicroTimestamp": {"datetime(6)", micros}, timeTypes + "NanoTimestamp": {"datetime(6)", nanos},
	timeTypes + "MicroDuration": {"interval", duration}, timeTypes + "Interval": {"interval", plain},
	timeTypes + "IsoDate": {"date", plain}, timeTypes + "IsoTime": {"timeOfDay(6)", plain},
	timeTypes + "IsoTimestamp": {"datetime(6)", plain}, timeTypes + "ZonedTimestamp": {"timestamp(6)", plain},
	timeTypes + "StructuredDate": {"date", plain}, timeTypes + "StructuredTime": {"timeOfDay(6)", plain},
	timeTypes + "StructuredTimestamp": {"datetime(6)", plain}, timeTypes + "StructuredZonedTimestamp": {"timestamp(6)", plain},
}

// mysqlMappings overrides mappings for the names that mean more in other databases.
var mysqlMappings = map[string]mapping{
	timeTypes + "StructuredDuration": {"time(6)", plain}, dataTypes + "FloatVector": {"longblob", vector},
}

func declare(field jsonscan.Value, mysql bool) (*declaration, error) {
	name, kind, parameters := field.Get("name").Str(), field.Get("type").Str(), map[string]string{}
	for key, value := range field.Get("parameters").Members() {
		parameters[strings.TrimPrefix(key, "__debezium.")] = value.Text()
	}
	if kind == "array" && name == "" {
		if d := declareArray(field.Get("items")); d != nil {
			return d, nil
		}
	}
	m := cmp.Or(mappings[name], mappings[kind])
	if mysql {
		m = cmp.Or(mysqlMappings[name], m)
	}
	zeros := 0
	switch length, _ := strconv.Atoi(parameters["length"]); {
	case m.typeName == "":
		return nil, fmt.Errorf("%.40q is not a type of Kafka Connect", kind)
	case name == dataTypes+"Bits" && length > 0 && length <= 64:
		m.typeName = fmt.Sprintf("bit(%d)", length)
	case m.spelling == unscaled:
		scale, err := strconv.Atoi(parameters["scale"])
		if err != nil || scale < -maxDigits || scale > maxDigits {
			return nil, fmt.Errorf("a decimal's scale must be from -%d to %[1]d, and is %.20q", maxDigits, parameters["scale"])
		}
		precision, _ := strconv.Atoi(parameters["connect.decimal.precision"])
		zeros, scale = max(0, -scale), max(0, scale)
		m.typeName = fmt.Sprintf("decimal(%d,%d)", max(cmp.Or(precision, 65), scale)+zeros, scale)
	}
	column, err := format.ParseLogicalType(m.typeName)
	if err != nil {
		return nil, err
	}
	if mysql && column.Type != record.TypeInterval {
		column = column.Basic() // MySQL's boolean is a TINYINT or a BIT(1), and its time is a duration
	}
	d := &declaration{column, m.spelling, zeros}
	switch labels := splitLabels(parameters["allowed"]); {
	case labels != nil && name == dataTypes+"Enum":
		d.column.Type, d.column.Native, d.column.Labels = record.TypeEnum, "enum", labels
	case labels != nil && name == dataTypes+"EnumSet" && len(labels) <= 64:
		d.column.Type, d.column.Native, d.column.Labels = record.TypeSet, "set", labels
	default:
		d.refine(parameters, mysql)
	}
	return d, nil
}

// refine uses the source's own column type, which the option column.propagate.source.type adds, if it agrees with the schema's
// type.
func (d *declaration) refine(parameters map[string]string, mysql bool) {
	const longestVarchar = 16383
	text, length, scale := parameters["source.column.type"], parameters["source.column.length"], parameters["source.column.scale"]
	switch {
	case !mysql && text == "BYTEA":
	case !mysql && text != "VARCHAR" && text != "NUMERIC", text == "":
		return
	case scale != "" && scale != "0":
		text += "(" + length + "," + scale + ")"
	case length != "" && scale == "0" && d.column.Type == record.TypeDouble:
		text += "(" + length + ",0)"
	case length != "":
		text += "(" + length + ")"
	}
	own, err := format.ParseColumnType(text)
	if err != nil || !mysql && own.Length > longestVarchar {
		return
	}
	switch from := d.column.Type; {
	case d.spelling == vector:
		return
	case d.spelling == anyString && own.Type == record.TypeBinary:
		d.spelling = hexOrBase64
	case d.spelling == anyString && (own.Type == record.TypeText || own.Type == record.TypeDecimal):
		d.spelling = plain
	case d.spelling == anyLong && own.Type == record.TypeInt && !own.Unsigned:
		d.spelling = plain
	case from == record.TypeDecimal && (own.Type != record.TypeInt || d.column.Scale != 0):
		return // the scale must stay the schema's
	case from == own.Type, from == record.TypeDecimal, from == record.TypeInt && own.Type == record.TypeBit:
	case from == record.TypeDouble && own.Type == record.TypeFloat:
	default:
		return
	}
	d.column = own
}

// splitLabels reads the parameter "allowed".
func splitLabels(list string) (labels []string) {
	if list == "" {
		return nil
	}
	var label []byte
	for i := 0; i < len(list); i++ {
		if list[i] == ',' {
			labels, label = append(labels, string(label)), label[:0]
			continue
		}
		if strings.HasPrefix(list[i:], `\,`) || strings.HasPrefix(list[i:], `\\`) {
			i++
		}
		label = append(label, list[i])
	}
	return append(labels, string(label))
}
