package e2e

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// Azure's servers start with lower_case_table_names=1. The account has only the documented grants.
func TestNamesInAnyCaseWhereTheServerFoldsThem(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, "mariadb", "--lower-case-table-names=1", "--version=10.11.0-MariaDB-azure")
	source := newDatabase(t, server, `CREATE TABLE Orders (id INT PRIMARY KEY, Card VARCHAR(9), Paid TINYINT); CREATE TABLE OrderSecrets (id INT);
		INSERT INTO Orders VALUES (1, '4111', 1); CREATE USER sync@'127.0.0.1';
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO sync@'127.0.0.1'; GRANT SELECT, LOCK TABLES ON {db}.* TO sync@'127.0.0.1'`)
	sink := testserver.SharedPostgres(t)
	db := sink.NewDatabase(t)
	expect := func(query, want string) {
		t.Helper()
		if got := fmt.Sprint(sink.Rows(t, db, query)); got != want {
			t.Fatalf("%s gives %s, want %s", query, got, want)
		}
	}
	k := newTask(t, source, source).set("source.url", "mysql://sync@"+server.Addr()+"/"+strings.ToUpper(source.Name)).set("sink.url", sink.URL(db))
	k.set("source.tables", []string{"Order*"}).set("source.exclude", []string{"OrderSecrets"})
	k.set("transforms", []map[string]any{{"tables": []string{"Orders"}, "exclude": []string{"Card"}}})
	k.set("types", map[string]string{"ORDERS.Paid": "bigint"})
	k.start(t, "run", "--until", "caught-up").expectExit(t, 0, "in the Azure portal")
	source.exec(t, "INSERT INTO ORDERS VALUES (2, '5500', 0); INSERT INTO ordersecrets VALUES (1)")
	k.catchUp(t)
	expect("SELECT * FROM orders ORDER BY 1", "[[1 1] [2 0]]")
	expect("SELECT table_name, data_type FROM information_schema.columns WHERE table_schema = 'public' ORDER BY ordinal_position",
		"[[orders integer] [orders bigint]]")
	sink.Exec(t, db, "DELETE FROM orders WHERE id = 1")
	k.start(t, "verify", "--tables", "Orders", "--repair").expectExit(t, 0)
	expect("SELECT * FROM orders ORDER BY 1", "[[1 1] [2 0]]")
	k.start(t, "resync", "Orders").expectExit(t, 0, "next run")
}

// The look-alike has each service's roles in turn, and an account that owns its tables but is no superuser.
func TestPostgresFixesAreTheServicesOwn(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t)
	p := newFromPostgres(t, server, "sqlite", postgresItems+"CREATE ROLE sync LOGIN; ALTER TABLE item OWNER TO sync")
	p.exec(t, "GRANT CREATE ON DATABASE "+p.db+" TO sync")
	p.set("source.url", strings.Replace(server.URL(p.db), "postgres@", "sync@", 1))
	server.Restart(t, "wal_level=replica")
	const alterRole, grantRole = `ALTER ROLE "sync" REPLICATION;`, `GRANT rds_replication TO "sync";`
	for _, c := range [][3]string{
		{"SELECT", "ALTER SYSTEM SET wal_level = logical;", alterRole},
		{"CREATE ROLE azure_pg_admin", "wal_level in the Azure portal to logical", alterRole},
		{"CREATE ROLE cloudsqlsuperuser", "flag cloudsql.logical_decoding to on", alterRole},
		{"CREATE ROLE rds_replication", "rds.logical_replication in the instance's RDS parameter group to 1", grantRole},
		{"CREATE FUNCTION aurora_version() RETURNS text RETURN '15.4.0'", "rds.logical_replication in the Aurora cluster's", grantRole},
		{"UPDATE pg_authid SET rolname = 'pg_rds_superuser' WHERE rolname = 'azure_pg_admin'", "wal_level under Parameters in the ApsaraDB", alterRole},
	} {
		p.exec(t, c[0])
		p.start(t, "check").expectExit(t, 1, c[1], c[2])
	}

	// As with PostGIS, the extension's table belongs to the provider's role.
	p.exec(t, "ALTER ROLE sync REPLICATION; CREATE TABLE spatial_ref_sys (srid int PRIMARY KEY); GRANT SELECT ON spatial_ref_sys TO PUBLIC")
	server.Restart(t, "wal_level=logical")
	p.start(t, "check").expectExit(t, 1, "it does not own public.spatial_ref_sys")
	p.exec(t, "CREATE EXTENSION citext; ALTER EXTENSION citext ADD TABLE spatial_ref_sys")
	p.start(t, "run", "--until", "caught-up").expectExit(t, 0, "belong to extensions, and are not copied: public.spatial_ref_sys")
	p.follows(t, "DELETE FROM item WHERE id > 9", allItems)

	const references = "SELECT * FROM spatial_ref_sys ORDER BY 1"
	p.set("source.tables", []string{"*", "spatial_ref_sys"})
	p.follows(t, "ALTER TABLE spatial_ref_sys OWNER TO sync; INSERT INTO spatial_ref_sys VALUES (1)", references)
	p.set("source.tables", []string{"*"})
	p.follows(t, "INSERT INTO spatial_ref_sys VALUES (2)", references)
}

func TestAClonedPostgresIsAnotherServer(t *testing.T) {
	t.Parallel()
	p := newFromPostgres(t, testserver.StartPostgres(t), "sqlite", postgresItems)
	clone := p.server.Clone(t)
	p.set("sink.onNotEmpty", "truncate")
	p.set("sink.url", strings.Replace(p.server.URL(p.db), "127.0.0.1", "localhost", 1)).refuses(t, "the sink is the source itself")
	p.exec(t, "DELETE FROM item WHERE id > 9")
	p.set("sink.url", clone.URL(p.db)).catchUp(t)
	if got := clone.Rows(t, p.db, "SELECT count(*) FROM item")[0][0]; got != "9" {
		t.Errorf("the clone has %s rows", got)
	}
}

func TestABadByteInSQLASCIIIsFound(t *testing.T) {
	eachSinkOfPostgres(t, "postgres sqlite", "SELECT", func(t *testing.T, _ string, p *fromPostgres) {
		p.db += "_ascii"
		p.server.Exec(t, "postgres", "CREATE DATABASE "+p.db+" ENCODING 'SQL_ASCII' TEMPLATE template0")
		p.server.Exec(t, "postgres", "ALTER DATABASE "+p.db+" SET client_encoding = 'UTF8'") // for the test's own sessions
		p.set("source.url", p.server.URL(p.db))
		const recode = `UPDATE item SET name = convert_from(convert(convert_to(name, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'UTF8') WHERE id = `
		p.exec(t, postgresItems+`UPDATE item SET name = E'caf\xe9' WHERE id = 7; UPDATE item SET name = 'naïve' WHERE id = 6`)
		p.start(t, "check").expectExit(t, 1, `column name of public.item is not valid UTF-8 in the row with id = "7"`, "will stop at any text")
		p.follows(t, recode+"7", allItems)

		p.exec(t, `INSERT INTO item VALUES (98, 'déjà'), (99, E'\xfcber')`)
		p.refuses(t, `column name of public.item is not valid UTF-8 in the row with id = "99"`, "millrace resync "+p.name+" public.item")
		p.exec(t, recode+"99")
		p.start(t, "resync", "public.item").expectExit(t, 0)
		p.follows(t, "INSERT INTO item VALUES (100, 'é')", allItems)
	})
}
