// Package formattest holds the tests that every message format passes.
package formattest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/lib/charset"
	"millrace/internal/record"
)

// Traits say where a format carries less than a change has.
type Traits struct {
	// RowsOnly is set if the format names no table, has inserts for updates, and only the key of a deleted row.
	RowsOnly bool
	// WholeDeletes is set if such a format has the whole of a deleted row after all.
	WholeDeletes bool
	// SilentTruncate is set if the message of a truncate decodes to nothing.
	SilentTruncate bool
}

type suite struct {
	format.Format
	Traits
}

// Run checks that a format reads back what it writes, and refuses what is damaged.
func Run(t *testing.T, f format.Format, traits Traits) {
	s := suite{f, traits}
	t.Run("edges", s.edges)
	t.Run("random", s.random)
	t.Run("names", s.names)
	t.Run("keys", s.keys)
	t.Run("statements", s.statements)
	t.Run("allocations", s.allocations)
	t.Run("damage", s.damage)
	t.Run("layouts", s.layouts)
	t.Run("missing members", s.missingMembers)
	t.Run("nameless truncate", s.namelessTruncate)
	t.Run("reuse", s.reuse)
	t.Run("limits", s.limits)
}

// RunValues is the part of Run that checks only that every value and name reads back.
func RunValues(t *testing.T, f format.Format, traits Traits) {
	s := suite{f, traits}
	t.Run("edges", s.edges)
	t.Run("random", s.random)
	t.Run("names", s.names)
	t.Run("keys", s.keys)
}

// expected returns a value as Format.Value must give it back.
func expected(column *record.Column, value record.Value) record.Value {
	if column.Type == record.TypeText && value.Kind() == record.KindBytes {
		if text, ok := charset.ToUTF8(column.Charset, value.Text()); ok {
			return record.String(text)
		}
	}
	return value
}

func (s suite) decode(t *testing.T, messages []message.Message) (events []format.Event) {
	t.Helper()
	for i := range messages {
		m := &messages[i]
		for _, text := range [][]byte{m.Key, m.Value} {
			if text != nil && (!json.Valid(text) || !utf8.Valid(text)) {
				t.Fatalf("wrote what is not JSON: %.2000s", text)
			}
		}
		var err error
		if events, err = s.Decode(events, m); err != nil {
			t.Fatalf("%v: %.2000s", err, m.Value)
		}
	}
	return events
}

// compare checks the given columns of an image, or all of them.
func (s suite) compare(t *testing.T, table *record.Table, fields []format.Field, row record.Row, columns []int) {
	t.Helper()
	if columns == nil {
		for c := range row {
			columns = append(columns, c)
		}
	}
	if len(fields) != len(columns) {
		t.Fatalf("an image has %d fields, want %d", len(fields), len(columns))
	}
	for _, c := range columns {
		column := &table.Columns[c]
		field := format.Find(fields, column.Name)
		if field == nil {
			t.Fatalf("no field %q", column.Name)
		}
		// A reader may know the source's column, and declare that.
		redeclared := *field
		if field.Declared == nil {
			redeclared.Declared = new(*column)
		}
		for _, field := range []*format.Field{field, &redeclared} {
			if got, err := s.Value(field, column); err != nil || got != expected(column, row[c]) {
				t.Fatalf("%.40s %s: wrote %v as %.80s, read %v, %v", format.ColumnType(column), column.Charset, row[c], field.JSON, got, err)
			}
		}
	}
}

// check sends a change through the format, and returns its first message.
func (s suite) check(t *testing.T, encoder format.Encoder, change record.Change) message.Message {
	t.Helper()
	var out format.Buffer
	if change.At.Row == 0 {
		encoder.Imported(&out, change.After, change.Origin)
	} else {
		encoder.Change(&out, &change)
	}
	table, events := change.Table, s.decode(t, out.Messages)
	if len(events) != 1 {
		t.Fatalf("a change gave %d events", len(events))
	}
	name, op, key := table.TableName, change.Op, table.Key()
	before, after := format.Images(&change)
	var beforeColumns []int
	if s.RowsOnly {
		if name, beforeColumns = (record.TableName{}), key; op == record.Update && key != nil {
			op, before, beforeColumns = record.Insert, nil, nil
		}
	}
	var keyNames []string
	for _, c := range key {
		keyNames = append(keyNames, table.Columns[c].Name)
	}
	event := events[0]
	if event.Table != name || event.Op != op || !slices.Equal(event.Key, keyNames) || (out.Messages[0].Key == nil) != (key == nil) {
		t.Fatalf("read op %d of %v with key %q, want op %d of %v with key %q", event.Op, event.Table, event.Key, op, name, keyNames)
	}
	if before == nil || s.WholeDeletes {
		beforeColumns = nil
	}
	s.compare(t, table, event.Before, before, beforeColumns)
	s.compare(t, table, event.After, after, nil)
	return out.Messages[0]
}

// life imports, inserts, updates and deletes a row, and returns the key that all of its messages have.
func (s suite) life(t *testing.T, table *record.Table, first, second record.Row) []byte {
	t.Helper()
	encoder, at := s.Encoder(table), record.Offset{Txn: 9, Row: 1<<32 + 1}
	key := s.check(t, encoder, record.Change{Table: table, Op: record.Insert, After: first}).Key
	for _, change := range []record.Change{
		{Op: record.Insert, After: first},
		{Op: record.Update, Before: first, After: second},
		{Op: record.Update, Before: second, After: second},
		{Op: record.Delete, Before: second},
	} {
		change.Table, change.At, change.Origin = table, at, Origin
		if m := s.check(t, encoder, change); !bytes.Equal(m.Key, key) {
			t.Fatalf("one row has the keys %s and %s", key, m.Key)
		}
	}
	return key
}

// edges tries each value in a nullable column, in one that is not, and as a key.
func (s suite) edges(t *testing.T) {
	for _, kind := range record.Types {
		if !slices.ContainsFunc(samples(), func(s sample) bool { return s.column.Type == kind }) {
			t.Errorf("no sample has the type %s", kind)
		}
	}
	for _, sample := range samples() {
		sample.column.Name = "v"
		t.Run(fmt.Sprintf("%.20s", format.ColumnType(&sample.column)), func(t *testing.T) {
			required := sample.column
			required.Nullable = false
			id := record.Int(1)
			for i, value := range sample.edges {
				next := sample.edges[(i+1)%len(sample.edges)]
				s.life(t, tableOf("t", []record.Column{Column("id", "int"), sample.column}, "id"), record.Row{id, value}, record.Row{id, record.Null()})
				s.life(t, tableOf("t", []record.Column{required}), record.Row{value}, record.Row{next})
				s.life(t, tableOf("t", []record.Column{required}, "v"), record.Row{value}, record.Row{value})
			}
		})
	}
}

func (s suite) random(t *testing.T) {
	all := samples()
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 1))
		columns := []record.Column{Column("id", "bigint")}
		first, second := record.Row{record.Int(int64(seed))}, record.Row{record.Int(int64(seed))}
		for _, i := range r.Perm(len(all))[:1+r.IntN(len(all))] {
			sample := all[i]
			sample.column.Name, sample.column.Nullable = fmt.Sprint("c", i), r.IntN(3) > 0
			value := sample.pick(r)
			columns, first = append(columns, sample.column), append(first, value)
			if r.IntN(2) == 0 {
				value = sample.pick(r)
			}
			second = append(second, value)
		}
		var key []string
		if seed%3 > 0 {
			key = []string{"id"}
		}
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { s.life(t, tableOf("t", columns, key...), first, second) })
	}
}

func (s suite) names(t *testing.T) {
	var columns []record.Column
	var row record.Row
	for i, name := range []string{"Order ID", `a"b\c`, "a.b", "*", "#", "@this", "列", "1", "schema", "payload", "data", "ddl", "op", "__light_type", "\t"} {
		columns, row = append(columns, Column(name, "int")), append(row, record.Int(int64(i)))
	}
	table := tableOf("a \"b\".`c` 表", columns, "a.b", "Order ID", `a"b\c`)
	table.DB = "my.db\\"
	s.life(t, table, row, row)
}

// keys checks that the delete and the insert of a key change are each sent under their own key.
func (s suite) keys(t *testing.T) {
	change := *Update()
	change.After[0], change.Rekeyed = record.Int(8), true
	var keys [][]byte
	for _, change.Op = range []record.Op{record.Delete, record.Insert} {
		key := s.check(t, s.Encoder(change.Table), change).Key
		if usual := s.life(t, change.Table, change.Row(), change.Row()); !bytes.Equal(key, usual) {
			t.Errorf("op %d has the key %s, and its row %s", change.Op, key, usual)
		}
		keys = append(keys, key)
	}
	if bytes.Equal(keys[0], keys[1]) {
		t.Errorf("two rows share the key %s", keys[0])
	}
}

func (s suite) statements(t *testing.T) {
	table := Orders()
	var out format.Buffer
	encoder := s.Encoder(table)
	encoder.Truncate(&out, nil)
	events := s.decode(t, out.Messages)
	if len(out.Messages) != 1 || (len(events) == 0) != s.SilentTruncate {
		t.Fatalf("a truncate gave %d messages and %d events", len(out.Messages), len(events))
	}
	if !s.SilentTruncate && (len(events) != 1 || events[0].Op != 0 || events[0].Table != table.TableName) {
		t.Errorf("a truncate gave %+v", events)
	}
	out = format.Buffer{}
	for kind, change := range map[record.DDLKind]record.TableChange{
		record.CreateTable: {After: table}, record.AlterTable: {Before: table, After: table}, record.DropTable: {Before: table},
	} {
		encoder.DDL(&out, &record.DDL{Kind: kind, Changes: []record.TableChange{change}, SQL: string(kind) + " \"truncate \"\n\xff"}, Origin)
	}
	if events := s.decode(t, out.Messages); len(events) > 0 {
		t.Errorf("DDL gave %+v", events)
	}
}

func (s suite) allocations(t *testing.T) {
	const rows = 1000
	change := Update()
	encoder := s.Encoder(change.Table)
	out := format.Buffer{Messages: make([]message.Message, 0, rows)}
	allocations := testing.AllocsPerRun(3, func() {
		out.Messages = out.Messages[:0]
		for range rows {
			encoder.Change(&out, change)
		}
	})
	if allocations > rows/10 || out.Messages[0].Headers != nil {
		t.Errorf("%d ordinary rows took %v allocations, and have the headers %s", rows, allocations, out.Messages[0].Headers)
	}
}
