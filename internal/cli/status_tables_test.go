package cli

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/metrics"
)

func TestTheTextOfStatusListsFewTables(t *testing.T) {
	tables := []metrics.TableStatus{{Table: "shop.a\n\x1b[2J", State: metrics.TableBlocked}}
	for i := range int64(3000) {
		tables = append(tables, metrics.TableStatus{Table: fmt.Sprint("shop.t", i), State: metrics.TableStreaming, RowsApplied: i})
	}
	lines := strings.Split(formatTables(tables, true), "\n")
	if len(lines) != listedTables+2 {
		t.Fatalf("%d lines", len(lines))
	}
	for i, want := range map[int]string{0: "1 blocked, 3,000 streaming", 1: `"shop.a\n\x1b[2J"  blocked`, 2: "shop.t2999 ", 11: "and 2,991 more"} {
		if !strings.HasPrefix(lines[i], want) {
			t.Errorf("line %d is %q, want %q", i, lines[i], want)
		}
	}
	if text := formatTables(tables, false); strings.Contains(text, "streaming") || !strings.Contains(text, "3,000 stopped") {
		t.Errorf("a stopped task has the tables %s", text)
	}
}
