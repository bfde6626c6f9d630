package formattest

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/test/fuzztest"
)

// Case is a message of another producer.
type Case struct {
	Name, Key string
	// Value is empty for a tombstone.
	Value string
	// Types gives the type to read a column as. The others are read as declared, or as inferred.
	Types map[string]string
	// Want describes the events, as in `update shop.t [id] {id=1} {id=2}`, or is "error: " and a part of the error.
	Want string
}

// Reads checks what a format makes of each message.
func Reads(t *testing.T, f format.Format, cases []Case) {
	all, r := samples(), rand.New(rand.NewPCG(1, 2))
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			got, err := c.read(f)
			if part, fails := strings.CutPrefix(c.Want, "error: "); fails != (err != nil) || fails && !strings.Contains(err.Error(), part) || !fails && got != c.Want {
				t.Errorf("got  %s, %v\nwant %s", got, err, c.Want)
			}
			// Damaged copies of these messages reach code that the fuzz target's seeds, which are the format's own messages,
			// do not.
			for range 40 {
				damaged := fuzztest.Mutate(r, []byte(c.Value), []byte(cases[r.IntN(len(cases))].Value))
				exercise(t, f, all, &message.Message{Key: []byte(c.Key), Value: damaged})
			}
		})
	}
}

func (c *Case) read(f format.Format) (string, error) {
	var m message.Message
	if c.Key != "" {
		m.Key = []byte(c.Key)
	}
	if c.Value != "" {
		m.Value = []byte(c.Value)
	}
	events, err := f.Decode(nil, &m)
	var lines []string
	for _, event := range events {
		line := fmt.Sprint([]string{"truncate", "insert", "update", "delete"}[event.Op], " ", event.Table, " ", event.Key)
		for _, image := range [][]format.Field{event.Before, event.After} {
			var values []string
			for _, field := range image {
				column, _ := format.Infer(&field)
				if mysqlType, given := c.Types[field.Name]; given {
					column = Column(field.Name, mysqlType)
				} else if field.Declared != nil {
					column = *field.Declared
				}
				value, err := f.Value(&field, &column)
				if err != nil {
					return "", err
				}
				values = append(values, field.Name+"="+value.String())
			}
			if image != nil {
				line += " {" + strings.Join(values, " ") + "}"
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; "), err
}

// The members that say when a message was made: in milliseconds, and as text.
var (
	clockFields = regexp.MustCompile(`("ts"|"systemTime"|},"ts_ms"):\d{13}\b`)
	postTime    = regexp.MustCompile(`"posttime":"[^"]*"`)
)

// Example returns the key and the value of Update's message, with the time of writing fixed.
func Example(f format.Format) (key, value string) {
	var out format.Buffer
	f.Encoder(Orders()).Change(&out, Update())
	value = clockFields.ReplaceAllString(string(out.Messages[0].Value), "$1:1767225600120")
	return string(out.Messages[0].Key), postTime.ReplaceAllString(value, `"posttime":"2026-01-01T00:00:00"`)
}

// Spells checks how a format writes a value of a type, which is given as MySQL prints it.
func Spells(t *testing.T, f format.Format, mysqlType, text, want string) {
	t.Helper()
	column := Column("v", mysqlType)
	value, err := format.FromText(text, &column)
	if err != nil {
		t.Fatal(err)
	}
	var out format.Buffer
	f.Encoder(tableOf("t", []record.Column{column})).Imported(&out, record.Row{value}, Origin)
	if got := string(out.Messages[0].Value); !strings.Contains(got, `{"v":`+want+`}`) {
		t.Errorf("%s %q: got %s, want the value %s", mysqlType, text, got, want)
	}
}
