package schemainfer

import (
	"fmt"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

func TestKeysThatTheSinkCouldTakeForOne(t *testing.T) {
	insert := func(key string, headers ...message.Header) *message.Message {
		return event("tags", "insert", fmt.Sprintf(`{"tag":%q}`, key), "", headers...)
	}
	for _, partitions := range []int{1, 2} {
		r := newRig(t, maxwell, shopTables()...)
		r.partitions = partitions
		for _, key := range []string{"Alice", "Bob", "17", "Яна", "東京"} {
			r.restart()
			r.expect(insert(key), "+("+key+")")
		}
		for _, key := range []string{"bob", "BOB", "Böb"} {
			r.expectBad(insert(key), "binary collation")
			r.restart()
		}
		r.expectBad(event("tags", "delete", `{"tag":"bob"}`, ""), "binary collation")
		r.fake.tables["tags"].Columns[0].Collation = "utf8mb4_bin"
		r.restart()
		r.expect(insert("bob"), "+(bob)")
	}

	// Where the source ignores case too, these are one row, until partitions take the order of its changes away.
	r := newRig(t, maxwell, shopTables()...)
	r.expect(insert("bob", message.TableHeader(r.fake.tables["tags"])), "+(bob)")
	r.restart()
	r.expect(insert("Bob"), "+(Bob)")
	r.in.SetPartitions(2)
	r.expect(insert("bob"), "+(bob)")
	r.expectBad(insert("Bob"), "binary collation")
}

func TestRealSinksNeverMissARespelledRow(t *testing.T) {
	onRealSinks(t, maxwell, func(r *realRig) {
		for _, row := range []string{`{"id":1,"d":1.5,"n":7}`, `{"id":2,"d":0.125,"n":true}`, `{"id":3,"d":"x","n":"y"}`, `{"id":4,"d":null,"n":8}`} {
			r.write(event("a", "insert", row, ""))
		}
		r.write(event("a", "delete", `{"id":3,"d":"x","n":"y"}`, ""), event("a", "delete", `{"id":4,"d":null,"n":8}`, ""))
		missed := event("a", "delete", `{"id":1,"d":1.5,"n":7}`, "")
		r.expectBad(missed, "column d was decimal")
		r.expectBad(event("a", "update", `{"id":2,"d":null,"n":9}`, `,"old":{"n":true}`), "column n was bigint")
		r.bad, r.config.Options.Key = nil, []string{"id"}
		r.restart()
		r.write(missed)
		r.expectRows("SELECT id FROM a", "[[2]]")
	})
}

func TestNoTypeIsGuessedForAConnectorsValue(t *testing.T) {
	insert := func(row string) *message.Message {
		return value(`{"after":` + row + `,"op":"c","source":{"connector":"mysql","db":"app","table":"a"}}`)
	}
	r := newRig(t, connector.QueueOptions{Format: "debezium"})
	r.expect(insert(`{"id":1,"name":"east"}`), "+(1,east)")
	r.expect(insert(`{"id":20254,"name":"BOI="}`), "+(20254,BOI=)")
	r.expectBad(insert(`{"id":2,"day":20254}`), "source.columns")
	r.expectBad(insert(`{"id":2,"total":"BOI="}`), "source.columns")
	r.expectBad(insert(`{"id":2,"total":"AeI6"}`), "source.columns")
	r.config.Options.Columns = []string{"day date", "total decimal(8,2)", "at datetime"}
	r.restart()
	r.expect(insert(`{"id":2,"day":20254,"total":"BOI="}`), "+(2,NULL,2025-06-15,12.50)")
	r.expectBad(insert(`{"id":3,"at":1750000000}`), "may count milliseconds, seconds or days")

	r = newRig(t, connector.QueueOptions{Format: "oms", Columns: []string{"at datetime(3)"}})
	r.expectBad(value(`{"recordType":"INSERT","postStruct":{"at":1750000000}}`), "may count milliseconds, seconds or days")
	r.expect(value(`{"recordType":"INSERT","postStruct":{"at":1750000000000}}`), "+(2025-06-15 15:06:40.000)")
}

func TestFlattenedRows(t *testing.T) {
	r := newRig(t, plainJSON)
	r.expect(&message.Message{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"__deleted":"false"}`)}, "+(1)")
	r.expect(&message.Message{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"__deleted":"true"}`)}, "-(1)")
}

func TestStatementsOfOtherProducers(t *testing.T) {
	for name, layout := range map[string][2]string{
		"canal": {`{"database":"shop","table":"a","type":"INSERT","data":[{"id":1}]}`,
			`{"database":"shop","table":"a","type":"QUERY","isDdl":true,"sql":%q}`},
		"maxwell": {`{"database":"shop","table":"a","type":"insert","data":{"id":1}}`,
			`{"database":"shop","table":"a","type":"table-alter","sql":%q}`},
		"oms": {`{"allMetaData":{"db":"shop","table_name":"a"},"recordType":"INSERT","postStruct":{"id":1}}`,
			`{"allMetaData":{"db":"shop","table_name":"a"},"recordType":"DDL","postStruct":{"ddl":%q}}`},
		"dataworks": {`{"schema":{"source":{"dbName":"shop","table":"a"}},"payload":{"op":"INSERT","after":{"data":{"id":1}}}}`,
			`{"schema":{"source":{"dbName":"shop","table":"a"}},"payload":{"op":"ALTER","ddl":{"text":%q}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, connector.QueueOptions{Format: name})
			ddl := func(sql string, headers ...message.Header) *message.Message {
				return value(fmt.Sprintf(layout[1], sql), headers...)
			}
			r.expect(ddl("DROP TABLE IF EXISTS a"), "")
			r.expect(value(layout[0]), "+(1)")
			for _, c := range [][2]string{
				{"ALTER TABLE a ADD b int DEFAULT NULL COMMENT 'not null', ADD INDEX (b), MODIFY id bigint NOT NULL", "[]"},
				{"ALTER TABLE a CHANGE id ID bigint", "[]"}, {"ALTER TABLE a /* drop partition */ DROP `change`", "[]"},
				{"DROP DATABASE other", "[]"}, {"alter table a change column `id` `n` bigint", "[alter]"},
			} {
				if got := fmt.Sprint(r.steps(ddl(c[0]), nil)); got != c[1] {
					t.Errorf("%s gave %s", c[0], got)
				}
			}
			own := message.Run{Task: "x"}.Header()
			if got := fmt.Sprint(r.steps(ddl("DROP TABLE a", own), nil), r.steps(ddl("ALTER TABLE a DROP b", own), nil)); got != "[] [alter]" {
				t.Errorf("millrace's own statements gave %s", got)
			}
			r.config.Retention = func(record.TableName) connector.Retention { return connector.Retention{Dropped: true} }
			r.restart()
			if r.steps(ddl("DROP TABLE a"), nil) != nil {
				t.Fatal("a table that the task must keep was dropped or emptied")
			}
			r.config.Retention = nil
			r.restart()
			if got := fmt.Sprint(r.steps(ddl("DROP TABLE `a` /* generated by server */"), nil)); got != "[drop]" {
				t.Errorf("DROP TABLE gave %s", got)
			}
		})
	}
}
