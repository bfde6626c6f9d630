package debezium

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

const (
	sridBytes       = 4
	wkbHead         = 5 // a byte order and a type
	pointBytes      = wkbHead + 16
	emptyCollection = "\x01\x07\x00\x00\x00\x00\x00\x00\x00"
	// hasSRID is the bit of the type by which PostGIS says that an SRID follows.
	hasSRID = 0x20
)

func (c *column) appendGeometry(dst []byte, value string) ([]byte, bool) {
	// MySQL fills a NOT NULL column that was given no value with no bytes.
	srid, wkb, same := int32(0), emptyCollection, len(value) >= sridBytes+len(emptyCollection)
	if same {
		srid, wkb = int32(binary.LittleEndian.Uint32([]byte(value[:sridBytes]))), value[sridBytes:]
	}
	dst = append(dst, '{')
	if c.Native == "point" {
		dst, _ = format.AppendFloat(append(dst, `"x":`...), doubleColumn, coordinate(wkb, 0))
		dst, _ = format.AppendFloat(append(dst, `,"y":`...), doubleColumn, coordinate(wkb, 1))
		dst = append(dst, ',')
	}
	dst = append(format.AppendBase64(append(dst, `"wkb":`...), wkb), `,"srid":`...)
	if srid == 0 {
		return append(dst, "null}"...), same
	}
	return append(strconv.AppendInt(dst, int64(srid), 10), '}'), same
}

func coordinate(wkb string, axis int) float64 {
	if len(wkb) != pointBytes {
		return 0
	}
	bytes := []byte(wkb[wkbHead+8*axis:][:8])
	if wkb[0] == 0 {
		return math.Float64frombits(binary.BigEndian.Uint64(bytes))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(bytes))
}

func readGeometry(field *format.Field, column *record.Column) (record.Value, error) {
	encoded, srid := jsonscan.Of(field.JSON).Get("wkb"), jsonscan.Of(field.JSON).Get("srid")
	if !encoded.IsString() {
		return record.Value{}, format.Wrong("wkb", encoded, "a string")
	}
	id, err := strconv.ParseInt(srid.Raw, 10, 32)
	if err != nil && !srid.IsNull() {
		return record.Value{}, format.Wrong("srid", srid, "an integer of 32 bits")
	}
	wkb, err := format.DecodeBase64(encoded.Str())
	if err != nil {
		return record.Value{}, err
	}
	if len(wkb) < len(emptyCollection) {
		return record.Value{}, errors.New(`"wkb" is too short for a geometry`)
	}
	value := append(binary.LittleEndian.AppendUint32(make([]byte, 0, sridBytes+len(wkb)), uint32(id)), wkb...)
	flags := sridBytes + 1
	if wkb[0] != 0 {
		flags += 3
	}
	if value[flags]&hasSRID != 0 {
		value[flags] &^= hasSRID
		value = slices.Delete(value, sridBytes+wkbHead, sridBytes+wkbHead+sridBytes)
	}
	return format.FromText(record.Borrow(value).Text(), column)
}
