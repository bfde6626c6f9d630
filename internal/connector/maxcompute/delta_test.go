package maxcompute

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/connector/sqlite"
	"millrace/internal/record"
	"millrace/internal/test/connectortest"
)

const transactional = " TBLPROPERTIES ('transactional'='true')"

// The values that follow a row's columns in a layout of current rows.
var upserted, deleted = record.String("Y"), record.String("N")

func currentLayout() *warehousesink.Layout {
	layout := layoutOf("item", idColumn, textColumn)
	layout.CurrentRows, layout.Key = true, []int{0}
	return layout
}

func noted(id int, note string) record.Row {
	return record.Row{record.Int(int64(id)), record.String(note), upserted}
}

// sink acquires a sink on the rig's target, with its checkpoint in the folder.
func (r *rig) sink(dir string, config connector.SinkConfig) connector.Sink {
	config.Env = r.Env
	config.Task = "test"
	store, err := sqlite.OpenStore(r.t.Context(), config.Env, filepath.Join(dir, "store.db"))
	must(r.t, err)
	sink, err := warehousesink.New(config, "sink", r.target, store)
	must(r.t, err)
	r.t.Cleanup(func() { sink.Close() })
	_, err = sink.Acquire(r.t.Context(), 0)
	must(r.t, err)
	return sink
}

func currentRowsBy(levels ...connector.PartitionField) connector.SinkConfig {
	return connector.SinkConfig{Warehouse: connector.WarehouseOptions{CurrentRows: true, PartitionBy: levels}}
}

var byName = connector.PartitionField{Name: "name", Column: "name"}

func TestDeltaTablesConform(t *testing.T) {
	t.Parallel()
	connectortest.TestSink(t, func(t *testing.T) connectortest.Sink {
		server := double.Start(t)
		server.Inject(double.PutUpserts, double.Throttled)
		config := currentRowsBy()
		config.URL = server.URL()
		return connectortest.Sink{Open: Open, Config: config, NeedsKeys: true, Read: func(t *testing.T, table *record.Table) connectortest.Content {
			content := connectortest.Content{}
			for _, row := range server.Rows(table.Name) {
				content.Put(t, table, row)
			}
			return content
		}}
	})
}

func TestADeltaSessionHasEachKeysLastChangeOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.Exec("CREATE TABLE item (id BIGINT NOT NULL, note STRING NOT NULL, PRIMARY KEY (id))" + transactional)
	r.packBytes = 500
	r.server.Inject(double.PutUpserts, double.LostReply, double.BadGateway, double.Internal)
	const keys, kept = 3000, 2000
	var rows []record.Row
	for id := range keys {
		rows = append(rows, noted(id, "first"), record.Row{record.Int(int64(id)), record.Null(), deleted})
	}
	for id := range kept {
		rows = append(rows, noted(id, "last"))
	}
	part := partOf(nil, rows...)
	part.Memory = 0 // the keys take several passes
	r.write(r.open(currentLayout()), part)
	r.expectOnce(kept)
	for _, body := range r.server.Bodies() {
		if strings.Contains(string(body), "first") {
			t.Fatal("a superseded row was sent")
		}
	}
}

func TestDeltaSessionsCommitInOrderAndOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.keepAliveEvery = time.Millisecond
	table := r.open(currentLayout())
	var tickets []string
	for version := range 8 {
		tickets = append(tickets, r.stage(table, partOf(nil, noted(1, fmt.Sprint(version))))...)
	}
	for r.server.Calls(double.ReloadUpsert) < 8 { // staged sessions are kept alive
		must(t, t.Context().Err())
		time.Sleep(time.Millisecond)
	}
	r.server.MoveUpserts()
	r.server.Inject(double.CommitUpsert, double.LostReply, double.Internal, double.Throttled)
	must(t, r.Publish(t.Context(), tickets))
	must(t, r.Publish(t.Context(), tickets[:1])) // as a process that has lost the task would
	equal(t, r.server.Rows("item"), []double.Row{{"id": int64(1), "note": "7"}})

	r.server.ForgetCommittedUpserts()
	r.write(table, partOf(nil, noted(1, "forgotten")))
	lost := r.stage(table, partOf(nil, noted(1, "lost")))
	r.server.EndUpserts()
	equal(t, errors.Is(r.Publish(t.Context(), lost), warehousesink.ErrRepeatable), true)
	equal(t, r.server.Rows("item"), []double.Row{{"id": int64(1), "note": "forgotten"}})

	log := byNote()
	log.Source.Name = "log"
	err := r.Publish(t.Context(), append(lost, r.stage(r.open(log), numbered("a", 0, 1))...))
	if !errors.Is(err, warehousesink.ErrExpired) || errors.Is(err, warehousesink.ErrRepeatable) {
		t.Errorf("a flush that also appends rows ended with %v", err)
	}
}

func TestDeltaWritesFollowMovedSlots(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	table, part := r.open(currentLayout()), partOf(nil, noted(0, "a"), noted(1, "b"))
	rows := part.Rows
	part.Rows = func(yield func(record.Row, error) bool) {
		r.server.MoveUpserts()
		rows(yield)
	}
	r.write(table, part)
	r.expectOnce(2)
	equal(t, r.server.Refusals("SlotReassignment") > 0, true)
}

func TestDeltaPreflight(t *testing.T) {
	t.Parallel()
	items, keyless, textKey := connectortest.Items("shop"), connectortest.Items("shop"), connectortest.Items("shop")
	keyless.Indexes, textKey.Columns[0].Type = nil, record.TypeText
	inexact := currentRowsBy(byName)
	inexact.InexactOldRows = true
	const byID = "(id BIGINT NOT NULL, PRIMARY KEY (id))" + transactional
	for want, c := range map[string]struct {
		existing string
		table    *record.Table
		config   connector.SinkConfig
	}{
		"it has no key":          {"", keyless, currentRowsBy()},
		"an earlier partition":   {"", items, currentRowsBy(connector.PartitionField{Name: "day", Column: connector.EventTime, Unit: "day"})},
		"a primary key besides":  {"", items, currentRowsBy(connector.PartitionField{Name: "id", Column: "id"})},
		"does not always say":    {"", items, inexact},
		"it is no Delta table":   {"(id BIGINT)", items, currentRowsBy()},
		"primary key is (name)":  {"(name STRING NOT NULL, PRIMARY KEY (name))" + transactional, items, connector.SinkConfig{}},
		"tunnel cannot hash":     {"(id TIMESTAMP_NTZ NOT NULL, PRIMARY KEY (id))" + transactional, textKey, currentRowsBy()},
		"such as 1 and 01":       {byID, textKey, currentRowsBy()},
		"rows and no change log": {byID, items, connector.SinkConfig{Warehouse: connector.WarehouseOptions{ChangeLogChosen: true}}},
	} {
		r := newRig(t)
		if c.existing != "" {
			r.server.Exec("CREATE TABLE item " + c.existing)
		}
		problems := r.sink(t.TempDir(), c.config).Check(t.Context(), connector.Plan{FirstRun: true, Tables: []*record.Table{c.table}})
		if len(problems) == 0 || problems[0].Warning || problems[0].Fix == "" {
			t.Fatalf("%s: got %v", want, problems)
		}
		says(t, problems[0], "item", want)
	}
}

func TestARowCannotLeaveItsPartitionWithoutItsOldValue(t *testing.T) {
	t.Parallel()
	r, items := newRig(t), connectortest.Items("shop")
	sink := r.sink(t.TempDir(), currentRowsBy(byName))
	row := record.Row{record.Int(1), record.String("a")}
	for _, change := range []record.Change{
		{Table: items, Op: record.Update, Before: row, After: row},
		{Table: items, Op: record.Update, Before: record.Row{row[0], {}}, After: row},
		{Table: items, Op: record.Delete, Before: record.Row{row[0], {}}},
	} {
		says(t, sink.Write(t.Context(), &connector.Write{Changes: []record.Change{change}}), "shop.item", "old value of column name")
	}
}

func TestOnlyAnEmptyDeltaTableOfOurOwnIsMadeAnew(t *testing.T) {
	t.Parallel()
	ctx, rekeyed := t.Context(), currentLayout()
	rekeyed.Key = []int{1}
	r := newRig(t)
	r.write(r.open(currentLayout()), partOf(nil, noted(0, "a")))
	_, err := r.Open(ctx, rekeyed)
	says(t, err, "primary key is (id)")
	r.expectOnce(1)
	must(t, r.Clear(ctx, rekeyed.Source))
	r.write(r.open(rekeyed), partOf(nil, noted(1, "a"), noted(0, "a")))
	r.expectOnce(1)

	r = newRig(t)
	r.server.Exec("CREATE TABLE item (id BIGINT NOT NULL, PRIMARY KEY (id))" + transactional)
	_, err = r.Open(ctx, rekeyed)
	says(t, err, "primary key is (id)")
}
