package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"millrace/internal/test/testserver"
)

// Filters rely on the bounds in manifests and footers, which a whole scan never reads.
func TestFilteredQueriesFindTheirRowsInIceberg(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgres(t)
	db := server.NewDatabase(t)
	const low, high = "'00000000-0000-4000-8000-000000000001'", "'f0000000-0000-4000-8000-000000000001'"
	server.Exec(t, db, `CREATE TABLE sale (id int PRIMARY KEY, "Sales Region" text, "地域" text, tenant uuid, price numeric(6,2), total numeric(20));
		ALTER TABLE sale REPLICA IDENTITY FULL;
		INSERT INTO sale VALUES (1, 'eu', '', `+low+`, 1.5, 7), (2, '', '', `+high+`, -1.5, 7), (3, 'us', '', `+high+`, 1.5, -7)`)
	var tasks []*task
	var places []icebergPlace
	for _, by := range [][]string{{"Sales Region", "地域"}, {"tenant", "price", "total"}} {
		places = append(places, newIcebergFolder(t))
		tasks = append(tasks, newTaskFrom(t, server.URL(db), places[len(places)-1]).set("sink.partitionBy", by))
		tasks[len(tasks)-1].catchUp(t)
	}
	server.Exec(t, db, "INSERT INTO sale VALUES (4, 'eu', '', "+high+", 2, 8); DELETE FROM sale WHERE id = 3")
	scan := testserver.IcebergScan{Lookups: true}
	for i, k := range tasks {
		k.catchUp(t)
		k.start(t, "verify").expectExit(t, 0, "identical")
		scan.Metadata = slices.AppendSeq(scan.Metadata, maps.Values(places[i].catalog(t)))
	}
	for _, reader := range testserver.IcebergReaders {
		for i, table := range reader.Read(t, scan) {
			if table.Error != "" || table.Count != 3 {
				t.Errorf("%s finds %d rows in lake %d: %s", reader, table.Count, i+1, table.Error)
			}
		}
	}
}

func TestAnIcebergTaskLeavesAnothersTablesAlone(t *testing.T) {
	t.Parallel()
	lake := newIcebergFolder(t)
	first := newTask(t, newSource(t, "mariadb", items+"CREATE TABLE vacant (id INT PRIMARY KEY)"), lake)
	second := newTask(t, newSource(t, "mariadb", "CREATE TABLE other (id INT PRIMARY KEY)"), lake)
	first.catchUp(t)
	second.catchUp(t)
	second.source.exec(t, "CREATE TABLE item (k VARCHAR(5) PRIMARY KEY)")
	second.refuses(t, "belongs to the task "+first.name)
	second.set("sink.onNotEmpty", "keep").refuses(t, "is not empty", "source.exclude")

	third := newTask(t, newSource(t, "mariadb", "CREATE TABLE vacant (id INT PRIMARY KEY); INSERT INTO vacant VALUES (1)"), lake)
	third.refuses(t, "belongs to the task "+first.name)
	first.start(t, "verify").expectExit(t, 0, "identical")
	third.set("sink.onNotEmpty", "truncate").catchUp(t)
	third.set("sink.onNotEmpty", "fail").catchUp(t)
}

func TestARolledBackIcebergTableIsNoticed(t *testing.T) {
	t.Parallel()
	lake := newIcebergFolder(t)
	k := newTask(t, newSource(t, "mariadb", items), lake).set("sink.flushIntervalMs", 200)
	k.catchUp(t)
	older := readJSON(t, lake.catalog(t)["item"])
	k.source.exec(t, "DELETE FROM item WHERE id = 1")
	k.catchUp(t)

	// A rollback is a new version of the metadata, whose main branch names the older snapshot.
	path := lake.catalog(t)["item"]
	metadata := readJSON(t, path)
	for _, key := range []string{"current-snapshot-id", "refs", "snapshot-log"} {
		metadata[key] = older[key]
	}
	text, err := json.Marshal(metadata)
	succeed(t, err)
	succeed(t, os.WriteFile(regexp.MustCompile(`\d+\.metadata\.json$`).ReplaceAllStringFunc(path, func(name string) string {
		number, _ := strconv.Atoi(name[:len(name)-len(".metadata.json")])
		return fmt.Sprint(number+1, ".metadata.json")
	}), text, 0o600))

	k.source.exec(t, "DELETE FROM item WHERE id = 2")
	k.refuses(t, "something else has replaced or altered", ".item", "verify --repair")
	k.start(t, "verify", "--repair").ended()
	k.catchUp(t)
	k.start(t, "verify").expectExit(t, 0, "identical")
}

func readJSON(t *testing.T, path string) (fields map[string]json.RawMessage) {
	t.Helper()
	text, err := os.ReadFile(path)
	succeed(t, err)
	succeed(t, json.Unmarshal(text, &fields))
	return fields
}
