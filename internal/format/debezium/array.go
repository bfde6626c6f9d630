package debezium

import (
	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// appendArray spells each element as a column of its type is spelled. A Connect array has one dimension and no bounds, so
// an array of more dimensions becomes null, and one whose subscripts do not start at 1 keeps only its elements.
func (c *column) appendArray(dst []byte, payload string, how style) ([]byte, fidelity) {
	start, array := len(dst), jsonscan.Of(payload)
	kept := faithfulIf(array.IsArray(), altered)
	if kept == altered {
		array = array.Get("elements")
	}
	dst = append(dst, '[')
	for item := range array.Elements() {
		value, err := format.ReadElement(&format.Field{JSON: item.Raw}, c.Element)
		if item.IsArray() || err != nil {
			return spellNull(dst[:start])
		}
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		if c.Element.Type == record.TypeJSON && !item.IsNull() {
			dst = append(dst, item.Raw...) // the reader puts no spaces into an element
			continue
		}
		var one fidelity
		dst, one = c.element.spell(dst, value, how)
		// headerPadded does not cover elements.
		kept = max(kept, one, faithfulIf(!c.element.isPadded(), respelt))
	}
	return append(dst, ']'), kept
}

// readArray reads a JSON array. The field's spelling is that of its elements.
func readArray(field *format.Field, column *record.Column) (record.Value, error) {
	by, spelt := dialectOf(field)
	if by == byMillrace && spelt == undeclared && column.Element.Type == record.TypeDateTime && unitOf(column.Element) == format.Microseconds {
		spelt = micros // no header vouches for an element near 1970
	}
	return format.ReadArray(jsonscan.Of(field.JSON), column, func(item *format.Field, element *record.Column) (record.Value, error) {
		if element.Type == record.TypeJSON {
			return format.ReadElement(item, element)
		}
		item.Dialect = dialect(by, spelt)
		return read(item, element)
	})
}

// declareArray returns the declaration of an array with the given schema of items. It is nil if they have no type that an
// element can have, and the array is then a document.
func declareArray(items jsonscan.Value) *declaration {
	if !items.IsObject() || items.Get("type").Str() == "array" {
		return nil
	}
	d, err := declare(items, false)
	if err != nil || d.spelling == nested || d.zeros > 0 || d.column.Type == record.TypeGeometry {
		return nil
	}
	element := d.column
	if element.Labels != nil {
		element = record.Column{Type: record.TypeText, Native: "longtext", Charset: "utf8mb4", Nullable: true}
	}
	d.column = record.Column{Type: record.TypeArray, Element: &element}
	return d
}

func arraySchema(element schema) schema {
	return schema{kind: "array", members: `"items":` + element.orNull().String()}
}
