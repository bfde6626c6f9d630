package schemainfer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"millrace/internal/format"
	"millrace/internal/record"
)

// declaredColumn is an item of source.columns: [`TABLE`.]NAME TYPE [UNIT] [zone ZONE] [truncated].
type declaredColumn struct {
	record.Column
	// table is empty unless the item names one.
	table string
	hint  format.TimeHint
	// text is the item as the task file has it.
	text string
}

func parseDeclared(text string) (declaredColumn, error) {
	d := declaredColumn{text: text}
	name, kind := splitColumn(text)
	if rest, qualified := strings.CutPrefix(kind, "."); qualified {
		d.table = name
		name, kind = splitColumn(rest)
	}
	for {
		rest, word := cutLastWord(kind)
		if before, keyword := cutLastWord(rest); strings.EqualFold(keyword, "zone") && d.hint.Zone == nil {
			if d.hint.Zone, _ = format.ParseZone(word); d.hint.Zone == nil {
				return d, fmt.Errorf("%.40q is not a time zone such as Asia/Shanghai, +08:00 or UTC", word)
			}
			rest = before
		} else if word = strings.ToLower(word); slices.Contains(format.UnitNames, word) && d.hint.Unit == "" {
			d.hint.Unit = word
		} else if word == "truncated" {
			d.hint.Truncated = true
		} else {
			break
		}
		kind = rest
	}
	c, err := format.ParseLogicalType(kind)
	if err = cmp.Or(checkName(name), err); err != nil {
		return d, err
	}
	if d.hint != (format.TimeHint{}) && !format.IsTemporal(&c) {
		return d, errors.New("only a date, a time or an interval has a unit or a zone, or is truncated")
	}
	c.Name = name
	d.Column = ordinary(c)
	return d, nil
}

func cutLastWord(text string) (rest, word string) {
	at := strings.LastIndexFunc(text, unicode.IsSpace)
	return strings.TrimSpace(text[:at+1]), text[at+1:]
}

// declaredFor returns the items of source.columns that are about a table. One that names the table overrules one that does not.
func (in *Intake) declaredFor(name record.TableName) (columns []declaredColumn) {
	for _, d := range in.declared {
		overruled := slices.ContainsFunc(in.declared, func(other declaredColumn) bool {
			return other.table == name.Name && strings.EqualFold(other.Name, d.Name)
		})
		if d.table == name.Name || d.table == "" && in.optionsApply(name) && !overruled {
			columns = append(columns, d)
		}
	}
	return columns
}

// formatFor returns the format by which a table's values are read.
func (in *Intake) formatFor(name record.TableName) format.Format {
	hinted := slices.DeleteFunc(in.declaredFor(name), func(d declaredColumn) bool {
		return d.hint == (format.TimeHint{}) && d.Type != record.TypeDecimal
	})
	if len(hinted) == 0 {
		return in.format
	}
	return &hintedFormat{in.format, hinted}
}

// hintedFormat completes what messages leave open with what source.columns says, also for a table that the user made.
type hintedFormat struct {
	format.Format
	columns []declaredColumn
}

func (f *hintedFormat) Value(field *format.Field, column *record.Column) (record.Value, error) {
	for i := range f.columns {
		switch d := &f.columns[i]; {
		case !strings.EqualFold(d.Name, column.Name):
		case d.Type != record.TypeDecimal:
			return d.read(f.Format, field, column)
		case isAnyDecimal(column) && field.Declared == nil:
			// The sink's column gives no scale, which Debezium's base64 needs.
			if value, err := f.Format.Value(field, column); err == nil {
				return value, nil
			}
			return f.Format.Value(field, &d.Column)
		}
	}
	return f.Format.Value(field, column)
}

// read converts a time by the hint. A sink that has no type for times, such as SQLite, gets it in the declared type's spelling.
func (d *declaredColumn) read(f format.Format, field *format.Field, column *record.Column) (record.Value, error) {
	if format.IsTemporal(column) {
		return d.hint.Read(field, column, f.Value)
	}
	value, err := d.hint.Read(field, &d.Column, f.Value)
	if err != nil {
		return value, err
	}
	return format.Recast(value, &d.Column, column)
}
