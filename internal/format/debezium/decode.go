package debezium

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// open returns the payload of a key or a value, and its schema if it has one.
func (s *schemas) open(index *jsonscan.Index, text []byte) (payload jsonscan.Value, schema *declarations, err error) {
	if schema, rest := s.cut(text); schema != nil {
		if payload, err = format.Parse(index, rest); err == nil {
			return payload, schema, nil
		}
	}
	whole, err := format.Parse(index, text)
	if err != nil {
		return whole, nil, err
	}
	// An envelope with no schema opens with its images, and need not be searched twice.
	if strings.HasPrefix(whole.Raw, `{"before":`) {
		return whole, nil, nil
	}
	if payload = whole.Get("payload"); !payload.IsObject() && payload.Raw != "null" {
		return whole, nil, nil
	}
	if part := whole.Get("schema"); part.IsObject() {
		schema, err = s.cache.Get(part.Raw, s.parse)
	}
	return payload, schema, err
}

// parts are the members of an envelope that matter to a reader.
type parts struct {
	op, before, after, source jsonscan.Value
	// notice is set by the members of a schema change, a transaction's boundary or a heartbeat.
	notice bool
}

func partsOf(payload jsonscan.Value) (p parts) {
	clock, others := false, false
	for name, value := range payload.Members() {
		switch name {
		case "op":
			p.op = value
		case "before":
			p.before = value
		case "after":
			p.after = value
		case "source":
			p.source = value
		case "ts_ms", "ts_us", "ts_ns":
			clock = true
			continue
		case "ddl", "tableChanges", "data_collections":
			p.notice = true
		}
		others = true
	}
	p.notice = p.notice || clock && !others
	return p
}

func readSource(source jsonscan.Value) (event format.Event, by producer) {
	var release, connector, name string
	for member, value := range source.Members() {
		switch member {
		case "version":
			release = value.Str()
		case "connector":
			connector = value.Str()
		case "name":
			name = value.Str()
		case "db":
			event.Table.DB = value.Text()
		case "schema":
			event.Schema = value.Text()
		case "table":
			event.Table.Name = value.Text()
		}
	}
	switch {
	case strings.HasSuffix(release, versionSuffix):
		by = byMillrace
		if event.Schema != "" { // millrace names a PostgreSQL table by its schema, in its headers and its other formats too
			event.Table.DB, event.Schema = event.Schema, ""
		}
	case connector == "mysql" || connector == "mariadb":
		by = byMySQL
	case connector == "postgresql":
		by = byPostgres
	case connector == "sqlserver":
		by = bySQLServer
	case name == "OMS":
		by = byOMS
	case connector != "":
		by = byOtherConnector
	}
	return event, by
}

func (d *debezium) Decode(events []format.Event, m *message.Message) ([]format.Event, error) {
	if len(m.Value) == 0 {
		return events, nil
	}
	index := jsonscan.NewIndex()
	defer index.Release()
	payload, schema, err := d.values.open(index, m.Value)
	if err != nil || payload.IsNull() {
		return events, err
	}
	p := partsOf(payload)
	event, by := readSource(p.source)
	switch op := p.op.Str(); {
	case op == "c" || op == "r":
		event.Op = record.Insert
	case op == "u":
		event.Op = record.Update
	case op == "d":
		event.Op = record.Delete
	case op == "t":
		return format.AddTruncate(events, event.Table, event.Schema)
	case op == "m" || op == "HEARTBEAT" || p.notice && !p.op.Exists():
		return events, nil
	case !p.op.Exists():
		return events, errors.New(`it has no "op", so it is not a Debezium envelope; plain rows take the format json`)
	default:
		return events, fmt.Errorf(`"op" is %.20s, and must be c, r, u, d or t`, p.op.Raw)
	}
	beforeRoom, afterRoom, lastKey := format.Spare(events)
	event.Before, err = format.Fields(beforeRoom, "before", p.before)
	if err != nil {
		return events, err
	}
	event.After, err = format.Fields(afterRoom, "after", p.after)
	if err != nil {
		return events, err
	}
	d.addKey(index, &event, m.Key, lastKey, by)
	if by == byMillrace {
		unshapePostgres(&event, m)
	}
	schema.apply(event.Before, by)
	schema.apply(event.After, by)
	if by != byMillrace && p.op.Str() != "r" { // a snapshot reads every value
		d.markUnavailable(&event, len(m.Key) > 0)
		if by != byOMS && (event.Op == record.Update || m.Header(headerOldKey) != nil) {
			event.Suspicion = d.suspect(event.After)
		}
		if event.Op == record.Delete && by != byMySQL {
			event.NewKey = d.newKey(m, event.Before)
		}
	}
	return format.AddExact(events, event, m, "before", "after")
}

// routedKeyField is what Debezium's ByLogicalTableRouter adds to a key.
const routedKeyField = "__dbz__physicalTableIdentifier"

// addKey sets the event's key columns. If a delete has no row, the message's key is used in its place.
func (d *debezium) addKey(index *jsonscan.Index, event *format.Event, key []byte, lastKey []string, by producer) {
	row := event.After
	if event.Op == record.Delete {
		row = event.Before
	}
	if schema, _ := d.keys.cut(key); schema != nil && len(row) > 0 && !slices.Contains(schema.names, routedKeyField) {
		event.Key, event.KeyLabel = schema.names, schema.label
	} else if fields, bare, _, label := d.readKey(index, new(format.KeyRoom), key); fields == nil {
		event.BareKey = bare
	} else {
		event.Key, event.KeyLabel = format.FieldNames(lastKey, fields), label
		if event.Op == record.Delete && len(row) == 0 {
			event.Before = slices.Clone(fields)
			row = event.Before
		}
	}
	if slices.ContainsFunc(event.Key, func(name string) bool { return format.Find(row, name) == nil }) {
		// A producer may key its messages by anything. But Debezium's own key is the table's, even if column.exclude.list has
		// taken its columns out of the row.
		fields, _, schema, _ := d.readKey(index, new(format.KeyRoom), key)
		schema.apply(fields, by)
		switch {
		case schema == nil || schema.label == "" || len(row) == 0:
			event.Key = nil
		case event.Op == record.Delete:
			event.Before = format.WithKeyFields(row, fields)
		default:
			event.After = format.WithKeyFields(row, fields)
		}
	}
	// Unless the table logs whole rows, PostgreSQL's connector fills the other columns with nulls and zeros.
	if by == byPostgres && event.Op == record.Delete && len(event.Key) > 0 {
		event.Before = slices.DeleteFunc(event.Before, func(f format.Field) bool { return !slices.Contains(event.Key, f.Name) })
	}
}

// newKey returns the key that a deleted row is about to get, if the message is the first half of a change of key.
func (d *debezium) newKey(m *message.Message, old []format.Field) []format.Field {
	header := m.Header(headerNewKey)
	if header == nil {
		return nil
	}
	fields, _, _, _ := d.readKey(nil, new(format.KeyRoom), header)
	for i := range fields {
		if same := format.Find(old, fields[i].Name); same != nil {
			fields[i].Declared, fields[i].Dialect = same.Declared, same.Dialect
		}
	}
	return fields
}

func (d *debezium) Tombstone(m *message.Message) format.Event {
	fields, bare, schema, label := d.readKey(nil, new(format.KeyRoom), m.Key)
	// The key does not say who wrote it. The reader knows that from the table's other messages.
	schema.apply(fields, 0)
	event := format.Event{Op: record.Delete, Before: fields, KeyLabel: label, BareKey: bare}
	unshapePostgres(&event, m)
	return event
}

// readKey is openKey, which also finds the producer's name for the table.
func (d *debezium) readKey(index *jsonscan.Index, room *format.KeyRoom, key []byte) (_ []format.Field, bare *format.Field, schema *declarations, label string) {
	fields, bare, schema := d.openKey(index, room, key)
	if routed := format.Find(fields, routedKeyField); routed != nil {
		label = jsonscan.Of(routed.JSON).Text()
	} else if schema != nil {
		label = schema.label
	}
	return slices.DeleteFunc(fields, func(f format.Field) bool { return f.Name == routedKeyField }), bare, schema, label
}
