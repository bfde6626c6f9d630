package debezium

import (
	"slices"
	"strconv"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// style is one of the three ways in which Debezium spells a value.
type style uint8

const (
	streamed style = iota // from the log; keys always use this style, so that a row has only one key
	imported              // from a SELECT on MySQL
	inHeader              // by Connect's header converter
)

type encoder struct {
	columns  []column
	all, key []int
	context  []message.Header
	// What stands around the payload of a key and of a value.
	keyHead, valueHead, tail string
	// The constant runs of the source block.
	source, db, table string
	sourceSchema      schema
	// postgres is set for the shape of the PostgreSQL connector. The other shape is the MySQL connector's.
	postgres bool
}

func (d *debezium) Encoder(table *record.Table) format.Encoder {
	e := &encoder{
		key: table.Key(), context: d.context,
		source: `,"source":{"version":"` + version + `","connector":"` + connectorName(d.options) + `","name":` + format.Quote(d.options.Name) + `,"ts_ms":`,
	}
	for c := range table.Columns {
		e.all = append(e.all, c)
	}
	if database := d.options.PostgresDatabase; database != "" {
		e.shapeAsPostgres(table, database, d.options.NoSchemas)
	} else {
		e.shapeAsMySQL(table, d.options.NoSchemas)
	}
	if !d.options.NoSchemas {
		name := topicName(d.options.Name, table.TableName)
		e.keyHead = schemaMember + e.keySchema(name) + payloadMember
		e.valueHead, e.tail = schemaMember+e.envelopeSchema(name)+payloadMember, "}"
	}
	return e
}

func (e *encoder) shapeAsMySQL(table *record.Table, bare bool) {
	e.sourceSchema = mysqlSourceSchema
	e.db, e.table = `,"db":`+format.Quote(table.DB)+`,"sequence":null`, `,"table":`+format.Quote(table.Name)+`,"server_id":`
	for c, source := range table.Columns {
		// A delete that came from PostgreSQL through another queue has only the key, and must fit the schema too.
		source.Nullable = source.Nullable || source.Foreign != "" && e.key != nil && !slices.Contains(e.key, c)
		e.columns = append(e.columns, newColumn(&source, bare))
	}
}

func (e *encoder) Change(out *format.Buffer, change *record.Change) {
	before, after := format.Images(change)
	headers := e.context
	if change.Rekeyed {
		name, other := headerOldKey, change.Before
		if change.Op == record.Delete {
			name, other = headerNewKey, change.After
		}
		value := out.Keep(e.appendRow(out.Room(), other, e.key, inHeader, "", nil))
		headers = slices.Clip(slices.Concat([]message.Header{{Key: name, Value: value}}, headers))
	}
	key, more := e.keepKey(out, change.Row()), headers
	if e.postgres && change.Op == record.Delete && !before.Complete() {
		more = slices.Concat(headers, keyOnlyHeader)
	}
	e.add(out, key, envelope{" cud"[change.Op], before, after, change.Origin, change.At, change.LSN}, more)
	if change.Op == record.Delete {
		// Compaction may leave only the tombstone, so it needs the key's true values too.
		exact := out.Exact()
		e.appendRow(out.Room(), before, e.key, streamed, format.Before, &exact)
		if noted := exact.Headers(); noted != nil {
			headers = slices.Concat(headers, noted)
		}
		out.Add(key, nil, headers...)
	}
}

func (e *encoder) Imported(out *format.Buffer, row record.Row, origin *record.Origin) {
	e.add(out, e.keepKey(out, row), envelope{op: 'r', after: row, origin: origin}, e.context)
}

func (e *encoder) Truncate(out *format.Buffer, origin *record.Origin) {
	e.add(out, nil, envelope{op: 't', origin: origin}, e.context)
}

// DDL emits nothing: Debezium keeps statements off a table's topic.
func (e *encoder) DDL(*format.Buffer, *record.DDL, *record.Origin) {}

func (e *encoder) keepKey(out *format.Buffer, row record.Row) []byte {
	if e.key == nil {
		return nil
	}
	return out.Keep(append(e.appendRow(append(out.Room(), e.keyHead...), row, e.key, streamed, "", nil), e.tail...))
}

type envelope struct {
	op            byte
	before, after record.Row
	origin        *record.Origin
	at            record.Offset
	lsn           uint64
}

func (e *encoder) add(out *format.Buffer, key []byte, v envelope, headers []message.Header) {
	exact := out.Exact()
	how, now := streamed, time.Now()
	if v.op == 'r' && !e.postgres {
		how = imported
	}
	dst := append(append(out.Room(), e.valueHead...), `{"before":`...)
	dst = append(e.appendRow(dst, v.before, e.all, how, format.Before, &exact), `,"after":`...)
	dst = e.appendSource(e.appendRow(dst, v.after, e.all, how, format.After, &exact), &v)
	dst = append(append(dst, `,"transaction":null,"op":"`...), v.op)
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), now.UnixMilli(), 10)
	dst = appendFineTimes(dst, now)
	if noted := exact.Headers(); noted != nil {
		headers = slices.Concat(headers, noted)
	}
	out.Add(key, out.Keep(append(append(dst, '}'), e.tail...)), headers...)
}

func (e *encoder) appendSource(dst []byte, v *envelope) []byte {
	place, snapshot := format.PlaceOf(v.origin), `,"snapshot":"false"`
	if v.op == 'r' {
		snapshot = `,"snapshot":"true"`
	}
	dst = append(append(strconv.AppendInt(append(dst, e.source...), place.Time.UnixMilli(), 10), snapshot...), e.db...)
	if e.postgres {
		return e.appendPostgresPlace(dst, v, place)
	}
	return e.appendMySQLPlace(dst, v, place)
}

func appendFineTimes(dst []byte, at time.Time) []byte {
	dst = strconv.AppendInt(append(dst, `,"ts_us":`...), at.UnixMicro(), 10)
	return strconv.AppendInt(append(dst, `,"ts_ns":`...), at.UnixNano(), 10)
}

// appendMySQLPlace appends the rest of the source block, after the sequence.
func (e *encoder) appendMySQLPlace(dst []byte, v *envelope, place format.Place) []byte {
	origin := place.Origin
	serverID, gtid := origin.ServerID, origin.GTID
	if v.op == 'r' {
		serverID, gtid = 0, ""
	}
	dst = append(appendFineTimes(dst, place.Time), e.table...)
	dst = append(strconv.AppendUint(dst, uint64(serverID), 10), `,"gtid":`...)
	if gtid == "" {
		dst = append(dst, "null"...)
	} else {
		dst = format.AppendString(dst, gtid)
	}
	dst = format.AppendString(append(dst, `,"file":`...), origin.Log)
	// Debezium's pos is the byte offset of the event itself, which a change does not record. The transaction's first byte plus
	// the event's ordinal sorts in the same order.
	event, row := v.at.Row>>32, max(uint32(v.at.Row), 1)-1
	dst = strconv.AppendUint(append(dst, `,"pos":`...), origin.Pos+event, 10)
	dst = strconv.AppendUint(append(dst, `,"row":`...), uint64(row), 10)
	return append(dst, `,"thread":null,"query":null}`...)
}

// appendRow appends some columns of a row as an object. It notes altered values in exact, unless that is nil.
func (e *encoder) appendRow(dst []byte, row record.Row, columns []int, how style, image format.Image, exact *format.Exact) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	start := len(dst)
	for _, c := range columns {
		column := &e.columns[c]
		if !row[c].Known() && column.filler == "" {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, column.member...)
		if !row[c].Known() {
			dst = append(dst, column.filler...)
			continue
		}
		valueStart := len(dst)
		var kept fidelity
		switch dst, kept = column.spell(dst, row[c], how); {
		case kept == faithful || exact == nil:
		case kept == respelt:
			exact.NoteSpelling(image, column.Column, row[c])
		default:
			exact.Note(image, column.Column, row[c], dst[valueStart:])
		}
	}
	return append(dst, '}')
}
