package formattest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/format/message"
)

// layout rewrites JSON, as a tool between producer and reader might.
type layout struct {
	random *rand.Rand // shuffles members, unless it is nil
	name   func(string) string
	gap    string
	// leaveOut counts down with each member, and the member at which it reaches 0 is left out. gone is that member's name.
	leaveOut int
	gone     string
}

func (l *layout) write(v jsonscan.Value) string {
	var items []string
	for element := range v.Elements() {
		items = append(items, l.write(element))
	}
	for name, value := range v.Members() {
		l.leaveOut--
		if l.leaveOut == 0 {
			l.gone = name
			continue
		}
		items = append(items, l.name(name)+l.gap+":"+l.gap+l.write(value))
	}
	if !v.IsObject() && !v.IsArray() {
		return v.Raw
	}
	if v.IsObject() && l.random != nil {
		l.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	return v.Raw[:1] + l.gap + strings.Join(items, ","+l.gap) + l.gap + v.Raw[len(v.Raw)-1:]
}

func escapeAll(name string) string {
	var text strings.Builder
	for _, r := range name {
		fmt.Fprintf(&text, `\u%04x`, r)
	}
	return `"` + text.String() + `"`
}

// reading returns all that a message of Orders says, by the name of each part.
func (s suite) reading(m *message.Message) (map[string]string, error) {
	events, err := s.Decode(nil, m)
	if err != nil || len(events) != 1 {
		return nil, err
	}
	e, table := events[0], Orders()
	parts := map[string]string{"op": fmt.Sprint(e.Op), "db": e.Table.DB, "table": e.Table.Name, "key": strings.Join(e.Key, ",")}
	for image, fields := range map[string][]format.Field{"before.": e.Before, "after.": e.After} {
		for _, field := range fields {
			value, err := s.Value(&field, &table.Columns[table.ColumnIndex(field.Name)])
			if err != nil {
				return nil, err
			}
			parts[image+field.Name] = value.String()
		}
	}
	return parts, nil
}

func (s suite) update(t *testing.T) (message.Message, map[string]string) {
	var out format.Buffer
	s.Encoder(Orders()).Change(&out, Update())
	want, err := s.reading(&out.Messages[0])
	if err != nil || want["after.total"] != `"12.50"` {
		t.Fatalf("got %v, %v", want, err)
	}
	return out.Messages[0], want
}

// layouts checks that member order, white space, escapes and a byte-order mark make no difference.
func (s suite) layouts(t *testing.T) {
	m, want := s.update(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		l := layout{
			random: random, name: []func(string) string{format.Quote, escapeAll}[random.IntN(2)], gap: []string{"", " ", "\r\n\t"}[random.IntN(3)],
		}
		mark := []string{"", "\ufeff", " "}[random.IntN(3)]
		again := func(text []byte) []byte { return []byte(mark + l.write(jsonscan.Of(string(text))) + l.gap) }
		other := message.Message{Key: again(m.Key), Value: again(m.Value)}
		if got, err := s.reading(&other); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%s\n%s\ngot  %v, %v\nwant %v", other.Key, other.Value, got, err, want)
		}
	}
}

// missingMembers checks that a message which lacks any one member is either refused or says less. It must never say something
// different.
func (s suite) missingMembers(t *testing.T) {
	m, want := s.update(t)
	for n := 1; ; n++ {
		l := layout{name: format.Quote, leaveOut: n}
		value := []byte(l.write(jsonscan.Of(string(m.Value))))
		if l.leaveOut > 0 {
			return
		}
		got, err := s.reading(&message.Message{Key: m.Key, Value: value})
		if err == nil && got == nil {
			t.Errorf("with no %q, the change is passed over: %s", l.gone, value)
		}
		for part, text := range got {
			// Where only what changed is sent, a value that one image lacks is that of the other.
			if unchanged := strings.HasSuffix(part, "."+l.gone) && got["before."+l.gone] == got["after."+l.gone]; text != "" && text != want[part] && !unchanged {
				t.Errorf("with no %q, %s is %s: %s", l.gone, part, text, value)
			}
		}
	}
}

var tableName = regexp.MustCompile(`"(shop\.)?orders"`)

// namelessTruncate checks that a truncate empties no table that it does not name.
func (s suite) namelessTruncate(t *testing.T) {
	var out format.Buffer
	s.Encoder(Orders()).Truncate(&out, Origin)
	value := tableName.ReplaceAll(out.Messages[0].Value, []byte("null"))
	if events, err := s.Decode(nil, &message.Message{Value: value}); len(events) > 0 || err == nil && !s.SilentTruncate {
		t.Errorf("%s gave %+v, %v", value, events, err)
	}
}
