package cli

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/metrics"
)

// importFor shows an import of 1,000 rows a second, of which an earlier run copied 50,000.
func importFor(s *screen, span time.Duration) {
	figures := new(metrics.Task)
	figures.SetImport(metrics.TableProgress{Table: "a", Rows: 50_000, Estimate: 9, Done: true})
	stop := s.followImport(figures)
	defer stop()
	for rows := int64(0); rows <= span.Milliseconds(); rows += redrawEvery.Milliseconds() {
		time.Sleep(redrawEvery / 2)
		figures.SetImport(metrics.TableProgress{Table: "b", Rows: rows, Estimate: 63_000})
		time.Sleep(redrawEvery / 2)
	}
	synctest.Wait()
	fmt.Fprintln(s, "last words")
}

func TestPlainProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		importFor(newScreen(&out), 4*time.Second)
		const want = "importing: 1/2 tables, 53,000 of about 113,000 rows, 1,000 rows/s, 1m0s left\nlast words\n"
		if out.String() != want {
			t.Errorf("got %q", &out)
		}
	})
}

func TestBarLosesNoLogLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		importFor(&screen{out: &out, terminal: true}, time.Second)
		for _, want := range []string{"importing [", "1,000 rows/s", "last words"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("no %q in %q", want, &out)
			}
		}
	})
}
