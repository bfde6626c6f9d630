package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// hold runs a script in a session that stays open until release is called, and returns that connection's id.
func (d database) hold(t *testing.T, script string) (id string, release func()) {
	t.Helper()
	db, err := d.Server.Open(d.Name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	if err = db.QueryRow("SELECT CONNECTION_ID()").Scan(&id); err == nil {
		_, err = db.Exec(script)
	}
	if err != nil {
		t.Fatal(err)
	}
	return id, func() { db.Close() }
}

func TestDiagnoseNamesOnlyAProvenHolder(t *testing.T) {
	t.Parallel()
	const instrumented = "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON"
	type lock struct {
		name, script string
		named        bool
	}
	row := lock{"row", "BEGIN; INSERT INTO item VALUES (9, 'theirs')", true}
	table := lock{"table", "LOCK TABLES item WRITE", true}
	global := lock{"global", "FLUSH TABLES WITH READ LOCK", true}
	for name, test := range map[string]struct {
		flavor  string
		options []string
		locks   []lock
	}{
		"mysql":                        {"mysql", []string{"--performance-schema=ON"}, []lock{row, table, global}},
		"mysql, no performance_schema": {"mysql", []string{"--performance-schema=OFF"}, []lock{{row.name, row.script, false}}},
		"mariadb": {"mariadb", nil, []lock{
			{table.name, table.script, false},
			{"shared row", "BEGIN; SELECT * FROM item LOCK IN SHARE MODE", true},
			{"table, with the plugin", "INSTALL SONAME 'metadata_lock_info';" + table.script, true},
		}},
		"mariadb, performance_schema": {"mariadb", []string{"--performance-schema=ON", instrumented}, []lock{table, global}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSource(t, test.flavor, items)
			sink := newDatabase(t, testserver.Start(t, test.flavor, test.options...), "CREATE TABLE payroll (n INT); INSERT INTO payroll VALUES (1)")
			task := newTask(t, source, sink)
			run := task.start(t, "run")
			run.await(t, func() error { return sink.answers("SELECT COUNT(*) FROM item", "3") })
			writer, _ := sink.hold(t, "BEGIN; INSERT INTO payroll VALUES (2)")
			reader, _ := sink.hold(t, "BEGIN; SELECT * FROM payroll")
			for _, lock := range test.locks {
				task.awaitState(t, run, "idle")
				holder, release := sink.hold(t, lock.script)
				source.exec(t, "INSERT INTO item VALUES (9, 'nine')")
				want := "find the holder on the sink"
				if lock.named {
					want = "KILL " + holder + " "
				}
				run.await(t, func() error {
					var report struct {
						Findings []struct{ Cause, Action string }
					}
					output := task.start(t, "diagnose", "--json").expectExit(t, 0).stdout.String()
					if strings.Contains(output, "KILL "+writer+" ") || strings.Contains(output, "KILL "+reader+" ") {
						t.Fatalf("%s: a bystander is named:\n%s", lock.name, output)
					}
					if err := json.Unmarshal([]byte(output), &report); err != nil || len(report.Findings) == 0 ||
						report.Findings[0].Cause != "sink-lock-wait" || !strings.Contains(report.Findings[0].Action, want) {
						return fmt.Errorf("%s: want %q, got %v", lock.name, want, report)
					}
					return nil
				})
				release()
				sink.await(t, "SELECT name FROM item WHERE id = 9", "nine")
				source.exec(t, "DELETE FROM item WHERE id = 9")
				sink.await(t, "SELECT COUNT(*) FROM item", "3")
			}
		})
	}
}

func TestDiagnoseFollowsAWaitThroughADDL(t *testing.T) {
	t.Parallel()
	source, sink := newSource(t, "mysql", items), newSink(t, "mysql", "")
	task := newTask(t, source, sink)
	run := task.start(t, "run")
	task.awaitSame(t, run)
	task.awaitState(t, run, "idle")
	reader, release := sink.hold(t, "BEGIN; SELECT * FROM item")
	altered := make(chan error, 1)
	go func() {
		_, err := sink.Server.DB.Exec("ALTER TABLE " + sink.Name + ".item ADD INDEX (name)")
		altered <- err
	}()
	sink.await(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for table%' AND info LIKE 'ALTER TABLE "+sink.Name+".%'", "1")
	source.exec(t, "INSERT INTO item VALUES (9, 'nine')")
	run.await(t, func() error {
		said := task.start(t, "diagnose").expectExit(t, 0)
		if !said.says("KILL "+reader+" ") || !said.says("sink-ddl") {
			return fmt.Errorf("want connection %s and the DDL that it holds up:\n%s", reader, said.output())
		}
		return nil
	})
	release()
	if err := <-altered; err != nil {
		t.Fatal(err)
	}
	sink.await(t, "SELECT COUNT(*) FROM item", "4")
}

// A reload first reads the sink's rows, and meets the lock there.
func TestDiagnoseNamesALockThatStopsAReload(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", "CREATE TABLE item (id INT PRIMARY KEY); INSERT INTO item SELECT seq FROM seq_1_to_5000")
	sink := newSink(t, "mariadb", "")
	task := newTask(t, source, sink)
	run := task.start(t, "run")
	task.awaitState(t, run, "idle")
	task.start(t, "set", "coordinator.throttleRps=100").expectExit(t, 0)
	task.start(t, "resync", "item").expectExit(t, 0)
	run.await(t, func() error {
		if applied := *task.status(t).RowsApplied; applied <= 5000 {
			return fmt.Errorf("%d rows applied", applied)
		}
		return nil
	})
	_, release := sink.hold(t, "LOCK TABLES item WRITE")
	defer release()
	task.awaitOutput(t, run, "diagnose", "the first cause is sink-lock-wait", "writes to "+source.Name+".item")
}
