package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"millrace/internal/fault"
	"millrace/internal/lib/units"
	"millrace/internal/metrics"
)

// listedTables is how many tables the text of status lists.
const listedTables = 10

// formatTables counts the tables by state, and lists those that most need attention. A stopped task has no latency to show.
func formatTables(tables []metrics.TableStatus, running bool) string {
	var totals []string
	counts := metrics.CountByState(tables)
	for _, state := range slices.Backward(metrics.TableStates) {
		if counts[state] > 0 {
			totals = append(totals, humanize.Comma(int64(counts[state]))+" "+stateWord(state, running))
		}
	}
	var text strings.Builder
	text.WriteString(strings.Join(totals, ", "))
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, table := range slices.SortedFunc(slices.Values(tables), metrics.ByNeed)[:min(len(tables), listedTables)] {
		fmt.Fprintf(columns, "\n%s\t%s\t%s", printableName(table.Table), stateWord(table.State, running), units.Counted(table.RowsApplied, "row"))
		if running {
			fmt.Fprintf(columns, "\t%s behind", units.Seconds(table.LatencySeconds))
		}
	}
	columns.Flush()
	if more := len(tables) - listedTables; more > 0 {
		fmt.Fprintf(&text, "\nand %s more, which --json lists", humanize.Comma(int64(more)))
	}
	return text.String()
}

// stateWord names a table's state. A stopped task keeps the states that it ended with, but no table of it streams.
func stateWord(state metrics.TableState, running bool) string {
	if state == metrics.TableStreaming && !running {
		return "stopped"
	}
	return string(state)
}

// formatWaiting says why new tables are not being copied, and what to do about each.
func formatWaiting(problems []*fault.Problem) string {
	var lines []string
	for _, problem := range problems[:min(len(problems), listedTables)] {
		lines = append(lines, printableName(problem.What), "  fix: "+printableName(problem.Fix))
	}
	if more := len(problems) - listedTables; more > 0 {
		lines = append(lines, fmt.Sprintf("and %s more, which the log lists", humanize.Comma(int64(more))))
	}
	return strings.Join(lines, "\n")
}

// printableName quotes a name that could break a line or steer the terminal.
func printableName(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
