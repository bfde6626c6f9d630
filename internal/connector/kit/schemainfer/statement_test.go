package schemainfer

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/engine/ddlpolicy"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

var canal = connector.QueueOptions{Format: "canal"}

func canalRow(table, types, data string) *message.Message {
	return value(fmt.Sprintf(`{"id":0,"database":"shop","table":%q,"type":"INSERT","pkNames":["id"],"mysqlType":{"id":"int"%s},"data":[%s]}`, table, types, data))
}

func canalDDL(table, sql string) *message.Message {
	return value(fmt.Sprintf(`{"id":0,"database":"shop","table":%q,"type":"QUERY","isDdl":true,"sql":%q}`, table, sql))
}

// steps sends a DDL message, and restarts before each of its steps. apply may be nil.
func (r *rig) steps(m *message.Message, apply func(context.Context, *record.DDL) error) (kinds []record.DDLKind) {
	r.t.Helper()
	r.expect(m, "")
	for {
		r.restart()
		ddl, err := r.in.NextDDL()
		if r.must(err); ddl == nil {
			return kinds
		}
		if apply != nil {
			r.must(apply(r.t.Context(), ddl))
		}
		r.in.FinishDDL()
		r.state, r.tables, kinds = r.in.State(), connector.AfterDDL(r.tables, ddl), append(kinds, ddl.Kind)
	}
}

func (r *realRig) alter(table string, statements ...string) {
	r.t.Helper()
	for _, sql := range statements {
		r.steps(canalDDL(table, sql), r.sink.Apply)
	}
}

func onOrderedSinks(t *testing.T, test func(r *realRig)) {
	onSinks(t, []string{"sqlite", "mysql", "postgres"}, connector.QueueOptions{Format: "canal", Omitted: connector.OmitsUnchanged}, func(r *realRig) {
		r.partitions = 1
		r.restart()
		test(r)
	})
}

func TestRealSinksFollowStatements(t *testing.T) {
	onOrderedSinks(t, func(r *realRig) {
		r.write(canalRow("a", `,"nick":"varchar(9)","n":"int","gone":"int"`, `{"id":"1","nick":"x","n":"5","gone":"1"}`))
		r.alter("a", "ALTER TABLE a CHANGE nick alias varchar(40), DROP gone, MODIFY n varchar(20)",
			"ALTER TABLE `shop`.`a` ADD s varchar(9) NOT NULL DEFAULT 'it''s' AFTER id, ADD z int NOT NULL, ADD d decimal(5,2) DEFAULT 1.5, ADD gone int",
			"ALTER TABLE a ADD z int NOT NULL", "ALTER TABLE a RENAME COLUMN nick TO alias", "ALTER TABLE a ADD e enum('p','q') NOT NULL, ADD long_one text NOT NULL")
		r.expectRows("SELECT id, alias, n, s, z, d, coalesce(gone, -1), e, long_one FROM a", "[[1 x 5 it's 0 1.50 -1 p ]]")

		r.alter("a", "ALTER TABLE a DROP PRIMARY KEY, ADD PRIMARY KEY (id, alias)", "ALTER TABLE a DROP long_one, MODIFY e enum('o','p','q') NOT NULL")
		r.write(canalRow("a", `,"e":"enum"`, `{"id":"1","alias":"y","e":"1"}`))
		r.expectRows("SELECT id, alias, e FROM a ORDER BY alias", "[[1 x p] [1 y o]]")

		r.alter("b", "CREATE TABLE b (id int PRIMARY KEY, size enum('s','m'), at datetime(3) DEFAULT CURRENT_TIMESTAMP(3))")
		r.write(canalRow("b", `,"size":"enum"`, `{"id":"7","size":"2"}`))
		for _, table := range []string{"spare", "a", "b", "b"} { // one message for each table, and a repeat
			r.alter(table, "RENAME TABLE a TO spare, b TO a, spare TO b")
		}
		r.alter("c", "ALTER TABLE a RENAME COLUMN id TO pk, RENAME TO c")
		r.write(canalRow("c", "", `{"pk":"7","size":"1"}`))
		r.expectRows("SELECT pk, size FROM c", "[[7 s]]")
		r.expectRows("SELECT count(*) FROM b", "[[2]]")

		r.alter("b", "DROP TABLE b, c", "CREATE TABLE b (id varchar(9) PRIMARY KEY)")
		r.expectRows("SELECT * FROM b", "[]")
		if shape, _ := r.sink.Shaper.Shape(r.t.Context(), record.TableName{DB: "shop", Name: "c"}); shape != nil {
			r.t.Fatal("c was not dropped")
		}
	})
}

func TestRealSinksKeepWhatTheUserMade(t *testing.T) {
	onOrderedSinks(t, func(r *realRig) {
		_, err := r.db.Exec("CREATE TABLE a (id int PRIMARY KEY, nick varchar(50), gone int NOT NULL, mine int DEFAULT 3)")
		r.must(err)
		r.write(canalRow("a", "", `{"id":"1","nick":"x","gone":"4"}`))
		r.alter("a", "ALTER TABLE a CHANGE nick alias varchar(9), DROP gone, ADD n int DEFAULT 8", "RENAME TABLE a TO b")
		r.write(canalRow("b", "", `{"id":"2","alias":"y","n":"9"}`))
		r.expectRows("SELECT id, alias, coalesce(gone, -1), mine, n FROM b ORDER BY id", "[[1 x 4 3 8] [2 y -1 3 9]]")
		r.expectBad(canalDDL("b", "ALTER TABLE b ADD gone int"), "values of an earlier column")
		r.expectBad(canalDDL("b", "ALTER TABLE b DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)"), "your table has (id)")
		r.alter("b", "DROP TABLE b")
		r.expectRows("SELECT count(mine) FROM b", "[[0]]")
	})
}

func TestStatementsThatCannotBeFollowed(t *testing.T) {
	r := newRig(t, canal)
	r.config.Selection = connector.Selection{Exclude: []string{"ghost"}}
	r.restart()
	r.expect(canalRow("a", `,"d":"decimal(5,2)","s":"varchar(9)"`, `{"id":"1","d":"1.25","s":"007"}`), "+(1,1.25,007)")
	for sql, want := range map[string]string{
		"ALTER TABLE a MODIFY d decimal(5,1)": "rounded", "ALTER TABLE a MODIFY s int": "respelled",
		"ALTER TABLE a ADD at datetime DEFAULT now()": `column "at"`, "ALTER TABLE a ADD u char(36) DEFAULT (uuid())": `column "u"`,
		"ALTER TABLE a RENAME COLUMN d TO s": "has both", "ALTER TABLE a TRUNCATE PARTITION p": "partition",
		"RENAME TABLE a TO old, ghost TO a": "leaves out", "DROP TABLE A": "ignores the case",
	} {
		r.expectBad(canalDDL("", sql), want)
	}
	for _, sql := range []string{"DROP TABLE ghost", "ALTER TABLE ghost what ever", "DROP TEMPORARY TABLE a", "CREATE INDEX i ON a (d)", "RENAME TABLE x TO y"} {
		if kinds := r.steps(canalDDL("", sql), nil); kinds != nil {
			t.Errorf("%s gave %v", sql, kinds)
		}
	}
}

func TestStatementsInSeveralPartitions(t *testing.T) {
	r, alone := newRig(t, canal), false
	r.partitions, r.config.Alone = 3, func(context.Context, string) (bool, error) { return alone, nil }
	r.restart()
	r.expect(canalRow("a", "", `{"id":"1","s":"x"}`), "+(1,x)")
	for _, sql := range []string{"ALTER TABLE a RENAME COLUMN s TO t", "DROP TABLE a", "RENAME TABLE a TO b"} {
		r.expectBad(canalDDL("a", sql), "3 partitions")
	}
	r.expect(canalRow("a", `,"n":"int"`, `{"id":"3","n":"1"}`), "+(3,NULL,1)")
	r.expectBad(canalDDL("a", "ALTER TABLE a ADD n int DEFAULT 5"), "did not get the same value")
	alone = true
	if kinds := r.steps(canalDDL("a", "DROP TABLE a"), nil); len(kinds) != 1 {
		t.Fatalf("got %v", kinds)
	}
}

func TestStatementsObeyThePolicy(t *testing.T) {
	truncate := value(`{"database":"shop","table":"a","type":"TRUNCATE","isDdl":true,"sql":"TRUNCATE a"}`)
	for kind, m := range map[record.DDLKind]*message.Message{
		record.AlterTable: canalDDL("a", "ALTER TABLE a ADD at datetime DEFAULT now()"), record.RenameTable: canalDDL("b", "RENAME TABLE a TO b"),
		record.DropTable: canalDDL("", "DROP DATABASE shop"), record.CreateTable: canalDDL("b", "CREATE TABLE b (id int)"), record.TruncateTable: truncate,
	} {
		r, policy := newRig(t, canal), ddlpolicy.Policy{kind: ddlpolicy.Fail}
		r.config.JudgeDDL, r.refusal = policy.Foresee, errors.New("a bad message")
		r.restart()
		r.expect(canalRow("a", "", `{"id":"1"}`), "+(1)")
		r.expectStop(m, ddlpolicy.Key(kind)+" is fail")
		policy[kind], r.declares = ddlpolicy.Ignore, nil
		if kinds := r.steps(m, nil); kinds != nil || r.declares != nil {
			t.Errorf("an ignored %s gave %v and %d declarations", kind, kinds, len(r.declares))
		}
	}
}

func TestTiCDC(t *testing.T) {
	r := newRig(t, canal)
	const types = `,"c":"char","b":"binary","d":"decimal","at":"datetime","bits":"bit"`
	r.expect(canalRow("a", types, `{"id":"1","c":"ab","b":"a","d":"1.250","at":"2026-01-01 00:00:00.120","bits":"65"}`), "+(1,ab,a,1.250,2026-01-01 00:00:00.120,65)")
	r.expectSink("a", "id int!, c varchar(255), b varbinary(255), d decimal(38,3), at datetime(3), bits bigint unsigned")
	r.expect(value(`{"id":0,"database":"","table":"","isDdl":false,"type":"TIDB_WATERMARK","sql":"","data":null,"_tidb":{"watermarkTs":1}}`), "")
	r.expectBad(canalRow("a", `,"e":"enum"`, `{"id":"1","e":"2"}`), "content-compatible")
	r.expectBad(canalRow("a", `,"c":"set"`, `{"id":"1","c":"2"}`), "content-compatible")
	r.expectBad(value(`{"id":0,"database":"shop","table":"a","type":"INSERT","data":[{"id":"1"}],"_tidb":{"onlyHandleKey":true}}`), "only its key")
}

func TestAWarehouseRefusesStatementsThatChangeItsRows(t *testing.T) {
	r := newRig(t, canal)
	r.config.Target = nil
	r.restart()
	r.expect(canalRow("a", `,"n":"int"`, `{"id":"1","n":"5"}`), "+(1,5)")
	r.expect(canalDDL("a", "ALTER TABLE a ADD empty_one int, MODIFY n bigint"), "")
	r.expectBad(canalDDL("a", "ALTER TABLE a CHANGE n m int"), "it renames column n")
	r.expectBad(canalDDL("a", "ALTER TABLE a ADD c int DEFAULT 5"), "a value in column c")
	r.expectBad(canalDDL("a", "ALTER TABLE a ADD c int NOT NULL"), "a value in column c")
	r.expectBad(canalDDL("a", "ALTER TABLE a DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)"), "it changes the key")
	r.expectBad(canalDDL("a", "ALTER TABLE a DROP id"), "it changes the key")
	r.expectBad(canalDDL("a", "ALTER TABLE a MODIFY n date"), "rounded or respelled")
}
