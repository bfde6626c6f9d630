package record_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"millrace/internal/record"
)

func TestKeysSortByValue(t *testing.T) {
	for _, ascending := range [][]record.Value{
		{record.Null(), record.Int(math.MinInt64), record.Int(-1), record.Int(0), record.Int(256), record.Int(math.MaxInt64)},
		{record.Uint(0), record.Uint(255), record.Uint(256), record.Uint(math.MaxUint64)},
		{record.String(""), record.String("\x00"), record.String("A"), record.String("a"), record.String("a\x00"), record.String("a ")},
	} {
		for i, value := range ascending[1:] {
			if bytes.Compare(ascending[i].AppendKey(nil), value.AppendKey(nil)) >= 0 {
				t.Errorf("%v does not sort before %v", ascending[i], value)
			}
		}
	}
}

func TestDifferentRowsHaveDifferentKeys(t *testing.T) {
	values := []record.Value{
		{}, record.Null(), record.Int(0), record.Uint(0), record.Float(0), record.Float(math.Copysign(0, -1)), record.Patch(""),
	}
	// Some of these imitate the end of one value and the start of the next.
	separator := "\x00\x00" + string(rune(record.KindBytes))
	for _, text := range []string{"", "a", "aa", "\x00", "\x00\xff", separator, "a" + separator, separator + "a"} {
		values = append(values, record.String(text))
	}
	seen := map[string]record.Row{}
	for _, a := range values {
		for _, b := range values {
			row := record.Row{a, b}
			key := string(row.AppendKey(nil, []int{0, 1}))
			if other, taken := seen[key]; taken {
				t.Errorf("%v and %v share a key", row, other)
			}
			seen[key] = row
		}
	}
}

func TestWhichColumnsIdentifyARow(t *testing.T) {
	unique := func(columns ...string) record.Index {
		index := record.Index{Unique: true}
		for _, column := range columns {
			index.Parts = append(index.Parts, record.IndexPart{Column: column})
		}
		return index
	}
	primary := func(columns ...string) record.Index {
		index := unique(columns...)
		index.Primary = true
		return index
	}
	columns := []record.Column{
		{Name: "a"}, {Name: "b"}, {Name: "nullable", Nullable: true},
		{Name: "virtual", Generated: record.Virtual}, {Name: "end", Generated: record.RowEnd},
	}
	for name, test := range map[string]struct {
		indexes []record.Index
		want    []int
	}{
		"plain index":          {[]record.Index{{Parts: unique("a").Parts}}, nil},
		"primary key first":    {[]record.Index{unique("a"), primary("B", "a")}, []int{1, 0}},
		"first fit unique key": {[]record.Index{unique("a", "nullable"), unique("b"), unique("a")}, []int{1}},
		"virtual column":       {[]record.Index{unique("virtual")}, nil},
		"expression":           {[]record.Index{unique("")}, nil},
		"system versioning":    {[]record.Index{primary("a", "end")}, []int{0}},
	} {
		table := record.Table{Columns: columns, Indexes: test.indexes}
		if got := table.Key(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestOnlyAbsentValuesAndPatchesMakeAnImagePartial(t *testing.T) {
	for value, want := range map[record.Value]bool{{}: false, record.Patch("x"): false, record.Null(): true, record.String(""): true} {
		if change := (record.Change{After: record.Row{record.Int(1), value}}); change.Complete() != want {
			t.Errorf("with a value of kind %d, Complete() = %v", value.Kind(), !want)
		}
	}
}
