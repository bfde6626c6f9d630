// Package oms is the Default and DefaultExtendColumnType formats of the OceanBase Migration Service, and holds the
// spelling of values that its other formats share.
package oms

import (
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// keySeparator joins the parts of a key, and escapedSeparator is that in JSON.
const (
	keySeparator     = "\x01"
	escapedSeparator = `\u0001`
)

// typesMember is the member of a row in which DefaultExtendColumnType lists the types of the row's columns.
const typesMember = "__light_type"

type oms struct {
	writesTypes bool
	types       format.Cache[format.Declared]
}

// New returns the format Default.
func New(format.Options) format.Format { return &oms{} }

// NewExtended returns the format DefaultExtendColumnType.
func NewExtended(format.Options) format.Format { return &oms{writesTypes: true} }

type encoder struct {
	rows     *format.RowWriter
	keys     format.TableKeys
	head     string
	keyNames string
	// types is empty, or replaces the closing brace of each row.
	types string
}

func (o *oms) Encoder(table *record.Table) format.Encoder {
	e := &encoder{rows: format.NewRowWriter(table, AppendValue), keyNames: "null"}
	e.keys = format.NewTableKeys(table.TableName, e.rows)
	e.head = `{"allMetaData":{"dbType":"MYSQL","db":` + format.Quote(table.DB) + `,"table_name":` + format.Quote(table.Name)
	var names []string
	for _, c := range e.rows.Key {
		names = append(names, table.Columns[c].Name)
	}
	if names != nil {
		e.keyNames = format.Quote(strings.Join(names, keySeparator))
	}
	// A column of that name has the better claim to it.
	if o.writesTypes && table.ColumnIndex(typesMember) < 0 {
		var types []string
		for c := range table.Columns {
			types = append(types, format.Quote(table.Columns[c].Name)+`:{"schemaType":"`+TypeName(&table.Columns[c])+`"}`)
		}
		e.types = `,"` + typesMember + `":{` + strings.Join(types, ",") + "}}"
	}
	return format.EncoderOf(table.TableName, e)
}

func (e *encoder) appendImage(dst []byte, row record.Row, image format.Image, exact *format.Exact) []byte {
	dst = e.rows.AppendRow(dst, row, image, exact)
	if row == nil || e.types == "" {
		return dst
	}
	return append(dst[:len(dst)-1], e.types...)
}

// appendHead appends the metadata that all messages have, and leaves that object open.
func (e *encoder) appendHead(dst []byte, place format.Place) []byte {
	dst = strconv.AppendInt(append(append(dst, e.head...), `,"timestamp":"`...), place.Time.Unix(), 10)
	dst = strconv.AppendInt(append(dst, `","checkpoint":"`...), place.Time.Unix(), 10)
	dst = format.AppendString(append(dst, `","source_identity":`...), place.Origin.Server)
	if place.Row == 0 {
		return append(dst, `,"transId":null,"uniqueId":null`...)
	}
	dst = place.AppendPosition(append(dst, `,"transId":"`...))
	dst = place.AppendPosition(append(dst, `","uniqueId":"`...))
	dst = strconv.AppendUint(append(dst, ':'), place.Row>>32, 10)
	return append(strconv.AppendUint(append(dst, ':'), uint64(uint32(place.Row)), 10), '"')
}

func (e *encoder) appendKeyValues(dst []byte, row record.Row) []byte {
	if e.rows.Key == nil {
		return append(dst, "null"...)
	}
	return append(AppendJoinedKey(append(dst, '"'), e.rows, row), '"')
}

// AppendJoinedKey appends the values of a row's key as the inside of one JSON string.
func AppendJoinedKey(dst []byte, rows *format.RowWriter, row record.Row) []byte {
	for i, c := range rows.Key {
		if i > 0 {
			dst = append(dst, escapedSeparator...)
		}
		start := len(dst)
		if dst = rows.AppendValue(dst, row, c, format.After, nil); dst[start] == '"' {
			dst = append(dst[:start], dst[start+1:len(dst)-1]...)
		}
	}
	return dst
}

func (e *encoder) Row(out *format.Buffer, op record.Op, row, before, after record.Row, place format.Place) {
	exact := out.Exact()
	key := e.keys.Keep(out, row)
	body := append(append(e.appendHead(out.Room(), place), `,"record_primary_key":`...), e.keyNames...)
	body = e.appendKeyValues(append(body, `,"record_primary_value":`...), row)
	body = e.appendImage(append(body, `},"prevStruct":`...), before, format.Before, &exact)
	body = append(append(body, `,"recordType":"`...), format.ChangeType(op)...)
	body = e.appendImage(append(body, `","postStruct":`...), after, format.After, &exact)
	out.Add(key, out.Keep(append(body, '}')), exact.Headers()...)
}

func (e *encoder) DDL(out *format.Buffer, ddl *record.DDL, origin *record.Origin) {
	ddlType := strings.ToUpper(string(ddl.Kind)) + "_TABLE"
	if ddl.Kind == record.AlterDatabase {
		ddlType = "ALTER_DATABASE"
	}
	body := append(e.appendHead(out.Room(), format.PlaceOf(origin)),
		`,"record_primary_key":null,"record_primary_value":null,"ddlType":"`+ddlType+
			`"},"prevStruct":null,"recordType":"DDL","postStruct":{"ddl":`+format.Quote(ddl.SQL)+`}}`...)
	out.Add(nil, out.Keep(body))
}
