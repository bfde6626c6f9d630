package parquet

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestPartitionValuesComeBackFromS3(t *testing.T) {
	t.Parallel()
	server := testserver.SharedSeaweedFS(t)
	prefix := server.NewPrefix()
	r := openRig(t, testserver.S3URL(server.FlakyEndpoint(t), prefix), "task")
	r.acquire()
	table := r.table(&warehousesink.Layout{Source: orders, Columns: []record.Column{idColumn}, Partition: []warehousesink.Field{{Name: "p", Column: -1}}})
	texts := append([]string{"wait...", "__0x41__", "a&b;c,d@e$"}, oddTexts...)
	var tickets []string
	for i, text := range texts {
		tickets = append(tickets, r.stage(table, []warehousesink.Value{{Text: text}}, record.Row{record.Int(int64(i))}))
	}
	r.publish(tickets...)
	r.publish(tickets...)
	rows := testserver.DuckDB(t, "FROM read_parquet('"+server.Download(t, prefix, extension)+"/orders/*/*.parquet', hive_partitioning = true) ORDER BY id")
	equal(t, "rows", len(rows), len(texts))
	for i, row := range rows {
		equal(t, strconv.Quote(texts[i]), row["p"], any(texts[i]))
	}
	for _, want := range []connector.Content{connector.HasRows, connector.NoRows} {
		got, err := r.Content(t.Context(), orders)
		must(t, errors.Join(err, r.Clear(t.Context(), orders)))
		equal(t, "content", got, want)
	}
	equal(t, "what is left", strings.Join(server.Keys(t, prefix+"/orders"), " "), folderMarker)
}

func TestS3FencesAndReportsALostPart(t *testing.T) {
	t.Parallel()
	server := testserver.SharedSeaweedFS(t)
	prefix := server.NewPrefix()
	old, next := openRig(t, testserver.S3URL(server.Endpoint, prefix), "task"), openRig(t, testserver.S3URL(server.Endpoint, prefix), "task")
	old.acquire()
	table := old.table(plain)
	lost, kept := old.stage(table, nil, rowOf(1)), old.stage(table, nil, rowOf(2))
	old.stage(table, nil, rowOf(3))
	next.acquire()
	equal(t, "Save", old.store.Save(t.Context(), headAt(1)), connector.ErrFenced)
	equal(t, "Clear", old.Clear(t.Context(), orders), connector.ErrFenced)

	must(t, next.storage.remove(t.Context(), next.staging.path(path.Base(lost))))
	equal(t, "expired", errors.Is(next.Publish(t.Context(), []string{lost, kept}), warehousesink.ErrExpired), true)
	must(t, next.Sweep(t.Context()))
	equal(t, "staged files", len(server.Keys(t, next.staging.folder)), 0)
	next.root = server.Download(t, prefix, extension)
	next.expectIDs("2")
}

func TestAzureRefusesAPartitionThatItWouldRespell(t *testing.T) {
	t.Parallel()
	r := openRig(t, "azblob://account:a2V5@lake/raw?endpoint=http://127.0.0.1:1/account", "task") // no request is sent
	table := newTable(r.target, partitioned)
	must(t, table.Vet(rowOf(1), []warehousesink.Value{{Text: "eu-west"}}))
	equal(t, "is a bad row", fault.IsBadRow(table.Vet(rowOf(1), []warehousesink.Value{{Text: "a b"}})), true)
}
