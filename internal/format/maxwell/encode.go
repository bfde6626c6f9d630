// Package maxwell is the JSON format of Zendesk's Maxwell. It also reads the dialect that OMS writes.
package maxwell

import (
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// keyPrefix opens the name of each column in a message's key.
const keyPrefix = "pk."

type maxwell struct{}

// New returns the format.
func New(format.Options) format.Format { return &maxwell{} }

type encoder struct {
	table *record.Table
	rows  *format.RowWriter
	// head opens both keys and bodies.
	head       string
	keyMembers []string
}

func headOf(table *record.Table) string {
	return `{"database":` + format.Quote(table.DB) + `,"table":` + format.Quote(table.Name)
}

func (*maxwell) Encoder(table *record.Table) format.Encoder {
	e := &encoder{table: table, rows: format.NewRowWriter(table, appendValue), head: headOf(table)}
	for _, c := range e.rows.Key {
		e.keyMembers = append(e.keyMembers, ","+format.Quote(keyPrefix+strings.ToLower(table.Columns[c].Name))+":")
	}
	return e
}

func (e *encoder) keepKey(out *format.Buffer, row record.Row) []byte {
	if e.rows.Key == nil {
		return nil
	}
	key := append(out.Room(), e.head...)
	for i, c := range e.rows.Key {
		key = e.rows.AppendValue(append(key, e.keyMembers[i]...), row, c, format.After, nil)
	}
	return out.Keep(append(key, '}'))
}

func (e *encoder) appendHead(dst []byte, kind string, place format.Place) []byte {
	dst = append(append(append(dst, e.head...), `,"type":"`...), kind...)
	return strconv.AppendInt(append(dst, `","ts":`...), place.Time.Unix(), 10)
}

func appendPosition(dst []byte, place format.Place) []byte {
	if place.Origin.Log != "" {
		dst = append(place.AppendPosition(append(dst, `,"position":"`...)), '"')
	}
	if place.Origin.GTID != "" {
		dst = format.AppendString(append(dst, `,"gtid":`...), place.Origin.GTID)
	}
	return dst
}

var changeTypes = [...]string{record.Insert: "insert", record.Update: "update", record.Delete: "delete"}

func (e *encoder) Change(out *format.Buffer, change *record.Change) {
	exact := out.Exact()
	row, image, place := change.Row(), format.After, format.PlaceOfChange(change)
	if change.Op == record.Delete {
		image = format.Before
	}
	key := e.keepKey(out, row)
	body := strconv.AppendUint(append(e.appendHead(out.Room(), changeTypes[change.Op], place), `,"xid":`...), place.Txn, 10)
	body = appendPosition(strconv.AppendUint(append(body, `,"xoffset":`...), place.Row, 10), place)
	if place.Origin.ServerID != 0 {
		body = strconv.AppendUint(append(body, `,"server_id":`...), uint64(place.Origin.ServerID), 10)
	}
	body = e.rows.AppendRow(append(body, `,"data":`...), row, image, &exact)
	if change.Op == record.Update && change.Before != nil {
		body = e.rows.AppendChanged(append(body, `,"old":`...), change.Before, row, format.Before, &exact)
	}
	out.Add(key, out.Keep(append(body, '}')), exact.Headers()...)
}

func (e *encoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	exact := out.Exact()
	key := e.keepKey(out, row)
	body := append(e.appendHead(out.Room(), "bootstrap-insert", format.PlaceOf(origin)), `,"data":`...)
	body = e.rows.AppendRow(body, row, format.After, &exact)
	out.Add(key, out.Keep(append(body, '}')), exact.Headers()...)
}

func (e *encoder) Truncate(out *format.Buffer, origin *record.Origin) {
	out.Add(nil, out.Keep(append(e.appendHead(out.Room(), "bootstrap-start", format.PlaceOf(origin)), `,"data":{}}`...)))
}

func (e *encoder) DDL(out *format.Buffer, ddl *record.DDL, origin *record.Origin) {
	if ddl.Kind == record.TruncateTable || ddl.Kind == record.AlterDatabase {
		return
	}
	for _, change := range ddl.Changes {
		// A statement may change several tables, and each has its own encoder.
		own := change.After
		if own == nil {
			own = change.Before
		}
		if len(ddl.Changes) > 1 && own.TableName != e.table.TableName {
			continue
		}
		var body string
		switch {
		case change.Before == nil:
			body = headOf(change.After) + `,"type":"table-create","def":` + definition(change.After)
		case change.After == nil:
			body = headOf(change.Before) + `,"type":"table-drop"`
		default:
			body = headOf(change.Before) + `,"type":"table-alter","old":` + definition(change.Before) + `,"def":` + definition(change.After)
		}
		place := format.PlaceOf(origin)
		body += `,"ts":` + strconv.FormatInt(place.Time.UnixMilli(), 10) + `,"sql":` + format.Quote(ddl.SQL)
		out.Add(nil, out.Keep(append(appendPosition(append(out.Room(), body...), place), '}')))
	}
}

func definition(table *record.Table) string {
	columns := make([]string, len(table.Columns))
	for c := range table.Columns {
		columns[c] = columnDefinition(new(table.Columns[c].Basic()))
	}
	var key []string
	if index := table.KeyIndex(); index != nil && index.Primary {
		for _, part := range index.Parts {
			key = append(key, part.Column)
		}
	}
	charset, _, _ := strings.Cut(table.Collation, "_")
	return headOf(table) + `,"charset":` + format.Quote(charset) + `,"columns":[` + strings.Join(columns, ",") + `],"primary-key":` + list(key) + `}`
}

func columnDefinition(column *record.Column) string {
	text := `{"type":` + format.Quote(column.Native) + `,"name":` + format.Quote(column.Name)
	switch column.Type {
	case record.TypeInt:
		text += `,"signed":` + strconv.FormatBool(!column.Unsigned)
	case record.TypeText:
		text += `,"charset":` + format.Quote(column.Charset)
	case record.TypeBinary:
		text += `,"charset":"binary"`
	case record.TypeEnum, record.TypeSet:
		text += `,"enum-values":` + list(column.Labels)
	case record.TypeTime, record.TypeDateTime, record.TypeTimestamp:
		text += `,"column-length":` + strconv.Itoa(column.Scale)
	default:
	}
	return text + "}"
}

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = format.Quote(text)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}
