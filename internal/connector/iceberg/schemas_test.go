package iceberg

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"

	"millrace/internal/connector"
	"millrace/internal/record"
)

func TestColumnsFollowByFieldID(t *testing.T) {
	t.Parallel()
	ctx, before, after := t.Context(), pairs(true), pairs(true)
	p := start(t, "iceberg:"+t.TempDir(), t.TempDir())
	must(t, p.Create(ctx, before, nil, false))
	must(t, p.Import(ctx, connector.Rows{Table: before, Rows: []record.Row{{record.String("a"), record.Int(1)}}}))
	after.Columns = append(after.Columns[:1], record.Column{Name: "n", Type: record.TypeInt, Native: "int", Nullable: true},
		record.Column{Name: "m", Type: record.TypeInt, Native: "bigint"})
	ddl := &record.DDL{Kind: record.AlterTable, Changes: []record.TableChange{{Before: before, After: after, Lineage: []int{0, -1, 1}}}}
	must(t, p.Apply(ctx, ddl))
	ddl.SinkChanged = true // as after a crash
	must(t, p.Apply(ctx, ddl))
	altered := p.read(t, after.TableName)

	after.Columns[1].Default = &record.Default{Text: "5"}
	if _, reloads := errors.AsType[*connector.RecopyError](p.Apply(ctx, ddl)); !reloads {
		t.Error("a new column's default needs a reload")
	}
	// A queue declares another type, and cannot be imported again.
	after.Columns[2] = after.Columns[2].AsText("longtext", 0)
	must(t, p.Create(ctx, after, nil, false))
	if got := fmt.Sprint(altered, p.read(t, after.TableName)); got != `[["a" NULL 1]] [["a" NULL "1"]]` {
		t.Errorf("got %s", got)
	}
}

func TestRowsMoveBetweenPartitionsOfManyTypes(t *testing.T) {
	t.Parallel()
	ctx, source := t.Context(), pairs(true)
	source.Columns = append(source.Columns, record.Column{Name: "d", Type: record.TypeDecimal, Length: 25, Scale: 2},
		record.Column{Name: "at", Type: record.TypeDateTime}, record.Column{Name: "on", Type: record.TypeDate})
	p := start(t, "iceberg:"+t.TempDir(), t.TempDir(), connector.PartitionField{Name: "d", Column: "d"},
		connector.PartitionField{Name: "day", Column: "at", Unit: "day"}, connector.PartitionField{Name: "month", Column: "on", Unit: "month"})
	must(t, p.Create(ctx, source, nil, false))
	row := func(id, d, on string) record.Row {
		return record.Row{record.String(id), record.Int(1), record.String(d), record.String("1969-12-31 23:59:59"), record.String(on)}
	}
	must(t, p.Import(ctx, connector.Rows{Table: source, Rows: []record.Row{row("a", "-1.50", "1970-01-02"), row("b", "-1.50", "1970-01-02")}}))
	must(t, p.Import(ctx, connector.Rows{Table: source, Rows: []record.Row{row("a", "2.00", "0000-00-00")}}))
	must(t, p.lake.table(source.TableName).compact(ctx, noDeletes))
	if got := fmt.Sprint(p.read(t, source.TableName)); got != `[["a" 1 200 -1000000 NULL] ["b" 1 -150 -1000000 1]]` {
		t.Errorf("got %s", got)
	}
}

func TestAnotherMakersTableIsRefused(t *testing.T) {
	t.Parallel()
	ctx, source := t.Context(), pairs(true)
	p := start(t, "iceberg:"+t.TempDir(), t.TempDir())
	schema := ice.NewSchema(0, ice.NestedField{ID: 1, Name: "id", Type: types.String})
	must(t, p.lake.catalog.create(ctx, p.lake.catalog.tableID(source.TableName), schema, *ice.UnpartitionedSpec, ice.Properties{}))
	for _, err := range []error{p.Create(ctx, source, nil, false), p.Drop(ctx, source.TableName)} {
		if err == nil || !strings.Contains(err.Error(), "not made by millrace") {
			t.Errorf("got %v", err)
		}
	}
}
