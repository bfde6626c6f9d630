package iceberg

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go/catalog/hadoop"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// The library's own reader and writer stand for the other engine. They share no code with the sink's data files.
func TestAnotherEngineMayRewriteTheFiles(t *testing.T) {
	ctx, warehouse, source := t.Context(), t.TempDir(), pairs(true)
	row := func(id string, n int64) record.Row { return record.Row{record.String(id), record.Int(n)} }
	p := start(t, "iceberg:"+filepath.Join(warehouse, "shop"), t.TempDir())
	write := func(op record.Op, before, after record.Row) {
		must(t, p.Write(ctx, &connector.Write{Changes: []record.Change{{Table: source, Op: op, Before: before, After: after}}}))
	}
	must(t, p.Create(ctx, source, nil, false))
	must(t, p.Import(ctx, connector.Rows{Table: source, Rows: []record.Row{row("a", 1), row("b", 1), row("c", 1), row("d", 1)}}))
	write(record.Delete, row("a", 1), nil)

	catalog, err := hadoop.NewCatalog("other", warehouse, nil)
	must(t, err)
	theirs, err := catalog.LoadTable(ctx, table.Identifier{"shop", "t"})
	must(t, err)
	rows, err := theirs.Scan().ToArrowTable(ctx)
	must(t, err)
	defer rows.Release()
	_, err = theirs.OverwriteTable(ctx, rows, rows.NumRows(), nil)
	must(t, err)

	write(record.Update, row("b", 1), row("b", 2))
	write(record.Delete, row("d", 1), nil)
	if got := fmt.Sprint(p.read(t, source.TableName)); got != `[["b" 2] ["c" 1]]` {
		t.Errorf("got %s", got)
	}
}
