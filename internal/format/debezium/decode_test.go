package debezium

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/format/message"
)

func envelopeOf(connector, members string) string {
	name := map[bool]string{true: "OMS", false: "n"}[connector == "OB_MYSQL"]
	return fmt.Sprintf(`{%s,"source":{"connector":%q,"name":%q,"db":"d","table":"t"}}`, members, connector, name)
}

// insertOf returns the insert of one value, with the members of its schema, or with no schema.
func insertOf(connector, members, value string) string {
	payload := envelopeOf(connector, `"op":"c","after":{"v":`+value+`}`)
	if members == "" {
		return payload
	}
	return `{"schema":{"type":"struct","fields":[{"type":"struct","fields":[{` + members + `,"field":"v"}],"field":"after"},` +
		`{"type":"struct","name":"io.debezium.connector.` + connector + `.Source","field":"source"}]},"payload":` + payload + `}`
}

func TestValues(t *testing.T) {
	const pg, my, oms = "postgresql", "mysql", "OB_MYSQL"
	named := func(kind, name string) string { return `"type":"` + kind + `","name":"io.debezium.` + name + `"` }
	const blob = `"type":"string","parameters":{"__debezium.source.column.type":"BLOB"}`
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	var cases []formattest.Case
	for _, c := range []struct{ connector, schema, value, column, want string }{
		{pg, named("struct", "data.VariableScaleDecimal"), `{"scale":4,"value":"+w=="}`, "", `"-0.0005"`},
		{pg, "", `{"scale":-2,"value":"Bw=="}`, "bigint", "700"},
		{pg, "", `{"scale":99999999,"value":"Bw=="}`, "decimal", "error: no decimal of up to"},
		{pg, decimal, `"AQA="`, "varchar(9)", `"2.56"`},
		{"oracle", strings.Replace(decimal, `"2"`, `"-2"`, 1), `"AQA="`, "", `"25600"`},
		{pg, decimal, `2.5`, "", `"2.50"`},
		{pg, decimal, `"AQA="`, "decimal(5,1)", "error: would be rounded"},
		{pg, decimal, `""`, "", "error: no decimal"},
		{pg, strings.Replace(decimal, `"2"`, `"x"`, 1), `"AQA="`, "", "error: a decimal's scale"},
		{pg, `"type":"quaternion"`, `1`, "", "error: not a type of Kafka Connect"},
		{pg, `"type":"string"`, `"NaN"`, "decimal(5,1)", "error: no value of decimal"},
		{pg, named("int32", "time.Time"), "61001", "", `"00:01:01.001"`},
		{pg, named("int64", "time.NanoTimestamp"), "1500", "", "error: would be rounded"},
		{pg, named("int64", "time.MicroTimestamp"), "9223372036825200000", "", `"infinity"`},
		{pg, named("int64", "time.MicroTimestamp"), "9223372036825200001", "", "error: no value of datetime"},
		{pg, "", "-9223372036832400000", "datetime(3)", `"-infinity"`},
		{pg, named("string", "time.ZonedTimestamp"), `"-infinity"`, "", `"-infinity"`},
		{pg, named("int32", "time.Date"), "-2147472692", "", `"infinity"`},
		{pg, `"type":"double"`, `"NaN"`, "", `"NaN"`},
		{pg, named("int64", "time.MicroTime"), "-1", "", "error: no time of day"},
		{pg, named("int64", "time.MicroTime"), "-1", "time(6)", `"-00:00:00.000001"`},
		{pg, named("string", "time.Interval"), `"P1Y2M-3DT4H5M6.5S"`, "", `"1 year 2 mons -3 days +04:05:06.5"`},
		{pg, named("string", "time.Interval"), `"P0Y1M0DT0H0M0S"`, "text", `"P0Y1M0DT0H0M0S"`},
		{pg, `"type":"array","items":{` + named("int32", "time.Date") + `}`, "[1,null]", "", `"[\"1970-01-02\", null]"`},
		{pg, `"type":"array","items":{` + decimal + `}`, `["AQA="]`, "decimal[]", `"[2.56]"`},
		{pg, `"type":"array","items":{"type":"string"}`, `["a",null]`, "json", `"[\"a\",null]"`},
		{pg, "", "5400000000", "interval", `"01:30:00"`},
		{pg, named("string", "time.ZonedTimestamp"), `"2020-01-01T01:00:00+02:00"`, "datetime", `"2019-12-31 23:00:00"`},
		{pg, named("string", "data.Json"), `"{\"a\":1}"`, "", `"{\"a\":1}"`},
		{pg, `"type":"array","items":{"type":"string"}`, `["a",null]`, "", `"[\"a\", null]"`},
		{pg, named("struct", "data.geometry.Geometry"), `{"wkb":"AQcAACAFAAAAAAAAAA==","srid":5}`, "",
			`"\x05\x00\x00\x00\x01\a\x00\x00\x00\x00\x00\x00\x00"`},
		{pg, `"type":"string"`, `"__debezium_unavailable_value"`, "", "error: REPLICA IDENTITY FULL"},
		{pg, `"type":"bytes"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "", "error: REPLICA IDENTITY FULL"},
		{pg, `"type":"int64"`, "-1", "bigint unsigned", "error: out of range"},
		{pg, named("int32", "time.Date"), "19723.0", "", `"2024-01-01"`},
		{pg, named("int64", "time.Timestamp"), "1.7e12", "", `"2023-11-14 22:13:20.000"`},
		{pg, named("int64", "time.Timestamp"), "true", "", "error: no count"},
		{pg, "", "1.7e12", "datetime(6)", "error: may count milliseconds or microseconds"},
		{pg, "", "1700000000.0005", "datetime(3)", "error: no count"},
		{pg, named("struct", "time.StructuredDate"), `{"year":2020,"day":1}`, "", "error: no value of date"},
		{pg, named("struct", "time.StructuredZonedTimestamp"), `{"year":2020,"month":1,"day":2,"zoneId":"Asia/Tokyo"}`, "", "error: no value of timestamp"},
		{pg, named("int64", "time.MicroDuration"), "-5400000001", "text", `"-01:30:00.000001000"`},
		{pg, named("int64", "time.MicroDuration"), "5400000000", "", `"01:30:00"`},
		{pg, named("int64", "time.MicroDuration"), "5400000000", "bigint", "5400000000"},
		{pg, "", "61001", "time(3)", `"00:01:01.001"`},

		{my, named("struct", "time.StructuredDate"), `{"year":2020,"month":0,"day":0,"specialValue":null}`, "", `"2020-00-00"`},
		{my, named("struct", "time.StructuredDate"), `{"year":null,"specialValue":"POSITIVE_INFINITY"}`, "", "error: POSITIVE_INFINITY"},
		{my, named("struct", "time.StructuredZonedTimestamp"), `{"year":2020,"month":1,"day":2,"hour":3,"nanos":5000,"offsetSeconds":3600}`, "",
			`"2020-01-02 02:00:00.000005"`},
		{my, named("struct", "time.StructuredDuration"), `{"years":0,"hours":-100,"minutes":-2,"seconds":-3}`, "", `"-100:02:03.000000"`},
		{my, `"type":"int64","parameters":{"__debezium.source.column.type":"BIGINT"}`, "-1", "bigint unsigned", "error: out of range"},
		{my, `"type":"int64","parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, "-1", "text", `"18446744073709551615"`},
		{my, blob, `"ff0061"`, "", `"\xff\x00a"`},
		{my, blob, `"_wBh"`, "", `"\xff\x00a"`},
		{my, blob, `"ff00"`, "", "error: may be hex or base64"},
		{my, `"type":"string"`, `"ff00"`, "blob", "error: binary.handling.mode"},
		{my, "", "-1000000", "interval", `"-00:00:01"`},
		{my, "", `"12.5"`, "decimal(9,2)", `"12.50"`},
		{my, "", `"1234"`, "decimal(9,2)", "error: may be that number, or the base64 of"},
		{my, "", `"1234"`, "decimal(4,0)", `"1234"`},
		{my, "", `"AQA="`, "decimal", "error: gives the scale"},
		{my, "", "1600000000000", "datetime(6)", "error: milliseconds or microseconds"},
		{my, "", "1600000000000000", "datetime", "error: turn the producer's schemas on"},
		{my, "", "1600000000000", "date", "error: no count of days"},

		{oms, "", `"1234"`, "decimal(9,2)", `"1234.00"`},
		{oms, "", `"1.5E+3"`, "decimal(9,2)", `"1500.00"`},
		{oms, "", `"18446744073709551615"`, "bigint unsigned", "18446744073709551615"},
		{oms, "", `"FF00"`, "blob", `"\xff\x00"`},
		{oms, "", `"0102"`, "bit(12)", "258"},
		{oms, "", `"/w=="`, "blob", "error: not hexadecimal"},
		{oms, "", "86400001", "datetime(6)", `"1970-01-02 00:00:00.001000"`},
		{oms, "", "60000000", "time", `"00:01:00"`},
	} {
		one := formattest.Case{Name: c.connector + " " + c.value, Value: insertOf(c.connector, c.schema, c.value), Want: c.want}
		if !strings.HasPrefix(c.want, "error: ") {
			one.Want = "insert d.t [] {v=" + c.want + "}"
		}
		if c.column != "" {
			one.Types = map[string]string{"v": c.column}
		}
		cases = append(cases, one)
	}
	formattest.Reads(t, subject, cases)
}

func TestEnvelopes(t *testing.T) {
	const key = `{"schema":{"type":"struct","fields":[{"type":"int32","field":"k"}]},"payload":{"k":1}}`
	insert := insertOf("mysql", `"type":"int32","name":"io.debezium.time.Date"`, "1")
	schema, payload, _ := strings.Cut(insert[1:len(insert)-1], payloadMember)
	const inserted = `insert d.t [] {v="1970-01-02"}`
	formattest.Reads(t, subject, []formattest.Case{
		{Name: "usual layout", Value: insert, Want: inserted},
		{Name: "payload first", Value: ` { "payload" : ` + payload + " , " + schema + "}\n", Want: inserted},
		{Name: "a member after the payload", Value: insert[:len(insert)-1] + `,"more":{}}`, Want: inserted},
		{Name: "null schema", Value: `{"schema":null,"payload":` + payload + "}", Want: "insert d.t [] {v=1}"},
		{Name: "update with no before", Key: key, Value: envelopeOf("postgresql", `"before":null,"after":{"k":1,"v":2},"op":"u"`),
			Want: "update d.t [k] {k=1 v=2}"},
		{Name: "delete with fillers", Key: key, Value: envelopeOf("postgresql", `"before":{"k":1,"v":0},"op":"d"`), Want: "delete d.t [k] {k=1}"},
		{Name: "delete by its key", Key: key, Value: envelopeOf("postgresql", `"before":null,"op":"d"`), Want: "delete d.t [k] {k=1}"},
		{Name: "delete of nothing", Value: envelopeOf("postgresql", `"before":null,"op":"d"`), Want: "error: the delete has no row"},
		{Name: "routed key", Key: `{"k":1,"__dbz__physicalTableIdentifier":"x"}`, Value: envelopeOf("mysql", `"after":{"k":1},"op":"r"`),
			Want: "insert d.t [k] {k=1}"},
		{Name: "foreign key", Key: `{"tenant":1}`, Value: envelopeOf("mysql", `"after":{"k":1},"op":"c"`), Want: "insert d.t [] {k=1}"},
		{Name: "OMS", Key: "1", Value: `{"payload":` + envelopeOf("OB_MYSQL", `"op":"c","after":{"k":1}`) + "}", Want: "insert d.t [] {k=1}"},
		{Name: "OMS heartbeat", Value: `{"payload":{"op":"HEARTBEAT","ts_ms":1}}`},
		{Name: "heartbeat", Value: `{"ts_ms":1}`},
		{Name: "logical message", Value: `{"op":"m","message":{}}`},
		{Name: "tombstone", Key: key},
		{Name: "wrapped tombstone", Value: `{"schema":null,"payload":null}`},
		{Name: "flattened row", Value: `{"k":1,"ts_ms":1}`, Want: "error: take the format json"},
		{Name: "unknown op", Value: envelopeOf("mysql", `"op":"x"`), Want: `error: "op" is "x"`},
		{Name: "row of no table", Value: `{"op":"c","after":{"id":1}}`, Want: "insert . [] {id=1}"},
		{Name: "no table", Value: `{"op":"t"}`, Want: "error: names no table"},
	})
}

// More tables than the format keeps at hand share a topic, and their schemas differ only near the end of a column.
func TestEachMessageGetsItsOwnSchema(t *testing.T) {
	f := New(format.Options{})
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			seen := map[int]any{}
			for i := range 200 {
				scale := i % 20
				members := fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`, scale)
				declared := must(f.Decode(nil, &message.Message{Value: []byte(insertOf("mysql", members, `"AQ=="`))}))[0].After[0].Declared
				if first, known := seen[scale]; declared.Scale != scale || known && first != declared {
					t.Errorf("the scale %d was declared as %+v", scale, declared)
				}
				seen[scale] = declared
			}
		})
	}
	readers.Wait()
}
