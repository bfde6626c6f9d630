package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/internal/connector"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

func eachFlavor(t *testing.T, test func(t *testing.T, flavor string)) {
	for _, flavor := range []string{"mysql", "mariadb"} {
		t.Run(flavor, func(t *testing.T) { test(t, flavor) })
	}
}

func openURL(t *testing.T, url string) *Source {
	t.Helper()
	s, err := open(t.Context(), connector.SourceConfig{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// expectWarning checks that preflight gives one warning with all the words, or with no words that it finds nothing.
func expectWarning(t *testing.T, url string, plan connector.Plan, words ...string) {
	t.Helper()
	problems := openURL(t, url).checkLog(t.Context(), plan)
	if len(problems) != min(1, len(words)) {
		t.Fatalf("got %v, want %q", problems, words)
	}
	for _, word := range words {
		if !problems[0].Warning || !strings.Contains(problems[0].Error(), word) {
			t.Errorf("got %v, want a warning with %q", problems[0], word)
		}
	}
}

func expectRetention(t *testing.T, url string, want metrics.LogProbe) {
	t.Helper()
	s := openURL(t, url)
	for range 2 { // the second probe uses the first one's answer
		got, err := s.ProbeLog(t.Context(), record.Offset{})
		if err != nil || got.Retention != want.Retention || got.NoRetention != want.NoRetention || got.RetentionControl != want.RetentionControl {
			t.Errorf("got %+v (%v), want the retention of %+v", got, err, want)
		}
	}
}

// purge removes every file that the server has now, and returns the name of the first.
func purge(t *testing.T, server *testserver.Server) string {
	t.Helper()
	first := server.Rows(t, "", "SHOW BINARY LOGS")[0][0]
	server.Exec(t, "", "FLUSH BINARY LOGS")
	purgeAllButNewest(t, server)
	return first
}

// purgeAllButNewest tries again while a departed reader's thread, or the server's recovery, still needs a file.
func purgeAllButNewest(t *testing.T, server *testserver.Server) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		files := server.Rows(t, "", "SHOW BINARY LOGS")
		if len(files) == 1 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server still has %v", files)
		}
		server.Exec(t, "", "PURGE BINARY LOGS TO '"+files[len(files)-1][0]+"'")
	}
}

func expectPurgedFix(t *testing.T, server *testserver.Server, control string) {
	t.Helper()
	gone := purge(t, server)
	_, err := openURL(t, server.URL("")).probe(t.Context(), token{Resume: place{File: gone}})
	if err == nil || !strings.Contains(err.Error(), "purged") || !strings.Contains(err.Error(), control) {
		t.Errorf("got %v, want a fix with %q", err, control)
	}
}

func TestRetentionOnAmazon(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		logs := filepath.Join(t.TempDir(), "rdsdbdata")
		if err := os.Mkdir(logs, 0o700); err != nil {
			t.Fatal(err)
		}
		server := testserver.Start(t, flavor, "--log-bin="+filepath.Join(logs, "mysql-bin-changelog"), "--binlog-expire-logs-seconds=2592000")
		server.Exec(t, "", testserver.AmazonProcedures+"; CREATE USER sync@'127.0.0.1'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO sync@'127.0.0.1'")
		url, first, control := "mysql://sync@"+server.Addr(), connector.Plan{FirstRun: true}, "CALL mysql.rds_set_configuration('binlog retention hours', HOURS)"

		const grant = "GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO 'sync'@'127.0.0.1';"
		expectWarning(t, url, first, "cannot be read", grant)
		expectRetention(t, url, metrics.LogProbe{RetentionControl: control})

		server.Exec(t, "", grant)
		expectWarning(t, url, connector.Plan{}, "no retention", "CALL mysql.rds_set_configuration('binlog retention hours', 72);")
		expectWarning(t, url, connector.Plan{ImportOnly: true})
		expectRetention(t, url, metrics.LogProbe{NoRetention: true, RetentionControl: control})
		expectPurgedFix(t, server, "rds_set_configuration")

		server.Exec(t, "", "UPDATE rds.configuration SET value = '24' WHERE value IS NULL")
		expectWarning(t, url, first)
		expectRetention(t, url, metrics.LogProbe{Retention: 86400, RetentionControl: control})

		server.Exec(t, "", "DELETE FROM rds.configuration")
		expectWarning(t, url, first, "does not list", "rds_set_configuration")
	})
}

func TestRetentionOnAzure(t *testing.T) {
	// Only MariaDB lets an option set the version that it reports.
	server := testserver.Start(t, "mariadb", "--version=10.11.0-MariaDB-azure", "--binlog-expire-logs-seconds=0")
	url, first := server.URL(""), connector.Plan{FirstRun: true}
	const control = "the server parameter binlog_expire_logs_seconds in the Azure portal"
	expectWarning(t, url, first, "no retention", "set "+control+" to 259200")
	expectRetention(t, url, metrics.LogProbe{NoRetention: true, RetentionControl: control})
	expectPurgedFix(t, server, "Azure portal")

	server.Exec(t, "", "SET GLOBAL binlog_expire_logs_seconds = 259200")
	expectWarning(t, url, first)
	expectRetention(t, url, metrics.LogProbe{Retention: 259200, RetentionControl: control})
}

func TestRetentionOnAnOrdinaryServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		server := testserver.Start(t, flavor, "--binlog-expire-logs-seconds=0")
		url, first := server.URL(""), connector.Plan{FirstRun: true}
		server.Exec(t, "", "FLUSH BINARY LOGS")
		expectWarning(t, url, first)
		expectRetention(t, url, metrics.LogProbe{})

		server.Exec(t, "", "SET GLOBAL binlog_expire_logs_seconds = 600")
		expectWarning(t, url, first, "kept for only 10 min", "binlog_expire_logs_seconds = 259200;")
		expectRetention(t, url, metrics.LogProbe{Retention: 600})

		server.Exec(t, "", "SET GLOBAL binlog_expire_logs_seconds = 259200")
		expectPurgedFix(t, server, "(binlog_expire_logs_seconds)")
		expectWarning(t, url, first, "the oldest binlog file, binlog.00000", "have been purged")
		expectWarning(t, url, connector.Plan{})

		// This is how a restored server looks, or one whose files all expired while it was down.
		server.Restart(t)
		purgeAllButNewest(t, server)
		expectWarning(t, url, first)

		server.Exec(t, "", testserver.AmazonProcedures)
		expectWarning(t, url, first, "no retention", "rds_set_configuration")
	})
}
