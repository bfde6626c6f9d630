// Package dataworks writes version 2.0 of the DataWorks format, as OMS does. It reads that, and the layout
// that DataWorks itself writes.
package dataworks

import (
	"strconv"
	"strings"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

type dataworks struct {
	schemas format.Cache[schema]
	zone    *time.Location
}

// New returns the format.
func New(options format.Options) format.Format { return &dataworks{zone: options.TimeZone} }

type encoder struct {
	rows *format.RowWriter
	keys format.TableKeys
	// Each head runs up to the value of "before".
	rowHead, ddlHead string
}

func (*dataworks) Encoder(table *record.Table) format.Encoder {
	rows := format.NewRowWriter(table, oms.AppendValue)
	columns := make([]string, len(table.Columns))
	for c := range table.Columns {
		columns[c] = `{"name":` + format.Quote(table.Columns[c].Name) + `,"type":"` + oms.TypeName(&table.Columns[c]) + `"}`
	}
	head := func(columns, key string) string {
		return `{"version":"2.0","schema":{"source":{"dbType":"mysql","dbVersion":null,"dbName":` + format.Quote(table.DB) +
			`,"schema":null,"table":` + format.Quote(table.Name) + `},"column":` + columns + `,"pk":` + key + `},"payload":{"before":`
	}
	return format.EncoderOf(table.TableName, &encoder{
		rows: rows, keys: format.NewTableKeys(table.TableName, rows),
		rowHead: head("["+strings.Join(columns, ",")+"]", rows.KeyNames()), ddlHead: head("null", "null"),
	})
}

func (e *encoder) appendImage(dst []byte, row record.Row, image format.Image, exact *format.Exact) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	return append(e.rows.AppendRow(append(dst, `{"data":`...), row, image, exact), '}')
}

// appendTail appends what follows the images.
func appendTail(dst []byte, op, ddl string, place format.Place) []byte {
	dst = append(append(dst, `,"op":"`...), op...)
	dst = strconv.AppendInt(append(dst, `","timestamp":{"eventTime":`...), place.Time.UnixMilli(), 10)
	dst = strconv.AppendInt(append(dst, `,"systemTime":`...), time.Now().UnixMilli(), 10)
	dst = strconv.AppendInt(append(dst, `,"checkpointTime":`...), place.Time.Unix(), 10)
	dst = append(append(append(dst, `},"ddl":`...), ddl...), `,"scn":"`...)
	if place.Row == 0 {
		return append(dst, `null"}}`...)
	}
	return append(place.AppendSequence(dst), `"}}`...)
}

func (e *encoder) Row(out *format.Buffer, op record.Op, row, before, after record.Row, place format.Place) {
	exact := out.Exact()
	key := e.keys.Keep(out, row)
	body := e.appendImage(append(out.Room(), e.rowHead...), before, format.Before, &exact)
	body = e.appendImage(append(body, `,"after":`...), after, format.After, &exact)
	out.Add(key, out.Keep(appendTail(body, format.ChangeType(op), "null", place)), exact.Headers()...)
}

func (e *encoder) DDL(out *format.Buffer, ddl *record.DDL, origin *record.Origin) {
	body := append(append(out.Room(), e.ddlHead...), `null,"after":null`...)
	body = appendTail(body, format.StatementType(ddl.Kind), `{"text":`+format.Quote(ddl.SQL)+`}`, format.PlaceOf(origin))
	out.Add(nil, out.Keep(body))
}
