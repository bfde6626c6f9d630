package schemainfer

import (
	"slices"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// gap is what stands for a column that a row lacks.
type gap uint8

const (
	// gapDefault is the column's constant default, or else NULL.
	gapDefault gap = iota
	gapNull
	// gapUnchanged keeps the value that the sink has.
	gapUnchanged
	// gapAmbiguous and gapUnfindable make the message bad. The second is a gap in an old row that has no key.
	gapAmbiguous
	gapUnfindable
)

// habit is what a producer leaves out of its rows.
type habit uint8

const (
	// omitsUnknown is the habit of a format whose producers differ. Maxwell has output_nulls, and Canal reads minimal row images.
	omitsUnknown habit = iota
	omitsNothing
	omitsNulls
	omitsUnchanged
	// omitsDefaults is the habit of an application's rows, which are like the column list of an INSERT.
	omitsDefaults
)

func (in *Intake) habitOf(p *Parsed, e *format.Event) habit {
	switch options, own := &in.config.Options, p.message.Header(message.HeaderRun) != nil; {
	case options.Omitted == connector.OmitsNulls:
		return omitsNulls
	case options.Omitted == connector.OmitsUnchanged:
		return omitsUnchanged
	case options.Omitted == connector.OmitsDefaults:
		return omitsDefaults
	case own:
		return omitsNothing
	case options.Format == "json" && !slices.ContainsFunc(e.After, func(f format.Field) bool { return f.Dialect != 0 }):
		return omitsDefaults
	case slices.Contains([]string{"", "debezium", "debezium-flatten", "debezium-smt", "json"}, options.Format):
		return omitsNothing
	default:
		return omitsUnknown
	}
}

// gapIn decides what stands for a column that an event's row lacks. old is set for the before image of a table with no key.
func (in *Intake) gapIn(notes *rowNotes, p *Parsed, e *format.Event, c *record.Column, keyed, old bool) gap {
	writer, _ := notes.historyOf(&p.message)
	habit, since, stale := in.habitOf(p, e), writer.since(c.Name), hasName(notes.Stale, c.Name)
	// If only the old row has the column, it has changed, and so the new value is a null that was left out.
	nulled := e.Op == record.Update && !old && findField(e.Before, c.Name) != nil
	mayKeep := e.Op == record.Update && keyed && !nulled
	switch {
	case stale && old && habit != omitsNulls:
		return gapUnfindable
	case stale:
		return gapNull
	case e.Partial && !old, mayKeep && (habit == omitsUnchanged || habit == omitsUnknown && in.config.KeepsValues):
		return gapUnchanged
	case habit == omitsDefaults, habit == omitsUnchanged && !old:
		return gapDefault
	case nulled, !hasDefault(c) && !old && (habit != omitsUnknown || !mayKeep):
		return gapNull
	}
	at := in.momentOf(p)
	undated := since == moment{} && notes.mayHaveHad(at, c.Name)
	switch {
	case habit == omitsNulls && !since.Statement && at.Run.Task == "": // a millrace producer leaves out no nulls
		return gapNull
	case !undated && !at.after(since): // the row is from before the column was added, which gave it the default
		return gapDefault
	case habit == omitsNulls:
		return gapNull
	case old:
		return gapUnfindable
	case habit != omitsNothing, writer.Merged, undated && (in.unordered() || notes.shared()):
		return gapAmbiguous
	default:
		return gapNull
	}
}

// fillGap returns the value of a column that an event's row lacks. It is absent if the sink must keep its own.
func (v *version) fillGap(c int, p *Parsed, e *format.Event, old bool) (record.Value, error) {
	column, value := &v.Columns[c], v.rules[c].fallback
	switch v.intake.gapIn(&v.notes, p, e, column, v.key != nil, old) {
	case gapDefault:
	case gapNull:
		if column.Nullable {
			return record.Null(), nil
		}
		if value.Known() {
			return value, v.problem("the source's row has no value for column %s, which is NOT NULL, and its default is not the source's value", column.Name).
				WithFix("allow NULL in it")
		}
	case gapUnchanged:
		return record.Value{}, nil
	case gapAmbiguous:
		return value, v.problem("the message lacks column %s, which may be null, dropped, unchanged or at its default", column.Name).
			WithFix("set source.omitted: nulls if the producer leaves out nulls or the source has dropped the column; " +
				"source.omitted: defaults if such rows should get the default, as those of a shard that has yet to add the column; " +
				"or source.omitted: unchanged if the source logs minimal row images")
	case gapUnfindable:
		return value, v.problem("it has no key, and the old row lacks column %s, so it may not match the sink's row", column.Name).
			WithFix("name the key's columns in source.key; or set source.omitted: nulls, after you have set the column to NULL " +
				"in all of the sink's rows if the source has dropped it")
	}
	if !value.Known() {
		return value, v.lacks(column.Name)
	}
	return value, nil
}
