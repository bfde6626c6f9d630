package prometheus

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// begin starts a run in the folder, and returns its end.
func begin(t *testing.T, folder *statedir.Folder, figures *metrics.Task, failovers ...metrics.FailoverCause) (end func(error)) {
	t.Helper()
	owner, err := folder.Lock()
	if err != nil {
		t.Fatal(err)
	}
	if err := owner.Start(taskfile.Input{}); err != nil {
		t.Fatal(err)
	}
	log, store := slog.New(slog.DiscardHandler), folder.History()
	store.SharedProcess = true
	recorder := store.Record(metrics.NewSampler(figures, settings.NewControl(nil).Live()).Sample, log)
	for _, cause := range failovers {
		recorder.Failover(metrics.Failover{Cause: cause})
	}
	recorder.Finish(nil) // takes a sample now
	publisher := owner.Publish(statedir.Link{Source: "mysql://sync@db1/shop"}, figures, log)
	return func(cause error) {
		publisher.Finish(cause)
		owner.Close()
	}
}

func newFolder(t *testing.T) *statedir.Folder {
	t.Helper()
	folder, err := statedir.Open(t.TempDir(), "shop")
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func scrape(t *testing.T, folders ...*statedir.Folder) string {
	t.Helper()
	reply := httptest.NewRecorder()
	Handler("v1.2.3", func() []*statedir.Folder { return folders }, task.Connectors{}.DeadLetterStore).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("%d: %s", reply.Code, reply.Body)
	}
	return reply.Body.String()
}

func expectLines(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(page, "\nmillrace_"+line+"\n") {
			t.Errorf("no line millrace_%s", line)
		}
	}
}

// busyPage is the scrape of a task that has every figure.
func busyPage(t *testing.T) string {
	t.Helper()
	figures, folder := new(metrics.Task), newFolder(t)
	figures.SetPhase(metrics.Streaming)
	figures.Reached(time.Time{})
	figures.RowsRead.Add(12)
	figures.RowsApplied.Add(10)
	figures.LossyValues.Add(2)
	figures.ReadQ.Add(1, 1024)
	figures.SetBuffered()
	figures.AddFlush(metrics.FullFlush)
	figures.SetUpkeep()
	figures.Upkeep.CompactedFiles.Add(4)
	figures.SetLogProbe(metrics.LogProbe{BacklogBytes: 700, Retention: 3600, RetainedBytes: 5, RetentionBytes: 50})
	figures.WatchStore(func() *metrics.StoreSample {
		return &metrics.StoreSample{Bytes: 900, MaxBytes: 1000, OldestTime: time.Unix(5000, 0), LatencySeconds: 40, Reading: true, HoldsBacklog: true}
	})
	figures.SetImport(metrics.TableProgress{Table: "shop.done", Rows: 300, Estimate: 900, Done: true})
	figures.SetImport(metrics.TableProgress{Table: "a\"\n\xff", Rows: 100, Estimate: 500})
	figures.ImportedRows(record.TableName{DB: "shop", Name: "a\"\n\xff"}, 7)
	end := begin(t, folder, figures, metrics.CausePanic)
	defer end(nil)
	return scrape(t, folder)
}

func TestARunningTaskShowsItsFigures(t *testing.T) {
	page := busyPage(t)
	expectLines(t, page,
		`task_state{state="streaming",task="shop"} 1`, `task_state{state="failed",task="shop"} 0`,
		`latency_seconds{task="shop"} 0`, `rows_read_total{task="shop"} 12`, `rows_applied_total{task="shop"} 10`,
		`backlog_bytes{task="shop"} 700`, `retention_left_seconds{task="shop"} 3560`, `lossy_values_total{task="shop"} 2`,
		`retention_used_seconds{task="shop"} 40`, `store_latency_seconds{task="shop"} 40`, `store_bytes{task="shop"} 900`,
		`store_limit_bytes{task="shop"} 1000`, `store_oldest_time_seconds{task="shop"} 5000`,
		`store_connected{task="shop"} 1`, `store_full{task="shop"} 0`,
		`queue_fill_ratio{queue="read",task="shop"} 0.25`, `flushes_total{reason="full",task="shop"} 1`,
		`upkeep_total{of="compacted_files",task="shop"} 4`,
		`failovers_total{cause="panic",task="shop"} 1`, `bad_rows{task="shop"} 0`, `import_progress_ratio{task="shop"} 0.5`,
		`import_table_progress_ratio{table="a\"\n`+"\ufffd"+`",task="shop"} 0.2`,
		`table_rows_applied_total{table="shop.a\"\n`+"\ufffd"+`",task="shop"} 7`, `tables{state="blocked",task="shop"} 0`,
	)
	if strings.Contains(page, "db1") || !strings.Contains(page, `version="v1.2.3"} 1`) {
		t.Errorf("a URL is shown, or the version is not:\n%s", page)
	}
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func TestAnEndedTaskKeepsOnlyItsStanding(t *testing.T) {
	folder := newFolder(t)
	expectLines(t, scrape(t, folder), `task_state{state="stopped",task="shop"} 1`)
	begin(t, folder, new(metrics.Task), metrics.CauseError)(nil)
	begin(t, folder, new(metrics.Task), metrics.CauseError)(errors.New("broken"))
	page := scrape(t, folder)
	expectLines(t, page, `task_state{state="failed",task="shop"} 1`, `failovers_total{cause="error",task="shop"} 2`)
	if strings.Contains(page, "millrace_latency_seconds") {
		t.Error("a task that has ended shows a latency")
	}
}

func TestAnImportOfManyTablesHasFewSeries(t *testing.T) {
	figures, folder := new(metrics.Task), newFolder(t)
	for i := range int64(500) {
		figures.SetImport(metrics.TableProgress{Table: fmt.Sprint("t", i), Rows: 1000, Estimate: i})
	}
	defer begin(t, folder, figures)(nil)
	page := scrape(t, folder)
	expectLines(t, page, `import_tables{state="pending",task="shop"} 500`, `import_table_progress_ratio{table="t499",task="shop"} 0.99`)
	if count := strings.Count(page, "\nmillrace_import_table_progress_ratio{"); count != shownImports {
		t.Errorf("%d tables are shown", count)
	}
}

func TestOfManyTablesThoseThatNeedAttentionHaveSeries(t *testing.T) {
	figures, folder := new(metrics.Task), newFolder(t)
	for i := range 5000 {
		figures.ImportedRows(record.TableName{DB: "shop", Name: fmt.Sprint("t", i)}, i)
	}
	figures.CopyTable(record.TableName{DB: "shop", Name: "t0"}, metrics.TableReloading, true)
	defer begin(t, folder, figures)(nil)
	page := scrape(t, folder)
	expectLines(t, page, `tables{state="streaming",task="shop"} 4999`, `table_state{state="reloading",table="shop.t0",task="shop"} 1`,
		`table_rows_applied_total{table="shop.t4999",task="shop"} 4999`)
	if count := strings.Count(page, "\nmillrace_table_latency_seconds{"); count != shownTables {
		t.Errorf("%d tables are shown", count)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheDashboardAndTheRulesNameOnlyWhatIsExported(t *testing.T) {
	page := busyPage(t)
	if !json.Valid([]byte(readFile(t, "deploy/grafana/millrace.json"))) {
		t.Error("the dashboard is not JSON")
	}
	for _, path := range []string{"deploy/grafana/millrace.json", "deploy/prometheus/alerts.yaml", "docs/monitoring.md"} {
		text := readFile(t, path)
		names := regexp.MustCompile(`\b(millrace|go|process)_\w+`).FindAllString(text, -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !strings.Contains(page, "\n"+name+"{") && !strings.Contains(page, "\n"+name+" ") {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
		for _, match := range regexp.MustCompile(`\b(state|stage)=~?\\?"([\w|]+)`).FindAllStringSubmatch(text, -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				if label := match[1] + `="` + value + `"`; !strings.Contains(page, label) {
					t.Errorf("%s names %s, which is not exported", path, label)
				}
			}
		}
	}
}

func TestTheManualNamesEveryMetric(t *testing.T) {
	manual := readFile(t, "docs/monitoring.md")
	for _, match := range regexp.MustCompile(`# TYPE (millrace_\w+)`).FindAllStringSubmatch(busyPage(t), -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", match[1])
		}
	}
}
