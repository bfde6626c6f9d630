package debezium

import (
	"errors"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// ConnectRows reads the plain rows that Kafka Connect writes, for its JDBC source or for Debezium's ExtractNewRecordState. It
// is safe for concurrent use.
type ConnectRows struct{ d debezium }

// NewConnectRows returns a reader that knows no schema yet.
func NewConnectRows(options format.Options) *ConnectRows {
	c := new(ConnectRows)
	c.d.keys.plainRows, c.d.values.plainRows = true, true
	c.d.options, c.d.placeholders = options, placeholdersFor(options.Placeholder)
	return c
}

// MarkUnavailable sets Unavailable in the fields of a row that hold a placeholder. It returns the row's format.Event.Suspicion.
func (c *ConnectRows) MarkUnavailable(row []format.Field) error {
	c.d.markFields(row)
	if len(row) == 0 || row[0].Dialect == 0 { // nothing shows that Kafka Connect wrote it
		return nil
	}
	return c.d.suspect(row)
}

// Row returns the fields of a row, which may be inside {"schema": ..., "payload": ...}. They are nil for a null payload. A
// field's Dialect is not zero if Value must read it.
func (c *ConnectRows) Row(index *jsonscan.Index, room []format.Field, text []byte) ([]format.Field, error) {
	if schema, rest := c.d.values.cut(text); schema != nil {
		if payload, err := format.Parse(index, rest); err == nil {
			return connectRow(room, payload, schema)
		}
	}
	whole, err := format.Parse(index, text)
	if err != nil {
		return nil, err
	}
	fields, err := format.Fields(room, "the row", whole)
	if err != nil || !isWrapped(fields) {
		markUnwrapped(fields)
		return fields, err
	}
	var schema *declarations
	payload := whole.Get("payload")
	if part := whole.Get("schema"); part.IsObject() && payload.IsObject() {
		if schema, err = c.d.values.cache.Get(part.Raw, c.d.values.parse); err != nil {
			return nil, err
		}
	}
	return connectRow(fields, payload, schema)
}

// isWrapped reports whether the fields are the two members that JsonConverter writes under schemas.enable.
func isWrapped(fields []format.Field) bool {
	if len(fields) != 2 || format.Find(fields, "payload") == nil {
		return false
	}
	schema := format.Find(fields, "schema")
	return schema != nil && (schema.IsNull() || mappings[jsonscan.Of(schema.JSON).Get("type").Str()].typeName != "")
}

func connectRow(room []format.Field, payload jsonscan.Value, schema *declarations) ([]format.Field, error) {
	fields, err := format.Fields(room, "payload", payload)
	if format.Find(fields, "op") != nil && format.Find(fields, "after") != nil && format.Find(fields, "before") != nil {
		return nil, errors.New("it is a Debezium envelope, and not a row; set source.format to debezium")
	}
	if schema != nil {
		schema.apply(fields, byOtherConnector)
	}
	markUnwrapped(fields)
	return fields, err
}

// markUnwrapped recognizes a row of ExtractNewRecordState by the fields that it adds. Those are no columns of the source, and
// the others have Debezium's spellings.
func markUnwrapped(fields []format.Field) {
	unwrapped := false
	for i := range fields {
		switch fields[i].Name {
		case "__deleted", "__op", "__table", "__source_table", "__ts_ms", "__source_ts_ms":
			unwrapped = true
		}
	}
	for i := 0; unwrapped && i < len(fields); i++ {
		field := &fields[i]
		if field.Auxiliary = strings.HasPrefix(field.Name, "__"); field.Dialect == 0 && !field.Auxiliary {
			field.Dialect = dialect(byOtherConnector, undeclared)
		}
	}
}

// IsDeleted reports whether a row is the one that ExtractNewRecordState sends for a delete.
func IsDeleted(row []format.Field) bool {
	if flag := format.Find(row, "__deleted"); flag != nil {
		return flag.JSON == `"true"` || flag.JSON == "true"
	}
	op := format.Find(row, "__op")
	return op != nil && op.JSON == `"d"`
}

// Key returns the columns of a message's key, or else its value if it names no column. Both are nil for any other key.
func (c *ConnectRows) Key(index *jsonscan.Index, room *format.KeyRoom, key []byte) (fields []format.Field, bare *format.Field) {
	fields, bare, schema := c.d.openKey(index, room, key)
	if schema != nil {
		schema.apply(fields, byOtherConnector)
	}
	return fields, bare
}

// Value implements format.Format.Value for a field whose Dialect is not zero.
func (c *ConnectRows) Value(field *format.Field, column *record.Column) (record.Value, error) {
	return c.d.Value(field, column)
}

// Doubt implements format.Doubter.
func (c *ConnectRows) Doubt(field *format.Field) error { return c.d.Doubt(field) }

// openKey reads a key in the spelling of any of Connect's text converters.
func (d *debezium) openKey(index *jsonscan.Index, room *format.KeyRoom, key []byte) (fields []format.Field, bare *format.Field, schema *declarations) {
	if fields = format.KeyFields(index, room, key); fields == nil {
		if fields = format.StructKeyFields(key); fields == nil {
			bare = format.BareKey(key)
		}
		return fields, bare, nil
	}
	part, payload := format.Find(fields, "schema"), format.Find(fields, "payload")
	switch {
	case payload == nil:
	case payload.JSON[0] == '{' && (len(fields) == 1 || len(fields) == 2 && part != nil):
		if part != nil && part.JSON[0] == '{' {
			schema, _ = d.keys.cache.Get(part.JSON, d.keys.parse) // a key may have any schema
		}
		return format.KeyFields(index, room, []byte(payload.JSON)), nil, schema
	case isWrapped(fields) && payload.IsNull():
		return nil, nil, nil
	case isWrapped(fields):
		bare = &format.Field{JSON: payload.JSON}
		if found, _ := d.bareKeys.Get(part.JSON, declareBareKey); found != nil {
			bare.Declared, bare.Dialect = &found.column, dialect(byOtherConnector, found.spelling)
		}
		return nil, bare, nil
	}
	return fields, nil, nil
}

func declareBareKey(schema string) (*declaration, error) { return declare(jsonscan.Of(schema), false) }
