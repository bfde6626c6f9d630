package schemainfer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// The limits on what messages can make.
const (
	maxTables  = 4096
	maxColumns = 1017 // InnoDB's
	// maxFields limits how many field names a table remembers. Past the limit, it forgets them all and learns them again.
	maxFields = 2 * format.MaxColumns
)

const primary = "PRIMARY"

// fit changes the tables until the message's events fit them, and converts the events. A bad message changes nothing. The
// events may stay unconverted after one call, if a cascade group has marked more columns as used.
func (in *Intake) fit(ctx context.Context, p *Parsed) error {
	var drafts []*table
	names := make([]record.TableName, len(p.events))
	for i := range p.events {
		e := &p.events[i]
		names[i] = in.destination(e.Table, e.Schema)
		at := slices.IndexFunc(drafts, func(t *table) bool { return t.name == names[i] })
		if at < 0 {
			draft, err := in.draft(ctx, names[i])
			if err != nil {
				return err
			}
			if len(draft.fields) > maxFields {
				draft.fields = nil
			}
			at, drafts = len(drafts), append(drafts, draft)
		}
		if err := drafts[at].keepSchema(e.Schema); err != nil {
			return err
		}
		if e.Suspicion != nil && e.Op != record.Delete {
			return fault.BadRow(fault.From("table "+names[i].String(), e.Suspicion))
		}
		if err := in.fitEvent(drafts[at], p, e); err != nil {
			return fault.BadRow(in.withAdvice(drafts[at], e, err))
		}
	}
	rows := slabs.Get().(*slab)
	defer slabs.Put(rows)
	versions := make([]*version, len(drafts))
	for i, draft := range drafts {
		versions[i] = in.newVersion(draft)
		for j := range p.events {
			if e := &p.events[j]; names[j] == draft.name {
				if _, err := versions[i].change(e, p, rows); err != nil {
					return fault.BadRow(in.withAdvice(draft, e, err))
				}
			}
		}
	}
	for i, draft := range drafts {
		if err := in.commit(ctx, draft, versions[i]); err != nil {
			return err
		}
	}
	in.convert(p)
	return nil
}

func (in *Intake) fitEvent(t *table, p *Parsed, e *format.Event) error {
	in.omitDropped(&t.timeline, p, e)
	if err := in.addDeclared(t); err != nil {
		return err
	}
	wanted := in.wantedKey(t, e)
	if e.BareKey != nil && len(wanted) == 1 && !t.KeyedOtherwise {
		if err := in.vetLongKey(t, e, wanted[0]); err != nil {
			return err
		}
		nameBareKey(e, wanted[0])
	}
	// Columns first, so that they keep the message's order and the key finds its own.
	err := in.addFields(t, e.After, wanted)
	if err == nil {
		err = in.addFields(t, e.Before, wanted)
	}
	offered := e.Key
	if !t.missing && slices.ContainsFunc(offered, func(name string) bool { return t.column(name) == nil }) {
		offered = nil // the messages are keyed by something that the table lacks
	}
	if keyErr := in.chooseKey(t, offered, nil); err != nil || keyErr != nil {
		return cmp.Or(err, keyErr)
	}
	key := t.keyColumns()
	if err := in.noteRow(t, p, e); err != nil {
		return err
	}
	gapOf := func(c *record.Column) gap { return in.gapIn(&t.rowNotes, p, e, c, key != nil, false) }
	if err := in.makeRoom(t, e.After, key, false, gapOf); err != nil {
		return err
	}
	if err := in.makeRoom(t, e.Before, key, key != nil, gapOf); err != nil {
		return err
	}
	in.noteBareKey(t, e, key)
	if err := in.noteCases(t, e.Before, key); err != nil {
		return err
	}
	return in.noteCases(t, e.After, key)
}

// wantedKey returns the key that the table has, or is about to get.
func (in *Intake) wantedKey(t *table, e *format.Event) []string {
	held, configured := t.declaration().KeyIndex(), in.keyFor(t.name)
	switch {
	case held != nil && (!held.Unheld || configured == nil):
		return partNames(held)
	case configured == nil && t.missing && t.stored == nil:
		return e.Key
	default:
		return configured
	}
}

func (in *Intake) addDeclared(t *table) error {
	for _, declared := range in.declaredFor(t.name) {
		if t.column(declared.Name) == nil {
			if err := t.add(column{Column: declared.Column, declared: !t.described}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *Intake) addFields(t *table, fields []format.Field, key []string) error {
	seen := make(map[string]bool, len(fields))
	for i := range fields {
		field := &fields[i]
		folded := strings.ToLower(field.Name)
		if seen[folded] {
			return t.problem("two fields are named %.64q, whatever their case", field.Name).WithFix("have the producer rename one")
		}
		seen[folded] = true
		if t.column(field.Name) == nil && (!field.Auxiliary || hasName(key, field.Name)) {
			if err := checkName(field.Name); err != nil {
				return t.problem("%.80q cannot be a column's name: %v", field.Name, err).WithFix("have the producer rename the field")
			}
			if err := doubt(in.format, field); err != nil {
				return t.problem("the message has no schema, so the type of column %s is unknown: %v", field.Name, err).
					WithFix("declare the column in source.columns, or create it on the sink, or turn the producer's schemas on")
			}
			if inferred, known := in.infer(field); known {
				if err := t.add(column{Column: inferred}); err != nil {
					return err
				}
			}
		}
		if t.use(field.Name); !slices.Contains(t.fields, field.Name) {
			t.fields = append(t.fields, strings.Clone(field.Name))
		}
	}
	return nil
}

func (t *table) add(c column) error {
	if len(t.columns) >= maxColumns {
		return t.problem("column %s would be one more than the limit of %d", c.Name, maxColumns).
			WithFix("have the producer nest such fields in one object")
	}
	// The rows that are there already need a value.
	c.Nullable = c.Nullable || !t.missing && c.Default == nil
	c.ours, c.fresh = true, true
	t.columns, t.incomplete = append(t.columns, c), true
	return nil
}

// chooseKey gives a table its key: the sink's, else the one in source.key, else the message's. A table that the task has
// created keeps its first key. described is the message's key with its prefix lengths, if the message has them.
func (in *Intake) chooseKey(t *table, offered []string, described *record.Index) error {
	key := in.keyFor(t.name)
	creating := t.missing && t.stored == nil
	switch held := t.declaration().KeyIndex(); {
	case held != nil && !held.Unheld:
		return nil
	case key != nil:
		described = nil
	case creating || !t.made && t.key == nil:
		key = offered
	}
	if len(key) == 0 {
		return nil
	}
	if len(key) > maxKeyColumns {
		return t.problem("its key has %d columns, and the limit is %d", len(key), maxKeyColumns).WithFix("name fewer in source.key")
	}
	var names []string
	for _, name := range key {
		c := t.column(name)
		if c == nil {
			return t.problem("the message has no value for key column %.64q", name).WithFix("name the key's columns in source.key")
		}
		if !hasName(names, c.Name) {
			names = append(names, c.Name)
		}
	}
	if t.use(names...); !creating {
		t.key = names
		return nil
	}
	index := primaryKey(names)
	if described != nil {
		index.Parts = described.Parts
	}
	t.indexes = append(t.indexes, index)
	return in.makeKey(t, &index, described != nil)
}

// makeRoom widens the columns that the task created so that a row fits. The conversion reports any value that still does not
// fit. If gone is set, the row is a before image, and its missing or null values need no room. gapOf says what stands for a
// missing value.
func (in *Intake) makeRoom(t *table, fields []format.Field, key []string, gone bool, gapOf func(*record.Column) gap) error {
	if fields == nil {
		return nil
	}
	f := in.formatFor(t.name)
	for i := range t.columns {
		c := &t.columns[i]
		if c.remedy() != "" {
			continue
		}
		field := findField(fields, c.Name)
		switch typed := inUTF8(c.Column); {
		case field != nil && field.Unavailable, field == nil && gapOf(&typed) == gapUnchanged:
		case field != nil && !isNull(field):
			if _, err := readValue(f, field, &typed, t.guessed(c)); err != nil && !in.widenFor(t, c, field) {
				return t.problem("column %s cannot hold its value, and no widening helps: %v", c.Name, err).
					WithFix("have the producer send another value; or create the table yourself, and run `millrace reset`")
			}
		case gone || c.Nullable || hasName(key, c.Name):
		case field != nil || !fallback(&typed).Known() || c.used && gapOf(&typed) == gapNull:
			c.Nullable = true
			t.retyped(c)
		}
	}
	return nil
}

// widenFor tries the field's own type, then text, then bytes.
func (in *Intake) widenFor(t *table, c *column, field *format.Field) bool {
	inferred, _ := in.infer(field) // the field is not null
	candidates := []record.Column{inferred, longText, longBlob}
	if format.IsTemporal(&c.Column) && field.Declared != nil && inferred.Type == c.Type {
		candidates = candidates[:1] // a seventh digit of a second must not turn a column of times into text
	}
	for _, other := range candidates {
		other.Nullable = false
		wider, possible := in.widened(t, c, other)
		typed := inUTF8(wider)
		if _, err := readValue(in.formatFor(t.name), field, &typed, t.guessed(c)); possible && err == nil {
			c.Column = wider
			t.retyped(c)
			return true
		}
	}
	return false
}

// widen makes a column hold the values of another too, if it can.
func (in *Intake) widen(t *table, c *column, other record.Column) {
	if wider, possible := in.widened(t, c, other); possible && !sameType(&wider, &c.Column) {
		c.Column = wider
		t.retyped(c)
	}
}

func (in *Intake) widened(t *table, c *column, other record.Column) (record.Column, bool) {
	wider, possible := join(c.Column, other)
	if !possible || sameType(&wider, &c.Column) {
		return wider, possible
	}
	if hasName(t.keyColumns(), c.Name) {
		wider.Nullable = c.Nullable
		if !c.fresh && !spellsAlike(&c.Column, &wider) {
			return wider, false
		}
		if wider.Type == record.TypeText && (wider.Collation == "" || c.Type != record.TypeText) {
			wider.Collation = binaryCollation
		}
	}
	return t.indexable(c, wider)
}

func (t *table) retyped(c *column) {
	if !c.fresh && !slices.Contains(t.retype, c.Name) {
		t.retype = append(t.retype, c.Name)
	}
}
