//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

var (
	icebergRows         = flag.Int("iceberg-rows", 250_000, "rows in each of the four tables of the races into Iceberg")
	icebergTransactions = flag.Int("iceberg-transactions", transactions, "transactions in each backlog into Iceberg")
	icebergUpdates      = flag.Duration("iceberg-updates", 10*time.Minute, "how long Iceberg tables are updated before they are scanned")
	icebergKeys         = flag.Int("iceberg-keys", 10_000_000, "rows in the Iceberg table that is written under a memory limit")
)

// A catalog finds the current metadata file of a table.
type catalog func(table string) string

// newLakeTask returns a task into a new folder.
func (s shop) newLakeTask(t *testing.T, settings ...string) (task, catalog) {
	dir := t.TempDir()
	return newTask(t, s.url(), "iceberg:"+dir, settings...), func(table string) string {
		return testserver.IcebergCatalog(t, dir)[table]
	}
}

func (s shop) metadata(lake catalog) (files []string) {
	for _, table := range s.tableNames() {
		files = append(files, lake(table))
	}
	return files
}

// expectLakes checks that PyIceberg reads the source's rows from each lake.
func (s shop) expectLakes(t *testing.T, lakes ...catalog) {
	t.Helper()
	want := digestTables(t, s.Rows, database)
	for i, lake := range lakes {
		var count, sum uint64
		for _, table := range testserver.PyIceberg.Read(t, testserver.IcebergScan{Metadata: s.metadata(lake)}) {
			if table.Error != "" {
				t.Fatalf("lake %d: %s", i+1, table.Error)
			}
			for _, row := range table.Rows {
				count, sum = count+1, sum+uint64(checksum(*row[0], *row[1], *row[2], *row[3]))
			}
		}
		if got := fmt.Sprint(count, sum); got != want {
			t.Fatalf("lake %d comes to %s, want %s", i+1, got, want)
		}
	}
}

func TestIceberg(t *testing.T) {
	for _, race := range []struct {
		name         string
		tables, rows int
		run          func(*testing.T, shop)
	}{
		{"import", debeziumTables, *icebergRows, raceIcebergImport},
		{"backlog", debeziumTables, *icebergRows, raceIcebergBacklog},
		{"scan", debeziumTables, *icebergRows, raceIcebergScan},
		{"memory", 1, *icebergKeys, checkIcebergMemory},
	} {
		t.Run(race.name, func(t *testing.T) { race.run(t, newMySQLShop(t, race.tables, race.rows)) })
	}
}

func raceIcebergImport(t *testing.T, s shop) {
	broker := testserver.StartKafka(t)
	for range *runs {
		theirLake := connectLake(t.TempDir())
		k, ourLake := s.newLakeTask(t)
		theirs, ours := s.importByConnect(t, broker, theirLake), k.catchUp(t)
		s.expectLakes(t, theirLake.metadata, ourLake)
		record(t, "import into Iceberg", "Debezium, Iceberg's sink", 4, theirs, ours)
	}
}

func raceIcebergBacklog(t *testing.T, s shop) {
	server := newSink(t)
	s.dumpAndLoad(t, server)
	peer := s.replicateTo(t, server, s.Addr())
	k, lake := s.newLakeTask(t)
	k.catchUp(t)
	for range *runs {
		s.backlog(t, *icebergTransactions)
		theirs, ours := peer.catchUp(t), k.catchUp(t)
		s.expectCopies(t, server)
		s.expectLakes(t, lake)
		record(t, "sysbench backlog into Iceberg", tunedReplica, 4, theirs, ours)
	}
}

// raceIcebergScan has PyIceberg scan tables that have followed a steady load, and a fresh import of the same rows. One and a half
// times the time is a ratio of 1/1.5.
func raceIcebergScan(t *testing.T, s shop) {
	const perSecond, target = 1000, 1 / 1.5
	follower, updated := s.newLakeTask(t)
	follower.catchUp(t)
	stop := follower.follow(t)
	s.sysbench(t, "--threads=4", fmt.Sprint("--rate=", perSecond), fmt.Sprint("--time=", max(1, int(icebergUpdates.Seconds()))), "run")
	stop()
	follower.catchUp(t)
	importer, fresh := s.newLakeTask(t)
	importer.catchUp(t)
	s.expectLakes(t, fresh, updated)

	settle(t)
	round := slices.Concat(s.metadata(fresh), s.metadata(updated))
	scans := testserver.PyIceberg.Read(t, testserver.IcebergScan{Metadata: slices.Repeat(round, 1+*runs), ScanOnly: true})
	// The first round warms the reader up.
	for tables := range slices.Chunk(scans[len(round):], len(round)) {
		var costs [2]cost
		for i, table := range tables {
			if table.Count != s.rows {
				t.Fatalf("a scan finds %d rows, want %d %s", table.Count, s.rows, table.Error)
			}
			costs[i/s.tables].seconds += table.Seconds
		}
		record(t, fmt.Sprint("Iceberg scan after ", *icebergUpdates, " of updates"), "a fresh import", target, costs[0], costs[1])
	}
}

func checkIcebergMemory(t *testing.T, s shop) {
	const limitMiB = 512
	k, _ := s.newLakeTask(t, fmt.Sprintf("coordinator.memoryLimit=%dMiB", limitMiB))
	expectWithinLimit := func(work string, c cost) {
		t.Logf("%s, %d keys: a peak of %.0f MiB, in %.1f s", work, s.rows, c.peakMiB, c.seconds)
		if c.peakMiB > limitMiB {
			t.Errorf("%s passes the limit of %d MiB", work, limitMiB)
		}
	}
	expectWithinLimit("the import", k.catchUp(t))
	s.backlog(t, *icebergTransactions)
	expectWithinLimit("a backlog", k.catchUp(t))
	must(t, os.RemoveAll(k.state))
	s.backlog(t, *icebergTransactions)
	expectWithinLimit("a backlog after the loss of the key index", k.catchUp(t))
	verified := k.verify(t)
	t.Logf("verify: a peak of %.0f MiB, in %.1f s", verified.peakMiB, verified.seconds)
}
