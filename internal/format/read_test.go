package format_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

func TestFieldsLeavesNothingOfAnEarlierRow(t *testing.T) {
	room, err := format.Fields(nil, "row", jsonscan.Of(`{"a":1,"b":2,"c":3}`))
	if err != nil {
		t.Fatal(err)
	}
	room[0].Exact, room[0].Declared, room[0].Dialect = record.Int(5), new(record.Column), 1
	fields, err := format.Fields(room, "row", jsonscan.Of(`{"d":4}`))
	if want := []format.Field{{Name: "d", JSON: "4"}, {}, {}}; err != nil || len(fields) != 1 || !reflect.DeepEqual(room, want) {
		t.Errorf("got %+v in %+v, %v", fields, room, err)
	}
}

// A leading space means nothing, but keeps a number off the short paths.
func TestShortPathsAgreeWithTheGeneralOne(t *testing.T) {
	const alphabet = "0001599.-"
	r := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []string{
		"decimal", "decimal(3,0)", "decimal(4,2)", "decimal(2,2)", "decimal(4,1) unsigned",
		"tinyint", "int unsigned", "bigint", "bigint unsigned", "year", "bit(9)",
	} {
		column := formattest.Column("v", kind)
		agree := func(text string, got record.Value, err error) {
			if want, wantErr := format.FromText(" "+text, &column); got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("%q as %s gave %v, %v; want %v, %v", text, kind, got, err, want, wantErr)
			}
		}
		texts := []string{"9999999999999999999", "18446744073709551615", "18446744073709551616", "-9223372036854775809"}
		for range 5000 {
			text := make([]byte, r.IntN(7))
			for i := range text {
				text[i] = alphabet[r.IntN(len(alphabet))]
			}
			texts = append(texts, string(text))
		}
		for _, text := range texts {
			got, err := format.FromText(text, &column)
			agree(text, got, err)
		}
		for _, n := range []int64{math.MinInt64, -129, -128, -1, 0, 127, 128, math.MaxUint32, math.MaxUint32 + 1, math.MaxInt64} {
			got, err := format.Recast(record.Int(n), &record.Column{Type: record.TypeInt}, &column)
			agree(strconv.FormatInt(n, 10), got, err)
		}
	}
}
