package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/format/message"
	"millrace/internal/test/testserver"
)

// estate has several levels, a composite text key that is part of its child's key, a reference to a unique key, a table that
// refers to itself, and two paths from a farm to one row.
const estate = `
	CREATE TABLE farm (id INT PRIMARY KEY, code VARCHAR(9) COLLATE utf8mb4_unicode_ci UNIQUE);
	CREATE TABLE field (code VARCHAR(9) COLLATE utf8mb4_unicode_ci, n INT, v INT, PRIMARY KEY (code, n),
		FOREIGN KEY (code) REFERENCES farm (code) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE crop (id INT PRIMARY KEY, code VARCHAR(9) COLLATE utf8mb4_unicode_ci, n INT, farm INT, v INT,
		FOREIGN KEY (code, n) REFERENCES field (code, n) ON DELETE SET NULL ON UPDATE CASCADE,
		FOREIGN KEY (farm) REFERENCES farm (id) ON DELETE CASCADE ON UPDATE SET NULL);
	CREATE TABLE task (id INT PRIMARY KEY, up INT, crop INT, v INT,
		FOREIGN KEY (up) REFERENCES task (id) ON DELETE CASCADE, FOREIGN KEY (crop) REFERENCES crop (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE visit (farm INT, task INT, v INT,
		FOREIGN KEY (farm) REFERENCES farm (id) ON DELETE SET NULL ON UPDATE CASCADE, FOREIGN KEY (task) REFERENCES task (id) ON DELETE CASCADE);`

var estateTables = []string{"farm", "field", "crop", "task", "visit"}

// In these, $f is a farm, $c a code, $n one of three numbers, and $i one of 30. IGNORE passes over what breaks a key.
var estateInserts = []string{
	"INSERT IGNORE INTO farm VALUES ($f, $c)",
	"INSERT IGNORE INTO field VALUES ($c, $n, 0), ($c, $n, 0)",
	"INSERT IGNORE INTO crop (id, code, n, farm, v) VALUES ($i, $c, $n, $f, 0), ($i, $c, $n, NULL, 0), ($i, $c, $n, $f, 0)",
	"INSERT IGNORE INTO task (id, up, crop, v) VALUES ($i, NULL, $i, 0), ($i, $i, NULL, 0), ($i, $i, $i, 0)",
	"INSERT IGNORE INTO visit VALUES ($f, NULL, 0), ($f, NULL, 0), ($f, $i, $n)",
}

var estateChanges = []string{
	"UPDATE IGNORE farm SET code = $c WHERE id = $f", "UPDATE IGNORE farm SET code = UPPER(code) WHERE id = $f", "UPDATE IGNORE farm SET id = $f WHERE id = $f",
	"UPDATE IGNORE field SET n = $n WHERE code = $c", "UPDATE IGNORE crop SET id = $i WHERE id = $i", "UPDATE crop SET v = v + 1 WHERE id > $i",
	"UPDATE IGNORE task SET up = $i WHERE id = $i AND up IS NULL", "UPDATE visit SET v = v + 1 WHERE farm = $f LIMIT 1",
	"DELETE IGNORE FROM farm WHERE id IN ($f, $f) AND $n = 0", "DELETE IGNORE FROM field WHERE code = $c AND n = $n", "DELETE IGNORE FROM task WHERE id IN ($i, $i)",
	"DELETE IGNORE FROM crop WHERE id = $i", "SET foreign_key_checks = 0; DELETE FROM farm WHERE id = $f AND $n = 0; SET foreign_key_checks = 1",
}

// estateCodes has several spellings of each code, which only the source's collation finds equal.
var estateCodes = strings.Split("'a','A','a ','á','ss','ß','SS ','b','B','c','ç','d'", ",")

// workEstate runs seeded statements, twenty to a transaction.
func workEstate(t *testing.T, source database, random *rand.Rand, steps int) {
	t.Helper()
	db, err := source.Server.Open(source.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	for step := range steps + 1 {
		parts := strings.Split(pick(random, pick(random, [][]string{estateInserts, estateInserts, estateChanges})), "$")
		statement := parts[0]
		for _, part := range parts[1:] {
			values := map[byte]any{'f': random.IntN(6), 'c': pick(random, estateCodes), 'n': random.IntN(3), 'i': random.IntN(30)}
			statement += fmt.Sprint(values[part[0]]) + part[1:]
		}
		if step == steps {
			statement = "COMMIT"
		} else if step%20 == 0 {
			statement = "COMMIT; BEGIN"
		}
		// A cascade may run into an orphan's key, which IGNORE does not cover.
		if _, err := db.Exec(statement); err != nil && !strings.Contains(err.Error(), "would lead to a duplicate entry") {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// hologresSink is PostgreSQL in the place of Hologres.
type hologresSink struct{ postgresSink }

func (h hologresSink) url() string {
	return strings.Replace(h.postgresSink.url(), "postgres", "hologres", 1)
}

func (h hologresSink) expectSame(t *testing.T, source database, tables ...string) {
	t.Helper()
	columns, _ := source.shapes(t)
	for _, table := range tables {
		query := "SELECT concat_ws(' ', " + strings.Join(columns[table], ", ") + ") FROM " + table
		got, want := slices.Concat(h.server.Rows(t, h.name, query)...), slices.Concat(source.rows(t, query)...)
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("Hologres has %q in %s, and the source %q", got, table, want)
		}
	}
}

// expectNoReload keeps a new import from hiding a wrong cascade.
func expectNoReload(t *testing.T, run *process) {
	t.Helper()
	if run.says("importing a table again") {
		t.Fatalf("a table was imported again:\n%s", run.tail())
	}
}

// TestCascadesUnderKills compares three sinks with what the source's own foreign keys did in a seeded history.
func TestCascadesUnderKills(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		random := rand.New(rand.NewPCG(*seed, 21))
		source := newSource(t, flavor, estate)
		workEstate(t, source, random, 150)
		broker, postgres := testserver.SharedKafka(t), testserver.SharedPostgres(t)
		name, files, hologres := broker.NewTopic(t, 1), lake(t.TempDir()), hologresSink{newPostgresSink(t, postgres)}
		postgres.Exec(t, hologres.name, testserver.HologresRoutines)
		// The reader's tables have the foreign keys, and must not cascade a second time.
		r := newRelay(t, source, newSink(t, flavor, estate), broker.URL(name), "debezium")
		tasks := []*task{
			r.producer, newTask(t, source, files).set("sink.flushIntervalMs", 100), newTask(t, source, hologres).set("source.exclude", []string{"visit"}),
		}
		for _, k := range tasks {
			k.catchUp(t)
			k.set("coordinator.throttleRps", 500)
		}
		for round := range *kills / 4 {
			if round == 1 {
				source.exec(t, "ALTER TABLE crop ADD COLUMN late INT DEFAULT NULL AFTER id; INSERT INTO crop (id) VALUES (99)")
			}
			workEstate(t, source, random, 500)
			var runs []*process
			for _, k := range tasks {
				runs = append(runs, k.start(t, "run"))
			}
			for i, run := range runs {
				run.await(t, func() error { return tasks[i].hasApplied(t) })
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				run.kill()
				expectNoReload(t, run)
			}
		}
		for _, k := range tasks {
			expectNoReload(t, k.set("coordinator.throttleRps", 0).catchUp(t))
		}
		files.expectCurrent(t, source, estateTables...)
		hologres.expectSame(t, source, estateTables[:4]...)
		r.sync(t)
		expectSameRepeats(t, readKafka(t, broker, name))
	})
}

// expectSameRepeats checks that all messages with one position have the same rows.
func expectSameRepeats(t *testing.T, messages []message.Message) {
	t.Helper()
	first := map[string][]byte{}
	for _, m := range messages {
		position := string(m.Header(message.HeaderPosition))
		if position == "" || m.Value == nil {
			continue
		}
		_, payload, _ := bytes.Cut(m.Value, []byte(`"payload":`))
		rows, _, _ := bytes.Cut(payload, []byte(`"source":`))
		if earlier, repeated := first[position]; len(rows) == 0 || repeated && !bytes.Equal(earlier, rows) {
			t.Fatalf("position %s has %s, and then %s", position, earlier, rows)
		}
		first[position] = rows
	}
}

const family = `CREATE TABLE p (id INT PRIMARY KEY);
	CREATE TABLE c (id INT PRIMARY KEY, p INT, v VARCHAR(9), CONSTRAINT to_p FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);`

func newFamily(t *testing.T, children int) (database, lake, *task) {
	t.Helper()
	source := newSource(t, "mariadb", family+"INSERT INTO p SELECT n FROM "+numbers(9)+"; INSERT INTO c SELECT n, 1 + n % 9, 'x' FROM "+numbers(children))
	files := lake(t.TempDir())
	return source, files, newTask(t, source, files)
}

func TestALargeCascadeResumesInItsMiddle(t *testing.T) {
	t.Parallel()
	source, files, k := newFamily(t, 9000)
	k.catchUp(t)
	source.exec(t, "DELETE FROM p WHERE id < 9")
	// A stop flushes, and so leaves the checkpoint inside the cascade.
	for range 2 {
		run := k.set("coordinator.throttleRps", 2000).start(t, "run")
		k.awaitState(t, run, "streaming")
		time.Sleep(300 * time.Millisecond)
		run.stop(t, syscall.SIGTERM)
	}
	expectNoReload(t, k.set("coordinator.throttleRps", 0).catchUp(t))
	expectFromDuckDB(t, "SELECT count(*) = 8000 AND count(DISTINCT id) = 8000 AS once FROM read_parquet("+files.files("c")+") WHERE _operation_type_ = 'D'", "[map[once:true]]")
	files.expectCurrent(t, source, "p", "c")
}

func TestCascadesSurviveTheLossOfTheirIndex(t *testing.T) {
	t.Parallel()
	source, files, k := newFamily(t, 90)
	folder := filepath.Join(k.dir, "state", k.name)
	index := filepath.Join(folder, "cascades.db")
	k.catchUp(t)
	old, err := os.ReadFile(index)
	if err != nil {
		t.Fatal(err)
	}
	for i, harm := range []func() error{
		func() error { return os.WriteFile(index, old, 0o600) },
		func() error { return os.WriteFile(index, bytes.Repeat([]byte("x"), 8192), 0o600) },
		func() error { return os.RemoveAll(folder) },
		func() error { // the index must not be trusted after a run that did without it
			source.exec(t, "INSERT INTO c VALUES (200, 4, 'z'); DELETE FROM p WHERE id = 9")
			expectNoReload(t, k.set("source.cascades", "ignore").catchUp(t))
			delete(k.keys, "source.cascades")
			return nil
		},
	} {
		source.exec(t, fmt.Sprintf("INSERT INTO c VALUES (%d, %d, 'y')", 100+i, i+1))
		expectNoReload(t, k.catchUp(t))
		if err := harm(); err != nil {
			t.Fatal(err)
		}
		source.exec(t, fmt.Sprintf("DELETE FROM p WHERE id = %d", i+1))
		k.start(t, "run", "--until", "caught-up").expectExit(t, 0, "importing a table again")
		files.expectCurrent(t, source, "p", "c")
	}
}

func TestCascadesFollowDDL(t *testing.T) {
	t.Parallel()
	source, files, k := newFamily(t, 90)
	source.exec(t, "CREATE TABLE late (id INT PRIMARY KEY, p INT); INSERT INTO late SELECT id, p FROM c")
	k.catchUp(t)
	source.exec(t, `ALTER TABLE c ADD w INT FIRST, MODIFY v VARCHAR(20); UPDATE c SET w = 1 WHERE id < 40; UPDATE p SET id = 11 WHERE id = 1;
		CREATE TABLE d (id INT PRIMARY KEY, c INT); ALTER TABLE d ADD FOREIGN KEY (c) REFERENCES c (id) ON DELETE SET NULL;
		INSERT INTO d SELECT id, id FROM c; DELETE FROM p WHERE id = 2;
		TRUNCATE d; INSERT INTO d SELECT id, id FROM c WHERE id < 30; DELETE FROM p WHERE id = 3`)
	expectNoReload(t, k.catchUp(t))
	files.expectCurrent(t, source, "p", "c", "d")

	source.exec(t, `DELETE FROM late WHERE p < 4; ALTER TABLE late ADD FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE; DELETE FROM p WHERE id = 4`)
	k.catchUp(t)
	source.exec(t, "DELETE FROM p WHERE id = 5; ALTER TABLE c DROP FOREIGN KEY to_p; DELETE FROM p WHERE id = 6; DELETE FROM c WHERE p = 7")
	expectNoReload(t, k.catchUp(t))
	files.expectCurrent(t, source, "p", "c", "d", "late")
}

func TestACascadedRowHasTheDefaultOfALaterColumn(t *testing.T) {
	t.Parallel()
	source, _, _ := newFamily(t, 20)
	broker := testserver.SharedKafka(t)
	r := newRelay(t, source, newSink(t, "mariadb", ""), broker.URL(broker.NewTopic(t, 3)), "canal")
	r.sync(t)
	source.exec(t, `ALTER TABLE c ADD w VARCHAR(9) CHARSET latin1 DEFAULT 'w' AFTER id, ADD d DECIMAL(5, 2) DEFAULT 1.5; UPDATE p SET id = id + 10`)
	expectNoReload(t, r.producer.catchUp(t))
	r.sync(t)
}

func TestCascadesGoOnAtAnotherNode(t *testing.T) {
	t.Parallel()
	source, _, _ := newFamily(t, 90)
	c, broker := startCluster(t, 2), testserver.SharedKafka(t)
	r := newRelay(t, source, newSink(t, "mariadb", family), broker.URL(broker.NewTopic(t, 1)), "maxwell")
	c.nodes[0].submit(t, r.producer).expectExit(t, 0)
	first := c.owner(t, c.nodes[0], r.producer.name, nil)
	reader := r.consumer.start(t, "run")
	source.exec(t, "DELETE FROM p WHERE id = 1")
	r.consumer.awaitSame(t, reader)
	first.stop(t, syscall.SIGTERM)
	source.exec(t, "DELETE FROM p WHERE id = 2")
	r.consumer.awaitSame(t, reader)
	source.exec(t, "UPDATE p SET id = 13 WHERE id = 3")
	r.consumer.awaitSame(t, reader)
}

func TestCascadesOfATaskThatImportsNothing(t *testing.T) {
	t.Parallel()
	source, files, k := newFamily(t, 90)
	file, position := source.logEnd(t)
	k.set("mode", "incremental").set("source.start", file+":"+position).refuses(t, "to_p", "source.start", "source.cascades: ignore")
	delete(k.keys, "source.start")
	k.set("source.exclude", []string{"p"}).refuses(t, "to_p", "leaves out", "source.cascades: ignore")
	delete(k.keys, "source.exclude")
	// The sink never sees the foreign key's column.
	k.set("transforms", []rule{{"tables": []string{"c"}, "exclude": []string{"p"}}}).set("source.cascadeSecret", "pepper").catchUp(t)
	source.exec(t, "DELETE FROM p WHERE id = 1")
	expectNoReload(t, k.catchUp(t))
	expectFromDuckDB(t, "SELECT count(*) = 10 AND bool_and(id % 9 = 0 AND _operation_type_ = 'D') AS once FROM read_parquet("+files.files("c")+")", "[map[once:true]]")
}

// expectNotInIndex fails if a file of the task's index of cascades has one of the texts.
func expectNotInIndex(t *testing.T, k *task, texts ...string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(k.dir, "state", k.name, "cascades.db*"))
	if len(paths) == 0 {
		t.Fatal("the task has no index")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range texts {
			if bytes.Contains(content, []byte(text)) {
				t.Errorf("%s has %q", filepath.Base(path), text)
			}
		}
	}
}

// expectAsImported compares the current rows of some tables, given with their keys, with those of a new import.
func expectAsImported(t *testing.T, source database, streamed lake, rules []rule, keys map[string][]string) {
	t.Helper()
	imported := lake(t.TempDir())
	newTask(t, source, imported).set("transforms", rules).set("source.cascades", "ignore").catchUp(t)
	for table, key := range keys {
		var columns []string
		for _, row := range testserver.DuckDB(t, "SELECT column_name FROM (DESCRIBE FROM read_parquet("+imported.files(table)+"))") {
			if column := row["column_name"].(string); column[0] != '_' && column != "dt" {
				columns = append(columns, column)
			}
		}
		rows := func(l lake) string {
			return fmt.Sprint(testserver.DuckDB(t, "SELECT "+strings.Join(columns, ", ")+" FROM ("+l.current(t, table, columns, key)+") ORDER BY ALL"))
		}
		if got, want := rows(streamed), rows(imported); got != want || want == "[]" {
			t.Errorf("the stream leaves %s with\n%s\nand an import with\n%s", table, got, want)
		}
	}
}

// In clinic, each value starts with its column's name. A ward's code is compared without regard to case.
const clinic = `
	CREATE TABLE ward (id INT PRIMARY KEY, code VARCHAR(20) COLLATE utf8mb4_unicode_ci UNIQUE);
	CREATE TABLE patient (ssn VARCHAR(20) PRIMARY KEY, code VARCHAR(20) COLLATE utf8mb4_unicode_ci, ward INT,
		email VARCHAR(20), card VARCHAR(20), born DATE, pin INT, note VARCHAR(20), illness VARCHAR(20), details VARCHAR(40),
		FOREIGN KEY (code) REFERENCES ward (code) ON DELETE CASCADE ON UPDATE CASCADE,
		FOREIGN KEY (ward) REFERENCES ward (id) ON DELETE SET NULL ON UPDATE CASCADE);
	CREATE TABLE stay (ssn VARCHAR(20), note VARCHAR(20), email VARCHAR(20),
		FOREIGN KEY (ssn) REFERENCES patient (ssn) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO ward VALUES (1, 'code-a'), (2, 'code-b'), (3, 'code-c');`

func admit(first, last int) (script string) {
	for n := first; n <= last; n++ {
		script += fmt.Sprintf(`INSERT INTO patient VALUES ('ssn-%[1]d', 'CODE-%[2]c', %[3]d, NULLIF('email-%[1]d', 'email-4'), 'card-%[1]d', '1971-02-03',
			%[1]d, 'note-%[1]d', 'illness-%[1]d', '{"city": "c%[1]d", "x": "details-"}');
			INSERT INTO stay VALUES ('ssn-%[1]d', 'note-a', 'email-%[1]d'), ('ssn-%[1]d', 'note-b', 'email-%[1]d');`, n, 'a'+n%3, 1+n/3%3)
	}
	return script
}

// The cascaded rows must be those that a new import gives, though the index has lost their real values.
func TestTheIndexOfCascadesHidesWhatTransformsHide(t *testing.T) {
	t.Parallel()
	hash, partial := rule{"method": "hash", "secret": "pepper"}, rule{"method": "partial", "keepLast": 1}
	for name, c := range map[string]struct {
		rules  []rule
		hidden []string
		secret string
	}{
		"with a mask's secret": {rules: []rule{
			{"parse": rule{"details": rule{"city": "varchar(9)"}}, "mask": rule{"ssn": hash, "code": hash, "email": hash, "card": partial}},
			{"mask": rule{"card": hash, "born": partial, "pin": rule{"method": "constant", "value": "7"}}, "exclude": []string{"note", "illness", "details"}},
		}, hidden: []string{"ssn-", "details-"}},
		"with its own": {rules: []rule{
			{"tables": []string{"patient"}, "filter": `illness != "illness-2"`},
			{"mask": rule{"email": partial, "card": partial, "born": partial, "illness": rule{"method": "null"}}, "exclude": []string{"note", "code"}},
		}, secret: "pepper"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, streamed := newSource(t, "mariadb", clinic+admit(1, 9)), lake(t.TempDir())
			k := newTask(t, source, streamed).set("transforms", c.rules)
			if c.secret != "" {
				k.set("source.cascadeSecret", c.secret)
			}
			k.catchUp(t)
			source.exec(t, admit(10, 18)+`UPDATE ward SET code = 'code-z' WHERE id = 1; UPDATE ward SET id = 7 WHERE id = 1;
				UPDATE patient SET ssn = 'ssn-99', note = 'note-new' WHERE ssn = 'ssn-3'; UPDATE ward SET code = 'Code-Z' WHERE id = 7`)
			expectNoReload(t, k.catchUp(t))
			source.exec(t, `ALTER TABLE patient ADD late INT; DELETE FROM stay WHERE note = 'note-a' AND ssn < 'ssn-2';
				DELETE FROM ward WHERE id = 2; UPDATE ward SET code = 'code-y' WHERE id = 7`)
			expectNoReload(t, k.catchUp(t))
			expectNotInIndex(t, k, append(c.hidden, "email-", "card-", "note-", "illness-", "1971-02", "code-", "CODE-", "Code-", "pepper")...)
			expectAsImported(t, source, streamed, c.rules, map[string][]string{"patient": {"ssn"}, "stay": nil})
		})
	}
}

func TestTheIndexOfCascadesTakesASecretForWhatItNeeds(t *testing.T) {
	t.Parallel()
	source, files, k := newFamily(t, 90)
	const fix = "source.cascadeSecret"
	k.set("transforms", []rule{{"tables": []string{"c"}, "filter": `v != "y"`, "exclude": []string{"p", "v"}}})
	k.start(t, "check").expectExit(t, 1, "column p (it is in foreign key to_p)", "column v (filter, add or parse reads it)", fix, "source.cascades: ignore")
	k.refuses(t, "column p", fix)
	if written, _ := filepath.Glob(filepath.Join(k.dir, "state", k.name, "cascades.db*")); written != nil {
		t.Errorf("the refused task has written %s", written)
	}
	k.set("source.cascades", "ignore").start(t, "check").expectExit(t, 0)
	delete(k.keys, "source.cascades")

	// A column that is only dropped takes no secret, and its default does not reach the file.
	rules := []rule{{"tables": []string{"c"}, "include": []string{"id", "p"}}, {"tables": []string{"d*"}, "exclude": []string{"c"}}}
	k.set("transforms", rules).catchUp(t)
	source.exec(t, "ALTER TABLE c ADD w VARCHAR(20) DEFAULT 'default-w'; UPDATE p SET id = 11 WHERE id = 1")
	expectNoReload(t, k.catchUp(t))
	expectNotInIndex(t, k, "default-w")

	source.exec(t, `DELETE FROM p WHERE id = 2; CREATE TABLE d (id INT PRIMARY KEY, c INT, CONSTRAINT to_c FOREIGN KEY (c) REFERENCES c (id) ON DELETE CASCADE);
		INSERT INTO d SELECT id, id FROM c; DELETE FROM p WHERE id = 3`)
	k.refuses(t, "column c (it is in foreign key to_c)", fix)
	expectNoReload(t, k.set(fix, "pepper").catchUp(t))
	keys := map[string][]string{"c": {"id"}, "d": {"id"}}
	expectAsImported(t, source, files, rules, keys)

	source.exec(t, "DELETE FROM p WHERE id = 4")
	k.set(fix, "paprika").start(t, "run", "--until", "caught-up").expectExit(t, 0, "importing a table again")
	source.exec(t, "DELETE FROM p WHERE id = 5")
	expectNoReload(t, k.catchUp(t))
	expectAsImported(t, source, files, rules, keys)
	delete(k.keys, fix)
	k.start(t, "check").expectExit(t, 1, "to_c", fix)
}

func TestANewMaskReachesTheIndexOfCascades(t *testing.T) {
	t.Parallel()
	k := newTask(t, newSource(t, "mariadb", clinic+admit(1, 100)), lake(t.TempDir()))
	k.catchUp(t)
	k.set("transforms", []rule{{"exclude": []string{"illness"}, "keepOldRows": true}})
	k.start(t, "run", "--until", "caught-up").expectExit(t, 0, "importing a table again")
	expectNotInIndex(t, k, "illness-")
	// A table that has left the task leaves nothing in the file's free pages.
	k.set("source.exclude", []string{"stay"}).catchUp(t)
	expectNotInIndex(t, k, "note-b")
}

func TestCascadesThroughConcealedForeignKeys(t *testing.T) {
	t.Parallel()
	random, source, files := rand.New(rand.NewPCG(*seed, 22)), newSource(t, "mariadb", estate), lake(t.TempDir())
	hash := rule{"method": "hash", "secret": "pepper"}
	rules := []rule{
		{"tables": []string{"field"}, "mask": rule{"code": hash}},
		{"tables": []string{"crop"}, "mask": rule{"code": hash, "id": hash}, "exclude": []string{"farm"}},
		{"tables": []string{"task"}, "mask": rule{"crop": hash}, "exclude": []string{"up"}},
		{"tables": []string{"visit"}, "mask": rule{"farm": hash}, "exclude": []string{"task"}},
	}
	k := newTask(t, source, files).set("transforms", rules)
	for range 3 {
		workEstate(t, source, random, 400)
		expectNoReload(t, k.catchUp(t))
	}
	expectAsImported(t, source, files, rules, map[string][]string{"field": {"code", "n"}, "crop": {"id"}, "task": {"id"}, "visit": nil})
}
