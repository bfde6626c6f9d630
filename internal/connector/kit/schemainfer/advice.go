package schemainfer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// advice is an item for source.columns that settles how a field is read.
type advice struct {
	column, kind string
	// remark shows what the item makes of the value, so that the user can tell whether it is right.
	remark string
}

// withAdvice gives the error of a bad event a new fix, if items in source.columns would cure it: the whole list, ready to be
// pasted. The items are guesses from one message, which is why the task does not just use them.
func (in *Intake) withAdvice(t *table, e *format.Event, cause error) error {
	var items []advice
	for _, field := range slices.Concat(e.After, e.Before) {
		if isNull(&field) || field.Unavailable || checkName(field.Name) != nil ||
			slices.ContainsFunc(items, func(a advice) bool { return a.column == field.Name }) {
			continue
		}
		if kind, remark := in.advise(t, &field, hasName(e.Key, field.Name)); kind != "" {
			items = append(items, advice{field.Name, kind, remark})
		}
	}
	if items == nil {
		return cause
	}
	table := ""
	if in.namesTables() && in.config.Options.Table != t.name.Name {
		table = t.name.Name // the topic may have other tables
	}
	lines := "\n  columns:"
	for _, d := range in.declared {
		replaced := (d.table == t.name.Name || d.table == table) &&
			slices.ContainsFunc(items, func(a advice) bool { return strings.EqualFold(a.column, d.Name) })
		if !replaced {
			lines += "\n    - " + strconv.Quote(d.text)
		}
	}
	for _, a := range items {
		name := a.column
		if strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			name = quoteName(name)
		}
		if table != "" {
			name = quoteName(table) + "." + name
		}
		lines += fmt.Sprintf("\n    - %q  # %s", name+" "+a.kind, a.remark)
	}
	problem := *fault.From("table "+t.name.String(), cause)
	return problem.WithFix("check these lines against the producer's types, and make them the task file's source.columns:%s", lines)
}

func quoteName(name string) string {
	if strings.Contains(name, "`") {
		return `"` + name + `"`
	}
	return "`" + name + "`"
}

// advise returns no kind for a field that is clear, or that no declaration would help.
func (in *Intake) advise(t *table, field *format.Field, isKey bool) (kind, remark string) {
	c := t.column(field.Name)
	if c == nil {
		if field.Auxiliary && !isKey || doubt(in.format, field) == nil {
			return "", ""
		}
		return in.adviseNew(field, isKey)
	}
	if _, err := in.formatFor(t.name).Value(field, &c.Column); err == nil {
		return "", ""
	}
	if isAnyDecimal(&c.Column) && field.Declared == nil {
		return in.adviseDecimal(field)
	}
	if !format.IsTemporal(&c.Column) {
		return "", ""
	}
	declared := declaredColumn{}
	for _, d := range in.declaredFor(t.name) {
		if strings.EqualFold(d.Name, c.Name) {
			declared = d
		}
	}
	hint, kind := declared.hint, format.ColumnType(&c.Column)
	if text, _ := field.Text(); format.IsNumber(text) && hint.Unit == "" && (field.Declared == nil || !format.IsTemporal(field.Declared)) {
		hint.Unit = likelyUnit(text, &c.Column)
	}
	value, err := hint.Read(field, &c.Column, in.format.Value)
	if err != nil {
		hint.Truncated = true
		if value, err = hint.Read(field, &c.Column, in.format.Value); err != nil {
			return "", ""
		}
	}
	if hint.Unit != "" {
		kind += " " + hint.Unit
	}
	if hint.Zone != nil {
		words := strings.Fields(declared.text)
		kind += " zone " + words[slices.IndexFunc(words[1:], func(word string) bool { return strings.EqualFold(word, "zone") })+2]
	}
	remark = fmt.Sprintf("%.40s becomes %s", field.JSON, value.Text())
	if hint.Truncated {
		return kind + " truncated", remark + ", and loses its last digits"
	}
	return kind, remark
}

// adviseNew guesses the type of a value that Debezium has sent with no schema.
func (in *Intake) adviseNew(field *format.Field, isKey bool) (kind, remark string) {
	if field.JSON[0] == '{' {
		return "decimal(65,30)", "or json"
	}
	if field.IsString() {
		if kind, remark = in.adviseDecimal(field); kind != "" && !isKey && strings.ContainsAny(field.JSON, "=+/0123456789") {
			return kind, remark + ", or longtext, or longblob"
		}
		return "longtext", "or decimal(P,S), or longblob"
	}
	for _, time := range []string{"date days", "datetime(3) milliseconds", "datetime(6) microseconds", "datetime(6) nanoseconds truncated"} {
		d, _ := parseDeclared("c " + time)
		if value, err := d.read(in.format, field, &d.Column); err == nil && !isKey && isRecent(value.Text()) {
			return time, fmt.Sprintf("%s becomes %s; or bigint", field.JSON, value.Text())
		}
	}
	return "bigint", "or a date or a time with its unit, such as: datetime(3) milliseconds"
}

func (in *Intake) adviseDecimal(field *format.Field) (kind, remark string) {
	value, err := in.format.Value(field, &record.Column{Type: record.TypeDecimal, Native: "decimal", Length: 18, Scale: 2})
	if err != nil {
		return "", ""
	}
	return "decimal(18,2)", fmt.Sprintf("%.40s becomes %s; the scale must be the source's", field.JSON, value.Text())
}

func isRecent(date string) bool { return date >= "1990" && date < "2100" }

// likelyUnit returns the unit that makes a number a recent date, or else the longest that lets it fit the column. It returns
// seconds if there is none.
func likelyUnit(number string, c *record.Column) string {
	dated := isMoment(c) || c.Type == record.TypeDate
	fitting := ""
	for _, unit := range format.UnitNames {
		value, err := format.TimeHint{Unit: unit, Truncated: true}.Read(&format.Field{JSON: number}, c, format.Convert)
		switch {
		case err != nil, unit == "days" && c.Type != record.TypeDate:
		case dated && isRecent(value.Text()):
			return unit
		case fitting == "":
			fitting = unit
		}
	}
	if fitting == "" {
		return "seconds"
	}
	return fitting
}

// doubt returns an error if a column's type cannot be inferred from the field.
func doubt(f format.Format, field *format.Field) error {
	if hinted, wraps := f.(*hintedFormat); wraps {
		f = hinted.Format
	}
	if doubter, doubts := f.(format.Doubter); doubts && !field.Unavailable {
		return doubter.Doubt(field)
	}
	return nil
}
