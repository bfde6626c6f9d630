package debezium

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/internal/format"
	"millrace/internal/record"
)

// ownType is a column's type as the PostgreSQL connector sends it, where that differs from the MySQL connector's nearest type.
type ownType struct {
	schema schema
	// spell appends a value that is not NULL. If it is nil, only the schema differs.
	spell func(dst []byte, value record.Value) ([]byte, fidelity)
	// zero is the JSON that the connector puts in a NOT NULL column for which it has no value. It is empty if the schema's
	// type tells.
	zero string
}

// postgresType returns the column's ownType, or nil if it has none.
func postgresType(c *record.Column, userTypes []record.UserType, bare bool) *ownType {
	name, modifier, _ := strings.Cut(c.Foreign, "(")
	length, _ := strconv.Atoi(strings.TrimSuffix(modifier, ")"))
	if i := slices.IndexFunc(userTypes, func(t record.UserType) bool { return t.Spelling == c.Foreign || t.Spelling == name }); i >= 0 {
		switch user := &userTypes[i]; {
		case user.Kind == record.UserEnum && c.Type == record.TypeText:
			return enumType(user.Labels)
		case user.Extension != "" && c.Type == record.TypeOpaque:
			return extensionTypes[user.Name.Name]
		}
	}
	switch {
	case c.Type == record.TypeText && name == "character" && length > 0:
		return paddedType(length)
	case c.Type == record.TypeDecimal && name == "money":
		s := logical("bytes", connectTypes+"Decimal")
		s.parameters = fmt.Sprintf(`"scale":"%d"`, c.Scale)
		return &ownType{schema: s}
	case c.Type == record.TypeDecimal && c.Length == 0:
		return &ownType{schema: decimalSchema(c), spell: spellVariableScale, zero: `{"scale":0,"value":"AA=="}`}
	case c.Type == record.TypeTimeOfDay && c.Scale <= int(format.Milliseconds):
		return milliTimeType(bare)
	case c.Type == record.TypeInterval:
		return &ownType{schema: logical("int64", timeTypes+"MicroDuration"), spell: spellMicroDuration}
	case c.Type == record.TypeBit && c.Length > 1:
		return &ownType{schema: typeSchema(c), spell: func(dst []byte, value record.Value) ([]byte, fidelity) {
			return appendBitSet(dst, new(big.Int).SetUint64(value.Uint())), faithful
		}}
	case c.Type != record.TypeOpaque:
		return nil
	case name == "bit" || name == "bit varying":
		return bitStringType(cmp.Or(length, math.MaxInt32))
	case strings.HasPrefix(name, "time") && strings.HasSuffix(c.Foreign, " with time zone"):
		return &ownType{schema: logical("string", timeTypes+"ZonedTime"), spell: spellZonedTime, zero: `"00:00:00Z"`}
	default:
		return builtInTypes[name]
	}
}

var pointColumn = column{Column: &record.Column{Type: record.TypeGeometry, Native: "point"}}

var builtInTypes = map[string]*ownType{
	"oid":      {schema: int64Schema, spell: spellDigits},
	"xml":      {schema: logical("string", dataTypes+"Xml")},
	"tsvector": {schema: logical("string", dataTypes+"Tsvector")},
	"point":    {schema: geometrySchema(pointColumn.Column), spell: spellPoint, zero: spellZero(spellPoint, "(0,0)")},
}

var extensionTypes = map[string]*ownType{
	"hstore":    {schema: logical("string", dataTypes+"Json"), spell: spellHstore, zero: `"{}"`},
	"ltree":     {schema: logical("string", dataTypes+"Ltree")},
	"vector":    vectorType("double", "DoubleVector"),
	"halfvec":   vectorType("float", "FloatVector"),
	"geometry":  postgisType("Geometry"),
	"geography": postgisType("Geography"),
}

func spellZero(spell func([]byte, record.Value) ([]byte, fidelity), text string) string {
	zero, _ := spell(nil, record.String(text))
	return string(zero)
}

func spellNull(dst []byte) ([]byte, fidelity) { return append(dst, "null"...), altered }

func spellDigits(dst []byte, value record.Value) ([]byte, fidelity) {
	return append(dst, value.Text()...), respelt
}

func enumType(labels []record.Label) *ownType {
	texts := make([]string, len(labels))
	for i, label := range labels {
		texts[i] = label.Text
	}
	s := logical("string", dataTypes+"Enum")
	s.parameters = `"allowed":` + format.Quote(strings.Join(texts, ","))
	listed := splitLabels(strings.Join(texts, ","))
	return &ownType{schema: s, spell: func(dst []byte, value record.Value) ([]byte, fidelity) {
		// The connector escapes nothing in the list, so a reader may not find the label there.
		return format.AppendString(dst, value.Text()), faithfulIf(slices.Contains(listed, value.Text()), respelt)
	}}
}

// paddedType puts back the trailing spaces of a character(n). headerPadded has a reader take them off again.
func paddedType(length int) *ownType {
	return &ownType{schema: stringSchema, spell: func(dst []byte, value record.Value) ([]byte, fidelity) {
		text, valid := value.Text(), utf8.ValidString(value.Text())
		if !valid {
			text = strings.ToValidUTF8(text, "\uFFFD")
		}
		dst = format.AppendEscaped(append(dst, '"'), text)
		for range length - utf8.RuneCountInString(text) {
			dst = append(dst, ' ')
		}
		return append(dst, '"'), faithfulIf(valid, altered)
	}}
}

// spellVariableScale leaves out the zeros at the end of the fraction.
func spellVariableScale(dst []byte, value record.Value) ([]byte, fidelity) {
	text := value.Text()
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return appendVariableScale(dst, text), faithfulIf(text == value.Text() && len(text) <= maxDigits, respelt)
}

func milliTimeType(bare bool) *ownType {
	return &ownType{schema: logical("int32", timeTypes+"Time"), spell: func(dst []byte, value record.Value) ([]byte, fidelity) {
		dst, _ = appendTime(dst, value.Text(), format.Milliseconds)
		// With no schema, a reader takes millrace's times for microseconds.
		return dst, faithfulIf(!bare, respelt)
	}}
}

const (
	microsPerDay = secondsPerDay * 1_000_000
	// microsPerMonth is the average month of MicroDuration: 365.25 days, divided by 12.
	microsPerMonth = microsPerDay * 36525 / 1200
)

func spellMicroDuration(dst []byte, value record.Value) ([]byte, fidelity) {
	interval, finite := format.ParseInterval(value.Text())
	micros := big.NewInt(interval.Micros)
	micros.Add(micros, new(big.Int).Mul(big.NewInt(interval.Days), big.NewInt(microsPerDay)))
	micros.Add(micros, new(big.Int).Mul(big.NewInt(interval.Months), big.NewInt(microsPerMonth)))
	if !finite || !micros.IsInt64() {
		return spellNull(dst)
	}
	if interval.Months != 0 {
		return micros.Append(dst, 10), altered // PostgreSQL would not find the average month equal to its own
	}
	return micros.Append(dst, 10), respelt
}

// appendBitSet appends the bits in the fewest little-endian bytes.
func appendBitSet(dst []byte, bits *big.Int) []byte {
	bytes := bits.Bytes()
	slices.Reverse(bytes)
	return appendBytes(dst, bytes)
}

func bitStringType(length int) *ownType {
	s := typeSchema(&record.Column{Type: record.TypeBit, Length: length})
	return &ownType{schema: s, spell: func(dst []byte, value record.Value) ([]byte, fidelity) {
		bits, parsed := new(big.Int).SetString("0"+value.Text(), 2)
		switch {
		case !parsed:
			return spellNull(dst)
		case length == 1:
			return strconv.AppendBool(dst, bits.Sign() != 0), respelt
		default:
			return appendBitSet(dst, bits), respelt
		}
	}}
}

// spellZonedTime gives the same instant in UTC.
func spellZonedTime(dst []byte, value record.Value) ([]byte, fidelity) {
	text := value.Text()
	if rest, midnight := strings.CutPrefix(text, "24:"); midnight {
		text = "00:" + rest
	}
	for _, layout := range []string{"15:04:05-07", "15:04:05-07:00", "15:04:05-07:00:00"} {
		if clock, err := time.Parse(layout, text); err == nil {
			return clock.UTC().AppendFormat(dst, `"15:04:05.999999Z"`), respelt
		}
	}
	return spellNull(dst)
}

func spellPoint(dst []byte, value record.Value) ([]byte, fidelity) {
	const noSRID, littleEndianPoint = "\x00\x00\x00\x00", "\x01\x01\x00\x00\x00"
	geometry := []byte(noSRID + littleEndianPoint)
	for text := range strings.SplitSeq(strings.Trim(value.Text(), "()"), ",") {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return spellNull(dst)
		}
		geometry = binary.LittleEndian.AppendUint64(geometry, math.Float64bits(f))
	}
	dst, _ = pointColumn.appendGeometry(dst, string(geometry))
	return dst, respelt
}

var (
	hstorePair    = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)"=>(?:(NULL)|"((?:[^"\\]|\\.)*)")`)
	hstoreEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// spellHstore appends a string that holds the pairs as a JSON object.
func spellHstore(dst []byte, value record.Value) ([]byte, fidelity) {
	var members []string
	for _, pair := range hstorePair.FindAllStringSubmatch(value.Text(), -1) {
		text := "null"
		if pair[2] == "" {
			text = format.Quote(hstoreEscapes.Replace(pair[3]))
		}
		members = append(members, format.Quote(hstoreEscapes.Replace(pair[1]))+":"+text)
	}
	return format.AppendString(dst, "{"+strings.Join(members, ",")+"}"), respelt
}

// vectorType is a type of pgvector, whose text is already a JSON array.
func vectorType(kind, name string) *ownType {
	s := schema{kind: "array", members: `"items":` + schema{kind: kind}.String()}
	return &ownType{schema: s.named(dataTypes+name, 1), spell: spellDigits}
}

// postgisType is a type whose text is extended WKB in hex.
func postgisType(name string) *ownType {
	s := geometrySchema(&record.Column{}).named(dataTypes+"geometry."+name, 1)
	s.doc = name
	return &ownType{schema: s, spell: spellPostGIS, zero: spellZero(spellPostGIS, hex.EncodeToString([]byte(emptyCollection)))}
}

func spellPostGIS(dst []byte, value record.Value) ([]byte, fidelity) {
	wkb, err := hex.DecodeString(value.Text())
	if err != nil || len(wkb) < wkbHead+sridBytes {
		return spellNull(dst)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if wkb[0] == 0 {
		order = binary.BigEndian
	}
	dst = append(appendBytes(append(dst, `{"wkb":`...), wkb), `,"srid":`...)
	if order.Uint32(wkb[1:])>>24&hasSRID == 0 {
		return append(dst, "null}"...), respelt
	}
	return append(strconv.AppendInt(dst, int64(int32(order.Uint32(wkb[wkbHead:]))), 10), '}'), respelt
}
