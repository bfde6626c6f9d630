package debezium

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/format/message"
	"millrace/internal/test/testserver"
)

// postgresSamples has each type that the connector sends at its defaults, with two values that it sends whole. The third
// value, if there is one, is one whose text the connector does not keep.
var postgresSamples = [][4]string{
	{"boolean", "t", "f"}, {"smallint", "-32768", "7"}, {"integer", "2147483647", "0"}, {"bigint", "-9223372036854775808", "1"},
	{"oid", "4294967295", "1"}, {"real", "1.5", "-3.4e38"}, {"double precision", "0.1", "1e300"},
	{"numeric(8,2)", "12.50", "-0.01"}, {"numeric(40,0)", "-123456789012345678901234567890", "0"}, {"numeric", "1.25", "-1000", "1.500"},
	{"money", "1234.50", "-0.01"}, {"character(5)", "é b", ""}, {"varchar(9)", "a ", "😀"}, {"text", "a\"\\\n", ""},
	{"bytea", `\x00ff`, ""}, {"bit(1)", "1", "0"}, {"bit(10)", "1000000001", "0000000011"}, {"bit(16)", "0000000000000000", "0000000100000000"},
	{"bit(70)", "1" + strings.Repeat("0", 68) + "1", strings.Repeat("0", 69) + "1"}, {"bit varying(20)", "101", "1000000001", "0010"},
	{"bit varying", "11", "1", ""}, {"date", "2026-01-31", "0044-03-15"}, {"time", "04:05:06.789012", "00:00"}, {"time(3)", "23:59:59.999", "01:02:03"},
	{"time(0)", "01:02:03", "00:00"}, {"timetz", "04:05:06.5+00", "00:00+00", "04:05:06-08:30"},
	{"timestamp", "2026-01-31 04:05:06.789012", "1900-01-01 00:00:00.5"}, {"timestamp(3)", "2026-01-31 04:05:06.789", "0099-01-01"},
	{"timestamptz", "2026-01-31 04:05:06.12+02", "2026-01-01 00:00+00"}, {"timestamptz(0)", "2026-01-31 04:05:06+00", "1960-01-01 00:00+00"},
	{"interval", "04:05:06.5", "-00:00:01", "1 year 2 mons -3 days 04:05:06.5"}, {"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"},
	{"json", `{"b":1,"a":0.10000000000000000001}`, "null"}, {"jsonb", `{"a": [1.0, "é"]}`, `"a"`}, {"xml", "<a>b</a>", "c"},
	{"inet", "192.168.0.1/24", "::1"}, {"cidr", "10.0.0.0/8", "::/0"}, {"macaddr", "08:00:2b:01:02:03", "00:00:00:00:00:00"},
	{"macaddr8", "08:00:2b:01:02:03:04:05", "00:00:00:00:00:00:00:00"}, {"point", "(1.5,-2)", "(0,0)"}, {"tsvector", "a:1 b:2", ""},
	{"int4range", "[1,5)", "empty"}, {"int8range", "(,5)", "empty"}, {"numrange", "[1.5,2.50]", "empty"}, {"daterange", "[2026-01-01,)", "empty"},
	{"tsrange", "[2026-01-01 01:02:03,2026-01-02)", "empty"}, {"tstzrange", "[2026-01-01 01:02:03+00,)", "empty"},
	{"mood", "ok", "so, so"}, {"positive", "5", "6"}, {"hstore", `"a\"b"=>"c\\d"`, "k=>NULL"}, {"ltree", "a.b", "c"}, {"citext", "Ab", ""},
	{"boolean[]", "{t,NULL}", "{}"}, {"smallint[]", "{1,2}", "{}"}, {"integer[]", "{1,NULL}", "{}"}, {"bigint[]", "{-9223372036854775808}", "{}"},
	{"oid[]", "{1}", "{}"}, {"real[]", "{1.5}", "{}"}, {"double precision[]", "{0.1}", "{}"}, {"numeric(6,2)[]", "{1.50,NULL}", "{}"},
	{"numeric[]", "{1.25}", "{}", "{1.50}"}, {"text[]", `{"a,b",NULL,"NULL"}`, "{}"}, {"varchar(4)[]", "{a}", "{}"}, {"character(3)[]", "{a}", "{}"},
	{"bytea[]", `{"\\x00ff"}`, "{}"}, {"date[]", "{2026-01-31}", "{}"}, {"time[]", "{04:05:06}", "{}"}, {"timetz[]", "{04:05:06+00}", "{}"},
	{"timestamp[]", `{"2026-01-31 04:05:06.789012"}`, "{}"}, {"timestamptz[]", `{"2026-01-31 04:05:06.12+00"}`, "{}"},
	{"uuid[]", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "{}"}, {"jsonb[]", `{"{\"a\": 1}"}`, "{}"}, {"inet[]", "{::1}", "{}"},
	{"int4range[]", `{"[1,5)"}`, "{}"}, {"mood[]", "{ok,sad}", "{}"}, {"ltree[]", "{a.b}", "{}"},
}

// sampleTables have a column for each sample.
var sampleTables = []string{"loose", "strict", "whole", "respelt"}

func postgresTables() string {
	script := string(must(os.ReadFile("testdata/postgres_tables.sql")))
	for _, table := range sampleTables {
		script += "CREATE TABLE " + table + " (id integer PRIMARY KEY"
		for _, sample := range postgresSamples {
			script += fmt.Sprintf(`, "%s" %s`, regexp.MustCompile(`\W`).ReplaceAllString(sample[0], "_"), sample[0])
			if table == "strict" {
				script += " NOT NULL"
			}
		}
		script += ");\n"
	}
	return script + "ALTER TABLE whole REPLICA IDENTITY FULL"
}

// postgresRows inserts rows whose ids follow base.
func postgresRows(base int) (script string) {
	insert := func(table string, n int) {
		script += fmt.Sprintf("INSERT INTO %s VALUES (%d", table, base+n)
		for _, sample := range postgresSamples {
			if n == 3 && sample[n] == "" && sample[0] != "bit varying" {
				script += ", NULL"
			} else {
				script += ", '" + sample[n] + "'"
			}
		}
		script += ");\n"
	}
	for _, table := range sampleTables[:3] {
		insert(table, 1)
		insert(table, 2)
	}
	insert("respelt", 3)
	return script + strings.ReplaceAll(string(must(os.ReadFile("testdata/postgres_rows.sql"))), ":base", fmt.Sprint(base))
}

// postgresRig is a database that the real connector and millrace both follow.
type postgresRig struct {
	*testserver.Postgres
	db, state string
	kafka     *testserver.Kafka
}

// The PostgreSQL connectors, and millrace's tasks of the same names.
const (
	postgresStock = "pg"
	postgresBare  = "pgbare"
)

func newPostgresRig(t *testing.T, kafka *testserver.Kafka) *postgresRig {
	r := &postgresRig{Postgres: testserver.SharedPostgres(t), state: t.TempDir(), kafka: kafka}
	r.db = r.NewDatabase(t)
	r.Exec(t, r.db, postgresTables()+";"+postgresRows(0))
	return r
}

func (r *postgresRig) connectors() map[string]testserver.Properties {
	connectors := map[string]testserver.Properties{}
	for name, schemas := range map[string]string{postgresStock: "true", postgresBare: "false"} {
		connectors[name] = r.DebeziumConnector(r.db, testserver.Properties{
			"skipped.operations": "none", "key.converter": converter, "key.converter.schemas.enable": schemas,
			"value.converter": converter, "value.converter.schemas.enable": schemas, "value.converter.replace.null.with.default": "false",
		})
	}
	return connectors
}

func (r *postgresRig) run(t *testing.T, name, from, to string, settings ...string) {
	t.Helper()
	program := must(testserver.Program()) // this may build it, which is no part of the run's time
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	args := []string{"run", "--name", name, "--from", from, "--to", to, "--state", r.state, "--until", "caught-up"}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		t.Fatalf("task %s: %v\n%s", name, err, output[max(0, len(output)-1500):])
	}
}

func ownTopic(name string) string { return name + "-millrace" }

// play returns the messages of the real connectors and of millrace, by topic.
func (r *postgresRig) play(t *testing.T, connect *testserver.JVM) map[string][]message.Message {
	produce := func() {
		for _, name := range []string{postgresStock, postgresBare} {
			r.run(t, name, r.URL(r.db), r.kafka.URL(ownTopic(name)), "sink.partitions=1", fmt.Sprint("sink.schemas=", name == postgresStock),
				"sink.onLossyValue=convert") // to compare an interval's months too
		}
	}
	produce()
	h := &history{real: map[string][]message.Message{}}
	consumer := newConsumer(t, r.kafka, postgresStock, postgresBare, ownTopic(postgresStock), ownTopic(postgresBare))
	h.await(t, connect, consumer, 2, `"snapshot":"last"`)
	r.Exec(t, r.db, postgresRows(100))
	r.Exec(t, r.db, string(must(os.ReadFile("testdata/postgres_changes.sql"))))
	r.Exec(t, r.db, fmt.Sprintf("INSERT INTO no_key VALUES (%d, 'last')", lastChange))
	produce()
	h.await(t, connect, consumer, 4, fmt.Sprintf(`"id":%d,`, lastChange))
	return h.real
}

func (r *postgresRig) test(t *testing.T, connect *testserver.JVM) {
	topics := r.play(t, connect)
	for _, name := range []string{postgresStock, postgresBare} {
		t.Run("writes as "+name, func(t *testing.T) { comparePostgres(t, topics[name], topics[ownTopic(name)], name == postgresBare) })
		t.Run("reads its own as "+name, func(t *testing.T) { r.expectCopy(t, ownTopic(name), "") })
	}
	t.Run("reads "+postgresStock, func(t *testing.T) { r.expectCopy(t, postgresStock, "respelt") })
}

// expectCopy reads a topic into tables like the source's, and compares the text of every value.
func (r *postgresRig) expectCopy(t *testing.T, topic, exceptTable string) {
	sink := r.NewDatabase(t)
	r.Exec(t, sink, postgresTables())
	settings := []string{"source.format=debezium"}
	if exceptTable != "" {
		settings = append(settings, "source.exclude="+exceptTable)
	}
	r.run(t, "read-"+topic, r.kafka.URL(topic), r.URL(sink), settings...)
	const columns = `SELECT table_name, string_agg(format('%L || %I::text', column_name || ': ', column_name), ', ')
		FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1`
	for _, table := range r.Rows(t, r.db, columns) {
		query := fmt.Sprintf("SELECT %s FROM %s ORDER BY id", table[1], table[0])
		want, got := slices.Concat(r.Rows(t, r.db, query)...), slices.Concat(r.Rows(t, sink, query)...)
		switch {
		case table[0] == exceptTable:
		case len(got) != len(want) || len(want) == 0:
			t.Errorf("%s has %d values, want %d", table[0], len(got), len(want))
		default:
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("%s has %.80q, want %.80q", table[0], got[i], want[i])
				}
			}
		}
	}
}

// postgresUnlike adds to unlike what depends on when each reader began. comparePlaces checks it in a streamed change.
var postgresUnlike = regexp.MustCompile(`^value\.(payload\.)?source\.(sequence|lsn|txId)$`)

var postgresCorrections = []correction{
	{`"snapshot":"(first|last)\w*"`, `"snapshot":"true"`, "an import in parallel chunks has no first or last row"},
	{`"snapshot":null`, `"snapshot":"false"`, "Debezium leaves it to the converter to fill in that default"},
	{`"default":0,("field":"serial")`, `$1`, "Debezium makes up a default for a column whose default is a function"},
	{`("items":\{"type":"string","optional":)false(,"name":"io.debezium.data.Enum")`, `${1}true$2`, "its arrays of enums cannot hold NULL"},
}

func comparePostgres(t *testing.T, sent, written []message.Message, bare bool) {
	theirs, ours := byTable(correct(t, sent, postgresCorrections, bare)), byTable(written)
	if len(theirs) != len(ours) || len(ours) < 9 {
		t.Fatalf("Debezium sent %d tables, and millrace %d", len(theirs), len(ours))
	}
	delete(theirs, "toasted") // millrace sends the values for which Debezium has a placeholder
	for table, messages := range theirs {
		if len(messages) != len(ours[table]) {
			t.Errorf("%s: Debezium sent %d messages, and millrace %d", table, len(messages), len(ours[table]))
			continue
		}
		for i, m := range messages {
			compareFields(t, fmt.Sprintf("%s, message %d", table, i), m, ours[table][i], postgresUnlike)
			comparePlaces(t, m, ours[table][i])
		}
	}
}

func comparePlaces(t *testing.T, theirs, ours message.Message) {
	want, got := payloadOf(theirs).Get("source"), payloadOf(ours).Get("source")
	if op := payloadOf(theirs).Get("op").Str; op == "r" || op == "" || op == "t" {
		return
	}
	for _, name := range []string{"lsn", "txId", "ts_us"} {
		if want.Get(name).Raw != got.Get(name).Raw {
			t.Errorf("Debezium has the %s %s, and millrace %s", name, want.Get(name), got.Get(name))
		}
	}
	sequence := regexp.MustCompile(`^\["\d+",("\d+")\]$`)
	if own := sequence.FindSubmatch([]byte(got.Get("sequence").Str)); own == nil || !bytes.HasSuffix([]byte(want.Get("sequence").Str), append(own[1], ']')) {
		t.Errorf("Debezium has the sequence %s, and millrace %s", want.Get("sequence"), got.Get("sequence"))
	}
}
