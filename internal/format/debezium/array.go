package debezium

import (
	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// appendArray spells each element as a column of its type is spelled. A Connect array has one dimension and no bounds, so
// an array of more dimensions becomes null, and one whose subscripts do not start at 1 keeps only its elements.
func (c *column) appendArray(dst []byte, payload string, how style) ([]byte, bool) {
	start, array := len(dst), jsonscan.Of(payload)
	same := array.IsArray()
	if !same {
		array = array.Get("elements")
	}
	dst = append(dst, '[')
	nullable := *c.Element
	nullable.Nullable = true
	element := column{Column: &nullable}
	for item := range array.Elements() {
		value, err := format.ReadElement(&format.Field{JSON: item.Raw}, c.Element)
		if item.IsArray() || err != nil {
			return append(dst[:start], "null"...), false
		}
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		var exact bool
		if c.Element.Type == record.TypeJSON && !item.IsNull() {
			dst, exact = append(dst, item.Raw...), true // the reader puts no spaces into an element
		} else {
			dst, exact = element.append(dst, value, how)
		}
		same = same && exact
	}
	return append(dst, ']'), same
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

func arraySchema(element *record.Column) schema {
	return schema{kind: "array", members: `"items":` + typeSchema(element).orNull().String()}
}
