// Package shareplex is the SharePlex format as the OceanBase Migration Service writes it. An update has the whole old row in
// "key", and only the columns that changed in "data".
package shareplex

import (
	"strconv"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/oms"
	"millrace/internal/record"
)

const timeLayout = "2006-01-02T15:04:05"

var opNames = [...]string{record.Insert: "ins", record.Update: "upd", record.Delete: "del"}

type sharePlex struct{}

// New returns the format.
func New(format.Options) format.Format { return sharePlex{} }

type encoder struct {
	rows *format.RowWriter
	keys format.TableKeys
	// table is the members that name the table, up to the key's values within "rowid".
	table string
}

func (sharePlex) Encoder(table *record.Table) format.Encoder {
	name := string(format.AppendEscaped(nil, table.DB+"."+table.Name))
	e := &encoder{rows: format.NewRowWriter(table, oms.AppendValue), table: `,"table":"` + name + `","rowid":"` + name + "-"}
	e.keys = format.NewTableKeys(table.TableName, e.rows)
	return format.EncoderOf(table.TableName, e)
}

// appendMeta opens a message. The row is nil for a DDL.
func (e *encoder) appendMeta(dst []byte, op string, row record.Row, place format.Place) []byte {
	dst = append(append(dst, `{"meta":{"op":"`...), op...)
	dst = place.Time.UTC().AppendFormat(append(dst, `","time":"`...), timeLayout)
	dst = time.Now().UTC().AppendFormat(append(dst, `","posttime":"`...), timeLayout)
	dst = append(append(dst, `","idx":"0/0","size":0`...), e.table...)
	if row != nil {
		dst = oms.AppendJoinedKey(dst, e.rows, row)
	}
	dst = strconv.AppendUint(append(dst, `","seq":`...), place.Row, 10)
	if place.Row == 0 {
		return append(dst, `,"trans":null,"scn":"null"}`...)
	}
	dst = place.AppendPosition(append(dst, `,"trans":"`...))
	return append(place.AppendSequence(append(dst, `","scn":"`...)), `"}`...)
}

func (e *encoder) Row(out *format.Buffer, op record.Op, row, before, after record.Row, place format.Place) {
	exact := out.Exact()
	key := e.keys.Keep(out, row)
	body := e.appendMeta(out.Room(), opNames[op], row, place)
	switch {
	case op == record.Delete:
		body = e.rows.AppendRow(append(body, `,"data":`...), before, format.Before, &exact)
	case op == record.Insert:
		body = e.rows.AppendRow(append(body, `,"data":`...), after, format.After, &exact)
	case before == nil:
		// PostgreSQL logs no old row by default, so any column may have changed.
		body = e.rows.AppendKey(append(body, `,"key":`...), after, &exact)
		body = e.rows.AppendRow(append(body, `,"data":`...), after, format.After, &exact)
	default:
		body = e.rows.AppendRow(append(body, `,"key":`...), before, format.Before, &exact)
		body = e.rows.AppendChanged(append(body, `,"data":`...), after, before, format.After, &exact)
	}
	out.Add(key, out.Keep(append(body, '}')), exact.Headers()...)
}

func (e *encoder) DDL(out *format.Buffer, ddl *record.DDL, origin *record.Origin) {
	body := e.appendMeta(out.Room(), "ddl", nil, format.PlaceOf(origin))
	out.Add(nil, out.Keep(append(body, `,"data":{},"sql":{"ddl":`+format.Quote(ddl.SQL)+`}}`...)))
}
