package schemainfer

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

func TestInferredTableGrows(t *testing.T) {
	r := newRig(t, keyedJSON)
	r.expect(value(`{"id":1,"n":5,"later":null}`), "+(1,5)")
	r.expectSink("t", "id bigint!, n bigint")
	r.expect(value(`{"N":6,"id":2,"later":null}`), "+(2,6)")
	r.expect(value(`{"id":3,"later":true,"doc":{}}`), "+(3,NULL,1,{})")
	r.restart()
	declared := len(r.declares)
	if r.expect(value(`{"id":3}`), "+(3,NULL,NULL,NULL)"); len(r.declares) != declared {
		t.Error("a restart declared an unchanged table")
	}
	r.expect(value(`{"id":18446744073709551616,"n":0.5}`), "+(18446744073709551616,0.5,NULL,NULL)")
	r.expect(value(`{"id":4,"n":12345678901234567890.123}`), "+(4,12345678901234567890.123,NULL,NULL)")
	r.expect(value(`{"id":4,"n":1,"later":300}`), "+(4,1.000,300,NULL)")
	r.expectSink("t", "id decimal(35,0)!, n decimal(38,3), later bigint, doc json")
	r.restart()
	r.expect(value(`{"id":"007","n":"x","later":"+1"}`), "+(007,x,+1,NULL)")
	r.expect(value(`{"id":7,"n":1.50}`), "+(7,1.50,NULL,NULL)")
	r.expectSink("t", "id varchar(768)!, n longtext, later longtext, doc json")
	if got := r.fake.tables["t"].Columns[0].Collation; got != binaryCollation {
		t.Errorf("the key has collation %q", got)
	}
	r.expectBad(value(`{"id":"`+strings.Repeat("k", 769)+`"}`), "column id cannot hold")
}

func TestKeyKeepsItsSpelling(t *testing.T) {
	r := newRig(t, keyedJSON)
	r.expect(value(`{"id":1.5}`), "+(1.5)")
	r.expectBad(value(`{"id":1.25}`), "column id")
	r.expectBad(value(`{"id":"a"}`), "column id")
}

func TestBadFields(t *testing.T) {
	r := newRig(t, keyedJSON)
	r.expectBad(value(`{"a":1}`), "key column")
	r.expectBad(value(`{"id":null,"a":1}`), "key column")
	r.expect(value(`{"id":1,"a":1}`), "+(1,1)")
	many := `{"id":1`
	for i := range maxColumns {
		many += fmt.Sprintf(`,"c%d":1`, i)
	}
	for text, want := range map[string]string{
		`{"id":1,"a":1,"A":2}`:    "two fields",
		`{"id":1,"b":null,"B":2}`: "two fields",
		`{"id":1,"a":1,"a":2}`:    "twice",
		`{"id":1,"new":1,"":2}`:   "empty",
		`{"id":1,"a ":2}`:         "ends with a space",
		`{"id":1,"a\u0000":2}`:    "NUL",
		`{"id":null}`:             "key column id is null",
		`{"a":1,"new":1}`:         "lacks key column id",
		`{"id":1`:                 "JSON",
		many + "}":                "limit of 1017",
		`{"id":1,"` + strings.Repeat("x", 65) + `":1}`: "longer than 64",
	} {
		r.expectBad(value(text), want)
	}
	r.expectBad(&message.Message{Value: make([]byte, format.MaxMessageBytes+1)}, "limit")
	r.expect(value(`{"id":1,"A":2}`), "+(1,2)")
	r.expectBad(value(`{"id":1,"A":2,"a":1}`), "two fields")
	r.expectSink("t", "id bigint!, a bigint")
	newRig(t, plainJSON).expectBad(value(`{"a":null}`), "no field has a value")
	newRig(t, maxwell).expectBad(event(strings.Repeat("x", 65), "insert", `{"a":1}`, ""), "table's name")
}

func TestTablesAreBounded(t *testing.T) {
	r := newRig(t, maxwell)
	for i := range maxTables {
		table := define(fmt.Sprint(i), false, "a int")
		r.tables[table.TableName] = &connector.TableState{Name: table.TableName, Table: table}
		r.fake.tables[table.Name] = table
	}
	r.restart()
	r.expectBad(event("more", "insert", `{"a":1}`, ""), "4096 tables")
	r.expect(event("7", "insert", `{"a":1}`, ""), "+(1)")
}

func TestUsersTableWins(t *testing.T) {
	mine := define("t", true, "id int!", "small tinyint!", "note varchar(3)!", "twice int", "stamp datetime!")
	mine.Columns[2].Default = &record.Default{Text: "-"}
	mine.Columns[2].Charset, mine.Columns[2].Collation = "latin1", "latin1_bin"
	mine.Columns[3].Generated = record.Virtual
	mine.Columns[4].Default = &record.Default{Text: "CURRENT_TIMESTAMP", Expression: true}
	r := newRig(t, connector.QueueOptions{Format: "json", Key: []string{"small"}, Columns: []string{"small bigint"}}, mine)
	r.expectBad(value(`{"id":1}`), "lacks column small")
	r.expect(value(`{"id":1,"small":2,"twice":9}`), "+(1,2)")
	changes := r.expect(value(`{"id":"1","small":2,"note":"é"}`), "+(1,2,é)")
	if table := changes[0].Table; table.Columns[2].Charset != utf8mb4 || table.Key()[0] != 0 {
		t.Errorf("declared %+v", table)
	}
	r.expect(value(`{"id":1,"small":2,"extra":1}`), "+(1,2,-,1)")
	r.restart()
	asked := r.fake.asked
	bad := r.expectBad(value(`{"id":7,"small":300,"other":1}`), "column small cannot hold")
	if len(bad.Rows) != 1 || bad.Table.DescribeKey(bad.Rows[0], bad.Table.Key()) != "id=7" || bad.Origin.Pos != r.offset {
		t.Errorf("rejected %+v", bad)
	}
	r.expectBad(value(`{"id":7,"small":null}`), "small is NOT NULL")
	if r.fake.asked != asked+2 {
		t.Errorf("the sink was described %d times", r.fake.asked-asked)
	}
	r.expect(value(`{"id":1,"small":2,"extra":"x"}`), "+(1,2,-,x)")
	r.expectSink("t", "id int!, small tinyint!, note varchar(3)!, twice int, stamp datetime!, extra longtext")
}

func TestSinkNumbersItsOwnRows(t *testing.T) {
	mine := define("t", true, "n bigint!", "a int")
	mine.Columns[0].AutoIncrement = true
	if changes := newRig(t, plainJSON, mine).expect(value(`{"a":1}`), "+(1)"); changes[0].Table.Key() != nil {
		t.Error("the table has a key")
	}
}

func TestDeclaredColumns(t *testing.T) {
	options := connector.QueueOptions{Format: "json", Table: "items", Key: []string{"SKU"}, Columns: []string{"sku text", "`unit price` decimal(4,2)", "at date"}}
	r := newRig(t, options)
	r.expect(value(`{"unit price":1.5,"sku":"a","n":1}`), "+(a,1.50,1)")
	r.expectSink("items", "sku varchar(768)!, unit price decimal(4,2), at date, n bigint")
	r.restart()
	r.expectBad(value(`{"sku":"a","unit price":100}`), "source.columns")
	r.expectBad(value(`{"sku":"a","at":"soon"}`), "column at")
	r.config.Options.Columns[1] = "`unit price` decimal(6,2)"
	r.restart()
	r.expect(value(`{"sku":"a","unit price":100}`), "+(a,100.00,NULL)")
	r.expectSink("items", "sku varchar(768)!, unit price decimal(6,2), at date, n bigint")
}

func TestMessagesOwnSchemaInterleaves(t *testing.T) {
	canal := func(types, row string) *message.Message {
		return value(`{"id":1,"database":"shop","table":"a","type":"INSERT","pkNames":["id"],"mysqlType":{"id":"int",` + types + `},"data":[{"id":"1",` + row + `}]}`)
	}
	old := canal(`"s":"varchar(2)","f":"float","none":"date"`, `"s":"ab","f":"0.5","none":null`)
	r := newRig(t, connector.QueueOptions{Format: "canal"})
	r.expect(old, "+(1,ab,0.5,NULL)")
	r.expect(canal(`"s":"varchar(9)","f":"double"`, `"s":"abc","f":"0.1"`), "+(1,abc,0.1,NULL)")
	r.expect(old, "+(1,ab,0.5,NULL)")
	r.expectSink("a", "id int!, s varchar(9), f double, none date")
}

func TestHeaderMakesTheSourcesTable(t *testing.T) {
	source := define("a", true, "code varchar(1000)!", "mail varchar(20)!", "state enum('x','y')!", "sum int", "n int!", "at timestamp")
	source.Columns[0].Charset, source.Columns[0].Collation = "latin1", "latin1_swedish_ci"
	source.Columns[1].Charset, source.Columns[1].Collation = "latin1", "latin1_german1_ci"
	source.Columns[3].Generated = record.Stored
	source.Columns[3].Default = &record.Default{Text: "sleep(9)", Expression: true}
	source.Columns[4].AutoIncrement = true
	source.Columns[5].Default = &record.Default{Text: "CURRENT_TIMESTAMP", Expression: true}
	source.Indexes = append(source.Indexes, record.Index{Name: "u", Unique: true, Parts: []record.IndexPart{{Column: "mail"}}},
		record.Index{Name: "f", Parts: []record.IndexPart{{}}})
	const row = `{"code":"k","mail":"m","state":"y","sum":3,"n":4,"at":null}`
	for partitions, key := range map[int]string{1: "varchar(1000) latin1_swedish_ci", 2: "varchar(768) " + binaryCollation} {
		r := newRig(t, maxwell)
		r.partitions = partitions
		r.restart()
		r.expect(event("a", "insert", row, "", message.TableHeader(source)), "+(k,m,2,3,4,NULL)")
		made := r.fake.tables["a"]
		c := made.Columns
		if format.ColumnType(&c[0])+" "+c[0].Collation != key || c[1].Collation != "latin1_german1_ci" || c[3].Generated != "" ||
			c[3].Default != nil || c[4].AutoIncrement || c[5].Default == nil || len(made.Indexes) != 2 || len(made.UniqueIndexes()) != 1 {
			t.Errorf("made %+v", made)
		}
		r.restart()
		newer := define("a", true, "code varchar(9)!", "mail varchar(30)!", "state enum('w','y','x')!", "added int!")
		newer.Columns[0], newer.Columns[1].Charset = source.Columns[0], "latin1"
		r.expect(event("a", "insert", `{"code":"k","mail":"m","state":"w","added":1}`, `,"ts":2`, message.TableHeader(newer)), "+(k,m,3,NULL,NULL,NULL,1)")
		r.expect(event("a", "insert", row, `,"ts":1`, message.TableHeader(source)), "+(k,m,2,3,4,NULL,0)")
		r.expectSink("a", "code "+strings.Fields(key)[0]+"!, mail varchar(30)!, state enum('x','y','w')!, sum int, n int, at timestamp, added int!")
		if got := r.fake.tables["a"].Columns[1].Collation; got != "latin1_german1_ci" {
			t.Errorf("widening gave collation %q", got)
		}
		newer.Indexes = []record.Index{primaryKey([]string{"code", "added"})}
		r.expectStop(event("a", "insert", row, "", message.TableHeader(newer)), "(code, added) at the source")
	}
}

func TestMalformedHeaderIsABadMessage(t *testing.T) {
	for _, spoil := range []func(*record.Table){
		func(t *record.Table) { t.Columns = nil },
		func(t *record.Table) { t.Columns[0].Native = "int, x int" },
		func(t *record.Table) { t.Columns[0].Collation = "a b" },
		func(t *record.Table) { t.Columns[0].Type = record.TypeEnum },
		func(t *record.Table) { t.Columns[0].Length = -1 },
		func(t *record.Table) { t.Columns[0].Name = "other" },
		func(t *record.Table) { t.Indexes[0].Parts = nil },
		func(t *record.Table) { t.Columns = append(t.Columns, t.Columns[0]) },
	} {
		source := define("a", true, "id int!")
		spoil(source)
		newRig(t, maxwell).expectBad(event("a", "insert", `{"id":1}`, "", message.TableHeader(source)), "millrace-table is malformed")
	}
}

// The process dies at each point between the declarations of a table and of a column.
func TestOwnColumnsAreKnownAfterAnyCrash(t *testing.T) {
	for _, existing := range [][]*record.Table{nil, {define("t", true, "id int!")}} {
		for crashAt := range 8 {
			r, points := newRig(t, keyedJSON, existing...), 0
			crashed := func() bool {
				if points++; points-1 == crashAt {
					r.restart()
				}
				return points-1 == crashAt
			}
			for _, text := range []string{`{"id":1,"a":1}`, `{"id":1,"b":1}`} {
				for p := r.parse(value(text)); ; {
					_, declare, err := r.in.Take(t.Context(), p, nil)
					if r.must(err); declare == nil {
						break
					}
					if r.reshape(declare); !crashed() {
						if r.save(declare); !crashed() {
							continue
						}
					}
					p = r.parse(value(text))
				}
			}
			if points <= crashAt {
				t.Fatalf("there is no point %d", crashAt)
			}
			r.expect(value(`{"id":1,"a":"x","b":"y"}`), "+(1,x,y)")
		}
	}
}

func TestJoinNeverNarrows(t *testing.T) {
	samples := map[string]string{
		"tinyint": "-128", "int unsigned": "4294967295", "bigint": "-9223372036854775808", "bigint unsigned": "18446744073709551615",
		"decimal(5,4)": "-9.9999", "decimal(65,0)": strings.Repeat("9", 65), "float": "0.5", "double": "1e-300", "year": "2155", "bit(3)": "7",
		"date": "2024-02-29", "datetime(6)": "2024-02-29 01:02:03.456789", "timestamp(2)": "2024-02-29 01:02:03.45", "time(1)": "-838:00:00.5",
		"char(2)": "éé", "varchar(40)": strings.Repeat("é", 40), "tinytext": strings.Repeat("a", 255), "mediumtext": strings.Repeat("a", 70000),
		"enum('a','b')": "b", "enum('c','a')": "c", "enum('A')": "A", "set('a','b')": "a,b", "set('z')": "z", "json": `{"a": 1}`,
		"binary(2)": "ab", "varbinary(300)": strings.Repeat("a", 300), "tinyblob": "a",
		"boolean": "1", "timeOfDay(3)": "24:00:00", "interval": "1 mon -1 days", "int[]": "[[1], [null]]", "bigint[]": "[4294967296]",
		"decimal(5,4)[]": "[0.5]", "varchar(3)[]": `["é"]`, "boolean[]": "[true]",
	}
	kinds := slices.Sorted(maps.Keys(samples))
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var joined record.Column
		var seen []record.Column
		for i := range 3 {
			kind := kinds[random.IntN(len(kinds))]
			c := define("", false, "c "+kind).Columns[0]
			wider, possible := c, true
			if i > 0 {
				wider, possible = join(joined, c)
			}
			if !possible {
				continue
			}
			joined, seen = wider, append(seen, c)
			for _, from := range seen {
				if again, _ := join(joined, from); !sameType(&again, &joined) {
					t.Fatalf("%v: joining %s again changes %s", seen, from.Native, format.ColumnType(&joined))
				}
				value, err := format.FromText(samples[format.ColumnType(&from)], &from)
				if err == nil {
					_, err = format.Recast(value, &from, &joined)
				}
				if err != nil {
					t.Fatalf("%s in %s: %v", format.ColumnType(&from), format.ColumnType(&joined), err)
				}
			}
		}
	}
}

func TestKeysAreBounded(t *testing.T) {
	var fields []string
	for i := range maxKeyColumns + 1 {
		fields = append(fields, fmt.Sprintf(`"k%d":1`, i))
	}
	row := []byte("{" + strings.Join(fields, ",") + "}")
	newRig(t, plainJSON).expectBad(&message.Message{Key: row, Value: row}, "the limit is 16")
}
