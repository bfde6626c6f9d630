package schemainfer

import (
	"cmp"
	"strconv"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/avro"
	"millrace/internal/record"
)

// A message's key may be one value with no name, such as 7 or u1. It is taken for the value of the table's key column, until a
// row shows otherwise: a topic that is keyed by customer would delete order 7 at the tombstone of customer 7.

var (
	errOtherKey = fault.New("", "the message's key is not the row's")
	errLongKey  = fault.New("", "no row has shown that the messages' keys are Java Longs")
)

// mayBeFrame reports whether a key that was read as a Long could be Avro too, and the task has no registry to ask.
func (in *Intake) mayBeFrame(key *format.Field) bool {
	if !key.Long || in.registry != nil || in.config.Options.KeyEncoding != "" {
		return false
	}
	long, _ := strconv.ParseInt(key.JSON, 10, 64) // format.BareKey has spelled it
	return avro.SpellsFrame(long)
}

// vetLongKey fails if a row would take its key from bytes that may be Avro. A row that has the key column settles whether the
// messages' keys are its Longs. With a registry, the Avro reader has settled that already.
func (in *Intake) vetLongKey(t *table, e *format.Event, column string) error {
	if !e.BareKey.Long || t.KeyedByLongs {
		return nil
	}
	field := cmp.Or(findField(e.After, column), findField(e.Before, column))
	switch {
	case in.registry != nil, field != nil && strings.Trim(field.JSON, `"`) == e.BareKey.JSON:
		t.KeyedByLongs = true
	case !in.mayBeFrame(e.BareKey):
	case field != nil:
		t.KeyedOtherwise = true
	default:
		return t.problem("the message's key may be the Java Long %s, or Avro that is framed for a schema registry", e.BareKey.JSON).
			WithFix("set source.keyEncoding: plain if it is a Long; otherwise set source.registry")
	}
	return nil
}

// vetFramedKey fails for a key that was read as Avro but may be a Java Long, if the table has had Longs and the row does not
// confirm the reading.
func (v *version) vetFramedKey(p *Parsed) error {
	if m := &p.message; !m.MayBeLong || !v.notes.KeyedByLongs || avro.RowHasKey(m.Value, m.Key) {
		return nil
	}
	return v.problem("the message's key fits the topic's Avro schema, but earlier keys were Java Longs, as this one may be").
		WithFix("set source.keyEncoding to %s if the producer's key serializer now uses the registry, and otherwise to %s",
			avro.FramedKeys, avro.PlainKeys)
}

// nameBareKey puts the event's bare key into its row, unless that has the key column already.
func nameBareKey(e *format.Event, column string) {
	row := &e.After
	if e.Op == record.Delete {
		row = &e.Before
	}
	if findField(*row, column) == nil {
		field := *e.BareKey
		field.Name = column
		*row = append(*row, field)
	}
}

// contradictsBareKey reports whether the event's row has another value in the key column than its message's key.
func contradictsBareKey(f format.Format, e *format.Event, column *record.Column) bool {
	field := findField(e.After, column.Name)
	if field == nil || field.JSON == e.BareKey.JSON {
		return false
	}
	own, err := f.Value(field, column)
	bare, bareErr := f.Value(e.BareKey, column)
	return err == nil && (bareErr != nil || bare != own)
}

// useBareKey fails for a tombstone whose key does not identify a row.
func (v *version) useBareKey(e *format.Event) error {
	switch tombstone := e.Op == record.Delete && len(e.Before) == 0; {
	case len(v.key) == 1 && !v.notes.KeyedOtherwise:
		if contradictsBareKey(v.format, e, &v.Columns[v.key[0]]) {
			return errOtherKey
		}
		if !v.notes.KeyedByLongs && (v.intake.mayBeFrame(e.BareKey) || e.BareKey.Long && v.intake.registry != nil) {
			return errLongKey
		}
		nameBareKey(e, v.Columns[v.key[0]].Name)
	case !tombstone:
	case v.key == nil:
		return v.problem("it has no key, so the tombstone of %.40s does not say which row to delete", e.BareKey.JSON).
			WithFix("name the column that the messages' keys hold in source.key")
	default:
		return v.problem("its messages are keyed by something else than its key, so the tombstone of %.40s does not say which row to delete", e.BareKey.JSON).
			WithFix("have the producer key its messages by the table's key, or name the column that their keys hold in source.key")
	}
	return nil
}

// noteBareKey records that the table's messages are keyed by something else than its key, if the event shows that.
func (in *Intake) noteBareKey(t *table, e *format.Event, key []string) {
	if e.BareKey != nil && len(key) == 1 && contradictsBareKey(in.formatFor(t.name), e, new(inUTF8(t.column(key[0]).Column))) {
		t.KeyedOtherwise = true
	}
}
