package formattest

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/fuzztest"
)

// longestError keeps a message's content out of logs.
const longestError = 400

// seeds returns the messages of a change for each type, and of a truncate.
func seeds(f format.Format) []message.Message {
	var out format.Buffer
	for _, sample := range samples() {
		sample.column.Name = "v"
		table := tableOf("t", []record.Column{Column("id", "int"), sample.column}, "id")
		f.Encoder(table).Change(&out, &record.Change{
			Table: table, Op: record.Update, Origin: Origin,
			Before: record.Row{record.Int(1), sample.edges[len(sample.edges)-1]}, After: record.Row{record.Int(1), sample.edges[0]},
		})
	}
	f.Encoder(Orders()).Truncate(&out, Origin)
	return slices.DeleteFunc(out.Messages, func(m message.Message) bool { return m.Value == nil || len(m.Value) > 8000 })
}

// exercise reads any message into every type. Whatever comes out must be a value that converts to itself.
func exercise(t *testing.T, f format.Format, all []sample, m *message.Message) {
	events, err := f.Decode(nil, m)
	if err != nil {
		if len(events) > 0 || len(err.Error()) > longestError {
			t.Fatalf("%q gave %d events and the error %q", m.Value, len(events), err)
		}
		return
	}
	for _, event := range events {
		for _, field := range slices.Concat(event.Before, event.After) {
			format.Infer(&field)
			for i := range all {
				column := &all[i].column
				value, err := f.Value(&field, column)
				if err != nil && len(err.Error()) > longestError || err == nil && !value.Known() {
					t.Fatalf("%s as %s gave %v, %v", field.JSON, column.Native, value, err)
				}
				if err != nil || field.Exact.Known() || value.Kind() == record.KindFloat {
					continue
				}
				if again, err := format.Recast(value, column, column); err != nil || again != value {
					t.Fatalf("%s as %s gave %v, which is not canonical: %v, %v", field.JSON, column.Native, value, again, err)
				}
			}
		}
	}
}

// reuse checks that decoding into the events of an earlier message gives the same result as decoding afresh.
func (s suite) reuse(t *testing.T) {
	var out format.Buffer
	update := Update()
	encoder := s.Encoder(update.Table)
	for range 10 {
		encoder.Change(&out, update)
		encoder.Change(&out, &record.Change{Table: update.Table, Op: record.Insert, After: update.After, Origin: Origin})
		encoder.Change(&out, &record.Change{Table: update.Table, Op: record.Delete, Before: update.Before, Origin: Origin})
	}
	messages, r := append(seeds(s.Format), out.Messages...), rand.New(rand.NewPCG(1, 2))
	var used []format.Event
	for range 500 {
		m := &messages[r.IntN(len(messages))]
		want, wantErr := s.Decode(nil, m)
		var err error
		if used, err = s.Decode(used[:0], m); err != nil || wantErr != nil || len(used)+len(want) > 0 && !reflect.DeepEqual(used, want) {
			t.Fatalf("%s gave %+v, %v; want %+v, %v", m.Value, used, err, want, wantErr)
		}
	}
}

func (s suite) damage(t *testing.T) {
	var out format.Buffer
	s.Encoder(Orders()).Change(&out, Update())
	whole := out.Messages[0]
	for end := 1; end < len(whole.Value); end++ {
		if events, err := s.Decode(nil, &message.Message{Key: whole.Key, Value: whole.Value[:end]}); err == nil {
			t.Fatalf("%s gave %+v", whole.Value[:end], events)
		}
	}
	for _, text := range []string{"plain text", "12", `"a"`, "[1]", "{}", "\xff\xfe", "{\"a\":\"\xff\"}", string(whole.Value) + "x"} {
		if events, err := s.Decode(nil, &message.Message{Value: []byte(text)}); err == nil {
			t.Errorf("%q gave %+v", text, events)
		}
	}
	for _, header := range []string{"", "x", `{"version":2,"values":[]}`, `{"version":1,"values":[{"image":"x"}]}`} {
		whole.Headers = []message.Header{{Key: message.HeaderExact, Value: []byte(header)}}
		if _, err := s.Decode(nil, &whole); err == nil || !strings.Contains(err.Error(), message.HeaderExact) {
			t.Errorf("the header %q gave %v", header, err)
		}
	}
}

func (s suite) limits(t *testing.T) {
	var out format.Buffer
	change := Update()
	change.After[3] = record.String("MARK")
	s.Encoder(change.Table).Change(&out, change)
	var wide strings.Builder
	for i := range format.MaxColumns {
		wide.WriteString(`,"c` + strconv.Itoa(i) + `":1`)
	}
	for want, value := range map[string]string{
		"nested more than 128":   strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6),
		"the limit is 67108864":  `"` + strings.Repeat("x", format.MaxMessageBytes) + `"`,
		"more than 4096 columns": "1" + wide.String(),
		`the column "id" twice`:  `1,"id":8,"id":9`,
	} {
		body := bytes.Replace(out.Messages[0].Value, []byte(`"MARK"`), []byte(value), 1)
		if _, err := s.Decode(nil, &message.Message{Value: body}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// Fuzz is the body of a format's fuzz target. An input is a value, a key and the header of exact values, a line each.
func Fuzz(fuzz *testing.F, f format.Format) {
	var inputs [][]byte
	for _, m := range seeds(f) {
		inputs = append(inputs, bytes.Join([][]byte{m.Value, m.Key, m.Header(message.HeaderExact)}, []byte("\n")))
	}
	all := samples()
	fuzztest.Run(fuzz, inputs, func(t *testing.T, input []byte) {
		value, rest, _ := bytes.Cut(input, []byte("\n"))
		key, exact, _ := bytes.Cut(rest, []byte("\n"))
		m := message.Message{Key: key, Value: value}
		if len(exact) > 0 {
			m.Headers = []message.Header{{Key: message.HeaderExact, Value: exact}}
		}
		exercise(t, f, all, &m)
	})
}
