package debezium

import (
	"bytes"
	"testing"

	"millrace/internal/format"
	"millrace/internal/record"
)

// Earlier releases sent PostgreSQL's tables in the MySQL connector's shape, and a topic may hold both shapes.
func TestBothShapesReadAlike(t *testing.T) {
	opaque := func(name string) record.Column { return record.Column{Type: record.TypeOpaque, Foreign: name} }
	padded := record.Column{Foreign: "character(5)"}.AsText("char", 5)
	samples := []struct {
		column record.Column
		value  record.Value
	}{
		{record.Column{Type: record.TypeInt, Native: "int", Foreign: "integer"}, record.Int(7)},
		{padded, record.String("é b")},
		{record.Column{Type: record.TypeArray, Foreign: "character(5)[]", Element: &padded}, record.String(`["a", null]`)},
		{record.Column{Type: record.TypeInterval, Foreign: "interval"}, record.String("1 year 2 mons -3 days +04:05:06.5")},
		{record.Column{Type: record.TypeTimeOfDay, Scale: 3, Foreign: "time(3) without time zone"}, record.String("24:00:00.000")},
		{record.Column{Type: record.TypeDecimal, Native: "decimal", Foreign: "numeric"}, record.String("1.500")},
		{opaque("time with time zone"), record.String("24:00:00-08:30:15")},
		{opaque("bit varying"), record.String("0010")},
		{opaque("point"), record.String("(1.5,-2)")},
		{opaque("public.vector(2)"), record.String("[1,2.5]")},
		{opaque("geometry(Point,4326)"), record.String("0101000020E6100000000000000000F03F0000000000000040")},
	}
	table := &record.Table{
		TableName: record.TableName{DB: "sales", Name: "t"}, Indexes: []record.Index{{Primary: true, Parts: []record.IndexPart{{Column: "a"}}}},
		UserTypes: []record.UserType{
			{Spelling: "public.vector", Name: record.TableName{Name: "vector"}, Extension: "vector"},
			{Spelling: "geometry", Name: record.TableName{Name: "geometry"}, Extension: "postgis"},
		},
	}
	var row record.Row
	for i, sample := range samples {
		sample.column.Name = string(rune('a' + i))
		table.Columns, row = append(table.Columns, sample.column), append(row, sample.value)
	}
	keyOnly := append(record.Row{row[0]}, make(record.Row, len(row)-1)...)
	reader := New(format.Options{})
	for _, bare := range []bool{false, true} {
		var keys [][]byte
		for _, database := range []string{"", "shop"} {
			var out format.Buffer
			encoder := New(format.Options{Name: "task", NoSchemas: bare, PostgresDatabase: database}).Encoder(table)
			encoder.Imported(&out, row, nil)
			encoder.Change(&out, &record.Change{Op: record.Delete, Before: keyOnly})
			events := must(reader.Decode(must(reader.Decode(nil, &out.Messages[0])), &out.Messages[1]))
			if events[0].Table != table.TableName || events[0].Schema != "" || len(events[1].Before) != 1 {
				t.Errorf("from the database %q came %+v", database, events)
			}
			lostMonths := len(out.Losses) == 1 && out.Losses[0].Column.Type == record.TypeInterval
			if database == "" && len(out.Losses) > 0 || database != "" && !lostMonths {
				t.Errorf("from the database %q came the losses %v; only the PostgreSQL shape loses anything, the months", database, out.Losses)
			}
			for c, want := range row {
				if got, err := reader.Value(&events[0].After[c], &table.Columns[c]); got != want || err != nil {
					t.Errorf("%s was sent as %s, and read as %s, %v", want, events[0].After[c].JSON, got, err)
				}
			}
			keys = append(keys, out.Messages[0].Key)
		}
		if !bytes.Equal(keys[0], keys[1]) {
			t.Errorf("a row would move to another partition:\n%s\n%s", keys[0], keys[1])
		}
	}
}
