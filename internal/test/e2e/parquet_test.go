package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/test/testserver"
)

// lake is a folder of Parquet tables.
type lake string

func (l lake) url() string { return "parquet:" + string(l) }

func (lake) differsFrom(database) error { panic("query the lake") }

func (l lake) files(table string) string {
	return "'" + strings.ReplaceAll(filepath.Join(string(l), table), "'", "''") + "/**/*.parquet'"
}

var manualQuery = regexp.MustCompile("(?s)```sql\n(.*?)```")

func manualQueries(t *testing.T) [][]string {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/warehouses.md")
	if err != nil {
		t.Fatal(err)
	}
	return manualQuery.FindAllStringSubmatch(string(manual), -1)
}

// current returns the manual's query for a table's current state.
func (l lake) current(t *testing.T, table string, columns, key []string) string {
	t.Helper()
	list := func(names []string) string {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		return strings.Join(quoted, ", ")
	}
	queries := manualQueries(t)
	query := queries[0][1]
	if key == nil {
		query = queries[1][1]
	}
	return strings.NewReplacer("'lake/orders/**/*.parquet'", l.files(table), "id, total", list(columns), "BY id ORDER", "BY "+list(key)+" ORDER").Replace(query)
}

func (d database) rows(t *testing.T, query string) [][]string {
	t.Helper()
	db, err := d.Server.Open(d.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	rows, err := testserver.Query(db, query)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

// shapes returns each table's columns and primary key.
func (d database) shapes(t *testing.T) (columns, keys map[string][]string) {
	t.Helper()
	columns, keys = map[string][]string{}, map[string][]string{}
	for _, row := range d.rows(t, `SELECT table_name, column_name, column_key FROM information_schema.columns
		WHERE table_schema = DATABASE() ORDER BY ordinal_position`) {
		columns[row[0]] = append(columns[row[0]], row[1])
		if row[2] == "PRI" {
			keys[row[0]] = append(keys[row[0]], row[1])
		}
	}
	return columns, keys
}

func TestParquetChangeLogUnderKills(t *testing.T) {
	t.Parallel()
	source, sink := newSource(t, "mysql", theatre), lake(t.TempDir())
	k := newTask(t, source, sink).set("source.exclude", []string{"party", "guest"}).set("source.sliceBatchSize", 200).
		set("sink.flushIntervalMs", 100).set("sink.partitionBy", []string{"hour(_execute_time_)"}).set("coordinator.throttleRps", 6000)
	stopLoad := startLoad(t, source, *seed)
	random := rand.New(rand.NewPCG(*seed, 3))
	for range *kills {
		run := k.start(t, "run")
		time.Sleep(time.Duration(200+random.IntN(900)) * time.Millisecond)
		run.expectRunning(t)
		run.kill()
	}
	k.set("coordinator.throttleRps", 0).catchUp(t)
	stopLoad()
	k.catchUp(t)
	sink.expectCurrent(t, source, "seat", "scan", "till")
}

// bucketLake is a sink URL on an object store.
type bucketLake string

func (l bucketLake) url() string { return string(l) }

func (bucketLake) differsFrom(database) error { panic("query the lake") }

// TestParquetOnAFlakyS3UnderKills has a table with no key, in which a row that is lost or doubled shows.
func TestParquetOnAFlakyS3UnderKills(t *testing.T) {
	t.Parallel()
	server := testserver.SharedSeaweedFS(t)
	source, prefix := newSource(t, "mariadb", "CREATE TABLE sale (round INT, shop INT)"), server.NewPrefix()
	k := newTask(t, source, bucketLake("parquet:"+testserver.S3URL(server.FlakyEndpoint(t), prefix))).
		set("sink.flushIntervalMs", 100).set("sink.partitionBy", []string{"shop"})
	k.catchUp(t)
	for round := range 3 {
		source.exec(t, fmt.Sprintf("INSERT INTO sale SELECT %d, n FROM %s", round, numbers(20)))
		before := len(server.Keys(t, prefix+"/sale"))
		run := k.start(t, "run")
		run.await(t, func() error { // the kill comes while a flush is being published
			if len(server.Keys(t, prefix+"/sale")) == before {
				return errors.New("no file has been published")
			}
			return nil
		})
		run.kill()
	}
	if run := k.catchUp(t); run.says(testserver.S3Secret) {
		t.Error("the secret is in the output")
	}
	lake(server.Download(t, prefix, ".parquet")).expectCurrent(t, source, "sale")
	if left := server.Keys(t, prefix+"/_millrace/"+k.name+"/staging"); len(left) > 0 {
		t.Errorf("staged files are left: %q", left)
	}
}

// expectCurrent checks that the manual's queries give the source's tables.
func (l lake) expectCurrent(t *testing.T, source database, tables ...string) {
	t.Helper()
	columns, keys := source.shapes(t)
	for _, table := range tables {
		cells := "concat_ws(' ', " + strings.Join(columns[table], ", ") + ")"
		want := slices.Concat(source.rows(t, "SELECT "+cells+" FROM "+table)...)
		var got []string
		for _, row := range testserver.DuckDB(t, "SELECT "+cells+" AS cells FROM ("+l.current(t, table, columns[table], keys[table])+")") {
			got = append(got, row["cells"].(string))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("the query gives %d rows of %s that differ from the source's %d", len(got), table, len(want))
		}
	}
}

// The moments of a flush, as a lake's folder shows them.
const (
	filesStaged   = "written, and not recorded"
	flushRecorded = "recorded, and not published"
	halfPublished = "half published"
	allPublished  = "published, with the checkpoint not yet moved"
)

// moment returns where in a flush the task stands, or "".
func (l lake) moment(t *testing.T, task string) string {
	home := filepath.Join(string(l), "_millrace", task)
	waiting, _ := filepath.Glob(filepath.Join(home, "staging", "*"))
	commits, _ := filepath.Glob(filepath.Join(home, "checkpoint", "*.json"))
	var newest struct {
		Commit struct {
			Head struct {
				Note struct{ Flush struct{ Tickets []string } }
			}
		}
	}
	text, err := os.ReadFile(commits[len(commits)-1])
	succeed(t, err, json.Unmarshal(text, &newest))
	tickets := newest.Commit.Head.Note.Flush.Tickets
	unpublished := slices.DeleteFunc(slices.Clone(tickets), func(ticket string) bool {
		_, err := os.Stat(filepath.Join(string(l), ticket))
		return err == nil
	})
	switch {
	case len(tickets) == 0 && len(waiting) == 0:
		return ""
	case len(tickets) == 0:
		return filesStaged
	case len(unpublished) == len(tickets):
		return flushRecorded
	case len(unpublished) > 0:
		return halfPublished
	default:
		return allPublished
	}
}

// TestParquetKilledBetweenWriteAndPublication freezes the process again and again, and kills it once its folder shows
// a moment that no kill has hit yet. The rows are only ever inserted, so one that is lost or doubled shows.
func TestParquetKilledBetweenWriteAndPublication(t *testing.T) {
	t.Parallel()
	source, sink := newSource(t, "mariadb", "CREATE TABLE sale (id INT AUTO_INCREMENT PRIMARY KEY, shop INT)"), lake(t.TempDir())
	k := newTask(t, source, sink).set("sink.flushIntervalMs", 100).set("sink.partitionBy", []string{"shop"})
	k.catchUp(t)
	random, deadline := rand.New(rand.NewPCG(*seed, 5)), time.Now().Add(2*patience)
	for missing := []string{filesStaged, flushRecorded, halfPublished, allPublished}; len(missing) > 0; {
		source.exec(t, "INSERT INTO sale (shop) VALUES (0)")
		run := k.stream(t)
		for look := 0; ; look++ {
			if run.expectRunning(t); time.Now().After(deadline) {
				t.Fatalf("no kill has hit these moments: %q", missing)
			}
			if look%40 == 0 {
				source.exec(t, "INSERT INTO sale (shop) SELECT n FROM "+numbers(40))
			}
			succeed(t, run.command.Process.Signal(syscall.SIGSTOP))
			if time.Sleep(time.Millisecond); slices.Contains(missing, sink.moment(t, k.name)) {
				break
			}
			succeed(t, run.command.Process.Signal(syscall.SIGCONT))
			time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
		}
		run.kill()
		hit := sink.moment(t, k.name)
		t.Log("killed with its files", hit)
		missing = slices.DeleteFunc(missing, func(moment string) bool { return moment == hit })
	}
	k.catchUp(t)
	want := source.rows(t, "SELECT CONCAT_WS(' ', COUNT(*), COUNT(*), SUM(id * shop)) FROM sale")[0][0]
	expectFromDuckDB(t, "SELECT concat_ws(' ', count(*), count(DISTINCT id), sum(id * shop)) AS cells FROM read_parquet("+sink.files("sale")+
		", hive_partitioning = false)", "[map[cells:"+want+"]]")
	if left := sink.moment(t, k.name); left != "" {
		t.Errorf("files are left %s", left)
	}
}

var lakeCases = strings.Fields(`ddl-add-column-default ddl-change-primary-key ddl-column-swap ddl-partition-drop ddl-swap-rename
	ddl-rename-out-of-selection ddl-truncate-recreate no-key-case-differing no-key-duplicates primary-key-update unique-key-swap`)

// TestParquetCases compares the current state of a lake that followed a scenario with a fresh import.
func TestParquetCases(t *testing.T) {
	t.Parallel()
	for _, s := range loadScenarios(t) {
		if !slices.Contains(lakeCases, s.name) {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			source, followed, fresh := s.newSource(t, s.flavors[0]), lake(t.TempDir()), lake(t.TempDir())
			follower, importer := newTask(t, source, followed), newTask(t, source, fresh)
			maps.Copy(follower.keys, s.keys)
			maps.Copy(importer.keys, s.keys)
			s.play(t, source, func() { follower.catchUp(t) })
			importer.catchUp(t)
			expectSameState(t, source, followed, fresh)
		})
	}
}

func expectSameState(t *testing.T, source database, a, b lake) {
	t.Helper()
	columns, keys := source.shapes(t)
	for table := range columns {
		if source.Selected != nil && !source.Selected(table) {
			continue
		}
		got := testserver.DuckDB(t, fmt.Sprintf(`WITH a AS (%s), b AS (%s)
			SELECT (SELECT count(*) FROM a) AS a, (SELECT count(*) FROM b) AS b, (SELECT count(*) FROM (FROM a INTERSECT ALL FROM b)) AS shared`,
			a.current(t, table, columns[table], keys[table]), b.current(t, table, columns[table], keys[table])))[0]
		want := source.rows(t, "SELECT COUNT(*) FROM `"+strings.ReplaceAll(table, "`", "``")+"`")[0][0]
		if fmt.Sprint(got["a"]) != want || fmt.Sprint(got["b"]) != want || fmt.Sprint(got["shared"]) != want {
			t.Errorf("table %s has %s rows, and the lakes have %v", table, want, got)
		}
	}
}

func TestParquetForgetsADroppedColumn(t *testing.T) {
	t.Parallel()
	source, followed, fresh := newSource(t, "mariadb", items), lake(t.TempDir()), lake(t.TempDir())
	k := newTask(t, source, followed)
	k.catchUp(t)
	source.exec(t, "ALTER TABLE item ADD note TEXT; UPDATE item SET note = 'old'; ALTER TABLE item DROP note; CREATE TABLE bare (id INT PRIMARY KEY)")
	if run := k.catchUp(t); run.says("again") {
		t.Fatalf("these statements need no import\n%s", run.tail())
	}
	source.exec(t, "ALTER TABLE item ADD note TEXT; ALTER TABLE bare ADD unused INT")
	k.catchUp(t)
	newTask(t, source, fresh).catchUp(t)
	expectSameState(t, source, followed, fresh)
}

func expectFromDuckDB(t *testing.T, query, want string) {
	t.Helper()
	if got := fmt.Sprint(testserver.DuckDB(t, query)); got != want {
		t.Fatalf("DuckDB finds %s, want %s", got, want)
	}
}

func TestANewTableLeavesTheLakesOtherRows(t *testing.T) {
	t.Parallel()
	const again = "DROP TABLE a; CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (2)"
	for name, c := range map[string]struct {
		key    string
		value  any
		script string
	}{
		"shard":        {"transforms", []rule{{"route": "a", "disjointKeys": true}}, "CREATE TABLE b LIKE a; INSERT INTO b VALUES (2)"},
		"skipped drop": {"transforms", []rule{{"skip": []string{"drop"}}}, again},
		"ignored drop": {"ddl.drop", "ignore", again},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, sink := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1)"), lake(t.TempDir())
			k := newTask(t, source, sink).set(c.key, c.value)
			k.catchUp(t)
			source.exec(t, c.script)
			k.catchUp(t)
			expectFromDuckDB(t, sink.current(t, "a", []string{"id"}, []string{"id"})+" ORDER BY id", "[map[id:1] map[id:2]]")
		})
	}
}

func TestParquetIsReadAfterAChangeOfType(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY, d INT, n FLOAT); INSERT INTO a VALUES (1, 20260131, 1)")
	sink := lake(t.TempDir())
	k := newTask(t, source, sink)
	k.catchUp(t)
	source.exec(t, "ALTER TABLE a MODIFY d DATE, MODIFY n DECIMAL(20, 15); UPDATE a SET n = 1.234567890123456")
	k.catchUp(t)
	choose := strings.Replace(manualQueries(t)[2][1], "'lake/orders/**/*.parquet'", sink.files("a"), 1)
	query := strings.Replace(sink.current(t, "a", []string{"d", "n"}, []string{"id"}), sink.files("a"), "getvariable('files')", 1)
	expectFromDuckDB(t, choose+"SELECT concat_ws(' ', d, n) AS cells FROM ("+query+")", "[map[cells:2026-01-31 1.234567890123456]]")
}

func TestParquetKeepsInferredFractionsAsNumbers(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), lake(t.TempDir())
	topic := broker.NewTopic(t, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, price := range []string{"3", "0.5", "0.125"} {
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(`{"price": `+price+"}")).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	k := newClickTask(t, broker.URL(topic), sink)
	delete(k.keys, "sink.partitionBy")
	k.catchUp(t)
	expectFromDuckDB(t, "SELECT sum(price)::VARCHAR AS total FROM read_parquet("+sink.files("clicks")+", union_by_name = true)", "[map[total:3.625]]")
}

func TestParquetConvertsNoKey(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `SET sql_mode = ''; CREATE TABLE a (d DATE PRIMARY KEY); INSERT INTO a VALUES ('0000-00-00'), ('2026-00-00')`)
	newTask(t, source, lake(t.TempDir())).refuses(t, "column d", "in a key")
}

func TestParquetTakesTheCorrectionOfABadRow(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY, p TEXT); INSERT INTO a VALUES (1, REPEAT('y', 300)), (2, 'short')")
	sink := lake(t.TempDir())
	k := newTask(t, source, sink).set("badRows", "keep").set("sink.partitionBy", []string{"p"})
	k.catchUp(t)
	source.exec(t, "UPDATE a SET p = IF(id = 1, 'fixed', REPEAT('y', 300))")
	k.catchUp(t)
	source.exec(t, "DELETE FROM a WHERE id = 2")
	k.catchUp(t)
	expectFromDuckDB(t, sink.current(t, "a", []string{"id", "p"}, []string{"id"}), "[map[id:1 p:fixed]]")
}

func TestParquetInventsNothingForSparseMessages(t *testing.T) {
	t.Parallel()
	broker, sink := testserver.SharedKafka(t), lake(t.TempDir())
	topic := broker.NewTopic(t, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	// The partition's column comes late and in another case, and the updates have no old row.
	for _, row := range []string{`{"id": 1}`, `{"id": 2, "Region": "eu"}`} {
		text := `{"op": "u", "before": null, "after": ` + row + `, "source": {"db": "web", "table": "a"}}`
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(text)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	k := &task{name: "sparse", dir: t.TempDir(), keys: map[string]any{"name": "sparse", "source.url": broker.URL(topic), "sink.url": sink.url()}}
	k.set("source.key", []string{"id"}).set("sink.partitionBy", []string{"region"}).catchUp(t)
	expectFromDuckDB(t, "SELECT concat_ws(' ', id, region, _after_image_) AS cells FROM read_parquet("+sink.files("*")+
		", union_by_name = true, hive_partitioning = true) ORDER BY 1", "[map[cells:1 Y] map[cells:2 eu Y]]")
}

// produceClicks sends plain messages with the numbers from first up to end, spread over so many regions.
func produceClicks(t testing.TB, broker *testserver.Kafka, topic string, first, end, regions int) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic), kgo.MaxBufferedRecords(100_000))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	for n := first; n < end; n++ {
		late := ""
		if n >= 3000 {
			late = `, "campaign": "spring"`
		}
		text := fmt.Sprintf(`{"n": %d, "region": "r%d", "at": "2026-01-0%dT10:00:00Z", "page": "/items/%x"%s}`, n, n%regions, 1+n%regions%2, n*7919, late)
		client.Produce(t.Context(), &kgo.Record{Key: fmt.Append(nil, n), Value: []byte(text)}, sent.Promise())
	}
	if err := errors.Join(client.Flush(t.Context()), sent.Err()); err != nil {
		t.Fatal(err)
	}
}

func newClickTask(t *testing.T, url string, sink lake) *task {
	k := &task{name: "clicks", dir: t.TempDir(), keys: map[string]any{"name": "clicks", "source.url": url, "sink.url": sink.url()}}
	return k.set("source.format", "json").set("source.table", "clicks").set("sink.partitionBy", []string{"region", "dt=day(at)"})
}

func (l lake) expectClicks(t *testing.T, count, regions int) {
	t.Helper()
	got := testserver.DuckDB(t, fmt.Sprintf(`SELECT count(*) AS rows, count(DISTINCT n) AS numbers, count(campaign) AS late,
		count(*) FILTER (region = 'r' || n %% %d AND day(dt) = 1 + n %% %[1]d %% 2 AND page = printf('/items/%%x', n * 7919)) AS right
		FROM read_parquet(%s, union_by_name = true, hive_partitioning = true)`, regions, l.files("clicks")))[0]
	if want := fmt.Sprintf("map[late:%d numbers:%d right:%[2]d rows:%[2]d]", count-3000, count); fmt.Sprint(got) != want {
		t.Fatalf("DuckDB finds %v, want %s", got, want)
	}
}

func (l lake) countFiles(t testing.TB) (count int) {
	t.Helper()
	err := filepath.WalkDir(string(l), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".parquet") {
			count++
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return count
}

func TestKafkaIntoParquetUnderKills(t *testing.T) {
	t.Parallel()
	const regions, perRound = 12, 4000
	broker, sink := testserver.SharedKafka(t), lake(t.TempDir())
	topic := broker.NewTopic(t, 3)
	k := newClickTask(t, broker.URL(topic), sink).set("sink.flushIntervalMs", 100).set("sink.maxOpenPartitions", 2)
	random := rand.New(rand.NewPCG(*seed, 4))
	for round := range 10 {
		produceClicks(t, broker, topic, round*perRound, (round+1)*perRound, regions)
		// The cap keeps rows coming while a flush runs, and a new file says that one is publishing.
		before, run := sink.countFiles(t), k.set("coordinator.throttleRps", 8000).start(t, "run")
		for start := time.Now(); run.running() && time.Since(start) < patience; time.Sleep(time.Millisecond) {
			if files, _ := filepath.Glob(filepath.Join(string(sink), "clicks/*/*/*.parquet")); len(files) > before {
				break
			}
		}
		time.Sleep(time.Duration(round%2*random.IntN(200)) * time.Millisecond)
		run.expectRunning(t)
		run.kill()
	}
	k.set("coordinator.throttleRps", 0).catchUp(t)
	sink.expectClicks(t, 10*perRound, regions)
}

func TestParquetWritesOneFileForEachPartition(t *testing.T) {
	t.Parallel()
	const regions = 200
	broker, sink := testserver.SharedKafka(t), lake(t.TempDir())
	topic := broker.NewTopic(t, 1)
	produceClicks(t, broker, topic, 3000, 40_000, regions)
	produceClicks(t, broker, topic, 0, 3000, regions)
	k := newClickTask(t, broker.URL(topic), sink).set("sink.flushIntervalMs", 3_600_000).set("coordinator.throttleMemoryBound", "2MiB").
		set("source.columns", []string{"n bigint", "region varchar(8)", "at timestamp", "page text", "campaign text"})
	run := k.start(t, "run")
	run.await(t, func() error {
		if status := k.start(t, "status", "--json").expectExit(t, 0); !regexp.MustCompile(`"rowsRead": *40000`).MatchString(status.output()) {
			return errors.New(status.output())
		}
		return nil
	})
	if status := k.status(t); sink.countFiles(t) != 0 || *status.RowsApplied != 0 || *status.LatencySeconds == 0 {
		t.Fatalf("rows count as written before their flush: %+v", status)
	}
	run.await(t, func() error {
		if found := k.start(t, "diagnose").expectExit(t, 0); !found.says("partition-thrash") || !found.says("region") || !found.says("200") {
			return errors.New(found.output())
		}
		return nil
	})
	run.stop(t, syscall.SIGTERM)
	if sink.expectClicks(t, 40_000, regions); sink.countFiles(t) != regions {
		t.Fatalf("%d files for %d partitions", sink.countFiles(t), regions)
	}
}

// BenchmarkPartitions drains one backlog with 3 partition values and one with 500, and reports the ratio of their speeds.
func BenchmarkPartitions(b *testing.B) {
	const messages = 3_000_000
	broker := testserver.SharedKafka(b)
	path, err := binary()
	if err != nil {
		b.Fatal(err)
	}
	speed := map[int]float64{}
	for _, regions := range []int{3, 500} {
		topic, dir := broker.NewTopic(b, 3), b.TempDir()
		produceClicks(b, broker, topic, 3000, 3000+messages, regions)
		file := fmt.Sprintf("source: {url: %q, format: json}\nsink: {url: 'parquet:lake', partitionBy: [region]}\n"+
			"coordinator: {throttleMemoryBound: 64MiB}", broker.URL(topic))
		if err := os.WriteFile(filepath.Join(dir, "task.yaml"), []byte(file), 0o600); err != nil {
			b.Fatal(err)
		}
		command := exec.Command(path, "run", "task.yaml", "--until", "caught-up")
		command.Dir = dir
		start := time.Now()
		if output, err := command.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		speed[regions] = messages / time.Since(start).Seconds()
		b.ReportMetric(speed[regions], fmt.Sprintf("rows/s@%d", regions))
		b.ReportMetric(float64(lake(dir).countFiles(b)), fmt.Sprintf("files@%d", regions))
		b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), fmt.Sprintf("peak-MiB@%d", regions))
	}
	b.ReportMetric(speed[500]/speed[3], "ratio")
}

func TestParquetKeepsItsPartitions(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY, region TEXT, at DATE); INSERT INTO a VALUES (1, 'eu', '2026-01-31')")
	sink, levels := lake(t.TempDir()), []string{"region", "dt=day(at)"}
	k := newTask(t, source, sink).set("sink.partitionBy", levels)
	k.catchUp(t)
	for _, other := range [][]string{{"region"}, {"region", "dt=month(at)"}} {
		k.set("sink.partitionBy", other).refuses(t, "partitioned by [region, dt=day(at)]")
	}
	source.exec(t, "ALTER TABLE a RENAME COLUMN region TO area")
	k.set("sink.partitionBy", levels).refuses(t, "column region", "millrace resync")
	k.start(t, "resync", "a").expectExit(t, 0)
	k.set("transforms", []rule{{"rename": map[string]string{"area": "region"}}}).catchUp(t)
	expectFromDuckDB(t, sink.current(t, "a", []string{"id", "region"}, []string{"id"}), "[map[id:1 region:eu]]")
}

func TestAMergedTablesReloadVoidsItsOldRowsInParquet(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
	sink := lake(t.TempDir())
	k := newTask(t, source, sink).set("transforms", []rule{{"route": "a", "disjointKeys": true}}).set("source.onUnsupported", "recopy")
	k.catchUp(t)
	source.exec(t, "TRUNCATE b")
	k.catchUp(t)
	expectFromDuckDB(t, sink.current(t, "a", []string{"id"}, []string{"id"}), "[map[id:1]]")
}
