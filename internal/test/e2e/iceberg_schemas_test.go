package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

// An icebergAlter changes a table that has the columns id, n, d, v and tm. @ stands for the table's name.
type icebergAlter struct {
	table, script string
	reloads       bool
}

var icebergAltersOfMySQL = []icebergAlter{
	{"null_default", "ALTER TABLE @ ADD COLUMN x INT DEFAULT NULL", false},
	{"placed", "ALTER TABLE @ ADD COLUMN x INT AFTER id, ADD COLUMN y TEXT FIRST, MODIFY v VARCHAR(5) AFTER n", false},
	{"wide_text", "ALTER TABLE @ MODIFY v VARCHAR(300); ALTER TABLE @ MODIFY v TEXT", false},
	{"wide_decimal", "ALTER TABLE @ MODIFY d DECIMAL(12,2); UPDATE @ SET d = d - 1 WHERE id = 1; ALTER TABLE @ MODIFY d DECIMAL(30,2)", false},
	{"wide_int", "SET sql_mode = ''; ALTER TABLE @ MODIFY n INT; ALTER TABLE @ MODIFY n BIGINT, MODIFY id BIGINT NOT NULL", false},
	{"indexed", "CREATE INDEX by_n ON @ (n); ALTER TABLE @ ADD UNIQUE by_id (id); UPDATE @ SET n = 7 WHERE id = 1; DROP INDEX by_id ON @", false},
	{"commented", "ALTER TABLE @ COMMENT 'a', MODIFY n SMALLINT COMMENT 'b'; ALTER TABLE @ ALTER n SET DEFAULT 4", false},
	{"required", "ALTER TABLE @ MODIFY n SMALLINT NOT NULL", false},
	{"constant", "ALTER TABLE @ ADD COLUMN x INT DEFAULT 5", true},
	{"scaled", "ALTER TABLE @ MODIFY d DECIMAL(9,4)", true},
	{"fraction", "ALTER TABLE @ MODIFY tm TIME(3)", true},
	{"filled", "SET sql_mode = ''; ALTER TABLE @ MODIFY v VARCHAR(5) NOT NULL", true},
	{"clipped", "SET sql_mode = ''; ALTER TABLE @ MODIFY v TEXT; ALTER TABLE @ MODIFY v VARCHAR(1)", true},
	{"numbered", "DELETE FROM @ WHERE id = 1; ALTER TABLE @ MODIFY id INT NOT NULL AUTO_INCREMENT UNIQUE", true},
}

var icebergAltersOfPostgres = []icebergAlter{
	{"null_default", "ALTER TABLE @ ADD COLUMN x int DEFAULT NULL, ADD COLUMN y varchar(3) DEFAULT NULL", false},
	{"wide_text", "ALTER TABLE @ ALTER v TYPE varchar(300)", false},
	{"unlimited_text", "ALTER TABLE @ ALTER v TYPE text", false},
	{"wide_decimal", "ALTER TABLE @ ALTER d TYPE numeric(30,2)", false},
	{"indexed", "CREATE INDEX ON @ (n); CREATE UNIQUE INDEX ON @ (v)", false},
	{"commented", "COMMENT ON TABLE @ IS 'a'; COMMENT ON COLUMN @.n IS 'b'; ALTER TABLE @ ALTER n SET DEFAULT 4", false},
	{"required", "ALTER TABLE @ ALTER n SET NOT NULL", false},
	{"constant", "ALTER TABLE @ ADD COLUMN x int DEFAULT 5", true},
	// The server rewrites the table, and its log does not say whether USING gave other values.
	{"wide_int", "ALTER TABLE @ ALTER n TYPE bigint", true},
}

// followAlters gives each change a table with a key and one without, and checks which of them the task imports again.
func followAlters(t *testing.T, k *task, exec func(script string), setup string, alters []icebergAlter) {
	t.Helper()
	each := func(script func(icebergAlter) string) {
		for _, a := range alters {
			exec(strings.NewReplacer("@", a.table+"_keyed", "$key", "PRIMARY KEY").Replace(script(a)) + ";" +
				strings.NewReplacer("@", a.table+"_heap", "$key", "NOT NULL").Replace(script(a)))
		}
	}
	each(func(icebergAlter) string {
		return "CREATE TABLE @ (id INT $key, n SMALLINT, d DECIMAL(5,2), v VARCHAR(5), tm TIME(0)); " + setup +
			"INSERT INTO @ VALUES (0, 1, 0, NULL, NULL), (1, -1, -1.5, 'one', '01:00:00'), (2, 2, 2.5, 'two', '02:00:00'), (3, 3, 3, 'six', NULL)"
	})
	k.catchUp(t)
	each(func(a icebergAlter) string { return a.script })
	each(func(icebergAlter) string { return "UPDATE @ SET n = 9 WHERE id = 2; DELETE FROM @ WHERE id = 3" })
	output := k.catchUp(t).output()
	for _, a := range alters {
		for _, table := range []string{a.table + "_keyed", a.table + "_heap"} {
			reloaded := slices.ContainsFunc(strings.Split(output, "\n"), func(line string) bool {
				return strings.Contains(line, "importing a table again") && strings.Contains(line, "."+table+" ")
			})
			if reloaded != a.reloads {
				t.Errorf("%s, a new import: %t, want %t\n%s", table, reloaded, a.reloads, output)
			}
		}
	}
	k.start(t, "verify", "--strict").expectExit(t, 0, "identical")
}

func TestIcebergReloadsOnlyIfMySQLsAlterOutdatesItsFiles(t *testing.T) {
	t.Parallel()
	source, place := newSource(t, "mysql", ""), newIcebergFolder(t)
	followAlters(t, newTask(t, source, place), func(script string) { source.execAndLeave(t, script) }, "", icebergAltersOfMySQL)
	succeed(t, compare.Iceberg(source.Database, readPlaces(t, testserver.PyIceberg, place)[0]))
}

func TestIcebergReloadsOnlyIfPostgresAlterOutdatesItsFiles(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgres(t)
	db := server.NewDatabase(t)
	k := newTaskFrom(t, server.URL(db), newIcebergFolder(t))
	followAlters(t, k, func(script string) { server.Exec(t, db, script) }, "ALTER TABLE @ REPLICA IDENTITY FULL; ", icebergAltersOfPostgres)
}

func TestReadersSeeAMergedTablesReloadAsOneSnapshot(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `CREATE TABLE a (id INT PRIMARY KEY, n INT); CREATE TABLE b LIKE a; CREATE TABLE c LIKE a;
		INSERT INTO a VALUES (1, 1), (4, 4); INSERT INTO b VALUES (2, 2); INSERT INTO c VALUES (3, 3)`)
	place := newIcebergFolder(t)
	k := newTask(t, source, place).set("transforms", []rule{{"route": "whole", "disjointKeys": true}})
	k.catchUp(t)

	// Every metadata file is a version that a reader may have met. They are copied after each run, since the oldest are removed.
	var scan testserver.IcebergScan
	kept, folder := t.TempDir(), filepath.Dir(place.catalog(t)["whole"])
	var number int
	_, err := fmt.Sscanf(filepath.Base(place.catalog(t)["whole"]), "v%d", &number)
	succeed(t, err)
	keepVersions := func() {
		for newest := ""; newest != place.catalog(t)["whole"]; number++ {
			name := fmt.Sprintf("v%d.metadata.json", number)
			newest = filepath.Join(folder, name)
			text, err := os.ReadFile(newest)
			succeed(t, err)
			succeed(t, os.WriteFile(filepath.Join(kept, name), text, 0o600))
			scan.Metadata = append(scan.Metadata, filepath.Join(kept, name))
		}
	}
	keepVersions()

	want := []string{"1 1, 2 2, 3 3, 4 4"}
	for _, step := range []struct{ script, resync, rows string }{
		{unlogged + "DELETE FROM a WHERE id = 4; UPDATE c SET n = 5", "b", "1 1, 2 2, 3 5"},
		{"ALTER TABLE a DROP COLUMN n", "", "1 NULL, 2 2, 3 5"},
		{"TRUNCATE b; INSERT INTO b VALUES (6, 6)", "", "1 NULL, 3 5, 6 6"},
		{"DROP TABLE c", "", "1 NULL, 6 6"},
		{"DROP TABLE a; DROP TABLE b", "", ""},
	} {
		source.execAndLeave(t, step.script)
		if step.resync != "" {
			k.start(t, "resync", step.resync).expectExit(t, 0)
		}
		k.catchUp(t)
		keepVersions()
		want = append(want, step.rows)
	}
	var seen []string
	for _, version := range testserver.PyIceberg.Read(t, scan) {
		seen = append(seen, strings.Join(icebergTables{"whole": version}.lines(t, "whole"), ", "))
	}
	if seen = slices.Compact(seen); !slices.Equal(seen, want) {
		t.Errorf("readers saw %q, want %q", seen, want)
	}
}
