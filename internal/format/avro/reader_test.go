package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
	"millrace/internal/test/fuzztest"
)

func holding(fieldType string) string {
	return `{"type":"record","name":"Row","fields":[{"name":"v","type":` + fieldType + `}]}`
}

func TestBodies(t *testing.T) {
	r := newRig(t, false)
	many := string(binary.AppendVarint(nil, 1<<40))
	for _, c := range []struct{ schema, body, want string }{
		{holding(`{"type":"array","items":"int"}`), "\x03\x04\x02\x04\x02\x06\x00", `{"v":[1,2,3]}`},
		{holding(`{"type":"map","values":["null","int","string"]}`), "\x04\x02a\x02\x02\x02b\x00\x00", `{"v":{"a":{"int":1},"b":null}}`},
		{holding(`{"type":"bytes","logicalType":"big-decimal"}`), "\x06\x02\x7b\x04", `{"v":{"value":"ew==","scale":2}}`},
		{holding(`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`), "\x01\x00\x00\x00\x02\x00\x00\x00\xdc\x05\x00\x00", `"P1M2DT1.500S"`},
		{holding(`["null","Row"]`), "\x02\x00", `{"v":{"v":null}}`},
		{`["null",` + holding(`"int"`) + `]`, "\x02\x0e", `"payload":{"v":7}`},
		{holding(`["null","Row"]`), strings.Repeat("\x02", 200), "nested deeper than the limit of 128"},
		{holding(`{"type":"array","items":"null"}`), many + "\x00", "more bytes than the limit"},
		{holding(`"string"`), many, "ends before"},
		{holding(`"string"`), "\x02\xff", "not UTF-8"},
		{holding(`"int"`), many, "32 bits"},
		{holding(`"int"`), "\x02\x02", "1 bytes more"},
		{holding(`["null","int"]`), "\x04", "index 2"},
	} {
		m := message.Message{Value: r.framed(sr.Schema{Schema: c.schema}, c.body)}
		err := r.read(&m)
		got := string(m.Value)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.20q in %s gives %s, want %s", c.body, c.schema, got, c.want)
		}
	}
}

func TestOtherKeysAndSchemaTypes(t *testing.T) {
	r := newRig(t, false)
	value := r.framed(sr.Schema{Schema: `{"type":"object"}`, Type: sr.TypeJSON}, `{"id":7}`)
	for key, want := range map[string]string{
		"order-7": "order-7", `{"id":7}`: `{"id":7}`, "\x00\x00\x00\x00\x00\x00\x00\x07": "\x00\x00\x00\x00\x00\x00\x00\x07",
		string(r.framed(sr.Schema{Schema: `"string"`}, "\x02a")): `"a"`,
	} {
		m := message.Message{Key: []byte(key), Value: value}
		if err := r.read(&m); err != nil || string(m.Key) != want || string(m.Value) != `{"id":7}` {
			t.Errorf("the key %q gives %q, %s, %v", key, m.Key, m.Value, err)
		}
	}
	protobuf := r.framed(sr.Schema{Schema: `syntax = "proto3"; message M {}`, Type: sr.TypeProtobuf}, "\x00")
	if err := r.read(&message.Message{Value: protobuf}); err == nil || !strings.Contains(err.Error(), "Protobuf") {
		t.Errorf("Protobuf gives %v", err)
	}
	for _, m := range []message.Message{{Value: value}, {Key: value}} {
		if err := NewReader(nil, "orders", "").Read(&m); err == nil || !strings.Contains(err.Error(), "set source.registry") {
			t.Errorf("a frame with no registry gives %v", err)
		}
	}
}

func TestABinaryKeyIsNoFrame(t *testing.T) {
	r := newRig(t, false)
	register := func(subject, schema string) []byte {
		id, _, err := r.mock.RegisterSchema(subject, sr.Schema{Schema: schema})
		r.must(err)
		return appendFrame(nil, id)
	}
	row, foreign := register("orders-value", holding(`"int"`)), register("users-key", `"long"`)
	long := func(frame []byte) string { return string(frame) + "\x80\x80\x01" } // The body fits both schemas.
	unknown := string(binary.BigEndian.AppendUint64(nil, 1767225600000))
	asLong := func(frame []byte) int64 { return int64(binary.BigEndian.Uint64([]byte(long(frame)))) }
	item := register("items-key", `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`)
	pairs := register("items-value", `{"type":"record","name":"Pair","fields":[{"name":"id","type":"long"},{"name":"n","type":"long"}]}`)
	pair := func(id, n int64) string {
		return string(pairs) + string(binary.AppendVarint(binary.AppendVarint(nil, id), n))
	}
	const asked = "source.keyEncoding"
	for _, c := range []struct{ topic, encoding, key, value, want string }{
		{"orders", "", unknown, "", unknown},
		{"orders", "", "\x00123456789abcdef", "", "\x00123456789abcdef"},
		{"orders", "", string(foreign) + "\x02\x02\x02", "", string(foreign) + "\x02\x02\x02"},
		{"orders", "", long(row), long(row), asked},
		{"orders", "", long(foreign), "", asked},
		{"orders", PlainKeys, long(foreign), "", long(foreign)},
		{"users", "", long(foreign), "", "8192"},
		{"users", "", long(foreign), fmt.Sprintf(`{"id":%d}`, asLong(foreign)), long(foreign)},
		{"users", "", long(foreign), fmt.Sprintf(`{"op":"d","before":{"id":"%d"}}`, asLong(foreign)), long(foreign)},
		{"users", "", long(foreign), `{"id":8192}`, "8192"},
		{"users", "", long(foreign), `{"v":1}`, asked},
		{"users", "", long(foreign), "not JSON", asked},
		{"users", "", long(foreign), pair(1, 2), "8192"},
		{"users", "", long(foreign), pair(1, asLong(foreign)*1000), "8192"},
		{"users", "", long(foreign), pair(8192, asLong(foreign)), "8192"},
		{"users", "", long(foreign), pair(asLong(foreign), 1), asked},
		{"items", "", long(item), pair(asLong(item), 8192), long(item)},
		{"items", "", long(item), pair(8192, asLong(item)), `{"id":8192}`},
		{"items", "", long(item), pair(1, 2), `{"id":8192}`},
		{"items", "", long(item), "", `{"id":8192}`},
		{"users", "", long(row), "", asked},
		{"users", PlainKeys, unknown, "", unknown},
		{"mirror.users", "", string(foreign) + "\x0e", "", "7"},
		{"mirror.users", "", long(foreign), "", asked},
		{"mirror.users", FramedKeys, long(foreign), "", "8192"},
		{"mirror.users", "", unknown, "", asked},
		{"mirror.users", "", unknown, long(row), unknown},
	} {
		r.reader = NewReader(r.client, c.topic, c.encoding)
		m := message.Message{Key: []byte(c.key), Value: []byte(c.value)}
		err := r.read(&m)
		if m.Unframed && m.Key[0] == '{' {
			m.Key = []byte(payloadOf(m.Key).Raw)
		}
		if err == nil && string(m.Key) != c.want || err != nil && (c.want != asked || !strings.Contains(err.Error(), asked)) {
			t.Errorf("%+q gives %q, %v", c, m.Key, err)
		}
	}
	err := NewReader(r.client, "users", "").Fetch(t.Context(), &message.Message{Key: []byte(unknown)})
	if !errors.Is(err, registry.ErrAwaited) || !strings.Contains(err.Error(), asked) {
		t.Errorf("an unknown id in a topic with framed keys gives %v", err)
	}
}

func TestReferences(t *testing.T) {
	r := newRig(t, false)
	r.framed(sr.Schema{Schema: `{"type":"enum","name":"Unit","namespace":"base","symbols":["EUR","USD"]}`}, "")
	unit := sr.SchemaReference{Name: "base.Unit", Subject: "subject1", Version: 1}
	r.framed(sr.Schema{
		Schema:     `{"type":"record","name":"Money","namespace":"base","fields":[{"name":"unit","type":"Unit"}]}`,
		References: []sr.SchemaReference{unit},
	}, "")
	m := message.Message{Value: r.framed(sr.Schema{
		Schema:     `{"type":"record","name":"my-shop.Order","fields":[{"name":"price","type":"base.Money"},{"name":"unit","type":"base.Unit"}]}`,
		References: []sr.SchemaReference{{Name: "base.Money", Subject: "subject2", Version: 1}, unit},
	}, "\x02\x00")}
	r.must(r.read(&m))
	if got := jsonscan.Of(string(m.Value)).Get("payload").Raw; got != `{"price":{"unit":"USD"},"unit":"EUR"}` {
		t.Errorf("got %s", m.Value)
	}
}

// FuzzRead takes a schema and a body, a line each.
func FuzzRead(f *testing.F) {
	r, out := newRig(f, false), format.Buffer{}
	r.Encoder(formattest.Orders()).Change(&out, formattest.Update())
	envelope, _ := r.mock.GetSchema("topic1-value", 1)
	seeds := []string{
		envelope.Schema.Schema + "\n" + string(out.Messages[0].Value[frameBytes:]),
		holding(`{"type":"map","values":["null","Row","double",{"type":"array","items":"bytes"}]}`) + "\n\x02\x02a\x06\x02\x02b\x00\x00",
		holding(`{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":1}`) + "\n\x01\x02",
	}
	fuzztest.Run(f, seeds, func(t *testing.T, input string) {
		schema, body, _ := strings.Cut(input, "\n")
		text, err := newReadPlan(registry.Schema{Texts: []string{schema}}).read([]byte(body))
		if err != nil || text == nil {
			return
		}
		if !json.Valid(text) {
			t.Fatalf("gave what is not JSON: %.2000s", text)
		}
		_, _ = r.Format.Decode(nil, &message.Message{Value: text})
	})
}
