package schemainfer

import (
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// A message's key may be one value with no name, such as 7 or u1. It is taken for the value of the table's key column, until a
// row shows otherwise: a topic that is keyed by customer would delete order 7 at the tombstone of customer 7.

var errOtherKey = fault.New("", "the message's key is not the row's")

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
	case len(v.key) == 1 && !v.keyedOtherwise:
		if contradictsBareKey(v.format, e, &v.Columns[v.key[0]]) {
			return errOtherKey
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
