// Package canal is the flat JSON message of Alibaba's Canal. It also reads the dialect that OMS writes.
package canal

import (
	"strconv"
	"time"

	"millrace/internal/format"
	"millrace/internal/record"
)

type canal struct{ types, omsTypes format.Cache[format.Declared] }

// New returns the format.
func New(format.Options) format.Format { return &canal{} }

type encoder struct {
	table record.TableName
	rows  *format.RowWriter
	keys  format.TableKeys
	// head opens a row's message, and ends with the last column of "sqlType".
	head       string
	promotions []promotion
}

func appendNames(dst []byte, table record.TableName) []byte {
	return append(dst, `{"database":`+format.Quote(table.DB)+`,"table":`+format.Quote(table.Name)...)
}

func (*canal) Encoder(table *record.Table) format.Encoder {
	e := &encoder{table: table.TableName, rows: format.NewRowWriter(table, appendValue)}
	e.keys = format.NewTableKeys(table.TableName, e.rows)
	head := append(appendNames(nil, table.TableName), `,"pkNames":`+e.rows.KeyNames()+`,"isDdl":false,"sql":"","mysqlType":{`...)
	member := func(c int) []byte {
		if c > 0 {
			head = append(head, ',')
		}
		return append(head, format.Quote(table.Columns[c].Name)+":"...)
	}
	for c := range table.Columns {
		head = append(member(c), format.Quote(format.ColumnType(new(table.Columns[c].Basic())))...)
	}
	head = append(head, `},"sqlType":{`...)
	for c := range table.Columns {
		column, named := new(table.Columns[c].Basic()), member(c)
		head = strconv.AppendInt(named, int64(sqlType(column)), 10)
		if p, known := promotions[column.Native]; known && column.Unsigned {
			p.column, p.start, p.end = c, len(named), len(head)
			e.promotions = append(e.promotions, p)
		}
	}
	e.head = string(head)
	return e
}

func (e *encoder) appendHead(dst []byte, row record.Row) []byte {
	done := 0
	for _, p := range e.promotions {
		if row[p.column].Uint() >= p.from {
			dst, done = append(append(dst, e.head[done:p.start]...), p.sqlType...), p.end
		}
	}
	return append(dst, e.head[done:]...)
}

func appendTail(dst []byte, kind string, place format.Place) []byte {
	dst = append(append(dst, `,"type":"`...), kind...)
	dst = strconv.AppendUint(append(dst, `","id":`...), place.Txn, 10)
	dst = format.AppendString(append(dst, `,"gtid":`...), place.Origin.GTID)
	dst = strconv.AppendInt(append(dst, `,"es":`...), place.Time.UnixMilli(), 10)
	return append(strconv.AppendInt(append(dst, `,"ts":`...), time.Now().UnixMilli(), 10), '}')
}

func (e *encoder) Change(out *format.Buffer, change *record.Change) {
	exact := out.Exact()
	row, image := change.Row(), format.After
	if change.Op == record.Delete {
		image = format.Before
	}
	key := e.keys.Keep(out, row)
	body := e.rows.AppendRow(append(e.appendHead(out.Room(), row), `},"data":[`...), row, image, &exact)
	if change.Op == record.Update && change.Before != nil {
		body = append(e.rows.AppendChanged(append(body, `],"old":[`...), change.Before, row, format.Before, &exact), ']')
	} else {
		body = append(body, `],"old":null`...)
	}
	out.Add(key, out.Keep(appendTail(body, format.ChangeType(change.Op), format.PlaceOfChange(change))), exact.Headers()...)
}

func (e *encoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	e.Change(out, &record.Change{Op: record.Insert, After: row, Origin: origin})
}

func (e *encoder) Truncate(out *format.Buffer, origin *record.Origin) {
	e.DDL(out, &record.DDL{Kind: record.TruncateTable, SQL: format.TruncateSQL(e.table)}, origin)
}

func (e *encoder) DDL(out *format.Buffer, ddl *record.DDL, origin *record.Origin) {
	body := append(appendNames(out.Room(), e.table),
		`,"pkNames":null,"isDdl":true,"sql":`+format.Quote(ddl.SQL)+`,"mysqlType":null,"sqlType":null,"data":null,"old":null`...)
	out.Add(nil, out.Keep(appendTail(body, format.StatementType(ddl.Kind), format.PlaceOf(origin))))
}
