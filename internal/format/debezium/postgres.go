package debezium

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// The PostgreSQL connector's shape adds two things that are not in the row. These headers tell a reader to take them out.
const (
	// headerKeyOnly is on a delete whose columns outside the key are only there to fit the schema.
	headerKeyOnly = "millrace-key-only"
	// headerPadded lists the columns of the type character(n), whose trailing spaces mean nothing, as a JSON array.
	headerPadded = "millrace-padded"
)

var keyOnlyHeader = []message.Header{{Key: headerKeyOnly, Value: []byte("true")}}

var postgresSourceSchema = sourceSchemaOf("postgresql",
	stringSchema.field("schema"), stringSchema.field("table"), int64Schema.orNull().field("txId"), int64Schema.orNull().field("lsn"),
	int64Schema.orNull().field("xmin"), stringSchema.orNull().field("origin"), int64Schema.orNull().field("origin_lsn"),
)

// shapeAsPostgres fills in the encoder of a table from PostgreSQL. The table's DB is its schema in the database.
func (e *encoder) shapeAsPostgres(table *record.Table, database string, bare bool) {
	e.postgres, e.sourceSchema = true, postgresSourceSchema
	e.db = `,"db":` + format.Quote(database) + `,"sequence":`
	e.table = `,"schema":` + format.Quote(table.DB) + `,"table":` + format.Quote(table.Name) + `,"txId":`
	var padded []string
	for i := range table.Columns {
		c := newPostgresColumn(&table.Columns[i], table.UserTypes, bare)
		if e.columns = append(e.columns, c); c.isPadded() {
			padded = append(padded, format.Quote(c.Name))
		}
	}
	if padded != nil {
		header := message.Header{Key: headerPadded, Value: []byte("[" + strings.Join(padded, ",") + "]")}
		e.context = slices.Clip(append(e.context, header))
	}
}

func newPostgresColumn(source *record.Column, userTypes []record.UserType, bare bool) column {
	c := column{
		Column: source, member: format.Quote(source.Name) + ":", bare: bare, postgres: true, own: postgresType(source, userTypes, bare),
	}
	if source.Element != nil {
		c.element = new(newPostgresColumn(nullable(source.Element), userTypes, bare))
	}
	c.fallback = c.postgresDefault()
	c.filler = "null"
	if !c.Nullable {
		c.filler = cmp.Or(c.fallback, c.zero())
	}
	return c
}

func (c *column) isPadded() bool {
	return c.Type == record.TypeText && c.own != nil && strings.HasPrefix(c.Foreign, "character(")
}

// postgresDefault returns the schema's default as JSON, or "". The connector reads the defaults of only some types.
func (c *column) postgresDefault() string {
	switch {
	case c.Default == nil, c.Default.Expression, c.Domain != "", c.Foreign == "money", c.Type == record.TypeArray, c.Type == record.TypeBinary,
		c.Type == record.TypeDecimal && c.Length == 0,
		c.Type == record.TypeOpaque && c.Foreign != "xml" && !strings.HasPrefix(c.Foreign, "bit"):
		return ""
	case c.isPadded():
		return format.Quote(c.Default.Text)
	}
	value, err := format.FromText(c.Default.Text, c.Column)
	if err != nil {
		return ""
	}
	if text, kept := c.spell(nil, value, streamed); kept != altered {
		return string(text)
	}
	return ""
}

// zero returns the JSON that the connector puts in a NOT NULL column for which it has neither a value nor a default.
func (c *column) zero() string {
	switch s := c.schema(); {
	case c.own != nil && c.own.zero != "":
		return c.own.zero
	case c.Type == record.TypeTimestamp:
		return c.epoch()
	case c.Type == record.TypeDecimal:
		return `"AA=="`
	case s.kind == "boolean":
		return "false"
	case s.kind == "array":
		return "[]"
	case s.kind == "float", s.kind == "double":
		return "0.0"
	case strings.HasPrefix(s.kind, "int"):
		return "0"
	default:
		return `""`
	}
}

// appendPostgresPlace appends the rest of the source block, from the sequence on.
func (e *encoder) appendPostgresPlace(dst []byte, v *envelope, place format.Place) []byte {
	// The connector's sequence opens with the commit before the change's own, which is not known after a restart. The
	// change's own commit sorts in the same order.
	commit, lsn := place.Origin.Pos, cmp.Or(v.lsn, place.Origin.Pos)
	if v.op == 'r' {
		dst = append(dst, `"[null`...)
	} else {
		dst = append(strconv.AppendUint(append(dst, `"[\"`...), commit, 10), `\"`...)
	}
	dst = append(strconv.AppendUint(append(dst, `,\"`...), lsn, 10), `\"]"`...)
	dst = append(appendFineTimes(dst, place.Time), e.table...)
	if place.Origin.XID == 0 {
		dst = append(dst, "null"...)
	} else {
		dst = strconv.AppendUint(dst, uint64(place.Origin.XID), 10)
	}
	dst = strconv.AppendUint(append(dst, `,"lsn":`...), lsn, 10)
	return append(dst, `,"xmin":null,"origin":null,"origin_lsn":null}`...)
}

// unshapePostgres takes out of an event what headerKeyOnly and headerPadded say is not in the row.
func unshapePostgres(event *format.Event, m *message.Message) {
	if len(event.Key) > 0 && m.Header(headerKeyOnly) != nil {
		event.Before = slices.DeleteFunc(event.Before, func(f format.Field) bool { return !slices.Contains(event.Key, f.Name) })
	}
	padded := record.Borrow(m.Header(headerPadded)).Text()
	if padded == "" || jsonscan.Check(padded, 1) != nil {
		return
	}
	for name := range jsonscan.Of(padded).Elements() {
		for _, fields := range [][]format.Field{event.Before, event.After} {
			if f := format.Find(fields, name.Text()); f != nil && strings.HasSuffix(f.JSON, ` "`) {
				f.JSON = strings.TrimRight(strings.TrimSuffix(f.JSON, `"`), " ") + `"`
			}
		}
	}
}
