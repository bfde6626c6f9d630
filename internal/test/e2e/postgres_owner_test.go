package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// expectLeftAlone runs and resets a task that has the same name and source, and another sink.
func (p *fromPostgres) expectLeftAlone(t *testing.T) {
	t.Helper()
	const state = `SELECT concat((SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE database = current_database()),
		(SELECT concat(oid, xmin, obj_description(oid)) FROM pg_publication), ARRAY(SELECT oid FROM pg_publication_rel))`
	before := p.value(t, state)
	namesake := &task{name: p.name, dir: t.TempDir(), keys: maps.Clone(p.keys)}
	namesake.set("sink.url", "sqlite:other.db").refuses(t, "belongs to another task", "another name")
	if reset := namesake.start(t, "reset").expectExit(t, 0); reset.says("is dropped") {
		t.Error(reset.tail())
	}
	if after := p.value(t, state); after != before {
		t.Errorf("the slot and the publication were %s, and are %s", before, after)
	}
}

func (p *fromPostgres) expectResetLeaves(t *testing.T, publications string) {
	t.Helper()
	p.start(t, "reset").expectExit(t, 0)
	const left = `SELECT concat_ws(' ', count(*), (SELECT count(*) FROM pg_largeobject_metadata), (SELECT count(*) FROM pg_publication))
		FROM pg_replication_slots WHERE database = current_database()`
	if err := p.answers(t, left, "0 0 "+publications)(); err != nil {
		t.Error(err)
	}
}

func TestPostgresSlotBelongsToItsTask(t *testing.T) {
	eachSinkOfPostgres(t, "sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		p.catchUp(t)
		p.exec(t, "DELETE FROM item WHERE id = 1")
		p.expectLeftAlone(t)

		// A slot from before there were claims is its checkpoint's.
		p.exec(t, "COMMENT ON PUBLICATION "+p.slot()+" IS 'made by millrace'")
		p.expectLeftAlone(t)
		p.follows(t, "DELETE FROM item WHERE id = 2", allItems)

		// The sink gets a new address.
		moved := filepath.Join(t.TempDir(), "moved")
		if err := os.Symlink(filepath.Dir(strings.TrimPrefix(p.keys["sink.url"].(string), "sqlite:")), moved); err != nil {
			t.Fatal(err)
		}
		p.set("sink.url", "sqlite:"+filepath.Join(moved, "sink.db"))
		if p.follows(t, "DELETE FROM item WHERE id = 3", allItems) {
			t.Error("the table was imported again")
		}
		p.expectResetLeaves(t, "0")
	})
}

func TestPostgresSlotOfAnAdministratorBelongsToItsFirstTask(t *testing.T) {
	eachSinkOfPostgres(t, "sqlite", postgresItems, func(t *testing.T, _ string, p *fromPostgres) {
		p.exec(t, "CREATE ROLE "+p.db+" LOGIN REPLICATION; ALTER ROLE "+p.db+" SET default_transaction_read_only = on; GRANT SELECT ON item TO "+p.db+
			"; CREATE PUBLICATION "+p.slot()+" FOR TABLE item WITH (publish_via_partition_root)")
		p.exec(t, "SELECT pg_create_logical_replication_slot('"+p.slot()+"', 'pgoutput')")
		p.set("source.url", strings.Replace(p.server.URL(p.db), "postgres@", p.db+"@", 1))
		p.start(t, "reset").expectExit(t, 0, "slot stays")
		p.catchUp(t)
		p.expectLeftAlone(t)
		p.follows(t, "DELETE FROM item WHERE id = 1", allItems)
		p.expectResetLeaves(t, "1")
	})
}

func TestPostgresFirstRunGoesOnAfterAKillBeforeItsCheckpoint(t *testing.T) {
	t.Parallel()
	// The open transaction keeps the slot from being finished. On a shared server it would hold up other tests.
	p := newFromPostgres(t, testserver.StartPostgres(t), "sqlite", postgresItems)
	tx := p.begin(t, "SELECT txid_current()")
	run := p.start(t, "run")
	run.await(t, p.answers(t, "SELECT count(*) FROM pg_replication_slots", "1"))
	run.kill()
	p.expectLeftAlone(t)
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	p.dir = t.TempDir()
	p.follows(t, "DELETE FROM item WHERE id = 1", allItems)
}
