package schemainfer

import (
	"fmt"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// inferredDigits is what an inferred decimal has before the point. It leaves room for any scale to come.
const inferredDigits = maxDigits - maxScale

// narrowDigits holds any 64-bit integer, and leaves 18 of 38 digits to the scale.
const narrowDigits = 20

// infer returns the column for a field: the column in the message's own schema, or else one that fits the field's value. It
// reports false if the field has no schema and is null.
func (in *Intake) infer(field *format.Field) (record.Column, bool) {
	if d := field.Declared; d != nil && (d.Type != record.TypeDecimal || d.Length > 0) {
		c := ordinary(*d)
		c.Name = strings.Clone(field.Name)
		if hasLength(&c) && c.Length > longVarchar {
			// The schema does not say how many bytes the source's characters took, and rows have a limit.
			c, _ = join(c, large(c.Type))
		}
		return c, true
	}
	if field.Unavailable {
		return record.Column{}, false
	}
	bare := format.Field{JSON: field.JSON}
	if field.Declared != nil && !isNull(field) {
		// A decimal of no fixed size may be spelled in any way.
		if digits, err := in.format.Value(field, &longText); err == nil {
			bare.JSON = digits.Text()
		}
	}
	c, known := format.Infer(&bare)
	if known && c.Type == record.TypeText && field.Declared != nil {
		// Oracle's NUMBER, for one, may have more digits after the point than a DECIMAL.
		c = anyDecimal
		c.Nullable = true
	}
	c.Name = strings.Clone(field.Name)
	if c.Type == record.TypeDecimal {
		roomy := c
		roomy.Length = inferredDigits + c.Scale
		if in.config.NarrowDecimals {
			roomy.Length = narrowDigits + c.Scale
		}
		if _, err := format.Convert(&bare, &roomy); err == nil {
			c = roomy
		}
	}
	return c, known || field.Exact.Known()
}

// storable returns the column in a type that every sink can create. MySQL's limits are the measure.
func storable(c record.Column) record.Column {
	const longestChar, longestVarchar, finest = 255, 16383, 6
	known, err := format.ParseLogicalType(format.ColumnType(&c))
	switch {
	case c.Type == record.TypeArray:
		known = record.Column{Type: record.TypeArray, Element: new(storable(*c.Element))}
		known.Element.Nullable = true
	case c.Type == record.TypeJSON && (c.Foreign == "json" || c.Foreign == "jsonb"):
		known.Foreign = c.Foreign // a sink must not store it in a type that rounds its numbers
	case c.Type == record.TypeDecimal && c.Foreign != "" && (c.Length == 0 || c.Length > maxDigits || c.Scale > maxScale):
		known = anyDecimal
	case err != nil || known.Type != c.Type || c.Type == record.TypeDecimal && (c.Length > maxDigits || c.Scale > maxScale):
		known = longText
	case c.Type == record.TypeDecimal && c.Length == 0:
		known.Length, known.Scale = maxDigits, maxScale
	case c.Type == record.TypeTime || c.Type == record.TypeTimeOfDay || isMoment(&c):
		known.Scale = min(known.Scale, finest)
	case c.Type == record.TypeText && c.Charset == "" && !hasLength(&c): // the TEXT of another database
		known = longText
	case hasLength(&known) && known.Length > longestVarchar && (c.Charset == utf8mb4 || known.Length > 4*longestVarchar):
		known = large(c.Type)
	case hasLength(&known) && known.Length > longestChar:
		known.Native = varying(c.Type)
	}
	known.Name, known.Nullable, known.Default = c.Name, c.Nullable, c.Default
	if known.Type == c.Type && c.Charset != "" {
		known.Charset, known.Collation = c.Charset, c.Collation
	}
	return known
}

// readValue converts a field. A format reads "007" as 7 and rounds a double to a float if the column's type asks for that. If
// the type was only guessed from earlier messages, readValue fails instead, since the guess was wrong.
func readValue(f format.Format, field *format.Field, c *record.Column, guessed bool) (record.Value, error) {
	if guessed && !field.Exact.Known() {
		altered := false
		switch d := field.Declared; c.Type {
		case record.TypeInt, record.TypeDecimal:
			altered = field.IsString() && (d == nil || d.Type == record.TypeText) && !isPlainNumber(field.JSON[1:len(field.JSON)-1])
			if altered && c.Type == record.TypeDecimal && doubt(f, field) != nil {
				altered = false // it is Debezium's base64, from a producer that has turned its schemas off
			}
		case record.TypeBoolean:
			altered = field.JSON != "true" && field.JSON != "false" && (d == nil || d.Type == record.TypeText)
		case record.TypeFloat:
			altered = d != nil && d.Type != record.TypeFloat
		case record.TypeDouble:
			altered = d != nil && !fitsDouble(d)
		default:
		}
		if altered {
			return record.Value{}, fmt.Errorf("%.40s would be altered in %s", field.JSON, format.ColumnType(c))
		}
	}
	return f.Value(field, c)
}

func isPlainNumber(text string) bool {
	digits := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	whole, fraction, point := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return digits(whole) && (whole == "0" || whole[0] != '0') && (!point || digits(fraction))
}
