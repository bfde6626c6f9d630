package schemainfer

import (
	"slices"
	"strings"
	"sync/atomic"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// version converts events to rows of one version of a table. It is safe for concurrent use.
type version struct {
	*record.Table
	intake *Intake
	schema string
	format format.Format
	key    []int
	rules  []rule
	notes  rowNotes
	// required names a column that Table lacks but the sink requires in every row, if there is one.
	required string
	// slots has one entry for each known field name. The first entry is a sentinel for the start of a row.
	slots  []slot
	byName map[string]int32
	// superseded belongs to Take's goroutine.
	superseded bool
}

// rule is what a version knows of one column.
type rule struct {
	// fallback stands for a missing field. It is absent where the field is needed.
	fallback record.Value
	key      bool
	guessed  bool
	// remedy says how to make room for a value. It is empty if the task does that itself.
	remedy string
	// looseCollation is that of a key column whose cases are watched.
	looseCollation string
	cases          letterCases
	// respelled is the column's entry in rowNotes.Respelled, or nil.
	respelled *record.Column
}

// slot remembers which field came next last time, so that a steady order needs no look-up.
type slot struct {
	name   string
	column int
	next   atomic.Int32
}

// The values of slot.column for a field that has no column.
const (
	waiting  = -1 // the field has only been null or unavailable, or is auxiliary
	computed = -2 // the sink generates the column
)

func (in *Intake) newVersion(t *table) *version {
	v := &version{
		Table: t.declaration(), intake: in, schema: t.Schema, format: in.formatFor(t.name), notes: t.rowNotes,
		slots: make([]slot, 1, 1+len(t.fields)), byName: map[string]int32{},
	}
	v.key = v.Key()
	t.noteRespelled(v.Table)
	for i := range t.columns {
		switch c := &t.columns[i]; {
		case c.used:
			r := rule{key: slices.Contains(v.key, len(v.rules)), guessed: t.guessed(c), remedy: c.remedy()}
			if r.key {
				r.looseCollation, r.cases = in.watchedCollation(t, c), t.Cases[c.Name]
			} else {
				r.fallback = fallback(&v.Columns[len(v.rules)])
			}
			if old, found := t.Respelled[c.Name]; found {
				r.respelled = &old
			}
			v.rules = append(v.rules, r)
		case !c.Nullable && !c.supplied():
			v.required = c.Name
		}
	}
	for _, name := range t.fields {
		column := v.ColumnIndex(name)
		if c := t.column(name); c != nil && c.Generated != "" {
			column = computed
		} else if c != nil && !c.used {
			continue
		}
		v.byName[name] = int32(len(v.slots))
		v.slots = append(v.slots, slot{name: name, column: column})
	}
	return v
}

func (v *version) problem(what string, args ...any) *fault.Problem {
	return fault.New("table "+v.String(), what, args...)
}

// change fails if the event is bad, or if the table must change first.
func (v *version) change(e *format.Event, p *Parsed, rows *slab) (record.Change, error) {
	change := record.Change{Table: v.Table, Op: e.Op, Origin: p.origin}
	if e.Schema != v.schema && e.Schema != "" {
		return change, errNewSchema
	}
	if _, known := v.notes.historyOf(&p.message); !known {
		return change, errNewWriter
	}
	v.intake.omitDropped(&v.notes.timeline, p, e)
	if err := v.vetFramedKey(p); err != nil {
		return change, err
	}
	if e.BareKey != nil {
		if err := v.useBareKey(e); err != nil {
			return change, err
		}
	}
	if len(v.Columns) == 0 {
		return change, v.problem("no field has a value, so there is no column to write")
	}
	if e.Op != record.Delete {
		if e.Suspicion != nil {
			return change, e.Suspicion
		}
		if v.required != "" {
			return change, v.lacks(v.required)
		}
		change.After = rows.row(len(v.Columns))
		if err := v.whole(change.After, p, e, false); err != nil {
			return change, err
		}
		if !v.knowsCases(change.After) {
			return change, errNewCase
		}
		if (e.Partial || e.Op == record.Update || hasUnavailable(e.After)) && !change.After.Complete() {
			return v.partialUpdate(change, e, rows)
		}
	}
	switch {
	case e.Op == record.Insert:
		return change, nil
	case v.key == nil && slices.ContainsFunc(e.Before, func(f format.Field) bool { return f.Unavailable || f.Auxiliary }):
		return change, v.problem("it has no key, and the message may not have the row as it was before").
			WithFix("name the key's columns in source.key")
	case v.key == nil && (len(e.Before) < max(1, len(e.After)) || len(e.Before) <= len(e.Key) && len(e.Before) < len(v.Columns)):
		return change, v.problem("it has no key, so an update or a delete needs the whole row as it was before").
			WithFix("name the key's columns in source.key, or have the producer send full before images")
	case len(e.Before) == 0 && e.Op == record.Update:
		change.Before = change.After
		return change, nil
	}
	change.Before = rows.row(len(v.Columns))
	if v.key == nil {
		if err := v.whole(change.Before, p, e, true); err != nil {
			return change, err
		}
		return change, v.checkSpelling(e.Before, change.Before)
	}
	err := v.identity(change.Before, e.Before, change.After)
	if err == nil && !v.knowsCases(change.Before) {
		err = errNewCase
	}
	if err == nil && e.NewKey != nil {
		change = v.move(change, e.NewKey, rows)
	}
	return change, err
}

// whole fills a row in which every column needs a value, from the event's new image or its old one. Only the values that did not
// change stay absent.
func (v *version) whole(row record.Row, p *Parsed, e *format.Event, old bool) error {
	fields := e.After
	if old {
		fields = e.Before
	}
	if err := v.fill(row, fields, false); err != nil {
		return err
	}
	for c := range row {
		switch kind := row[c].Kind(); {
		case kind > record.KindNull:
		case v.rules[c].key:
			return v.noKey(c, row[c])
		case kind == record.KindAbsent && (e.Partial && !old || isUnavailable(fields, v.Columns[c].Name)):
		case kind == record.KindAbsent:
			value, err := v.fillGap(c, p, e, old)
			if err != nil {
				return err
			}
			row[c] = value
		case !v.Columns[c].Nullable:
			return v.problem("column %s is NOT NULL, and the message has null", v.Columns[c].Name).WithFix("%s", v.rules[c].remedy)
		}
	}
	return nil
}

// identity fills the before image of a row with a key, of which only the key must be there.
func (v *version) identity(row record.Row, fields []format.Field, after record.Row) error {
	if err := v.fill(row, fields, true); err != nil {
		return err
	}
	for c := range row {
		switch kind := row[c].Kind(); {
		case kind > record.KindNull:
		case !v.rules[c].key:
			row[c] = record.Null()
		case kind == record.KindAbsent && after != nil:
			row[c] = after[c]
		default:
			return v.noKey(c, row[c])
		}
	}
	return nil
}

// fill converts the fields. If gone is set, the row is a before image, and a value that the sink can never have stored becomes
// NULL. Otherwise the message that corrects a bad row would be bad too.
func (v *version) fill(row record.Row, fields []format.Field, gone bool) error {
	at := &v.slots[0]
	for i := range fields {
		field := &fields[i]
		next := at.next.Load()
		if next == 0 || v.slots[next].name != field.Name {
			if next = v.byName[field.Name]; next == 0 {
				return errNewField
			}
			at.next.Store(next)
		}
		at = &v.slots[next]
		c := at.column
		switch {
		case c == waiting && field.Unavailable && !gone:
			return v.problem("the sink lacks the value of %.64q, and the message has only a placeholder for it", field.Name).
				WithFix("have the producer send the row again in full, as with an incremental snapshot")
		case c == waiting && !isNull(field) && !field.Auxiliary && !field.Unavailable:
			return errNewField
		case c < 0:
			continue
		case row[c].Kind() != record.KindAbsent:
			return v.problem("two fields are named %.64q, whatever their case", field.Name)
		case field.Unavailable:
			continue
		case isNull(field):
			row[c] = record.Null()
			continue
		}
		var err error
		row[c], err = readValue(v.format, field, &v.Columns[c], v.rules[c].guessed)
		if err != nil {
			if !gone || v.rules[c].key || v.rules[c].remedy == "" {
				return v.problem("column %s cannot hold its value: %v", v.Columns[c].Name, err).WithFix("%s", v.rules[c].remedy)
			}
			row[c] = record.Null()
		}
	}
	return nil
}

// These errors say that the table must be fitted to the event first.
var (
	errNewField  = fault.New("", "a field has no column")
	errNewSchema = fault.New("", "the row is of another schema")
	errNewCase   = fault.New("", "the key has a letter of a new case")
)

func isNull(field *format.Field) bool { return field.IsNull() && !field.Exact.Known() }

func (v *version) lacks(column string) error {
	return v.problem("the message lacks column %s, which is NOT NULL and has no constant default", column).
		WithFix("allow NULL in it, or give it a default")
}

func (v *version) noKey(c int, value record.Value) error {
	if value.Known() {
		return v.problem("key column %s is null", v.Columns[c].Name)
	}
	return v.problem("the message lacks key column %s", v.Columns[c].Name)
}

// keys returns a row for each key in the events, with no other value known. A key that cannot be read is absent too.
func (v *version) keys(events []format.Event) []record.Row {
	var rows []record.Row
	for _, e := range events {
		var last record.Row
		for _, fields := range [][]format.Field{e.Before, e.After} {
			if fields == nil || v.key == nil {
				continue
			}
			row := make(record.Row, len(v.Columns))
			if e.Table == v.TableName || apart(e.Table, e.Schema) == v.TableName {
				v.readKey(row, fields)
			}
			if !slices.Equal(row, last) {
				rows, last = append(rows, row), row
			}
		}
	}
	return rows
}

func (v *version) readKey(row record.Row, fields []format.Field) {
	for _, c := range v.key {
		if field := findField(fields, v.Columns[c].Name); field != nil && !isNull(field) {
			if value, err := v.format.Value(field, &v.Columns[c]); err == nil {
				row[c] = value
			}
		}
	}
}

func findField(fields []format.Field, name string) *format.Field {
	for i := range fields {
		if strings.EqualFold(fields[i].Name, name) {
			return &fields[i]
		}
	}
	return nil
}
