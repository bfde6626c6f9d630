package debezium

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// postgresReaders turn the PostgreSQL connector's spelling of a type back into PostgreSQL's own text, by the type's name.
var postgresReaders = map[string]func(value jsonscan.Value, length int) (text string, ok bool){
	"point": pointText, "hstore": hstoreText, "bit": bitsText, "geometry": postgisText, "geography": postgisText,
	"bit varying": func(value jsonscan.Value, _ int) (string, bool) { return bitsText(value, 0) },
}

// readOpaque reads a field of the PostgreSQL connector into a sink's column that takes only PostgreSQL's own text. It
// reports false if the column is of no such type, or the field is spelled in another way.
func readOpaque(field *format.Field, column *record.Column) (record.Value, bool) {
	name, modifier, _ := strings.Cut(column.Foreign, "(")
	length, _ := strconv.Atoi(strings.TrimSuffix(modifier, ")"))
	reader := postgresReaders[name[strings.LastIndexByte(name, '.')+1:]]
	// A text column of the source may hold the type's own text, and that could pass for base64.
	if reader == nil || field.Declared != nil && field.Declared.Type == record.TypeText {
		return record.Value{}, false
	}
	text, ok := reader(jsonscan.Of(field.JSON), length)
	return record.String(text), ok
}

func pointText(value jsonscan.Value, _ int) (string, bool) {
	x, y := value.Get("x").Raw, value.Get("y").Raw
	return "(" + x + "," + y + ")", format.IsNumber(x) && format.IsNumber(y)
}

func postgisText(value jsonscan.Value, _ int) (string, bool) {
	wkb, err := format.DecodeBase64(value.Get("wkb").Str())
	return hex.EncodeToString([]byte(wkb)), err == nil && wkb != ""
}

// bitsText pads the bits to the length. The connector does not say how many zeros a bit varying began with.
func bitsText(value jsonscan.Value, length int) (string, bool) {
	bits := new(big.Int)
	switch bytes, err := format.DecodeBase64(value.Str()); {
	case value.Raw == "true":
		bits.SetInt64(1)
	case value.Raw == "false":
	case !value.IsString() || err != nil:
		return "", false
	default:
		bigEndian := []byte(bytes)
		slices.Reverse(bigEndian)
		bits.SetBytes(bigEndian)
	}
	return fmt.Sprintf("%0*b", length, bits), true
}

var hstoreEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// hstoreText reads an object, or a string that holds one.
func hstoreText(value jsonscan.Value, _ int) (string, bool) {
	if value.IsString() {
		if jsonscan.Check(value.Str(), format.MaxNesting) != nil {
			return "", false
		}
		value = jsonscan.Of(value.Str())
	}
	var pairs []string
	for key, member := range value.Members() {
		text := "NULL"
		if !member.IsNull() {
			text = `"` + hstoreEscaper.Replace(member.Text()) + `"`
		}
		pairs = append(pairs, `"`+hstoreEscaper.Replace(key)+`"=>`+text)
	}
	return strings.Join(pairs, ", "), value.IsObject()
}
