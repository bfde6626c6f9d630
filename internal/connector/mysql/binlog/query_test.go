package binlog

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func queries(t *testing.T, events []event, flavor string) []Query {
	t.Helper()
	var all []Query
	for _, e := range events {
		if e.kind == eventQuery || e.kind == eventCompressedQuery || e.kind == eventExecuteLoadQuery {
			q, err := ParseQuery(e.kind, e.body, e.seconds, flavor)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, q)
		}
	}
	return all
}

func lastQuery(t *testing.T, events []event, flavor string) Query {
	t.Helper()
	all := queries(t, events, flavor)
	return all[len(all)-1]
}

func TestQuerySession(t *testing.T) {
	eachFlavor(t, func(t *testing.T, s source) {
		modes := "ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL," +
			map[string]string{"mysql": "TIME_TRUNCATE_FRACTIONAL", "mariadb": "EMPTY_STRING_IS_NULL,TIME_ROUND_FRACTIONAL"}[s.Flavor]
		const alter = "ALTER TABLE t ADD at TIMESTAMP(6) DEFAULT NOW(6) COMMENT 'caf\xe9'"
		s.exec("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
		events := s.log(`SET NAMES latin1 COLLATE latin1_bin; SET collation_server = ascii_general_ci, time_zone = '-03:30',
			timestamp = 1700000000.25, explicit_defaults_for_timestamp = OFF, auto_increment_increment = 2,
			lc_time_names = 'de_DE', sql_mode = '` + modes + "';" + alter + ", ADD d DATETIME DEFAULT NOW(), ALGORITHM = COPY")
		q := lastQuery(t, events, s.Flavor)
		got := fmt.Sprintln(strings.HasPrefix(string(q.SQL), alter), q.ClientCollation, q.ServerCollation, q.Session.Database,
			q.Session.TimeZone, q.Session.Time.Format(time.RFC3339Nano), q.Session.ImplicitTimestampDefaults, q.AlterPhase)
		if want := fmt.Sprintln(true, 47, 11, s.db, "-03:30", "2023-11-14T22:13:20.25Z", true, 0); got != want {
			t.Errorf("got %swant %s", got, want)
		}
		want := s.rows("SET sql_mode = '" + modes + "'; SELECT @@sql_mode")[0][0]
		if got := strings.Join(q.Session.SQLMode, ","); got != want {
			t.Errorf("sql_mode is %s, want %s", got, want)
		}
		mutate(t, events, nil)

		q = lastQuery(t, s.log("CREATE TABLE u (at TIMESTAMP)"), s.Flavor)
		if q.Session.ImplicitTimestampDefaults || q.UTF8MB4Collation != map[string]uint16{"mysql": 255}[s.Flavor] {
			t.Errorf("a default session reads as %+v", q)
		}
	})
}

func TestTwoPhaseAlter(t *testing.T) {
	s := newSource(t, "mariadb")
	s.exec("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (1)")
	var phases []byte
	for _, q := range queries(t, s.log(`SET binlog_alter_two_phase = ON; ALTER TABLE t ADD m INT;
		BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR SQLEXCEPTION DO 0; ALTER TABLE t ADD UNIQUE (n); END`), s.Flavor) {
		phases = append(phases, q.AlterPhase)
	}
	if want := []byte{AlterStart, AlterCommit, AlterStart, AlterRollback}; !slices.Equal(phases, want) {
		t.Errorf("got phases %v, want %v", phases, want)
	}
}

func TestLoadDataStatement(t *testing.T) {
	s := newSource(t, "mariadb")
	file := filepath.Join(s.DataDir, s.db, "rows.txt")
	if err := os.WriteFile(file, []byte("1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	q := lastQuery(t, s.log("CREATE TABLE t (n INT); SET binlog_format = STATEMENT; LOAD DATA INFILE 'rows.txt' INTO TABLE t"), s.Flavor)
	if !strings.HasPrefix(string(q.SQL), "LOAD DATA") || q.Session.Database != s.db {
		t.Errorf("got %q in %q", q.SQL, q.Session.Database)
	}
}

func TestQueryText(t *testing.T) {
	body := []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x03\x00" + "\x07\x01\x00" + "db\x00BEGIN")
	if got := QueryText(body); string(got) != "BEGIN" {
		t.Errorf("got %q", got)
	}
	if got := QueryText(body[:17]); got != nil {
		t.Errorf("a truncated event gave %q", got)
	}
	if n := testing.AllocsPerRun(10, func() { QueryText(body) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
