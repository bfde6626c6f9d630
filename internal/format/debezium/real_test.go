package debezium

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

// unlike lists what is not compared: clocks, the producer's identity, and what a change does not carry.
// The commit time and the position have checks of their own.
var unlike = regexp.MustCompile(`^(value\.(payload\.)?(ts_.s|source\.(version|thread|pos|ts_.s))|__debezium\.context\.runId)$`)

const (
	inSchema  = `"default":`
	converter = "org.apache.kafka.connect.json.JsonConverter"
)

// correction turns one of the real connector's own faults into what millrace sends.
type correction struct{ real, ours, why string }

var corrections = []correction{
	{`"snapshot":"(first|last)\w*"`, `"snapshot":"true"`, "an import in parallel chunks has no first or last row"},
	{`"snapshot":null`, `"snapshot":"false"`, "Debezium leaves it to the converter to fill in that default"},
	{inSchema + `"2001-02-03T04:05:06((\.5\d*)?Z)"`, inSchema + `"2001-02-02T20:05:06$1"`, "Debezium reads a TIMESTAMP's default in the JVM's zone"},
	{`"e":"a\\\\,b"`, `"e":"a,b"`, "from the log, Debezium escapes a comma in an ENUM's label"},
	{`"dt4":-12218860799999900`, `"dt4":-12219724799999900`, "its snapshot moves the ten days that October 1582 lacked"},
	{`"dt6":978307200000000`, `"dt6":null`, "its snapshot reads the year 0000 as 2001, and its stream as a zero date"},
}

func TestAgainstTheRealConnector(t *testing.T) {
	connectors := map[string]testserver.Properties{
		"stock": {},
		"bare": {
			"key.converter": converter, "key.converter.schemas.enable": "false",
			"value.converter": converter, "value.converter.schemas.enable": "false",
		},
		"typed": {
			"column.propagate.source.type": ".*", "bigint.unsigned.handling.mode": "precise", "decimal.handling.mode": "string",
			"heartbeat.interval.ms": "100", "provide.transaction.metadata": "true",
		},
		"iso":     {"time.precision.mode": "isostring", "decimal.handling.mode": "string"},
		"connect": {"time.precision.mode": "connect", "decimal.handling.mode": "double"},
		"nanos":   {"time.precision.mode": "nanoseconds"},
	}
	for _, properties := range connectors {
		properties["skipped.operations"] = "none"
		// By default, the converter writes a column's default in the place of NULL.
		properties["value.converter"], properties["value.converter.replace.null.with.default"] = converter, "false"
		if properties["time.precision.mode"] != "" {
			properties["event.converting.failure.handling.mode"] = "skip"
		}
	}
	kafka := testserver.StartKafka(t)
	mysql, postgres := newMySQLRig(t), newPostgresRig(t, kafka)
	all := postgres.connectors()
	for name, properties := range connectors {
		all[name] = mysql.DebeziumConnector(mysql.db, properties)
	}
	connect := testserver.StartDebezium(t, kafka.Addr(), all)
	t.Run("postgres", func(t *testing.T) { postgres.test(t, connect) })
	h := mysql.play(t, connect, kafka, slices.Collect(maps.Keys(connectors)))
	for _, name := range []string{"stock", "bare"} {
		f := New(format.Options{Name: name, NoSchemas: name == "bare"})
		t.Run("writes as "+name, func(t *testing.T) { compareMessages(t, h, f, h.real[name]) })
		t.Run("reads its own as "+name, func(t *testing.T) {
			for _, s := range h.steps {
				checkRead(t, f, s, &s.encode(f)[0], func(record.Row, int, error) bool { return false })
			}
		})
	}
	for name := range connectors {
		t.Run("reads "+name, func(t *testing.T) { readReal(t, h, name) })
	}
	t.Run("declares the source's types", func(t *testing.T) { compareDeclared(t, h) })
}

func (s step) encode(f format.Format) []message.Message {
	var out format.Buffer
	switch encoder := f.Encoder(s.Table); {
	case s.imported:
		encoder.Imported(&out, s.After, s.Origin)
	case s.Op == 0:
		encoder.Truncate(&out, s.Origin)
	default:
		encoder.Change(&out, &s.Change)
	}
	return out.Messages
}

func payloadOf(m message.Message) gjson.Result {
	if payload := gjson.GetBytes(m.Value, "payload"); payload.Exists() {
		return payload
	}
	return gjson.ParseBytes(m.Value)
}

// byTable sorts out the changes and tombstones of a topic. Two readers may import tables in different orders.
func byTable(messages []message.Message) map[string][]message.Message {
	tables, table := map[string][]message.Message{}, ""
	for _, m := range messages {
		if payload := payloadOf(m); payload.Get("op").Exists() {
			table = payload.Get("source.table").Str
		} else if m.Value != nil {
			continue
		}
		tables[table] = append(tables[table], m)
	}
	return tables
}

// correct applies the corrections. Each must occur, unless it is about a schema and the messages are bare.
func correct(t *testing.T, sent []message.Message, corrections []correction, bare bool) []message.Message {
	sent = slices.Clone(sent)
	for _, c := range corrections {
		pattern, found := regexp.MustCompile(c.real), false
		for i, m := range sent {
			if pattern.Match(m.Value) {
				sent[i].Value, found = pattern.ReplaceAll(m.Value, []byte(c.ours)), true
			}
		}
		if ofSchema := strings.HasPrefix(c.real, inSchema) || strings.Contains(c.real, `"optional"`); !found && (!bare || !ofSchema) {
			t.Errorf("it is no longer so that %s", c.why)
		}
	}
	return sent
}

// compareFields compares two messages in all but the values that unlike or alsoUnlike name.
func compareFields(t *testing.T, where string, theirs, ours message.Message, alsoUnlike *regexp.Regexp) {
	want, got := flatten(theirs), flatten(ours)
	for n := range min(len(want), len(got)) {
		path := want[n].path
		if path != got[n].path || want[n].value != got[n].value && !unlike.MatchString(path) && !alsoUnlike.MatchString(path) {
			t.Errorf("%s: Debezium has %.200v, and millrace %.200v", where, want[n], got[n])
		}
		if path != got[n].path {
			break
		}
	}
	if len(want) != len(got) {
		t.Errorf("%s: Debezium has %d fields, and millrace %d", where, len(want), len(got))
	}
	if !bytes.Equal(theirs.Key, ours.Key) {
		t.Errorf("%s: the keys would hash differently:\n%s\n%s", where, theirs.Key, ours.Key)
	}
}

func compareMessages(t *testing.T, h *history, f format.Format, sent []message.Message) {
	sent = correct(t, sent, corrections, f.(*debezium).options.NoSchemas)
	var written []message.Message
	for _, s := range h.steps {
		written = append(written, s.encode(f)...)
	}
	theirs, ours := byTable(sent), byTable(written)
	if len(theirs) != len(ours) || len(ours) < 9 {
		t.Fatalf("Debezium sent %d tables, and millrace %d", len(theirs), len(ours))
	}
	for table, messages := range theirs {
		if len(messages) != len(ours[table]) {
			t.Fatalf("%s: Debezium sent %d messages, and millrace %d", table, len(messages), len(ours[table]))
		}
		for i, m := range messages {
			compareFields(t, fmt.Sprintf("%s, message %d", table, i), m, ours[table][i], unlike)
			if i > 0 {
				compareSources(t, messages[i-1], m, ours[table][i-1], ours[table][i])
			}
		}
	}
}

// compareSources checks that a streamed change has Debezium's commit time, and that positions sort alike.
func compareSources(t *testing.T, theirLast, theirs, ourLast, ours message.Message) {
	number := func(m message.Message, name string) int64 { return payloadOf(m).Get("source." + name).Int() }
	if op := payloadOf(theirs).Get("op").Str; op == "r" || op == "" {
		return
	}
	if gap := number(theirs, "ts_us") - number(ours, "ts_us"); gap != 0 && payloadOf(theirs).Get("op").Str != "t" {
		t.Errorf("the commit times are %d µs apart", gap)
	}
	if (number(theirs, "pos") > number(theirLast, "pos")) != (number(ours, "pos") > number(ourLast, "pos")) ||
		number(ours, "pos") < number(ourLast, "pos") || number(ours, "pos") > number(theirs, "pos") {
		t.Errorf("Debezium went from %d to %d, and millrace from %d to %d",
			number(theirLast, "pos"), number(theirs, "pos"), number(ourLast, "pos"), number(ours, "pos"))
	}
}

type leaf struct {
	path  string
	value any
}

// flatten lists a message's fields in order. Only the spelling of escapes and of fractions is lost.
func flatten(m message.Message) (leaves []leaf) {
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		switch {
		case value.Type == gjson.JSON:
			leaves = append(leaves, leaf{path, value.Raw[:1]})
			value.ForEach(func(name, member gjson.Result) bool { walk(path+"."+name.String(), member); return true })
		case value.Type == gjson.String:
			leaves = append(leaves, leaf{path, `"` + value.Str})
		case value.Type == gjson.Number && strings.ContainsAny(value.Raw, ".eE"):
			leaves = append(leaves, leaf{path, value.Num})
		case !strings.HasSuffix(path, "source.row") || payloadOf(m).Get("op").Str != "t": // there, a leftover of the last change
			leaves = append(leaves, leaf{path, value.Raw})
		}
	}
	walk("key", gjson.ParseBytes(m.Key))
	walk("value", gjson.ParseBytes(m.Value))
	for _, header := range m.Headers {
		if !strings.HasPrefix(header.Key, "millrace-") {
			leaves = append(leaves, leaf{header.Key, string(header.Value)})
		}
	}
	return leaves
}
